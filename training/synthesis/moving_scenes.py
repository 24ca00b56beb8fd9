"""Recipes for scenes in which something moves relative to the background. Each returns layers, back to front."""

from dataclasses import replace

import cv2
import numpy as np

from blurseg.imaging.arrays import FloatArray
from blurseg.training.synthesis import motions
from blurseg.training.synthesis.layers import Layer
from blurseg.training.synthesis.scene_builder import SceneBuilder


def build_moving_objects(builder: SceneBuilder) -> list[Layer]:
    """A static camera, with one or more motion-blurred objects among static ones."""
    rng = builder.rng
    subject, background = builder.sample_subject_and_background(
        same_photo_probability=0.45, textured=rng.bernoulli(0.6)
    )
    layers = [
        builder.add_point_lights(background, 0.04).defocused(rng.log_uniform_or_zero(0.25, 0.4, 3), builder.aperture)
    ]
    other_objects = [builder.sample_cutout(0.25, 0.95) for _ in range(rng.choose_item((0, 0, 0, 1, 1, 2, 3)))]
    for index, layer in enumerate([subject, *other_objects]):
        if index and rng.bernoulli(0.4):
            layers.append(layer.defocused(rng.log_uniform_or_zero(0.15, 1, 4), builder.aperture))
            continue
        length = _sample_blur_length(builder, 5, 100)
        motion = motions.sample_object_motion(
            rng, builder.shape, length, horizontal_probability=0.65, nonuniform_probability=0.25, jitter=0.14
        )
        parts = [layer.blurred(motion)]
        if rng.bernoulli(0.3):  # limbs have their own motion
            body, limb = _split_limb(builder, layer, rng.uniform(0.4, 0.75))
            parts = [body.blurred(motion), _rotate_limb(builder, *limb, length * rng.log_uniform(0.6, 2))]
        elif length > 15 and rng.bernoulli(0.2):  # present for only part of a long exposure
            parts = [parts[0].masked(np.full(builder.shape, rng.uniform(0.5, 0.85)))]
        layers += [part.defocused(rng.log_uniform_or_zero(0.25, 0.4, 1.5)).moving() for part in parts]
    return layers


def build_small_fast_object(builder: SceneBuilder) -> list[Layer]:
    """A small, fast object in an ordinary photo, such as a ball, a bird or a distant car."""
    rng, catalog = builder.rng, builder.catalog
    source = builder.choose_source(rng.choose_item((catalog.all_in_focus, catalog.sharp_subjects or catalog.all)))
    motion = motions.sample_object_motion(
        rng,
        builder.shape,
        _sample_blur_length(builder, 8, 85),
        horizontal_probability=0.35,
        nonuniform_probability=0.15,
        jitter=0.08,
    )
    photo, subject = builder.split_photo(source)

    def measure_contrast(cutout: Layer) -> float:
        foreground_pixels, background_pixels = cutout.pixels[::4, ::4], photo.pixels[::4, ::4]
        return float(np.abs(foreground_pixels[..., :3] - background_pixels * foreground_pixels[..., 3:]).sum())

    # An invisible object would be label noise, so take the one with the most contrast.
    cutout = max((builder.sample_cutout(0.18, 0.45) for _ in range(3)), key=measure_contrast)
    static_layers = [photo, subject] if source.has_sharp_subject else [photo]
    return [*static_layers, cutout.blurred(motion).moving()]


def build_moving_limbs(builder: SceneBuilder) -> list[Layer]:
    """A moving part of a static subject, such as a wing or a leaf, in an all-in-focus scene."""
    rng = builder.rng
    subject, background = builder.sample_subject_and_background(
        same_photo_probability=0.8, textured=True, candidates=builder.catalog.textured_objects
    )
    moving_parts = []
    for _ in range(rng.choose_item((1, 1, 2))):
        subject, limb = _split_limb(builder, subject, rng.uniform(0.35, 0.85))
        moving_parts.append(_rotate_limb(builder, *limb, _sample_blur_length(builder, 7, 90)).moving())
    return [background, subject, *moving_parts]


