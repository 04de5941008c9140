"""Measure the time, peak memory and accuracy of blockwise segmentation.

The generated volumes are lazy. Each contains a ball and a sinusoidal tube, 8 voxels wide, that is
seeded at one end only.
"""

import argparse
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import psutil
from distributed import Client, LocalCluster

import napari_graphseg as gs
from benchmarks.datasets import Case, read_cases
from napari_graphseg.core.sparse_seeds import SparseSeeds

_BACKGROUND_LABEL = 1
_BALL_LABEL = 2
_TUBE_LABEL = 3
_INTENSITY_BY_LABEL = np.array([0, 40, 140, 200], np.uint8)
_TUBE_RADIUS = 4
_STROKE_LENGTH = 8
_CHUNK_SIDE = 128
_SAMPLING_INTERVAL_SECONDS = 0.1
_VOLUME_SUITES = ("nuclei-3d", "neurons-3d", "mri-3d")
_MIN_VOXEL_COUNT = 200_000  # a smaller volume fits in the smallest block
_BUDGET_FRACTION = 0.5  # of the memory that an in-memory run requires
_ARRAY_BYTES_PER_VOXEL = 12  # in addition to the method's working memory


@dataclass
class ResourceUsage:
    """The resources that a process and its children used together."""

    wall_seconds: float = 0
    cpu_seconds: float = 0
    peak_bytes: int = 0


def configure_parser(parser: argparse.ArgumentParser) -> None:
    modes = parser.add_subparsers(dest="mode", required=True)
    volume = modes.add_parser("volume", help="time, memory and accuracy on generated volumes")
    volume.add_argument("sides", type=int, nargs="+", metavar="SIDE")
    volume.add_argument("--workers", type=int, default=0, help="processes; 0 uses local threads")
    workers = modes.add_parser("workers", help="the speedup of two worker processes over one")
    workers.add_argument("side", type=int, metavar="SIDE")
    agreement = modes.add_parser("agreement", help="blockwise against in-memory labels")
    agreement.add_argument("cases", type=Path, metavar="CASES")
    for subparser in (volume, workers):
        subparser.add_argument("--memory", default="1GB")
    for subparser in (volume, workers, agreement):
        subparser.add_argument("--methods", nargs="+", default=["adaptive", "random-walker"])


def run_benchmark(arguments: argparse.Namespace) -> None:
    for method in arguments.methods:
        match arguments.mode:
            case "volume":
                with start_cluster(arguments.workers) if arguments.workers else nullcontext():
                    warm_up_method(method)
                    for side in arguments.sides:
                        report_volume(side, method, arguments.memory)
            case "workers":
                report_worker_speedup(arguments.side, method, arguments.memory)
            case "agreement":
                for suite in _VOLUME_SUITES:
                    for case in read_cases(arguments.cases, suite):
                        if case.seeds.size >= _MIN_VOXEL_COUNT:
                            report_agreement(suite, case, method)


def compute_tube_y(side: int, x: np.ndarray) -> np.ndarray:
    """Return the y coordinate of the tube's centerline, which lies in the slice ``side // 4``."""
    return side * (0.35 + 0.1 * np.sin(6 * x / side))


