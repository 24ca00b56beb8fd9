"""Refines a result at full resolution: downscaling removes a few pixels of shake or defocus from a large image."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np

from blurseg.blur.kernels import compute_mean_angle, length_to_sigma
from blurseg.estimators import KernelEstimator
from blurseg.imaging.arrays import FloatArray, RGBImage, get_shape, resize, resize_nearest
from blurseg.imaging.crops import Box, select_textured_crops
from blurseg.imaging.statistics import weighted_median
from blurseg.segmentation.crop_blur import CropBlur, CropReader, combine_sigmas
from blurseg.segmentation.face_subject import find_face_subject
from blurseg.segmentation.isolated_subject import select_doubtful_crops
from blurseg.segmentation.kernel_grid import KernelGrid, get_viewing_scale
from blurseg.segmentation.postprocessing import MIN_VISIBLE_BLUR_LENGTH
from blurseg.segmentation.result import Segmentation
from blurseg.segmentation.scene import Scene
from blurseg.segmentation.subject_blur import MIN_COARSE_SIGMA, Subject, SubjectKind, find_subject
from blurseg.segmentation.verdict import MIN_KEEPER_RATING, classify_focus, reconcile_verdict

MIN_REFINED_VIEWING_SCALE = 2
"""The viewing scale from which an image is refined from crops."""
MAX_FULL_RESOLUTION_VIEWING_SCALE = 14
"""Above this viewing scale the crops are downscaled too, so that a blur kernel fits in one."""
CANDIDATE_COUNT, CROP_COUNT = 16, 5
MIN_CROP_COUNT = 2
"""If this many of the best crops are sharp, the others can change neither the verdict nor the rating much."""

_MIN_HEAVY_SIGMA, _HEAVY_BLUR_VIEWING_SCALE = 1.2, 4
"""From this blur, in pixels at viewing size, crops are read at no more than this viewing scale."""
_SHARP_REGION_WEIGHT = 1.05
"""Slightly above 1, so that an image that is blurred everywhere still has candidate crops."""

# Lengths and sigmas are in pixels of a crop.
_MAX_SHARP_SIGMA, _MAX_RELIABLE_SIGMA = 1.0, 4.0
_MIN_REFUTING_RATIO = 2
_MIN_RELIABLE_STRENGTH = 4.5
"""In gray levels per pixel. Noise in a heavily blurred image looks sharp, but has weaker edges."""
_MIN_BLUR_LENGTH = 3.75
"""Lenses and demosaicing can produce a shorter blur."""
_MAX_RESOLVED_BLUR_LENGTH = 36
_LENGTH_QUANTILE = 0.25
"""A shake blurs every crop, whereas parallel lines imitate one in some of them."""
_MIN_LENGTH_TO_SIGMA_RATIO = 2.5
_MIN_SHAKE_COHERENCE, _MAX_DEFOCUS_COHERENCE = 0.7, 0.45
_MAX_PARALLAX_RATIO = 1.25
"""Rotation and parallax vary a shake across the frame by up to this multiple of the background's blur length."""


def refine_shake_from_crops(result: Segmentation, image: RGBImage, estimator: KernelEstimator) -> Segmentation:
    """Return `result` with the shake, the subject and the verdict that crops of `image` show.

    A small image was already seen at about its full resolution, so it gets crops only if its subject is in doubt.
    """
    if result.subject_kind is None:
        return result
    viewing_scale = get_viewing_scale(result.shape)
    is_large = viewing_scale >= MIN_REFINED_VIEWING_SCALE
    reader = CropReader(image, estimator, max(1.0, viewing_scale / MAX_FULL_RESOLUTION_VIEWING_SCALE))
    if is_large:
        result = _refine_pan(result, reader) if result.scene == Scene.PAN else _refine_background(result, reader)
    elif result.scene == Scene.SHAKE:
        result = _select_dominant_blur(result)
    elif result.rating >= MIN_KEEPER_RATING:
        result = _refine_isolated_subject(result, reader)
    if result.scene == Scene.SHAKE:  # the whole frame has one blur
        return result
    face = find_face_subject(result, reader, blurred_only=not is_large)
    return result if face is None else reconcile_verdict(result.with_subject(face))


