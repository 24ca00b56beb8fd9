"""The trainable networks, each with its losses, examples and default hyperparameters."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras

from blurseg.backends.networks import mobilenet
from blurseg.imaging.arrays import Array, FloatArray
from blurseg.training.synthesis import Synthesizer
from blurseg.training.targets import dense as dense_targets
from blurseg.training.targets import patch as patch_targets
from blurseg.training.targets import pose as pose_targets

type Batch = tuple[Array, dict[str, FloatArray]]
"""(N, H, W, C) uint8 or float32 images in [0, 255], and their targets by output name."""


@dataclass(frozen=True, kw_only=True)
class Task:
    """How one network is trained.

    Attributes:
        build_examples: Returns the examples with the given indices.
        initialize: Sets the initial weights of a network trained from scratch.
        augment_reused: Transforms a batch cheaply when its examples are used again.
    """

    losses: Mapping[str, Callable[[Any, Any], Any]]
    loss_weights: Mapping[str, float]
    build_examples: Callable[[Synthesizer, Sequence[int]], Batch]
    batch_size: int
    learning_rate: float
    initialize: Callable[[keras.Model], None] = lambda model: None
    augment_reused: Callable[[Array, dict[str, FloatArray]], Batch] = lambda images, targets: (images, targets)


TASKS = {
    "dense": Task(
        losses=dense_targets.LOSSES,
        loss_weights=dense_targets.LOSS_WEIGHTS,
        build_examples=dense_targets.build_examples,
        batch_size=10,
        learning_rate=5e-4,
        initialize=mobilenet.load_imagenet,
        augment_reused=dense_targets.mirror_examples,
    ),
    "patch": Task(
        losses={"classes": patch_targets.compute_loss},
        loss_weights={"classes": 1.0},
        build_examples=patch_targets.build_examples,
        batch_size=256,
        learning_rate=1.5e-3,
    ),
    "pose": Task(
        losses=pose_targets.LOSSES,
        loss_weights=pose_targets.LOSS_WEIGHTS,
        build_examples=pose_targets.build_examples,
        batch_size=64,
        learning_rate=1.5e-3,
    ),
}
