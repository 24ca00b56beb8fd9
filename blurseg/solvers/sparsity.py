"""A no-reference measure of deconvolution quality."""

import cv2
import numpy as np

from blurseg.blur.camera_motion import CameraMotion
from blurseg.imaging.arrays import Array, FloatArray, resize
from blurseg.imaging.fourier import compute_interior_gradients
from blurseg.solvers.deconvolution import DeconvolutionConfig, deconvolve

NORMALIZED_STANDARD_DEVIATION = 0.2
CELL_GRID_SHAPE = (4, 4)
_BORDER_DIVISOR = 16
"""This reciprocal of each side is excluded at each border."""
_SCORING_CONFIG = DeconvolutionConfig(sparsity=4e-4, edge_threshold=0.03, iterations=6)


def normalize_contrast(crop: Array) -> FloatArray:
    """Return the (H, W) `crop` as float32, with a mean of 0 and `NORMALIZED_STANDARD_DEVIATION`."""
    pixels = crop.astype(np.float32)
    return (pixels - pixels.mean()) * np.float32(NORMALIZED_STANDARD_DEVIATION / (pixels.std() + 1e-3))


def score_motion(crop: FloatArray, motion: CameraMotion, weights: FloatArray, coarseness: float = 1) -> float:
    """Return the normalized sparsity of a `crop` from `normalize_contrast`, deconvolved by `motion`."""
    restored = deconvolve(crop[..., None], motion, _SCORING_CONFIG, coarseness)
    return compute_normalized_sparsity(restored[..., 0], crop, weights)


def compute_normalized_sparsity(restored: FloatArray, blurred: FloatArray, weights: FloatArray) -> float:
    """Return the log of the L1/L2 ratio of the gradients of `restored` (Krishnan, Tay and Fergus, CVPR 2011).

    Blur and ringing both spread an edge over more pixels, so both raise it; it is invariant to contrast. It is
    averaged over cells, because one over-sharpened corner would otherwise dominate. A cell's weight is its gradient
    norm in `blurred`. All arguments are (H, W) float32, and the pixel `weights` are in [0, 1].
    """
    interior = tuple(slice(size // _BORDER_DIVISOR, size - size // _BORDER_DIVISOR) for size in blurred.shape)
    magnitudes = cv2.magnitude(*compute_interior_gradients(restored))[interior]
    blurred_magnitudes = cv2.magnitude(*compute_interior_gradients(blurred))[interior]
    pixel_weights = weights[interior] ** 2 + np.float32(1e-4)
    mean_weight = resize(pixel_weights, CELL_GRID_SHAPE)
    mean_magnitude = resize(magnitudes * pixel_weights, CELL_GRID_SHAPE)
    mean_square = resize(magnitudes**2 * pixel_weights, CELL_GRID_SHAPE)
    cell_weights = np.sqrt(resize(blurred_magnitudes**2 * pixel_weights, CELL_GRID_SHAPE)) + 1e-12
    ratios = (mean_magnitude + 1e-9) / np.sqrt(mean_square * mean_weight + 1e-18)
    return float(np.average(np.log(ratios), weights=cell_weights))
