import numpy as np

import blurseg
from blurseg.benchmarks.metrics import compute_kernel_ncc
from blurseg.solvers.blind_kernel import estimate_blind_kernels


def test_blind_estimate_of_asymmetric_kernel_is_not_mirrored(sample):
    path = np.concatenate([np.linspace(-3, 3, 20) - 3j, 3 + np.linspace(-3, 3, 20) * 1j])
    motion = blurseg.CameraMotion.from_path(path, 0 * path, (200, 260))
    blurred = blurseg.BlurOperator(motion)(sample("sharp").image[:200, :260, 1])
    (estimate,), expected = estimate_blind_kernels(blurred[None], 17), motion.kernel_at(0, 0)
    assert compute_kernel_ncc(estimate, expected) > max(0.75, compute_kernel_ncc(estimate, expected[::-1, ::-1]) + 0.1)
