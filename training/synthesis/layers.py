"""Image layers that carry their own labels, so that every blur applied to a layer also updates its ground truth."""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from blurseg.blur.camera_motion import CameraMotion
from blurseg.blur.operator import BlurOperator
from blurseg.imaging.arrays import ComplexArray, FloatArray, Shape, get_cell_centers, get_shape, resize, resize_nearest
from blurseg.training.synthesis import lens

LABEL_STRIDE = 4
RGBA_CHANNEL_COUNT = 4
MIN_VISIBLE_COVERAGE = 0.5
"""A label cell takes the labels of the top layer that covers more than this fraction of it."""


def get_label_shape(shape: Shape) -> Shape:
    return shape[0] // LABEL_STRIDE, shape[1] // LABEL_STRIDE


@dataclass(frozen=True)
class Layer:
    """One depth layer of a scene. Labels lie on an (H/4, W/4) grid with a stride of `LABEL_STRIDE` pixels.

    Attributes:
        pixels: (H, W, 3) float32 linear RGB, or (H, W, 4) with premultiplied alpha.
        source_blur: The blur already in the source photo: 0 sharp, 1 blurred, NaN unknown.
        blur_vector: The motion blur applied, as x + iy in pixels; NaN where the source photo has its own.
        sigma: The defocus applied, in pixels, combined with the width of a curved motion path.
        is_moving: Whether the layer moves relative to the background.
        is_subject: Whether the layer is the subject that the photographer focused on or tracked.
    """

    pixels: FloatArray
    source_blur: FloatArray
    blur_vector: ComplexArray
    sigma: FloatArray
    is_moving: bool = False
    is_subject: bool = False

    @classmethod
    def from_pixels(cls, pixels: FloatArray, source_blur: FloatArray | float = 0.0) -> Self:
        """Create an unblurred, static layer from linear `pixels`."""
        zeros = np.zeros(get_label_shape(get_shape(pixels)), np.float32)
        return cls(pixels, zeros + source_blur, zeros.astype(np.complex64), zeros)

    @property
    def shape(self) -> Shape:
        return get_shape(self.pixels)

    @property
    def alpha(self) -> FloatArray:
        return self.pixels[..., 3] if self.pixels.shape[2] == RGBA_CHANNEL_COUNT else np.ones(self.shape, np.float32)

    def moving(self) -> Self:
        return replace(self, is_moving=True)

    def as_subject(self) -> Self:
        return replace(self, is_subject=True)

    def masked(self, alpha: FloatArray) -> Self:
        """Return the layer multiplied by an (H, W) `alpha` in [0, 1]."""
        pixels = (
            self.pixels if self.pixels.shape[2] == RGBA_CHANNEL_COUNT else cv2.cvtColor(self.pixels, cv2.COLOR_RGB2RGBA)
        )
        return replace(self, pixels=cv2.multiply(pixels, cv2.merge([alpha.astype(np.float32)] * 4)))

    def blurred(self, motion: CameraMotion) -> Self:
        """Return the layer blurred by `motion`. Call it once per layer: blur vectors do not add."""
        blur_vector, curve_sigma = motion.blur_vector_at(*get_cell_centers(get_shape(self.blur_vector), self.shape))
        # Long streaks may be off by a few pixels at their ends, which keeps the tiles large and quick.
        tolerance = max(1.0, 44 * float(np.abs(motion.rotation_scales).max()))
        pixels = np.maximum(BlurOperator(motion, tolerance)(self.pixels), 0)
        return replace(
            self, pixels=pixels, blur_vector=blur_vector.astype(np.complex64), sigma=np.hypot(self.sigma, curve_sigma)
        )

    def defocused(self, sigma: float | FloatArray, aperture: lens.Aperture | None = None) -> Self:
        """Return the layer defocused by `sigma` pixels, a scalar or an (H, W) map."""
        if isinstance(sigma, np.ndarray):
            pixels, sigma = (
                lens.defocus_varying(self.pixels, sigma, aperture),
                resize_nearest(sigma, get_shape(self.sigma)),
            )
        else:
            pixels = lens.defocus(self.pixels, sigma, aperture)
        return replace(self, pixels=pixels, sigma=np.hypot(self.sigma, sigma))


@dataclass(frozen=True)
class Composite:
    """Composited linear RGB, with the labels of the layer that is visible in each label cell.

    `moving`, `subject` and `blurred` are fractions of a cell, in [0, 1]; `blurred` is NaN where it is unknown.
    """

    radiance: FloatArray
    blur_vector: ComplexArray
    sigma: FloatArray
    source_blur: FloatArray
    moving: FloatArray
    subject: FloatArray
    blurred: FloatArray


def compose_layers(layers: list[Layer]) -> Composite:
    """Alpha-composite `layers` from back to front. The first must be opaque."""
    base, *foreground_layers = layers
    light, label_shape = base.pixels, get_shape(base.blur_vector)
    blur_vector, sigma, source_blur, blurred = base.blur_vector, base.sigma, base.source_blur, _compute_blur_label(base)
    moving: FloatArray = np.zeros(label_shape, np.float32)
    subject: FloatArray = np.zeros(label_shape, np.float32)
    for layer in foreground_layers:
        alpha = np.ascontiguousarray(layer.alpha)
        light = cv2.cvtColor(layer.pixels, cv2.COLOR_RGBA2RGB) + light * cv2.merge([np.maximum(1 - alpha, 0)] * 3)
        # Ground-truth masks include the faint end of a streak, and the whole of a semi-transparent object.
        is_streaked = layer.is_moving and not layer.is_subject
        alpha_threshold = (0.25 if is_streaked else 0.5) * float(np.clip(alpha.max(), 0.2, 1))
        coverage = resize((alpha > alpha_threshold).astype(np.float32), label_shape)
        is_visible = coverage > MIN_VISIBLE_COVERAGE
        blur_vector, sigma = (
            np.where(is_visible, layer.blur_vector, blur_vector),
            np.where(is_visible, layer.sigma, sigma),
        )
        source_blur = np.where(is_visible, layer.source_blur, source_blur)
        moving, subject = (
            moving + coverage * (layer.is_moving - moving),
            subject + coverage * (layer.is_subject - subject),
        )
        layer_blur = _compute_blur_label(layer)
        mixed = blurred + coverage * (layer_blur - blurred)
        blurred = np.where(np.isnan(mixed), np.where(is_visible, layer_blur, blurred), mixed)
    return Composite(light, blur_vector, sigma, source_blur, moving, subject, blurred)


def _compute_blur_label(layer: Layer) -> FloatArray:
    """Return 1 where the kernel's standard deviation exceeds about a pixel, or 3 times that on a subject.

    Viewers tolerate far more blur on a subject before they call it blurred.
    """
    spread = np.sqrt(layer.sigma**2 + np.abs(layer.blur_vector) ** 2 / 12) / (1 + 2 * layer.is_subject)
    added = np.clip((np.nan_to_num(spread) - 0.5) / 0.4, 0, 1)
    return np.where(added == 1, 1, np.maximum(added, layer.source_blur)).astype(np.float32)
