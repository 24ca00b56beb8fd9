"""Decodes the first page of a TIFF with tifffile. Imported on demand, to keep tifffile out of the start-up time."""

import logging
import math
from contextlib import suppress
from typing import IO

import numpy as np
import tifffile
from PIL import ExifTags, Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from blurseg.errors import InputError
from blurseg.imaging.arrays import Array
from blurseg.io.metadata import (
    IPTC_TAG,
    PHOTOSHOP_TAG,
    XMP_TAG,
    ImageMetadata,
    apply_orientation,
    parse_orientation,
    serialize_exif,
)
from blurseg.io.pillow_decoder import PillowDecoder
from blurseg.io.pixels import (
    BYTE_BITS,
    MAX_PIXELS,
    WORD_BITS,
    build_float_range_error,
    cast_samples,
    expand_to_full_range,
    get_white_level,
    normalize_channels,
    unpremultiply_alpha,
    validate_pixel_count,
)

MAX_SAMPLE_COUNT = 8 * MAX_PIXELS
"""Bounds the memory for a page with many extra channels or a third dimension."""
_COLOR_SAMPLE_COUNTS = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
_INCHES_PER_UNIT = {RESUNIT.INCH: 1.0, RESUNIT.CENTIMETER: 1 / 2.54}

logging.getLogger("tifffile").addHandler(logging.NullHandler())


def is_raw_tiff(file: IO[bytes]) -> bool:
    """Whether the TIFF in `file` has sensor data, or starts with a camera's preview. `file` is rewound."""
    with tifffile.TiffFile(file) as tiff:
        if not tiff.pages:
            raise EOFError("it is truncated before its first image directory")
        first_page = tiff.pages.first
        is_raw = (first_page.is_reduced and "Make" in first_page.tags) or any(
            page.keyframe.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
            for page in (first_page, *(first_page.pages or ()))
        )
    file.seek(0)
    return is_raw


def find_data_end(file: IO[bytes]) -> int:
    """The offset in bytes at which the last strip or tile of any page or sub-page ends, as far as tifffile parses."""
    data_end = 0
    with suppress(ValueError, LookupError, TypeError), tifffile.TiffFile(file) as tiff:  # raw formats deviate from TIFF
        for parent in tiff.pages:
            for page in (parent, *(parent.aspage().pages or ())):
                data_end = max([data_end, *map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))])
    return data_end


