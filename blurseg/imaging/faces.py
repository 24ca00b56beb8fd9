"""Detects large faces in regions of skin color."""

import cv2
import numpy as np

from blurseg.imaging.arrays import (
    FloatArray,
    Mask,
    RGBImage,
    Shape,
    downscale_image,
    get_shape,
    resize_nearest,
)
from blurseg.imaging.crops import Box
from blurseg.imaging.lbp_cascade import WINDOW_SIDE_PIXELS, find_face_squares

SEARCH_SIDE_PIXELS = 216
"""The equivalent side at which the image is searched. The cascade's window is a ninth of it."""

# The chroma of skin of any tone, which differs mainly in luma, as (Y, Cr, Cb) bounds.
_MIN_SKIN_COLOR, _MAX_SKIN_COLOR = (16, 132, 77), (255, 180, 132)
_MAX_MONOCHROME_CHROMA = 3
_NEUTRAL_CHROMA = 128
_FEATURE_SIDE_PIXELS = 5
_MAX_SURROUNDING_SKIN_FRACTION = 0.35
"""Beside and above a head, outside the search mask. With more, the region is a smooth part of a sharp body."""
_SIDE_TO_RADIUS_RATIO, _MIN_RELATIVE_RADIUS = 2.6, 0.85
"""The side of a face's box over the radius of the largest disc within its skin; and the radius that counts as a tie."""


def detect_faces(preview: RGBImage, shape: Shape, search_mask: Mask | None = None) -> list[Box]:
    """Return the boxes of the frontal faces, largest first, in pixels of the image of `shape` that `preview` shows.

    Only regions of skin color are searched, and only those within `search_mask`, which spans the image on any grid.
    """
    colors = cv2.cvtColor(downscale_image(preview, SEARCH_SIDE_PIXELS), cv2.COLOR_RGB2YCrCb)
    max_chroma = np.abs(colors[..., 1:].astype(np.int16) - _NEUTRAL_CHROMA).max()
    is_candidate = _find_skin(colors) | (max_chroma <= _MAX_MONOCHROME_CHROMA)
    if search_mask is not None:
        is_candidate &= resize_nearest(search_mask, get_shape(colors))
    return [
        _to_box(square * (shape[0] / len(colors)), shape) for square in find_face_squares(colors[..., 0], is_candidate)
    ]


def find_skin_region(preview: RGBImage, shape: Shape, search_mask: Mask) -> Box | None:
    """Return the largest round region of skin color if it has the size of a face, which may be in any pose.

    The arguments are as for `detect_faces`. The region may as well be a hand, wood or sand.
    """
    colors = cv2.cvtColor(downscale_image(preview, SEARCH_SIDE_PIXELS), cv2.COLOR_RGB2YCrCb)
    is_skin = _find_skin(colors)
    is_candidate = is_skin & resize_nearest(search_mask, get_shape(colors))
    # Closing covers the eyes and the mouth, and padding makes the frame's edge a boundary.
    closed = cv2.morphologyEx(is_candidate.view(np.uint8), cv2.MORPH_CLOSE, np.ones((_FEATURE_SIDE_PIXELS,) * 2))
    radii = cv2.distanceTransform(np.pad(closed, 1), cv2.DIST_L2, cv2.DIST_MASK_5)[1:-1, 1:-1]
    max_radius = radii.max()
    if _SIDE_TO_RADIUS_RATIO * max_radius < WINDOW_SIDE_PIXELS:
        return None
    y, x = np.argwhere(radii >= _MIN_RELATIVE_RADIUS * max_radius)[0]  # the topmost, since a chest may be wider
    square = np.array([x, y, _SIDE_TO_RADIUS_RATIO * radii[y, x]])
    surroundings = _to_box(square * (1, 1, 2), get_shape(colors))._replace(bottom=y)
    if (is_skin & ~is_candidate)[surroundings.slices].mean() > _MAX_SURROUNDING_SKIN_FRACTION:
        return None
    return _to_box(square * (shape[0] / len(colors)), shape)


def _to_box(square: FloatArray, shape: Shape) -> Box:
    """Convert a center x, a center y and a side to a box within an image of `shape`."""
    center, side = square[:2], square[2]
    return Box(*np.clip(np.rint([*center - side / 2, *center + side / 2]), 0, shape[::-1] * 2).astype(int).tolist())


def _find_skin(colors: RGBImage) -> Mask:
    """Return the pixels of the YCrCb `colors` that can be skin."""
    return cv2.inRange(colors, np.array(_MIN_SKIN_COLOR), np.array(_MAX_SKIN_COLOR)) > 0
