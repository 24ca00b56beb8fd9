"""Depth layers from defocus: cells with similar sigma are assumed to lie at the same depth."""

import cv2
import numpy as np

from blurseg.imaging.arrays import ByteArray, FloatArray
from blurseg.segmentation.kernel_grid import MIN_CELL_WEIGHT, KernelGrid

MAX_LAYER_COUNT = 4
MIN_LAYER_SEPARATION = 0.3
"""The smallest difference between two layers in log(1 + sigma)."""

_BIN_WIDTH = MIN_LAYER_SEPARATION / 6
_HISTOGRAM_FILTER = (1, 2, 3, 2, 1)
_MIN_LAYER_FRACTION = 0.01
_VOTE_SIGMA_CELLS = 0.8


def estimate_depth_layers(cells: KernelGrid) -> ByteArray:
    """Return each cell's layer index; 0 is the sharpest layer."""
    log_sigma = np.log1p(cells.sigma)
    weights = cells.confidence + np.float32(MIN_CELL_WEIGHT)
    modes = _find_histogram_modes(log_sigma, weights)
    nearest_mode = np.abs(log_sigma[..., None] - modes).argmin(-1)
    # A weighted vote over the neighborhood assigns textureless regions to the surrounding layer.
    votes = [
        cv2.GaussianBlur(weights * (nearest_mode == index), (0, 0), _VOTE_SIGMA_CELLS) for index in range(len(modes))
    ]
    _, layers = np.unique(np.argmax(votes, axis=0), return_inverse=True)
    return layers.reshape(cells.grid).astype(np.uint8)


def _find_histogram_modes(log_sigma: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the modes in ascending order, after non-maximum suppression within `MIN_LAYER_SEPARATION`."""
    histogram = np.bincount(np.rint(log_sigma / _BIN_WIDTH).astype(int).ravel(), weights.ravel())
    histogram = np.convolve(histogram, _HISTOGRAM_FILTER)[2:-2]
    bin_centers = np.arange(len(histogram)) * _BIN_WIDTH
    min_height = _MIN_LAYER_FRACTION * histogram.sum() / 3  # the filter's peak is a third of its sum
    modes: list[float] = []
    while len(modes) < MAX_LAYER_COUNT and histogram.max() > min_height:
        modes.append(bin_centers[histogram.argmax()])
        histogram[np.abs(bin_centers - modes[-1]) < MIN_LAYER_SEPARATION] = 0
    return np.sort(modes)
