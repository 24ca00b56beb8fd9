"""The projective motion blur model: the blurred image is the weighted mean of the sharp image over camera poses.

Whyte et al. (CVPR 2010) and Gupta et al. (ECCV 2010) introduced it; D3M states it as its equations 2 and 3.
"""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from blurseg.blur.kernels import (
    CEIL_TOLERANCE,
    get_blur_angle,
    moments_to_blur_parameters,
    sample_exposure_times,
    splat_kernel,
)
from blurseg.errors import InputError
from blurseg.imaging.arrays import Array, ComplexArray, FloatArray, Shape, get_equivalent_side
from blurseg.io.files import BinarySource, BinaryTarget, FileFormat, get_source_name, read_source, write_json

FILE_FORMAT = FileFormat("blurseg motion", 2)
_POSE_COLUMNS = ("x", "y", "rotation", "scale")
_SHAPE_LENGTH = 2
_TILT_GRID_SIDE = 17


@dataclass(frozen=True, eq=False)
class CameraMotion:
    """The poses of the camera during the exposure of an image of `shape`, and the time spent in each.

    A pose maps a point of the sharp image to its observed position: it scales and rotates about the image center,
    and then translates. Its distortion is the rest of a homography, to first order. In all, it displaces the point
    p = x + iy, measured from the center, by `shift + rotation_scale * p + shear * y + p * dot(tilt, p)`.

    Attributes:
        poses: (N, 4) float64: x and y translation in pixels, rotation in degrees from +x towards +y, and scale.
        weights: (N,) float64: each pose's fraction of the exposure, normalized to sum to 1.
        shape: The image's (height, width).
        distortions: (N, 4) float64, zero by default: the shear's x and y per pixel of y, as from a rolling shutter,
            and the tilt's x and y per pixel. Yaw and pitch have a tilt of `shift / focal_length**2`, in pixels.

    >>> motion = CameraMotion([[0, 0, 0, 1], [1, 0, 0, 1]], [3, 1], shape=(48, 64))
    >>> motion.kernel_at(10, 10).tolist()
    [[0.0, 0.75, 0.25]]
    """

    poses: FloatArray
    weights: FloatArray
    shape: Shape
    distortions: FloatArray

    def __init__(
        self, poses: ArrayLike, weights: ArrayLike, shape: Shape, distortions: ArrayLike | None = None
    ) -> None:
        poses, weights = np.array(poses, float), np.array(weights, float)
        if poses.shape[1:] != (len(_POSE_COLUMNS),) or weights.shape != poses.shape[:1]:
            raise InputError(
                f"CameraMotion: poses and weights must have shapes (N, 4) and (N,), "
                f"not {poses.shape} and {weights.shape}"
            )
        invalid_poses = poses[~np.isfinite(poses).all(1) | (poses[:, 3] <= 0)]
        if len(invalid_poses):
            raise InputError(
                f"CameraMotion: poses must be finite, with a positive scale, not {invalid_poses[0].tolist()}"
            )
        invalid_weights = weights[~np.isfinite(weights) | (weights < 0)]
        if len(invalid_weights):
            raise InputError(f"CameraMotion: weights must be finite and non-negative, not {invalid_weights[0]}")
        if not weights.any():
            raise InputError("CameraMotion: weights must have a positive sum, not 0")
        if len(shape) != _SHAPE_LENGTH or min(shape) < 1:
            raise InputError(f"CameraMotion: shape must be the image's (height, width), not {shape}")
        distortions = np.zeros(poses.shape) if distortions is None else np.array(distortions, float, order="C")
        if distortions.shape != poses.shape:
            raise InputError(f"CameraMotion: distortions must have shape {poses.shape}, not {distortions.shape}")
        if not np.isfinite(distortions).all():
            invalid_value = distortions[~np.isfinite(distortions)][0]
            raise InputError(f"CameraMotion: distortions must be finite, not {invalid_value}")
        object.__setattr__(self, "distortions", distortions)
        object.__setattr__(self, "poses", poses)
        object.__setattr__(self, "weights", weights / weights.sum())
        object.__setattr__(self, "shape", (int(shape[0]), int(shape[1])))

    @classmethod
    def from_path(
        cls,
        shifts: Array,
        rotation_scales: Array,
        shape: Shape,
        weights: Array | None = None,
        shears: ArrayLike = 0,
        tilts: ArrayLike = 0,
    ) -> Self:
        """Build the motion whose poses displace the point p (x + iy, from the center) by `shift + rotation_scale * p`.

        `shifts` and `rotation_scales` are (N,), complex or real, and so are the optional `shears` and `tilts`.
        `weights` are uniform by default.
        """
        multipliers = 1 + rotation_scales
        poses = np.column_stack([shifts.real, shifts.imag, np.degrees(np.angle(multipliers)), np.abs(multipliers)])
        distortions = np.zeros((len(poses), 2), complex)
        distortions[:, 0], distortions[:, 1] = shears, tilts
        return cls(poses, np.ones(len(poses)) if weights is None else weights, shape, distortions.view(float))

    @classmethod
    def from_velocity(cls, shape: Shape, shift: complex = 0, rotation_scale: complex = 0) -> Self:
        """Build the constant-velocity motion with blur vector `shift + rotation_scale * p` at p (from the center).

        The real part of `rotation_scale` is a relative zoom, and its imaginary part is a rotation in radians.
        """
        times = sample_exposure_times(abs(shift) + abs(rotation_scale) * np.hypot(*shape) / 2)
        return cls.from_path(times * shift, times * rotation_scale, shape)

    @classmethod
    def still(cls, shape: Shape) -> Self:
        """Build the identity motion."""
        return cls([[0, 0, 0, 1]], [1], shape)

    @classmethod
    def load(cls, path: BinarySource) -> Self:
        """Read the JSON that `save` or `blurseg camera` wrote, from a path, bytes or an open binary file."""
        name, contents = get_source_name(path), read_source(path)
        try:
            record = dict(json.loads(contents))
        except (ValueError, TypeError) as error:
            raise InputError(f"{name}: not a {FILE_FORMAT.name} file, or a damaged one") from error
        FILE_FORMAT.validate_header(name, record)
        try:
            shape = record["height"], record["width"]
            return cls(record["poses"], record["weights"], shape, record.get("distortions"))
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise InputError(f"{name}: a damaged motion file ({error})") from error

    @cached_property
    def shifts(self) -> ComplexArray:
        """The (N,) translations x + iy, in pixels."""
        return self.poses[:, 0] + 1j * self.poses[:, 1]

    @cached_property
    def rotation_scales(self) -> ComplexArray:
        """The (N,) values of scale * exp(i * rotation) - 1, which is 0 for a pure translation."""
        rotors: ComplexArray = np.exp(1j * np.radians(self.poses[:, 2]))
        return self.poses[:, 3] * rotors - 1

    @property
    def shears(self) -> ComplexArray:
        """The (N,) displacements x + iy per pixel of y."""
        return self.distortions.view(complex)[:, 0]

    @property
    def tilts(self) -> ComplexArray:
        """The (N,) perspective terms x + iy, per pixel."""
        return self.distortions.view(complex)[:, 1]

    @cached_property
    def radius(self) -> Shape:
        """The maximum displacement of any pixel along y and x, rounded up to whole pixels."""
        displacements = self._compute_extreme_displacements()[..., self.weights > 0]
        return (
            int(np.ceil(np.abs(displacements.imag).max() - CEIL_TOLERANCE)),
            int(np.ceil(np.abs(displacements.real).max() - CEIL_TOLERANCE)),
        )

    @cached_property
    def displacement_slopes(self) -> FloatArray:
        """For each pose, a bound on the change of its displacement per pixel of position. 0 for a translation."""
        corner_distance = np.hypot(*self.shape) / 2
        slopes: FloatArray = abs(self.rotation_scales) + abs(self.shears) + 2 * corner_distance * abs(self.tilts)
        return slopes

    def compute_displacements(self, x: ArrayLike, y: ArrayLike) -> ComplexArray:
        """Return the (..., N) displacements x + iy, in pixels, of the pixels (`x`, `y`) under each pose."""
        return self._evaluate_basis(x, y) @ self._coefficients

    @cached_property
    def _coefficients(self) -> ComplexArray:
        """The (terms, N) factors of `_evaluate_basis` in the displacements."""
        terms = [self.shifts, self.rotation_scales]
        if self.distortions.any():
            terms += [self.shears, self.tilts.conj() / 2, self.tilts / 2]
        return np.array(terms)

    def _evaluate_basis(self, x: ArrayLike, y: ArrayLike) -> ComplexArray:
        point = to_centered_coordinates(x, y, self.shape)
        terms = [np.ones_like(point), point]
        if self.distortions.any():
            terms += [point.imag, point**2, abs(point) ** 2]
        return np.stack(terms, -1)

    def _compute_extreme_displacements(self) -> ComplexArray:
        """The displacements on a grid that includes the corners. A tilt can have its extreme between them."""
        y, x = (np.linspace(0, size - 1, _TILT_GRID_SIDE if self.tilts.any() else 2) for size in self.shape)
        return self.compute_displacements(x, y[:, None])

    def centred(self, whole_pixels: bool = False) -> Self:
        """Return the motion with its mean pose removed, which one image cannot determine.

        With `whole_pixels`, the mean translation is rounded first, so that the kernels are not resampled.
        """
        mean_shift = self.weights @ self.shifts
        shifts = self.shifts - (np.round(mean_shift) if whole_pixels else mean_shift)
        # Rotation alone makes the mean multiplier shorter than 1, so only its angle is used.
        mean_multiplier = 1 + self.weights @ self.rotation_scales
        mean_scale = 1 + self.weights @ (self.poses[:, 3] - 1)
        multipliers = (1 + self.rotation_scales) / mean_multiplier * abs(mean_multiplier) / mean_scale
        shears, tilts = (values - self.weights @ values for values in (self.shears, self.tilts))
        return self.from_path(shifts, multipliers - 1, self.shape, self.weights, shears, tilts)

    def cropped(self, left: int, top: int, right: int, bottom: int) -> Self:
        """Return the motion in the coordinates of a crop. `right` and `bottom` are exclusive."""
        x, y = (left + right - 1) / 2, (top + bottom - 1) / 2
        center = to_centered_coordinates(x, y, self.shape)
        # About the new center, a tilt also has a part that is linear in position.
        rotation_scales = self.rotation_scales + (self.tilts.conj() * center).real + center * self.tilts.real
        shears = self.shears - 1j * center * self.tilts
        shape = bottom - top, right - left
        return self.from_path(
            self.compute_displacements(x, y), rotation_scales, shape, self.weights, shears, self.tilts
        )

    def scaled(self, shape: Shape) -> Self:
        """Return the motion of the image resized to `shape`."""
        factor = get_equivalent_side(shape) / get_equivalent_side(self.shape)
        shifts, tilts = self.shifts * factor, self.tilts / factor
        return self.from_path(shifts, self.rotation_scales, shape, self.weights, self.shears, tilts)

    def at_depth(self, parallax: float) -> Self:
        """Return the motion at another depth: translations are multiplied by `parallax`, and the rest is kept."""
        shifts = self.shifts * parallax
        return self.from_path(shifts, self.rotation_scales, self.shape, self.weights, self.shears, self.tilts)

    def kernel_at(self, x: float, y: float) -> FloatArray:
        """Return the float32 point spread function at the pixel (`x`, `y`). Its sides are odd, and it sums to 1."""
        return splat_kernel(self.compute_displacements(x, y), self.weights)

    @property
    def kernel(self) -> FloatArray:
        """The kernel at the image center."""
        return splat_kernel(self.shifts, self.weights)

    def blur_vector_at(self, x: ArrayLike, y: ArrayLike) -> tuple[ComplexArray, FloatArray]:
        """Return the blur vectors and sigmas, in pixels, with the second moments of the kernels at (`x`, `y`)."""
        basis = self._evaluate_basis(x, y)
        deviations = self._coefficients - (self._coefficients @ self.weights)[:, None]
        weighted = deviations * self.weights
        pseudo_variance = np.einsum("...i,...i", basis @ (weighted @ deviations.T), basis)
        variance = np.einsum("...i,...i", basis @ (weighted @ deviations.conj().T), basis.conj()).real
        return moments_to_blur_parameters(pseudo_variance, variance)

    def summary(self) -> dict[str, Any]:
        """Return the image size and the extent of the motion, as a JSON-serializable dict.

        `length` (pixels, at the center), `angle` and `rotation` (degrees) are those of the constant-velocity motion
        with the same second moments.
        """
        blur_vector, _ = self.blur_vector_at((self.shape[1] - 1) / 2, (self.shape[0] - 1) / 2)
        rotations = self.poses[:, 2] - self.weights @ self.poses[:, 2]
        return {
            **FILE_FORMAT.header,
            "width": self.shape[1],
            "height": self.shape[0],
            "length": float(abs(blur_vector)),
            "angle": float(get_blur_angle(blur_vector)),
            "rotation": float(np.sqrt(12 * self.weights @ rotations**2)),
        }

    def save(self, path: BinaryTarget) -> None:
        """Write the JSON that `CameraMotion.load` reads, to a path or an open binary file."""
        record = self.summary() | {"poses": self.poses.tolist(), "weights": self.weights.tolist()}
        if self.distortions.any():
            record["distortions"] = self.distortions.tolist()
        write_json(path, record, None)

    def __repr__(self) -> str:
        return f"CameraMotion({len(self.poses)} poses, shape={self.shape})"


def to_centered_coordinates(x: ArrayLike, y: ArrayLike, shape: Shape) -> ComplexArray:
    """Convert pixel coordinates to x + iy from the center of an image of `shape`. `x` and `y` are broadcast."""
    return np.asarray(x) - (shape[1] - 1) / 2 + 1j * (np.asarray(y) - (shape[0] - 1) / 2)


def validate_motion(motion: CameraMotion, shape: Shape) -> CameraMotion:
    """Return `motion`, or raise `InputError` if it cannot be the motion of an image of `shape`."""
    if not isinstance(motion, CameraMotion):
        raise InputError(f"motion must be a blurseg.CameraMotion, not {type(motion).__name__}")
    if motion.shape != shape:
        raise InputError(
            f"motion is for an image of {motion.shape[1]} x {motion.shape[0]}, not {shape[1]} x {shape[0]}"
        )
    if max(motion.radius) > max(shape):
        raise InputError(
            f"motion has a radius of {max(motion.radius)} pixels, more than the image's longer side of {max(shape)}"
        )
    return motion
