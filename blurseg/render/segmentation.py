"""Visualizations of a `Segmentation`.

Each takes the (H, W, 3) uint8 `image` that was segmented, as `read_image` returns it. Except for `cutout` and `steps`,
it returns uint8 RGB of that size, limited to `MAX_RENDER_SIDE`.
"""

from itertools import batched, cycle

import cv2
import numpy as np

from blurseg.blur.kernels import composite_kernel, get_blur_angle
from blurseg.imaging.arrays import (
    Array,
    ByteArray,
    FloatArray,
    Mask,
    RGBImage,
    downscale_image,
    get_cell_centers,
    get_equivalent_side,
    limit_shape,
    resize,
    resize_nearest,
    to_grayscale,
)
from blurseg.imaging.masks import label_components
from blurseg.render.canvas import OBJECT_COLORS, Canvas, Color
from blurseg.segmentation.result import MovingObject, Segmentation
from blurseg.segmentation.scene import Scene

_MIN_ARROW_AREA_FRACTION = 0.004
"""A smaller object would be hidden by its arrow."""
_MAX_KERNEL_GRID_SIDE_CELLS, _MIN_KERNEL_CELL_PIXELS = 13, 24
_MIN_VISIBLE_SIGMA_LINE_WIDTHS = 0.7
_STEP_PANEL_SIDE, _STEP_PANELS_PER_ROW = 400, 3
_MIN_FULL_BRIGHTNESS_LENGTH_PIXELS = 8
_INTERIOR_SEARCH_SIDE_SAMPLES = 40


def overlay(image: RGBImage, result: Segmentation) -> RGBImage:
    """The image with each object tinted and outlined, its blur vector drawn to scale, and the verdict in a corner."""
    canvas = Canvas(image)
    if result.mask.any():
        labels, stats = label_components(resize_nearest(result.mask, canvas.shape))
        labels_by_area = np.argsort(-stats[1:, cv2.CC_STAT_AREA]) + 1
        for label, color in zip(labels_by_area, cycle(OBJECT_COLORS)):
            canvas.draw_region((labels == label).view(np.uint8), color)
    for moving_object in result.objects[: len(OBJECT_COLORS)]:
        if moving_object.area > _MIN_ARROW_AREA_FRACTION * result.mask.size:
            center = _find_interior_point(result.mask, moving_object)
            canvas.draw_blur_vector(center, moving_object.length, moving_object.angle)
    if result.scene == Scene.SHAKE:
        height, width = result.shape
        canvas.draw_blur_vector(complex(width, height) / 2, result.shake, result.shake_angle)
    canvas.draw_title(result.scene.replace("_", " "))
    return canvas.pixels


def draw_mask(image: RGBImage, mask: Mask, color: Color = OBJECT_COLORS[0]) -> RGBImage:
    """The image with `mask`, which spans it at any resolution, tinted and outlined."""
    canvas = Canvas(image)
    canvas.draw_region(resize_nearest(mask, canvas.shape).astype(np.uint8), color)
    return canvas.pixels


def cutout(image: RGBImage, result: Segmentation) -> ByteArray:
    """The moving objects as (H, W, 4) RGBA. Transparent pixels are black, so the background cannot be recovered."""
    alpha = to_uint8(result.alpha)
    return np.dstack([image * (alpha > 0)[..., None], alpha])


def depth(image: RGBImage, result: Segmentation) -> RGBImage:
    """The depth layers, from yellow for the least defocused to violet for the most."""
    canvas, layers = Canvas(image), result.maps["layers"]
    coverages = [resize((layers == layer).astype(np.float32), canvas.shape) for layer in range(layers.max() + 1)]
    colors = _colorize_map(np.argmax(coverages, axis=0))
    return (0.6 * colors + 0.4 * to_grayscale(canvas.pixels)[..., None]).astype(np.uint8)


