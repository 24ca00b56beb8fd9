"""The segmentation pipeline: a kernel estimator, a method and the post-processing."""

from functools import lru_cache

from blurseg import plugins
from blurseg.blur.camera_motion import CameraMotion, validate_motion
from blurseg.errors import InputError
from blurseg.estimators import KernelEstimator, estimate_kernels
from blurseg.imaging.scene_extraction import ExtractedScene
from blurseg.io.capture import CaptureInfo
from blurseg.io.files import PathLike
from blurseg.io.images import ImageLike
from blurseg.segmentation.crop_refinement import refine_shake_from_crops
from blurseg.segmentation.embedding import (
    crop_motion,
    embed_segmentation,
    exclude_inpainted_cells,
    exclude_rim_from_finding,
)
from blurseg.segmentation.method import Method, validate_finding
from blurseg.segmentation.postprocessing import build_segmentation
from blurseg.segmentation.preprocessing import PreparedPhoto, prepare_photo
from blurseg.segmentation.result import Segmentation
from blurseg.segmentation.settings import validate_setting
from blurseg.segmentation.shake_limit import compute_max_camera_blur, remove_implausible_blur


class Segmenter:
    """Segments any number of photos, loading the model once.

    Args:
        estimator: A `KernelEstimator`, or a registered name such as "dense" or "patch". The default is the method's.
        method: A `Method`, or a registered name.
        backend: The runtime of a named estimator's network: "onnx" (the default) or "tensorflow".
        model: A file from `blurseg export` or `blurseg train`, in place of a named estimator's shipped weights.
        sensitivity: For the "dense" estimator, in [0, 1]: a higher value finds more moving objects and gives more
            false alarms. It is 1 minus the `certainty` of `DenseEstimator`, whose default applies if this is None.
    """

    def __init__(
        self,
        estimator: KernelEstimator | str | None = None,
        method: Method | str = "hybrid",
        backend: str | None = None,
        model: PathLike | None = None,
        sensitivity: float | None = None,
    ) -> None:
        self.method: Method = plugins.create_plugin(plugins.METHODS, method) if isinstance(method, str) else method
        if not isinstance(self.method, Method):
            raise InputError(f"method must be a name or an instance of blurseg.Method, not {self.method!r}")
        estimator = self.method.estimator if estimator is None else estimator
        certainty = None
        if sensitivity is not None:
            if estimator != "dense":
                raise InputError(f"sensitivity={sensitivity!r} applies to the estimator 'dense', not to {estimator!r}")
            self.sensitivity = sensitivity
            validate_setting(self, "sensitivity", maximum=1)
            certainty = 1 - sensitivity
        self.estimator: KernelEstimator = plugins.resolve_estimator(
            plugins.KERNEL_ESTIMATORS, estimator, backend=backend, model=model, certainty=certainty
        )

    def segment(
        self, photo: ImageLike, motion: CameraMotion | None = None, capture: CaptureInfo | None = None
    ) -> Segmentation:
        """Segment the moving regions of `photo`, which is any input that `blurseg.read_image` accepts.

        A known camera `motion` replaces the one fitted to the background's blur vectors. `capture` replaces the
        photo's EXIF, which an array lacks.
        """
        return self.segment_prepared(prepare_photo(photo, capture), motion)

    def segment_prepared(self, photo: PreparedPhoto, motion: CameraMotion | None = None) -> Segmentation:
        """As `segment`, for a `photo` from `prepare_photo`."""
        frame, scene, capture = photo
        if motion is not None:
            motion = crop_motion(validate_motion(motion, scene.frame_shape), scene)
        return embed_segmentation(self.segment_scene(scene, capture, motion), scene, frame)

    def segment_scene(
        self, scene: ExtractedScene, capture: CaptureInfo, motion: CameraMotion | None = None
    ) -> Segmentation:
        """Segment a `scene` from `prepare_photo`. `motion` and the result are in the coordinates of its box."""
        image, shape = scene.image, scene.box.shape
        kernels = exclude_inpainted_cells(estimate_kernels(self.estimator, image), scene)
        if motion is None:
            kernels = remove_implausible_blur(kernels, capture, shape)
            finding, function_name = self.method.find(image, kernels), "find"
        else:
            finding, function_name = self.method.find_against(image, kernels, motion), "find_against"
        finding = validate_finding(finding, f"{type(self.method).__name__}.{function_name}")
        result = build_segmentation(image, kernels, exclude_rim_from_finding(finding, scene), motion)
        if motion is not None or not getattr(self.estimator, "reads_crops", False):
            return result
        refined = refine_shake_from_crops(result, image, self.estimator)
        max_shake = max(result.shake, compute_max_camera_blur(capture, shape, is_pan=False))
        return refined if refined.shake <= max_shake else result


def segment(
    photo: ImageLike,
    estimator: KernelEstimator | str | None = None,
    method: Method | str = "hybrid",
    backend: str | None = None,
    model: PathLike | None = None,
    motion: CameraMotion | None = None,
    sensitivity: float | None = None,
    capture: CaptureInfo | None = None,
) -> Segmentation:
    """Segment one photo. The options are those of `Segmenter` and its `segment`; shipped models stay loaded."""
    if isinstance(estimator, str | None) and isinstance(method, str) and model is None:
        return _get_cached_segmenter(estimator, method, backend, sensitivity=sensitivity).segment(
            photo, motion, capture
        )
    return Segmenter(estimator, method, backend, model, sensitivity).segment(photo, motion, capture)


_get_cached_segmenter = lru_cache(maxsize=4)(Segmenter)
