"""Inference runtimes: ONNX Runtime and TensorFlow."""
