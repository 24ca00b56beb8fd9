"""Non-blind deconvolution of a photo under a known camera motion: a trial on crops, and the whole frame."""

from dataclasses import replace

import cv2
import numpy as np

from blurseg.blur.camera_motion import CameraMotion
from blurseg.blur.kernels import get_kernel_offsets, splat_kernel
from blurseg.imaging.arrays import Array, FloatArray, RGBImage, downscale_image, get_shape, resize, to_grayscale
from blurseg.imaging.crops import Box, select_textured_crops
from blurseg.imaging.noise import estimate_noise_variance
from blurseg.io.pixels import cast_samples, get_white_level
from blurseg.restoration.skip_checks import DeconvolutionStats
from blurseg.solvers.deconvolution import DeconvolutionConfig, deconvolve_tile
from blurseg.solvers.tiling import process_tiles
from blurseg.solvers.tone_curve import CLIPPING_THRESHOLD, select_tone_curve

LOCAL_RESIDUAL_TOLERANCE = 0.015
"""Where the local RMS residual exceeds this plus two noise sigmas, the result is blended toward the input."""
PROBE_CROP_COUNT, PROBE_CROP_BASE_PIXELS = 4, 160
NOISE_GRID_SHAPE = (6, 6)
CONTRAST_SIDE_PIXELS = 200
"""The photo's contrast is measured at this size, where noise has averaged out."""
NOISE_VARIANCE_FACTOR = 1.6
"""The multiple of the noise variance that the squared residual of a correct kernel may reach."""
KERNEL_SUPPORT_FRACTION = 0.1
"""Kernel entries above this fraction of the maximum form its support."""
LUMA_ITERATIONS, CHROMA_ITERATIONS = 8, 5
CHROMA_SUBSAMPLING = 2
"""As in JPEG, chroma has little detail at the full resolution."""
_BLEND_WEIGHT_SUBSAMPLING = 4
_STRIP_ROWS = 256


def probe_deconvolution(image: RGBImage, motion: CameraMotion) -> DeconvolutionStats:
    """Deconvolve a few textured grayscale crops of `image`, to predict the quality of the whole frame."""
    luma = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    crop_side = PROBE_CROP_BASE_PIXELS + 3 * max(motion.radius)
    boxes = select_textured_crops(luma, np.ones((1, 1)), crop_side, PROBE_CROP_COUNT, motion.shape)
    crops = [to_grayscale(image[box.slices]) / 255 for box in boxes]
    noise_sigma = (
        float(np.median([estimate_noise_variance(255 * crop, NOISE_GRID_SHAPE) for crop in crops])) ** 0.5 / 255
    )
    curve, config, crop_stats = select_tone_curve(luma, motion), _build_config(noise_sigma), []
    for box, crop in zip(boxes, crops, strict=True):
        kernel = motion.kernel_at(*box.center)
        sharp, reblurred = map(curve.encode, curve.deconvolve(crop, kernel, config, CLIPPING_THRESHOLD))
        crop_contrast = crop.std() + 1e-4
        crop_stats.append(
            (
                _compute_squared_residual(reblurred, crop).mean(),
                np.mean(np.maximum(-sharp, 0)) / crop_contrast,
                np.minimum(sharp, 1).std() / crop_contrast,
            )
        )
    mean_squared_residual, overshoot, contrast_gain = np.median(crop_stats, axis=0).tolist()
    return DeconvolutionStats(
        contrast=float(downscale_image(luma, CONTRAST_SIDE_PIXELS).std() / 255),
        noise_sigma=noise_sigma,
        residual_rms=max(mean_squared_residual - NOISE_VARIANCE_FACTOR * noise_sigma**2, 0) ** 0.5,
        overshoot=overshoot,
        contrast_gain=contrast_gain,
        tone_curve=curve,
    )


