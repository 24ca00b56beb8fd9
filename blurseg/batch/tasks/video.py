"""The task of `blurseg run` for a video: per-frame images, JSON lines and an overlay video."""

import hashlib
import json
import os
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from blurseg.batch.identity import compute_output_digest
from blurseg.batch.jobs import Job
from blurseg.batch.pools import MAX_DEFAULT_WORKERS, Pool, open_local_pool
from blurseg.batch.tasks.base import JobRecord, ResultJson, Task, get_path_fields
from blurseg.batch.tasks.segmentation import IMAGE_RENDERERS, SegmentTask
from blurseg.errors import InputError
from blurseg.imaging.arrays import RGBImage
from blurseg.io.files import OutputConflictError, open_atomic
from blurseg.io.outputs import OUTPUT_SUFFIXES, write_image
from blurseg.io.video import VideoFrame, VideoReader, open_video_reader, open_video_writer
from blurseg.render import segmentation as render
from blurseg.segmentation.temporal_smoothing import SegmentedFrame, smooth_masks

_WHOLE_VIDEO_KINDS = {"overlay": "video", "json": "lines"}
"""The `--save` kinds that give one file for the whole video, and that file's kind."""


@dataclass(frozen=True)
class VideoTask(Task):
    """Segments every `every`th frame with the settings of `photos`, in `workers` threads."""

    command = "run"
    photos: SegmentTask
    every: int = 1
    smooth: bool = False
    workers: int | None = None

    @cached_property
    def settings_key(self) -> str:
        return repr([self.photos.settings_key, self.every, self.smooth])

    def list_output_kinds(self, photo: Path) -> list[str]:
        kinds = [_WHOLE_VIDEO_KINDS[kind] for kind in self.photos.output_kinds if kind in _WHOLE_VIDEO_KINDS]
        return ["frames", *kinds] if self._frame_kinds else kinds

    def process_job(self, job: Job) -> JobRecord:
        with open_video_reader(job.photo) as reader:
            paths = self.prepare_output_paths(job)
            scene_counts = self._write_outputs(reader, paths)
        if reader.error_message:
            raise InputError(f"{reader.error_message}; the outputs of {scene_counts.total()} frames are kept")
        ignored_kinds = [
            kind for kind in self.photos.output_kinds if kind not in (*self._frame_kinds, *_WHOLE_VIDEO_KINDS)
        ]
        notes = [f"{job.photo}: no {', '.join(ignored_kinds)} is saved for a video"] if ignored_kinds else []
        record = {"frames": scene_counts.total(), "scenes": dict(scene_counts)}
        return JobRecord(record | get_path_fields(job, paths), notes)

    @property
    def _frame_kinds(self) -> list[str]:
        """The `--save` kinds that give one file per frame."""
        supported_kinds = {*IMAGE_RENDERERS, "npz"} - _WHOLE_VIDEO_KINDS.keys()
        return [kind for kind in self.photos.output_kinds if kind in supported_kinds]

    def _write_outputs(self, reader: VideoReader, paths: dict[str, Path]) -> Counter[str]:
        """Write `paths`, by kind, and count the frames of each scene. An exception leaves earlier outputs intact."""
        scene_counts = Counter[str]()
        with ExitStack() as stack:
            # Contexts exit in reverse order: the threads stop first, and the frames are replaced last.
            directory = stack.enter_context(replace_directory(paths["frames"])) if "frames" in paths else None
            lines_file = stack.enter_context(open_atomic(paths["lines"])) if "lines" in paths else None
            video_writer = stack.enter_context(open_video_writer(paths["video"], reader)) if "video" in paths else None
            pool = stack.enter_context(open_local_pool(self.workers, self.workers or MAX_DEFAULT_WORKERS))
            write_frame = partial(self._write_frame, paths, directory)
            frames = self._segment_frames(reader, pool)
            for record, overlay in pool.executor.map(write_frame, frames, buffersize=pool.max_pending):
                scene_counts[record["scene"]] += 1
                if lines_file:
                    lines_file.write(json.dumps(record).encode() + b"\n")
                if video_writer and overlay is not None:
                    video_writer.write_frame(overlay, record["time"])
        return scene_counts

    def _segment_frames(self, reader: VideoReader, pool: Pool) -> Iterator[SegmentedFrame[VideoFrame]]:
        def segment_frame(frame: VideoFrame) -> SegmentedFrame[VideoFrame]:
            return SegmentedFrame(frame, frame.image, self.photos.model.segment(frame.image))

        frames = pool.executor.map(segment_frame, reader.read_frames(self.every), buffersize=pool.max_pending)
        return smooth_masks(frames, self.photos.model.estimator) if self.smooth else frames

    def _write_frame(
        self, paths: dict[str, Path], staging_directory: Path | None, segmented_frame: SegmentedFrame[VideoFrame]
    ) -> tuple[ResultJson, RGBImage | None]:
        """Write a frame's files into `staging_directory`. Return its JSON record, and its overlay if one is saved."""
        frame, image, result = segmented_frame
        files = {}
        if staging_directory:
            for kind in self._frame_kinds:
                file_name = f"{frame.number:06}{OUTPUT_SUFFIXES[kind]}"
                files[kind] = str(paths["frames"] / file_name)
                if kind == "npz":
                    result.save(staging_directory / file_name)
                else:
                    write_image(staging_directory / file_name, IMAGE_RENDERERS[kind](image, result))
        record = result.summary() | {"frame": frame.number, "time": frame.time, "files": files}
        return record, render.overlay(image, result) if "video" in paths else None


@contextmanager
def replace_directory(path: Path) -> Iterator[Path]:
    """Yield an empty staging directory, which replaces the directory `path` unless an exception is raised.

    Raises:
        OutputConflictError: Something else changed `path` in the meantime, so it is left as it is.
    """
    initial_digest = compute_output_digest(path)
    # The name is deterministic, so that a rerun removes what a killed process left.
    workspace = path.with_name(f".{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]}.staging")
    shutil.rmtree(workspace, ignore_errors=True)
    staging_directory = workspace / "new"
    staging_directory.mkdir(parents=True)
    try:
        yield staging_directory
        if path.exists():
            if compute_output_digest(path) != initial_digest:
                raise OutputConflictError([path])
            path.rename(workspace / "old")
        staging_directory.rename(path)
    finally:
        shutil.rmtree(workspace, ignore_errors=True)
