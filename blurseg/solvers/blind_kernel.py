"""Coarse-to-fine blind estimation of one kernel from one blurred image.

It alternates between predicting sharp edges under an L0 penalty on gradients (Xu, Zheng and Jia, CVPR 2013), and
solving for the kernel that blurs them into the observed gradients (Cho and Lee, SIGGRAPH Asia 2009).
"""

import numpy as np
from scipy import fft

from blurseg.blur.kernels import get_kernel_offsets, rescale_kernel
from blurseg.imaging.arrays import Array, FloatArray, Shape, resize
from blurseg.imaging.fourier import (
    apply_gradient_adjoint,
    compute_gradients,
    compute_interior_gradients,
    get_laplacian_otf,
    otf_to_psf,
    psf_to_otf,
)

ITERATIONS_PER_LEVEL = 4
COARSEST_KERNEL_SIDE = 5
NORMALIZED_STANDARD_DEVIATION = 0.2
INITIAL_L0_WEIGHT = 0.0015
"""The weight of the L0 penalty at the start of each level, for images at `NORMALIZED_STANDARD_DEVIATION`."""
L0_WEIGHT_DECAY = 1.4
"""The divisor of that weight at each iteration."""
SPLITTING_ITERATIONS = 4
PENALTY_GROWTH = 4.0
"""The factor by which the penalty parameter of the half-quadratic splitting grows at each iteration."""
KERNEL_RIDGE_WEIGHT = 1.0
"""The weight of the kernel's squared norm, relative to the mean power of the predicted edges."""
KERNEL_SHRINKAGE = 0.12
"""The soft threshold on a kernel's entries, relative to its largest."""


def estimate_blind_kernels(images: Array, kernel_side: int) -> FloatArray:
    """Estimate the kernel of each of (N, H, W) grayscale `images`, in any intensity range.

    Returns:
        (N, kernel_side, kernel_side) float32 kernels, normalized and centered on their centroids. `kernel_side` is odd.
    """
    images = images - images.mean((1, 2), keepdims=True)
    images = (images * NORMALIZED_STANDARD_DEVIATION / (images.std((1, 2), keepdims=True) + 1e-6)).astype(np.float32)
    half_octave_count = max(0, int(2 * np.log2(kernel_side / COARSEST_KERNEL_SIDE)))
    nominal_scales = 0.5 ** (np.arange(half_octave_count, -1, -1) / 2)
    kernels = np.ones((len(images), 1, 1), np.float32)
    previous_scale = nominal_scales[0]
    for nominal_scale in nominal_scales:
        height, width = (fft.next_fast_len(round(size * nominal_scale), real=True) for size in images.shape[1:])
        level = _PyramidLevel(np.array([resize(image, (height, width)) for image in images]))
        scale = height / images.shape[1]
        level_kernel_side = min(kernel_side, int(kernel_side * scale) | 1)
        kernels = np.array([rescale_kernel(kernel, scale / previous_scale, level_kernel_side) for kernel in kernels])
        previous_scale = scale
        for iteration in range(ITERATIONS_PER_LEVEL):
            predicted_edges = level.predict_edges(kernels, INITIAL_L0_WEIGHT / L0_WEIGHT_DECAY**iteration)
            kernels = level.solve_kernels(predicted_edges, level_kernel_side)
    return np.array([rescale_kernel(kernel, 1 / previous_scale, kernel_side) for kernel in kernels])


class _PyramidLevel:
    """The spectra of (N, H, W) float32 images at one scale, which all iterations share."""

    def __init__(self, images: FloatArray) -> None:
        self.shape: Shape = images.shape[1], images.shape[2]
        self.laplacian_otf = get_laplacian_otf(self.shape)
        self.laplacian_otf[0, 0] = 1e-6
        # Poisson integration of the interior gradients gives an image with smooth periodic boundaries.
        gradients = compute_interior_gradients(images)
        self.image_spectra = fft.rfft2(apply_gradient_adjoint(gradients)) / self.laplacian_otf
        self.image_spectra[:, 0, 0] = 0
        self.window = np.outer(*(np.minimum(1, 4 * np.hanning(size)) for size in self.shape)).astype(np.float32)
        self.gradient_spectra = fft.rfft2(gradients * self.window)

    def predict_edges(self, kernels: FloatArray, l0_weight: float) -> FloatArray:
        """Return the (2, N, H, W) sparse gradients of the latent images, by half-quadratic splitting.

        It minimizes |k * x - y|^2 + penalty_parameter |grad x - g|^2 + l0_weight |g|_0 over the latent image x and
        the auxiliary gradients g.
        """
        otfs = psf_to_otf(kernels, self.shape)
        data_term, otf_power = np.conj(otfs) * self.image_spectra, np.abs(otfs) ** 2
        auxiliary_term: Array | float = 0.0
        for penalty_parameter in 2 * l0_weight * PENALTY_GROWTH ** np.arange(SPLITTING_ITERATIONS):
            right_hand_side = data_term + np.float32(penalty_parameter) * auxiliary_term
            latent_spectra = right_hand_side / (otf_power + np.float32(penalty_parameter) * self.laplacian_otf)
            auxiliary_gradients = compute_gradients(fft.irfft2(latent_spectra, self.shape))
            hard_threshold = l0_weight / penalty_parameter
            auxiliary_gradients *= auxiliary_gradients[0] ** 2 + auxiliary_gradients[1] ** 2 > hard_threshold
            auxiliary_term = fft.rfft2(apply_gradient_adjoint(auxiliary_gradients))
        return auxiliary_gradients

    def solve_kernels(self, predicted_edges: FloatArray, kernel_side: int) -> FloatArray:
        """Return the kernels that blur `predicted_edges` into the observed gradients, by ridge regression."""
        radius = kernel_side // 2
        edge_spectra = fft.rfft2(predicted_edges * self.window)
        edge_power = (np.abs(edge_spectra) ** 2).sum(0)
        cross_spectra = (np.conj(edge_spectra) * self.gradient_spectra).sum(0)
        otfs = cross_spectra / (edge_power + KERNEL_RIDGE_WEIGHT * np.mean(edge_power, (1, 2), keepdims=True) + 1e-9)
        kernels = otf_to_psf(otfs, self.shape, (radius, radius))
        kernels = np.maximum(kernels - KERNEL_SHRINKAGE * np.abs(kernels).max((1, 2), keepdims=True), 0)
        kernels[:, radius, radius] += 1e-9  # an image without edges gets the identity kernel
        kernels /= kernels.sum((1, 2), keepdims=True)
        centroids = np.round(np.tensordot(kernels, get_kernel_offsets(kernels), 2))
        centered_kernels = [
            np.roll(kernel, (-int(centroid.imag), -int(centroid.real)), (0, 1))
            for kernel, centroid in zip(kernels, centroids, strict=True)
        ]
        return np.array(centered_kernels)
