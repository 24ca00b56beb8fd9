"""Logistic functions and weighted quantiles."""

import numpy as np

from blurseg.imaging.arrays import Array, FloatArray

_MIN_PROBABILITY = 1e-4


# SciPy has the next three functions, but importing it would add a fifth to the time of a cold run.
def sigmoid(logits: FloatArray) -> FloatArray:
    """Return the logistic function of `logits`, in [0, 1]. The tanh form cannot overflow."""
    return 0.5 + 0.5 * np.tanh(logits / 2)


def logit(probability: FloatArray) -> FloatArray:
    """Return the log-odds of `probability`, which is clipped away from 0 and 1 to keep them finite."""
    probability = np.clip(probability, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    return np.log(probability / (1 - probability))


def softmax(logits: FloatArray, axis: int = -1) -> FloatArray:
    """Return probabilities that sum to 1 along `axis`."""
    exponentials = np.exp(logits - logits.max(axis, keepdims=True))
    return exponentials / exponentials.sum(axis, keepdims=True)


def weighted_median(values: Array, weights: Array) -> float:
    """Return the `weighted_quantile` at 0.5."""
    return weighted_quantile(values, weights, 0.5)


def weighted_quantile(values: Array, weights: Array, quantile: float) -> float:
    """Return the smallest of `values` with the fraction `quantile` of the weight at or below it.

    `weights` are non-negative and have the shape of `values`. The result is 0 if all of them are 0.
    """
    has_weight = weights > 0  # often a small region, and only that needs sorting
    if not has_weight.any():
        return 0.0
    return float(np.quantile(values[has_weight], quantile, weights=weights[has_weight], method="inverted_cdf"))
