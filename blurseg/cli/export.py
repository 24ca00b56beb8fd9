"""`blurseg export`."""

from pathlib import Path
from typing import Annotated

import typer

from blurseg.cli.console import print_line, stderr
from blurseg.errors import InputError
from blurseg.utils.optional_dependencies import require_tensorflow


def export(
    weights: Annotated[
        Path | None,
        typer.Argument(
            metavar="WEIGHTS",
            help="A directory or .npz file from blurseg train.",
            show_default="the shipped dense weights",
        ),
    ] = None,
    output_path: Annotated[
        Path | None,
        typer.Option(
            "--out",
            "-o",
            metavar="FILE",
            help="The .onnx file to write, or a directory for it.",
            show_default="beside the weights",
        ),
    ] = None,
) -> None:
    """Turn weights into an ONNX model, checking its shapes and values against TensorFlow."""
    require_tensorflow("blurseg export")
    from blurseg.backends.runtimes.loader import WEIGHTS_DIRECTORY
    from blurseg.training.export import export_model

    if weights is None:
        weights, output_path = WEIGHTS_DIRECTORY / "dense.npz", output_path or Path()
    elif weights.is_dir():
        weights = weights / "weights.npz"
    output_path = output_path or weights.parent
    if output_path.suffix != ".onnx":
        if output_path.is_file():
            raise InputError(f"{output_path}: --out must be a directory or end in .onnx")
        output_path = output_path / weights.with_suffix(".onnx").name
    difference = export_model(weights, output_path)
    print_line(
        stderr,
        "Wrote ",
        (str(output_path), "bold"),
        f"; it differs from TensorFlow by at most {difference:.2%} of an output's range",
    )
