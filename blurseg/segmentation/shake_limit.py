"""Bounds the camera's blur by the exposure time and the focal length."""

import math
from dataclasses import replace

import numpy as np

from blurseg.blur.kernel_field import KernelField
from blurseg.imaging.arrays import Shape, resize
from blurseg.imaging.statistics import weighted_median
from blurseg.io.capture import FULL_FRAME_DIAGONAL_MM, MAX_CROP_FACTOR, CaptureInfo
from blurseg.segmentation.kernel_grid import MIN_CELL_WEIGHT

MAX_SHAKE_RADIANS_PER_SECOND = 1.0
"""Several times the angular speed of a hand-held camera."""
MAX_PAN_RADIANS_PER_SECOND = 4.0
"""The speed that tracks a car at 290 km/h from 20 m."""
MAX_CROP_MAGNIFICATION = 2.5
"""Cropping narrows the field of view and leaves the EXIF unchanged."""
MAX_FOCAL_LENGTH_35MM = 2000
"""Assumed if the focal length is unknown."""

_MOVING_THRESHOLD = 0.2
"""The prior probability from which a cell may belong to a moving object."""


def compute_max_camera_blur(capture: CaptureInfo, shape: Shape, is_pan: bool) -> float:
    """Return the longest plausible camera blur in pixels of an image of `shape`; infinite without an exposure time."""
    if capture.exposure_seconds is None:
        return math.inf
    focal_length = capture.focal_length_35mm or min(
        MAX_FOCAL_LENGTH_35MM, (capture.focal_length or math.inf) * MAX_CROP_FACTOR
    )
    pixels_per_radian = MAX_CROP_MAGNIFICATION * focal_length / FULL_FRAME_DIAGONAL_MM * math.hypot(*shape)
    speed = MAX_PAN_RADIANS_PER_SECOND if is_pan else MAX_SHAKE_RADIANS_PER_SECOND
    return speed * capture.exposure_seconds * pixels_per_radian


def remove_implausible_blur(kernels: KernelField, capture: CaptureInfo, shape: Shape) -> KernelField:
    """Return `kernels` without the background's motion blur if the camera cannot have caused it.

    Such a blur is the scene's own texture, as in cirrus clouds. The speed of a moving object has no bound.
    """
    if kernels.length.max() <= compute_max_camera_blur(capture, shape, is_pan=False):
        return kernels
    weights = kernels.confidence + MIN_CELL_WEIGHT
    is_moving = np.zeros(kernels.grid, bool)
    if kernels.moving is not None:
        is_moving = resize(kernels.moving, kernels.grid) > _MOVING_THRESHOLD
    if is_moving.all():
        return kernels
    background_length = weighted_median(kernels.length, weights * ~is_moving)
    is_tracked = bool(is_moving.any()) and weighted_median(kernels.length, weights * is_moving) < background_length
    # Without a prior, a pan cannot be ruled out before the method runs.
    if background_length <= compute_max_camera_blur(capture, shape, is_pan=is_tracked or kernels.moving is None):
        return kernels
    kernels = replace(kernels, blurred=None)  # it marks the same texture; the blur map then follows the kernels
    if is_tracked and kernels.moving is not None:  # only the blurred background made the subject appear to move
        return replace(kernels, length=np.zeros_like(kernels.length), moving=np.zeros_like(kernels.moving))
    return replace(kernels, length=kernels.length * is_moving)
