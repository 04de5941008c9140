"""Compare corrections at the suggested uncertain regions with corrections at random positions."""

import argparse
from itertools import islice
from pathlib import Path

import numpy as np

import napari_graphseg as gs
from benchmarks.datasets import Case, read_cases
from napari_graphseg.workspace.uncertainty import suggest_seed_positions

_SUITES = ["nuclei-2d", "photos", "mri-3d", "cells-em-2d", "scenes", "tissue-2d"]
_CASES_PER_SUITE = 3
_CORRECTION_COUNT = 10
_RANDOM_TRIAL_COUNT = 2
_MAX_BRUSH_RADIUS = 4


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cases", type=Path, metavar="CASES")
    parser.add_argument("--suites", nargs="+", default=_SUITES)


def run_benchmark(arguments: argparse.Namespace) -> None:
    print(f"{'% of pixels wrong':18} {'start':>6} {'guided':>7} {'random':>7}")
    for suite in arguments.suites:
        cases = islice(read_cases(arguments.cases, suite), _CASES_PER_SUITE)
        errors = [measure_errors(case) for case in cases]
        if errors:
            initial, guided, random = np.mean(errors, axis=0)
            print(f"{suite:18} {initial:6.2f} {guided:7.2f} {random:7.2f}", flush=True)


def measure_errors(case: Case) -> tuple[float, float, float]:
    """Return the error percentage initially, after guided corrections and after random ones."""
    session = gs.Session(case.image, **case.geometry)

    def compute_error(seeds: np.ndarray) -> float:
        return 100 * (session.segment(seeds).labels != case.truth)[case.truth > 0].mean()

    guided_seeds = add_guided_seeds(case, session)
    random_errors = [
        compute_error(add_random_seeds(case, trial)) for trial in range(_RANDOM_TRIAL_COUNT)
    ]
    return compute_error(case.seeds), compute_error(guided_seeds), float(np.mean(random_errors))


def add_guided_seeds(case: Case, session: gs.Session) -> np.ndarray:
    """Return the seeds after repeatedly painting the first suggestion that has a ground truth."""
    seeds = case.seeds.copy()
    for _ in range(_CORRECTION_COUNT):
        confidence = session.segment(seeds).confidence
        for position in suggest_seed_positions(confidence, np.argwhere(seeds), case.spacing):
            if case.truth[position] > 0:
                paint_true_label(seeds, case.truth, position)
                break
    return seeds


def add_random_seeds(case: Case, random_seed: int) -> np.ndarray:
    """Return the seeds after painting at random unseeded positions."""
    seeds = case.seeds.copy()
    candidates = np.argwhere((case.truth > 0) & (seeds == 0))
    for position in np.random.default_rng(random_seed).choice(candidates, _CORRECTION_COUNT):
        paint_true_label(seeds, case.truth, tuple(position))
    return seeds


def paint_true_label(seeds: np.ndarray, truth: np.ndarray, position: tuple[int, ...]) -> None:
    """Paint a square around `position` in its slice, clipped to the true region."""
    radius = min(_MAX_BRUSH_RADIUS, max(min(truth.shape[-2:]) // 25, 1))
    in_plane_slices = [slice(max(index - radius, 0), index + radius + 1) for index in position[-2:]]
    window = (*position[:-2], *in_plane_slices)
    label = truth[position]
    seeds[window][truth[window] == label] = label
