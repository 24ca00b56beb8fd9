"""Runs a contender in another process, which isolates its memory use and turns its crash into one failed photo."""

import uuid
from concurrent.futures import Executor
from contextlib import suppress
from typing import NamedTuple

from loky import BrokenProcessPool, ProcessPoolExecutor

from blurseg.benchmarks.contenders import Contender
from blurseg.benchmarks.schema import format_exception
from blurseg.benchmarks.timing import sample_memory, time_warm_call
from blurseg.imaging.arrays import FloatArray, Mask, RGBImage
from blurseg.segmentation.moving_object import MovingObject
from blurseg.segmentation.segmenter import Segmenter
from blurseg.utils.concurrency import get_thread_cached

type Photo = RGBImage | bytes
"""Decoded pixels, or the contents of an image file, including its EXIF data."""

BLURRED_PROBABILITY_THRESHOLD = 0.5
_CRASH_MESSAGE = "RuntimeError: the method's process died"


class Prediction(NamedTuple):
    """The parts of a `Segmentation` that are scored.

    Attributes:
        mask: (H, W) moving pixels.
        probability: The motion probability in [0, 1], on the method's own grid.
        blur_mask: (H, W) blurred pixels, if they were requested.
        kernel: The median blur kernel.
        memory_mb: The peak resident set size of the process; None on a cluster.
    """

    mask: Mask
    objects: tuple[MovingObject, ...]
    probability: FloatArray
    blur_mask: Mask | None
    kernel: FloatArray
    scene: str
    seconds: float
    memory_mb: float | None


class MethodError(Exception):
    """The contender raised or crashed on a photo. The message is the row's `error`."""


class LocalWorker:
    """One child process, started on the first photo and restarted after a crash."""

    def __init__(self, contender: Contender) -> None:
        self._contender = contender
        self._executor: ProcessPoolExecutor | None = None

    def predict(self, photo: Photo, with_blur_mask: bool = False) -> Prediction:
        self._executor = self._executor or ProcessPoolExecutor(1)
        try:
            return self._executor.submit(_predict, self._contender, "local", photo, with_blur_mask).result()
        except BrokenProcessPool as error:
            self.close()
            raise MethodError(_CRASH_MESSAGE) from error

    def close(self) -> None:
        if self._executor:
            self._executor.shutdown(kill_workers=True)
        self._executor = None


class ClusterWorker:
    """The threads of a Dask cluster, each of which loads the contender once. Their memory is shared, so not reported.

    Errors of the cluster itself, such as a lost scheduler, are not `MethodError`s, and so end the run.
    """

    def __init__(self, contender: Contender, executor: Executor) -> None:
        self._contender, self._executor, self._run_id = contender, executor, uuid.uuid4().hex

    def predict(self, photo: Photo, with_blur_mask: bool = False) -> Prediction:
        from distributed import KilledWorker  # an optional dependency

        try:
            prediction = self._executor.submit(_predict, self._contender, self._run_id, photo, with_blur_mask).result()
        except KilledWorker as error:
            raise MethodError(_CRASH_MESSAGE) from error
        return prediction._replace(memory_mb=None)

    def close(self) -> None:
        """Do nothing: the caller owns the cluster."""


def _predict(contender: Contender, run_id: str, photo: Photo, with_blur_mask: bool) -> Prediction:
    try:
        segmenter = get_thread_cached(run_id, lambda: _create_warm_segmenter(contender, photo))
        with sample_memory() as resident_sizes:
            segmentation, seconds = time_warm_call(lambda: segmenter.segment(photo))
        return Prediction(
            mask=segmentation.mask,
            objects=segmentation.objects,
            probability=segmentation.maps["probability"],
            blur_mask=segmentation.blur > BLURRED_PROBABILITY_THRESHOLD if with_blur_mask else None,
            kernel=segmentation.kernels.median_kernel(),
            scene=segmentation.scene.value,
            seconds=seconds,
            memory_mb=max(resident_sizes) / 1e6,
        )
    except Exception as error:  # any exception of a method is a failed photo, and the run continues
        raise MethodError(format_exception(error)) from error


def _create_warm_segmenter(contender: Contender, photo: Photo) -> Segmenter:
    segmenter = contender.create_segmenter()
    with suppress(Exception):  # the timed call raises it again
        segmenter.segment(photo)
    return segmenter
