"""`deblur` and its result: checks the scene, estimates the camera motion and deconvolves the photo."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import IO, Any

import cv2
import numpy as np

from blurseg.blur.camera_motion import CameraMotion, validate_motion
from blurseg.errors import InputError
from blurseg.estimators import MotionEstimator
from blurseg.imaging.arrays import (
    Array,
    FloatArray,
    RGBImage,
    Shape,
    downscale_image,
    get_equivalent_side,
    limit_shape,
    resize,
)
from blurseg.imaging.inpainting import inpaint_smoothly
from blurseg.imaging.scene_extraction import ExtractedScene
from blurseg.io.capture import parse_capture_info
from blurseg.io.files import FileFormat, PathLike
from blurseg.io.image_writer import save_image
from blurseg.io.images import ImageLike, read_image_with_metadata
from blurseg.io.metadata import ImageWithMetadata
from blurseg.io.pixels import cast_samples, get_white_level, to_rgb_image
from blurseg.restoration.motion_estimation import estimate_scene_motion, resolve_motion_estimator
from blurseg.restoration.nonblind import deconvolve_pixels, probe_deconvolution
from blurseg.restoration.skip_checks import get_conflict_skip_reason, get_motion_skip_reason, get_scene_skip_reason
from blurseg.segmentation.embedding import crop_motion, embed_motion
from blurseg.segmentation.preprocessing import prepare_photo
from blurseg.segmentation.result import Segmentation
from blurseg.segmentation.segmenter import Segmenter

FILE_FORMAT = FileFormat("blurseg deblurring", 1)
MAX_KERNEL_RADIUS_PIXELS = 110
"""A larger blur is deconvolved at a reduced resolution, since it has left no finer detail to recover."""
LARGE_PHOTO_SIDE, LARGE_PHOTO_KERNEL_RADIUS_PIXELS = 3500, 55
"""A photo beyond that side is reduced further, to that radius: its kernel was estimated at a lower resolution still."""
MAX_STRENGTH = 2
REGION_MAP_SIDE = 400


@dataclass(frozen=True, eq=False, repr=False)
class Deblurred:
    """The result of `deblur`. `np.asarray` returns its `image`.

    Attributes:
        motion: The camera motion that was removed, or that was rejected.
        held_back: The reason why the photo is unchanged, or None if it was deblurred.
        restored_share: The fraction of the frame that was deblurred. The rest moved, or the motion did not explain it.
    """

    photo: ImageWithMetadata
    motion: CameraMotion
    held_back: str | None = None
    restored_share: float = 0.0

    @property
    def image(self) -> Array:
        """The upright pixels, with the size, channels and dtype of the input."""
        return self.photo.pixels

    def save(self, path: PathLike | IO[bytes], format: str | None = None, *, overwrite: bool = False) -> None:
        """Write the image with the input's metadata, color encoding and, where the format allows, bit depth.

        Args:
            path: A path or an open binary file.
            format: "png", "jpeg", "tiff", "webp" or "heic". Defaults to the suffix, or PNG for a file without a name.
            overwrite: Allow `path` to be the input file. Any other existing file is always replaced.
        """
        save_image(self.photo, path, format, overwrite)

    def summary(self) -> dict[str, Any]:
        """The JSON-serializable fields, without arrays."""
        fields = {**FILE_FORMAT.header, "held_back": self.held_back, "restored_share": self.restored_share}
        return self.motion.summary() | fields

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.image, dtype, copy=copy)

    def __repr__(self) -> str:
        status = f", held back: {self.held_back}" if self.held_back else ""
        return f"<Deblurred: shape {self.image.shape}{status}>"


def deblur(
    photo: ImageLike,
    motion: CameraMotion | None = None,
    estimator: MotionEstimator | str = "refined",
    backend: str | None = None,
    model: PathLike | None = None,
    force: bool = False,
    strength: float = 1.0,
) -> Deblurred:
    """Remove camera shake from `photo`, or return it unchanged with the reason in `held_back`.

    Args:
        motion: The camera motion, if known. Otherwise `estimator` finds it, with `backend` and `model`.
        force: Deconvolve the whole scene and never hold back, however badly the motion fits.
        strength: In [0, 2]. Below 1, the result is blended with the input; above 1, it has more detail and noise.
    """
    validate_strength(strength)
    estimator = resolve_motion_estimator(estimator, backend, model)
    original = read_image_with_metadata(photo)
    frame, scene, capture = prepare_photo(original.pixels, parse_capture_info(original.metadata.exif))

    segmentation = None
    if motion is not None:
        scene_motion = crop_motion(validate_motion(motion, scene.frame_shape), scene)
    else:
        if not force:
            segmentation = _get_segmenter(estimator).segment_scene(scene, capture)
            if skip_reason := get_scene_skip_reason(segmentation):
                return Deblurred(_copy_image(original), CameraMotion.still(scene.frame_shape), skip_reason)
        scene_motion = estimate_scene_motion(scene, estimator, segmentation, capture)
        motion = embed_motion(scene_motion, scene)
    if not any(motion.radius):  # the kernel is the identity
        if force:
            return Deblurred(_copy_image(original), motion, restored_share=1.0)
        return Deblurred(_copy_image(original), motion, "the camera did not move")

    working_motion = scene_motion.scaled(_get_working_shape(scene_motion))
    pixels = _get_scene_pixels(original.pixels, frame, scene)
    image = frame if scene.is_whole_frame else to_rgb_image(pixels)
    stats = probe_deconvolution(resize(image, working_motion.shape), working_motion)
    skip_reason = None if force else get_motion_skip_reason(segmentation, working_motion, stats)
    if segmentation is not None and not skip_reason:
        skip_reason = get_conflict_skip_reason(segmentation, scene_motion, scene.image)
    if skip_reason:
        return Deblurred(_copy_image(original), motion, skip_reason)
    del frame, image
    region_weights = None if force else _build_region_weights(segmentation, scene_motion)
    pixels, restored_fraction = deconvolve_pixels(pixels, working_motion, stats, strength, region_weights)
    if not scene.is_whole_frame:
        pixels = scene.paste_into(original.pixels, pixels)
    return Deblurred(replace(original, pixels=pixels), motion, restored_share=restored_fraction)


def validate_strength(strength: float) -> None:
    if not (isinstance(strength, Real) and 0 <= strength <= MAX_STRENGTH):
        raise InputError(f"strength must be a number in [0, {MAX_STRENGTH}], not {strength!r}")


def _get_segmenter(estimator: MotionEstimator) -> Segmenter:
    """Return the estimator's own `segmenter`, which has its model and backend, or else the default one."""
    segmenter = getattr(estimator, "segmenter", None)
    return segmenter if isinstance(segmenter, Segmenter) else Segmenter()


