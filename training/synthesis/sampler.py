"""The seeded random distributions of the scene synthesizer."""

from collections.abc import Sequence

import cv2
import numpy as np

from blurseg.imaging.arrays import FloatArray, Shape


class RandomSampler(np.random.Generator):
    """A NumPy generator seeded by several integers, such as a run's seed and a sample's index."""

    def __init__(self, *seed: int) -> None:
        super().__init__(np.random.PCG64(seed))

    def bernoulli(self, probability: float) -> bool:
        return self.random() < probability

    def log_uniform(self, low: float, high: float) -> float:
        """Sample log-uniformly, since blur sizes matter by their ratio."""
        return float(np.exp(self.uniform(np.log(low), np.log(high))))

    def log_uniform_or_zero(self, probability: float, low: float, high: float) -> float:
        """Return `log_uniform(low, high)` with `probability`, else 0."""
        return self.log_uniform(low, high) if self.bernoulli(probability) else 0.0

    def choose_item[T](self, options: Sequence[T]) -> T:
        return options[int(self.integers(len(options)))]

    def sample_sign(self) -> int:
        return self.choose_item((1, -1))

    def sample_direction(self, horizontal_probability: float = 0.0) -> complex:
        """Sample a unit vector x + iy, nearly horizontal with `horizontal_probability`, as most motion is."""
        angle = (
            self.normal(0, self.choose_item((0.03, 0.15)))
            if self.bernoulli(horizontal_probability)
            else self.uniform(0, np.pi)
        )
        return complex(np.exp(1j * angle)) * self.sample_sign()

    def sample_smooth_field(self, shape: Shape, knot_count: int = 4) -> FloatArray:
        """Sample a smooth float32 random field of `shape` with about unit variance."""
        return cv2.resize(
            self.standard_normal((knot_count, knot_count), np.float32), shape[::-1], interpolation=cv2.INTER_CUBIC
        )
