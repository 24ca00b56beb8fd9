"""Exceptions whose message is one line that a user can act on."""

import re

_ALLOCATION_FAILURE = re.compile(r"Insufficient memory|bad.alloc|Failed to allocate|Cannot allocate memory")
"""OpenCV, ONNX Runtime and FFmpeg report a failed allocation with their own exception types."""


class BlursegError(Exception):
    """Base class of every exception that blurseg raises deliberately."""


class InputError(BlursegError, ValueError):
    """An invalid photo, array, file or argument."""


class MissingExtraError(BlursegError, ImportError):
    """A feature whose optional dependencies are not installed."""


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or bool(_ALLOCATION_FAILURE.search(str(error)))
