"""The blur-compatibility test (Paramanand and Rajagopalan, ICIP 2013): can one camera motion produce both kernels?

Each kernel admits the poses whose displacement lies in its support. A pair is compatible if the poses that both admit
cover both supports. The two displacements of a shared pose differ by its rotation times the offset between the two
positions, so a point of one kernel is covered if it lies in the other kernel, swept along that short arc.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from blurseg.blur.kernels import get_kernel_offsets
from blurseg.imaging.arrays import ComplexArray, FloatArray, Mask

SUPPORT_POINT_COUNT = 12
MAX_UNCOVERED_FRACTION = 0.2
"""The fraction of either kernel of a compatible pair that may remain uncovered."""
MAX_ROTATION_DEGREES = 180


@dataclass(frozen=True)
class KernelSupports:
    """The supports of N kernels, as x + iy in pixels.

    Attributes:
        points: (N, `SUPPORT_POINT_COUNT`) points of equal mass, relative to each kernel's centroid.
        positions: (N,) image positions of the kernels.
    """

    points: ComplexArray
    positions: ComplexArray

    @classmethod
    def from_blur_vectors(cls, blur_vectors: ComplexArray, positions: ComplexArray) -> Self:
        """Sample the line kernels of (N,) `blur_vectors`."""
        points = blur_vectors[:, None] * np.linspace(-0.5, 0.5, SUPPORT_POINT_COUNT)
        return cls(points.astype(np.complex64), positions)

    @classmethod
    def from_psfs(cls, psfs: FloatArray, positions: ComplexArray) -> Self:
        """Sample (N, S, S) `psfs` at evenly spaced quantiles of their mass."""
        cumulative_mass = np.cumsum(psfs.reshape(len(psfs), -1), axis=1)
        quantiles = (np.arange(SUPPORT_POINT_COUNT)[:, None] + 0.5) / SUPPORT_POINT_COUNT
        indices = (cumulative_mass[:, None] < quantiles * cumulative_mass[:, -1:, None]).sum(-1)
        points = get_kernel_offsets(psfs).ravel()[indices]
        return cls((points - points.mean(1, keepdims=True)).astype(np.complex64), positions)

    def find_compatible(
        self, anchor_index: int, max_rotation: float, tolerance: float, relative_tolerance: float
    ) -> Mask:
        """Return an (N,) mask of the kernels that are compatible with the one at `anchor_index`.

        Args:
            max_rotation: The largest camera rotation in either direction, in degrees.
            tolerance: The distance in pixels from a support within which a point counts as covered.
            relative_tolerance: Added to `tolerance` per pixel of the point's distance from its kernel's centroid.
        """
        arcs = 1j * np.radians(max_rotation) * (self.positions - self.positions[anchor_index]) + 1e-6
        arcs = arcs.astype(np.complex64)[:, None, None]
        anchor_points = self.points[anchor_index]
        # Rotated so that the real axis lies along the arc.
        offsets = (self.points[:, :, None] - anchor_points) * (np.conj(arcs) / np.abs(arcs))
        squared_distances = np.maximum(np.abs(offsets.real) - np.abs(arcs), 0) ** 2 + offsets.imag**2
        other_uncovered = squared_distances.min(2) > (tolerance + relative_tolerance * np.abs(self.points)) ** 2
        anchor_uncovered = squared_distances.min(1) > (tolerance + relative_tolerance * np.abs(anchor_points)) ** 2
        return np.maximum(other_uncovered.mean(1), anchor_uncovered.mean(1)) <= MAX_UNCOVERED_FRACTION
