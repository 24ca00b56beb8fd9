"""Validates pixel arrays and converts them between sample types and channel layouts."""

import numpy as np
from PIL import Image

from blurseg.errors import InputError
from blurseg.imaging.arrays import Array, ByteArray, RGBImage

MAX_PIXELS = 200_000_000
GRAY_CHANNELS, GRAY_ALPHA_CHANNELS, RGB_CHANNELS, RGBA_CHANNELS = 1, 2, 3, 4
BYTE_BITS, WORD_BITS = 8, 16
FLOAT_RANGE_TOLERANCE = 0.002
"""How far floating-point samples may lie outside [0, 1]: half of an 8-bit level."""


def validate_pixel_count(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"{width} x {height} is larger than the limit of {MAX_PIXELS // 10**6} megapixels")


def validate_pixels(pixels: Array) -> Array:
    """Return `pixels` if it is gray, RGB or RGBA, and uint8, uint16 or floating point in [0, 1]."""
    if not pixels.size or pixels.ndim <= 1 or pixels.shape[2:] not in ((), (1,), (3,), (4,)):
        raise InputError(f"an image array must be H x W, H x W x 3 or H x W x 4, not of shape {pixels.shape}")
    validate_pixel_count(pixels.shape[1], pixels.shape[0])
    if pixels.dtype.kind == "f":
        if not (pixels.min() >= -FLOAT_RANGE_TOLERANCE and pixels.max() <= 1 + FLOAT_RANGE_TOLERANCE):  # NaN fails both
            raise build_float_range_error(pixels)
    elif pixels.dtype.type not in (np.uint8, np.uint16):
        raise InputError(f"an image array must be uint8, uint16 or floating point, not {pixels.dtype}")
    return pixels


def build_float_range_error(pixels: Array) -> InputError:
    return InputError(
        f"floating-point pixels must lie in 0 to 1, but these span {pixels.min():.3g} to {pixels.max():.3g}"
    )


def get_channel_count(pixels: Array) -> int:
    return np.atleast_3d(pixels).shape[2]


def get_white_level(pixels: Array) -> int:
    """The sample value of white: the maximum of an unsigned dtype, and 1 for floating point."""
    return int(np.iinfo(pixels.dtype).max) if pixels.dtype.kind == "u" else 1


def cast_samples(samples: Array, dtype: np.dtype) -> Array:
    """Convert floating-point `samples` to `dtype` without scaling, rounding to the nearest integer if necessary."""
    return (np.rint(samples) if dtype.kind == "u" else samples).astype(dtype, copy=False)


def expand_to_full_range(samples: Array, white_level: int) -> Array:
    """Scale integers in [0, `white_level`] to the full range of uint8, or of uint16 if `white_level` exceeds 255."""
    dtype = np.dtype(np.uint8 if white_level.bit_length() <= BYTE_BITS else np.uint16)
    maximum = int(np.iinfo(dtype.name).max)
    if white_level == maximum:
        return samples.astype(dtype, copy=False)
    return cast_samples(np.minimum(samples.astype(np.float32) * np.float32(maximum / white_level), maximum), dtype)


def unpremultiply_alpha(color: Array, alpha: Array) -> Array:
    """Divide (H, W, C) `color` by its associated (H, W, 1) `alpha` of the same dtype."""
    white_level = get_white_level(color)
    opacity = alpha.astype(np.float32) / white_level
    straight = np.divide(color, opacity, out=np.zeros(color.shape, np.float32), where=opacity > 0)
    return cast_samples(np.minimum(straight, white_level), color.dtype)


def normalize_channels(pixels: Array) -> Array:
    """Return gray as (H, W), and gray with alpha as (H, W, 4) RGBA. RGB and RGBA are unchanged."""
    channel_count = get_channel_count(pixels)
    if channel_count == GRAY_CHANNELS:
        return pixels.reshape(pixels.shape[:2])
    return pixels[..., [0, 0, 0, 1]] if channel_count == GRAY_ALPHA_CHANNELS else pixels


def to_uint8(pixels: Array) -> ByteArray:
    """Round uint16, or floating point in [0, 1], to uint8."""
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind == "u":
        return ((pixels.astype(np.uint32) + 128) // 257).astype(np.uint8)
    return np.rint(np.clip(pixels, 0, 1) * np.float32(255)).astype(np.uint8)


def to_unsigned(pixels: Array) -> Array:
    """Round floating point in [0, 1] to uint16. uint8 and uint16 are unchanged."""
    if pixels.dtype.kind == "u":
        return pixels
    return np.rint(np.clip(pixels, 0, 1).astype(np.float32) * 65535).astype(np.uint16)


def to_rgb_image(pixels: Array) -> RGBImage:
    """Convert an array that `validate_pixels` accepts to contiguous uint8 RGB, composited over white."""
    pixels = to_uint8(np.atleast_3d(pixels))
    if get_channel_count(pixels) == RGBA_CHANNELS:
        foreground = Image.fromarray(pixels)
        composite = Image.new("RGB", foreground.size, "white")
        composite.paste(foreground, mask=foreground)
        return np.asarray(composite)
    if get_channel_count(pixels) == GRAY_CHANNELS:
        return np.repeat(pixels, RGB_CHANNELS, axis=2)
    return np.ascontiguousarray(pixels)
