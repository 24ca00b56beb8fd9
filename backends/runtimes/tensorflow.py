"""Runs a network's weights with TensorFlow."""

from collections.abc import Callable
from pathlib import Path

from blurseg.backends.networks.registry import build_forward_function, restore_model
from blurseg.backends.networks.weights import Weights
from blurseg.imaging.arrays import FloatArray


def load_model(path: Path, network: str) -> Callable[[FloatArray], dict[str, FloatArray]]:
    """Return the forward pass of `network` with the `.npz` weights at `path`."""
    forward = build_forward_function(restore_model(Weights.read(path, network)))
    return lambda batch: {name: value.numpy() for name, value in forward(batch).items()}
