"""Names each input's outputs so that a run replaces only that input's own, unedited files."""

import filecmp
import os
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path

from blurseg.batch.identity import compute_output_digest
from blurseg.batch.jobs import BatchInput, Job
from blurseg.batch.journal import PENDING_DIGEST, JobJournal
from blurseg.io.outputs import (
    EXTERNALLY_NAMED_KINDS,
    OUTPUT_SUFFIXES,
    SIDECAR_KINDS,
    get_external_stem,
    get_output_path,
    has_signature,
)

_STREAMED_KINDS = frozenset({"frames", "lines", "video", "frame_images", "frame_masks", "frame_list"})
"""A video's outputs. They are too large to regenerate for comparison, so the journal records a claim in advance."""


class JobPlanner:
    """Plans the jobs of one run. Each is planned just before it starts, so that it respects edits made meanwhile.

    Args:
        inputs: All inputs of the run. A name that several of them could take goes to none.
        reserved_paths: Paths that no job may write.
    """

    def __init__(self, inputs: Sequence[BatchInput], journal: JobJournal, reserved_paths: Iterable[Path] = ()) -> None:
        self._journal = journal
        self._claim_counts = Counter(
            key for photo, directory in inputs for key in {_hash_path(directory / name) for name in _list_stems(photo)}
        )
        self._owner_ids: dict[int, int | None] = {}
        self.reserve_paths(reserved_paths)

    def reserve_paths(self, paths: Iterable[Path]) -> None:
        self._owner_ids.update(dict.fromkeys(map(_hash_path, paths)))

    def plan_job(self, item: BatchInput, kinds: Sequence[str]) -> Job:
        input_id = self._journal.identify_input(item.path)
        unverified_paths: set[Path] = set()
        # A name that another tool looks up is chosen separately, so that no other output's collision changes it.
        shared_kinds = [kind for kind in kinds if kind not in EXTERNALLY_NAMED_KINDS]
        stem = self._choose_stem(item, input_id, shared_kinds, unverified_paths)
        paths = {}
        for kind in kinds:
            kind_stem = stem if kind in shared_kinds else self._choose_stem(item, input_id, [kind], unverified_paths)
            paths[kind] = get_output_path(kind_stem, kind)
        return Job(item.path, input_id, stem, paths, frozenset(unverified_paths))

    def claim_outputs(self, job: Job) -> None:
        """Call this before `job` runs. An existing output keeps its digest, so that a later edit is still detected."""
        new_kinds = [kind for kind, path in job.output_paths.items() if kind in _STREAMED_KINDS and not path.exists()]
        self._journal.claim_outputs(job, new_kinds)

    def _choose_stem(self, item: BatchInput, input_id: int, kinds: list[str], unverified_paths: set[Path]) -> Path:
        """Take the first usable stem for `kinds`, and add its existing but unverified files to `unverified_paths`."""
        if not kinds:
            return item.output_directory / item.path.stem
        is_external = kinds[0] in EXTERNALLY_NAMED_KINDS
        candidates = self._iterate_stems(item, input_id, kinds)
        while True:
            stem = next(candidates)
            paths = {kind: get_output_path(stem, kind) for kind in kinds}
            keys = [_hash_path(path) for path in paths.values()]
            if not is_external:
                keys.append(_hash_path(f"{stem}/"))
            if any(self._owner_ids.get(key, input_id) != input_id for key in keys):
                continue
            if not is_external and self._is_foreign_stem(stem, input_id):
                continue
            if kinds[0] in SIDECAR_KINDS and (neighbor := _find_described_photo(stem, item.path)):
                if not _is_same_photo(neighbor, item.path):
                    continue
                # Beside its photo, a sidecar under another name is useless. `write_sidecar` keeps the user's own.
                paths = {}
            unverified = self._list_unverified_paths(paths, input_id)
            if unverified is not None:
                unverified_paths.update(unverified)
                self._owner_ids.update(dict.fromkeys(keys, input_id))
                return stem

    def _iterate_stems(self, item: BatchInput, input_id: int, kinds: Collection[str]) -> Iterator[Path]:
        """Candidates by preference: those of the input's existing outputs, then the shortest that is uncontested."""
        photo, directory = item
        stems = _list_stems(photo)
        for kind in EXTERNALLY_NAMED_KINDS.intersection(kinds):
            stems = stems[stems.index(get_external_stem(photo, kind)) :]
            if self._claim_counts[_hash_path(directory / stems[0])] == 1:
                yield directory / stems[0]
        for kind, path in self._journal.list_outputs(input_id):
            if kind in kinds and path.parent == directory and path.exists():
                yield directory / path.name.removesuffix(OUTPUT_SUFFIXES[kind])
        yield from (directory / name for name in stems if self._claim_counts[_hash_path(directory / name)] == 1)
        yield from (directory / f"{stems[-1]}-{number}" for number in count(1))

    def _is_foreign_stem(self, stem: Path, input_id: int) -> bool:
        outputs = self._journal.list_foreign_outputs(stem, input_id)
        return any(kind not in EXTERNALLY_NAMED_KINDS and path.exists() for kind, path in outputs)

    def _list_unverified_paths(self, paths: dict[str, Path], input_id: int) -> list[Path] | None:
        """The `paths` that may or may not be the input's unedited outputs; None if one is certainly not.

        An edited file is indistinguishable from one that a killed run wrote, until the job has reproduced it.
        """
        unverified = []
        for kind, path in paths.items():
            if not os.path.lexists(path):
                continue
            entry = self._journal.get_output(path)
            if entry and entry.input_id != input_id:
                return None
            if entry and entry.digest == PENDING_DIGEST and has_signature(path):
                continue
            if entry and entry.digest == compute_output_digest(path):
                continue
            if kind in _STREAMED_KINDS or not (kind in SIDECAR_KINDS or has_signature(path)):
                return None
            unverified.append(path)
        return unverified


def _list_stems(photo: Path) -> tuple[str, ...]:
    return photo.stem, photo.name, f"{photo.absolute().parent.name}-{photo.name}"


def _find_described_photo(stem: Path, photo: Path) -> Path | None:
    """The existing photo to which an editor would apply the sidecar `stem`.xmp, if it has the suffix of `photo`."""
    candidate = stem if stem.suffix == photo.suffix else Path(f"{stem}{photo.suffix}")
    return candidate if candidate.is_file() else None


def _is_same_photo(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second) or filecmp.cmp(first, second, shallow=False)
    except OSError:
        return False


def _hash_path(path: Path | str) -> int:
    """Paths that macOS or Windows would treat as one file have the same hash."""
    return hash(unicodedata.normalize("NFC", str(path)).casefold())
