"""The SQLite database in an output directory that records which input each file came from, and its digest.

Paths are stored as bytes, and outputs relative to the directory, so that it can be moved.
"""

import json
import os
import sqlite3
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from blurseg.batch.identity import Fingerprint, compute_file_digest, compute_fingerprint, get_file_status
from blurseg.batch.jobs import Job
from blurseg.batch.journal_schema import FILE_FORMAT, encode_locations, upgrade_schema
from blurseg.batch.tasks.base import JobRecord, Outcome
from blurseg.errors import BlursegError, InputError
from blurseg.exports.contact_sheet import ReportImages
from blurseg.imaging.arrays import RGBImage
from blurseg.io.images import read_image
from blurseg.io.outputs import JOURNAL_FILE_NAME

LOCK_TIMEOUT_SECONDS = 1.0
PENDING_DIGEST = "pending"
"""The digest of an output that a job has claimed and not yet finished."""


class OutputEntry(NamedTuple):
    input_id: int
    digest: str


class RunEntry(NamedTuple):
    """An input of the current run, with its `record` or else its `error`."""

    input_id: int
    photo: Path
    record: JobRecord | None
    error: str


@contextmanager
def open_journal(directory: Path | None, command: str) -> Iterator[JobJournal]:
    """Open and lock the journal of `directory`, or a temporary one if that is None.

    The lock is SQLite's own, which the operating system releases if the process is killed.
    """
    path = (directory or Path()) / JOURNAL_FILE_NAME
    try:
        database = sqlite3.connect(path if directory else "", timeout=LOCK_TIMEOUT_SECONDS, isolation_level=None)
        try:
            # Without synchronous writes a killed process still loses nothing, and an fsync takes longer than a photo.
            database.executescript("""
                PRAGMA synchronous = OFF; PRAGMA journal_size_limit = 0;
                BEGIN EXCLUSIVE; PRAGMA locking_mode = EXCLUSIVE; COMMIT;
            """)
            (version,) = database.execute("PRAGMA user_version").fetchone()
            FILE_FORMAT.validate_header(path, {"format": FILE_FORMAT.name, "version": version})
            if version < FILE_FORMAT.version:
                upgrade_schema(database, path.parent)
            yield JobJournal(database, path.parent, command)
        finally:
            database.close()
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            message = f"{directory}: another blurseg run is writing to this directory; wait for it, or change --out"
            raise BlursegError(message) from error
        advice = "" if isinstance(error, sqlite3.OperationalError) else "; delete it to start a new journal"
        raise BlursegError(f"{path}: {error}{advice}") from error


