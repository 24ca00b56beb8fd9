"""Optional dependencies."""

import os
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec

from blurseg.errors import MissingExtraError
from blurseg.utils.stderr import suppress_stderr


def require_extra(extra: str, modules: Sequence[str], purpose: str) -> None:
    if not all(map(find_spec, modules)):
        raise MissingExtraError(
            f'{purpose} needs the {extra} extra: in the blurseg source directory, run pip install ".[{extra}]"'
        )


def require_tensorflow(purpose: str) -> None:
    """Import TensorFlow without its log output. Call it before importing anything that uses Keras."""
    require_extra("tensorflow", ["tensorflow", "keras", "tf2onnx"], purpose)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with suppress_stderr():  # its start-up messages ignore that variable
        import_module("tensorflow")
