"""Camera motion as a dense array of weights over rotations and translations: the unknown of the pose solver."""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from scipy import ndimage

from blurseg.blur.camera_motion import CameraMotion
from blurseg.blur.kernels import CEIL_TOLERANCE, get_kernel_offsets, splat_kernel
from blurseg.imaging.arrays import FloatArray, Shape, get_equivalent_side

CORNER_STEP_PIXELS = 1.5
"""The displacement of the image corners between consecutive rotations of a grid."""
MAX_ROTATION_COUNT = 25
_SMOOTHING_SIGMAS = (0.5, 0.7, 0.7)
"""In cells along rotation, y and x."""


@dataclass(frozen=True)
class PoseGrid:
    """The pose weights of an image of `shape`.

    Attributes:
        weights: (rotations, rows, columns), non-negative, with all three sizes odd. The central entry is the identity
            pose, and a row or column is a translation of one pixel.
        rotation_step: The angle between consecutive rotations, in radians.
        shape: The image's (height, width).
    """

    weights: FloatArray
    rotation_step: float
    shape: Shape

    @classmethod
    def from_motion(cls, motion: CameraMotion) -> Self:
        """Discretize `motion` by trilinear splatting, ignoring its scales."""
        angles = np.radians(motion.poses[:, 2])
        max_angle = np.abs(angles).max()
        rotation_step = max(2 * CORNER_STEP_PIXELS / np.hypot(*motion.shape), max_angle / (MAX_ROTATION_COUNT // 2))
        rotation_radius = int(np.ceil(max_angle / rotation_step - CEIL_TOLERANCE))
        rotation_indices = np.arange(-rotation_radius, rotation_radius + 1)
        fractions = np.maximum(1 - np.abs(angles / rotation_step - rotation_indices[:, None]), 0)
        weights = np.array([splat_kernel(motion.shifts, motion.weights * fraction) for fraction in fractions])
        return cls(weights, rotation_step, motion.shape)

    @property
    def rotations(self) -> FloatArray:
        """The angle of each plane of `weights`, in radians."""
        return (np.arange(len(self.weights)) - len(self.weights) // 2) * self.rotation_step

    @property
    def has_rotations(self) -> bool:
        return len(self.weights) > 1

    @property
    def radius(self) -> Shape:
        """The maximum translation along y and x, in pixels."""
        return self.weights.shape[1] // 2, self.weights.shape[2] // 2

    def to_motion(self) -> CameraMotion:
        """Return the poses of non-zero weight as a `CameraMotion`."""
        planes, rows, columns = np.nonzero(self.weights)
        shifts = get_kernel_offsets(self.weights)[rows, columns]
        rotation_scales = np.exp(1j * self.rotations[planes]) - 1
        return CameraMotion.from_path(shifts, rotation_scales, self.shape, self.weights[planes, rows, columns])

    def resize(self, shape: Shape) -> Self:
        """Return the grid of the same motion in the image resized to `shape`."""
        factor = get_equivalent_side(shape) / get_equivalent_side(self.shape)
        if factor <= 1:
            offsets = get_kernel_offsets(self.weights).ravel() * factor
            weights = np.array([splat_kernel(offsets, plane.ravel()) for plane in self.weights])
            return replace(self, weights=weights, shape=shape)
        old_radius = np.array(self.radius[::-1])
        new_radius = np.ceil((old_radius + 1) * factor).astype(int)
        transform = np.column_stack([factor * np.eye(2), new_radius - factor * old_radius])
        size = (2 * new_radius + 1).tolist()
        weights = np.array([cv2.warpAffine(plane, transform, size) for plane in self.weights])
        return replace(self, weights=weights / weights.sum(), shape=shape)

    def drop_rotations(self) -> Self:
        """Return the marginal over translations."""
        return replace(self, weights=self.weights.sum(0, keepdims=True))

    def pad(self, radius: Shape, extra_rotations: int = 0) -> Self:
        """Zero-pad to translations of at least `radius`, and by `extra_rotations` on each side, within the maximum."""
        rotation_padding = min(extra_rotations, max(0, MAX_ROTATION_COUNT - len(self.weights)) // 2)
        paddings = [rotation_padding, *np.maximum(np.subtract(radius, self.radius), 0)]
        return replace(self, weights=np.pad(self.weights, [(padding, padding) for padding in paddings]))

    def recenter(self) -> Self:
        """Return the smallest grid with the support moved to its center; one image cannot determine that offset."""
        return self._crop_around([int(indices.min() + indices.max()) // 2 for indices in np.nonzero(self.weights)])

    def trim(self) -> Self:
        """Return the smallest grid that holds the same poses."""
        return self._crop_around([size // 2 for size in self.weights.shape])

    def remove_small_components(self, min_relative_weight: float, min_component_weight: float) -> Self:
        """Remove noise from the weights, and normalize them. The heaviest connected component always remains.

        Args:
            min_relative_weight: The threshold on the smoothed weights, relative to their self-weighted mean.
            min_component_weight: The fraction of the remaining weight that a connected component must have.
        """
        # Smoothing first keeps a low-weight segment of the trajectory connected where noise fragments it.
        smoothed = ndimage.gaussian_filter(self.weights, _SMOOTHING_SIGMAS, mode="constant")
        threshold = min_relative_weight * np.square(smoothed).sum() / smoothed.sum()
        labels, _ = ndimage.label(smoothed > threshold, np.ones((3, 3, 3)))
        weights = self.weights * (labels > 0)
        component_weights = np.bincount(labels.ravel(), weights.ravel())
        is_kept = component_weights >= min(min_component_weight * component_weights.sum(), component_weights.max())
        weights = weights * is_kept[labels]
        return replace(self, weights=weights / weights.sum())

    def _crop_around(self, center: list[int]) -> Self:
        """Return the smallest grid that holds the support and has the index `center` as its identity pose."""
        support = np.nonzero(self.weights)
        offsets = np.array(support) - np.array(center)[:, None]
        radii = np.abs(offsets).max(1)
        weights = np.zeros(2 * radii + 1, np.float32)
        weights[*(offsets + radii[:, None])] = self.weights[support]
        return replace(self, weights=weights)
