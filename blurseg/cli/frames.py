"""`blurseg frames`."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from blurseg.cli import options
from blurseg.cli.console import StyledText, format_count
from blurseg.errors import InputError

EXAMPLES = """Examples:

blurseg frames clip.mp4 --interval 0.5 -o scene

colmap feature_extractor --database_path scene/colmap.db --image_path scene/images --ImageReader.mask_path scene/masks
"""


def frames(
    videos: Annotated[list[Path], typer.Argument(metavar="VIDEO", help="Video files.", readable=False)],
    output_directory: options.OutputDirectory = options.DEFAULT_OUTPUT_DIRECTORY,
    interval: Annotated[float, typer.Option(metavar="SECONDS", help="Keep one frame from each such interval.")] = 0.5,
    image_format: Annotated[Literal["jpg", "png"], typer.Option("--format", help="The frames' file format.")] = "jpg",
    margin: Annotated[
        float | None,
        typer.Option(min=0, metavar="PX", help="Widen what is masked out.", show_default="1.5% of the frame's side"),
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Mask out all that is blurred.")] = False,
    sensitivity: Annotated[
        float | None, typer.Option(min=0, max=1, metavar="S", help="As for blurseg run.", show_default=False)
    ] = None,
    as_json: options.AsJson = False,
    resume: options.Resume = False,
    workers: options.Workers = None,
    backend: options.Backend = None,
    model: options.Model = None,
) -> None:
    """Save the sharpest frame of each interval of a video, with a COLMAP mask of what moves in it."""
    from blurseg.batch.discovery import discover_inputs
    from blurseg.batch.pools import INLINE_POOL
    from blurseg.batch.tasks.frames import FramesTask
    from blurseg.batch.tasks.segmentation import SegmentTask
    from blurseg.cli.batches import open_batch, validate_output_directory

    photo_task = SegmentTask(backend=backend, model_path=model, margin=margin, strict=strict, sensitivity=sensitivity)
    task = FramesTask(photo_task, interval, image_format, workers)
    validate_output_directory(output_directory)
    if directory := next(filter(Path.is_dir, videos), None):
        raise InputError(f"{directory}: a directory; pass each video by name")
    discovery = discover_inputs(videos, output_directory)
    photo_task.load_model()
    with open_batch(task.command, discovery, output_directory, resume=resume, as_json=as_json) as batch:
        batch.run_task(task, discovery.inputs, INLINE_POOL, _format_selection)


def _format_selection(result: dict[str, Any]) -> list[StyledText]:
    counts = ", ".join(f"{count} {scene}" for scene, count in Counter(result["scenes"]).most_common())
    return [(f"{result['frames']} of {format_count(result['decoded_frames'], 'frame')}", "bold"), f": {counts}"]
