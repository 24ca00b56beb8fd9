"""Compares a camera motion with the other explanations of a photo: defocus, and no blur at all."""

import cv2
import numpy as np

from blurseg.blur.camera_motion import CameraMotion
from blurseg.blur.kernels import get_kernel_offsets, length_to_sigma
from blurseg.imaging.arrays import RGBImage, Shape, downscale_image, get_equivalent_side, get_shape
from blurseg.imaging.crops import select_textured_crops
from blurseg.solvers.sparsity import normalize_contrast, score_motion
from blurseg.utils.concurrency import map_in_threads

CROP_COUNT, CROP_SIDE_PIXELS = 4, 240
MAX_SIGMA_PIXELS = 5
"""The photo is downscaled until the motion's RMS displacement along one axis is at most this."""
DISC_RADII_SIGMAS = (0, 1, 1.5, 2)
"""In multiples of that displacement. A disc of radius 2 has the same variance as the motion."""


def measure_margin_over_defocus(image: RGBImage, motion: CameraMotion) -> float:
    """Return how much lower `score_motion` is for `motion` than for the best disc, on textured crops of `image`."""
    blur_vector, minor_sigma = motion.blur_vector_at((motion.shape[1] - 1) / 2, (motion.shape[0] - 1) / 2)
    sigma = float(np.hypot(length_to_sigma(np.abs(blur_vector)) / np.sqrt(2), minor_sigma))
    scale = MAX_SIGMA_PIXELS / max(sigma, MAX_SIGMA_PIXELS)
    gray = downscale_image(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), scale * get_equivalent_side(motion.shape))
    shape = get_shape(gray)
    boxes = select_textured_crops(gray, np.ones((1, 1)), CROP_SIDE_PIXELS, CROP_COUNT, shape)
    crops = [(box, normalize_contrast(gray[box.slices])) for box in boxes]

    def score_candidate(candidate: CameraMotion) -> float:
        return float(np.mean([score_motion(crop, candidate.cropped(*box), np.ones_like(crop)) for box, crop in crops]))

    discs = [_build_disc(factor * sigma * scale, shape) for factor in DISC_RADII_SIGMAS]
    motion_score, *disc_scores = map_in_threads(score_candidate, [motion.scaled(shape), *discs])
    return min(disc_scores) - motion_score


def _build_disc(radius: float, shape: Shape) -> CameraMotion:
    """Return the translations whose kernel is an antialiased disc of `radius` pixels."""
    side = 2 * int(radius + 1) + 1
    offsets = get_kernel_offsets(np.empty((side, side))).ravel()
    return CameraMotion.from_path(offsets, 0 * offsets, shape, np.clip(radius + 0.5 - np.abs(offsets), 0, 1))
