"""Measures whether two photos show the same view, whatever their blur, exposure and small changes of framing."""

from functools import cached_property, lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from blurseg.imaging.arrays import (
    ComplexArray,
    FloatArray,
    IntArray,
    RGBImage,
    Shape,
    downscale_sampled,
    get_shape,
    to_grayscale,
)

MINIATURE_SIDE = 48
"""The equivalent side, in pixels, at which photos are compared. Even a severe blur is only a few pixels there."""
_MAX_SHIFT_FRACTION = 0.35
_ZOOM_FACTORS, _MIN_LIKENESS_FOR_ZOOM_SEARCH = (0.88, 1.14), 0.22
_FINE_SIGMA, _COARSE_SIGMA, _CONTRAST_SIGMA = 0.8, 3.0, 4.0
_MIN_CONTRAST = 1.0
"""In gray levels. Weaker structure, as in a blank frame, is not amplified."""
_OPPONENT_COLORS = np.array([[0.3, 0.6, 0.1], [1, -1, 0], [0.5, 0.5, -1]], np.float32)
_MIN_MEAN_ENERGY = 0.02
_CHROMA_BIN_COUNT, _CHROMA_RANGE, _DARK_LEVEL = 16, 0.6, 10


class _CorrelationTerms(NamedTuple):
    """A structure image's zero-padded `spectra` per channel, and its `energies` in the overlap of each shift."""

    shape: Shape
    spectra: ComplexArray
    energies: FloatArray


def create_miniature(image: RGBImage) -> RGBImage:
    """The (H, W, 3) uint8 `image` at `MINIATURE_SIDE`."""
    return downscale_sampled(image, MINIATURE_SIDE)


class Appearance:
    """The features of a `miniature` from `create_miniature`, each computed on first use."""

    def __init__(self, miniature: RGBImage) -> None:
        self._miniature = miniature

    @cached_property
    def color_histogram(self) -> FloatArray:
        """A unit vector that is independent of framing and exposure. A dot product ranks candidates cheaply."""
        pixels = self._miniature.astype(np.float32)
        chroma = cv2.transform(pixels, _OPPONENT_COLORS[1:]) / (to_grayscale(pixels)[..., None] + _DARK_LEVEL)
        chroma = np.tanh(chroma / _CHROMA_RANGE) * np.float32(0.999)
        counts = cv2.calcHist([chroma], [0, 1], None, [_CHROMA_BIN_COUNT] * 2, [-1, 1, -1, 1])
        counts = cv2.GaussianBlur(counts, (0, 0), 0.7).ravel()
        return np.sqrt(counts / counts.sum())

    @cached_property
    def _structure(self) -> FloatArray:
        """(H, W, 3): band-passed opponent colors, divided by their local contrast."""
        colors = cv2.transform(self._miniature.astype(np.float32), _OPPONENT_COLORS)
        band_pass = cv2.GaussianBlur(colors, (0, 0), _FINE_SIGMA) - cv2.GaussianBlur(colors, (0, 0), _COARSE_SIGMA)
        power = cv2.GaussianBlur((band_pass**2).sum(-1), (0, 0), _CONTRAST_SIGMA)
        return band_pass / np.sqrt(power + 0.1 * power.mean() + _MIN_CONTRAST**2)[..., None]

    @cached_property
    def _correlation_terms(self) -> _CorrelationTerms:
        return _compute_correlation_terms(self._structure)

    def measure_likeness(self, other: Appearance) -> float:
        """The best normalized cross-correlation, at most 1, over shifts and zooms of `other`, which has this shape."""
        likeness = _correlate_shifted(self._correlation_terms, other._correlation_terms)
        if likeness < _MIN_LIKENESS_FOR_ZOOM_SEARCH:
            return likeness
        height, width = other._structure.shape[:2]
        for zoom in _ZOOM_FACTORS:
            transform = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), 0, zoom)
            zoomed = _compute_correlation_terms(cv2.warpAffine(other._structure, transform, (width, height)))
            likeness = max(likeness, _correlate_shifted(self._correlation_terms, zoomed))
        return likeness


@lru_cache(maxsize=16)
def _get_shift_table(length: int) -> tuple[IntArray, FloatArray]:
    """The shifts along an axis of `length` pixels, and a (shift, pixel) matrix that is 1 inside each one's overlap."""
    radius = int(_MAX_SHIFT_FRACTION * length)
    shifts = np.arange(-radius, radius + 1)
    indices = np.arange(length) - shifts[:, None]
    return shifts, ((indices >= 0) & (indices < length)).astype(np.float32)


def _compute_correlation_terms(structure: FloatArray) -> _CorrelationTerms:
    shape = get_shape(structure)
    (_, rows), (_, columns) = map(_get_shift_table, shape)
    spectra = np.fft.rfft2(structure.transpose(2, 0, 1), _get_padded_shape(shape))
    return _CorrelationTerms(shape, spectra, rows @ (structure**2).sum(-1) @ columns.T)


def _get_padded_shape(shape: Shape) -> list[int]:
    return [cv2.getOptimalDFTSize(side + int(_MAX_SHIFT_FRACTION * side)) for side in shape]


def _correlate_shifted(first: _CorrelationTerms, second: _CorrelationTerms) -> float:
    """The maximum over shifts of the correlation on the overlap. A small one agrees by chance, so it counts less."""
    (row_shifts, rows), (column_shifts, columns) = map(_get_shift_table, first.shape)
    products = np.fft.irfft2((first.spectra * second.spectra.conj()).sum(0), _get_padded_shape(first.shape))
    areas = np.outer(rows.sum(1), columns.sum(1))
    norms = np.sqrt(first.energies * second.energies[::-1, ::-1]) + _MIN_MEAN_ENERGY * areas
    return float((products[row_shifts][:, column_shifts] / norms * (areas / areas.max()) ** 0.25).max())
