"""The outline of moving objects at mid-exposure.

Along its streak, an object's opacity falls linearly from 1 to 0 over the streak's length, and is 1/2 at its outline at
mid-exposure. A mask extends to an opacity of about 1/4, so it is that outline dilated by a line of half the streak's
length. An erosion by the same line reverses this, also for a part that is narrower than the streak.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from blurseg.blur.kernels import make_blur_vector
from blurseg.imaging.arrays import Mask, get_shape
from blurseg.imaging.crops import Box
from blurseg.segmentation.moving_object import MovingObject

FRINGE_FRACTION = 0.25
"""The width of the fringe at each end of an object, as a fraction of its observed streak."""
_LINE_SAMPLE_COUNT = 17
"""The erosion's time is proportional to this count, and so does not grow with the streak's length."""


def remove_streak_fringes(mask: Mask, objects: Sequence[MovingObject]) -> Mask:
    """Return the (H, W) `mask` with each of its `objects` eroded along its observed streak."""
    eroded_mask = np.zeros_like(mask)
    for moving_object in objects:
        box = Box(*moving_object.box)
        # The margin is empty, except at the image border: there the object continues, and has no fringe.
        padded_box = box.expand(1, 1, get_shape(mask))
        pixels = np.zeros(padded_box.shape, np.uint8)
        pixels[box.shift(-padded_box.left, -padded_box.top).slices] = moving_object.mask
        line = _draw_line(
            FRINGE_FRACTION * complex(make_blur_vector(moving_object.observed.length, moving_object.observed.angle))
        )
        eroded = cv2.erode(pixels, line.view(np.uint8), borderType=cv2.BORDER_REPLICATE)
        # A mask that is narrower than its fringes had none.
        eroded_mask[padded_box.slices] |= (eroded if eroded.any() else pixels).view(bool)
    return eroded_mask


def _draw_line(end_point: complex) -> Mask:
    """Return the centered structuring element of the line from `-end_point` to `end_point`, which is x + iy."""
    points = np.round(np.linspace(-end_point, end_point, _LINE_SAMPLE_COUNT))
    x, y = points.real.astype(int), points.imag.astype(int)
    line = np.zeros((np.ptp(y) + 1, np.ptp(x) + 1), bool)
    line[y - y.min(), x - x.min()] = True
    return line
