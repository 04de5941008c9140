"""Segmentation of cases, and the scores that several commands report."""

from collections.abc import Iterable
from typing import Any

import numpy as np

import napari_graphseg as gs
from benchmarks.datasets import Case
from napari_graphseg.metrics import Overlap

REGION_SCORE_NAMES = ("Rand index", "GCE", "VoI", "Covering")


def segment_case(case: Case, method: str | None = None, **options: Any) -> np.ndarray:
    """Return the labels that `method` computes from the case's seeds."""
    return gs.segment(case.image, case.seeds, method, **case.geometry, **options).labels


def compute_mean_iou(case: Case, labels: np.ndarray) -> float:
    """Return the mean intersection over union of the true labels other than the background."""
    ious = Overlap(case.truth, labels, case.truth > 0).ious()
    return float(np.mean([iou for label, iou in ious.items() if label != case.background]))


def compute_error_percent(case: Case, labels: np.ndarray) -> float:
    """Return the percentage of scored, unseeded pixels that are misclassified."""
    is_scored = (case.seeds == 0) & (case.truth > 0)
    return 100 * float((labels != case.truth)[is_scored].mean())


def compute_suite_score(suite: str, case: Case, labels: np.ndarray) -> float:
    """Return the error percentage for the suite ``lasso``, and the mean IoU for any other."""
    if suite == "lasso":
        return compute_error_percent(case, labels)
    return compute_mean_iou(case, labels)


def compute_region_scores(truths: list[np.ndarray], labels: np.ndarray) -> np.ndarray:
    """Return the scores in `REGION_SCORE_NAMES`, averaged over the segmentations in `truths`."""
    overlaps = [Overlap(truth, labels) for truth in truths]
    scores = [
        (
            overlap.rand_index(),
            overlap.gce(),
            overlap.variation_of_information(),
            overlap.covering(),
        )
        for overlap in overlaps
    ]
    return np.mean(scores, axis=0)


def print_table_header(*titles: str) -> None:
    """Print the header of a Markdown table."""
    print("|", " | ".join(titles), "|")
    print("|---" * len(titles) + "|")


def print_table_row(name: str, values: Iterable[float]) -> None:
    """Print a row of a Markdown table, with three decimals."""
    print("|", name, *(f"| {value:.3f}" for value in values), "|", flush=True)
