"""Time `Model.predict` beside a random forest, time a correction, and compare blockwise counts.

The images are science cases, extended by reflection or cropped to 1024² and 128³. Each time is
printed as wall-clock seconds and as CPU seconds of all threads.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

import napari_graphseg as gs
from benchmarks.datasets import Case, read_science_cases
from benchmarks.peers import compute_forest_features, fit_random_forest
from benchmarks.scoring import print_table_header, print_table_row
from benchmarks.timing import read_clocks
from napari_graphseg.metrics import Overlap

_SIDES = {2: 1024, 3: 128}
_CORRECTION_COUNT = 3
_DAB_RADIUS = 2
_MEASUREMENTS = ("predict", "correction", "blockwise")


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--science", type=Path, required=True)
    parser.add_argument(
        "--datasets", nargs="+", default=["usiigaci", "emps", "urocell_mitochondria"]
    )
    parser.add_argument("--measure", nargs="+", choices=_MEASUREMENTS, default=_MEASUREMENTS)
    parser.add_argument("--memory", default="60MB", help="the budget of the blockwise run")


def run_benchmark(arguments: argparse.Namespace) -> None:
    print_table_header("", "wall-clock (s)", "CPU (s)")
    for dataset in arguments.datasets:
        case = resize_case(next(read_science_cases(arguments.science, dataset, "instances")))
        if "predict" in arguments.measure:
            time_predictions(dataset, case)
        if "correction" in arguments.measure and case.seeds.ndim == 2:
            print_table_row(f"{dataset}: correction", time_corrections(case))
        if "blockwise" in arguments.measure:
            compare_blockwise(dataset, case, arguments.memory)


def resize_case(case: Case) -> Case:
    """Reflect or crop the image to the standard size. The strokes are not repeated."""
    side = _SIDES[case.seeds.ndim]
    padding = [(0, max(side - length, 0)) for length in case.seeds.shape]
    box = (slice(side),) * case.seeds.ndim
    channel_padding = [(0, 0)] * (case.image.ndim - case.seeds.ndim)
    image = np.pad(case.image, padding + channel_padding, "symmetric")[box]
    return replace(case, image=image, seeds=np.pad(case.seeds, padding)[box])


def measure_duration(function: Callable[[], object]) -> np.ndarray:
    start = read_clocks()
    function()
    return read_clocks() - start


def time_predictions(dataset: str, case: Case) -> None:
    """Time each tool after its fit. Both include the features of the image."""
    corner = case.image[(slice(16),) * case.seeds.ndim]
    for task, instances in (("objects", True), ("classes", False)):
        model = gs.fit(case.image, case.seeds, **case.geometry, instances=instances)
        model.predict(corner, **case.geometry)  # compiles the kernels, and encodes the examples
        duration = measure_duration(lambda model=model: model.predict(case.image, **case.geometry))
        print_table_row(f"{dataset}: predict {task}", duration)
    start = read_clocks()
    features = compute_forest_features(case)
    duration = read_clocks() - start
    forest = fit_random_forest(features, case.seeds).set_params(n_jobs=-1)
    duration += measure_duration(lambda: forest.predict(features))
    print_table_row(f"{dataset}: random forest", duration)


def time_corrections(case: Case) -> np.ndarray:
    """Return the median duration of a session's update after a dab on an object."""
    session = gs.Session(case.image, **case.geometry, instances=True)
    seeds = case.seeds.copy()
    points = session.segment(seeds).objects.points
    durations = []
    for point in np.random.default_rng(0).choice(points, _CORRECTION_COUNT, replace=False):
        seeds[*(slice(max(index - _DAB_RADIUS, 0), index + _DAB_RADIUS) for index in point)] = 2
        durations.append(measure_duration(lambda: session.segment(seeds)))
    return np.median(durations, axis=0)


def compare_blockwise(dataset: str, case: Case, memory: str) -> None:
    expected, actual = (
        gs.segment(case.image, case.seeds, **case.geometry, instances=True, memory=budget)
        for budget in (None, memory)
    )
    agreement = Overlap(expected.labels, np.asarray(actual.labels)).match_objects().f
    print(
        f"{dataset}: {len(expected.objects)} objects in memory, {len(actual.objects)} in "
        f"{actual.diagnostics['block_count']} blocks; F1 between them {agreement:.3f}",
        flush=True,
    )