def build_athlete(builder: SceneBuilder) -> list[Layer]:
    """A person who is sharp except for a limb or a bat. The whole body is labeled as moving."""
    rng = builder.rng
    subject, background = builder.sample_subject_and_background(
        same_photo_probability=0.6, candidates=builder.catalog.people
    )
    moving_parts, has_bat = [], rng.bernoulli(0.5)
    for _ in range(rng.choose_item((1, 1, 2))):
        subject, (limb, joint, outward) = _split_limb(builder, subject, rng.uniform(0.65, 0.92))
        moving_parts.append(_rotate_limb(builder, limb, joint, outward, rng.log_uniform(6 if has_bat else 14, 80)))
    if has_bat:
        tip = joint + outward * rng.uniform(0.15, 0.35) * builder.side
        across = 1j * outward * rng.log_uniform(0.008, 0.04) * builder.side
        bat = builder.sample_background().masked(builder.draw_polygon_alpha([joint, tip + across, tip - across]))
        moving_parts.append(_rotate_limb(builder, bat, joint, outward, rng.log_uniform(8, 45)))
    if rng.bernoulli(0.15):  # a lawn or a sky
        background = builder.sample_plain_surface(
            rng.choose_item(((0.12, 0.2, 0.05), (0.12, 0.28, 0.6))), noise_sigma=rng.log_uniform_or_zero(0.5, 0.03, 0.2)
        )
    background = background.defocused(rng.log_uniform_or_zero(0.6, 0.7, 5), builder.aperture)
    return [background, *(part.moving().as_subject() for part in (subject, *moving_parts))]


def build_pan(builder: SceneBuilder) -> list[Layer]:
    """The camera tracks a subject, which stays nearly sharp while the background is motion-blurred."""
    rng = builder.rng
    subject, background = builder.sample_subject_and_background(same_photo_probability=0.6, textured=True)
    if builder.catalog.real_pans and rng.bernoulli(0.06):
        photo, subject = builder.split_photo(rng.choose_item(builder.catalog.real_pans))
        return [
            replace(photo, source_blur=np.ones_like(photo.source_blur), blur_vector=photo.blur_vector * np.nan),
            subject.moving(),
        ]
    background, length = builder.add_point_lights(background, 0.08), _sample_blur_length(builder, 6.5, 170)
    motion = motions.sample_object_motion(
        rng, builder.shape, length, horizontal_probability=0.85, nonuniform_probability=0.3, jitter=0.04
    )
    sigma = rng.log_uniform_or_zero(0.45, 0.4, max(0.5, length / 8))
    layers = [background.blurred(motion).defocused(sigma, builder.aperture)]
    if not motion.rotation_scales.any() and rng.bernoulli(0.3):  # from a vehicle, the near ground passes faster
        near = np.clip(builder.project_points(1j, builder.sample_position(0.3)) / rng.log_uniform(15, 80), 0, 1)
        layers.append(background.blurred(motion.at_depth(rng.log_uniform(0.5, 2.5))).masked(near))
    elif rng.bernoulli(0.2):  # a road or a lawn shows little blur
        down = np.exp(1j * rng.normal(np.pi / 2, 0.1))
        horizon = 1j * rng.uniform(0.05, 0.35) * builder.shape[0]
        ground_alpha = np.clip(builder.project_points(down, horizon) / 4, 0, 1)
        ground_color = (0.25, 0.25, 0.25) if rng.bernoulli(0.7) else (0.12, 0.2, 0.05)
        layers.append(builder.sample_plain_surface(ground_color, noise_sigma=0.1).blurred(motion).masked(ground_alpha))
    subjects = [subject]
    if rng.bernoulli(0.12):
        subjects.append(builder.sample_cutout(0.3, 0.8))
    for layer in subjects:
        parts = []
        if rng.bernoulli(0.3):  # wheels and legs are blurred, but belong to the subject
            layer, limb = _split_limb(builder, layer, rng.uniform(0.6, 0.9))
            parts.append(_rotate_limb(builder, *limb, rng.log_uniform(3, max(4, length / 2.5))))
        if rng.bernoulli(0.55):
            tracking_error = rng.log_uniform(1, max(1.1, length / 6))
            layer = layer.blurred(
                motions.sample_object_motion(
                    rng,
                    builder.shape,
                    tracking_error,
                    horizontal_probability=0.3,
                    nonuniform_probability=0.4,
                    jitter=0.15,
                )
            )
        layers += [part.moving().as_subject() for part in (layer, *parts)]
    if rng.bernoulli(0.18):  # a static object has the background's blur
        layers.insert(rng.choose_item((1, len(layers))), builder.sample_cutout(0.35, 0.8).blurred(motion))
    return layers


