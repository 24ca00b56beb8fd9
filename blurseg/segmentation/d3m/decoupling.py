"""D3M's two multi-label graph cuts, which decouple composite kernels into smooth defocus and motion maps.

Sigmas and blur vectors are in pixels at viewing size.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from blurseg.blur.kernel_field import KernelField
from blurseg.blur.kernels import align_signs, make_blur_vector
from blurseg.imaging.arrays import Array, ComplexArray, FloatArray, IntArray, resize_nearest
from blurseg.imaging.statistics import softmax
from blurseg.segmentation.kernel_grid import KernelGrid
from blurseg.solvers.graph_cut import solve_multilabel_cut

DEFOCUS_COST_BASE = 0.8
"""The paper's alpha: the base of the pairwise cost between two sigmas."""
MAX_UNARY_COST = 7.0
"""Truncates each cell's unary cost, however confident the estimator is."""
MOTION_COST_TRUNCATION_PIXELS = 10

# The labels for an estimator without class probabilities. Like such estimators, they exceed the paper's range.
_SIGMA_LABELS = np.array([0, 0.4, 0.8, 1.2, 1.6, 2, 3, 4.5, 7])
_LENGTH_LABELS = np.array([3, 5, 7, 10, 14, 20, 28, 40, 56, 80])
_MOTION_LABELS = np.append(0, make_blur_vector(_LENGTH_LABELS[:, None], np.arange(0, 180, 10)))
# The standard deviations of such an estimator's errors.
_LOG_SIGMA_ERROR = 0.3
_MOTION_ERROR_PIXELS, _MOTION_ERROR_PER_PIXEL = 0.8, 0.06
_MIN_ERROR_CONFIDENCE = 0.25
"""The motion error is divided by the confidence, or by this if that is lower."""

# The treatment of a patch classifier's probabilities; see `_compute_costs_from_probabilities`.
_DEFOCUS_SMOOTHING_CELLS = 1.6
_STATIC_COST, _STATIC_COST_SLOPE = 2.8, 6
_MIN_PROBABILITY = 1e-4
_POOLING_SIGMA_CELLS, _MIN_POOLING_WEIGHT = 0.8, 0.05
_POOLING_GAIN = 1.25
"""Several overlapping patches are more evidence than one."""


class DecoupledKernels(NamedTuple):
    """The motion and the defocus component of each cell's kernel.

    Attributes:
        sigma: (rows, columns), after the graph cut.
        motion_labels: The (L,) candidate blur vectors.
        motion_indices: (rows, columns) indices into `motion_labels`, after the graph cut.
        motion_probabilities: (rows, columns, L), before the graph cut.
    """

    sigma: FloatArray
    motion_labels: ComplexArray
    motion_indices: IntArray
    motion_probabilities: FloatArray

    @property
    def blur_vector(self) -> ComplexArray:
        return self.motion_labels[self.motion_indices]


class _UnaryCosts(NamedTuple):
    """(K,) `labels`, and the (rows, columns, K) `costs` of assigning them."""

    labels: Array
    costs: FloatArray


def decouple_motion_and_defocus(
    kernels: KernelField, cells: KernelGrid, depth_smoothness: float, motion_smoothness: float
) -> DecoupledKernels:
    """Algorithm 1, step 1: separate the motion and defocus components of the composite kernels."""
    if kernels.probabilities is None:
        defocus, motion = _compute_costs_from_estimates(cells)
    else:
        defocus, motion = _compute_costs_from_probabilities(kernels, cells)
    sigmas, vectors = defocus.labels, motion.labels

    defocus_pairwise_costs = (1 - DEFOCUS_COST_BASE ** np.abs(sigmas[:, None] - sigmas)) / (1 - DEFOCUS_COST_BASE)
    # The paper's squared distance puts 0 and 170 degrees far apart and is not a metric. This is a sign-invariant one.
    distances = np.abs(align_signs(vectors[:, None], vectors) - vectors)
    motion_pairwise_costs = np.minimum(distances / MOTION_COST_TRUNCATION_PIXELS, 1)
    return DecoupledKernels(
        sigma=sigmas[_assign_labels(defocus.costs, cells.confidence, depth_smoothness * defocus_pairwise_costs)],
        motion_labels=vectors,
        motion_indices=_assign_labels(motion.costs, cells.confidence, motion_smoothness * motion_pairwise_costs),
        motion_probabilities=softmax(-motion.costs),
    )


