"""MobileNetV3-Large (Howard et al., ICCV 2019), named and padded as timm's ImageNet weights expect."""

from typing import Any

import keras
import numpy as np
from keras import layers

from blurseg.backends.networks.layers import ScaledConv
from blurseg.errors import BlursegError

IMAGENET_WEIGHTS = "timm/mobilenetv3_large_100.ra_in1k"
RELU, SWISH = "relu", "hard_swish"
# Each block: kernel size, expanded channels, output channels, squeezed channels, stride, activation.
STAGES = (
    ((3, 64, 24, 0, 2, RELU), (3, 72, 24, 0, 1, RELU)),
    ((5, 72, 40, 24, 2, RELU), (5, 120, 40, 32, 1, RELU), (5, 120, 40, 32, 1, RELU)),
    ((3, 240, 80, 0, 2, SWISH), (3, 200, 80, 0, 1, SWISH), (3, 184, 80, 0, 1, SWISH), (3, 184, 80, 0, 1, SWISH)),
    ((3, 480, 112, 120, 1, SWISH), (3, 672, 112, 168, 1, SWISH)),
    ((5, 672, 160, 168, 2, SWISH), (5, 960, 160, 240, 1, SWISH), (5, 960, 160, 240, 1, SWISH)),
)
_BATCH_NORM_NAMES = {
    "conv_stem": "bn1",
    "0-0-conv_dw": "0-0-bn1",
    "0-0-conv_pw": "0-0-bn2",
    "conv_pwl": "bn3",
    "conv_pw": "bn1",
    "conv_dw": "bn2",
    "6-0-conv": "6-0-bn1",
}


def extract_features(x: Any) -> list[Any]:
    """Return the activations at strides 4, 8, 16 and 32."""
    x = _add_conv(x, "conv_stem", 16, 3, 2, SWISH)
    x = x + _add_conv(_add_conv(x, "blocks-0-0-conv_dw", None, 3, 1, RELU), "blocks-0-0-conv_pw", 16)
    features = []
    for stage_number, stage in enumerate(STAGES, 1):
        for index, (size, expanded, output_channels, squeezed, stride, activation) in enumerate(stage):
            name = f"blocks-{stage_number}-{index}-"
            y = _add_conv(x, name + "conv_pw", expanded, activation=activation)
            y = _add_conv(y, name + "conv_dw", None, size, stride, activation)
            if squeezed:
                gate = layers.GlobalAveragePooling2D(keepdims=True)(y)
                gate = layers.Conv2D(squeezed, 1, activation=RELU, name=name + "se-conv_reduce")(gate)
                y = y * layers.Conv2D(expanded, 1, activation="hard_sigmoid", name=name + "se-conv_expand")(gate)
            y = _add_conv(y, name + "conv_pwl", output_channels)
            x = x + y if index else y
        features.append(x)
    return [features[0], features[1], features[3], features[4]]


def build_classifier() -> keras.Model:
    """Build the ImageNet classifier, from RGB in [0, 255] to 1000 class probabilities."""
    image = keras.Input((None, None, 3))
    x = _add_conv(extract_features(normalize_input(image))[-1], "blocks-6-0-conv", 960, activation=SWISH)
    x = layers.Conv2D(1280, 1, activation=SWISH, name="conv_head")(layers.GlobalAveragePooling2D(keepdims=True)(x))
    model = keras.Model(image, layers.Softmax()(layers.Flatten()(layers.Conv2D(1000, 1, name="classifier")(x))))
    load_imagenet(model)
    return model


def normalize_input(image: Any) -> Any:
    return layers.Rescaling(1 / 57.6, -1.99)(image)


def freeze_slow_layers(model: keras.Model) -> None:
    """Freeze the early and depthwise layers: on a CPU their gradients cost a third of a step and add little."""
    for layer in model.layers:
        if layer.name.startswith(("conv_stem", "blocks-0", "blocks-1", "blocks-2")) or layer.name.endswith("conv_dw"):
            layer.trainable = False


def load_imagenet(model: keras.Model) -> None:
    """Download ImageNet weights from Hugging Face into the backbone of `model`, folding the batch normalization."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    try:
        tensors = load_file(hf_hub_download(IMAGENET_WEIGHTS, "model.safetensors"))
    except OSError as error:
        raise BlursegError(f"cannot download the ImageNet weights {IMAGENET_WEIGHTS}; check the connection") from error
    tensors = {name.replace(".", "-"): value for name, value in tensors.items()}
    for layer in model.layers:
        if (kernel := tensors.get(f"{layer.name}-weight")) is None:
            continue
        if not isinstance(layer, ScaledConv):
            layer.set_weights([kernel.T.reshape(layer.kernel.shape), tensors[f"{layer.name}-bias"]])
            continue
        norm = next(
            layer.name.replace(conv, norm) for conv, norm in _BATCH_NORM_NAMES.items() if layer.name.endswith(conv)
        )
        gamma, beta, mean, variance = (
            tensors[f"{norm}-{part}"] for part in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gamma / np.sqrt(variance + 1e-5)
        layer.kernel.assign(kernel.transpose((2, 3, 1, 0) if layer.filters else (2, 3, 0, 1)))
        layer.scale.assign(scale)
        layer.bias.assign(beta - mean * scale)


def _add_conv(
    x: Any, name: str, filters: int | None, size: int = 1, stride: int = 1, activation: str | None = None
) -> Any:
    if stride > 1:
        x = layers.ZeroPadding2D(size // 2)(x)
    return ScaledConv(filters, size, stride, activation, "valid" if stride > 1 else "same", name=name)(x)
