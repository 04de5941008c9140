"""Score the SIFT method beside its paper's baselines, and time its eigensolvers."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from matplotlib.figure import Figure
from scipy import sparse
from skimage import color, data, filters, morphology, segmentation

import napari_graphseg as gs
from benchmarks.datasets import Case, read_berkeley_images, read_cases
from benchmarks.peers import run_felzenszwalb
from benchmarks.scoring import (
    REGION_SCORE_NAMES,
    compute_region_scores,
    print_table_header,
    print_table_row,
)
from benchmarks.timing import time_call
from napari_graphseg.automatic.sift.diffusion_map import EIGENSOLVERS, normalize_affinity
from napari_graphseg.automatic.sift.options import SiftOptions
from napari_graphseg.automatic.sift.pipeline import SiftPipeline
from napari_graphseg.automatic.sift.small_regions import merge_small_regions
from napari_graphseg.graph.image import NormalizedImage

Segmenter = Callable[[np.ndarray, int], np.ndarray]
"""A function from an RGB image and a region count, which it may ignore, to labels."""

_MIN_REGION_FRACTION = 0.02  # the paper merges smaller regions
_EIGENPAIR_COUNT = 10
_MAX_MODE_DISTANCE = 5  # in Lab levels


def segment_image(
    image: np.ndarray, region_count: int | None, method: str = "sift", **options: Any
) -> np.ndarray:
    return gs.auto_segment(image, method, n_labels=region_count, channel_axis=-1, **options).labels


def add_small_region_merging(segment: Segmenter) -> Segmenter:
    """Wrap a baseline in the paper's 2% rule."""

    def segment_and_merge(image: np.ndarray, region_count: int) -> np.ndarray:
        return merge_small_regions(segment(image, region_count), _MIN_REGION_FRACTION, (1, 1))

    return segment_and_merge


def run_fuzzy_c_means(image: np.ndarray, region_count: int) -> np.ndarray:
    from skfuzzy.cluster import cmeans

    lab = color.rgb2lab(image).reshape(-1, 3)
    centers = cmeans(lab[::31].T, region_count, 2, 1e-2, 100, seed=0)[0]
    nearest_centers = (np.square(centers).sum(axis=1) - 2 * lab @ centers.T).argmin(axis=1)
    return nearest_centers.reshape(image.shape[:2]) + 1


def run_watershed(image: np.ndarray, _region_count: int) -> np.ndarray:
    lab = filters.gaussian(color.rgb2lab(image).astype(np.float32), 2, channel_axis=-1)
    gradient = np.linalg.norm(np.gradient(lab, axis=(0, 1)), axis=(0, -1))
    markers = morphology.label(gradient < np.percentile(gradient, 40))
    return segmentation.watershed(gradient, markers)


def run_mean_shift(image: np.ndarray, _region_count: int) -> np.ndarray:
    """Filter with bandwidths of 10 pixels and 20 levels, and connect neighbors with close modes."""
    modes = cv2.pyrMeanShiftFiltering(cv2.cvtColor(image, cv2.COLOR_RGB2Lab), 10, 20)
    modes = modes.reshape(-1, 3).astype(np.float32)
    indices = np.arange(len(modes)).reshape(image.shape[:2])
    vertical_edges = [indices[1:].ravel(), indices[:-1].ravel()]
    horizontal_edges = [indices[:, 1:].ravel(), indices[:, :-1].ravel()]
    edges = np.hstack([vertical_edges, horizontal_edges])
    distances = np.linalg.norm(modes[edges[0]] - modes[edges[1]], axis=1)
    edges = edges[:, distances < _MAX_MODE_DISTANCE]
    graph = sparse.coo_array((np.ones(edges.shape[1]), tuple(edges)), (indices.size, indices.size))
    _, components = sparse.csgraph.connected_components(graph, directed=False)
    return components.reshape(indices.shape) + 1


SEGMENTERS: dict[str, Segmenter] = {
    "sift": lambda image, _region_count: segment_image(image, None),
    "felzenszwalb": lambda image, _region_count: run_felzenszwalb(image),
    "sift-counted": partial(segment_image, min_region=_MIN_REGION_FRACTION),
    "paper": partial(segment_image, preset="paper"),
    "paper-nearest": partial(segment_image, preset="paper", graph="nearest", eigensolver="arpack"),
    "fuzzy-c-means": add_small_region_merging(run_fuzzy_c_means),
    "watershed": add_small_region_merging(run_watershed),
    "mean-shift": add_small_region_merging(run_mean_shift),
    "ncut": add_small_region_merging(partial(segment_image, method="ncut")),
}


def configure_parser(parser: argparse.ArgumentParser) -> None:
    row_names = [*SEGMENTERS, "human"]
    modes = parser.add_subparsers(dest="mode", required=True)
    regions = modes.add_parser("regions", help="region scores on Berkeley's images")
    regions.add_argument("directory", type=Path, metavar="BERKELEY")
    regions.add_argument("--only", nargs="+", choices=row_names, default=row_names)
    regions.add_argument("--histograms", type=Path, metavar="FILE", help="plot sift and paper")
    objects = modes.add_parser("objects", help="object against background, on the suite photos")
    scenes = modes.add_parser("scenes", help="region scores on the held-out suite scenes")
    for subparser in (objects, scenes):
        subparser.add_argument("directory", type=Path, metavar="CASES")
    for subparser in (regions, objects, scenes):
        subparser.add_argument("--every", type=int, default=1, help="use every nth image")
    modes.add_parser("eigen", help="time and error of each eigensolver")


