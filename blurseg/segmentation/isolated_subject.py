"""Selects crops that isolate the subject of a small image. Beside a more blurred background, it passes for sharp."""

from itertools import accumulate

import cv2

from blurseg.imaging.arrays import FloatArray, RGBImage
from blurseg.imaging.crops import Box, select_textured_crops
from blurseg.imaging.edges import VIEWING_SIGMAS_PIXELS, measure_edges
from blurseg.segmentation.kernel_grid import get_viewing_scale
from blurseg.segmentation.result import Segmentation
from blurseg.segmentation.subject_blur import place_square

# Sides and sigmas are in pixels at viewing size.
_CROP_COUNT, _CROP_SIDE = 3, 96
_DETAIL_COUNT, _DETAIL_SIDE = 12, 48
"""A crop of a small subject includes background, whose blurred edges lower its acutance. A detail fits inside."""
_MIN_SHARP_DETAIL_COUNT = 2
"""Clipped highlights can make one detail of a blurred image look sharp."""
_MIN_SHARP_ACUTANCE = 1.5
_MIN_DOUBTFUL_SIGMA = 0.25
"""From this blur in the whole image, sharp details do not end the doubt."""


def select_doubtful_crops(result: Segmentation, image: RGBImage, weights: FloatArray) -> list[Box]:
    """Return textured crops with high `weights`, which span `image`, or none if the subject has sharp edges.

    Edges cost a tenth as much as the estimator, and those of the first crop decide for most images.
    """
    viewing_scale = get_viewing_scale(result.shape)
    side = round(_CROP_SIDE * viewing_scale)
    if _has_sharp_crops(image, [place_square(Box(*result.subject_box or ()).center, side, result.shape)]):
        return []
    gray = cv2.cvtColor(result.preview, cv2.COLOR_RGB2GRAY)
    if result.subject_blur < _MIN_DOUBTFUL_SIGMA * viewing_scale:
        details = select_textured_crops(gray, weights, round(_DETAIL_SIDE * viewing_scale), _DETAIL_COUNT, result.shape)
        if _has_sharp_crops(image, details, _MIN_SHARP_DETAIL_COUNT):
            return []
    boxes = select_textured_crops(gray, weights, side, _CROP_COUNT, result.shape)
    return [] if _has_sharp_crops(image, boxes) else boxes


def _has_sharp_crops(image: RGBImage, boxes: list[Box], min_count: int = 1) -> bool:
    acutances = (measure_edges(image[box.slices], VIEWING_SIGMAS_PIXELS).acutance for box in boxes)
    return min_count in accumulate(int(acutance >= _MIN_SHARP_ACUTANCE) for acutance in acutances)
