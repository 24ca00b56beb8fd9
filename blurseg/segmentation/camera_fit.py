"""A robust fit of one similarity motion (translation, rotation and zoom) to the background's blur vectors.

Positions and blur vectors are complex numbers x + iy, in pixels at viewing size. A static point at position p has the
blur vector `shift + rotation_scale * p`, up to its sign.
"""

import cv2
import numpy as np

from blurseg.blur.camera_motion import CameraMotion
from blurseg.blur.kernels import align_signs
from blurseg.imaging.arrays import ComplexArray, FloatArray, IntArray, Shape, get_cell_centers
from blurseg.imaging.statistics import weighted_median
from blurseg.segmentation.kernel_grid import KernelGrid

MAX_PARALLAX_FACTOR = 1.8
"""The largest factor by which depth may multiply or divide the reference layer's translation."""

_EPSILON = 1e-6

# The error model of an estimated blur vector.
_LENGTH_OFFSET_PIXELS = 2
_LOG_LENGTH_TOLERANCE = 0.642  # log(1.9)
_LATERAL_TOLERANCE_PIXELS, _LATERAL_TOLERANCE_PER_PIXEL = 1.2, 0.3

_RANSAC_SAMPLE_COUNT, _RANSAC_TRIAL_COUNT = 256, 48
_MAX_STATIC_FRACTION = 0.6
"""Above this fraction of zero blur vectors no hypothesis can outscore a static camera, so RANSAC is skipped."""
_ROTATION_SCORE_FACTOR = 0.93
"""Penalizes a hypothesis with rotation or zoom for its two additional degrees of freedom."""
_IRLS_ITERATION_COUNT, _IRLS_LENGTH_OFFSET_PIXELS = 3, 4

# A cell is a parallax inlier if its translation is within these bounds, relative to the reference layer's.
_MIN_INLIER_FACTOR, _MAX_INLIER_FACTOR, _MAX_INLIER_TANGENT = 0.25, 4, 0.4
_CENTER_WEIGHT = 0.15
_OBJECT_MARGIN_CELLS = 2
"""Within this distance of a moving object, a static cell's estimate is mixed with the object's."""


def compute_disagreement(observed: ComplexArray, expected: ComplexArray) -> FloatArray:
    """Return the sign-invariant distance between blur vectors; 1 is the limit of the estimation error."""
    observed_length, expected_length = np.abs(observed), np.abs(expected)
    length_ratio = (observed_length + _LENGTH_OFFSET_PIXELS) / (expected_length + _LENGTH_OFFSET_PIXELS)
    # The distance from the shorter vector's end point to the longer vector's line.
    cross_product = np.abs((observed * np.conj(expected)).imag)
    lateral_distance = cross_product / (np.maximum(observed_length, expected_length) + _EPSILON)
    shorter_length = np.minimum(observed_length, expected_length)
    lateral_tolerance = _LATERAL_TOLERANCE_PIXELS + _LATERAL_TOLERANCE_PER_PIXEL * shorter_length
    return np.hypot(np.log(length_ratio) / _LOG_LENGTH_TOLERANCE, lateral_distance / lateral_tolerance)


def fit_similarity_motion(cells: KernelGrid, background_weights: FloatArray) -> tuple[complex, complex]:
    """Return `shift` and `rotation_scale`, by deterministic RANSAC. `background_weights` has the shape of the grid."""
    weights = (background_weights * cells.confidence).ravel().astype(float)
    if weights.sum() < _EPSILON:
        return 0, 0
    # Systematic sampling: evenly spaced in cumulative weight, so that the samples have equal weight.
    quantiles = (np.arange(_RANSAC_SAMPLE_COUNT) + 0.5) / _RANSAC_SAMPLE_COUNT
    indices = np.searchsorted(np.cumsum(weights), quantiles * weights.sum())
    positions, blur_vectors = cells.positions.ravel()[indices], cells.blur_vector.ravel()[indices]
    if np.mean(blur_vectors == 0) > _MAX_STATIC_FRACTION:
        return 0, 0

    shifts, rotation_scales = _generate_hypotheses(positions, blur_vectors)
    expected = (shifts[:, None] + rotation_scales[:, None] * positions).astype(np.complex64)
    scores = _compute_inlier_weights(blur_vectors.astype(np.complex64), expected).mean(1)
    best_index = np.argmax(scores * np.where(rotation_scales == 0, 1, _ROTATION_SCORE_FACTOR))
    return _refine_hypothesis(positions, blur_vectors, shifts[best_index], rotation_scales[best_index])


