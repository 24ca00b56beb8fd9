"""Places source photos in a frame as layers: backgrounds, cut-out subjects, and subjects with their own background."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from blurseg.blur.camera_motion import to_centered_coordinates
from blurseg.imaging.arrays import FloatArray, Shape, get_cell_centers, get_equivalent_side, get_shape, resize
from blurseg.training.synthesis import sensor
from blurseg.training.synthesis.layers import LABEL_STRIDE, MIN_VISIBLE_COVERAGE, Layer
from blurseg.training.synthesis.lens import Aperture
from blurseg.training.synthesis.sampler import RandomSampler
from blurseg.training.synthesis.sources import Source, SourceCatalog

MIN_CUTOUT_AREA_FRACTION = 0.004
MIN_SUBJECT_AREA_FRACTION = 0.01
MIN_BICUBIC_ZOOM = 0.75
"""Stronger downscaling always uses area interpolation, to avoid aliasing."""


class SceneBuilder:
    """Samples the layers of one scene. `points` holds each pixel's position as x + iy from the frame's center."""

    def __init__(
        self, rng: RandomSampler, catalog: SourceCatalog, shape: Shape, traces: Sequence[FloatArray], has_motion: bool
    ) -> None:
        self.rng, self.catalog, self.shape, self.traces = rng, catalog, shape, traces
        self.has_motion = has_motion
        self.side = get_equivalent_side(shape)
        self.points = to_centered_coordinates(*get_cell_centers(shape, shape), shape).astype(np.complex64)
        # Tone curves differ, and blur added in an editor is not applied in linear light.
        self.gamma = rng.choose_item((1, 2, 2, 2))
        self.glare = rng.log_uniform_or_zero(0.6, 0.5, 6) * (self.gamma > 1)
        self.aperture = Aperture.sample(rng) if rng.bernoulli(0.8) else None

    def choose_source(self, sources: Sequence[Source]) -> Source:
        """Sample one of `sources`, weighted by mobility, and more strongly so if the scene `has_motion`."""
        while True:
            source = self.rng.choose_item(sources)
            if self.rng.bernoulli(source.mobility ** (1 if self.has_motion else 0.25)):
                return source

    def place_photo(
        self, source: Source, scale: float | None = None, vertical_compression: float = 1.0, min_fill: float = 0.8
    ) -> tuple[Layer, FloatArray]:
        """Return a photo as a layer, and its subject's (H, W) alpha in [0, 1].

        With a `scale`, the photo has that size relative to the frame, and a random position. Without one it fills
        the frame: it may shrink to `min_fill` of it with mirrored borders, to be as sharp as a downscaled photo, or
        grow until its texture and bokeh are as coarse as at a camera's native resolution.

        `vertical_compression` produces horizontal bands, like those of water, roads and shelves.
        """
        rng, (height, width) = self.rng, self.shape
        image, mask, source_blur = source.load()
        fill_factor = rng.log_uniform(
            *rng.choose_item(((min_fill, 1), (min_fill, 1), (1.005, 1.2), (1.005, 1.2), (1.2, 1.7)))
        )
        fit = max(height / image.shape[0], width / image.shape[1])
        zoom = fit * scale if scale else min(fit * fill_factor, max(1.05 * fit, 1.9))  # more leaves nothing sharp
        # Anisotropic detail alone must not indicate motion blur.
        vertical_compression *= rng.log_uniform_or_zero(0.3, 0.88, 1.14) or 1
        size = max(1, round(image.shape[1] * zoom)), max(1, round(image.shape[0] * zoom / vertical_compression))
        interpolation = (
            cv2.INTER_AREA
            if zoom / vertical_compression < MIN_BICUBIC_ZOOM or (zoom < 1 and rng.bernoulli(0.4))
            else cv2.INTER_CUBIC
        )
        planes = [
            cv2.resize(image, size, interpolation=interpolation),
            cv2.resize(mask, size),
            cv2.resize(source_blur, size, interpolation=cv2.INTER_NEAREST),
        ]
        shift = (np.array([width, height]) - size) * rng.random(2)
        if scale:
            shift += rng.normal(0, (0.13 * width, 0.06 * height))
        transform = np.column_stack([np.eye(2), np.round(shift)])
        if rng.bernoulli(0.5):
            transform[0] = -1, 0, width - 1 - transform[0, 2]
        border = cv2.BORDER_CONSTANT if scale else cv2.BORDER_REFLECT
        image, mask, source_blur = (
            cv2.warpAffine(plane, transform, (width, height), flags=cv2.INTER_NEAREST, borderMode=border)
            for plane in planes
        )
        if rng.bernoulli(0.12):  # skin, petals and retouching are smooth inside sharp edges
            image = cv2.bilateralFilter(image, 7, rng.log_uniform(15, 60), 3)
        centers = slice(LABEL_STRIDE // 2, None, LABEL_STRIDE)
        layer = Layer.from_pixels(sensor.to_linear(image, self.glare, self.gamma), source_blur[centers, centers])
        return layer, mask / np.float32(255)

    def sample_background(self, banded_probability: float = 0.0) -> Layer:
        """Sample an all-in-focus photo, compressed into horizontal bands with `banded_probability`."""
        vertical_compression = self.rng.log_uniform(2, 6) if self.rng.bernoulli(banded_probability) else 1
        return self.place_photo(
            self.choose_source(self.catalog.backgrounds), vertical_compression=vertical_compression, min_fill=0.6
        )[0]

    def sample_plain_surface(self, color: tuple[float, float, float], noise_sigma: float = 0.0) -> Layer:
        """Sample an in-focus surface with little texture and about this linear RGB `color`."""
        rng = self.rng
        shading = 1 + rng.normal(0, 0.4) * self.project_points(rng.sample_direction(0.7) * 1j) / self.side
        shading = np.maximum(shading + noise_sigma * rng.standard_normal(self.shape, np.float32), 0)
        return Layer.from_pixels(
            (shading[..., None] * color * rng.log_uniform(0.4, 2) * rng.uniform(0.9, 1.1, 3)).astype(np.float32)
        )

    def sample_cutout(
        self, min_scale: float = 0.45, max_scale: float = 1.2, candidates: Sequence[Source] = ()
    ) -> Layer:
        """Sample a segmented subject or, if the catalog has no masks, a blob-shaped region of a photo."""
        rng, scale = self.rng, self.rng.log_uniform(min_scale, max_scale)
        for _ in range(4 if self.catalog.sharp_subjects else 0):
            layer, alpha = self.place_photo(self.choose_source(candidates or self.catalog.sharp_subjects), scale)
            if alpha.mean() > MIN_CUTOUT_AREA_FRACTION:
                alpha = cv2.GaussianBlur(cv2.erode(alpha, np.ones((2, 2))), (3, 3), 0.6)
                # A hazy subject has low contrast, but is not blurred.
                haze = rng.uniform(0.05, 0.6) * rng.uniform(0.5, 1, 3) * rng.bernoulli(0.25)
                gain = np.eye(3) * rng.log_uniform(0.6, 1.4) * (1 - haze.max())
                layer = replace(layer, pixels=cv2.transform(layer.pixels, np.column_stack([gain, haze])))
                return replace(layer, source_blur=np.nan_to_num(layer.source_blur)).masked(alpha)
        return self.sample_background().masked(
            self.sample_blob_alpha(self.sample_position(0.3), 0.28 * scale * self.side)
        )

    def sample_subject_and_background(
        self, same_photo_probability: float, textured: bool = False, candidates: Sequence[Source] = ()
    ) -> tuple[Layer, Layer]:
        """Sample both layers, at times from one photo so that compositing artifacts do not predict motion."""
        sources = candidates or (self.catalog.textured_subjects if textured else self.catalog.sharp_subjects)
        if not (sources and self.rng.bernoulli(same_photo_probability)):
            return self.sample_cutout(candidates=candidates), self.sample_background(banded_probability=0.1)
        layer, alpha = self.place_photo(self.choose_source(sources))
        if alpha.mean() < MIN_SUBJECT_AREA_FRACTION:  # the crop missed the subject
            return self.sample_cutout(candidates=candidates), layer
        return layer.masked(alpha), inpaint_subject(layer, alpha)

    def split_photo(self, source: Source) -> tuple[Layer, Layer]:
        """Return an unblurred photo, and its subject as a separate layer."""
        photo, alpha = self.place_photo(source)
        return photo, photo.masked(alpha).as_subject()

    def sample_position(self, max_offset: float = 0.5) -> complex:
        """Sample x + iy from the frame's center, within `max_offset` times the frame's size."""
        return complex(*(self.rng.uniform(-max_offset, max_offset, 2) * self.shape[::-1]))

    def project_points(self, direction: complex, origin: complex = 0) -> FloatArray:
        """Return each pixel's signed distance from `origin` along the unit vector `direction`."""
        return ((self.points - np.complex64(origin)) * np.complex64(np.conj(direction))).real

    def sample_blob_alpha(self, center: complex, radius: float, edge_width: float = 1.5) -> FloatArray:
        """Sample the (H, W) alpha of an irregular round shape. Sizes are in pixels."""
        offsets = self.points - np.complex64(center)
        stretch = self.rng.log_uniform(0.65, 1.5)
        distance = np.hypot(offsets.real / stretch, offsets.imag * stretch)
        outline = radius * (1 + 0.2 * self.rng.sample_smooth_field(self.shape, 7))
        return np.clip((outline - distance) / edge_width + 0.5, 0, 1).astype(np.float32)

    def draw_polygon_alpha(self, corners: Sequence[complex]) -> FloatArray:
        """Return the (H, W) alpha of a polygon whose `corners` are x + iy from the frame's center."""
        pixels = np.asarray(corners) - self.points[0, 0]
        alpha = np.zeros(self.shape, np.float32)
        cv2.fillPoly(alpha, [np.column_stack([pixels.real, pixels.imag]).astype(np.int32)], (1,))
        return cv2.blur(alpha, (2, 2))

    def add_point_lights(self, layer: Layer, probability: float) -> Layer:
        """With `probability`, darken `layer` and add point lights, which blur turns into trails or discs."""
        rng = self.rng
        if not rng.bernoulli(probability):
            return layer
        pixels = layer.pixels * np.float32(rng.log_uniform(0.12, 1))
        tint = rng.uniform(0.2, 1, 3)
        for _ in range(int(rng.log_uniform(4, 50))):
            position = int(rng.integers(self.shape[1])), int(rng.integers(self.shape[0]))
            color = (tint + rng.uniform(0, 0.5, 3)) * rng.log_uniform(1.5, 25)
            cv2.circle(pixels, position, rng.choose_item((0, 1, 1, 2)), color.tolist(), -1)
        return replace(layer, pixels=pixels)


def inpaint_subject(layer: Layer, alpha: FloatArray) -> Layer:
    """Fill the region under `alpha` from its surroundings, so that blurring the background leaves no halo."""
    background = layer.masked(1 - cv2.dilate(alpha, np.ones((5, 5)))).pixels
    low_resolution = resize(background, (layer.shape[0] // 8, layer.shape[1] // 8))
    low_resolution = (
        cv2.GaussianBlur(low_resolution, (0, 0), 1) + 1e-3 * cv2.GaussianBlur(low_resolution, (0, 0), 8) + 1e-8
    )
    inpainted = resize(low_resolution[..., :3] / low_resolution[..., 3:], layer.shape)
    pixels = cv2.cvtColor(background, cv2.COLOR_RGBA2RGB) + inpainted * cv2.merge([1 - background[..., 3]] * 3)
    is_occluded = resize(alpha, get_shape(layer.source_blur)) > MIN_VISIBLE_COVERAGE
    return replace(layer, pixels=pixels, source_blur=np.where(is_occluded, np.nan, layer.source_blur))
