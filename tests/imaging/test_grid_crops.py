import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from blurseg.imaging.crops import select_grid_crops


@given(st.tuples(st.integers(1, 900), st.integers(1, 900)), st.integers(96, 400), st.integers(0, 60))
def test_crops_are_equal_and_inside_image(shape, crop_side, inset):
    boxes = select_grid_crops(np.ones((7, 9), np.float32), crop_side, 12, shape, inset)
    assert len({box.shape for box in boxes}) == 1
    assert all(box == box.expand(0, 0, shape) and min(box.shape) > 0 for box in boxes)


def test_crop_covers_highest_score_of_its_cell():
    scores = np.zeros((100, 100), np.float32)
    scores[30:40, 5:15] = 1
    box = select_grid_crops(scores, 100, 4, (1000, 1000))[0]
    assert abs(np.subtract(box.center, (100, 350))).max() < 30
