"""Finds the bursts among a run's finished photos, and marks their records, JSON files and sidecars."""

import hashlib
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import cast

from blurseg.batch.burst_comparison import BurstFrame, FrameScore, compare_frames
from blurseg.batch.burst_grouping import Frame, group_sequence, split_sequences
from blurseg.batch.burst_marks import BurstMark, build_burst_mark, renumber_burst_mark
from blurseg.batch.identity import compute_output_digest
from blurseg.batch.journal import JobJournal
from blurseg.batch.likeness import create_miniature
from blurseg.batch.pools import Pool
from blurseg.batch.tasks.base import JobRecord, ResultJson
from blurseg.batch.tasks.segmentation import MARKED_KINDS, SegmentTask
from blurseg.errors import InputError
from blurseg.exports import xmp
from blurseg.imaging.arrays import RGBImage
from blurseg.io.files import write_json
from blurseg.io.images import read_image
from blurseg.io.outputs import SIDECAR_KINDS
from blurseg.segmentation.scene import Scene

type Burst = list[int]
"""The journal's input ids of the frames."""

_STATE_NAME = "bursts"
"""The journal's summary whose digest covers the inputs and marks of the last run that finished marking."""


class BurstMarker:
    """Marks the photos of the current run of `journal`. Photos are decoded on `pool`, and files are written here."""

    def __init__(self, task: SegmentTask, journal: JobJournal, pool: Pool) -> None:
        self._task, self._journal, self._pool = task, journal, pool

    def find_bursts(self) -> list[Burst]:
        """The bursts, in the order of their first inputs."""
        if not self._task.find_bursts:
            return []
        if self._journal.get_summary_digest(_STATE_NAME) == self._compute_state_digest():
            return self._list_marked_bursts()
        frames = [
            _describe_frame(input_id, record)
            for input_id, photo, record, _ in self._journal.iterate_run_entries()
            if record and photo.is_file()  # a pipe cannot be read again
        ]
        sequences = split_sequences(frames)
        self._restore_miniatures([frame.input_id for sequence in sequences for frame in sequence])
        positions = {frame.input_id: position for position, frame in enumerate(frames)}
        groups = (group for sequence in sequences for group in group_sequence(sequence, self._journal.get_miniature))
        bursts = [sorted((frame.input_id for frame in group), key=positions.__getitem__) for group in groups]
        return sorted(bursts, key=lambda burst: positions[burst[0]])

    def mark_bursts(self, bursts: Sequence[Burst]) -> Iterator[str]:
        """Mark `bursts`, and unmark all other photos. Yield for each burst why it was not compared, or ""."""
        pending = [burst for burst in bursts if not self._is_compared(burst)]
        comparisons = self._submit_comparisons(pending)
        pending_ids, marked_ids, is_complete = {burst[0] for burst in pending}, set(), True
        for group, burst in enumerate(bursts, 1):
            if burst[0] not in pending_ids:
                self._renumber_burst(group, burst)
            elif error := (comparison := next(comparisons)).exception():  # it must not cost the run its report
                is_complete, cause = False, str(error) or type(error).__name__
                yield f"{self._get_record(burst[0]).result['photo']}: its burst was not compared: {cause}"
                continue
            else:
                self._put_scores(group, burst, comparison.result())
            marked_ids.update(burst)
            yield ""
        for input_id, _, record, _ in self._journal.iterate_run_entries():
            if record and input_id not in marked_ids:
                self._put_mark(input_id, record, None, "")
        self._journal.put_summary_digest(_STATE_NAME, self._compute_state_digest() if is_complete else None)

    def _submit_comparisons(self, bursts: list[Burst]) -> Iterator[Future[list[FrameScore]]]:
        """A future per burst, with a bounded number pending. `Executor.map` would end at the first failure."""
        futures = deque[Future[list[FrameScore]]]()
        # These threads only wait for the pool, which thus divides even a single burst among its workers.
        coordinators = ThreadPoolExecutor(self._pool.max_pending)
        try:
            for burst in bursts:
                frames = [self._get_burst_frame(input_id) for input_id in burst]
                futures.append(coordinators.submit(compare_frames, frames, self._task.write_report, self._pool))
                if len(futures) >= self._pool.max_pending:
                    yield futures.popleft()
            while futures:
                yield futures.popleft()
        finally:
            coordinators.shutdown(wait=False)

    def _compute_state_digest(self) -> str:
        digest = hashlib.sha256()
        for entry in self._journal.iterate_run_entries():
            if entry.record:
                digest.update(ascii((entry.record.cache_key, entry.record.result.get("burst", "unknown"))).encode())
        return digest.hexdigest()

    def _list_marked_bursts(self) -> list[Burst]:
        bursts: dict[int, Burst] = {}
        for input_id, _, record, _ in self._journal.iterate_run_entries():
            if record and (mark := record.result["burst"]):
                bursts.setdefault(mark["group"], []).append(input_id)
        return list(bursts.values())

    def _restore_miniatures(self, input_ids: list[int]) -> None:
        """Decode those of `input_ids` that `--resume` skipped."""
        missing_ids = [input_id for input_id in input_ids if self._journal.get_miniature(input_id) is None]
        photos = (Path(self._get_record(input_id).result["photo"]) for input_id in missing_ids)
        miniatures = self._pool.executor.map(_read_miniature, photos, buffersize=self._pool.max_pending)
        for input_id, miniature in zip(missing_ids, miniatures, strict=True):
            if miniature is not None:
                self._journal.put_miniature(input_id, miniature)

    def _get_record(self, input_id: int) -> JobRecord:
        return cast(JobRecord, self._journal.get_record(input_id))

    def _get_burst_frame(self, input_id: int) -> BurstFrame:
        result = self._get_record(input_id).result
        subject = result["subject_kind"], result["subject_box"]
        return BurstFrame(Path(result["photo"]), (result["height"], result["width"]), *subject, result["sharpness"])

    def _compute_burst_key(self, burst: Burst) -> str:
        return hashlib.sha256("".join(self._get_record(input_id).cache_key for input_id in burst).encode()).hexdigest()

    def _is_compared(self, burst: Burst) -> bool:
        key = self._compute_burst_key(burst)
        return all(self._get_record(input_id).extras.get("burst_key") == key for input_id in burst)

    def _renumber_burst(self, group: int, burst: Burst) -> None:
        for input_id in burst:
            record = self._get_record(input_id)
            mark = renumber_burst_mark(record.result["burst"], group)
            self._put_mark(input_id, record, mark, record.extras["burst_key"])

    def _put_scores(self, group: int, burst: Burst, scores: list[FrameScore]) -> None:
        key = self._compute_burst_key(burst)
        ranking = sorted(zip(burst, scores, strict=True), key=lambda item: -item[1].relative_sharpness)
        for rank, (input_id, score) in enumerate(ranking, 1):
            mark = build_burst_mark(group, len(burst), rank, score.relative_sharpness, score.box, score.crop_center)
            self._put_mark(input_id, self._get_record(input_id), mark, key)
            if score.crop:
                self._journal.put_report_images(input_id, {"crop": score.crop})

    def _put_mark(self, input_id: int, record: JobRecord, mark: BurstMark | None, burst_key: str) -> None:
        """Store `mark` in the record, and in each of its outputs that is unedited."""
        if record.result.get("burst", "unknown") == mark and record.extras.get("burst_key", "") == burst_key:
            return
        result: ResultJson = record.result | {"burst": mark}
        digests = {}
        for kind in MARKED_KINDS.intersection(result["files"]):
            path = Path(result["files"][kind])
            entry = self._journal.get_output(path)
            if kind == "json" and entry and entry.digest == compute_output_digest(path):
                write_json(path, result)
            elif kind in SIDECAR_KINDS and xmp.is_unedited_sidecar(path):
                verdict = xmp.Verdict(result["rating"], Scene(result["scene"]))
                xmp.write_sidecar(path, verdict, Path(result["photo"]), mark["best"] if mark else None)
            else:
                continue
            digests[path] = compute_output_digest(path)
        extras = record.extras | {"burst_key": burst_key}
        self._journal.update_record(input_id, replace(record, result=result, extras=extras), digests)


def _describe_frame(input_id: int, record: JobRecord) -> Frame:
    time = record.extras.get("capture_time")
    seconds = datetime.fromisoformat(time).replace(tzinfo=UTC).timestamp() if time else None
    return Frame(input_id, record.extras.get("camera", ""), (record.result["height"], record.result["width"]), seconds)


def _read_miniature(photo: Path) -> RGBImage | None:
    try:
        return create_miniature(read_image(photo))
    except InputError:  # deleted or damaged since its job
        return None
