"""Times every command and method, through the CLI and the API, over increasing photo sizes and photo counts."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import Literal, NamedTuple, TypedDict

from blurseg import plugins
from blurseg.benchmarks.contenders import BUILT_IN_METHODS
from blurseg.benchmarks.datasets.catalog import DATASETS
from blurseg.benchmarks.datasets.discovery import (
    DataDirectories,
    locate_dataset,
    resolve_data_directories,
    resolve_tasks,
)
from blurseg.benchmarks.report.tables import Cell, Table
from blurseg.benchmarks.speed.api_timer import BARE_NETWORK, REFERENCE_LIBRARY
from blurseg.benchmarks.speed.inputs import Inputs, write_generated_photo, write_photo_copies
from blurseg.errors import BlursegError
from blurseg.io.files import FileFormat, write_json
from blurseg.io.images import find_photos
from blurseg.utils.concurrency import get_thread_count

FILE_NAME = "speed.json"
FILE_FORMAT = FileFormat("blurseg speed", 1)
MEGAPIXELS = (0.3, 3, 12, 48)
PHOTO_COUNTS = (1, 100, 1000)
MAX_RUN_SECONDS = 60
"""A photo count is skipped if its time, extrapolated from the previous count, would exceed this."""
MAX_WARM_API_CALLS = 24

# A small launcher process starts the command, since a child's peak memory is initialized to its parent's.
_LAUNCHER_SCRIPT = """
import json, resource, subprocess, sys, time
start_time = time.perf_counter()
process = subprocess.run(sys.argv[1:], capture_output=True, text=True)
seconds = time.perf_counter() - start_time
peak_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
print(json.dumps([seconds, peak_mb, process.returncode, process.stdout[-9999:], process.stderr]))
"""


class SpeedRow(TypedDict, total=False):
    """One command (`what`) on one photo of `megapixels`, or on a directory of `photos`. Times are in seconds."""

    what: str
    megapixels: float
    photos: int
    cli: float
    peak_mb: float
    cli_warm: float
    api_cold: float
    api_warm: float


type _SpeedKey = Literal["megapixels", "photos", "cli", "peak_mb", "cli_warm", "api_cold", "api_warm"]

_TABLE_FORMATS: dict[str, dict[_SpeedKey, str]] = {
    "One photo (seconds)": {"megapixels": "g", "cli": ".2f", "peak_mb": ".0f", "api_cold": ".2f", "api_warm": ".3f"},
    "Directories of small photos (seconds)": {
        "photos": "d",
        "cli": ".1f",
        "peak_mb": ".0f",
        "cli_warm": ".4f",
        "api_warm": ".4f",
    },
}
"""The format of each column. A table has the rows that contain its first key."""


class _ProcessResult(NamedTuple):
    seconds: float
    peak_mb: float
    return_code: int
    stdout: str
    stderr: str


def find_real_photos(data: DataDirectories) -> list[Path]:
    """CUHK's photos, or an empty list if no directory of `data` has that data set."""
    root = locate_dataset(DATASETS["cuhk"], resolve_data_directories(data))
    return find_photos(root / "image") if root else []


def list_commands(tasks: Sequence[str], methods: Sequence[str]) -> list[str]:
    """The commands to time: by default all of them, or only `run` if `methods` is given."""
    for method in methods:
        plugins.load_plugin(plugins.METHODS, method)
    tasks = resolve_tasks(tasks or ["segment" if methods else "all"])
    commands = [f"run --method {method}" for method in methods or BUILT_IN_METHODS] if "segment" in tasks else []
    return commands + [task for task in tasks if task != "segment"]


def run_sweep(
    commands: Sequence[str],
    output_directory: Path,
    real_photos: Sequence[Path] = (),
    max_photo_count: int | None = None,
    on_progress: Callable[[str], None] = lambda description: None,
) -> list[SpeedRow]:
    """Write `speed.json` into `output_directory` and return its rows. Requires an idle Linux or macOS machine."""
    photo_counts = sorted({min(count, max_photo_count or count) for count in PHOTO_COUNTS})
    output_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output_directory) as temporary_directory:
        rows: list[SpeedRow] = [{"what": "--help", "megapixels": 0, **_time_cli(["--help"])}]
        rows += _sweep_photo_sizes(Path(temporary_directory), commands, on_progress)
        for command in commands:
            directory = Path(temporary_directory, command)
            rows += _sweep_photo_counts(directory, command, real_photos, photo_counts, on_progress)
    results = {**FILE_FORMAT.header, "threads": get_thread_count(), "rows": rows}
    write_json(output_directory / FILE_NAME, results, indent=1)
    return rows


