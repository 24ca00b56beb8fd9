import numpy as np
import pytest
from helpers import StubEstimator, compute_iou
from hypothesis import given
from hypothesis import strategies as st

import blurseg
from blurseg.benchmarks.samples import SCENES, get_true_mask
from blurseg.imaging.arrays import resize
from blurseg.segmentation.hybrid import Hybrid


@pytest.mark.parametrize("name", SCENES)
def test_true_kernels_give_true_verdict_and_mask(sample, segment_with_true_kernels, name):
    result, expected_mask = segment_with_true_kernels(name), get_true_mask(sample(name))
    assert result.scene == sample(name).scene
    if expected_mask.any():
        assert compute_iou(result.mask, expected_mask) > 0.9
    else:
        assert not result.mask.any()


@given(st.integers(1, 9), st.integers(1, 9), st.floats(0, 20))
def test_uniform_field_on_any_grid_gives_empty_mask(row_count, column_count, length):
    field = blurseg.KernelField(np.full((row_count, column_count), length), 20, 0)
    assert not blurseg.segment(np.zeros((40, 56, 3), np.uint8), estimator=StubEstimator(field)).mask.any()


def test_only_low_prior_component_is_removed():
    prior = np.zeros((30, 90))
    prior[8:22, 5:25], prior[8:22, 35:55], prior[8:22, 65:85] = 0.98, 0.85, 0.55
    field = blurseg.KernelField(np.ones((4, 4)), 0, 0, confidence=0, moving=prior)
    image = resize(np.uint8(255) * np.dstack([prior > 0] * 3), (120, 360))
    objects = blurseg.segment(image, StubEstimator(field)).objects
    assert sorted(moving_object.box[0] // 120 for moving_object in objects) == [0, 1]


def test_boundary_tightens_with_the_confidence_of_the_prior():
    areas = []
    for interior_prior in (0.8, 0.999):
        prior = np.zeros((40, 40))
        prior[8:32, 8:32], prior[10:30, 10:30] = 0.3, interior_prior
        field = blurseg.KernelField(np.ones((4, 4)), 0, 0, confidence=0, moving=prior)
        areas.append(Hybrid(smoothness=0).find(np.zeros((40, 40, 3), np.uint8), field).mask.sum())
    assert areas == [24**2, 20**2]


@pytest.mark.parametrize(
    ("camera_length", "region_length", "region_angle", "expected_scene"),
    [
        (12, 14, 5, "shake"),
        (8, 16.5, 0, "shake"),
        (16.5, 8, 0, "pan"),
        (12, 12, 70, "moving_object"),
        (12, 1, 0, "pan"),
        (1, 2, 0, "moving_object"),
    ],
)
def test_prior_is_overruled_only_where_shake_explains_its_region(
    camera_length, region_length, region_angle, expected_scene
):
    region = np.zeros((30, 40), bool)
    region[8:22, 12:28] = True
    field = blurseg.KernelField(
        np.where(region, region_length, camera_length), region * region_angle, 0, moving=0.95 * region
    )
    image = resize(np.dstack([np.where(region, 180, 70).astype(np.uint8)] * 3), (120, 160))
    result = blurseg.segment(image, StubEstimator(field))
    assert (result.scene, result.mask.any()) == (expected_scene, expected_scene != "shake")
