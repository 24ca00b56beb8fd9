"""Perturbations of a photo that should not change its verdict."""

import io
from collections.abc import Iterator
from pathlib import Path

from PIL import ExifTags, Image

from blurseg.benchmarks.datasets.cases import FileSample, Sample
from blurseg.benchmarks.schema import MetricName
from blurseg.io.images import open_image

JPEG_QUALITY = 90


def encode_perturbed_photos(sample: Sample) -> Iterator[tuple[MetricName, bytes]]:
    """A metric name and an image file for each perturbation: a lossless horizontal mirror, and JPEG recompression.

    Both keep the capture settings of a `FileSample`, so that only the pixels differ from the original.
    """
    image = Image.fromarray(sample.image)
    exif = _read_capture_exif(sample.path) if isinstance(sample, FileSample) else Image.Exif()

    buffer = io.BytesIO()
    image.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(buffer, "png", compress_level=0, exif=exif)
    yield "mirror_changed", buffer.getvalue()

    buffer = io.BytesIO()
    image.save(buffer, "jpeg", quality=JPEG_QUALITY, exif=exif)
    yield "jpeg_changed", buffer.getvalue()


def _read_capture_exif(path: Path) -> Image.Exif:
    """The Exif IFD of the file. It excludes the orientation tag, which decoding has already applied."""
    with open_image(path) as image:
        capture_tags = dict(image.getexif().get_ifd(ExifTags.IFD.Exif))
    capture_tags.pop(ExifTags.IFD.MakerNote, None)  # can exceed the 64 kB of a JPEG segment
    capture_tags.pop(ExifTags.IFD.Interop, None)  # an offset into the original file
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = capture_tags
    return exif
