"""Runs an exported network with ONNX Runtime."""

import json
import threading
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import onnxruntime

from blurseg.errors import InputError
from blurseg.imaging.arrays import FloatArray
from blurseg.io.files import FileFormat
from blurseg.utils.concurrency import get_thread_count

FILE_FORMAT = FileFormat("blurseg model", 1)
HEADER_KEY = "blurseg"
_LOG_ERRORS_ONLY = 3
_SESSION_LOCK = threading.Lock()


def load_model(path: Path, network: str) -> Callable[[FloatArray], dict[str, FloatArray]]:
    """Return the forward pass of the ONNX model at `path`, which must be an export of `network`."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    status = path.stat()
    with _SESSION_LOCK:
        return _load_cached_model(path, (status.st_ino, status.st_ctime_ns), network, get_thread_count())


@lru_cache(maxsize=3)
def _load_cached_model(
    path: Path, file_version: tuple[int, int], network: str, thread_count: int
) -> Callable[[FloatArray], dict[str, FloatArray]]:
    """Create one session for all estimators and threads. `file_version` (inode, ctime) is only a cache key."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _LOG_ERRORS_ONLY
    options.intra_op_num_threads = thread_count
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        session = onnxruntime.InferenceSession(path.read_bytes(), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise InputError(f"{path}: not an ONNX model, or a damaged one") from error
    header = json.loads(session.get_modelmeta().custom_metadata_map.get(HEADER_KEY, "{}"))
    FILE_FORMAT.validate_header(path, header)
    if header["network"] != network:
        raise InputError(f"{path}: this is the {header['network']} network; use the estimator of that name")
    output_names = [output.name for output in session.get_outputs()]
    return lambda batch: dict(zip(output_names, session.run(output_names, {"image": batch}), strict=True))
