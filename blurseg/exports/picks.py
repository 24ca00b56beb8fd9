"""Reads the picks that the report exports, and applies them to XMP sidecars. A picks file is untrusted input."""

import json
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from blurseg.errors import InputError
from blurseg.exports import xmp
from blurseg.exports.xmp_editing import set_pick
from blurseg.io.capture import read_capture_info
from blurseg.io.files import FileFormat, open_atomic, read_source
from blurseg.io.images import IMAGE_SUFFIXES, RAW_SUFFIXES
from blurseg.io.outputs import OUTPUT_SUFFIXES, get_external_stem
from blurseg.segmentation.result import MAX_RATING

FILE_FORMAT = FileFormat("blurseg picks", 1)


class Pick(NamedTuple):
    """A decision on `photo`. `rating` (1 to 5) is blurseg's, and `capture_time` is in ISO 8601 or None."""

    photo: Path
    is_kept: bool
    rating: int
    capture_time: str | None


def read_picks(path: Path, photo_directory: Path | None = None) -> list[Pick]:
    """Validate the whole file. Its photos are inside `photo_directory`, by default the one that it names."""
    contents = read_source(path)
    try:
        document = json.loads(contents)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a {FILE_FORMAT.name} file, or a damaged one") from error
    FILE_FORMAT.validate_header(path, document if isinstance(document, dict) else {})
    if not isinstance(document.get("directory"), str) or not isinstance(document.get("picks"), list):
        raise InputError(f"{path}: directory must be a string, and picks a list")
    directory = photo_directory or path.parent / document["directory"]
    # Photos on several Windows drives have no common directory, and so have absolute names.
    allow_absolute = not photo_directory and not document["directory"]
    picks = []
    for index, entry in enumerate(document["picks"]):
        try:
            picks.append(_parse_pick(entry, directory, allow_absolute))
        except InputError as error:
            raise InputError(f"{path}: picks[{index}]: {error}") from error
    return picks


def _parse_pick(entry: Any, directory: Path, allow_absolute: bool) -> Pick:
    if not isinstance(entry, dict):
        raise InputError(f"must be an object, not {entry!r:.80}")
    name, decision, rating, capture_time = map(entry.get, ("photo", "pick", "rating", "capture_time"))
    if not isinstance(name, str) or ".." in Path(name).parts or PurePosixPath(name).is_absolute():
        raise InputError(f"photo must be a path inside the directory, not {name!r:.80}")
    if Path(name).anchor and not allow_absolute:
        raise InputError(f"photo must be a relative path, not {name!r:.80}")
    if decision not in ("keep", "reject"):
        raise InputError(f'pick must be "keep" or "reject", not {decision!r:.80}')
    if type(rating) is not int or not 1 <= rating <= MAX_RATING:
        raise InputError(f"rating must be an integer from 1 to {MAX_RATING}, not {rating!r:.80}")
    if not isinstance(capture_time, str | None):
        raise InputError(f"capture_time must be a string or null, not {capture_time!r:.80}")
    return Pick(directory / name, decision == "keep", rating, capture_time)


class PickWriter:
    """Applies picks to each photo's existing sidecars, and creates those of `kinds` (from `SIDECAR_KINDS`)."""

    def __init__(self, kinds: Sequence[str]) -> None:
        self._kinds = kinds
        self._applied_picks: dict[Path, Pick] = {}

    def apply_pick(self, pick: Pick) -> None:
        """Raise `InputError`, and write nothing, if the photo or one of its sidecars is not as expected."""
        _validate_photo(pick)
        packets = {}
        for path in self._list_target_paths(pick.photo):
            earlier = self._applied_picks.get(path, pick)
            if earlier.is_kept != pick.is_kept:
                raise InputError(f"{path}: also the sidecar of {earlier.photo.name}, which has the opposite pick")
            if path.is_symlink() or (path.exists() and not path.is_file()):
                raise InputError(f"{path}: not a regular file")
            packet = read_source(path) if path.exists() else xmp.encode_embedded_metadata(pick.photo)
            try:
                packets[path] = set_pick(packet, pick.is_kept, pick.rating)
            except InputError as error:
                raise InputError(f"{path}: {error}") from error
        for path, packet in packets.items():
            mode = path.stat().st_mode if path.exists() else None
            with open_atomic(path) as file:
                file.write(packet)
            if mode is not None:
                path.chmod(mode)
            self._applied_picks[path] = pick

    def _list_target_paths(self, photo: Path) -> list[Path]:
        # An editor shows a raw file beside its JPEG, with a sidecar of its own.
        paths = []
        for file in dict.fromkeys([photo, *xmp.list_raw_paths(photo)]):
            existing = _list_existing_sidecars(file)
            # A new `NAME.jpg.xmp` would hide the user's `STEM.xmp` from darktable.
            has_user_sidecar = not all(map(xmp.is_unedited_sidecar, existing))
            for kind in self._kinds:
                stem = get_external_stem(file, kind)
                if not any(path.stem == stem for path in existing) and not (kind == "xmp" and has_user_sidecar):
                    paths.append(file.with_name(stem + OUTPUT_SUFFIXES[kind]))
            paths += existing
        return list(dict.fromkeys(paths))


def _list_existing_sidecars(photo: Path) -> list[Path]:
    """Each sidecar once: a case-insensitive file system finds `a.xmp` also as `a.XMP`."""
    paths: dict[tuple[str, int], Path] = {}
    for path in xmp.list_sidecar_paths(photo, photo.parent):
        if path.exists(follow_symlinks=False):
            paths.setdefault((path.stem, path.lstat().st_ino), path)
    return list(paths.values())


def _validate_photo(pick: Pick) -> None:
    if not pick.photo.is_file():
        raise InputError(f"{pick.photo}: no such photo; if the photos have moved, pass --photos")
    if pick.photo.suffix.lower() not in IMAGE_SUFFIXES | RAW_SUFFIXES:
        raise InputError(f"{pick.photo}: not a photo's file name")
    capture_time = read_capture_info(pick.photo).capture_time  # raises for a file that is not an image
    if capture_time and pick.capture_time and capture_time.isoformat() != pick.capture_time:
        raise InputError(f"{pick.photo}: taken at {capture_time.isoformat()}, but the pick is for {pick.capture_time}")