def build_radial_pan(builder: SceneBuilder) -> list[Layer]:
    """A zoom burst or the view from a vehicle: radial blur behind an object that moves with the camera."""
    rng, (height, width) = builder.rng, builder.shape
    subject, background = builder.sample_subject_and_background(same_photo_probability=0.4, textured=True)
    rotation_scale = rng.log_uniform(0.05, 0.35) * (1j if rng.bernoulli(0.15) else 1)
    background = builder.add_point_lights(background, 0.2)
    focus_of_expansion = builder.sample_position(rng.choose_item((0.2, 0.5)))
    layers = [background.blurred(motions.make_motion_about_point(builder.shape, focus_of_expansion, rotation_scale))]
    if not rotation_scale.imag and rng.bernoulli(0.35):  # the sky and the distance hardly move
        far = 1j * np.exp(1j * rng.normal(0, 0.3))
        lateral_distance = np.abs(builder.project_points(1j * far, focus_of_expansion))
        wedge = builder.project_points(-far, focus_of_expansion) - rng.uniform(0.2, 1.5) * lateral_distance
        layers.append(background.masked(np.clip(wedge / rng.log_uniform(20, 80) + 0.5, 0, 1)))
    tracked_layers = [subject] if rng.bernoulli(0.7) else []
    if not tracked_layers or rng.bernoulli(0.5):  # a hood, a mirror or a handlebar at the border
        border_position = rng.choose_item((0.55j * height, 0.55j * height, 0.55 * width, -0.55 * width))
        border_position += builder.sample_position(0.12)
        body = builder.sample_background().masked(
            builder.sample_blob_alpha(border_position, rng.uniform(0.3, 0.6) * builder.side)
        )
        tracked_layers.insert(int(rng.integers(2)), body)
    return layers + [layer.moving().as_subject() for layer in tracked_layers]


def build_large_moving_region(builder: SceneBuilder) -> list[Layer]:
    """A large motion-blurred region, such as a train or running water, often behind a static person."""
    rng = builder.rng
    background = builder.sample_background()
    content = builder.add_point_lights(
        builder.sample_background(banded_probability=0.3) if rng.bernoulli(0.7) else background, 0.15
    )
    build_region = rng.choose_item(
        (
            _build_lateral_region,
            _build_lateral_region,
            _build_perspective_region,
            _build_perspective_region,
            _build_fluid_region,
        )
    )
    region = build_region(builder, content)
    static_layers = [
        builder.sample_cutout(0.3, 1.0, builder.catalog.non_vehicles)
        for _ in range(rng.choose_item((0, 0, 1, 1, 1, 2)))
    ]
    if rng.bernoulli(0.15):  # a pillar
        left, size = builder.sample_position().real, rng.log_uniform(0.03, 0.25) * builder.side
        static_layers.append(
            background.masked(
                builder.draw_polygon_alpha([left - 9999j, left + size - 9999j, left + size + 9999j, left + 9999j])
            )
        )
    region = region.defocused(rng.log_uniform_or_zero(0.25, 0.4, 2)).moving()
    return [background.defocused(rng.log_uniform_or_zero(0.15, 0.4, 1.5)), region, *static_layers]


def build_shake_with_moving_object(builder: SceneBuilder) -> list[Layer]:
    """Camera shake and an independently moving subject. Either layer may also be defocused."""
    rng = builder.rng
    subject, background = builder.sample_subject_and_background(
        same_photo_probability=0.75, textured=rng.bernoulli(0.5)
    )
    shake = motions.sample_shake(rng, builder.shape, rng.log_uniform(2, 11), builder.traces)
    camera_blur = complex(shake.blur_vector_at(builder.shape[1] / 2, builder.shape[0] / 2)[0])
    # A slightly longer parallel blur could be parallax, so it must be much longer or in another direction.
    rotation = rng.sample_direction()
    length = abs(camera_blur) * (1 + 1.2 * rotation.real**2) + rng.log_uniform(3, 30)
    object_blur = camera_blur / abs(camera_blur) * rotation * length
    layers = [background.blurred(shake).defocused(rng.log_uniform_or_zero(0.45, 0.5, 2.5))]
    if rng.bernoulli(0.15):  # a nearer, defocused, static object
        layers.append(builder.sample_cutout(0.3, 0.7).blurred(shake.at_depth(1.3)).defocused(rng.log_uniform(1, 2.5)))
    subject = subject.blurred(motions.sample_translation(rng, builder.shape, object_blur, 0.12 * rng.random()))
    return [*layers, subject.defocused(rng.log_uniform_or_zero(0.4, 0.5, min(2.5, abs(object_blur) / 5))).moving()]


def _sample_blur_length(builder: SceneBuilder, min_length: float, max_length: float) -> float:
    """Sample a length in pixels. Short ones are rarer, since in real photos they are mostly fur or bokeh."""
    return max(builder.rng.log_uniform(min_length, max_length), builder.rng.log_uniform(min_length, 2.5 * min_length))


