"""The benchmark data sets."""

from blurseg.benchmarks.datasets.discovery import collect

__all__ = ["collect"]
