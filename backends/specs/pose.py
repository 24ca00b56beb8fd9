"""The 525 poses of Nimisha, Rengarajan and Rajagopalan (ICIP 2018), whose weights the pose network predicts."""

import numpy as np

from blurseg.blur.pose_grid import PoseGrid
from blurseg.imaging.arrays import FloatArray

INPUT_SIDE = 128
POSE_GRID_SHAPE = (21, 5, 5)
"""Rotations from -5 to 5 degrees, and y and x translations from -2 to 2 pixels."""
ROTATION_STEP_DEGREES = 0.5


def build_pose_grid(weights: FloatArray) -> PoseGrid:
    """Arrange 525 `weights`, of any shape, as the pose grid of the network's input."""
    return PoseGrid(weights.reshape(POSE_GRID_SHAPE), np.radians(ROTATION_STEP_DEGREES), (INPUT_SIDE, INPUT_SIDE))
