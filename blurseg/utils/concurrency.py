"""Threads. The whole library uses OpenCV's thread count, which respects container limits and is configurable."""

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import cv2

_thread_cache = threading.local()


def get_thread_count() -> int:
    return max(1, cv2.getNumThreads())


def get_thread_cached[T](key: Hashable, factory: Callable[[], T]) -> T:
    """The calling thread's own result of `factory()`, since a plug-in's model need not be thread-safe.

    Each thread caches one value, which is replaced when `key` changes, so a long-lived worker holds one model.
    """
    if not hasattr(_thread_cache, "key") or _thread_cache.key != key:
        _thread_cache.value, _thread_cache.key = factory(), key
    return _thread_cache.value


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map` on `get_thread_count()` threads, with a bounded number of results pending."""
    thread_count = get_thread_count()
    with ThreadPoolExecutor(thread_count) as executor:
        yield from executor.map(function, items, buffersize=2 * thread_count)
