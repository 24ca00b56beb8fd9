"""Visualizations of a `CameraMotion`."""

import cv2
import numpy as np

from blurseg.blur.camera_motion import CameraMotion
from blurseg.blur.kernels import rescale_kernel, splat_kernel
from blurseg.imaging.arrays import RGBImage, get_cell_centers, get_equivalent_side, get_shape, limit_shape, resize
from blurseg.render.canvas import HIGHLIGHT_COLOR, WHITE, Canvas

SUMMARY_PANEL_SIDE = 800
_MIN_TRAJECTORY_SIDE = 320
_KERNEL_GRID_SIDE_CELLS = 4.5
_MIN_PLOTTED_RADIUS_PIXELS = 4
"""Limits the magnification of a motion that is nearly zero."""
_KERNEL_FILL_FRACTION, _TRAJECTORY_FILL_FRACTION, _MAX_SCALE_BAR_FRACTION = 0.9, 0.7, 0.6
_ROTATION_COLORS = ((70, 150, 255), HIGHLIGHT_COLOR, (255, 80, 70))
"""For the most negative, zero and the most positive rotation."""
_BACKGROUND_LEVEL = 16


def draw_motion_summary(image: RGBImage, motion: CameraMotion) -> RGBImage:
    """The panels of `draw_kernels` and `draw_trajectory`, side by side."""
    scale = SUMMARY_PANEL_SIDE / get_equivalent_side(get_shape(image))
    kernel_panel = draw_kernels(resize(image, (round(image.shape[0] * scale), round(image.shape[1] * scale))), motion)
    trajectory_side = int(np.clip(len(kernel_panel), _MIN_TRAJECTORY_SIDE, SUMMARY_PANEL_SIDE))
    panels = [kernel_panel, draw_trajectory(motion, trajectory_side)]
    height = max(map(len, panels))
    return np.hstack([np.pad(panel, [(0, height - len(panel)), (0, 0), (0, 0)]) for panel in panels])


def draw_kernels(image: RGBImage, motion: CameraMotion) -> RGBImage:
    """A grid of local kernels, all at one magnification, over the dimmed `image`, which may have any scale."""
    canvas = Canvas(image)
    grid_shape = limit_shape(canvas.shape, _KERNEL_GRID_SIDE_CELLS)
    cell_side = (min(canvas.shape[0] // grid_shape[0], canvas.shape[1] // grid_shape[1]) - 1) | 1
    zoom = _KERNEL_FILL_FRACTION * cell_side / (2 * max(*motion.radius, _MIN_PLOTTED_RADIUS_PIXELS) + 1)
    motion_x, motion_y = get_cell_centers(grid_shape, motion.shape)
    canvas_x, canvas_y = get_cell_centers(grid_shape, canvas.shape)
    opacity = np.zeros(canvas.shape, np.float32)
    for row, column in np.ndindex(grid_shape):
        kernel = rescale_kernel(motion.kernel_at(motion_x[0, column], motion_y[row, 0]), zoom, cell_side)
        top = max(0, round(canvas_y[row, 0]) - cell_side // 2)
        left = max(0, round(canvas_x[0, column]) - cell_side // 2)
        cell = opacity[top : top + cell_side, left : left + cell_side]
        cell[...] = np.sqrt(kernel / kernel.max())[: cell.shape[0], : cell.shape[1]]
    canvas.draw_highlight(opacity)
    canvas.draw_title(f"kernels, {zoom * motion.shape[1] / canvas.shape[1]:.1f} times as large")
    return canvas.pixels


def draw_trajectory(motion: CameraMotion, side: int = 480) -> RGBImage:
    """Plot the translations, with brightness for a pose's weight and blue to red for its rotation.

    The plot is square, with `side` rounded up to an odd number of pixels.
    """
    side |= 1
    translations, rotations = motion.poses[:, :2], motion.poses[:, 2]
    relative_rotations = rotations / max(np.abs(rotations).max(), 1e-3)
    zoom = _TRAJECTORY_FILL_FRACTION * side / (2 * max(np.abs(translations).max(), _MIN_PLOTTED_RADIUS_PIXELS) + 1)
    channels = []
    for channel_stops in zip(*_ROTATION_COLORS, strict=True):
        pose_levels = np.interp(relative_rotations, [-1, 0, 1], channel_stops)
        kernel = splat_kernel(motion.shifts, motion.weights * pose_levels)
        channels.append(rescale_kernel(kernel, zoom, side) * (motion.weights @ pose_levels))
    density = rescale_kernel(motion.kernel, zoom, side)
    gain = np.sqrt(density / density.max()) / (density + 1e-12)
    canvas = Canvas(np.clip(np.dstack(channels) * gain[..., None], _BACKGROUND_LEVEL, 255).astype(np.uint8))

    scale_bar_pixels = int(10 ** np.floor(np.log10(_MAX_SCALE_BAR_FRACTION * side / zoom)))
    cv2.line(canvas.pixels, (12, side - 14), (12 + round(scale_bar_pixels * zoom), side - 14), WHITE, 2)
    canvas.draw_text(f"{scale_bar_pixels} px", 12 + 1j * (side - 28))
    summary = motion.summary()
    canvas.draw_title(f"path of {summary['length']:.0f} px, turning {summary['rotation']:.2f} deg")
    return canvas.pixels
