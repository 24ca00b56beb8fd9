import cv2
import numpy as np
import pytest
from helpers import compute_iou
from hypothesis import given
from hypothesis import strategies as st

import blurseg
from blurseg.imaging.masks import find_components
from blurseg.segmentation.mid_exposure import remove_streak_fringes
from blurseg.segmentation.moving_object import describe_component


def remove_fringes(mask, angle, length):
    labels, components = find_components(mask)
    objects = [
        blurseg.MovingObject(
            box, area, 0, 0, *describe_component(labels, label, box, mask), observed=blurseg.Streak(angle, length)
        )
        for label, box, area in components
    ]
    return remove_streak_fringes(mask, objects)


@given(st.floats(0, 179), st.floats(0, 36))
def test_outline_of_a_streaked_disc_is_recovered(angle, length):
    disc = cv2.circle(np.zeros((120, 140), np.float32), (70, 60), 25, 1, -1)
    mask = cv2.filter2D(disc, -1, blurseg.composite_kernel(length, angle)) > 0.25
    actual = remove_fringes(mask, angle, length)
    assert compute_iou(actual, disc > 0) > 0.92
    assert not (actual & ~mask).any()


def test_object_has_no_fringe_at_the_image_border():
    mask = np.zeros((20, 60), bool)
    mask[5:15, :30] = True
    np.testing.assert_array_equal(remove_fringes(mask, 0, 20), mask & (np.arange(60) < 25))


@pytest.mark.parametrize("width", [0, 3])
def test_mask_narrower_than_its_fringes_is_kept(width):
    mask = np.zeros((20, 60), bool)
    mask[5:15, 30 : 30 + width] = True
    np.testing.assert_array_equal(remove_fringes(mask, 0, 40), mask)
