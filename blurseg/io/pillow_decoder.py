"""Decodes what Pillow identifies. Samples of more than 8 bits, which Pillow truncates, go to the format's library."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import IO, Any

import cv2
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, PngImagePlugin

from blurseg.imaging.arrays import Array
from blurseg.io.metadata import IPTC_TAG, Cicp, ImageMetadata, apply_orientation, parse_orientation, serialize_exif
from blurseg.io.pixels import (
    BYTE_BITS,
    WORD_BITS,
    expand_to_full_range,
    normalize_channels,
    unpremultiply_alpha,
    validate_pixel_count,
    validate_pixels,
)

_JPEG_SCAN_MARKER, _JPEG_END_MARKER = b"\xff\xda", b"\xff\xd9"
_MIN_LARGE_JPEG_PIXELS = 1_000_000
"""From this size, decoding one file with imagecodecs saves the time of importing it."""
_PNG_SIGNATURE_BYTES, _PNG_CRC_BYTES = 8, 4
_PNG_COLOR_CHUNKS = (b"sRGB", b"mDCV", b"cLLI")
_PNG_EXIF_CHUNKS = frozenset({b"eXIf", b"tEXt", b"zTXt", b"iTXt"})
_PNG_EMBEDDED_BLOCK_KEYWORDS = ("Raw profile type", "XML:com.adobe.xmp")
_UNSPECIFIED_CODE_POINT = 2
_HDR_TRANSFERS = (16, 18)
"""The H.273 code points of PQ and HLG."""
_IPTC_RESOURCE_ID, _TIFF_UNDEFINED_TYPE = 0x0404, 7

pillow_heif.register_heif_opener()
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())

_uses_own_pixel_limit = ContextVar("uses_own_pixel_limit", default=False)
_check_pillow_pixel_limit = Image._decompression_bomb_check


def _check_pixel_limit(size: tuple[int, int], **options: Any) -> None:
    if _uses_own_pixel_limit.get():
        validate_pixel_count(*size)
    else:
        _check_pillow_pixel_limit(size, **options)


# Pillow warns from 89 megapixels and refuses 179. Its only setting, `MAX_IMAGE_PIXELS`, is process-wide and protects
# the host program, so the check is wrapped instead. It behaves as before outside `use_own_pixel_limit`.
Image._decompression_bomb_check = _check_pixel_limit


@contextmanager
def use_own_pixel_limit() -> Iterator[None]:
    """Make Pillow enforce `MAX_PIXELS` instead of its own limit, in the calling thread only."""
    token = _uses_own_pixel_limit.set(True)
    try:
        yield
    finally:
        _uses_own_pixel_limit.reset(token)


class PillowDecoder:
    """A PIL `image`, and the seekable `file` that it was opened from unless the caller supplied the image."""

    def __init__(self, image: Image.Image, file: IO[bytes] | None = None) -> None:
        validate_pixel_count(*image.size)
        self.image, self._file = image, file
        self._format = image.format if file else None
        self._white_level = self._read_white_level()

    def read_orientation(self) -> int:
        # Pillow decodes a whole PNG to look for EXIF after the pixel data, which is wasted if another library decodes.
        if self._format == "PNG" and self._white_level and not _PNG_EXIF_CHUNKS & self._png_chunks.keys():
            return 1
        return parse_orientation(self.image.getexif().get(ExifTags.Base.Orientation))

    def read_pixels(self) -> Array:
        """Upright gray, RGB or RGBA pixels as uint8, uint16 or float32 in [0, 1]."""
        if self._white_level:
            orientation = self.read_orientation()
            return apply_orientation(normalize_channels(self._decode_deep_pixels(self._white_level)), orientation)
        stored = self.read_stored_pixels()  # first, since Pillow's TIFF plugin applies and removes the orientation
        return apply_orientation(stored, self.read_orientation())

    def read_exif(self) -> bytes | None:
        exif = self.image.getexif()  # first, since it loads a PNG's trailing eXIf chunk into `info`
        return bytes(self.image.info["exif"]) if self.image.info.get("exif") else serialize_exif(exif)

    def read_metadata(self) -> ImageMetadata:
        """The metadata as stored. Call this before `read_pixels`, which closes a PIL image's TIFF file."""
        from blurseg.io.exiv2_metadata import read_xmp_and_iptc, wrap_in_tiff

        exif, info = self.read_exif(), self.image.info
        xmp, iptc = read_xmp_and_iptc(self._read_file()) if self._file else (None, None)
        # Exiv2 cannot open a PIL image, and rejects a whole JPEG if its EXIF block is malformed.
        if not iptc and (block := info.get("photoshop", {}).get(_IPTC_RESOURCE_ID)):
            _, iptc = read_xmp_and_iptc(wrap_in_tiff([(IPTC_TAG, _TIFF_UNDEFINED_TYPE, len(block), block, True)]))
        return ImageMetadata(
            exif=exif,
            xmp=info.get("xmp") or xmp,
            iptc=iptc,
            text=self._read_text(),
            dpi=info.get("dpi"),
            bit_depth=self._white_level.bit_length() if self._white_level else None,
            icc_profile=info.get("icc_profile"),
            cicp=self._read_cicp(),
            gamma=info.get("gamma"),
            chromaticity=info.get("chromaticity"),
            png_chunks={name: self._png_chunks[name] for name in _PNG_COLOR_CHUNKS if name in self._png_chunks},
        )

    def _read_file(self) -> bytes:
        assert self._file is not None
        self._file.seek(0)
        return self._file.read()

    @cached_property
    def _codec_info(self) -> dict[str, Any]:
        import imagecodecs

        return (imagecodecs.avif_info if self._format == "AVIF" else imagecodecs.jpeg2k_info)(self._read_file())

    @cached_property
    def _png_chunks(self) -> dict[bytes, bytes]:
        """The content of each chunk type except IDAT. Pillow discards the chunks that it does not know."""
        chunks: dict[bytes, bytes] = {}
        if self._format == "PNG" and self._file:
            file_size = self._file.seek(0, os.SEEK_END)
            stream, position = PngImagePlugin.ChunkStream(self._file), _PNG_SIGNATURE_BYTES
            while b"IEND" not in chunks and self._file.seek(position) < file_size:
                name, start, length = stream.read()
                if name != b"IDAT":
                    chunks[name] = self._file.read(min(length, file_size))
                position = start + length + _PNG_CRC_BYTES
        return chunks

    def _read_white_level(self) -> int | None:
        """The maximum sample value if it exceeds 255 and Pillow cannot return it; otherwise None."""
        image, bit_depth = self.image, BYTE_BITS
        match self._format:
            case "PNG" if image.tile and str(image.tile[0].args).endswith(";16B"):  # type: ignore[attr-defined]
                bit_depth = WORD_BITS
            case "HEIF":
                bit_depth = image.info["bit_depth"]
            case "AVIF" | "JPEG2000" if image.mode != "CMYK":
                bit_depth = self._codec_info["bitspersample"]
            case "PPM" if image.mode == "RGB" and image.tile[0].codec_name != "raw":  # type: ignore[attr-defined]
                white_level: int = image.tile[0].args[-1]  # type: ignore[attr-defined]
                return white_level if white_level.bit_length() > BYTE_BITS else None
        return 2**bit_depth - 1 if bit_depth > BYTE_BITS else None

    def read_stored_pixels(self) -> Array:
        """The pixels without the EXIF orientation, for a format whose samples Pillow does not truncate."""
        image = self.image
        if (
            self._format in ("JPEG", "MPO")
            and image.mode == "RGB"
            and image.width * image.height >= _MIN_LARGE_JPEG_PIXELS
        ):
            import imagecodecs

            encoded = self._read_file()
            # The same libjpeg-turbo gives the same pixels in half the time without Pillow's buffers and padding.
            # Only Pillow reports a truncated file, whose last scan has no end marker.
            if encoded.find(_JPEG_SCAN_MARKER, max(0, encoded.rfind(_JPEG_END_MARKER))) < 0:
                return imagecodecs.jpeg8_decode(encoded, outcolorspace="RGB")
        image.load()
        if image.mode.startswith("I"):  # 16-bit gray, which `convert` would clip to 255
            return np.clip(np.asarray(image), 0, 65535).astype(np.uint16)
        if image.mode == "F":
            return validate_pixels(np.asarray(image))
        mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("L", "1") else "RGB"
        return np.asarray(image if image.mode == mode else image.convert(mode))

    def _decode_deep_pixels(self, white_level: int) -> Array:
        """uint16 samples with straight alpha, in the orientation that Pillow would return."""
        import imagecodecs

        encoded, is_premultiplied = self._read_file(), False
        match self._format:
            case "PNG":
                samples = imagecodecs.png_decode(encoded)
            case "AVIF":
                samples = imagecodecs.avif_decode(encoded, index=0)
            case "JPEG2000":
                samples = imagecodecs.jpeg2k_decode(encoded, planar=False)
                if samples.dtype.kind == "i":
                    samples = samples.astype(np.int64) + (white_level + 1) // 2
            case "HEIF":
                heif_file = pillow_heif.open_heif(encoded, convert_hdr_to_8bit=False, hdr_to_16bit=False)
                samples, is_premultiplied = np.array(heif_file), heif_file.premultiplied_alpha
            case _:
                samples = cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH)
                if samples is None:
                    raise EOFError("the pixel data are incomplete")
        pixels = expand_to_full_range(samples, white_level)
        if is_premultiplied:
            pixels[..., :-1] = unpremultiply_alpha(pixels[..., :-1], pixels[..., -1:])
        return pixels

    def _read_text(self) -> dict[str, str]:
        if isinstance(self.image, PngImagePlugin.PngImageFile):
            return {
                key: text for key, text in self.image.text.items() if not key.startswith(_PNG_EMBEDDED_BLOCK_KEYWORDS)
            }
        comment = self.image.info.get("comment")
        return {"Comment": comment.decode(errors="replace").strip("\0")} if isinstance(comment, bytes) else {}

    def _read_cicp(self) -> Cicp | None:
        if chunk := self._png_chunks.get(b"cICP"):
            return Cicp(chunk[0], chunk[1], bool(chunk[-1]))
        if self._format == "AVIF":
            primaries, transfer = self._codec_info["primaries"], self._codec_info["transfer"]
        elif nclx := self.image.info.get("nclx_profile"):
            primaries, transfer = nclx["color_primaries"], nclx["transfer_characteristics"]
        else:
            return None
        # An ICC profile overrides nclx, whereas cICP would override the profile in a PNG.
        if self.image.info.get("icc_profile") and transfer not in _HDR_TRANSFERS:
            return None
        srgb = Cicp()
        cicp = Cicp(
            srgb.primaries if primaries == _UNSPECIFIED_CODE_POINT else int(primaries),
            srgb.transfer if transfer == _UNSPECIFIED_CODE_POINT else int(transfer),
        )
        return None if cicp == srgb else cicp
