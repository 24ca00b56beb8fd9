"""The local Fourier blur likelihood of Chakrabarti, Zickler and Freeman (CVPR 2010).

The gradients of a sharp image are locally white, with unknown variance; a box blur puts known zeros in their spectrum.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy import fft

from blurseg.imaging.arrays import Array, FloatArray, get_cell_centers, get_shape

STRIDE_PIXELS = 8
WINDOW_LENGTH_PIXELS, WINDOW_WIDTH_PIXELS = 41, 15

_FREQUENCY_INDICES = np.arange(1, WINDOW_LENGTH_PIXELS // 2 + 1)
_GRADIENT_VARIANCES = np.geomspace(1e-7, 0.1, 36)
_GAUSSIAN_KERNEL_PIXELS = 17
_VARIANCE_ITERATION_COUNT = 4


class BlurLikelihood:
    """The likelihood of each 1-D kernel of `boxes`, convolved with each Gaussian of `sigmas` pixels.

    Args:
        window: The (`WINDOW_LENGTH_PIXELS`,) weights of the local Fourier transform.
        noise_sigma: The standard deviation of the sensor noise, for intensities in [0, 1].
    """

    def __init__(self, window: Array, boxes: Sequence[Array], sigmas: Sequence[float], noise_sigma: float) -> None:
        self._window = (window / np.linalg.norm(window)).astype(np.float32)
        phases = np.outer(_FREQUENCY_INDICES, np.arange(WINDOW_LENGTH_PIXELS)) / WINDOW_LENGTH_PIXELS
        self._sinusoids = self._window * np.exp(2j * np.pi * phases)
        gaussians = [cv2.getGaussianKernel(_GAUSSIAN_KERNEL_PIXELS, sigma).ravel() for sigma in sigmas]
        gains = np.array([[self._compute_power_gains(np.convolve(box, lens)) for lens in gaussians] for box in boxes])
        noise_power = noise_sigma**2 * self._compute_power_gains(np.array([1, -1]))
        self._gains, self._noise_power = gains.astype(np.float32), noise_power.astype(np.float32)
        # (lengths, gradient variances, sigmas, frequencies). The log-likelihood is affine in the power spectrum.
        variance = _GRADIENT_VARIANCES[:, None, None] * gains[:, None] + noise_power
        coefficients = np.concatenate([1 / variance, np.log(variance).sum(-1, keepdims=True)], axis=-1)
        self._coefficients = (-coefficients / len(_FREQUENCY_INDICES)).astype(np.float32)

    def evaluate_by_search(self, luma: FloatArray) -> FloatArray:
        """Return the (2, lengths, sigmas, rows, columns) log-likelihoods of horizontal and of vertical blur.

        They are means over the frequencies, at the best of `_GRADIENT_VARIANCES`. `luma` is (H, W) in [0, 1].
        """
        spectra = self._compute_both_spectra(luma)
        return np.array(
            [[np.tensordot(table, power, (-1, -1)).max(0) for table in self._coefficients] for power in spectra]
        )

    def evaluate_by_iteration(self, luma: FloatArray) -> FloatArray:
        """As `evaluate_by_search`, with the gradient variance from a few fixed-point updates of its moment estimate.

        This is slower per kernel, but gives better masks for kernels that only approximate a real blur.
        """
        spectra = [power[..., :-1].copy() for power in self._compute_both_spectra(luma)]
        return np.array(
            [[[self._fit_variance(power, gains) for gains in row] for row in self._gains] for power in spectra]
        )

    def _fit_variance(self, power: FloatArray, gains: FloatArray) -> FloatArray:
        """Return the mean log-likelihood of (rows, columns, frequencies) `power` under one kernel's `gains`."""
        gradient_variance = power.sum(-1, keepdims=True) / gains.sum()
        for _ in range(_VARIANCE_ITERATION_COUNT):
            weights = gains / (gradient_variance * gains + self._noise_power) ** 2
            estimate = np.einsum("ijk,ijk->ij", weights, power - self._noise_power) / (weights @ gains)
            gradient_variance = np.maximum(1e-8, estimate)[..., None]
        variance = gradient_variance * gains + self._noise_power
        return -np.mean(np.log(variance) + power / variance, axis=-1)

    def _compute_both_spectra(self, luma: FloatArray) -> tuple[FloatArray, FloatArray]:
        return self._compute_local_spectra(luma), self._compute_local_spectra(luma.T).swapaxes(0, 1).copy()

    def _compute_local_spectra(self, luma: FloatArray) -> FloatArray:
        """Return the (rows, columns, frequencies + 1) power spectra of the horizontal gradient, each followed by 1."""
        grid = max(1, luma.shape[0] // STRIDE_PIXELS), max(1, luma.shape[1] // STRIDE_PIXELS)
        columns, rows = (np.rint(centers).astype(int).ravel() for centers in get_cell_centers(grid, get_shape(luma)))
        radius = WINDOW_LENGTH_PIXELS // 2
        gradient = np.pad(np.diff(luma), [(0, 0), (radius, radius + 1)], "symmetric")
        windows = np.lib.stride_tricks.sliding_window_view(gradient, WINDOW_LENGTH_PIXELS, axis=1)[:, columns]
        power = np.abs(fft.rfft(windows * self._window)[..., 1:]) ** 2
        power = cv2.blur(power.reshape(len(power), -1), (1, WINDOW_WIDTH_PIXELS))[rows].reshape(*grid, -1)
        return np.dstack([power, np.ones(grid, np.float32)])

    def _compute_power_gains(self, kernel: Array) -> FloatArray:
        """Return the power in each windowed sinusoid of unit white noise that is filtered by the 1-D `kernel`."""
        return np.array([np.sum(np.abs(np.convolve(sinusoid, kernel)) ** 2) for sinusoid in self._sinusoids])
