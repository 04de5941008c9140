"""Plot IoU against the number of corrections by a simulated user.

Each correction is a disk of the true label at the center of the largest error. The cases are every
second photo of the suite `photos`.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage

import napari_graphseg as gs
from benchmarks.datasets import Case, read_cases
from benchmarks.peers import SEEDED_PEERS
from benchmarks.scoring import compute_mean_iou

Segmenter = Callable[[np.ndarray], np.ndarray]
"""A function from seeds to labels."""

_TARGET_IOU = 0.9
_MAX_DISK_RADIUS = 5
_DISTANT_DIAGONAL_FRACTION = 0.25  # a pixel farther than this from a correction is distant
_DEFAULT_TOOLS = ["adaptive", "GrabCut", "gradient watershed, sigma 2", "walker, beta 5000"]


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cases", type=Path, required=True)
    parser.add_argument("--count", type=int, default=10, help="number of photos")
    parser.add_argument("--corrections", type=int, default=8, help="number per photo")
    parser.add_argument(
        "--tools", nargs="+", choices=["adaptive", *SEEDED_PEERS], default=_DEFAULT_TOOLS
    )
    parser.add_argument("--plot", type=Path, metavar="FILE")


def run_benchmark(arguments: argparse.Namespace) -> None:
    cases = list(read_cases(arguments.cases, "photos"))[1::2][: arguments.count]
    curves = {}
    for tool in arguments.tools:
        runs = [
            simulate_corrections(case, create_segmenter(tool, case), arguments.corrections)
            for case in cases
        ]
        ious, distant_changes = map(np.array, zip(*runs, strict=True))
        # A case that never reaches the target counts as the maximum plus 1.
        correction_counts = np.cumprod(ious < _TARGET_IOU, axis=1).sum(axis=1)
        curves[tool] = ious.mean(axis=0)
        print(
            f"{tool:28} {correction_counts.mean():.1f} corrections to {_TARGET_IOU}; "
            f"{(distant_changes < 0.01).mean():.0%} changed under 1% of the distant pixels; "
            f"IoU {curves[tool].round(3)}",
            flush=True,
        )
    if arguments.plot:
        plot_curves(curves, arguments.plot)


def create_segmenter(tool: str, case: Case) -> Segmenter:
    if tool in SEEDED_PEERS:
        return lambda seeds: SEEDED_PEERS[tool](replace(case, seeds=seeds))
    session = gs.Session(case.image, channel_axis=case.channel_axis)
    return lambda seeds: session.segment(seeds).labels


def simulate_corrections(
    case: Case, segment: Segmenter, correction_count: int
) -> tuple[list[float], list[float]]:
    """Return the IoU initially and after each correction, and each one's distant change rate."""
    seeds = case.seeds.copy()
    labels = segment(seeds)
    ious = [compute_mean_iou(case, labels)]
    distant_changes = []
    rows, columns = np.indices(seeds.shape, sparse=True)
    for _ in range(correction_count):
        is_error = (labels != case.truth) & (case.truth > 0)
        depth = sum(
            ndimage.distance_transform_edt(is_error & (case.truth == label)) for label in (1, 2)
        )
        y, x = np.unravel_index(depth.argmax(), depth.shape)
        distances = np.hypot(rows - y, columns - x)
        seeds[distances < min(depth[y, x], _MAX_DISK_RADIUS)] = case.truth[y, x]
        previous_labels = labels
        labels = segment(seeds)
        ious.append(compute_mean_iou(case, labels))
        is_distant = distances > _DISTANT_DIAGONAL_FRACTION * np.hypot(*seeds.shape)
        distant_changes.append((labels != previous_labels)[is_distant].mean())
    return ious, distant_changes


def plot_curves(curves: dict[str, np.ndarray], path: Path) -> None:
    figure = Figure((5.5, 3.4), layout="constrained")
    axes = figure.subplots()
    for tool, curve in curves.items():
        axes.plot(curve, marker="o", markersize=3, label=tool)
    axes.axhline(_TARGET_IOU, color="gray", linewidth=0.6)
    axes.set(xlabel="corrections after the first strokes", ylabel="mean IoU")
    axes.legend()
    figure.savefig(path, dpi=110)
