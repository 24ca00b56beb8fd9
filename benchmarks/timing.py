"""Measures the wall-clock time and the memory of a call."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil

MEMORY_SAMPLING_INTERVAL_SECONDS = 0.01


def time_warm_call[T](function: Callable[[], T]) -> tuple[T, float]:
    """The result of `function()` and its duration in seconds, excluding lazy imports.

    A call that imported a module is timed again. A warm-up on the first photo is not sufficient: `d3m` imports
    pymatting, which compiles for up to two minutes, only on the first photo whose mask is not empty.
    """
    module_count = len(sys.modules)
    result, seconds = _time_call(function)
    return (result, seconds) if len(sys.modules) == module_count else _time_call(function)


def _time_call[T](function: Callable[[], T]) -> tuple[T, float]:
    start_time = time.perf_counter()
    result = function()
    return result, time.perf_counter() - start_time


@contextmanager
def sample_memory() -> Iterator[list[int]]:
    """Yield a list to which a thread appends this process's resident set size in bytes, until the block exits."""
    process, stop_event = psutil.Process(), threading.Event()
    resident_sizes = [process.memory_info().rss]

    def append_samples() -> None:
        while not stop_event.wait(MEMORY_SAMPLING_INTERVAL_SECONDS):
            resident_sizes.append(process.memory_info().rss)

    threading.Thread(target=append_samples, daemon=True).start()
    try:
        yield resident_sizes
    finally:
        stop_event.set()
