"""Measures blur in small crops of the full-resolution image."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from blurseg.blur.kernels import compute_mean_angle, length_to_sigma
from blurseg.estimators import KernelEstimator, estimate_kernels
from blurseg.imaging.arrays import RGBImage, get_equivalent_side, get_shape, limit_shape, resize
from blurseg.imaging.crops import Box
from blurseg.imaging.edges import Edges, measure_edges
from blurseg.imaging.statistics import weighted_median

CROP_SIDE_PIXELS = 224

_SIGMA_QUANTILE = 0.3
"""Below the median, since the depth of field may exclude most crops; above the minimum, which noise can produce."""
_UNRESOLVED_SIGMA_PIXELS = 0.6
"""An estimator reports no blur below about this sigma. Divided by the acutance, it orders such crops."""
_MIN_WEIGHT = 1e-6


class CropBlur(NamedTuple):
    """The dominant blur of a crop. `blur_vector` and the sigmas are in image pixels; `total_sigma` includes both."""

    box: Box
    blur_vector: complex
    sigma: float
    total_sigma: float
    confidence: float
    edges: Edges


@dataclass(frozen=True)
class CropReader:
    """Applies `estimator` to crops of `image`, each downscaled by `scale`, which is at least 1."""

    image: RGBImage
    estimator: KernelEstimator
    scale: float = 1.0

    @property
    def side(self) -> int:
        """The side of a crop in image pixels."""
        return round(CROP_SIDE_PIXELS * self.scale)

    def measure_ranked(self, boxes: Sequence[Box]) -> Iterator[CropBlur]:
        """Lazily yield the blur of `boxes`, those with the best edges first. Ranking costs far less than estimating."""
        crops = [self._read_crop(box) for box in boxes]
        candidates = zip(boxes, crops, map(measure_edges, crops), strict=True)
        for candidate in sorted(candidates, key=lambda candidate: candidate[2].focus_score, reverse=True):
            yield self._estimate_blur(*candidate)

    def _read_crop(self, box: Box) -> RGBImage:
        crop = self.image[box.slices]
        shape = limit_shape(get_shape(crop), get_equivalent_side(get_shape(crop)) / self.scale)
        return np.ascontiguousarray(resize(crop, shape))

    def _estimate_blur(self, box: Box, crop: RGBImage, edges: Edges) -> CropBlur:
        field = estimate_kernels(self.estimator, crop)
        weights = field.confidence + _MIN_WEIGHT
        # Only blur along the mean direction counts, since edges that are mistaken for motion have random directions.
        direction = np.exp(1j * np.radians(compute_mean_angle(field.blur_vector, weights)))
        alignment = np.maximum(np.cos(2 * np.angle(field.blur_vector / direction)), 0)
        length = weighted_median(np.abs(field.blur_vector) * alignment, weights)
        sigma = weighted_median(field.sigma, weights)
        total_sigma = float(np.linalg.norm([sigma, length_to_sigma(length), _UNRESOLVED_SIGMA_PIXELS / edges.acutance]))
        blur_vector, confidence = complex(length * direction * self.scale), float(weights.mean())
        return CropBlur(box, blur_vector, sigma * self.scale, total_sigma * self.scale, confidence, edges)


def combine_sigmas(crops: Sequence[CropBlur], priors: Sequence[float]) -> float:
    """Return the `total_sigma` of the sharper `crops`, weighted by their evidence and by the non-negative `priors`."""
    sigmas = np.array([crop.total_sigma for crop in crops])
    order = sigmas.argsort()
    weights = (np.array([crop.confidence * crop.edges.strength for crop in crops]) * priors + _MIN_WEIGHT)[order]
    # Interpolation keeps the quantile of so few values continuous in the weights.
    return float(np.interp(_SIGMA_QUANTILE * weights.sum(), weights.cumsum() - weights / 2, sigmas[order]))
