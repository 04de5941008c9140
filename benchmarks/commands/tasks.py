"""Score the default method on painted objects and on classes, in each scientific dataset."""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.datasets import list_suites, read_science_cases
from benchmarks.scoring import compute_mean_iou, print_table_header, print_table_row, segment_case

_TASKS = "objects", "classes"


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("science", type=Path, metavar="SCIENCE")
    parser.add_argument("--tasks", nargs="+", choices=_TASKS, default=_TASKS)
    parser.add_argument("--datasets", nargs="+", help="default: all")


def run_benchmark(arguments: argparse.Namespace) -> None:
    for task in arguments.tasks:
        print_table_header(task, "mean IoU")
        means = []
        for dataset in arguments.datasets or list_suites(arguments.science):
            scores = [
                compute_mean_iou(case, segment_case(case, lookalikes=task == "classes"))
                for case in read_science_cases(arguments.science, dataset, task)
            ]
            if scores:
                means.append(np.mean(scores))
                print_table_row(dataset, means[-1:])
        print_table_row("mean", [np.mean(means)])