def fit_camera(
    cells: KernelGrid,
    layers: IntArray,
    background_weights: FloatArray,
    motion: CameraMotion | None = None,
    parallax_weights: FloatArray | float = 1,
) -> ComplexArray:
    """Return the blur vector that the camera motion gives each cell, including the parallax of its depth layer.

    `layers`, `background_weights` and the result have the shape of the grid. Without `motion`, one is fitted.
    `parallax_weights` select the cells from which a layer's parallax is estimated; a layer without any has none.
    """
    expected: ComplexArray
    if motion is None:
        shift, rotation_scale = fit_similarity_motion(cells, background_weights)
        expected = shift + rotation_scale * cells.positions
    else:
        height, width = motion.shape
        shift = complex(motion.blur_vector_at((width - 1) / 2, (height - 1) / 2)[0]) / cells.viewing_scale
        expected = motion.blur_vector_at(*get_cell_centers(cells.grid, motion.shape))[0]
        expected = align_signs(expected / cells.viewing_scale, shift)
    support = background_weights * cells.confidence * _compute_inlier_weights(cells.blur_vector, expected)
    reference_layer = np.bincount(layers.ravel(), support.ravel()).argmax()
    for layer in set(np.unique(layers)) - {reference_layer}:
        layer_mask = layers == layer
        weights = (cells.confidence * parallax_weights)[layer_mask]
        parallax_factor = _estimate_parallax_factor(
            cells.blur_vector[layer_mask], weights, shift, expected[layer_mask] - shift
        )
        expected[layer_mask] += shift * (parallax_factor - 1)
    return expected


def fit_camera_to_background(
    cells: KernelGrid, layers: IntArray, moving_fraction: FloatArray, motion: CameraMotion | None = None
) -> ComplexArray:
    """As `fit_camera`, given each cell's `moving_fraction`. An object's own blur is never taken for parallax."""
    near_fraction = cv2.dilate(moving_fraction, np.ones((2 * _OBJECT_MARGIN_CELLS + 1,) * 2))
    return fit_camera(cells, layers, 1 - moving_fraction, motion, parallax_weights=1 - near_fraction)


def get_border_weights(grid: Shape) -> FloatArray:
    """Return background weights for use without a prior: highest at the image border, which is usually background."""
    y, x = (np.abs(np.linspace(-1, 1, cell_count)) for cell_count in grid)
    return _CENTER_WEIGHT + np.maximum(y[:, None], x) ** 4


def _compute_inlier_weights(observed: ComplexArray, expected: ComplexArray) -> FloatArray:
    return np.maximum(1 - compute_disagreement(observed, expected) ** 2, 0)


def _generate_hypotheses(positions: ComplexArray, blur_vectors: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
    """Return shifts and rotation-scales: a static camera, single samples, and sample pairs with both relative signs."""
    sample_count, trial_count = _RANSAC_SAMPLE_COUNT, _RANSAC_TRIAL_COUNT
    first = np.arange(trial_count) * sample_count // trial_count
    index_offsets = np.random.default_rng(0).integers(sample_count // 5, 4 * sample_count // 5, trial_count)
    second = (first + index_offsets) % sample_count
    baseline = positions[first] - positions[second]
    differences = blur_vectors[first] - np.array([[1], [-1]]) * blur_vectors[second]
    pair_rotation_scales = differences * np.conj(baseline) / (np.abs(baseline) ** 2 + _EPSILON)
    pair_shifts = blur_vectors[first] - pair_rotation_scales * positions[first]
    shifts = np.concatenate([[0], blur_vectors[first], pair_shifts.ravel()])
    rotation_scales = np.concatenate([np.zeros(trial_count + 1, complex), pair_rotation_scales.ravel()])
    return shifts, rotation_scales


def _refine_hypothesis(
    positions: ComplexArray, blur_vectors: ComplexArray, shift: complex, rotation_scale: complex
) -> tuple[complex, complex]:
    """Apply iteratively reweighted least squares (IRLS). A static or purely translational hypothesis stays so."""
    if shift == 0 and rotation_scale == 0:
        return shift, rotation_scale
    rotation_column = positions if rotation_scale != 0 else np.zeros_like(positions)
    design_matrix = np.column_stack([np.ones_like(positions), rotation_column])
    for _ in range(_IRLS_ITERATION_COUNT):
        expected = shift + rotation_scale * positions
        weights = _compute_inlier_weights(blur_vectors, expected) / (np.abs(expected) + _IRLS_LENGTH_OFFSET_PIXELS)
        targets = align_signs(blur_vectors, expected) * weights
        shift, rotation_scale = np.linalg.lstsq(design_matrix * weights[:, None], targets, rcond=None)[0]
    return shift, rotation_scale


def _estimate_parallax_factor(
    blur_vectors: ComplexArray, weights: FloatArray, shift: complex, rotational_blur: ComplexArray
) -> float:
    """Return the factor on `shift` that best explains a layer (D3M, section 3.2, without a calibrated lens)."""
    if abs(shift) < 1:
        return 1
    factors = (align_signs(blur_vectors, shift + rotational_blur) - rotational_blur) / shift
    is_inlier = (factors.real > _MIN_INLIER_FACTOR) & (factors.real < _MAX_INLIER_FACTOR)
    is_inlier &= np.abs(factors.imag) < _MAX_INLIER_TANGENT * factors.real
    median_factor = weighted_median(factors.real, weights * is_inlier) or 1
    return float(np.clip(median_factor, 1 / MAX_PARALLAX_FACTOR, MAX_PARALLAX_FACTOR))
