"""Rectangular crops, and the selection of textured crops in an image that is too large to process whole."""

from itertools import pairwise, product
from typing import NamedTuple

import cv2
import numpy as np

from blurseg.imaging.arrays import Array, FloatArray, Shape, downscale_image, get_shape, resize

TEXTURE_MAP_SIDE = 600
"""The equivalent side, in pixels, at which texture is scored."""
_STRUCTURE_TENSOR_BLOCK_SIZE = 5
_POSITIONS_PER_CELL = 12


class Box(NamedTuple):
    """A rectangle in pixels; `right` and `bottom` are exclusive."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def slices(self) -> tuple[slice, slice]:
        """The row and column slices."""
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def shape(self) -> Shape:
        return self.bottom - self.top, self.right - self.left

    @property
    def center(self) -> tuple[float, float]:
        """The (x, y) pixel coordinates of the center."""
        return (self.left + self.right - 1) / 2, (self.top + self.bottom - 1) / 2

    def shift(self, x: int, y: int) -> Box:
        """Return the box translated by (`x`, `y`) pixels."""
        return Box(self.left + x, self.top + y, self.right + x, self.bottom + y)

    def expand(self, x_margin: int, y_margin: int, shape: Shape) -> Box:
        """Return the box with margins in pixels on all sides, clipped to an image of `shape`."""
        left, top = max(0, self.left - x_margin), max(0, self.top - y_margin)
        return Box(left, top, min(shape[1], self.right + x_margin), min(shape[0], self.bottom + y_margin))

    def sample(self, grid: Array, shape: Shape) -> FloatArray:
        """Return this box of `grid` resized bilinearly to `shape`, as float32, without computing the rest."""
        scale = np.divide(grid.shape[1::-1], shape[::-1])
        box_to_grid = np.column_stack([np.diag(scale), np.add((self.left, self.top), 0.5) * scale - 0.5])
        size = self.right - self.left, self.bottom - self.top
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(grid.astype(np.float32), box_to_grid, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def measure_texture(gray: Array) -> FloatArray:
    """Return the strength of the gradients of `gray` in their weaker direction, at no more than `TEXTURE_MAP_SIDE`."""
    downscaled = downscale_image(gray, TEXTURE_MAP_SIDE).astype(np.float32)
    # The smaller eigenvalue is low along an isolated edge, which constrains the blur in one direction only.
    return np.sqrt(np.maximum(cv2.cornerMinEigenVal(downscaled, _STRUCTURE_TENSOR_BLOCK_SIZE), 0))


def select_grid_crops(scores: FloatArray, crop_side: int, count: int, shape: Shape, inset: int = 0) -> list[Box]:
    """Divide an image of `shape` into about `count` cells, and select the crop with the highest mean score in each.

    Args:
        scores: A float32 map on any grid that spans the image.
        crop_side: In pixels. If `count` crops do not fit, there are fewer cells, and each crop is its whole cell.
        inset: The width in pixels of a border that is left out, up to a quarter of each side.
    """
    insets = np.minimum(inset, np.floor_divide(shape, 4))
    sizes = shape - 2 * insets
    cell_side = np.sqrt(sizes.prod() / count)
    cell_counts = np.maximum(np.round(sizes / max(cell_side, crop_side)), 1).astype(int)
    height, width = np.minimum(sizes // cell_counts, crop_side if cell_side > crop_side else shape).tolist()
    y_scale, x_scale = np.divide(scores.shape, shape)
    means = cv2.blur(scores, (max(1, round(width * x_scale)), max(1, round(height * y_scale))))
    start_candidates = []
    for border, size, cell_count, length in zip(insets, sizes, cell_counts, (height, width), strict=True):
        cells = pairwise(border + size * np.arange(cell_count + 1) // cell_count)
        start_candidates.append([np.linspace(a, b - length, _POSITIONS_PER_CELL).astype(int) for a, b in cells])
    boxes = []
    for tops, lefts in product(*start_candidates):
        cell = means[np.ix_(((tops + height / 2) * y_scale).astype(int), ((lefts + width / 2) * x_scale).astype(int))]
        row, column = np.unravel_index(cell.argmax(), cell.shape)
        boxes.append(Box(0, 0, width, height).shift(int(lefts[column]), int(tops[row])))
    return boxes


def select_textured_crops(gray: Array, weights: Array, crop_side: int, max_count: int, shape: Shape) -> list[Box]:
    """Select well-separated square crops with strong gradients in both directions, by non-maximum suppression.

    Args:
        gray: The grayscale image at any resolution, uint8 or float.
        weights: Non-negative weights on any grid that spans the image. No crop is centered on a weight of 0,
            unless all scores are 0.
        crop_side: The side of a crop in pixels, limited to the image.
        max_count: The maximum number of crops. At least one is returned.
        shape: The image shape to which `crop_side` and the boxes refer.
    """
    texture = measure_texture(gray)
    crop_shape = np.minimum(crop_side, shape)
    scale = len(texture) / shape[0]
    window_side = max(3, round(crop_side * scale))
    weights = resize(weights.astype(np.float32), get_shape(texture))
    scores = cv2.blur(texture * weights, (window_side, window_side), borderType=cv2.BORDER_CONSTANT)
    scores *= weights > 0
    suppression_radius = max(window_side, round(0.5 * np.sqrt(scores.size / max_count)))
    boxes: list[Box] = []
    while len(boxes) < max_count and (scores.max() > 0 or not boxes):
        row, column = np.unravel_index(scores.argmax(), scores.shape)
        scores[
            max(0, row - suppression_radius) : row + suppression_radius,
            max(0, column - suppression_radius) : column + suppression_radius,
        ] = 0
        corner = np.array([row, column]) / scale - crop_shape / 2
        top, left = np.clip(corner, 0, shape - crop_shape).astype(int).tolist()
        boxes.append(Box(left, top, left + int(crop_shape[1]), top + int(crop_shape[0])))
    return boxes
