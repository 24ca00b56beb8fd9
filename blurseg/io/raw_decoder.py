"""Decodes camera raw files with LibRaw. Imported on demand, to keep rawpy out of the start-up time."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

import numpy as np
import rawpy
from PIL import Image

from blurseg.errors import InputError
from blurseg.imaging.arrays import Array, Shape, get_shape
from blurseg.io.metadata import ImageMetadata, apply_orientation
from blurseg.io.pillow_decoder import PillowDecoder
from blurseg.io.pixels import BYTE_BITS, MAX_PIXELS, WORD_BITS, to_rgb_image, validate_pixel_count
from blurseg.io.raw_files import CR3_SIGNATURE, TIFF_SIGNATURES

FULL_SIZE_TOLERANCE = 0.05
"""The fraction by which each side of a full-size preview may differ from the sensor's, which has a border."""
_ORIENTATIONS_BY_FLIP = (1, 2, 4, 3, 5, 8, 6, 7)
"""The EXIF orientation for each value of LibRaw's `flip`."""
_SRGB_GAMMA = (2.4, 12.92)
_BOX_HEADER = struct.Struct(">I4xQ")
"""An ISO base media box: its size, its type, and the 64-bit size that applies if the first is 1."""


class RawDecoder:
    """The camera raw file in `file`.

    The pixels are the embedded preview if it is full size, and otherwise the sensor data developed to 8-bit sRGB. With
    `full_precision` they are always developed, to 16 bits. All three have the same shape.
    """

    def __init__(self, file: IO[bytes], full_precision: bool = False) -> None:
        file.seek(0)
        self._encoded, self._full_precision = file.read(), full_precision
        with self._open_raw() as raw:  # parses only the header
            self._sizes = raw.sizes
        validate_pixel_count(self._sizes.width, self._sizes.height)

    def read_orientation(self) -> int:
        return _ORIENTATIONS_BY_FLIP[self._sizes.flip % len(_ORIENTATIONS_BY_FLIP)]

    def read_pixels(self) -> Array:
        """Upright (H, W, 3) RGB, or (H, W) gray from a monochrome sensor; uint16 with `full_precision`, else uint8."""
        if _is_truncated(self._encoded):  # the preview precedes the sensor data, so it would still decode
            raise InputError("damaged camera raw file: it is truncated")
        preview = self._open_full_size_preview()
        pixels = None
        if preview and not self._full_precision:
            with suppress(OSError):  # the sensor data may be intact although the preview is damaged
                pixels = to_rgb_image(preview.read_stored_pixels())
        if pixels is None:
            preview_shape = (preview.image.height, preview.image.width) if preview else None
            pixels = self._crop_border(self._develop_pixels(), preview_shape)
        return apply_orientation(pixels, self.read_orientation())

    def read_exif(self) -> bytes | None:
        from blurseg.io.exiv2_metadata import read_raw_exif

        return read_raw_exif(self._encoded)

    def read_metadata(self) -> ImageMetadata:
        from blurseg.io.exiv2_metadata import read_xmp_and_iptc

        xmp, iptc = read_xmp_and_iptc(self._encoded)
        bit_depth = WORD_BITS if self._full_precision else None
        return ImageMetadata(exif=self.read_exif(), xmp=xmp, iptc=iptc, bit_depth=bit_depth)

    @contextmanager
    def _open_raw(self) -> Iterator[rawpy.RawPy]:
        """A new LibRaw instance, since a failed call closes one. Its errors are raised as `InputError`."""
        try:
            with rawpy.imread(io.BytesIO(self._encoded)) as raw:
                yield raw
        except rawpy.LibRawUnsufficientMemoryError as error:
            raise MemoryError from error
        except rawpy.LibRawTooBigError as error:
            raise InputError(f"the camera raw file exceeds the limit of {MAX_PIXELS // 10**6} megapixels") from error
        except (rawpy.LibRawFileUnsupportedError, rawpy.LibRawNotImplementedError) as error:
            version = ".".join(map(str, rawpy.libraw_version))
            raise InputError(f"a camera raw file that LibRaw {version} does not support, or a damaged one") from error
        except rawpy.LibRawError as error:
            raise InputError("damaged camera raw file: its data are incomplete or corrupt") from error

    def _open_full_size_preview(self) -> PillowDecoder | None:
        """The largest preview in the sensor's orientation, not yet decoded. None if it is reduced or unreadable."""
        try:
            with self._open_raw() as raw:
                data = raw.extract_thumb().data
            if isinstance(data, bytes):
                preview = PillowDecoder(Image.open(file := io.BytesIO(data)), file)
            else:
                preview = PillowDecoder(Image.fromarray(data))
        except InputError, OSError, TypeError, NotImplementedError:
            return None
        sizes = self._sizes
        for width, height in ((sizes.width, sizes.height), (sizes.crop_width, sizes.crop_height)):
            if np.allclose(preview.image.size, (width, height), rtol=FULL_SIZE_TOLERANCE):
                return preview
        return None

    def _develop_pixels(self) -> Array:
        """sRGB in the sensor's orientation, with the camera's white balance, neither brightened nor sharpened."""
        with self._open_raw() as raw:
            pixels = raw.postprocess(
                demosaic_algorithm=rawpy.DemosaicAlgorithm.AHD if self._full_precision else rawpy.DemosaicAlgorithm.PPG,
                use_camera_wb=True,
                no_auto_bright=True,  # it would clip highlights, and amplify the noise of a black frame
                gamma=_SRGB_GAMMA,
                output_bps=WORD_BITS if self._full_precision else BYTE_BITS,
                user_flip=0,
            )
        return pixels[..., 0] if pixels.shape[2] == 1 else pixels

    def _crop_border(self, pixels: Array, preview_shape: Shape | None) -> Array:
        """Crop developed `pixels` to `preview_shape`, or else to the frame that the file declares."""
        sizes, shape = self._sizes, np.array(get_shape(pixels))
        if get_shape(pixels) != (sizes.height, sizes.width):  # LibRaw resampled non-square or diagonal pixels
            return pixels
        frame_shape = np.array([sizes.crop_height, sizes.crop_width])
        frame_origin = np.array([sizes.crop_top_margin - sizes.top_margin, sizes.crop_left_margin - sizes.left_margin])
        if not frame_shape.all():
            frame_shape, frame_origin = shape, np.zeros(2, int)
        height, width = target_shape = np.minimum(preview_shape or frame_shape, shape)
        top, left = np.clip(frame_origin + (frame_shape - target_shape) // 2, 0, shape - target_shape)
        return pixels[top : top + height, left : left + width]


def _is_truncated(encoded: bytes) -> bool:
    """Whether a TIFF-based or CR3 file declares data beyond its end. LibRaw detects that only when it develops."""
    if encoded.startswith(TIFF_SIGNATURES):
        from blurseg.io.tiff_decoder import find_data_end

        return find_data_end(io.BytesIO(encoded)) > len(encoded)
    position = 0
    while encoded.startswith(CR3_SIGNATURE, 4) and position + _BOX_HEADER.size <= len(encoded):
        size, extended_size = _BOX_HEADER.unpack_from(encoded, position)
        position += (extended_size if size == 1 else size) or len(encoded) - position  # 0 extends to the end
    return position > len(encoded)
