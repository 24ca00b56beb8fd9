import json
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
from helpers import StubEstimator, compute_iou, list_files
from PIL import ExifTags, Image

import blurseg
from blurseg import CameraMotion
from blurseg.backends.pose import PoseEstimator
from blurseg.backends.refined import estimator as refined
from blurseg.backends.specs.pose import build_pose_grid
from blurseg.benchmarks.metrics import compute_kernel_ncc
from blurseg.benchmarks.samples import get_true_kernels, get_true_mask
from blurseg.benchmarks.speed.inputs import SHAKE_ANGLE_DEGREES, SHAKE_LENGTH_PIXELS, write_generated_photo
from blurseg.blur.kernels import flatten_to_unit_vectors
from blurseg.training.synthesis.sampler import RandomSampler
from blurseg.training.synthesis.trajectories import sample_shaken_square, sample_trajectory


def compute_corner_ncc(motion, expected):
    corners = [(40, 40), (344, 40), (40, 280), (344, 280)]
    return np.mean([compute_kernel_ncc(motion.kernel_at(x, y), expected.kernel_at(x, y)) for x, y in corners])


def test_camera_command_recovers_orientation_of_asymmetric_kernel(cli, shaken, hook):
    Image.fromarray(shaken).save("photo.png")
    record = json.loads(cli("camera", "photo.png", "-o", "out", "--json").stdout)
    assert list_files("out") == ["photo.kernel.npy", "photo.motion.json", "photo.motion.png"]
    kernel, motion = np.load("out/photo.kernel.npy"), CameraMotion.load("out/photo.motion.json")
    flipped_ncc = compute_kernel_ncc(kernel[::-1, ::-1], hook.kernel)
    assert compute_kernel_ncc(kernel, hook.kernel) > max(0.85, flipped_ncc + 0.1)
    np.testing.assert_allclose(motion.kernel_at(191.5, 159.5), kernel, atol=1e-6)
    assert record["length"] == pytest.approx(hook.summary()["length"], rel=0.15)
    assert np.asarray(Image.open("out/photo.motion.png")).std() > 10
    assert "kept 1" in cli("camera", "photo.png", "-o", "out", "--resume").stderr


def test_camera_command_bounds_the_motion_by_exif(cli, shaken):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.ExposureTime: 1 / 4000, ExifTags.Base.FocalLengthIn35mmFilm: 28}
    Image.fromarray(shaken).save("photo.jpg", exif=exif, quality=95)
    assert json.loads(cli("camera", "photo.jpg", "--json").stdout)["length"] == 0


def test_focal_length_reaches_the_estimator_without_an_exposure_time(shaken, monkeypatch):
    monkeypatch.setattr(refined, "build_prior", spy := Mock(wraps=refined.build_prior))
    blurseg.estimate_motion(shaken, capture=blurseg.CaptureInfo(focal_length_35mm=28))
    assert spy.call_args.args[-1] == 28


def test_long_path_does_not_collapse_onto_noise(sharp):
    expected = CameraMotion.from_velocity((960, 1152), 36)
    blurred = blurseg.BlurOperator(expected)(cv2.resize(sharp, (1152, 960), interpolation=cv2.INTER_CUBIC))
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 16, (960, 1152)), (0, 0), 1.2)
    motion = blurseg.estimate_motion(np.rint(0.4 * blurred + 40 + noise[..., None]).clip(0, 255).astype(np.uint8))
    assert motion.summary()["length"] == pytest.approx(36, rel=0.2)


def test_refined_estimator_recovers_rotation(sharp, hook):
    expected = CameraMotion.from_path(hook.shifts, 0.035j * np.linspace(-0.5, 0.5, 60), hook.shape)
    blurred = np.rint(blurseg.BlurOperator(expected)(sharp)).clip(0, 255).astype(np.uint8)
    motion = blurseg.estimate_motion(blurred)
    assert motion.summary()["rotation"] == pytest.approx(2, abs=0.8)
    assert compute_corner_ncc(motion, expected) > compute_corner_ncc(hook, expected)


def test_refined_estimator_recovers_roll_about_image_center(sharp):
    expected = CameraMotion.from_velocity((320, 384), 0, 0.07j)
    blurred = np.rint(blurseg.BlurOperator(expected)(sharp)).clip(0, 255).astype(np.uint8)
    assert compute_corner_ncc(blurseg.estimate_motion(blurred), expected) > 0.7


