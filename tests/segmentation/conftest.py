import cv2
import numpy as np
import pytest
from helpers import StubEstimator

import blurseg
from blurseg.benchmarks.samples import get_true_kernels
from blurseg.blur.kernels import composite_kernel
from blurseg.imaging.arrays import resize, resize_nearest


@pytest.fixture(scope="session")
def segment_with_true_kernels(sample):
    """Segments a named scene from its ground-truth kernels, with no network and no prior."""

    def segment(name, method="hybrid"):
        return blurseg.segment(sample(name).image, StubEstimator(get_true_kernels(sample(name))), method)

    return segment


@pytest.fixture(scope="session")
def region():
    """The object of `render_streaks`, on a grid of 8-pixel cells."""
    cells = np.zeros((24, 32), bool)
    cells[5:19, 8:24] = True
    return cells


@pytest.fixture(scope="session")
def render_streaks(region):
    """Renders a random texture with one blur vector within `region`, and another outside it."""
    shape = (192, 256)
    rng = np.random.default_rng(0)
    texture = sum(resize(rng.random((192 // step, 256 // step), np.float32), shape) for step in (1, 3, 8)) / 3

    def render(object_vector, camera_vector):
        kernels = (
            composite_kernel(abs(vector), np.angle(vector, deg=True)) for vector in (object_vector, camera_vector)
        )
        radiance = np.where(resize_nearest(region, shape), *(cv2.filter2D(texture, -1, kernel) for kernel in kernels))
        return np.dstack([np.rint(255 * np.sqrt(radiance)).astype(np.uint8)] * 3)

    return render
