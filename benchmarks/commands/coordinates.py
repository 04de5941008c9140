"""Time Laplacian Coordinates beside the random walker, and compare it with its converged solution.

The converged solution has the tolerance 2e-5, and one solve for each label. The
correction stroke is a 3 x 21 patch of true labels, centered on the thickest wrong region.
"""

import argparse
from functools import partial
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy import ndimage

import napari_graphseg as gs
from benchmarks.datasets import Case, generate_cells, pad_by_reflection, read_cases
from benchmarks.scoring import segment_case
from benchmarks.timing import time_call
from napari_graphseg.methods.classical import laplacian_coordinates

_METHOD = "laplacian-coordinates"
_CONVERGED_TOLERANCE = 2e-5
_STROKE_RADII = (1, 10)  # along the last two axes
_MAX_REPEATED_PIXELS = 1 << 20  # up to this size, the walker's time is the minimum of two runs


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cases", type=Path, metavar="CASES")
    parser.add_argument("suites", nargs="+", metavar="SUITE")
    parser.add_argument("--count", type=int, help="use the first COUNT cases of each suite")
    parser.add_argument("--side", type=int, help="mirror each case to this length on every axis")
    parser.add_argument("--correct", action="store_true", help="also time a correction stroke")


def run_benchmark(arguments: argparse.Namespace) -> None:
    for method in ("random-walker", _METHOD):
        segment_case(generate_cells((256, 256), 16), method)
    for suite in arguments.suites:
        for case in islice(read_cases(arguments.cases, suite), arguments.count):
            padded_case = pad_by_reflection(case, arguments.side) if arguments.side else case
            report_case(padded_case, arguments.correct)


def report_case(case: Case, with_correction: bool) -> None:
    repeat_count = 2 if case.seeds.size <= _MAX_REPEATED_PIXELS else 1
    walker_seconds, _ = time_call(partial(segment_case, case, "random-walker"), repeat_count)
    session = gs.Session(case.image, _METHOD, **case.geometry)
    seconds, result = time_call(partial(session.segment, case.seeds))
    line = (
        f"{case.name} {case.seeds.shape}, {len(np.unique(case.seeds)) - 1} labels: "
        f"{seconds:.2f} s, walker {walker_seconds:.2f} s, {seconds / walker_seconds:.1f}x"
    )
    if with_correction:
        corrected_seeds = add_correction_stroke(case, result.labels)
        correction_seconds, _ = time_call(partial(session.segment, corrected_seeds))
        line += f", correction {correction_seconds:.2f} s"
    del session
    mismatch = (result.labels != solve_to_convergence(case)).mean()
    print(f"{line}, {mismatch:.3%} differ", flush=True)


def solve_to_convergence(case: Case) -> np.ndarray:
    with patch.multiple(
        laplacian_coordinates,
        TOLERANCE=_CONVERGED_TOLERANCE,
        _TOLERANCE_FOR_MANY_LABELS=_CONVERGED_TOLERANCE,
        group_coarse_labels=lambda *_: None,
    ):
        return segment_case(case, _METHOD)


def add_correction_stroke(case: Case, labels: np.ndarray) -> np.ndarray:
    depths = ndimage.distance_transform_cdt((labels != case.truth) & (case.truth > 0))
    center = np.unravel_index(depths.argmax(), depths.shape)
    radii = (0,) * (depths.ndim - 2) + _STROKE_RADII
    stroke = tuple(
        slice(max(index - radius, 0), index + radius + 1)
        for index, radius in zip(center, radii, strict=True)
    )
    seeds = case.seeds.copy()
    seeds[stroke] = np.where(case.truth[stroke] == case.truth[center], case.truth[center], 0)
    return seeds
