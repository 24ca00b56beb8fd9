"""Decodes the dense network's logits into blur kernels and priors. `backends.specs.dense` defines the outputs."""

from typing import NamedTuple

import numpy as np

from blurseg.backends.specs.dense import ANGLES, KERNEL_HEAD_SPLITS, LENGTHS, SCENE_CLASSES, SIGMAS
from blurseg.imaging.arrays import ComplexArray, FloatArray
from blurseg.imaging.statistics import logit, sigmoid, softmax

STILL_CLASS, STREAKED_CLASS, PAN_CLASS = (SCENE_CLASSES.index(name) for name in ("still", "streaked", "pan"))

_LENGTH_QUANTILE = 0.35
"""Below the median: the length distribution is skewed upwards, and an overestimate is the more harmful error."""
_SIGMA_QUANTILE = 0.5
# Lengths in pixels of the network's input.
_MIN_MOTION_LENGTH = 1.5
_MIN_DIRECTIONAL_LENGTH = 2.5
_MAX_STATIC_BIN_LENGTH, _MIN_MOTION_BIN_LENGTH = 3, 2
"""The length bins that support a static cell and a moving one overlap around `_MIN_DIRECTIONAL_LENGTH`."""

_PAN_LOGIT_BIAS = 2
"""On real photos, a case that is ambiguous between a pan and a blurred object is usually a pan."""
_MIN_BLUR_LOGIT, _PAN_MASK_LOGIT_BIAS = -2, -0.25
_GATE_STEEPNESS = 8
"""With a shallow gate, a borderline image would have only part of its object marked."""
_MAX_AMBIGUOUS_MARGIN = 2
"""In log odds. About one everyday photo in ten is this close to the motion threshold, or above it."""
_PROPOSAL_SUBJECT_WEIGHT = 1 / 3
"""An object whose streak the network misses is often its subject."""

_MAX_HINT_LOGIT, _MOTION_HINT_WEIGHT, _SUBJECT_HINT_WEIGHT = 3, 0.6, 0.5
_BLUR_LOGIT_BIAS = 1
"""Real defocus is milder than that of the training scenes."""
_SHARPEST_QUANTILE, _MOST_BLURRED_QUANTILE, _RECENTERING_WEIGHT = 0.05, 0.8, 0.4


class DecodedKernels(NamedTuple):
    """(rows, columns) arrays, with lengths in pixels of the network's input.

    `overflow_probability` is the probability that the blur length is at the upper end of the network's range.
    """

    blur_vector: ComplexArray
    sigma: FloatArray
    confidence: FloatArray
    overflow_probability: FloatArray


def decode_kernels(logits: FloatArray) -> DecodedKernels:
    """Decode the (rows, columns, bins) output `kernel`."""
    planes = np.ascontiguousarray(np.moveaxis(logits, -1, 0))  # reductions over the first axis are faster
    length_probabilities, angle_probabilities, sigma_probabilities = (
        softmax(head, axis=0) for head in np.split(planes, KERNEL_HEAD_SPLITS)
    )
    # The circular mean of doubled angles, since a blur vector has no sign.
    doubled_angles = np.radians(2 * ANGLES)
    mean_cosine = np.tensordot(np.cos(doubled_angles), angle_probabilities, 1)
    resultant = mean_cosine + 1j * np.tensordot(np.sin(doubled_angles), angle_probabilities, 1)
    length = _interpolate_quantile(length_probabilities, LENGTHS, _LENGTH_QUANTILE)
    # The confidence of a static cell depends on its length alone; that of a moving cell also on its direction.
    static_confidence = length_probabilities[LENGTHS <= _MAX_STATIC_BIN_LENGTH].sum(0)
    motion_confidence = length_probabilities[LENGTHS >= _MIN_MOTION_BIN_LENGTH].sum(0) * np.abs(resultant)
    return DecodedKernels(
        blur_vector=np.where(length > _MIN_MOTION_LENGTH, length, 0) * np.exp(0.5j * np.angle(resultant)),
        sigma=_interpolate_quantile(sigma_probabilities, SIGMAS, _SIGMA_QUANTILE),
        confidence=np.where(length < _MIN_DIRECTIONAL_LENGTH, static_confidence, motion_confidence),
        overflow_probability=length_probabilities[-1] + length_probabilities[-2] / 2,
    )


