"""`blurseg train`."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.progress import TaskProgressColumn

from blurseg.cli.console import create_progress_bar, format_count, print_line, stderr
from blurseg.errors import InputError
from blurseg.utils.optional_dependencies import require_tensorflow

if TYPE_CHECKING:
    from blurseg.training.config import RealPhotoConfig
    from blurseg.training.real_photos import RealPhoto

EXAMPLES = """Examples:

blurseg train photos/ -o runs/mine --minutes 30

blurseg train --real corrections/ -o runs/mine --steps 300

blurseg export runs/mine -o mine.onnx

blurseg run street.jpg --model mine.onnx
"""


def train(
    source_directories: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="DIR",
            help="Mostly sharp photos; NAME.png beside NAME.jpg is its subject's mask. Optional with --real.",
        ),
    ] = None,
    output_directory: Annotated[
        Path, typer.Option("--out", "-o", metavar="DIR", help="For the checkpoint, weights and loss plot.")
    ] = Path("runs/latest"),
    real_directories: Annotated[
        list[Path] | None,
        typer.Option(
            "--real",
            metavar="DIR",
            help="Real photos in subdirectories still, streaked, pan or unlabelled. Repeatable.",
        ),
    ] = None,
    real_fraction: Annotated[
        float | None,
        typer.Option(metavar="F", help="The fraction of each batch that is real photos.", show_default="0.4"),
    ] = None,
    teacher_path: Annotated[
        Path | None,
        typer.Option(
            "--teacher",
            metavar="FILE",
            help="A dense model (.npz or .onnx) that predicts masks or kernels for the real photos.",
            show_default="the starting dense weights, or the shipped ones",
        ),
    ] = None,
    network: Annotated[str, typer.Option(metavar="NAME", help="dense, patch or pose.")] = "dense",
    minutes: Annotated[
        float | None, typer.Option(min=0.01, help="Stop after training this long.", show_default="30, without --steps")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(min=1, help="Stop after this many steps; unlike minutes, this repeats exactly.")
    ] = None,
    start: Annotated[
        str,
        typer.Option(
            metavar="FROM", help="shipped, scratch (for dense, an ImageNet backbone from Hugging Face) or an .npz file."
        ),
    ] = "shipped",
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in the output directory.")] = False,
    seed: Annotated[int, typer.Option(min=0, help="Determines every example and the initial weights.")] = 0,
    batch_size: Annotated[
        int | None, typer.Option("--batch", min=1, help="Examples per step.", show_default="10, 256 or 64, by network")
    ] = None,
    learning_rate: Annotated[
        float | None,
        typer.Option("--rate", min=0, help="Peak learning rate.", show_default="by network; 1e-4 with --real"),
    ] = None,
    scene_shape: Annotated[
        tuple[int, int], typer.Option("--size", metavar="H W", help="Size of the scenes, in multiples of 32.")
    ] = (256, 352),
    gyro_directory: Annotated[
        Path | None, typer.Option("--gyro", metavar="DIR", help="Gyroscope traces that drive some of the shakes.")
    ] = None,
    model_labels: Annotated[
        bool,
        typer.Option("--model-labels", help="Favour vehicles, people and confusing photos (downloads a classifier)."),
    ] = False,
    use_bfloat16: Annotated[
        bool, typer.Option("--bfloat16", help="Faster on a CPU with AVX-512 BF16; far slower on others.")
    ] = False,
    checkpoint_seconds: Annotated[float, typer.Option(min=0, help="How often to validate and save.")] = 120,
    excluded_loss: Annotated[
        str | None,
        typer.Option("--without", metavar="LOSS", help="Leave one loss out, such as the pose network's reblur."),
    ] = None,
    train_all_layers: Annotated[
        bool, typer.Option("--whole", help="Also train the backbone's early and depthwise layers, which is slower.")
    ] = False,
    use_muon: Annotated[
        bool, typer.Option("--muon", help="Use the Muon optimiser, which suits large batches.")
    ] = False,
    worker_count: Annotated[
        int,
        typer.Option(
            "--workers", min=0, help="Processes that generate examples, to keep up with a GPU.", show_default="a thread"
        ),
    ] = 0,
    reuse_count: Annotated[int, typer.Option("--reuse", min=1, help="How many steps use each example.")] = 1,
) -> None:
    """Train a network on synthetic scenes made from your photos, and on real photos sorted by scene class."""
    require_tensorflow("blurseg train")
    from blurseg.backends.runtimes.loader import WEIGHTS_DIRECTORY
    from blurseg.backends.specs.dense import SIDE_MULTIPLE
    from blurseg.training.config import RealPhotoConfig, TrainingConfig
    from blurseg.training.dataset import split_photos
    from blurseg.training.synthesis import scan_sources
    from blurseg.training.synthesis.motions import read_traces
    from blurseg.training.trainer import WEIGHTS_FILE_NAME, Trainer

    if any(side % SIDE_MULTIPLE or side < 2 * SIDE_MULTIPLE for side in scene_shape):
        raise InputError(
            f"--size {scene_shape[0]} {scene_shape[1]}: expected two "
            f"multiples of {SIDE_MULTIPLE}, each at least {2 * SIDE_MULTIPLE}"
        )
    traces = read_traces(gyro_directory) if gyro_directory else []
    config = TrainingConfig(
        network=network,
        max_steps=steps,
        max_minutes=minutes,
        seed=seed,
        batch_size=batch_size or 0,
        learning_rate=learning_rate or 0,
        use_bfloat16=use_bfloat16,
        checkpoint_interval_seconds=checkpoint_seconds,
        excluded_loss=excluded_loss,
        train_all_layers=train_all_layers,
        use_muon=use_muon,
        reuse_count=reuse_count,
        worker_count=worker_count,
        real=RealPhotoConfig(
            directories=tuple(path.absolute() for path in real_directories or ()),
            fraction=real_fraction,
            teacher_path=teacher_path.absolute() if teacher_path else None,
            source_directories=tuple(path.absolute() for path in source_directories or ()),
        ),
    )
    initial_weights = {"shipped": WEIGHTS_DIRECTORY / f"{network}.npz", "scratch": None}.get(start, Path(start))
    trainer = Trainer(config, output_directory, initial_weights, resume)
    real = trainer.config.real
    if not real.source_directories and not real.directories:
        raise InputError("give a directory of sharp photos, or real ones with --real DIR")
    with create_progress_bar() as bar:
        sources = scan_sources(
            source_directories or real.source_directories, partial(bar.track, description="Reading photos")
        )
    real_photos = _load_real_photos(real, trainer.config.network) if real.directories else []
    if model_labels and sources and network == "dense":
        from blurseg.training.pseudo_labels import add_pseudo_labels

        sources = add_pseudo_labels(sources, trainer.model)
    splits = split_photos(sources, real_photos)
    descriptions = []
    if training_sources := splits[0].sources:
        mask_count = sum(source.mask_path is not None for source in training_sources)
        descriptions.append(f"{format_count(len(training_sources), 'photo')}, {mask_count} with masks")
    if class_counts := Counter(photo.subdirectory for photo in splits[0].real_photos):
        counts = ", ".join(f"{count} {name}" for name, count in class_counts.items())
        descriptions.append(f"{format_count(class_counts.total(), 'real photo')} ({counts})")
    with create_progress_bar() as bar:
        track = partial(bar.track, description="Reading backgrounds")
        training, validation = (split.build_dataset(scene_shape, traces, real.fraction or 0, track) for split in splits)
    print_line(stderr, f"Training the {network} network on {', and '.join(descriptions)}")

    with create_progress_bar(TaskProgressColumn()) as bar:
        task = bar.add_task("Training", total=1)
        for progress in trainer.run(training, validation):
            bar.update(
                task, completed=progress.compute_budget_fraction(trainer.config), description=f"Step {progress.step}"
            )
            if progress.history and (losses := progress.history[-1])["step"] == progress.step:
                print_line(
                    stderr, f"step {progress.step}: loss {losses['train']:.3f}, validation {losses['validation']:.3f}"
                )
    print_line(
        stderr,
        "Wrote ",
        (str(output_directory / WEIGHTS_FILE_NAME), "bold"),
        f"; next: blurseg export {output_directory}",
    )


def _load_real_photos(config: RealPhotoConfig, network: str) -> list[RealPhoto]:
    """Read and label the real photos, and report those that are skipped or have no mask."""
    from blurseg.backends.runtimes.loader import load_network
    from blurseg.training.real_photos import MAPS_SUFFIX, label_real_photo, list_real_photos

    paths = list_real_photos(config.directories)
    teacher = load_network("dense", model=config.teacher_path)
    with create_progress_bar() as bar:
        results = [
            label_real_photo(path, teacher, with_kernels=network == "patch")
            for path in bar.track(paths, description="Labelling real photos")
        ]
    photos = [photo for photo in results if photo is not None]
    if not photos:
        raise InputError("--real: the teacher is not confident about any unlabelled photo; sort them by scene class")
    if skipped_count := len(paths) - len(photos):
        print_line(stderr, f"Skipping {format_count(skipped_count, 'unlabelled photo')}: the teacher is not confident")
    if network == "dense" and (unmasked := [photo.path for photo in photos if photo.lacks_mask]):
        print_line(
            stderr,
            f"No moving object is masked in {format_count(len(unmasked), 'photo')}, such as {unmasked[0]}. "
            f"Only the scene class is learned from those; NAME{MAPS_SUFFIX} can supply a mask",
        )
    return photos
