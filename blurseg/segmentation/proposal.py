"""Verifies the estimator's proposal, which finds a slow object under shake that the prior omits.

The network tends to give such an object the camera's kernels, so the main evidence is the region's own cepstrum.
"""

import cv2
import numpy as np

from blurseg.blur.camera_motion import CameraMotion
from blurseg.blur.kernel_field import KernelField
from blurseg.blur.kernels import compute_median_vector, make_blur_vector
from blurseg.imaging.arrays import FloatArray, Mask, RGBImage, downscale_image, get_shape, resize, resize_nearest
from blurseg.imaging.masks import label_components, upsample_mask
from blurseg.imaging.statistics import logit, weighted_median
from blurseg.segmentation import cepstrum
from blurseg.segmentation.camera_fit import compute_disagreement, fit_camera
from blurseg.segmentation.kernel_grid import MIN_CELL_WEIGHT, VIEWING_SIDE_PIXELS, KernelGrid

_SHARPEST_QUANTILE, _MIN_BLUR_PROBABILITY = 0.1, 0.2
"""Shake blurs the whole image. In an image with a sharp region, the prior alone decides."""

# In the proposal's log odds.
_PEAK_QUANTILE, _MIN_PEAK = 0.98, -3
_BOUNDARY_BELOW_PEAK = 2
_MIN_CONTRAST = 2.5
"""The least difference between the region's mean and the background's."""
_SMOOTHING_SIGMA_CELLS = 0.7

_MIN_EVIDENCE = 4
"""The threshold on the sum of the streak's score, the peak's log odds and the weighted disagreement."""
_DISAGREEMENT_WEIGHT, _MAX_DISAGREEMENT = 2, 2

# The streaks that are tested, in pixels at viewing size. Shorter ones are scored only as the camera's.
_STREAKS = make_blur_vector(np.geomspace(3, 36, 64)[:, None], np.arange(0, 180, 3))
_MIN_STREAK_LENGTH, _TYPICAL_STREAK_LENGTH = 6, 12
_LOG_LENGTH_PENALTY = 3
"""Per unit of log length from the typical one. The prior finds a long streak, and a short one is parallax."""
_PARALLAX_FACTORS, _MAX_CAMERA_DISAGREEMENT = (1, 1.4), 0.8
"""A streak within this disagreement of the camera's blur times any of these factors may be the camera's."""
_MIN_STATIC_SCORE = 2
_NEIGHBOR_LENGTH_COUNT, _NEIGHBOR_ANGLE_COUNT = 4, 3


def find_proposed_object(
    image: RGBImage, kernels: KernelField, cells: KernelGrid, motion: CameraMotion | None
) -> FloatArray | None:
    """Return the log odds, on the grid of `kernels.proposal`, of an object that the camera cannot explain; or None."""
    if kernels.proposal is None or kernels.blurred is None:
        return None
    blur_probability = resize_nearest(kernels.blurred, cells.grid)
    if np.quantile(blur_probability, _SHARPEST_QUANTILE) < _MIN_BLUR_PROBABILITY:
        return None
    log_odds = logit(kernels.proposal)
    cell_log_odds = cv2.GaussianBlur(resize(log_odds, cells.grid), (0, 0), _SMOOTHING_SIGMA_CELLS)
    peak = float(np.quantile(cell_log_odds, _PEAK_QUANTILE))
    boundary = min(peak - _BOUNDARY_BELOW_PEAK, 0)
    labels, stats = label_components(cell_log_odds > boundary)
    region = labels == 1 + stats[1:, cv2.CC_STAT_AREA].argmax()
    if peak < _MIN_PEAK or region.all() or cell_log_odds[region].mean() - cell_log_odds[~region].mean() < _MIN_CONTRAST:
        return None
    if np.median(blur_probability[region]) < _MIN_BLUR_PROBABILITY:  # a sharp subject, however small
        return None
    if cells.confidence[region].sum() > cells.confidence[~region].sum():  # most of the texture defines the background
        return None
    if min(peak, 0) + _measure_motion_evidence(image, region, cells, motion) < _MIN_EVIDENCE:
        return None
    is_near = resize_nearest(cv2.dilate(region.view(np.uint8), np.ones((3, 3))), get_shape(log_odds))
    return np.where(is_near, log_odds - boundary, np.minimum(log_odds - boundary, -_BOUNDARY_BELOW_PEAK))


def _measure_motion_evidence(image: RGBImage, region: Mask, cells: KernelGrid, motion: CameraMotion | None) -> float:
    """Return the evidence that `region` of `cells` moved relative to the other cells."""
    camera_blur = fit_camera(cells, np.zeros(cells.grid, int), (~region).astype(np.float32), motion)
    weights = (cells.confidence + MIN_CELL_WEIGHT) * region
    disagreement = min(
        weighted_median(compute_disagreement(cells.blur_vector, camera_blur), weights), _MAX_DISAGREEMENT
    )
    image = downscale_image(image, VIEWING_SIDE_PIXELS)
    mask = upsample_mask(region, get_shape(image))
    streak_score = _score_unexplained_streak(image, mask, compute_median_vector(camera_blur, weights))
    return streak_score + _DISAGREEMENT_WEIGHT * disagreement


def _score_unexplained_streak(image: RGBImage, mask: Mask, camera_vector: complex) -> float:
    """Return by how much the region's best streak outscores the camera's blur, and itself in the background."""
    regions = mask, cepstrum.select_background(mask)
    if min(map(np.count_nonzero, regions)) < cepstrum.MIN_REGION_AREA_PIXELS:
        return -np.inf
    scores, background_scores = (
        cepstrum.score_blur_vectors(cepstrum.compute_cepstrum(image, region, _TYPICAL_STREAK_LENGTH), _STREAKS)
        for region in regions
    )
    disagreements = [compute_disagreement(_STREAKS, np.array(camera_vector * factor)) for factor in _PARALLAX_FACTORS]
    is_camera_blur = np.min(disagreements, axis=0) < _MAX_CAMERA_DISAGREEMENT
    camera_score = scores[is_camera_blur].max(initial=0 if is_camera_blur.any() else _MIN_STATIC_SCORE)

    # The background's maximum over similar streaks, since its depth differs. Angles wrap around.
    margin = _NEIGHBOR_ANGLE_COUNT
    neighborhood = np.ones((2 * _NEIGHBOR_LENGTH_COUNT + 1, 2 * margin + 1))
    background_scores = cv2.dilate(np.pad(background_scores, ((0, 0), (margin, margin)), "wrap"), neighborhood)
    excess = scores - np.maximum(background_scores[:, margin:-margin], camera_score)
    excess -= _LOG_LENGTH_PENALTY * np.abs(np.log(np.abs(_STREAKS) / _TYPICAL_STREAK_LENGTH))
    return float(excess[~is_camera_blur & (np.abs(_STREAKS) > _MIN_STREAK_LENGTH)].max())
