"""A Dask cluster as an alternative to the local thread pool."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import contextmanager
from typing import Any

import cv2

from blurseg import __version__
from blurseg.batch.pools import Pool
from blurseg.errors import BlursegError
from blurseg.utils.optional_dependencies import require_extra

MAX_JOBS_PER_CALL = 6
"""Scheduling one call costs a fifth as much as segmenting a small photo does."""
CONNECT_TIMEOUT_SECONDS = 5
"""For the scheduler. Its first worker gets twice as long."""
PENDING_CALLS_PER_THREAD = 3
CONNECTION_POLL_SECONDS = 0.5


@contextmanager
def open_cluster_pool(address: str) -> Iterator[Pool]:
    """A pool of the workers of the scheduler at `address`."""
    require_extra("cluster", ["distributed"], "--scheduler")
    from distributed import Client

    # The client and its event loop log tracebacks when the scheduler is lost. Each logger has a level of its own.
    for logger_name in ("distributed", "distributed.client", "tornado.application"):
        logging.getLogger(logger_name).setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise BlursegError(f"cannot reach a Dask scheduler at {address}; start one with `dask scheduler`") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=2 * CONNECT_TIMEOUT_SECONDS)
        except TimeoutError as error:
            raise BlursegError(f"the scheduler has no workers; start one with `dask worker {address}`") from error
        for worker, version in client.run(_get_version, on_error="return").items():
            if version != __version__:
                raise BlursegError(f"the worker at {worker} needs blurseg {__version__} installed, as here")
        try:
            yield Pool(
                _ClusterExecutor(client),
                PENDING_CALLS_PER_THREAD * sum(client.nthreads().values()),
                MAX_JOBS_PER_CALL,
            )
        except Exception as error:
            if client.status == "running" and not isinstance(error, CancelledError):
                raise
            raise BlursegError(
                f"lost the scheduler at {address}; finished outputs are kept, so the run can resume"
            ) from error


class _ClusterExecutor(Executor):
    """Dask's executor, with each call limited to one core, and cancelled when the client loses the scheduler.

    Dask itself never resolves a future whose result was in transfer at that moment.
    """

    def __init__(self, client: Any) -> None:
        self._client, self._executor = client, client.get_executor(pure=False)
        self._pending: set[Future[Any]] = set()
        threading.Thread(target=self._cancel_on_disconnect, daemon=True).start()

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future = self._executor.submit(_call_on_one_core, function, *args, **kwargs)
        self._pending.add(future)
        future.add_done_callback(self._pending.discard)
        return future

    def _cancel_on_disconnect(self) -> None:
        while self._client.status != "closed" or self._pending:
            time.sleep(CONNECTION_POLL_SECONDS)
            if self._client.status != "running":
                for future in self._pending.copy():
                    future.cancel()


def _call_on_one_core(function: Callable[..., Any], *args: Any) -> Any:
    cv2.setNumThreads(1)
    return function(*args)


def _get_version() -> str:
    return __version__
