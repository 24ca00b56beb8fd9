"""Conversion between 8-bit photos and linear light, with a simulated camera and editing pipeline."""

import cv2
import numpy as np

from blurseg.imaging.arrays import ByteArray, FloatArray, RGBImage, get_shape
from blurseg.training.synthesis.sampler import RandomSampler


def to_linear(image: RGBImage, glare: float, gamma: float = 2) -> FloatArray:
    """Return float32 linear RGB, white at 1. Clipped highlights gain `glare`, which yields light trails and bokeh."""
    levels = np.arange(256, dtype=np.float32) / 255
    return cv2.LUT(image, (levels**gamma * (1 + glare * np.clip((levels - 0.92) / 0.08, 0, 1) ** 2)).astype(np.float32))


def from_linear(radiance: FloatArray, rng: RandomSampler) -> RGBImage:
    """Invert `to_linear` at its default gamma, adding noise of half a gray level."""
    return np.clip(np.rint(255 * np.sqrt(radiance) + rng.normal(0, 0.5, radiance.shape)), 0, 255).astype(np.uint8)


def simulate_camera_pipeline(
    rng: RandomSampler, radiance: FloatArray, gamma: float = 2, has_overlays: bool = True
) -> RGBImage:
    """Convert (H, W, 3) linear RGB to a photo with random exposure, color, tone, noise, sharpening and compression.

    With `has_overlays`, it may also get a watermark or a border.
    """
    saturation = 0 if rng.bernoulli(0.08) else rng.log_uniform(0.7, 1.4)
    color = saturation * np.eye(3) + (1 - saturation) * np.array([0.3, 0.59, 0.11])
    if rng.bernoulli(0.1):  # permuted channels keep the network from memorizing the source photos
        color = color[rng.permutation(3)]
    white_balance = rng.uniform(0.75, 1.25, 3) if rng.bernoulli(0.2) else rng.uniform(0.92, 1.08, 3)
    exposure = rng.log_uniform(0.12, 0.5) if rng.bernoulli(0.1) else rng.log_uniform(0.55, 1.6)
    radiance = cv2.transform(radiance, color * (white_balance * exposure) ** (gamma / 2))
    image: FloatArray = cv2.pow(np.clip(radiance, 1e-6, 1), rng.uniform(0.84, 1.36) / gamma) * np.float32(255)
    if rng.bernoulli(0.6):
        image += _sample_noise(rng, image) * np.float32(rng.log_uniform(0.4, 6))
    if rng.bernoulli(0.45):
        amount = rng.log_uniform(0.2, 1.4)
        image = cv2.addWeighted(
            image, 1 + amount, cv2.GaussianBlur(image, (0, 0), rng.log_uniform(0.6, 2.5)), -amount, 0
        )
    photo = cv2.convertScaleAbs(np.maximum(image, 0))
    if rng.bernoulli(0.35):
        photo = cv2.LUT(photo, _sample_tone_curve(rng))
    if rng.bernoulli(0.15):  # noise reduction
        photo = cv2.bilateralFilter(photo, 5, rng.log_uniform(6, 30), 2)
    if has_overlays and rng.bernoulli(0.07):
        _draw_watermark(rng, photo)
    if has_overlays and rng.bernoulli(0.04):
        height, width = get_shape(photo)
        cv2.rectangle(
            photo, (0, 0), (width - 1, height - 1), (rng.choose_item((0, 255)),) * 3, int(rng.log_uniform(3, 24))
        )
    if rng.bernoulli(0.65):
        photo = compress_jpeg(photo, quality=int(rng.uniform(55, 98)))
    photo = np.ascontiguousarray(photo)
    if rng.bernoulli(0.35):  # the estimator resamples most photos slightly, which blurs them in bands
        stretch = np.eye(2, 3) * (1 + rng.uniform(-2, 2, (2, 1)) / photo.shape[1])
        photo = cv2.warpAffine(photo, stretch, photo.shape[1::-1], borderMode=cv2.BORDER_REFLECT)
    return photo


def compress_jpeg(image: ByteArray, quality: int) -> ByteArray:
    """Return an (H, W) grayscale or (H, W, 3) RGB image after a JPEG round trip at `quality`, from 0 to 100."""
    bgr = np.atleast_3d(image)[..., ::-1]
    _, encoded = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])
    decoded = np.atleast_3d(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED))
    return decoded[..., ::-1].reshape(image.shape)


def _sample_tone_curve(rng: RandomSampler) -> ByteArray:
    """Sample a 256-entry lookup table that changes the contrast and may raise the black level."""
    levels, black_level = np.linspace(0, 1, 256), rng.log_uniform_or_zero(0.3, 0.02, 0.25)
    levels -= rng.uniform(-0.07, 0.13) * np.sin(2 * np.pi * levels)
    return np.rint(255 * (black_level + (1 - black_level) * levels)).astype(np.uint8)


def _sample_noise(rng: RandomSampler, image: FloatArray) -> FloatArray:
    noise = rng.standard_normal((*get_shape(image), 3 if rng.bernoulli(0.25) else 1), np.float32)
    if rng.bernoulli(0.35):  # demosaicing and resizing correlate it
        noise = 1.6 * cv2.GaussianBlur(noise, (3, 3), 0.6).reshape(noise.shape)
    return noise


def _draw_watermark(rng: RandomSampler, photo: RGBImage) -> None:
    """Draw random text in place. A watermark is sharp on a blurred background, yet is not a subject."""
    height, width = get_shape(photo)
    text = "".join(map(chr, rng.integers(65, 123, rng.integers(6, 18))))
    corner = (int(rng.uniform(0, 0.7) * width), rng.choose_item((height - 8, height - 16, 18)))
    cv2.putText(photo, text, corner, cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.3, 0.6), (255, 255, 255), 1, cv2.LINE_AA)
