"""The Muon optimizer (Jordan et al., 2024) for convolutions, which Keras's own leaves to Adam."""

from math import prod
from typing import Any

import keras
from keras import ops

MOMENTUM = 0.95
MIN_MATRIX_SIDE = 16
"""AdamW updates variables with fewer rows or columns."""
CONV_KERNEL_RANK = 4
ADAMW_UPDATE_RMS = 0.2
NEWTON_SCHULZ_ITERATIONS = 5


class Muon(keras.optimizers.AdamW):
    """Orthogonalizes the momentum of each kernel, and leaves narrow variables to AdamW.

    Updates are scaled to the RMS of AdamW's (Liu et al., 2025), so one learning rate serves both.
    """

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        rows, columns = prod(variable.shape[:-1]), variable.shape[-1]
        is_depthwise = len(variable.shape) == CONV_KERNEL_RANK and columns == 1
        if min(rows, columns) < MIN_MATRIX_SIDE and not is_depthwise:
            super().update_step(gradient, variable, learning_rate)
            return
        momentum = self._momentums[self._get_variable_index(variable)]
        self.assign(momentum, MOMENTUM * momentum + gradient)
        step = MOMENTUM * momentum + gradient
        if is_depthwise:
            # The sum of such a filter is kept: with frozen statistics, a change in it is amplified up to 200 times.
            step -= ops.mean(step, (0, 1), keepdims=True)
            step /= ops.sqrt(ops.mean(step**2, (0, 1), keepdims=True)) + 1e-12
        else:
            step = ops.reshape(orthogonalize(ops.reshape(step, (rows, columns))), variable.shape)
            step *= max(rows, columns) ** 0.5
        self.assign_sub(variable, ADAMW_UPDATE_RMS * learning_rate * step)


def orthogonalize(matrix: Any) -> Any:
    """Return `matrix` with its singular values brought near 1 by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return ops.transpose(orthogonalize(ops.transpose(matrix)))
    matrix = matrix / (ops.sqrt(ops.sum(matrix**2)) + 1e-12)
    for _ in range(NEWTON_SCHULZ_ITERATIONS):
        gram = matrix @ ops.transpose(matrix)
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix
