"""Per-photo metrics. Following D3M's protocol, each photo is scored separately and `summary` averages the scores."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import cv2
import numpy as np
from scipy import fft, signal
from skimage.metrics import structural_similarity

from blurseg.benchmarks.schema import Curve, Row
from blurseg.blur.kernels import compute_angle_difference
from blurseg.imaging.arrays import Array, FloatArray, Mask, RGBImage, to_grayscale
from blurseg.imaging.crops import Box
from blurseg.segmentation.mid_exposure import remove_streak_fringes
from blurseg.segmentation.moving_object import MovingObject
from blurseg.segmentation.scene import Scene

CURVE_THRESHOLDS = np.linspace(0.05, 0.95, 19)
FALSE_ALARM_AREA_FRACTION = 0.02
"""A static photo is a false alarm when the predicted mask covers more than this fraction of it."""
MOVING_SCENES = (Scene.MOVING_OBJECT, Scene.PAN)

_SUBPIXEL_OFFSETS = np.linspace(-0.5, 0.5, 5)
_MIN_MEAN_SQUARED_ERROR = 1e-10
_TUKEY_TAPER_FRACTION = 0.3
_RELATIVE_RIDGE_WEIGHT = 0.05
_MIN_RELATIVE_KERNEL_WEIGHT = 0.05


def compute_precision_recall(predicted_mask: Mask, true_mask: Mask) -> tuple[float, float]:
    """Of two boolean masks of equal shape. An empty `predicted_mask` has precision 0."""
    true_positives = int((predicted_mask & true_mask).sum())
    return true_positives / max(int(predicted_mask.sum()), 1), true_positives / max(int(true_mask.sum()), 1)


def compute_f_measure(precision: Any, recall: Any) -> Any:
    """The harmonic mean of scalars, or elementwise of arrays."""
    return 2 * precision * recall / np.maximum(precision + recall, 1e-9)


def score_mask(predicted_mask: Mask, true_mask: Mask | None) -> Row:
    """Precision, recall, F and IoU; or, for a static photo (`true_mask` is None), specificity and false alarm."""
    if true_mask is None:
        area_fraction = float(predicted_mask.mean())
        return {"specificity": 1 - area_fraction, "false_alarm": float(area_fraction > FALSE_ALARM_AREA_FRACTION)}
    precision, recall = compute_precision_recall(predicted_mask, true_mask)
    iou = int((predicted_mask & true_mask).sum()) / max(int((predicted_mask | true_mask).sum()), 1)
    return {"precision": precision, "recall": recall, "f": float(compute_f_measure(precision, recall)), "iou": iou}


def score_objects(predicted_mask: Mask, objects: Sequence[MovingObject], true_mask: Mask, displacement: complex) -> Row:
    """Scores against an object whose outline at mid-exposure is `true_mask`, and whose own motion is `displacement`.

    The motion's errors, relative and in degrees, are those of the one of `objects` that covers most of `true_mask`.
    They are omitted if none overlaps it.
    """
    precision, recall = compute_precision_recall(remove_streak_fringes(predicted_mask, objects), true_mask)
    overlaps = [int((item.mask & true_mask[Box(*item.box).slices]).sum()) for item in objects]
    scores: Row = {"mid_precision": precision, "mid_recall": recall, "object_found": float(any(overlaps))}
    if any(overlaps):
        match = objects[int(np.argmax(overlaps))]
        scores["length_error"] = abs(match.length / abs(displacement) - 1)
        scores["angle_error"] = compute_angle_difference(displacement, match.angle)
    return scores


def score_blur_mask(predicted_mask: Mask, true_mask: Mask, has_motion: bool) -> Row:
    """Precision, recall and F of the blurred pixels. `has_motion` selects the motion or the defocus F."""
    precision, recall = compute_precision_recall(predicted_mask, true_mask)
    scores: Row = {"blur_precision": precision, "blur_recall": recall}
    scores["blur_f_motion" if has_motion else "blur_f_defocus"] = float(compute_f_measure(precision, recall))
    return scores


def score_verdict(scene: str, has_motion: bool) -> Row:
    """Whether `scene` is `moving_object` or `pan`: a detection if the photo `has_motion`, else a false alarm."""
    is_moving = float(scene in MOVING_SCENES)
    return {"mover_found": is_moving} if has_motion else {"called_moving": is_moving}


def compute_precision_recall_curve(probability: FloatArray, true_mask: Mask) -> Curve:
    """`probability` is in [0, 1] and has the shape of `true_mask`."""
    return [list(compute_precision_recall(probability > threshold, true_mask)) for threshold in CURVE_THRESHOLDS]


def compute_kernel_ncc(first: FloatArray, second: FloatArray) -> float:
    """The maximum over shifts of the normalized cross-correlation of two 2-D kernels (Hu and Yang, ECCV 2012)."""
    return float(signal.correlate(first, second).max() / np.linalg.norm(first) / np.linalg.norm(second))


def score_changes(predicted_mask: Mask, true_mask: Mask) -> Row:
    """PCC, JC and YC as defined by Nimisha et al.; or, if `true_mask` is empty, the fraction of pixels `flagged`."""
    if not true_mask.any():
        return {"flagged": float(predicted_mask.mean())}
    true_positives = int((predicted_mask & true_mask).sum())
    true_negatives = int((~predicted_mask & ~true_mask).sum())
    precision = true_positives / max(int(predicted_mask.sum()), 1)
    negative_predictive_value = true_negatives / max(int((~predicted_mask).sum()), 1)
    return {
        "pcc": 100 * (true_positives + true_negatives) / true_mask.size,
        "jc": true_positives / (true_mask.size - true_negatives),
        "yc": abs(precision + negative_predictive_value - 1),
    }


def score_image(restored: RGBImage, sharp: RGBImage, border: int) -> Row:
    """PSNR in dB and SSIM of the grayscale images, excluding `border` pixels at each edge.

    Blind deblurring cannot recover a global shift or gain, so both are fitted first: the shift to 0.25 pixels.
    """
    source = to_grayscale(restored) / 255
    target = to_grayscale(sharp)[border:-border, border:-border] / 255
    top_left = cv2.minMaxLoc(cv2.matchTemplate(source, target, cv2.TM_CCOEFF_NORMED))[3]

    def align_source(offset: tuple[float, ...]) -> Array:
        transform = np.column_stack([np.eye(2), np.add(top_left, offset)])
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        shifted = cv2.warpAffine(source, transform, target.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)
        return shifted * (shifted * target).sum() / max(np.square(shifted).sum(), 1e-9)

    candidates = map(align_source, product(_SUBPIXEL_OFFSETS, repeat=2))
    aligned = min(candidates, key=lambda candidate: np.square(candidate - target).sum())
    mean_squared_error = max(float(np.square(aligned - target).mean()), _MIN_MEAN_SQUARED_ERROR)
    return {
        "psnr": -10 * float(np.log10(mean_squared_error)),
        "ssim": float(structural_similarity(aligned, target, data_range=1)),
    }


def solve_kernel(sharp: RGBImage, blurred: RGBImage, radius: int = 25) -> FloatArray:
    """The (2 radius + 1)-square kernel, of sum 1, from `sharp` to `blurred`, by ridge regression on their gradients."""
    window = np.outer(*(signal.windows.tukey(size, _TUKEY_TAPER_FRACTION) for size in sharp.shape[:2]))
    source, target = (fft.rfft2(np.array(np.gradient(to_grayscale(image))) * window) for image in (sharp, blurred))
    power = (np.abs(source) ** 2).sum(0)
    otf = (source.conj() * target).sum(0) / (power + _RELATIVE_RIDGE_WEIGHT * power.mean())
    psf = fft.irfft2(otf, window.shape)
    peak = np.unravel_index(psf.argmax(), psf.shape)
    kernel = np.roll(psf, radius - np.array(peak), (0, 1))[: 2 * radius + 1, : 2 * radius + 1]
    kernel = kernel * (kernel > _MIN_RELATIVE_KERNEL_WEIGHT * kernel.max())
    return kernel / kernel.sum()
