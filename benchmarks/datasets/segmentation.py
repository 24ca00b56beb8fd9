"""The segmentation data sets. Each `index_*` function lists the samples in its authors' directory layout."""

import csv
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from blurseg.benchmarks import samples
from blurseg.benchmarks.datasets import quasi_real
from blurseg.benchmarks.datasets.cases import FileSample, LabeledSample, Loaders, require_file
from blurseg.benchmarks.metrics import solve_kernel
from blurseg.errors import InputError
from blurseg.imaging.arrays import downscale_image, get_shape, resize
from blurseg.io.images import find_photos, read_image, read_mask

MAX_LFSD_SIDE = 360
NON_UNIFORM_KOHLER_SHAKES = range(8, 12)
"""Köhler's shakes that vary too much over the frame for one kernel to describe."""
_MIN_MASK_COVERAGE = 0.5


def index_generated_scenes() -> Loaders:
    def load_sample(name: str) -> LabeledSample:
        sample = samples.build_sample(name)
        mask = samples.get_true_mask(sample)
        return LabeledSample(sample.image, mask if mask.any() else None)

    return {name: partial(load_sample, name) for name in samples.SCENES}


def read_cuhk_polarity() -> dict[str, bool]:
    """For the stem of each CUHK motion photo: True if the blurred region moves, False if the sharp one does (a pan)."""
    rows = csv.DictReader(Path(__file__).with_name("cuhk_polarity.csv").read_text().splitlines())
    return {row["image"]: row["moving"] == "blurred" for row in rows}


def index_cuhk(root: Path) -> Loaders:
    """A motion photo requires its mask. A static photo without one is left out of the blur-map metrics only."""
    blurred_region_moves = read_cuhk_polarity()

    def load_sample(photo_path: Path, mask_path: Path) -> LabeledSample:
        image = read_image(photo_path)
        if not mask_path.is_file():
            return LabeledSample(image)
        blur_mask = read_mask(mask_path)
        if blur_mask.shape != get_shape(image):
            raise InputError(
                f"{mask_path}: mask shape {blur_mask.shape} differs from shape {get_shape(image)} of {photo_path.name}"
            )
        polarity = blurred_region_moves.get(photo_path.stem)
        return LabeledSample(image, None if polarity is None else blur_mask == polarity, blur_mask=blur_mask)

    loaders = {}
    for photo_path in find_photos(root / "image"):
        mask_path = root / "gt" / f"{photo_path.stem}.png"
        if photo_path.stem in blurred_region_moves:
            require_file(mask_path)
        loaders[photo_path.stem] = partial(load_sample, photo_path, mask_path)
    return loaders


def index_kohler(root: Path) -> dict[str, Callable[[], LabeledSample]]:
    def load_sample(photo_path: Path, scene_number: str, shake_number: int) -> LabeledSample:
        image = read_image(photo_path)
        reference_path = next(root.rglob(f"GroundTruth{scene_number}_1_1.[jp][pn]g"), None)
        if reference_path is None:
            return LabeledSample(image)
        reference = read_image(reference_path)
        kernel = None if shake_number in NON_UNIFORM_KOHLER_SHAKES else solve_kernel(reference, image)
        return LabeledSample(image, kernel=kernel, reference=reference)

    return {
        path.stem: partial(load_sample, path, match[1], int(match[2]))
        for path in sorted(root.rglob("Blurry*.png"))
        if (match := re.fullmatch(r"Blurry(\d)_(\d+)", path.stem))
    }


def index_lfsd(root: Path) -> Loaders:
    def load_sample(mask_path: Path, slice_paths: list[Path], focused_layer: str) -> LabeledSample:
        focal_stack = [downscale_image(read_image(path), MAX_LFSD_SIDE) for path in slice_paths]
        mask = resize(read_mask(mask_path).astype(np.float32), get_shape(focal_stack[0])) > _MIN_MASK_COVERAGE
        parallax = None
        if depth_path := next((root / "depth_map").glob(f"{mask_path.stem}.*"), None):
            # Depth maps are relative, so only the difference between the layers is used; the subject is the nearer.
            depth = resize(read_image(depth_path).mean(-1) / 255, get_shape(mask))
            parallax = 1 + abs(float(np.median(depth[mask]) - np.median(depth[~mask])))
        image = quasi_real.select_sharpest_slice(focal_stack, mask if focused_layer == "subject" else ~mask)
        return quasi_real.blur_scene(f"{mask_path.stem}-{focused_layer}", image, mask, parallax)

    loaders = {}
    for mask_path in find_photos(root / "ground_truth"):
        slice_paths = sorted((root / "focus_stack").rglob(f"{mask_path.stem}__refocus_*"))
        if not slice_paths:
            raise InputError(f"no focal stack for {mask_path.name}")
        for layer in quasi_real.LAYER_NAMES:
            loaders[f"{mask_path.stem}-{layer}"] = partial(load_sample, mask_path, slice_paths, layer)
    return loaders


def index_stand_in(root: Path) -> Loaders:
    def load_sample(photo_path: Path, mask_path: Path, focused_layer: str) -> LabeledSample:
        name, mask = f"{photo_path.stem}-{focused_layer}", read_mask(mask_path)
        return quasi_real.blur_scene(name, read_image(photo_path), mask, focused_layer=focused_layer)

    return {
        f"{path.stem}-{layer}": partial(load_sample, path, require_file(path.with_suffix(".png")), layer)
        for path in find_photos(root)
        if path.suffix != ".png"
        for layer in quasi_real.LAYER_NAMES
    }


def index_shaken(root: Path) -> Loaders:
    def load_sample(path: Path) -> LabeledSample:
        return LabeledSample(read_image(path))

    return {path.name: partial(load_sample, path) for path in find_photos(root)}


def index_files(root: Path, has_motion: bool) -> Loaders:
    """Photos without masks, which all have the photo-level label `has_motion`."""
    return {path.name: partial(FileSample, path, has_motion) for path in find_photos(root)}
