"""Decides when deblurring would not improve a photo. Each check returns the reason shown to the user, or None."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from blurseg.blur.camera_motion import CameraMotion
from blurseg.blur.kernels import (
    compute_angle_difference,
    flatten_to_unit_vectors,
    get_kernel_offsets,
    length_to_sigma,
    splat_kernel,
)
from blurseg.imaging.arrays import RGBImage
from blurseg.imaging.statistics import weighted_median
from blurseg.restoration.model_comparison import measure_margin_over_defocus
from blurseg.segmentation.kernel_grid import MIN_CELL_WEIGHT
from blurseg.segmentation.result import Segmentation
from blurseg.segmentation.scene import Scene
from blurseg.solvers.tone_curve import ToneCurve

MIN_SHAKE_PIXELS = 2.0
MIN_CONTRAST_TO_NOISE_RATIO = 6.0
MAX_ROUNDNESS, MAX_ROUNDNESS_OUT_OF_FOCUS = 0.92, 0.85
ROUNDNESS_ANGLES_RADIANS = (0.3, 1.3, 1.9, 3.4)
MAX_RELATIVE_LENGTH, LONG_PATH_RELATIVE_LENGTH = 0.25, 0.1
"""Path lengths as fractions of the photo's shorter side."""
MAX_RESIDUAL_RMS = 0.012
MAX_OVERSHOOT = 0.04
MAX_LONG_PATH_OVERSHOOT = MAX_OVERSHOOT / 3
"""Stricter, because a wrong long path degrades the whole frame."""
MAX_CONTRAST_GAIN = 2.2
MIN_SHARP_CONFIDENCE, MAX_SHARP_RELATIVE_SIGMA, MIN_TRACKED_FRACTION = 0.7, 0.4, 0.005
"""A tracked subject covers that fraction of the frame, with at most that fraction of the shake's standard deviation."""
MIN_SPREAD_RATIO, MAX_SPREAD_RATIO = 0.4, 3.3
"""The motion's standard deviation over the kernel field's. The field reads a very long path at under half its size."""
MAX_ANGLE_DIFFERENCE_DEGREES = 50
MIN_DIRECTIONAL_ELONGATION, MIN_UNAMBIGUOUS_ELONGATION = 6.0, 12.0
"""A blur's length over its sigma, from which its direction is reliable, and from which defocus does not imitate it."""
MAX_PATH_ROUNDNESS = 0.2
"""A directional kernel that is less round is a thin path, which is not fitted to defocus."""
MIN_PATH_ELONGATION = 3.5
"""A less elongated kernel has the proportions of an irregular defocus."""
MIN_MARGIN, MIN_AMBIGUOUS_MARGIN, MIN_DEFOCUS_LIKE_MARGIN = 0.0, 0.05, 0.12
"""See `measure_margin_over_defocus`. A kernel that is fitted to a defocused photo gains a little by overfitting."""


@dataclass(frozen=True)
class DeconvolutionStats:
    """Statistics of a trial deconvolution, for intensities in [0, 1].

    Attributes:
        contrast: The standard deviation of the photo.
        noise_sigma: The standard deviation of its noise.
        residual_rms: The RMS difference between the reblurred result and the photo, in excess of the noise.
        overshoot: The mean ringing below zero, as a fraction of the contrast.
        contrast_gain: The contrast of the result over that of the photo. A path that is far too long inflates it.
        tone_curve: The curve that was inverted for the deconvolution.
    """

    contrast: float
    noise_sigma: float
    residual_rms: float
    overshoot: float
    contrast_gain: float
    tone_curve: ToneCurve


def may_be_shaken(segmentation: Segmentation) -> bool:
    """Whether to estimate a motion. A short, tangled shake has no dominant direction and is classified as defocus."""
    return segmentation.scene == Scene.OUT_OF_FOCUS or segmentation.shake >= MIN_SHAKE_PIXELS


def get_scene_skip_reason(segmentation: Segmentation) -> str | None:
    """Reject a scene without camera shake, before any motion is estimated."""
    if segmentation.scene == Scene.PAN or _measure_tracked_fraction(segmentation) >= MIN_TRACKED_FRACTION:
        return "it is a pan, whose subject is already sharper than its background"
    if may_be_shaken(segmentation):
        return None
    if segmentation.scene == Scene.MOVING_OBJECT:
        return "something moved, but the camera did not"
    return "it is sharp" if segmentation.scene == Scene.SHARP else "it has shallow focus, but no shake"


