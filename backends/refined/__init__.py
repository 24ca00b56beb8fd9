"""Coarse-to-fine blind estimation of the camera motion."""
