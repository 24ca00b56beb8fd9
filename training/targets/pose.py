"""Targets and losses of the pose network: the true pose weights, and the re-blurring error."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from keras import ops

from blurseg.backends.specs.pose import INPUT_SIDE, POSE_GRID_SHAPE, build_pose_grid
from blurseg.blur.camera_motion import to_centered_coordinates
from blurseg.imaging.arrays import FloatArray
from blurseg.training.synthesis import Synthesizer
from blurseg.training.synthesis.sampler import RandomSampler
from blurseg.training.synthesis.trajectories import sample_shaken_square

REBLUR_PIXEL_COUNT = 192
"""The re-blurring loss samples this many pixels, since all of them under 525 poses would take 34 MB an image."""
COPIES_PER_CROP = 4
"""Each crop is used under this many rotations and reflections, which costs less than blurring another."""
ROTATION_COUNT = 4
_POSES = build_pose_grid(np.ones(POSE_GRID_SHAPE)).to_motion()


def build_examples(synthesizer: Synthesizer, indices: Sequence[int]) -> tuple[FloatArray, dict[str, FloatArray]]:
    """Return (N, 128, 128, 1) float32 crops in [0, 255], their (N, 525) `weights` and (N, 192, 525) residuals."""
    examples = []
    for index in indices[::COPIES_PER_CROP]:
        rng = RandomSampler(synthesizer.seed, index)
        sharp, blurred, weights = sample_shaken_square(rng, rng.choose_item(synthesizer.catalog.all_in_focus).load()[0])
        residuals = _sample_pose_residuals(rng, sharp, blurred)
        examples += [
            _apply_symmetry(symmetry, blurred, weights, residuals)
            for symmetry in rng.permutation(2 * ROTATION_COUNT)[:COPIES_PER_CROP]
        ]
    images, weights, residuals = (np.array(part, np.float32) for part in zip(*examples[: len(indices)], strict=True))
    targets = {
        "weights": weights.reshape(len(images), -1),
        "reblur": residuals.reshape(len(images), REBLUR_PIXEL_COUNT, -1),
    }
    return images[..., None], targets


def compute_supervised_loss(target: Any, weights: Any) -> Any:
    return ops.sum(ops.square(weights - target), -1)


def compute_reblur_loss(residuals: Any, weights: Any) -> Any:
    """Mean squared re-blurring error. Weights sum to 1, so it is their combination of the per-pose residuals."""
    return ops.mean(ops.square(ops.sum(residuals * weights[:, None], -1)), -1)


def _sample_pose_residuals(rng: RandomSampler, sharp: FloatArray, blurred: FloatArray) -> FloatArray:
    """Return, at random pixels, `sharp` under each pose minus `blurred`, divided by about their standard deviation."""
    x, y = rng.integers(8, INPUT_SIDE - 8, (2, REBLUR_PIXEL_COUNT, 1))
    points = to_centered_coordinates(x, y, (INPUT_SIDE, INPUT_SIDE))
    center = (INPUT_SIDE - 1) / 2 * (1 + 1j)
    origins = (points - _POSES.shifts) / (1 + _POSES.rotation_scales) + center
    coordinates = origins.real.astype(np.float32), origins.imag.astype(np.float32)
    residuals = cv2.remap(sharp, *coordinates, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT) - blurred[y, x]
    return (residuals / (residuals.std() + 1)).reshape(REBLUR_PIXEL_COUNT, *POSE_GRID_SHAPE)


def _apply_symmetry(symmetry: int, image: FloatArray, *pose_arrays: FloatArray) -> list[FloatArray]:
    """Apply one of the square's 8 symmetries. A reflection also reverses the rotation axis of the pose grid."""
    if symmetry >= ROTATION_COUNT:
        image, pose_arrays = image[::-1], tuple(values[..., ::-1, ::-1, :] for values in pose_arrays)
    return [np.rot90(values, symmetry, (-2, -1)) for values in (image, *pose_arrays)]


LOSSES = {"weights": compute_supervised_loss, "reblur": compute_reblur_loss}
LOSS_WEIGHTS = {"weights": 1.0, "reblur": 2.0}
