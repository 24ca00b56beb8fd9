"""The kernel classes of D3M's patch network (section 2 of the paper)."""

import numpy as np

from blurseg.imaging.arrays import FloatArray

PATCH_SIDE = 30
STRIDE = 8
"""The stride of the sliding window, in pixels."""

_LENGTH_STEP, _SIGMA_STEP = 2, 0.2
LENGTHS = np.arange(1, 14, _LENGTH_STEP)
SIGMAS = np.arange(11) / 5
ROTATIONS_DEGREES = (0, 10, 20)
"""The image is classified after a rotation by minus each of these, which triples the angular resolution."""


def build_kernel_table(angle_step: int) -> FloatArray:
    """Return (K, 3) float32 rows of length, angle and sigma, with angles `angle_step` degrees apart.

    Sigma varies fastest, then angle. Length 1, which is no motion, has only the angle 0.
    """
    motions = [(1, 0)] + [(length, angle) for length in LENGTHS[1:] for angle in range(0, 180, angle_step)]
    return np.array([(*motion, sigma) for motion in motions for sigma in SIGMAS], np.float32)


def count_class_steps(first: FloatArray, second: FloatArray, angle_step: int) -> FloatArray:
    """Return the (..., 3) distance in class steps between rows of the kernel table. Length 1 matches any angle."""
    length, angle, sigma = np.moveaxis(np.abs(first - second), -1, 0)
    angle = np.minimum(angle, 180 - angle) * (np.minimum(first[..., 0], second[..., 0]) > 1)
    return np.stack([length / _LENGTH_STEP, angle / angle_step, sigma / _SIGMA_STEP], axis=-1).round(3)


CLASSES = build_kernel_table(30)
"""The 407 classes of the network."""
CANDIDATES = build_kernel_table(10)
"""The 1199 kernels that the classes cover over `ROTATIONS_DEGREES`."""
