"""Reads weights and checkpoints: one `.npz` format, without pickles. See `docs/formats.md`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import keras

from blurseg.errors import InputError
from blurseg.imaging.arrays import Array
from blurseg.io.files import FileFormat, PathLike, read_archive

FILE_FORMAT = FileFormat("blurseg weights", 1)


@dataclass(frozen=True)
class Weights:
    """The contents of a weights file. A checkpoint also has `state` and the optimizer's variables."""

    path: PathLike
    network: str
    arrays: Mapping[str, Array]
    state: Mapping[str, Any] | None

    @classmethod
    def read(cls, path: PathLike, network: str | None = None) -> Self:
        """Read `path`, and raise `InputError` if `network` is given and the file holds another."""
        header, arrays = read_archive(path, FILE_FORMAT)
        if network not in (None, header.get("network")):
            raise InputError(
                f"{path}: these are weights of the {header.get('network')} network, not of the {network} network"
            )
        return cls(path, str(header.get("network")), arrays, header.get("state"))

    def assign_to(self, model: keras.Model, optimizer: keras.Optimizer | None = None) -> None:
        for name, variable in get_named_variables(model, optimizer).items():
            if name not in self.arrays or self.arrays[name].shape != tuple(variable.shape):
                raise InputError(
                    f"{self.path}: these weights do not fit the {model.name} network: "
                    f"expected {name} of shape {tuple(variable.shape)}"
                )
            variable.assign(self.arrays[name].astype(variable.dtype))


def get_named_variables(model: keras.Model, optimizer: keras.Optimizer | None = None) -> dict[str, keras.Variable]:
    """Return the variables by their keys in a weights file."""
    named = {f"{layer.name}/{variable.name}": variable for layer in model.layers for variable in layer.weights}
    if optimizer is not None:
        named |= {f"optimizer/{index}": variable for index, variable in enumerate(optimizer.variables)}
    return named
