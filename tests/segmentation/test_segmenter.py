"""Properties that hold for every built-in method or estimator."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import StubEstimator, compute_angle_error
from PIL import Image

import blurseg
from blurseg.benchmarks.samples import get_true_kernels, get_true_mask

METHODS_WITHOUT_PRIOR = ["d3m", "chakrabarti", "paramanand"]
METHODS = ["hybrid", *METHODS_WITHOUT_PRIOR]


@pytest.mark.parametrize("method", METHODS)
def test_method_is_deterministic_and_saves_steps(cli, photo, method):
    assert cli("run", photo, "--method", method, "--save", "steps,npz", "-o", "out").returncode == 0
    stored, repeated = blurseg.load("out/photo.npz"), blurseg.segment(photo, method=method)
    np.testing.assert_array_equal(stored.mask, repeated.mask)
    assert list(stored.steps) == list(repeated.steps) != []
    assert Image.open("out/photo.steps.png").width > 1200


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(16, 16), (20, 900), (700, 17), (120, 160)])
def test_method_handles_extreme_shapes_and_constant_images(method, shape):
    noise = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    assert blurseg.segment(noise, method=method).alpha.shape == shape
    result = blurseg.segment(np.full((*shape, 3), 90, np.uint8), method=method)
    assert result.scene == "sharp"
    assert not result.mask.any()


@pytest.mark.parametrize("method", METHODS_WITHOUT_PRIOR)
def test_only_hybrid_uses_motion_prior(sample, method):
    scene = sample("sharp")
    estimator = StubEstimator(replace(get_true_kernels(scene), moving=get_true_mask(sample("object"))))
    assert not blurseg.segment(scene.image, estimator, method).mask.any()


@pytest.mark.parametrize("estimator", ["classical", "patch", "dense"])
def test_estimator_measures_uniform_shake(sample, estimator):
    result = blurseg.segment(sample("shake").image, estimator)
    assert result.shake == pytest.approx(11, rel=0.25)
    assert compute_angle_error(result.shake_angle, 60) < 8


def test_sensitivity_trades_misses_for_false_alarms(sample):
    image = sample("object").image
    assert not blurseg.segment(image, sensitivity=0).objects
    assert blurseg.segment(image, sensitivity=0.9).objects
    assert blurseg.Segmenter(sensitivity=0.75).estimator.certainty == 0.25


@pytest.mark.parametrize(
    ("options", "message"),
    [({"sensitivity": 60}, "sensitivity.*60"), ({"sensitivity": 0.5, "estimator": "patch"}, "'dense', not to 'patch'")],
)
def test_sensitivity_is_rejected_out_of_range_and_for_other_estimators(options, message):
    with pytest.raises(blurseg.InputError, match=message):
        blurseg.Segmenter(**options)
