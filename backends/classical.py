"""A kernel estimator without a network: blind deconvolution of overlapping patches."""

import numpy as np

from blurseg.blur.kernel_field import KernelField
from blurseg.blur.kernels import fit_line_kernels, get_blur_angle, rescale_kernel
from blurseg.estimators import KernelEstimator
from blurseg.imaging.arrays import (
    FloatArray,
    RGBImage,
    Shape,
    downscale_image,
    get_cell_centers,
    get_equivalent_side,
    get_shape,
    to_grayscale,
)
from blurseg.solvers.blind_kernel import estimate_blind_kernels

MAX_INPUT_SIDE = 540
"""Images are downscaled to this equivalent side. The next four lengths are in pixels at that scale."""
PATCH_SIDE = 64
PATCH_STRIDE = 38
KERNEL_SIDE = 17
BASELINE_SIGMA = 0.7
"""The sigma that blind deconvolution estimates for a sharp image, whose edges are not ideal steps."""
MIN_LENGTH_TO_SIGMA_RATIO = 4
"""A shorter blur vector is only the anisotropy of a defocus kernel."""
_TEXTURE_BLOCK_SIDE = 8
_MIN_TEXTURE, _FULL_CONFIDENCE_TEXTURE = 2, 6
"""Mean absolute second differences of the block means, in gray levels."""


class ClassicalEstimator(KernelEstimator):
    """Estimates a non-parametric kernel, in the field's `psfs`, for each 64 x 64 patch. It gives no priors."""

    def estimate(self, image: RGBImage) -> KernelField:
        gray = to_grayscale(downscale_image(image, MAX_INPUT_SIDE))
        grid_shape = max(1, round(gray.shape[0] / PATCH_STRIDE)), max(1, round(gray.shape[1] / PATCH_STRIDE))
        patches = _extract_patches(gray, grid_shape)
        confidence = _compute_confidence(patches)
        psfs = np.zeros((len(patches), KERNEL_SIDE, KERNEL_SIDE), np.float32)
        psfs[:, KERNEL_SIDE // 2, KERNEL_SIDE // 2] = 1
        if confidence.any():
            psfs[confidence > 0] = estimate_blind_kernels(patches[confidence > 0], KERNEL_SIDE)

        scale = get_equivalent_side(get_shape(image)) / get_equivalent_side(get_shape(gray))
        blur_vector, sigma = fit_line_kernels(psfs.reshape(*grid_shape, KERNEL_SIDE, KERNEL_SIDE))
        length = np.abs(blur_vector)
        scaled_psfs = np.array([rescale_kernel(psf, scale, int(KERNEL_SIDE * scale) | 1) for psf in psfs])
        return KernelField(
            length=np.where(length > MIN_LENGTH_TO_SIGMA_RATIO * sigma, length * scale, 0),
            angle=get_blur_angle(blur_vector),
            sigma=np.sqrt(np.maximum(sigma**2 - BASELINE_SIGMA**2, 0)) * scale,
            confidence=confidence.reshape(grid_shape),
            psfs=scaled_psfs.reshape(*grid_shape, *scaled_psfs.shape[1:]),
        )


def _extract_patches(gray: FloatArray, grid_shape: Shape) -> FloatArray:
    """Return the (N, PATCH_SIDE, PATCH_SIDE) patches around the cell centers, in row-major order."""
    # Patches at the border are shifted inwards, because mirroring would turn an oblique blur into a cross.
    padded = np.pad(gray, [(0, max(0, PATCH_SIDE - size)) for size in gray.shape], "edge")
    x, y = get_cell_centers(grid_shape, get_shape(gray))
    left = np.clip(np.rint(x - PATCH_SIDE / 2), 0, padded.shape[1] - PATCH_SIDE).astype(int)
    top = np.clip(np.rint(y - PATCH_SIDE / 2), 0, padded.shape[0] - PATCH_SIDE).astype(int)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (PATCH_SIDE, PATCH_SIDE))
    return windows[top, left].reshape(-1, PATCH_SIDE, PATCH_SIDE)


def _compute_confidence(patches: FloatArray) -> FloatArray:
    """Return an (N,) confidence in [0, 1] from the low-frequency texture of `patches` in [0, 255]."""
    block_count = PATCH_SIDE // _TEXTURE_BLOCK_SIDE
    block_means = patches.reshape(-1, block_count, _TEXTURE_BLOCK_SIDE, block_count, _TEXTURE_BLOCK_SIDE).mean((2, 4))
    y_texture, x_texture = (np.abs(np.diff(block_means, 2, axis)).mean((1, 2)) for axis in (1, 2))
    texture = np.maximum(y_texture, x_texture)
    return np.clip((texture - _MIN_TEXTURE) / (_FULL_CONFIDENCE_TEXTURE - _MIN_TEXTURE), 0, 1)
