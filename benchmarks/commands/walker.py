"""Measure the multigrid solver of the random walker."""

import argparse
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from skimage import segmentation

import napari_graphseg as gs
from benchmarks.datasets import generate_cells, pad_by_reflection, read_cases
from benchmarks.timing import measure_peak_memory, run_in_subprocess, time_call

_SCALING_SIDES = (256, 512, 1024, 2048, 4096)
# The shape and the label count of each memory measurement.
_MEMORY_INPUTS = [((200, 200, 200), 2), ((2048, 2048), 2), ((2048, 2048), 20), ((2048, 2048), 500)]
# scikit-image's multigrid and direct modes are timed only below these limits.
_MULTIGRID_LABEL_LIMIT = 10
_DIRECT_PIXEL_LIMIT = 1_000_000


def configure_parser(parser: argparse.ArgumentParser) -> None:
    modes = parser.add_subparsers(dest="mode", required=True)
    peer = modes.add_parser("peer", help="time beside scikit-image, on real images")
    peer.add_argument("cases", type=Path, metavar="CASES")
    modes.add_parser("scaling", help="time per pixel from 256² to 4096²")
    modes.add_parser("memory", help="bytes per pixel, for 2 to 500 labels")


def run_benchmark(arguments: argparse.Namespace) -> None:
    match arguments.mode:
        case "peer":
            warnings.simplefilter("ignore")
            for image, seeds, channel_axis in read_peer_inputs(arguments.cases):
                report_peer_speed(image, seeds, channel_axis)
        case "scaling":
            for side in _SCALING_SIDES:
                report_time_per_pixel(side)
        case "memory":
            for shape, label_count in _MEMORY_INPUTS:
                bytes_per_pixel = run_in_subprocess(measure_bytes_per_pixel, shape, label_count)
                print(f"{shape}, {label_count} labels: {bytes_per_pixel:.0f} bytes per pixel")


def read_peer_inputs(directory: Path) -> Iterator[tuple[np.ndarray, np.ndarray, int | None]]:
    """Yield the image, the seeds and the channel axis for the first case of four suites."""
    photo = next(read_cases(directory, "photos"))
    yield photo.image, photo.seeds, -1
    tissue = next(read_cases(directory, "tissue-2d"))
    tissue = pad_by_reflection(tissue, 2048)
    yield tissue.image, tissue.seeds, None
    nuclei = next(read_cases(directory, "nuclei-3d"))
    yield nuclei.image, np.minimum(nuclei.seeds, 2), None
    cells = next(read_cases(directory, "cells-em-2d"))
    yield cells.image, np.searchsorted(np.unique(cells.seeds), cells.seeds), None


def report_peer_speed(image: np.ndarray, seeds: np.ndarray, channel_axis: int | None) -> None:
    image = (image - float(image.min())) / np.ptp(image)
    seeds = seeds.astype(np.int32)
    seconds, labels = time_call(
        partial(gs.random_walker, image, seeds, channel_axis=channel_axis), 4
    )
    run_peer = partial(segmentation.random_walker, image, seeds, channel_axis=channel_axis)
    seconds_by_mode = {}
    if seeds.max() < _MULTIGRID_LABEL_LIMIT:
        seconds_by_mode["cg_mg"], _ = time_call(partial(run_peer, mode="cg_mg"))
    if seeds.ndim == 2 and seeds.size < _DIRECT_PIXEL_LIMIT:
        seconds_by_mode["bf"], expected = time_call(partial(run_peer, mode="bf"))
    else:
        expected = run_peer(mode="cg_mg", tol=1e-6)
    mode, peer_seconds = min(seconds_by_mode.items(), key=lambda item: item[1])
    print(
        f"{image.shape}, {seeds.max()} labels: {seconds:.3f} s, {mode} {peer_seconds:.2f} s, "
        f"{peer_seconds / seconds:.0f}x, "
        f"{(labels != expected).mean():.3%} differ from the converged solution"
    )


def report_time_per_pixel(side: int) -> None:
    case = generate_cells((side, side), 2)
    seconds, _ = time_call(partial(gs.segment, case.image, case.seeds, "random-walker"), 3)
    print(f"{side}²: {seconds:.3f} s, {1e9 * seconds / side**2:.0f} ns per pixel")


def measure_bytes_per_pixel(shape: tuple[int, ...], label_count: int) -> float:
    gs.warm_up("random-walker")
    case = generate_cells(shape, label_count)
    peak_bytes, _ = measure_peak_memory(
        partial(gs.segment, case.image, case.seeds, "random-walker")
    )
    return peak_bytes / case.seeds.size
