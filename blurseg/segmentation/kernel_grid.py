"""A kernel field resampled to a small grid, in units that are independent of the image size."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from blurseg.blur.camera_motion import to_centered_coordinates
from blurseg.blur.kernel_field import KernelField
from blurseg.blur.kernels import length_to_sigma
from blurseg.imaging.arrays import (
    ComplexArray,
    FloatArray,
    Shape,
    get_cell_centers,
    get_equivalent_side,
    get_shape,
    limit_shape,
    resize,
    resize_nearest,
)

MAX_GRID_SIDE_CELLS = 80
VIEWING_SIDE_PIXELS = 512
"""Blur is judged at viewing size: with the image downscaled to the area of a square of this side."""
MIN_CELL_WEIGHT = 1e-3
"""Added to a cell's confidence where it serves as a weight, so that a textureless region has a non-zero total."""


def get_viewing_scale(shape: Shape) -> float:
    """Return the pixels of an image of `shape` per pixel at viewing size; at least 1."""
    return max(1.0, get_equivalent_side(shape) / VIEWING_SIDE_PIXELS)


@dataclass(frozen=True)
class KernelGrid:
    """Blur parameters as (rows, columns) arrays. Positions and lengths are in pixels at viewing size.

    Attributes:
        viewing_scale: Image pixels per pixel at viewing size.
        positions: Each cell's center, as x + iy from the image center.
        blur_vector: Each cell's motion blur, as x + iy up to its sign.
        sigma: The standard deviation of each cell's defocus.
        confidence: The estimator's confidence in [0, 1].
    """

    viewing_scale: float
    positions: ComplexArray
    blur_vector: ComplexArray
    sigma: FloatArray
    confidence: FloatArray

    @classmethod
    def from_field(cls, field: KernelField, shape: Shape) -> Self:
        """Resample the `field` of an image of `shape`."""
        viewing_scale = get_viewing_scale(shape)
        grid = limit_shape(field.grid, MAX_GRID_SIDE_CELLS)
        positions: ComplexArray = to_centered_coordinates(*get_cell_centers(grid, shape), shape)
        return cls(
            viewing_scale=viewing_scale,
            positions=positions / viewing_scale,
            blur_vector=resize_nearest(field.blur_vector, grid) / viewing_scale,
            sigma=resize_nearest(field.sigma, grid) / viewing_scale,
            confidence=resize(field.confidence, grid),
        )

    @property
    def grid(self) -> Shape:
        return get_shape(self.blur_vector)

    @property
    def total_sigma(self) -> FloatArray:
        """Each kernel's standard deviation along its blur vector, which combines motion blur and defocus."""
        return np.hypot(self.sigma, length_to_sigma(np.abs(self.blur_vector)))
