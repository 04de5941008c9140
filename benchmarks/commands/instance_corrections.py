"""Plot the error of `instances=True`, 1 - F1, against the corrections of a simulated user.

The user corrects the largest error that has no stroke yet: a stroke along a true object that has
no match, or a background dab on a found object that is mostly background. The cases are the first
images of each 2D dataset.
"""

import argparse
from itertools import islice
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage

import napari_graphseg as gs
from benchmarks.commands.instances import compute_f1
from benchmarks.datasets import Case, list_suites, read_science_cases
from benchmarks.scoring import print_table_header, print_table_row
from benchmarks.strokes import draw_straight_stroke

_BACKGROUND_LABEL = 1
_OBJECT_LABEL = 2
_MIN_STROKE_DEPTH = 0.8  # of the center of a stroke, relative to the object's maximum


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--science", type=Path, required=True)
    parser.add_argument("--datasets", nargs="+", help="default: all that are 2D")
    parser.add_argument("--count", type=int, default=1, help="number of images per dataset")
    parser.add_argument("--corrections", type=int, default=10, help="number per image")
    parser.add_argument("--plot", type=Path, metavar="FILE")


def run_benchmark(arguments: argparse.Namespace) -> None:
    curves = {}
    print_table_header("dataset", "initial error", "final error", "ratio")
    for dataset in arguments.datasets or list_suites(arguments.science):
        cases = islice(read_science_cases(arguments.science, dataset, "instances"), arguments.count)
        runs = [
            simulate_corrections(case, arguments.corrections)
            for case in cases
            if case.seeds.ndim == 2
        ]
        if runs:
            curves[dataset] = np.mean(runs, axis=0)
            print_errors(dataset, curves[dataset])
    curves["mean"] = np.mean(list(curves.values()), axis=0)
    print_errors("mean", curves["mean"])
    if arguments.plot:
        plot_curves(curves, arguments.plot)


def print_errors(name: str, errors: np.ndarray) -> None:
    print_table_row(name, [errors[0], errors[-1], errors[-1] / (errors[0] or 1)])


def simulate_corrections(case: Case, correction_count: int) -> list[float]:
    """Return the error initially and after each correction."""
    rng = np.random.default_rng(0)
    session = gs.Session(case.image, **case.geometry, instances=True)
    seeds = case.seeds.copy()
    labels = session.segment(seeds).labels
    errors = [1 - compute_f1(case, labels)]
    for _ in range(correction_count):
        if correction := find_largest_error(case.truth, labels, seeds):
            mask, label = correction
            (box,) = ndimage.find_objects(mask.view(np.uint8))
            padding = max(mask[box].shape) * 2  # a stroke's length is limited by its array's size
            stroke = draw_straight_stroke(np.pad(mask[box], padding), rng, _MIN_STROKE_DEPTH)
            seeds[box][stroke[padding:-padding, padding:-padding]] = label
            labels = session.segment(seeds).labels
        errors.append(1 - compute_f1(case, labels))
    return errors


def find_largest_error(
    truth: np.ndarray, labels: np.ndarray, seeds: np.ndarray
) -> tuple[np.ndarray, int] | None:
    """Return the region in which to paint and its label, or None if no error can be corrected."""
    overlaps = np.zeros((int(truth.max()) + 1, labels.max() + 1))
    np.add.at(overlaps, (truth, labels), 1)
    true_areas = overlaps.sum(axis=1)
    areas = overlaps.sum(axis=0)
    is_match = 2 * overlaps > true_areas[:, None] + areas - overlaps
    is_match[0] = is_match[:, 0] = False
    missed_areas = true_areas * ~is_match.any(axis=1)
    missed_areas[np.append(truth[seeds == _OBJECT_LABEL], 0)] = 0
    false_areas = areas * (~is_match.any(axis=0) & (2 * overlaps[0] > areas))
    false_areas[np.append(labels[seeds > 0], 0)] = 0
    if false_areas.max() > missed_areas.max():
        return (labels == false_areas.argmax()) & (truth == 0), _BACKGROUND_LABEL
    return (truth == missed_areas.argmax(), _OBJECT_LABEL) if missed_areas.any() else None


def plot_curves(curves: dict[str, np.ndarray], path: Path) -> None:
    figure = Figure((6.5, 3.4), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        style = {"color": "black", "linewidth": 2.5} if name == "mean" else {"linewidth": 1}
        axes.plot(curve, label=name, **style)
    axes.set(xlabel="corrections after the first strokes", ylabel="error (1 - F1)", ylim=(0, None))
    figure.legend(loc="outside right upper", fontsize="small")
    figure.savefig(path, dpi=110)