def _assign_labels(costs: FloatArray, confidence: FloatArray, pairwise_costs: FloatArray) -> IntArray:
    """Return each cell's label index, with the unary `costs` truncated and weighted by `confidence`."""
    truncated_costs = np.minimum(costs - costs.min(-1, keepdims=True), MAX_UNARY_COST)
    return solve_multilabel_cut(confidence[..., None] * truncated_costs, pairwise_costs)


def _compute_costs_from_probabilities(kernels: KernelField, cells: KernelGrid) -> tuple[_UnaryCosts, _UnaryCosts]:
    """Return the defocus and motion costs: the negative logarithms of the marginal probabilities."""
    assert kernels.probabilities is not None and kernels.candidates is not None
    probabilities = resize_nearest(kernels.probabilities, cells.grid)
    length, angle, sigma = kernels.candidates.T
    sigmas, sigma_marginals = _marginalize(probabilities, sigma / cells.viewing_scale)
    vectors, motion_marginals = _marginalize(probabilities, make_blur_vector(length, angle) / cells.viewing_scale)

    # In one patch, a defocused edge resembles motion along it. The direction of such an error changes from patch to
    # patch, so pooling the costs of neighbors leaves the static label, which also costs less under strong defocus.
    weights = cells.confidence[..., None] + np.float32(_MIN_POOLING_WEIGHT)
    pool = partial(gaussian_filter, sigma=_POOLING_SIGMA_CELLS, axes=(0, 1), truncate=2.5)
    motion_costs = _POOLING_GAIN * pool(-np.log(motion_marginals + _MIN_PROBABILITY) * weights) / pool(weights)
    relative_sigma = gaussian_filter(sigma_marginals @ sigmas / max(sigmas[-1], 1e-6), _DEFOCUS_SMOOTHING_CELLS)
    motion_costs[..., vectors == 0] += (_STATIC_COST - _STATIC_COST_SLOPE * relative_sigma)[..., None]
    return _UnaryCosts(sigmas, -np.log(sigma_marginals + _MIN_PROBABILITY)), _UnaryCosts(vectors, motion_costs)


def _marginalize(probabilities: FloatArray, candidate_values: Array) -> tuple[Array, FloatArray]:
    """Return the L distinct of the (K,) `candidate_values`, and (..., K) `probabilities` summed to (..., L)."""
    labels, label_indices = np.unique(candidate_values, return_inverse=True)
    return labels, np.tensordot(probabilities, np.eye(len(labels), dtype=np.float32)[label_indices], 1)


def _compute_costs_from_estimates(cells: KernelGrid) -> tuple[_UnaryCosts, _UnaryCosts]:
    """Return the defocus and motion costs for Gaussian errors that grow with each cell's point estimate."""
    observed, labels = cells.blur_vector[..., None].astype(np.complex64), _MOTION_LABELS.astype(np.complex64)
    sigma_residuals = (np.log1p(cells.sigma[..., None]) - np.log1p(_SIGMA_LABELS)) / _LOG_SIGMA_ERROR
    motion_errors = _MOTION_ERROR_PIXELS + _MOTION_ERROR_PER_PIXEL * (np.abs(observed) + np.abs(labels))
    motion_errors /= np.maximum(cells.confidence, _MIN_ERROR_CONFIDENCE)[..., None]
    motion_residuals = np.abs(align_signs(observed, labels) - labels) / motion_errors
    return _UnaryCosts(_SIGMA_LABELS, sigma_residuals**2 / 2), _UnaryCosts(_MOTION_LABELS, motion_residuals**2 / 2)
