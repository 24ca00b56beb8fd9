"""The star ratings that the report and the sidecars export."""

import cv2
import numpy as np
import pytest

import blurseg
from blurseg.benchmarks.samples import get_true_kernels, get_true_mask
from blurseg.segmentation.postprocessing import build_segmentation


def test_streaked_subject_rates_low_when_mask_includes_sharp_background(sample):
    scene = sample("object")
    dilated_mask = cv2.dilate(get_true_mask(scene).view(np.uint8), np.ones((41, 41))) > 0
    finding = blurseg.Finding(dilated_mask, dilated_mask.astype(np.float32))
    assert build_segmentation(scene.image, get_true_kernels(scene), finding).rating == 1


@pytest.mark.parametrize(
    ("side", "probability", "expected_kind", "expected_rating"),
    [(60, 0.9, "moving_object", 1), (60, 0.3, "sharpest_region", 5), (20, 0.9, "sharpest_region", 5)],
    ids=["certain", "doubtful", "tiny"],
)
def test_only_a_certain_and_large_object_sets_the_rating(side, probability, expected_kind, expected_rating):
    mask = np.zeros((200, 200), bool)
    mask[40 : 40 + side, 40 : 40 + side] = True
    image = np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8)
    kernels = blurseg.KernelField(mask * 20.0, 0, 0.2)
    result = build_segmentation(image, kernels, blurseg.Finding(mask, mask * probability))
    assert result.objects[0].score == pytest.approx(probability)
    assert (result.subject_kind, result.rating) == (expected_kind, expected_rating)


@pytest.mark.parametrize("kernel_parameters", [(9, 20, 0), (0, 0, 2)], ids=["shake", "defocus"])
@pytest.mark.parametrize("name", ["pan", "shallow_focus"])
def test_noise_is_not_rated_as_sharpness(sample, name, kernel_parameters):
    original = sample(name).image
    blurred = cv2.filter2D(original, -1, blurseg.composite_kernel(*kernel_parameters))
    degraded = np.clip(blurred + np.random.default_rng(0).normal(0, 6, original.shape), 0, 255).astype(np.uint8)
    assert blurseg.segment(degraded).rating <= 3 < blurseg.segment(original).rating
