"""The space-variant blur of a `CameraMotion`, as a linear operator with an exact adjoint.

It is an efficient filter flow (Hirsch et al., CVPR 2010): the kernel is exact at the nodes of a grid, and the
images filtered with the kernels of neighboring nodes are blended bilinearly.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from blurseg.blur.camera_motion import CameraMotion
from blurseg.errors import InputError
from blurseg.imaging.arrays import Array, FloatArray, Shape, get_shape

type Region = tuple[slice, slice]


class _Node(NamedTuple):
    """A grid node along one axis: its position in pixels, its support, and its interpolation weights there."""

    position: float
    support: slice
    window: FloatArray


class BlurOperator:
    """Blurs (H, W) or (H, W, C) images of the motion's shape, with symmetric boundaries.

    The output has the shape and range of the input, as float32, or float64 if float32 cannot hold the input's dtype.

    Args:
        motion: The camera motion to apply.
        tolerance: The maximum difference, in pixels, of a pose's displacement between neighboring nodes.
            The cost grows with its inverse square; a pure translation always takes a single convolution.

    >>> blur = BlurOperator(CameraMotion.from_velocity((40, 60), shift=9, rotation_scale=0.05j))
    >>> x, y = np.random.default_rng(0).random((2, 40, 60))
    >>> bool(np.isclose((blur(x) * y).sum(), (x * blur.adjoint(y)).sum()))
    True
    """

    def __init__(self, motion: CameraMotion, tolerance: float = 1.0) -> None:
        self.shape = motion.shape
        nodes_per_pixel = float(motion.displacement_slopes[motion.weights > 0].max()) / tolerance
        rows, columns = (list(_generate_nodes(size, nodes_per_pixel)) for size in motion.shape)
        self._tiles = [
            ((row.support, column.support), np.outer(row.window, column.window), (column.position, row.position))
            for row, column in product(rows, columns)
        ]
        self._kernel_at = cache(motion.kernel_at)
        # Without a tilt, displacements are linear in position, so no kernel is larger than those at the corners.
        nodes = (
            product(rows, columns) if motion.tilts.any() else product((rows[0], rows[-1]), (columns[0], columns[-1]))
        )
        kernel_shapes = [self._kernel_at(column.position, row.position).shape for row, column in nodes]
        self._margins = [size // 2 for size in np.max(kernel_shapes, axis=0).tolist()]

    def __call__(self, image: Array) -> FloatArray:
        """Return the blurred `image`."""
        planes = self._to_planes(image)
        padded = np.pad(planes, [(0, 0), *((margin, margin) for margin in self._margins)], "symmetric")
        blurred = np.zeros_like(planes)
        for region, window, position in self._tiles:
            # Most tiles of a masked layer are all zero.
            if not padded[:, *self._expand_region(region, self._margins)].any():
                continue
            kernel = self._kernel_at(*position)
            tile = padded[:, *self._expand_region(region, [size // 2 for size in kernel.shape])]
            for plane, convolved in zip(blurred, _convolve(tile, kernel, get_shape(tile[0])), strict=True):
                plane[region] += convolved[kernel.shape[0] - 1 :, kernel.shape[1] - 1 :] * window
        return cv2.merge(list(blurred)).reshape(image.shape)

    def adjoint(self, image: Array) -> FloatArray:
        """Apply the transpose of the blur to `image`, as gradient methods and Richardson-Lucy require."""
        planes = self._to_planes(image)
        padded = np.zeros((len(planes), *np.add(self.shape, np.multiply(self._margins, 2))), planes.dtype)
        for region, window, position in self._tiles:
            kernel = self._kernel_at(*position)
            tile = padded[:, *self._expand_region(region, [size // 2 for size in kernel.shape])]
            tile += _convolve(planes[:, *region] * window, kernel[::-1, ::-1], get_shape(tile[0]))
        result = np.moveaxis(padded, 0, -1)
        for size, margin in zip(self.shape, self._margins, strict=True):
            result = _apply_padding_adjoint(result, size, margin).swapaxes(0, 1)
        return np.ascontiguousarray(result).reshape(image.shape)

    def _to_planes(self, image: Array) -> FloatArray:
        """Return `image` as contiguous (C, H, W) floats."""
        if image.ndim not in (2, 3) or get_shape(image) != self.shape:
            raise InputError(
                f"image must have the motion's shape {self.shape}, with optional channels, not {image.shape}"
            )
        return np.ascontiguousarray(np.moveaxis(np.atleast_3d(image), -1, 0), np.result_type(image.dtype, np.float32))

    def _expand_region(self, region: Region, radii: Sequence[int]) -> list[slice]:
        """Return the slices of the padded image that a kernel with `radii` reads to compute `region`."""
        spans = zip(region, self._margins, radii, strict=True)
        return [slice(span.start + margin - radius, span.stop + margin + radius) for span, margin, radius in spans]


def _generate_nodes(size: int, nodes_per_pixel: float) -> Iterator[_Node]:
    """Yield the nodes along an axis of `size` pixels. Their windows sum to 1 at every pixel."""
    if nodes_per_pixel * size <= 1 or size == 1:
        yield _Node((size - 1) / 2, slice(0, size), np.ones(size, np.float32))
        return
    node_count = int(np.ceil(min(nodes_per_pixel, 1) * (size - 1))) + 1
    positions, spacing = np.linspace(0, size - 1, node_count, retstep=True)
    for position in positions:
        start = max(0, int(np.floor(position - spacing)) + 1)
        stop = min(size, int(np.ceil(position + spacing)))
        window = 1 - np.abs(np.arange(start, stop) - position) / spacing
        yield _Node(position, slice(start, stop), window.astype(np.float32))


def _convolve(planes: FloatArray, kernel: FloatArray, shape: Shape) -> list[FloatArray]:
    """Return the top-left `shape` of each plane's circular convolution with a period of at least `shape`.

    This is twice as fast as `cv2.filter2D`.
    """
    height, width = (cv2.getOptimalDFTSize(size) for size in shape)

    def compute_spectrum(plane: FloatArray) -> FloatArray:
        return cv2.dft(cv2.copyMakeBorder(plane, 0, height - plane.shape[0], 0, width - plane.shape[1], 0))

    otf = compute_spectrum(kernel.astype(planes.dtype) / (height * width))
    spectra = (cv2.mulSpectrums(compute_spectrum(plane), otf, 0) for plane in planes)
    return [cv2.idft(spectrum, flags=cv2.DFT_REAL_OUTPUT)[: shape[0], : shape[1]] for spectrum in spectra]


def _apply_padding_adjoint(padded: FloatArray, size: int, margin: int) -> FloatArray:
    """Apply the adjoint of symmetric padding by `margin` rows: add each padding row to its source row."""
    result = padded[margin : margin + size].copy()
    source_rows = np.pad(np.arange(size), margin, "symmetric")
    for row in (*range(margin), *range(margin + size, len(padded))):
        result[source_rows[row]] += padded[row]
    return result