def kernel_grid(image: RGBImage, result: Segmentation) -> RGBImage:
    """The local kernels, to scale, over the dimmed image. Opacity shows the estimator's confidence."""
    canvas, field = Canvas(image), result.kernels
    grid_side = min(_MAX_KERNEL_GRID_SIDE_CELLS, get_equivalent_side(canvas.shape) / _MIN_KERNEL_CELL_PIXELS)
    grid_shape = limit_shape(canvas.shape, grid_side)
    lengths, angles, sigmas, confidences = (
        resize_nearest(values, grid_shape) for values in (field.length, field.angle, field.sigma, field.confidence)
    )
    center_x, center_y = get_cell_centers(grid_shape, canvas.shape)
    min_sigma = _MIN_VISIBLE_SIGMA_LINE_WIDTHS * canvas.line_width
    max_length = 2 * canvas.shape[1] / grid_shape[1]
    opacity = np.zeros(canvas.shape, np.float32)
    for row, column in np.ndindex(grid_shape):
        sigma = np.clip(sigmas[row, column] * canvas.scale, min_sigma, max_length / 8)
        length = min(lengths[row, column] * canvas.scale, max_length)
        kernel = composite_kernel(length, float(angles[row, column]), sigma)
        top = round(center_y[row, 0]) - kernel.shape[0] // 2
        left = round(center_x[0, column]) - kernel.shape[1] // 2
        window = opacity[max(top, 0) : top + kernel.shape[0], max(left, 0) : left + kernel.shape[1]]
        cropped_kernel = kernel[max(-top, 0) :, max(-left, 0) :][: window.shape[0], : window.shape[1]]
        np.maximum(window, cropped_kernel / kernel.max() * (0.3 + 0.7 * confidences[row, column]), out=window)
    canvas.draw_highlight(opacity)
    return canvas.pixels


def steps(image: RGBImage, result: Segmentation) -> RGBImage:
    """A montage of the image, the method's intermediate maps and the mask."""
    thumbnail = downscale_image(image, _STEP_PANEL_SIDE)
    panels = []
    for title, values in {"photo": None, **result.steps, "mask": result.mask}.items():
        canvas = Canvas(thumbnail)
        if values is not None:
            colors = resize_nearest(_colorize_map(values), canvas.shape)
            canvas.pixels = (0.7 * colors + 0.3 * to_grayscale(thumbnail)[..., None]).astype(np.uint8)
        canvas.draw_title(title)
        panels.append(np.pad(canvas.pixels, [(2, 2), (2, 2), (0, 0)]))
    while len(panels) % _STEP_PANELS_PER_ROW:
        panels.append(np.zeros_like(panels[0]))
    return np.vstack([np.hstack(row) for row in batched(panels, _STEP_PANELS_PER_ROW, strict=True)])


def to_uint8(values: FloatArray) -> ByteArray:
    """Scale values in [0, 1] to [0, 255], with rounding."""
    return cv2.convertScaleAbs(values, alpha=255)


def _colorize_map(values: Array) -> RGBImage:
    """Color an (h, w) map by its dtype.

    Complex blur vectors get a hue for the angle and a brightness for the length. Integer labels, and booleans or floats
    in [0, 1], get a colormap.
    """
    if values.dtype.kind == "c":
        lengths = np.abs(values)
        brightness = to_uint8(np.sqrt(lengths / max(lengths.max(), _MIN_FULL_BRIGHTNESS_LENGTH_PIXELS)))
        hsv = np.dstack([get_blur_angle(values).astype(np.uint8), np.full_like(brightness, 255), brightness])
        return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)
    if values.dtype.kind in "iu":
        return cv2.applyColorMap(to_uint8(1 - values / max(values.max(), 1)), cv2.COLORMAP_VIRIDIS)[..., ::-1]
    return cv2.applyColorMap(to_uint8(values.astype(np.float32)), cv2.COLORMAP_MAGMA)[..., ::-1]


def _find_interior_point(mask: Mask, moving_object: MovingObject) -> complex:
    """The point of the object that is farthest from its boundary, as x + iy. The centroid can lie outside it."""
    left, top, right, bottom = moving_object.box
    stride = max(1, min(right - left, bottom - top) // _INTERIOR_SEARCH_SIDE_SAMPLES)
    padded = np.pad(mask[top:bottom:stride, left:right:stride], 1).view(np.uint8)
    *_, (x, y) = cv2.minMaxLoc(cv2.distanceTransform(padded, cv2.DIST_L2, 3))
    return complex(left + (x - 1) * stride, top + (y - 1) * stride)
