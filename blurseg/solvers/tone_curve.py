"""The camera's tone curve. Blur averages light, so it is a convolution only after that curve is inverted."""

from typing import NamedTuple

import cv2
import numpy as np

from blurseg.blur.camera_motion import CameraMotion
from blurseg.imaging.arrays import Array, FloatArray, get_equivalent_side
from blurseg.imaging.crops import Box, select_textured_crops
from blurseg.imaging.fourier import compute_interior_gradients
from blurseg.solvers.deconvolution import DeconvolutionConfig, deconvolve_tile
from blurseg.solvers.tiling import process_tiles

CLIPPING_THRESHOLD = 0.985
"""Intensities from this value up are treated as saturated."""
_TOE = np.float32(0.15)
"""This offset bounds the slope at black. A smaller one, as in sRGB, amplifies the errors in shadows next to lights."""
_CROP_COUNT, _CROP_BASE_PIXELS = 4, 140
_LONG_RELATIVE_RADIUS, _UNDERSHOOT_WEIGHT = 0.06, 25
_TRIAL_CONFIG = DeconvolutionConfig(sparsity=3e-4, l2_weight=0.002, iterations=6)


class ToneCurve(NamedTuple):
    """A power law between intensities in [0, 1] and light."""

    gamma: float

    def decode(self, intensities: FloatArray) -> FloatArray:
        """Return the light of float32 `intensities`. It is 1 for white."""
        return ((np.maximum(intensities, 0) + _TOE) / (1 + _TOE)) ** np.float32(self.gamma)

    def encode(self, light: FloatArray) -> FloatArray:
        """Invert `decode`. Below black it continues linearly, so that ringing stays measurable."""
        black = self.decode(np.zeros((), np.float32))
        intensities = np.maximum(light, black) ** np.float32(1 / self.gamma) * (1 + _TOE) - _TOE
        return intensities + np.minimum(light - black, 0)

    def deconvolve(
        self, plane: FloatArray, kernel: FloatArray, config: DeconvolutionConfig, saturation_level: float
    ) -> tuple[FloatArray, FloatArray]:
        """Apply `deconvolve_tile` to the light of an (H, W) `plane`. Both results are (H, W) light."""
        light = self.decode(plane)
        # The priors refer to the contrast of intensities.
        gain = np.float32((plane[::4, ::4].std() + 1e-4) / (light[::4, ::4].std() + 1e-4))
        saturated_light = float(gain * self.decode(np.array(saturation_level, np.float32)))
        sharp, reblurred = deconvolve_tile(gain * light[..., None], kernel, config, saturated_light)
        return sharp[..., 0] / gain, reblurred[..., 0] / gain


LINEAR_CURVE, DISPLAY_CURVE = ToneCurve(1), ToneCurve(2.2)


def select_tone_curve(gray: Array, motion: CameraMotion) -> ToneCurve:
    """Return the curve under which deconvolving textured crops of (H, W) `gray`, in [0, 255], rings the least.

    Sharpening a monotonic edge preserves its total variation, whereas the ringing from a wrong curve adds to it.
    Under a long blur, restored texture adds much more, so ringing below black is counted too.
    """
    crop_side = _CROP_BASE_PIXELS + 2 * max(motion.radius)
    boxes = select_textured_crops(gray, np.ones((1, 1)), crop_side, _CROP_COUNT, motion.shape)
    crops = [(gray[box.slices].astype(np.float32) / 255, motion.cropped(*box)) for box in boxes]
    is_long = max(motion.radius) > _LONG_RELATIVE_RADIUS * get_equivalent_side(motion.shape)
    undershoot_weight = _UNDERSHOOT_WEIGHT if is_long else 0

    def measure_ringing(curve: ToneCurve) -> float:
        total = 0.0
        for crop, crop_motion in crops:
            margins = (min(radius, size // 4) for radius, size in zip(motion.radius, crop.shape, strict=True))
            interior = tuple(slice(margin, -margin or None) for margin in margins)
            sharp = _deconvolve_crop(crop, crop_motion, curve)[interior]
            blurred = curve.decode(crop[interior])
            undershoot = np.maximum(-curve.encode(sharp), 0).mean() / (crop.std() + 1e-4)
            total += np.log(_measure_variation(sharp) / _measure_variation(blurred)) + undershoot_weight * undershoot
        return total

    return min(LINEAR_CURVE, DISPLAY_CURVE, key=measure_ringing)


def _deconvolve_crop(crop: FloatArray, motion: CameraMotion, curve: ToneCurve) -> FloatArray:
    """Return the (H, W) sharp light. It uses tiles, since an inexact kernel would ring more than a wrong curve."""

    def solve_tile(box: Box, kernel: FloatArray) -> FloatArray:
        return curve.deconvolve(crop[box.slices], kernel, _TRIAL_CONFIG, CLIPPING_THRESHOLD)[0][..., None]

    return process_tiles(solve_tile, motion, np.zeros_like(crop)[..., None])[..., 0]


def _measure_variation(plane: FloatArray) -> float:
    return float(cv2.magnitude(*compute_interior_gradients(plane)).mean()) + 1e-6