def run_benchmark(arguments: argparse.Namespace) -> None:
    match arguments.mode:
        case "regions":
            report_region_scores(arguments)
        case "objects":
            report_object_scores(
                list(read_cases(arguments.directory, "photos"))[:: arguments.every]
            )
        case "scenes":
            report_scene_scores(list(read_cases(arguments.directory, "scenes"))[:: arguments.every])
        case "eigen":
            report_eigensolver_speed()


def report_region_scores(arguments: argparse.Namespace) -> None:
    samples = list(read_berkeley_images(arguments.directory, slice(None, None, arguments.every)))
    print(f"{len(samples)} images")
    print_table_header("Method", *REGION_SCORE_NAMES, "Seconds")
    scores = {}
    for name in arguments.only:
        if name == "human":
            rows = [
                [*compute_region_scores(truths[1:], truths[0]), np.nan] for _, truths in samples
            ]
        else:
            SEGMENTERS[name](data.coffee()[::4, ::4].copy(), 3)  # Compile the kernels.
            rows = [score_segmenter(SEGMENTERS[name], *sample) for sample in samples]
        scores[name] = np.array(rows)
        print_table_row(name, scores[name].mean(axis=0))
    if arguments.histograms:
        plotted_names = [name for name in ("paper", "sift") if name in scores]
        plot_histograms({name: scores[name] for name in plotted_names}, arguments.histograms)


def score_segmenter(segment: Segmenter, image: np.ndarray, truths: list[np.ndarray]) -> list[float]:
    """Return the region scores and the time, given the median count of true regions above 2%."""
    region_counts = [
        (np.bincount(truth.ravel()) >= _MIN_REGION_FRACTION * truth.size).sum() for truth in truths
    ]
    seconds, labels = time_call(partial(segment, image, max(int(np.median(region_counts)), 2)))
    return [*compute_region_scores(truths, labels), seconds]


def plot_histograms(scores: dict[str, np.ndarray], path: Path) -> None:
    figure = Figure((8, 2.6), dpi=90, layout="constrained")
    panels = [("GCE", "Global consistency error", 0, 0.6), ("Rand index", "Rand index", 0.1, 1)]
    for axes, (score_name, title, low, high) in zip(figure.subplots(1, 2), panels, strict=True):
        column = REGION_SCORE_NAMES.index(score_name)
        values = [rows[:, column].clip(low, high) for rows in scores.values()]
        axes.hist(values, np.arange(low, high + 0.01, 0.05), label=list(scores))
        axes.set(xlabel=title, ylabel="Images")
        axes.yaxis.get_major_locator().set_params(integer=True)
        axes.legend()
    figure.savefig(path)


def report_object_scores(cases: list[Case]) -> None:
    print(f"{len(cases)} photos")
    print_table_header("Method", "Precision", "Recall", "F", "F of the best five")
    for name, options in {"sift": {}, "paper": {"preset": "paper"}}.items():
        scores = np.array(
            [score_object(case, segment_image(case.image, 2, **options)) for case in cases]
        )
        print_table_row(name, [*scores.mean(axis=0), np.sort(scores[:, 2])[-5:].mean()])


def score_object(case: Case, labels: np.ndarray) -> tuple[float, float, float]:
    """Return precision, recall and F. The background is the most frequent label on the border."""
    border_labels = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
    is_scored = case.truth > 0
    predicted = labels[is_scored] != np.bincount(border_labels).argmax()
    expected = case.truth[is_scored] != case.background
    true_positive_count = (predicted & expected).sum()
    precision = true_positive_count / max(predicted.sum(), 1)
    recall = true_positive_count / expected.sum()
    return precision, recall, 2 * true_positive_count / (predicted.sum() + expected.sum())


def report_scene_scores(cases: list[Case]) -> None:
    print(f"{len(cases)} images")
    print_table_header("Method", *REGION_SCORE_NAMES)
    for name in ("sift", "felzenszwalb"):
        segment = SEGMENTERS[name]
        scores = [compute_region_scores([case.truth], segment(case.image, 0)) for case in cases]
        print_table_row(name, np.mean(scores, axis=0))


def report_eigensolver_speed() -> None:
    print_table_header("Graph", "Nodes", "Solver", "Seconds", "Largest eigenvalue error")
    for graph in ("epsilon", "nearest", "touching"):
        options = SiftOptions(graph=graph, fill=graph == "touching")
        pipeline = SiftPipeline(NormalizedImage(data.astronaut(), channel_axis=-1), None, options)
        affinity, trivial_vector = normalize_affinity(pipeline.similarity_graph)
        descending_eigenvalues = np.linalg.eigvalsh(affinity.toarray())[::-1]
        expected = descending_eigenvalues[1 : _EIGENPAIR_COUNT + 1]
        for name, solve in EIGENSOLVERS.items():
            seconds, (eigenvalues, _) = time_call(
                partial(solve, affinity, trivial_vector, _EIGENPAIR_COUNT)
            )
            error = np.abs(eigenvalues - expected).max()
            print(f"| {graph} | {len(trivial_vector)} | {name} | {seconds:.3f} | {error:.0e} |")
