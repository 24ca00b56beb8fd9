"""Batch processing: input discovery, output naming, execution in threads or on a cluster, and resumption."""
