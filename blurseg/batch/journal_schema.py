"""The journal's tables, and the migration from format version 1."""

import json
import os
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import Any

from blurseg.batch.identity import compute_output_digest
from blurseg.io.files import FileFormat
from blurseg.io.outputs import has_signature

FILE_FORMAT = FileFormat("blurseg ledger", 2)

_SCHEMA = """
    CREATE TABLE IF NOT EXISTS inputs (
        id INTEGER PRIMARY KEY, name BLOB, location BLOB, relative_location BLOB,
        size INTEGER, stat_key TEXT, digest TEXT, fingerprint TEXT
    );
    CREATE TABLE IF NOT EXISTS jobs (command TEXT, input_id INTEGER, record TEXT, PRIMARY KEY (command, input_id));
    CREATE TABLE IF NOT EXISTS outputs (path BLOB PRIMARY KEY, stem BLOB, kind TEXT, input_id INTEGER, digest TEXT);
    CREATE TABLE IF NOT EXISTS summaries (name TEXT PRIMARY KEY, digest TEXT);
    CREATE TABLE IF NOT EXISTS summary_inputs (name TEXT, input_id INTEGER);
    CREATE INDEX IF NOT EXISTS inputs_by_content ON inputs (name, size, digest);
    CREATE INDEX IF NOT EXISTS inputs_by_location ON inputs (location);
    CREATE INDEX IF NOT EXISTS inputs_by_relative_location ON inputs (relative_location);
    CREATE INDEX IF NOT EXISTS outputs_by_input ON outputs (input_id);
    CREATE INDEX IF NOT EXISTS outputs_by_stem ON outputs (stem);
"""


def encode_locations(photo: Path, real_directory: Path) -> tuple[bytes, bytes]:
    """The absolute path of `photo`, and its path from the output directory, which survives moving both together."""
    location = relative_location = os.path.join(os.path.realpath(photo.parent), photo.name)  # noqa: PTH118
    with suppress(ValueError):  # Windows has no relative path between drives
        relative_location = os.path.relpath(location, real_directory)
    return os.fsencode(location), os.fsencode(relative_location)


def upgrade_schema(database: sqlite3.Connection, directory: Path) -> None:
    """Bring an empty or version 1 journal in `directory` to the current version. An interrupted upgrade can repeat."""
    database.executescript(f"BEGIN; {_SCHEMA} COMMIT;")
    if database.execute("SELECT 1 FROM sqlite_schema WHERE name = 'receipts'").fetchone():
        with database:
            database.execute("BEGIN")
            for command, stem, receipt in database.execute("SELECT command, stem, receipt FROM receipts"):
                _migrate_receipt(database, directory.resolve(), command, Path(os.fsdecode(stem)), json.loads(receipt))
            database.execute("DROP TABLE receipts")
    database.execute("VACUUM")  # version 1 stored thumbnails, which would remain in the free pages
    database.execute(f"PRAGMA user_version = {FILE_FORMAT.version}")


def _migrate_receipt(
    database: sqlite3.Connection, directory: Path, command: str, stem: Path, receipt: dict[str, Any]
) -> None:
    result = receipt["record"]
    files = {kind: Path(path) for kind, path in result["files"].items()}
    output_directory, photo = directory / stem.parent, Path(result["photo"])
    # Relative paths started at an unrecorded working directory, which a relative output path reveals.
    if files and not (recorded_directory := next(iter(files.values())).parent).anchor:
        depth = len(recorded_directory.parts)
        if not depth or output_directory.parts[-depth:] == recorded_directory.parts:
            photo = [output_directory, *output_directory.parents][depth] / photo

    name, locations = os.fsencode(photo.name), encode_locations(photo, directory)
    query = "SELECT id FROM inputs WHERE location = ?"
    statement = "INSERT INTO inputs (name, location, relative_location) VALUES (?, ?, ?)"
    row = database.execute(query, (locations[0],)).fetchone()
    input_id = row[0] if row else database.execute(statement, (name, *locations)).lastrowid

    extras = {key: value for key, value in receipt["extras"].items() if key == "annotations"}
    record = {"result": result, "notes": receipt["notes"], "extras": extras, "cache_key": receipt["origin"]}
    database.execute("REPLACE INTO jobs VALUES (?, ?, ?)", (command, input_id, json.dumps(record)))
    for (kind, recorded_path), (size, mtime_ns) in zip(files.items(), receipt["stamps"], strict=False):
        path = output_directory / recorded_path.name
        digest = compute_output_digest(path) if _is_unedited(path, size, mtime_ns, result) else None
        stored_paths = (os.fsencode(item.as_posix()) for item in (stem.parent / path.name, stem))
        stored_kind = "xmp-lightroom" if kind == "xmp" else kind
        database.execute(
            "REPLACE INTO outputs VALUES (?, ?, ?, ?, ?)", (*stored_paths, stored_kind, input_id, digest or "")
        )


def _is_unedited(path: Path, size: int, mtime_ns: int, result: dict[str, Any]) -> bool:
    """Judge an output by the size and modification time that version 1 stored instead of a digest."""
    try:
        status = path.stat()
        if status.st_size != size or not has_signature(path):
            return False
        if status.st_mtime_ns == mtime_ns:
            # Editing a frame in place leaves its directory's time unchanged.
            return not path.is_dir() or all(frame.stat().st_mtime_ns <= mtime_ns for frame in path.iterdir())
        # A copy has a new time. An edit of text can keep the size, but one of compressed data practically never does.
        if path.suffix == ".json":
            return json.loads(path.read_bytes()) == result
        return path.suffix in (".png", ".jpg", ".npz", ".mp4")
    except OSError, ValueError:
        return False
