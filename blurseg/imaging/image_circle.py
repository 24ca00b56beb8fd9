"""Detects the image circle of a circular fisheye lens, outside which the frame is black."""

from typing import NamedTuple

import cv2
import numpy as np

from blurseg.imaging.arrays import ByteArray, ComplexArray, Mask, Shape, downscale_image, get_shape
from blurseg.imaging.borders import MAX_BLACK_LEVEL
from blurseg.imaging.crops import Box

_WORKING_SIDE_PIXELS = 256
_CORNER_FRACTION = 0.03
_LEVEL_TOLERANCE = 4
_HYPOTHESIS_COUNT = 200
_INLIER_TOLERANCE_PIXELS = 1.5
_MIN_INLIER_FRACTION, _MIN_INLIER_COUNT = 0.4, 100
"""Where the scene is as black as the rim, the outline of the lit region is not on the circle."""
_MIN_RADIUS_FRACTION, _MAX_CENTER_OFFSET_FRACTION = 0.4, 0.1
"""Of the frame's shorter side. A smaller or off-center disk is a subject, such as the moon."""
_RIM_FRACTION = 0.025
"""Of the radius: the width of the rim's soft, color-fringed transition."""
_MAX_LIT_FRACTION_OUTSIDE = 0.03


class Circle(NamedTuple):
    """A circle in pixels; `center` is x + iy."""

    center: complex
    radius: float

    def get_box(self, shape: Shape) -> Box:
        """Return the bounding box, clipped to an image of `shape`."""
        x, y = self.center.real + 0.5, self.center.imag + 0.5
        corners = np.round([x - self.radius, y - self.radius, x + self.radius, y + self.radius])
        return Box(*np.clip(corners, 0, shape[::-1] * 2).astype(int).tolist())

    def draw_exterior(self, box: Box) -> Mask:
        """Return the mask, of the shape of `box`, of the pixels outside the circle."""
        center = round(self.center.real) - box.left, round(self.center.imag) - box.top
        return cv2.circle(np.ones(box.shape, np.uint8), center, round(self.radius), 0, cv2.FILLED).view(bool)


def find_image_circle(gray: ByteArray, shape: Shape) -> Circle | None:
    """Return the scene's circle in an image of `shape`, from its uint8 `gray` version at any resolution."""
    side = max(1, round(_CORNER_FRACTION * min(gray.shape)))
    ends = slice(side), slice(-side, None)
    black_level = max(float(gray[rows, columns].mean()) for rows in ends for columns in ends)
    if black_level > MAX_BLACK_LEVEL:
        return None
    is_lit = cv2.medianBlur(downscale_image(gray, _WORKING_SIDE_PIXELS), 3) > black_level + _LEVEL_TOLERANCE
    circle = _fit_circle(_find_outline(is_lit), get_shape(is_lit))
    if circle is None:
        return None
    height, width = get_shape(is_lit)
    is_outside = Circle(circle.center, circle.radius * (1 + _RIM_FRACTION)).draw_exterior(Box(0, 0, width, height))
    if not is_outside.any() or is_lit[is_outside].mean() > _MAX_LIT_FRACTION_OUTSIDE:
        return None
    scale = shape[0] / height
    center = complex((circle.center.real + 0.5) * shape[1] / width - 0.5, (circle.center.imag + 0.5) * scale - 0.5)
    return Circle(center, circle.radius * scale * (1 - _RIM_FRACTION))


def _find_outline(is_lit: Mask) -> ComplexArray:
    """Return the first and last lit pixel of each row and column as x + iy, except those on the frame's edge."""
    points = []
    for lines, line_axis, sample_axis in ((is_lit, 1j, 1), (is_lit.T, 1, 1j)):
        for first_indices, origin, sign in (
            (lines.argmax(1), 0, 1),
            (lines[:, ::-1].argmax(1), lines.shape[1] - 1, -1),
        ):
            line_indices = np.flatnonzero(first_indices)
            points.append(line_indices * line_axis + (origin + sign * first_indices[line_indices]) * sample_axis)
    return np.concatenate(points)


def _fit_circle(points: ComplexArray, shape: Shape) -> Circle | None:
    """Fit a large, centered circle to `points` by RANSAC."""
    if len(points) < _MIN_INLIER_COUNT:
        return None
    first, second, third = np.random.default_rng(0).choice(points, (3, _HYPOTHESIS_COUNT))
    with np.errstate(divide="ignore", invalid="ignore"):  # collinear points give NaN, which is not plausible
        ratios = (third - first) / (second - first)
        centers = first + (second - first) * (ratios - np.abs(ratios) ** 2) / (2j * ratios.imag)
        radii = np.abs(first - centers)
        offsets = np.abs(centers - complex(shape[1] - 1, shape[0] - 1) / 2)
    is_plausible = (radii >= _MIN_RADIUS_FRACTION * min(shape)) & (offsets <= _MAX_CENTER_OFFSET_FRACTION * min(shape))
    if not is_plausible.any():
        return None
    residuals = np.abs(points - centers[is_plausible, None]) - radii[is_plausible, None]
    is_inlier = np.abs(residuals) <= _INLIER_TOLERANCE_PIXELS
    inliers = points[is_inlier[is_inlier.sum(1).argmax()]]
    if len(inliers) < max(_MIN_INLIER_COUNT, _MIN_INLIER_FRACTION * len(points)):
        return None
    design = np.column_stack([2 * inliers.real, 2 * inliers.imag, np.ones(len(inliers))])
    x, y, constant = np.linalg.lstsq(design, np.abs(inliers) ** 2)[0]
    return Circle(complex(x, y), float(np.sqrt(constant + x**2 + y**2)))