def get_motion_skip_reason(
    segmentation: Segmentation | None, motion: CameraMotion, stats: DeconvolutionStats
) -> str | None:
    """Reject an unreliable `motion`. `segmentation` is None for a user's motion, of which only the fit is checked."""
    relative_length = motion.summary()["length"] / min(motion.shape)
    if segmentation is not None:
        if stats.contrast < MIN_CONTRAST_TO_NOISE_RATIO * stats.noise_sigma:
            return "it is too dark or noisy for the motion to be trusted"
        max_roundness = MAX_ROUNDNESS_OUT_OF_FOCUS if segmentation.scene == Scene.OUT_OF_FOCUS else MAX_ROUNDNESS
        if _measure_roundness(motion) > max_roundness:
            return "its blur is round, as from missed focus and not from shake"
        if relative_length > MAX_RELATIVE_LENGTH:
            return "its blur is too long for so small a photo"
    max_overshoot = MAX_LONG_PATH_OVERSHOOT if relative_length > LONG_PATH_RELATIVE_LENGTH else MAX_OVERSHOOT
    if (
        stats.residual_rms > MAX_RESIDUAL_RMS
        or stats.overshoot > max_overshoot
        or stats.contrast_gain > MAX_CONTRAST_GAIN
    ):
        return "the motion does not explain its blur"
    return None


def get_conflict_skip_reason(segmentation: Segmentation, motion: CameraMotion, image: RGBImage) -> str | None:
    """Reject an estimated `motion` of `image` that the kernel field contradicts, or that is no better than defocus."""
    kernels = segmentation.kernels
    field_sigma = max(weighted_median(kernels.sigma, kernels.confidence + MIN_CELL_WEIGHT), 1e-3)
    field_elongation = segmentation.shake / field_sigma
    blur_vector, sigma = motion.blur_vector_at((motion.shape[1] - 1) / 2, (motion.shape[0] - 1) / 2)
    length = float(abs(blur_vector))

    spread_ratio = np.hypot(length_to_sigma(length), sigma) / np.hypot(length_to_sigma(segmentation.shake), field_sigma)
    angle_difference = compute_angle_difference(complex(blur_vector), segmentation.shake_angle)
    is_directional = field_elongation >= MIN_DIRECTIONAL_ELONGATION and length >= MIN_DIRECTIONAL_ELONGATION * sigma
    is_size_consistent = MIN_SPREAD_RATIO <= spread_ratio <= MAX_SPREAD_RATIO
    if not is_size_consistent or (is_directional and angle_difference > MAX_ANGLE_DIFFERENCE_DEGREES):
        return "the estimated motion contradicts the blur that it shows"

    is_thin_path = length >= MIN_DIRECTIONAL_ELONGATION * sigma and _measure_roundness(motion) < MAX_PATH_ROUNDNESS
    is_ambiguous = field_elongation < MIN_UNAMBIGUOUS_ELONGATION and not is_thin_path
    min_margin = MIN_AMBIGUOUS_MARGIN if is_ambiguous else MIN_MARGIN
    if segmentation.scene == Scene.OUT_OF_FOCUS or (is_ambiguous and length < MIN_PATH_ELONGATION * sigma):
        min_margin = MIN_DEFOCUS_LIKE_MARGIN
    if measure_margin_over_defocus(image, motion) >= min_margin:
        return None
    return "missed focus explains its blur as well as shake" if is_ambiguous else "the motion does not sharpen it"


def _measure_tracked_fraction(segmentation: Segmentation) -> float:
    """The fraction of a shaken frame in its largest certainly sharp region, which shake alone cannot leave."""
    if segmentation.scene != Scene.SHAKE:
        return 0.0
    kernels = segmentation.kernels
    if weighted_median(kernels.length, kernels.confidence + MIN_CELL_WEIGHT) < segmentation.shake / 2:
        return 0.0  # only full-resolution crops showed this shake
    max_sigma = MAX_SHARP_RELATIVE_SIGMA * length_to_sigma(segmentation.shake)
    is_sharp = np.hypot(length_to_sigma(kernels.length), kernels.sigma) < max_sigma
    labels, _ = ndimage.label(is_sharp & (kernels.confidence >= MIN_SHARP_CONFIDENCE))
    return float(np.bincount(labels.ravel())[1:].max(initial=0) / labels.size)


def _measure_roundness(motion: CameraMotion) -> float:
    """The minimum cosine similarity, in [0, 1], between rotations of the central kernel about its centroid."""
    offsets, weights = get_kernel_offsets(motion.kernel).ravel(), motion.kernel.ravel()
    offsets = offsets - weights @ offsets
    corner = np.abs(offsets).max() * (1 + 1j)  # a point of zero weight that gives all rotated kernels one shape
    rotated_kernels = [
        splat_kernel(np.append(offsets * np.exp(1j * angle), corner), np.append(weights, 0))
        for angle in ROUNDNESS_ANGLES_RADIANS
    ]
    unit_vectors = flatten_to_unit_vectors(np.array(rotated_kernels))
    return float((unit_vectors[1:] @ unit_vectors[0]).min())
