"""Scores camera-motion estimation, deblurring and change detection on one sample, together with their baselines."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import product

import cv2
import numpy as np
from skimage.restoration import richardson_lucy

from blurseg.backends.pose import PoseEstimator
from blurseg.backends.specs.pose import build_pose_grid
from blurseg.benchmarks import metrics
from blurseg.benchmarks.datasets.cases import LabeledSample, Sample
from blurseg.benchmarks.report.thumbnails import encode_image_thumbnail, encode_kernel_thumbnail
from blurseg.benchmarks.schema import Row, create_row, format_exception
from blurseg.benchmarks.timing import time_warm_call
from blurseg.blur.camera_motion import CameraMotion
from blurseg.blur.kernels import flatten_to_unit_vectors
from blurseg.change_detection.detection import detect_changes
from blurseg.imaging.arrays import FloatArray, Mask, RGBImage, get_shape, resize
from blurseg.render import segmentation as render
from blurseg.restoration.deblurring import deblur
from blurseg.restoration.motion_estimation import estimate_motion
from blurseg.training.synthesis.sampler import RandomSampler
from blurseg.training.synthesis.trajectories import sample_trajectory

MIN_CHANGE_FRACTION = 0.1
"""The differencing baseline's threshold, as a fraction of the intensity range. A 3 x 3 opening follows it."""
RICHARDSON_LUCY_ITERATIONS = 30
_KERNEL_POSITIONS = tuple(product((16, 64, 112), repeat=2))
"""(x, y) in a 128-pixel square. Rotation is visible only off center, so the corners are included."""
_MEAN_POSE_TRAJECTORY_COUNT = 2000
_BORDER_DIVISOR = 8
"""PSNR and SSIM exclude the shorter side divided by this at each edge."""


@dataclass(frozen=True)
class RestorationEvaluator:
    """Returns a row for every method of `task`. `estimators` names the motion estimators that blurseg runs with."""

    task: str
    estimators: tuple[str, ...] = ()
    backend: str | None = None

    def __call__(self, sample: Sample) -> list[Row]:
        assert isinstance(sample, LabeledSample)
        evaluate = {
            "camera": self._evaluate_camera_motion,
            "deblur": self._evaluate_deblurring,
            "changes": self._evaluate_change_detection,
        }[self.task]
        return list(evaluate(sample))

    def _evaluate_camera_motion(self, sample: LabeledSample) -> Iterator[Row]:
        score_motion, score_pose_weights = partial(_score_motion, sample), partial(_score_pose_weights, sample)
        for name in self.estimators or ("refined", "pose"):
            if name == "pose" and sample.pose_weights is not None:
                estimate = partial(PoseEstimator(self.backend).predict_pose_weights, sample.image)
                yield _evaluate_method(name, estimate, score_pose_weights)
            else:
                yield _evaluate_method(name, partial(estimate_motion, sample.image, name, self.backend), score_motion)
        if sample.pose_weights is not None:
            yield _evaluate_method("mean pose weights", _compute_mean_pose_weights, score_pose_weights)
        yield _evaluate_method("no motion", partial(CameraMotion.still, get_shape(sample.image)), score_motion)

    def _evaluate_deblurring(self, sample: LabeledSample) -> Iterator[Row]:
        assert sample.reference is not None
        reference, estimated_kernels = sample.reference, []

        def score_restored(restored: RGBImage) -> Row:
            scores = metrics.score_image(restored, reference, min(get_shape(reference)) // _BORDER_DIVISOR)
            return {**scores, "picture": encode_image_thumbnail(restored)}

        def run_deblur(estimator: str) -> RGBImage:
            result = deblur(sample.image, estimator=estimator, backend=self.backend)
            estimated_kernels.append(result.motion.kernel)
            return result.image

        def run_baseline() -> RGBImage:
            return _run_richardson_lucy(sample.image, estimated_kernels[0])

        for name in self.estimators or ("refined",):
            yield _evaluate_method(name, partial(run_deblur, name), score_restored)
        yield _evaluate_method("Richardson-Lucy, same kernel", run_baseline, score_restored)
        yield _evaluate_method("doing nothing", lambda: sample.image, score_restored)

    def _evaluate_change_detection(self, sample: LabeledSample) -> Iterator[Row]:
        assert sample.reference is not None and sample.mask is not None
        reference, true_mask = sample.reference, sample.mask
        valid_mask = np.ones_like(true_mask) if sample.valid_mask is None else sample.valid_mask

        def score_changes(predicted_mask: Mask) -> Row:
            scores = metrics.score_changes(predicted_mask[valid_mask], true_mask[valid_mask])
            return {**scores, "picture": encode_image_thumbnail(render.draw_mask(sample.image, predicted_mask))}

        yield _evaluate_method("blurseg", lambda: detect_changes(reference, sample.image).mask, score_changes)
        yield _evaluate_method("plain differencing", partial(_run_differencing, reference, sample.image), score_changes)
        yield _evaluate_method("doing nothing", lambda: np.zeros_like(true_mask), score_changes)


def _evaluate_method[T](name: str, run: Callable[[], T], score: Callable[[T], Row]) -> Row:
    try:
        output, seconds = time_warm_call(run)
        return {**create_row(name), **score(output), "seconds": seconds}
    except Exception as error:  # any exception of a method is a failed photo, and the run continues
        return {**create_row(name), "error": format_exception(error)}


def _score_motion(sample: LabeledSample, motion: CameraMotion) -> Row:
    if sample.pose_weights is None:
        assert sample.kernel is not None
        kernel_ncc = metrics.compute_kernel_ncc(motion.kernel, sample.kernel)
    else:
        true_motion = build_pose_grid(sample.pose_weights).to_motion()
        correlations = [
            metrics.compute_kernel_ncc(motion.kernel_at(x, y), true_motion.kernel_at(x, y))
            for x, y in _KERNEL_POSITIONS
        ]
        kernel_ncc = float(np.mean(correlations))
    return {"kernel_ncc": kernel_ncc, "picture": encode_kernel_thumbnail(motion.kernel)}


def _score_pose_weights(sample: LabeledSample, weights: FloatArray) -> Row:
    assert sample.pose_weights is not None
    predicted, expected = (flatten_to_unit_vectors(values.reshape(1, -1)) for values in (weights, sample.pose_weights))
    return {**_score_motion(sample, build_pose_grid(weights).to_motion()), "pose_ncc": float(predicted @ expected)}


def _run_richardson_lucy(image: RGBImage, kernel: FloatArray) -> RGBImage:
    """scikit-image's implementation zero-pads, which causes ringing, so `image` is padded symmetrically first."""
    rows, columns = kernel.shape
    padded = np.pad(image / np.float32(255), [(rows, rows), (columns, columns), (0, 0)], "symmetric")
    # Without filter_epsilon, rounding errors in black areas can grow until the whole result is NaN.
    channels = [
        richardson_lucy(channel, kernel, num_iter=RICHARDSON_LUCY_ITERATIONS, filter_epsilon=1e-4)
        for channel in np.moveaxis(padded, -1, 0)
    ]
    return render.to_uint8(np.dstack(channels)[rows:-rows, columns:-columns])


def _run_differencing(reference: RGBImage, image: RGBImage) -> Mask:
    mask = cv2.absdiff(reference, resize(image, get_shape(reference))).mean(-1) > MIN_CHANGE_FRACTION * 255
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3))).astype(bool)


@cache
def _compute_mean_pose_weights() -> FloatArray:
    trajectories = [sample_trajectory(RandomSampler(0, index)) for index in range(_MEAN_POSE_TRAJECTORY_COUNT)]
    return np.mean(trajectories, axis=0)
