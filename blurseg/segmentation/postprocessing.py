"""Derives a `Segmentation` from a method's `Finding`: the objects, the camera's blur, the blur map and the verdict."""

import cv2
import numpy as np

from blurseg.blur.camera_motion import CameraMotion
from blurseg.blur.kernel_field import KernelField
from blurseg.blur.kernels import compute_mean_angle
from blurseg.imaging.arrays import (
    Array,
    FloatArray,
    RGBImage,
    downscale_image,
    get_equivalent_side,
    get_shape,
    resize,
    resize_nearest,
)
from blurseg.imaging.masks import upsample_mask
from blurseg.imaging.statistics import sigmoid, weighted_median
from blurseg.segmentation.camera_fit import fit_camera_to_background
from blurseg.segmentation.depth_layers import estimate_depth_layers
from blurseg.segmentation.guided_upsampling import upsample_mask_guided
from blurseg.segmentation.kernel_grid import MIN_CELL_WEIGHT, KernelGrid
from blurseg.segmentation.method import Finding
from blurseg.segmentation.object_measurement import measure_objects
from blurseg.segmentation.result import Segmentation
from blurseg.segmentation.scene import Scene
from blurseg.segmentation.subject_blur import compute_sharpness, find_subject
from blurseg.segmentation.verdict import classify_focus, reconcile_verdict

PREVIEW_SIDE_PIXELS = 560
MIN_GUIDED_UPSAMPLING_SIDE_PIXELS = 800
"""In a larger image, a cell of a method's grid spans so many pixels that the boundary needs guided upsampling."""
MIN_VISIBLE_BLUR_LENGTH = 2.6
"""The shortest blur, in pixels at viewing size, that counts as shake or as a pan."""

_MAX_PAN_BLUR_RATIO = 0.75
"""In a pan, the subject's blur length is less than this fraction of the background's."""
_BLUR_LOGITS_PER_PIXEL = 6
_NEIGHBORHOOD_WEIGHT, _NEIGHBORHOOD_SIGMA_CELLS = 0.05, 4


def build_segmentation(
    image: RGBImage, kernels: KernelField, finding: Finding, motion: CameraMotion | None = None
) -> Segmentation:
    """Complete a validated `finding`. A known camera `motion` replaces the one fitted to the background."""
    shape = get_shape(image)
    cells = KernelGrid.from_field(kernels, shape)
    layers = estimate_depth_layers(cells) if finding.layers is None else resize_nearest(finding.layers, cells.grid)
    moving_fraction = resize(finding.mask.astype(np.float32), cells.grid).clip(0, 1)
    camera_blur = fit_camera_to_background(cells, layers, moving_fraction, motion)
    background_weights = (1 - moving_fraction) * cells.confidence
    shake = weighted_median(np.abs(camera_blur), background_weights)
    blur_probability = _estimate_blur_probability(cells) if kernels.blurred is None else kernels.blurred

    preview = downscale_image(image, PREVIEW_SIDE_PIXELS).copy()
    is_coarse = finding.mask.size < preview.shape[0] * preview.shape[1]
    if is_coarse and get_equivalent_side(shape) > MIN_GUIDED_UPSAMPLING_SIDE_PIXELS:
        mask = upsample_mask_guided(finding.mask, preview, image)
    else:
        mask = upsample_mask(finding.mask, shape)

    objects = measure_objects(preview, mask, finding.probability, cells, camera_blur)
    if objects:
        scene = _classify_dynamic_scene(cells, moving_fraction, shake)
    elif shake >= MIN_VISIBLE_BLUR_LENGTH:
        scene = Scene.SHAKE
    else:
        scene = classify_focus(resize(blur_probability, cells.grid))
    maps: dict[str, Array] = {"probability": finding.probability, "blur": blur_probability, "layers": layers}
    if finding.alpha is not None:
        maps["alpha"] = finding.alpha
    subject = find_subject(cells, mask, objects, scene, shake * cells.viewing_scale)
    result = Segmentation(
        mask=mask,
        scene=scene,
        objects=objects,
        shake=shake * cells.viewing_scale,
        shake_angle=compute_mean_angle(camera_blur, background_weights),
        subject_kind=subject.kind,
        subject_box=subject.box,
        subject_blur=subject.blur,
        sharpness=compute_sharpness(subject, scene, shape),
        kernels=kernels,
        maps=maps,
        steps=finding.steps,
        preview=preview,
    )
    return reconcile_verdict(result)


def _estimate_blur_probability(cells: KernelGrid) -> FloatArray:
    """Return the blur map from kernels alone. Normalized convolution fills in the cells of low confidence."""

    def add_neighborhood(plane: FloatArray) -> FloatArray:
        return plane + _NEIGHBORHOOD_WEIGHT * cv2.GaussianBlur(plane, (0, 0), _NEIGHBORHOOD_SIGMA_CELLS)

    probability = sigmoid(_BLUR_LOGITS_PER_PIXEL * (cells.total_sigma - 1)).astype(np.float32)
    return add_neighborhood(probability * cells.confidence) / add_neighborhood(cells.confidence + np.float32(1e-4))


def _classify_dynamic_scene(cells: KernelGrid, moving_fraction: FloatArray, shake: float) -> Scene:
    object_weights = moving_fraction * (cells.confidence + MIN_CELL_WEIGHT)
    is_tracked = weighted_median(np.abs(cells.blur_vector), object_weights) < _MAX_PAN_BLUR_RATIO * shake
    return Scene.PAN if is_tracked and shake >= MIN_VISIBLE_BLUR_LENGTH else Scene.MOVING_OBJECT
