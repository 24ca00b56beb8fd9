"""One level of the image pyramid, and the alternation between edge prediction and blur estimation on its patches."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from scipy import fft

from blurseg.blur.camera_motion import to_centered_coordinates
from blurseg.blur.kernels import get_kernel_offsets
from blurseg.blur.warped_kernel import WarpedKernel
from blurseg.imaging.arrays import Array, FloatArray, Mask, get_equivalent_side, get_shape, resize
from blurseg.imaging.crops import Box, measure_texture, select_grid_crops, select_textured_crops
from blurseg.imaging.fourier import get_fast_fft_shape, get_laplacian_otf
from blurseg.solvers.edge_prediction import predict_sharp_edges
from blurseg.solvers.sparsity import normalize_contrast, score_motion
from blurseg.solvers.tone_curve import ToneCurve
from blurseg.solvers.warped_kernel import PatchSpectra, WarpPrior, render_otfs, update_warped_kernel

MIN_PATCH_SIDE, PATCH_SIDE_PER_EXTENT = 96, 4
"""A patch's side in pixels, and in multiples of the trajectory's extent."""
MIN_PATCH_COUNT, MAX_PATCH_COUNT, MAX_PATCH_AREA_PIXELS = 4, 12, 200_000
"""Between those counts, the patches have that total area. Fewer than the minimum do not constrain a warp."""
MAX_WARPED_RELATIVE_EXTENT = 0.11
"""A kernel that spans more of the image's side has too few independent edges to constrain a warp."""
MIN_MARGIN_PIXELS, MARGIN_PER_EXTENT = 12, 0.8
"""Over this margin around a patch, the image is faded to its mean, which makes it periodic."""
EXTRAPOLATION_FACTOR = 0.6
"""The predicted edges are biased towards the previous kernel, so each update is extended by this fraction."""
WHITENING_FLOOR = 0.07
"""Added to the power spectrum of a patch's residual, as a fraction of its mean."""
_WHITENING_WINDOW = (3, 3)
_TAPER_PIXELS = 8
_HALF_WEIGHT_CONTRAST = 0.02
_MIN_COMPONENT_WEIGHT_RATIO = 0.25
_MIN_GROWTH_PIXELS, _GROWTH_PER_EXTENT = 3, 0.1
"""One alternation extends the kernel's support by at most their sum."""
_BOUND_FACTOR, _BOUND_MARGIN_PIXELS = 1.3, 1.5
_SCORING_CROP_COUNT, _SCORING_CROP_SIDE, _SCORING_COARSENESS = 4, 280, 2


@dataclass(frozen=True, kw_only=True)
class IterationConfig:
    """The parameters of one alternation.

    Attributes:
        initial_penalty: See `predict_sharp_edges`.
        edge_fraction: See `predict_sharp_edges`.
        ridge_weight: See `update_warped_kernel`.
        damping: The strength of a low-pass filter on the data. High frequencies reinforce a wrong trajectory.
        min_relative_weight: See `PoseGrid.remove_small_components`.
        is_refit: Refit the weights next to the support without the fixed sum, which shrinks the faint ones.
    """

    initial_penalty: float
    edge_fraction: float
    ridge_weight: float
    damping: float
    min_relative_weight: float
    is_refit: bool = False


class SearchEllipse(NamedTuple):
    """The expected bound on the trajectory: its radii in pixels, and the angle of its major axis in radians.

    Without it, parallel edges in the scene produce replicas of the trajectory far to its side.
    """

    major_radius: float
    minor_radius: float
    angle: float

    def scale(self, factor: float) -> SearchEllipse:
        return SearchEllipse(factor * self.major_radius, factor * self.minor_radius, self.angle)

    def get_mask(self, kernel: FloatArray) -> Mask:
        """Return the entries of a normalized `kernel` that are within the ellipse about its centroid."""
        offsets = get_kernel_offsets(kernel)
        offsets = (offsets - (offsets * kernel).sum()) * np.exp(-1j * self.angle)
        major, minor = (_BOUND_FACTOR * radius + _BOUND_MARGIN_PIXELS for radius in self[:2])
        return np.hypot(offsets.real / major, offsets.imag / minor) <= 1


