"""Samples patches of real photos, labeled with a teacher's kernels, as examples for the patch network."""

import cv2
import numpy as np

from blurseg.backends.patch import MAX_INPUT_SIDE
from blurseg.backends.specs.patch import PATCH_SIDE
from blurseg.blur.kernels import get_blur_angle
from blurseg.imaging.arrays import FloatArray, downscale_image, get_cell_centers, get_shape, to_grayscale
from blurseg.training.real_crops import RealCropSampler
from blurseg.training.real_photos import RealPhoto, read_real_image
from blurseg.training.synthesis.sampler import RandomSampler
from blurseg.training.targets.patch import PatchGroup, build_soft_labels, split_by_photo

MIN_STREAK_LENGTH = 2.5
"""In pixels at the estimator's scale."""
MIN_SHAKEN_FRACTION = 0.3
"""In a still photo with streaks on less of its area, they are the teacher's errors and not camera shake."""
TEACHER_LABEL_SPREAD = 1.4
"""The teacher's kernels are less exact than synthetic ones, so their labels are wider by this factor."""


def sample_real_examples(rng: RandomSampler, photos: RealCropSampler, patch_count: int) -> list[PatchGroup]:
    """Return `patch_count` labeled patches, grouped by the class-balanced photos that they are from."""
    groups = (sample_real_patches(rng, photos.sample_photo(rng), count) for count in split_by_photo(patch_count))
    return [(patches, build_soft_labels(kernels, TEACHER_LABEL_SPREAD)) for patches, kernels in groups]


def sample_real_patches(rng: RandomSampler, photo: RealPhoto, count: int) -> tuple[FloatArray, FloatArray]:
    """Return `count` randomly rotated (30, 30) float32 patches in [0, 255], and their (N, 3) length, angle and sigma.

    `photo` must have `kernels`. A cell is sampled in proportion to the teacher's confidence.
    """
    assert photo.kernels is not None
    image = read_real_image(photo.path)
    gray = to_grayscale(downscale_image(image, MAX_INPUT_SIDE))
    scale = len(gray) / len(image)
    blur_vector, sigma = photo.kernels.blur_vector.ravel() * scale, photo.kernels.sigma.ravel() * scale
    if photo.scene_class == "still" and (np.abs(blur_vector) > MIN_STREAK_LENGTH).mean() < MIN_SHAKEN_FRACTION:
        blur_vector = np.zeros_like(blur_vector)
    weights = photo.kernels.confidence.ravel().astype(float) ** 2 + 1e-9
    indices = rng.choice(len(weights), count, p=weights / weights.sum())
    x, y = get_cell_centers(photo.kernels.grid, get_shape(gray))
    # A third are quarter turns about whole pixels, which do not resample the photo, like the estimator's rotation 0.
    centers = np.round(x + 1j * y).ravel()[indices] + (0.5 + 0.5j)
    turns = np.where(rng.random(count) < 1 / 3, rng.integers(4, size=count), rng.uniform(0, 4, count))
    rotors = np.exp(0.5j * np.pi * turns)

    offsets = np.arange(PATCH_SIDE) - (PATCH_SIDE - 1) / 2
    points = (centers[:, None, None] + rotors[:, None, None] * (offsets + 1j * offsets[:, None])).astype(np.complex64)
    coordinates = points.view(np.float32).reshape(-1, PATCH_SIDE, 2)
    patches = cv2.remap(gray, coordinates, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    patches = 255 * rng.uniform(0.6, 1.05) * (patches / 255).clip(0, 1) ** rng.log_uniform(0.75, 1.35)
    patches = patches + rng.log_uniform_or_zero(0.4, 0.3, 1.5) * rng.standard_normal(patches.shape)
    vectors = blur_vector[indices] / rotors
    kernels = np.column_stack([np.abs(vectors), get_blur_angle(vectors), sigma[indices]])
    return patches.reshape(count, PATCH_SIDE, PATCH_SIDE).astype(np.float32), kernels
