"""Measurement of elapsed time and peak memory."""

import ctypes
import multiprocessing
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np

ResultT = TypeVar("ResultT")

_RESET_PEAK_RSS = "5"  # see clear_refs in proc(5)


def time_call(function: Callable[[], ResultT], repeat_count: int = 1) -> tuple[float, ResultT]:
    """Return the minimum time of `repeat_count` calls in seconds, and the last call's result."""
    durations = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        result = function()
        durations.append(time.perf_counter() - start_time)
    return min(durations), result


def time_alternately(functions: Sequence[Callable[[], object]], repeat_count: int) -> list[float]:
    """Return each function's minimum time. They alternate, so a drift in speed affects all."""
    rounds = [[time_call(function)[0] for function in functions] for _ in range(repeat_count)]
    return np.min(rounds, axis=0).tolist()


def read_clocks() -> np.ndarray:
    """Return the wall-clock time and the CPU time of all threads, in seconds."""
    return np.array([time.perf_counter(), time.process_time()])


def measure_peak_memory(function: Callable[[], ResultT]) -> tuple[int, ResultT]:
    """Return the peak increase of resident memory during a call, in bytes, and the call's result.

    This requires Linux and glibc.
    """
    # Release freed heap pages. Otherwise their reuse would not count as an increase.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text(_RESET_PEAK_RSS)
    initial_bytes = _read_memory_status("VmRSS:")
    result = function()
    return _read_memory_status("VmHWM:") - initial_bytes, result


def run_in_subprocess(function: Callable[..., ResultT], *arguments: object) -> ResultT:
    """Call `function` in a new interpreter, whose memory earlier measurements do not affect."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(function, *arguments).result()


def _read_memory_status(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    kibibytes = int(status.split(field)[1].split()[0])
    return 1024 * kibibytes
