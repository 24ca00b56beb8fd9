"""Validation and normalization of the `Finding` that a plug-in returns."""

import re

import numpy as np
import pytest
from helpers import StubEstimator

import blurseg

MASK = np.zeros((20, 30), bool)
MASK[5:15, 6:18] = True
PROBABILITY = MASK.astype(np.float32)


class StubMethod(blurseg.Method):
    def __init__(self, finding):
        self.finding = finding

    def find(self, image, kernels):
        return self.finding

    def find_against(self, image, kernels, motion):
        return self.finding


def segment_with_finding(finding, shape=(40, 60), motion=None):
    image = np.zeros((*shape, 3), np.uint8)
    estimator = StubEstimator(blurseg.KernelField(10 * MASK, 30, 0))
    return blurseg.segment(image, estimator, StubMethod(finding), motion=motion)


@pytest.mark.parametrize("shape", [(20, 30), (40, 60), (800, 1200)], ids=["same size", "bilinear", "guided"])
@pytest.mark.parametrize(
    "mask",
    [MASK.astype(np.uint8), MASK * np.uint8(255), MASK * 255, MASK * 1.0, MASK * 255.0, MASK.tolist()],
    ids=["uint8 0/1", "uint8 0/255", "int64 0/255", "float 0/1", "float 0/255", "list"],
)
def test_numeric_mask_gives_same_result_as_boolean_mask(mask, shape):
    result = segment_with_finding(blurseg.Finding(mask, PROBABILITY), shape)
    expected = segment_with_finding(blurseg.Finding(MASK, PROBABILITY), shape)
    assert len(result.objects) == 1
    assert result.summary() == expected.summary()
    np.testing.assert_array_equal(result.mask, expected.mask, strict=True)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16, np.float64])
def test_maps_of_any_real_dtype_are_normalized(dtype):
    values = MASK.astype(dtype)
    result = segment_with_finding(blurseg.Finding(MASK, values, alpha=values, layers=values), MASK.shape)
    np.testing.assert_array_equal(result.probability, PROBABILITY, strict=True)
    np.testing.assert_array_equal(result.alpha, PROBABILITY, strict=True)
    np.testing.assert_array_equal(np.unique(result.layers), np.array([0, 1], np.uint8), strict=True)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("mask", MASK[..., None], "shape (20, 30, 1)"),
        ("mask", MASK[:0], "shape (0, 30)"),
        ("mask", None, "NoneType"),
        ("mask", [[1], [0, 1]], "this list"),
        ("mask", [["yes"]], "<U3"),
        ("mask", MASK * 0.5, "from 0.5 to 0.5"),
        ("mask", [[0, 1, 255]], "from 1 to 255"),
        ("mask", np.where(MASK, np.nan, 0), "nan"),
        ("probability", 0.5, "float of shape ()"),
        ("probability", MASK * np.uint8(255), "[0, 255]"),
        ("probability", PROBABILITY - 1, "[-1, 0]"),
        ("probability", np.where(MASK, np.nan, 0), "nan"),
        ("probability", MASK * 1j, "complex128"),
        ("alpha", PROBABILITY * 2, "[0, 2]"),
        ("alpha", np.where(MASK, np.inf, 0), "inf"),
        ("layers", MASK * -1, "-1"),
        ("layers", MASK * 256, "256"),
        ("layers", MASK * 0.5, "0.5"),
        ("steps", [MASK], "list"),
        ("steps", {1: MASK}, "not 1"),
        ("steps", {"color": np.zeros((4, 4, 3))}, "shape (4, 4, 3)"),
    ],
)
def test_invalid_field_is_rejected_with_class_and_value(name, value, message):
    finding = blurseg.Finding(**{"mask": MASK, "probability": PROBABILITY, name: value})
    with pytest.raises(blurseg.InputError, match=rf"StubMethod\.find: Finding\.{name}.* must .*{re.escape(message)}"):
        segment_with_finding(finding)


@pytest.mark.parametrize("value", [None, MASK, (MASK, PROBABILITY)], ids=["None", "array", "tuple"])
def test_wrong_return_type_is_rejected(value):
    message = f"must return a Finding, not {type(value).__name__}"
    with pytest.raises(blurseg.InputError, match=rf"StubMethod\.find {message}"):
        segment_with_finding(value)
    with pytest.raises(blurseg.InputError, match=rf"StubMethod\.find_against {message}"):
        segment_with_finding(value, motion=blurseg.CameraMotion([[0, 0, 0, 1]], [1], (40, 60)))
