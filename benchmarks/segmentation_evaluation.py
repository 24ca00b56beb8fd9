"""Scores one contender's segmentation of one sample."""

from collections.abc import Sequence

import numpy as np

from blurseg.benchmarks import metrics
from blurseg.benchmarks.contenders import Contender
from blurseg.benchmarks.datasets.cases import FileSample, LabeledSample, Sample
from blurseg.benchmarks.report.thumbnails import THUMBNAIL_SIDE, encode_mask_thumbnail
from blurseg.benchmarks.schema import Row, create_row
from blurseg.benchmarks.stability import encode_perturbed_photos
from blurseg.benchmarks.worker import ClusterWorker, LocalWorker, MethodError, Prediction
from blurseg.imaging.arrays import Mask, get_shape, limit_shape, resize, resize_nearest
from blurseg.io.images import read_image
from blurseg.segmentation.moving_object import MovingObject
from blurseg.segmentation.scene import Scene


def evaluate_segmentation(contender: Contender, worker: LocalWorker | ClusterWorker, sample: Sample) -> list[Row]:
    """The one row of `contender`, which `worker` runs. A method that fails on `sample` gets the worst scores."""
    row = create_row(contender.name)
    try:
        if isinstance(sample, FileSample):
            prediction = worker.predict(sample.path.read_bytes())
            row.update(metrics.score_verdict(prediction.scene, sample.has_motion))
        else:
            prediction = worker.predict(sample.image, with_blur_mask=sample.blur_mask is not None)
            row.update(_score_labeled_sample(prediction, sample))
        if contender.measure_stability:
            for metric, photo in encode_perturbed_photos(sample):
                row[metric] = float(worker.predict(photo).scene != prediction.scene)
    except MethodError as error:
        if isinstance(sample, FileSample):
            read_image(sample.path)  # an undecodable file is an input error, not a failure of the method
        row.update(_score_failure(sample))
        if contender.measure_stability:
            row["mirror_changed"] = row["jpeg_changed"] = 1.0
        row["error"] = str(error)
    else:
        row["scene"], row["seconds"], row["memory_mb"] = prediction.scene, prediction.seconds, prediction.memory_mb
        row["thumbnail"] = encode_mask_thumbnail(prediction.mask)
    return [row]


def _score_labeled_sample(prediction: Prediction, sample: LabeledSample) -> Row:
    scores = metrics.score_mask(prediction.mask, sample.mask)
    if sample.mask is not None:
        shape = limit_shape(get_shape(sample.mask), THUMBNAIL_SIDE)
        probability = resize(prediction.probability.astype(np.float32), shape)
        scores["curve"] = metrics.compute_precision_recall_curve(probability, resize_nearest(sample.mask, shape))
    scores.update(_score_objects(prediction.mask, prediction.objects, sample))
    if sample.blur_mask is not None and prediction.blur_mask is not None:
        scores.update(metrics.score_blur_mask(prediction.blur_mask, sample.blur_mask, sample.mask is not None))
    if sample.kernel is not None:
        scores["kernel_ncc"] = metrics.compute_kernel_ncc(prediction.kernel, sample.kernel)
    return scores


def _score_objects(mask: Mask, objects: Sequence[MovingObject], sample: LabeledSample) -> Row:
    if sample.mask is None or sample.object_displacement is None:
        return {}
    return metrics.score_objects(mask, objects, sample.mask, complex(sample.object_displacement))


def _score_failure(sample: Sample) -> Row:
    """The worst scores: no detection in a photo with motion, and a full-frame false alarm in a static one."""
    if isinstance(sample, FileSample):
        return metrics.score_verdict(Scene.SHARP if sample.has_motion else Scene.MOVING_OBJECT, sample.has_motion)
    if sample.mask is None:
        scores = metrics.score_mask(np.ones(1, bool), None)
    else:
        scores = metrics.score_mask(np.zeros_like(sample.mask), sample.mask)
        scores["curve"] = [[0.0, 0.0] for _ in metrics.CURVE_THRESHOLDS]
        scores.update(_score_objects(np.zeros_like(sample.mask), (), sample))
    if sample.blur_mask is not None:
        empty_mask = np.zeros_like(sample.blur_mask)
        scores.update(metrics.score_blur_mask(empty_mask, sample.blur_mask, sample.mask is not None))
    if sample.kernel is not None:
        scores["kernel_ncc"] = 0.0
    return scores
