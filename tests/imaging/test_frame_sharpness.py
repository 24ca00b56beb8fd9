import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.data import camera

from blurseg.imaging.frame_sharpness import get_analysis_shape, measure_frame_sharpness

SCENE = camera()[64:384].astype(np.float32)
NOISE = np.random.default_rng(0).normal(0, 1, SCENE.shape).astype(np.float32)


def measure(image):
    return measure_frame_sharpness(np.clip(np.rint(image), 0, 255).astype(np.uint8))


def add_overlays(image):
    """Letterbox bars and a caption, which stay sharp in a blurred frame."""
    image = np.clip(image, 0, 255).astype(np.uint8)
    image[:40] = image[-40:] = 0
    return cv2.putText(image, "07:08:09", (20, 260), cv2.FONT_HERSHEY_SIMPLEX, 0.7, 255, 2)


@pytest.mark.parametrize("decorate", [np.asarray, add_overlays])
@pytest.mark.parametrize("axes", [(1, 0), (0, 1), (1, 1)])
def test_score_falls_with_each_step_of_blur(axes, decorate):
    sizes = [[1 + 2 * radius * axis for axis in axes] for radius in (0, 1, 2, 4)]
    scores = [measure(decorate(cv2.blur(SCENE, size) + 2 * NOISE)) for size in sizes]
    assert (np.diff(scores) < 0).all()


def test_noise_and_contrast_do_not_outweigh_blur():
    assert measure(0.5 * SCENE) > measure(cv2.blur(SCENE, (7, 1)) + 8 * NOISE)


@pytest.mark.parametrize("level", [0, 16, 128, 255])
@pytest.mark.parametrize("noise", [0 * NOISE, 2 * NOISE, 20 * NOISE, 20 * cv2.GaussianBlur(NOISE, None, 0.7)])
def test_blank_frame_scores_zero(level, noise):
    assert measure(level + noise) == 0


def test_blurred_or_dark_scene_outranks_a_black_frame_with_a_caption():
    assert measure(cv2.blur(SCENE, (15, 15))) > measure(add_overlays(0 * SCENE))
    assert measure(SCENE / 16) > 0


@given(st.integers(1, 40), st.integers(1, 400))
def test_score_is_finite_for_any_shape(height, width):
    assert 0 <= measure(SCENE[100 : 100 + height, :width]) < np.inf


def test_analysis_shape_is_an_integer_fraction():
    shapes = [get_analysis_shape(shape) for shape in ((480, 640), (1080, 1920), (2160, 3840))]
    assert shapes == [(480, 640), (540, 960), (540, 960)]
