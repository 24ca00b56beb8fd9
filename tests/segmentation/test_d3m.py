import numpy as np
import pytest
from helpers import StubEstimator, compute_iou

import blurseg
from blurseg.benchmarks.samples import get_true_kernels, get_true_mask
from blurseg.imaging.arrays import resize_nearest


@pytest.mark.parametrize("name", ["object", "pan", "object_under_shake", "parallax"])
@pytest.mark.parametrize(("estimator", "min_iou"), [("patch", 0.7), ("dense", 0.8), ("ground truth", 0.7)])
def test_d3m_segments_scenes_of_figure_s1(sample, estimator, min_iou, name):
    """Only the patch estimator gives class probabilities; the others exercise the Gaussian unary costs."""
    scene = sample(name)
    if estimator == "ground truth":
        estimator = StubEstimator(get_true_kernels(scene))
    result, expected_mask = blurseg.segment(scene.image, estimator, "d3m"), get_true_mask(scene)
    assert result.scene == scene.scene
    if expected_mask.any():
        assert compute_iou(result.mask, expected_mask) > min_iou
    else:
        assert not result.mask.any()


def test_d3m_selects_largest_group_if_none_has_majority(sample):
    angles = np.repeat([0, 60, 120], [14, 13, 13]) * np.ones((26, 1))
    estimator = StubEstimator(blurseg.KernelField(np.full((26, 40), 20), angles, 0))
    result = blurseg.segment(sample("sharp").image, estimator, "d3m")
    assert result.steps["3. its background"].mean() == pytest.approx(14 / 40)
    assert result.mask.mean() == pytest.approx(26 / 40, abs=0.04)


def test_d3m_merges_angles_across_wraparound(sample):
    angles = np.random.default_rng(0).choice([2, 178], (26, 40))
    estimator = StubEstimator(blurseg.KernelField(np.full((26, 40), 13), angles, 0))
    result = blurseg.segment(sample("sharp").image, estimator, "d3m")
    assert result.scene == "shake"
    assert np.unique(result.steps["1b. motion after the cut"]).size == 1


def segment_two_regions(image, object_kernel, background_kernel):
    """Run D3M on a (length, angle, sigma) for a central rectangle and one for the rest. Return both masks."""
    is_object = np.zeros((26, 40), bool)
    is_object[6:20, 12:28] = True
    field = blurseg.KernelField(
        *(np.where(is_object, *pair) for pair in zip(object_kernel, background_kernel, strict=True))
    )
    mask = blurseg.segment(image, StubEstimator(field), "d3m").mask
    return mask, resize_nearest(is_object, mask.shape)


@pytest.mark.parametrize("sigma", [0, 1.5], ids=["same layer", "other layer"])
@pytest.mark.parametrize(("length", "angle"), [(20, 40), (7, 130), (0, 0)], ids=["parallel", "orthogonal", "tracked"])
def test_d3m_finds_motion_that_parallax_cannot_explain(sample, length, angle, sigma):
    assert compute_iou(*segment_two_regions(sample("sharp").image, (length, angle, sigma), (7, 40, 0))) > 0.7


def test_d3m_takes_background_from_several_depth_layers(sample):
    """A tracked subject in focus is larger than each layer of a receding background."""
    sigma = np.repeat([0.8, 1.6, 3, 4.5], 10) * np.ones((26, 1))
    assert compute_iou(*segment_two_regions(sample("sharp").image, (0, 0, 0), (20, 0, sigma))) > 0.7
