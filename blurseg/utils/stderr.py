"""Suppression of the diagnostics that C libraries write to standard error."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path

_STDERR_DESCRIPTOR = 2


@contextmanager
def suppress_stderr() -> Iterator[None]:
    """Discard everything that the process writes to standard error within the context."""
    saved_descriptor = os.dup(_STDERR_DESCRIPTOR)
    try:
        with Path(os.devnull).open("wb") as null_device:
            os.dup2(null_device.fileno(), _STDERR_DESCRIPTOR)
            yield
    finally:
        os.dup2(saved_descriptor, _STDERR_DESCRIPTOR)
        os.close(saved_descriptor)


@contextmanager
def suppress_native_stderr() -> Iterator[None]:
    """Like `suppress_stderr`, but `sys.stderr` still reaches the original stream."""
    with (
        os.fdopen(
            os.dup(_STDERR_DESCRIPTOR), "w", buffering=1, encoding=sys.stderr.encoding, errors="backslashreplace"
        ) as original_stream,
        redirect_stderr(original_stream),
        suppress_stderr(),
    ):
        yield
