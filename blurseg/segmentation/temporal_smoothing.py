"""Temporal smoothing of a video's masks: a majority vote of neighboring frames, warped by optical flow."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from blurseg.estimators import KernelEstimator
from blurseg.imaging.arrays import ByteArray, FloatArray, RGBImage, Shape, limit_shape, resize
from blurseg.imaging.masks import remove_small_components
from blurseg.segmentation.crop_refinement import refine_shake_from_crops
from blurseg.segmentation.embedding import crop_grid, crop_kernels, embed_segmentation, exclude_rim_from_finding
from blurseg.segmentation.method import Finding
from blurseg.segmentation.postprocessing import build_segmentation
from blurseg.segmentation.preprocessing import prepare_photo
from blurseg.segmentation.result import Segmentation

WINDOW_RADIUS_FRAMES = 2
MAX_FLOW_SIDE = 176
"""The flow is computed on at most the area of a square of this side, in pixels."""
_MIN_FLOW_DIMENSION_PIXELS = 32
"""DIS optical flow rejects images that are too small for its patch pyramid."""
_TIE_BREAK_WEIGHT = 0.1
"""The extra vote of the frame itself, which decides a tie."""
_MAJORITY_FRACTION = 0.5


class SegmentedFrame[T](NamedTuple):
    """A frame's (H, W, 3) image and its result. `tag` is the caller's identifier, and is passed through."""

    tag: T
    image: RGBImage
    result: Segmentation


def smooth_masks[T](frames: Iterable[SegmentedFrame[T]], estimator: KernelEstimator) -> Iterator[SegmentedFrame[T]]:
    """Yield `frames` with smoothed masks, delayed by `WINDOW_RADIUS_FRAMES`.

    A region that is in at most two of five frames is removed, and a gap of that length is filled. `estimator` is the
    one that segmented the frames; it repeats the full-resolution shake check for a changed mask.
    """
    window: deque[SegmentedFrame[T]] = deque(maxlen=2 * WINDOW_RADIUS_FRAMES + 1)
    for frame in frames:
        window.append(frame)
        if len(window) > WINDOW_RADIUS_FRAMES:
            yield _smooth_frame(window[-1 - WINDOW_RADIUS_FRAMES], window, estimator)
    for index in range(-min(WINDOW_RADIUS_FRAMES, len(window)), 0):
        yield _smooth_frame(window[index], list(window)[index - WINDOW_RADIUS_FRAMES :], estimator)


def _smooth_frame[T](
    frame: SegmentedFrame[T], window: Sequence[SegmentedFrame[T]], estimator: KernelEstimator
) -> SegmentedFrame[T]:
    original = frame.result
    vote_fraction = _compute_vote_fraction(original, [other.result for other in window if other is not frame])
    mask = remove_small_components(vote_fraction > _MAJORITY_FRACTION)
    if not mask.any() and not original.objects:  # the mask is unchanged, and so is the verdict
        return frame._replace(result=replace(original, maps=original.maps | {"probability": vote_fraction}))
    image, scene, _ = prepare_photo(frame.image)
    finding = Finding(
        crop_grid(mask, scene),
        crop_grid(vote_fraction, scene),
        layers=crop_grid(original.maps["layers"], scene),
        steps={title: crop_grid(values, scene) for title, values in original.steps.items()},
    )
    kernels = crop_kernels(original.kernels, scene)
    result = build_segmentation(scene.image, kernels, exclude_rim_from_finding(finding, scene))
    if getattr(estimator, "reads_crops", False):
        result = refine_shake_from_crops(result, scene.image, estimator)
    return frame._replace(result=embed_segmentation(result, scene, image))


def _compute_vote_fraction(result: Segmentation, neighbors: Iterable[Segmentation]) -> FloatArray:
    """The (h, w) fraction in [0, 1] of the masks that cover each pixel, after warping `neighbors` onto `result`."""
    height, width = (max(size, _MIN_FLOW_DIMENSION_PIXELS) for size in limit_shape(result.shape, MAX_FLOW_SIDE))
    luma, own_mask = _downscale_result(result, (height, width))
    pixel_grid = np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)
    optical_flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    votes = [own_mask]
    for neighbor in neighbors:
        neighbor_luma, neighbor_mask = _downscale_result(neighbor, (height, width))
        if neighbor_mask.any():
            x, y = cv2.split(pixel_grid + optical_flow.calc(luma, neighbor_luma, np.zeros_like(pixel_grid)))
            neighbor_mask = cv2.remap(neighbor_mask, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        votes.append(neighbor_mask)
    return (np.sum(votes, axis=0) + _TIE_BREAK_WEIGHT * own_mask) / (len(votes) + _TIE_BREAK_WEIGHT)


def _downscale_result(result: Segmentation, shape: Shape) -> tuple[ByteArray, FloatArray]:
    """The luma, and the mask's float32 coverage in [0, 1], both resampled to `shape`."""
    luma = resize(cv2.cvtColor(result.preview, cv2.COLOR_RGB2GRAY), shape)
    return luma, resize(result.mask.view(np.uint8) * np.uint8(255), shape) / np.float32(255)
