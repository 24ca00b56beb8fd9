import numpy as np

from blurseg import BlurOperator, CameraMotion
from blurseg.solvers.deconvolution import DeconvolutionConfig, deconvolve


def test_deconvolve_restores_piecewise_constant_image():
    blocks = np.random.default_rng(0).random((4, 5, 3), np.float32)
    image = blocks.repeat(16, 0).repeat(16, 1)
    motion = CameraMotion([[0, 0, 0, 1], [4, 1, 0, 1], [-2, 3, 0, 1]], [5, 3, 2], image.shape[:2])
    blurred = BlurOperator(motion)(image)
    restored = deconvolve(blurred, motion, DeconvolutionConfig(sparsity=1e-3))
    assert np.abs(restored - image).mean() < 0.1 * np.abs(blurred - image).mean()