def _select_dominant_blur(result: Segmentation) -> Segmentation:
    """Turn a shake that is short beside the defocus into defocus. The estimator reads some soft edges as motion."""
    cells = KernelGrid.from_field(result.kernels, result.shape)
    sigma = weighted_median(cells.sigma, cells.confidence) * cells.viewing_scale
    if result.shake >= _MIN_LENGTH_TO_SIGMA_RATIO * sigma:
        return result
    result = _remove_shake(result)
    return reconcile_verdict(result.with_subject(find_subject(cells, result.mask, result.objects, result.scene, 0)))


def _remove_shake(result: Segmentation) -> Segmentation:
    return replace(result, shake=0.0, shake_angle=0.0, scene=classify_focus(result.maps["blur"]))


def _refine_isolated_subject(result: Segmentation, reader: CropReader) -> Segmentation:
    """Measure the subject of a small image without its background, if its edges are softer than its rating implies."""
    crops = list(reader.measure_ranked(select_doubtful_crops(result, reader.image, _get_subject_weights(result))))
    blur = float(np.median([crop.total_sigma for crop in crops] or 0))
    if blur < _MAX_SHARP_SIGMA * get_viewing_scale(result.shape):
        return result
    if not result.objects:
        result = _correct_shake(result, crops, is_refuted=False, scale=reader.scale)
    return reconcile_verdict(result.with_subject(Subject(result.subject_kind, Box(*result.subject_box or ()), blur)))


def _refine_pan(result: Segmentation, reader: CropReader) -> Segmentation:
    """Measure the sharpest parts of the tracked subject. Tracking is never exact, so it is rated at viewing size."""
    if result.subject_kind != SubjectKind.MOVING_OBJECT:
        return result
    crops, blur = _measure_crops(result, reader, _get_subject_weights(result))
    blur = _merge_sigmas(result, blur, _refute_coarse_blur(result, crops, blur, reader))
    return result.with_subject(Subject(result.subject_kind, Box(*result.subject_box or ()), blur))


def _refine_background(result: Segmentation, reader: CropReader) -> Segmentation:
    """Correct the shake from the static regions that are best in focus, then measure those regions."""
    weights = _get_focus_weights(result)
    weights *= 1 - resize(result.maps["probability"].astype(np.float32), get_shape(weights))
    is_refuted = False
    for crop_reader in _list_readers(result, reader):
        crops, blur = _measure_crops(result, crop_reader, weights)
        is_refuted = is_refuted or _refute_coarse_blur(result, crops, blur, crop_reader)
        if not is_refuted:
            break
    result = _correct_shake(result, crops, is_refuted, crop_reader.scale)

    cells = KernelGrid.from_field(result.kernels, result.shape)
    result = result.with_subject(find_subject(cells, result.mask, result.objects, result.scene, result.shake))
    if result.subject_kind == SubjectKind.MOVING_OBJECT:
        return result
    blur = _merge_sigmas(result, blur, is_refuted)
    if result.scene == Scene.SHAKE:
        blur = max(blur, float(length_to_sigma(result.shake)))
    subject = Subject(SubjectKind.SHARPEST_REGION, crops[0].box, blur, is_native=True)
    return reconcile_verdict(result.with_subject(subject))


def _list_readers(result: Segmentation, reader: CropReader) -> list[CropReader]:
    """Return `reader`, preceded by a coarser one if the downscaled image shows a blur too large for its crops."""
    viewing_scale = get_viewing_scale(result.shape)
    scale = viewing_scale / _HEAVY_BLUR_VIEWING_SCALE
    is_heavy = result.subject_kind == SubjectKind.SHARPEST_REGION and (
        result.subject_blur >= _MIN_HEAVY_SIGMA * viewing_scale
    )
    return [replace(reader, scale=scale), reader] if is_heavy and scale > reader.scale else [reader]


