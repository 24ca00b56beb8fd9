"""The task of `blurseg frames`: the sharpest frame of each interval of a video, with its COLMAP mask."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from blurseg.batch.jobs import Job
from blurseg.batch.pools import MAX_DEFAULT_WORKERS, open_local_pool
from blurseg.batch.tasks.base import JobRecord, ResultJson, Task, get_path_fields
from blurseg.batch.tasks.segmentation import SegmentTask
from blurseg.batch.tasks.video import replace_directory
from blurseg.errors import InputError
from blurseg.exports.colmap import build_upright_mask
from blurseg.imaging.arrays import RGBImage, resize
from blurseg.imaging.frame_sharpness import get_analysis_shape, measure_frame_sharpness
from blurseg.io.files import FileFormat, open_atomic, write_json
from blurseg.io.outputs import OUTPUT_PARENT_DIRECTORIES, OUTPUT_SUFFIXES, write_image
from blurseg.io.pixels import validate_pixel_count
from blurseg.io.video import VideoFrame, VideoReader, open_video_reader

FILE_FORMAT = FileFormat("blurseg frames", 1)
MIN_INTERVAL_SECONDS = 0.001
JPEG_QUALITY = 95
_TIME_TOLERANCE_SECONDS = 1e-6
"""Puts a frame at 0.3 s into the interval that starts there, although 0.3 / 0.1 is below 3 in floating point."""


class SelectedFrame(NamedTuple):
    """The sharpest `frame` of an interval, with square pixels, and its `score` by `measure_frame_sharpness`."""

    frame: VideoFrame
    score: float


def select_sharpest_frames(reader: VideoReader, interval_seconds: float) -> Iterator[SelectedFrame]:
    """Yield one frame for each interval that has any but blank ones. Only the best so far is held in memory."""
    intervals = groupby(
        reader.read_decoded_frames(), lambda frame: (frame.time + _TIME_TOLERANCE_SECONDS) // interval_seconds
    )
    for _, frames in intervals:
        scored_frames = (
            (measure_frame_sharpness(reader.convert_to_luma(frame, get_analysis_shape(frame.shape))), frame)
            for frame in frames
            if not frame.data.is_corrupt  # error concealment leaves sharp block edges
        )
        score, best_frame = max(scored_frames, key=itemgetter(0), default=(0.0, None))
        if score and best_frame:
            frame = reader.convert_to_rgb(best_frame)
            yield SelectedFrame(frame._replace(image=_stretch_image(frame.image, reader.pixel_aspect_ratio)), score)


def _stretch_image(image: RGBImage, pixel_aspect_ratio: float) -> RGBImage:
    """Enlarge one side of `image` so that its pixels are square, as COLMAP's default camera model assumes."""
    height = round(image.shape[0] * max(1, 1 / pixel_aspect_ratio))
    width = round(image.shape[1] * max(1, pixel_aspect_ratio))
    validate_pixel_count(width, height)
    return resize(image, (height, width))


@dataclass(frozen=True)
class FramesTask(Task):
    """Writes the selected frames as `image_format` (jpg or png), and masks them with the settings of `photos`."""

    command = "frames"
    photos: SegmentTask
    interval_seconds: float
    image_format: str = "jpg"
    workers: int | None = None

    def __post_init__(self) -> None:
        if not MIN_INTERVAL_SECONDS <= self.interval_seconds < math.inf:
            raise InputError(
                f"--interval must be finite and at least {MIN_INTERVAL_SECONDS} seconds, not {self.interval_seconds}"
            )

    @cached_property
    def settings_key(self) -> str:
        return repr([self.command, self.photos.settings_key, self.interval_seconds, self.image_format])

    def list_output_kinds(self, photo: Path) -> list[str]:
        return ["frame_images", "frame_masks", "frame_list"]

    def process_job(self, job: Job) -> JobRecord:
        with open_video_reader(job.photo) as reader:
            paths = self.prepare_output_paths(job)
            entries = self._write_outputs(reader, job)
        if reader.error_message:
            raise InputError(f"{reader.error_message}; the {len(entries)} frames selected are kept")
        result = {
            "frames": len(entries),
            "decoded_frames": reader.frame_count,
            "scenes": dict(Counter(entry["scene"] for entry in entries)),
        }
        return JobRecord(result | get_path_fields(job, paths))

    def _write_outputs(self, reader: VideoReader, job: Job) -> list[ResultJson]:
        """Write the outputs of `job`, and return the entries of its list. An exception leaves earlier ones intact."""
        with ExitStack() as stack:
            # Contexts exit in reverse order: the threads stop first, and the list is replaced last.
            list_file = stack.enter_context(open_atomic(job.output_paths["frame_list"]))
            directories = {
                kind: stack.enter_context(replace_directory(job.output_paths[kind]))
                for kind in ("frame_masks", "frame_images")
            }
            pool = stack.enter_context(open_local_pool(self.workers, self.workers or MAX_DEFAULT_WORKERS))
            selected_frames = select_sharpest_frames(reader, self.interval_seconds)
            write_frame = partial(self._write_frame, job.stem.name, directories)
            entries = list(pool.executor.map(write_frame, selected_frames, buffersize=pool.max_pending))
            if not entries:
                raise InputError(reader.error_message or f"all {reader.frame_count} frames are blank")
            header = {**FILE_FORMAT.header, "video": str(job.photo), "interval": self.interval_seconds}
            write_json(list_file, header | {"frames": entries})
        return entries

    def _write_frame(self, stem: str, staging_directories: dict[str, Path], selected: SelectedFrame) -> ResultJson:
        """Write a frame and its mask into `staging_directories`, by kind. Return its entry in the list."""
        image, number, time = selected.frame
        result = self.photos.model.segment(image)
        mask = build_upright_mask(result, self.photos.margin, self.photos.strict)
        image_name = f"{number:06}.{self.image_format}"
        mask_name = image_name + OUTPUT_SUFFIXES["colmap"]
        write_image(staging_directories["frame_images"] / image_name, image, JPEG_QUALITY)
        write_image(staging_directories["frame_masks"] / mask_name, mask)
        return {
            "frame": number,
            "time": time,
            "score": selected.score,
            "scene": result.scene.value,
            "masked_share": 1 - float(mask.mean()),
            "image": f"{OUTPUT_PARENT_DIRECTORIES['frame_images']}/{stem}/{image_name}",
            "mask": f"{OUTPUT_PARENT_DIRECTORIES['frame_masks']}/{stem}/{mask_name}",
        }
