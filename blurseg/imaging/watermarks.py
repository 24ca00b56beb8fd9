"""Detects text overlays, such as watermarks and timestamps, that are far sharper than the rest of an image."""

from typing import NamedTuple

import cv2
import numpy as np

from blurseg.imaging.arrays import ByteArray, Mask, Shape, get_equivalent_side, get_shape
from blurseg.imaging.crops import Box
from blurseg.imaging.masks import find_components, label_components

_CELL_PIXELS = 8
_SCENE_DETAIL_QUANTILE = 0.8
"""Of the cells' peak detail, which is the absolute Laplacian in gray levels. An overlay covers fewer cells."""
_MIN_STROKE_DETAIL, _MIN_STROKE_TO_SCENE_RATIO = 14, 2.5
_THRESHOLD_FACTORS = 1, 2
"""The higher threshold separates strong text from the scene's edges that touch it."""
_MIN_STROKE_CELL_COUNT = 5
_MIN_STRUCTURE_CONTRAST, _MIN_STRUCTURED_FRACTION = 8, 0.15
"""The range of gray levels over 3 x 3 cells that counts as structure, and the fraction of cells that must have it."""

_WORD_GAP_FRACTION = 0.035
"""Of the image's equivalent side: the largest gap within a line of text."""
_MIN_LINE_HEIGHT_PIXELS, _MAX_LINE_HEIGHT_FRACTION, _MIN_LINE_ASPECT_RATIO = 6, 0.2, 2
_MARGIN_FRACTION, _MAX_MARGINAL_LINE_HEIGHT_FRACTION, _MAX_VERTICAL_LINE_HEIGHT_FRACTION = 0.2, 0.11, 0.06
"""A timestamp or a credit is small and within this margin of the frame. Vertical text is detected only there."""
_LONG_LINE_ASPECT_RATIO = 8
_MIN_CUE_COUNT = 2
"""A sharp subject, such as a car in a pan, may have glyph-like parts and one further property of text."""
_MIN_REGULAR_GLYPH_COUNT, _MIN_REGULAR_INK_FRACTION = 5, 0.7
_INK_QUANTILES = 0.15, 0.85
_MAX_LEVEL_SPREAD, _MAX_CONTRAST_SPREAD = 0.15, 0.55
"""The range between `_INK_QUANTILES` along the strokes' ridges, relative to their median contrast."""
_MIN_GLYPH_COUNT, _MIN_STROKE_CROSSING_COUNT = 3, 6
_MIN_GLYPH_HEIGHT_FRACTION, _MAX_GLYPH_ASPECT_RATIO = 0.35, 5
_BASELINE_TOLERANCE_FRACTION = 0.1
_MIN_ALIGNED_FRACTION = 0.6
_MIN_EXPLAINED_FRACTION = 0.7
"""The fraction of a line's steep pixels that must be on the outline of a glyph."""
_BOX_MARGIN_PIXELS, _MASK_MARGIN_PIXELS = 3, 2
_MAX_SPACE_HEIGHTS = 2.5

_SURROUND_DETAIL_QUANTILE, _MIN_ISOLATION_RATIO = 0.95, 3
_MIN_PAGE_INK_RATIO, _MAX_PAPER_SPREAD = 0.4, 0.2
_MAX_BLOCK_HEIGHT_FRACTION = 0.4


class _TextLine(NamedTuple):
    """A line of text in `box`, whose steep pixels have a median detail of `stroke_detail`.

    `operation` is the top-hat or black-hat transform that extracts its glyphs, with a response above `ink_threshold`.
    """

    box: Box
    stroke_detail: float
    operation: int
    ink_threshold: float


class _Glyphs(NamedTuple):
    """The 0/1 `mask` of a line's glyphs. It `is_regular` if many of them, with most of the ink, share a baseline."""

    mask: ByteArray
    is_regular: bool


