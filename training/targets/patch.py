"""Targets and loss of the patch network."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from blurseg.backends.specs.patch import CLASSES, LENGTHS, SIGMAS, count_class_steps
from blurseg.imaging.arrays import FloatArray
from blurseg.training.synthesis import Synthesizer
from blurseg.training.synthesis.patches import synthesize_patches
from blurseg.training.synthesis.sampler import RandomSampler

type PatchGroup = tuple[FloatArray, FloatArray]
"""The (N, 30, 30) patches of one photo, and their (N, 407) soft labels."""

PATCHES_PER_PHOTO = 16

_LENGTH_ERROR_STEPS, _SIGMA_ERROR_STEPS = 0.42, 0.6
_CLASS_ANGLE_STEP = 30


def build_examples(synthesizer: Synthesizer, indices: Sequence[int]) -> tuple[FloatArray, dict[str, FloatArray]]:
    """Return (N, 30, 30, 1) float32 patches in [0, 255], and their (N, 1, 1, 407) soft class labels."""
    rng = RandomSampler(synthesizer.seed, indices[0])
    return stack_examples(synthesize_examples(rng, synthesizer, len(indices)))


def synthesize_examples(rng: RandomSampler, synthesizer: Synthesizer, patch_count: int) -> list[PatchGroup]:
    groups = []
    for count in split_by_photo(patch_count):
        source = rng.choose_item(synthesizer.catalog.all_in_focus)
        patches, kernels = synthesize_patches(rng, source, synthesizer.traces, count)
        groups.append((patches, build_soft_labels(kernels)))
    return groups


def stack_examples(groups: Sequence[PatchGroup]) -> tuple[FloatArray, dict[str, FloatArray]]:
    patches, labels = map(np.concatenate, zip(*groups, strict=True))
    return patches[..., None], {"classes": labels[:, None, None]}


def compute_loss(target: Any, logits: Any) -> Any:
    return ops.categorical_crossentropy(target, logits, from_logits=True)


def build_soft_labels(kernels: FloatArray, spread: float = 1) -> FloatArray:
    """Return the (N, 407) class distribution of each (length, angle, sigma) row of `kernels`.

    An angle between two classes is split between them, so the network is most confident when a rotation aligns the
    streak with a class. Trained on the six angles alone, it would be equally confident at every rotation.
    """
    kernels = kernels.clip([1, 0, 0], [LENGTHS[-1], 180, SIGMAS[-1]])
    length, angle, sigma = np.moveaxis(count_class_steps(kernels[:, None], CLASSES, _CLASS_ANGLE_STEP), -1, 0)
    squared_error = (length / _LENGTH_ERROR_STEPS) ** 2 + (sigma / (_SIGMA_ERROR_STEPS * spread)) ** 2
    labels = np.maximum(1 - angle, 0) * np.exp(-0.5 * squared_error / spread**2)
    labels[(kernels[:, :1] == 1) & (CLASSES[:, 0] > 1)] /= 180 / _CLASS_ANGLE_STEP  # no motion neighbors every angle
    return (labels / labels.sum(1, keepdims=True)).astype(np.float32)


def split_by_photo(patch_count: int) -> list[int]:
    """Return the number of patches to take from each photo."""
    return [min(PATCHES_PER_PHOTO, patch_count - start) for start in range(0, patch_count, PATCHES_PER_PHOTO)]
