"""Reads paths, bytes, open files, PIL images and arrays. Every command decodes through one `ImageDecoder`."""

import io
import os
import stat
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, Protocol

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError

from blurseg.errors import InputError
from blurseg.imaging.arrays import Array, Mask, RGBImage
from blurseg.io.files import PathLike
from blurseg.io.metadata import (
    EXIF_PREFIX,
    ImageMetadata,
    ImageWithMetadata,
    SourceFile,
    is_gray_profile,
    unlink_exif_thumbnail,
)
from blurseg.io.pillow_decoder import PillowDecoder, use_own_pixel_limit
from blurseg.io.pixels import GRAY_CHANNELS, get_channel_count, to_rgb_image, validate_pixels
from blurseg.io.raw_files import TIFF_SIGNATURES, has_raw_signature

type EncodedImage = PathLike | bytes | bytearray | memoryview | IO[bytes]
type ImageLike = EncodedImage | Image.Image | Array

MIN_SIDE_PIXELS, MAX_ASPECT_RATIO = 16, 100
MASK_THRESHOLD = 127
MAX_DPI = 1e6
IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg"}
    | {".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"}
)
"""Lower-case suffixes that a directory scan selects. A file given by name is identified by its content."""
RAW_SUFFIXES = frozenset(
    {".3fr", ".ari", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".fff", ".gpr", ".iiq", ".k25", ".kdc"}
    | {".mef", ".mos", ".mrw", ".nef", ".nrw", ".orf", ".ori", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srf"}
    | {".srw", ".x3f"}
)
"""Lower-case suffixes of camera raw files, which a directory scan also selects."""

_HEADER_BYTES = 16
DECODING_ERRORS = (
    *(OSError, EOFError, SyntaxError, ValueError, RuntimeError, struct.error),
    *(LookupError, TypeError, ArithmeticError, AssertionError),  # raised for inconsistent headers
)


class ImageDecoder(Protocol):
    """An opened image whose pixels are not decoded yet."""

    def read_orientation(self) -> int:
        """The EXIF orientation, from 1 to 8, that `read_pixels` applies."""

    def read_pixels(self) -> Array:
        """Upright (H, W) gray, (H, W, 3) RGB or (H, W, 4) RGBA, as uint8, uint16 or float32 in [0, 1]."""

    def read_exif(self) -> bytes | None:
        """The EXIF block as stored."""

    def read_metadata(self) -> ImageMetadata:
        """The metadata as stored, with the original orientation tag."""


class _HeaderImage(Image.Image):
    """A PIL image without pixels that has the EXIF of a TIFF or a raw file, which Pillow may not support."""

    def __init__(self, decoder: ImageDecoder) -> None:
        super().__init__()
        self.decoder = decoder
        with suppress(*DECODING_ERRORS):  # malformed EXIF does not affect the pixels
            self.info["exif"] = decoder.read_exif()


def read_image(source: ImageLike) -> RGBImage:
    """Return the photo as upright (H, W, 3) uint8 RGB, with transparency composited over white.

    Args:
        source: A path; the bytes of a file; an open binary file, which is read from its start and left open; a PIL
            image; or a gray, RGB or RGBA array that is uint8, uint16 or floating point in [0, 1].
    """
    if isinstance(source, np.ndarray):
        return to_rgb_image(validate_pixels(source))
    with open_decoder(source) as decoder:
        return to_rgb_image(decoder.read_pixels())


def read_image_with_metadata(source: ImageLike) -> ImageWithMetadata:
    """Return the upright photo with its channels, its sample type and its metadata.

    `source` is as for `read_image`. A camera raw file is developed at 16 bits.
    """
    if isinstance(source, np.ndarray):
        return ImageWithMetadata(validate_pixels(source).astype(source.dtype.newbyteorder("="), copy=False))
    with open_decoder(source, full_precision=True) as decoder:
        metadata, pixels = decoder.read_metadata(), np.ascontiguousarray(decoder.read_pixels())
        return ImageWithMetadata(pixels, _adapt_metadata(metadata, pixels), _get_source_file(source))


def read_mask(source: ImageLike) -> Mask:
    """Return (H, W) booleans that are true where the image is brighter than mid-gray."""
    return read_image(source).mean(-1) > MASK_THRESHOLD


@contextmanager
def open_decoder(source: EncodedImage | Image.Image, full_precision: bool = False) -> Iterator[ImageDecoder]:
    """Open `source` without decoding it. A decoding error in the block becomes an `InputError` that names the file.

    With `full_precision`, a camera raw file is developed at 16 bits even if it has a full-size preview.
    """
    name = _get_file_name(source)
    prefix = f"{name}: " if name else ""
    try:
        with use_own_pixel_limit(), ExitStack() as stack:
            yield _create_decoder(source, stack, full_precision)
    except InputError as error:
        raise InputError(f"{prefix}{error}") from error
    except UnidentifiedImageError as error:
        raise InputError(f"{prefix}not an image in a known format, or a damaged one") from error
    except DECODING_ERRORS as error:
        cause = getattr(error, "strerror", None) or f"damaged image: {' '.join(str(error).split()) or 'no pixel data'}"
        raise InputError(f"{prefix}{cause}") from error


@contextmanager
def open_image(source: EncodedImage | Image.Image) -> Iterator[Image.Image]:
    """Open `source` as an undecoded PIL image, to read its EXIF or call `draft`. Decode it with `read_image` only."""
    with open_decoder(source) as decoder:
        yield decoder.image if isinstance(decoder, PillowDecoder) else _HeaderImage(decoder)


def get_exif_orientation(image: Image.Image) -> int:
    """The EXIF orientation, from 1 to 8, of an `image` from `open_image`."""
    return _create_decoder(image, ExitStack()).read_orientation()


def validate_image_size(image: RGBImage) -> RGBImage:
    """Return `image` if it is large enough to show blur."""
    short_side, long_side = sorted(image.shape[:2])
    if short_side < MIN_SIDE_PIXELS or long_side > MAX_ASPECT_RATIO * short_side:
        raise InputError(
            f"{image.shape[1]} x {image.shape[0]} is too small or narrow to show blur: each side must be at least "
            f"{MIN_SIDE_PIXELS} pixels and 1/{MAX_ASPECT_RATIO} of the other"
        )
    return image


def find_photos(directory: Path) -> list[Path]:
    """The sorted image files directly in `directory`, without hidden files such as macOS's `._*` companions."""
    return sorted(
        path
        for path in directory.iterdir()
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".") and not path.is_dir()
    )


