"""`blurseg camera`, `deblur` and `changes`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from blurseg.cli import options
from blurseg.cli.console import StyledText, format_count

if TYPE_CHECKING:
    from blurseg.batch.tasks.base import ResultJson, Task
    from blurseg.cli.batches import ResultFormatter

_MIN_REPORTED_ROTATION_DEGREES = 0.005
_MIN_FULLY_RESTORED_FRACTION = 0.95
_MIN_FULL_OVERLAP_FRACTION = 0.9


def camera(
    inputs: options.Inputs,
    output_directory: options.OutputDirectory = options.DEFAULT_OUTPUT_DIRECTORY,
    as_json: options.AsJson = False,
    resume: options.Resume = False,
    workers: options.Workers = None,
    estimator: options.MotionEstimator = None,
    backend: options.Backend = None,
    model: options.Model = None,
) -> None:
    """Recover how the camera moved during each photo: its poses, the central kernel and a plot of both."""
    from blurseg.batch.tasks.restoration import CameraTask

    task = CameraTask(estimator, backend, model)
    _run_task(task, inputs, output_directory, as_json, resume, workers, _format_motion)


def deblur(
    inputs: options.Inputs,
    output_directory: options.OutputDirectory = options.DEFAULT_OUTPUT_DIRECTORY,
    motion: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Use this .motion.json file, and estimate nothing.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Deblur even where that may make the photo worse.")] = False,
    strength: Annotated[
        float, typer.Option(metavar="X", help="From 0 to 2: lower gives fewer halos, higher more detail and noise.")
    ] = 1.0,
    format_name: Annotated[
        Literal["png", "jpeg", "tiff"],
        typer.Option("--format", case_sensitive=False, help="The output format. Each keeps the metadata."),
    ] = "png",
    compare: Annotated[
        bool, typer.Option("--compare", help="Also write crops from before and after, side by side at 100%.")
    ] = False,
    as_json: options.AsJson = False,
    resume: options.Resume = False,
    workers: options.Workers = None,
    estimator: options.MotionEstimator = None,
    backend: options.Backend = None,
    model: options.Model = None,
) -> None:
    """Undo camera shake. A photo that this would not improve is written unchanged, with the reason."""
    from blurseg.batch.tasks.restoration import DeblurTask

    task = DeblurTask(estimator, backend, model, motion, force, strength, format_name, compare)
    _run_task(task, inputs, output_directory, as_json, resume, workers, _format_deblurring)


def changes(
    reference: Annotated[Path, typer.Argument(metavar="REFERENCE", help="A sharp photo.", readable=False)],
    photos: Annotated[
        list[Path],
        typer.Argument(metavar="PHOTO", help="Later photos of that scene, or directories of them.", readable=False),
    ],
    output_directory: options.OutputDirectory = options.DEFAULT_OUTPUT_DIRECTORY,
    as_json: options.AsJson = False,
    resume: options.Resume = False,
    workers: options.Workers = None,
    estimator: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Start from the motion that refined or pose finds.", show_default="none"),
    ] = None,
    backend: options.Backend = None,
    model: options.Model = None,
) -> None:
    """Mark what changed since the reference, even in a shaken photo of another size or exposure."""
    from blurseg.batch.tasks.restoration import ChangesTask

    task = ChangesTask(estimator, backend, model, reference)
    _run_task(task, photos, output_directory, as_json, resume, workers, _format_changes)


def _run_task(
    task: Task,
    paths: list[Path],
    output_directory: Path,
    as_json: bool,
    resume: bool,
    workers: int | None,
    format_result: ResultFormatter,
) -> None:
    from blurseg.batch.discovery import discover_inputs
    from blurseg.batch.pools import open_local_pool
    from blurseg.cli.batches import open_batch, validate_output_directory

    validate_output_directory(output_directory)
    discovery = discover_inputs(paths, output_directory, skip_deblurred=task.command == "deblur")
    with open_local_pool(workers, len(discovery.inputs)) as pool:
        task.load_model()
        with open_batch(task.command, discovery, output_directory, resume=resume, as_json=as_json) as batch:
            batch.run_task(task, discovery.inputs, pool, format_result)


def _format_motion(result: ResultJson) -> list[StyledText]:
    if result["length"] < 1 and not result["rotation"]:
        return [("no camera motion", "bold")]
    parts: list[StyledText] = [(f"{result['length']:.0f} px", "bold"), f" at {round(result['angle']) % 180} deg"]
    if result["rotation"] > _MIN_REPORTED_ROTATION_DEGREES:
        parts.append(f", turning {result['rotation']:.2f} deg")
    return parts


def _format_deblurring(result: ResultJson) -> list[StyledText]:
    if result["held_back"]:
        return [("unchanged", "bold yellow"), f", held back: {result['held_back']}"]
    parts: list[StyledText] = [("deblurred", "bold green"), ", ", *_format_motion(result)]
    if result["restored_share"] < _MIN_FULLY_RESTORED_FRACTION:
        parts.append(f"; held back on {1 - result['restored_share']:.0%} of it, which that motion does not explain")
    return parts


def _format_changes(result: ResultJson) -> list[StyledText]:
    parts: list[StyledText] = [("no change", "bold")]
    if result["regions"]:
        region_count = format_count(len(result["regions"]), "change")
        parts = [(region_count, "bold magenta"), f" over {result['changed_share']:.1%} of the frame"]
    if result["overlap"] < _MIN_FULL_OVERLAP_FRACTION:
        parts.append(f"; it shows only {result['overlap']:.0%} of the reference")
    return parts