def deconvolve_pixels(
    pixels: Array, motion: CameraMotion, stats: DeconvolutionStats, strength: float, region_weights: FloatArray | None
) -> tuple[Array, float]:
    """Deconvolve the color channels of `pixels` at the resolution of `motion`, and add the change to them.

    Args:
        pixels: Gray, RGB or RGBA; uint8, uint16 or floating point in [0, 1]. Alpha is copied.
        strength: Below 1, the fraction of the change to apply. Above 1, the priors are divided by its square.
        region_weights: In [0, 1], on any grid that spans the image. Where they are 0, and where `motion` does not
            explain the image, the pixels keep their values. With None, every pixel is deconvolved.

    Returns:
        An array with the shape and dtype of `pixels`, and the fraction of the frame that was restored.
    """
    white_level = np.float32(get_white_level(pixels))
    channels = np.atleast_3d(pixels)
    color = channels[..., :3].astype(np.float32) if pixels.dtype.kind == "f" else channels[..., :3]
    scaled_color = np.atleast_3d(resize(color, motion.shape))
    curve, config = stats.tone_curve, _build_config(stats.noise_sigma, stats.residual_rms)
    prior_scale = max(strength, 1) ** -2
    config = replace(config, sparsity=config.sparsity * prior_scale, l2_weight=config.l2_weight * prior_scale)
    tolerance = LOCAL_RESIDUAL_TOLERANCE + 2 * stats.noise_sigma
    window_side = max(motion.radius) + 8
    restored_fractions = []

    def restore_tile(box: Box, kernel: FloatArray) -> FloatArray:
        observed = scaled_color[box.slices] / white_level
        is_color = observed.shape[2] > 1
        luma, *chroma = cv2.split(cv2.cvtColor(observed, cv2.COLOR_RGB2YCrCb) if is_color else observed)
        sharp, reblurred = map(curve.encode, curve.deconvolve(luma, kernel, config, CLIPPING_THRESHOLD))
        _preserve_saturated_pixels(sharp, luma, kernel)
        weights = np.full_like(luma, min(strength, 1))
        if region_weights is not None:
            blend_weights = _compute_blend_weights(sharp, reblurred, luma, window_side, tolerance)
            blend_weights *= box.sample(region_weights, motion.shape)
            restored_fractions.append(float(blend_weights.mean()))
            weights *= blend_weights
        change = (sharp - luma) * weights
        if is_color:
            # OpenCV offsets floating-point chroma by 0.5.
            chroma_changes = [plane * weights + 0.5 for plane in _compute_chroma_changes(chroma, kernel, config)]
            change = cv2.cvtColor(cv2.merge([change, *chroma_changes]), cv2.COLOR_YCrCb2RGB)
        observed += np.atleast_3d(change)
        return np.multiply(observed.clip(0, 1, out=observed), white_level, out=observed)

    restored = process_tiles(restore_tile, motion, np.zeros_like(scaled_color))
    output = channels.copy()
    if motion.shape == get_shape(pixels):
        output[..., :3] = restored
    else:
        for index in range(color.shape[2]):
            change = resize(
                np.subtract(restored[..., index], scaled_color[..., index], dtype=np.float32), get_shape(pixels)
            )
            for top in range(0, len(change), _STRIP_ROWS):  # whole-frame temporaries would set the peak memory
                strip = np.s_[top : top + _STRIP_ROWS, :, index]
                values = change[top : top + _STRIP_ROWS] + color[strip]
                output[strip] = cast_samples(values.clip(0, white_level), pixels.dtype)
            del change
    return output.reshape(pixels.shape), float(np.mean(restored_fractions)) if restored_fractions else 1.0


def _compute_chroma_changes(
    chroma: list[FloatArray], kernel: FloatArray, config: DeconvolutionConfig
) -> list[FloatArray]:
    """Deconvolve (H, W) `chroma` planes at a reduced resolution, and return the (H, W) change of each."""
    height, width = get_shape(chroma[0])
    observed = resize(cv2.merge(chroma), (-(-height // CHROMA_SUBSAMPLING), -(-width // CHROMA_SUBSAMPLING)))
    reduced_kernel = splat_kernel(get_kernel_offsets(kernel).ravel() / CHROMA_SUBSAMPLING, kernel.ravel())
    sharp, _ = deconvolve_tile(observed, reduced_kernel, replace(config, iterations=CHROMA_ITERATIONS))
    return [resize(change, (height, width)) for change in np.moveaxis(sharp - observed, -1, 0)]


def _build_config(noise_sigma: float, residual_rms: float = 0) -> DeconvolutionConfig:
    """Noise raises the weight of the sparse gradient prior; an inexact kernel also raises the L2 regularization."""
    return DeconvolutionConfig(
        sparsity=2e-4 + 15 * noise_sigma**2 + 0.17 * residual_rms,
        l2_weight=0.003 + 1.5 * residual_rms,
        iterations=LUMA_ITERATIONS,
    )


def _compute_squared_residual(reblurred: FloatArray, observed: FloatArray) -> FloatArray:
    """The squared difference per sample, set to zero near saturated pixels, whose true intensity is unknown."""
    near_saturation = cv2.dilate((observed >= CLIPPING_THRESHOLD).astype(np.uint8), np.ones((5, 5)))
    return np.square(np.minimum(reblurred, 1) - observed) * (near_saturation.reshape(observed.shape) == 0)


def _preserve_saturated_pixels(sharp: FloatArray, observed: FloatArray, kernel: FloatArray) -> None:
    """Raise `sharp` in place to at least `observed` wherever the kernel's whole support is saturated."""
    saturated = observed >= CLIPPING_THRESHOLD
    if saturated.any():
        support = kernel > KERNEL_SUPPORT_FRACTION * kernel.max()
        # This correlation is an erosion whose cost does not grow with the support.
        unsaturated_count = cv2.filter2D((~saturated).astype(np.float32), -1, support.astype(np.float32))
        np.maximum(sharp, observed, out=sharp, where=unsaturated_count.round() == 0)


def _compute_blend_weights(
    sharp: FloatArray, reblurred: FloatArray, observed: FloatArray, window_side: int, tolerance: float
) -> FloatArray:
    """(H, W) weights of `sharp`: 1 up to a local RMS error of `tolerance`, falling to 0 at twice that.

    A wrong motion leaves either a residual or ringing below zero, so the error includes both.
    """
    window = ((window_side // _BLEND_WEIGHT_SUBSAMPLING) | 1,) * 2
    squared_error = _compute_squared_residual(reblurred, observed) + np.square(np.minimum(sharp, 0) / 4)
    height, width = (-(-size // _BLEND_WEIGHT_SUBSAMPLING) for size in observed.shape)
    local_rms = np.sqrt(np.abs(cv2.blur(resize(squared_error, (height, width)), window)))
    max_local_rms = cv2.dilate(local_rms, np.ones(window))
    return resize(cv2.blur(np.clip(2 - max_local_rms / tolerance, 0, 1), window), get_shape(observed))
