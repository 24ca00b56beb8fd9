import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blurseg.imaging.arrays import resize_nearest
from blurseg.segmentation.cepstrum import estimate_blur_correction


@given(st.floats(6, 30), st.floats(0, np.pi), st.floats(0.65, 1.2), st.floats(-0.25, 0.25))
def test_refinement_corrects_length_and_angle(render_streaks, region, length, angle, length_factor, rotation):
    expected = length * np.exp(1j * angle)
    image = render_streaks(expected, 0)
    initial = expected * length_factor * np.exp(1j * rotation)
    refined = initial * estimate_blur_correction(image, resize_nearest(region, image.shape[:2]), initial)
    assert abs(refined - expected) < 0.8 + 0.05 * length


@pytest.mark.parametrize("level", [0, 128, 255])
def test_uniform_region_keeps_the_initial_vector(level):
    assert estimate_blur_correction(np.full((60, 80, 3), level, np.uint8), np.ones((60, 80), bool), 9 + 3j) == 1


@pytest.mark.parametrize(("initial", "mask_side"), [(0, 100), (2, 100), (200, 100), (10, 20), (10, 0)])
def test_unresolvable_length_or_small_region_keeps_the_initial_vector(render_streaks, initial, mask_side):
    image = render_streaks(12, 12)
    mask = np.zeros(image.shape[:2], bool)
    mask[:mask_side, :mask_side] = True
    assert estimate_blur_correction(image, mask, initial) == 1


@pytest.mark.parametrize("angle", [0, 0.5, 2])
def test_streak_beyond_the_range_is_not_shortened(render_streaks, angle):
    direction = np.exp(1j * angle)
    image = render_streaks(70 * direction, 70 * direction)
    assert abs(estimate_blur_correction(image, np.ones(image.shape[:2], bool), 40 * direction)) > 0.9
