"""Measures the connected components of a mask: their extent, their observed blur and their own motion."""

from operator import attrgetter

import numpy as np

from blurseg.blur.kernels import align_signs, compute_median_vector, get_blur_angle
from blurseg.imaging.arrays import ComplexArray, FloatArray, Mask, RGBImage, get_shape, resize_nearest
from blurseg.imaging.masks import find_components
from blurseg.segmentation.cepstrum import estimate_blur_correction, select_background
from blurseg.segmentation.kernel_grid import MIN_CELL_WEIGHT, KernelGrid
from blurseg.segmentation.moving_object import MovingObject, Streak, describe_component, select_component_cells

_STATIC_CELL_WEIGHT = 1e-3


def measure_objects(
    preview: RGBImage, mask: Mask, probability: FloatArray, cells: KernelGrid, camera_blur: ComplexArray
) -> tuple[MovingObject, ...]:
    """Return the connected components of the full-resolution `mask`, largest first.

    `preview` is the image at about viewing size. `camera_blur` is the result of `fit_camera_to_background`.
    """
    if not mask.any():
        return ()
    labels, components = find_components(mask)
    preview_labels = resize_nearest(labels, get_shape(preview))
    preview_scale = cells.viewing_scale * len(preview) / len(mask)  # preview pixels per pixel at viewing size

    def estimate_correction(region: Mask, blur_vector: complex) -> complex:
        return estimate_blur_correction(preview, region, blur_vector * preview_scale)

    background_blur = compute_median_vector(camera_blur, cells.confidence * ~resize_nearest(mask, cells.grid))
    camera_correction = estimate_correction(select_background(preview_labels > 0), background_blur)
    # Cells that are blurred like the background, such as a wheel hub or a textureless panel, do not show the motion.
    is_displaced = np.abs(align_signs(cells.blur_vector, camera_blur) - camera_blur) > 1
    cell_weights = (cells.confidence + MIN_CELL_WEIGHT) * np.where(is_displaced, 1, _STATIC_CELL_WEIGHT)

    def to_streak(blur_vector: complex) -> Streak:
        return Streak(float(get_blur_angle(blur_vector)), abs(blur_vector) * cells.viewing_scale)

    objects = []
    for label, box, area in components:
        object_cells = select_component_cells(labels, label, box, cells.grid)
        observed = compute_median_vector(cells.blur_vector[object_cells], cell_weights[object_cells])
        observed *= estimate_correction(preview_labels == label, observed)
        camera = camera_correction * compute_median_vector(camera_blur[object_cells], cell_weights[object_cells])
        # Neither vector has a sign, so there are two differences. The shorter is the more probable.
        own, alternative = sorted((observed - camera, observed + camera), key=abs)
        score, run_lengths = describe_component(labels, label, box, probability)
        objects.append(
            MovingObject(box, area, *to_streak(own), score, run_lengths, to_streak(observed), to_streak(alternative))
        )
    return tuple(sorted(objects, key=attrgetter("area"), reverse=True))
