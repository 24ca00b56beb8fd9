"""Paramanand and Rajagopalan (ICIP 2013): the PSFs that one motion can produce form a segment."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from blurseg.blur.camera_motion import to_centered_coordinates
from blurseg.blur.kernel_field import KernelField
from blurseg.blur.kernels import flatten_to_unit_vectors, rescale_kernel
from blurseg.imaging.arrays import (
    Array,
    ComplexArray,
    FloatArray,
    IntArray,
    Mask,
    RGBImage,
    Shape,
    get_cell_centers,
    get_equivalent_side,
    get_shape,
    limit_shape,
    resize,
    resize_nearest,
)
from blurseg.imaging.masks import remove_small_components
from blurseg.imaging.statistics import sigmoid
from blurseg.segmentation.compatibility import MAX_ROTATION_DEGREES, KernelSupports
from blurseg.segmentation.method import Finding, Method
from blurseg.segmentation.settings import validate_setting
from blurseg.solvers.graph_cut import solve_binary_cut, solve_multilabel_cut
from blurseg.solvers.pose_lasso import fit_poses, render_kernels

WORKING_SIDE_PIXELS, PSF_SIDE_PIXELS = 540, 17
PATCH_GRID_SIDE_CELLS, GRAPH_CUT_SIDE_CELLS = 15, 96
FITTED_PSF_COUNT = 4
MIN_GROUP_COUNT = 2
"""One static group and one moving group."""

_MIN_TEXTURE_CONFIDENCE = 0.3
_RELATIVE_TOLERANCE = 0.1
_RANSAC_TRIAL_COUNT, _MIN_INLIER_CORRELATION, _MIN_INLIER_FRACTION = 2, 0.85, 0.7
_REFIT_COUNT = 3
_MIN_PATCH_WEIGHT = 0.01
_COST_MARGIN_WEIGHT, _GRAPH_CUT_SMOOTHNESS = 8, 4
_DESCRIPTOR_SIGMA_PIXELS = 0.55


class _Patches(NamedTuple):
    """(N, S, S) `psfs`, their (N, S * S) `descriptors`, and their (N,) `positions` in an image of `shape`."""

    psfs: FloatArray
    descriptors: FloatArray
    positions: ComplexArray
    shape: Shape


@dataclass(frozen=True)
class Paramanand(Method):
    """Groups PSFs by motion. As in D3M's comparison, the largest segment is static and all the others move.

    Attributes:
        max_rotation: The largest rotation of a motion in either direction, in degrees.
        tolerance: The compatibility test's distance tolerance, in pixels.
        max_groups: The largest number of motions; at least 2.
        smoothness: The Potts cost between neighboring patches of different segments.
        margin: A bias in [0, 1] that extends the moving segments into the patches at their border.
    """

    estimator = "classical"

    max_rotation: float = 0.05
    tolerance: float = 1.0
    max_groups: int = 2
    smoothness: float = 0.01
    margin: float = 0.25

    def __post_init__(self) -> None:
        validate_setting(self, "max_rotation", maximum=MAX_ROTATION_DEGREES)
        validate_setting(self, "tolerance")
        validate_setting(self, "max_groups", minimum=MIN_GROUP_COUNT, integer=True)
        validate_setting(self, "smoothness")
        validate_setting(self, "margin", maximum=1)

    def find(self, image: RGBImage, kernels: KernelField) -> Finding:
        grid = limit_shape(kernels.grid, PATCH_GRID_SIDE_CELLS)
        patches = _sample_patches(kernels, grid, get_shape(image))
        confidence = resize_nearest(kernels.confidence, grid).ravel()
        is_textured = confidence > _MIN_TEXTURE_CONFIDENCE
        steps: dict[str, Array] = {"local kernels": kernels.blur_vector}

        groups = self._group_compatible_psfs(patches, is_textured)
        if len(groups) < MIN_GROUP_COUNT:
            return Finding(np.zeros(grid, bool), np.zeros(grid, np.float32), steps=steps)
        correlations = np.stack([self._fit_group_by_ransac(patches, group) for group in groups], -1)
        for _ in range(_REFIT_COUNT):
            self._refit_groups(patches, is_textured, correlations)
        costs = (confidence[:, None] * (1 - correlations)).reshape(*grid, -1)
        segments = solve_multilabel_cut(costs, self.smoothness * (1 - np.eye(len(groups))))

        static_label = np.bincount(segments.ravel(), confidence + _MIN_PATCH_WEIGHT).argmax()
        cost_margin = costs[..., static_label] - np.delete(costs, static_label, -1).min(-1)
        log_odds = _COST_MARGIN_WEIGHT * cost_margin + np.where(segments == static_label, -1, 1) + self.margin
        log_odds = resize(log_odds.astype(np.float32), limit_shape(patches.shape, GRAPH_CUT_SIDE_CELLS))
        mask = remove_small_components(solve_binary_cut(log_odds, image, _GRAPH_CUT_SMOOTHNESS))
        steps |= {"best group": costs.argmin(-1), "segments": segments}
        return Finding(mask, sigmoid(log_odds), steps=steps)

    def _group_compatible_psfs(self, patches: _Patches, is_textured: Mask) -> list[IntArray]:
        """Return each group's patch indices. The ungrouped PSF with the most compatible PSFs seeds the next group."""
        indices = np.flatnonzero(is_textured)
        if len(indices) < MIN_GROUP_COUNT * FITTED_PSF_COUNT:
            return []
        supports = KernelSupports.from_psfs(patches.psfs[indices], patches.positions[indices])
        compatibility = np.array(
            [
                supports.find_compatible(anchor_index, self.max_rotation, self.tolerance, _RELATIVE_TOLERANCE)
                for anchor_index in range(len(indices))
            ]
        )
        is_ungrouped = np.ones(len(indices), bool)
        groups: list[IntArray] = []
        while len(groups) < self.max_groups:
            counts = np.where(is_ungrouped, (compatibility & is_ungrouped).sum(1), 0)
            if counts.max() < FITTED_PSF_COUNT:
                break
            is_member = compatibility[counts.argmax()] & is_ungrouped
            groups.append(indices[is_member])
            is_ungrouped &= ~is_member
        return groups

    def _fit_group_by_ransac(self, patches: _Patches, group: IntArray) -> FloatArray:
        """Fit a motion to random PSFs of `group`, and return every patch's correlation with the best fit."""
        rng = np.random.default_rng(0)
        best_correlations: FloatArray = np.zeros(len(patches.psfs))
        for _ in range(_RANSAC_TRIAL_COUNT):
            sample = rng.choice(group, FITTED_PSF_COUNT, replace=False)
            correlations = self._fit_and_correlate(patches, patches.psfs[sample], patches.positions[sample])
            if correlations[group].mean() > best_correlations[group].mean():
                best_correlations = correlations
            if (best_correlations[group] > _MIN_INLIER_CORRELATION).mean() >= _MIN_INLIER_FRACTION:
                break
        return best_correlations

    def _refit_groups(self, patches: _Patches, is_textured: Mask, correlations: FloatArray) -> None:
        """Refit each group to the patches that it explains best, and update (N, groups) `correlations` in place."""
        labels = np.where(is_textured, correlations.argmax(1), -1)
        for label in range(correlations.shape[1]):
            group = np.flatnonzero(labels == label)
            if len(group) < FITTED_PSF_COUNT:
                continue
            # Averaging neighbors denoises the blind PSFs, and leaves enough positions to fit a rotation.
            subsets = np.array_split(group, FITTED_PSF_COUNT)
            mean_psfs = np.array([patches.psfs[subset].mean(0) for subset in subsets])
            mean_positions = np.array([patches.positions[subset].mean(0) for subset in subsets])
            correlations[:, label] = self._fit_and_correlate(patches, mean_psfs, mean_positions)

    def _fit_and_correlate(self, patches: _Patches, psfs: FloatArray, positions: ComplexArray) -> FloatArray:
        """Fit a motion to `psfs` at `positions`, and return each patch's correlation with the PSF that it predicts."""
        motion = fit_poses(psfs, positions, patches.shape, self.max_rotation)
        predicted_psfs = render_kernels(motion, patches.positions, PSF_SIDE_PIXELS)
        return (_compute_descriptors(predicted_psfs) * patches.descriptors).sum(1)


def _sample_patches(kernels: KernelField, grid: Shape, image_shape: Shape) -> _Patches:
    """Return the PSF at each cell of `grid`, for the image downscaled to `WORKING_SIDE_PIXELS`."""
    shape = limit_shape(image_shape, WORKING_SIDE_PIXELS)
    scale = get_equivalent_side(shape) / get_equivalent_side(image_shape)
    indices = resize_nearest(np.moveaxis(np.indices(kernels.grid), 0, -1), grid).reshape(-1, 2)
    psfs = np.array([rescale_kernel(kernels.kernel(row, column), scale, PSF_SIDE_PIXELS) for row, column in indices])
    positions = to_centered_coordinates(*get_cell_centers(grid, shape), shape).ravel()
    return _Patches(psfs, _compute_descriptors(psfs), positions, shape)


def _compute_descriptors(psfs: FloatArray) -> FloatArray:
    """Return unit vectors whose dot products are the correlations of `psfs`, tolerant of half a pixel of error."""
    return flatten_to_unit_vectors(np.array([cv2.GaussianBlur(psf, (3, 3), _DESCRIPTOR_SIGMA_PIXELS) for psf in psfs]))
