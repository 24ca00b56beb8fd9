"""Custom Keras layers. Their variable names are part of the weights format."""

from typing import Any

import keras
import numpy as np
from keras import layers, ops
from scipy.fft import dct


class ScaledConv(layers.Layer):
    """A convolution (depthwise without `filters`) whose kernel carries a scale for each output channel.

    This is a convolution followed by batch normalisation with frozen statistics. Scaling the small kernel and not
    the large activations saves much of a CPU's training time, and leaves nothing that differs at inference.
    """

    def __init__(
        self,
        filters: int | None,
        size: int = 1,
        stride: int = 1,
        activation: str | None = None,
        padding: str = "same",
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.filters, self.size, self.stride, self.padding = filters, size, stride, padding
        self.activation = keras.activations.get(activation)

    def build(self, shape: tuple[int, ...]) -> None:
        channels = self.filters or shape[-1]
        self.kernel = self.add_weight((self.size, self.size, shape[-1], self.filters or 1), "he_normal", name="kernel")
        self.scale = self.add_weight((channels,), "ones", name="scale", trainable=False)
        self.bias = self.add_weight((channels,), "zeros", name="bias")

    def call(self, x: Any) -> Any:
        if self.filters:
            x = ops.conv(x, self.kernel * self.scale, self.stride, self.padding)
        else:
            x = ops.depthwise_conv(x, self.kernel * self.scale[:, None], self.stride, self.padding)
        return self.activation(ops.add(x, self.bias))


class ZeroSumConv(layers.Layer):
    """3 x 3 filters without a DC component, which replace subtracting each patch's mean.

    They are linear combinations of DCT basis functions, with the high frequencies amplified: blur shows at
    frequencies where photos have little energy.
    """

    def __init__(self, filters: int, **options: Any) -> None:
        super().__init__(**options)
        cosines = dct(np.eye(3), norm="ortho", axis=0)
        dct_filters = [np.outer(cosines[i], cosines[j]) * 2.5 ** (i + j - 3) for i, j in np.ndindex(3, 3) if i + j]
        self.basis = np.stack(dct_filters, axis=-1)[:, :, None].astype(np.float32)
        self.mix = self.add_weight((len(dct_filters), filters), "glorot_normal", name="mix")

    def call(self, x: Any) -> Any:
        return ops.conv(x, ops.matmul(self.basis, self.mix))


class LogCompress(layers.Layer):
    """A ReLU and a logarithm. Blur is a ratio of filter responses, and this makes contrast an additive offset."""

    def call(self, x: Any) -> Any:
        return ops.log(1 + 2 * ops.relu(x)) - 1
