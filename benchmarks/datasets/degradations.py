"""Blurred, noisy copies of sharp photos, whose correct order is known."""

from collections.abc import Iterator

import cv2
import numpy as np
from skimage.data import astronaut
from skimage.morphology import disk

from blurseg.blur.kernels import composite_kernel
from blurseg.blur.operator import BlurOperator
from blurseg.imaging.arrays import FloatArray, RGBImage, get_shape, resize
from blurseg.training.synthesis import motions
from blurseg.training.synthesis.sampler import RandomSampler

SHAKE_LENGTH_RANGE_PIXELS = (4, 9)
DEFOCUS_SIGMA_RANGE_PIXELS = (1.2, 2.5)
NOISE_SIGMA_RANGE_LEVELS = (2, 8)
LADDER_DISC_RADII_PIXELS, LADDER_SHAKE_LENGTHS_PIXELS = (3, 7), (7, 15)
FACE_DISC_RADIUS_PIXELS = 16

_HEAD_SLICES = np.s_[10:210, 135:315]
"""The head in scikit-image's `astronaut`."""
_HEAD_HEIGHT_FRACTION = 0.45
_NOISE_TILE_SIDE_PIXELS = 1021


def generate_rejects(image: RGBImage, sampler: RandomSampler) -> Iterator[RGBImage]:
    """A copy of a small `image` with slight camera shake, and a defocused one."""
    shake = motions.sample_shake(sampler, get_shape(image), sampler.uniform(*SHAKE_LENGTH_RANGE_PIXELS), ())
    shaken = BlurOperator(shake)(image)
    defocused = cv2.GaussianBlur(image, (0, 0), sampler.uniform(*DEFOCUS_SIGMA_RANGE_PIXELS))
    for blurred in (shaken, defocused):
        noise = sampler.normal(0, sampler.uniform(*NOISE_SIGMA_RANGE_LEVELS), image.shape)
        yield np.rint(blurred + noise).clip(0, 255).astype(np.uint8)


def generate_ladder(image: RGBImage, sampler: RandomSampler) -> Iterator[RGBImage]:
    """Copies of `image` under each of `LADDER_DISC_RADII_PIXELS`, then under each of `LADDER_SHAKE_LENGTHS_PIXELS`."""
    angle, noise_sigma = sampler.uniform(0, 180), sampler.uniform(*NOISE_SIGMA_RANGE_LEVELS)
    # Repeating a tile is several times faster than sampling the noise of a whole camera file.
    tile = np.rint(sampler.normal(0, noise_sigma, (_NOISE_TILE_SIDE_PIXELS,) * 2 + (3,))).astype(np.int8)
    height, width = get_shape(image)
    noise = np.pad(tile[:height, :width], [(0, max(0, size - len(tile))) for size in (height, width, 0)], "wrap")
    kernels = [make_disc_kernel(radius) for radius in LADDER_DISC_RADII_PIXELS]
    kernels += [composite_kernel(length, angle) for length in LADDER_SHAKE_LENGTHS_PIXELS]
    for kernel in kernels:
        yield cv2.add(cv2.filter2D(image, -1, kernel), noise, dtype=cv2.CV_8U)


def add_defocused_face(image: RGBImage, radius: int = FACE_DISC_RADIUS_PIXELS) -> RGBImage:
    """A copy of `image` with a head at its center, defocused by a disc of `radius` pixels."""
    head = astronaut()[_HEAD_SLICES]
    height = round(_HEAD_HEIGHT_FRACTION * min(get_shape(image)))
    width = round(height * head.shape[1] / head.shape[0])
    alpha = np.zeros((height, width), np.float32)
    cv2.ellipse(alpha, ((width / 2, height / 2), (width - 2 * radius, height - 2 * radius), 0), 1, cv2.FILLED)
    head, alpha = (
        cv2.filter2D(layer, -1, make_disc_kernel(radius)) for layer in (resize(head, (height, width)), alpha)
    )
    composite, top, left = image.copy(), (image.shape[0] - height) // 2, (image.shape[1] - width) // 2
    region = composite[top : top + height, left : left + width]
    region[:] = cv2.blendLinear(head, region, alpha, 1 - alpha)
    return composite


def make_disc_kernel(radius: int) -> FloatArray:
    """The float32 kernel of a defocused lens, with a `radius` in pixels."""
    kernel: FloatArray = disk(radius, np.float32)
    return kernel / kernel.sum()
