import cv2
import numpy as np
import pytest
from helpers import StubEstimator, compute_angle_error, compute_iou

import blurseg
from blurseg.benchmarks.samples import get_true_kernels, get_true_mask
from blurseg.imaging.arrays import resize


@pytest.mark.parametrize(
    ("name", "length", "angle", "shake"),
    [("oblique_object", 24, 30, 0), ("fast_pan", 40, 175, 40), ("object_under_shake", 15.4, 36.6, 7)],
)
def test_object_blur_is_relative_to_background(segment_with_true_kernels, name, length, angle, shake):
    result = segment_with_true_kernels(name)
    (moving_object,) = result.objects
    rows, columns = np.nonzero(result.mask)
    assert moving_object.box == (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
    assert moving_object.area == result.mask.sum()
    assert (moving_object.length, result.shake) == pytest.approx((length, shake), abs=0.5)
    assert compute_angle_error(moving_object.angle, angle) < 2


def test_lengths_are_in_image_pixels(sample):
    scene = sample("object_under_shake")
    field = get_true_kernels(scene)
    estimator = StubEstimator(blurseg.KernelField(field.length * 4, field.angle, field.sigma * 4))
    result = blurseg.segment(resize(scene.image, (1696, 2560)), estimator=estimator)
    assert result.mask.shape == result.probability.shape == result.blur.shape == result.layers.shape == (1696, 2560)
    assert result.shake == pytest.approx(28, abs=1)
    assert compute_iou(result.mask[2::4, 2::4], get_true_mask(scene)) > 0.9


def test_upscaled_image_gives_same_mask(sample):
    image = sample("object").image
    original = blurseg.segment(image)
    upscaled = blurseg.segment(cv2.resize(image, None, fx=5, fy=5, interpolation=cv2.INTER_CUBIC))
    assert compute_iou(upscaled.mask[2::5, 2::5], original.mask) > 0.9
    (moving_object,) = upscaled.objects
    assert moving_object.length == pytest.approx(5 * original.objects[0].length, rel=0.25)
