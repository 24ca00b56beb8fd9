"""Real photos, sorted into directories by scene class, with map targets from a teacher model."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np

from blurseg.backends.dense.decoding import decode_kernels
from blurseg.backends.dense.estimator import prepare_network_input
from blurseg.backends.runtimes.loader import Forward
from blurseg.backends.specs.dense import MAP_NAMES, SCENE_CLASSES
from blurseg.blur.kernel_field import KernelField
from blurseg.blur.kernels import get_blur_angle
from blurseg.errors import InputError
from blurseg.imaging.arrays import ByteArray, FloatArray, Mask, RGBImage, downscale_image
from blurseg.imaging.statistics import sigmoid, softmax
from blurseg.io.images import find_photos, read_image
from blurseg.training.synthesis.sources import read_training_image
from blurseg.training.targets.dense import UNKNOWN

UNLABELED = "unlabelled"
SUBDIRECTORY_NAMES = (*SCENE_CLASSES, UNLABELED)
MAPS_SUFFIX = ".maps.png"
STREAKED, SUBJECT, BLURRED = (MAP_NAMES.index(name) for name in ("streaked", "subject", "blurred"))

MIN_TEACHER_CONFIDENCE = 0.9
"""The class probability that an unlabeled photo needs. Label smoothing limits it to about 0.98."""
MAX_MAP_SIDE = 140
"""Maps are kept at the network's own resolution: the area of a square of this side."""
MASK_THRESHOLD = 127
MIN_MASK_FRACTION = 0.001
"""A smaller mask counts as empty."""
MIN_MAP_PROBABILITY = 0.1
"""Lower probabilities become 0. Summed over a photo, they would count as an object in the Dice loss."""
MAX_CACHED_PHOTOS = 2048

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RealPhoto:
    """A real training photo.

    Attributes:
        subdirectory: One of `SUBDIRECTORY_NAMES`.
        scene_class: One of `SCENE_CLASSES`: the subdirectory, or the teacher's prediction for an unlabeled photo.
        maps: (h, w, 3) probabilities of `MAP_NAMES` in [0, 255], on any grid that spans the photo.
        kernels: The teacher's, in pixels of `read_real_image`; only the patch network needs them.
    """

    path: Path
    subdirectory: str
    scene_class: str
    maps: ByteArray = field(compare=False, repr=False)
    kernels: KernelField | None = field(default=None, compare=False, repr=False)

    @property
    def moving_mask(self) -> Mask:
        """What moves according to `maps`, given the scene class. All False if nothing does or the teacher missed it."""
        if self.scene_class == "still":
            return np.zeros(self.maps.shape[:2], bool)
        return _threshold_map(self.maps[..., SUBJECT if self.scene_class == "pan" else STREAKED])

    @property
    def lacks_mask(self) -> bool:
        """Whether the scene class says that something moves, but the maps show nothing."""
        return self.scene_class != "still" and not self.moving_mask.any()

    def build_map_targets(self) -> FloatArray:
        """Return (h, w, 3) float32 probabilities. A channel that contradicts the scene class is `UNKNOWN`."""
        targets = self.maps / np.float32(255)
        targets[targets < MIN_MAP_PROBABILITY] = 0
        if self.scene_class == "still":
            targets[..., STREAKED] = 0
        elif not _threshold_map(self.maps[..., STREAKED]).any():  # an empty target would reinforce the teacher's miss
            targets[..., STREAKED] = UNKNOWN
        if self.scene_class == "pan" and self.lacks_mask:
            targets[..., SUBJECT] = UNKNOWN
        return targets


def list_real_photos(directories: Sequence[Path]) -> list[Path]:
    """Return the photos in the `SUBDIRECTORY_NAMES` of `directories`, and log whatever else they hold."""
    paths = []
    expected = ", ".join(SUBDIRECTORY_NAMES)
    for directory in dict.fromkeys(directories):
        if not directory.is_dir():
            raise InputError(f"--real {directory}: not a directory")
        photos = []
        for subdirectory in sorted(path for path in directory.iterdir() if path.is_dir()):
            if subdirectory.name in SUBDIRECTORY_NAMES:
                photos += [path for path in find_photos(subdirectory) if not path.name.endswith(MAPS_SUFFIX)]
            elif not subdirectory.name.startswith("."):
                _logger.warning("Ignoring %s: its name is not one of %s", subdirectory, expected)
        if not photos:
            raise InputError(f"--real {directory}: no photos in a subdirectory named {expected}")
        if find_photos(directory):
            _logger.warning("Ignoring the photos directly in %s: their scene class is unknown", directory)
        paths += photos
    return paths


def label_real_photo(path: Path, teacher: Forward, with_kernels: bool = False) -> RealPhoto | None:
    """Read a photo of `list_real_photos`, with its `NAME.maps.png` or else the maps of `teacher`, a dense network.

    Returns None for an unlabeled photo unless the teacher is confident of a class that the maps confirm.
    """
    image = read_real_image(path)
    subdirectory, maps_path = path.parent.name, path.with_suffix(MAPS_SUFFIX)
    maps = downscale_image(read_image(maps_path), MAX_MAP_SIDE) if maps_path.exists() else None
    if maps is not None and subdirectory != UNLABELED and not with_kernels:
        return RealPhoto(path, subdirectory, subdirectory, maps)

    outputs = teacher(image[None].astype(np.float32))
    if maps is None:
        maps = np.rint(255 * sigmoid(outputs["maps"][0])).astype(np.uint8)
    kernels = None
    if with_kernels:
        blur_vector, sigma, confidence, _ = decode_kernels(outputs["kernel"][0])
        kernels = KernelField(np.abs(blur_vector), get_blur_angle(blur_vector), sigma, confidence)
    if subdirectory != UNLABELED:
        return RealPhoto(path, subdirectory, subdirectory, maps, kernels)

    probabilities = softmax(outputs["story"][0])
    photo = RealPhoto(path, subdirectory, SCENE_CLASSES[int(probabilities.argmax())], maps, kernels)
    has_stray_streak = photo.scene_class == "still" and _threshold_map(maps[..., STREAKED]).any()
    if probabilities.max() < MIN_TEACHER_CONFIDENCE or photo.lacks_mask or has_stray_streak:
        return None
    return photo


@lru_cache(maxsize=MAX_CACHED_PHOTOS)
def read_real_image(path: Path) -> RGBImage:
    """Read a photo at the size that the network sees at inference."""
    return prepare_network_input(read_training_image(path))


def _threshold_map(probabilities: ByteArray) -> Mask:
    mask = probabilities > MASK_THRESHOLD
    return mask if mask.mean() >= MIN_MASK_FRACTION else np.zeros_like(mask)
