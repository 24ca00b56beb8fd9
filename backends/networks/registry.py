"""The Keras networks, by name."""

from typing import Any

import keras

from blurseg.backends.networks import dense, patch, pose
from blurseg.backends.networks.weights import Weights
from blurseg.errors import InputError

BUILDERS = {"dense": dense.build_model, "patch": patch.build_model, "pose": pose.build_model}


def restore_model(weights: Weights) -> keras.Model:
    """Build the network of `weights` and load them, for TensorFlow to run or export."""
    if (backend := keras.backend.backend()) != "tensorflow":
        raise InputError(f"Keras is set to {backend}, which blurseg only trains on; set KERAS_BACKEND=tensorflow")
    if weights.network not in BUILDERS:
        raise InputError(f"{weights.path}: weights of an unknown network, {weights.network!r}")
    model = BUILDERS[weights.network]()
    weights.assign_to(model)
    return model


def build_forward_function(model: keras.Model) -> Any:
    """Return one TensorFlow graph for batches of one image, of any size that `model` accepts."""
    import tensorflow as tf

    signature = [tf.TensorSpec((1, *model.input_shape[1:]), name="image")]
    return tf.function(lambda image: model(image, training=False), input_signature=signature, autograph=False)
