"""The per-pixel blur parameters that a kernel estimator returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from blurseg.blur.kernels import composite_kernel, compute_mean_angle, make_blur_vector, wrap_angle
from blurseg.errors import InputError
from blurseg.imaging.arrays import ComplexArray, FloatArray, Shape, get_shape
from blurseg.imaging.statistics import weighted_median
from blurseg.imaging.validation import validate_map, validate_range

_STORED_KEY_BY_FIELD = {
    "length": "length",
    "angle": "angle",
    "sigma": "sigma",
    "confidence": "confidence",
    "moving": "moving",
    "blurred": "blurred",
    "probabilities": "probabilities",
    "candidates": "candidates",
    "psfs": "psfs",
    "proposal": "proposal",
}
"""The values are keys in saved results, and must not change when a field is renamed."""
_CANDIDATE_COLUMNS = ("length", "angle", "sigma")


@dataclass(frozen=True, eq=False)
class KernelField:
    """The spatially varying blur of an image, as float32 arrays on a regular (rows, columns) grid that spans it.

    Lengths and sigmas are in pixels of the image. The shape of `length` defines the grid; a scalar is a constant
    `angle`, `sigma` or `confidence`. Each prior may have its own grid.

    Attributes:
        length: The length of the motion blur.
        angle: Its direction, in degrees in [0, 180) from +x towards +y.
        sigma: The standard deviation of the defocus.
        confidence: From 0 (no evidence, as in a textureless region) to 1, the default.
        moving: Optional prior: the probability of motion relative to the background.
        blurred: Optional prior: the probability of blur, by motion or defocus.
        probabilities: Optional, (rows, columns, K): the probability of each of the `candidates`.
        candidates: (K, 3): the length, angle and sigma of each class of `probabilities`.
        psfs: Optional, (rows, columns, S, S) with S odd: a non-parametric kernel for each cell.
        proposal: Optional prior: like `moving`, but also where the image as a whole appears static. Only its contrast
            needs to be reliable, since a method verifies the region against the image.
    """

    length: FloatArray
    angle: FloatArray
    sigma: FloatArray
    confidence: FloatArray
    moving: FloatArray | None
    blurred: FloatArray | None
    probabilities: FloatArray | None
    candidates: FloatArray | None
    psfs: FloatArray | None
    proposal: FloatArray | None

    def __init__(
        self,
        length: ArrayLike,
        angle: ArrayLike,
        sigma: ArrayLike,
        confidence: ArrayLike | None = None,
        moving: ArrayLike | None = None,
        blurred: ArrayLike | None = None,
        probabilities: ArrayLike | None = None,
        candidates: ArrayLike | None = None,
        psfs: ArrayLike | None = None,
        proposal: ArrayLike | None = None,
    ) -> None:
        length = _validate_parameter("length", length, None, 0, np.inf)
        grid = get_shape(length)
        if candidates is not None:
            candidates = _validate_parameter("candidates", candidates, None, 0, np.inf)
        values = {
            "length": length,
            "angle": wrap_angle(_validate_parameter("angle", angle, grid, -np.inf, np.inf)),
            "sigma": _validate_parameter("sigma", sigma, grid, 0, np.inf),
            "confidence": _validate_parameter("confidence", 1 if confidence is None else confidence, grid, 0, 1),
            "moving": None if moving is None else _validate_parameter("moving", moving, None, 0, 1),
            "blurred": None if blurred is None else _validate_parameter("blurred", blurred, None, 0, 1),
            "probabilities": None if probabilities is None else _validate_classes(probabilities, candidates, grid),
            "candidates": candidates,
            "psfs": None if psfs is None else _validate_psfs(psfs, grid),
            "proposal": None if proposal is None else _validate_parameter("proposal", proposal, None, 0, 1),
        }
        for name, value in values.items():
            object.__setattr__(self, name, value)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, FloatArray]) -> Self:
        """Build a field from `arrays` by stored key. A missing `length`, `angle` or `sigma` raises `TypeError`."""
        return cls(**{name: arrays[key] for name, key in _STORED_KEY_BY_FIELD.items() if key in arrays})

    def to_arrays(self) -> dict[str, FloatArray]:
        """Return the arrays that are present, by stored key. `from_arrays` is the inverse."""
        arrays = {key: getattr(self, name) for name, key in _STORED_KEY_BY_FIELD.items()}
        return {key: array for key, array in arrays.items() if array is not None}

    @property
    def grid(self) -> Shape:
        """The (rows, columns) of the grid."""
        return get_shape(self.length)

    @property
    def blur_vector(self) -> ComplexArray:
        """The (rows, columns) blur vectors x + iy, in pixels and up to sign."""
        return make_blur_vector(self.length, self.angle)

    def kernel(self, row: int, column: int) -> FloatArray:
        """Return the kernel of one cell: its entry in `psfs` if present, else its composite kernel."""
        if self.psfs is not None:
            return self.psfs[row, column]
        return composite_kernel(*(float(values[row, column]) for values in (self.length, self.angle, self.sigma)))

    def median_kernel(self) -> FloatArray:
        """Return one kernel for the whole image: the confidence-weighted median parameters, or mean of `psfs`."""
        weights = self.confidence + 1e-6
        if self.psfs is not None:
            return np.tensordot(weights / weights.sum(), self.psfs, 2)
        length, sigma = (weighted_median(values, weights) for values in (self.length, self.sigma))
        return composite_kernel(length, compute_mean_angle(self.blur_vector, weights), sigma)

    def __repr__(self) -> str:
        return f"KernelField(grid={self.grid}, arrays={list(self.to_arrays())})"


def _validate_parameter(name: str, values: ArrayLike, grid: Shape | None, minimum: float, maximum: float) -> FloatArray:
    """Return `values` as a 2-D float32 array in [`minimum`, `maximum`], of shape `grid` if that is given."""
    name = f"KernelField: {name}"
    array = np.asarray(values, np.float32)
    array = validate_map(name, np.full(grid, array) if grid and array.ndim == 0 else array)
    if grid and array.shape != grid:
        raise InputError(f"{name} must be of the same shape as length, {grid}, not of shape {array.shape}")
    return validate_range(name, array, minimum, maximum)


def _validate_classes(probabilities: ArrayLike, candidates: FloatArray | None, grid: Shape) -> FloatArray:
    """Return `probabilities` as float32, if it has one entry per cell and candidate."""
    array = np.asarray(probabilities, np.float32)
    if candidates is None or candidates.shape[1] != len(_CANDIDATE_COLUMNS) or array.shape != (*grid, len(candidates)):
        raise InputError(
            f"KernelField: probabilities and candidates must have shapes ({grid[0]}, {grid[1]}, K) and (K, 3), "
            f"not {array.shape} and {None if candidates is None else candidates.shape}"
        )
    return array


def _validate_psfs(psfs: ArrayLike, grid: Shape) -> FloatArray:
    """Return `psfs` as float32, if it has one square kernel of odd side per cell."""
    array = np.asarray(psfs, np.float32)
    side = array.shape[-1] if array.ndim else 0
    if side % 2 == 0 or array.shape != (*grid, side, side):
        raise InputError(
            f"KernelField: psfs must have shape ({grid[0]}, {grid[1]}, S, S) with S odd, not {array.shape}"
        )
    return array
