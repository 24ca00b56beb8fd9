"""The inputs of the benchmark: samples with ground truth, grouped into data sets."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from blurseg.errors import InputError
from blurseg.imaging.arrays import ComplexArray, FloatArray, Mask, RGBImage
from blurseg.io.images import read_image


class LabeledSample(NamedTuple):
    """A decoded (H, W, 3) photo and its pixel-level ground truth. A field is None where that is unknown.

    Attributes:
        mask: (H, W) pixels that move or have changed; None for a static photo.
        kernel: The blur kernel at the center.
        reference: The same scene without camera shake; for the task "changes", the scene before the change.
        pose_weights: The true weight of each pose of the pose network's grid.
        valid_mask: (H, W) pixels on which `mask` is scored; None for all.
        blur_mask: (H, W) pixels that are blurred by motion or defocus.
        object_displacement: A scalar x + iy: the pixels by which the object under `mask` moved on its own.
        blur_vector: The motion blur as x + iy in pixels, on any grid that spans the photo.
        sigma: The defocus that was added, in pixels, on the same grid.
    """

    image: RGBImage
    mask: Mask | None = None
    kernel: FloatArray | None = None
    reference: RGBImage | None = None
    pose_weights: FloatArray | None = None
    valid_mask: Mask | None = None
    blur_mask: Mask | None = None
    object_displacement: ComplexArray | None = None
    blur_vector: ComplexArray | None = None
    sigma: FloatArray | None = None

    def compute_digest(self) -> str:
        digest = hashlib.sha256(repr(self.image.shape).encode())
        for array in self:
            digest.update(b"none" if array is None else array.tobytes())
        return digest.hexdigest()


class FileSample(NamedTuple):
    """An image file with a photo-level label. The segmenter decodes the file itself, so it can use the EXIF data."""

    path: Path
    has_motion: bool

    @property
    def image(self) -> RGBImage:
        """Decoded on each access, so that no full-size photo stays in memory."""
        return read_image(self.path)

    def compute_digest(self) -> str:
        with self.path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
        digest.update(repr(self.has_motion).encode())
        return digest.hexdigest()


type Sample = LabeledSample | FileSample
type Loaders = Mapping[str, Callable[[], Sample]]
"""A function that loads each sample, by case name."""


@dataclass(frozen=True)
class Case:
    """A sample that is loaded on demand, and the task that it is scored for."""

    dataset: str
    name: str
    load: Callable[[], Sample]
    task: str = "segment"


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """A public data set.

    Attributes:
        title: For the tables.
        directory: Its default path, relative to a data directory.
        marker_pattern: A glob pattern that identifies its root directory under any other name.
        layout: The files that it must contain, for error messages.
        source: Where to obtain it, for error messages.
        indexers: For each task that it supports, a function from its root directory to its loaders.
    """

    title: str
    directory: str
    marker_pattern: str | None = None
    layout: str
    source: str
    indexers: Mapping[str, Callable[[Path], Loaders]]


def require_file(path: Path) -> Path:
    """`path`, or `InputError` if it is not a file."""
    if not path.is_file():
        raise InputError(f"{path} is missing")
    return path
