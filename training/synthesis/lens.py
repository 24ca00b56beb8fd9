"""Defocus blur through a simulated aperture."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import cv2
import numpy as np

from blurseg.imaging.arrays import FloatArray, get_shape, resize
from blurseg.training.synthesis.sampler import RandomSampler

MIN_SIGMA = 0.25
"""Less defocus, in pixels, is skipped."""
MIN_APERTURE_SIGMA = 1.2
"""Below this, in pixels, the aperture's shape is not resolved and a Gaussian replaces it."""
MAX_FULL_RESOLUTION_SIGMA = 5
"""Above this, in pixels, no fine detail remains, so half the resolution gives the same image."""


@dataclass(frozen=True)
class Aperture:
    """The point spread function of a defocused lens. The default is a uniform disc.

    Attributes:
        blade_count: The number of sides of the outline; 0 is circular.
        aspect_ratio: Major over minor axis. Vignetting makes it oval near the corners, which is not motion blur.
        orientation: The direction of the major axis, as a unit x + iy.
        edge_gain: The extra brightness of the edge relative to the center. A bright edge doubles lines, like shake.
    """

    blade_count: int = 0
    aspect_ratio: float = 1.0
    orientation: complex = 1
    edge_gain: float = 0.0

    @classmethod
    def sample(cls, rng: RandomSampler) -> Self:
        edge_gain = rng.uniform(-0.7, 2.5) * rng.bernoulli(0.5)
        return cls(
            rng.choose_item((0, 0, 0, 5, 6, 7)),
            rng.log_uniform_or_zero(0.4, 1, 1.35) or 1,
            rng.sample_direction(),
            edge_gain,
        )

    def build_kernel(self, sigma: float) -> FloatArray:
        """Return the normalized float32 kernel whose standard deviation is `sigma` pixels."""
        radius = 2 * sigma * np.sqrt((1 + self.edge_gain / 3) / (1 + self.edge_gain / 2))
        support_radius = int(radius * np.sqrt(self.aspect_ratio) * (1.2 if self.blade_count else 1) + 0.5)
        offsets = np.arange(-support_radius, support_radius + 1)
        points = (offsets + 1j * offsets[:, None]) * np.conj(self.orientation)
        points = (points.real + 1j * points.imag * self.aspect_ratio) / np.sqrt(self.aspect_ratio)
        distance = np.abs(points)
        if self.blade_count:
            half_angle = np.pi / self.blade_count
            distance *= np.cos(np.angle(points) % (2 * half_angle) - half_angle) * np.sqrt(
                np.tan(half_angle) / half_angle
            )
        psf = np.clip(radius + 0.5 - distance, 0, 1) * (1 + self.edge_gain * np.minimum(distance / radius, 1) ** 4)
        return (psf / psf.sum()).astype(np.float32)


def defocus(pixels: FloatArray, sigma: float, aperture: Aperture | None) -> FloatArray:
    """Blur with a standard deviation of `sigma` on each axis: through a real `aperture`, or else with a Gaussian."""
    if sigma < MIN_SIGMA:
        return pixels
    if sigma > MAX_FULL_RESOLUTION_SIGMA:
        height, width = get_shape(pixels)
        return resize(defocus(resize(pixels, (height // 2, width // 2)), sigma / 2, aperture), (height, width))
    if sigma < MIN_APERTURE_SIGMA or not aperture:
        return cv2.GaussianBlur(pixels, (2 * int(np.ceil(3 * sigma)) + 1,) * 2, sigma)
    return np.maximum(cv2.filter2D(pixels, -1, aperture.build_kernel(sigma)), 0)


def defocus_varying(pixels: FloatArray, sigma: FloatArray, aperture: Aperture | None) -> FloatArray:
    """Defocus by an (H, W) map of `sigma`, interpolating between a few uniformly defocused images."""
    levels = [level for level in (0, 0.8, 1.6, 3.2, 6.4) if level < sigma.max() / 1.3] + [float(sigma.max())]
    result = pixels
    for low, high in pairwise(levels):
        weight = np.clip((sigma - low) / (high - low), 0, 1).astype(np.float32)
        result = cv2.blendLinear(result, defocus(pixels, high, aperture), 1 - weight, weight)
    return result
