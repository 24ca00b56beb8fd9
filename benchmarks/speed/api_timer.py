"""The speed sweep's child process: python -m blurseg.benchmarks.speed.api_timer COMMAND N REFERENCE PHOTO...

It prints, as JSON, the seconds of N API calls that cycle through the photos. The first call includes the imports and
the loading of the model, so this module imports nothing heavy at start-up.
"""

import contextlib
import io
import json
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial
from itertools import cycle, islice
from pathlib import Path

import blurseg

REFERENCE_LIBRARY, BARE_NETWORK = "blur-detector", "bare network"


def get_api_function(command: str, reference_path: str) -> Callable[[str], object]:
    """The API equivalent of `command`, such as "run --method d3m", as a function of a photo's path."""
    subcommand, _, method = command.partition(" --method ")
    functions: dict[str, Callable[[str], object]] = {
        "run": lambda path: blurseg.segment(path, method=method),
        "camera": lambda path: blurseg.estimate_motion(path),
        "deblur": lambda path: blurseg.deblur(path),
        "changes": lambda path: blurseg.detect_changes(reference_path, path),
        REFERENCE_LIBRARY: _run_reference_library,
        BARE_NETWORK: lambda path: _prepare_forward_pass(path)(),
    }
    return functions[subcommand]


def _run_reference_library(path: str) -> None:
    """From an image file to a mask file, with the settings in blur-detector's README."""
    import blur_detector
    import cv2

    options = {"downsampling_factor": 4, "num_scales": 4, "scale_start": 2, "num_iterations_RF_filter": 3}
    with contextlib.redirect_stdout(io.StringIO()), tempfile.TemporaryDirectory() as directory:
        blur_map = blur_detector.detectBlur(cv2.imread(path, cv2.IMREAD_GRAYSCALE), show_progress=False, **options)
        cv2.imwrite(str(Path(directory, "mask.png")), (blur_map > blur_map.mean()).astype("uint8") * 255)


@cache
def _prepare_forward_pass(path: str) -> Callable[[], object]:
    """Cached, so that a second call for `path` times only the network."""
    from blurseg.backends.dense.estimator import prepare_network_input
    from blurseg.backends.runtimes.loader import load_network

    return partial(load_network("dense"), prepare_network_input(blurseg.read_image(path))[None].astype("float32"))


def main(command: str, call_count: str, reference_path: str, *photo_paths: str) -> None:
    function, durations = get_api_function(command, reference_path), []
    for path in islice(cycle(photo_paths), int(call_count)):
        start_time = time.perf_counter()
        function(path)
        durations.append(time.perf_counter() - start_time)
    print(json.dumps(durations))


if __name__ == "__main__":
    main(*sys.argv[1:])