class JobJournal:
    """One run of `command` on the journal of `directory`."""

    def __init__(self, database: sqlite3.Connection, directory: Path, command: str) -> None:
        self._database, self._command = database, command
        self._directory, self._real_directory = directory, directory.resolve()
        # A temporary table is in an unlinked file, so images neither fill memory nor outlive the process.
        database.execute(
            "CREATE TEMP TABLE run_images (input_id INTEGER, name TEXT, data, PRIMARY KEY (input_id, name))"
        )
        database.execute("CREATE TEMP TABLE run_inputs (input_id INTEGER, succeeded INTEGER, entry TEXT)")

    def identify_input(self, photo: Path) -> int:
        """The id of `photo`, which is new unless it is an earlier input that is unchanged, moved or retouched."""
        size, stat_key = get_file_status(photo)
        location, relative_location = encode_locations(photo, self._real_directory)
        query = "SELECT id FROM inputs WHERE location = ? AND stat_key = ?"
        if not photo.is_fifo() and (row := self._database.execute(query, (location, stat_key)).fetchone()):
            return row[0]
        input_id = None
        if photo.is_file():
            with suppress(InputError):
                input_id = self._match_content(photo, size, location, relative_location)
        if input_id is None:
            statement = "INSERT INTO inputs (name) VALUES (?) RETURNING id"
            [(input_id,)] = self._database.execute(statement, (os.fsencode(photo.name),))
        statement = "UPDATE inputs SET location = ?, relative_location = ?, size = ?, stat_key = ? WHERE id = ?"
        self._database.execute(statement, (location, relative_location, size, stat_key, input_id))
        return input_id

    def _match_content(self, photo: Path, size: int, location: bytes, relative_location: bytes) -> int | None:
        """The id of the earlier input that `photo` is a version of. The file is read only if there is a candidate."""
        name = os.fsencode(photo.name)
        query = "SELECT id, digest, fingerprint FROM inputs WHERE location = ? OR relative_location = ? ORDER BY -id"
        same_path_rows = self._database.execute(query, (location, relative_location)).fetchall()
        query = "SELECT 1 FROM inputs WHERE name = ? AND size = ?"
        if not same_path_rows and not self._database.execute(query, (name, size)).fetchone():
            return None

        digest = compute_file_digest(photo)
        for input_id, stored_digest, _ in same_path_rows:
            if stored_digest == digest:
                return input_id
        query = "SELECT id, location FROM inputs WHERE name = ? AND size = ? AND digest = ?"
        for input_id, old_location in self._database.execute(query, (name, size, digest)).fetchall():
            if not Path(os.fsdecode(old_location)).exists():  # moved, as opposed to copied
                return input_id
        fingerprint = None
        for input_id, stored_digest, stored_fingerprint in same_path_rows:
            if stored_digest is None:  # a migrated or unfinished input, which only its path identifies
                return input_id
            if stored_fingerprint:
                fingerprint = fingerprint or compute_fingerprint(photo, read_image(photo))
                if fingerprint.matches(Fingerprint(*json.loads(stored_fingerprint))):
                    return input_id
        return None

    def get_record(self, input_id: int) -> JobRecord | None:
        query = "SELECT record FROM jobs WHERE command = ? AND input_id = ?"
        if not (row := self._database.execute(query, (self._command, input_id)).fetchone()):
            return None
        stored = json.loads(row[0])
        return JobRecord(stored["result"], stored["notes"], stored["extras"], cache_key=stored["cache_key"])

    def get_output(self, path: Path) -> OutputEntry | None:
        query = "SELECT input_id, digest FROM outputs WHERE path = ?"
        row = self._database.execute(query, (self._encode_path(path),)).fetchone()
        return OutputEntry(*row) if row else None

    def list_outputs(self, input_id: int) -> list[tuple[str, Path]]:
        """The kind and path of each output recorded for an input, newest first."""
        query = "SELECT kind, path FROM outputs WHERE input_id = ? ORDER BY rowid DESC"
        return [(kind, self._decode_path(path)) for kind, path in self._database.execute(query, (input_id,))]

    def list_foreign_outputs(self, stem: Path, input_id: int) -> list[tuple[str, Path]]:
        """The kind and path of each output that another input's job recorded under `stem`."""
        query = "SELECT kind, path FROM outputs WHERE stem = ? AND input_id != ?"
        rows = self._database.execute(query, (self._encode_path(stem), input_id))
        return [(kind, self._decode_path(path)) for kind, path in rows]

    def claim_outputs(self, job: Job, kinds: Collection[str]) -> None:
        """Record that `job` is about to write `kinds`, so that they remain its own if the process is killed."""
        self._put_outputs(job, dict.fromkeys(kinds, PENDING_DIGEST))

    def put_outcome(self, outcome: Outcome) -> None:
        """Record the files that a job wrote, and its record if it succeeded."""
        job, record = outcome.job, outcome.record
        with self._transaction():
            statement = "DELETE FROM outputs WHERE digest = ? AND path = ?"
            for path in job.output_paths.values():
                self._database.execute(statement, (PENDING_DIGEST, self._encode_path(path)))
            self._put_outputs(job, outcome.output_digests)
            if record or outcome.output_digests:
                statement = "UPDATE inputs SET digest = ? WHERE id = ?"
                self._database.execute(statement, (outcome.input_digest, job.input_id))
            if record:
                statement = "UPDATE inputs SET fingerprint = ? WHERE id = ?"
                self._database.execute(statement, (record.fingerprint and json.dumps(record.fingerprint), job.input_id))
                self._put_record(job.input_id, record)

    def update_record(self, input_id: int, record: JobRecord, output_digests: Mapping[Path, str | None]) -> None:
        """Replace a finished job's record, and the digests of the outputs that were rewritten with it."""
        with self._transaction():
            self._put_record(input_id, record)
            for path, digest in output_digests.items():
                statement = "UPDATE outputs SET digest = ? WHERE path = ?"
                self._database.execute(statement, (digest or "", self._encode_path(path)))

    def _put_record(self, input_id: int, record: JobRecord) -> None:
        stored = {
            "result": record.result,
            "notes": record.notes,
            "extras": record.extras,
            "cache_key": record.cache_key,
        }
        self._database.execute("REPLACE INTO jobs VALUES (?, ?, ?)", (self._command, input_id, json.dumps(stored)))

    def append_run_entry(self, outcome: Outcome) -> None:
        entry = [str(outcome.job.photo), outcome.error]
        row = (outcome.job.input_id, outcome.record is not None, json.dumps(entry))
        self._database.execute("INSERT INTO run_inputs VALUES (?, ?, ?)", row)
        if record := outcome.record:
            self.put_report_images(outcome.job.input_id, record.images)
            if record.miniature is not None:
                self.put_miniature(outcome.job.input_id, record.miniature)

    def put_report_images(self, input_id: int, images: ReportImages) -> None:
        rows = [(input_id, name, data_uri) for name, data_uri in images.items()]
        self._database.executemany("REPLACE INTO run_images VALUES (?, ?, ?)", rows)

    def get_report_images(self, input_id: int) -> ReportImages:
        query = "SELECT name, data FROM run_images WHERE input_id = ? AND name != 'miniature'"
        return cast(ReportImages, dict(self._database.execute(query, (input_id,))))

    def put_miniature(self, input_id: int, miniature: RGBImage) -> None:
        data = len(miniature).to_bytes(2) + miniature.tobytes()
        self._database.execute("REPLACE INTO run_images VALUES (?, 'miniature', ?)", (input_id, data))

    def get_miniature(self, input_id: int) -> RGBImage | None:
        query = "SELECT data FROM run_images WHERE input_id = ? AND name = 'miniature'"
        row = self._database.execute(query, (input_id,)).fetchone()
        return np.frombuffer(row[0], np.uint8, offset=2).reshape(int.from_bytes(row[0][:2]), -1, 3) if row else None

    def iterate_run_entries(self) -> Iterator[RunEntry]:
        for input_id, entry in self._database.execute("SELECT input_id, entry FROM run_inputs ORDER BY rowid"):
            photo, error = json.loads(entry)
            yield RunEntry(input_id, Path(photo), None if error else self.get_record(input_id), error)

    def get_summary_digest(self, name: str) -> str | None:
        row = self._database.execute("SELECT digest FROM summaries WHERE name = ?", (name,)).fetchone()
        return row[0] if row else None

    def put_summary_digest(self, name: str, digest: str | None) -> None:
        self._database.execute("REPLACE INTO summaries VALUES (?, ?)", (name, digest))

    def is_summary_superseded(self, name: str) -> bool:
        """Whether the current run repeats the one that wrote `name`: it has all its inputs, except deleted ones."""
        query = """
            SELECT location, id IN (SELECT input_id FROM run_inputs) FROM inputs
            WHERE id IN (SELECT input_id FROM summary_inputs WHERE name = ?)
        """
        rows = self._database.execute(query, (name,)).fetchall()
        dropped_paths = [Path(os.fsdecode(location)) for location, is_in_run in rows if not is_in_run]
        if rows and len(dropped_paths) == len(rows):
            return False
        # A missing directory may be an unmounted memory card.
        return all(path.parent.exists() and not path.exists() for path in dropped_paths)

    def put_summary(self, name: str, digest: str | None) -> None:
        """Record that the file `name` has results for the current run's inputs."""
        with self._transaction():
            self.put_summary_digest(name, digest)
            self._database.execute("DELETE FROM summary_inputs WHERE name = ?", (name,))
            statement = "INSERT INTO summary_inputs SELECT ?, input_id FROM run_inputs WHERE succeeded"
            self._database.execute(statement, (name,))

    def _put_outputs(self, job: Job, digests: Mapping[str, str]) -> None:
        for kind, digest in digests.items():
            row = (self._encode_path(job.output_paths[kind]), self._encode_path(job.stem), kind, job.input_id, digest)
            self._database.execute("REPLACE INTO outputs VALUES (?, ?, ?, ?, ?)", row)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._database:
            self._database.execute("BEGIN")
            yield

    def _encode_path(self, path: Path) -> bytes:
        return os.fsencode("/".join(path.parts[len(self._directory.parts) :]))

    def _decode_path(self, stored: bytes) -> Path:
        return self._directory / os.fsdecode(stored)
