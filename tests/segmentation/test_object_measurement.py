import numpy as np
import pytest
from helpers import StubEstimator

import blurseg
from blurseg.blur.kernels import get_blur_angle, make_blur_vector


def build_estimator(blur_vectors, moving, sigma=0):
    return StubEstimator(blurseg.KernelField(abs(blur_vectors), get_blur_angle(blur_vectors), sigma, moving=moving))


def compute_vector_error(streak, expected):
    actual = make_blur_vector(streak.length, streak.angle)
    return min(abs(actual - expected), abs(actual + expected))


@pytest.mark.parametrize("own", [14j, 9 + 12j, 4 - 15j])
def test_own_motion_is_corrected_by_the_image(render_streaks, region, own):
    camera = 7
    underestimates = np.where(region, own + camera, camera) * 0.75
    result = blurseg.segment(render_streaks(own + camera, camera), build_estimator(underestimates, region))
    (moving_object,) = result.objects
    assert compute_vector_error(moving_object.observed, own + camera) < 1
    assert compute_vector_error(moving_object, own) < 1.5
    assert compute_vector_error(moving_object.alternative, own + 2 * camera) < 1.5


def test_motion_against_the_camera_is_the_alternative(render_streaks, region):
    own, camera = -13 + 12j, 7
    estimator = build_estimator(np.where(region, own + camera, camera), region)
    (moving_object,) = blurseg.segment(render_streaks(own + camera, camera), estimator).objects
    assert compute_vector_error(moving_object.alternative, own) < 1.5
    assert moving_object.length < moving_object.alternative.length


@pytest.mark.parametrize(("has_static_neighbor", "expected"), [(True, 5 + 14j), (False, 8 + 14j)])
def test_parallax_comes_only_from_static_cells_at_the_same_depth(region, has_static_neighbor, expected):
    is_near = region.copy()
    is_near[:, :4] = has_static_neighbor
    blur_vectors = np.where(region, 14 + 14j, np.where(is_near, 9, 6))
    estimator = build_estimator(blur_vectors, region, sigma=2.0 * is_near)
    (moving_object,) = blurseg.segment(np.zeros((192, 256, 3), np.uint8), estimator).objects
    assert compute_vector_error(moving_object, expected) < 0.5


def test_parallel_motion_is_not_taken_for_parallax(region):
    estimator = build_estimator(np.where(region, 24, 6), region, sigma=2.0 * region)
    (moving_object,) = blurseg.segment(np.zeros((192, 256, 3), np.uint8), estimator).objects
    assert moving_object.length == pytest.approx(18, abs=0.5)
