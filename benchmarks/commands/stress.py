"""Drive a viewer through random actions, and check for errors, leaks and lost seeds.

The actions cover the segmentation widget and the table, on stacks and time-lapses. The run fails
on an exception, a timeout, a lost stroke or object, or a preview that differs from a new solve.
It needs a display, or xvfb-run.
"""

import argparse
import ctypes
import gc
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

import psutil
from napari import Viewer
from qtpy.QtWidgets import QApplication

from benchmarks.stress.driver import StressDriver
from benchmarks.stress.state import StressState, process_deferred_deletions
from benchmarks.viewer import redirect_autosaves
from napari_graphseg.methods import METHODS

_REPORT_COUNT = 10


class _Mallinfo(ctypes.Structure):
    """glibc's ``struct mallinfo2``."""

    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in (
            *("arena", "ordblks", "smblks", "hblks", "hblkhd"),
            *("usmblks", "fsmblks", "uordblks", "fordblks", "keepcost"),
        )
    )


def get_allocated_bytes() -> int:
    """Return the heap size in use. Unlike resident memory, it excludes freed blocks."""
    mallinfo = ctypes.CDLL("libc.so.6").mallinfo2
    mallinfo.restype = _Mallinfo
    statistics = mallinfo()
    return statistics.hblkhd + statistics.uordblks


def describe_resource_usage(viewer: Viewer) -> str:
    gc.collect()
    process_deferred_deletions()
    return (
        f"{psutil.Process().memory_info().rss / 1e6:4.0f} MB resident, "
        f"{get_allocated_bytes() / 1e6:4.0f} MB allocated, {len(gc.get_objects()):,} objects, "
        f"{len(QApplication.allWidgets())} Qt widgets, {threading.active_count()} threads, "
        f"{len(viewer.layers)} layers"
    )


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("step_count", type=int, nargs="?", default=2000)
    parser.add_argument("random_seed", type=int, nargs="?", default=0)


@redirect_autosaves()
def run_benchmark(arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as directory:
        state = StressState(Viewer(), Path(directory), arguments.random_seed, list(METHODS))
        report_steps(state, arguments.step_count)
        state.dock.destroyOnClose()
        state.viewer.close()


def report_steps(state: StressState, step_count: int) -> None:
    exceptions = []

    def record_exception(*exception_info: Any) -> None:
        exceptions.append(exception_info)
        sys.__excepthook__(*exception_info)

    sys.excepthook = record_exception
    driver = StressDriver(state)
    start_time = time.monotonic()
    for _ in range(_REPORT_COUNT):
        driver.run_steps(step_count // _REPORT_COUNT)
        usage = describe_resource_usage(state.viewer)
        seconds = time.monotonic() - start_time
        print(f"{driver.action_counts.total():5} steps, {seconds:4.0f} s: {usage}", flush=True)
        assert not exceptions, "An exception reached the event loop."
    print(", ".join(f"{count} {name}" for name, count in driver.action_counts.most_common()))
    print(f"{state.comparison_count} previews were compared with a new solve.")
