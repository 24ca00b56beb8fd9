"""The kernel estimator of Chakrabarti, Zickler and Freeman (CVPR 2010): one box blur for the whole image.

Log-likelihood ratios are per frequency. Arrays of them are (2, lengths, rows, columns): horizontal, then vertical.
"""

from typing import NamedTuple

import cv2
import numpy as np

from blurseg.baselines.chakrabarti_likelihood import WINDOW_LENGTH_PIXELS, BlurLikelihood
from blurseg.blur.kernel_field import KernelField
from blurseg.blur.kernels import composite_kernel
from blurseg.estimators import KernelEstimator
from blurseg.imaging.arrays import FloatArray, RGBImage, downscale_image, get_equivalent_side, get_shape, to_grayscale
from blurseg.segmentation.settings import validate_setting

INPUT_SIDE_PIXELS = 520
FINE_BLUR_LENGTHS = (5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17.5, 19, 21, 23, 25)
COARSE_BLUR_LENGTHS = (5, 8, 11, 13, 15, 18, 21)
DEFOCUS_SIGMAS = (0.7, 1.3, 2.4)
"""The hypotheses of defocus besides `lens_sigma`, in pixels."""

_SMOOTHING_SIGMA_CELLS = 1.2

# The test against defocus.
_MIN_SHARP_FRACTION = 0.02
"""An image with less of it sharp is shaken or defocused as a whole."""
_MIN_DECISIVE_LOG_RATIO = 0.07
_PEAK_QUANTILE, _RELATIVE_THRESHOLD = 0.97, 0.25
_BORDER_CELLS, _MAX_BORDER_LOG_RATIO, _MAX_BLURRED_BORDER_FRACTION = 4, 0.03, 0.2
_SHARP_RATIO_WEIGHT, _SHARP_RATIO_RANGE = 0.25, (-1, 0.5)

# The test against no blur.
_MAX_BLURRED_FRACTION = 0.5
"""The background is assumed sharp, so a kernel that is favored in more of the image is not the object's."""
_FULL_CONFIDENCE_LOG_RATIO = 0.5


class _BlurCue(NamedTuple):
    """A kernel's `length` and `angle`, and (rows, columns) `values`: 1 is certainly that kernel, -1 certainly not."""

    length: float
    angle: float
    values: FloatArray


