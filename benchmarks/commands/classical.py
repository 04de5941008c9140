"""Compare the six classical methods, and time the graph cut and the forests beside their peers."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from skimage import segmentation

import napari_graphseg as gs
from benchmarks.datasets import Case, generate_cells, load_astronaut, pad_by_reflection, read_cases
from benchmarks.peers import build_min_cut_problem, compute_squared_gradient, measure_pymaxflow
from benchmarks.scoring import compute_error_percent, segment_case
from benchmarks.timing import time_call
from napari_graphseg import metrics
from napari_graphseg.methods.classical.options import CLASSICAL_METHODS
from napari_graphseg.solvers.maxflow import compute_min_cut

_FOREST_METHODS = ("forest-kruskal", "forest-prim", "power-watershed")
# The suite whose first case is mirrored, and the small and the large side.
_SCALING_INPUTS = {2: ("tissue-2d", 1024, 4096), 3: ("nuclei-3d", 64, 256)}
_SMALL_REPEAT_COUNT = 7
_LARGE_REPEAT_COUNT = 3


def configure_parser(parser: argparse.ArgumentParser) -> None:
    method_names = [method.name for method in CLASSICAL_METHODS]
    modes = parser.add_subparsers(dest="mode", required=True)
    accuracy = modes.add_parser("accuracy", help="mean scores with default options")
    accuracy.add_argument("cases", type=Path, metavar="CASES")
    accuracy.add_argument("--suite", default="lasso")
    accuracy.add_argument("--methods", nargs="+", choices=method_names, default=method_names)
    modes.add_parser("speed", help="beside PyMaxflow and scikit-image's watershed")
    scaling = modes.add_parser("scaling", help="the forests' time for ten times the pixels")
    scaling.add_argument("cases", type=Path, metavar="CASES")


def run_benchmark(arguments: argparse.Namespace) -> None:
    if arguments.mode == "accuracy":
        report_accuracy(list(read_cases(arguments.cases, arguments.suite)), arguments.methods)
        return
    if arguments.mode == "scaling":
        for ndim, (suite, *sides) in _SCALING_INPUTS.items():
            report_scaling([generate_cells((side,) * ndim, 2) for side in sides])
            case = next(read_cases(arguments.cases, suite))
            report_scaling([pad_by_reflection(case, side) for side in sides])
        return
    cases = {
        "512² color photo": load_astronaut(),
        "1024² cells": generate_cells((1024, 1024), 12),
        "96³ cells": generate_cells((96, 96, 96), 12),
    }
    for name, case in cases.items():
        report_max_flow_speed(name, case)
        report_forest_speed(name, case)


def report_accuracy(cases: list[Case], methods: list[str]) -> None:
    for method in methods:
        gs.warm_up(method)
        rows = [score_method(case, method) for case in cases]
        means = (f"{name} {np.mean([row[name] for row in rows]):.4f}" for name in rows[0])
        print(f"{method:22}", *means, sep="  ", flush=True)


def score_method(case: Case, method: str) -> dict[str, float]:
    """Return all metrics and the time. IoU and Dice exclude the background."""
    seconds, labels = time_call(partial(segment_case, case, method))
    is_scored = case.truth > 0
    objects = np.where(case.truth == case.background, 0, case.truth)
    object_overlap = metrics.Overlap(objects, labels, is_scored)
    return {
        "error_percent": compute_error_percent(case, labels),
        **metrics.score(case.truth, labels, is_scored, spacing=case.spacing),
        "iou": object_overlap.iou(),
        "dice": object_overlap.dice(),
        "seconds": seconds,
    }


def report_scaling(cases: list[Case]) -> None:
    """Print the factor in time for ten times the pixels, from a small case to a large one."""
    small, large = cases
    exponent = 1 / np.log10(large.seeds.size / small.seeds.size)
    for method in _FOREST_METHODS:
        small_seconds, _ = time_call(partial(segment_case, small, method), _SMALL_REPEAT_COUNT)
        large_seconds, _ = time_call(partial(segment_case, large, method), _LARGE_REPEAT_COUNT)
        print(
            f"{small.name:18} {large.seeds.ndim}D {method:16} {small_seconds:.3f} s, "
            f"{large_seconds:.2f} s, factor {(large_seconds / small_seconds) ** exponent:.1f}",
            flush=True,
        )


def report_max_flow_speed(name: str, case: Case) -> None:
    problem = build_min_cut_problem(case)
    seconds, cut = time_call(partial(compute_min_cut, *problem), 3)
    peer_measurements = [measure_pymaxflow(*problem) for _ in range(2)]
    build_seconds, solve_seconds, peer_flow = np.min(peer_measurements, axis=0)
    print(
        f"{name:18} max-flow       {seconds:6.3f} s, "
        f"{(build_seconds + solve_seconds) / seconds:4.1f}x PyMaxflow "
        f"({solve_seconds / seconds:.1f}x without its graph construction); "
        f"the flows differ by {cut.flow / peer_flow - 1:.0e}"
    )


def report_forest_speed(name: str, case: Case) -> None:
    filter_seconds, gradient = time_call(partial(compute_squared_gradient, case), 2)
    watershed_seconds, _ = time_call(partial(segmentation.watershed, gradient, case.seeds), 2)
    for method in ("forest-kruskal", "forest-prim"):
        seconds, _ = time_call(partial(segment_case, case, method), 4)
        print(
            f"{name:18} {method:14} {seconds:6.3f} s, "
            f"{(filter_seconds + watershed_seconds) / seconds:4.1f}x scikit-image "
            f"({watershed_seconds / seconds:.1f}x without its gradient filter)",
            flush=True,
        )
