"""Measures the motion blur of one region from its cepstrum, independently of the kernel estimator.

A blur multiplies the spectrum by its transfer function, so it adds its own cepstrum to the scene's. That of a line
kernel is a positive ridge along the blur vector, which ends in a negative peak at the blur vector itself. Scores are in
robust standard deviations of the cepstrum, and lengths in pixels of the given image.
"""

import cv2
import numpy as np

from blurseg.imaging.arrays import ComplexArray, FloatArray, Mask, RGBImage, to_grayscale

MIN_LENGTH_PIXELS, MAX_LENGTH_PIXELS = 2.5, 48
MIN_REGION_AREA_PIXELS = 32 * 32

_MAX_LAG_PIXELS = MAX_LENGTH_PIXELS + 2
_LAGS = np.arange(-_MAX_LAG_PIXELS, _MAX_LAG_PIXELS + 1)

_WINDOW_SIGMA_PIXELS, _BACKGROUND_MARGIN_PIXELS = 3, 3
_CONTRAST_WINDOW_PIXELS, _RELATIVE_CONTRAST_FLOOR = 21, 0.3
_RELATIVE_LIFTER_SIGMA, _LIFTER_SIGMA_RANGE_PIXELS = 0.7, (3, 10)
"""Lags well below the expected length hold the spectral envelope of the scene and of defocus, and are attenuated."""
_SMOOTHING_SIGMA_PIXELS = 0.85
"""Attenuates the high frequencies, at which a blurred region has only noise."""
_RIDGE_FRACTIONS, _RIDGE_WEIGHT = (0.3, 0.45, 0.6, 0.75), 1.5
_MAD_TO_SIGMA = 1.4826
_MIN_CEPSTRUM_SIGMA = 1e-5
"""Above the rounding error, which is all that the cepstrum of a uniform region holds."""
_EPSILON = 1e-12

# The prior of a refinement: the factor that corrects an estimator's blur vector, which is more often short than long.
_MEAN_LOG_FACTOR, _LOG_FACTOR_SIGMA, _ROTATION_SIGMA_RADIANS = 0.2, 0.35, 0.3
_LOG_FACTORS = np.linspace(-0.7, 1, 86)[:, None] + 1j * np.linspace(-0.75, 0.75, 61)
_LOG_PRIOR = (
    -(
        ((_LOG_FACTORS.real - _MEAN_LOG_FACTOR) / _LOG_FACTOR_SIGMA) ** 2
        + (_LOG_FACTORS.imag / _ROTATION_SIGMA_RADIANS) ** 2
    )
    / 2
)
_MIN_SIGNIFICANT_SCORE = 4
_MIN_PEAK_DEPTH = 2.5
"""A ridge without its peak gives no length: a longer streak or a straight edge has one too."""


def estimate_blur_correction(image: RGBImage, mask: Mask, initial: complex) -> complex:
    """Return the factor that scales and rotates `initial` to the region's blur vector; 1 if the cepstrum shows none."""
    if not MIN_LENGTH_PIXELS <= abs(initial) <= MAX_LENGTH_PIXELS or np.count_nonzero(mask) < MIN_REGION_AREA_PIXELS:
        return 1
    candidates = initial * np.exp(_LOG_FACTORS)
    cepstrum = compute_cepstrum(image, mask, abs(initial))
    is_valid = (np.abs(candidates) >= MIN_LENGTH_PIXELS) & (np.abs(candidates) <= MAX_LENGTH_PIXELS)
    is_valid &= _sample_lags(cepstrum, candidates) < -_MIN_PEAK_DEPTH
    posterior = np.where(is_valid, score_blur_vectors(cepstrum, candidates) + _LOG_PRIOR, 0)
    return complex(candidates.flat[posterior.argmax()]) / initial if posterior.max() > _MIN_SIGNIFICANT_SCORE else 1


def select_background(mask: Mask) -> Mask:
    """Return the pixels outside `mask`, without the margin into which the blur of its outline may reach."""
    side = 2 * _BACKGROUND_MARGIN_PIXELS + 1
    return cv2.dilate(mask.view(np.uint8), np.ones((side, side))) == 0


def score_blur_vectors(cepstrum: FloatArray, blur_vectors: ComplexArray) -> FloatArray:
    """Return the evidence in `cepstrum` for each of the 2-D `blur_vectors`."""
    ridge = np.mean([_sample_lags(cepstrum, blur_vectors * fraction) for fraction in _RIDGE_FRACTIONS], axis=0)
    return _RIDGE_WEIGHT * ridge - _sample_lags(cepstrum, blur_vectors)


def compute_cepstrum(image: RGBImage, mask: Mask, expected_length: float) -> FloatArray:
    """Return the square float32 cepstrum of (H, W, 3) `image` under the non-empty `mask`, with lag 0 at its center."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    box = slice(top, top + height), slice(left, left + width)
    window = cv2.GaussianBlur(
        mask[box].astype(np.float32), (0, 0), _WINDOW_SIGMA_PIXELS, borderType=cv2.BORDER_CONSTANT
    )
    window **= 2
    # Blur is a convolution in linear light. The Laplacian prewhitens, which limits the window's spectral leakage.
    detail = cv2.Laplacian(to_grayscale(image[box]) ** 2, -1)
    # Contrast normalization keeps one strong edge from dominating the spectrum.
    energy = np.abs(cv2.blur(cv2.GaussianBlur(detail, (0, 0), 1) ** 2, (_CONTRAST_WINDOW_PIXELS,) * 2))
    energy += _RELATIVE_CONTRAST_FLOOR * np.average(energy, weights=window) + _EPSILON

    padded = np.zeros([cv2.getOptimalDFTSize(max(side, len(_LAGS))) for side in (height, width)], np.float32)
    padded[:height, :width] = detail * window / np.sqrt(energy)
    log_power = np.log(np.abs(np.fft.rfft2(padded)) ** 2 + _EPSILON)
    cepstrum = np.fft.irfft2(log_power - log_power.mean(), padded.shape)[_LAGS[:, None], _LAGS]
    lifter_sigma = np.clip(_RELATIVE_LIFTER_SIGMA * expected_length, *_LIFTER_SIGMA_RANGE_PIXELS)
    cepstrum *= 1 - np.exp(-(_LAGS[:, None] ** 2 + _LAGS**2) / (2 * lifter_sigma**2))
    cepstrum = cv2.GaussianBlur(cepstrum, (0, 0), _SMOOTHING_SIGMA_PIXELS)
    # The cepstrum of a small region vanishes at long lags, which would lower the estimate of its noise.
    is_supported = np.abs(_LAGS) <= np.sqrt(np.count_nonzero(mask)) / 2
    median_deviation = np.median(np.abs(cepstrum[np.ix_(is_supported, is_supported)]))
    return cepstrum / np.float32(_MAD_TO_SIGMA * median_deviation + _MIN_CEPSTRUM_SIGMA)


def _sample_lags(cepstrum: FloatArray, lags: ComplexArray) -> FloatArray:
    lags = lags.astype(np.complex64)
    return cv2.remap(cepstrum, lags.real + _MAX_LAG_PIXELS, lags.imag + _MAX_LAG_PIXELS, cv2.INTER_CUBIC)
