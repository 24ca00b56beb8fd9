"""Encodes pixels with their metadata as PNG, JPEG, TIFF, WebP or HEIF. Imported on demand, like its libraries."""

import io
import struct
import zlib
from collections.abc import Callable

import imagecodecs
import numpy as np
import pillow_heif
import tifffile
from PIL import Image, PngImagePlugin

from blurseg.errors import InputError
from blurseg.imaging.arrays import Array
from blurseg.io.exiv2_metadata import embed_metadata, get_jpeg_segments, merge_iptc_into_xmp
from blurseg.io.files import SIGNATURE
from blurseg.io.metadata import EXIF_PREFIX, XMP_TAG, Cicp, ImageMetadata, is_gray_profile
from blurseg.io.pixels import (
    GRAY_CHANNELS,
    RGB_CHANNELS,
    RGBA_CHANNELS,
    WORD_BITS,
    get_channel_count,
    to_rgb_image,
    to_uint8,
    to_unsigned,
)
from blurseg.io.png_encoder import compress_png, sign_png

LOSSY_QUALITY = 95
HEIF_BIT_DEPTHS = (10, 12)
_PNG_FIXED_POINT_SCALE = 100_000
_METERS_PER_INCH = 0.0254
_SRGB_CHROMATICITY = (0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
_SRGB_GAMMA = 1 / 2.2
_BT601_MATRIX = 6


def encode_png(pixels: Array, metadata: ImageMetadata) -> bytes:
    """Lossless, with 8 or 16 bits. The first chunk after the header holds `SIGNATURE`."""
    pixels = _collapse_gray_channels(to_unsigned(pixels), metadata)
    encoded = embed_metadata(compress_png(pixels), metadata.iptc)  # first, since Exiv2 inserts its chunks at the start

    chunks = PngImagePlugin.PngInfo()
    if metadata.cicp:
        chunks.add(b"cICP", bytes([metadata.cicp.primaries, metadata.cicp.transfer, 0, metadata.cicp.full_range]))
    if metadata.icc_profile:
        chunks.add(b"iCCP", b"ICC profile\0\0" + zlib.compress(metadata.icc_profile))
    if metadata.gamma:
        chunks.add(b"gAMA", _pack_fixed_point(metadata.gamma))
    if metadata.chromaticity:
        chunks.add(b"cHRM", _pack_fixed_point(*metadata.chromaticity))
    for name, content in metadata.png_chunks.items():
        chunks.add(name, content)
    if metadata.bit_depth and metadata.bit_depth < WORD_BITS:
        chunks.add(b"sBIT", bytes([metadata.bit_depth] * get_channel_count(pixels)))
    if metadata.dpi:
        chunks.add(b"pHYs", struct.pack(">IIB", *(round(value / _METERS_PER_INCH) for value in metadata.dpi), 1))
    if metadata.exif:
        chunks.add(b"eXIf", metadata.exif)
    if metadata.xmp:
        chunks.add_itxt("XML:com.adobe.xmp", metadata.xmp)
    for keyword, text in metadata.text.items():
        if text != SIGNATURE:
            chunks.add_text(keyword, text)
    return sign_png(encoded, chunks)


def encode_tiff(pixels: Array, metadata: ImageMetadata) -> bytes:
    """Lossless (Deflate), with 8 or 16 bits or float32."""
    _validate_srgb_cicp(metadata)
    pixels = _collapse_gray_channels(pixels.astype(np.float32) if pixels.dtype.kind == "f" else pixels, metadata)
    channel_count, buffer = get_channel_count(pixels), io.BytesIO()
    tifffile.imwrite(
        buffer,
        pixels,
        photometric="rgb" if channel_count >= RGB_CHANNELS else "minisblack",
        planarconfig="contig",
        extrasamples=None if channel_count in (GRAY_CHANNELS, RGB_CHANNELS) else ["unassalpha"],
        compression="adobe_deflate",
        predictor=True,
        iccprofile=_get_icc_profile(metadata, is_gray=channel_count < RGB_CHANNELS),
        resolution=metadata.dpi,
        software=False,
        metadata=None,
        extratags=[(XMP_TAG, "B", len(metadata.xmp), metadata.xmp, True)] if metadata.xmp else None,
    )
    return embed_metadata(buffer.getvalue(), metadata.iptc, metadata.exif)


def encode_jpeg(pixels: Array, metadata: ImageMetadata) -> bytes:
    """8 bits without chroma subsampling. Transparency is composited over white."""
    _validate_srgb_cicp(metadata)
    is_gray = get_channel_count(pixels) == GRAY_CHANNELS or is_gray_profile(metadata.icc_profile)
    rgb, buffer = to_rgb_image(pixels), io.BytesIO()
    Image.fromarray(rgb[..., 0] if is_gray else rgb).save(
        buffer,
        "JPEG",
        quality=LOSSY_QUALITY,
        subsampling="4:4:4",
        icc_profile=_get_icc_profile(metadata, is_gray),
        exif=EXIF_PREFIX + metadata.exif if metadata.exif else b"",
        xmp=metadata.xmp,
        dpi=metadata.dpi or (0, 0),
        comment=None if metadata.text.get("Comment") == SIGNATURE else metadata.text.get("Comment"),
        extra=get_jpeg_segments(metadata.iptc),
    )
    return buffer.getvalue()


def encode_webp(pixels: Array, metadata: ImageMetadata) -> bytes:
    """Lossless, with 8 bits. The format has no gray mode and no IPTC block."""
    _validate_srgb_cicp(metadata)
    buffer = io.BytesIO()
    Image.fromarray(to_uint8(pixels)).save(
        buffer,
        "WEBP",
        lossless=True,
        exact=True,
        icc_profile=_get_icc_profile(metadata, is_gray=False),
        exif=metadata.exif or b"",
        xmp=merge_iptc_into_xmp(metadata.xmp, metadata.iptc) or b"",
    )
    return buffer.getvalue()


def encode_heif(pixels: Array, metadata: ImageMetadata) -> bytes:
    """HEVC without chroma subsampling, with 8, 10 or 12 bits. The format has no IPTC block."""
    cicp, pixels, buffer = metadata.cicp or Cicp(), to_unsigned(pixels), io.BytesIO()
    if not cicp.full_range:
        raise InputError("it cannot store narrow-range RGB; save as PNG")
    mode = {GRAY_CHANNELS: "L", RGB_CHANNELS: "RGB", RGBA_CHANNELS: "RGBA"}[get_channel_count(pixels)]
    options = {}
    if pixels.dtype == np.uint16:
        bit_depth = metadata.bit_depth if metadata.bit_depth in HEIF_BIT_DEPTHS else max(HEIF_BIT_DEPTHS)
        options["bit_depth"] = bit_depth
    pillow_heif.encode(
        f"{mode};16" if options else mode,
        (pixels.shape[1], pixels.shape[0]),
        pixels.tobytes(),
        buffer,
        quality=LOSSY_QUALITY,
        chroma=444,
        icc_profile=_get_icc_profile(metadata, is_gray=mode == "L"),
        color_primaries=cicp.primaries,
        transfer_characteristics=cicp.transfer,
        matrix_coefficients=_BT601_MATRIX,
        full_range_flag=1,
        exif=EXIF_PREFIX + metadata.exif if metadata.exif else None,
        xmp=merge_iptc_into_xmp(metadata.xmp, metadata.iptc),
        **options,
    )
    return buffer.getvalue()


ENCODERS: dict[str, Callable[[Array, ImageMetadata], bytes]] = {
    "png": encode_png,
    **dict.fromkeys(["jpg", "jpeg", "jpe", "jfif"], encode_jpeg),
    **dict.fromkeys(["tif", "tiff"], encode_tiff),
    "webp": encode_webp,
    **dict.fromkeys(["heic", "heif", "hif"], encode_heif),
}
"""By lower-case format name or suffix. Each takes (H, W) gray, RGB or RGBA pixels."""


def _pack_fixed_point(*values: float) -> bytes:
    return struct.pack(f">{len(values)}I", *(round(value * _PNG_FIXED_POINT_SCALE) for value in values))


def _collapse_gray_channels(pixels: Array, metadata: ImageMetadata) -> Array:
    """Return contiguous `pixels`, with RGBA reduced to gray and alpha if a gray ICC profile requires it."""
    if is_gray_profile(metadata.icc_profile) and get_channel_count(pixels) != GRAY_CHANNELS:
        pixels = pixels[..., [0, 3]] if get_channel_count(pixels) == RGBA_CHANNELS else pixels[..., 0]
    return np.ascontiguousarray(pixels)


def _validate_srgb_cicp(metadata: ImageMetadata) -> None:
    """Reject colors that only code points describe, such as PQ, for a format that cannot store code points."""
    if (cicp := metadata.cicp) and not cicp.is_srgb and not metadata.icc_profile:
        raise InputError(
            f"it cannot store the photo's color encoding (primaries {cicp.primaries}, transfer {cicp.transfer}); "
            "save as PNG or HEIC"
        )


def _get_icc_profile(metadata: ImageMetadata, is_gray: bool) -> bytes | None:
    """The photo's ICC profile, or one equivalent to its gAMA and cHRM chunks, for a file that `is_gray` or RGB."""
    if metadata.icc_profile:
        if is_gray_profile(metadata.icc_profile) and not is_gray:
            raise InputError("it cannot store the photo's gray ICC profile; save as PNG or TIFF")
        return metadata.icc_profile
    if metadata.cicp or b"sRGB" in metadata.png_chunks or not (metadata.gamma or metadata.chromaticity):
        return None
    chromaticity = metadata.chromaticity or _SRGB_CHROMATICITY
    return imagecodecs.cms_profile(
        "gray" if is_gray else "rgb",
        whitepoint=chromaticity[:2],
        primaries=None if is_gray else chromaticity[2:],
        gamma=1 / (metadata.gamma or _SRGB_GAMMA),
    )
