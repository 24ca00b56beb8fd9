"""The files that cover all photos of one `blurseg run`: the report and the COCO data set."""

import os
from collections.abc import Callable, Iterator, Mapping
from itertools import count
from pathlib import Path

from blurseg.batch.identity import compute_output_digest
from blurseg.batch.journal import JobJournal, RunEntry
from blurseg.batch.tasks.segmentation import SegmentTask
from blurseg.errors import InputError
from blurseg.exports import coco, contact_sheet
from blurseg.io.files import OutputConflictError, protect_files
from blurseg.io.outputs import has_signature

type _Writer = Callable[[Path, JobJournal], None]


def list_summary_paths(task: SegmentTask, output_directory: Path) -> list[Path]:
    """The default paths of the summaries that `task` requests."""
    return [output_directory / name for writers in _select_writers(task) for name in writers]


def validate_summary_paths(task: SegmentTask, output_directory: Path, journal: JobJournal) -> None:
    """Raise `InputError` if a file that never was blurseg's has the name of a summary."""
    for path in list_summary_paths(task, output_directory):
        if os.path.lexists(path) and not has_signature(path) and journal.get_summary_digest(path.name) is None:
            raise InputError(f"{path}: blurseg did not write this file; move it, or change --out")


def write_summaries(task: SegmentTask, output_directory: Path, journal: JobJournal) -> list[Path]:
    """Write the summaries of the current run and return their paths.

    A name is numbered (`report-2.csv`) if the file is edited, or has results that this run does not repeat.
    """
    paths = []
    for writers in _select_writers(task):
        for number in count(1):
            numbered = {_number_path(output_directory / name, number): write for name, write in writers.items()}
            if _try_write_summaries(numbered, journal):
                paths += list(numbered)
                break
    return paths


def _select_writers(task: SegmentTask) -> list[dict[str, _Writer]]:
    """The writer of each file name, in groups that share a number."""
    groups: list[dict[str, _Writer]] = []
    if "coco" in task.output_kinds:
        groups.append({coco.FILE_NAME: _write_coco})
    if task.write_report:
        groups.append({contact_sheet.CSV_FILE_NAME: _write_csv, contact_sheet.HTML_FILE_NAME: _write_html})
    return groups


def _number_path(path: Path, number: int) -> Path:
    return path if number == 1 else path.with_stem(f"{path.stem}-{number}")


def _try_write_summaries(writers: Mapping[Path, _Writer], journal: JobJournal) -> bool:
    """Write all the files, or none if that would lose the contents of one."""
    unverified_paths = set()
    for path in filter(os.path.lexists, writers):
        digest = journal.get_summary_digest(path.name)
        if digest and not journal.is_summary_superseded(path.name):
            return False
        if not digest or digest != compute_output_digest(path):
            unverified_paths.add(path)
    try:
        with protect_files(unverified_paths):
            for path, write in writers.items():
                write(path, journal)
    except OutputConflictError:
        return False
    for path in writers:
        journal.put_summary(path.name, compute_output_digest(path))
    return True


def _write_coco(path: Path, journal: JobJournal) -> None:
    root = _find_photo_root(journal)

    def iterate_entries() -> Iterator[coco.Entry]:
        for _, photo, record, _ in journal.iterate_run_entries():
            if record:
                yield _get_relative_name(photo, root), record.result, record.extras["annotations"]

    coco.write_dataset(path, iterate_entries)


def _find_photo_root(journal: JobJournal) -> str | None:
    return find_common_directory({os.path.abspath(entry.photo.parent) for entry in journal.iterate_run_entries()})  # noqa: PTH100


def _get_relative_name(photo: Path, root: str | None) -> str:
    return Path(os.path.relpath(photo, root) if root else photo.absolute()).as_posix()


def find_common_directory(directories: set[str]) -> str | None:
    """The deepest ancestor of all the absolute `directories`; None if they are on different Windows drives."""
    try:
        return os.path.commonpath(directories)
    except ValueError:
        return None


def _write_csv(path: Path, journal: JobJournal) -> None:
    contact_sheet.write_csv(path, map(_build_row, journal.iterate_run_entries()))


def _write_html(path: Path, journal: JobJournal) -> None:
    root = _find_photo_root(journal)

    def iterate_cards() -> Iterator[contact_sheet.Card]:
        for entry in journal.iterate_run_entries():
            images, extras = journal.get_report_images(entry.input_id), entry.record.extras if entry.record else {}
            if "thumbnail_mask" in extras:
                images["overlay"] = contact_sheet.encode_overlay(extras["thumbnail_mask"])
            yield contact_sheet.Card(
                row=_build_row(entry),
                name=_get_relative_name(entry.photo, root),
                link=contact_sheet.build_link(entry.photo, path.parent),
                capture_time=extras.get("capture_time"),
                images=images,
            )

    contact_sheet.write_sheet(path, iterate_cards(), root or "")


def _build_row(entry: RunEntry) -> contact_sheet.ReportRow:
    if entry.record is None:
        return {"photo": str(entry.photo), "error": entry.error}
    return contact_sheet.build_row(entry.record.result)
