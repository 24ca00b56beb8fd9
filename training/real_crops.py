"""Samples augmented crops of real photos as examples for the dense network."""

from collections.abc import Sequence

import cv2
import numpy as np

from blurseg.imaging.arrays import Array, Mask, Shape, get_shape, resize, resize_nearest
from blurseg.imaging.crops import Box
from blurseg.training.real_photos import SUBDIRECTORY_NAMES, UNLABELED, RealPhoto, read_real_image
from blurseg.training.synthesis.layers import get_label_shape
from blurseg.training.synthesis.sampler import RandomSampler
from blurseg.training.synthesis.sensor import simulate_camera_pipeline, to_linear
from blurseg.training.synthesis.weather import add_weather
from blurseg.training.targets.dense import UNKNOWN, Example, encode_scene_class

SUBDIRECTORY_WEIGHTS = {"still": 0.6, "streaked": 0.2, "pan": 0.2, UNLABELED: 0.25}
"""Relative sampling frequencies, whatever the number of photos. Still photos dominate, as in a real library.

Unlabeled photos are one group: balancing them by predicted class would amplify the teacher's false positives.
"""
MIN_ZOOM_RANGE = 1.25
"""A crop may be at least this many times smaller than the largest that fits."""
MAX_CROP_ATTEMPTS = 12
MIN_RETAINED_MASK_FRACTION = 0.6
KERNEL_STRIDE = 8
PANORAMA_PROBABILITY = 0.06


class RealCropSampler:
    """Class-balanced examples from a non-empty sequence of `photos`."""

    def __init__(self, photos: Sequence[RealPhoto]) -> None:
        groups = {name: [photo for photo in photos if photo.subdirectory == name] for name in SUBDIRECTORY_NAMES}
        self._groups = [group for group in groups.values() if group]
        weights = np.array([SUBDIRECTORY_WEIGHTS[name] for name, group in groups.items() if group])
        self._probabilities = weights / weights.sum()

    def sample_photo(self, rng: RandomSampler) -> RealPhoto:
        return rng.choose_item(self._groups[rng.choice(len(self._groups), p=self._probabilities)])

    def sample_example(self, rng: RandomSampler, shape: Shape) -> Example:
        """Return an image of `shape` and its targets, in the layout of `targets.dense.build_targets`."""
        photo = self.sample_photo(rng)
        image = read_real_image(photo.path)
        image_shape = get_shape(image)
        if photo.lacks_mask:  # the object could be anywhere, so keep as much as possible
            box = _sample_box(rng, image_shape, shape, is_largest=True)
        else:
            box = _sample_box_around(rng, resize_nearest(photo.moving_mask, image_shape), shape)

        crop = resize(image[box.slices], shape)
        maps = resize(box.sample(photo.build_map_targets(), image_shape), get_label_shape(shape))
        if rng.bernoulli(0.5):
            crop, maps = cv2.flip(crop, 1), cv2.flip(maps, 1)
        if photo.scene_class == "still" and rng.bernoulli(PANORAMA_PROBABILITY):
            crop, maps = project_equirectangular(crop), project_equirectangular(maps, cv2.INTER_NEAREST)
        # Synthetic scenes pass through the same pipeline, so its artifacts do not separate the two.
        crop = simulate_camera_pipeline(rng, add_weather(rng, to_linear(crop, glare=0)))
        kernel = np.full((shape[0] // KERNEL_STRIDE, shape[1] // KERNEL_STRIDE, 3), UNKNOWN, np.float32)
        return crop, {"maps": maps, "kernel": kernel, "story": encode_scene_class(photo.scene_class)}


def project_equirectangular(image: Array, interpolation: int = cv2.INTER_CUBIC) -> Array:
    """Return half of a 360-degree frame of a cube with `image` on each face. Its poles are stretched like streaks."""
    height, width = get_shape(image)
    latitude, longitude = np.meshgrid(
        *((np.arange(size) + 0.5) / size * np.pi - np.pi / 2 for size in (height, width)), indexing="ij"
    )
    rays = np.array([np.cos(latitude) * np.sin(longitude), np.sin(latitude), np.cos(latitude) * np.cos(longitude)])
    face = np.abs(rays).argmax(0)
    x, y, z = rays / np.abs(rays).max(0)
    columns, rows = (
        (np.where(face == 0, z, x) + 1) / 2 * (width - 1),
        (np.where(face == 1, z, y) + 1) / 2 * (height - 1),
    )
    return cv2.remap(image, columns.astype(np.float32), rows.astype(np.float32), interpolation)


def _sample_box(rng: RandomSampler, image_shape: Shape, crop_shape: Shape, is_largest: bool = False) -> Box:
    """Sample a box with the aspect ratio of `crop_shape`, from the largest that fits down to the inference scale."""
    max_scale = min(image_shape[0] / crop_shape[0], image_shape[1] / crop_shape[1])
    scale = max_scale if is_largest else rng.log_uniform(min(1, max_scale / MIN_ZOOM_RANGE), max_scale)
    height, width = round(scale * crop_shape[0]), round(scale * crop_shape[1])
    top, left = int(rng.integers(image_shape[0] - height + 1)), int(rng.integers(image_shape[1] - width + 1))
    return Box(left, top, left + width, top + height)


def _sample_box_around(rng: RandomSampler, mask: Mask, crop_shape: Shape) -> Box:
    """Sample a box that retains most of `mask`, so that the photo's scene class holds for the crop."""
    image_shape = get_shape(mask)
    required_area = MIN_RETAINED_MASK_FRACTION * np.count_nonzero(mask)
    for _ in range(MAX_CROP_ATTEMPTS):
        box = _sample_box(rng, image_shape, crop_shape)
        if np.count_nonzero(mask[box.slices]) >= required_area:
            return box
    # Fall back on the largest box, centered on a random pixel of the mask.
    box = _sample_box(rng, image_shape, crop_shape, is_largest=True)
    size = np.array([box.bottom - box.top, box.right - box.left])
    top, left = np.clip(rng.choice(np.argwhere(mask)) - size // 2, 0, image_shape - size).tolist()
    return Box(left, top, left + int(size[1]), top + int(size[0]))
