"""Predicts the salient edges of the latent image, as under an L0 penalty on gradients (Xu, Zheng and Jia, CVPR 2013).

An exact deconvolution is consistent with any kernel, so it cannot correct one; step edges that are sharper than the
data require can. The threshold is a quantile of the gradient magnitudes, so one setting suits any contrast and any
blur length.
"""

import numpy as np
from scipy import fft

from blurseg.imaging.arrays import ComplexArray, FloatArray, Shape
from blurseg.imaging.fourier import apply_gradient_adjoint, compute_gradients, get_laplacian_otf

SPLITTING_SCHEDULE = ((0.8, 0.3), (1.7, 0.47), (5.5, 0.7), (18, 1))
"""For each iteration, the multiples of `initial_penalty` and of `edge_fraction`."""
_QUANTILE_STRIDE = 3


def predict_sharp_edges(
    spectra: ComplexArray, otfs: ComplexArray, shape: Shape, initial_penalty: float, edge_fraction: float
) -> FloatArray:
    """Return the (2, P, H, W) float32 sparse gradients of P latent images, by half-quadratic splitting.

    It alternates between the latent image x that minimizes |k * x - y|^2 + penalty_parameter |grad x - g|^2, and the
    auxiliary gradients g, which are grad x after a hard threshold. The penalty and the support of g both grow.

    Args:
        spectra: The `rfft2` of the blurred images, which are periodic and have `shape`.
        otfs: The current estimate of each one's blur.
        initial_penalty: The first penalty parameter, relative to the squared residual.
        edge_fraction: The fraction of the pixels with a non-zero gradient.
    """
    laplacian_otf, otf_power = get_laplacian_otf(shape), np.square(np.abs(otfs))
    data_term = otfs.conj() * spectra
    edges = None
    for penalty_factor, fraction_factor in SPLITTING_SCHEDULE:
        penalty = np.float32(initial_penalty * penalty_factor)
        numerator = data_term if edges is None else data_term + penalty * fft.rfft2(apply_gradient_adjoint(edges))
        # A complex array is multiplied by a real one several times as fast as it is divided.
        edges = compute_gradients(fft.irfft2(numerator * (1 / (otf_power + penalty * laplacian_otf)), shape))
        energies = np.einsum("d...,d...->...", edges, edges)
        samples = energies[:, ::_QUANTILE_STRIDE, ::_QUANTILE_STRIDE].reshape(len(energies), -1)
        rank = int((1 - edge_fraction * fraction_factor) * (samples.shape[1] - 1))
        edges *= energies > np.partition(samples, rank)[:, rank, None, None]
    assert edges is not None
    return edges