def _split_limb(builder: SceneBuilder, layer: Layer, fraction: float) -> tuple[Layer, tuple[Layer, complex, complex]]:
    """Split a subject into a body with `fraction` of its area, and (limb, joint position, limb direction)."""
    rng = builder.rng
    subject_points = builder.points[::4, ::4][layer.alpha[::4, ::4] >= 0.5 * layer.alpha[::4, ::4].max()]
    outward = rng.sample_direction()
    projection = (subject_points * np.conj(outward)).real
    joint = complex(subject_points[np.argsort(np.abs(projection - np.quantile(projection, fraction)))[:8]].mean())
    part = np.clip(builder.project_points(outward, joint) / 10 + 0.5, 0, 1)
    return layer.masked(1 - part**4), (layer.masked(part), joint, outward)


def _rotate_limb(builder: SceneBuilder, limb: Layer, joint: complex, outward: complex, length: float) -> Layer:
    radius = builder.rng.uniform(20, 90)
    return limb.blurred(
        motions.make_motion_about_point(builder.shape, joint - outward * radius, 1j * min(length / (radius + 30), 0.45))
    )


def _build_lateral_region(builder: SceneBuilder, content: Layer) -> Layer:
    rng, (height, width) = builder.rng, builder.shape
    length, direction = rng.log_uniform(12, 170), np.exp(1j * rng.normal(0, 0.04))
    left = rng.uniform(-0.5, 0) * width if rng.bernoulli(0.25) else -width
    right = rng.uniform(0.1, 0.5) * width if rng.bernoulli(0.25) else width
    top, bottom = 1j * rng.uniform(-0.75, -0.05) * height, 1j * rng.uniform(0.12, 0.42) * height
    alpha = builder.draw_polygon_alpha(
        [corner * direction for corner in (left + top, right + top, right + bottom, left + bottom)]
    )
    streaked = content.blurred(motions.sample_translation(rng, builder.shape, direction * length))
    return _mask_region(builder, streaked, cv2.blur(alpha, (int(length / 2), 1)))


def _build_perspective_region(builder: SceneBuilder, content: Layer) -> Layer:
    rng, (height, width) = builder.rng, builder.shape
    side = rng.sample_sign()
    vanishing_point = complex(-side * rng.uniform(-0.1, 0.8) * width, rng.uniform(-0.2, 0.1) * height)
    top, bottom = (
        complex(side * width * 0.55, y * height) - vanishing_point
        for y in (rng.uniform(-1, -0.25), rng.uniform(0.2, 0.9))
    )
    far = rng.uniform(0.03, 0.35)
    alpha = builder.draw_polygon_alpha([vanishing_point + corner for corner in (top * far, top, bottom, bottom * far)])
    streaked = content.blurred(motions.make_motion_about_point(builder.shape, vanishing_point, rng.uniform(0.08, 0.36)))
    return _mask_region(builder, streaked, cv2.blur(alpha, (int(rng.uniform(2, 14)), 2)))


def _build_fluid_region(builder: SceneBuilder, content: Layer) -> Layer:
    rng = builder.rng
    motion = motions.sample_object_motion(
        rng, builder.shape, rng.log_uniform(9, 70), horizontal_probability=0.3, nonuniform_probability=0.4, jitter=0.1
    )
    if rng.bernoulli(0.3):  # falling water is pale
        motion = motions.sample_translation(
            rng, builder.shape, 1j * rng.sample_direction(1) * rng.log_uniform(20, 110), 0.02
        )
        whitening = np.hstack([np.full((3, 3), rng.uniform(0.2, 0.5)), np.full((3, 1), rng.uniform(0.05, 0.4))])
        content = replace(content, pixels=cv2.transform(content.pixels, whitening))
    alpha = builder.sample_blob_alpha(
        builder.sample_position(0.35), rng.uniform(0.15, 0.45) * builder.side, edge_width=rng.log_uniform(3, 20)
    )
    return _mask_region(builder, content.blurred(motion), alpha)


def _mask_region(builder: SceneBuilder, content: Layer, alpha: FloatArray) -> Layer:
    """Mask `content` by `alpha`, with a random gain and at times the transparency of a train's windows and gaps."""
    content = replace(content, pixels=content.pixels * np.float32(builder.rng.log_uniform(0.6, 1.8)))
    return content.masked(alpha * (builder.rng.uniform(0.7, 0.95) if builder.rng.bernoulli(0.2) else 1))
