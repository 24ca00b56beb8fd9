"""Evaluation of methods on public data sets. `docs/benchmark.md` defines the metrics and the output files."""
