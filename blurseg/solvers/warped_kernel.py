"""Updates a `WarpedKernel` so that it blurs the predicted sharp edges of some patches into their observed gradients.

Within a patch the blur is one convolution, so the squared error is a quadratic form in the patch's kernel, given by
an autocorrelation and a cross-correlation. The warp takes one Gauss-Newton step on the sum of these forms. The kernel
is then solved for by FISTA (accelerated projected gradient descent), on the probability simplex. The fixed sum acts as
an L1 penalty: with non-negativity alone, rectified noise surrounds the trajectory.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import fft, sparse

from blurseg.blur.kernels import get_kernel_offsets
from blurseg.blur.warped_kernel import COEFFICIENT_COUNT, FEATURE_COUNT, PERSPECTIVE, WarpedKernel
from blurseg.imaging.arrays import ComplexArray, FloatArray, Mask, Shape
from blurseg.imaging.fourier import get_fast_fft_shape, otf_to_psf, psf_to_otf
from blurseg.solvers.fista import minimize_weights

FISTA_ITERATIONS = 10
STEP_DAMPING = 0.02
"""The weight of the squared change of a patch's kernel, relative to the mean power of its edges."""
WARP_STEP_FACTOR = 2.5
"""The predicted edges are biased towards the previous warp, so the Gauss-Newton step is too short by about this."""
WARP_PRIOR_WEIGHT, WARP_DAMPING_WEIGHT = 0.0015, 0.0045
"""The weights of the prior and of the squared step, relative to the curvature for stretching the kernels."""
MAX_PERSPECTIVE = 1.5
"""The perspective coefficient of an 18 mm lens."""
_MIN_LAG_PIXELS = 4


class PatchSpectra(NamedTuple):
    """The data of P patches, as `rfft2` spectra of `shape`, already weighted.

    Attributes:
        power: The power of the predicted sharp gradients.
        cross: Their cross-spectrum with the residual: the observed gradients minus the reblurred prediction.
        centers: The (P,) positions x + iy, in pixels from the image center.
    """

    power: FloatArray
    cross: ComplexArray
    shape: Shape
    centers: ComplexArray


class WarpPrior(NamedTuple):
    """A Gaussian prior on `WarpedKernel.coefficients`."""

    means: FloatArray
    standard_deviations: FloatArray


def render_otfs(blur: WarpedKernel, centers: ComplexArray, shape: Shape) -> ComplexArray:
    """Return the OTFs of `blur` at (P,) `centers`, in `rfft2` layout for `shape`."""
    is_used = blur.kernel > 0
    displacements = blur.compute_displacements(centers, get_kernel_offsets(blur.kernel)[is_used])
    return _apply_splat(_build_splat_matrix(displacements, shape), blur.kernel[is_used], shape)


