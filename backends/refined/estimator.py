"""The default motion estimator: the dense network's blur estimate, refined by coarse-to-fine blind deconvolution."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from blurseg.backends.refined.initialization import (
    InitialEstimate,
    build_hypotheses,
    build_hypothesis,
    build_prior,
    initialize_from_segmentation,
    is_long_path,
)
from blurseg.backends.refined.pyramid_level import IterationConfig, PyramidLevel, SearchEllipse
from blurseg.blur.camera_motion import CameraMotion
from blurseg.blur.kernels import fit_line_kernels
from blurseg.blur.warped_kernel import WarpedKernel
from blurseg.estimators import MotionEstimator
from blurseg.imaging.arrays import (
    ByteArray,
    FloatArray,
    RGBImage,
    Shape,
    downscale_image,
    get_equivalent_side,
    get_shape,
    limit_shape,
    resize,
)
from blurseg.io.capture import CaptureInfo
from blurseg.io.files import PathLike
from blurseg.restoration.skip_checks import may_be_shaken
from blurseg.segmentation.result import Segmentation
from blurseg.segmentation.segmenter import Segmenter
from blurseg.solvers.tone_curve import ToneCurve, select_tone_curve
from blurseg.solvers.warped_kernel import WarpPrior
from blurseg.utils.concurrency import map_in_threads

REFERENCE_SIDE = 1100
MAX_EXTENT_PIXELS = 160
"""The largest trajectory in an image of up to `REFERENCE_SIDE`. In a larger image it grows in proportion."""
PYRAMID_RATIO = 2**0.5
MIN_LEVEL_SIDE = 60
MIN_LEVEL_EXTENT_PIXELS = 9
FINEST_LEVEL_SIDE, FINEST_LEVEL_EXTENT_PIXELS = 820, 60
"""The finest level exceeds that side only as far as the trajectory needs to reach that extent."""
MAX_SIDE_BY_HYPOTHESIS_COUNT = {2: 220, 1: 390}
"""Beyond each level side, only that many hypotheses remain. A single one can converge to a mirrored trajectory."""
COARSE_ITERATIONS, FINEST_ITERATIONS, REFIT_ITERATIONS = 4, 3, 4
INITIAL_TONE_CURVE = ToneCurve(1.4)
"""Between the two candidates, since only a fairly exact motion can select one."""
_SHORT_PATH_FACTOR = 0.6
_MIN_LENGTH_RATIO = 0.87
"""Between consecutive levels. A correct path changes by a few percent."""
_MIN_RESOLVED_PIXELS, _MIN_CONFIRMED_PIXELS, _MAX_CONFIRMED_RATIO = 30, 10, 1.45
"""A path is credible from the first length; or from the second, within that factor of the network's estimate.
A shorter path shrinks between levels merely by getting thinner."""
_COARSEST_PENALTY, _COARSEST_EDGE_FRACTION = 0.09, 0.12
_EDGE_FRACTION_DECAY, _COARSE_RIDGE_WEIGHT = 0.5, 0.25
_FINE_CONFIG = IterationConfig(
    initial_penalty=0.02, edge_fraction=0.09, ridge_weight=0.2, damping=0.3, min_relative_weight=0.17
)
_LONG_COARSE_MIN_WEIGHT, _LONG_FINE_MIN_WEIGHT = 0.1, 0.04
"""The fast segments of a long trajectory are faint, and fragmented at the fine levels."""
_REFIT_CONFIG = replace(_FINE_CONFIG, initial_penalty=0.01, ridge_weight=0.05, min_relative_weight=0.03, is_refit=True)


class RefinedEstimator(MotionEstimator):
    """Estimates any trajectory of rotations about three axes, with a rolling shutter, for an image of any size.

    Args:
        backend: The runtime of the dense network: "onnx" (the default) or "tensorflow".
        model: A file from `blurseg export` or `blurseg train`, which replaces the shipped dense weights.
    """

    def __init__(self, backend: str | None = None, model: PathLike | None = None) -> None:
        self.segmenter = Segmenter(backend=backend, model=model)

    def estimate(self, image: RGBImage) -> CameraMotion:
        return self.estimate_from_segmentation(image, self.segmenter.segment(image))

    def estimate_from_segmentation(
        self, image: RGBImage, segmentation: Segmentation, capture: CaptureInfo | None = None
    ) -> CameraMotion:
        """Like `estimate`, given `self.segmenter.segment(image)`. `capture` supplies the focal length."""
        if not may_be_shaken(segmentation):
            return CameraMotion.still(segmentation.shape)
        weights, initial = initialize_from_segmentation(segmentation)
        prior = build_prior(initial, segmentation.shape, capture.focal_length_35mm if capture else None)
        return _refine_motion(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), weights, initial, prior)


def _refine_motion(gray: ByteArray, weights: FloatArray, initial: InitialEstimate, prior: WarpPrior) -> CameraMotion:
    """Refine several hypotheses from coarse to fine, and return the one with the lowest normalized sparsity."""
    shape = get_shape(gray)
    side = get_equivalent_side(shape)
    reference_scale = min(1, REFERENCE_SIDE / side)
    extent = min(initial.extent, MAX_EXTENT_PIXELS / reference_scale, min(shape) / 2)
    width = extent if is_long_path(shape, extent) else min(extent, initial.width)
    finest_scale = min(1, max(FINEST_LEVEL_SIDE / side, FINEST_LEVEL_EXTENT_PIXELS / extent))
    level_shapes = _get_pyramid_shapes(shape, extent, finest_scale)
    hypotheses = build_hypotheses(shape, initial, extent, prior)
    # Resampling the reduced levels from 8 bits would add quantization noise, and from a large image it would be slow.
    reduced = downscale_image(gray, 2 * REFERENCE_SIDE).astype(np.float32)
    curve = INITIAL_TONE_CURVE
    for index, level_shape in enumerate(level_shapes):
        previous, level_side = hypotheses[0], get_equivalent_side(level_shape)
        image = resize(reduced if level_side <= REFERENCE_SIDE else gray, level_shape)
        if index == len(level_shapes) - 2 and level_side > REFERENCE_SIDE:
            # The coarse levels of a large image hardly resolve a short shake, and read soft detail as a longer one.
            hypotheses.append(build_hypothesis(_SHORT_PATH_FACTOR * initial.blur_vector, 0, shape, initial, prior))
        hypotheses = [hypothesis.resize(level_shape) for hypothesis in hypotheses]
        if index == max(1, len(level_shapes) - 2):
            curve = select_tone_curve(image, hypotheses[0].to_motion())
        path_extent = max(max(hypothesis.kernel.shape) for hypothesis in hypotheses)
        level = PyramidLevel(image, weights, path_extent, curve)
        bounds = SearchEllipse(extent / 2, width / 2, np.angle(initial.blur_vector)).scale(level_side / side)
        is_long = is_long_path(shape, min(extent, path_extent * side / level_side))
        schedule = _build_schedule(index, len(level_shapes), is_long)
        hypotheses = list(map_in_threads(partial(_refine_hypothesis, level, schedule, bounds, prior), hypotheses))
        is_selected = index and len(hypotheses) <= max(MAX_SIDE_BY_HYPOTHESIS_COUNT)
        if is_selected and _has_collapsed(previous, hypotheses, abs(initial.blur_vector) / side):
            hypotheses = [previous]
            break

        kept_count = _get_kept_count(index, len(level_shapes), level_side)
        if kept_count and kept_count < len(hypotheses):
            scores = list(map_in_threads(level.score_blur, hypotheses))
            hypotheses = [hypotheses[rank] for rank in np.argsort(scores)[:kept_count]]
    # A subpixel shift would resample the kernel and widen it.
    return hypotheses[0].resize(shape).to_motion().centred(whole_pixels=True)


def _has_collapsed(previous: WarpedKernel, hypotheses: list[WarpedKernel], initial_length: float) -> bool:
    """Whether every hypothesis has shrunk from a credible path of the `previous` level.

    Along a long blur, a fine level may have no detail but noise, whose sharp edges draw the kernel towards a point.
    `initial_length` is the network's estimate, as a fraction of the image's side.
    """
    previous_length = _measure_relative_length(previous)
    length_pixels = previous_length * get_equivalent_side(previous.shape)
    shorter, longer = sorted((previous_length, initial_length))
    is_confirmed = length_pixels >= _MIN_CONFIRMED_PIXELS and longer <= _MAX_CONFIRMED_RATIO * shorter
    is_shorter = max(map(_measure_relative_length, hypotheses)) < _MIN_LENGTH_RATIO * previous_length
    return is_shorter and (is_confirmed or length_pixels >= _MIN_RESOLVED_PIXELS)


def _measure_relative_length(blur: WarpedKernel) -> float:
    """Return the length of the line with the kernel's larger second moment, as a fraction of the image's side."""
    blur_vector, sigma = fit_line_kernels(blur.kernel)
    return float(np.hypot(abs(blur_vector), np.sqrt(12) * sigma)) / get_equivalent_side(blur.shape)


def _get_kept_count(level_index: int, level_count: int, level_side: float) -> int | None:
    """Return how many hypotheses continue after a level, or None for all of them."""
    if level_index == level_count - 1:
        return 1
    if level_index < min(2, level_count - 2):
        return None
    next_side = level_side * PYRAMID_RATIO
    return min((count for count, side in MAX_SIDE_BY_HYPOTHESIS_COUNT.items() if next_side > side), default=None)


def _refine_hypothesis(
    level: PyramidLevel, schedule: list[IterationConfig], bounds: SearchEllipse, prior: WarpPrior, blur: WarpedKernel
) -> WarpedKernel:
    for config in schedule:
        blur = level.refine_blur(blur, config, bounds, prior)
    return blur


def _build_schedule(level_index: int, level_count: int, is_long: bool) -> list[IterationConfig]:
    """Return a level's iterations: strongly regularized at coarse levels, and `_FINE_CONFIG` at the last two."""
    fine_config = replace(_FINE_CONFIG, min_relative_weight=_LONG_FINE_MIN_WEIGHT) if is_long else _FINE_CONFIG
    if level_index == level_count - 1:
        return [_REFIT_CONFIG] * REFIT_ITERATIONS if is_long else [fine_config] * FINEST_ITERATIONS
    progress = level_index / (level_count - 1)
    coarse_config = IterationConfig(
        initial_penalty=_COARSEST_PENALTY * (_FINE_CONFIG.initial_penalty / _COARSEST_PENALTY) ** progress,
        edge_fraction=_COARSEST_EDGE_FRACTION * _EDGE_FRACTION_DECAY**progress,
        ridge_weight=_COARSE_RIDGE_WEIGHT,
        damping=1,
        min_relative_weight=_LONG_COARSE_MIN_WEIGHT if is_long else _FINE_CONFIG.min_relative_weight,
    )
    if 0 < level_index == level_count - 2:
        return [coarse_config] * 2 + [fine_config] * 2
    return [coarse_config] * COARSE_ITERATIONS


def _get_pyramid_shapes(shape: Shape, extent: float, finest_scale: float) -> list[Shape]:
    """Return at least two level shapes, coarsest first, for a trajectory of `extent` pixels in an image of `shape`."""
    finest_side = get_equivalent_side(shape) * finest_scale
    max_reduction = min(extent * finest_scale / MIN_LEVEL_EXTENT_PIXELS * PYRAMID_RATIO, finest_side / MIN_LEVEL_SIDE)
    step_count = max(1, int(np.log(max_reduction) / np.log(PYRAMID_RATIO)))
    return [limit_shape(shape, finest_side / PYRAMID_RATIO**step) for step in range(step_count, -1, -1)]
