"""Time each export beside its peers, and compare the volume of each mesh with its voxels'.

The peers need ``pip install rasterio vtk zmesh``.
"""

import argparse
import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import trimesh

import napari_graphseg as gs
from benchmarks.datasets import read_cases
from benchmarks.export_peers import PEERS_BY_SUFFIX, Exporter
from benchmarks.timing import time_call
from napari_graphseg.core.progress import ignore_progress
from napari_graphseg.export.surfaces import iter_surfaces

_SUFFIXES_BY_NDIM = {2: (".zip", ".geojson"), 3: (".stl", ".ply", ".obj", ".seg.nrrd")}
_CELL_SIDE_BY_NDIM = {2: 24, 3: 10}
_CHECKED_OBJECT_COUNT = 200
_MAX_RUN_COUNT = 10
_MAX_SECONDS_PER_WRITER = 3  # a slower writer is not repeated
_SUITES = ("cells-em-2d", "neurons-3d")


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--count", type=int, default=10_000, help="the number of objects")
    parser.add_argument("--cases", type=Path, help="also export the truth of two real images")
    parser.add_argument("--only", nargs="+", default=list(PEERS_BY_SUFFIX), metavar="SUFFIX")


def run_benchmark(arguments: argparse.Namespace) -> None:
    for name, labels in _iter_inputs(arguments.count, arguments.cases):
        for suffix in _SUFFIXES_BY_NDIM[labels.ndim]:
            if suffix not in arguments.only:
                continue
            _report_export(name, suffix, labels)
    print(f"largest volume error: {_compute_max_volume_error():.2%}")


def _iter_inputs(count: int, directory: Path | None) -> Iterator[tuple[str, np.ndarray]]:
    for ndim in _SUFFIXES_BY_NDIM:
        yield "generated", _generate_ellipsoids(count, ndim)
    for suite in _SUITES if directory else ():
        yield suite, next(read_cases(directory, suite)).truth.astype(np.uint32)


def _report_export(name: str, suffix: str, labels: np.ndarray) -> None:
    """Print minimum times of alternating runs, so that a drift in speed affects all writers."""
    writers = {"ours": gs.export_objects, **PEERS_BY_SUFFIX[suffix]}
    runs: dict[str, list[tuple[float, float, int]]] = {writer: [] for writer in writers}
    for _ in range(_MAX_RUN_COUNT):
        for writer, export in writers.items():
            if sum(run[0] for run in runs[writer]) < _MAX_SECONDS_PER_WRITER:
                runs[writer].append(_time_export(export, suffix, labels))
    seconds, _, size = min(runs.pop("ours"))
    line = f"{name} {labels.shape} {suffix}: {seconds:.4f} s, {size / 1e6:.1f} MB"
    for peer_name, peer_runs in runs.items():
        speedup, flushed_speedup, _ = np.min(peer_runs, axis=0) / seconds
        line += f"; {peer_name} {speedup:.1f}x, with its flush {flushed_speedup:.1f}x"
    print(line, flush=True)


def _time_export(export: Exporter, suffix: str, labels: np.ndarray) -> tuple[float, float, int]:
    """Return the seconds without and with a subsequent fsync, and the file's size in bytes."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, f"objects{suffix}")
        seconds, _ = time_call(partial(export, path, labels))
        with path.open("r+b") as file:
            flush_seconds, _ = time_call(partial(os.fsync, file.fileno()))
        return seconds, seconds + flush_seconds, path.stat().st_size


def _generate_ellipsoids(count: int, ndim: int) -> np.ndarray:
    """Place one random ellipse or ellipsoid in each of the first `count` cells of a grid."""
    side = _CELL_SIDE_BY_NDIM[ndim]
    grid_shape = (int(np.ceil(count ** (1 / ndim))),) * ndim
    labels = np.zeros(np.multiply(grid_shape, side), np.uint32)
    offsets = np.moveaxis(np.indices((side,) * ndim), 0, -1) - (side - 1) / 2
    radii = np.random.default_rng(0).uniform(0.2 * side, 0.5 * side, (count, ndim))
    for label_id, cell in zip(range(1, count + 1), np.ndindex(grid_shape), strict=False):
        is_inside = np.square(offsets / radii[label_id - 1]).sum(axis=-1) < 1
        labels[tuple(slice(side * index, side * (index + 1)) for index in cell)] = (
            is_inside * label_id
        )
    return labels


def _compute_max_volume_error() -> float:
    labels = _generate_ellipsoids(_CHECKED_OBJECT_COUNT, 3)
    voxel_counts = np.bincount(labels.ravel())
    return max(
        abs(trimesh.Trimesh(surface.vertices, surface.faces).volume / count - 1)
        for surface, count in zip(
            iter_surfaces(labels, ignore_progress), voxel_counts[1:], strict=True
        )
    )
