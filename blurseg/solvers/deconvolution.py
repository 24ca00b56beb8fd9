"""Non-blind deconvolution with a sparse gradient prior, by the alternating direction method of multipliers (ADMM).

For the observed image y, the convolution K and the gradient operator D, it solves

    minimize  huber(u - y) + sparsity * prior(v) + l2_weight / 2 * |D x|^2   subject to  u = K x,  v = D x

in scaled form, with over-relaxation. `deconvolve_tile` names the variables:

                  primal     split variable    scaled dual variable    penalty parameter
    x             `primal`
    u = K x                  `data_split`      `data_dual`             `_DATA_PENALTY`
    v = D x                  `gradient_split`  `gradient_dual`         `gradient_penalty`

Splitting the data term (Almeida and Figueiredo, TIP 2013) gives each pixel its own loss: pixels beyond the border
are unobserved and cause no ringing, a saturated pixel is only a lower bound, and an outlier has bounded influence.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from blurseg.blur.camera_motion import CameraMotion
from blurseg.imaging.arrays import FloatArray
from blurseg.imaging.crops import Box
from blurseg.imaging.fourier import apply_gradient_adjoint, compute_gradients, get_laplacian_otf, psf_to_otf
from blurseg.solvers.tiling import PaddedTile, process_tiles

_DATA_PENALTY = 0.3
_GRADIENT_PENALTY_PER_SPARSITY = 30
_OVER_RELAXATION = 1.6
"""This about halves the number of iterations that ADMM needs."""


@dataclass(frozen=True)
class DeconvolutionConfig:
    """The parameters of the objective and of the solver, for intensities in [0, 1].

    Attributes:
        sparsity: The weight of the gradient prior, relative to half the squared residual.
        edge_threshold: The prior is linear in the gradient magnitude up to about this value, and grows as its square
            root beyond.
        l2_weight: The weight of the squared gradients, which models an error in the kernel.
        outlier_threshold: The residual beyond which the data loss is linear instead of quadratic.
        iterations: The number of ADMM iterations, at least 1.
    """

    sparsity: float
    edge_threshold: float = 0.3
    l2_weight: float = 0.0
    outlier_threshold: float = 0.02
    iterations: int = 12


def deconvolve(
    image: FloatArray, motion: CameraMotion, config: DeconvolutionConfig, coarseness: float = 1
) -> FloatArray:
    """Deconvolve an (H, W, C) `image` by `motion`, treating no pixel as saturated. The result is not clipped.

    See `process_tiles` for `coarseness`.
    """

    def solve_tile(box: Box, kernel: FloatArray) -> FloatArray:
        restored, _ = deconvolve_tile(image[box.slices], kernel, config)
        return restored

    return process_tiles(solve_tile, motion, np.zeros_like(image), coarseness)


def deconvolve_tile(
    tile: FloatArray, kernel: FloatArray, config: DeconvolutionConfig, saturation_level: float = np.inf
) -> tuple[FloatArray, FloatArray]:
    """Deconvolve an (H, W, C) `tile` by one `kernel`. Values of `saturation_level` or more are lower bounds.

    Returns:
        The restored tile and its convolution with `kernel`, both (H, W, C) float32 and not clipped.
    """
    padded = PaddedTile(tile, kernel)
    observed, otf = padded.planes, psf_to_otf(kernel, padded.shape)
    gradient_penalty = _GRADIENT_PENALTY_PER_SPARSITY * config.sparsity + config.l2_weight
    shrinkage_threshold = config.sparsity / gradient_penalty
    # The normal equations of the primal update are diagonal in the Fourier domain.
    inverse_normal_operator = 1 / (
        _DATA_PENALTY * np.abs(otf) ** 2 + (gradient_penalty + config.l2_weight) * get_laplacian_otf(padded.shape)
    )
    data_filter = _DATA_PENALTY * otf.conj() * inverse_normal_operator
    gradient_filter = gradient_penalty * inverse_normal_operator
    # Bounds on the data update: both are 0 in the unobserved margin, and a saturated pixel cannot lower the estimate.
    min_dual = np.zeros_like(observed)
    min_dual[padded.interior] = -config.outlier_threshold / _DATA_PENALTY
    max_dual = -min_dual * (observed < saturation_level)

    data_split: FloatArray = observed
    gradient_split = compute_gradients(observed)
    data_dual, gradient_dual = np.zeros_like(data_split), np.zeros_like(gradient_split)
    for iteration in range(config.iterations):
        # Primal update, on (C, H, W) float32 arrays.
        primal_spectrum = fft.rfft2(data_split - data_dual)
        primal_spectrum *= data_filter
        primal_spectrum += gradient_filter * fft.rfft2(apply_gradient_adjoint(gradient_split - gradient_dual))
        primal = fft.irfft2(primal_spectrum, padded.shape)
        reblurred = fft.irfft2(otf * primal_spectrum, padded.shape)
        if iteration == config.iterations - 1:
            break

        # Each split variable is a proximal operator of `relaxed`, and its new dual is what that operator subtracts.
        relaxed = _apply_over_relaxation(reblurred, data_split, data_dual)
        np.subtract(relaxed, observed, out=data_dual)
        data_dual *= 1 / (1 + _DATA_PENALTY)
        np.maximum(np.minimum(data_dual, max_dual, out=data_dual), min_dual, out=data_dual)
        data_split = np.subtract(relaxed, data_dual, out=relaxed)

        relaxed = _apply_over_relaxation(compute_gradients(primal), gradient_split, gradient_dual)
        # Group shrinkage: the channels share one gradient magnitude, so an edge is in all of them or in none.
        magnitude = np.sqrt(np.einsum("dchw,dchw->hw", relaxed, relaxed) / len(observed)) + 1e-9
        shrinkage = np.minimum(shrinkage_threshold / (magnitude * np.sqrt(1 + magnitude / config.edge_threshold)), 1)
        np.multiply(relaxed, shrinkage, out=gradient_dual)
        gradient_split = np.subtract(relaxed, gradient_dual, out=relaxed)
    return padded.crop(primal), padded.crop(reblurred)


def _apply_over_relaxation(estimate: FloatArray, split: FloatArray, dual: FloatArray) -> FloatArray:
    """Return `split + _OVER_RELAXATION * (estimate - split) + dual`, computed in place in `estimate`."""
    estimate -= split
    estimate *= _OVER_RELAXATION
    estimate += split
    estimate += dual
    return estimate
