import io
import os
import struct
import subprocess
import sys
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import compute_iou
from PIL import Image

import blurseg
from blurseg import InputError, read_image

# The transposition from upright to stored pixels, by EXIF orientation.
STORAGE_TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


@pytest.fixture
def pil_image(sample):
    return Image.fromarray(sample("oblique_object").image)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "heic"])
@pytest.mark.parametrize("orientation", STORAGE_TRANSPOSITIONS)
def test_rotated_file_is_read_upright(pil_image, tmp_path, orientation, suffix):
    upright, exif = pil_image.resize((96, 64)), Image.Exif()
    exif[0x0112] = orientation
    options = {} if suffix == "tif" else {"quality": 98}
    upright.transpose(STORAGE_TRANSPOSITIONS[orientation]).save(
        tmp_path / f"a.{suffix}", exif=exif.tobytes(), **options
    )
    assert np.abs(read_image(tmp_path / f"a.{suffix}") - np.asarray(upright, float)).mean() < 6


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a.jpg", "CMYK"),
        ("a.tiff", "CMYK"),
        ("a.png", "RGBA"),
        ("a.png", "P"),
        ("a.HEIC", "RGB"),
        ("a.webp", "RGB"),
        ("é 📷.JPG", "RGB"),
    ],
)
def test_mask_is_independent_of_file_format(pil_image, result, tmp_path, name, mode):
    options = {} if name.endswith("tiff") else {"quality": 95}
    pil_image.convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / name, **options)
    assert compute_iou(blurseg.segment(tmp_path / name).mask, result.mask) > 0.93


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_sixteen_bit_gray_equals_eight_bit_gray(pil_image, tmp_path, suffix):
    gray = np.asarray(pil_image.convert("L"))
    Image.fromarray(gray.astype(np.uint16) * 257).save(tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(read_image(tmp_path / f"a.{suffix}"), read_image(gray))


def test_input_types_give_equal_pixels(pil_image):
    pixels = np.asarray(pil_image)
    for source in (
        pil_image,
        pixels / 255,
        pixels.astype(np.uint16) * 257,
        np.asarray(pil_image.convert("RGBA")),
        np.asfortranarray(pixels),
    ):
        np.testing.assert_array_equal(read_image(source), pixels)


def test_transparency_is_composited_over_white():
    assert read_image(np.array([[[10, 20, 30, 0], [10, 20, 30, 255]]], np.uint8)).tolist() == [
        [[255] * 3, [10, 20, 30]]
    ]


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((3, 40, 40), np.uint8), "shape"),
        (np.zeros((1, 40, 40, 3), np.uint8), "shape"),
        (np.zeros((0, 40, 3), np.uint8), "shape"),
        (np.zeros((40, 40, 3), int), "int64"),
        (np.zeros((40, 40), bool), "bool"),
        (np.full((40, 40, 3), 200.0), "0 to 1"),
        (np.full((40, 40, 3), np.nan), "0 to 1"),
        ([[0]], "list"),
    ],
)
def test_invalid_array_is_rejected(array, cause):
    with pytest.raises(InputError, match=cause):
        blurseg.segment(array)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "heic", "gif", "bmp"])
def test_truncated_file_error_names_file(pil_image, tmp_path, suffix):
    path = tmp_path / f"half.{suffix}"
    pil_image.resize((160, 106)).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=rf"half\.{suffix}: \w[^\n]*\Z"):
        read_image(path)


@pytest.mark.parametrize("side", [14200, 60000])
def test_oversized_png_is_rejected_from_header(tmp_path, side):
    def pack_chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = pack_chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    (tmp_path / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + pack_chunk(b"IDAT"))
    with pytest.raises(InputError, match="200 megapixels"):
        read_image(tmp_path / "huge.png")


@pytest.mark.parametrize("format_name", ["JPEG", "PNG", "TIFF", "HEIF"])
def test_bytes_and_open_files_match_path(pil_image, tmp_path, format_name):
    pil_image.resize((48, 32)).save(path := tmp_path / "photo", format_name)
    encoded, expected = path.read_bytes(), read_image(path)
    read_end, write_end = os.pipe()
    os.write(write_end, encoded)
    os.close(write_end)
    with path.open("rb") as file, os.fdopen(read_end, "rb") as pipe:
        for source in (encoded, bytearray(encoded), memoryview(encoded), io.BytesIO(encoded), file, file, pipe):
            np.testing.assert_array_equal(read_image(source), expected)


def test_public_functions_accept_bytes_and_open_files(sharp, hook):
    Image.fromarray(sharp).save(buffer := io.BytesIO(), "BMP")
    assert blurseg.segment(buffer).shape == blurseg.estimate_motion(buffer.getvalue()).shape == sharp.shape[:2]
    np.testing.assert_array_equal(blurseg.deblur(buffer, hook), sharp)
    assert not blurseg.detect_changes(buffer, buffer.getvalue()).mask.any()


@pytest.mark.parametrize(
    ("source", "cause"), [(b"", "empty"), (b"photo.jpg", "not an image"), (io.StringIO("text"), "binary mode")]
)
def test_invalid_bytes_or_file_is_rejected(source, cause):
    with pytest.raises(InputError, match=cause):
        read_image(source)


@pytest.mark.parametrize("format_name", ["JPEG", "PNG"])
@pytest.mark.parametrize("function", [read_image, blurseg.deblur])
def test_truncated_or_closed_pil_image_raises_input_error(pil_image, function, format_name):
    pil_image.resize((160, 106)).save(buffer := io.BytesIO(), format_name)
    with pytest.raises(InputError, match="damaged"):
        function(Image.open(io.BytesIO(buffer.getvalue()[: buffer.tell() // 2])))
    (closed_image := Image.open(buffer)).close()
    with pytest.raises(InputError, match="damaged"):
        function(closed_image)


def test_reading_in_threads_keeps_warning_filters(photo):
    filters = warnings.filters
    expected = list(filters)
    with ThreadPoolExecutor(4) as pool:
        for _ in pool.map(read_image, [photo] * 12):
            assert warnings.filters is filters
    assert warnings.filters == expected


@pytest.mark.parametrize("format_name", ["JPEG", "PNG", "WEBP", "GIF"])
@pytest.mark.filterwarnings("error")
def test_pillow_limit_applies_to_host_only(monkeypatch, format_name):
    Image.new("RGB", (40, 30)).save(buffer := io.BytesIO(), format_name)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert read_image(buffer).shape == (30, 40, 3)
    assert Image.MAX_IMAGE_PIXELS == 100
    with pytest.raises(Image.DecompressionBombError):
        Image.open(buffer)


def test_oversized_tiff_is_rejected_from_header():
    Image.new("L", (16, 16)).save(buffer := io.BytesIO(), "TIFF")
    encoded = buffer.getvalue().replace(struct.pack("<HII", 4, 1, 16), struct.pack("<HII", 4, 1, 20000))
    with pytest.raises(InputError, match=r"20000 x 20000 .* 200 megapixels"):
        read_image(encoded)


def test_jpeg_and_png_need_no_other_library_and_keep_pillow_limit(photo, pil_image):
    pil_image.save(jpeg_path := photo.with_suffix(".jpg"))
    script = """
import sys
from PIL import Image
limit = Image.MAX_IMAGE_PIXELS
from blurseg import read_image
for path in sys.argv[1:]:
    read_image(path)
print(Image.MAX_IMAGE_PIXELS == limit, *{"tifffile", "exiv2", "imagecodecs"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", script, photo, jpeg_path], text=True) == "True\n"
