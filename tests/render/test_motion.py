import numpy as np
import pytest

import blurseg
from blurseg.render.motion import draw_kernels, draw_motion_summary, draw_trajectory

SHAPE = (240, 320)


def make_linear_motion(blur_vector):
    times = np.linspace(-0.5, 0.5, 40)
    return blurseg.CameraMotion.from_path(blur_vector * times, 0 * times, SHAPE)


@pytest.mark.parametrize(("blur_vector", "long_axis"), [(20 + 0j, 1), (20j, 0)])
def test_trajectory_is_elongated_along_motion(blur_vector, long_axis):
    plot = draw_trajectory(make_linear_motion(blur_vector))[50:-50]  # without the title and the scale bar
    extents = np.ptp(np.argwhere(plot[..., 0] > 128), axis=0)
    assert extents[long_axis] > 5 * extents[1 - long_axis]


def test_kernels_are_drawn_at_cell_centers():
    drawing = draw_kernels(np.zeros((*SHAPE, 3), np.uint8), make_linear_motion(20 + 0j))
    assert (drawing[90::60, 32::64, 0] > 200).all()
    assert not drawing[60::60].any()


def test_summary_places_panels_side_by_side():
    summary = draw_motion_summary(np.zeros((*SHAPE, 3), np.uint8), make_linear_motion(0j))
    assert (summary.shape, summary.dtype) == ((693, 924 + 693, 3), np.uint8)
