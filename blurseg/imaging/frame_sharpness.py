"""A sharpness score that is cheap enough for every frame of a video. It ranks frames that show similar scenes.

Blur removes more gradient energy at a fine scale than at the next coarser one, whereas contrast and the amount of
texture change both alike. The score is the ratio of the two, after subtracting the noise. It is computed per tile, so
that a sharp caption or letterbox edge does not outweigh the scene, and per direction, since motion blurs only one.
"""

import math

import cv2
import numpy as np

from blurseg.imaging.arrays import ByteArray, FloatArray, Shape, get_equivalent_side, get_shape, limit_shape
from blurseg.imaging.noise import average_tiles, estimate_noise_variance

MAX_ANALYSIS_SIDE = 720
"""The equivalent side in pixels. A larger frame is reduced by an integer factor, which also averages its noise."""
MIN_STRUCTURE_ENERGY = 0.5
"""The squared gradient, in 8-bit levels per pixel, that quantization and compression leave in a featureless tile."""
HALF_WEIGHT_ENERGY = 8.0
"""The squared gradient at which a tile has half of the weight of a strongly textured one."""
HALF_SCORE_COVERAGE = 0.15
"""The mean tile weight at which the score is halved, so that a nearly empty frame ranks below a full one."""
MAX_NOISE_ENERGY, MAX_NOISE_ENERGY_RATIO = 2.0, 0.2
"""A frame is only noise if its squared gradient at 1/8 scale is below the first value, and below this fraction of that
at 1/2 scale. The fraction is about 0.1 for sensor noise, even after demosaicing, and 1 or more for most scenes."""

_TILES_PER_SIDE, _MIN_TILE_SIDE = 12, 16
_FINE_NOISE_GAIN, _COARSE_NOISE_GAIN = 12 / 64, 0.021
"""The squared Sobel gradient of white noise of unit variance, before and after `cv2.pyrDown`."""
_ANGLES = np.arange(8) * np.pi / 8
_DIRECTION_BASIS = np.array([np.cos(_ANGLES) ** 2, np.sin(_ANGLES) ** 2, np.sin(2 * _ANGLES)])
_MIN_SCORE = 1e-6


def get_analysis_shape(shape: Shape) -> Shape:
    """The shape to which a frame of `shape` is reduced for `measure_frame_sharpness`."""
    factor = math.ceil(get_equivalent_side(shape) / MAX_ANALYSIS_SIDE)
    return max(1, shape[0] // factor), max(1, shape[1] // factor)


def measure_frame_sharpness(luma: ByteArray) -> float:
    """The score of an (H, W) frame in [0, 255]: up to about 1, higher if sharper, and 0 only if it is blank."""
    fine_image, shape = luma.astype(np.float32), get_shape(luma)
    grid_shape = limit_shape(shape, min(_TILES_PER_SIDE, get_equivalent_side(shape) / _MIN_TILE_SIDE))
    coarse_image = cv2.pyrDown(fine_image)
    coarse = _compute_gradient_energy(coarse_image, grid_shape)
    if coarse.max() < MIN_STRUCTURE_ENERGY or _is_noise(coarse_image, float(coarse.mean())):
        return 0.0
    noise_variance = estimate_noise_variance(fine_image, grid_shape)
    fine = _compute_gradient_energy(fine_image, grid_shape) - _FINE_NOISE_GAIN * noise_variance
    coarse = np.maximum(coarse - _COARSE_NOISE_GAIN * noise_variance, 0)
    weights = coarse / (coarse + HALF_WEIGHT_ENERGY)
    ratios = np.maximum(fine, 0) / (coarse + MIN_STRUCTURE_ENERGY)
    coverage = weights.mean(axis=0)
    scores = (weights * ratios).mean(axis=0) * coverage / (coverage**2 + HALF_SCORE_COVERAGE**2)
    return float(np.exp(np.log(np.maximum(scores, _MIN_SCORE)).mean()))


def _is_noise(coarse_image: FloatArray, coarse_energy: float) -> bool:
    """Whether the frame at 1/2 scale, whose mean squared gradient is `coarse_energy`, shows nothing but noise."""
    energy = _compute_gradient_energy(cv2.pyrDown(cv2.pyrDown(coarse_image)), (1, 1)).mean()
    return bool(energy < min(MAX_NOISE_ENERGY, MAX_NOISE_ENERGY_RATIO * coarse_energy))


def _compute_gradient_energy(image: FloatArray, grid_shape: Shape) -> FloatArray:
    """The (tiles, directions) mean squared derivative of an (H, W) float32 `image`."""
    x, y = (cv2.Sobel(image, cv2.CV_32F, *orders, scale=1 / 8) for orders in ((1, 0), (0, 1)))
    structure_tensor = np.stack([average_tiles(a * b, grid_shape) for a, b in ((x, x), (y, y), (x, y))], axis=1)
    return structure_tensor @ _DIRECTION_BASIS
