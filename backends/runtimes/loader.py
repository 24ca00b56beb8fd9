"""Loads a network on an inference runtime. Backends differ only in the forward pass."""

from collections.abc import Callable
from pathlib import Path

from blurseg import backends
from blurseg.errors import InputError
from blurseg.imaging.arrays import FloatArray
from blurseg.io.files import PathLike
from blurseg.utils.optional_dependencies import require_tensorflow

type Forward = Callable[[FloatArray], dict[str, FloatArray]]
"""Maps an (N, H, W, C) float32 batch to the network's outputs by name."""

WEIGHTS_DIRECTORY = Path(backends.__file__).parent / "weights"
MODEL_SUFFIXES = {"onnx": ".onnx", "tensorflow": ".npz"}


def validate_backend(backend: str) -> None:
    """Raise `InputError` if `backend` is unknown, and an error that names the extra if it is not installed."""
    if backend not in MODEL_SUFFIXES:
        raise InputError(f"no backend called {backend!r}; choose from {', '.join(MODEL_SUFFIXES)}")
    if backend == "tensorflow":
        require_tensorflow("the tensorflow backend")


def load_network(network: str, backend: str | None = None, model: PathLike | None = None) -> Forward:
    """Load `network` from `model` or the shipped weights. `backend` defaults to ONNX unless `model` is `.npz`."""
    implied_backend = "tensorflow" if model and Path(model).suffix.lower() == ".npz" else "onnx"
    backend = backend or implied_backend
    validate_backend(backend)
    if model and backend != implied_backend:
        raise InputError(
            f"{model}: the {backend} backend runs {MODEL_SUFFIXES[backend]} files "
            "(blurseg export converts .npz to .onnx)"
        )
    path = Path(model) if model else WEIGHTS_DIRECTORY / f"{network}{MODEL_SUFFIXES[backend]}"
    if backend == "onnx":
        from blurseg.backends.runtimes import onnx

        return onnx.load_model(path, network)
    from blurseg.backends.runtimes import tensorflow

    return tensorflow.load_model(path, network)
