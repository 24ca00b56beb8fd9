"""Saves an image with its metadata, without overwriting its source or widening its permissions."""

import io
import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import IO

from blurseg.errors import InputError
from blurseg.io.files import PathLike, open_atomic
from blurseg.io.metadata import ImageWithMetadata
from blurseg.io.pixels import normalize_channels


def save_image(
    image: ImageWithMetadata, target: PathLike | IO[bytes], format_name: str | None = None, overwrite: bool = False
) -> None:
    """Write `image` atomically to a path, or at the current position of an open binary file.

    Args:
        format_name: A key of `ENCODERS` in any case. Defaults to the suffix, and to PNG for an open file without one.
        overwrite: Whether `target` may be the file that `image` was read from.
    """
    is_path = isinstance(target, str | os.PathLike)
    if not is_path and (isinstance(target, io.TextIOBase) or not hasattr(target, "write")):
        raise InputError(f"path must be a path or a file open in binary mode ('wb'), not {type(target).__name__}")
    name = target if is_path else getattr(target, "name", None)
    path = Path(name) if isinstance(name, str | os.PathLike) else Path()
    prefix = f"{path}: " if path.name else ""

    target_status = _get_status(target)
    is_source = bool(target_status and image.source_file and image.source_file.is_same_file(target_status))
    if is_source and not overwrite:
        raise InputError(f"{prefix}this is the source photo; choose another path or pass overwrite=True")
    encoded = _encode_image(image, format_name or path.suffix or ("" if is_path else "png"), prefix)

    if not isinstance(target, str | os.PathLike):
        target.write(encoded)
        return
    with open_atomic(path.resolve() if is_source else path) as file:
        for status in (image.source_file and image.source_file.status, target_status):
            if status:
                _restrict_permissions(file, status)
        file.write(encoded)


def _encode_image(image: ImageWithMetadata, format_name: str, error_prefix: str) -> bytes:
    from blurseg.io.encoders import ENCODERS

    key = format_name.lower().removeprefix(".")
    if key not in ENCODERS:
        raise InputError(
            f"{error_prefix}the suffix or format must be one of {', '.join(ENCODERS)}, not {format_name!r}"
        )
    try:
        return ENCODERS[key](normalize_channels(image.pixels), image.metadata)
    except (ValueError, OSError, RuntimeError) as error:  # a limit of the format, such as 64 KB of XMP in a JPEG
        raise InputError(f"{error_prefix}cannot save as {key}: {' '.join(str(error).split())}") from error


def _get_status(target: PathLike | IO[bytes]) -> os.stat_result | None:
    """The status of an existing `target`, following links."""
    try:
        return Path(target).stat() if isinstance(target, str | os.PathLike) else os.fstat(target.fileno())
    except OSError, AttributeError:
        return None


def _restrict_permissions(file: IO[bytes], reference: os.stat_result) -> None:
    """Remove from the still empty `file` each group and world permission that `reference` does not grant."""
    status, allowed = os.fstat(file.fileno()), reference.st_mode | stat.S_IRWXU
    if status.st_gid != reference.st_gid:  # members of another group had only the world's permissions
        allowed &= ~stat.S_IRWXG | (reference.st_mode & stat.S_IRWXO) << 3
    if stat.S_IMODE(status.st_mode) & ~allowed:
        with suppress(PermissionError):  # FAT and exFAT have no per-file modes
            os.fchmod(file.fileno(), stat.S_IMODE(status.st_mode) & allowed)
