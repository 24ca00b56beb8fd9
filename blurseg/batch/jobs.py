"""The units of work in a batch."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


class BatchInput(NamedTuple):
    """A photo or video, and the directory that receives its outputs."""

    path: Path
    output_directory: Path


@dataclass(frozen=True, slots=True)
class Job:
    """An input with the paths of its outputs.

    Attributes:
        photo: The input file, which may be a video.
        input_id: The input's key in the journal.
        stem: The path to which the outputs append their suffixes.
        output_paths: The path of each output kind.
        unverified_paths: The existing outputs that the journal cannot attribute to this input as they are. The job
            may write these only with identical contents.
    """

    photo: Path
    input_id: int
    stem: Path
    output_paths: dict[str, Path]
    unverified_paths: frozenset[Path]
