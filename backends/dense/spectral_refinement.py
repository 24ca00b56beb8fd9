"""Refines the kernels of a uniformly shaken image against its power spectrum.

The network estimates each cell locally, and decodes a curved or non-uniform path as a wide kernel with a small angle
error. The spectrum of the whole image contains the kernel that all cells share, but identifies it only near a good
initial estimate.
"""

import cv2
import numpy as np
from numpy import fft
from numpy.lib.stride_tricks import sliding_window_view

from blurseg.blur.kernels import compute_mean_angle, make_blur_vector
from blurseg.imaging.arrays import ComplexArray, FloatArray, RGBImage, get_shape, to_grayscale
from blurseg.imaging.statistics import weighted_median

TILE_SIDE_PIXELS = 64
MIN_BLUR_LENGTH_PIXELS, MAX_KERNEL_EXTENT_PIXELS = 3, 40
"""The kernels that a tile's spectrum resolves. A kernel's extent is its length plus six sigmas."""
MIN_DIRECTION_COHERENCE = 0.5

# The search grid, as (K, 1) columns.
_LENGTH_FACTORS, _ROTATION_DEGREES, _SIGMA_FACTORS = (
    grid.reshape(-1, 1).astype(np.float32)
    for grid in np.meshgrid([0.85, 1, 1.15, 1.3], np.arange(-24, 25, 3), [0.4, 0.55, 0.7, 0.85, 1])
)

# Frequencies are in cycles per pixel.
_MIN_BAND_FREQUENCY, _MAX_BAND_FREQUENCY = 0.03, 0.35
_MAX_TEXTURE_FREQUENCY, _MIN_NOISE_FREQUENCY = 0.15, 0.4
_FREQUENCIES = (fft.rfftfreq(TILE_SIDE_PIXELS) + 1j * fft.fftfreq(TILE_SIDE_PIXELS)[:, None]).astype(np.complex64)
_RADIAL_FREQUENCIES = np.abs(_FREQUENCIES)
_IN_BAND = (_RADIAL_FREQUENCIES > _MIN_BAND_FREQUENCY) & (_RADIAL_FREQUENCIES < _MAX_BAND_FREQUENCY)


def fit_spectral_correction(
    image: RGBImage, blur_vector: ComplexArray, sigma: FloatArray, weights: FloatArray
) -> tuple[complex, float]:
    """Return the factors for `blur_vector` and `sigma`; both are 1 unless the blur is uniform and resolvable.

    `blur_vector`, `sigma` and `weights` share one grid, with lengths in pixels of `image`.
    """
    coherence = abs((weights * blur_vector**2 / (np.abs(blur_vector) ** 2 + 1)).sum()) / max(weights.sum(), 1e-6)
    if min(get_shape(image)) < 2 * TILE_SIDE_PIXELS or coherence < MIN_DIRECTION_COHERENCE:
        return 1, 1
    median_length, median_sigma = weighted_median(np.abs(blur_vector), weights), weighted_median(sigma, weights)
    if not MIN_BLUR_LENGTH_PIXELS < median_length < MAX_KERNEL_EXTENT_PIXELS - 6 * median_sigma:
        return 1, 1

    # The modulation transfer function (MTF) of each candidate: a sinc along its blur vector, times a Gaussian.
    initial_vector = complex(make_blur_vector(median_length, compute_mean_angle(blur_vector, weights)))
    vector_factors = _LENGTH_FACTORS * np.exp(1j * np.radians(_ROTATION_DEGREES))
    motion_cycles = (initial_vector * vector_factors * np.conj(_FREQUENCIES[_IN_BAND])).real
    defocus_cycles = median_sigma * _SIGMA_FACTORS * _RADIAL_FREQUENCIES[_IN_BAND]
    candidate_mtfs = np.abs(np.sinc(motion_cycles)) * np.exp(-2 * (np.pi * defocus_cycles) ** 2)
    best_index = np.argmax(candidate_mtfs @ _estimate_mtf(image) / np.linalg.norm(candidate_mtfs, axis=1))
    return complex(vector_factors[best_index, 0]), float(_SIGMA_FACTORS[best_index, 0])


def _estimate_mtf(image: RGBImage) -> FloatArray:
    """Return the blur's MTF within the band, up to scale, assuming that a sharp image's amplitude is 1 / frequency."""
    side, stride = TILE_SIDE_PIXELS, TILE_SIDE_PIXELS // 2
    # Prewhitening by the Laplacian limits the spectral leakage of low frequencies, and is divided out below.
    tiles = sliding_window_view(cv2.Laplacian(to_grayscale(image), -1), (side, side))[::stride, ::stride]
    window = np.outer(np.hanning(side), np.hanning(side)).astype(np.float32)
    log_power = np.log(np.abs(fft.rfft2(tiles * window)) ** 2 + 1e-3).reshape(-1, *_FREQUENCIES.shape)
    texture = log_power[:, _IN_BAND & (_RADIAL_FREQUENCIES < _MAX_TEXTURE_FREQUENCY)].mean(1)
    # Equivalent to `imaging.fourier.get_laplacian_otf`, whose module would import SciPy at every start.
    laplacian_otf = 4 * (np.sin(np.pi * _FREQUENCIES.real) ** 2 + np.sin(np.pi * _FREQUENCIES.imag) ** 2) + 1e-6
    power = np.exp(log_power[texture >= np.median(texture)].mean(0)) / laplacian_otf**2
    noise_power = np.median(power[_RADIAL_FREQUENCIES > _MIN_NOISE_FREQUENCY])
    return (np.sqrt(np.maximum(power - noise_power, 0)) * _RADIAL_FREQUENCIES)[_IN_BAND]
