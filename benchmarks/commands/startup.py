"""Time the first result of the library and of the widget, with and without kernel compilation.

Each is run in two new processes that share an initially empty numba cache. The widget needs a
display, or xvfb-run.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from unittest import mock

import numpy as np
from napari import Viewer
from qtpy.QtWidgets import QApplication
from skimage import data

from benchmarks.timing import run_in_subprocess, time_call
from benchmarks.viewer import open_widget, redirect_autosaves, wait_until_idle


def configure_parser(parser: argparse.ArgumentParser) -> None:
    interfaces = ["library", "widget"]
    parser.add_argument("--only", nargs="+", choices=interfaces, default=interfaces)


@redirect_autosaves()
def run_benchmark(arguments: argparse.Namespace) -> None:
    for interface in arguments.only:
        with (
            tempfile.TemporaryDirectory() as cache_directory,
            mock.patch.dict(os.environ, NUMBA_CACHE_DIR=cache_directory),
        ):
            for cache_state in ("empty cache", "filled cache"):
                summary = (
                    time_library() if interface == "library" else run_in_subprocess(time_widget)
                )
                print(f"{interface}, {cache_state}: {summary}", flush=True)


def time_library() -> str:
    """Time a new interpreter that runs the default method on a small image."""
    command = [sys.executable, "-c", "import napari_graphseg as gs; gs.warm_up()"]
    seconds, _ = time_call(lambda: subprocess.run(command, check=True))
    return f"result in {seconds:.1f} s"


def time_widget() -> str:
    """Time opening the widget in a running viewer that has an image and seeds."""
    image = data.coins()
    viewer = Viewer()
    viewer.add_image(image)
    seeds = viewer.add_labels(np.zeros_like(image))
    seeds.paint((8, 10), 1)
    seeds.paint((54, 44), 2)
    QApplication.processEvents()
    start_time = time.perf_counter()
    dock, widget = open_widget(viewer)
    dock.repaint()
    open_seconds = time.perf_counter() - start_time
    wait_until_idle(widget)
    result_seconds = time.perf_counter() - start_time
    dock.destroyOnClose()
    viewer.close()
    return f"shown in {open_seconds:.2f} s, result in {result_seconds:.2f} s"