def test_short_shake_in_large_soft_photo_is_deblurred(tmp_path):
    result = blurseg.deblur(write_generated_photo(tmp_path, 12, is_shaken=True).directory / "photo.jpg", strength=0)
    assert result.motion.summary()["length"] == pytest.approx(SHAKE_LENGTH_PIXELS, rel=0.15)
    assert result.motion.summary()["angle"] == pytest.approx(SHAKE_ANGLE_DEGREES, abs=6)
    assert result.held_back is None


def test_refined_estimator_returns_background_motion_of_pan(sample):
    assert blurseg.estimate_motion(sample("pan").image).summary()["length"] == pytest.approx(13, abs=2.5)


def test_refined_estimator_returns_identity_for_sharp_image(sharp):
    assert blurseg.estimate_motion(sharp).kernel.tolist() == [[1]]


@pytest.mark.parametrize("estimator", ["refined", "pose"])
@pytest.mark.parametrize("shape", [(16, 16), (17, 900), (300, 40)])
@pytest.mark.parametrize("content", ["blank", "smooth"])
def test_estimators_return_valid_motion_for_degenerate_images(estimator, shape, content):
    image = np.zeros(shape)
    if content == "smooth":
        image = np.clip(0.5 + 0.2 * RandomSampler(0).sample_smooth_field(shape, 6), 0, 1)
    motion = blurseg.estimate_motion(image, estimator)
    assert motion.shape == shape
    assert motion.kernel.sum() == pytest.approx(1, abs=1e-4)


def test_pose_network_beats_mean_weights_and_backends_agree(sharp):
    mean_weights = np.mean([sample_trajectory(RandomSampler(1, index)) for index in range(300)], axis=0)
    estimator, scores = PoseEstimator(), []
    for index in range(30):
        _, blurred, true_weights = sample_shaken_square(RandomSampler(2, index), sharp)
        image = blurseg.read_image(blurred.astype(np.uint8))
        predicted_weights = estimator.predict_pose_weights(image)
        candidates = flatten_to_unit_vectors(np.array([predicted_weights, mean_weights]).reshape(2, 21, 25))
        scores.append(candidates @ flatten_to_unit_vectors(true_weights.reshape(21, 25)))
    network_score, baseline_score = np.mean(scores, axis=0)
    assert network_score > baseline_score + 0.1
    np.testing.assert_allclose(PoseEstimator("tensorflow").predict_pose_weights(image), predicted_weights, atol=2e-3)


def test_pose_space_matches_paper():
    poses = build_pose_grid(np.ones(525)).to_motion().poses
    x, y, rotations, scales = (np.unique(column.round(6)).tolist() for column in poses.T)
    assert x == y == [-2, -1, 0, 1, 2]
    assert rotations == np.arange(-5, 5.1, 0.5).tolist()
    assert scales == [1]


@pytest.mark.parametrize("method", ["hybrid", "d3m"])
def test_given_motion_replaces_camera_fit(sample, method):
    scene = sample("object")
    segmenter, true_mask = blurseg.Segmenter(StubEstimator(get_true_kernels(scene)), method), get_true_mask(scene)
    assert compute_iou(segmenter.segment(scene.image, CameraMotion.still(true_mask.shape)).mask, true_mask) > 0.8
    # If the camera's blur equals the object's, the sharp remainder is what moves relative to the background.
    result = segmenter.segment(scene.image, CameraMotion.from_velocity(true_mask.shape, 15))
    assert compute_iou(result.mask, ~true_mask) > 0.8
    assert result.shake == pytest.approx(15, abs=0.2)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (blurseg.segment, {"motion": CameraMotion.still((5, 5))}, "motion is for an image of 5 x 5, not 384 x 320"),
        (
            blurseg.segment,
            {"method": "chakrabarti", "motion": CameraMotion.still((320, 384))},
            "(?i)chakrabarti.*motion",
        ),
        (
            blurseg.deblur,
            {"motion": CameraMotion.from_velocity((320, 384), 2000)},
            "motion has a radius of 1000 pixels",
        ),
        (blurseg.deblur, {"motion": np.ones((3, 3))}, "motion must be a blurseg.CameraMotion, not ndarray"),
        (blurseg.estimate_motion, {"estimator": StubEstimator(None)}, "must return a CameraMotion, not NoneType"),
        (blurseg.estimate_motion, {"estimator": "dense"}, "'dense'"),
    ],
)
def test_api_rejects_invalid_motion_or_estimator(sharp, function, arguments, message):
    with pytest.raises(blurseg.InputError, match=message):
        function(sharp, **arguments)
