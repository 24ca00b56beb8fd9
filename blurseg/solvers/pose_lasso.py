"""Fits pose weights to a few local kernels by the lasso (Paramanand and Rajagopalan, ICIP 2013, section 3.2)."""

import threading
import warnings

import cv2
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso

from blurseg.blur.camera_motion import CameraMotion
from blurseg.blur.kernels import get_kernel_offsets, rescale_kernel, splat_kernel
from blurseg.imaging.arrays import Array, FloatArray, Shape

_MAX_ROTATION_STEPS = 3
"""On each side of zero."""
_L1_WEIGHT = 0.002
_MAX_ITERATIONS = 60
_WARNING_FILTER_LOCK = threading.Lock()
"""The warning filters are process-wide, and overlapping `catch_warnings` blocks would restore the wrong ones."""


def fit_poses(psfs: Array, positions: Array, shape: Shape, rotation: float) -> CameraMotion:
    """Return the sparse, non-negative weights over translations and rotations that best reproduce `psfs`.

    Args:
        psfs: (N, S, S) kernels, with S odd.
        positions: Their (N,) positions x + iy, in pixels from the image center.
        shape: The image's (height, width).
        rotation: The maximum rotation, in degrees.
    """
    support = cv2.dilate((psfs.sum(0) > 0).astype(np.uint8), np.ones((3, 3))) > 0
    offsets = get_kernel_offsets(psfs)[support]
    # One rotation step moves the corners by about a pixel.
    step_count = int(np.clip(np.ceil(np.radians(rotation) * np.hypot(*shape) / 2), 0, _MAX_ROTATION_STEPS))
    rotations = np.exp(1j * np.radians(rotation) * np.arange(-step_count, step_count + 1) / max(step_count, 1)) - 1
    shifts, rotation_scales = (values.ravel() for values in np.meshgrid(offsets, rotations))

    # (kernel, entry, pose): the bilinear weight that each pose contributes to each kernel entry.
    differences = (shifts + rotation_scales * positions[:, None])[:, None] - offsets[:, None]
    basis = np.maximum(1 - np.abs(differences.real), 0) * np.maximum(1 - np.abs(differences.imag), 0)
    design_matrix, observed = basis.reshape(-1, len(shifts)), psfs[:, support].ravel()
    lasso = Lasso(_L1_WEIGHT / len(observed), fit_intercept=False, positive=True, max_iter=_MAX_ITERATIONS)
    # The fit is adequate before coordinate descent converges.
    with _WARNING_FILTER_LOCK, warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        weights = lasso.fit(design_matrix, observed).coef_
    is_active = weights > 0
    if not is_active.any():
        return CameraMotion.from_velocity(shape)
    return CameraMotion.from_path(shifts[is_active], rotation_scales[is_active], shape, weights[is_active])


def render_kernels(motion: CameraMotion, positions: Array, size: int) -> FloatArray:
    """Return the (N, size, size) kernels of `motion` at (N,) `positions`, x + iy from the center. `size` is odd."""
    kernels = (splat_kernel(motion.shifts + motion.rotation_scales * point, motion.weights) for point in positions)
    return np.array([rescale_kernel(kernel, 1, size) for kernel in kernels])
