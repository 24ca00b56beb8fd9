"""Range checks for the numeric settings of methods and estimators."""

import math
from numbers import Integral, Real

from blurseg.errors import InputError


def validate_setting(
    owner: object,
    name: str,
    minimum: float = 0,
    maximum: float = math.inf,
    *,
    integer: bool = False,
    exclude_minimum: bool = False,
) -> None:
    """Raise `InputError` unless the attribute `name` of `owner` is a finite number in [`minimum`, `maximum`]."""
    value = getattr(owner, name)
    if isinstance(value, Integral if integer else Real) and not isinstance(value, bool):
        number = float(value)
        if math.isfinite(number) and minimum <= number <= maximum and not (exclude_minimum and number == minimum):
            return
    kind = "an integer" if integer else "a number"
    lower_bound = f"({minimum:g}" if exclude_minimum else f"[{minimum:g}"
    upper_bound = "inf)" if math.isinf(maximum) else f"{maximum:g}]"
    raise InputError(f"{type(owner).__name__}: {name} must be {kind} in {lower_bound}, {upper_bound}, not {value!r}")
