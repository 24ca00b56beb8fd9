"""The executors that run a batch's jobs in this process."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

import cv2
from threadpoolctl import threadpool_limits

from blurseg.utils.concurrency import get_thread_count

MAX_DEFAULT_WORKERS = 4
"""Each worker holds a photo in memory, and beyond a few they mostly wait for the GIL."""


class Pool(NamedTuple):
    """An executor, how many calls may be pending on it, and how many jobs one call may carry."""

    executor: Executor
    max_pending: int
    max_jobs_per_call: int = 1


class _InlineExecutor(Executor):
    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future = Future[Any]()
        future.set_result(function(*args, **kwargs))
        return future


INLINE_POOL = Pool(_InlineExecutor(), max_pending=1)
"""Runs each call in the calling thread, for jobs that are parallel internally."""


@contextmanager
def open_local_pool(worker_count: int | None, job_count: int) -> Iterator[Pool]:
    """A pool of at most `job_count` threads, among which the cores are divided.

    While one thread decodes or writes, another runs the network. That is faster than using all cores for each photo.
    """
    core_count = get_thread_count()
    worker_count = max(1, min(worker_count or min(core_count, MAX_DEFAULT_WORKERS), job_count))
    cv2.setNumThreads(max(1, core_count // worker_count))
    try:
        with threadpool_limits(1), ThreadPoolExecutor(worker_count) as executor:
            yield Pool(executor, max_pending=2 * worker_count)
    finally:
        cv2.setNumThreads(core_count)
