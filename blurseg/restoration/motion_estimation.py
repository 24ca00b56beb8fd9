"""Runs a `MotionEstimator` on any photo."""

from blurseg import plugins
from blurseg.blur.camera_motion import CameraMotion, validate_motion
from blurseg.errors import InputError
from blurseg.estimators import MotionEstimator
from blurseg.imaging.scene_extraction import ExtractedScene
from blurseg.io.capture import CaptureInfo
from blurseg.io.files import PathLike
from blurseg.io.images import ImageLike
from blurseg.restoration.skip_checks import may_be_shaken
from blurseg.segmentation.embedding import embed_motion
from blurseg.segmentation.preprocessing import PreparedPhoto, prepare_photo
from blurseg.segmentation.result import Segmentation
from blurseg.segmentation.scene import Scene
from blurseg.segmentation.segmenter import Segmenter
from blurseg.segmentation.shake_limit import compute_max_camera_blur


def resolve_motion_estimator(
    estimator: MotionEstimator | str = "refined", backend: str | None = None, model: PathLike | None = None
) -> MotionEstimator:
    """Create the estimator registered as `estimator`, or validate an estimator object."""
    return plugins.resolve_estimator(plugins.MOTION_ESTIMATORS, estimator, backend=backend, model=model)


def estimate_motion(
    photo: ImageLike,
    estimator: MotionEstimator | str = "refined",
    backend: str | None = None,
    model: PathLike | None = None,
    capture: CaptureInfo | None = None,
) -> CameraMotion:
    """Estimate the camera motion during the exposure of `photo`.

    Args:
        estimator: A `MotionEstimator`, or a registered name such as "refined" or "pose".
        backend: The runtime of a named estimator's network: "onnx" (the default) or "tensorflow".
        model: A file from `blurseg export` or `blurseg train`, in place of a named estimator's shipped weights.
        capture: Replaces the photo's EXIF, which an array lacks.
    """
    estimator = resolve_motion_estimator(estimator, backend, model)
    return estimate_prepared_motion(prepare_photo(photo, capture), estimator)


def estimate_prepared_motion(photo: PreparedPhoto, estimator: MotionEstimator) -> CameraMotion:
    """As `estimate_motion`, for a `photo` from `prepare_photo`."""
    _, scene, capture = photo
    segmenter, segmentation = getattr(estimator, "segmenter", None), None
    if (capture.exposure_seconds or capture.focal_length_35mm) and isinstance(segmenter, Segmenter):
        # `estimate` takes no EXIF. The motion must also agree with the verdict, which the exposure time bounds.
        segmentation = segmenter.segment_scene(scene, capture)
        if not may_be_shaken(segmentation):
            return CameraMotion.still(scene.frame_shape)
    motion = estimate_scene_motion(scene, estimator, segmentation, capture)
    may_be_pan = segmentation is None or segmentation.scene == Scene.PAN
    if motion.summary()["length"] > compute_max_camera_blur(capture, motion.shape, may_be_pan):
        return CameraMotion.still(scene.frame_shape)
    return embed_motion(motion, scene)


def estimate_scene_motion(
    scene: ExtractedScene, estimator: MotionEstimator, segmentation: Segmentation | None, capture: CaptureInfo
) -> CameraMotion:
    """Return the motion in the scene's box. An estimator that starts from a segmentation reuses `segmentation`."""
    if segmentation is not None and hasattr(estimator, "estimate_from_segmentation"):
        motion = estimator.estimate_from_segmentation(scene.image, segmentation, capture)
    else:
        motion = estimator.estimate(scene.image)
    if not isinstance(motion, CameraMotion):
        raise InputError(f"{type(estimator).__name__}.estimate must return a CameraMotion, not {type(motion).__name__}")
    return validate_motion(motion, scene.box.shape)
