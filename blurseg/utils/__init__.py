"""Concurrency, standard error and optional dependencies."""
