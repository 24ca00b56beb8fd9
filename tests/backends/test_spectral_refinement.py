import cv2
import numpy as np
import pytest
from helpers import compute_angle_error
from hypothesis import given
from hypothesis import strategies as st
from skimage import data

import blurseg
from blurseg.backends.dense.spectral_refinement import fit_spectral_correction
from blurseg.blur.kernels import compute_mean_angle, get_blur_angle, make_blur_vector

GRAVEL, ONES = np.dstack([data.gravel()] * 3), np.ones((8, 8))


def apply_motion_blur(image, length, angle):
    return cv2.filter2D(image, -1, blurseg.composite_kernel(length, angle, 0.5))


@given(st.floats(8, 25), st.floats(0, 180), st.floats(-20, 20), st.floats(0.8, 1.15))
def test_correction_recovers_true_blur_vector(length, angle, angle_error, length_factor):
    initial_vector = complex(make_blur_vector(length * length_factor, angle + angle_error))
    vector_factor, sigma_factor = fit_spectral_correction(
        apply_motion_blur(GRAVEL, length, angle), initial_vector * ONES, 1.2 * ONES, ONES
    )
    assert compute_angle_error(get_blur_angle(initial_vector * vector_factor), angle) < 4
    assert abs(initial_vector * vector_factor) == pytest.approx(length, rel=0.15)
    assert sigma_factor < 1


@pytest.mark.parametrize(
    ("height", "blur_vector", "weight"),
    [(512, 0, 1), (512, 90, 1), (512, 12 * np.exp(1j * np.arange(8)), 1), (512, 12, 0), (100, 12, 1)],
    ids=["static", "too long", "incoherent", "no confidence", "too small"],
)
def test_correction_is_identity_without_uniform_shake(height, blur_vector, weight):
    assert fit_spectral_correction(
        apply_motion_blur(GRAVEL, 12, 15)[:height], blur_vector * ONES, ONES, weight * ONES
    ) == (1, 1)


@pytest.mark.parametrize("angle", [12, 35, 78, 104, 165])
def test_default_estimator_measures_shake_angle_accurately(angle):
    kernels = blurseg.segment(apply_motion_blur(data.coffee(), 14, angle)).kernels
    assert compute_angle_error(compute_mean_angle(kernels.blur_vector, kernels.confidence), angle) < 3
