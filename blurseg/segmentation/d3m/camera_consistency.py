"""Steps 3 to 7 of D3M's Algorithm 1: which motion kernels can the camera's motion produce at each cell?

The paper tests each pixel's one kernel. Here the tests run on every motion label, so that they apply to the estimator's
whole distribution. Their results are (rows, columns, L) masks over the L labels.
"""

from typing import NamedTuple

import numpy as np

from blurseg.blur.camera_motion import CameraMotion
from blurseg.blur.kernels import (
    align_signs,
    composite_kernel,
    fit_line_kernels,
    flatten_to_unit_vectors,
    get_blur_angle,
    rescale_kernel,
)
from blurseg.imaging.arrays import ComplexArray, FloatArray, Mask, get_equivalent_side, resize_nearest
from blurseg.segmentation.compatibility import KernelSupports
from blurseg.segmentation.d3m.decoupling import DecoupledKernels
from blurseg.segmentation.kernel_grid import MIN_CELL_WEIGHT, KernelGrid
from blurseg.solvers.pose_lasso import fit_poses, render_kernels

PSF_SIDE_PIXELS = 17
FITTED_PSF_COUNT = 4
"""The number of background PSFs from which the TSF is estimated, as in the paper."""
BLOCK_GRID = (3, 4)
"""The camera's kernel is evaluated once per block of this grid."""

_MAX_PSF_LENGTH_PIXELS, _PSF_LENGTH_QUANTILE = 11, 0.9
"""PSFs are scaled so that this quantile of the blur lengths fits in them, with room for parallax."""
_MODE_BANDWIDTH, _MODE_RELATIVE_BANDWIDTH = 0.4, 0.33
"""Of the density of the blur vectors: in multiples of the shortest motion label, and per pixel of length."""
_BORDER_FRACTION, _BORDER_WEIGHT = 0.1, 4
"""Cells this near the image border count more for the anchor: a close subject can outweigh a smooth background."""
_PARALLAX_FACTOR_COUNT = 5
_PARALLAX_SLOPES = np.array(sorted(np.linspace(-3, 3, 25), key=abs))
"""Candidate changes of the parallax factor per pixel of sigma. Ties go to the first, which is the smallest."""


class Tolerances(NamedTuple):
    """The settings of `D3M` with the same names."""

    max_rotation: float
    tolerance: float
    relative_tolerance: float
    min_correlation: float
    max_parallax: float


