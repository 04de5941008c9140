"""Measurement of the features through the library and the command line, and of their peers."""

import multiprocessing
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import tifffile

from benchmarks.datasets import Case
from benchmarks.features.definitions import (
    FEATURES,
    TIMEOUT_SECONDS,
    CaseFunction,
    Measurement,
    create_hole,
    create_palette,
)
from benchmarks.features.inputs import generate_warm_up_case, is_rgb
from benchmarks.peers import render_seeds
from benchmarks.timing import measure_peak_memory, time_call

_REPEAT_BELOW_SECONDS = 0.7  # a faster call is repeated, and its minimum time is reported
_REPEAT_COUNT = 3
_TIMED_OUT = Measurement(TIMEOUT_SECONDS, is_lower_bound=True)


def measure_library(names: list[str], case: Case) -> dict[str, Measurement]:
    """Measure the library call of each feature."""
    return {name: _measure_in_fork(FEATURES[name].run, case) for name in names}


def measure_peers(names: list[str], case: Case) -> dict[str, Measurement]:
    """Return the measurement of each feature's fastest peer. Each peer is run once."""
    peers = {peer: function for name in names for peer, function in FEATURES[name].peers.items()}
    measurements = {peer: _measure_in_fork(function, case) for peer, function in peers.items()}
    fastest_measurements = {}
    for name in names:
        supported_peers = [peer for peer in FEATURES[name].peers if measurements[peer]]
        fastest_peer = min(supported_peers, key=lambda peer: measurements[peer].seconds)
        fastest_measurements[name] = replace(measurements[fastest_peer], peer_name=fastest_peer)
    return fastest_measurements


def measure_commands(names: list[str], case: Case) -> dict[str, Measurement]:
    """Time each command's whole process: starting Python, reading, solving and writing."""
    measurements = {}
    with tempfile.TemporaryDirectory() as directory:
        write_input_files(case, Path(directory))
        for name in names:
            arguments = [*FEATURES[name].command_line.split(), "-o", f"{name}-output.tif", "-q"]
            command = [sys.executable, "-m", "napari_graphseg.cli", *arguments]
            try:
                seconds, _ = time_call(
                    partial(
                        subprocess.run, command, cwd=directory, check=True, timeout=TIMEOUT_SECONDS
                    )
                )
                measurements[name] = Measurement(seconds)
            except subprocess.TimeoutExpired:
                measurements[name] = _TIMED_OUT
    return measurements


def write_input_files(case: Case, directory: Path) -> None:
    """Write the files that `Feature.command_line` names."""
    spatial_axes = "ZYX"[-case.seeds.ndim :]
    arrays = {
        "image": (case.image, spatial_axes),
        "seeds": (case.seeds, spatial_axes),
        "hole": (np.uint8(create_hole(case)), spatial_axes),
    }
    if is_rgb(case):
        arrays["image"] = (case.image, f"{spatial_axes}S")
    elif case.channel_axis:
        arrays["image"] = (np.moveaxis(case.image, -1, 0), f"C{spatial_axes}")
    for name, (array, axes) in arrays.items():
        tifffile.imwrite(directory / f"{name}.tif", array, ome=True, metadata={"axes": axes})
    if case.image.ndim == 2:
        rgba = np.dstack([render_seeds(case.seeds, create_palette(case)), case.seeds > 0])
        iio.imwrite(directory / "strokes.png", np.uint8(255 * rgba), compress_level=1)


def _measure_in_fork(function: CaseFunction, case: Case) -> Measurement | None:
    """Warm up `function`, and measure it in a forked process that is killed at the timeout."""
    function(generate_warm_up_case(case))
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=lambda: sender.send(_measure_call(function, case)))
    process.start()
    sender.close()
    measurement = receiver.recv() if receiver.poll(TIMEOUT_SECONDS) else _TIMED_OUT
    process.kill()
    process.join()
    return measurement


def _measure_call(function: CaseFunction, case: Case) -> Measurement | None:
    """Return the time and peak memory of `function`, or None if it does not support `case`."""
    call = partial(function, case)
    start_time = time.perf_counter()
    try:
        peak_bytes, (seconds, result) = measure_peak_memory(partial(time_call, call))
    except (MemoryError, RuntimeError):
        return Measurement(time.perf_counter() - start_time, is_lower_bound=True)
    if result is None:
        return None
    if seconds < _REPEAT_BELOW_SECONDS:
        seconds = min(seconds, time_call(call, _REPEAT_COUNT)[0])
    return Measurement(seconds, peak_bytes)
