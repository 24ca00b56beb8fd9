import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blurseg import CameraMotion
from blurseg.blur.pose_grid import PoseGrid


@given(st.complex_numbers(max_magnitude=15), st.floats(-0.03, 0.03), st.floats(0.5, 3))
def test_resize_scales_blur_length(shift, rotation, factor):
    motion = CameraMotion.from_velocity((200, 300), shift, 1j * rotation)
    resized = PoseGrid.from_motion(motion).resize((round(200 * factor), round(300 * factor))).to_motion()
    for x, y in [(0, 0), (299, 100)]:
        expected_length = abs(motion.blur_vector_at(x, y)[0]) * factor
        length = abs(resized.blur_vector_at(x * factor, y * factor)[0])
        assert length == pytest.approx(expected_length, abs=2.3 * factor)


def test_trim_keeps_offset_and_recenter_removes_it():
    grid = PoseGrid.from_motion(CameraMotion([[2, 0, 0, 1], [4, 0, 0, 1]], [1, 1], (40, 60))).pad((7, 7), 2)
    assert grid.trim().weights.shape == (1, 1, 9)
    np.testing.assert_array_equal(grid.trim().to_motion().shifts, [2, 4])
    np.testing.assert_array_equal(grid.recenter().to_motion().shifts, [-1, 1])
