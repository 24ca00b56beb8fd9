"""Locates an image's subject in the estimator's kernels, and rates its blur independently of the background."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import cv2
import numpy as np

from blurseg.blur.kernels import length_to_sigma
from blurseg.imaging.arrays import Mask, Shape, get_cell_centers, get_equivalent_side, get_shape, resize_nearest
from blurseg.imaging.crops import Box
from blurseg.imaging.statistics import weighted_quantile
from blurseg.segmentation.kernel_grid import MIN_CELL_WEIGHT, KernelGrid, get_viewing_scale
from blurseg.segmentation.moving_object import MovingObject
from blurseg.segmentation.scene import Scene

HALF_SHARPNESS_SIGMA = 0.7
"""The subject blur, in pixels at viewing size, at which the sharpness is 0.5."""
NATIVE_SCALE_EXPONENT = 0.6
"""At full resolution, that blur grows with this power of the viewing scale. At 0 a photo would be judged per pixel,
which penalizes a dense sensor; at 1 it would be judged as a thumbnail, in which missed focus is invisible."""
SHAKE_SHARPNESS_FACTOR = 0.6
"""Limits a shaken photo to 3 stars."""
MIN_COARSE_SIGMA = 0.6
"""The smallest blur, in pixels at viewing size, that the downscaled image resolves."""
MIN_SUBJECT_SCORE, MIN_SUBJECT_AREA_FRACTION = 0.5, 0.02
"""A moving object with a lower score, or on less of the frame, is not the subject."""

# The wheels and legs of a well-tracked subject are still blurred, so a pan uses a low quantile. A blurred object's
# mask includes a border of sharp background, so it uses the median.
_PAN_QUANTILE, _MOVING_OBJECT_QUANTILE = 0.15, 0.5
_SHARPEST_REGION_QUANTILE = 0.02
_REGIONS_PER_SIDE = 22
"""The side of the grid, divided by the sigma of the Gaussian window that defines a region."""
_REGION_SIDE_SIGMAS = 3
_LOG_OFFSET_PIXELS = 0.3
_MIN_TEXTURE_CONFIDENCE = 0.1


class SubjectKind(StrEnum):
    """What was taken as the subject. Each member equals its lower-case name as a string."""

    FACE = "face"
    MOVING_OBJECT = "moving_object"
    SHARPEST_REGION = "sharpest_region"


class Subject(NamedTuple):
    """A subject and the standard deviation of its blur in image pixels.

    A blank frame has no `kind` and no `box`. `is_native` selects the stricter scale of full resolution.
    """

    kind: SubjectKind | None
    box: Box | None
    blur: float
    is_native: bool = False


def select_subject_objects(objects: Sequence[MovingObject], shape: Shape) -> list[MovingObject]:
    """Return the `objects` that are certain and large enough to set the rating of an image of `shape`."""
    min_area = MIN_SUBJECT_AREA_FRACTION * shape[0] * shape[1]
    return [item for item in objects if item.score >= MIN_SUBJECT_SCORE and item.area >= min_area]


def find_subject(cells: KernelGrid, mask: Mask, objects: Sequence[MovingObject], scene: Scene, shake: float) -> Subject:
    """Return the largest object that qualifies, or else the sharpest large region. `shake` is in image pixels."""
    if cells.confidence.max() < _MIN_TEXTURE_CONFIDENCE:  # such as a lens cap or a blank wall
        return Subject(None, None, 0.0)
    shape = get_shape(mask)
    if subject_objects := select_subject_objects(objects, shape):
        box = Box(*subject_objects[0].box)
        weights = (cells.confidence + MIN_CELL_WEIGHT) * resize_nearest(mask, cells.grid)
        weights *= get_box_cells(box, cells.grid, shape)
        quantile = _PAN_QUANTILE if scene == Scene.PAN else _MOVING_OBJECT_QUANTILE
        sigma = weighted_quantile(cells.total_sigma, weights, quantile)
        return Subject(SubjectKind.MOVING_OBJECT, box, sigma * cells.viewing_scale)
    box, sigma = _find_sharpest_region(cells, shape)
    min_blur = float(length_to_sigma(shake)) if scene == Scene.SHAKE else 0.0
    return Subject(SubjectKind.SHARPEST_REGION, box, max(sigma * cells.viewing_scale, min_blur))


def compute_sharpness(subject: Subject, scene: Scene, shape: Shape) -> float:
    """Map the blur of `subject`, in an image of `shape`, to [0, 1]."""
    if subject.kind is None:
        return 0.0
    sharpness = 1 / (1 + (subject.blur / get_half_sharpness_sigma(shape, subject.is_native)) ** 2)
    return SHAKE_SHARPNESS_FACTOR * sharpness if scene == Scene.SHAKE else sharpness


def get_half_sharpness_sigma(shape: Shape, is_native: bool) -> float:
    """Return the blur, in pixels of an image of `shape`, whose sharpness is 0.5. `is_native` is as in `Subject`."""
    return HALF_SHARPNESS_SIGMA * float(get_viewing_scale(shape) ** (NATIVE_SCALE_EXPONENT if is_native else 1))


def _find_sharpest_region(cells: KernelGrid, shape: Shape) -> tuple[Box, float]:
    """Return the region's box in an image of `shape`, and its `KernelGrid.total_sigma`."""
    weights = cells.confidence + np.float32(MIN_CELL_WEIGHT)
    # Averaging logarithms keeps a strongly defocused background from dominating an adjacent subject.
    log_sigma = np.log(cells.total_sigma + _LOG_OFFSET_PIXELS).astype(np.float32)
    window_sigma = get_equivalent_side(cells.grid) / _REGIONS_PER_SIDE
    region_weights = cv2.GaussianBlur(weights, (0, 0), window_sigma)
    region_means = cv2.GaussianBlur(log_sigma * weights, (0, 0), window_sigma) / region_weights
    sharpest_mean = weighted_quantile(region_means, region_weights, _SHARPEST_REGION_QUANTILE)
    row, column = np.unravel_index(np.argmax(region_weights * (region_means <= sharpest_mean)), cells.grid)
    center = (column + 0.5) / cells.grid[1] * shape[1], (row + 0.5) / cells.grid[0] * shape[0]
    side = round(get_equivalent_side(shape) / _REGIONS_PER_SIDE * _REGION_SIDE_SIGMAS)
    return place_square(center, side, shape), max(0.0, float(np.exp(sharpest_mean) - _LOG_OFFSET_PIXELS))


def place_square(center: tuple[float, float], side: int, shape: Shape) -> Box:
    """Return the square of `side` pixels around the (x, y) `center`, shifted and cut to fit an image of `shape`."""
    height, width = (min(max(side, 1), size) for size in shape)
    left = min(max(round(center[0] - width / 2), 0), shape[1] - width)
    top = min(max(round(center[1] - height / 2), 0), shape[0] - height)
    return Box(left, top, left + width, top + height)


def get_box_cells(box: Box, grid: Shape, shape: Shape) -> Mask:
    """Return the cells of `grid` whose centers lie within `box`, in an image of `shape`."""
    x, y = get_cell_centers(grid, shape)
    return (x >= box.left - 1) & (x <= box.right) & (y >= box.top - 1) & (y <= box.bottom)
