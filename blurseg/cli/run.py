"""`blurseg run`."""

from collections import Counter
from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from blurseg.cli import options
from blurseg.cli.console import StyledText, create_progress_bar, format_count, print_line, stderr
from blurseg.errors import InputError

if TYPE_CHECKING:
    from blurseg.batch.journal import JobJournal
    from blurseg.batch.pools import Pool
    from blurseg.batch.tasks.segmentation import SegmentTask

EXAMPLES = """Examples:

blurseg run street.jpg

blurseg run shoot/ -o picks --report --save xmp --resume

blurseg run images/ -o masks --save colmap --strict

blurseg run clip.mp4 --every 5 --smooth
"""
_SCENE_STYLES = {
    "moving_object": "bold magenta",
    "pan": "bold cyan",
    "shake": "bold yellow",
    "out_of_focus": "bold yellow",
}


def run(
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT", help="Photos, directories of them, or videos.", readable=False)
    ],
    output_directory: options.OutputDirectory = options.DEFAULT_OUTPUT_DIRECTORY,
    save: Annotated[
        str,
        typer.Option(
            metavar="KIND,...",
            help="Any of mask, mid-mask, overlay, json, cutout, alpha, blur, depth, kernels, steps, npz; "
            "all of those, or none. mid-mask is the outline at mid-exposure. "
            "For other tools: colmap, coco, xmp (darktable, digiKam), xmp-lightroom.",
        ),
    ] = "mask,overlay,json",
    report: Annotated[
        bool, typer.Option("--report", help="Also write report.csv, and report.html to cull in.")
    ] = False,
    find_bursts: Annotated[
        bool | None,
        typer.Option(
            "--bursts/--no-bursts",
            help="Mark the sharpest frame of each group of near-duplicates.",
            show_default="on, except for --json without --report",
        ),
    ] = None,
    as_json: options.AsJson = False,
    resume: options.Resume = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    margin: Annotated[
        float | None,
        typer.Option(min=0, metavar="PX", help="Widen what colmap masks out.", show_default="1.5% of the photo's side"),
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="In colmap masks, mask out all that is blurred.")] = False,
    every: Annotated[int, typer.Option(min=1, metavar="N", help="Of a video, take every Nth frame.")] = 1,
    smooth: Annotated[bool, typer.Option("--smooth", help="Smooth a video's masks over five frames.")] = False,
    sensitivity: Annotated[
        float | None,
        typer.Option(
            min=0,
            max=1,
            metavar="S",
            help="Higher finds more moving objects, with more false alarms.",
            show_default="0.6",
        ),
    ] = None,
    method: Annotated[
        str, typer.Option(metavar="NAME", help="How to segment: hybrid, d3m, chakrabarti, paramanand or a plug-in.")
    ] = "hybrid",
    estimator: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The kernel estimator: dense, patch, classical, fourier or a plug-in.",
            show_default="the method's own",
        ),
    ] = None,
    backend: options.Backend = None,
    model: options.Model = None,
) -> None:
    """Find what moved in each photo.

    The verdict is sharp, shallow_focus, out_of_focus, shake, moving_object or pan.
    The exit status is 1 if any input failed.
    """
    from blurseg.batch import summaries
    from blurseg.batch.cluster import open_cluster_pool
    from blurseg.batch.discovery import discover_inputs
    from blurseg.batch.pools import INLINE_POOL, open_local_pool
    from blurseg.batch.runner import remove_partial_outputs
    from blurseg.batch.tasks.segmentation import SegmentTask, parse_kinds
    from blurseg.batch.tasks.video import VideoTask
    from blurseg.cli.batches import open_batch, print_note, validate_output_directory
    from blurseg.io.video import is_video

    kinds = parse_kinds(save)
    if (margin is not None or strict) and "colmap" not in kinds:
        raise InputError("--margin and --strict apply to the COLMAP masks, so they need --save colmap")
    validate_output_directory(output_directory)
    if scheduler:  # the workers have their own working directories
        inputs = [path.absolute() for path in inputs]
        output_directory = output_directory.absolute()
        model = model and model.absolute()
    if find_bursts is None:  # bursts are known only after the last photo, and a pipeline needs each line at once
        find_bursts = report or not as_json
    photo_task = SegmentTask(
        kinds, method, estimator, backend, model, report, margin, strict, sensitivity, find_bursts, as_json
    )
    discovery = discover_inputs(inputs, output_directory)
    photos = [item for item in discovery.inputs if not is_video(item.path)]
    videos = [item for item in discovery.inputs if is_video(item.path)]

    with ExitStack() as pools:
        pool = pools.enter_context(open_cluster_pool(scheduler) if scheduler else open_local_pool(workers, len(photos)))
        photo_task.load_model()
        with open_batch(
            photo_task.command,
            discovery,
            output_directory if kinds or report else None,
            resume=resume,
            as_json=as_json,
            reserved_paths=summaries.list_summary_paths(photo_task, output_directory),
        ) as batch:
            if photos:
                summaries.validate_summary_paths(photo_task, output_directory, batch.journal)
                with batch.defer_json() if find_bursts else nullcontext():
                    batch.run_task(photo_task, photos, pool, _format_verdict)
                    if photo_task.has_burst_output:
                        _mark_bursts(photo_task, batch.journal, pool)
                if scheduler and kinds:  # a worker may have been killed
                    remove_partial_outputs(photos)
                for path in summaries.write_summaries(photo_task, output_directory, batch.journal):
                    batch.written_labels[path.name] = None
            pools.close()  # a video divides the cores among its own frames
            if videos:
                if report:
                    print_note("--report covers only photos, so it omits the videos")
                batch.run_task(VideoTask(photo_task, every, smooth, workers), videos, INLINE_POOL, _format_scene_counts)


def _mark_bursts(task: SegmentTask, journal: JobJournal, pool: Pool) -> None:
    from blurseg.batch.bursts import BurstMarker
    from blurseg.cli.batches import print_note

    marker = BurstMarker(task, journal, pool)
    with create_progress_bar() as progress:
        bursts = marker.find_bursts()
        for note in progress.track(marker.mark_bursts(bursts), len(bursts), description="Comparing bursts"):
            if note:
                print_note(note)
    if bursts:
        frame_count = sum(map(len, bursts))
        print_line(stderr, f"Found {format_count(len(bursts), 'burst')} with {frame_count} photos")


def _format_verdict(result: dict[str, Any]) -> list[StyledText]:
    details = "nothing moves"
    if result["objects"]:
        largest = result["objects"][0]
        object_count = format_count(len(result["objects"]), "object")
        streak = f"streak {largest['length']:.0f} px at {round(largest['angle']) % 180} deg"
        details = f"{object_count} over {result['moving_share']:.1%} of the frame, {streak}"
    elif result["scene"] == "shake":
        details = f"{result['shake']:.0f} px at {round(result['shake_angle']) % 180} deg, {details}"
    return [(result["scene"], _SCENE_STYLES.get(result["scene"], "bold")), f", {details}"]


def _format_scene_counts(result: dict[str, Any]) -> list[StyledText]:
    counts = ", ".join(f"{count} {scene}" for scene, count in Counter(result["scenes"]).most_common())
    return [f"{format_count(result['frames'], 'frame')}: {counts}"]