def _correct_shake(result: Segmentation, crops: Sequence[CropBlur], is_refuted: bool, scale: float) -> Segmentation:
    """Add a shake on which the `crops` agree, or remove one that they refute. `scale` is that of their reader.

    In the downscaled image, aliased fine stripes and defocused parallel edges can imitate a shake. `is_refuted`
    is the value of `_refute_coarse_blur`.
    """
    blur_vectors = np.array([crop.blur_vector for crop in crops])
    lengths = np.abs(blur_vectors)
    has_direction = lengths > _MIN_BLUR_LENGTH * scale / 2
    coherence = np.abs(np.mean(np.exp(2j * np.angle(blur_vectors)) * has_direction))
    is_measurable = is_refuted or result.shake <= _MAX_RESOLVED_BLUR_LENGTH * scale
    if result.scene == Scene.SHAKE and is_measurable and coherence < _MAX_DEFOCUS_COHERENCE:
        return _remove_shake(result)

    length, sigma = float(np.quantile(lengths, _LENGTH_QUANTILE)), float(np.median([crop.sigma for crop in crops]))
    is_shaken = coherence >= _MIN_SHAKE_COHERENCE and length >= max(
        _MIN_BLUR_LENGTH * scale, _MIN_LENGTH_TO_SIGMA_RATIO * sigma
    )
    if not is_shaken:
        return result
    if is_refuted or result.shake < MIN_VISIBLE_BLUR_LENGTH * get_viewing_scale(result.shape):
        result = replace(result, shake=length, shake_angle=compute_mean_angle(blur_vectors, np.ones(len(crops))))
    if any(moving_object.length > _MAX_PARALLAX_RATIO * result.shake for moving_object in result.objects):
        return result
    if result.objects:
        maps = {name: values for name, values in result.maps.items() if name != "alpha"}
        maps["probability"] = np.zeros_like(maps["probability"])
        result = replace(result, mask=np.zeros_like(result.mask), objects=(), maps=maps)
    return replace(result, scene=Scene.SHAKE)


def _get_focus_weights(result: Segmentation) -> FloatArray:
    return np.float32(_SHARP_REGION_WEIGHT) - result.maps["blur"].astype(np.float32)


def _get_subject_weights(result: Segmentation) -> FloatArray:
    weights = _get_focus_weights(result)
    if result.subject_kind == SubjectKind.MOVING_OBJECT:
        weights *= resize_nearest(result.mask, get_shape(weights))
    return weights


def _measure_crops(result: Segmentation, reader: CropReader, weights: FloatArray) -> tuple[list[CropBlur], float]:
    """Return crops of the textured regions with high `weights`, which span the image, and their combined blur.

    The best crop is the first.
    """
    grayscale = cv2.cvtColor(result.preview, cv2.COLOR_RGB2GRAY)
    boxes = select_textured_crops(grayscale, weights, reader.side, CANDIDATE_COUNT, result.shape)
    ranked_crops = reader.measure_ranked(boxes)
    crops = list(islice(ranked_crops, MIN_CROP_COUNT))
    are_sharp = max(crop.total_sigma for crop in crops) < _MAX_SHARP_SIGMA * reader.scale
    if result.scene == Scene.SHAKE or not (are_sharp and _have_strong_edges(crops)):
        crops += islice(ranked_crops, CROP_COUNT - MIN_CROP_COUNT)
    return crops, combine_sigmas(crops, [float(crop.box.sample(weights, result.shape).mean()) for crop in crops])


def _have_strong_edges(crops: Sequence[CropBlur]) -> bool:
    return bool(np.median([crop.edges.strength for crop in crops]) >= _MIN_RELIABLE_STRENGTH)


def _refute_coarse_blur(result: Segmentation, crops: Sequence[CropBlur], blur: float, reader: CropReader) -> bool:
    """Whether the `blur` of `crops` is reliable, and far below the subject's blur in the downscaled image."""
    max_sigma = min(_MAX_RELIABLE_SIGMA * reader.scale, result.subject_blur / _MIN_REFUTING_RATIO)
    return blur < max_sigma and _have_strong_edges(crops)


def _merge_sigmas(result: Segmentation, blur: float, is_refuted: bool) -> float:
    """Return the crops' `blur`, or a larger one that the downscaled image resolves and that they do not refute."""
    is_resolved = result.subject_blur >= MIN_COARSE_SIGMA * get_viewing_scale(result.shape)
    return max(blur, result.subject_blur) if is_resolved and not is_refuted else blur
