"""Each storage layout decodes to the same pixels, in `read_image` and in `read_image_with_metadata`."""

import io

import cv2
import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import ExifTags, Image

from blurseg import InputError, read_image
from blurseg.io.image_writer import save_image
from blurseg.io.images import get_exif_orientation, open_image, read_image_with_metadata
from blurseg.io.metadata import ImageMetadata, ImageWithMetadata, apply_orientation, undo_orientation

RGB = np.random.default_rng(0).integers(0, 65536, (20, 30, 3), np.uint16)
GRAY, ALPHA = RGB[..., 0], RGB[..., 1] | 0x8000
RGBA, GRAY_AS_RGBA = np.dstack([RGB, ALPHA]), np.dstack([GRAY, GRAY, GRAY, ALPHA])
PREMULTIPLIED = np.dstack([np.rint(RGB * (ALPHA[..., None] / 65535)).astype(np.uint16), ALPHA])
RAMP = np.dstack(np.broadcast_arrays(np.linspace(0, 1, 96), np.linspace(0, 1, 64)[:, None], 0.5))


def encode_tiff(samples, **options):
    tifffile.imwrite(buffer := io.BytesIO(), samples, **options)
    return buffer.getvalue()


def encode_with_pillow(image, format_name, **options):
    image.save(buffer := io.BytesIO(), format_name, **options)
    return buffer.getvalue()


def assert_decodes_to(encoded, expected, tolerance=0):
    pixels = read_image_with_metadata(encoded).pixels
    assert (pixels.dtype, pixels.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(pixels.astype(float), expected, rtol=0, atol=tolerance)
    np.testing.assert_array_equal(read_image(encoded), read_image(pixels))


TIFF_LAYOUTS = {
    "planar": (RGB.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}, RGB, 0),
    "big_endian_tiled_bigtiff": (RGB, {"byteorder": ">", "tile": (16, 16), "bigtiff": True}, RGB, 0),
    "lzw": (RGB, {"compression": "lzw", "predictor": True}, RGB, 0),
    "extra_channel": (np.dstack([RGB, 0 * GRAY]), {"extrasamples": ["unspecified"]}, RGB, 0),
    "alpha_after_extra_channel": (
        np.dstack([RGB, 0 * GRAY, ALPHA]),
        {"photometric": "rgb", "planarconfig": "contig", "extrasamples": ["unspecified", "unassalpha"]},
        RGBA,
        0,
    ),
    "straight_alpha": (RGBA, {"extrasamples": ["unassalpha"]}, RGBA, 0),
    "associated_alpha": (PREMULTIPLIED, {"extrasamples": ["assocalpha"]}, RGBA, 2),
    "min_is_white": (65535 - GRAY, {"photometric": "miniswhite"}, GRAY, 0),
    "gray_alpha": (np.dstack([GRAY, ALPHA]), {"extrasamples": ["unassalpha"]}, GRAY_AS_RGBA, 0),
    "twelve_bits": (GRAY >> 4, {"bitspersample": 12}, GRAY, 16),
    "uint32": (GRAY.astype(np.uint32) * 65537, {}, GRAY, 1),
    "int32": (GRAY.astype(np.int32), {}, GRAY, 0),
    "float16": ((RGB / 65535).astype(np.float16), {"photometric": "rgb"}, RGB / np.float32(65535), 1e-3),
    "float64": (RGB / 65535, {"photometric": "rgb"}, RGB / np.float32(65535), 1e-6),
    "float_highlights": (GRAY / 60000, {}, np.minimum(GRAY / np.float32(60000), 1), 1e-6),
    "cmyk": (np.dstack([65535 - RGB, 0 * GRAY]), {"photometric": "separated"}, RGB, 0),
    "first_page": (np.stack([RGB, RGB[::-1]]), {"photometric": "rgb"}, RGB, 0),
}