class CameraConsistency:
    """Tests the `decoupled` motion kernels of one image's `cells`. A TSF is in the pixels of the rendered PSFs."""

    def __init__(self, cells: KernelGrid, decoupled: DecoupledKernels, tolerances: Tolerances) -> None:
        self._cells, self._decoupled, self._tolerances = cells, decoupled, tolerances
        self._block_centers = resize_nearest(cells.positions, BLOCK_GRID).ravel()
        self._block_indices = resize_nearest(np.arange(len(self._block_centers)).reshape(BLOCK_GRID), cells.grid)
        labels = decoupled.motion_labels
        self._min_label_length = float(min(np.abs(labels[labels != 0]), default=1))
        long_blur_length = float(np.quantile(np.abs(decoupled.blur_vector), _PSF_LENGTH_QUANTILE))
        self._psf_scale = max(1.0, long_blur_length / _MAX_PSF_LENGTH_PIXELS)
        kernels = (composite_kernel(abs(label) / self._psf_scale, float(get_blur_angle(label))) for label in labels)
        self._label_psfs = np.array([rescale_kernel(kernel, 1, PSF_SIDE_PIXELS) for kernel in kernels])

    def segment_by_blur_compatibility(self) -> Mask:
        """Step 3: return the labels that are compatible with the image's prevailing kernel."""
        decoupled, weights = self._decoupled, self._cells.confidence + MIN_CELL_WEIGHT
        is_border = np.ones(weights.shape, bool)
        margin = max(1, round(_BORDER_FRACTION * get_equivalent_side(self._cells.grid)))
        is_border[margin:-margin, margin:-margin] = False
        weights = np.where(is_border, _BORDER_WEIGHT * weights, weights)
        labels = decoupled.motion_labels
        # The anchor is the mode of the blur vectors. The kernel with the largest compatible set would often be an
        # intermediate one, which is compatible with both the background and the object.
        label_mass = np.tensordot(weights, decoupled.motion_probabilities, 2)
        distances = np.abs(align_signs(labels[:, None], labels) - labels)
        bandwidths = _MODE_BANDWIDTH * self._min_label_length + _MODE_RELATIVE_BANDWIDTH * np.abs(labels)
        density = label_mass @ np.exp(-((distances / bandwidths) ** 4))
        anchor_index = max(np.unique(decoupled.motion_indices), key=density.__getitem__)
        position = self._cells.positions[decoupled.motion_indices == anchor_index].mean()
        return self._find_compatible_labels(labels[anchor_index], self._block_centers - position)[self._block_indices]

    def estimate_reference_tsf(self, background: Mask) -> CameraMotion:
        """Step 4: return the TSF omega_0, fitted to evenly spaced PSFs of the non-empty `background`."""
        positions = self._cells.positions / self._psf_scale
        shape = int(np.ptp(positions.imag)) + 1, int(np.ptp(positions.real)) + 1
        indices = ((np.arange(FITTED_PSF_COUNT) + 0.5) / FITTED_PSF_COUNT * background.sum()).astype(int)
        psfs = self._label_psfs[self._decoupled.motion_indices[background][indices]]
        return fit_poses(psfs, positions[background][indices], shape, self._tolerances.max_rotation)

    def rescale_motion(self, motion: CameraMotion) -> CameraMotion:
        """Return the TSF of a `motion` that is in the pixels of the image."""
        return motion.centred().at_depth(1 / (self._cells.viewing_scale * self._psf_scale))

    def find_consistent_labels(self, tsf: CameraMotion) -> Mask:
        """Step 6: return the labels that correlate with the kernels of `tsf`, and are compatible with them.

        The correlation of parallel streaks is the root of their length ratio, so alone it accepts a ratio of 4.
        """
        psfs = render_kernels(tsf, self._block_centers / self._psf_scale, PSF_SIDE_PIXELS)
        correlation = flatten_to_unit_vectors(psfs) @ flatten_to_unit_vectors(self._label_psfs).T
        blur_vectors = fit_line_kernels(psfs)[0] * self._psf_scale
        is_compatible = np.concatenate(
            [self._find_compatible_labels(vector, np.zeros(1, complex)) for vector in blur_vectors]
        )
        return (is_compatible & (correlation >= self._tolerances.min_correlation))[self._block_indices]

    def check_other_depth_layers(self, tsf: CameraMotion, sigma_difference: FloatArray) -> Mask:
        """Steps 5 to 7: return the labels that are consistent with `tsf` at each cell's depth.

        All depth layers are processed at once. `sigma_difference` is each cell's sigma minus the reference layer's.
        """
        max_parallax = self._tolerances.max_parallax
        factors = np.geomspace(1 / max_parallax, max_parallax, _PARALLAX_FACTOR_COUNT)
        by_factor = np.array([self.find_consistent_labels(tsf.at_depth(factor)) for factor in factors])
        probability = np.einsum("frcl,rcl->frc", by_factor, self._decoupled.motion_probabilities)

        # Without a calibrated lens, one unknown slope relates the parallax factor to the defocus.
        predicted_factors = 1 + _PARALLAX_SLOPES[:, None, None] * sigma_difference
        factor_indices = np.abs(predicted_factors[..., None] - factors).argmin(-1)
        slope_index = np.take_along_axis(probability, factor_indices, 0).mean((1, 2)).round(4).argmax()
        return by_factor[factor_indices[slope_index], *np.indices(sigma_difference.shape)]

    def _find_compatible_labels(self, anchor: complex, offsets: ComplexArray) -> Mask:
        """Return an (N, L) mask of the labels at (N,) `offsets` from the blur vector `anchor` that pass the test."""
        labels, tolerances = self._decoupled.motion_labels, self._tolerances
        supports = KernelSupports.from_blur_vectors(
            np.append(anchor, np.tile(labels, len(offsets))), np.append(0, np.repeat(offsets, len(labels)))
        )
        is_compatible = supports.find_compatible(
            0, tolerances.max_rotation, tolerances.tolerance * self._min_label_length, tolerances.relative_tolerance
        )
        return is_compatible[1:].reshape(len(offsets), -1)
