"""The network of Nimisha, Rengarajan and Rajagopalan (ICIP 2018), far narrower than theirs."""

import keras
import numpy as np
from keras import layers

from blurseg.backends.networks.layers import LogCompress, ZeroSumConv
from blurseg.backends.specs.pose import INPUT_SIDE, POSE_GRID_SHAPE


def build_model(bfloat16: bool = False) -> keras.Model:
    """Map (N, 128, 128, 1) grayscale in [0, 255] to (N, 525) pose `weights`, repeated as `reblur` for its loss."""
    policy = "mixed_bfloat16" if bfloat16 else "float32"
    image = keras.Input((INPUT_SIDE, INPUT_SIDE, 1), name="image")
    x = LogCompress()(layers.MaxPooling2D()(ZeroSumConv(24, name="conv1")(image)))
    for number, filters in enumerate((32, 64, 64), 2):
        x = layers.Conv2D(
            filters, 3, 2, "same", activation="relu", kernel_initializer="he_normal", name=f"conv{number}", dtype=policy
        )(x)
    # Rotation shows as spatially varying blur, so the features are flattened and not pooled globally.
    x = layers.Flatten()(layers.LayerNormalization(name="norm")(layers.AveragePooling2D(2)(x)))
    x = layers.Dense(256, activation="tanh", name="dense1")(x)
    weights = layers.Dense(int(np.prod(POSE_GRID_SHAPE)), activation="softmax", name="weights")(x)
    return keras.Model(image, {"weights": weights, "reblur": layers.Identity(name="reblur")(weights)}, name="pose")
