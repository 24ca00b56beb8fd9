"""Drawing primitives."""

import cv2
import numpy as np

from blurseg.blur.kernels import make_blur_vector
from blurseg.imaging.arrays import (
    ByteArray,
    FloatArray,
    RGBImage,
    Shape,
    get_equivalent_side,
    get_shape,
    limit_shape,
    resize_for_display,
)

type Color = tuple[int, int, int]
"""RGB in [0, 255]."""

MAX_RENDER_SIDE = 1400
"""A visualization has at most the area of a square of this side in pixels, about 2 megapixels."""
OBJECT_COLORS = ((255, 64, 112), (0, 200, 255), (255, 200, 0), (112, 232, 96), (192, 128, 255))
WHITE, BLACK, HIGHLIGHT_COLOR = (255, 255, 255), (0, 0, 0), (255, 236, 120)

_UNIT_LINE_WIDTH_SIDE = 520
"""The equivalent side, in pixels, above which lines and text scale with the canvas."""
_TINT_IMAGE_WEIGHT, _TINT_COLOR_WEIGHT = 0.68, 0.32
_DIMMED_BRIGHTNESS = 0.4
_FONT_SCALE = 0.5
# In line widths:
_MIN_ARROW_LENGTH, _ARROW_TIP_LENGTH = 26, 7
_TITLE_POSITION, _ARROW_LABEL_OFFSET, _TEXT_PADDING = 6 + 18j, -20 + 24j, 4 + 4j


class Canvas:
    """A copy of an image to draw on, limited to `MAX_RENDER_SIDE`. Points are x + iy.

    Attributes:
        pixels: The (h, w, 3) uint8 drawing.
        shape: (h, w).
        scale: Canvas pixels per image pixel.
        line_width: The width of a thin line in canvas pixels, at least 1.
    """

    def __init__(self, image: RGBImage) -> None:
        self.shape: Shape = limit_shape(get_shape(image), MAX_RENDER_SIDE)
        self.pixels: RGBImage = resize_for_display(image, self.shape)
        self.scale = self.shape[1] / image.shape[1]
        self.line_width = max(1.0, get_equivalent_side(self.shape) / _UNIT_LINE_WIDTH_SIDE)

    def draw_region(self, region: ByteArray, color: Color) -> None:
        """Tint and outline the nonzero pixels of the (h, w) `region`."""
        blend_matrix = np.column_stack([_TINT_IMAGE_WEIGHT * np.eye(3), _TINT_COLOR_WEIGHT * np.array(color)])
        cv2.copyTo(cv2.transform(self.pixels, blend_matrix), region, self.pixels)
        contours, _ = cv2.findContours(region, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(self.pixels, contours, -1, color, round(2 * self.line_width), cv2.LINE_AA)

    def draw_highlight(self, opacity: FloatArray) -> None:
        """Dim the image, and blend in `HIGHLIGHT_COLOR` with the (h, w) `opacity` in [0, 1]."""
        alpha = opacity[..., None]
        self.pixels = (_DIMMED_BRIGHTNESS * self.pixels * (1 - alpha) + alpha * HIGHLIGHT_COLOR).astype(np.uint8)

    def draw_blur_vector(self, center: complex, length: float, angle: float) -> None:
        """Draw a labeled arrow, double-headed since a blur vector has no sign, and long enough to show its direction.

        `center` and `length` are in image pixels, and `angle` is in degrees from +x towards +y.
        """
        center *= self.scale
        arrow_length = max(length * self.scale, _MIN_ARROW_LENGTH * self.line_width)
        half_vector = complex(make_blur_vector(arrow_length / 2, angle))
        tip_fraction = _ARROW_TIP_LENGTH * self.line_width / abs(half_vector)
        for color, relative_width in ((BLACK, 4), (WHITE, 2)):
            thickness = round(relative_width * self.line_width)
            for end in (center + half_vector, center - half_vector):
                cv2.arrowedLine(
                    self.pixels, _to_pixel(center), _to_pixel(end), color, thickness, cv2.LINE_AA, 0, tip_fraction
                )
        self.draw_text(f"{length:.0f} px", center + 1j * abs(half_vector.imag) + self.line_width * _ARROW_LABEL_OFFSET)

    def draw_title(self, text: str) -> None:
        """Draw `text` in the top left corner."""
        self.draw_text(text, self.line_width * _TITLE_POSITION)

    def draw_text(self, text: str, origin: complex) -> None:
        """Draw `text`, white on black, with its bottom left corner at `origin` in canvas pixels."""
        font, thickness = (cv2.FONT_HERSHEY_SIMPLEX, _FONT_SCALE * self.line_width), round(self.line_width)
        (width, height), _ = cv2.getTextSize(text, *font, thickness)
        padding = self.line_width * _TEXT_PADDING
        top_left, bottom_right = origin - 1j * height - padding, origin + width + padding
        cv2.rectangle(self.pixels, _to_pixel(top_left), _to_pixel(bottom_right), BLACK, cv2.FILLED)
        cv2.putText(self.pixels, text, _to_pixel(origin), *font, WHITE, thickness, cv2.LINE_AA)


def _to_pixel(point: complex) -> tuple[int, int]:
    return round(point.real), round(point.imag)
