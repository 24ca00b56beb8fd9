"""The verdict on a static scene, and its agreement with the rating and the blur map."""

from dataclasses import replace

import numpy as np

from blurseg.imaging.arrays import FloatArray, get_shape, resize
from blurseg.imaging.crops import Box
from blurseg.segmentation.kernel_grid import KernelGrid
from blurseg.segmentation.result import Segmentation
from blurseg.segmentation.scene import Scene
from blurseg.segmentation.subject_blur import SubjectKind, get_box_cells

MIN_KEEPER_RATING, MAX_REJECT_RATING = 4, 2

# An image is out of focus, or has shallow focus, if this fraction of it exceeds this blur probability. The second
# probability is higher because any image has a few slightly blurred regions.
_OUT_OF_FOCUS_FRACTION, _OUT_OF_FOCUS_PROBABILITY = 0.98, 0.5
_SHALLOW_FOCUS_FRACTION, _SHALLOW_FOCUS_PROBABILITY = 0.07, 0.75
_MIN_MEASURED_BLUR_FRACTION, _DISTINCT_SIGMA, _PROBABILITY_EXPONENT = 0.125, 0.8, 4
"""Shallow focus also needs this fraction of blurred texture. A cell counts fully from this sigma at viewing size."""
_CORRECTED_BLURRED_PROBABILITY, _CORRECTED_SHARP_PROBABILITY = 0.8, 0.2


def classify_focus(blur_probability: FloatArray) -> Scene:
    """Return the verdict on a scene without motion, from its blur map."""
    if np.mean(blur_probability > _OUT_OF_FOCUS_PROBABILITY) > _OUT_OF_FOCUS_FRACTION:
        return Scene.OUT_OF_FOCUS
    if np.mean(blur_probability > _SHALLOW_FOCUS_PROBABILITY) > _SHALLOW_FOCUS_FRACTION:
        return Scene.SHALLOW_FOCUS
    return Scene.SHARP


def reconcile_verdict(result: Segmentation) -> Segmentation:
    """Return `result` with the verdict and the blur map corrected where they contradict the kernels or the rating."""
    if result.subject_box is None or result.objects:
        return result
    scene, blur_probability = result.scene, result.maps["blur"]
    if scene == Scene.SHALLOW_FOCUS and _measure_blurred_fraction(result) < _MIN_MEASURED_BLUR_FRACTION:
        scene = Scene.SHARP
    if scene == Scene.OUT_OF_FOCUS and result.rating >= MIN_KEEPER_RATING:
        scene, blur_probability = Scene.SHARP, np.minimum(blur_probability, _CORRECTED_SHARP_PROBABILITY)
    elif scene == Scene.SHAKE or result.rating <= MAX_REJECT_RATING:
        is_blurred = np.ones(get_shape(blur_probability), bool)
        if result.subject_kind == SubjectKind.FACE and scene != Scene.OUT_OF_FOCUS:
            scene = Scene.SHALLOW_FOCUS
            is_blurred = get_box_cells(Box(*result.subject_box), get_shape(blur_probability), result.shape)
        elif scene != Scene.SHAKE:
            scene = Scene.OUT_OF_FOCUS
        blur_probability = np.maximum(blur_probability, is_blurred * np.float32(_CORRECTED_BLURRED_PROBABILITY))
    return replace(result, scene=scene, maps=result.maps | {"blur": blur_probability})


def _measure_blurred_fraction(result: Segmentation) -> float:
    """Return the fraction of the image in which the kernels confirm the blur map, without a threshold per cell.

    On a wall or a clear sky the blur map has no evidence, and changes with the noise that recompression removes.
    """
    cells = KernelGrid.from_field(result.kernels, result.shape)
    probability = resize(result.maps["blur"].astype(np.float32), cells.grid) ** _PROBABILITY_EXPONENT
    return float(np.mean(probability * cells.confidence * np.minimum(cells.total_sigma / _DISTINCT_SIGMA, 1)))