@pytest.mark.parametrize("layout", TIFF_LAYOUTS)
def test_tiff_layout_decodes_to_expected_pixels(layout):
    samples, options, expected, tolerance = TIFF_LAYOUTS[layout]
    assert_decodes_to(encode_tiff(samples, **options), expected, tolerance)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        *[(mode, "raw") for mode in ("1", "L", "LA", "P", "PA", "RGB", "RGBA", "CMYK", "LAB")],
        *[(mode, "jpeg") for mode in ("L", "RGB", "YCbCr", "CMYK")],
        ("1", "group4"),
        ("YCbCr", "tiff_lzw"),
        ("RGB", "packbits"),
    ],
)
def test_eight_bit_tiff_matches_pillow(mode, compression):
    image = Image.fromarray(read_image(RAMP)).convert(mode)
    encoded = encode_with_pillow(image, "TIFF", compression=compression)
    np.testing.assert_allclose(read_image(encoded), read_image(Image.open(io.BytesIO(encoded))).astype(int), atol=1)


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (GRAY.astype(np.float32), "0 to 1"),
        (np.full((20, 30), np.nan, np.float32), "0 to 1"),
        (GRAY.astype(np.int16), "negative"),
    ],
)
def test_tiff_without_intensity_scale_is_rejected(samples, cause):
    with pytest.raises(InputError, match=cause):
        read_image(encode_tiff(samples))


def test_tiff_with_missing_strips_is_rejected():
    buffer = io.BytesIO(encode_tiff(RGB, rowsperstrip=5, compression="zlib"))
    with tifffile.TiffFile(buffer) as tiff:
        tiff.pages.first.tags["ImageLength"].overwrite(40)
    with pytest.raises(InputError, match="damaged"):
        read_image(buffer)


DEEP_FILES = {
    "png_gray": (lambda: imagecodecs.png_encode(GRAY.copy()), GRAY, 0),
    "png_gray_alpha": (lambda: imagecodecs.png_encode(np.dstack([GRAY, ALPHA])), GRAY_AS_RGBA, 0),
    "png_rgb": (lambda: imagecodecs.png_encode(RGB), RGB, 0),
    "png_rgba": (lambda: imagecodecs.png_encode(RGBA), RGBA, 0),
    "opencv_tiff_rgba": (lambda: cv2.imencode(".tif", RGBA[..., [2, 1, 0, 3]])[1].tobytes(), RGBA, 0),
    "avif_10": (lambda: imagecodecs.avif_encode(RGB >> 6, bitspersample=10, speed=10), RGB, 64),
    "avif_12_rgba": (lambda: imagecodecs.avif_encode(RGBA >> 4, bitspersample=12, speed=10), RGBA, 16),
    "jpeg2000_12": (lambda: imagecodecs.jpeg2k_encode(RGB >> 4, bitspersample=12), RGB, 16),
    "jpeg2000_gray": (lambda: imagecodecs.jpeg2k_encode(GRAY.copy()), GRAY, 0),
    "ppm_16": (lambda: b"P6 30 20 65535\n" + RGB.astype(">u2").tobytes(), RGB, 0),
    "ppm_10": (lambda: b"P6 30 20 1023\n" + (RGB >> 6).astype(">u2").tobytes(), RGB, 64),
    "plain_ppm_10": (lambda: f"P3 30 20 1023\n{' '.join(map(str, (RGB >> 6).flat))}\n".encode(), RGB, 64),
    "pgm_10": (lambda: b"P5 30 20 1023\n" + (GRAY >> 6).astype(">u2").tobytes(), GRAY, 64),
}


@pytest.mark.parametrize("name", DEEP_FILES)
def test_deep_file_keeps_its_precision(name):
    encode, expected, tolerance = DEEP_FILES[name]
    assert_decodes_to(encode(), expected, tolerance)


