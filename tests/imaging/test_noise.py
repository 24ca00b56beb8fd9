import numpy as np
import pytest

from blurseg.imaging.noise import estimate_noise_variance


@pytest.mark.parametrize("sigma", [0, 0.5, 8])
def test_noise_estimate_ignores_linear_shading(sigma):
    plane = np.arange(128) + np.random.default_rng(0).normal(0, sigma, (128, 128))
    assert estimate_noise_variance(plane.astype(np.float32), (4, 4)) ** 0.5 == pytest.approx(sigma, rel=0.05)
