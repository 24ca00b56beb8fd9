"""Expands the command line's paths into inputs, and reports every image or video that is skipped."""

import mimetypes
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from blurseg.batch.jobs import BatchInput
from blurseg.io.images import IMAGE_SUFFIXES, RAW_SUFFIXES
from blurseg.io.outputs import DEBLURRED_KIND_BY_FORMAT, JOURNAL_FILE_NAME, OUTPUT_SUFFIXES, has_signature
from blurseg.io.video import is_video

_DEBLURRED_SUFFIXES = tuple(OUTPUT_SUFFIXES[kind] for kind in DEBLURRED_KIND_BY_FORMAT.values())
_DERIVED_SUFFIXES = tuple(
    suffix for kind, suffix in OUTPUT_SUFFIXES.items() if kind != "colmap" and suffix not in _DEBLURRED_SUFFIXES
)
_PHOTO_SUFFIXES = IMAGE_SUFFIXES | RAW_SUFFIXES
_PNG_COLOR_TYPE_OFFSET, _PNG_GRAYSCALE = 25, b"\0"


@dataclass
class Discovery:
    """The `inputs` of a run, `errors` for the paths that gave none, and `notes` about skipped files."""

    inputs: list[BatchInput] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def discover_inputs(paths: Sequence[Path], output_directory: Path, skip_deblurred: bool = False) -> Discovery:
    """Search the directories in `paths` recursively. Subdirectories are mirrored in `output_directory`.

    A deblurred photo is an input like any other, unless `skip_deblurred`.
    """
    discovery = Discovery()
    inputs: dict[tuple[str, str], BatchInput] = {}
    for path in paths:
        is_directory, error_count, photo_count, output_count = path.is_dir(), len(discovery.errors), 0, 0
        for directory, files in _walk_directory(path, discovery) if is_directory else [(path.parent, [path])]:
            mirror = output_directory / directory.relative_to(path) if is_directory else output_directory
            real_directory = os.path.realpath(directory)
            for file in files:
                photo_count += 1
                if skip_deblurred and file.name.endswith(_DEBLURRED_SUFFIXES):
                    discovery.notes.append(f"{file}: skipped, already deblurred")
                elif not _is_derived_output(file):
                    inputs.setdefault((real_directory, file.name), BatchInput(file, mirror))
                elif is_directory:
                    output_count += 1
                else:
                    discovery.notes.append(f"{file}: skipped, an output of blurseg")
        if output_count:
            discovery.notes.append(f"{path}: skipped earlier outputs of blurseg ({output_count})")
        if not photo_count and len(discovery.errors) == error_count:
            discovery.errors.append(f"{path}: no photos in this directory")
    if not inputs and not discovery.errors:
        discovery.errors.append("no photos given, only earlier outputs of blurseg")
    _merge_raw_pairs(inputs, discovery)
    return discovery


def _merge_raw_pairs(inputs: dict[tuple[str, str], BatchInput], discovery: Discovery) -> None:
    """Add `inputs`, keyed by real directory and name, except each raw file that has a developed photo's stem."""
    developed = {
        (directory, item.path.stem): item.path.name
        for (directory, _), item in inputs.items()
        if item.path.suffix.lower() in IMAGE_SUFFIXES
    }
    pair_notes = []
    for (real_directory, _), item in inputs.items():
        if item.path.suffix.lower() in RAW_SUFFIXES and (name := developed.get((real_directory, item.path.stem))):
            pair_notes.append(f"{item.path}: skipped, the same photo as {name}")
        else:
            discovery.inputs.append(item)
    if pair_notes:
        remainder = f"; likewise the other raw files of {len(pair_notes)} pairs" if len(pair_notes) > 1 else ""
        discovery.notes.append(pair_notes[0] + remainder)


def _walk_directory(directory: Path, discovery: Discovery) -> Iterator[tuple[Path, list[Path]]]:
    """Yield each directory with its photos, sorted by name."""
    try:
        entries = sorted(directory.iterdir())
    except OSError as error:
        discovery.errors.append(f"{directory}: {error.strerror}")
        return
    photos, subdirectories = [], []
    for path in entries:
        is_photo = path.suffix.lower() in _PHOTO_SUFFIXES
        if path.name.startswith("."):
            if is_photo and not path.name.startswith("._"):  # macOS stores a file's attributes in `._NAME`
                discovery.notes.append(f"{path}: skipped, a hidden file")
        elif path.is_dir():
            if path.is_symlink():
                discovery.notes.append(f"{path}: skipped, a link to a directory")
            else:
                subdirectories.append(path)
        elif is_photo:
            photos.append(path)
        elif is_video(path):
            if not _is_derived_output(path):
                discovery.notes.append(f"{path}: skipped, a video is read only by name, in `blurseg run` or `frames`")
        elif (mimetypes.guess_file_type(path)[0] or "").startswith("image/"):
            discovery.notes.append(f"{path}: skipped, {path.suffix} images are not read")
    yield directory, photos
    for subdirectory in subdirectories:
        yield from _walk_directory(subdirectory, discovery)


def _is_derived_output(path: Path) -> bool:
    """Whether `path` is a mask, rendering or record that blurseg wrote, as opposed to a photo.

    The signature alone does not decide this, since a deblurred photo keeps it under any name.
    """
    if path.name == JOURNAL_FILE_NAME:
        return True
    if path.name.endswith((*_DERIVED_SUFFIXES, ".csv", ".html")):
        return has_signature(path)
    # A COLMAP mask is a grayscale `NAME.jpg.png`, or `NAME.jpg-1.png` after a name collision.
    inner_suffix = Path(path.stem).suffix.lower().partition("-")[0]
    if path.suffix != OUTPUT_SUFFIXES["colmap"] or inner_suffix not in _PHOTO_SUFFIXES or not has_signature(path):
        return False
    with path.open("rb") as file:
        file.seek(_PNG_COLOR_TYPE_OFFSET)
        return file.read(1) == _PNG_GRAYSCALE
