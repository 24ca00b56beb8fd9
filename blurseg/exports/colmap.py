"""Masks for COLMAP, which extracts no features where a mask is zero."""

from pathlib import Path

import cv2
import numpy as np

from blurseg.imaging.arrays import Mask, get_equivalent_side
from blurseg.io.images import get_exif_orientation, open_image
from blurseg.io.metadata import undo_orientation
from blurseg.segmentation.result import Segmentation

DEFAULT_MARGIN_FRACTION = 0.015
"""Of the photo's equivalent side. The descriptor of a feature beside a streak still covers part of the streak."""
_BLUR_PROBABILITY_THRESHOLD = 0.5


def build_mask(photo: Path, result: Segmentation, margin: float | None = None, strict: bool = False) -> Mask:
    """`build_upright_mask` in the stored orientation of `photo`, since COLMAP does not rotate masks."""
    mask = build_upright_mask(result, margin, strict)
    with open_image(photo) as image:
        return np.ascontiguousarray(undo_orientation(mask, get_exif_orientation(image)))


def build_upright_mask(result: Segmentation, margin: float | None = None, strict: bool = False) -> Mask:
    """A mask that is False on moving objects, on all blurred pixels too if `strict`, and for `margin` pixels around."""
    excluded = result.mask | (result.blur > _BLUR_PROBABILITY_THRESHOLD) if strict else result.mask
    usable = ~excluded
    if margin is None:
        margin = DEFAULT_MARGIN_FRACTION * get_equivalent_side(result.shape)
    if margin and excluded.any():
        usable = cv2.distanceTransform(usable.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5) > margin
    return usable
