"""The shipped network, through the public API."""

import numpy as np
import pytest
from helpers import compute_angle_error, compute_iou
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_sample_image

import blurseg
from blurseg.backends.dense import estimator as dense
from blurseg.backends.dense.decoding import decode_motion_prior
from blurseg.backends.runtimes.loader import load_network
from blurseg.benchmarks.samples import SCENES, SHAPE, get_true_mask
from blurseg.imaging.arrays import resize


@pytest.mark.parametrize("name", SCENES)
def test_default_pipeline_gives_true_verdict_and_mask(sample, name):
    scene = sample(name)
    result, expected = blurseg.segment(scene.image), get_true_mask(scene)
    assert result.scene == scene.scene
    if expected.any():
        assert compute_iou(result.mask, expected) > 0.8
    else:
        assert not result.mask.any()


@pytest.mark.parametrize(("y_scale", "x_scale"), [(1, 1), (4, 4), (1, 1.6)])
def test_blur_is_measured_in_image_pixels(sample, y_scale, x_scale):
    shape = int(SHAPE[0] * y_scale), int(SHAPE[1] * x_scale)
    result, expected = blurseg.segment(resize(sample("pan").image, shape)), 13 * x_scale
    assert (result.objects[0].length, result.shake) == pytest.approx((expected, expected), rel=0.25)
    oblique = blurseg.segment(resize(sample("oblique_object").image, shape)).objects[0]
    assert compute_angle_error(oblique.angle, np.degrees(np.arctan(np.tan(np.pi / 6) * y_scale / x_scale))) < 6


@pytest.mark.parametrize(
    ("pan_logit", "is_pan"), [(-3, False), (-2.1, False), (-1.9, True), (-1, True), (0, True), (1, True), (3, True)]
)
def test_scene_class_logits_select_subject_or_background(sample, monkeypatch, pan_logit, is_pan):
    """A sharp subject on a blurred background is a pan or a passing train. An ambiguous case is biased to a pan."""
    forward, scene = load_network("dense"), sample("pan")

    def forward_with_fixed_class_logits(batch):
        return forward(batch) | {"story": np.array([[-5, 0, pan_logit]], np.float32)}

    monkeypatch.setattr(dense, "load_network", lambda *_: forward_with_fixed_class_logits)
    mask, subject_mask = blurseg.segment(scene.image, dense.DenseEstimator()).mask, get_true_mask(scene)
    assert compute_iou(mask, subject_mask if is_pan else ~subject_mask) > 0.85


@pytest.mark.parametrize(("certainty", "expected"), [(0, 1), (0.6, 1), (0.8, 0.5), (0.9, 0), (1, 0)])
def test_certainty_gates_motion_prior(certainty, expected):
    class_logits = np.log([0.2, 0.79, 0.01])
    prior = decode_motion_prior(np.full((2, 2, 3), 10.0), class_logits, certainty)
    np.testing.assert_allclose(prior, expected, atol=0.01)


def test_sharp_photo_with_sky_is_classified_as_sharp():
    result = blurseg.segment(load_sample_image("china.jpg"))
    assert (result.scene, result.mask.any()) == ("sharp", False)
    assert (result.blur[:120, 400:] > 0.5).mean() < 0.05


def test_blur_beyond_network_range_is_measured(sample):
    image = sample("sharp").image
    blurred = blurseg.BlurOperator(blurseg.CameraMotion.from_velocity(SHAPE, 150))(image)
    result = blurseg.segment(np.clip(blurred / 255, 0, 1))
    assert (result.blur > 0.5).mean() > 0.95
    assert result.shake == pytest.approx(150, rel=0.3)


@pytest.mark.parametrize("noise", [0, 2, 6])
@pytest.mark.parametrize(
    ("top", "bottom"), [((0, 0, 0),) * 2, ((255,) * 3,) * 2, ((200, 40, 40),) * 2, ((60, 110, 210), (190, 215, 245))]
)
@pytest.mark.parametrize("estimator", ["dense", "patch"])
def test_textureless_image_is_sharp_and_static(top, bottom, noise, estimator):
    image = np.linspace(top, bottom, 240)[:, None] + np.random.default_rng(0).normal(0, noise, (240, 320, 3))
    result = blurseg.segment(np.clip(image, 0, 255).astype(np.uint8), estimator=estimator)
    assert (result.scene, result.shake) == ("sharp", 0)
    assert not result.mask.any()
    assert result.blur.max() < 0.5


