"""Processes a space-variant blur in overlapping tiles with one kernel each, so that the tile size bounds memory."""

from collections.abc import Callable, Iterator
from itertools import pairwise, product
from typing import NamedTuple

import cv2
import numpy as np

from blurseg.blur.camera_motion import CameraMotion
from blurseg.imaging.arrays import Array, FloatArray, Shape
from blurseg.imaging.crops import Box
from blurseg.imaging.fourier import get_fast_fft_shape
from blurseg.utils.concurrency import map_in_threads

MIN_TILE_SIDE, MIN_TILE_RADII = 48, 3
"""In pixels and in blur radii. The context of a smaller tile would take most of the time."""
MAX_TILE_SIDE = 900
MAX_KERNEL_DEVIATION_PIXELS = 0.9
"""The root mean square difference, over the exposure, between the displacements in neighboring tiles."""
_MAX_OVERLAP_PIXELS = 16
_CONTEXT_RADII, _MIN_CONTEXT_PIXELS = 1.2, 12
"""A tile reads this many blur radii, plus this many pixels, beyond its output."""
_EXTRA_PADDING_PIXELS = 6


class _Span(NamedTuple):
    """A tile along one axis: the pixels it writes, those it reads, and its blend weights over the previous tile."""

    output: slice
    input: slice
    blend_weights: FloatArray

    @property
    def center(self) -> float:
        return (self.output.start + self.output.stop - 1) / 2

    @property
    def output_within_input(self) -> slice:
        return slice(self.output.start - self.input.start, self.output.stop - self.input.start)


def process_tiles(
    solve_tile: Callable[[Box, FloatArray], Array], motion: CameraMotion, output: Array, coarseness: float = 1
) -> Array:
    """Fill the (H, W, C) `output` with `solve_tile(box, kernel)` for overlapping boxes, in threads, and return it.

    `solve_tile` returns a new (h, w, C) float32 array. Overlaps are blended linearly, and rounded if `output` has an
    integer dtype. `coarseness` multiplies the side of the tiles into which a varying kernel divides the image.
    """
    uniform_blur_side = MAX_KERNEL_DEVIATION_PIXELS / max(_measure_kernel_variation(motion), 1e-9)
    tile_side = min(
        MAX_TILE_SIDE, coarseness * max(uniform_blur_side, MIN_TILE_SIDE, MIN_TILE_RADII * max(motion.radius))
    )
    row_spans = _generate_spans(motion.shape[0], tile_side, motion.radius[0])
    column_spans = _generate_spans(motion.shape[1], tile_side, motion.radius[1])
    tiles = list(product(row_spans, column_spans))

    def process_tile(tile: tuple[_Span, _Span]) -> Array:
        rows, columns = tile
        box = Box(columns.input.start, rows.input.start, columns.input.stop, rows.input.stop)
        result = solve_tile(box, motion.kernel_at(columns.center, rows.center))
        return result[rows.output_within_input, columns.output_within_input]

    results = map_in_threads(process_tile, tiles) if len(tiles) > 1 else map(process_tile, tiles)
    for (rows, columns), result in zip(tiles, results, strict=True):
        target = output[rows.output, columns.output]
        top, left = (np.count_nonzero(span.blend_weights < 1) for span in (rows, columns))
        for strip in np.s_[:top, :], np.s_[top:, :left]:
            weights = np.outer(rows.blend_weights[strip[0]], columns.blend_weights[strip[1]])
            result[strip] = target[strip] + weights[..., None] * (result[strip] - target[strip])
        target[...] = result if output.dtype.kind == "f" else np.rint(result)
    return output


def _measure_kernel_variation(motion: CameraMotion) -> float:
    """Return the RMS change of the kernel's displacements per pixel of position, over the exposure and the frame."""
    y, x = np.outer(motion.shape, (0.2, 0.8))[..., None, None]
    displacements = motion.compute_displacements(x + np.array([0, 1, 0]), y[..., None] + np.array([0, 0, 1]))
    changes = displacements[..., 1:, :] - displacements[..., :1, :]
    changes -= (changes @ motion.weights)[..., None]
    return float(np.sqrt(np.mean(np.abs(changes) ** 2 @ motion.weights)))


def _generate_spans(size: int, tile_side: float, blur_radius: int) -> Iterator[_Span]:
    """Divide an axis of `size` pixels into equal spans of at most `tile_side`, and add their overlap and context."""
    tile_count = int(np.ceil(size / tile_side))
    overlap = min(size // tile_count // 4, _MAX_OVERLAP_PIXELS)
    context = int(_CONTEXT_RADII * blur_radius) + _MIN_CONTEXT_PIXELS
    for start, stop in pairwise(np.linspace(0, size, tile_count + 1).round().astype(int).tolist()):
        output = slice(max(0, start - overlap), min(size, stop + overlap))
        length = output.stop - output.start
        blend_weights = np.minimum((np.arange(length) + 0.5) / (2 * overlap), 1) if start else np.ones(length)
        with_context = slice(max(0, output.start - context), min(size, output.stop + context))
        yield _Span(output, with_context, blend_weights.astype(np.float32))


class PaddedTile:
    """An (h, w, C) tile, padded so that circular convolution with `kernel` does not mix its opposite borders.

    Attributes:
        shape: The padded (H, W), which has a fast FFT.
        planes: (C, H, W) float32. The margin is a smooth periodic extrapolation.
        interior: The index of the unpadded tile in `planes`.
    """

    def __init__(self, tile: Array, kernel: FloatArray) -> None:
        height, width = tile.shape[:2]
        self.shape: Shape = get_fast_fft_shape(
            height + kernel.shape[0] + _EXTRA_PADDING_PIXELS, width + kernel.shape[1] + _EXTRA_PADDING_PIXELS
        )
        top, left = (self.shape[0] - height) // 2, (self.shape[1] - width) // 2
        self.interior = np.s_[..., top : top + height, left : left + width]
        margins = top, self.shape[0] - height - top, left, self.shape[1] - width - left
        self.planes = np.empty((tile.shape[2], *self.shape), np.float32)
        for plane, channel in zip(self.planes, np.moveaxis(tile, -1, 0), strict=True):
            replicated = cv2.copyMakeBorder(channel.astype(np.float32), *margins, cv2.BORDER_REPLICATE)
            # Wrapping first lets the box filter also smooth the seam between opposite borders.
            wrapped = cv2.copyMakeBorder(replicated, top, top, left, left, cv2.BORDER_WRAP)
            plane[...] = cv2.blur(wrapped, (left | 1, top | 1))[top:-top, left:-left]
            plane[self.interior] = channel

    def crop(self, planes: FloatArray) -> FloatArray:
        """Return the interior of (C, H, W) `planes` as an (h, w, C) view."""
        return np.moveaxis(planes[self.interior], 0, -1)
