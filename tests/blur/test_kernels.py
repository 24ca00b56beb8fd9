import numpy as np
import pytest
from helpers import compute_angle_error, measure_kernel
from hypothesis import given
from hypothesis import strategies as st

from blurseg.blur.kernels import (
    composite_kernel,
    fit_line_kernels,
    get_blur_angle,
    get_kernel_offsets,
    length_to_sigma,
    make_blur_vector,
    rescale_kernel,
)


@given(st.floats(5, 40), st.floats(0, 179.9), st.floats(0, 3))
def test_composite_kernel_has_given_length_angle_and_sigma(length, angle, sigma):
    kernel = composite_kernel(length, angle, sigma)
    blur_vector, measured_sigma = measure_kernel(kernel)
    assert kernel.sum() == pytest.approx(1, abs=1e-4)
    assert abs(blur_vector) == pytest.approx(length, rel=0.06)
    assert compute_angle_error(get_blur_angle(blur_vector), angle) < 1.5
    assert measured_sigma == pytest.approx(sigma, abs=0.5)


def test_angle_is_measured_from_x_towards_y():
    kernel = composite_kernel(9, 45)
    assert kernel[-2, -2] > 0
    assert kernel[1, -2] == 0


def test_length_one_is_identity_kernel():
    assert composite_kernel(1, 70).tolist() == [[pytest.approx(1)]]


def test_length_to_sigma_is_standard_deviation_of_line_kernel():
    kernel = composite_kernel(40, 0)
    variance = (kernel * get_kernel_offsets(kernel).real ** 2).sum()
    assert length_to_sigma(40) == pytest.approx(np.sqrt(variance), rel=0.002)


@given(st.floats(0.4, 3))
def test_rescale_kernel_scales_blur_vector(factor):
    blur_vector, _ = fit_line_kernels(rescale_kernel(composite_kernel(14, 30), factor, 61))
    assert blur_vector == pytest.approx(make_blur_vector(14 * factor, 30), rel=0.05)
