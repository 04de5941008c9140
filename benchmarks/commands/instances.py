"""Score `instances=True` and models on the science datasets.

``instances`` has strokes on three objects of each image. The transfer tasks fit a model to the
first image of a dataset, and apply it to the others.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import napari_graphseg as gs
from benchmarks.datasets import Case, list_suites, read_science_cases
from benchmarks.scoring import compute_mean_iou, print_table_header, print_table_row, segment_case
from napari_graphseg.metrics import Overlap

_TASKS = ("instances", "transfer-instances", "transfer-classes")


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--science", type=Path, required=True)
    parser.add_argument("--tasks", nargs="+", choices=_TASKS, default=_TASKS)
    parser.add_argument("--datasets", nargs="+", help="default: all")
    parser.add_argument(
        "--unrelated",
        nargs="*",
        default=["emps"],
        help="datasets whose images are from different experiments, and have nothing to transfer",
    )


def run_benchmark(arguments: argparse.Namespace) -> None:
    for task in arguments.tasks:
        print_table_header(task, "IoU" if task.endswith("classes") else "F1")
        means = []
        for dataset in arguments.datasets or list_suites(arguments.science):
            if task != "instances" and dataset in arguments.unrelated:
                continue
            cases = read_science_cases(arguments.science, dataset, task.removeprefix("transfer-"))
            if scores := list(iter_scores(task, list(cases))):
                means.append(np.mean(scores))
                print_table_row(dataset, means[-1:])
        print_table_row("mean", [np.mean(means)])


def iter_scores(task: str, cases: Sequence[Case]) -> Iterator[float]:
    """Yield the score of each case that `task` predicts."""
    if task == "instances":
        for case in cases:
            yield compute_f1(case, segment_case(case, instances=True))
    elif len(cases) > 1:
        painted, *targets = cases
        instances = task == "transfer-instances"
        model = gs.fit(painted.image, painted.seeds, **painted.geometry, instances=instances)
        for case in targets:
            labels = model.predict(case.image, **case.geometry).labels
            yield compute_f1(case, labels) if instances else compute_mean_iou(case, labels)


def compute_f1(case: Case, labels: np.ndarray) -> float:
    """Return the F1 score of the objects that match at an IoU above 0.5."""
    return Overlap(case.truth, labels).match_objects().f
