"""D3M's patch network, narrower than in the paper and fully convolutional so that it slides over a photo."""

from typing import Any

import keras
from keras import layers

from blurseg.backends.networks.layers import LogCompress, ZeroSumConv
from blurseg.backends.specs.patch import CLASSES, STRIDE


def build_model(bfloat16: bool = False) -> keras.Model:
    """Map (N, H, W, 1) grayscale in [0, 255] to the logits `classes` of each 30 x 30 patch, at a stride of 8."""
    policy = "mixed_bfloat16" if bfloat16 else "float32"

    def conv(name: str, x: Any, filters: int, size: int, stride: int = 1) -> Any:
        return layers.Conv2D(
            filters, size, stride, activation="relu", kernel_initializer="he_normal", name=name, dtype=policy
        )(x)

    image = keras.Input((None, None, 1), name="image")
    x = LogCompress()(layers.MaxPooling2D()(ZeroSumConv(48, name="conv1")(image)))
    x = layers.MaxPooling2D()(conv("conv2", x, 64, 3))
    x = conv("dense1", conv("conv3", x, 128, 3), 384, 4, STRIDE // 4)
    x = conv("dense2", layers.LayerNormalization(name="norm")(x), 256, 1)
    return keras.Model(image, {"classes": layers.Conv2D(len(CLASSES), 1, name="classes")(x)}, name="patch")
