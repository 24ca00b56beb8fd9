import numpy as np

from blurseg.blur.camera_motion import to_centered_coordinates
from blurseg.blur.kernels import get_kernel_offsets
from blurseg.blur.warped_kernel import COEFFICIENT_COUNT, WarpedKernel


def test_motion_has_displacements_of_warp(hook):
    coefficients = np.random.default_rng(0).normal(0, 0.3, COEFFICIENT_COUNT)
    blur = WarpedKernel(hook.kernel, coefficients, hook.shape, anchor=0.3 - 0.2j)
    x, y = np.array([0, 383, 100]), np.array([0, 20, 319])
    offsets = get_kernel_offsets(blur.kernel)[blur.kernel > 0]
    expected = blur.compute_displacements(to_centered_coordinates(x, y, hook.shape), offsets)
    np.testing.assert_allclose(blur.to_motion().compute_displacements(x, y), expected, atol=1e-5)
