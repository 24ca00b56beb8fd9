"""Solves for the pose weights that blur sharp gradients into the observed ones, by constrained least squares.

The solver is FISTA on the normal equations, over the probability simplex. Within a cell of the image the blur is one
convolution, so a cell enters only through an autocorrelation and a cross-correlation. An iteration's cost is
independent of the image size.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
from scipy import fft

from blurseg.blur.camera_motion import to_centered_coordinates
from blurseg.blur.operator import Region
from blurseg.blur.pose_grid import PoseGrid
from blurseg.imaging.arrays import Array, ComplexArray, FloatArray, Shape
from blurseg.imaging.fourier import get_fast_fft_shape, otf_to_psf, psf_to_otf
from blurseg.solvers.fista import minimize_weights

TRANSLATION_ITERATIONS = 30
ROTATION_ITERATIONS = 60


class PoseSolver:
    """The least-squares problem over the poses of `grid`.

    Args:
        sharp_gradients: (2, H, W) float32 gradients of the latent image, with their true magnitude.
        residual: (2, H, W): the observed gradients minus `sharp_gradients` blurred by the current motion.
        grid: Defines the candidate poses.
        cells_per_side: The image is divided into this many rows and columns. Rotations require several.
    """

    def __init__(self, sharp_gradients: FloatArray, residual: FloatArray, grid: PoseGrid, cells_per_side: int) -> None:
        centers, regions = zip(*_generate_cells(grid.shape, cells_per_side), strict=True)
        # (cells, rotations): the displacement x + iy of each cell under each rotation.
        self._rotation_shifts = np.outer(centers, np.exp(1j * grid.rotations) - 1)
        y_radius = grid.radius[0] + int(np.ceil(np.abs(self._rotation_shifts.imag).max()))
        x_radius = grid.radius[1] + int(np.ceil(np.abs(self._rotation_shifts.real).max()))
        self._radius = grid.radius
        self._fft_shape = get_fast_fft_shape(4 * y_radius + 1, 4 * x_radius + 1)
        radius = y_radius, x_radius
        correlations = [_compute_correlations(sharp_gradients, residual, region, radius) for region in regions]
        autocorrelations, cross_correlations = map(np.array, zip(*correlations, strict=True))
        self._power_spectra = np.maximum(psf_to_otf(autocorrelations, self._fft_shape).real, 0)
        self._cross_spectra = psf_to_otf(cross_correlations, self._fft_shape)

    def solve(self, initial: PoseGrid) -> tuple[PoseGrid, float]:
        """Return the optimal weights, and the decrease in the squared error.

        `initial` has the weights that produced the residual: on the solver's grid, or after `drop_rotations`.
        """
        gram, residual_correlation = self._build_normal_equations(initial.has_rotations)
        right_hand_side = residual_correlation + self._apply_gram(gram, initial.weights)
        lipschitz_constant = np.abs(gram).sum(1).max() + np.float32(1e-12)  # Gershgorin's bound
        weights = minimize_weights(
            lambda weights: self._apply_gram(gram, weights) - right_hand_side,
            initial.weights,
            step_size=1 / lipschitz_constant,
            iteration_count=ROTATION_ITERATIONS if initial.has_rotations else TRANSLATION_ITERATIONS,
        )

        update = weights - initial.weights
        error_decrease = float((update * (2 * residual_correlation - self._apply_gram(gram, update))).sum())
        return replace(initial, weights=weights / weights.sum()), error_decrease

    def _apply_gram(self, gram: Array, weights: FloatArray) -> FloatArray:
        """Multiply (R, rows, columns) `weights` by the Gram matrix, which is (R, R) at each frequency."""
        spectra = fft.rfft2(weights, self._fft_shape)
        product_spectra = gram[:, 0] * spectra[0]
        for index in range(1, len(spectra)):
            product_spectra += gram[:, index] * spectra[index]
        result = fft.irfft2(product_spectra, self._fft_shape)
        return result[:, : weights.shape[1], : weights.shape[2]]

    def _build_normal_equations(self, has_rotations: bool) -> tuple[Array, FloatArray]:
        """Return the (R, R, ...) Gram matrix per frequency, and each pose's correlation with the residual."""
        if not has_rotations:
            gram = self._power_spectra.sum(0)[None, None]
            return gram, otf_to_psf(self._cross_spectra.sum(0)[None], self._fft_shape, self._radius)
        y_otfs = _compute_shift_otfs(self._rotation_shifts.imag, fft.fftfreq(self._fft_shape[0]))
        x_otfs = _compute_shift_otfs(self._rotation_shifts.real, fft.rfftfreq(self._fft_shape[1]))
        shift_otfs = y_otfs[..., None] * x_otfs[..., None, :]
        gram_rows = [
            (shift_otfs[:, [rotation_index]].conj() * self._power_spectra[:, None] * shift_otfs).sum(0)
            for rotation_index in range(shift_otfs.shape[1])
        ]
        cross_spectra = (shift_otfs.conj() * self._cross_spectra[:, None]).sum(0)
        return np.array(gram_rows), otf_to_psf(cross_spectra, self._fft_shape, self._radius)


def _generate_cells(shape: Shape, cells_per_side: int) -> Iterator[tuple[complex, Region]]:
    """Yield each cell's center, as x + iy from the center of an image of `shape`, and its slices."""
    spans = (pairwise(np.linspace(0, size, cells_per_side + 1).astype(int).tolist()) for size in shape)
    for (top, bottom), (left, right) in product(*spans):
        center = to_centered_coordinates((left + right - 1) / 2, (top + bottom - 1) / 2, shape)
        yield complex(center), (slice(top, bottom), slice(left, right))


def _compute_correlations(
    sharp_gradients: FloatArray, residual: FloatArray, region: Region, radius: Shape
) -> tuple[FloatArray, FloatArray]:
    """Correlate a cell's sharp gradients with themselves up to twice `radius`, and with the residual up to `radius`."""
    gradients = sharp_gradients[:, *region]
    fft_shape = get_fast_fft_shape(
        *(max(size + 2 * lag, 4 * lag + 1) for size, lag in zip(gradients.shape[1:], radius, strict=True))
    )
    # An edge near the border of a cell is blurred into the neighboring cell, so the residual needs a margin.
    expanded_region = [
        slice(max(0, span.start - lag), span.stop + lag) for span, lag in zip(region, radius, strict=True)
    ]
    padding = [(span.start - expanded.start, 0) for span, expanded in zip(region, expanded_region, strict=True)]
    power_spectrum = np.square(np.abs(fft.rfft2(gradients, fft_shape))).sum(0)
    padded_gradients = np.pad(gradients, [(0, 0), *padding])
    residual = residual[:, *expanded_region]
    cross_spectra = fft.rfft2(padded_gradients, fft_shape).conj() * fft.rfft2(residual, fft_shape)
    return (
        otf_to_psf(power_spectrum, fft_shape, (2 * radius[0], 2 * radius[1])),
        otf_to_psf(cross_spectra.sum(0), fft_shape, radius),
    )


def _compute_shift_otfs(shifts: FloatArray, frequencies: FloatArray) -> ComplexArray:
    """Return the (..., F) complex64 1-D OTFs of `shifts` in pixels, interpolated linearly as in `splat_kernel`."""
    integer_part, fraction = np.floor(shifts)[..., None], (shifts % 1)[..., None]
    phase = -2j * np.pi * frequencies
    return (np.exp(phase * integer_part) * (1 - fraction + fraction * np.exp(phase))).astype(np.complex64)
