"""The default method: a graph cut on the estimator's motion prior and on the disagreement with the camera motion."""

from dataclasses import dataclass

import numpy as np

from blurseg.blur.camera_motion import CameraMotion
from blurseg.blur.kernel_field import KernelField
from blurseg.imaging.arrays import (
    Array,
    ComplexArray,
    FloatArray,
    Mask,
    RGBImage,
    get_shape,
    limit_shape,
    resize,
    resize_nearest,
)
from blurseg.imaging.masks import label_components, remove_small_components
from blurseg.imaging.statistics import logit, sigmoid, weighted_median
from blurseg.segmentation.camera_fit import compute_disagreement, fit_camera, get_border_weights
from blurseg.segmentation.depth_layers import estimate_depth_layers
from blurseg.segmentation.kernel_grid import MIN_CELL_WEIGHT, KernelGrid
from blurseg.segmentation.method import CameraFittingMethod, Finding
from blurseg.segmentation.postprocessing import MIN_VISIBLE_BLUR_LENGTH
from blurseg.segmentation.proposal import find_proposed_object
from blurseg.segmentation.settings import validate_setting
from blurseg.solvers.graph_cut import solve_binary_cut

GRAPH_CUT_SIDE_CELLS = 176

_BACKGROUND_EXPONENT = 4
_EVIDENCE_SLOPE, _MAX_EVIDENCE_LOGIT = 4, 3
_NO_PRIOR_EVIDENCE_WEIGHT = 2
_NO_PRIOR_LOGIT_BIAS = -0.2
"""Makes textureless regions, which have no evidence, static."""
_TYPICAL_INTERIOR_LOGIT, _BOUNDARY_SHIFT_RANGE = 1.5, (-0.6, 1.8)
"""An object with this median prior has its boundary at `threshold`. Half of any excess shifts it, within this range."""
_PROPOSAL_SMOOTHNESS_FACTOR = 0.5
"""A proposal's log odds have less contrast than a prior's."""
_MIN_RELATIVE_COMPONENT_PRIOR = 0.7
_MAX_BLURRIER_DISAGREEMENT, _MAX_SHARPER_DISAGREEMENT = 1, 0.9
"""Up to these, the camera explains a region. 1 is the limit of estimation error; a sharper region may be a pan."""


@dataclass(frozen=True)
class Hybrid(CameraFittingMethod):
    """Segments the regions that move relative to the background, with or without a learned prior.

    Attributes:
        threshold: The prior probability in [0, 1] at the boundary of a typical object; it is lower for a faint one,
            and higher for a confident one. The default is low because a streak's semi-transparent ends belong to it.
        camera_weight: The non-negative weight of the camera fit's log odds, relative to the prior's. Without a prior,
            the camera fit is the only term.
        smoothness: The graph cut's non-negative boundary cost; 0 reduces the cut to a threshold.
    """

    threshold: float = 0.2
    camera_weight: float = 0.2
    smoothness: float = 14.0

    def __post_init__(self) -> None:
        validate_setting(self, "threshold", maximum=1)
        validate_setting(self, "camera_weight")
        validate_setting(self, "smoothness")

    def find_against(self, image: RGBImage, kernels: KernelField, motion: CameraMotion | None) -> Finding:
        cells = KernelGrid.from_field(kernels, get_shape(image))
        layers = estimate_depth_layers(cells)
        if kernels.moving is None:
            background_weights = get_border_weights(cells.grid)
        else:
            background_weights = (1 - resize(kernels.moving, cells.grid)) ** _BACKGROUND_EXPONENT
        camera_blur = fit_camera(cells, layers, background_weights, motion)

        # The log odds that a cell moves, from the distance between its blur vector and the camera's.
        disagreement = compute_disagreement(cells.blur_vector, camera_blur)
        evidence = _EVIDENCE_SLOPE * (disagreement - 1)
        evidence = (np.clip(evidence, -_MAX_EVIDENCE_LOGIT, _MAX_EVIDENCE_LOGIT) * cells.confidence).astype(np.float32)
        steps: dict[str, Array] = {
            "streaks": cells.blur_vector,
            "depth layers": layers,
            "the camera's streaks": camera_blur,
            "disagreement": sigmoid(evidence),
        }

        cut_shape = limit_shape(get_shape(image), GRAPH_CUT_SIDE_CELLS)
        if kernels.moving is None:
            log_odds = _NO_PRIOR_EVIDENCE_WEIGHT * resize(evidence, cut_shape) + _NO_PRIOR_LOGIT_BIAS
            mask = remove_small_components(solve_binary_cut(log_odds, image, self.smoothness))
        else:
            steps["prior"] = kernels.moving
            prior = resize(kernels.moving, cut_shape)
            log_odds = logit(prior) + self.camera_weight * resize(evidence, cut_shape)
            mask = solve_binary_cut(log_odds - self._compute_boundary_log_odds(prior), image, self.smoothness)
            if mask.any():
                mask = _remove_low_prior_components(remove_small_components(mask), prior)
            if mask.any() and _is_explained_by_camera(mask, cells, camera_blur, disagreement):
                mask = np.zeros_like(mask)
                log_odds = np.minimum(log_odds, logit(np.array(self.threshold, np.float32)))
        if not mask.any() and (proposed_log_odds := find_proposed_object(image, kernels, cells, motion)) is not None:
            log_odds = resize(proposed_log_odds, cut_shape)
            mask = remove_small_components(
                solve_binary_cut(log_odds, image, self.smoothness * _PROPOSAL_SMOOTHNESS_FACTOR)
            )
        return Finding(mask, sigmoid(log_odds), layers=layers, steps=steps)

    def _compute_boundary_log_odds(self, prior: FloatArray) -> float:
        """Return the log odds of `threshold`, shifted with the prior's confidence: a higher peak has wider tails."""
        interior = prior[prior > self.threshold]
        excess = float(np.median(logit(interior))) - _TYPICAL_INTERIOR_LOGIT if interior.size else 0
        return float(logit(np.array(self.threshold)) + np.clip(excess / 2, *_BOUNDARY_SHIFT_RANGE))


def _is_explained_by_camera(mask: Mask, cells: KernelGrid, camera_blur: ComplexArray, disagreement: FloatArray) -> bool:
    """Whether the camera moved visibly, and the cells under `mask` have the blur that this motion gives them.

    In a strongly shaken image, the network tends to take the most visibly blurred region for a moving object.
    """
    is_masked, weights = resize_nearest(mask, cells.grid), cells.confidence + MIN_CELL_WEIGHT
    if weighted_median(np.abs(camera_blur), weights * ~is_masked) < MIN_VISIBLE_BLUR_LENGTH:
        return False
    region_weights = weights * is_masked
    is_sharper = weighted_median(np.abs(cells.blur_vector) - np.abs(camera_blur), region_weights) < 0
    max_disagreement = _MAX_SHARPER_DISAGREEMENT if is_sharper else _MAX_BLURRIER_DISAGREEMENT
    return weighted_median(disagreement, region_weights) < max_disagreement


def _remove_low_prior_components(mask: Mask, prior: FloatArray) -> Mask:
    """Remove the components whose mean `prior` is far below the highest.

    In an image with a moving object, the network also raises the prior of unrelated blurred regions.
    """
    labels, _ = label_components(mask)
    areas = np.maximum(np.bincount(labels.ravel()), 1)
    mean_priors = np.bincount(labels.ravel(), (prior * mask).ravel()) / areas
    return mask & (mean_priors >= _MIN_RELATIVE_COMPONENT_PRIOR * mean_priors.max())[labels]
