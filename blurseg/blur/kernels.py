"""Rasterization, rescaling and moments of blur kernels, and arithmetic on blur vectors.

A kernel is the point spread function with which the sharp image is convolved. Its sides are odd, and its central
entry is zero displacement. A blur vector is the extent x + iy, in pixels, of a line kernel; its sign is arbitrary.
Angles are degrees in [0, 180), from +x towards +y (down). A length of 1 pixel or less is no motion.
"""

from typing import overload

import cv2
import numpy as np
from numpy.typing import ArrayLike

from blurseg.imaging.arrays import Array, ComplexArray, FloatArray
from blurseg.imaging.statistics import weighted_median

CEIL_TOLERANCE = 1e-6
"""Subtracted before rounding a radius up, so that a rounding error does not add a pixel."""
_SAMPLES_PER_PIXEL = 3
_MIN_SAMPLE_COUNT = 6
_GAUSSIAN_RADIUS_SIGMAS = 3


def splat_kernel(shifts: ComplexArray, weights: FloatArray) -> FloatArray:
    """Return the smallest float32 kernel that holds (N,) `weights`, splatted bilinearly at (N,) `shifts` (x + iy)."""
    y_radius = int(np.ceil(np.abs(shifts.imag).max() - CEIL_TOLERANCE))
    x_radius = int(np.ceil(np.abs(shifts.real).max() - CEIL_TOLERANCE))
    y = np.clip(shifts.imag + y_radius, 0, 2 * y_radius)
    x = np.clip(shifts.real + x_radius, 0, 2 * x_radius)
    y_fraction, x_fraction = y % 1, x % 1
    # An extra row and column receive the zero weights of the samples on the last ones.
    height, width = 2 * y_radius + 2, 2 * x_radius + 2
    corner_indices = y.astype(int) * width + x.astype(int) + np.array([[0], [1], [width], [width + 1]])
    corner_weights = np.array([1 - y_fraction, y_fraction])[:, None] * [1 - x_fraction, x_fraction] * weights
    kernel = np.bincount(corner_indices.ravel(), corner_weights.ravel(), height * width).reshape(-1, width)
    return kernel[:-1, :-1].astype(np.float32)


def sample_exposure_times(length: float) -> FloatArray:
    """Return evenly spaced times in (-1/2, 1/2), enough to rasterize a path of `length` pixels without gaps."""
    sample_count = int(_SAMPLES_PER_PIXEL * length) + _MIN_SAMPLE_COUNT
    return (np.arange(sample_count) + 0.5) / sample_count - 0.5


def composite_kernel(length: float, angle: float, sigma: float = 0.0) -> FloatArray:
    """Return the float32 line kernel of `length` pixels at `angle` degrees, convolved with a Gaussian of `sigma`.

    >>> round(float(composite_kernel(length=4, angle=0)[0, 2]), 2)
    0.25
    """
    shifts = sample_exposure_times(length) * make_blur_vector(length, angle)
    kernel = splat_kernel(shifts, np.full(len(shifts), 1 / len(shifts)))
    if sigma <= 0:
        return kernel
    radius = int(np.ceil(_GAUSSIAN_RADIUS_SIGMAS * sigma))
    side = 2 * radius + 1
    return cv2.GaussianBlur(np.pad(kernel, radius), (side, side), sigma, borderType=cv2.BORDER_CONSTANT)


def rescale_kernel(kernel: FloatArray, factor: float, size: int) -> FloatArray:
    """Return `kernel` for an image scaled by `factor`: float32, normalized, and centered in a square of odd `size`."""
    if factor <= 1:  # splatting conserves the mass, whereas interpolation would skip entries
        kernel = splat_kernel(get_kernel_offsets(kernel).ravel() * factor, kernel.ravel())
        factor = 1
    shift = size // 2 - factor * (np.array(kernel.shape[::-1]) // 2)
    scaled = cv2.warpAffine(kernel.astype(np.float32), np.column_stack([factor * np.eye(2), shift]), (size, size))
    return scaled / max(scaled.sum(), 1e-12)