def update_warped_kernel(
    blur: WarpedKernel,
    spectra: PatchSpectra,
    candidates: Mask,
    prior: WarpPrior | None,
    ridge_weight: float,
    on_simplex: bool,
) -> WarpedKernel:
    """Return the improved `blur`, which produced `spectra`.

    Args:
        candidates: The entries of the kernel that may be non-zero. They include those that are.
        prior: With None, the warp is kept.
        ridge_weight: The weight of the kernel's squared norm, relative to the edges' energy. It spreads the kernel.
        on_simplex: If False, the entries are only non-negative and then normalized, which does not shrink faint ones.
    """
    offsets, weights = get_kernel_offsets(blur.kernel)[candidates], blur.kernel[candidates]
    displacements = blur.compute_displacements(spectra.centers, offsets)
    y_radius, x_radius = (
        min(int(abs(values).max()) + 2, (size - 1) // 2)
        for values, size in zip((displacements.imag, displacements.real), spectra.shape, strict=True)
    )
    # The forms are moved to a smaller Fourier domain. Truncating the autocorrelation changes the step, not its limit.
    y_lag, x_lag = (min(radius, radius // 2 + _MIN_LAG_PIXELS) for radius in (y_radius, x_radius))
    shape = get_fast_fft_shape(2 * y_radius + y_lag + 1, 2 * x_radius + x_lag + 1)
    autocorrelations = otf_to_psf(spectra.power, spectra.shape, (y_lag, x_lag))
    energies = autocorrelations[:, y_lag, x_lag, None, None]
    power = np.maximum(psf_to_otf(autocorrelations, shape).real, 0) + np.float32(STEP_DAMPING) * energies
    cross = psf_to_otf(otf_to_psf(spectra.cross, spectra.shape, (y_radius, x_radius)), shape)

    splat = _build_splat_matrix(displacements, shape)
    target = cross + power * _apply_splat(splat, weights, shape)
    if prior is not None:
        blur = _update_warp(blur, offsets, weights, splat, PatchSpectra(power, cross, shape, spectra.centers), prior)
        splat = _build_splat_matrix(blur.compute_displacements(spectra.centers, offsets), shape)
    kernel = np.zeros_like(blur.kernel)
    kernel[candidates] = _solve_weights(
        splat, weights, power, target, shape, ridge_weight * float(energies.sum()), on_simplex
    )
    return replace(blur, kernel=kernel / kernel.sum()) if kernel.any() else blur


def _update_warp(
    blur: WarpedKernel,
    offsets: ComplexArray,
    weights: FloatArray,
    splat: sparse.csc_array,
    spectra: PatchSpectra,
    prior: WarpPrior,
) -> WarpedKernel:
    """Take one Gauss-Newton step. `splat` maps the `weights` of the poses at `offsets` to the patches' kernels."""
    shape, patch_count = spectra.shape, len(spectra.centers)
    moments = np.stack([_apply_splat(splat, weights * feature, shape) for feature in blur.compute_features(offsets)], 1)
    # Moving the poses by a feature changes a kernel by minus the derivative of that feature's weighted kernel.
    y_frequencies, x_frequencies = fft.fftfreq(shape[0])[:, None], fft.rfftfreq(shape[1])
    derivatives = [(-1j * np.sin(2 * np.pi * values)).astype(np.complex64) for values in (x_frequencies, y_frequencies)]
    jacobians = np.concatenate([moments * derivative for derivative in derivatives], 1)
    multiplicities = np.where(x_frequencies % 0.5 == 0, 1, 2).astype(np.float32)  # `rfft2` omits the conjugate half
    adjoints = (jacobians.conj() * multiplicities).reshape(patch_count, jacobians.shape[1], -1)
    hessians = (adjoints @ (jacobians * spectra.power[:, None]).reshape(adjoints.shape).mT).real
    gradients = (adjoints @ spectra.cross.reshape(patch_count, -1, 1)).real

    basis = blur.get_warp_basis(spectra.centers)
    design = np.concatenate([basis.real, basis.imag], 1) * prior.standard_deviations
    hessian, gradient = (design.mT @ hessians @ design).sum(0), (design.mT @ gradients).sum(0)[:, 0]
    # The errors are far from independent, so the residual's variance would not give the scale of the data.
    linear_terms = [0, 1, FEATURE_COUNT, FEATURE_COUNT + 1]
    scale = hessians[:, linear_terms, linear_terms].sum() / len(linear_terms) + 1e-12
    deviations = (blur.coefficients - prior.means) / prior.standard_deviations
    hessian += WARP_DAMPING_WEIGHT * scale * np.eye(COEFFICIENT_COUNT)
    step = np.linalg.solve(hessian, gradient - WARP_PRIOR_WEIGHT * scale * deviations)
    coefficients = blur.coefficients + WARP_STEP_FACTOR * step * prior.standard_deviations
    coefficients[PERSPECTIVE] = np.clip(coefficients[PERSPECTIVE], 0, MAX_PERSPECTIVE)
    return replace(blur, coefficients=coefficients)


def _solve_weights(
    splat: sparse.csc_array,
    initial: FloatArray,
    power: FloatArray,
    target: ComplexArray,
    shape: Shape,
    ridge: float,
    on_simplex: bool,
) -> FloatArray:
    """Minimize the sum over the patches of `k * power * k / 2 - k * target`, where k is `splat @ weights`."""
    adjoint = splat.T
    step_size = float(1 / (power.sum(0).max() + ridge + np.float32(1e-6)))

    def compute_gradient(weights: FloatArray) -> FloatArray:
        kernel_gradients = fft.irfft2(power * _apply_splat(splat, weights, shape) - target, shape)
        return adjoint @ kernel_gradients.ravel() + ridge * weights

    return minimize_weights(compute_gradient, initial, step_size, FISTA_ITERATIONS, on_simplex)


def _build_splat_matrix(displacements: ComplexArray, shape: Shape) -> sparse.csc_array:
    """Return the matrix that splats N weights bilinearly at (P, N) `displacements`, into P periodic kernels."""
    patch_count, pose_count = displacements.shape
    y, x = displacements.imag.T[..., None, None], displacements.real.T[..., None, None]
    rows, columns = np.floor(y) + np.array([[0], [1]]), np.floor(x) + np.array([0, 1])
    values = ((1 - abs(y - rows)) * (1 - abs(x - columns))).astype(np.float32)
    patch_starts = shape[0] * shape[1] * np.arange(patch_count)[:, None, None]
    indices = patch_starts + rows.astype(int) % shape[0] * shape[1] + columns.astype(int) % shape[1]
    column_starts = np.arange(pose_count + 1) * 4 * patch_count
    return sparse.csc_array(
        (values.ravel(), indices.ravel(), column_starts), (patch_count * shape[0] * shape[1], pose_count)
    )


def _apply_splat(splat: sparse.csc_array, weights: FloatArray, shape: Shape) -> ComplexArray:
    return fft.rfft2((splat @ weights.astype(np.float32)).reshape(-1, *shape))
