import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from blurseg.training.real_crops import project_equirectangular
from blurseg.training.synthesis.sampler import RandomSampler
from blurseg.training.synthesis.weather import add_fog, add_rain

TEXTURE = np.random.default_rng(0).random((96, 128, 3), np.float32)


def measure_gradients(image):
    """Return the mean squared difference along y and along x."""
    return [np.square(np.diff(image, axis=axis)).mean() for axis in (0, 1)]


def test_rain_adds_bright_streaks_that_are_mostly_vertical():
    dark = np.full((96, 128, 3), 0.1, np.float32)
    images = [add_rain(RandomSampler(seed), dark) for seed in range(12)]
    assert all(image.min() > 0.099 and image.max() > 0.11 for image in images)
    along_y, along_x = np.sum([measure_gradients(image) for image in images], axis=0)
    assert along_x > 3 * along_y


@given(st.integers(0, 10**6))
def test_fog_lowers_contrast_without_blurring(seed):
    foggy = add_fog(RandomSampler(seed), TEXTURE)
    assert foggy.dtype == np.float32
    assert measure_gradients(foggy)[1] < 0.8 * measure_gradients(TEXTURE)[1]
    assert np.corrcoef(np.diff(foggy, axis=1).ravel(), np.diff(TEXTURE, axis=1).ravel())[0, 1] > 0.7


def test_equirectangular_projection_stretches_only_the_poles():
    projected = project_equirectangular(TEXTURE)
    assert projected.shape == TEXTURE.shape
    assert measure_gradients(projected[:2])[1] < 0.1 * measure_gradients(projected[44:52])[1]