def find_watermarks(gray: ByteArray) -> Mask | None:
    """Return the mask of the horizontal or vertical text overlays in uint8 `gray`, or None if there is none.

    On a sharp image, an overlay does not affect the blur estimate and is not detected.
    """
    if min(gray.shape) < _CELL_PIXELS**2:
        return None
    detail = cv2.convertScaleAbs(cv2.Laplacian(gray, cv2.CV_16S))
    cell_peaks = cv2.dilate(detail, _get_square(_CELL_PIXELS))[_CELL_PIXELS // 2 :: _CELL_PIXELS, ::_CELL_PIXELS]
    sorted_peaks = np.sort(cell_peaks, axis=None, stable=True)
    scene_detail = float(sorted_peaks[int(_SCENE_DETAIL_QUANTILE * sorted_peaks.size)])
    threshold = max(_MIN_STROKE_DETAIL, _MIN_STROKE_TO_SCENE_RATIO * scene_detail)
    for factor in _THRESHOLD_FACTORS:
        if sorted_peaks[-_MIN_STROKE_CELL_COUNT] <= factor * threshold:
            break
        if (mask := _cover_overlays(gray, detail, factor * threshold)).any():
            return mask if _has_structure(gray, mask) else None
    return None


def _cover_overlays(gray: ByteArray, detail: ByteArray, threshold: float) -> Mask:
    """Return the mask of the lines of text whose strokes have a `detail` above `threshold`."""
    is_steep = (detail > int(threshold)).view(np.uint8)
    pooled = cv2.dilate(is_steep, _get_square(2), anchor=(0, 0))[::2, ::2]
    mask = np.zeros(gray.shape, bool)
    for is_vertical in (False, True):
        planes = [plane.T if is_vertical else plane for plane in (gray, detail, is_steep)]
        clusters = _find_clusters(pooled.T if is_vertical else pooled)
        boxes = [box for box in clusters if _may_be_line(box, get_shape(planes[0]), is_vertical)]
        lines = [line for box in boxes if (line := _read_line(*planes, box=box))]
        for line in lines:
            if _is_overlay(planes[0], planes[1], line, lines):
                box = _extend_line(line.box, clusters, get_shape(planes[0]))
                (mask.T if is_vertical else mask)[box.slices] |= _cover_glyphs(planes[0], planes[2], line, box)
    return mask


def _get_square(side: int) -> ByteArray:
    return np.ones((side, side), np.uint8)


def _find_clusters(pooled: ByteArray) -> list[Box]:
    """Return the full-resolution boxes of the horizontal clusters in a half-resolution mask of steep pixels."""
    gap_kernel = np.ones((1, int(_WORD_GAP_FRACTION * get_equivalent_side(get_shape(pooled))) | 1), np.uint8)
    clusters = cv2.morphologyEx(np.ascontiguousarray(pooled), cv2.MORPH_CLOSE, gap_kernel)
    contours, _ = cv2.findContours(clusters, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return [
        Box(2 * left, 2 * top, 2 * (left + width), 2 * (top + height))
        for left, top, width, height in map(cv2.boundingRect, contours)
    ]


def _may_be_line(box: Box, shape: Shape, is_vertical: bool) -> bool:
    """Whether `box` has the proportions of a line of text. If `is_vertical`, `box` and `shape` are transposed."""
    height, width = box.shape
    if height < _MIN_LINE_HEIGHT_PIXELS or width < _MIN_LINE_ASPECT_RATIO * height:
        return False
    if is_vertical:
        return _is_small_and_marginal(box, shape, _MAX_VERTICAL_LINE_HEIGHT_FRACTION)
    return height <= _MAX_LINE_HEIGHT_FRACTION * get_equivalent_side(shape)


def _is_small_and_marginal(box: Box, shape: Shape, max_height_fraction: float) -> bool:
    is_in_margin = min(box.bottom, shape[0] - box.top) <= _MARGIN_FRACTION * shape[0]
    return is_in_margin and box.shape[0] <= max_height_fraction * get_equivalent_side(shape)


def _extend_line(box: Box, clusters: list[Box], shape: Shape) -> Box:
    """Add to a line's `box` the nearby `clusters` in the same rows: short words, symbols and faint glyphs."""
    height = box.shape[0]
    rows = box.expand(0, height // 3, shape)
    neighbors = [other for other in clusters if other.top >= rows.top and other.bottom <= rows.bottom]
    for other in sorted(neighbors, key=lambda other: max(other.left - rows.right, rows.left - other.right)):
        if max(other.left - box.right, box.left - other.right) <= _MAX_SPACE_HEIGHTS * height:
            left, top, right, bottom = other.expand(_BOX_MARGIN_PIXELS, _BOX_MARGIN_PIXELS, shape)
            box = Box(min(box.left, left), min(box.top, top), max(box.right, right), max(box.bottom, bottom))
    return box


def _cover_glyphs(gray: ByteArray, is_steep: ByteArray, line: _TextLine, box: Box) -> Mask:
    """Return the mask within `box` of the steep pixels and of the ink of `line`, with a margin."""
    is_ink = _extract_ink(gray[box.slices], line.operation, line.box.shape[0]) > line.ink_threshold
    return cv2.dilate(is_steep[box.slices] | is_ink, _get_square(2 * _MASK_MARGIN_PIXELS + 1)).view(bool)


def _extract_ink(gray: ByteArray, operation: int, line_height: int) -> ByteArray:
    """Return the contrast of the strokes that are thinner than a bold glyph's in a line of `line_height` pixels."""
    return cv2.morphologyEx(np.ascontiguousarray(gray), operation, _get_square(max(5, line_height // 3) | 1))


def _read_line(gray: ByteArray, detail: ByteArray, is_steep: ByteArray, *, box: Box) -> _TextLine | None:
    """Return the line in `box` if light or dark glyphs on a common baseline explain its steep pixels."""
    line_height = box.shape[0]
    box = box.expand(_BOX_MARGIN_PIXELS, _BOX_MARGIN_PIXELS, get_shape(gray))
    steep = np.ascontiguousarray(is_steep[box.slices]).view(bool)
    if np.count_nonzero(steep[:, 1:] > steep[:, :-1]) < _MIN_STROKE_CROSSING_COUNT * line_height / 3:
        return None
    near_steep = cv2.dilate(steep.view(np.uint8), _get_square(max(3, line_height // 4) | 1)).view(bool)
    for operation in (cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT):
        ink = _extract_ink(gray[box.slices], operation, line_height) * near_steep
        ink_threshold, is_ink = cv2.threshold(ink, 0, 1, cv2.THRESH_OTSU)
        glyphs = _select_glyphs(is_ink, line_height)
        if glyphs is None or cv2.dilate(glyphs.mask, _get_square(5))[steep].mean() < _MIN_EXPLAINED_FRACTION:
            continue
        cues = (
            glyphs.is_regular,
            _has_uniform_ink(gray[box.slices], ink, is_ink),
            _is_small_and_marginal(box, get_shape(gray), _MAX_MARGINAL_LINE_HEIGHT_FRACTION),
            box.shape[1] >= _LONG_LINE_ASPECT_RATIO * line_height,
        )
        if sum(cues) < _MIN_CUE_COUNT:
            continue
        stroke_detail = float(np.median(detail[box.slices][steep]))
        return _TextLine(box, stroke_detail, operation, ink_threshold)
    return None


def _select_glyphs(is_ink: ByteArray, line_height: int) -> _Glyphs | None:
    """Return the glyph-sized components of the 0/1 `is_ink`, or None unless they form a line of text."""
    labels, stats = label_components(is_ink)
    _, tops, widths, heights, areas = stats.T
    is_glyph = (heights >= _MIN_GLYPH_HEIGHT_FRACTION * line_height) & (widths <= _MAX_GLYPH_ASPECT_RATIO * heights)
    is_glyph[0] = False
    bottoms = (tops + heights)[is_glyph]
    if len(bottoms) < _MIN_GLYPH_COUNT:
        return None
    shares_baseline = np.abs(bottoms - bottoms[:, None]) <= max(1, _BASELINE_TOLERANCE_FRACTION * line_height)
    aligned_areas = areas[is_glyph][shares_baseline[shares_baseline.sum(1).argmax()]]
    mask = is_glyph[labels]
    if (
        len(aligned_areas) < max(_MIN_GLYPH_COUNT, _MIN_ALIGNED_FRACTION * len(bottoms))
        or (mask[:, 1:] > mask[:, :-1]).sum(1).max() < _MIN_STROKE_CROSSING_COUNT
    ):
        return None
    has_most_ink = bool(aligned_areas.sum() >= _MIN_REGULAR_INK_FRACTION * areas[1:].sum())
    return _Glyphs(mask.view(np.uint8), has_most_ink and len(aligned_areas) >= _MIN_REGULAR_GLYPH_COUNT)


def _has_uniform_ink(gray: ByteArray, ink: ByteArray, is_ink: ByteArray) -> bool:
    """Whether all strokes have one gray level, as opaque text does, or a similar contrast, as translucent text does."""
    is_ridge = is_ink.view(bool) & (ink == cv2.dilate(ink, _get_square(3)))
    level_spread, contrast_spread = (
        np.ptp(np.quantile(plane[is_ridge], _INK_QUANTILES)) / np.median(ink[is_ridge]) for plane in (gray, ink)
    )
    return bool(level_spread <= _MAX_LEVEL_SPREAD or contrast_spread <= _MAX_CONTRAST_SPREAD)


def _is_overlay(gray: ByteArray, detail: ByteArray, line: _TextLine, lines: list[_TextLine]) -> bool:
    """Whether the block of text that contains `line` is isolated, unlike that on a sharp object or on a page."""
    line_height = line.box.shape[0]
    covered = np.zeros(gray.shape, np.uint8)
    for other in lines:
        covered[other.box.expand(0, other.box.shape[0] // 3, get_shape(gray)).slices] = 1
    center_x, center_y = map(int, line.box.center)
    labels, blocks = find_components(covered)
    block = Box(*blocks[labels[center_y, center_x] - 1].box)
    if block.shape[0] > _MAX_BLOCK_HEIGHT_FRACTION * len(gray):
        return False
    surround = block.expand(0, line_height, get_shape(gray))
    bands = [
        band for band in (surround._replace(bottom=block.top), surround._replace(top=block.bottom)) if band.shape[0]
    ]
    band_details = [np.quantile(detail[band.slices], _SURROUND_DETAIL_QUANTILE) for band in bands]
    if _MIN_ISOLATION_RATIO * max(band_details) > line.stroke_detail:
        return False
    return not any(_is_page(plane, line, surround, bands) for plane in (gray, ~gray))


def _is_page(gray: ByteArray, line: _TextLine, surround: Box, bands: list[Box]) -> bool:
    """Whether `surround` is uniform paper, with dark ink in each of `bands` too. Defocus preserves the ink's sum."""
    region = np.ascontiguousarray(gray[surround.slices])
    paper = cv2.morphologyEx(region, cv2.MORPH_CLOSE, _get_square(line.box.shape[0] | 1))
    ink = paper - region
    line_ink, *band_inks = (ink[box.shift(-surround.left, -surround.top).slices].mean() for box in (line.box, *bands))
    return bool(
        min(band_inks) > _MIN_PAGE_INK_RATIO * line_ink and paper.std() < _MAX_PAPER_SPREAD * line.ink_threshold
    )


def _has_structure(gray: ByteArray, text_mask: Mask) -> bool:
    """Whether there is a scene besides the text. Text on a blank background is itself the subject."""
    cells = np.s_[::_CELL_PIXELS, ::_CELL_PIXELS]
    contrast = cv2.morphologyEx(cv2.blur(gray, (_CELL_PIXELS, _CELL_PIXELS))[cells], cv2.MORPH_GRADIENT, _get_square(3))
    is_near_text = cv2.dilate(text_mask.view(np.uint8), _get_square(4 * _CELL_PIXELS))[cells].view(bool)
    return bool(np.mean((contrast >= _MIN_STRUCTURE_CONTRAST) & ~is_near_text) >= _MIN_STRUCTURED_FRACTION)
