"""Camera motion as one kernel and a smooth warp of it across the frame: the unknown of blind estimation.

The kernel holds the yaw and pitch. Hand shake is smooth, so the roll and the rolling-shutter shear of a pose are
nearly polynomials of its position in the kernel. That replaces a third axis of weights by a few coefficients.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from blurseg.blur.camera_motion import CameraMotion
from blurseg.blur.kernels import get_kernel_offsets
from blurseg.blur.pose_grid import PoseGrid
from blurseg.imaging.arrays import ComplexArray, FloatArray, Shape

FEATURE_COUNT = 5
"""The monomials of a pose's position: x, y, and three quadratic ones."""
ROLL, ROW_SHEAR, COLUMN_SHEAR, PERSPECTIVE = slice(0, 5), slice(5, 15), slice(15, 25), 25
"""The indices of the coefficients. A sensor is read by rows or by columns, depending on the photo's orientation."""
COEFFICIENT_COUNT = 26
_MIN_INTERPOLATED_WEIGHT = 0.02


@dataclass(frozen=True)
class WarpedKernel:
    """The blur of an image of `shape`.

    Attributes:
        kernel: The (h, w) normalized kernel at `anchor`, with odd sides.
        coefficients: (`COEFFICIENT_COUNT`,) dimensionless factors of `get_warp_basis`. That of the perspective is the
            squared ratio of the half diagonal to the focal length.
        shape: The image's (height, width).
        anchor: The point x + iy at which roll and shear displace nothing, in half diagonals from the center.
    """

    kernel: FloatArray
    coefficients: FloatArray
    shape: Shape
    anchor: complex = 0

    def compute_features(self, offsets: ComplexArray) -> FloatArray:
        """Return the (`FEATURE_COUNT`, N) monomials, in pixels, of (N,) `offsets`; each has a kernel mean of 0."""
        is_used = self.kernel > 0
        support, weights = get_kernel_offsets(self.kernel)[is_used], self.kernel[is_used]
        centroid = weights @ support
        spread = np.sqrt(weights @ abs(support - centroid) ** 2 + 1)

        def evaluate_monomials(points: ComplexArray) -> FloatArray:
            x, y = points.real, points.imag
            return np.array([x, y, *(np.array([x * x, np.sqrt(2) * x * y, y * y]) / (2 * spread))])

        return evaluate_monomials(offsets - centroid) - (evaluate_monomials(support - centroid) @ weights)[:, None]

    def get_warp_basis(self, points: ComplexArray) -> ComplexArray:
        """Return the (P, features, coefficients) displacements at (P,) `points`, x + iy in pixels from the center."""
        positions = points / self._half_diagonal
        from_anchor = (positions - self.anchor)[:, None, None]
        identity = np.eye(FEATURE_COUNT)
        both_axes = np.hstack([identity, 1j * identity])
        basis = np.zeros((len(points), FEATURE_COUNT, COEFFICIENT_COUNT), complex)
        basis[..., ROLL] = 1j * from_anchor * identity
        basis[..., ROW_SHEAR] = from_anchor.imag * both_axes
        basis[..., COLUMN_SHEAR] = from_anchor.real * both_axes
        basis[:, 0, PERSPECTIVE], basis[:, 1, PERSPECTIVE] = positions * positions.real, positions * positions.imag
        return basis

    def compute_displacements(self, points: ComplexArray, offsets: ComplexArray) -> ComplexArray:
        """Return the (P, N) displacements of (P,) `points` under the poses at (N,) `offsets` of the kernel."""
        return offsets + self.get_warp_basis(points) @ self.coefficients @ self.compute_features(offsets)

    def to_motion(self) -> CameraMotion:
        """Return the poses of non-zero weight."""
        is_used = self.kernel > 0
        offsets = get_kernel_offsets(self.kernel)[is_used]
        # The displacements are quadratic in position, so central differences give their exact derivatives.
        points = np.array([0, 1, -1, 1j, -1j])
        center, right, left, below, above = self.compute_displacements(points, offsets)
        rotation_scales = (right - left) / 2
        shears = (below - above) / 2 - 1j * rotation_scales
        x, y = self.compute_features(offsets)[:2]
        tilts = self.coefficients[PERSPECTIVE] * (x + 1j * y) / self._half_diagonal**2
        return CameraMotion.from_path(center, rotation_scales, self.shape, self.kernel[is_used], shears, tilts)

    def resize(self, shape: Shape) -> Self:
        """Return the same motion in the image resized to `shape`."""
        resized = replace(self, kernel=self._to_grid().resize(shape).weights[0], shape=shape)
        return resized.remove_noise(_MIN_INTERPOLATED_WEIGHT, min_component_weight=0)

    def remove_noise(self, min_relative_weight: float, min_component_weight: float) -> Self:
        """Apply `PoseGrid.remove_small_components`, and crop the kernel to its support."""
        grid = self._to_grid().remove_small_components(min_relative_weight, min_component_weight)
        return replace(self, kernel=grid.recenter().weights[0])

    @property
    def _half_diagonal(self) -> float:
        return float(np.hypot(*self.shape)) / 2

    def _to_grid(self) -> PoseGrid:
        return PoseGrid(self.kernel[None], 0, self.shape)
