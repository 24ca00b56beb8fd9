"""What the batch commands share: the journal, progress, one line per input, and the exit status."""

import json
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import typer

from blurseg.batch.discovery import Discovery
from blurseg.batch.jobs import BatchInput, Job
from blurseg.batch.journal import JobJournal, open_journal
from blurseg.batch.planning import JobPlanner
from blurseg.batch.pools import Pool
from blurseg.batch.runner import JobRunner, remove_partial_outputs
from blurseg.batch.tasks.base import JobRecord, ResultJson, Task
from blurseg.cli.console import StyledText, create_progress_bar, format_count, print_error, print_line, stderr, stdout
from blurseg.errors import BlursegError, InputError
from blurseg.io.outputs import EXTERNALLY_NAMED_KINDS, OUTPUT_SUFFIXES, get_external_stem
from blurseg.utils.stderr import suppress_native_stderr

type ResultFormatter = Callable[[ResultJson], list[StyledText]]

INTERRUPTED_EXIT_STATUS = 130
_RESUME_ADVICE = "run the same command with --resume to finish"
_KIND_LABELS = {
    "lines": "json",
    "video": "overlay",
    "deblurred": "the photo",
    "changes_overlay": "overlay",
    "changes_json": "json",
    "frame_images": "images",
    "frame_masks": "masks",
    "frame_list": "json",
}


class Batch:
    """One run of a command.

    Attributes:
        written_labels: The output kinds and summary files that exist for this run, as an ordered set.
    """

    def __init__(self, journal: JobJournal, planner: JobPlanner, resume: bool, as_json: bool) -> None:
        self.journal, self._planner, self._resume, self._as_json = journal, planner, resume, as_json
        self.written_labels: dict[str, None] = {}
        self.processed_count = self.skipped_count = self.failed_count = 0
        self._is_json_deferred = False

    @contextmanager
    def defer_json(self) -> Iterator[None]:
        """Print the results of `--json` when the context exits, even by an error, as the journal then has them."""
        self._is_json_deferred = True
        try:
            yield
        finally:
            self._is_json_deferred = False
            for entry in self.journal.iterate_run_entries() if self._as_json else ():
                if entry.record:
                    print(json.dumps(entry.record.result), flush=True)

    def run_task(self, task: Task, inputs: Sequence[BatchInput], pool: Pool, format_result: ResultFormatter) -> None:
        runner = JobRunner(task, self._planner, self.journal, pool, self._resume)
        with create_progress_bar() as progress, closing(runner.run_inputs(inputs)) as outcomes:
            for outcome in progress.track(outcomes, len(inputs), description="Working"):
                if outcome.is_fatal:
                    raise BlursegError(f"{outcome.error}; {_RESUME_ADVICE}")
                self.journal.append_run_entry(outcome)
                if outcome.record is None:
                    print_error(outcome.error)
                    self.failed_count += 1
                    continue
                if outcome.skipped:
                    self.skipped_count += 1
                else:
                    self.processed_count += 1
                for kind in outcome.record.result["files"]:
                    self.written_labels[_KIND_LABELS.get(kind, kind)] = None
                self._print_record(outcome.job, outcome.record, format_result)

    def _print_record(self, job: Job, record: JobRecord, format_result: ResultFormatter) -> None:
        parts = [f"{job.photo}: ", *format_result(record.result)]
        if job.stem.name != job.photo.stem:
            parts.append(f" (saved as {job.stem.name}.*)")
        # In a terminal, a line that bypassed the progress bar's console would corrupt the bar.
        print_line(stderr if self._as_json or (stdout.is_terminal and stderr.is_terminal) else stdout, *parts)
        for note in record.notes:
            print_note(note)
        for kind in sorted(EXTERNALLY_NAMED_KINDS.intersection(record.result["files"])):
            expected_name = get_external_stem(job.photo, kind) + OUTPUT_SUFFIXES[kind]
            if (path := job.output_paths[kind]).name != expected_name:
                print_note(f"{path}: other tools look for {expected_name}, but that is edited or another photo's")
        if self._as_json and not self._is_json_deferred:
            print(json.dumps(record.result), flush=True)


@contextmanager
def open_batch(
    command: str,
    discovery: Discovery,
    output_directory: Path | None,
    *,
    resume: bool,
    as_json: bool,
    reserved_paths: Sequence[Path] = (),
) -> Iterator[Batch]:
    """A run that ends by printing what it wrote, and exits with status 1 if any input failed.

    `output_directory` is None if the run writes no files.
    """
    for note in discovery.notes:
        print_note(note)
    for error in discovery.errors:
        print_error(error)
    if not discovery.inputs:
        raise typer.Exit(1)
    if output_directory:
        output_directory.mkdir(parents=True, exist_ok=True)
    # libtiff, libpng, FFmpeg and Pillow add their own diagnostics to a damaged file's error line. Warning filters are
    # process-wide, so they are set here, once for all threads.
    with (
        suppress_native_stderr(),
        warnings.catch_warnings(action="ignore"),
        open_journal(output_directory, command) as journal,
    ):
        if output_directory:
            remove_partial_outputs(discovery.inputs)
        batch = Batch(journal, JobPlanner(discovery.inputs, journal, reserved_paths), resume, as_json)
        try:
            yield batch
        except KeyboardInterrupt:
            print_error(f"stopped; {_RESUME_ADVICE}")
            raise typer.Exit(INTERRUPTED_EXIT_STATUS) from None
    if batch.written_labels:
        print_line(
            stderr,
            f"Wrote {', '.join(batch.written_labels)} for {format_count(batch.processed_count, 'input')} to ",
            (str(output_directory), "bold"),
            f", and kept {batch.skipped_count} from before" if batch.skipped_count else "",
        )
    if discovery.errors or batch.failed_count:
        raise typer.Exit(1)


def print_note(message: str) -> None:
    print_line(stderr, (message, "yellow"))


def validate_output_directory(output_directory: Path) -> None:
    if output_directory.exists() and not output_directory.is_dir():
        raise InputError(f"--out {output_directory}: not a directory")
