"""Visualizations of results."""

from blurseg.render.segmentation import cutout, depth, kernel_grid, overlay, steps

__all__ = ["cutout", "depth", "kernel_grid", "overlay", "steps"]