def _create_decoder(source: EncodedImage | Image.Image, stack: ExitStack, full_precision: bool = False) -> ImageDecoder:
    if isinstance(source, _HeaderImage):
        return source.decoder
    if isinstance(source, Image.Image):
        tiff_tags = getattr(source, "tag_v2", {})
        is_preview = (
            source.format == "TIFF" and not source.tell() and tiff_tags.get(ExifTags.Base.NewSubfileType, 0) & 1
        )
        if is_preview or (source.format == "TIFF" and _has_raw_suffix(source)):
            raise InputError("Pillow opened only a preview, as it does for a camera raw file; pass the file instead")
        return PillowDecoder(source)

    file = _open_seekable_file(source, stack)
    header = file.read(_HEADER_BYTES)
    file.seek(0)
    if not header:
        raise InputError("the file is empty")
    decoder = (
        None if has_raw_signature(header) else _create_developed_decoder(file, header, _has_raw_suffix(source), stack)
    )
    if decoder:
        return decoder
    from blurseg.io.raw_decoder import RawDecoder

    return RawDecoder(file, full_precision)


def _create_developed_decoder(
    file: IO[bytes], header: bytes, has_raw_suffix: bool, stack: ExitStack
) -> ImageDecoder | None:
    """The decoder of an ordinary image, or None if `file` is a camera raw file without a signature of its own."""
    if header.startswith(TIFF_SIGNATURES):
        from blurseg.io.tiff_decoder import TiffDecoder, is_raw_tiff

        return None if has_raw_suffix or is_raw_tiff(file) else TiffDecoder(file)
    try:
        return PillowDecoder(stack.enter_context(Image.open(file)), file)
    except UnidentifiedImageError:
        if has_raw_suffix:
            return None
        raise


def _open_seekable_file(source: EncodedImage, stack: ExitStack) -> IO[bytes]:
    """A file at position 0. A caller's file is copied to memory, so that no decoder closes it or maps it."""
    if isinstance(source, bytes | bytearray | memoryview):
        return io.BytesIO(source)
    if isinstance(source, str | os.PathLike):
        file = stack.enter_context(Path(source).open("rb"))  # noqa: SIM115
        return file if file.seekable() else io.BytesIO(file.read())
    if not hasattr(source, "read"):
        raise InputError(
            f"a photo must be a path, bytes, a binary file, a PIL image or a NumPy array, not {type(source).__name__}"
        )
    if isinstance(source, io.TextIOBase) or getattr(source, "closed", False):
        raise InputError("a photo's file must be open in binary mode ('rb')")
    with suppress(AttributeError, OSError):  # a pipe or a network stream is read from its current position
        source.seek(0)
    return io.BytesIO(source.read())


def _get_file_name(source: Any) -> str | None:
    if not isinstance(source, str | os.PathLike):
        source = getattr(source, "filename" if isinstance(source, Image.Image) else "name", None)
    return os.fsdecode(source) or None if isinstance(source, str | bytes | os.PathLike) else None


def _has_raw_suffix(source: EncodedImage | Image.Image) -> bool:
    return Path(_get_file_name(source) or "").suffix.lower() in RAW_SUFFIXES


def _get_source_file(source: Any) -> SourceFile | None:
    """The regular file behind `source`, if there is one."""
    name = _get_file_name(source)
    path = Path(name).resolve() if name else None
    try:
        if hasattr(source, "fileno"):
            status = os.fstat(source.fileno())
        elif path and isinstance(source, str | os.PathLike | Image.Image):
            status = path.stat()
        else:
            return None
    except OSError:
        return None
    return SourceFile(path, status) if stat.S_ISREG(status.st_mode) else None


def _adapt_metadata(metadata: ImageMetadata, pixels: Array) -> ImageMetadata:
    """Remove what describes the stored pixels and not the decoded, upright `pixels`."""
    blocks: dict[str, Any] = {"exif": metadata.exif, "xmp": metadata.xmp}
    pillow_heif.set_orientation(blocks)  # resets the tag in both blocks, and moves no byte of the EXIF block
    exif = unlink_exif_thumbnail(blocks["exif"].removeprefix(EXIF_PREFIX)) if blocks["exif"] else None

    profile = metadata.icc_profile
    if is_gray_profile(profile):
        channels = np.atleast_3d(pixels)[..., :3]  # gray with alpha is decoded as RGBA
        is_profile_valid = bool((channels == channels[..., :1]).all())
    else:  # a CMYK or CIELAB profile does not describe the converted pixels
        is_profile_valid = (profile or b"")[16:20] == b"RGB " and get_channel_count(pixels) != GRAY_CHANNELS
    is_dpi_valid = metadata.dpi is not None and all(0 < value < MAX_DPI for value in metadata.dpi)
    return replace(
        metadata,
        exif=exif,
        xmp=blocks["xmp"],
        icc_profile=profile if is_profile_valid else None,
        dpi=metadata.dpi if is_dpi_valid else None,
    )
