"""Square crops blurred by random connected paths through the pose network's 525 poses."""

import cv2
import numpy as np

from blurseg.backends.specs.pose import INPUT_SIDE, POSE_GRID_SHAPE, build_pose_grid
from blurseg.blur.operator import BlurOperator
from blurseg.imaging.arrays import FloatArray, RGBImage, to_grayscale
from blurseg.training.synthesis.sampler import RandomSampler


def sample_trajectory(rng: RandomSampler) -> FloatArray:
    """Sample a smooth centered path, as the fraction of the exposure in each pose of `POSE_GRID_SHAPE`."""
    times = np.linspace(-0.5, 0.5, 200)
    waves = np.sin(2 * np.pi * (np.array([[0.6], [1.1]]) * times + rng.random((3, 2, 1))))
    path = rng.normal(size=(3, 1)) * times + (rng.normal(0, (0.2, 0.08), (3, 2))[..., None] * waves).sum(1)
    path -= path.mean(1, keepdims=True)
    grid_center = np.array(POSE_GRID_SHAPE)[:, None] // 2
    path *= (grid_center + 0.49) * rng.random((3, 1)) / np.abs(path).max(1, keepdims=True)
    weights = np.zeros(POSE_GRID_SHAPE, np.float32)
    np.add.at(weights, tuple(np.rint(path + grid_center).astype(int)), 1 / len(times))
    return weights


def sample_shaken_square(rng: RandomSampler, image: RGBImage) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return a sharp 128 x 128 grayscale crop in [0, 255], its blurred and quantized copy, and the pose weights."""
    photo = to_grayscale(image)
    side = round(rng.uniform(min(INPUT_SIDE, *photo.shape), min(photo.shape)))
    top, left = (rng.integers(size - side + 1) for size in photo.shape)
    sharp = cv2.resize(
        photo[top : top + side, left : left + side], (INPUT_SIDE, INPUT_SIDE), interpolation=cv2.INTER_AREA
    )
    weights = sample_trajectory(rng)
    blurred = BlurOperator(build_pose_grid(weights).to_motion(), tolerance=1.5)(sharp)
    return (
        sharp,
        np.rint(blurred + rng.normal(0, rng.log_uniform_or_zero(0.5, 0.3, 2), blurred.shape)).clip(0, 255),
        weights,
    )
