"""Validation of the 2-D maps that estimators and methods return. `name` identifies the value in error messages."""

import numpy as np

from blurseg.errors import InputError
from blurseg.imaging.arrays import Array

_MAP_NDIM = 2
_RANGE_TOLERANCE = 1e-4
"""A value that is out of range by less than this is a rounding error, and is clipped."""


def validate_map(name: str, values: object, allow_complex: bool = False) -> Array:
    """Return `values` as a non-empty 2-D array of finite numbers or booleans."""
    try:
        array = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a 2-D array, not this {type(values).__name__}: {error}") from error
    if array.ndim != _MAP_NDIM or not array.size:
        raise InputError(f"{name} must be a non-empty 2-D array, not {type(values).__name__} of shape {array.shape}")
    if array.dtype.kind not in ("biufc" if allow_complex else "biuf"):
        raise InputError(f"{name} must hold booleans or real numbers, not {array.dtype}")
    is_finite = np.isfinite(array)
    if not is_finite.all():
        raise InputError(f"{name} must hold finite values, not {array[~is_finite][0]}")
    return array


def validate_range(name: str, array: Array, minimum: float, maximum: float) -> Array:
    """Return the real `array` clipped to [`minimum`, `maximum`], which it may exceed by a rounding error."""
    if array.min() < minimum - _RANGE_TOLERANCE or array.max() > maximum + _RANGE_TOLERANCE:
        raise InputError(f"{name} must lie in [{minimum:g}, {maximum:g}], not [{array.min():g}, {array.max():g}]")
    return array.clip(minimum, maximum)
