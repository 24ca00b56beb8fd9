"""The metadata that a faithful copy of an image keeps, and EXIF orientation."""

import os
import struct
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image

from blurseg.imaging.arrays import Array

EXIF_PREFIX = b"Exif\0\0"
XMP_TAG, IPTC_TAG, PHOTOSHOP_TAG, ICC_TAG, PHOTOSHOP_LAYERS_TAG = 700, 33723, 34377, 34675, 37724
TIFF_STORAGE_TAGS = frozenset(
    {*range(254, 260), 262, 263, 266, 273, *range(277, 282), 284, *range(288, 294), 297, 317, 320, *range(322, 326)}
    | {330, *range(332, 335), *range(338, 342), 347, *range(512, 533), 32997, 32998}
    | {XMP_TAG, IPTC_TAG, PHOTOSHOP_TAG, ICC_TAG, PHOTOSHOP_LAYERS_TAG}
)
"""Tags that describe a TIFF's pixel layout or hold other metadata blocks. They are invalid in another file's EXIF."""

_IFD_ENTRY_BYTES = 12
_AXIS_STEPS = {1: (1, 1), 2: (1, -1), 3: (-1, -1), 4: (-1, 1), 5: (1, 1), 6: (1, -1), 7: (-1, -1), 8: (-1, 1)}
_FLIP_CODES = {(-1, 1): 0, (1, -1): 1, (-1, -1): -1}
_TRANSPOSED_ORIENTATIONS = range(5, 9)
_INVERSE_ORIENTATIONS = {6: 8, 8: 6}


class Cicp(NamedTuple):
    """The ITU-T H.273 code points of decoded RGB samples: PNG's cICP chunk, or the nclx box of HEIF and AVIF."""

    primaries: int = 1
    transfer: int = 13
    full_range: bool = True

    @property
    def is_srgb(self) -> bool:
        """Whether viewers display it as sRGB, as they do for the transfer curves of BT.709 (1) and BT.601 (6)."""
        return self.primaries == 1 and self.transfer in (1, 6, 13) and self.full_range


class SourceFile(NamedTuple):
    """The file that an image was read from, and its status at that time. An open file may have no `path`."""

    path: Path | None
    status: os.stat_result

    def is_same_file(self, other: os.stat_result) -> bool:
        """Whether `other` is the status of this file, even after a rename, or of the file now at its path."""
        # The modification time rules out a new file that reuses the inode of a deleted source.
        if os.path.samestat(self.status, other) and self.status.st_mtime_ns == other.st_mtime_ns:
            return True
        return self.path is not None and self.path.exists() and os.path.samestat(self.path.stat(), other)


@dataclass(frozen=True, kw_only=True)
class ImageMetadata:
    """Metadata of upright pixels, independent of any file format.

    Attributes:
        exif: A TIFF structure without the `Exif` prefix.
        xmp: An XMP packet.
        iptc: IPTC datasets in an EXV container; see `exiv2_metadata`.
        text: PNG text chunks by keyword. A JPEG's comment is under "Comment".
        dpi: Horizontal and vertical pixels per inch.
        bit_depth: Bits per sample in the source, if more than 8. The pixels span their dtype's range regardless.
        gamma: The encoding exponent of PNG's gAMA chunk, such as 0.45455.
        chromaticity: CIE x and y of white, red, green and blue, from PNG's cHRM chunk.
        png_chunks: Other color chunks of a PNG by type, copied verbatim.
    """

    exif: bytes | None = None
    xmp: bytes | None = None
    iptc: bytes | None = None
    text: Mapping[str, str] = field(default_factory=dict)
    dpi: tuple[float, float] | None = None
    bit_depth: int | None = None
    icc_profile: bytes | None = None
    cicp: Cicp | None = None
    gamma: float | None = None
    chromaticity: tuple[float, ...] | None = None
    png_chunks: Mapping[bytes, bytes] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class ImageWithMetadata:
    """Upright `pixels`: (H, W) gray, (H, W, 3) RGB or (H, W, 4) RGBA; uint8, uint16 or floating point in [0, 1]."""

    pixels: Array
    metadata: ImageMetadata = field(default_factory=ImageMetadata)
    source_file: SourceFile | None = None


def is_gray_profile(icc_profile: bytes | None) -> bool:
    return icc_profile is not None and icc_profile[16:20] == b"GRAY"


def serialize_exif(exif: Image.Exif) -> bytes | None:
    """Encode `exif` without `TIFF_STORAGE_TAGS`. Return None if no other tag remains."""
    portable = Image.Exif()
    for tag in exif.keys() - TIFF_STORAGE_TAGS:
        portable[tag] = exif.get_ifd(tag) if tag in (ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo) else exif[tag]
    if ExifTags.IFD.Interop in portable.get(ExifTags.IFD.Exif, ()):
        portable[ExifTags.IFD.Exif] = portable[ExifTags.IFD.Exif] | {
            ExifTags.IFD.Interop: exif.get_ifd(ExifTags.IFD.Interop)
        }
    return portable.tobytes() if portable else None


def unlink_exif_thumbnail(exif: bytes) -> bytes:
    """Zero the offset of IFD1, whose thumbnail shows the source's pixels in their stored orientation.

    No other byte moves, because maker notes hold absolute offsets. A truncated IFD0 has no such offset.
    """
    patched, byte_order = bytearray(exif), "<" if exif.startswith(b"II") else ">"
    with suppress(struct.error):
        (ifd_offset,) = struct.unpack_from(f"{byte_order}I", exif, 4)
        (entry_count,) = struct.unpack_from(f"{byte_order}H", exif, ifd_offset)
        struct.pack_into("I", patched, ifd_offset + 2 + _IFD_ENTRY_BYTES * entry_count, 0)
    return bytes(patched)


def parse_orientation(tag_value: Any) -> int:
    """The EXIF orientation from 1 to 8, or 1 if `tag_value` is missing or invalid."""
    return int(tag_value) if tag_value in range(1, 9) else 1


def apply_orientation(stored: Array, orientation: int) -> Array:
    """`stored` pixels as they are displayed under the EXIF `orientation`, from 1 to 8. The result may be a view."""
    row_step, column_step = steps = _AXIS_STEPS[orientation]
    is_transposed = orientation in _TRANSPOSED_ORIENTATIONS
    if stored.dtype != np.uint8 or stored.shape[2:] == (1,):
        return (stored.swapaxes(0, 1) if is_transposed else stored)[::row_step, ::column_step]
    # OpenCV is several times faster than a contiguous copy of the view.
    upright = cv2.transpose(stored) if is_transposed else stored
    return cv2.flip(upright, _FLIP_CODES[steps], upright if is_transposed else None) if -1 in steps else upright


def undo_orientation(upright: Array, orientation: int) -> Array:
    """The inverse of `apply_orientation`."""
    return apply_orientation(upright, _INVERSE_ORIENTATIONS.get(orientation, orientation))
