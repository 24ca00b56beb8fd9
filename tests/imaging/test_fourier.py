import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from blurseg.imaging.fourier import apply_gradient_adjoint, compute_gradients, get_laplacian_otf, otf_to_psf, psf_to_otf

shapes = st.tuples(st.integers(2, 12), st.integers(2, 12))
seeds = st.integers(0, 99)


@given(shapes, seeds)
def test_gradient_adjoint_satisfies_inner_product_identity(shape, seed):
    generator = np.random.default_rng(seed)
    image, gradients = generator.random(shape), generator.random((2, *shape))
    expected = (image * apply_gradient_adjoint(gradients)).sum()
    assert (compute_gradients(image) * gradients).sum() == pytest.approx(expected)


@given(shapes, seeds)
def test_laplacian_otf_matches_finite_differences(shape, seed):
    image = np.random.default_rng(seed).random(shape)
    filtered = np.fft.irfft2(np.fft.rfft2(image) * get_laplacian_otf(shape), shape)
    np.testing.assert_allclose(filtered, apply_gradient_adjoint(compute_gradients(image)), atol=1e-5)


def test_otf_applies_circular_convolution_and_inverts_to_psf():
    generator = np.random.default_rng(0)
    image, kernel = generator.random((12, 15)), generator.random((3, 5))
    otf = psf_to_otf(kernel, image.shape)
    blurred = np.fft.irfft2(np.fft.rfft2(image) * otf, image.shape)
    np.testing.assert_allclose(blurred, ndimage.convolve(image, kernel, mode="wrap"), atol=1e-5)
    np.testing.assert_allclose(otf_to_psf(otf, image.shape, (1, 2)), kernel, atol=1e-6)