class FourierEstimator(KernelEstimator):
    """Labels each cell as sharp or as blurred by the one horizontal or vertical kernel that best explains the image.

    Args:
        noise_sigma: The standard deviation of the sensor noise, for intensities in [0, 1].
        lens_sigma: The standard deviation in pixels of the lens blur, which affects sharp regions too.
        min_log_ratio: Subtracted from a kernel's log-likelihood ratio per frequency against no blur.
    """

    def __init__(self, noise_sigma: float = 0.003, lens_sigma: float = 0.35, min_log_ratio: float = 0.02) -> None:
        self.noise_sigma, self.lens_sigma, self.min_log_ratio = noise_sigma, lens_sigma, min_log_ratio
        validate_setting(self, "noise_sigma", maximum=1, exclude_minimum=True)
        validate_setting(self, "lens_sigma", exclude_minimum=True)
        validate_setting(self, "min_log_ratio")
        # A Hann window resolves the zeros of a blur. A rectangular one fills them, and so tolerates inexact kernels.
        hann, rectangular = np.hanning(WINDOW_LENGTH_PIXELS + 2)[1:-1], np.ones(WINDOW_LENGTH_PIXELS)
        fine_boxes = [composite_kernel(length, 0)[0] for length in (1, *FINE_BLUR_LENGTHS)]
        coarse_boxes = [np.full(length, 1 / length) for length in (1, *COARSE_BLUR_LENGTHS)]
        self._fine = BlurLikelihood(hann, fine_boxes, (lens_sigma, *DEFOCUS_SIGMAS), noise_sigma)
        self._coarse = BlurLikelihood(rectangular, coarse_boxes, (lens_sigma,), noise_sigma)

    def estimate(self, image: RGBImage) -> KernelField:
        luma = to_grayscale(downscale_image(image, INPUT_SIDE_PIXELS)) / 255
        cue = self._select_kernel_against_defocus(luma) or self._select_kernel_against_sharp(luma)
        scale = get_equivalent_side(get_shape(image)) / get_equivalent_side(get_shape(luma))
        return KernelField(
            length=np.where(cue.values > 0, cue.length * scale, 0),
            angle=cue.angle,
            sigma=0,
            confidence=np.minimum(np.abs(cue.values), 1),
        )

    def _select_kernel_against_defocus(self, luma: FloatArray) -> _BlurCue | None:
        """Return the kernel that explains a region better than any defocus does, or None if the assumptions fail."""
        static, blurred = np.split(self._fine.evaluate_by_search(luma), [1], axis=1)
        isotropic = static.sum((0, 1))
        if (_smooth_ratios(isotropic[0] - isotropic[1:].max(0)) > 0).mean() < _MIN_SHARP_FRACTION:
            return None
        # Both directions share the defocus, so a spectrum that is narrow in both is no evidence of motion.
        ratios = _smooth_ratios((blurred + static[::-1]).max(2) - isotropic.max(0))
        direction, index = _find_best_kernel(np.maximum(ratios - _MIN_DECISIVE_LOG_RATIO, 0).sum((2, 3)))
        ratio = ratios[direction, index]

        is_border = np.ones(ratio.shape, bool)
        is_border[_BORDER_CELLS:-_BORDER_CELLS, _BORDER_CELLS:-_BORDER_CELLS] = False
        is_background_sharp = (ratio[is_border] > _MAX_BORDER_LOG_RATIO).mean() < _MAX_BLURRED_BORDER_FRACTION
        if not is_background_sharp or np.quantile(ratio, _PEAK_QUANTILE) <= _MIN_DECISIVE_LOG_RATIO:
            return None
        # Under noise, a smooth part of the object is indistinguishable from defocus, but not from sharp texture.
        sharp_ratio = _smooth_ratios(blurred[direction, index, 0] - static[direction, 0, 0]) - self.min_log_ratio
        ratio = ratio + _SHARP_RATIO_WEIGHT * sharp_ratio.clip(*_SHARP_RATIO_RANGE)
        peak = max(float(np.quantile(ratio, _PEAK_QUANTILE)), _MIN_DECISIVE_LOG_RATIO)
        return _BlurCue(FINE_BLUR_LENGTHS[index], 90 * direction, ratio / peak - _RELATIVE_THRESHOLD)

    def _select_kernel_against_sharp(self, luma: FloatArray) -> _BlurCue:
        """Return the best kernel if the only alternative is no blur."""
        static, blurred = np.split(self._coarse.evaluate_by_iteration(luma)[:, :, 0], [1], axis=1)
        ratios = _smooth_ratios(blurred - static)
        # Defocus raises the ratio in both directions, and motion blur in only one.
        ratios = ratios - np.maximum(ratios[::-1], 0) / 2 - self.min_log_ratio
        is_plausible = (ratios > 0).mean((2, 3)) <= _MAX_BLURRED_FRACTION
        scores = np.where(is_plausible, np.maximum(ratios, 0).sum((2, 3)), 0)
        direction, index = _find_best_kernel(scores)
        ratio = ratios[direction, index] if scores.any() else -np.abs(ratios[direction, index])
        return _BlurCue(COARSE_BLUR_LENGTHS[index], 90 * direction, ratio / _FULL_CONFIDENCE_LOG_RATIO)


def _find_best_kernel(scores: FloatArray) -> tuple[int, int]:
    """Return the direction index and the length index of the largest of the (2, lengths) `scores`."""
    return divmod(int(scores.argmax()), scores.shape[1])


def _smooth_ratios(ratios: FloatArray) -> FloatArray:
    """Smooth (..., rows, columns) `ratios` over neighboring cells."""
    planes = ratios.reshape(-1, *ratios.shape[-2:])
    return np.reshape([cv2.GaussianBlur(plane, (0, 0), _SMOOTHING_SIGMA_CELLS) for plane in planes], ratios.shape)
