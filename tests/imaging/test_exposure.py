import cv2
import numpy as np
import pytest

from blurseg.imaging.contrast import is_pure_noise
from blurseg.imaging.exposure import normalize_exposure


def test_normal_exposure_is_unchanged(sharp):
    assert normalize_exposure(sharp) is sharp


def test_night_photo_with_a_small_bright_subject_is_unchanged():
    image = cv2.circle(np.full((300, 400, 3), 5, np.uint8), (90, 70), 8, (200, 200, 200), cv2.FILLED)
    assert normalize_exposure(image) is image


@pytest.mark.parametrize("factor", [np.uint16(4), np.uint16(16), np.uint16(64), np.float32(1e-4)])
@pytest.mark.parametrize("channels", [slice(None), 1])
def test_deep_pixels_are_amplified_at_full_precision(sharp, factor, channels):
    original = sharp[..., channels]
    normalized = normalize_exposure(original * factor)
    assert (normalized.dtype, normalized.shape) == (np.uint8, original.shape)
    assert normalized.max() > 200
    assert np.corrcoef(normalized.ravel(), original.ravel())[0, 1] > 0.998


def test_alpha_is_not_amplified(sharp):
    alpha = np.full(sharp.shape[:2], 128 * 257, np.uint16)
    assert (normalize_exposure(np.dstack([sharp * np.uint16(4), alpha]))[..., 3] == 128).all()


def test_noise_is_distinguished_from_a_noisy_scene(sharp):
    rng = np.random.default_rng(0)
    noise = rng.normal(0, 10, (320, 480)).astype(np.float32)
    y, x = np.ogrid[-1:1:320j, -1:1:480j]
    assert is_pure_noise(noise)
    assert is_pure_noise(noise - 40 * (x**2 + y**2).astype(np.float32))
    assert not is_pure_noise(noise + cv2.resize(sharp[..., 1], (480, 320)) / np.float32(8))
    assert not is_pure_noise(cv2.circle(noise.copy(), (20, 20), 3, 120, cv2.FILLED))
