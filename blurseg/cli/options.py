"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_OUTPUT_DIRECTORY = Path("blurseg-out")

Inputs = Annotated[list[Path], typer.Argument(metavar="INPUT", help="Photos, or directories of them.", readable=False)]
OutputDirectory = Annotated[Path, typer.Option("--out", "-o", metavar="DIR", help="The output directory.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object per photo on standard output.")]
Resume = Annotated[
    bool, typer.Option("--resume", help="Skip outputs that are intact and were made from the same photo and settings.")
]
Workers = Annotated[
    int | None,
    typer.Option(
        min=1, metavar="N", help="The number of photos processed concurrently.", show_default="one per core, up to 4"
    ),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster, such as tcp://10.0.0.5:8786.")
]
Backend = Annotated[
    str | None, typer.Option(metavar="NAME", help="The inference runtime: onnx or tensorflow.", show_default="onnx")
]
Model = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Your own weights, from blurseg export (.onnx) or train (.npz).")
]
MotionEstimator = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The motion estimator: refined, pose or a plug-in.", show_default="refined"),
]
