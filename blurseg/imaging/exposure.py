"""Amplifies underexposed pixels, whose edges are otherwise too faint for blur estimation."""

import cv2
import numpy as np

from blurseg.imaging.arrays import Array, FloatArray, downscale_image, get_shape, limit_shape, resize
from blurseg.imaging.contrast import is_pure_noise

MAX_UNDEREXPOSED_PEAK = 0.3
"""The brightest region of an underexposed image, as a fraction of white. It includes 14-bit data in 16 bits."""
TARGET_PEAK_LEVEL = 220

_SAMPLING_SIDE_PIXELS, _REGION_SIDE_SAMPLES = 160, 3
_MIN_DETAIL_PEAK_STEPS = 11
"""In quantization steps. Below this peak, fine detail is quantization error and noise, and only outlines are real."""
_OUTLINE_SIDE_PIXELS, _OUTLINE_SIGMA_PIXELS = 200, 1.5
_NOISE_TEST_SIDE_PIXELS = 560
_FLOAT_QUANTIZATION_STEP = 1 / 65535
_DEQUANTIZATION_SIGMA_PIXELS = 1.5
_COLOR_CHANNEL_COUNT = 3


def normalize_exposure(pixels: Array) -> Array:
    """Return underexposed `pixels` amplified and converted to uint8, and any others unchanged.

    `pixels` are gray, RGB or RGBA, and uint8, uint16 or floating point in [0, 1]. Alpha is not amplified.
    """
    is_integer = pixels.dtype.kind == "u"
    white_level = int(np.iinfo(pixels.dtype).max) if is_integer else 1
    step = 1 if is_integer else _FLOAT_QUANTIZATION_STEP
    color, alpha = np.split(np.atleast_3d(pixels), [_COLOR_CHANNEL_COUNT], axis=2)
    peak = _measure_peak(color, MAX_UNDEREXPOSED_PEAK * white_level)
    if not 0 < peak < MAX_UNDEREXPOSED_PEAK * white_level:
        return pixels
    planes = [color[..., index].astype(np.float32) for index in range(color.shape[2])]
    if is_pure_noise(np.mean([downscale_image(plane, _NOISE_TEST_SIDE_PIXELS) for plane in planes], axis=0)):
        return pixels
    min_peak = _MIN_DETAIL_PEAK_STEPS * step
    gain = TARGET_PEAK_LEVEL / max(peak, min_peak)
    if peak < min_peak:
        planes = [_keep_outlines(plane) for plane in planes]
    elif gain * step > 1:
        planes = [_dequantize_plane(plane, step) for plane in planes]
    channels = [cv2.convertScaleAbs(plane, alpha=gain) for plane in planes]
    if alpha.size:
        channels.append(cv2.convertScaleAbs(alpha.astype(np.float32), alpha=255 / white_level))
    return cv2.merge(channels)


def _measure_peak(color: Array, sufficient_level: float) -> float:
    """Return the level of the brightest region of (H, W, C) `color`, or any lower bound above `sufficient_level`."""
    stride = max(1, len(color) // limit_shape(get_shape(color), _SAMPLING_SIDE_PIXELS)[0])
    window = _REGION_SIDE_SAMPLES, _REGION_SIDE_SAMPLES
    peak = 0.0
    for index in range(color.shape[2]):
        peak = max(peak, float(cv2.blur(color[::stride, ::stride, index].astype(np.float32), window).max()))
        if peak >= sufficient_level:
            break
    return peak


def _keep_outlines(plane: FloatArray) -> FloatArray:
    smoothed = cv2.GaussianBlur(downscale_image(plane, _OUTLINE_SIDE_PIXELS), (0, 0), _OUTLINE_SIGMA_PIXELS)
    return resize(smoothed, get_shape(plane))


def _dequantize_plane(plane: FloatArray, step: float) -> FloatArray:
    """Smooth quantization contours, which would become sharp edges. A change of at most `step` keeps real edges."""
    correction = cv2.GaussianBlur(plane, (0, 0), _DEQUANTIZATION_SIGMA_PIXELS) - plane
    return plane + np.clip(correction, -step, step, out=correction)
