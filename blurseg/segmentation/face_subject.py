"""Decides whether a face is the subject, and measures the blur of its eyes."""

from itertools import islice, product

import numpy as np

from blurseg.imaging.arrays import Mask, get_shape, resize_nearest
from blurseg.imaging.crops import Box
from blurseg.imaging.faces import detect_faces, find_skin_region
from blurseg.segmentation.crop_blur import CropReader
from blurseg.segmentation.kernel_grid import get_viewing_scale
from blurseg.segmentation.result import Segmentation
from blurseg.segmentation.subject_blur import (
    MIN_COARSE_SIGMA,
    Subject,
    SubjectKind,
    get_half_sharpness_sigma,
    place_square,
)

MAX_FACE_COUNT = 3
"""The sharpest of this many largest faces is the candidate."""

# Positions and sizes are in sides of the face's box, from its center.
_EYE_OFFSETS = ((-0.2, -0.1), (0.2, -0.1))
_EYE_CROP_SIDE = 0.5
_MIN_CROP_SIDE_PIXELS = 48
_SURROUNDING_OFFSETS = (
    tuple(product((-1.9, -1.3, -1), (-0.7, 0))),
    tuple(product((1, 1.3, 1.9), (-0.7, 0))),
    tuple(product((-0.5, 0.5), (-2, -1.4, -1))),
)
"""Crops to the left of the head, to its right and above it. The body is below it, at the face's depth."""
_SURROUNDING_CROP_COUNT = 2
"""Per side. The crop with the strongest edges may show the head's own outline."""
_MAX_BLURRED_SURROUNDING_FRACTION = 0.5
_MIN_SURROUNDING_STRENGTH = 1.0
"""In gray levels per pixel. A sky or a wall has no edges, and is evidence neither way."""
_MIN_SIGMA_RATIO = 1.5
"""The ratio from which one blur is distinctly larger than another."""
_NEGLIGIBLE_SIGMA_FRACTION = 0.5
"""Of the half-sharpness sigma: the blur up to which a photo has 5 stars."""
_MIN_BLURRED_FRACTION, _MAX_BLURRED_FRACTION = 0.01, 0.35
"""Of the frame: from the smallest detectable face, to a portrait whose background is still mostly sharp."""
_BLUR_PROBABILITY_THRESHOLD = 0.75


def find_face_subject(result: Segmentation, reader: CropReader, blurred_only: bool) -> Subject | None:
    """Return the face that replaces the subject of `result`, if there is one.

    A face that is distinctly more blurred than that subject qualifies only before a sharper background. Among
    surroundings that are as blurred as it is, it is a bystander or a false detection.

    Args:
        blurred_only: Search only the blurred regions of a mostly sharp image, where a face can lower the rating.
    """
    is_blurred = _find_defocused_cells(result)
    is_mostly_sharp = _MIN_BLURRED_FRACTION < is_blurred.mean() < _MAX_BLURRED_FRACTION
    if blurred_only and not is_mostly_sharp:
        return None
    faces = detect_faces(result.preview, result.shape, is_blurred if blurred_only else None)
    if not faces:
        return _find_defocused_head(result, reader, is_blurred) if is_mostly_sharp else None
    blur, face = min((_measure_eyes(result, reader, face), face) for face in faces[:MAX_FACE_COUNT])
    negligible_blur = _NEGLIGIBLE_SIGMA_FRACTION * get_half_sharpness_sigma(result.shape, is_native=True)
    is_in_focus = blur <= np.hypot(_MIN_SIGMA_RATIO * result.subject_blur, negligible_blur)
    if not is_in_focus:
        votes = _compare_surroundings(reader, face, blur)
        if 2 * sum(votes) <= len(votes):
            return None
    return Subject(SubjectKind.FACE, face, blur, is_native=True)


def _find_defocused_cells(result: Segmentation) -> Mask:
    """Return the cells of the kernels' grid in which a measured defocus confirms the blur map."""
    is_blurred = resize_nearest(result.maps["blur"], result.kernels.grid) > _BLUR_PROBABILITY_THRESHOLD
    return is_blurred & (result.kernels.sigma >= MIN_COARSE_SIGMA * get_viewing_scale(result.shape))


def _find_defocused_head(result: Segmentation, reader: CropReader, is_blurred: Mask) -> Subject | None:
    """Return a region of skin color in `is_blurred` that has a sharp background on all sides but the lower one.

    This covers the faces that the cascade misses: in profile, tilted or behind sunglasses.
    """
    face = None if result.objects else find_skin_region(result.preview, result.shape, is_blurred)
    if face is None:
        return None
    for boxes in _list_surroundings(reader, face):
        fractions = [box.sample(is_blurred, result.shape).mean() for box in boxes]
        if not fractions or np.mean(fractions) > _MAX_BLURRED_SURROUNDING_FRACTION:
            return None
    blur = _measure_eyes(result, reader, face)
    votes = _compare_surroundings(reader, face, blur)
    return Subject(SubjectKind.FACE, face, blur, is_native=True) if len(votes) > 1 and all(votes) else None


def _measure_eyes(result: Segmentation, reader: CropReader, face: Box) -> float:
    """Return the blur of the sharper eye in image pixels."""
    eyes = [_place_crop(reader, face, offset) for offset in _EYE_OFFSETS]
    blur = min(crop.total_sigma for crop in reader.measure_ranked(eyes))
    # A blur that leaves only noise in a crop is visible in the downscaled image.
    x, y = face.center
    grid = result.kernels.grid
    inner_face = place_square(
        (x * grid[1] / result.shape[1], y * grid[0] / result.shape[0]),
        round(_EYE_CROP_SIDE * (face.right - face.left) * grid[1] / result.shape[1]),
        grid,
    )
    coarse_blur = float(np.median(result.kernels.sigma[inner_face.slices]))
    return max(blur, coarse_blur) if coarse_blur >= MIN_COARSE_SIGMA * get_viewing_scale(result.shape) else blur


def _compare_surroundings(reader: CropReader, face: Box, face_blur: float) -> list[bool]:
    """Return for each textured side of the head whether it is distinctly sharper than `face_blur`."""
    votes = []
    for boxes in _list_surroundings(reader, face):
        crops = islice(reader.measure_ranked(boxes), _SURROUNDING_CROP_COUNT)
        if sigmas := [crop.total_sigma for crop in crops if crop.edges.strength >= _MIN_SURROUNDING_STRENGTH]:
            votes.append(_MIN_SIGMA_RATIO * min(sigmas) < face_blur)
    return votes


def _list_surroundings(reader: CropReader, face: Box) -> list[list[Box]]:
    return [
        [_place_crop(reader, face, offset) for offset in offsets if _is_inside(face, offset, reader)]
        for offsets in _SURROUNDING_OFFSETS
    ]


def _get_position(face: Box, offset: tuple[float, float]) -> tuple[float, float]:
    side = face.right - face.left
    return face.center[0] + offset[0] * side, face.center[1] + offset[1] * side


def _is_inside(face: Box, offset: tuple[float, float], reader: CropReader) -> bool:
    (x, y), (height, width) = _get_position(face, offset), get_shape(reader.image)
    return 0 <= x < width and 0 <= y < height


def _place_crop(reader: CropReader, face: Box, offset: tuple[float, float]) -> Box:
    side = min(reader.side, max(_MIN_CROP_SIDE_PIXELS, round(_EYE_CROP_SIDE * (face.right - face.left))))
    return place_square(_get_position(face, offset), side, get_shape(reader.image))
