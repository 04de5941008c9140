"""The shared thread pool. Kernels are serial and release the GIL; the pool runs them in parallel.

numba's ``parallel=True`` is not used: it aborts the process when two threads enter it at once.
"""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from math import prod
from typing import TypeVar

import numba
import numpy as np

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_DEFAULT_RANGE_SIZE = 1 << 18  # elements; large enough to amortize the cost of scheduling
_MAX_RANGE_COUNT = 64
_SLAB_SIZE = 1 << 16  # elements; NumPy's temporary arrays of this size stay in the CPU cache
_thread_state = threading.local()


def get_thread_count() -> int:
    """Return the number of usable cores, or ``NUMBA_NUM_THREADS`` if it is set."""
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]  # set at run time


@cache
def _get_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(get_thread_count(), "graphseg")


if hasattr(os, "register_at_fork"):  # a forked child inherits the pool without its threads
    os.register_at_fork(after_in_child=_get_pool.cache_clear)


def parallel_map(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """Call `function` on every item in parallel, and return the results in input order.

    The calling thread also processes items. Nested calls run serially, so they cannot deadlock.

    Examples
    --------
    >>> parallel_map(abs, [-1, 2, -3])
    [1, 2, 3]
    """
    arguments = list(items)
    worker_count = min(get_thread_count(), len(arguments)) - 1
    if worker_count < 1 or getattr(_thread_state, "is_mapping", False):
        return [function(argument) for argument in arguments]
    pending = list(enumerate(arguments))[::-1]
    results: dict[int, _Result] = {}

    def process_pending_items() -> None:
        _thread_state.is_mapping = True
        try:
            while True:
                try:
                    index, argument = pending.pop()
                except IndexError:
                    return
                results[index] = function(argument)
        finally:
            pending.clear()  # after an exception, this stops the other threads
            _thread_state.is_mapping = False

    futures = [_get_pool().submit(process_pending_items) for _ in range(worker_count)]
    try:
        process_pending_items()
    finally:
        started_futures = [future for future in futures if not future.cancel()]
        wait(started_futures)
    for future in started_futures:
        future.result()
    return [results[index] for index in range(len(arguments))]


def parallel_map_ranges(
    function: Callable[[int, int], _Result], size: int, range_size: int = _DEFAULT_RANGE_SIZE
) -> list[_Result]:
    """Call ``function(start, stop)`` on ranges of about `range_size` that partition `size`.

    The ranges do not depend on the thread count, so neither do floating-point sums over them.

    Examples
    --------
    >>> parallel_map_ranges(range, 10, range_size=5)
    [range(0, 5), range(5, 10)]
    """
    range_count = min(max(round(size / range_size), 1), _MAX_RANGE_COUNT)

    def process_range(index: int) -> _Result:
        return function(size * index // range_count, size * (index + 1) // range_count)

    return parallel_map(process_range, range(range_count))


def split_slabs(shape: tuple[int, ...], multiple: int = 1) -> list[slice]:
    """Partition the first axis into cache-sized slabs, whose thickness is a `multiple`.

    Examples
    --------
    >>> split_slabs((200, 512), multiple=50)
    [slice(0, 100, None), slice(100, 200, None)]
    """
    thickness = max(_SLAB_SIZE // (multiple * prod(shape[1:])), 1) * multiple
    return [slice(start, start + thickness) for start in range(0, shape[0], thickness)]


def parallel_take(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Compute ``values[indices]`` for valid 1D `indices`, without a full copy of them as intp."""
    output = np.empty(len(indices), values.dtype)
    parallel_map(
        lambda slab: values.take(indices[slab], out=output[slab], mode="clip"),
        split_slabs(indices.shape),
    )
    return output
