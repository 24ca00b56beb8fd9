"""Compares the frames of a burst on one region of the scene, at full resolution, holding one frame per worker.

On identical content, blur can only remove gradient energy, so the energies rank the frames without a blur model.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from blurseg.batch.pools import INLINE_POOL, Pool
from blurseg.change_detection.registration import get_scaling_homography, register_images, warp_image
from blurseg.errors import InputError
from blurseg.exports.contact_sheet import encode_crop, find_crop_center
from blurseg.imaging.arrays import FloatArray, RGBImage, Shape, downscale_sampled, get_shape, to_grayscale
from blurseg.imaging.crops import Box
from blurseg.io.images import read_image
from blurseg.segmentation.subject_blur import SubjectKind

_PREVIEW_SIDE = 320
_CENTER_MARGIN_FRACTION = 0.15
_TRACKING_RADIUS_FRACTION, _MIN_TRACKING_CORRELATION, _TRACKING_SIGMA = 0.25, 0.5, 1.5
_SUFFICIENT_CORRELATION = 0.85
"""A shift that matches this well makes registration, which is ten times slower, unnecessary."""
_TRACKING_DISTANCE_PENALTY = 0.1
"""Subtracted from the correlation at the limit of the search, so that a repeated pattern matches without a shift."""
_PATCHES_PER_SIDE, _MIN_PATCH_SIDE, _MAX_PATCH_SIDE = 5, 16, 160
_CENTER_WEIGHT_SIGMA = 0.22
"""As a fraction of the region's side. The corners of a subject's box are background."""
_GRADIENT_SIGMAS = (0.8, 2.0)
_NOISE_FILTER = np.outer([1, -2, 1], [1, -2, 1]).astype(np.float32) / 6
_MEDIAN_TO_SIGMA = 1.4826
_NOISE_FLOOR_FRACTION, _MIN_NOISE_VARIANCE = 0.5, 1.0
_DARK_LEVEL = 8.0
"""In gray levels. It limits the gain of a black patch."""


class BurstFrame(NamedTuple):
    """A photo with the values of its result JSON."""

    photo: Path
    shape: Shape
    subject_kind: str | None
    subject_box: Sequence[int] | None
    sharpness: float


class FrameScore(NamedTuple):
    """The result for one frame.

    Attributes:
        relative_sharpness: The gradient amplitude as a fraction of the best frame's, in [0, 1].
        box: The compared region in this frame.
        crop_center: The (x, y) in this frame of one detail that all frames show.
        crop: That detail as a data URI, or "".
    """

    relative_sharpness: float
    box: Box
    crop_center: list[int]
    crop: str


class _Reference(NamedTuple):
    """The `preview` of the frame in which `region` was selected, and the (x, y) of a detail in that region."""

    preview: RGBImage
    crop_center: tuple[int, int]


class _Measurement(NamedTuple):
    """A frame's (patch, scale, 2) `energies`, the other fields of its `FrameScore`, and the reference that it used."""

    energies: FloatArray
    placement: tuple[Box, list[int], str]
    reference: _Reference


def compare_frames(frames: Sequence[BurstFrame], encode_crops: bool, pool: Pool = INLINE_POOL) -> list[FrameScore]:
    """Score `frames`, which have one shape, on the region that `select_region` gives. Each is decoded on `pool`."""
    reference_index, region = select_region(frames)
    measure_frame = partial(_measure_frame, region, encode_crops)
    first = pool.executor.submit(measure_frame, None, frames[reference_index]).result()
    others = [frame for index, frame in enumerate(frames) if index != reference_index]
    measurements = list(pool.executor.map(partial(measure_frame, first.reference), others, buffersize=pool.max_pending))
    measurements.insert(reference_index, first)
    energies = np.array([measurement.energies for measurement in measurements])
    scores = _combine_energies(energies, _place_patches(region)[1], reference_index)
    return [FrameScore(float(score), *item.placement) for score, item in zip(scores, measurements, strict=True)]


