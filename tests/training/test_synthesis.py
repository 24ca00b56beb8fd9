from dataclasses import replace

import numpy as np
import pytest
from helpers import compute_angle_error, measure_kernel
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from blurseg import InputError
from blurseg.blur.kernels import get_blur_angle
from blurseg.training.synthesis import RECIPES, SourceCatalog, Synthesizer, motions, scan_sources
from blurseg.training.synthesis.layers import Layer, compose_layers
from blurseg.training.synthesis.lens import Aperture
from blurseg.training.synthesis.sampler import RandomSampler
from blurseg.training.synthesis.sensor import compress_jpeg

SHAPE = (192, 256)
TRACE = np.cumsum(np.random.default_rng(0).normal(0, 1e-3, (100, 3)), axis=0)
MOTIONS = {
    "streak": lambda rng: motions.sample_translation(rng, SHAPE, rng.sample_direction() * 25, jitter=0.2),
    "zoom_or_rotation": lambda rng: motions.sample_object_motion(
        rng, SHAPE, 20, horizontal_probability=0.5, nonuniform_probability=1, jitter=0
    ),
    "shake": lambda rng: motions.sample_shake(rng, SHAPE, 18, [TRACE]),
    "varying_speed": lambda rng: motions.randomize_speed(rng, motions.sample_shake(rng, SHAPE, 18, [])),
    "parallax": lambda rng: motions.sample_shake(rng, SHAPE, 12, []).at_depth(1.6),
}


@pytest.fixture(scope="module")
def synthesizer(photo_directory):
    return Synthesizer(SourceCatalog(scan_sources([photo_directory])), (128, 160), [TRACE])


@given(
    st.sampled_from(list(MOTIONS)),
    st.integers(0, 999),
    st.sampled_from([0, 1, 2.5, 6]),
    st.sampled_from([None, Aperture()]),
)
def test_point_spread_function_matches_labels(kind, seed, sigma, aperture):
    pixels = np.zeros((*SHAPE, 3), np.float32)
    pixels[90, 142] = 1
    labels = compose_layers(
        [Layer.from_pixels(pixels).blurred(MOTIONS[kind](RandomSampler(seed))).defocused(sigma, aperture)]
    )
    observed = np.where(labels.radiance[..., 0] > 1e-6, labels.radiance[..., 0], 0)
    (streak, width), expected = measure_kernel(observed), labels.blur_vector[22, 35]
    assert abs(streak) == pytest.approx(abs(expected), abs=1, rel=0.08)
    assert abs(expected) < 6 or compute_angle_error(get_blur_angle(streak), get_blur_angle(expected)) < 5
    # A zoom or rotation, of up to 0.125 here, is rendered by blending kernels that lie 44 pixels apart. Their ends are
    # then up to 5.5 pixels apart, a standard deviation of 5.5 / sqrt(12) = 1.6 that the label does not include.
    assert width == pytest.approx(labels.sigma[22, 35], abs=1.6 if kind == "zoom_or_rotation" else 0.7)


@given(st.integers(0, 999), st.floats(1.2, 5))
def test_aperture_kernel_has_requested_sigma(seed, sigma):
    aperture = Aperture.sample(RandomSampler(seed))
    streak, width = measure_kernel(aperture.build_kernel(sigma))
    length = np.sqrt(width**2 + abs(streak) ** 2 / 12)
    assert np.sqrt(length * width) == pytest.approx(sigma, rel=0.08)
    assert length / width == pytest.approx(
        aperture.aspect_ratio, abs=0.2 / sigma
    )  # sampling makes a small aperture rounder


def test_varying_defocus_matches_labels():
    pixels = np.zeros((*SHAPE, 3), np.float32)
    pixels[96, [42, 214]] = 1
    layer = Layer.from_pixels(pixels).defocused(np.linspace(0, 4, 256) * np.ones((192, 1)))
    for x in (42, 214):
        assert measure_kernel(layer.pixels[:, x - 30 : x + 30, 0])[1] == pytest.approx(layer.sigma[24, x // 4], rel=0.2)


@pytest.mark.parametrize("recipe", RECIPES)
def test_recipe_labels_match_verdict(synthesizer, recipe):
    scenes = [synthesizer.sample(index, recipe) for index in range(8)]
    for scene in scenes:
        assert (scene.image.shape, scene.image.dtype) == ((128, 160, 3), np.uint8)
        assert np.isfinite([scene.labels.sigma, abs(scene.labels.blur_vector), scene.labels.moving]).all()
    labels, verdict = [scene.labels for scene in scenes], RECIPES[recipe].scene
    if verdict in ("moving_object", "pan"):
        measurements = [
            (abs(item.blur_vector), item.moving > 0.5) for item in labels if 0 < (item.moving > 0.5).mean() < 1
        ]
        sharper_fraction = np.mean(
            [np.median(length[moving]) < np.median(length[~moving]) for length, moving in measurements]
        )
        assert len(measurements) >= 6
        assert sharper_fraction > 0.8 if verdict == "pan" else sharper_fraction < 0.2
    else:
        assert not any(item.moving.any() for item in labels)
        # Bokeh may be stretched tangentially, but by less than its own width.
        assert all(
            item.blur_vector.any() if verdict == "shake" else (abs(item.blur_vector) <= 4 * item.sigma).all()
            for item in labels
        )


def test_sample_depends_only_on_seed_and_index(synthesizer):
    first = synthesizer.sample(5).image
    assert not np.array_equal(synthesizer.sample(6).image, first)
    assert not np.array_equal(replace(synthesizer, seed=1).sample(5).image, first)
    np.testing.assert_array_equal(synthesizer.sample(5).image, first)


def test_recipes_work_without_masks(synthesizer):
    unmasked = SourceCatalog(
        [
            replace(source, mask_path=None, subject_fraction=0, has_sharp_subject=False)
            for source in synthesizer.catalog.all
        ]
    )
    for recipe, (_, _, verdict) in RECIPES.items():
        has_motion = [
            replace(synthesizer, catalog=unmasked).sample(index, recipe).labels.moving.any() for index in range(2)
        ]
        assert any(has_motion) == (verdict in ("moving_object", "pan"))


def test_scan_sources_detects_existing_defocus(sample, tmp_path):
    for name in ("sharp", "shallow_focus"):
        Image.fromarray(sample(name).image).save(tmp_path / f"{name}.jpg", quality=95)
        Image.fromarray(sample("pan").labels.moving > 0.5).resize((640, 424)).save(tmp_path / f"{name}.png")
    assert [(source.is_all_in_focus, source.has_bokeh) for source in scan_sources([tmp_path])] == [
        (False, True),
        (True, False),
    ]


def test_read_traces_integrates_and_validates(tmp_path):
    rows = np.zeros((11, 7))
    rows[:, 3:6], rows[:, 6] = (1, 2, 3), np.arange(11) / 100
    np.savetxt(tmp_path / "a.txt", rows)
    assert motions.read_traces(tmp_path)[0][-1] == pytest.approx([0.1, 0.2, 0.3])
    np.savetxt(tmp_path / "b.txt", rows[:, :5])
    with pytest.raises(InputError, match=r"b\.txt"):
        motions.read_traces(tmp_path)


@pytest.mark.parametrize("color", [90, (200, 30, 90)])
def test_compress_jpeg_keeps_shape_and_channel_order(color):
    image = np.full((16, 24, *np.shape(color)), color, np.uint8)
    np.testing.assert_allclose(compress_jpeg(image, quality=95).astype(int), image, atol=2)
    assert compress_jpeg(image, quality=95).shape == image.shape
