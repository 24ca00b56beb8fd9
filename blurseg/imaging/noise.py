"""Estimates white noise with a filter that cancels smooth shading (Immerkaer, CVIU 1996)."""

import math

import cv2
import numpy as np

from blurseg.imaging.arrays import FloatArray, Shape

NOISE_QUANTILE = 0.25
_MIN_NOISE_VARIANCE = 0.01
"""A tile with less is clipped or synthetic, such as a letterbox bar, and says nothing about the noise."""
_SECOND_DIFFERENCE = np.array([1, -2, 1], np.float32) / np.float32(math.sqrt(6))


def estimate_noise_variance(image: FloatArray, grid_shape: Shape) -> float:
    """Return the noise variance of an (H, W) `image` in 8-bit levels, which is divided into `grid_shape` tiles.

    It is measured at the highest diagonal frequencies of the smoother tiles, where a scene has the least energy.
    """
    residual = cv2.sepFilter2D(image, cv2.CV_32F, _SECOND_DIFFERENCE, _SECOND_DIFFERENCE)
    variances = average_tiles(np.square(residual), grid_shape)
    variances = variances[variances > _MIN_NOISE_VARIANCE]
    return float(np.quantile(variances, NOISE_QUANTILE)) if variances.size else 0.0


def average_tiles(values: FloatArray, grid_shape: Shape) -> FloatArray:
    """The mean of (H, W) `values` in each tile, flattened. Whole tiles are several times faster to average."""
    rows, columns = np.minimum(grid_shape, values.shape)
    height, width = values.shape[0] // rows, values.shape[1] // columns
    tiles = values[: rows * height, : columns * width].reshape(rows, height, columns, width)
    return tiles.sum(axis=1).sum(axis=2).ravel() / (height * width)
