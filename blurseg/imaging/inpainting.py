"""Fills masked pixels from their surroundings, without adding edges."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from blurseg.imaging.arrays import (
    Array,
    ByteArray,
    FloatArray,
    Mask,
    RGBImage,
    Shape,
    downscale_image,
    get_equivalent_side,
    get_shape,
    limit_shape,
    resize,
    resize_nearest,
)
from blurseg.imaging.crops import Box

_OPAQUE = 255
_CONTEXT_PIXELS = 16
_STROKE_RADIUS_PIXELS, _STROKE_SIGMA_PIXELS = 3, 1.5
_CREASE_SIGMA_PIXELS = 1.5
_MAX_OFFSET_SIDE_CELLS, _OFFSET_SIGMA_CELLS = 160, 1.5
_SMOOTHING_SIGMAS_PIXELS = (4, 4, 2, 2, 1, 1)
"""Diffusion steps, which remove the discontinuity at the mask's boundary."""
_MAX_FILL_SIDE_PIXELS = 640
_MIN_WEIGHT = 1e-6
_COPY_FLAGS = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP


class Patch(NamedTuple):
    """A `box` to fill, and the offset in pixels from it to the source of its texture."""

    box: Box
    x_offset: int
    y_offset: int


def inpaint_smoothly(image: RGBImage, mask: Mask) -> RGBImage:
    """Return a copy of `image` in which the (H, W) `mask`, which must not be full, is interpolated from the rest."""
    region = _get_bounding_box(mask.view(np.uint8)).expand(_CONTEXT_PIXELS, _CONTEXT_PIXELS, get_shape(image)).slices
    values = downscale_image(image[region], _MAX_FILL_SIDE_PIXELS).astype(np.float32)
    is_known = resize(mask[region].view(np.uint8) * np.uint8(255), get_shape(values)) == 0
    filled = _interpolate_by_pyramid(values, is_known.astype(np.float32))
    for sigma in _SMOOTHING_SIGMAS_PIXELS:
        filled = cv2.copyTo(values, is_known.view(np.uint8), cv2.GaussianBlur(filled, (0, 0), sigma))
    inpainted = image.copy()
    fill = resize(cv2.convertScaleAbs(filled), get_shape(mask[region]))
    cv2.copyTo(fill, mask[region].view(np.uint8), inpainted[region])
    return inpainted


def feather_mask(mask: Mask, width: float, shape: Shape) -> ByteArray:
    """Return uint8 opacities of `shape`: 255 on `mask`, falling smoothly to 0 over `width` pixels of `mask`."""
    distances = cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
    # Smoothing removes the creases between glyphs. It raises the distance on the mask by less than its sigma.
    distances = cv2.GaussianBlur(distances, (0, 0), _CREASE_SIGMA_PIXELS) - _CREASE_SIGMA_PIXELS
    ramp = np.clip(1 - distances / np.float32(width - _CREASE_SIGMA_PIXELS), 0, 1)
    return resize(cv2.convertScaleAbs(ramp**2 * (3 - 2 * ramp), alpha=_OPAQUE), shape)


def inpaint_strokes(image: RGBImage, mask: Mask, opacity: ByteArray) -> RGBImage:
    """Return a copy of `image` without the thin strokes of `mask`, which spans it at the same or a lower resolution.

    The fill is smoothed, so that it has no edge, and is composited at the (H, W) uint8 `opacity`.
    """
    fill = cv2.inpaint(resize(image, get_shape(mask)), mask.view(np.uint8), _STROKE_RADIUS_PIXELS, cv2.INPAINT_TELEA)
    fill = cv2.GaussianBlur(fill, (0, 0), _STROKE_SIGMA_PIXELS)
    box = _get_bounding_box(opacity)
    weights = opacity[box.slices] / np.float32(_OPAQUE)
    box_fill = cv2.convertScaleAbs(box.sample(fill, get_shape(image)))
    inpainted = image.copy()
    inpainted[box.slices] = cv2.blendLinear(box_fill, image[box.slices], weights, 1 - weights)
    return inpainted


def clone_patches(image: RGBImage, opacity: ByteArray, patches: Iterable[Patch]) -> RGBImage:
    """Return a copy of `image` that is covered with cloned texture in each of `patches`, at the uint8 `opacity`.

    Translated texture has the blur of its source, whereas a large smooth fill would be taken for defocus.
    Fully covered pixels have no influence on the result.
    """
    filled = image.copy()
    for box, x_offset, y_offset in patches:
        region = box.expand(_CONTEXT_PIXELS, _CONTEXT_PIXELS, get_shape(image))
        translation = np.array([[1, 0, region.left + x_offset], [0, 1, region.top + y_offset]], float)
        source, source_opacity = (
            cv2.warpAffine(plane, translation, region.shape[::-1], flags=_COPY_FLAGS, borderMode=cv2.BORDER_REFLECT_101)
            for plane in (image, opacity)
        )
        source = _blend_patch(source, np.zeros_like(source), source_opacity)
        blended = _blend_patch(image[region.slices], source, opacity[region.slices])
        filled[box.slices] = blended[box.shift(-region.left, -region.top).slices]
    return filled


def _get_bounding_box(plane: ByteArray) -> Box:
    left, top, width, height = cv2.boundingRect(plane)
    return Box(left, top, left + width, top + height)


def _blend_patch(target: RGBImage, source: RGBImage, opacity: ByteArray) -> RGBImage:
    """Composite `source` over `target`, plus a smooth offset that matches their colors around the covered pixels."""
    if not opacity.any():
        return target
    shape = get_shape(target)
    grid = limit_shape(shape, min(_MAX_OFFSET_SIDE_CELLS, get_equivalent_side(shape) / 2))
    differences = resize(target, grid).astype(np.float32) - resize(source, grid)
    is_known = resize(cv2.compare(opacity, _OPAQUE, cv2.CMP_EQ), grid) == 0
    offsets = _interpolate_by_pyramid(differences * is_known[..., None], is_known.astype(np.float32))
    offsets = cv2.GaussianBlur(offsets, (0, 0), _OFFSET_SIGMA_CELLS)
    fill = cv2.add(source, resize(np.rint(offsets).astype(np.int16), shape), dtype=cv2.CV_8U)
    weights = opacity / np.float32(_OPAQUE)
    return cv2.blendLinear(fill, target, weights, 1 - weights)


def fill_from_nearest(values: Array, mask: Mask) -> Array:
    """Replace the cells of the grid `values` under `mask`, which spans it at any resolution, by the nearest others."""
    is_masked = resize_nearest(mask, get_shape(values))
    if is_masked.all():
        return values
    _, labels = cv2.distanceTransformWithLabels(
        is_masked.astype(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    filled: Array = values[~is_masked][labels - 1]
    return filled


def _interpolate_by_pyramid(values: FloatArray, weights: FloatArray) -> FloatArray:
    """Push-pull interpolation of (H, W, 3) `values` with (H, W) `weights` in [0, 1]."""
    if weights.size == 1:
        return values
    coarse_weights = cv2.pyrDown(weights)
    coarse_values = cv2.pyrDown(values * weights[..., None]) / np.maximum(coarse_weights, _MIN_WEIGHT)[..., None]
    coarse_fill = _interpolate_by_pyramid(coarse_values, np.minimum(2 * coarse_weights, 1))
    return cv2.blendLinear(values, resize(coarse_fill, get_shape(values)), weights, 1 - weights)