def _get_scene_pixels(pixels: Array, frame: RGBImage, scene: ExtractedScene) -> Array:
    """Return the scene's box of `pixels`, with watermarks and a rim inpainted, since their sharp edges would ring."""
    pixels = pixels[scene.box.slices]
    if scene.excluded is None:
        return pixels
    fill = inpaint_smoothly(frame[scene.box.slices], scene.excluded)[scene.excluded] / 255 * get_white_level(pixels)
    pixels = pixels.copy()
    color = np.atleast_3d(pixels)[..., :3]
    color[scene.excluded] = cast_samples(fill[:, : color.shape[2]], pixels.dtype)
    return pixels


def _get_working_shape(motion: CameraMotion) -> Shape:
    """Return the shape at which a photo with this `motion` is deconvolved."""
    side_in_radii = get_equivalent_side(motion.shape) / max(1, *motion.radius)
    large_photo_limit = max(LARGE_PHOTO_SIDE, side_in_radii * LARGE_PHOTO_KERNEL_RADIUS_PIXELS)
    return limit_shape(motion.shape, min(side_in_radii * MAX_KERNEL_RADIUS_PIXELS, large_photo_limit))


def _build_region_weights(segmentation: Segmentation | None, motion: CameraMotion) -> FloatArray:
    """Return a map that is 0 on moving objects, and rises to 1 over twice the kernel's radius around them."""
    if segmentation is None or not segmentation.mask.any():
        return np.ones((1, 1), np.float32)
    is_static = downscale_image(segmentation.mask.view(np.uint8) * np.uint8(255), REGION_MAP_SIDE) == 0
    distances = cv2.distanceTransform(is_static.view(np.uint8), cv2.DIST_L2, 3)
    radius = max(1, *motion.radius) * len(is_static) / motion.shape[0]
    return np.clip((distances - 1) / (2 * radius), 0, 1).astype(np.float32)


def _copy_image(original: ImageWithMetadata) -> ImageWithMetadata:
    return replace(original, pixels=original.pixels.copy())
