"""Converts weights to an ONNX model, and writes it only if its outputs match TensorFlow's."""

import json
import tempfile
from pathlib import Path

import numpy as np
import onnx
import tf2onnx
from onnx import helper, numpy_helper

from blurseg.backends.networks.registry import build_forward_function, restore_model
from blurseg.backends.networks.weights import Weights
from blurseg.backends.runtimes import onnx as onnx_backend
from blurseg.errors import BlursegError
from blurseg.imaging.arrays import resize
from blurseg.io.files import open_atomic

MAX_RELATIVE_ERROR = 0.02
"""The largest difference allowed, as a fraction of the output's range. Half-precision storage causes about 0.002."""
MIN_FLOAT16_TENSOR_SIZE = 16384
VARIABLE_INPUT_SHAPES = [(96, 160), (224, 128)]
"""The sizes at which a network that accepts any size is verified."""


def export_model(weights_path: Path, model_path: Path) -> float:
    """Write the ONNX model, and return its largest difference from TensorFlow as a fraction of an output's range."""
    weights = Weights.read(weights_path)
    model = restore_model(weights)
    forward = build_forward_function(model)
    proto, _ = tf2onnx.convert.from_function(forward, forward.input_signature, opset=17)
    _fuse_hard_sigmoids(proto.graph)
    _store_as_float16(proto.graph)
    header = {**onnx_backend.FILE_FORMAT.header, "network": weights.network}
    helper.set_model_props(proto, {onnx_backend.HEADER_KEY: json.dumps(header)})
    contents = proto.SerializeToString()
    with tempfile.TemporaryDirectory() as directory:
        temporary_path = Path(directory, "unverified.onnx")
        temporary_path.write_bytes(contents)
        exported = onnx_backend.load_model(temporary_path, weights.network)

    rng, max_difference = np.random.default_rng(0), 0.0
    input_shape = model.input_shape[1:3]
    shapes = [input_shape, input_shape] if all(input_shape) else VARIABLE_INPUT_SHAPES
    for height, width in shapes:
        coarse = rng.uniform(0, 255, (height // 4, width // 4, model.input_shape[-1])).astype(np.float32)
        batch = resize(coarse, (height, width)).reshape(1, height, width, -1)
        actual = exported(batch)
        for name, tensor in forward(batch).items():
            expected = tensor.numpy()
            if name not in actual or actual[name].shape != expected.shape:
                raise BlursegError(f"export failed: the output {name!r} does not have the shape {expected.shape}")
            difference = float(np.abs(actual[name] - expected).max() / max(np.ptp(expected), 0.01))
            if not difference <= MAX_RELATIVE_ERROR:
                raise BlursegError(f"export failed: the output {name!r} differs from TensorFlow's by {difference:.1%}")
            max_difference = max(max_difference, difference)
    model_path.parent.mkdir(parents=True, exist_ok=True)
    with open_atomic(model_path) as file:
        file.write(contents)
    return max_difference


def _fuse_hard_sigmoids(graph: onnx.GraphProto) -> None:
    """Replace Keras's relu6(x + 3) / 6 by one operator, which ONNX Runtime runs without a layout conversion."""
    producers = {node.output[0]: node for node in graph.node}
    for node in list(graph.node):
        clip = producers.get(node.input[0]) if node.op_type == "Mul" else None
        shift = producers.get(clip.input[0]) if clip and clip.op_type == "Clip" else None
        if clip and shift and shift.op_type == "Add":
            node.CopyFrom(helper.make_node("HardSigmoid", shift.input[:1], node.output, alpha=1 / 6, beta=0.5))
            graph.node.remove(clip)
            graph.node.remove(shift)
    used_names = {name for node in graph.node for name in node.input}
    for unused in [tensor for tensor in graph.initializer if tensor.name not in used_names]:
        graph.initializer.remove(unused)


def _store_as_float16(graph: onnx.GraphProto) -> None:
    """Store large tensors as float16, which halves the file. The runtime casts them to float32 once, on loading."""
    for tensor in graph.initializer:
        values = numpy_helper.to_array(tensor)
        if values.dtype == np.float32 and values.size >= MIN_FLOAT16_TENSOR_SIZE:
            name = tensor.name
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}/half"))
            graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
