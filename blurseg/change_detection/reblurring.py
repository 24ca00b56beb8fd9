"""Fits the motion blur and the photometric transform from a sharp reference to a photo, robustly to scene changes."""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from blurseg.blur.camera_motion import CameraMotion, to_centered_coordinates
from blurseg.blur.operator import BlurOperator
from blurseg.blur.pose_grid import PoseGrid
from blurseg.imaging.arrays import (
    FloatArray,
    Mask,
    Shape,
    get_cell_centers,
    get_equivalent_side,
    get_shape,
    limit_shape,
    resize,
)
from blurseg.imaging.fourier import compute_interior_gradients
from blurseg.solvers.pose_weights import PoseSolver

MIN_LEVEL_SIDE = 70
INITIAL_SEARCH_RADIUS_FRACTION = 0.13
"""The search radius at the coarsest level, relative to its equivalent side."""
MIN_ROTATION_GAIN = 0.015
"""The fraction of the squared residual that rotations must explain to be accepted."""
_MIN_ROTATIONS_FOR_FINE_CELLS = 5
_COARSE_CELLS_PER_SIDE, _FINE_CELLS_PER_SIDE = 3, 5
_MIN_OVERLAP_COVERAGE = 0.99
_OUTLIER_ERROR_RATIO = 12
"""The squared error, relative to its median, at which a pixel's inlier weight is 1/2."""
_VISIBILITY_MAP_SIDE = 60
_VISIBILITY_POSE_COUNT = 40
_PHOTOMETRIC_FIT_SIDE = 90
_PHOTOMETRIC_ITERATIONS = 6
_SATURATION_LEVEL = 0.99
_SATURATED_PIXEL_WEIGHT = 0.01
_LUMA_WEIGHTS = np.array([0.3, 0.59, 0.11], np.float32)
_CHANNEL_MEAN_WEIGHTS = np.full(3, 1 / 3, np.float32)


@dataclass(frozen=True)
class RegisteredPair:
    """Two registered (H, W, 3) float32 RGB images in [0, 1], and the (H, W) mask where `photo` covers `reference`."""

    reference: FloatArray
    photo: FloatArray
    overlap_mask: Mask

    @property
    def shape(self) -> Shape:
        return get_shape(self.overlap_mask)

    def resize(self, shape: Shape) -> Self:
        return replace(
            self,
            reference=resize(self.reference, shape),
            photo=resize(self.photo, shape),
            overlap_mask=resize(self.overlap_mask.astype(np.float32), shape) > _MIN_OVERLAP_COVERAGE,
        )


class ReblurredReference:
    """The prediction of the photo from the reference and `motion`. All arrays are float32 in [0, 1].

    Attributes:
        sharp: (H, W, 3): the reference after the photometric transform.
        blurred: (H, W, 3): the blurred reference after that transform.
        inlier_weights: (H, W): the agreement of `blurred` with the photo around each pixel.
        visibility: (H, W): 1 where the photo covers the pixel and its kernel lies within the reference.
    """

    def __init__(self, pair: RegisteredPair, motion: CameraMotion) -> None:
        blurred = BlurOperator(motion)(pair.reference)
        self.visibility = pair.overlap_mask * _compute_kernel_coverage(motion)
        coefficients = _fit_photometric_transform(blurred, pair.photo, self.visibility)
        self.sharp = np.clip(_build_photometric_features(pair.reference) @ coefficients, 0, 1)
        self.blurred = np.clip(_build_photometric_features(blurred) @ coefficients, 0, 1)
        squared_error = cv2.blur(np.square(pair.photo - self.blurred) @ _CHANNEL_MEAN_WEIGHTS, (5, 5))
        median_error = np.median(squared_error[pair.overlap_mask]) + 1e-5
        inlier_weights = 1 / (1 + np.square(squared_error / (_OUTLIER_ERROR_RATIO * median_error)))
        self.inlier_weights = cv2.erode(inlier_weights, np.ones((3, 3)))


def fit_motion(pair: RegisteredPair, initial_motion: CameraMotion | None = None) -> PoseGrid:
    """Estimate the motion that blurs the reference into the photo, from coarse to fine."""
    side = get_equivalent_side(pair.shape)
    coarsest_octave = max(0, int(np.log2(side / MIN_LEVEL_SIDE)))
    grid = PoseGrid.from_motion((initial_motion or CameraMotion.still(pair.shape)).scaled(pair.shape))
    for octave in range(coarsest_octave, -1, -1):
        level = pair.resize(limit_shape(pair.shape, side / 2**octave))
        min_search_radius = 0
        if octave == coarsest_octave:
            min_search_radius = int(INITIAL_SEARCH_RADIUS_FRACTION * get_equivalent_side(level.shape))
        grid = PoseGrid.from_motion(grid.resize(level.shape).to_motion())
        grid = refine_motion(level, grid, 3 if octave else 2, min_search_radius)
    return grid


