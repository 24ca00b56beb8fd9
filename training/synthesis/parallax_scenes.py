"""Recipes for a subject before a background under one shake. They differ only in whether the subject also moves."""

import numpy as np

from blurseg.blur.camera_motion import CameraMotion
from blurseg.blur.kernels import align_signs
from blurseg.training.synthesis import motions
from blurseg.training.synthesis.layers import Layer
from blurseg.training.synthesis.scene_builder import SceneBuilder

MAX_SHAKE_LENGTH_PIXELS, MAX_PARALLAX = 18, 1.7
MIN_UNEXPLAINED_LENGTH_PIXELS = 3.5
"""A moving subject's blur vector is at least this far from the background's under any parallax."""


def build_shake_with_parallax(builder: SceneBuilder) -> list[Layer]:
    """The nearer subject has a longer parallel blur."""
    return _build_layers(builder, is_moving=False)


def build_slow_object_under_shake(builder: SceneBuilder) -> list[Layer]:
    """The subject follows the shake and adds a short motion of its own, so its path is curved."""
    background, subject = _build_layers(builder, is_moving=True)
    return [background, subject.moving()]


def _build_layers(builder: SceneBuilder, is_moving: bool) -> list[Layer]:
    """Return the background and the subject. One of them is usually defocused."""
    rng = builder.rng
    subject, background = builder.sample_subject_and_background(same_photo_probability=0.8, textured=rng.bernoulli(0.5))
    length = rng.log_uniform(2.5, MAX_SHAKE_LENGTH_PIXELS)
    shake = motions.sample_shake(rng, builder.shape, length, builder.traces)
    subject_motion = near_shake = shake.at_depth(rng.uniform(1, MAX_PARALLAX))
    while is_moving and _measure_unexplained_length(subject_motion, shake) < MIN_UNEXPLAINED_LENGTH_PIXELS:
        displacement = rng.sample_direction() * rng.log_uniform(6, 28)
        subject_motion = motions.add_displacement(near_shake, displacement, MAX_PARALLAX * length)
    far_sigma, near_sigma = rng.permutation([0, rng.log_uniform_or_zero(0.8, 0.6, min(3, 1 + length / 3))])
    aperture = builder.aperture if rng.bernoulli(0.6) else None
    return [
        background.blurred(shake).defocused(far_sigma, aperture),
        subject.blurred(subject_motion).defocused(near_sigma, aperture),
    ]


def _measure_unexplained_length(motion: CameraMotion, shake: CameraMotion) -> float:
    """Return the distance in pixels from the central blur vector of `motion` to that of `shake` at any parallax."""
    center = (np.array(shake.shape[::-1]) - 1) / 2
    explained = shake.blur_vector_at(*center)[0] * np.linspace(1, MAX_PARALLAX, 8)
    observed = motion.blur_vector_at(*center)[0]
    return float(np.abs(align_signs(explained, observed) - observed).min())
