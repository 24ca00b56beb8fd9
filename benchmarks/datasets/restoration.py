"""The data sets for camera-motion estimation, deblurring and change detection."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from blurseg.backends.specs.pose import build_pose_grid
from blurseg.benchmarks import samples
from blurseg.benchmarks.datasets.cases import LabeledSample, Loaders, require_file
from blurseg.benchmarks.datasets.segmentation import NON_UNIFORM_KOHLER_SHAKES, index_kohler
from blurseg.blur.camera_motion import CameraMotion
from blurseg.blur.operator import BlurOperator
from blurseg.errors import InputError
from blurseg.imaging.arrays import Mask, RGBImage, Shape, get_shape, resize
from blurseg.io.images import find_photos, read_image
from blurseg.training.synthesis import motions
from blurseg.training.synthesis.sampler import RandomSampler
from blurseg.training.synthesis.trajectories import sample_shaken_square

SEED = 7919
TRAJECTORIES_PER_PHOTO = 5
GENERATED_CASE_COUNT = 2
HIGHWAY_FRAME_COUNT = 31
SHAKE_LENGTH_RANGE_PIXELS = (6, 14)
HIGHWAY_ROTATION_RANGE_DEGREES = (1, 5)
_CDNET_MOVING_LABEL = 255
_CDNET_UNSCORED_LABELS = (85, 170)


def index_kohler_pairs(root: Path) -> dict[str, Callable[[], LabeledSample]]:
    if not any(root.rglob("GroundTruth?_1_1.*")):
        raise InputError("this task requires the sharp reference photos")
    return index_kohler(root)


def index_kohler_kernels(root: Path) -> Loaders:
    loaders = index_kohler_pairs(root)
    return {
        name: load for name, load in loaders.items() if int(name.partition("_")[2]) not in NON_UNIFORM_KOHLER_SHAKES
    }


def index_kohler_changes(root: Path) -> Loaders:
    """Two cases for each photo: against its reference with an ellipse pasted in, and against the original reference."""
    pair_loaders = index_kohler_pairs(root)

    def load_sample(name: str, index: int, is_pasted: bool) -> LabeledSample:
        pair = pair_loaders[name]()
        assert pair.reference is not None
        pasted_reference, mask = _paste_ellipse(RandomSampler(SEED, index), pair.reference)
        if is_pasted:
            return LabeledSample(pair.image, mask, reference=pasted_reference)
        return LabeledSample(pair.image, np.zeros_like(mask), reference=pair.reference)

    return {
        f"{name}-{variant}": partial(load_sample, name, index, is_pasted=variant == "pasted")
        for variant in ("pasted", "unchanged")
        for index, name in enumerate(pair_loaders)
    }


def index_shake_pairs(root: Path) -> Loaders:
    """Each photo in `blurred/`, with the photo of the same stem and size in `sharp/` as its reference."""
    sharp_paths = {path.stem: path for path in find_photos(root / "sharp")}

    def load_sample(path: Path) -> LabeledSample:
        blurred, sharp = read_image(path), read_image(sharp_paths[path.stem])
        if blurred.shape != sharp.shape:
            raise InputError(f"{path} has shape {get_shape(blurred)}, but its reference has {get_shape(sharp)}")
        return LabeledSample(blurred, reference=sharp)

    blurred_paths = find_photos(root / "blurred")
    for path in blurred_paths:
        if path.stem not in sharp_paths:
            raise InputError(f"{path} has no photo of the same stem in {root / 'sharp'}")
    return {path.stem: partial(load_sample, path) for path in blurred_paths}


def index_levin(root: Path) -> Loaders:
    def load_sample(path: Path) -> LabeledSample:
        try:
            variables = loadmat(path)
            blurred, sharp = read_image(variables["y"].clip(0, 1)), read_image(variables["x"].clip(0, 1))
            return LabeledSample(blurred, kernel=variables["f"][::-1, ::-1].copy(), reference=sharp)
        except (KeyError, ValueError, OSError, MatReadError) as error:
            raise InputError(f"{path}: not a readable MAT file with the variables x, y and f") from error

    return {path.stem: partial(load_sample, path) for path in sorted(root.glob("*.mat"))}


def index_trajectories(root: Path) -> Loaders:
    def load_sample(path: Path, photo_index: int, trajectory_index: int) -> LabeledSample:
        sampler = RandomSampler(SEED, photo_index, trajectory_index)
        _, blurred, pose_weights = sample_shaken_square(sampler, read_image(path))
        kernel = build_pose_grid(pose_weights).to_motion().kernel
        return LabeledSample(read_image(blurred.astype(np.uint8)), kernel=kernel, pose_weights=pose_weights)

    return {
        f"{path.stem}-{trajectory_index}": partial(load_sample, path, photo_index, trajectory_index)
        for photo_index, path in enumerate(find_photos(root))
        for trajectory_index in range(TRAJECTORIES_PER_PHOTO)
    }


def index_highway(root: Path) -> Loaders:
    """As in CDnet, a shadow is not a change, and the band around each vehicle is not scored."""
    frame_paths = find_photos(root / "input")
    frame_paths = frame_paths[:: max(1, len(frame_paths) // HIGHWAY_FRAME_COUNT)]

    @cache
    def compute_median_frame() -> RGBImage:
        return np.median([read_image(path) for path in frame_paths], axis=0).astype(np.uint8)

    def load_sample(index: int, label_path: Path) -> LabeledSample:
        labels, sampler = read_image(label_path)[..., 0], RandomSampler(SEED, index)
        motion = _sample_shake(sampler, get_shape(labels), sampler.uniform(*HIGHWAY_ROTATION_RANGE_DEGREES))
        return LabeledSample(
            _apply_shake(sampler, read_image(frame_paths[index]), motion),
            labels == _CDNET_MOVING_LABEL,
            reference=compute_median_frame(),
            valid_mask=~np.isin(labels, _CDNET_UNSCORED_LABELS),
        )

    return {
        path.stem: partial(load_sample, index, require_file(root / "groundtruth" / f"gt{path.stem[2:]}.png"))
        for index, path in enumerate(frame_paths)
    }


def index_generated_shakes() -> Loaders:
    def load_sample(index: int) -> LabeledSample:
        sampler, sharp = RandomSampler(SEED, index), samples.build_sample("sharp").image
        motion = _sample_shake(sampler, get_shape(sharp), rotation_degrees=0)
        return LabeledSample(_apply_shake(sampler, sharp, motion), kernel=motion.kernel, reference=sharp)

    return {f"shake-{index}": partial(load_sample, index) for index in range(GENERATED_CASE_COUNT)}


def index_generated_changes() -> Loaders:
    def load_sample(index: int) -> LabeledSample:
        sampler, sharp = RandomSampler(SEED, index), samples.build_sample("sharp").image
        reference, mask = _paste_ellipse(sampler, sharp)
        motion = _sample_shake(sampler, get_shape(sharp), rotation_degrees=index)
        return LabeledSample(_apply_shake(sampler, sharp, motion), mask, reference=reference)

    return {f"shake-{index}": partial(load_sample, index) for index in range(GENERATED_CASE_COUNT)}


def _sample_shake(sampler: RandomSampler, shape: Shape, rotation_degrees: float) -> CameraMotion:
    """A curved translation, with an in-plane rotation of `rotation_degrees` over the exposure."""
    displacement = sampler.sample_direction() * sampler.uniform(*SHAKE_LENGTH_RANGE_PIXELS)
    curvature = 0.4 * sampler.random()
    shifts = motions.sample_translation(sampler, shape, displacement, curvature).shifts
    rotation_scales = 1j * np.radians(rotation_degrees) * sampler.sample_sign() * np.linspace(-0.5, 0.5, len(shifts))
    return CameraMotion.from_path(shifts, rotation_scales, shape)


def _apply_shake(sampler: RandomSampler, sharp: RGBImage, motion: CameraMotion) -> RGBImage:
    """`sharp` blurred by `motion`, with Gaussian noise of one 8-bit level."""
    return np.rint(BlurOperator(motion)(sharp) + sampler.normal(0, 1, sharp.shape)).clip(0, 255).astype(np.uint8)


def _paste_ellipse(sampler: RandomSampler, image: RGBImage) -> tuple[RGBImage, Mask]:
    """`image` with a random ellipse replaced by another photo of the same mean brightness, and the ellipse's mask."""
    height, width = get_shape(image)
    center = sampler.uniform(0.25, 0.75, 2) * (width, height)
    radii = sampler.uniform(0.06, 0.14, 2) * min(height, width)
    ellipse = (center.tolist(), (2 * radii).tolist(), sampler.uniform(0, 180))
    mask = cv2.ellipse(np.zeros((height, width), np.uint8), ellipse, (1,), cv2.FILLED).view(bool)
    texture = resize(samples.build_sample("sharp").image[::-1, ::-1].copy(), (height, width))
    texture = np.clip(texture * (image.mean() / texture.mean()), 0, 255).astype(np.uint8)
    return np.where(mask[..., None], texture, image), mask
