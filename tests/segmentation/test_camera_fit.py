import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import blurseg
from blurseg.blur.camera_motion import to_centered_coordinates
from blurseg.blur.kernels import get_blur_angle
from blurseg.imaging.arrays import get_cell_centers
from blurseg.segmentation.camera_fit import fit_camera
from blurseg.segmentation.depth_layers import estimate_depth_layers
from blurseg.segmentation.kernel_grid import KernelGrid


@given(st.complex_numbers(max_magnitude=30), st.complex_numbers(max_magnitude=0.1), st.integers(0, 25))
def test_fit_camera_is_robust_to_moving_object(shift, rotation_scale, left):
    shape, grid = (400, 480), (30, 36)
    expected = shift + rotation_scale * to_centered_coordinates(*get_cell_centers(grid, shape), shape)
    observed = expected.copy()
    observed[5:25, left : left + 11] = 90j
    cells = KernelGrid.from_field(blurseg.KernelField(abs(observed), get_blur_angle(observed), 0), shape)
    fitted = fit_camera(cells, estimate_depth_layers(cells), np.ones(grid))
    error = np.minimum(abs(fitted - expected), abs(fitted + expected))
    assert np.median(error) < 1.5 + 0.1 * np.median(abs(expected))
