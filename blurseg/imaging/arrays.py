"""Array type aliases, image shapes and resampling."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
"""An array whose dtype varies; the docstring that uses it states which."""
type RGBImage = NDArray[np.uint8]
"""An upright (H, W, 3) RGB image in [0, 255]."""
type ByteArray = NDArray[np.uint8]
type Mask = NDArray[np.bool_]
type IntArray = NDArray[np.integer[Any]]
type FloatArray = NDArray[np.floating[Any]]
type ComplexArray = NDArray[np.complexfloating[Any, Any]]
"""Spectra, or 2-D points and blur vectors as x + iy."""
type Shape = tuple[int, int]
"""(height, width)."""

_MIN_HALVED_FACTOR = 4
_shared_pyramid: ContextVar[list[Array] | None] = ContextVar("shared_pyramid", default=None)


def get_shape(array: Array) -> Shape:
    """Return the (height, width) of an (H, W) or (H, W, C) `array`."""
    return array.shape[0], array.shape[1]


def resize[T: np.generic](array: NDArray[T], shape: Shape) -> NDArray[T]:
    """Resample an (H, W) or (H, W, C) `array` to `shape`: by area to downscale without aliasing, else bilinearly.

    If `array` already has that shape, it is returned without a copy.
    """
    if get_shape(array) == shape:
        return array
    is_downscaling = shape[0] * shape[1] < array.shape[0] * array.shape[1]
    # Area resampling by a fractional factor is ten times slower than halving, which bilinear resampling does exactly.
    if array.dtype == np.uint8:
        array = _halve_repeatedly(array, shape, _MIN_HALVED_FACTOR)
    return cv2.resize(array, shape[::-1], interpolation=cv2.INTER_AREA if is_downscaling else cv2.INTER_LINEAR)


def resize_for_display(image: RGBImage, shape: Shape) -> RGBImage:
    """Return a copy of `image` at `shape`. It is up to six times faster than `resize`, and has slight aliasing."""
    return cv2.resize(_halve_repeatedly(image, shape, 2), shape[::-1], interpolation=cv2.INTER_LINEAR)


def _halve_repeatedly[T: np.generic](array: NDArray[T], shape: Shape, min_factor: float) -> NDArray[T]:
    """Halve `array` while both of its sides are at least `min_factor` times those of `shape`."""
    levels, index = _shared_pyramid.get(), 0
    if not levels or levels[0] is not array:
        levels = [array]
    while min(np.divide(get_shape(level := levels[index]), shape)) >= min_factor:
        index += 1
        if index == len(levels):
            levels.append(cv2.resize(level, (level.shape[1] // 2, len(level) // 2), interpolation=cv2.INTER_LINEAR))
    return level


@contextmanager
def share_pyramid(image: RGBImage) -> Iterator[None]:
    """Make all of this thread's downscaling of `image` reuse its halved copies. `image` must not change meanwhile."""
    with _shared_pyramid.set([image]):
        yield


def resize_nearest[T: np.generic](array: NDArray[T], shape: Shape) -> NDArray[T]:
    """Resample by nearest neighbor, for labels, masks and angles, which must not be averaged."""
    row_indices = ((np.arange(shape[0]) + 0.5) * array.shape[0] / shape[0]).astype(int)
    column_indices = ((np.arange(shape[1]) + 0.5) * array.shape[1] / shape[1]).astype(int)
    return array[row_indices][:, column_indices]


def get_equivalent_side(shape: Shape) -> float:
    """Return the side, in pixels, of the square with the area of `shape`."""
    return float(np.sqrt(shape[0] * shape[1]))


def limit_shape(shape: Shape, max_side: float) -> Shape:
    """Scale `shape` down, never up, to an equivalent side of `max_side` pixels, keeping its aspect ratio."""
    scale = min(1.0, max_side / get_equivalent_side(shape))
    return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))


def downscale_image[T: np.generic](array: NDArray[T], max_side: float) -> NDArray[T]:
    """Resize an (H, W) or (H, W, C) `array` to the shape that `limit_shape` gives for `max_side`."""
    return resize(array, limit_shape(get_shape(array), max_side))


def downscale_sampled[T: np.generic](array: NDArray[T], max_side: float) -> NDArray[T]:
    """A faster `downscale_image` for a large `array`: each pixel averages a sample of at least 4 x 4 pixels."""
    shape = limit_shape(get_shape(array), max_side)
    step = max(1, len(array) // (4 * shape[0]))
    sampled_size = max(1, array.shape[1] // step), len(array) // step
    return resize(cv2.resize(array, sampled_size, interpolation=cv2.INTER_NEAREST_EXACT), shape)


def get_cell_centers(grid_shape: Shape, shape: Shape) -> tuple[FloatArray, FloatArray]:
    """Return the (1, columns) x and (rows, 1) y pixel coordinates of a regular grid over an image of `shape`."""
    y = (np.arange(grid_shape[0]) + 0.5) * shape[0] / grid_shape[0] - 0.5
    x = (np.arange(grid_shape[1]) + 0.5) * shape[1] / grid_shape[1] - 0.5
    return x[None, :], y[:, None]


def to_grayscale(image: RGBImage | FloatArray) -> FloatArray:
    """Return the (H, W) float32 luma of a uint8 or float32 (H, W, 3) RGB `image`, in the range of the input."""
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
