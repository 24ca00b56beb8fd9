"""Reads the exposure time, focal length, capture time and camera model from a photo's EXIF."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image

from blurseg.errors import InputError
from blurseg.imaging.arrays import Array
from blurseg.io.images import DECODING_ERRORS, ImageDecoder, ImageLike, open_decoder
from blurseg.io.pixels import validate_pixels

FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
MIN_CROP_FACTOR, MAX_CROP_FACTOR = 0.5, 12
"""From the largest medium-format sensor to the smallest phone sensor. A value outside comes from wrong tags."""

_Tag = ExifTags.Base
_MILLIMETERS_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}
"""By the value of FocalPlaneResolutionUnit."""
_DEFAULT_RESOLUTION_UNIT = 2
_TIME_TAGS = (
    (_Tag.DateTimeOriginal, _Tag.SubsecTimeOriginal),
    (_Tag.DateTimeDigitized, _Tag.SubsecTimeDigitized),
)


@dataclass(frozen=True, kw_only=True)
class CaptureInfo:
    """The conditions under which a photo was taken. An unknown value is None.

    Attributes:
        exposure_seconds: The exposure time.
        focal_length_35mm: The 35 mm-equivalent focal length in millimeters, including digital zoom.
        focal_length: The lens's focal length in millimeters, times the digital zoom.
        capture_time: The camera's local time, without a time zone, with sub-seconds if it recorded them.
        camera_model: The EXIF model name. It is arbitrary text.
    """

    exposure_seconds: float | None = None
    focal_length_35mm: float | None = None
    focal_length: float | None = None
    capture_time: datetime | None = None
    camera_model: str | None = None

    def __post_init__(self) -> None:
        for name in ("exposure_seconds", "focal_length_35mm", "focal_length"):
            value = getattr(self, name)
            if value is not None and _parse_positive_number(value) is None:
                raise InputError(f"CaptureInfo: {name} must be a positive finite number or None, not {value!r}")


class CapturedPhoto(NamedTuple):
    """Upright `pixels` at the file's precision, as in `ImageWithMetadata`, and their `capture` conditions."""

    pixels: Array
    capture: CaptureInfo


def read_photo(source: ImageLike) -> CapturedPhoto:
    """Read the pixels and EXIF of any input of `read_image`, which is opened and decoded once."""
    if isinstance(source, np.ndarray):
        return CapturedPhoto(validate_pixels(source), CaptureInfo())
    with open_decoder(source) as decoder:
        capture = _read_decoder_capture_info(decoder)  # first, since decoding closes a PIL image's TIFF file
        return CapturedPhoto(decoder.read_pixels(), capture)


def read_capture_info(source: ImageLike) -> CaptureInfo:
    """Read only the EXIF of any input of `read_image`. An array has none."""
    if isinstance(source, np.ndarray):
        return CaptureInfo()
    with open_decoder(source) as decoder:
        return _read_decoder_capture_info(decoder)


def parse_capture_info(exif_block: bytes | None) -> CaptureInfo:
    """Parse an EXIF block, such as `ImageMetadata.exif`. A missing, zero or malformed value becomes None."""
    tags: dict[int, Any] = {}
    with suppress(*DECODING_ERRORS, UserWarning):  # Pillow warns of corrupt tags, and a filter may raise that
        exif = Image.Exif()
        exif.load(exif_block or b"")
        tags.update(exif)  # TIFF/EP files store the exposure tags in IFD0
        tags.update(exif.get_ifd(ExifTags.IFD.Exif))
    focal_length_35mm = _parse_positive_number(tags.get(_Tag.FocalLengthIn35mmFilm)) or _derive_focal_length(tags)
    return CaptureInfo(
        exposure_seconds=_parse_positive_number(tags.get(_Tag.ExposureTime)),
        focal_length_35mm=_apply_digital_zoom(focal_length_35mm, tags),
        focal_length=_apply_digital_zoom(_parse_positive_number(tags.get(_Tag.FocalLength)), tags),
        capture_time=_parse_capture_time(tags),
        camera_model=_parse_text(tags.get(_Tag.Model)) or None,
    )


def validate_capture(capture: CaptureInfo) -> CaptureInfo:
    if not isinstance(capture, CaptureInfo):
        raise InputError(f"capture must be a blurseg.CaptureInfo, not {type(capture).__name__}")
    return capture


def _read_decoder_capture_info(decoder: ImageDecoder) -> CaptureInfo:
    decoder.read_orientation()  # Pillow decodes a PNG to find its EXIF; an error in the pixel data must propagate
    with suppress(*DECODING_ERRORS):
        return parse_capture_info(decoder.read_exif())
    return CaptureInfo()


def _parse_positive_number(value: Any) -> float | None:
    return float(value) if isinstance(value, Real) and 0 < float(value) < math.inf else None


def _parse_text(value: Any) -> str:
    return value.partition("\0")[0].strip() if isinstance(value, str) else ""


def _apply_digital_zoom(focal_length: float | None, tags: Mapping[int, Any]) -> float | None:
    """Some cameras include the digital zoom in the 35 mm tag. Applying it twice errs towards a longer lens."""
    digital_zoom = max(1.0, _parse_positive_number(tags.get(_Tag.DigitalZoomRatio)) or 1.0)
    return _parse_positive_number(focal_length * digital_zoom) if focal_length else None


def _derive_focal_length(tags: Mapping[int, Any]) -> float | None:
    """Return the 35 mm equivalent of FocalLength, for the sensor size that the focal-plane resolution implies."""
    focal_length, resolution, width, height = (
        _parse_positive_number(tags.get(tag))
        for tag in (_Tag.FocalLength, _Tag.FocalPlaneXResolution, _Tag.ExifImageWidth, _Tag.ExifImageHeight)
    )
    unit_millimeters = _MILLIMETERS_PER_UNIT.get(tags.get(_Tag.FocalPlaneResolutionUnit, _DEFAULT_RESOLUTION_UNIT))
    if not (focal_length and resolution and width and height and unit_millimeters):
        return None
    crop_factor = FULL_FRAME_DIAGONAL_MM / (math.hypot(width, height) / resolution * unit_millimeters)
    return focal_length * crop_factor if MIN_CROP_FACTOR <= crop_factor <= MAX_CROP_FACTOR else None


def _parse_capture_time(tags: Mapping[int, Any]) -> datetime | None:
    for time_tag, subsecond_tag in _TIME_TAGS:
        digits = re.fullmatch(r"[0-9]+", _parse_text(tags.get(subsecond_tag)))
        with suppress(ValueError, OverflowError):
            time = datetime.strptime(_parse_text(tags.get(time_tag)), "%Y:%m:%d %H:%M:%S")
            return time + timedelta(seconds=float(f"0.{digits[0]}") if digits else 0)
    return None
