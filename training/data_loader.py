"""Prefetches training batches on several cores, optionally using each example in more than one step."""

import shutil
import threading
from collections.abc import Generator, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from blurseg.training.dataset import Dataset
from blurseg.training.tasks import TASKS, Batch

REUSE_INTERVAL_STEPS = 400
"""Steps between two uses of an example: enough that the first use no longer lowers its loss."""
READER_THREAD_COUNT = 3

_worker_state = threading.local()


@dataclass(frozen=True, kw_only=True)
class DataLoader:
    """The batches of a run. Each depends only on its step, whatever the `worker_count`.

    A batch consists of `reuse_count` shards, of which one is new. Shards are buffered as files in `directory`, since
    pipes are too slow to feed a GPU.
    """

    network: str
    dataset: Dataset
    batch_size: int
    directory: Path
    reuse_count: int = 1
    worker_count: int = 0

    def iterate_batches(self, first_step: int) -> Generator[Batch]:
        """Yield the batches from `first_step` on. Closing the generator removes the directory."""
        self.directory.mkdir(exist_ok=True)
        producers = self._create_producers()
        try:
            with ThreadPoolExecutor(READER_THREAD_COUNT) as readers:
                steps = self._iterate_ready_steps(producers, first_step)
                batches = readers.map(self._read_batch, steps, buffersize=READER_THREAD_COUNT)
                for step, batch in enumerate(batches, first_step):
                    # Batches arrive in order, so no reader of an earlier step can still need this step's first shard.
                    for name in ("images", *TASKS[self.network].losses):
                        self._get_path(step, name).unlink()
                    yield batch
        finally:
            producers.shutdown(cancel_futures=True)
            shutil.rmtree(self.directory)

    def _create_producers(self) -> Executor:
        if self.worker_count:
            return ProcessPoolExecutor(self.worker_count, get_context("spawn"), _initialize_worker, (self,))
        return ThreadPoolExecutor(1, initializer=_initialize_worker, initargs=(self,))

    def _get_shard_indices(self, step: int) -> range:
        return range(step, step + self.reuse_count * REUSE_INTERVAL_STEPS, REUSE_INTERVAL_STEPS)

    def _iterate_ready_steps(self, producers: Executor, first_step: int) -> Iterator[int]:
        """Yield each step once its shards are written."""
        futures: dict[int, Future[None]] = {}
        if self.worker_count and self.reuse_count > 1:  # a deep queue uses the time that a GPU takes to compile
            prefetch_steps = 2 * REUSE_INTERVAL_STEPS
        else:
            prefetch_steps = 4 * self.worker_count + 2
        for submitted_step in count(first_step):
            for shard_index in self._get_shard_indices(submitted_step):
                if shard_index not in futures:
                    futures[shard_index] = producers.submit(_write_shard, shard_index)
            if (step := submitted_step - prefetch_steps) >= first_step:
                for shard_index in self._get_shard_indices(step):
                    futures[shard_index].result()
                del futures[step]
                yield step

    def _read_batch(self, step: int) -> Batch:
        task, shards = TASKS[self.network], []
        for position, shard_index in enumerate(self._get_shard_indices(step)):
            arrays = {name: np.load(self._get_path(shard_index, name), "r") for name in ("images", *task.losses)}
            shard = arrays.pop("images"), arrays
            shards.append(task.augment_reused(*shard) if position % 2 else shard)
        images = np.concatenate([images for images, _ in shards])
        targets = {name: np.concatenate([targets[name] for _, targets in shards]) for name in task.losses}
        return images, targets

    def _get_path(self, shard_index: int, name: str) -> Path:
        return self.directory / f"{shard_index}.{name}.npy"


def _initialize_worker(loader: DataLoader) -> None:
    _worker_state.loader = loader
    if loader.worker_count:  # each process uses one core
        cv2.setNumThreads(1)
        threadpool_limits(1)


def _write_shard(shard_index: int) -> None:
    loader: DataLoader = _worker_state.loader
    size = loader.batch_size // loader.reuse_count
    indices = range(shard_index * size, (shard_index + 1) * size)
    images, targets = loader.dataset.build_batch(loader.network, indices)
    for name, array in {"images": images, **targets}.items():
        np.save(loader._get_path(shard_index, name), array)
