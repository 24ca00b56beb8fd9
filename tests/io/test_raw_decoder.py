"""Camera raw files, as DNG files that the tests build."""

import io
import struct
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from helpers import list_files
from PIL import ExifTags, Image

from blurseg import InputError, read_image
from blurseg.io.capture import read_photo
from blurseg.io.images import read_image_with_metadata
from blurseg.io.metadata import apply_orientation
from blurseg.io.raw_decoder import _is_truncated

Tag = ExifTags.Base
HEIGHT, WIDTH = 128, 192
SCENE = cv2.resize(np.random.default_rng(0).integers(40, 220, (4, 6, 3), np.uint8), (WIDTH, HEIGHT))
PREVIEW = 255 - SCENE
XYZ_TO_SRGB = (3240, -1537, -499, -969, 1876, 42, 56, -204, 1057)


def encode_dng(preview=PREVIEW[::4, ::4], orientation=1, sensor_tags=()):
    """A DNG as cameras lay it out: the preview first, and a Bayer mosaic of `SCENE` in a subdirectory."""
    linear = ((SCENE / 255 + 0.055) / 1.055) ** 2.4 * 65535
    mosaic = np.choose(np.tile([[0, 1], [1, 2]], (HEIGHT // 2, WIDTH // 2)), np.moveaxis(linear, -1, 0))
    tags = [
        (Tag.DNGVersion, "B", 4, (1, 4, 0, 0)),
        (Tag.Make, "s", 0, "Example"),
        (Tag.Model, "s", 0, "One"),
        (Tag.Orientation, "H", 1, orientation),
        (Tag.ExposureTime, "2I", 1, (1, 250)),
        (Tag.DateTimeOriginal, "s", 0, "2024:05:06 07:08:09"),
        (Tag.ColorMatrix1, "2i", 9, [term for value in XYZ_TO_SRGB for term in (value, 1000)]),
        (Tag.AsShotNeutral, "2I", 3, (1,) * 6),
    ]
    pattern_tags = [(Tag.CFARepeatPatternDim, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    with tifffile.TiffWriter(buffer := io.BytesIO()) as writer:
        writer.write(preview, photometric="rgb", subfiletype=1, subifds=1, extratags=tags, metadata=None)
        writer.write(mosaic.astype(np.uint16), photometric="cfa", extratags=[*pattern_tags, *sensor_tags])
    return buffer.getvalue()


def compute_error(image, expected):
    assert image.shape == expected.shape
    return np.abs(image.astype(float) - expected).mean()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_full_size_preview_is_used_and_reduced_preview_is_not(orientation):
    developed = read_image(encode_dng(orientation=orientation))
    assert compute_error(developed, apply_orientation(SCENE, orientation)) < 2
    assert compute_error(read_image(encode_dng(PREVIEW, orientation)), apply_orientation(PREVIEW, orientation)) == 0


def test_full_precision_is_developed_at_16_bits_in_the_shape_of_the_preview():
    encoded = encode_dng(PREVIEW[2:-2, 4:-4], orientation=6)
    image = read_image_with_metadata(encoded)
    assert (image.pixels.dtype, image.pixels.shape) == (np.uint16, read_image(encoded).shape)
    assert compute_error(image.pixels / 257, apply_orientation(SCENE[2:-2, 4:-4], 6)) < 2
    assert len(np.unique(image.pixels)) > 256
    (exif := Image.Exif()).load(image.metadata.exif)
    assert (exif[Tag.Model], exif[Tag.Orientation], Tag.DNGVersion in exif) == ("One", 1, False)


def test_developed_image_is_cropped_to_the_declared_frame():
    crop_tags = [(Tag.DefaultCropOrigin, "H", 2, (8, 2)), (Tag.DefaultCropSize, "H", 2, (180, 120))]
    assert compute_error(read_image(encode_dng(sensor_tags=crop_tags)), SCENE[2:122, 8:188]) < 2


def test_capture_info_is_read():
    capture = read_photo(encode_dng()).capture
    assert (capture.exposure_seconds, capture.camera_model) == (1 / 250, "One")
    assert capture.capture_time == datetime(2024, 5, 6, 7, 8, 9)


@pytest.mark.parametrize("name", ["photo.DNG", "photo.jpg", "photo.tif", "photo"])
def test_raw_file_is_recognized_by_content(tmp_path, name):
    (tmp_path / name).write_bytes(encode_dng())
    assert compute_error(read_image(tmp_path / name), SCENE) < 2


def test_jpeg_with_a_raw_suffix_is_read(tmp_path):
    Image.fromarray(SCENE).save(tmp_path / "photo.nef", "JPEG", quality=95)
    assert compute_error(read_image(tmp_path / "photo.nef"), SCENE) < 2


@pytest.mark.parametrize("preview", [PREVIEW, PREVIEW[::4, ::4]], ids=["full_size", "reduced"])
def test_truncated_raw_file_is_rejected_even_if_its_preview_is_intact(preview):
    with pytest.raises(InputError, match=r"\Adamaged camera raw file: [^\n]*\Z"):
        read_image(encode_dng(preview)[:-5000])


@pytest.mark.parametrize("data_header", [struct.pack(">I4s", 108, b"mdat"), struct.pack(">I4sQ", 1, b"mdat", 116)])
def test_truncated_cr3_container_is_detected(data_header):
    encoded = struct.pack(">I", 16) + b"ftypcrx \0\0\0\1" + data_header + bytes(100)
    assert (_is_truncated(encoded), _is_truncated(encoded[:-1])) == (False, True)


@pytest.mark.parametrize("side", [15_000, 60_000])
def test_oversized_raw_file_is_rejected_from_its_header(side):
    with tifffile.TiffFile(buffer := io.BytesIO(encode_dng())) as tiff:
        for name in ("ImageWidth", "ImageLength"):
            tiff.pages.first.pages[0].tags[name].overwrite(side)
    with pytest.raises(InputError, match="limit of 200 megapixels"):
        read_image(buffer.getvalue())


def test_raw_and_jpeg_pairs_are_processed_and_mentioned_once(cli):
    Path("in").mkdir()
    for stem in "abc":
        Path(f"in/{stem}.DNG").write_bytes(encode_dng())
    for stem in "ab":
        Image.fromarray(SCENE).save(f"in/{stem}.JPG")
    for _ in range(2):  # the second run finds the masks of the first in its input directory
        process = cli("run", "in", "--save", "colmap", "-o", "in")
        assert [line.partition(":")[0] for line in process.stdout.splitlines()] == ["in/a.JPG", "in/b.JPG", "in/c.DNG"]
        assert (process.returncode, process.stderr.count(".DNG")) == (0, 1)
    assert [name for name in list_files("in") if name.endswith(".png")] == ["a.JPG.png", "b.JPG.png", "c.DNG.png"]


def test_rawpy_is_not_imported_for_other_formats():
    program = "import sys, blurseg.io.capture, blurseg.batch.discovery; sys.exit('rawpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
