"""What a command does to one input. The same code runs in a local thread and on a cluster's worker."""

import errno
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, TypedDict

from blurseg import __version__
from blurseg.batch.identity import Fingerprint, compute_file_digest, compute_output_digest
from blurseg.batch.jobs import Job
from blurseg.errors import BlursegError, is_out_of_memory
from blurseg.exports.contact_sheet import MaskRuns, ReportImages
from blurseg.imaging.arrays import RGBImage
from blurseg.io.files import OutputConflictError, protect_files
from blurseg.utils.concurrency import get_thread_cached

type ResultJson = dict[str, Any]
"""A result as JSON. Its keys depend on the command."""

_FATAL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)


class SummaryExtras(TypedDict, total=False):
    """What a photo contributes to the run's summaries and bursts.

    Attributes:
        annotations: For COCO.
        thumbnail_mask: The mask at thumbnail size, for the report.
        capture_time: In ISO 8601, without a time zone.
        camera: The model and serial number.
        burst_key: A digest of the frames with which the result's `burst` was computed.
    """

    annotations: list[Any]
    thumbnail_mask: MaskRuns
    capture_time: str
    camera: str
    burst_key: str


@dataclass(frozen=True)
class JobRecord:
    """The result of a successful job.

    Attributes:
        result: What `--json` prints. Its `files` has the path of each output kind.
        notes: Messages for the user that are not errors.
        extras: The input's contribution to the run's summaries.
        fingerprint: Recognizes the photo after retouching.
        images: Data URIs for the report. Like `miniature`, they are never stored in the journal.
        miniature: From `create_miniature`, to find bursts.
        cache_key: A digest of the input, the settings and the output paths.
    """

    result: ResultJson
    notes: list[str] = field(default_factory=list)
    extras: SummaryExtras = field(default_factory=SummaryExtras)
    _: KW_ONLY
    fingerprint: Fingerprint | None = None
    images: ReportImages = field(default_factory=ReportImages)
    miniature: RGBImage | None = None
    cache_key: str = ""


@dataclass(frozen=True)
class Outcome:
    """How a job ended: with a `record`, an `error` line, or `conflicting_paths`.

    Attributes:
        skipped: The record is from an earlier run, and still valid.
        is_fatal: The error would recur for every other job.
        conflicting_paths: Existing files that the job would have changed. It wrote nothing, and needs other names.
        output_digests: The digest of each output kind written, even if the job then failed.
    """

    job: Job
    record: JobRecord | None = None
    _: KW_ONLY
    skipped: bool = False
    error: str = ""
    is_fatal: bool = False
    conflicting_paths: Sequence[Path] = ()
    input_digest: str = ""
    output_digests: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Task(ABC):
    """A command's settings, as picklable values."""

    command: ClassVar[str]

    @abstractmethod
    def list_output_kinds(self, photo: Path) -> Sequence[str]:
        """The output kinds that are written for `photo`."""

    def load_model(self) -> Any:
        """Load the models and whatever else every job needs. Invalid settings raise here."""
        return None

    @abstractmethod
    def process_job(self, job: Job) -> JobRecord:
        """Read the input and write its outputs."""

    def restore_record(self, job: Job, record: JobRecord) -> JobRecord:
        """Add to a skipped job's `record` what the journal does not store."""
        return record

    @property
    def model(self) -> Any:
        """The calling thread's cached result of `load_model`. The networks inside it are shared between threads."""
        return get_thread_cached(self.settings_key, self.load_model)

    @cached_property
    def settings_key(self) -> str:
        """A key that changes with the release, the options and the contents of any file that they name."""
        values = [getattr(self, item.name) for item in fields(self) if item.compare]
        keys = [compute_file_digest(value) if isinstance(value, Path) else value for value in values]
        return repr([__version__, self.command, *keys])

    def run_job(self, job: Job, previous_record: JobRecord | None = None) -> Outcome:
        """Process `job`, unless `previous_record` is still valid. A failure is returned, never raised."""
        input_digest = ""
        try:
            input_digest = compute_file_digest(job.photo)
            key_fields = [self.settings_key, input_digest, str(job.photo), *map(str, job.output_paths.values())]
            cache_key = hashlib.sha256(ascii(key_fields).encode()).hexdigest()
            if previous_record and previous_record.cache_key == cache_key and _has_outputs(job, previous_record):
                return Outcome(job, self.restore_record(job, previous_record), skipped=True)
            with protect_files(job.unverified_paths):
                record = replace(self.process_job(job), cache_key=cache_key)
        except OutputConflictError as conflict:
            return Outcome(job, conflicting_paths=conflict.conflicting_paths)
        except Exception as error:  # not even a plug-in's bug may stop the other jobs
            kinds = [kind for kind, path in job.output_paths.items() if path not in job.unverified_paths]
            return Outcome(
                job,
                error=_format_error(job, error),
                is_fatal=isinstance(error, OSError) and error.errno in _FATAL_ERRNOS,
                input_digest=input_digest,
                output_digests=_compute_output_digests(job, kinds),
            )
        output_digests = _compute_output_digests(job, record.result["files"])
        return Outcome(job, record, input_digest=input_digest, output_digests=output_digests)

    def prepare_output_paths(self, job: Job) -> dict[str, Path]:
        """Create the job's output directory, and return the path of each output kind."""
        if job.output_paths:
            job.stem.parent.mkdir(parents=True, exist_ok=True)
        return dict(job.output_paths)


def get_path_fields(job: Job, paths: dict[str, Path]) -> ResultJson:
    """The keys that end every command's result."""
    return {"photo": str(job.photo), "files": {kind: str(path) for kind, path in paths.items()}}


def _has_outputs(job: Job, record: JobRecord) -> bool:
    paths = [job.output_paths[kind] for kind in record.result["files"]]
    return job.unverified_paths.isdisjoint(paths) and all(path.exists() for path in paths)


def _compute_output_digests(job: Job, kinds: Iterable[str]) -> dict[str, str]:
    return {kind: digest for kind in kinds if (digest := compute_output_digest(job.output_paths[kind]))}


def _format_error(job: Job, error: Exception) -> str:
    if is_out_of_memory(error):
        cause = "out of memory; lower --workers, or use a smaller photo"
    elif isinstance(error, BlursegError):
        cause = str(error).removeprefix(f"{job.photo}: ")
    elif isinstance(error, OSError):
        cause = f"cannot write into {job.stem.parent}: {error.strerror or error}"
    else:
        cause = f"{type(error).__name__}: {error}"
    return f"{job.photo}: {cause}"
