"""The dense network: per-position kernels, motion maps and a scene class in one pass. See `backends.specs.dense`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import keras
from keras import layers, ops

from blurseg.backends.networks import mobilenet
from blurseg.backends.networks.layers import ScaledConv
from blurseg.backends.specs.dense import KERNEL_HEAD_SPLITS, MAP_NAMES, SCENE_CLASSES, SIGMAS

BACKBONE_FEATURE_SCALE = 0.12
"""Brings the backbone's activations to the magnitude of the detail branch's."""


def build_model(bfloat16: bool = False) -> keras.Model:
    """Map (N, H, W, 3) RGB in [0, 255] to the logits `maps` (stride 4), `kernel` (stride 8) and `story` (N, 3).

    `bfloat16` runs the wide convolutions in that dtype, which trains faster on a CPU that supports it. On JAX, which
    is for GPUs, it applies to the backbone too. Layer names and order are part of the weights format.
    """
    policy = "mixed_bfloat16" if bfloat16 else "float32"

    def conv_block(name: str, inputs: list[Any], filters: int, size: int = 3, stride: int = 1) -> Any:
        x = layers.Concatenate(dtype=policy)(inputs) if len(inputs) > 1 else inputs[0]
        return ScaledConv(filters, size, stride, "relu", name=name, dtype=policy)(x)

    def upsample(x: Any) -> Any:
        return layers.UpSampling2D(2, interpolation="bilinear")(x)

    image = keras.Input((None, None, 3), name="image")
    x = mobilenet.normalize_input(image)
    with _use_dtype_policy(policy if keras.backend.backend() == "jax" else "float32"):
        c4, c8, c16, c32 = (layers.Rescaling(BACKBONE_FEATURE_SCALE)(c) for c in mobilenet.extract_features(x))

    # ImageNet features are semantic and nearly invariant to fine blur, so a separate branch extracts detail.
    d4 = conv_block("detail4", [conv_block("detail2", [x], 32, 5, 2)], 48, 3, 2)
    d8 = conv_block("detail8b", [conv_block("detail8", [d4], 64, 3, 2), c8], 64)
    p16 = conv_block("down16", [conv_block("detail16", [d8], 96, 3, 2), c16], 128, 1)
    p32 = conv_block("down32", [conv_block("detail32", [p16], 128, 3, 2), c32], 192, 1)

    # Motion is relative to the background, so each position is gated by globally pooled features.
    for i in range(2):
        global_features = layers.Conv2D(192, 1, activation="relu", name=f"whole{i}")(_pool_globally(p32))
        gate = layers.Conv2D(192, 1, activation="sigmoid", name=f"gate{i}")(global_features)
        gated = layers.Add()([layers.Multiply()([p32, gate]), layers.Conv2D(192, 1, name=f"shift{i}")(global_features)])
        p32 = _add_attention_block(f"attend{i}", layers.Add()([p32, conv_block(f"context{i}", [gated], 192)]))

    u16 = conv_block("up16", [upsample(conv_block("thin32", [p32], 96, 1)), p16], 128)
    u8 = conv_block("up8", [upsample(conv_block("thin16", [u16], 64, 1)), d8], 96)
    u4 = conv_block("up4", [conv_block("mix4", [upsample(conv_block("thin8", [u8], 32, 1)), d4, c4], 32, 1)], 32)
    embedding = layers.Flatten()(layers.Concatenate()([_pool_globally(p32), _pool_globally(u16)]))
    embedding = layers.Dense(128, activation="relu", name="summary")(
        layers.LayerNormalization(name="summary_norm")(embedding)
    )
    outputs = {
        "maps": layers.Conv2D(len(MAP_NAMES), 1, name="maps")(u4),
        "kernel": layers.Conv2D(KERNEL_HEAD_SPLITS[1] + len(SIGMAS), 1, name="kernel")(u8),
        "story": layers.Dense(len(SCENE_CLASSES), name="story")(embedding),
    }
    return keras.Model(image, outputs, name="dense")


@contextmanager
def _use_dtype_policy(policy: str) -> Iterator[None]:
    previous_policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy(policy)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(previous_policy)


def _pool_globally(x: Any) -> Any:
    return layers.Concatenate()(
        [layers.GlobalAveragePooling2D(keepdims=True)(x), layers.GlobalMaxPooling2D(keepdims=True)(x)]
    )


def _add_attention_block(name: str, x: Any) -> Any:
    """Add residual self-attention, so that similar distant regions, such as the ends of a train, agree."""
    attended = _SelfAttention()(
        layers.Conv2D(3 * 96, 1, name=f"{name}_in")(layers.LayerNormalization(name=f"{name}_norm")(x))
    )
    return x + layers.Conv2D(x.shape[-1], 1, kernel_initializer="zeros", name=f"{name}_out")(attended)


class _SelfAttention(layers.Layer):
    """Multi-head attention over a feature map of any size, whose channels hold queries, keys and values."""

    head_count = 3

    def call(self, x: Any) -> Any:
        batch, height, width, channels = ops.shape(x)
        size = channels // (3 * self.head_count)
        tokens = ops.transpose(ops.reshape(x, (batch, -1, 3 * self.head_count, size)), (0, 2, 1, 3))
        query, key, value = ops.split(tokens, 3, axis=1)
        attended = ops.softmax(query @ ops.transpose(key, (0, 1, 3, 2)) / size**0.5) @ value
        return ops.reshape(ops.transpose(attended, (0, 2, 1, 3)), (batch, height, width, channels // 3))

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape[:-1], shape[-1] // 3)