def _measure_frame(region: Box, encode_crops: bool, reference: _Reference | None, frame: BurstFrame) -> _Measurement:
    """Measure `frame` where it shows `region` of `reference`. Without a `reference`, the frame itself is that."""
    image, shape = read_image(frame.photo), frame.shape
    if get_shape(image) != shape:
        raise InputError(f"{frame.photo}: changed during the run")
    preview = downscale_sampled(image, _PREVIEW_SIDE)
    homography = np.eye(3) if reference is None else _align_region(reference.preview, preview, region, shape)
    reference = reference or _Reference(preview, find_crop_center(image, region))
    patch_centers, _, patch_side = _place_patches(region)
    *centers, crop_point = cv2.perspectiveTransform(
        np.vstack([patch_centers, reference.crop_center])[None], homography
    )[0]
    energies = np.array([_measure_patch(image, center, patch_side) for center in centers])
    crop_center = np.clip(np.rint(crop_point), 0, np.subtract(shape[::-1], 1)).astype(int).tolist()
    crop = encode_crop(image, crop_center) if encode_crops else ""
    return _Measurement(energies, (_move_box(region, np.mean(centers, 0), shape), crop_center, crop), reference)


def select_region(frames: Sequence[BurstFrame]) -> tuple[int, Box]:
    """The index of a reference frame and a region of it: a face, a subject that half the frames have, or the center.

    A frame's sharpest region is never used, since that is the background wherever the focus missed.
    """
    subjects = {
        index: Box(*frame.subject_box)
        for index, frame in enumerate(frames)
        if frame.subject_box and frame.subject_kind != SubjectKind.SHARPEST_REGION
    }
    faces = {index: box for index, box in subjects.items() if frames[index].subject_kind == SubjectKind.FACE}
    if candidates := faces or (subjects if 2 * len(subjects) >= len(frames) else {}):
        agreement = {
            index: sum(_compute_iou(box, other) for other in candidates.values()) for index, box in candidates.items()
        }
        index = max(candidates, key=lambda item: (round(agreement[item], 1), frames[item].sharpness))
        return index, candidates[index]
    height, width = frames[0].shape
    left, top = round(_CENTER_MARGIN_FRACTION * width), round(_CENTER_MARGIN_FRACTION * height)
    return max(range(len(frames)), key=lambda item: frames[item].sharpness), Box(left, top, width - left, height - top)


def _compute_iou(first: Box, second: Box) -> float:
    boxes = np.array([first, second])
    intersection = np.maximum(boxes[:, 2:].min(0) - boxes[:, :2].max(0), 0).prod()
    return float(intersection / ((boxes[:, 2:] - boxes[:, :2]).prod(1).sum() - intersection))


def _place_patches(region: Box) -> tuple[FloatArray, FloatArray, int]:
    """The (N, 2) centers as (x, y) of a grid of square patches in `region`, their (N,) weights, and their side."""
    size = np.subtract(region[2:], region[:2])
    steps = (np.arange(_PATCHES_PER_SIDE) + 0.5) / _PATCHES_PER_SIDE - 0.5
    offsets = np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2)
    weights = np.exp(-(offsets**2).sum(1) / (2 * _CENTER_WEIGHT_SIGMA**2))
    side = int(np.clip(np.sqrt(size.prod()) / _PATCHES_PER_SIDE, _MIN_PATCH_SIDE, _MAX_PATCH_SIDE))
    return region.center + offsets * size, weights, side


def _align_region(reference: RGBImage, preview: RGBImage, region: Box, shape: Shape) -> FloatArray:
    """The homography of full-size pixels that takes `region` of the `reference` preview to its position in `preview`.

    Registration follows the background, so the region is then tracked separately, in case the subject moved.
    """
    preview_shape = get_shape(reference)
    box = _scale_box(region, shape, preview_shape)
    homography, correlation = _track_box(reference, preview, box)
    if correlation < _SUFFICIENT_CORRELATION and (registration := register_images(reference, preview)) is not None:
        shift, registered_correlation = _track_box(reference, warp_image(preview, registration, preview_shape)[0], box)
        if registered_correlation > correlation:
            homography = registration @ shift
    return get_scaling_homography(preview_shape, shape) @ homography @ get_scaling_homography(shape, preview_shape)