def decode_motion_prior(map_logits: FloatArray, class_logits: FloatArray, certainty: float) -> FloatArray:
    """Return the probability that each cell moves, from the (rows, columns, 3) output `maps` and the output `story`.

    The prior vanishes where the probability that anything moves is below `certainty`.
    """
    streak_logits, subject_logits, blur_logits = np.moveaxis(map_logits, -1, 0)
    # One scene class is selected, since a blend of both would mark the subject and the background.
    if _compute_pan_margin(class_logits) > 0:
        # Every sharp region in a pan moves with the camera: the subject, a second car or the camera car's hood.
        mask_logits = (subject_logits - np.maximum(blur_logits, _MIN_BLUR_LOGIT)) / 2 + _PAN_MASK_LOGIT_BIAS
    else:
        mask_logits = streak_logits
    return sigmoid(_GATE_STEEPNESS * _compute_motion_margin(class_logits, certainty)) * sigmoid(mask_logits)


def decode_proposal(map_logits: FloatArray, certainty: float) -> FloatArray:
    """Return the motion prior without the gate of the output `story`. A higher `certainty` lowers all of it."""
    streak_logits, subject_logits, _ = np.moveaxis(map_logits, -1, 0)
    mask_logits = streak_logits + _PROPOSAL_SUBJECT_WEIGHT * (subject_logits - streak_logits)
    return sigmoid(mask_logits - float(logit(np.array(certainty))))


def may_have_motion(class_logits: FloatArray, certainty: float) -> bool:
    """Whether the output `story` is above the motion threshold `certainty`, or not far below it."""
    return bool(_compute_motion_margin(class_logits, certainty) > -_MAX_AMBIGUOUS_MARGIN)


def decode_blur_prior(map_logits: FloatArray, class_logits: FloatArray) -> FloatArray:
    """Return the probability that each cell is blurred by motion or defocus. Inputs are as for the motion prior."""
    streak_logits, subject_logits, blur_logits = np.moveaxis(map_logits, -1, 0)
    class_probabilities = softmax(class_logits)
    streak_hint = streak_logits.clip(-_MAX_HINT_LOGIT, _MAX_HINT_LOGIT)
    subject_hint = subject_logits.clip(-_MAX_HINT_LOGIT, _MAX_HINT_LOGIT)
    # The motion maps also cover an object's textureless parts, where blur is not observable.
    motion_hint = class_probabilities[STREAKED_CLASS] * streak_hint - class_probabilities[PAN_CLASS] * subject_hint
    blur_logits = blur_logits + _MOTION_HINT_WEIGHT * motion_hint + _BLUR_LOGIT_BIAS

    # In a static image with both sharp and blurred regions, the threshold moves between them and favors the subject.
    sharpest, most_blurred = np.quantile(blur_logits[::2, ::2], [_SHARPEST_QUANTILE, _MOST_BLURRED_QUANTILE])
    mixed_probability = class_probabilities[STILL_CLASS] * sigmoid(2 * (1 - sharpest)) * sigmoid(2 * (1 + most_blurred))
    threshold_shift = _SUBJECT_HINT_WEIGHT * subject_hint + _RECENTERING_WEIGHT * (sharpest + most_blurred)
    return sigmoid(blur_logits - mixed_probability * threshold_shift)


def _compute_motion_margin(class_logits: FloatArray, certainty: float) -> FloatArray:
    """Return the log odds that anything moves, minus those of `certainty`, as a scalar."""
    return logit(1 - softmax(class_logits)[STILL_CLASS]) - logit(np.array(certainty))


def _compute_pan_margin(class_logits: FloatArray) -> float:
    """Return the biased log odds of a pan against a blurred object."""
    return float(class_logits[PAN_CLASS] + _PAN_LOGIT_BIAS - class_logits[STREAKED_CLASS])


def _interpolate_quantile(probabilities: FloatArray, values: FloatArray, quantile: float) -> FloatArray:
    """Return a `quantile` of the distributions over `values` on the first axis, interpolated within its bin."""
    mass_below = np.cumsum(probabilities, axis=0) - probabilities
    fractional_index = np.clip((quantile - mass_below) / (probabilities + 1e-9), 0, 1).sum(0) - 0.5
    return np.interp(fractional_index, np.arange(len(values)), values)
