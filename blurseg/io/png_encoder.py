"""Encodes PNG files that carry blurseg's signature."""

import io

from PIL import PngImagePlugin

from blurseg.imaging.arrays import Array
from blurseg.io.files import SIGNATURE

_HEADER_BYTES = 33
"""The file signature and the IHDR chunk."""


def compress_png(pixels: Array) -> bytes:
    """A PNG of uint8 or uint16 gray, RGB or RGBA `pixels`, without metadata. The settings favor speed."""
    import imagecodecs

    strategy, row_filter = imagecodecs.PNG.STRATEGY.RLE, imagecodecs.PNG.FILTER.SUB
    return bytes(imagecodecs.png_encode(pixels, level=1, strategy=strategy, filter=row_filter))


def sign_png(encoded: bytes, chunks: PngImagePlugin.PngInfo | None = None) -> bytes:
    """Insert a comment with `SIGNATURE`, and then `chunks`, after the header of the PNG file `encoded`."""
    buffer = io.BytesIO()
    PngImagePlugin.putchunk(buffer, b"tEXt", b"Comment\0" + SIGNATURE.encode())
    for name, content, _ in chunks.chunks if chunks else ():
        PngImagePlugin.putchunk(buffer, name, content)
    return b"".join([encoded[:_HEADER_BYTES], buffer.getvalue(), memoryview(encoded)[_HEADER_BYTES:]])
