import numpy as np
import pytest

from blurseg.imaging.masks import Component, find_components, remove_small_components


@pytest.fixture
def mask():
    mask = np.zeros((10, 20), bool)
    mask[1:3, 2:7] = True
    mask[7, 18] = mask[8, 19] = True
    return mask


def test_find_components_returns_exclusive_boxes_and_areas(mask):
    labels, components = find_components(mask)
    assert components == [Component(1, (2, 1, 7, 3), 10), Component(2, (18, 7, 20, 9), 2)]
    assert (labels[0, 0], labels[1, 2], labels[8, 19]) == (0, 1, 2)


def test_find_components_excludes_background():
    assert find_components(np.zeros((4, 4), bool))[1] == []


@pytest.mark.parametrize(("min_area_fraction", "expected_area"), [(0.01, 12), (0.02, 10), (0.06, 0)])
def test_remove_small_components_thresholds_area(mask, min_area_fraction, expected_area):
    assert remove_small_components(mask, min_area_fraction).sum() == expected_area