def refine_motion(pair: RegisteredPair, grid: PoseGrid, iterations: int, min_search_radius: int = 0) -> PoseGrid:
    """Refine `grid` by iteratively reweighted least squares, which down-weights the changed pixels."""
    for _ in range(iterations):
        prediction = ReblurredReference(pair, grid.to_motion())
        weights = (prediction.inlier_weights * prediction.visibility).astype(np.float32)
        residual = compute_interior_gradients((pair.photo - prediction.blurred) @ _LUMA_WEIGHTS) * weights
        sharp_gradients = compute_interior_gradients(prediction.sharp @ _LUMA_WEIGHTS)

        y_radius, x_radius = (max(int(1.1 * radius) + 2, min_search_radius) for radius in grid.radius)
        initial = grid.pad((y_radius, x_radius), extra_rotations=2 if min_search_radius else 1)
        needs_fine_cells = len(grid.weights) >= _MIN_ROTATIONS_FOR_FINE_CELLS
        cells_per_side = _FINE_CELLS_PER_SIDE if needs_fine_cells else _COARSE_CELLS_PER_SIDE
        solver = PoseSolver(sharp_gradients, residual, initial, cells_per_side)
        solution, error_decrease = solver.solve(initial)
        if not grid.has_rotations:
            translation_solution, translation_decrease = solver.solve(initial.drop_rotations())
            if error_decrease - translation_decrease < MIN_ROTATION_GAIN * np.square(residual).sum():
                solution = translation_solution
        grid = solution.remove_small_components(min_relative_weight=0.06, min_component_weight=0.03).trim()
    return grid


def _compute_kernel_coverage(motion: CameraMotion) -> FloatArray:
    """Return (H, W) weights that fall from 1 to 0 as up to a tenth of a pixel's kernel leaves the image."""
    x, y = get_cell_centers(limit_shape(motion.shape, _VISIBILITY_MAP_SIDE), motion.shape)
    quantiles = (np.arange(_VISIBILITY_POSE_COUNT) + 0.5) / _VISIBILITY_POSE_COUNT
    pose_indices = np.searchsorted(np.cumsum(motion.weights), quantiles)
    points = to_centered_coordinates(x, y, motion.shape)
    sources = (points[..., None] - motion.shifts[pose_indices]) / (1 + motion.rotation_scales[pose_indices])
    height, width = motion.shape
    inside_fraction = np.mean((np.abs(sources.real) <= width / 2) & (np.abs(sources.imag) <= height / 2), -1)
    return resize(np.clip(10 * inside_fraction - 9, 0, 1).astype(np.float32), motion.shape)


def _build_photometric_features(image: FloatArray) -> FloatArray:
    """Return (H, W, 10) regressors that model exposure, white balance, a tone curve and an illumination gradient."""
    y, x = (np.linspace(-1, 1, size, dtype=np.float32) for size in get_shape(image))
    gray = image @ _CHANNEL_MEAN_WEIGHTS
    return np.dstack([image, image**2, np.sqrt(np.abs(gray)), np.ones_like(gray), gray * x, gray * y[:, None]])


def _fit_photometric_transform(blurred: FloatArray, photo: FloatArray, visibility: FloatArray) -> FloatArray:
    """Return the (10, 3) float32 coefficients from the features of `blurred` to `photo`, by robust regression."""
    shape = limit_shape(get_shape(photo), _PHOTOMETRIC_FIT_SIDE)
    features = _build_photometric_features(resize(blurred, shape)).reshape(shape[0] * shape[1], -1).astype(float)
    observed = resize(photo, shape).reshape(-1, 3)
    visibility_weights = resize(visibility.astype(np.float32), shape).ravel() + 1e-3
    saturation_weights = np.where(observed.max(1) > _SATURATION_LEVEL, _SATURATED_PIXEL_WEIGHT, 1)
    # Initialize with a gain per channel, because the full model would fit a large change of uniform color.
    coefficients = np.eye(features.shape[1], 3) * np.median((observed + 0.02) / (features[:, :3] + 0.02), axis=0)
    for _ in range(_PHOTOMETRIC_ITERATIONS):
        squared_error = np.square(np.clip(features @ coefficients, 0, 1) - observed).sum(1)
        error_scale = 4 * np.median(squared_error) + 1e-5
        weights = visibility_weights / (1 + squared_error / error_scale) ** 2 * saturation_weights
        weighted_features, damping = features.T * weights, 1e-5 * weights.sum()
        coefficients = np.linalg.solve(
            weighted_features @ features + damping * np.eye(len(coefficients)),
            weighted_features @ observed + damping * coefficients,
        )
    return coefficients.astype(np.float32)