@pytest.mark.parametrize("name", DEEP_FILES)
def test_truncated_deep_file_is_rejected(name):
    encoded = DEEP_FILES[name][0]()
    with pytest.raises(InputError, match="damaged"):
        read_image(encoded[: len(encoded) * 2 // 3])


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format_name", ["png", "tiff", "heic", "avif"])
def test_deep_file_is_read_upright(format_name, orientation, monkeypatch):
    upright, exif, buffer = np.rint(RAMP * 65535).astype(np.uint16), Image.Exif(), io.BytesIO()
    stored = np.ascontiguousarray(undo_orientation(upright, orientation))
    np.testing.assert_array_equal(apply_orientation(stored, orientation), upright)
    exif[ExifTags.Base.Orientation] = orientation
    if format_name == "png":
        save_image(ImageWithMetadata(stored, ImageMetadata(exif=exif.tobytes()[6:])), buffer)
    elif format_name == "tiff":
        tifffile.imwrite(buffer, stored, extratags=[(ExifTags.Base.Orientation, "H", 1, orientation)])
    elif format_name == "heic":
        pillow_heif.encode("RGB;16", stored.shape[1::-1], stored.tobytes(), buffer, exif=exif.tobytes(), quality=95)
    else:  # no installed encoder writes a rotated 10-bit AVIF, so an 8-bit one is sent through the deep decoder
        Image.fromarray(read_image(stored)).save(buffer, "AVIF", exif=exif, quality=95, speed=10)
        monkeypatch.setattr("blurseg.io.pillow_decoder.PillowDecoder._read_white_level", lambda self: 255)
    pixels = read_image_with_metadata(buffer).pixels
    assert np.abs(pixels / np.iinfo(pixels.dtype).max - RAMP).mean() < 0.01
    with open_image(buffer) as image:
        assert get_exif_orientation(image) == (1 if format_name == "heic" else orientation)


def test_open_image_reads_exif_of_tiff_that_pillow_rejects():
    tags = [(ExifTags.Base.Model, "s", 0, "Box camera"), (ExifTags.Base.Orientation, "H", 1, 6)]
    encoded = encode_tiff(RAMP, photometric="rgb", extratags=tags)
    with open_image(encoded) as image:
        assert (image.getexif()[ExifTags.Base.Model], get_exif_orientation(image)) == ("Box camera", 6)
        np.testing.assert_array_equal(read_image(image), apply_orientation(read_image(RAMP.astype(np.float32)), 6))


def encode_dng():
    with tifffile.TiffWriter(buffer := io.BytesIO()) as writer:
        writer.write(read_image(RGB), subfiletype=1, subifds=1)
        writer.write(GRAY, photometric="cfa")
    return buffer.getvalue()


RAW_FILES = {
    "photo.dng": encode_dng,
    "renamed_dng.tif": encode_dng,
    "mosaic.tif": lambda: encode_tiff(GRAY, photometric="cfa"),
    "photo.NEF": lambda: encode_tiff(RGB),
    "renamed_cr2.jpg": lambda: b"II*\0\x10\0\0\0CR\x02\0" + bytes(100),
    "renamed_cr3.heic": lambda: b"\0\0\0\x18ftypcrx " + bytes(100),
    "renamed_raf.jpg": lambda: b"FUJIFILMCCD-RAW 0201" + bytes(100),
    "unknown_header.ari": lambda: b"ARRI" + bytes(100),
}


@pytest.mark.parametrize("name", RAW_FILES)
@pytest.mark.parametrize("read", [read_image, read_image_with_metadata])
def test_undecodable_raw_file_is_rejected_in_one_line(tmp_path, read, name):
    (tmp_path / name).write_bytes(RAW_FILES[name]())
    with pytest.raises(InputError, match=rf"{name}: [^\n]*camera raw file[^\n]*\Z"):
        read(tmp_path / name)


def test_reduced_first_page_is_rejected():
    with pytest.raises(InputError, match="reduced preview"):
        read_image(encode_tiff(RGB, subfiletype=1))


def test_raw_preview_opened_by_pillow_is_rejected():
    with pytest.raises(InputError, match="camera raw file"):
        read_image(Image.open(io.BytesIO(encode_dng())))


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"keep_rgb": True, "subsampling": 0}])
def test_large_jpeg_has_the_pixels_of_pillow_unless_it_is_truncated(options):
    image = Image.fromarray(cv2.resize(read_image(RGB), (1200, 900)))
    exif = image.getexif()
    exif[ExifTags.Base.Orientation] = 6
    thumbnail = encode_with_pillow(image.resize((16, 12)), "JPEG")  # its end marker precedes the main image's scan
    encoded = encode_with_pillow(image, "JPEG", exif=exif, comment=thumbnail, **options)
    expected = np.rot90(Image.open(io.BytesIO(encoded)), -1)
    for trailer in (b"", thumbnail, thumbnail[:-10]):
        np.testing.assert_array_equal(read_image(encoded + trailer), expected)
    with pytest.raises(InputError, match="truncated"):
        read_image(encoded[: len(encoded) // 2])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_does_not_depend_on_the_dtype_or_modify_its_input(orientation):
    stored = read_image(RGB)
    expected = apply_orientation(stored.astype(float), orientation)
    np.testing.assert_array_equal(apply_orientation(stored, orientation), expected)
    np.testing.assert_array_equal(stored, read_image(RGB))
