"""Targets and losses of the dense network."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from keras import ops

from blurseg.backends.specs.dense import ANGLES, KERNEL_HEAD_SPLITS, LENGTHS, SCENE_CLASSES, SIGMAS
from blurseg.imaging.arrays import FloatArray, RGBImage
from blurseg.segmentation.scene import Scene
from blurseg.training.synthesis import Sample, Synthesizer

UNKNOWN = -1
"""A map or kernel target that the losses ignore."""
MIN_COVERAGE = 0.5
"""A label cell belongs to a layer that covers more than this fraction of it."""
MAX_UNSTREAKED_LENGTH = 4
"""In a pan, blur of up to this many pixels is not labeled as streaked."""
MAX_UNKNOWN_DEFOCUS_LENGTH = 3
"""Under a longer streak, in pixels, a source photo of unknown blur counts as sharp."""
MIN_DOMINANT_SIGMA = 2
"""From this many pixels of added defocus, a source photo's own defocus is negligible."""
MIN_DICE_AREA_CELLS = 20

type Example = tuple[RGBImage, dict[str, FloatArray]]
"""An image and its targets by output name. In a batch, each array has a leading axis."""


def build_examples(synthesizer: Synthesizer, indices: Sequence[int]) -> Example:
    """Return the synthetic scenes with the given `indices` as a batch."""
    samples = map(synthesizer.sample, indices)
    return stack_examples([(sample.image, build_targets(sample)) for sample in samples])


def stack_examples(examples: Sequence[Example]) -> Example:
    images = np.stack([image for image, _ in examples])
    return images, {name: np.stack([targets[name] for _, targets in examples]) for name in LOSSES}


def build_targets(sample: Sample) -> dict[str, FloatArray]:
    """Return the float32 targets of a scene.

    `maps` is (H/4, W/4, 3) probabilities, `kernel` is (H/8, W/8, 3) length in pixels, angle in radians and sigma in
    pixels, and `story` is the one-hot scene class.
    """
    labels, moving = sample.labels, sample.labels.moving
    length = np.abs(labels.blur_vector)  # NaN in the background of a real pan
    has_moving_subject = bool((moving * labels.subject > MIN_COVERAGE).any())  # such as a sharp athlete
    # Each map is conditional on its scene class. A pan's background could equally be a passing train, and labeling it
    # as streaked teaches locally what separates a pan from a portrait. Static portraits train the subject map.
    if sample.scene == Scene.PAN or has_moving_subject:
        scene_class = "pan"
        has_streak = np.isnan(length) | (length > MAX_UNSTREAKED_LENGTH)
        streaked = has_streak * (1 - moving if sample.scene == Scene.PAN else moving)
    else:
        scene_class = "streaked" if moving.max() > MIN_COVERAGE else "still"
        streaked = moving
    subject = labels.subject if labels.subject.any() else np.full_like(moving, UNKNOWN)
    # A source photo's own defocus has an unknown size, unless far more was added. Under a streak, unknown cells
    # count as sharp: labeling only their wide kernels would teach that every streak is wide.
    is_source_sharp = (labels.source_blur == 0) | (np.isnan(labels.source_blur) & (length > MAX_UNKNOWN_DEFOCUS_LENGTH))
    sigma = np.where(is_source_sharp | (labels.sigma >= MIN_DOMINANT_SIGMA), labels.sigma, UNKNOWN)
    kernel = np.dstack([length, np.angle(labels.blur_vector), sigma])
    return {
        "maps": np.dstack([streaked, subject, np.nan_to_num(labels.blurred, nan=UNKNOWN)]).astype(np.float32),
        "kernel": np.nan_to_num(kernel[1::2, 1::2], nan=UNKNOWN).astype(np.float32),
        "story": encode_scene_class(scene_class),
    }


def encode_scene_class(scene_class: str) -> FloatArray:
    """Return the one-hot float32 vector of one of `SCENE_CLASSES`."""
    return np.eye(len(SCENE_CLASSES), dtype=np.float32)[SCENE_CLASSES.index(scene_class)]


def mirror_examples(images: RGBImage, targets: dict[str, FloatArray]) -> Example:
    """Flip a batch horizontally, with its maps and kernel angles."""
    kernel = targets["kernel"][:, :, ::-1] * np.array([1, -1, 1], np.float32)
    flipped = np.stack([cv2.flip(image, 1) for image in images])
    return flipped, targets | {"maps": targets["maps"][:, :, ::-1], "kernel": kernel}


def compute_maps_loss(target: Any, logits: Any) -> Any:
    """Binary cross-entropy, plus a Dice loss so that a small object counts as much as a large one."""
    target, logits = (ops.transpose(x, (0, 3, 1, 2)) for x in (target, logits))
    is_known = ops.cast(target >= 0, "float32")
    target, predicted = target * is_known, ops.sigmoid(logits) * is_known
    cross_entropy = ops.mean((ops.softplus(logits) - target * logits) * is_known, (2, 3))
    area = ops.sum(target, (2, 3))
    dice = 1 - 2 * ops.sum(predicted * target, (2, 3)) / (ops.sum(predicted, (2, 3)) + area + 1)
    dice = dice * ops.cast(area > MIN_DICE_AREA_CELLS, "float32")
    return ops.sum(
        cross_entropy * np.array([1.2, 1.2, 1.1], np.float32) + dice * np.array([0.6, 0.6, 0], np.float32), -1
    )


def compute_kernel_loss(target: Any, logits: Any) -> Any:
    """Cross-entropy against Gaussian soft labels, so that a neighboring bin costs little."""
    length, angle, sigma = ops.split(target, 3, -1)
    distances = [
        (ops.log(ops.maximum(length, 1) + 1) - np.log(LENGTHS + 1)) / 0.16,
        ops.sin(angle - np.radians(ANGLES)) / 0.13,
        (ops.log(ops.maximum(sigma, 0) + 1) - np.log(SIGMAS + 1)) / 0.12,
    ]
    heads = ops.split(logits, list(KERNEL_HEAD_SPLITS), -1)
    terms = [_compute_soft_cross_entropy(distance**2, head) for distance, head in zip(distances, heads, strict=True)]
    has_angle = ops.cast(length[..., 0] > 2.5 + ops.maximum(sigma[..., 0], 0), "float32")
    has_sigma = ops.cast(sigma[..., 0] >= 0, "float32")
    has_length = ops.cast(length[..., 0] >= 0, "float32")
    return ops.mean(terms[0] * has_length + terms[1] * has_angle + 0.8 * terms[2] * has_sigma, (1, 2))


def compute_scene_class_loss(target: Any, logits: Any) -> Any:
    """Cross-entropy with label smoothing of 0.03."""
    return ops.categorical_crossentropy(0.97 * target + 0.01, logits, from_logits=True)


def _compute_soft_cross_entropy(squared_distance: Any, logits: Any) -> Any:
    return -ops.sum(ops.softmax(-0.5 * squared_distance) * ops.log_softmax(logits), -1)


LOSSES = {"maps": compute_maps_loss, "kernel": compute_kernel_loss, "story": compute_scene_class_loss}
LOSS_WEIGHTS = {"maps": 1.0, "kernel": 0.3, "story": 0.7}
