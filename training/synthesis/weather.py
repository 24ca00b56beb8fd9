"""Rain and fog, which resemble motion blur and defocus but change no label."""

import cv2
import numpy as np

from blurseg.blur.kernels import composite_kernel
from blurseg.imaging.arrays import FloatArray, get_shape
from blurseg.training.synthesis.sampler import RandomSampler

RAIN_PROBABILITY, FOG_PROBABILITY = 0.07, 0.05
_MAX_RAIN_OPACITY, _MIN_FOG_TRANSMISSION = 0.7, 0.05


def add_weather(rng: RandomSampler, radiance: FloatArray) -> FloatArray:
    """Return the (H, W, 3) linear `radiance`, at times behind fog or rain."""
    if rng.bernoulli(FOG_PROBABILITY):
        radiance = add_fog(rng, radiance)
    return add_rain(rng, radiance) if rng.bernoulli(RAIN_PROBABILITY) else radiance


def add_fog(rng: RandomSampler, radiance: FloatArray) -> FloatArray:
    """Blend `radiance` with a uniform airlight, more at the top of the frame, which is usually farther away."""
    shape = get_shape(radiance)
    gradient = np.linspace(-0.15, 0.2, shape[0], dtype=np.float32)[:, None]
    transmission = rng.uniform(0.15, 0.6) + 0.1 * rng.sample_smooth_field(shape) + gradient
    return _blend_with_gray(radiance, rng.uniform(0.3, 0.85), 1 - transmission.clip(_MIN_FOG_TRANSMISSION, 1))


def add_rain(rng: RandomSampler, radiance: FloatArray) -> FloatArray:
    """Add bright, nearly vertical streaks, in up to three layers of different length and width."""
    shape, angle = get_shape(radiance), rng.normal(90, 18)
    opacity = np.zeros(shape, np.float32)
    for _ in range(rng.integers(1, 4)):
        drops = (rng.random(shape) < rng.log_uniform(3e-4, 8e-3)) * rng.uniform(0.2, 1, shape)
        streak = composite_kernel(rng.log_uniform(7, 60), angle + rng.normal(0, 3), rng.log_uniform(0.3, 1.1))
        opacity += cv2.filter2D(drops.astype(np.float32), -1, streak / streak.max()) * rng.log_uniform(0.05, 0.5)
    return _blend_with_gray(radiance, rng.uniform(0.5, 1), np.minimum(opacity, _MAX_RAIN_OPACITY))


def _blend_with_gray(radiance: FloatArray, level: float, opacity: FloatArray) -> FloatArray:
    return (radiance + opacity[..., None] * (level - radiance)).astype(np.float32)
