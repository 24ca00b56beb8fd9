"""Evaluates scikit-image's frontal face cascade of local binary patterns (LBP) within a mask.

scikit-image's own evaluator cannot skip windows, and importing it takes longer than segmenting a photo.
"""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import cv2
import numpy as np

from blurseg.imaging.arrays import Array, ByteArray, FloatArray, IntArray, Mask, get_shape
from blurseg.imaging.crops import Box

WINDOW_SIDE_PIXELS = 24

_SCALE_FACTOR = 1.15
_MAX_DENSE_WINDOW_COUNT = 4000
"""Of more windows than this, every other one is tested, and then the neighbors of each detection."""
_CONFIRMATION_RADIUS_PIXELS = 2
_MIN_NEIGHBOR_COUNT, _NEIGHBOR_DISTANCE_SIDES = 5, 0.25
"""A face is found by this many windows, at most this far apart in position and in size."""
_MIN_SEARCHED_FRACTION, _SEARCH_MARGIN_PIXELS = 0.6, 6
_NEIGHBOR_BLOCKS = ((1, 0), (2, 0), (2, 1), (2, 2), (1, 2), (0, 2), (0, 1), (0, 0))
"""The row and column of each block around the center of a feature's 3 x 3, from the code's least significant bit."""


class _Stage(NamedTuple):
    """A window passes if the sum of its features' `scores`, (features, 256) by LBP code, reaches `threshold`.

    `rows` and `columns` are the (4, 4, features) corners of the features' blocks within the window.
    """

    rows: IntArray
    columns: IntArray
    scores: FloatArray
    threshold: float


def find_face_squares(luma: ByteArray, search_mask: Mask) -> list[FloatArray]:
    """Return the center x, center y and side of each face in `luma` that is mostly in `search_mask`, largest first."""
    return _merge_neighbors(_scan_pyramid(cv2.merge([luma, search_mask.view(np.uint8) * np.uint8(255)])))