def test_noisy_defocused_image_is_blurred(sample):
    noisy = sample("out_of_focus").image + np.random.default_rng(0).normal(0, 8, (*SHAPE, 1))
    assert (blurseg.segment(np.clip(noisy / 255, 0, 1)).blur > 0.5).mean() > 0.9


def test_blur_map_marks_motion_and_defocus(sample):
    subject = get_true_mask(sample("pan"))
    for name, blurred in (
        ("object", subject),
        ("pan", ~subject),
        ("shallow_focus", ~subject),
        ("blurred_foreground", subject),
    ):
        assert compute_iou(blurseg.segment(sample(name).image).blur > 0.5, blurred) > 0.8, name


@given(
    st.sampled_from([1, 15, 16, 17, 33, 90]),
    st.sampled_from([1, 16, 47, 1500, 4000]),
    st.booleans(),
    st.sampled_from(["dense", "patch"]),
)
def test_extreme_shapes_are_segmented_or_rejected(height, width, is_transposed, estimator):
    shape = (width, height) if is_transposed else (height, width)
    image = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    if min(shape) < 16 or max(shape) > 100 * min(shape):
        with pytest.raises(blurseg.InputError, match="too small or narrow"):
            blurseg.segment(image, estimator=estimator)
    else:
        assert blurseg.segment(image, estimator=estimator).mask.shape == shape


@pytest.mark.parametrize("estimator", ["dense", "patch"])
def test_onnx_and_tensorflow_backends_agree(sample, estimator):
    image = sample("object_under_shake").image
    onnx, tensorflow = (blurseg.segment(image, estimator=estimator, backend=name) for name in ("onnx", "tensorflow"))
    assert onnx.mask.any()
    assert (onnx.mask != tensorflow.mask).mean() < 0.005
    assert np.median(np.abs(onnx.kernels.length - tensorflow.kernels.length)) < 0.05


@pytest.mark.parametrize(("class_logits", "pass_count"), [([5, 0, 0], 1), ([1, 0, -4], 2), ([0, 8, 0], 2)])
def test_second_view_runs_only_where_motion_is_possible(sample, monkeypatch, class_logits, pass_count):
    forward, batches = load_network("dense"), []

    def forward_with_fixed_class_logits(batch):
        batches.append(batch)
        return forward(batch) | {"story": np.array([class_logits], np.float32)}

    monkeypatch.setattr(dense, "load_network", lambda *_: forward_with_fixed_class_logits)
    dense.DenseEstimator().estimate(sample("object").image)
    assert len(batches) == pass_count


@pytest.mark.parametrize("name", ["object", "object_under_shake", "shake"])
def test_mirror_image_has_mirrored_kernel_field(sample, name):
    estimator, image = dense.DenseEstimator(), sample(name).image
    field, mirrored = estimator.estimate(image), estimator.estimate(np.ascontiguousarray(image[:, ::-1]))
    np.testing.assert_allclose(mirrored.moving[:, ::-1], field.moving, atol=0.01)
    np.testing.assert_allclose(mirrored.blurred[:, ::-1], field.blurred, atol=0.01)
    is_blurred = field.length > 3
    angle_sums = np.radians(mirrored.angle[:, ::-1] + field.angle)[is_blurred]
    assert np.median(np.abs(np.sin(angle_sums))) < 0.01


def test_proposal_outlines_an_object_that_the_gate_suppresses(sample):
    scene = sample("object_under_shake")
    gated, default = (dense.DenseEstimator(certainty=certainty).estimate(scene.image) for certainty in (0.999, 0.5))
    is_object = resize(scene.labels.moving, gated.proposal.shape) > 0.5
    assert gated.moving.max() < 0.01
    assert np.median(gated.proposal[is_object]) > 100 * np.median(gated.proposal[~is_object])
    assert (gated.proposal <= default.proposal).all()
