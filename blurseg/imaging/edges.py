"""The strength and the acutance of a crop's strongest edges, from its gradients at two scales."""

from typing import NamedTuple

import cv2
import numpy as np

from blurseg.imaging.arrays import FloatArray, RGBImage, to_grayscale

NATIVE_SIGMAS_PIXELS, VIEWING_SIGMAS_PIXELS = (1.0, 2.5), (0.7, 1.6)
"""The fine and the coarse scale: for a camera's pixels, and for a downscaled image, which has finer detail."""
_SCHARR_GAIN = 32
_SAMPLE_STRIDE_PIXELS = 2
_ORIENTATION_COUNT, _ORIENTATION_QUANTILE = 8, 0.25
_MIN_ACUTANCE_EXCESS = 1e-3
_EPSILON = 1e-9


class Edges(NamedTuple):
    """Edge statistics, in which each pixel is weighted by the cube of its gradient magnitude.

    Attributes:
        strength: The coarse gradient in gray levels per pixel, in one of the weaker orientations. An isolated
            straight edge, which constrains the blur in one direction only, has a low strength, and so has noise.
        acutance: The fine gradient over the coarse one: 1 for a blurred edge, about 2 for a sharp one. It is a
            regression coefficient, so neither contrast nor additive noise changes it much.
    """

    strength: float
    acutance: float

    @property
    def focus_score(self) -> float:
        """A relative measure that is highest for strong, sharp edges."""
        return self.strength * float(np.sqrt(max(self.acutance - 1, _MIN_ACUTANCE_EXCESS)))


def measure_edges(image: RGBImage, sigmas: tuple[float, float] = NATIVE_SIGMAS_PIXELS) -> Edges:
    """Return the edge statistics of an (H, W, 3) `image`, with gradients at the fine and coarse `sigmas`."""
    gray = to_grayscale(image)
    (fine_x, fine_y), (x, y) = (_compute_gradient(gray, sigma) for sigma in sigmas)
    energy = x * x + y * y
    weights = energy * np.sqrt(energy)
    orientations = np.rint(np.arctan2(y, x) * (_ORIENTATION_COUNT / np.pi)).astype(int) % _ORIENTATION_COUNT
    energy_sums = np.bincount(orientations, weights * energy, _ORIENTATION_COUNT)
    strengths = np.sqrt(energy_sums / (np.bincount(orientations, weights, _ORIENTATION_COUNT) + _EPSILON))
    acutance = (weights * (fine_x * x + fine_y * y)).sum() / (energy_sums.sum() + _EPSILON)
    return Edges(float(np.quantile(strengths, _ORIENTATION_QUANTILE)), max(1.0, float(acutance)))


def _compute_gradient(gray: FloatArray, sigma: float) -> tuple[FloatArray, FloatArray]:
    """Return flat samples of the x and y derivatives at the scale `sigma`."""
    smoothed = cv2.GaussianBlur(gray, (0, 0), sigma)
    x, y = (
        cv2.Scharr(smoothed, -1, *order, scale=1 / _SCHARR_GAIN)[::_SAMPLE_STRIDE_PIXELS, ::_SAMPLE_STRIDE_PIXELS]
        for order in ((1, 0), (0, 1))
    )
    return x.ravel(), y.ravel()
