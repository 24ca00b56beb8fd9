from dataclasses import fields

import numpy as np
import pytest
from helpers import compute_angle_error
from hypothesis import given
from hypothesis import strategies as st

from blurseg import InputError, KernelField


@pytest.mark.parametrize(
    "invalid_argument",
    [
        {"length": np.ones(4)},
        {"angle": np.ones((3, 3))},
        {"sigma": -1},
        {"confidence": 2},
        {"moving": np.full((2, 2), np.nan)},
        {"probabilities": np.ones((4, 4, 2))},
        {"psfs": np.ones((4, 4, 2, 2))},
        {"psfs": 1},
    ],
)
def test_constructor_names_invalid_argument(invalid_argument):
    (name,) = invalid_argument
    with pytest.raises(InputError, match=f"KernelField: {name}"):
        KernelField(**{"length": np.ones((4, 4)), "angle": 0, "sigma": 0} | invalid_argument)


@given(st.floats(-1000, 1000))
def test_constructor_wraps_angles(angle):
    wrapped = KernelField(np.ones((1, 1)), angle, 0).angle.item()
    assert 0 <= wrapped < 180
    assert compute_angle_error(wrapped, angle) < 1e-3


def test_every_field_round_trips_under_its_stored_key():
    shapes = dict.fromkeys(["length", "angle", "sigma", "confidence", "moving", "blurred", "proposal"], (2, 3))
    shapes |= {"probabilities": (2, 3, 4), "candidates": (4, 3), "psfs": (2, 3, 5, 5)}
    generator = np.random.default_rng(0)
    stored = {key: generator.random(shape, np.float32) for key, shape in shapes.items()}
    assert len(stored) == len(fields(KernelField))
    np.testing.assert_equal(KernelField.from_arrays(stored).to_arrays(), stored)
