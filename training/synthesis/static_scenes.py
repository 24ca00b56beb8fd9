"""Recipes for scenes without independent motion, however blurred. Each returns layers, back to front."""

from dataclasses import replace

import numpy as np

from blurseg.imaging.arrays import FloatArray
from blurseg.training.synthesis import motions
from blurseg.training.synthesis.layers import Layer
from blurseg.training.synthesis.scene_builder import SceneBuilder, inpaint_subject


def build_sharp(builder: SceneBuilder) -> list[Layer]:
    """An all-in-focus photo, at times with composited objects."""
    rng = builder.rng
    photo, _ = builder.place_photo(builder.choose_source(builder.catalog.all_in_focus), min_fill=0.6)
    return [photo, *(builder.sample_cutout(0.3, 1.2) for _ in range(rng.choose_item((0, 0, 1, 1, 2))))]


def build_unblurred_photo(builder: SceneBuilder) -> list[Layer]:
    """Any photo without added blur. Its fur, water and real bokeh are the usual causes of false positives."""
    catalog = builder.catalog
    source = builder.rng.choose_item(
        builder.rng.choose_item((catalog.all, catalog.shallow_focus, catalog.shallow_focus, catalog.hard_negatives))
    )
    photo, subject = builder.split_photo(source)
    return [photo, subject] if source.has_sharp_subject else [photo]


def build_close_up(builder: SceneBuilder) -> list[Layer]:
    """A real photo with uneven defocus, under which fur and petals resemble motion blur."""
    rng, catalog = builder.rng, builder.catalog
    source = rng.choose_item(
        rng.choose_item((catalog.sharp_subjects or catalog.all, catalog.shallow_focus, catalog.hard_negatives))
    )
    photo, subject = builder.split_photo(source)
    defocus_profile = 1 - builder.sample_blob_alpha(
        builder.sample_position(0.22), rng.uniform(0.25, 0.5) * builder.side, edge_width=rng.log_uniform(60, 200)
    )
    sigma = rng.log_uniform(1.2, 5) * defocus_profile
    if not source.has_sharp_subject:
        return [photo.defocused(sigma, builder.aperture)]
    background = inpaint_subject(photo, subject.alpha).defocused(
        rng.log_uniform(1, 2.5) * float(sigma.max()) + 0.5, builder.aperture
    )
    return [background, subject.defocused(sigma, builder.aperture)]


def build_clear_sky(builder: SceneBuilder) -> list[Layer]:
    """Sharp objects against a sky, which is textureless but not blurred."""
    rng = builder.rng
    sky = builder.sample_plain_surface(rng.choose_item(((0.12, 0.28, 0.6), (0.35, 0.5, 0.7), (0.6, 0.62, 0.66))))
    if rng.bernoulli(0.5):
        return [sky, builder.sample_cutout(0.3, 1.1)]
    horizon = builder.project_points(1j, builder.sample_position(0.35)) + 12 * rng.sample_smooth_field(builder.shape, 9)
    return [sky, builder.sample_background().masked(np.clip(horizon, 0, 1))]


def build_shake(builder: SceneBuilder) -> list[Layer]:
    """A planar scene under camera shake with rotation."""
    rng = builder.rng
    photo, _ = builder.place_photo(
        builder.choose_source(rng.choose_item((builder.catalog.all, builder.catalog.all_in_focus)))
    )
    length = rng.log_uniform(3.5, 30) if rng.bernoulli(0.9) else rng.log_uniform(30, 80)
    motion = motions.sample_shake(rng, builder.shape, length, builder.traces)
    if rng.bernoulli(0.4):
        motion = motions.randomize_speed(rng, motion)
    return [
        builder.add_point_lights(photo, 0.12)
        .blurred(motion)
        .defocused(rng.log_uniform_or_zero(0.3, 0.4, min(2, length / 4)))
    ]


def build_portrait(builder: SceneBuilder) -> list[Layer]:
    """A sharp subject on a defocused background: the hard negative for a pan."""
    rng = builder.rng
    subject, background = builder.sample_subject_and_background(same_photo_probability=0.6, textured=rng.bernoulli(0.4))
    if rng.bernoulli(0.26):  # horizontal bands resemble motion blur
        subject, background = builder.sample_cutout(0.7, 1.4), builder.sample_background(banded_probability=1)
    sigma = rng.log_uniform(0.8, 16)
    sigma_map: float | FloatArray = sigma
    if rng.bernoulli(0.4):  # the ground comes into focus at the subject's feet
        bottom_edge = min(
            _find_bottom_edge(builder, subject) - rng.uniform(0, 0.08) * builder.side, 0.47 * builder.shape[0]
        )
        sigma_map = sigma * _sample_defocus_profile(builder, 1j * bottom_edge, 1j)
    elif rng.bernoulli(0.25):  # some of the background is nearer
        sigma_map = np.maximum(sigma * np.clip(0.7 + 0.3 * rng.sample_smooth_field(builder.shape), 0.2, 1), 0.8)
    background = builder.add_point_lights(background, 0.1)
    if sigma > 2 and not np.ndim(sigma_map) and rng.bernoulli(0.3):  # a fast lens stretches bokeh tangentially
        background = background.blurred(
            motions.make_motion_about_point(builder.shape, 0, 1j * rng.uniform(2, 5) * sigma / builder.side)
        )
    layers = [background.defocused(sigma_map, builder.aperture)]
    if rng.bernoulli(0.15):
        layers.append(
            builder.sample_cutout(0.4, 1).defocused(max(1.3, sigma * rng.uniform(0.3, 0.8)), builder.aperture)
        )
    if rng.bernoulli(0.4):  # close up, the subject too is partly out of focus
        defocus_profile = _sample_defocus_profile(builder, builder.sample_position(0.15), rng.sample_direction())
        subject = subject.defocused(min(sigma / 2, 5) * defocus_profile, builder.aperture)
    layers.append(subject.as_subject())
    if rng.bernoulli(0.12):
        layers.append(builder.sample_cutout(0.4, 0.9).defocused(rng.log_uniform(2, 10), builder.aperture))
    return layers


