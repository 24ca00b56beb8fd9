import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import blurseg
from blurseg import CameraMotion
from blurseg.benchmarks.metrics import compute_kernel_ncc
from blurseg.solvers.pose_lasso import fit_poses, render_kernels


def test_concurrent_fits_preserve_warning_filters():
    motion = CameraMotion.from_velocity((200, 300), 4 + 2j, 0.01j)
    positions = np.array([-90 - 60j, 90 - 60j, -90 + 60j, 90 + 60j])
    psfs = render_kernels(motion, positions, 11)
    expected_filters = list(warnings.filters)
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(lambda _: fit_poses(psfs, positions, motion.shape, 0.8), range(16)))
    assert warnings.filters == expected_filters


def test_poses_fitted_to_four_kernels_predict_other_kernels():
    motion = blurseg.CameraMotion.from_velocity((200, 260), 7 + 2j, np.radians(1.6) * 1j)
    fit_positions, test_positions = np.array([-110 - 80j, 110 - 80j, -110 + 80j, 110 + 80j]), np.array([0, 90j, -120])
    fitted = fit_poses(render_kernels(motion, fit_positions, 17), fit_positions, motion.shape, 0.8)
    predicted_kernels, expected_kernels = (render_kernels(model, test_positions, 17) for model in (fitted, motion))
    for predicted, expected in zip(predicted_kernels, expected_kernels, strict=True):
        assert compute_kernel_ncc(predicted, expected) > 0.9