def get_kernel_offsets(kernel: Array) -> ComplexArray:
    """Return the (h, w) displacements x + iy, in pixels, of the entries of a (..., h, w) `kernel`."""
    y, x = (np.arange(size) - size // 2 for size in kernel.shape[-2:])
    return x + 1j * y[:, None]


def fit_line_kernels(kernels: FloatArray) -> tuple[ComplexArray, FloatArray]:
    """Return the blur vectors and sigmas with the central second moments of normalized (..., h, w) `kernels`."""
    offsets = get_kernel_offsets(kernels)
    mean = np.tensordot(kernels, offsets, 2)
    mean_square = np.tensordot(kernels, offsets**2, 2)
    mean_squared_magnitude = np.tensordot(kernels, np.abs(offsets) ** 2, 2)
    return moments_to_blur_parameters(mean_square - mean**2, mean_squared_magnitude - np.abs(mean) ** 2)


def moments_to_blur_parameters(pseudo_variance: ComplexArray, variance: FloatArray) -> tuple[ComplexArray, FloatArray]:
    """Return the blur vectors and sigmas, in pixels, that have these moments of the zero-mean displacement d.

    Args:
        pseudo_variance: E[d^2], whose magnitude is the difference of the principal variances.
        variance: E[|d|^2], which is their sum.
    """
    return np.sqrt(12 * pseudo_variance), np.sqrt(np.maximum(variance - np.abs(pseudo_variance), 0) / 2)


@overload
def length_to_sigma(length: float) -> float: ...
@overload
def length_to_sigma(length: Array) -> Array: ...
def length_to_sigma(length: float | Array) -> float | Array:
    """Return the standard deviation of a uniform line kernel of `length` along its axis, as float64, in pixels."""
    return length / np.sqrt(12)


def flatten_to_unit_vectors(kernels: FloatArray) -> FloatArray:
    """Flatten (..., h, w) `kernels` to (..., h * w) unit vectors; dot products are normalized cross-correlations."""
    vectors = kernels.reshape(*kernels.shape[:-2], -1)
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)


def make_blur_vector(length: ArrayLike, angle: ArrayLike) -> ComplexArray:
    """Return the blur vector of `length` pixels at `angle` degrees, or 0 where `length` is 1 or less."""
    return np.where(np.asarray(length) > 1, length, 0) * np.exp(1j * np.radians(angle))


def get_blur_angle(blur_vector: ArrayLike) -> Array:
    """Return the angle of `blur_vector`, as float32 degrees in [0, 180)."""
    return wrap_angle(np.degrees(np.angle(np.asarray(blur_vector))))


def compute_angle_difference(blur_vector: complex, angle: float) -> float:
    """Return the degrees in [0, 90] between `blur_vector` and the direction at `angle` degrees, neither with a sign."""
    return abs((float(np.angle(blur_vector, deg=True)) - angle + 90) % 180 - 90)


def compute_mean_angle(blur_vectors: ComplexArray, weights: Array) -> float:
    """Return the axial mean of the angles in degrees, weighted by `weights` times the lengths.

    Squaring removes the sign of a blur vector, so that 1 and 179 degrees average to 0.
    """
    return float(get_blur_angle(np.sqrt((weights * blur_vectors**2 / (np.abs(blur_vectors) + 1e-6)).sum())))


def compute_median_vector(blur_vectors: ComplexArray, weights: Array) -> complex:
    """Return the blur vector with the weighted median length and the `compute_mean_angle` of `blur_vectors`."""
    length = weighted_median(np.abs(blur_vectors), weights)
    return complex(length * np.exp(1j * np.radians(compute_mean_angle(blur_vectors, weights))))


def align_signs(blur_vectors: ComplexArray, reference: ComplexArray | complex) -> ComplexArray:
    """Negate the `blur_vectors` whose dot product with `reference` is negative."""
    return np.where((blur_vectors * np.conj(reference)).real < 0, -blur_vectors, blur_vectors)


def wrap_angle(angle: Array) -> FloatArray:
    """Return `angle`, in degrees, as float32 in [0, 180)."""
    # The second modulo is for a tiny negative angle, which the first rounds up to exactly 180.
    return (angle % 180).astype(np.float32) % 180
