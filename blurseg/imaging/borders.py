"""Detects letterboxes and other uniform rectangular borders."""

from typing import NamedTuple

import cv2
import numpy as np

from blurseg.imaging.arrays import FloatArray, RGBImage, get_shape, to_grayscale
from blurseg.imaging.crops import Box

MAX_BLACK_LEVEL = 24
"""In 8-bit gray levels. It includes the black of limited-range video, 16."""
MIN_CONTENT_SIDE_PIXELS = 32

_SAMPLES_PER_LINE = 192
_MAX_DEPTH_FRACTION = 0.45
_LEVEL_TOLERANCE = 3
"""In gray levels: the deviation from the border's level that compression noise explains."""
_MIN_UNIFORM_FRACTION = 0.98
_JPEG_BLOCK_PIXELS = 8
_MIN_RINGING_LEVEL = 0.25
_MIN_STEP_RATIO = 3
"""The deviation just inside an edge, divided by the deviation just outside it."""
_COMPLETE_STEP_FRACTION, _MIN_ABRUPT_STEP_FRACTION = 0.85, 0.6
_MIN_COVERAGE, _MIN_SUPPORTED_COVERAGE = 0.7, 0.25
"""The fraction of a side that its edge must cover: alone, and where another side or a black level supports it."""
_MAX_PASS_COUNT = 3
"""Each pass removes one of several nested borders."""


class _Border(NamedTuple):
    """A uniform band along one side: its depth in pixels, its gray level, and the fraction of it with a step edge."""

    depth: int
    level: float
    coverage: float
    has_caption: bool


def find_content_box(image: RGBImage) -> Box:
    """Return the box inside the uniform borders of `image`, or the whole frame.

    A border ends in an abrupt edge along one row or column, which a clipped sky or a studio backdrop lacks.
    """
    height, width = get_shape(image)
    box = Box(0, 0, width, height)
    confirmed_levels: list[float] = []
    for _ in range(_MAX_PASS_COUNT):
        rows = image[box.slices]
        columns = rows.swapaxes(0, 1)
        borders = [_measure_border(lines) for lines in (columns, rows, columns[::-1], rows[::-1])]
        confirmed_levels += [border.level for border in borders if border and border.coverage >= _MIN_COVERAGE]
        left, top, right, bottom = (
            border.depth if border and _is_border(border, borders[index - 2], confirmed_levels) else 0
            for index, border in enumerate(borders)
        )
        inner = Box(box.left + left, box.top + top, box.right - right, box.bottom - bottom)
        if inner == box or min(inner.shape) < MIN_CONTENT_SIDE_PIXELS:
            break
        box = inner
    return box


def _is_border(border: _Border, opposite: _Border | None, confirmed_levels: list[float]) -> bool:
    is_paired = opposite is not None and abs(opposite.level - border.level) <= _LEVEL_TOLERANCE
    if border.has_caption and not is_paired:  # it may be a bird in a clipped sky above a level horizon
        return False
    is_confirmed = any(abs(level - border.level) <= _LEVEL_TOLERANCE for level in confirmed_levels)
    is_letterbox = opposite is not None and is_paired and abs(opposite.depth - border.depth) <= _JPEG_BLOCK_PIXELS
    return is_confirmed or (is_letterbox and border.level <= MAX_BLACK_LEVEL)


def _measure_border(lines: RGBImage) -> _Border | None:
    """Measure the uniform band at the start of the first axis of `lines`, if it ends in a straight edge."""
    samples = lines[: int(_MAX_DEPTH_FRACTION * len(lines)), :: max(1, lines.shape[1] // _SAMPLES_PER_LINE)]
    if len(samples) < _JPEG_BLOCK_PIXELS:
        return None
    outer_line = np.sort(cv2.cvtColor(np.ascontiguousarray(samples[:1]), cv2.COLOR_RGB2GRAY)[0])
    lower_quartile, level, upper_quartile = map(float, outer_line[np.arange(1, 4) * len(outer_line) // 4])
    if upper_quartile - lower_quartile > 2 * _LEVEL_TOLERANCE:
        return None
    deviation = np.abs(to_grayscale(np.ascontiguousarray(samples)) - level)
    uniform_fractions = (deviation <= _LEVEL_TOLERANCE).mean(1)
    # A caption covers less than half of a line, and a uniform line separates it from the edge.
    content_start = int(np.argmax(np.append(uniform_fractions, 0) < 1 / 2))
    is_uniform = uniform_fractions[:content_start] >= _MIN_UNIFORM_FRACTION
    uniform_depth = int(np.flatnonzero(is_uniform).max(initial=0))
    edge = _locate_edge(deviation, uniform_depth)
    if edge is None:
        return None
    ringing_start = max(0, edge[0] - 2 * _JPEG_BLOCK_PIXELS)  # subsampled chroma has blocks of twice the side
    return _Border(edge[0], level, edge[1], has_caption=not is_uniform[:ringing_start].all())


def _locate_edge(deviation: FloatArray, last_uniform_index: int) -> tuple[int, float] | None:
    """Return the depth and the coverage of a step in (lines, samples) `deviation` after `last_uniform_index`.

    JPEG ringing precedes the step by up to one block.
    """
    profile = deviation.mean(1)
    steps = np.diff(profile[last_uniform_index : last_uniform_index + _JPEG_BLOCK_PIXELS + 2])
    depth = last_uniform_index + 1 + int(steps.argmax()) if steps.size else len(profile)
    if depth + _JPEG_BLOCK_PIXELS // 2 >= len(profile):
        return None
    outside, inside = max(0, depth - 2), depth + 1  # resampling spreads the step over two lines
    coverage = float(np.mean(deviation[inside] > np.maximum(_LEVEL_TOLERANCE, _MIN_STEP_RATIO * deviation[outside])))
    if (
        coverage < _MIN_SUPPORTED_COVERAGE
        or profile[inside] < _MIN_STEP_RATIO * profile[outside]
        or profile[inside] < _MIN_ABRUPT_STEP_FRACTION * profile[depth + _JPEG_BLOCK_PIXELS // 2]
    ):
        return None
    if profile[outside] > _MIN_RINGING_LEVEL:  # the ringing on the inner side would be sharp detail
        return depth + min(depth, _JPEG_BLOCK_PIXELS // 2), coverage
    return depth + int(profile[depth] < _COMPLETE_STEP_FRACTION * profile[inside]), coverage