def compute_truth(side: int, box: tuple[slice, ...]) -> np.ndarray:
    """Return the true labels within `box`."""
    z, y, x = (coordinates.astype(np.float32) for coordinates in np.ogrid[box])
    ball_distances = (z - 0.65 * side) ** 2 + (y - 0.6 * side) ** 2 + (x - 0.5 * side) ** 2
    tube_distances = (z - side // 4) ** 2 + (y - compute_tube_y(side, x)) ** 2
    truth = np.full(ball_distances.shape, _BACKGROUND_LABEL, np.uint8)
    truth[ball_distances < (side / 5) ** 2] = _BALL_LABEL
    truth[tube_distances <= _TUBE_RADIUS**2] = _TUBE_LABEL
    return truth


def generate_volume(side: int) -> tuple[da.Array, SparseSeeds]:
    """Return a lazy uint8 volume, and one stroke for each label."""

    def generate_chunk(block_info: dict) -> np.ndarray:
        box = tuple(slice(*bounds) for bounds in block_info[None]["array-location"])
        truth = compute_truth(side, box)
        rng = np.random.default_rng([axis_slice.start for axis_slice in box])
        noise = rng.integers(0, 16, (2, *truth.shape), np.uint8).sum(axis=0, dtype=np.uint8)
        return _INTENSITY_BY_LABEL[truth] + noise

    chunks = da.core.normalize_chunks(_CHUNK_SIDE, (side,) * 3)
    image = da.map_blocks(generate_chunk, chunks=chunks, meta=np.empty((0, 0, 0), np.uint8))
    offsets = range(_STROKE_LENGTH)
    strokes = {
        _BACKGROUND_LABEL: [(side // 2, 4, x) for x in range(side // 4, side // 2)],
        _BALL_LABEL: [(int(0.65 * side), int(0.6 * side), side // 2 + x) for x in offsets],
        _TUBE_LABEL: [(side // 4, round(compute_tube_y(side, np.float32(x))), x) for x in offsets],
    }
    points = [point for stroke in strokes.values() for point in stroke]
    labels = [label for label, stroke in strokes.items() for _ in stroke]
    return image, SparseSeeds(points, np.array(labels, np.uint8), image.shape)


@contextmanager
def start_cluster(worker_count: int) -> Iterator[None]:
    """Run Dask on single-threaded worker processes on this machine."""
    configuration = {
        "distributed.worker.profile.enabled": False,
        # LocalCluster's `env` is applied only after a worker has imported these libraries.
        "distributed.nanny.pre-spawn-environ.NUMBA_NUM_THREADS": 1,
        "distributed.nanny.pre-spawn-environ.OPENCV_FOR_THREADS_NUM": 1,
    }
    with (
        dask.config.set(configuration),
        LocalCluster(
            n_workers=worker_count,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster),
    ):
        yield


@contextmanager
def monitor_resources() -> Iterator[ResourceUsage]:
    """Measure this process and its existing children. The result is complete on exit."""
    usage = ResourceUsage()
    stop_event = threading.Event()
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]

    def read_cpu_seconds() -> float:
        cpu_times = [process.cpu_times() for process in processes]
        return sum(times.user + times.system for times in cpu_times)

    def sample_memory() -> None:
        while not stop_event.wait(_SAMPLING_INTERVAL_SECONDS):
            with suppress(psutil.Error):
                resident_bytes = sum(process.memory_info().rss for process in processes)
                usage.peak_bytes = max(usage.peak_bytes, resident_bytes)

    start_time = time.perf_counter()
    initial_cpu_seconds = read_cpu_seconds()
    threading.Thread(target=sample_memory, daemon=True).start()
    try:
        yield usage
    finally:
        stop_event.set()
        usage.wall_seconds = time.perf_counter() - start_time
        usage.cpu_seconds = read_cpu_seconds() - initial_cpu_seconds


@contextmanager
def segment_volume(
    side: int, method: str, memory: str
) -> Iterator[tuple[gs.Result, ResourceUsage]]:
    """Segment a generated volume into a temporary store, which is deleted on exit."""
    image, seeds = generate_volume(side)
    with tempfile.TemporaryDirectory() as store:
        with monitor_resources() as usage:
            result = gs.segment(image, seeds, method, memory=memory, store=store)
        yield result, usage


def warm_up_method(method: str) -> None:
    """Load the blockwise kernels in every worker."""
    with segment_volume(64, method, "20MB"):
        pass


def report_volume(side: int, method: str, memory: str) -> None:
    with segment_volume(side, method, memory) as (result, usage):
        labels = da.asarray(result.labels)
        correct_count = sum(
            np.count_nonzero(labels[box].compute(scheduler="sync") == compute_truth(side, box))
            for box in da.core.slices_from_chunks(labels.chunks)
        )
        tube_slice = labels[side // 4].compute(scheduler="sync")
    x = np.arange(side)
    centerline_labels = tube_slice[compute_tube_y(side, x).round().astype(int), x]
    print(
        f"{method} {side}³ in {memory}: {usage.wall_seconds:.0f} s, "
        f"{usage.cpu_seconds:.0f} s of CPU ({1e9 * usage.cpu_seconds / side**3:.0f} ns per voxel), "
        f"peak {usage.peak_bytes / 1e9:.2f} GB, {correct_count / side**3:.3%} correct, "
        f"{np.mean(centerline_labels == _TUBE_LABEL):.0%} of the tube's length. {result.note}",
        flush=True,
    )


def report_worker_speedup(side: int, method: str, memory: str) -> None:
    seconds = {}
    for worker_count in (1, 2):
        with start_cluster(worker_count):
            warm_up_method(method)
            with segment_volume(side, method, memory) as (_, usage):
                seconds[worker_count] = usage.wall_seconds
        print(
            f"workers={worker_count}: {usage.wall_seconds:.1f} s, {usage.cpu_seconds:.1f} s of CPU",
            flush=True,
        )
    print(f"{method} {side}³: two workers are {seconds[1] / seconds[2]:.2f}x as fast as one")


def report_agreement(suite: str, case: Case, method: str) -> None:
    """Compare blockwise with in-memory labels, overall and on the faces between blocks."""
    session = gs.Session(case.image, method, spacing=case.spacing)
    expected = session.segment(case.seeds).labels
    bytes_per_voxel = session.method.bytes_per_pixel + _ARRAY_BYTES_PER_VOXEL
    memory = _BUDGET_FRACTION * case.seeds.size * bytes_per_voxel
    result = gs.segment(case.image, case.seeds, method, spacing=case.spacing, memory=memory)
    labels = result.labels.compute()
    is_block_face = np.zeros(labels.shape, bool)
    for axis, chunk_lengths in enumerate(result.labels.chunks):
        starts = np.cumsum(chunk_lengths)[:-1].astype(int)
        np.moveaxis(is_block_face, axis, 0)[np.concatenate([starts - 1, starts])] = True
    is_equal = labels == expected
    print(
        f"{method} {suite}/{case.name}: {is_equal.mean():.3%} agree, "
        f"{is_equal[is_block_face].mean():.3%} on block faces, "
        f"Dice {compute_mean_dice(case, labels):.3f} "
        f"(in memory: {compute_mean_dice(case, expected):.3f}). {result.note}",
        flush=True,
    )


def compute_mean_dice(case: Case, labels: np.ndarray) -> float:
    """Return the mean Dice coefficient of the true objects."""
    coefficients = []
    for label in np.setdiff1d(case.truth, [0, case.background]):
        expected = case.truth == label
        predicted = (case.truth > 0) & (labels == label)
        coefficients.append(2 * (expected & predicted).sum() / (expected.sum() + predicted.sum()))
    return float(np.mean(coefficients))