class PyramidLevel:
    """A blurred image at one scale, represented by textured patches that are spread over the frame.

    Args:
        gray: The (H, W) image at this scale, in [0, 255].
        weights: In [0, 1], on any grid that spans the image: 1 where camera motion is the only blur.
        extent: The expected size of the trajectory, in pixels of this level.
        curve: The tone curve to invert.
    """

    def __init__(self, gray: Array, weights: FloatArray, extent: int, curve: ToneCurve) -> None:
        self._gray, self._weights, shape = gray, weights, get_shape(gray)
        side = max(MIN_PATCH_SIDE, PATCH_SIDE_PER_EXTENT * extent)
        count = int(np.clip(round(MAX_PATCH_AREA_PIXELS / side**2), MIN_PATCH_COUNT, MAX_PATCH_COUNT))
        texture = measure_texture(gray)
        texture *= resize(weights, get_shape(texture))
        boxes = select_grid_crops(texture, side, count, shape, inset=extent // 3)
        margin = int(max(MIN_MARGIN_PIXELS, MARGIN_PER_EXTENT * extent))
        self._fft_shape = get_fast_fft_shape(*(size + 2 * margin for size in boxes[0].shape))
        self._centers = np.array([to_centered_coordinates(*box.center, shape) for box in boxes])
        patches = [self._extract_patch(box, extent, curve) for box in boxes]
        planes, self._tapers = map(np.array, zip(*patches, strict=True))
        self._spectra = fft.rfft2(planes)
        frequencies = fft.fftfreq(self._fft_shape[0])[:, None], fft.rfftfreq(self._fft_shape[1])
        differences = [(np.exp(2j * np.pi * values) - 1).astype(np.complex64) for values in frequencies]
        self._gradient_spectra = np.array([difference * self._spectra for difference in differences])

    def refine_blur(
        self, blur: WarpedKernel, config: IterationConfig, bounds: SearchEllipse, prior: WarpPrior
    ) -> WarpedKernel:
        """Run one alternation. The kernel grows only from its support, and within `bounds`."""
        spectra = self._compute_spectra(blur, config)
        growth = _MIN_GROWTH_PIXELS + int(_GROWTH_PER_EXTENT * max(blur.kernel.shape))
        if config.is_refit:
            growth = 1
        kernel = np.pad(blur.kernel, growth)
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * growth + 1,) * 2)
        candidates = (cv2.dilate(kernel, disc) > 0) & bounds.get_mask(kernel) | (kernel > 0)
        is_short = max(blur.kernel.shape) < MAX_WARPED_RELATIVE_EXTENT * get_equivalent_side(blur.shape)
        warp_prior = prior if is_short and len(self._centers) >= MIN_PATCH_COUNT else None
        blur = update_warped_kernel(
            replace(blur, kernel=kernel), spectra, candidates, warp_prior, config.ridge_weight, not config.is_refit
        )
        blur = replace(blur, kernel=np.maximum(blur.kernel + EXTRAPOLATION_FACTOR * (blur.kernel - kernel), 0))
        return blur.remove_noise(config.min_relative_weight, _MIN_COMPONENT_WEIGHT_RATIO * config.min_relative_weight)

    def score_blur(self, blur: WarpedKernel) -> float:
        """Return the mean normalized sparsity of a few crops deconvolved by `blur`. Lower is better."""
        motion = blur.to_motion()
        scores = [
            score_motion(crop, motion.cropped(*box), box.sample(self._weights, blur.shape), _SCORING_COARSENESS)
            for box, crop in self._scoring_crops
        ]
        return float(np.mean(scores))

    @cached_property
    def _scoring_crops(self) -> list[tuple[Box, FloatArray]]:
        height, width = shape = get_shape(self._gray)
        boxes = [Box(0, 0, width, height)]
        if height * width > _SCORING_CROP_COUNT * _SCORING_CROP_SIDE**2:
            boxes = select_textured_crops(self._gray, self._weights, _SCORING_CROP_SIDE, _SCORING_CROP_COUNT, shape)
        return [(box, normalize_contrast(self._gray[box.slices])) for box in boxes]

    def _extract_patch(self, box: Box, extent: int, curve: ToneCurve) -> tuple[FloatArray, FloatArray]:
        """Return the periodic light around `box`, and the weights of its edges, which are 0 outside `box`."""
        indices, box_indices, windows, tapers = [], [], [], []
        for span, fft_size, image_size in zip(box.slices, self._fft_shape, self._gray.shape, strict=True):
            margin = (fft_size - (span.stop - span.start)) // 2
            positions = np.arange(fft_size) + span.start - margin
            box_distances = np.minimum(positions - span.start, span.stop - 1 - positions)
            border_distances = np.minimum(positions, image_size - 1 - positions)
            indices.append(positions.clip(0, image_size - 1))
            box_indices.append(positions.clip(span.start, span.stop - 1) - span.start)
            windows.append(_smooth_step(1 + box_distances / margin))
            # The blur of an edge near the image border is partly unobserved.
            border_taper = _smooth_step((border_distances - extent / 6) / min(extent / 2 + 1, image_size / 6))
            tapers.append(_smooth_step(box_distances / _TAPER_PIXELS) * border_taper)
        light = curve.decode(self._gray[np.ix_(*indices)].astype(np.float32) / 255)
        weights = box.sample(self._weights, get_shape(self._gray))[np.ix_(*box_indices)]
        contrast = self._gray[box.slices].std() / 255
        weights *= np.outer(*tapers) * np.float32(contrast / (contrast + _HALF_WEIGHT_CONTRAST))
        return normalize_contrast(light) * np.outer(*windows), weights

    def _compute_spectra(self, blur: WarpedKernel, config: IterationConfig) -> PatchSpectra:
        otfs = render_otfs(blur, self._centers, self._fft_shape)
        edges = predict_sharp_edges(self._spectra, otfs, self._fft_shape, config.initial_penalty, config.edge_fraction)
        residuals = self._gradient_spectra - otfs * fft.rfft2(edges)
        edge_spectra = fft.rfft2(edges * self._tapers)
        # Generalized least squares: texture and parallel edges that the prediction lacks are far from white noise.
        noise_power = np.array([cv2.blur(power, _WHITENING_WINDOW) for power in np.square(abs(residuals)).sum(0)])
        noise_power += np.float32(WHITENING_FLOOR) * noise_power.mean((1, 2), keepdims=True) + np.float32(1e-6)
        weights = 1 / (noise_power * (1 + np.float32(config.damping) * get_laplacian_otf(self._fft_shape)))
        # The power has the taper twice and the cross-spectrum has it once.
        balance = (self._tapers.sum((1, 2)) + 1e-6) / (np.square(self._tapers).sum((1, 2)) + 1e-6)
        power = np.square(abs(edge_spectra)).sum(0) * weights * balance[:, None, None]
        return PatchSpectra(power, (edge_spectra.conj() * residuals).sum(0) * weights, self._fft_shape, self._centers)


def _smooth_step(values: FloatArray) -> FloatArray:
    """Rise smoothly from 0 at `values` of 0 to 1 at `values` of 1, as float32."""
    return np.square(np.sin(np.pi / 2 * np.clip(values, 0, 1))).astype(np.float32)
