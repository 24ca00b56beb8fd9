"""Upsamples a coarse mask to a large image, with its boundary aligned to the image's edges.

This is the fast guided filter (He and Sun, 2015): a local linear model from color to mask is fitted on a downscaled
copy, and evaluated at full resolution only in the tiles that the boundary crosses.
"""

from itertools import product

import cv2
import numpy as np

from blurseg.imaging.arrays import FloatArray, Mask, RGBImage, get_equivalent_side, get_shape, resize
from blurseg.imaging.crops import Box
from blurseg.imaging.masks import upsample_mask

WINDOW_SIDE_PIXELS = 15
REGULARIZATION = 0.004
"""The guided filter's epsilon, for intensities in [0, 1]."""
TILE_SIDE_PIXELS = 256

_MASK_THRESHOLD = 0.5
_MIN_MIXED_FRACTION = 1e-4
"""A window with less than this fraction of foreground or of background is uniform, and has zero gains."""
_MIN_CONTOUR_RELATIVE_SIDE = 0.015


def upsample_mask_guided(mask: Mask, preview: RGBImage, image: RGBImage) -> Mask:
    """Return `mask` at the size of `image`, of which `preview` is a downscaled copy."""
    height, width = shape = get_shape(image)
    if not mask.any():
        return np.zeros(shape, bool)
    coarse_mask = upsample_mask(mask, get_shape(preview)).view(np.uint8)
    boundary_band = cv2.morphologyEx(coarse_mask, cv2.MORPH_GRADIENT, np.ones((WINDOW_SIDE_PIXELS // 2 | 1,) * 2))
    coefficients = _fit_local_linear_model(preview / np.float32(255), coarse_mask.astype(np.float32))
    coefficients = coefficients * np.array([1 / 255, 1 / 255, 1 / 255, 1], np.float32)  # gains for uint8 colors
    # Outside the band, the model is the constant mask value.
    coefficients[boundary_band == 0] = coarse_mask[boundary_band == 0, None] * [0, 0, 0, 1]

    dilated_band, scale = cv2.dilate(boundary_band, np.ones((5, 5))), len(preview) / height
    upsampled = resize(coarse_mask, shape).astype(bool)
    for top, left in product(range(0, height, TILE_SIDE_PIXELS), range(0, width, TILE_SIDE_PIXELS)):
        box = Box(left, top, min(left + TILE_SIDE_PIXELS, width), min(top + TILE_SIDE_PIXELS, height))
        rows = slice(int(top * scale), int(box.bottom * scale) + 1)
        columns = slice(int(left * scale), int(box.right * scale) + 1)
        if dilated_band[rows, columns].any():
            tile = box.sample(coefficients, shape)
            filtered = np.einsum("hwc,hwc->hw", tile[..., :3], image[box.slices]) + tile[..., 3]
            upsampled[box.slices] = filtered > _MASK_THRESHOLD
    _remove_small_contours(upsampled, min_area=(_MIN_CONTOUR_RELATIVE_SIDE * get_equivalent_side(shape)) ** 2)
    return upsampled


def _fit_local_linear_model(guide: FloatArray, mask: FloatArray) -> FloatArray:
    """Return (H, W, 4) coefficients, three color gains and an offset, that predict `mask` from (H, W, 3) `guide`."""
    mean_color, mean_mask = _apply_box_filter(guide), _apply_box_filter(mask)
    is_mixed = (mean_mask > _MIN_MIXED_FRACTION) & (mean_mask < 1 - _MIN_MIXED_FRACTION)
    colors = mean_color[is_mixed]
    moments = np.stack([_apply_box_filter(guide * guide[..., [channel]])[is_mixed] for channel in range(3)], 1)
    covariance = moments - colors[:, :, None] * colors[:, None] + REGULARIZATION * np.eye(3)
    cross_covariance = _apply_box_filter(guide * mask[..., None])[is_mixed] - colors * mean_mask[is_mixed][:, None]
    gains = np.zeros_like(guide)
    gains[is_mixed] = np.linalg.solve(covariance, cross_covariance[..., None])[..., 0]
    offsets = mean_mask - (gains * mean_color).sum(-1)
    return _apply_box_filter(np.dstack([gains, offsets]))


def _apply_box_filter(planes: FloatArray) -> FloatArray:
    return cv2.blur(planes, (WINDOW_SIDE_PIXELS, WINDOW_SIDE_PIXELS))


def _remove_small_contours(mask: Mask, min_area: float) -> None:
    """Remove, in place, the holes and components that noise and fine texture produce along a blurred boundary."""
    pixels = mask.view(np.uint8)
    contours, _ = cv2.findContours(pixels, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    holes, components = [], []
    for contour in contours:
        signed_area = cv2.contourArea(contour, oriented=True)
        if 0 < signed_area < min_area:
            holes.append(contour)
        elif -min_area < signed_area <= 0:
            components.append(contour)
    for small_contours, fill_value in ((holes, 1), (components, 0)):
        for contour in small_contours:
            cv2.drawContours(pixels, [contour], 0, (fill_value,), cv2.FILLED)
