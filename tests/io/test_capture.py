import io
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import IFDRational

from blurseg import CaptureInfo, InputError, read_image
from blurseg.io.capture import parse_capture_info, read_capture_info, read_photo

TAGS = {
    "ExposureTime": IFDRational(1, 250),
    "FocalLengthIn35mmFilm": 85,
    "DateTimeOriginal": "2024:05:06 07:08:09",
    "SubsecTimeOriginal": "05",
}
EXPECTED = CaptureInfo(
    exposure_seconds=0.004,
    focal_length_35mm=85,
    capture_time=datetime(2024, 5, 6, 7, 8, 9, 50_000),
    camera_model="Camera",
)
APS_C_TAGS = {"FocalLength": 50.0, "FocalPlaneXResolution": 6350.0, "ExifImageWidth": 6000, "ExifImageHeight": 4000}


def encode_exif(**tags):
    exif = Image.Exif()
    exif[ExifTags.Base.Model] = "Camera "
    exif[ExifTags.IFD.Exif] = {ExifTags.Base[name]: value for name, value in tags.items()}
    return exif.tobytes()


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "heic"])
def test_every_input_type_gives_the_same_capture_info(tmp_path, suffix):
    path = tmp_path / f"photo.{suffix}"
    Image.new("RGB", (32, 24), "teal").save(path, exif=encode_exif(**TAGS))
    with Image.open(path) as image, path.open("rb") as file:
        for source in (path, path.read_bytes(), file, image):
            pixels, capture = read_photo(source)
            assert capture == EXPECTED
            assert np.array_equal(pixels, read_image(path))
    assert read_capture_info(path) == EXPECTED


def test_array_has_no_capture_info():
    assert read_photo(np.zeros((4, 4), np.uint8)).capture == CaptureInfo()


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        (APS_C_TAGS, 75),
        (APS_C_TAGS | {"FocalLengthIn35mmFilm": 0}, 75),
        (APS_C_TAGS | {"FocalPlaneXResolution": 2500.0, "FocalPlaneResolutionUnit": 3}, 75),
        (APS_C_TAGS | {"DigitalZoomRatio": 2.0}, 150),
        (APS_C_TAGS | {"FocalPlaneXResolution": 72.0}, None),
        ({"FocalLength": 50.0}, None),
    ],
)
def test_focal_length_is_derived_from_the_sensor_size(tags, expected):
    assert parse_capture_info(encode_exif(**tags)).focal_length_35mm == pytest.approx(expected)


@pytest.mark.parametrize("exposure", [IFDRational(0, 1), IFDRational(1, 0), IFDRational(0, 0)])
def test_invalid_values_are_none(exposure):
    block = encode_exif(ExposureTime=exposure, FocalLengthIn35mmFilm=0, DateTimeOriginal="0000:00:00 00:00:00")
    assert parse_capture_info(block) == CaptureInfo(camera_model="Camera")


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.dictionaries(st.integers(0, 140), st.integers(0, 255), max_size=4), st.integers(0, 200))
@pytest.mark.filterwarnings("error")
def test_corrupt_exif_raises_no_error(replacements, length):
    block = bytearray(encode_exif(**TAGS, **APS_C_TAGS))
    for index, value in replacements.items():
        block[index] = value
    assert isinstance(parse_capture_info(bytes(block[:length])), CaptureInfo)


def test_truncated_png_is_an_error():
    buffer = io.BytesIO()
    Image.effect_noise((64, 64), 50).save(buffer, "PNG")
    with pytest.raises(InputError, match="damaged"):
        read_photo(buffer.getvalue()[:2000])


@pytest.mark.parametrize("value", [0, -1, float("nan"), "1/250"])
def test_constructor_rejects_invalid_numbers(value):
    with pytest.raises(InputError, match="exposure_seconds"):
        CaptureInfo(exposure_seconds=value)
