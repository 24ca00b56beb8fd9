"""Connected components and resampling of binary masks."""

from typing import NamedTuple

import cv2
import numpy as np

from blurseg.imaging.arrays import Array, IntArray, Mask, Shape, get_shape, resize

_UPSAMPLING_SIGMA_CELLS = 0.7
_BINARIZATION_THRESHOLD = 127


class Component(NamedTuple):
    """A connected component: its label, its (left, top, right, bottom) box with exclusive ends, and its pixel count."""

    label: int
    box: tuple[int, int, int, int]
    area: int


def upsample_mask(mask: Array, shape: Shape) -> Mask:
    """Resample a boolean or 0/1 (h, w) `mask` to `shape`, smoothing the staircase of its grid."""
    if get_shape(mask) == shape:
        return mask.astype(bool)
    smoothed = cv2.GaussianBlur(mask.astype(np.uint8) * np.uint8(255), (3, 3), _UPSAMPLING_SIGMA_CELLS)
    return resize(smoothed, shape) > _BINARIZATION_THRESHOLD


def remove_small_components(mask: Mask, min_area_fraction: float = 0.001) -> Mask:
    """Return the (H, W) `mask` without the components that cover less than `min_area_fraction` of the image."""
    labels, stats = label_components(mask)
    return mask & (stats[:, cv2.CC_STAT_AREA] >= min_area_fraction * mask.size)[labels]


def label_components(mask: Array) -> tuple[IntArray, IntArray]:
    """Label the 8-connected components of a boolean or 0/1 (H, W) `mask`.

    Returns:
        The (H, W) int32 labels, 0 for the background; and (N + 1, 5) statistics: each label's left, top, width,
        height and area in pixels.
    """
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8, copy=False))
    return labels, stats


def find_components(mask: Array) -> tuple[IntArray, list[Component]]:
    """Return the labels of `label_components`, and the foreground components in the order of their labels."""
    labels, stats = label_components(mask)
    components = [
        Component(label, (left, top, left + width, top + height), area)
        for label, (left, top, width, height, area) in enumerate(stats[1:].tolist(), 1)
    ]
    return labels, components
