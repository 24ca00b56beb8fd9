"""Binary masks as COCO's compressed run-length strings, which `pycocotools.mask.decode` also reads.

Runs go down the columns and start with False. From the fourth on, each length is stored as the difference from the
length two runs earlier. A value is written in two's complement, five bits per character, least significant first.
"""

import cv2
import numpy as np

from blurseg.imaging.arrays import Mask, Shape

_ASCII_OFFSET = 48
_CHUNK_BIT_COUNT, _CHUNK_BITS, _SIGN_BIT, _CONTINUATION_BIT = 5, 0x1F, 0x10, 0x20
_ABSOLUTE_RUN_COUNT = 3


def encode_mask(mask: Mask) -> str:
    """Return the run-length string of a non-empty (H, W) `mask`."""
    pixels = cv2.transpose(mask.view(np.uint8)).ravel()
    run_starts = np.flatnonzero(pixels[1:] != pixels[:-1]) + 1
    lengths = np.diff(run_starts, prepend=[0, 0] if pixels[0] else [0], append=pixels.size)
    values = lengths.copy()
    values[_ABSOLUTE_RUN_COUNT:] -= lengths[1:-2]
    characters = bytearray()
    for value in values.tolist():
        remainder, has_more = value, True
        while has_more:
            chunk, remainder = remainder & _CHUNK_BITS, remainder >> _CHUNK_BIT_COUNT
            has_more = remainder != (-1 if chunk & _SIGN_BIT else 0)
            characters.append(_ASCII_OFFSET + chunk + _CONTINUATION_BIT * has_more)
    return characters.decode()


def decode_mask(counts: str, shape: Shape) -> Mask:
    """Return the mask of `shape` that `encode_mask` wrote as `counts`, or raise `ValueError`."""
    lengths: list[int] = []
    value = shift = 0
    for character in counts.encode():
        chunk = character - _ASCII_OFFSET
        value |= (chunk & _CHUNK_BITS) << shift
        shift += _CHUNK_BIT_COUNT
        if not chunk & _CONTINUATION_BIT:
            value -= (1 << shift) if chunk & _SIGN_BIT else 0
            lengths.append(value + (lengths[-2] if len(lengths) >= _ABSOLUTE_RUN_COUNT else 0))
            value = shift = 0
    if sum(lengths) != shape[0] * shape[1] or min(lengths) < 0:
        raise ValueError(f"counts must be non-negative run lengths that fill the shape {shape}")
    pixels = np.repeat((np.arange(len(lengths)) % 2).astype(np.uint8), lengths)
    return cv2.transpose(pixels.reshape(shape[::-1])).view(bool)
