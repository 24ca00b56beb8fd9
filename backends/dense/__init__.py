"""The default kernel estimator."""

from blurseg.backends.dense.estimator import DenseEstimator

__all__ = ["DenseEstimator"]
