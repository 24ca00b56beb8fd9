"""Grayscale patches, each blurred by one known kernel, for the patch network."""

from collections.abc import Sequence

import cv2
import numpy as np

from blurseg.backends.specs.patch import LENGTHS, PATCH_SIDE, SIGMAS
from blurseg.blur.kernels import composite_kernel, get_blur_angle
from blurseg.imaging.arrays import Array, FloatArray, Mask, resize, to_grayscale
from blurseg.training.synthesis import lens, motions
from blurseg.training.synthesis.sampler import RandomSampler
from blurseg.training.synthesis.sensor import simulate_camera_pipeline, to_linear
from blurseg.training.synthesis.sources import Source

MIN_TEXTURE_GRADIENT = 4.0
"""A patch is textured if its mean absolute gradient before blurring reaches this many gray levels on both axes."""
STATIC_FRACTION = 0.2
"""Only 1% of the classes have no motion, but most of a real photo has none."""
MAX_LENGTH, MAX_SIGMA = 45, 6
"""In pixels. The last classes also stand for the larger blur that real photos often have."""
MAX_DOWNSCALING = 1.6
"""The estimator downscales most photos, which also reduces their noise and compression artifacts."""

_TILE_MARGIN = 3
"""Pixels around a patch that separate it from its neighbors during sharpening and resampling."""


def sample_blurred_patches(rng: RandomSampler, source: Source, kernels: FloatArray) -> tuple[FloatArray, Mask]:
    """Blur a random patch of `source` with exactly each (length, angle, sigma) row of the (N, 3) `kernels`.

    Returns (N, 30, 30) float32 patches in [0, 255], without noise, and whether each is textured.
    """
    photo = to_grayscale(source.load()[0])
    centers, is_textured = _sample_textured_centers(rng, photo, len(kernels))
    psfs = (composite_kernel(*kernel) for kernel in kernels.tolist())
    tiles = [_blur_tile(photo, center, psf, PATCH_SIDE) for center, psf in zip(centers, psfs, strict=True)]
    return np.array(tiles), is_textured


def synthesize_patches(
    rng: RandomSampler, source: Source, traces: Sequence[FloatArray], count: int
) -> tuple[FloatArray, FloatArray]:
    """Blur `count` patches of `source` in linear light by random paths and apertures, and apply the sensor model.

    Returns (N, 30, 30) float32 patches in [0, 255], and the (N, 3) length, angle and sigma of their kernels.
    """
    image = source.load()[0][:: rng.sample_sign(), :: rng.sample_sign()]
    image = np.ascontiguousarray(image.swapaxes(0, 1) if rng.bernoulli(0.5) else image)
    gamma = 1 if rng.bernoulli(0.3) else rng.uniform(1.6, 2.5)
    radiance = to_grayscale(to_linear(image, rng.log_uniform_or_zero(0.3, 0.3, 6), gamma))
    side = PATCH_SIDE + 2 * _TILE_MARGIN
    source_side = round(side * rng.uniform(1, MAX_DOWNSCALING))

    tiles, kernels = [], []
    for center in _sample_textured_centers(rng, to_grayscale(image), count)[0]:
        psf, kernel = sample_kernel(rng, traces, source_side / side)
        tiles.append(_blur_tile(radiance, center, psf, source_side))
        kernels.append(kernel)
    # The pipeline stretches an image by up to 2 pixels per width, which would misalign a column of tiles.
    mosaic = cv2.cvtColor(np.hstack(tiles), cv2.COLOR_GRAY2RGB)
    photo = resize(simulate_camera_pipeline(rng, mosaic, gamma, has_overlays=False), (side, count * side))
    gray = to_grayscale(photo)
    if rng.bernoulli(2 / 3):  # the estimator resamples the photo for two of its three rotations
        gray = cv2.warpAffine(
            gray, np.column_stack([np.eye(2), rng.uniform(-0.5, 0.5, 2)]), gray.shape[::-1], flags=cv2.INTER_CUBIC
        )
    inner = slice(_TILE_MARGIN, -_TILE_MARGIN)
    return gray.reshape(side, count, side).swapaxes(0, 1)[:, inner, inner], np.array(kernels, np.float32)


def sample_kernel(
    rng: RandomSampler, traces: Sequence[FloatArray], scale: float
) -> tuple[FloatArray, tuple[float, float, float]]:
    """Return a random PSF that is enlarged by `scale`, and its length, angle and sigma before that enlargement.

    A curved path is labeled with the line along its principal axis, so that the network does not take it for defocus.
    """
    sigma = rng.uniform(0, 0.3 if rng.bernoulli(0.4) else SIGMAS[-1])
    if rng.bernoulli(STATIC_FRACTION):
        psf, length, angle = np.ones((1, 1), np.float32), 1.0, 0.0
        sigma = rng.log_uniform(1.5, MAX_SIGMA) if rng.bernoulli(0.4) else sigma
    else:
        length = rng.log_uniform(LENGTHS[-1], MAX_LENGTH) if rng.bernoulli(0.25) else rng.uniform(1.5, LENGTHS[-1])
        shape = (PATCH_SIDE, PATCH_SIDE)
        if rng.bernoulli(0.4):
            motion = motions.sample_translation(rng, shape, rng.sample_direction() * length * scale)
        else:
            motion = motions.sample_shake(rng, shape, length * scale, traces)
        if rng.bernoulli(0.3):
            motion = motions.randomize_speed(rng, motion)
        blur_vector, path_sigma = motion.blur_vector_at((PATCH_SIDE - 1) / 2, (PATCH_SIDE - 1) / 2)
        psf, angle = motion.kernel, float(get_blur_angle(blur_vector))
        length = float(np.sqrt(abs(blur_vector) ** 2 + 12 * path_sigma**2)) / scale
    aperture = lens.Aperture.sample(rng) if rng.bernoulli(0.5) else None
    padded = np.pad(psf, 2 * int(2 * sigma * scale) + 2)
    psf = lens.defocus(padded, sigma * scale, aperture)
    return psf / psf.sum(), (length, angle, sigma)


def _sample_textured_centers(rng: RandomSampler, gray: FloatArray, count: int) -> tuple[Array, Mask]:
    """Return the (count, 2) x and y of random patches of `gray`, preferably textured, and whether each is."""
    patches = np.lib.stride_tricks.sliding_window_view(gray, (PATCH_SIDE, PATCH_SIDE))
    top, left = (rng.integers(size, size=2 * count) for size in patches.shape[:2])
    texture = np.minimum(*(np.abs(np.diff(patches[top, left], axis=axis)).mean((1, 2)) for axis in (1, 2)))
    selected = np.argsort(texture < MIN_TEXTURE_GRADIENT, kind="stable")[:count]
    return np.column_stack([left, top])[selected] + PATCH_SIDE // 2, texture[selected] >= MIN_TEXTURE_GRADIENT


def _blur_tile(plane: FloatArray, center: Array, psf: FloatArray, side: int) -> FloatArray:
    """Return the square of `side` pixels around `center` (x, y) of the (H, W) `plane`, convolved with `psf`."""
    size = np.array(psf.shape[::-1]) + side - 1
    transform = np.column_stack([np.eye(2), size // 2 - center])
    window = cv2.warpAffine(plane, transform, size.tolist(), flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT)
    return cv2.filter2D(window, -1, cv2.flip(psf, -1), anchor=(0, 0))[:side, :side]
