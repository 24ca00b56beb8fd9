"""The source photos of synthetic scenes, and an estimate of the blur that they already contain."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from math import ceil
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from blurseg.errors import InputError
from blurseg.imaging.arrays import (
    ByteArray,
    FloatArray,
    Mask,
    RGBImage,
    get_shape,
    limit_shape,
    resize,
    resize_nearest,
    to_grayscale,
)
from blurseg.io.images import find_photos, read_image

MAX_SOURCE_SIDE = 480
"""Larger photos are downscaled to the area of a square of this side, which also hides slight blur of their own."""
MIN_SIDE_PIXELS = 64
CELL_SIDE = 8
MAX_CACHED_PHOTOS = 4096

# Thresholds on a subject mask in [0, 255].
MASK_THRESHOLD = 127
MIN_SUBJECT_CELL_LEVEL = 200
MAX_BACKGROUND_CELL_LEVEL = 10

# Thresholds on the gradient magnitude, in gray levels per pixel, before (fine) and after (coarse) re-blurring.
MIN_SHARP_GRADIENT = 7
MIN_SHARP_GRADIENT_RATIO = 2.05
MIN_BLURRED_GRADIENT = 0.8
MAX_BLURRED_GRADIENT_RATIO = 1.6

# Thresholds on the fraction of a region's cells that are certainly sharp, or certainly blurred.
MIN_IN_FOCUS_SHARP_FRACTION = 0.45
MAX_IN_FOCUS_BLURRED_FRACTION = 0.05
MAX_BOKEH_SHARP_FRACTION = 0.15
MIN_BOKEH_BLURRED_FRACTION = 0.3
MIN_SHALLOW_FOCUS_BLURRED_FRACTION = 0.06
MIN_TEXTURED_FRACTION = 0.55

# Thresholds on the network's blur probability.
MAX_SHARP_PROBABILITY = 0.15
MIN_BLURRED_PROBABILITY = 0.75
MIN_SHALLOW_FOCUS_MEAN_PROBABILITY = 0.25

# Thresholds on the fraction of a photo that its subject covers.
MIN_SUBJECT_FRACTION = 0.02
MAX_SUBJECT_FRACTION = 0.7
MAX_BACKGROUND_SUBJECT_FRACTION = 0.3

MIN_PERSON_MOBILITY = 0.3
MIN_EXTRA_RATIO = 0.25
"""Keeps a few extra backgrounds from vanishing among thousands of source photos."""

type Tracker = Callable[[list[Any]], Iterable[Any]]
"""Iterates over a list while reporting progress."""


@dataclass(frozen=True)
class Source:
    """A source photo, with its subject's mask if it has one.

    Attributes:
        subject_fraction: The fraction of the photo under the mask.
        textured_fraction: The fraction of the background with enough texture to show motion blur.
        blurred_fraction: The fraction of the background that is certainly blurred.
        is_all_in_focus: The whole background is in focus.
        has_bokeh: The whole background is defocused.
        mobility: The relative probability, in (0, 1], that such a subject is photographed in motion.
        is_pan: The photo is a real pan, and must not be labeled as still.
        is_hard_negative: The photo is still, but the network predicts motion.
        blur_map: The network's blur probability, on any grid.
    """

    path: Path
    mask_path: Path | None
    subject_fraction: float
    textured_fraction: float
    blurred_fraction: float
    is_all_in_focus: bool
    has_sharp_subject: bool
    has_bokeh: bool
    mobility: float = 1.0
    is_vehicle: bool = False
    is_pan: bool = False
    is_hard_negative: bool = False
    blur_map: FloatArray | None = field(default=None, compare=False)

    @property
    def has_shallow_focus(self) -> bool:
        """Whether much of it is defocused. Blurred edges must confirm the network, which mistakes some plain walls."""
        if self.has_bokeh:
            return True
        if self.blur_map is None or self.mask_path is None:
            return False
        has_blurred_edges = self.blurred_fraction > MIN_SHALLOW_FOCUS_BLURRED_FRACTION
        return has_blurred_edges and bool(self.blur_map.mean() > MIN_SHALLOW_FOCUS_MEAN_PROBABILITY)

    def load(self) -> tuple[RGBImage, ByteArray, FloatArray]:
        """Return the image, its (H, W) mask in [0, 255], and its (H, W) blur: 0 sharp, 1 blurred, NaN unknown."""
        image, mask, is_sharp, is_blurred = _read_source(self.path, self.mask_path)
        source_blur: FloatArray
        if self.is_all_in_focus:  # textureless surfaces take the label of their surroundings
            source_blur = np.zeros(get_shape(image), np.float32)
        else:
            source_blur = self._label_background_blur(mask, is_sharp, is_blurred)
        source_blur[mask > MASK_THRESHOLD] = 0 if self.has_sharp_subject else np.nan
        return image, mask, source_blur

    def _label_background_blur(self, mask: ByteArray, is_sharp: Mask, is_blurred: Mask) -> FloatArray:
        if self.has_bokeh:
            cells = np.where(is_sharp, np.nan, 1)
        else:
            cells = np.where(is_sharp, 0, np.where(is_blurred, 1, np.nan))
        source_blur = resize_nearest(cells.astype(np.float32), get_shape(mask))
        # A subject's sharp outline is no evidence about the background next to it.
        is_near_subject = cv2.dilate(mask, np.ones((3 * CELL_SIDE + 1,) * 2, np.uint8)) > MASK_THRESHOLD
        source_blur[is_near_subject] = 1 if self.has_bokeh else np.nan
        if self.blur_map is not None:
            probability = resize(self.blur_map.astype(np.float32), get_shape(mask))
            is_predicted_sharp = probability < MAX_SHARP_PROBABILITY
            # Clouds and shadows have smooth edges, yet are in focus.
            source_blur[is_predicted_sharp] = np.where(source_blur[is_predicted_sharp] == 1, np.nan, 0)
            source_blur[probability > MIN_BLURRED_PROBABILITY] = 1 if self.has_shallow_focus else np.nan
        return source_blur


class SourceCatalog:
    """Source photos, grouped by the role that they can have in a scene.

    A group that the recipes require falls back on a wider one, so that any set of photos is usable.
    `extra_backgrounds` are sharp photos without a mask. They join the groups of whole, static photos.
    """

    def __init__(self, sources: Sequence[Source], extra_backgrounds: Sequence[Source] = ()) -> None:
        self.real_pans = [s for s in sources if s.is_pan]
        self.all = [s for s in sources if not s.is_pan] or self.real_pans
        self.hard_negatives = [s for s in self.all if s.is_hard_negative] or self.all
        self.subjects = [s for s in self.all if MIN_SUBJECT_FRACTION < s.subject_fraction < MAX_SUBJECT_FRACTION]
        self.sharp_subjects = [s for s in self.subjects if s.has_sharp_subject] or self.subjects
        self.textured_subjects = [s for s in self.sharp_subjects if s.textured_fraction > MIN_TEXTURED_FRACTION]
        self.non_vehicles = [s for s in self.sharp_subjects if not s.is_vehicle]
        self.people = [s for s in self.non_vehicles if s.mobility > MIN_PERSON_MOBILITY]
        self.textured_objects = [
            s for s in self.textured_subjects if not s.is_vehicle and s.mobility <= MIN_PERSON_MOBILITY
        ]
        self.all_in_focus = [
            s for s in self.all if s.is_all_in_focus and (s.has_sharp_subject or not s.mask_path)
        ] or self.all
        self.backgrounds = [
            s for s in self.all_in_focus if s.subject_fraction < MAX_BACKGROUND_SUBJECT_FRACTION
        ] or self.all_in_focus
        self.shallow_focus = [s for s in self.all if s.has_shallow_focus] or self.all
        self.bokeh = [s for s in self.all if s.has_bokeh]
        if extra_backgrounds:
            self.backgrounds = _mix_sources(self.backgrounds, extra_backgrounds)
            self.all_in_focus = _mix_sources(self.all_in_focus, extra_backgrounds)
            self.hard_negatives = _mix_sources(self.hard_negatives, extra_backgrounds)


def scan_sources(directories: Sequence[Path], track: Tracker = iter) -> list[Source]:
    """Read every photo once, so that a bad file fails before training. `NAME.png` beside `NAME.jpg` is its mask."""
    pairs = [pair for directory in directories for pair in _pair_with_masks(directory)]
    return [analyze_source(path, mask_path) for path, mask_path in track(pairs)]


def analyze_source(path: Path, mask_path: Path | None = None) -> Source:
    """Read a photo and measure which of its subject and background are in focus."""
    _, mask, is_sharp, is_blurred = _read_source(path, mask_path)
    cell_mask = resize(mask, get_shape(is_sharp))
    is_subject = cell_mask > MIN_SUBJECT_CELL_LEVEL
    is_background = cv2.dilate(cell_mask, np.ones((3, 3))) < MAX_BACKGROUND_CELL_LEVEL

    def compute_fraction(cells: Mask, region: Mask) -> float:
        return float(cells[region].sum() / max(int(region.sum()), 1))

    sharp, blurred = compute_fraction(is_sharp, is_background), compute_fraction(is_blurred, is_background)
    return Source(
        path,
        mask_path,
        subject_fraction=float(mask.mean() / 255),
        textured_fraction=sharp + blurred / 2,
        blurred_fraction=blurred,
        is_all_in_focus=sharp > MIN_IN_FOCUS_SHARP_FRACTION and blurred < MAX_IN_FOCUS_BLURRED_FRACTION,
        has_sharp_subject=compute_fraction(is_sharp, is_subject) > MIN_IN_FOCUS_SHARP_FRACTION,
        has_bokeh=mask_path is not None and sharp < MAX_BOKEH_SHARP_FRACTION and blurred > MIN_BOKEH_BLURRED_FRACTION,
    )


def read_training_image(path: Path) -> RGBImage:
    """Read a photo, and raise `InputError` if it is too small to train on."""
    image = read_image(path)
    height, width = get_shape(image)
    if min(height, width) < MIN_SIDE_PIXELS:
        raise InputError(
            f"{path}: {width} x {height} is too small to train on; each side must be at least {MIN_SIDE_PIXELS} pixels"
        )
    return image


def _mix_sources(group: Sequence[Source], extra: Sequence[Source]) -> list[Source]:
    """Return both sequences, with `extra` repeated until it is at least `MIN_EXTRA_RATIO` times as long as `group`."""
    repeat_count = ceil(MIN_EXTRA_RATIO * len(group) / len(extra))
    return [*group, *list(extra) * repeat_count]


def _pair_with_masks(directory: Path) -> list[tuple[Path, Path | None]]:
    if not directory.is_dir():
        raise InputError(f"{directory}: not a directory")
    paths = find_photos(directory)
    if not paths:
        raise InputError(f"{directory}: no photos in this directory")
    pngs = {path.stem: path for path in paths if path.suffix.lower() == ".png"}
    pairs = [(path, pngs.get(path.stem)) for path in paths if path.suffix.lower() != ".png"]
    mask_paths = {mask_path for _, mask_path in pairs}
    return pairs + [(path, None) for path in pngs.values() if path not in mask_paths]


@lru_cache(maxsize=MAX_CACHED_PHOTOS)
def _read_source(path: Path, mask_path: Path | None) -> tuple[RGBImage, ByteArray, Mask, Mask]:
    image = read_training_image(path)
    mask = read_image(mask_path)[..., 0] if mask_path else np.zeros(get_shape(image), np.uint8)
    if get_shape(mask) != get_shape(image):
        raise InputError(f"{mask_path}: the mask has shape {get_shape(mask)}, but {path.name} has {get_shape(image)}")
    shape = limit_shape(get_shape(image), MAX_SOURCE_SIDE)
    image = resize(image, shape)
    return image, resize(np.ascontiguousarray(mask), shape), *_classify_cells(image)


def _classify_cells(image: RGBImage) -> tuple[Mask, Mask]:
    """Return the certainly sharp and the certainly blurred cells. Re-blurring weakens only a sharp edge's gradient."""
    luma = to_grayscale(image)
    grid_shape = (luma.shape[0] // CELL_SIDE, luma.shape[1] // CELL_SIDE)

    def compute_max_gradient(plane: FloatArray) -> FloatArray:
        magnitude = cv2.magnitude(cv2.Sobel(plane, -1, 1, 0), cv2.Sobel(plane, -1, 0, 1)) / 8
        return resize_nearest(cv2.dilate(magnitude, np.ones((2 * CELL_SIDE + 1,) * 2)), grid_shape)

    def remove_thin_bands(cells: Mask) -> Mask:
        """Apply a morphological opening, since thin bands surround any strong edge."""
        return cv2.morphologyEx(cells.astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3))).astype(bool)

    fine, coarse = compute_max_gradient(luma), compute_max_gradient(cv2.GaussianBlur(luma, (0, 0), 2))
    is_sharp = (fine > MIN_SHARP_GRADIENT) & (fine > MIN_SHARP_GRADIENT_RATIO * coarse)
    is_blurred = (coarse > MIN_BLURRED_GRADIENT) & (fine < MAX_BLURRED_GRADIENT_RATIO * coarse + 1.5)
    return remove_thin_bands(is_sharp), remove_thin_bands(is_blurred)
