import numpy as np
import pytest
from helpers import compute_angle_error

import blurseg
from blurseg.blur.kernels import compute_mean_angle


@pytest.mark.parametrize("angle", [0, 40, 110, 150])
def test_patch_estimator_resolves_angles_between_classes(sample, angle):
    image = sample("sharp").image[170:370, :260]
    motion = blurseg.CameraMotion.from_velocity((200, 260), 11 * np.exp(1j * np.radians(angle)))
    field = blurseg.segment(np.clip(blurseg.BlurOperator(motion)(image) / 255, 0, 1), estimator="patch").kernels
    assert field.probabilities.shape == (*field.grid, 1199)
    np.testing.assert_allclose(field.probabilities.sum(-1), 1, atol=1e-4)
    assert np.median(field.length) == pytest.approx(11, abs=2)
    assert compute_angle_error(compute_mean_angle(field.blur_vector, field.confidence), angle) < 5