def build_tables(rows: Sequence[SpeedRow]) -> Iterator[Table]:
    for title, formats in _TABLE_FORMATS.items():
        table_rows = []
        for row in rows:
            if next(iter(formats)) in row:
                values = [format(row[key], spec) if key in row else "" for key, spec in formats.items()]
                table_rows.append([Cell(text) for text in (row["what"], *values)])
        yield Table(title, ["what", *(key.replace("_", " ") for key in formats)], table_rows)


def _is_segmentation(command: str) -> bool:
    return command.startswith("run")


def _sweep_photo_sizes(
    directory: Path, commands: Sequence[str], on_progress: Callable[[str], None]
) -> Iterator[SpeedRow]:
    for megapixels in MEGAPIXELS:
        moving_inputs = write_generated_photo(directory / f"{megapixels}-moving", megapixels, is_shaken=False)
        shaken_inputs = write_generated_photo(directory / f"{megapixels}-shaken", megapixels, is_shaken=True)
        for command in commands:
            on_progress(f"{command} at {megapixels} megapixels")
            inputs = moving_inputs if _is_segmentation(command) else shaken_inputs
            cold_seconds, warm_seconds = _time_api(command, inputs, call_count=2)
            row: SpeedRow = {"what": command, "megapixels": megapixels, **_time_command(command, inputs)}
            yield {**row, "api_cold": cold_seconds, "api_warm": warm_seconds}


def _sweep_photo_counts(
    directory: Path,
    command: str,
    real_photos: Sequence[Path],
    photo_counts: Sequence[int],
    on_progress: Callable[[str], None],
) -> Iterator[SpeedRow]:
    generated = write_generated_photo(directory, MEGAPIXELS[0], is_shaken=not _is_segmentation(command))
    source_photos = real_photos if _is_segmentation(command) else ()
    single_photo_seconds = seconds_per_photo = 0.0
    for photo_count in photo_counts:
        if seconds_per_photo * photo_count > MAX_RUN_SECONDS:
            break
        on_progress(f"{command} on {photo_count} photos")
        inputs = write_photo_copies(directory / str(photo_count), generated, source_photos, photo_count)
        warm_call_count = min(photo_count, MAX_WARM_API_CALLS)
        row: SpeedRow = {"what": command, "photos": photo_count, **_time_command(command, inputs)}
        row["api_warm"] = fmean(_time_api(command, inputs, 1 + warm_call_count)[1:])
        if photo_count == 1:
            single_photo_seconds, seconds_per_photo = row["cli"], row["api_warm"]
        else:
            row["cli_warm"] = seconds_per_photo = (row["cli"] - single_photo_seconds) / (photo_count - 1)
        yield row

    if command == "run --method hybrid":
        # The bare network's first pass over the photos fills its cache of decoded inputs.
        cache_fill_call_counts = {BARE_NETWORK: len(_list_api_photos(inputs))}
        if find_spec("blur_detector"):
            cache_fill_call_counts[REFERENCE_LIBRARY] = 0
        for reference, cache_fill_call_count in cache_fill_call_counts.items():
            on_progress(reference)
            durations = _time_api(reference, inputs, cache_fill_call_count + 1 + warm_call_count)
            yield {"what": reference, "photos": warm_call_count, "api_warm": fmean(durations[-warm_call_count:])}


def _time_command(command: str, inputs: Inputs) -> SpeedRow:
    arguments: list[str | Path] = [*command.split()]
    if _is_segmentation(command):
        arguments += ["--save", "mask"]
    elif command == "changes":
        arguments.append(inputs.reference_path)
    with tempfile.TemporaryDirectory(dir=inputs.directory.parent) as output_directory:
        return _time_cli([*arguments, inputs.directory, "-o", output_directory])


def _time_cli(arguments: Sequence[str | Path]) -> SpeedRow:
    result = _run_module("blurseg", *arguments)
    return {"cli": result.seconds, "peak_mb": result.peak_mb}


def _list_api_photos(inputs: Inputs) -> list[Path]:
    return find_photos(inputs.directory)[: 1 + MAX_WARM_API_CALLS]


def _time_api(command: str, inputs: Inputs, call_count: int) -> list[float]:
    """The seconds of each call, in a new process."""
    arguments: list[str | Path] = [command, str(call_count), inputs.reference_path, *_list_api_photos(inputs)]
    return json.loads(_run_module("blurseg.benchmarks.speed.api_timer", *arguments).stdout)


def _run_module(module: str, *arguments: str | Path) -> _ProcessResult:
    """Run `python -m module arguments` and measure it; raise `BlursegError` if it fails."""
    launcher = [sys.executable, "-c", _LAUNCHER_SCRIPT, sys.executable, "-m", module, *arguments]
    result = _ProcessResult(*json.loads(subprocess.check_output(launcher)))
    if result.return_code:
        last_line = result.stderr.strip().rpartition("\n")[2]
        raise BlursegError(f"timing {arguments[0]} failed with exit status {result.return_code}: {last_line}")
    return result
