"""Writes the photos that the speed sweep times."""

import shutil
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from blurseg.benchmarks import samples
from blurseg.blur.kernels import composite_kernel
from blurseg.imaging.arrays import get_equivalent_side, get_shape, resize
from blurseg.io.images import find_photos

JPEG_QUALITY = 92
SHAKE_LENGTH_PIXELS, SHAKE_ANGLE_DEGREES = 15, 30


class Inputs(NamedTuple):
    """A directory of photos, and the path of the reference photo for `blurseg changes`."""

    directory: Path
    reference_path: Path


def write_generated_photo(directory: Path, megapixels: float, is_shaken: bool) -> Inputs:
    """One photo: an upscaled moving object or, if `is_shaken`, a shaken texture that has fine detail at any size."""
    scene = samples.build_sample("sharp" if is_shaken else "oblique_object").image
    scene_height, scene_width = get_shape(scene)
    side, scene_side = np.sqrt(megapixels * 1e6), get_equivalent_side(get_shape(scene))
    height, width = round(scene_height * side / scene_side), round(scene_width * side / scene_side)
    image = resize(scene, (height, width))
    inputs = Inputs(directory / "in", directory / "reference.jpg")
    inputs.directory.mkdir(parents=True)
    if is_shaken:
        padding = [(0, max(0, height - scene_height)), (0, max(0, width - scene_width)), (0, 0)]
        image = cv2.addWeighted(image, 0.5, np.pad(scene, padding, "symmetric")[:height, :width], 0.5, 0)
        Image.fromarray(image).save(inputs.reference_path, quality=JPEG_QUALITY)
        image = cv2.filter2D(image, -1, composite_kernel(SHAKE_LENGTH_PIXELS, SHAKE_ANGLE_DEGREES))
    Image.fromarray(image).save(inputs.directory / "photo.jpg", quality=JPEG_QUALITY)
    return inputs


def write_photo_copies(directory: Path, generated: Inputs, real_photos: Sequence[Path], photo_count: int) -> Inputs:
    """`photo_count` files: the `generated` photo, then copies of `real_photos` (if empty, of the generated one).

    The first photo is excluded from warm times. It has a moving object, so it triggers every lazy import, such as
    that of the matting library, whereas a real photo might be static.
    """
    (generated_photo,) = find_photos(generated.directory)
    sources = real_photos or [generated_photo]
    # With a seeded shuffle, any prefix is a representative sample.
    shuffled = [sources[index] for index in np.random.default_rng(0).permutation(len(sources))]
    directory.mkdir()
    for index, source in enumerate([generated_photo, *islice(cycle(shuffled), photo_count - 1)]):
        shutil.copyfile(source, directory / f"{index:05}.jpg")
    return Inputs(directory, generated.reference_path)
