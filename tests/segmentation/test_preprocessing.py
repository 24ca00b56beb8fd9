"""Borders, exposure and EXIF, through `segment` and `estimate_motion`."""

import io

import cv2
import numpy as np
import pytest
from helpers import StubEstimator
from PIL import ExifTags, Image

import blurseg
from blurseg import CameraMotion, CaptureInfo, KernelField

GRID = (24, 32)
FAST_EXPOSURE = CaptureInfo(exposure_seconds=1 / 1600, focal_length_35mm=70)
LEFT, TOP = 16, 40


class FixedMotionEstimator(blurseg.MotionEstimator):
    def estimate(self, image):
        return CameraMotion.from_velocity(image.shape[:2], 12, 0.02j)


def add_border(image):
    return cv2.copyMakeBorder(image, TOP, 70, LEFT, 16, cv2.BORDER_CONSTANT, value=(255, 255, 255))


def make_estimator(background_length, object_length=None):
    length, moving = np.full(GRID, float(background_length)), np.zeros(GRID)
    if object_length is not None:
        length[8:16, 10:22], moving[8:16, 10:22] = object_length, 0.99
    return StubEstimator(KernelField(length, 0, 0.3, moving=moving, blurred=length > 0))


@pytest.mark.parametrize("name", ["pan", "moving_object"])
def test_border_only_shifts_the_result(sharp, name, tmp_path):
    estimator = make_estimator(*((12, 0) if name == "pan" else (0, 12)))
    plain, framed = blurseg.segment(sharp, estimator), blurseg.segment(add_border(sharp), estimator)
    assert (framed.scene, framed.sharpness, framed.shake) == (name, plain.sharpness, plain.shake)
    assert np.array_equal(framed.mask, np.pad(plain.mask, ((TOP, 70), (LEFT, 16))))
    assert framed.objects[0].box == tuple(np.add(plain.objects[0].box, (LEFT, TOP) * 2))
    assert framed.subject_box == tuple(np.add(plain.subject_box, (LEFT, TOP) * 2))
    assert framed.probability[framed.mask].mean() > 0.8
    assert framed.probability[: TOP // 2].max() == 0
    assert (framed.preview[0] == 255).all()
    framed.save(tmp_path / "result.npz")
    assert blurseg.load(tmp_path / "result.npz").summary() == framed.summary()


def test_border_keeps_the_kernel_at_each_scene_point(sharp):
    plain, framed = (blurseg.estimate_motion(image, FixedMotionEstimator()) for image in (sharp, add_border(sharp)))
    assert framed.shape == add_border(sharp).shape[:2]
    assert framed.blur_vector_at(20 + LEFT, 30 + TOP)[0] == pytest.approx(plain.blur_vector_at(20, 30)[0])
    expected = blurseg.segment(sharp, make_estimator(12), motion=plain).shake
    assert blurseg.segment(add_border(sharp), make_estimator(12), motion=framed).shake == pytest.approx(expected)


def test_nothing_moves_on_a_fisheye_rim(sharp):
    height, width = sharp.shape[:2]
    disk = cv2.circle(np.zeros((height, width, 1), np.uint8), (width // 2, height // 2), height // 2, 1, cv2.FILLED)
    estimator = StubEstimator(KernelField(np.full(GRID, 9), 0, 0, moving=np.ones(GRID)))
    mask = blurseg.segment(np.maximum(sharp, 30) * disk, estimator).mask
    assert mask[height // 2, width // 2]
    assert mask[disk[..., 0] == 0].mean() < 0.01


def test_exif_removes_an_implausible_shake(sharp):
    exif, buffer = Image.Exif(), io.BytesIO()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.ExposureTime: 1 / 1600, ExifTags.Base.FocalLengthIn35mmFilm: 70}
    Image.fromarray(sharp).save(buffer, "JPEG", exif=exif)
    result = blurseg.segment(buffer, make_estimator(12))
    assert (result.scene, result.shake, result.rating) == ("sharp", 0, 5)
    assert blurseg.estimate_motion(buffer, FixedMotionEstimator()).radius == (0, 0)


@pytest.mark.parametrize(
    ("capture", "lengths", "expected"),
    [
        (CaptureInfo(), (12,), "shake"),
        (CaptureInfo(exposure_seconds=1 / 30, focal_length_35mm=28), (12,), "shake"),
        (CaptureInfo(exposure_seconds=1 / 1600), (12,), "shake"),
        (CaptureInfo(exposure_seconds=1 / 1600, focal_length=4), (12,), "sharp"),
        (CaptureInfo(exposure_seconds=1 / 250, focal_length_35mm=200), (40, 0), "pan"),
        (FAST_EXPOSURE, (40, 0), "sharp"),
        (FAST_EXPOSURE, (0, 40), "moving_object"),
        (FAST_EXPOSURE, (8, 40), "moving_object"),
    ],
)
def test_exposure_bounds_only_the_camera_blur(sharp, capture, lengths, expected):
    assert blurseg.segment(sharp, make_estimator(*lengths), capture=capture).scene == expected


def test_invalid_capture_is_an_error(sharp):
    with pytest.raises(blurseg.InputError, match="capture must be"):
        blurseg.segment(sharp, capture={"exposure_seconds": 1})


@pytest.mark.parametrize(("mean", "sigma"), [(3, 3), (40, 7), (40, 20), (128, 50)])
def test_noise_gets_one_star(mean, sigma):
    noise = np.random.default_rng(0).normal(mean, sigma, (240, 320, 3)).clip(0, 255).astype(np.uint8)
    assert blurseg.segment(noise).rating == 1


@pytest.mark.parametrize(
    "darken", [lambda image: image * np.uint16(4), lambda image: image // 8, lambda image: image // 64]
)
def test_dark_shaken_photo_is_not_sharp(sharp, darken):
    result = blurseg.segment(darken(cv2.blur(sharp, (15, 1))))
    assert result.scene not in ("sharp", "shallow_focus")
    assert result.rating <= 2