def _track_box(reference: RGBImage, preview: RGBImage, box: Box) -> tuple[FloatArray, float]:
    """The (3, 3) shift of `box` from `reference` to `preview`, and its correlation. A poor match gives no shift."""
    template, target = (cv2.GaussianBlur(to_grayscale(item), (0, 0), _TRACKING_SIGMA) for item in (reference, preview))
    radius = max(1, round(_TRACKING_RADIUS_FRACTION * max(target.shape)))
    padded = cv2.copyMakeBorder(target, radius, radius, radius, radius, cv2.BORDER_REPLICATE)
    search_area = padded[box.top : box.bottom + 2 * radius, box.left : box.right + 2 * radius]
    correlations = cv2.matchTemplate(search_area, template[box.slices], cv2.TM_CCOEFF_NORMED)
    correlations -= _TRACKING_DISTANCE_PENALTY * np.hypot(*(np.indices(correlations.shape) - radius)) / radius
    _, correlation, _, (x, y) = cv2.minMaxLoc(correlations)
    if correlation < _MIN_TRACKING_CORRELATION:
        return np.eye(3), correlation
    return np.array([[1.0, 0, x - radius], [0, 1, y - radius], [0, 0, 1]]), correlation


def _scale_box(box: Box, shape: Shape, target_shape: Shape) -> Box:
    """`box` in an image resized from `shape` to `target_shape`, rounded outwards."""
    (height, width), (target_height, target_width) = shape, target_shape
    left, top = box.left * target_width // width, box.top * target_height // height
    return Box(left, top, -(-box.right * target_width // width), -(-box.bottom * target_height // height))


def _move_box(box: Box, center: FloatArray, shape: Shape) -> Box:
    """`box` centered on the (x, y) `center`, as far as an image of `shape` allows."""
    size = np.subtract(box[2:], box[:2])
    corner = np.clip(np.rint(center - (size - 1) / 2), 0, shape[::-1] - size).astype(int)
    return Box(*corner.tolist(), *(corner + size).tolist())


def _measure_patch(image: RGBImage, center: FloatArray, side: int) -> FloatArray:
    """Per gradient scale, the energy without the noise, and the noise's energy. NaN if the patch leaves `image`.

    Both are relative to the squared mean level, which follows the exposure and the lighting, but not the blur.
    """
    left, top = np.rint(center - (side - 1) / 2).astype(int)
    patch = image[max(top, 0) : max(top + side, 0), max(left, 0) : max(left + side, 0)]
    if patch.shape[0] * patch.shape[1] < side**2 / 2:
        return np.full((len(_GRADIENT_SIGMAS), 2), np.nan)
    gray = to_grayscale(patch)
    noise_variance = (_MEDIAN_TO_SIGMA * np.median(np.abs(cv2.filter2D(gray, -1, _NOISE_FILTER)[::2, ::2]))) ** 2
    energies = []
    for sigma in _GRADIENT_SIGMAS:
        smoothing = cv2.getGaussianKernel(2 * round(3 * sigma) + 1, sigma).ravel()
        derivative = np.convolve(smoothing, [0.5, 0, -0.5])
        x, y = (cv2.sepFilter2D(gray, -1, *pair).ravel() for pair in ((derivative, smoothing), (smoothing, derivative)))
        gain = (smoothing**2).sum() * (derivative**2).sum()
        eigenvalues = np.linalg.eigvalsh([[x @ x, x @ y], [x @ y, y @ y]]) / gray.size - gain * noise_variance
        # The geometric mean also falls when a streak removes the gradients of one direction only.
        energies.append((np.sqrt(np.maximum(eigenvalues, 0).prod()), gain * max(noise_variance, _MIN_NOISE_VARIANCE)))
    return np.array(energies) / (gray.mean() + _DARK_LEVEL) ** 2


def _combine_energies(energies: FloatArray, weights: FloatArray, reference_index: int) -> FloatArray:
    """Each frame's relative sharpness, from (frame, patch, scale, 2) `energies` and the patches' `weights`."""
    # With one floor for all frames, a patch that has only noise favors none of them.
    floors = _NOISE_FLOOR_FRACTION * np.fmax.reduce(energies[..., 1])
    log_energies = np.log(energies[..., 0] + floors).mean(-1)
    differences = log_energies - log_energies[reference_index]
    frame_weights = weights * np.isfinite(differences)
    totals = frame_weights.sum(1)
    scores = (np.nan_to_num(differences) * frame_weights).sum(1) / np.maximum(totals, weights.min())
    if totals.any():
        scores[totals == 0] = -np.inf  # the region is outside that frame
    return np.exp((scores - scores.max()) / 2)
