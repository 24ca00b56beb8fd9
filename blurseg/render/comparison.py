"""A before-and-after picture at 100%."""

import cv2
import numpy as np

from blurseg.imaging.arrays import RGBImage, get_shape
from blurseg.imaging.crops import select_textured_crops
from blurseg.render.canvas import Canvas

CROP_COUNT, CROP_SIDE_PIXELS = 2, 600
GAP_PIXELS = 4


def draw_comparison(before: RGBImage, after: RGBImage) -> RGBImage:
    """Return a row for each of the most textured crops, unscaled: `before` on the left and `after` on the right."""
    gray = cv2.cvtColor(after, cv2.COLOR_RGB2GRAY)
    crop_count = CROP_COUNT if max(gray.shape) >= CROP_COUNT * CROP_SIDE_PIXELS else 1
    rows = []
    for box in select_textured_crops(gray, np.ones((1, 1)), CROP_SIDE_PIXELS, crop_count, get_shape(gray)):
        panels = []
        for title, image in (("before", before), ("after", after)):
            canvas = Canvas(image[box.slices])
            canvas.draw_title(title)
            panels.append(np.pad(canvas.pixels, [(0, GAP_PIXELS), (0, GAP_PIXELS), (0, 0)]))
        rows.append(np.hstack(panels))
    return np.vstack(rows)[:-GAP_PIXELS, :-GAP_PIXELS]
