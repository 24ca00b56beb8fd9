"""Atomic file writes, and the versioned `.npz` container of results, weights and checkpoints."""

import filecmp
import io
import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from blurseg.errors import BlursegError, InputError
from blurseg.imaging.arrays import Array

type PathLike = str | os.PathLike[str]
type BinaryTarget = PathLike | IO[bytes]
type BinarySource = PathLike | IO[bytes] | bytes

SIGNATURE = "made by blurseg"
"""Embedded in every output, so that a later run can distinguish it from a user's file."""

_deferred_renames: ContextVar[list[tuple[Path, Path]] | None] = ContextVar("deferred_renames", default=None)


@dataclass(frozen=True)
class FileFormat:
    """A stored format: its `name`, and the `version` that this release writes. Every earlier version is readable."""

    name: str
    version: int

    @property
    def header(self) -> dict[str, Any]:
        """The keys that identify a file of this format."""
        return {"format": self.name, "version": self.version}

    def validate_header(self, path: PathLike, header: Mapping[str, Any]) -> None:
        """Raise `InputError` unless `header`, read from `path`, names this format in a readable version."""
        version = header.get("version")
        if header.get("format") != self.name or not isinstance(version, int):
            raise InputError(f"{path}: not a {self.name} file")
        if version > self.version:
            raise InputError(f"{path}: written by a newer blurseg (format version {version}); upgrade to open it")


class OutputConflictError(BlursegError):
    """Writing would change the protected files at `conflicting_paths`."""

    def __init__(self, conflicting_paths: list[Path]) -> None:
        super().__init__(f"{conflicting_paths[0]}: exists with other contents")
        self.conflicting_paths = conflicting_paths


@contextmanager
def open_atomic(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a hidden temporary file beside `path`, and rename it to `path` if the context exits without an error."""
    temporary_path = Path(path).with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with temporary_path.open("xb") as file:
            yield file
        if (deferred := _deferred_renames.get()) is None:
            temporary_path.replace(path)
        else:
            deferred.append((temporary_path, Path(path)))
    except BaseException:
        temporary_path.unlink(missing_ok=True)
        raise


@contextmanager
def protect_files(paths: Collection[Path]) -> Iterator[None]:
    """Commit this thread's `open_atomic` writes at the end, and only if they leave the bytes of `paths` unchanged.

    Raises:
        OutputConflictError: A file in `paths` would change. Nothing was written.
    """
    if not paths:
        yield
        return
    renames: list[tuple[Path, Path]] = []
    try:
        with _deferred_renames.set(renames):
            yield
        protected = [(source, target) for source, target in renames if target in paths and os.path.lexists(target)]
        if conflicts := [target for source, target in protected if not _has_same_contents(source, target)]:
            raise OutputConflictError(conflicts)
        for source, target in renames:
            source.replace(target)
    finally:
        for source, _ in renames:
            source.unlink(missing_ok=True)


def _has_same_contents(source: Path, target: Path) -> bool:
    return target.is_file(follow_symlinks=False) and filecmp.cmp(source, target, shallow=False)


def remove_partial_files(directory: Path) -> None:
    """Remove the temporary files that `open_atomic` left in `directory` when its process was killed."""
    for path in directory.glob(f".{'[0-9a-f]' * 32}.partial"):
        if not path.is_dir():
            path.unlink(missing_ok=True)


def write_json(path: BinaryTarget, record: Mapping[str, Any], indent: int | None = 2) -> None:
    with _open_target(path) as file:
        file.write(json.dumps(record, indent=indent).encode() + b"\n")


def write_archive(
    path: BinaryTarget, header: Mapping[str, Any], arrays: Mapping[str, Array], compress: bool = True
) -> None:
    """Store `arrays` under a JSON `header`, which names the file's `format` and `version`."""
    contents: dict[str, Any] = {"blurseg": np.array(json.dumps(header)), **arrays}
    with _open_target(path) as file:
        (np.savez_compressed if compress else np.savez)(file, **contents)


def read_archive(path: BinarySource, file_format: FileFormat) -> tuple[dict[str, Any], dict[str, Array]]:
    """The header and arrays of an archive in `file_format`."""
    name, contents = get_source_name(path), read_source(path)
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(contents), allow_pickle=False) as archive:
            arrays = dict(archive)
        header = dict(json.loads(arrays.pop("blurseg").item()))
    except (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{name}: not a {file_format.name} file, or a damaged one") from error
    file_format.validate_header(name, header)
    return header, arrays


def get_source_name(source: BinarySource) -> str:
    """Return the path of `source` for error messages, or its type if it has none."""
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return os.fspath(name) if isinstance(name, str | os.PathLike) else f"<{type(source).__name__}>"


def _open_target(target: BinaryTarget) -> AbstractContextManager[IO[bytes]]:
    """Open a path atomically. An open file is written at its current position, and stays open."""
    if isinstance(target, str | os.PathLike):
        return open_atomic(target)
    if isinstance(target, io.TextIOBase) or not hasattr(target, "write"):
        raise InputError(f"path must be a path or a file open in binary mode ('wb'), not {type(target).__name__}")
    return nullcontext(target)


def read_source(source: BinarySource) -> bytes:
    """Return the contents of `source`. An open file is read from its current position to its end, and stays open."""
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    is_path = isinstance(source, str | os.PathLike)
    if isinstance(source, io.TextIOBase) or not (is_path or hasattr(source, "read")):
        raise InputError(
            f"path must be a path, bytes or a file open in binary mode ('rb'), not {type(source).__name__}"
        )
    try:
        return Path(source).read_bytes() if isinstance(source, str | os.PathLike) else source.read()
    except (OSError, ValueError) as error:  # ValueError: a closed file
        raise InputError(f"{get_source_name(source)}: {getattr(error, 'strerror', None) or error}") from error