def _scan_pyramid(planes: ByteArray) -> FloatArray:
    """Return the (N, 3) center x, center y and side of the windows with a face.

    `planes` are (H, W, 2): the luma, and 255 where a face may be. All scales are stacked and scanned as one image.
    """
    left, top, width, height = cv2.boundingRect(np.ascontiguousarray(planes[..., 1]))
    area = Box(left, top, left + width, top + height).expand(*(_SEARCH_MARGIN_PIXELS,) * 2, get_shape(planes))
    level, levels = planes[area.slices], []
    window = (WINDOW_SIDE_PIXELS,) * 2
    while min(get_shape(level)) > WINDOW_SIDE_PIXELS:
        is_candidate = cv2.blur(level[..., 1], window, anchor=(0, 0)) > 255 * _MIN_SEARCHED_FRACTION
        is_candidate[-WINDOW_SIDE_PIXELS:] = is_candidate[:, -WINDOW_SIDE_PIXELS:] = False
        if not is_candidate.any():
            break
        levels.append((level[..., 0], is_candidate))
        scale = _SCALE_FACTOR ** -len(levels)
        level = cv2.resize(planes[area.slices], None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    if not levels:
        return np.empty((0, 3))
    level_tops = np.cumsum([0, *(len(luma) for luma, _ in levels)])
    stack = np.zeros((2, level_tops[-1], area.shape[1]), np.uint8)
    for level_top, (luma, is_candidate) in zip(level_tops, levels, strict=False):
        stack[:, level_top : level_top + len(luma), : luma.shape[1]] = luma, is_candidate
    rows, columns = _scan_candidates(stack[0], stack[1].view(bool)).T
    indices = np.searchsorted(level_tops, rows, "right") - 1
    scales = _SCALE_FACTOR**indices
    x, y = (np.array([columns, rows - level_tops[indices]]) + WINDOW_SIDE_PIXELS / 2) * scales
    return np.column_stack([x + area.left, y + area.top, WINDOW_SIDE_PIXELS * scales])


def _scan_candidates(luma: ByteArray, is_candidate: Mask) -> IntArray:
    """As `_find_windows`, but with a sparse scan first if there are many candidates."""
    if np.count_nonzero(is_candidate) <= _MAX_DENSE_WINDOW_COUNT:
        return _find_windows(luma, is_candidate)
    selected = is_candidate.copy()
    selected[::2, 1::2] = selected[1::2, ::2] = False
    windows = _find_windows(luma, selected)
    is_near = np.zeros(luma.shape, np.uint8)
    is_near[*windows.T] = 1
    is_near = cv2.dilate(is_near, np.ones((2 * _CONFIRMATION_RADIUS_PIXELS + 1,) * 2, np.uint8))
    return _find_windows(luma, is_candidate & is_near.view(bool))


def _merge_neighbors(squares: FloatArray) -> list[FloatArray]:
    """Return the mean of each large cluster of (N, 3) `squares`, as from `_scan_pyramid`, largest first."""
    means = []
    while len(squares):
        distances = np.abs(squares - squares[:, None]).max(-1) / squares[:, 2:]
        is_neighbor = distances <= _NEIGHBOR_DISTANCE_SIDES
        index = is_neighbor.sum(1).argmax()
        if is_neighbor[index].sum() < _MIN_NEIGHBOR_COUNT:
            break
        means.append(squares[is_neighbor[index]].mean(0))
        squares = squares[distances[index] > 2 * _NEIGHBOR_DISTANCE_SIDES]
    return sorted(means, key=lambda square: -square[2])


def _find_windows(luma: ByteArray, is_candidate: Mask) -> IntArray:
    """Return the (N, 2) top and left of the windows in `luma` that pass every stage.

    `is_candidate` has the shape of `luma`, and marks the top left pixels of the windows to test, which must fit in it.
    """
    integral = cv2.integral(luma)
    stride = integral.shape[1]
    tops, lefts = np.divmod(np.flatnonzero(is_candidate), luma.shape[1])
    offsets = tops * stride + lefts
    for stage in _load_stages():
        if not offsets.size:
            break
        corners = integral.take((stage.rows * stride + stage.columns)[..., None] + offsets)
        blocks = np.diff(np.diff(corners, axis=0), axis=1)
        codes = np.zeros(blocks.shape[2:], np.uint8)
        for bit, position in enumerate(_NEIGHBOR_BLOCKS):
            codes |= (blocks[position] >= blocks[1, 1]).view(np.uint8) << bit
        offsets = offsets[np.take_along_axis(stage.scores, codes, axis=1).sum(0) >= stage.threshold]
    return np.column_stack(np.divmod(offsets, stride))


@cache
def _load_stages() -> list[_Stage]:
    """Parse the cascade, which is in OpenCV's XML format."""
    package = find_spec("skimage")
    assert package is not None and package.origin is not None
    root = ElementTree.parse(Path(package.origin).parent / "data" / "lbpcascade_frontalface_opencv.xml")
    rectangles = _parse_rows(root.getroot(), "rect", np.int64)
    stages = []
    for stage in root.iterfind(".//stages/_"):
        nodes, leaves = _parse_rows(stage, "internalNodes", np.int32), _parse_rows(stage, "leafValues", np.float32)
        left, top, width, height = rectangles[nodes[:, 2]].T
        rows, columns = np.indices((4, 4, 1))[:2]
        is_first_leaf = np.unpackbits(nodes[:, 3:].astype("<i4").view(np.uint8), axis=1, bitorder="little")
        scores = np.where(is_first_leaf, leaves[:, :1], leaves[:, 1:])
        threshold = _parse_rows(stage, "stageThreshold", np.float32).item() - 1e-5  # for the sum's rounding
        stages.append(_Stage(top + rows * height, left + columns * width, scores, threshold))
    return stages


def _parse_rows(element: ElementTree.Element, tag: str, dtype: type[np.generic]) -> Array:
    return np.array([(child.text or "").split() for child in element.iter(tag)], dtype)
