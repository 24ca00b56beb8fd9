"""Reads and embeds XMP, IPTC and the EXIF of TIFF and raw files with Exiv2. Imported on demand.

IPTC datasets travel in an EXV file, Exiv2's metadata container. Their character set is often undeclared, so they are
never converted to Python strings.
"""

import io
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import exiv2
from PIL import ExifTags, Image

from blurseg.errors import InputError
from blurseg.io.metadata import TIFF_STORAGE_TAGS

_Tag = ExifTags.Base
_RAW_IFD0_TAGS = frozenset(
    {_Tag.Make, _Tag.Model, _Tag.Orientation, _Tag.Software, _Tag.DateTime, _Tag.Artist, _Tag.Copyright}
    | {_Tag.ImageDescription, _Tag.Rating, _Tag.RatingPercent}
    | {_Tag.ExposureTime, _Tag.FNumber, _Tag.ISOSpeedRatings, _Tag.FocalLength, _Tag.DateTimeOriginal}  # TIFF/EP
)
"""The tags of a raw file's first directory that describe the photo. The others describe the sensor data."""
_RAW_ONLY_EXIF_TAGS = frozenset({_Tag.MakerNote, _Tag.CFAPattern, _Tag.ColorSpace, ExifTags.IFD.Interop})
"""A maker note may exceed the size of an EXIF block, and the color space is that of the camera's own JPEG."""

_LOCK = threading.Lock()
logging.getLogger("exiv2").addHandler(logging.NullHandler())


def read_xmp_and_iptc(encoded: bytes) -> tuple[bytes | None, bytes | None]:
    """The XMP packet and the IPTC container of an `encoded` image. A file that Exiv2 cannot parse has neither."""
    with suppress(InputError), lock_exiv2():
        image, iptc = _open_image(encoded), None
        if not image.iptcData().empty():
            container = exiv2.ImageFactory.create(exiv2.ImageType.exv)
            container.setIptcData(image.iptcData())
            iptc = _write_image(container)
        return image.xmpPacket().encode(errors="surrogateescape") or None, iptc
    return None, None


def read_raw_exif(encoded: bytes) -> bytes | None:
    """An EXIF block with the tags of an `encoded` raw file that hold for a developed image. None if it has none."""
    with suppress(InputError), lock_exiv2():
        source, container = _open_image(encoded), exiv2.ImageFactory.create(exiv2.ImageType.jpeg)
        tags = container.exifData()
        for datum in source.exifData():
            group, tag = datum.groupName(), datum.tag()
            is_photo_tag = group == "Photo" and tag not in _RAW_ONLY_EXIF_TAGS
            if is_photo_tag or group == "GPSInfo" or (group == "Image" and tag in _RAW_IFD0_TAGS):
                tags.add(datum)
        with Image.open(io.BytesIO(_write_image(container))) as image:
            return image.info.get("exif")
    return None


def wrap_in_tiff(tags: list[Any], byte_order: str = "<") -> bytes:
    """A one-pixel TIFF with `tags` (tifffile extratags), for a BigTIFF or a PIL image, which Exiv2 cannot open."""
    import tifffile

    buffer = io.BytesIO()
    tifffile.imwrite(buffer, shape=(1, 1), dtype="uint8", extratags=tags, byteorder="<" if byte_order == "<" else ">")
    return buffer.getvalue()


def get_jpeg_segments(iptc: bytes | None) -> bytes:
    """The APP13 segments in an IPTC container: EXV is a JPEG stream with another signature and no pixel data."""
    return (iptc or b"").removeprefix(b"\xff\x01Exiv2").removesuffix(b"\xff\xd9")


def embed_metadata(encoded: bytes, iptc: bytes | None, exif: bytes | None = None) -> bytes:
    """Add `iptc` and the tags of `exif` to an `encoded` PNG or TIFF. The pixel data are not recompressed."""
    if not iptc and not exif:
        return encoded
    with lock_exiv2():
        image = _open_image(encoded)
        image.writeXmpFromPacket(True)
        if iptc:
            image.setIptcData(_open_image(iptc).iptcData())
        if exif:
            with suppress(exiv2.Exiv2Error):  # an unparsable block has no tags to copy
                _copy_exif_tags(_open_image(exif), image.exifData())
        return _write_image(image)


def merge_iptc_into_xmp(xmp: bytes | None, iptc: bytes | None) -> bytes | None:
    """Add the XMP equivalents of `iptc` to `xmp`, for formats without an IPTC block. Existing properties are kept."""
    if not iptc:
        return xmp
    with lock_exiv2():
        sidecar = exiv2.ImageFactory.create(exiv2.ImageType.xmp)
        if xmp:
            with suppress(exiv2.Exiv2Error):  # an unparsable packet has no properties to keep
                sidecar.setXmpPacket(xmp.decode(errors="replace"))
        sidecar.writeXmpFromPacket(False)
        sidecar.setIptcData(_open_image(iptc).iptcData())
        return _write_image(sidecar)


@contextmanager
def lock_exiv2() -> Iterator[None]:
    """Serialize access to Exiv2, whose XMP toolkit is not thread-safe, and raise its errors as `InputError`."""
    try:
        with _LOCK:
            yield
    except exiv2.Exiv2Error as error:
        raise InputError(f"invalid metadata: {error.message}") from error


def _open_image(encoded: bytes) -> exiv2.Image:
    image = exiv2.ImageFactory.open(encoded)
    image.readMetadata()
    return image


def _write_image(image: exiv2.Image) -> bytes:
    image.writeMetadata()
    return bytes(image.data())


def _copy_exif_tags(source: exiv2.Image, target: exiv2.ExifData) -> None:
    existing_keys = {datum.key() for datum in target}
    for datum in source.exifData():
        is_storage_tag = datum.groupName() == "Image" and datum.tag() in TIFF_STORAGE_TAGS
        if not is_storage_tag and datum.key() not in existing_keys:
            target.add(datum)
