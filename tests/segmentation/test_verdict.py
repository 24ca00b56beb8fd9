import numpy as np
import pytest
from helpers import StubEstimator

import blurseg

IMAGE = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)


@pytest.mark.parametrize("blur_prior", [0, 1])
@pytest.mark.parametrize("length", [0, 3, 12])
@pytest.mark.parametrize("sigma", [0, 0.5, 0.7, 1, 3])
def test_verdict_rating_and_blur_map_agree_when_the_prior_contradicts_the_kernels(sigma, length, blur_prior):
    zeros = np.zeros((8, 8), np.float32)
    field = blurseg.KernelField(zeros + length, 0, sigma, moving=zeros, blurred=zeros + blur_prior)
    result = blurseg.segment(IMAGE, StubEstimator(field))
    if result.scene in {"shake", "out_of_focus"}:
        assert result.rating <= 3
        assert result.blur.min() > 0.5
    else:
        assert result.rating >= 3
        assert result.blur.max() < 0.5


def test_blank_frame_has_no_subject():
    summary = blurseg.segment(np.full((64, 64, 3), 128, np.uint8)).summary()
    assert (summary["subject_kind"], summary["subject_box"], summary["sharpness"]) == (None, None, 0)


@pytest.mark.parametrize(("sigma", "expected_scene"), [(0, "sharp"), (2, "shallow_focus")])
def test_shallow_focus_needs_a_measured_defocus(sigma, expected_scene):
    is_marked = np.zeros((8, 8), np.float32)
    is_marked[:3] = 1
    field = blurseg.KernelField(0 * is_marked, 0, sigma * is_marked, moving=0 * is_marked, blurred=is_marked)
    assert blurseg.segment(IMAGE, StubEstimator(field)).scene == expected_scene
