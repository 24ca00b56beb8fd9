"""Separates the scene from borders, a fisheye's rim and watermarks, whose sharp edges say nothing about its blur."""

from dataclasses import dataclass

import cv2
import numpy as np

from blurseg.imaging.arrays import (
    Array,
    ByteArray,
    Mask,
    RGBImage,
    Shape,
    get_shape,
    limit_shape,
    resize,
    resize_nearest,
)
from blurseg.imaging.borders import find_content_box
from blurseg.imaging.crops import Box
from blurseg.imaging.image_circle import find_image_circle
from blurseg.imaging.inpainting import Patch, clone_patches, feather_mask, inpaint_strokes
from blurseg.imaging.watermarks import find_watermarks

DETECTION_SIDE_PIXELS = 640
"""A larger image is searched for a rim and for watermarks at this equivalent side."""
_MAX_ASPECT_RATIO = 20
_RIM_FEATHER_FRACTION, _TEXT_FEATHER_PIXELS = 0.08, 5
"""Of the radius, and at the detection size. On a blurred image, even a faint seam would be the sharpest edge."""


@dataclass(frozen=True, eq=False)
class ExtractedScene:
    """The part of a frame that shows the scene.

    Attributes:
        image: The pixels in `box`, with those in `excluded` inpainted. It is the input itself if `is_whole_frame`.
        box: The scene's rectangle in the frame.
        excluded: The mask of a rim and of watermarks, of the shape of `image`; None if there are none.
        frame_shape: The (height, width) of the frame.
        rim: The part of `excluded` that is outside a fisheye's image circle, or None.
    """

    image: RGBImage
    box: Box
    excluded: Mask | None
    frame_shape: Shape
    rim: Mask | None = None

    @property
    def is_whole_frame(self) -> bool:
        return self.excluded is None and self.box.shape == self.frame_shape

    def paste_into(self, frame: Array, scene_pixels: Array) -> Array:
        """Return a copy of `frame` with `scene_pixels` in `box`, except where `excluded`. Channels and dtypes match."""
        pasted = frame.copy()
        pasted[self.box.slices] = scene_pixels
        if self.excluded is not None:
            pasted[self.box.slices][self.excluded] = frame[self.box.slices][self.excluded]
        return pasted


def extract_scene(image: RGBImage) -> ExtractedScene:
    """Crop the borders of `image`, and inpaint a circular rim and watermarks. `image` is not modified."""
    frame_shape = get_shape(image)
    box = find_content_box(image)
    if max(box.shape) > _MAX_ASPECT_RATIO * min(box.shape):
        box = Box(0, 0, frame_shape[1], frame_shape[0])
    content = image if box.shape == frame_shape else np.ascontiguousarray(image[box.slices])
    gray, rim, excluded = _downscale_to_gray(content), None, None

    if circle := find_image_circle(gray, box.shape):
        # The box leaves out the feathered ring on the circle's axes, where the corner patches would meet in a seam.
        inner = circle._replace(radius=circle.radius * (1 - _RIM_FEATHER_FRACTION)).get_box(box.shape)
        box, rim = inner.shift(box.left, box.top), circle.draw_exterior(inner)
        coarse_rim = resize_nearest(rim, limit_shape(box.shape, DETECTION_SIDE_PIXELS))
        feather_width = _RIM_FEATHER_FRACTION * circle.radius * len(coarse_rim) / len(rim)
        opacity = feather_mask(coarse_rim, max(feather_width, _TEXT_FEATHER_PIXELS), box.shape)
        content = clone_patches(np.ascontiguousarray(content[inner.slices]), opacity, _list_corner_patches(box.shape))
        gray, excluded = _downscale_to_gray(content), (opacity > 0) | rim

    if (text_mask := find_watermarks(gray)) is not None:
        opacity = feather_mask(text_mask, _TEXT_FEATHER_PIXELS, box.shape)
        content = inpaint_strokes(content, text_mask, opacity)
        excluded = opacity > 0 if excluded is None else excluded | (opacity > 0)
    return ExtractedScene(content, box, excluded, frame_shape, rim)


def _list_corner_patches(shape: Shape) -> list[Patch]:
    """Return the quadrants of a circle's bounding box, each with its source a quarter of the box towards the center."""
    height, width = shape
    return [
        Patch(Box(left, top, right, bottom), x_sign * width // 4, y_sign * height // 4)
        for left, right, x_sign in ((0, width // 2, 1), (width // 2, width, -1))
        for top, bottom, y_sign in ((0, height // 2, 1), (height // 2, height, -1))
    ]


def _downscale_to_gray(image: RGBImage) -> ByteArray:
    """Average 4 x 4 samples per output pixel at most, so that the time does not grow with the image."""
    height, width = limit_shape(get_shape(image), DETECTION_SIDE_PIXELS)
    if len(image) > 2 * height:
        image = cv2.resize(image, (2 * width, 2 * height), interpolation=cv2.INTER_LINEAR)
    return resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), (height, width))
