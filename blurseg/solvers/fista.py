"""FISTA (accelerated projected gradient descent) over non-negative weights."""

from collections.abc import Callable

import numpy as np

from blurseg.imaging.arrays import FloatArray


def minimize_weights(
    compute_gradient: Callable[[FloatArray], FloatArray],
    initial: FloatArray,
    step_size: float,
    iteration_count: int,
    on_simplex: bool = True,
) -> FloatArray:
    """Return the non-negative weights after `iteration_count` steps from `initial`. With `on_simplex`, they sum to 1.

    `step_size` is at most the reciprocal of the Lipschitz constant of `compute_gradient`.
    """
    weights = extrapolated = initial
    for iteration in range(iteration_count):
        unconstrained = extrapolated - step_size * compute_gradient(extrapolated)
        next_weights = _project_onto_simplex(unconstrained) if on_simplex else np.maximum(unconstrained, 0)
        extrapolated = next_weights + iteration / (iteration + 3) * (next_weights - weights)
        weights = next_weights
    return weights


def _project_onto_simplex(values: FloatArray) -> FloatArray:
    """Return the nearest array that is non-negative and sums to 1 (Michelot, 1986)."""
    active_values = values.ravel()
    while True:
        threshold = (active_values.sum() - 1) / active_values.size
        is_above = active_values > threshold
        if is_above.all():
            return np.maximum(values - threshold, 0)
        active_values = active_values[is_above]
