import inspect
import math
import re

import numpy as np
import pytest

import blurseg
from blurseg.backends.dense import DenseEstimator
from blurseg.baselines.chakrabarti import Chakrabarti
from blurseg.baselines.chakrabarti_estimator import FourierEstimator
from blurseg.baselines.paramanand import Paramanand
from blurseg.segmentation.d3m.method import D3M
from blurseg.segmentation.hybrid import Hybrid

NUMERIC_SETTINGS = [
    (owner, name)
    for owner in (Hybrid, D3M, Chakrabarti, Paramanand, FourierEstimator, DenseEstimator)
    for name, parameter in inspect.signature(owner).parameters.items()
    if isinstance(parameter.default, int | float)
]


def assert_rejected(owner, name, value):
    with pytest.raises(blurseg.InputError, match=f"{owner.__name__}: {name} must be .*, not {re.escape(repr(value))}$"):
        owner(**{name: value})


@pytest.mark.parametrize(("owner", "name"), NUMERIC_SETTINGS)
def test_every_setting_rejects_negative_non_finite_and_non_numeric_values(owner, name):
    for value in (-1, math.nan, math.inf, "1", None, True):
        assert_rejected(owner, name, value)


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (DenseEstimator, "certainty", 60),
        (Hybrid, "threshold", 20),
        (D3M, "max_rotation", 181),
        (D3M, "min_correlation", 1.1),
        (D3M, "max_parallax", 0.5),
        (D3M, "min_area_fraction", 14),
        (Chakrabarti, "max_iterations", 2.5),
        (Paramanand, "max_rotation", 181),
        (Paramanand, "max_groups", 1),
        (Paramanand, "margin", 25),
        (FourierEstimator, "noise_sigma", 0),
        (FourierEstimator, "noise_sigma", 3),
        (FourierEstimator, "lens_sigma", 0),
    ],
)
def test_setting_rejects_out_of_range_value(owner, name, value):
    assert_rejected(owner, name, value)


@pytest.mark.parametrize("value", [0, 1, np.float32(0.5), np.int64(1)])
def test_setting_accepts_bounds_and_numpy_scalars(value):
    assert Hybrid(threshold=value).threshold == value
