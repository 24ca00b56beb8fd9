"""Fixed synthetic scenes with ground truth, for tests, documentation images and the generated benchmark suite.

They are composed from the two photos that scikit-learn ships, by danielbuechele under CC BY 2.0.
"""

from collections.abc import Callable
from functools import cache

import cv2
import numpy as np
from sklearn.datasets import load_sample_image

from blurseg.blur.camera_motion import CameraMotion
from blurseg.blur.kernel_field import KernelField
from blurseg.blur.kernels import get_blur_angle, make_blur_vector
from blurseg.imaging.arrays import ByteArray, FloatArray, Mask, RGBImage, get_shape, resize
from blurseg.segmentation.scene import Scene
from blurseg.training.synthesis import Sample
from blurseg.training.synthesis.layers import Layer, compose_layers
from blurseg.training.synthesis.lens import Aperture
from blurseg.training.synthesis.sampler import RandomSampler
from blurseg.training.synthesis.sensor import from_linear, to_linear

SHAPE = (424, 640)
_MIN_MOVING_ALPHA = 0.5
_MIN_PETAL_RED_EXCESS = 40
"""Red minus blue, in 8-bit levels."""
_SECOND_FLOWER_TOP_ROW = 365


def _blur_layer(layer: Layer, length: float, angle: float, rotation_scale: complex = 0) -> Layer:
    """`layer` under linear motion of `length` pixels at `angle` degrees."""
    return layer.blurred(CameraMotion.from_velocity(SHAPE, complex(make_blur_vector(length, angle)), rotation_scale))


SCENES: dict[str, tuple[Scene, Callable[[Layer, Layer], list[Layer]]]] = {
    "sharp": (Scene.SHARP, lambda back, front: [back, front]),
    "object": (Scene.MOVING_OBJECT, lambda back, front: [back, _blur_layer(front, 15, 0).moving()]),
    "oblique_object": (Scene.MOVING_OBJECT, lambda back, front: [back, _blur_layer(front, 24, 30).moving()]),
    "pan": (Scene.PAN, lambda back, front: [_blur_layer(back, 13, 0), front.moving().as_subject()]),
    "fast_pan": (
        Scene.PAN,
        lambda back, front: [_blur_layer(back, 40, 175).defocused(1.5), front.moving().as_subject()],
    ),
    "object_under_shake": (
        Scene.MOVING_OBJECT,
        lambda back, front: [_blur_layer(back, 7, 110), _blur_layer(front, 15, 10).moving()],
    ),
    "shake": (Scene.SHAKE, lambda back, front: [_blur_layer(back, 11, 60), _blur_layer(front, 11, 60)]),
    "rolling_shake": (Scene.SHAKE, lambda back, front: [_blur_layer(layer, 8, 150, 0.02j) for layer in (back, front)]),
    "parallax": (
        Scene.SHAKE,
        lambda back, front: [_blur_layer(back, 7, 30), _blur_layer(front, 13, 30).defocused(1.4)],
    ),
    "shallow_focus": (Scene.SHALLOW_FOCUS, lambda back, front: [back.defocused(4, Aperture()), front]),
    "blurred_foreground": (Scene.SHALLOW_FOCUS, lambda back, front: [back, front.defocused(3, Aperture())]),
    "out_of_focus": (
        Scene.OUT_OF_FOCUS,
        lambda back, front: [back.defocused(3, Aperture()), front.defocused(3, Aperture())],
    ),
}


def build_sample(name: str, subject: Layer | None = None, background: Layer | None = None) -> Sample:
    """Render `SCENES[name]` at `SHAPE`. The default `subject` is a dahlia, and the default `background` a pagoda."""
    scene, arrange_layers = SCENES[name]
    labels = compose_layers(arrange_layers(background or _load_background(), subject or _load_flower()))
    return Sample(from_linear(labels.radiance, RandomSampler(0)), labels, name, scene)


def get_true_mask(sample: Sample) -> Mask:
    """The (H, W) moving pixels of `sample`."""
    return resize(sample.labels.moving, get_shape(sample.image)) > _MIN_MOVING_ALPHA


def get_true_kernels(sample: Sample) -> KernelField:
    return KernelField(
        np.abs(sample.labels.blur_vector), get_blur_angle(sample.labels.blur_vector), sample.labels.sigma
    )


def build_cutout_layer(image: RGBImage, alpha: FloatArray | ByteArray, scale: float, left: int, top: int) -> Layer:
    """A layer of `SHAPE` with `image` cut out by `alpha` in [0, 1], scaled, and offset by `left` and `top` pixels."""
    pixels = (
        Layer.from_pixels(to_linear(image, glare=0))
        .masked(cv2.GaussianBlur(alpha.astype(np.float32), (0, 0), 1))
        .pixels
    )
    pixels = resize(pixels, (round(scale * image.shape[0]), round(scale * image.shape[1])))
    return Layer.from_pixels(cv2.warpAffine(pixels, np.array([[1.0, 0, left], [0, 1, top]]), SHAPE[::-1]))


@cache
def _load_background() -> Layer:
    # The lower left of the photo is textured by roofs and trees; the rest is sky, on which blur is invisible.
    pagoda = load_sample_image("china.jpg")[-SHAPE[0] // 2 - 100 :, :320]
    tiled = np.pad(pagoda, [(0, SHAPE[0] - pagoda.shape[0]), (0, SHAPE[1] - pagoda.shape[1]), (0, 0)], "symmetric")
    return Layer.from_pixels(to_linear(tiled, glare=0))


@cache
def _load_flower() -> Layer:
    image = load_sample_image("flower.jpg")
    petals = (image[..., 0].astype(int) - image[..., 2] > _MIN_PETAL_RED_EXCESS).astype(np.uint8)
    petals = cv2.morphologyEx(petals, cv2.MORPH_OPEN, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9)))
    petals[_SECOND_FLOWER_TOP_ROW:] = 0
    contour = max(cv2.findContours(petals, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=cv2.contourArea)
    alpha = cv2.erode(cv2.fillPoly(np.zeros_like(petals), [contour], (1,)), np.ones((3, 3)))
    return build_cutout_layer(image, alpha, 0.85, 150, 20)
