"""One moving object of a result: its extent, its blur and its score."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from blurseg.imaging.arrays import FloatArray, IntArray, Mask, Shape, get_shape, resize_nearest
from blurseg.imaging.run_lengths import decode_mask, encode_mask


class Streak(NamedTuple):
    """A blur vector: its direction in degrees in [0, 180) from +x towards +y, and its length in pixels."""

    angle: float
    length: float


_NO_STREAK = Streak(0.0, 0.0)


@dataclass(frozen=True)
class MovingObject:
    """A connected component of the mask.

    Attributes:
        box: Left, top, right and bottom in pixels; right and bottom are exclusive.
        area: The pixel count.
        angle: The direction of its own motion, which is `observed` minus the camera's blur at its depth, in degrees in
            [0, 180) from +x towards +y.
        length: The length of that motion in pixels.
        score: The mean probability of motion over its pixels, in [0, 1].
        run_lengths: `mask` as a compressed COCO run-length string. The default is an object that fills `box`.
        observed: Its blur as the image shows it: its own motion and the camera's together.
        alternative: The other, longer motion that explains `observed`. Blur vectors have no sign, so one image cannot
            tell whether the object moved with the camera's blur or against it.
    """

    box: tuple[int, int, int, int]
    area: int
    angle: float
    length: float
    score: float = 1.0
    run_lengths: str = field(default="", repr=False)
    observed: Streak = _NO_STREAK
    alternative: Streak = _NO_STREAK

    def __post_init__(self) -> None:
        if not self.run_lengths:
            object.__setattr__(self, "run_lengths", encode_mask(np.ones(self.shape, bool)))

    @property
    def shape(self) -> Shape:
        """The height and width of `box`."""
        left, top, right, bottom = self.box
        return bottom - top, right - left

    @property
    def mask(self) -> Mask:
        """True at this object's pixels within `box`, without those of any other object. Decoded on each access."""
        return decode_mask(self.run_lengths, self.shape)


def select_component_cells(labels: IntArray, label: int, box: tuple[int, int, int, int], grid: Shape) -> Mask:
    """Return the cells of `grid` that show `label` of the (H, W) `labels`; if none does, the one at `box`'s center."""
    cells: Mask = resize_nearest(labels, grid) == label
    if not cells.any():
        left, top, right, bottom = box
        height, width = get_shape(labels)
        cells[int((top + bottom) / 2 / height * grid[0]), int((left + right) / 2 / width * grid[1])] = True
    return cells


def describe_component(
    labels: IntArray, label: int, box: tuple[int, int, int, int], probability: FloatArray
) -> tuple[float, str]:
    """Return the `score` and the `run_lengths` of a component, given the `probability` of motion on any grid."""
    left, top, right, bottom = box
    score = probability[select_component_cells(labels, label, box, get_shape(probability))].mean()
    return float(score), encode_mask(labels[top:bottom, left:right] == label)
