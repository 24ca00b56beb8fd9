"""The segmentation core: NumPy operations on a `KernelField`, independent of the estimator that produced it."""