def build_real_bokeh(builder: SceneBuilder) -> list[Layer]:
    """A sharp subject on the background of a real close-up, which no simulated aperture matches exactly."""
    if not builder.catalog.bokeh:
        return build_portrait(builder)
    background = inpaint_subject(
        *builder.place_photo(
            builder.rng.choose_item(builder.catalog.bokeh), vertical_compression=builder.rng.log_uniform(0.85, 1.3)
        )
    )
    return [
        replace(background, source_blur=np.ones_like(background.source_blur)),
        builder.sample_cutout(0.8, 1.5).as_subject(),
    ]


def build_still_life(builder: SceneBuilder) -> list[Layer]:
    """Several objects on a ground plane, each defocused by its distance from the focal plane."""
    rng = builder.rng
    cutouts = [builder.sample_cutout(0.35, 1.0) for _ in range(rng.integers(2, 6))]
    cutouts.sort(key=lambda cutout: _find_bottom_edge(builder, cutout))
    focused_index, sigma = int(rng.integers(len(cutouts) // 2, len(cutouts))), rng.log_uniform(1.8, 10)
    defocus_profile = _sample_defocus_profile(
        builder, 1j * min(_find_bottom_edge(builder, cutouts[focused_index]), 0.45 * builder.shape[0]), 1j
    )
    layers = [
        builder.sample_background().defocused(
            sigma * defocus_profile if rng.bernoulli(0.7) else sigma, builder.aperture
        )
    ]
    for index, cutout in enumerate(cutouts):
        cutout_sigma = max(1.2, sigma * min(1, rng.uniform(0.2, 0.6) * abs(index - focused_index)))
        layers.append(
            cutout.as_subject()
            if index == focused_index or rng.bernoulli(0.15)
            else cutout.defocused(cutout_sigma, builder.aperture)
        )
    return layers


def build_defocused_foreground(builder: SceneBuilder) -> list[Layer]:
    """A defocused subject on a sharp background: the hard negative for a moving object."""
    subject, background = builder.sample_subject_and_background(same_photo_probability=0.5, textured=True)
    return [background, subject.defocused(builder.rng.log_uniform(1.3, 9), builder.aperture)]


def build_depth_gradient(builder: SceneBuilder) -> list[Layer]:
    """A surface or a close-up with one band or spot in focus."""
    rng = builder.rng
    photo, _ = builder.place_photo(builder.choose_source(builder.catalog.all_in_focus))
    focus = builder.sample_position(0.28)
    defocus_profile = _sample_defocus_profile(builder, focus, 1j * rng.sample_direction(0.6))
    if rng.bernoulli(0.35):
        defocus_profile = 1 - builder.sample_blob_alpha(
            focus, rng.uniform(0.3, 0.45) * builder.side, edge_width=rng.log_uniform(30, 110)
        )
    return [photo.defocused(rng.log_uniform(2.5, 10) * defocus_profile, builder.aperture)]


def build_out_of_focus(builder: SceneBuilder) -> list[Layer]:
    """A scene in which every layer is defocused."""
    rng = builder.rng
    subject, background = builder.sample_subject_and_background(same_photo_probability=0.8)
    sigma = rng.log_uniform(1.5, 7)
    background_sigma = max(1.5, sigma * rng.log_uniform(0.7, 2.5))
    return [
        builder.add_point_lights(background, 0.1).defocused(background_sigma, builder.aperture),
        subject.defocused(sigma, builder.aperture),
    ]


def _find_bottom_edge(builder: SceneBuilder, subject: Layer) -> float:
    """Return the y of a subject's lowest pixel, relative to the frame's center."""
    return float(builder.points.imag[subject.alpha >= 0.5 * subject.alpha.max()].max())


def _sample_defocus_profile(builder: SceneBuilder, focus: complex, direction: complex) -> FloatArray:
    """Sample an (H, W) map that is 0 in an irregular band through `focus`, and rises to 1 along ±`direction`."""
    rng = builder.rng
    distance = np.abs(
        builder.project_points(direction, focus) / builder.side + 0.04 * rng.sample_smooth_field(builder.shape, 5)
    )
    return np.clip((distance - rng.uniform(0.04, 0.14)) / rng.uniform(0.15, 0.45), 0, 1)
