from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import StubEstimator, compute_angle_error, compute_psnr
from skimage.data import astronaut

import blurseg
from blurseg.backends.dense import DenseEstimator
from blurseg.benchmarks.datasets.degradations import generate_ladder, make_disc_kernel
from blurseg.benchmarks.metrics import compute_kernel_ncc
from blurseg.segmentation.crop_refinement import refine_shake_from_crops
from blurseg.training.synthesis.sampler import RandomSampler


@pytest.fixture(scope="module")
def large_image():
    """Six megapixels that are sharp at full resolution."""
    return np.pad(astronaut(), [(0, 1488), (0, 2488), (0, 0)], "symmetric")


def test_shake_that_downscaling_removes_is_measured_in_image_pixels(large_image):
    assert blurseg.segment(large_image).scene != "shake"
    result = blurseg.segment(cv2.filter2D(large_image, -1, blurseg.composite_kernel(8, 120)))
    assert result.scene == "shake"
    assert result.rating <= 3
    assert result.shake == pytest.approx(8, abs=2)
    assert compute_angle_error(result.shake_angle, 120) < 10


def test_sharp_crops_override_short_blur_of_downscaled_image(large_image):
    result = replace(blurseg.segment(large_image), scene=blurseg.Scene.SHAKE, shake=25, objects=())
    assert refine_shake_from_crops(result, large_image, DenseEstimator()).scene == "sharp"


def test_slight_defocus_is_not_classified_as_shake(large_image):
    assert blurseg.segment(cv2.GaussianBlur(large_image, (0, 0), 2)).scene != "shake"


def test_sharpness_falls_with_each_step_of_blur_and_verdicts_agree(large_image):
    image = large_image[:1500, :2000]
    sharp, *copies = map(blurseg.segment, (image, *generate_ladder(image, RandomSampler(0, 0))))
    for slight, heavy, expected_scene in (*copies[:2], "out_of_focus"), (*copies[2:], "shake"):
        assert sharp.sharpness - 0.02 > slight.sharpness > heavy.sharpness + 0.02
        assert (heavy.scene, heavy.rating <= 2, heavy.blur.min() > 0.5) == (expected_scene, True, True)
    assert sharp.rating == 5


def test_subject_blur_is_independent_of_contrast_and_sharpening(large_image):
    blurred = cv2.filter2D(large_image[:1200, :1600], -1, make_disc_kernel(5))
    sharpened = cv2.addWeighted(blurred, 2, cv2.GaussianBlur(blurred, (0, 0), 1), -1, 0)
    for image in (blurred, blurred // 3 + 80, sharpened):
        assert blurseg.segment(image).subject_blur == pytest.approx(2.5, rel=0.25)


@pytest.mark.parametrize(("kernel_parameters", "expected_scene"), [((7, 40, 0), "shake"), ((0, 0, 3), "out_of_focus")])
def test_crops_replace_a_far_larger_blur_of_the_downscaled_image(large_image, kernel_parameters, expected_scene):
    image = cv2.filter2D(large_image, -1, blurseg.composite_kernel(*kernel_parameters))
    expected = blurseg.segment(image)
    result = replace(expected, scene=blurseg.Scene.SHAKE, shake=200, subject_blur=58)
    refined = refine_shake_from_crops(result, image, DenseEstimator())
    assert refined.scene == expected_scene
    assert (refined.shake, refined.subject_blur) == pytest.approx((expected.shake, expected.subject_blur), abs=0.5)


def test_round_crops_turn_a_false_shake_into_defocus(large_image):
    image = cv2.filter2D(large_image[:1200, :1600], -1, make_disc_kernel(7))
    result = replace(blurseg.segment(image), scene=blurseg.Scene.SHAKE, shake=15)
    refined = refine_shake_from_crops(result, image, DenseEstimator())
    assert (refined.scene, refined.shake) == ("out_of_focus", 0)


@pytest.mark.parametrize(("object_length", "expected_scene"), [(8, "shake"), (60, "moving_object")])
def test_object_under_shake_must_move_more_than_parallax_explains(large_image, object_length, expected_scene):
    image = cv2.filter2D(large_image[:1200, :1600], -1, blurseg.composite_kernel(14, 30))
    mask = np.zeros(image.shape[:2], bool)
    mask[:400, :400] = True
    objects = (blurseg.MovingObject((0, 0, 400, 400), 400**2, 30, object_length),)
    result = replace(blurseg.segment(image), scene=blurseg.Scene.MOVING_OBJECT, mask=mask, objects=objects)
    refined = refine_shake_from_crops(result, image, DenseEstimator())
    assert refined.scene == expected_scene
    assert refined.mask.any() == bool(refined.objects) == (expected_scene == "moving_object")


def test_large_image_is_deblurred_from_crops(large_image, hook):
    sharp = large_image[:1100, :1500]
    blurred = cv2.filter2D(sharp, -1, hook.kernel[::-1, ::-1])
    result, region = blurseg.deblur(blurred), np.s_[:400, :500]
    assert compute_kernel_ncc(result.motion.kernel, hook.kernel) > 0.8
    assert compute_psnr(result.image[region], sharp[region]) > compute_psnr(blurred[region], sharp[region]) + 3


@pytest.mark.parametrize(("sigma", "is_keeper"), [(0, True), (1.8, False)])
def test_subject_of_a_small_pan_is_measured_without_its_background(sample, sigma, is_keeper):
    image = sample("fast_pan").image
    result = replace(blurseg.segment(image), subject_blur=0, sharpness=1)
    blurred = cv2.filter2D(image, -1, blurseg.composite_kernel(0, 0, sigma))
    refined = refine_shake_from_crops(result, blurred, DenseEstimator())
    assert (refined.scene, refined.rating >= 4) == ("pan", is_keeper)


@pytest.mark.parametrize(("length", "expected"), [(6, ("out_of_focus", 0)), (12, ("shake", pytest.approx(12)))])
def test_small_image_gets_the_verdict_of_its_larger_blur(sharp, length, expected):
    zeros = np.zeros((8, 8), np.float32)
    estimator = StubEstimator(blurseg.KernelField(zeros + length, 0, 2.5, moving=zeros, blurred=zeros + 1))
    result = refine_shake_from_crops(blurseg.segment(sharp, estimator), sharp, estimator)
    assert (result.scene, result.shake) == expected
