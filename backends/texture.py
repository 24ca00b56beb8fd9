"""Measures where an image has enough texture for blur to be observable."""

import cv2
import numpy as np

from blurseg.imaging.arrays import FloatArray, RGBImage, Shape, resize, to_grayscale
from blurseg.imaging.contrast import is_pure_noise, measure_contrast

_NOISE_FLOOR, _CONTRAST_RANGE = 0.6, 1.5
"""In 8-bit gray levels: the local contrast that maps to 0, and the increase over it that maps to 1."""


def measure_texture(image: RGBImage, grid: Shape) -> FloatArray:
    """Return a score per cell of `grid`, from 0 on a constant or linear intensity, such as a sky, to 1 on edges.

    Contrast is measured at the scale of a cell, where sensor noise averages out and blurred structures remain.
    An image of pure noise scores 0 everywhere.
    """
    gray = to_grayscale(image)
    if is_pure_noise(gray):
        return np.zeros(grid, np.float32)
    contrast = measure_contrast(resize(gray, grid))
    return np.clip((cv2.blur(contrast, (3, 3)) - _NOISE_FLOOR) / _CONTRAST_RANGE, 0, 1)
