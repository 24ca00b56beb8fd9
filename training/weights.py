"""Writes weights and checkpoints, which `backends.networks.weights` reads. See `docs/formats.md`."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np

from blurseg.backends.networks.weights import FILE_FORMAT, Weights, get_named_variables
from blurseg.io.files import PathLike, write_archive


def save_weights(path: PathLike, model: keras.Model) -> None:
    """Write the weights with float16 kernels, which halves the file and has no visible effect on results."""
    arrays = {
        name: variable.numpy().astype(np.float16 if variable.ndim > 1 else np.float32)
        for name, variable in get_named_variables(model).items()
    }
    write_archive(path, _build_header(model.name), arrays)


def average(paths: Sequence[PathLike], out: PathLike) -> None:
    """Write the mean of the weights in `paths` to `out`. The runs must have been fine-tuned from each other."""
    first = Weights.read(paths[0])
    runs = [first.arrays, *(Weights.read(path, first.network).arrays for path in paths[1:])]
    arrays = {
        name: np.mean([run[name] for run in runs], axis=0, dtype=np.float32).astype(array.dtype)
        for name, array in first.arrays.items()
        if not name.startswith("optimizer/")
    }
    write_archive(out, _build_header(first.network), arrays)


def save_checkpoint(path: PathLike, model: keras.Model, state: Mapping[str, Any]) -> None:
    """Write the weights and optimizer variables in full precision, with the JSON-serializable `state`."""
    arrays = {name: variable.numpy() for name, variable in get_named_variables(model, model.optimizer).items()}
    write_archive(path, _build_header(model.name) | {"state": state}, arrays, compress=False)


def _build_header(network: str) -> dict[str, Any]:
    return {**FILE_FORMAT.header, "network": network}
