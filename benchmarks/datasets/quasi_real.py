"""Quasi-real scenes (D3M, section 4.1): defocused photos, blurred by seeded camera and subject trajectories."""

import zlib

import cv2
import numpy as np

from blurseg.benchmarks.datasets.cases import LabeledSample
from blurseg.imaging.arrays import Mask, RGBImage, get_shape, to_grayscale
from blurseg.training.synthesis import motions
from blurseg.training.synthesis.layers import Layer, compose_layers
from blurseg.training.synthesis.sampler import RandomSampler
from blurseg.training.synthesis.scene_builder import inpaint_subject
from blurseg.training.synthesis.sensor import from_linear, to_linear

SEED = 2016
LAYER_NAMES = ("subject", "background")
SHAKE_LENGTH_RANGE_PIXELS = (2, 7)
SUBJECT_DISPLACEMENT_RANGE_PIXELS = (8, 20)
PARALLAX_RANGE = (1.1, 1.6)
DEFOCUS_SIGMA_RANGE_PIXELS = (1, 2)
_MAX_SUBJECT_SHAKE_PIXELS = 12


def blur_scene(
    name: str, image: RGBImage, mask: Mask, parallax: float | None = None, focused_layer: str | None = None
) -> LabeledSample:
    """`image` under camera shake, with the subject under the (H, W) `mask` also moving independently.

    The trajectories have zero mean, so `mask` is the subject's outline at mid-exposure.

    Args:
        name: Seeds the trajectories.
        parallax: The ratio of the subject's shake displacement to the background's; sampled if None.
        focused_layer: For an `image` without defocus, the one of `LAYER_NAMES` to keep sharp; the other is defocused.
    """
    sampler, shape = RandomSampler(SEED, zlib.crc32(name.encode())), get_shape(image)
    photo, alpha = Layer.from_pixels(to_linear(image, glare=0)), mask.astype(np.float32)
    camera_motion = motions.sample_shake(sampler, shape, sampler.uniform(*SHAKE_LENGTH_RANGE_PIXELS), ())
    subject_displacement = sampler.sample_direction() * sampler.uniform(*SUBJECT_DISPLACEMENT_RANGE_PIXELS)

    # At each exposure time, the subject's position is the sum of the camera's trajectory and its own.
    subject_shake = camera_motion.at_depth(parallax or sampler.uniform(*PARALLAX_RANGE))
    subject_motion = motions.add_displacement(subject_shake, subject_displacement, _MAX_SUBJECT_SHAKE_PIXELS)
    blurred_layers = {
        "background": inpaint_subject(photo, alpha).blurred(camera_motion),
        "subject": photo.masked(alpha).blurred(subject_motion),
    }
    sigma = sampler.uniform(*DEFOCUS_SIGMA_RANGE_PIXELS)
    layers = [
        layer.defocused(0 if focused_layer in (None, layer_name) else sigma)
        for layer_name, layer in blurred_layers.items()
    ]
    composite = compose_layers(layers)
    return LabeledSample(
        from_linear(composite.radiance, sampler),
        mask,
        object_displacement=np.array(subject_displacement),
        blur_vector=composite.blur_vector,
        sigma=composite.sigma,
    )


def select_sharpest_slice(focal_stack: list[RGBImage], region: Mask) -> RGBImage:
    """The slice with the largest mean absolute Laplacian inside `region`."""
    return max(focal_stack, key=lambda image: float(np.abs(cv2.Laplacian(to_grayscale(image), -1))[region].mean()))
