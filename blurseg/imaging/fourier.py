"""Optical transfer functions (OTFs) and finite differences on the last two axes, with periodic boundaries."""

import numpy as np
from scipy import fft

from blurseg.imaging.arrays import ComplexArray, FloatArray, IntArray, Shape


def get_fast_fft_shape(height: int, width: int) -> Shape:
    """Return the smallest shape of at least (`height`, `width`) that has a fast real FFT."""
    return fft.next_fast_len(height, real=True), fft.next_fast_len(width, real=True)


def psf_to_otf(kernels: FloatArray, shape: Shape) -> ComplexArray:
    """Return the complex64 OTFs, in `rfft2` layout for an image of `shape`, of (..., h, w) `kernels` of odd sides."""
    height, width = kernels.shape[-2:]
    padded = np.zeros((*kernels.shape[:-2], *shape), np.float32)
    row_indices, column_indices = _get_wrapped_indices((height // 2, width // 2), shape)
    padded[..., row_indices, column_indices] = kernels
    return fft.rfft2(padded)


def otf_to_psf(otfs: ComplexArray | FloatArray, shape: Shape, radius: Shape) -> FloatArray:
    """Invert `psf_to_otf`, and crop the kernels to (..., 2 * radius[0] + 1, 2 * radius[1] + 1)."""
    return fft.irfft2(otfs, shape)[..., *_get_wrapped_indices(radius, shape)]


def compute_gradients(images: FloatArray) -> FloatArray:
    """Return the (2, ..., H, W) periodic forward differences of (..., H, W) `images`: along y, then along x."""
    gradients = np.empty((2, *images.shape), images.dtype)
    for difference, image in ((gradients[0], images), (gradients[1].swapaxes(-1, -2), images.swapaxes(-1, -2))):
        np.subtract(image[..., 1:, :], image[..., :-1, :], out=difference[..., :-1, :])
        difference[..., -1, :] = image[..., 0, :] - image[..., -1, :]
    return gradients


def compute_interior_gradients(images: FloatArray) -> FloatArray:
    """Return `compute_gradients(images)` with the differences across the periodic boundary set to 0."""
    gradients = compute_gradients(images)
    gradients[0, ..., -1, :] = 0
    gradients[1, ..., -1] = 0
    return gradients


def apply_gradient_adjoint(gradients: FloatArray) -> FloatArray:
    """Apply the adjoint of `compute_gradients`, which is minus the divergence: (2, ..., H, W) to (..., H, W)."""
    result = -(gradients[0] + gradients[1])
    for image, difference in ((result, gradients[0]), (result.swapaxes(-1, -2), gradients[1].swapaxes(-1, -2))):
        image[..., 1:, :] += difference[..., :-1, :]
        image[..., 0, :] += difference[..., -1, :]
    return result


def get_laplacian_otf(shape: Shape) -> FloatArray:
    """Return the float32 OTF of the negative Laplacian, `apply_gradient_adjoint(compute_gradients(image))`."""
    y_frequencies, x_frequencies = fft.fftfreq(shape[0])[:, None], fft.rfftfreq(shape[1])
    return (4 - 2 * np.cos(2 * np.pi * y_frequencies) - 2 * np.cos(2 * np.pi * x_frequencies)).astype(np.float32)


def _get_wrapped_indices(radius: Shape, shape: Shape) -> tuple[IntArray, ...]:
    """Return the open mesh of the offsets from -`radius` to `radius`, modulo `shape`."""
    row_indices = np.arange(-radius[0], radius[0] + 1) % shape[0]
    column_indices = np.arange(-radius[1], radius[1] + 1) % shape[1]
    return np.ix_(row_indices, column_indices)