class TiffDecoder:
    """The first page of the TIFF in a seekable `file`, unless it is a reduced preview."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._tiff = file, tifffile.TiffFile(file)
        self._page = page = self._tiff.pages.first
        if page.is_reduced:
            raise InputError("its first image is a reduced preview; export the full image as JPEG or TIFF first")
        validate_pixel_count(page.imagewidth, page.imagelength)
        if page.size > MAX_SAMPLE_COUNT:
            raise InputError(f"a page of shape {page.shape} exceeds the limit of {MAX_SAMPLE_COUNT} samples")

    def read_orientation(self) -> int:
        return parse_orientation(self._page.tags.valueof(ExifTags.Base.Orientation))

    def read_pixels(self) -> Array:
        """Upright gray, RGB or RGBA pixels with straight alpha, as uint8, uint16 or float32 in [0, 1]."""
        page = self._page
        photometric = PHOTOMETRIC(page.photometric)
        if photometric not in _COLOR_SAMPLE_COUNTS:  # tifffile does not convert YCbCr or CIELAB to RGB; libtiff does
            with Image.open(self._file) as image:
                return PillowDecoder(image).read_pixels()

        samples, color_count = self._read_samples(), _COLOR_SAMPLE_COUNTS[photometric]
        if photometric == PHOTOMETRIC.PALETTE:
            color, extra = self._look_up_palette(samples[..., 0]), self._scale_samples(samples[..., 1:])
        else:
            color, extra = np.split(self._scale_samples(samples), [color_count], axis=2)
        alpha, is_premultiplied = self._select_alpha(extra)
        if alpha is not None and is_premultiplied:
            color = unpremultiply_alpha(color, alpha)
        if photometric == PHOTOMETRIC.MINISWHITE:
            color = get_white_level(color) - color
        elif photometric == PHOTOMETRIC.SEPARATED:
            color = _convert_cmyk_to_rgb(color)
        pixels = color if alpha is None else np.dstack([color, alpha])
        return apply_orientation(normalize_channels(pixels), self.read_orientation())

    def read_exif(self) -> bytes | None:
        page, exif = self._page, Image.Exif()
        exif.bigtiff, exif.endian = self._tiff.is_bigtiff, self._tiff.byteorder
        exif.load_from_fp(self._file, page.offset)
        if page.is_shaped or page.is_imagej or page.is_ome:  # the description then specifies the array layout
            exif.pop(ExifTags.Base.ImageDescription, None)
        return serialize_exif(exif)

    def read_metadata(self) -> ImageMetadata:
        from blurseg.io.exiv2_metadata import read_xmp_and_iptc, wrap_in_tiff

        page = self._page
        blocks = [page.tags[code].astuple() for code in (XMP_TAG, IPTC_TAG, PHOTOSHOP_TAG) if code in page.tags]
        xmp, iptc = read_xmp_and_iptc(wrap_in_tiff(blocks, self._tiff.byteorder))
        inches = _INCHES_PER_UNIT.get(RESUNIT(page.resolutionunit)) if "XResolution" in page.tags else None
        return ImageMetadata(
            exif=self.read_exif(),
            xmp=xmp,
            iptc=iptc,
            dpi=(page.resolution[0] / inches, page.resolution[1] / inches) if inches else None,
            bit_depth=self._bit_depth if BYTE_BITS < self._bit_depth <= WORD_BITS else None,
            icc_profile=page.iccprofile,
        )

    @property
    def _bit_depth(self) -> int:
        """tifffile expands samples of unequal depths, such as RGB565, to 8 bits."""
        return self._page.bitspersample if isinstance(self._page.bitspersample, int) else BYTE_BITS

    def _read_samples(self) -> Array:
        """The stored samples as (H, W, S), for either planar configuration."""
        page, file_size = self._page, self._tiff.filehandle.size
        segment_ends = [offset + size for offset, size in zip(page.dataoffsets, page.databytecounts, strict=False)]
        # tifffile fills a missing strip or tile with zeros.
        if not page.size or len(segment_ends) < math.prod(page.chunked) or max(segment_ends) > file_size:
            raise EOFError("the pixel data are incomplete")
        planes = page.asarray(squeeze=False)[:, 0]  # (separate samples, H, W, contiguous samples)
        return np.moveaxis(planes, 0, 2).reshape(page.imagelength, page.imagewidth, -1)

    def _scale_samples(self, samples: Array) -> Array:
        """Convert `samples` to the full range of uint8 or uint16, or to float32 in [0, 1]."""
        if samples.dtype.kind == "f":
            # Editors leave highlights and out-of-gamut colors outside [0, 1]. A median above 1 means another scale.
            if not np.isfinite(samples).all() or np.count_nonzero(samples > 1) > samples.size / 2:
                raise build_float_range_error(samples)
            return np.clip(samples, 0, 1).astype(np.float32, copy=False)
        if samples.dtype.kind == "c" or (samples.dtype.kind == "i" and samples.min(initial=0) < 0):
            raise InputError(f"negative or complex {samples.dtype} samples are not intensities")
        bit_depth = self._bit_depth
        if bit_depth > WORD_BITS and int(samples.max(initial=0)).bit_length() <= WORD_BITS:
            bit_depth = WORD_BITS  # Pillow stores 16-bit gray in 32-bit integers
        return expand_to_full_range(samples, 2**bit_depth - 1)

    def _look_up_palette(self, indices: Array) -> Array:
        if (colormap := self._page.colormap) is None:
            raise ValueError("the ColorMap tag is missing")
        if int(colormap.max()).bit_length() <= BYTE_BITS:  # written with 8-bit entries, against the specification
            colormap = colormap * 257
        palette = colormap.T if self._bit_depth > BYTE_BITS else (colormap.T >> BYTE_BITS).astype(np.uint8)
        return np.take(palette, indices, axis=0)

    def _select_alpha(self, extra: Array) -> tuple[Array | None, bool]:
        """The (H, W, 1) alpha among the `extra` samples, if any, and whether the colors are premultiplied by it."""
        kinds = self._page.extrasamples
        if not kinds and extra.shape[2] == 1:  # OpenCV writes RGBA without the ExtraSamples tag
            return extra, False
        for index, kind in enumerate(kinds[: extra.shape[2]]):
            if kind in (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA):
                return extra[..., index : index + 1], kind == EXTRASAMPLE.ASSOCALPHA
        return None, False


def _convert_cmyk_to_rgb(cmyk: Array) -> Array:
    """Pillow's profile-free conversion, at the precision of the (H, W, 4) input."""
    white_level = get_white_level(cmyk)
    transmittance = white_level - cmyk
    black_factor = transmittance[..., 3:].astype(np.float32) / white_level
    return cast_samples(transmittance[..., :3] * black_factor, cmyk.dtype)
