"""Fit the SIFT method's merge model on Berkeley and generated images, and cross-validate it.

The printed weights belong in automatic/sift/merge_model.py.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage, sparse
from scipy.spatial import KDTree
from scipy.special import expit
from skimage.color import rgb2gray

from benchmarks.datasets import read_berkeley_images
from benchmarks.scoring import REGION_SCORE_NAMES, compute_region_scores
from napari_graphseg.automatic.sift.clustering import EdgeScorer, cluster_regions, iter_merge_rounds
from napari_graphseg.automatic.sift.histograms import compute_bhattacharyya_distance
from napari_graphseg.automatic.sift.merge_model import (
    RGB_WEIGHTS,
    compute_boundary_log_odds,
    compute_merge_features,
    get_merge_weights,
)
from napari_graphseg.automatic.sift.options import SiftOptions
from napari_graphseg.automatic.sift.pipeline import SiftPipeline
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.region_adjacency import RegionAdjacencyGraph

Weights = dict[str, float]

_FEATURE_NAMES = list(RGB_WEIGHTS)
_FOLD_COUNT = 4
_GENERATED_IMAGE_COUNT = 32
_MAX_SAMPLED_NODE_COUNT = 700  # earlier merge rounds, with more nodes, are not sampled
_EDGES_PER_ROUND = 60  # the expected sample size
_NEWTON_ITERATION_COUNT = 8
_HESSIAN_REGULARIZATION = 1e-9


@dataclass(frozen=True)
class TrainingImage:
    """An image's keypoint regions and its true segmentations."""

    regions: RegionAdjacencyGraph
    region_map: np.ndarray
    truths: list[np.ndarray]


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="BERKELEY")
    parser.add_argument("--gray", action="store_true", help="fit the weights for non-RGB images")


def run_benchmark(arguments: argparse.Namespace) -> None:
    rgb = not arguments.gray
    excluded_features = [] if rgb else ["chroma_contrast"]
    photos = [prepare_image(*sample, rgb) for sample in read_berkeley_images(arguments.directory)]
    generated_images = [prepare_image(*sample, rgb) for sample in generate_images(rgb)]
    # The current weights determine only which edges are sampled. Every fit starts from zero.
    current_weights = get_merge_weights(rgb)
    photo_examples = [sample_edges(image, current_weights) for image in photos]
    generated_examples = [sample_edges(image, current_weights) for image in generated_images]
    weights = fit_weights(photo_examples + generated_examples, excluded_features)
    print("Weights from all images:", weights)

    scores = []
    for fold in range(_FOLD_COUNT):
        training_examples = [
            examples for index, examples in enumerate(photo_examples) if index % _FOLD_COUNT != fold
        ]
        weights = fit_weights(training_examples + generated_examples, excluded_features)
        for image in photos[fold::_FOLD_COUNT]:
            clusters = cluster_regions(image.regions, create_edge_scorer(weights), 0, None)
            scores.append(compute_region_scores(image.truths, clusters[image.region_map] + 1))
    print(f"Held out, before diffusion {REGION_SCORE_NAMES}:", np.mean(scores, axis=0).round(3))


def generate_images(rgb: bool) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    """Yield blurred, noisy images of flat regions or bright blobs, with their segmentations."""
    for random_seed in range(_GENERATED_IMAGE_COUNT):
        rng = np.random.default_rng(random_seed)
        has_blobs = random_seed % 2 == 1
        shape = rng.choice([64, 128, 200, 300]) + np.array([0, 20])
        region_count = rng.integers(2, shape[0] // 8 if has_blobs else 9)
        centers = rng.random((region_count, 2)) * shape
        distances, nearest_centers = KDTree(centers).query(np.moveaxis(np.indices(shape), 0, -1))
        truth = nearest_centers + 1
        intensities = rng.random((region_count + 1, 3 if rgb else 1))
        if has_blobs:
            radius = rng.uniform(0.12, 0.3) * shape[0] / np.sqrt(region_count)
            truth[distances >= radius] = 0
            intensities = 0.3 + 0.7 * intensities
            intensities[0] = 0
        blur_sigma = rng.choice([0, 0, 0.7, 1.5])
        image = ndimage.gaussian_filter(intensities[truth], blur_sigma, axes=(0, 1))
        image += rng.normal(0, rng.choice([0, 0.01, 0.04, 0.1]), image.shape)
        yield image, [truth + 1]


def prepare_image(image: np.ndarray, truths: list[np.ndarray], rgb: bool) -> TrainingImage:
    if not rgb and image.shape[-1] == 3:
        image = rgb2gray(image)[..., None]
    pipeline = SiftPipeline(NormalizedImage(image, channel_axis=-1, rgb=rgb), None, SiftOptions())
    region_map = pipeline.image.resample_to_input(pipeline.region_map)
    return TrainingImage(pipeline.embedded_region_graph, region_map, truths)


def create_edge_scorer(weights: Weights) -> EdgeScorer:
    return partial(
        compute_boundary_log_odds,
        histogram_distance=compute_bhattacharyya_distance,
        weights=weights,
    )


def build_contingency_table(rows: np.ndarray, columns: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((np.ones(rows.size), (rows.ravel(), columns.ravel())))


def sample_edges(image: TrainingImage, weights: Weights) -> np.ndarray:
    """Sample the edges of each merge round under `weights`.

    Each returned row has the features, then the annotators' boundary probability, and then the
    sample weight.
    """
    rng = np.random.default_rng(0)
    tables = [build_contingency_table(image.region_map, truth).toarray() for truth in image.truths]
    examples = []
    for clusters, graph in iter_merge_rounds(image.regions, create_edge_scorer(weights), np.inf, 2):
        if graph.node_count > _MAX_SAMPLED_NODE_COUNT:
            continue
        edge_count = len(graph.edge_sizes)
        sampling_rate = min(_EDGES_PER_ROUND / edge_count, 1)
        is_sampled = rng.random(edge_count) < sampling_rate
        edges = graph.edges[:, is_sampled]
        membership = build_contingency_table(clusters, np.arange(len(clusters)))
        agreement = 0.0  # the mean cosine similarity of the two nodes' true label histograms
        for table in tables:
            histograms = membership @ table
            histograms /= np.linalg.norm(histograms, axis=1, keepdims=True)
            agreement += histograms[edges].prod(axis=0).sum(axis=1) / len(tables)
        features = compute_merge_features(graph, compute_bhattacharyya_distance)
        columns = [features[name][is_sampled] for name in _FEATURE_NAMES]
        sample_weights = np.sqrt(graph.node_sizes[edges].min(axis=0) / sampling_rate)
        examples.append(np.column_stack([*columns, 1 - agreement, sample_weights]))
    return np.vstack(examples)


def fit_weights(examples: list[np.ndarray], excluded_features: list[str]) -> Weights:
    """Fit a weighted logistic regression by Newton's method, to the outputs of `sample_edges`."""
    rows = np.vstack(examples)
    features = np.where(np.isin(_FEATURE_NAMES, excluded_features), 0, rows[:, :-2])
    targets = rows[:, -2]
    sample_weights = rows[:, -1] / rows[:, -1].sum()
    weights = np.zeros(len(_FEATURE_NAMES))
    for _ in range(_NEWTON_ITERATION_COUNT):
        probabilities = expit(features @ weights)
        gradient = features.T @ (sample_weights * (probabilities - targets))
        hessian = (features.T * (sample_weights * probabilities * (1 - probabilities))) @ features
        hessian += _HESSIAN_REGULARIZATION * np.eye(len(weights))
        weights -= np.linalg.solve(hessian, gradient)
    return dict(zip(_FEATURE_NAMES, weights.round(2).tolist(), strict=True))
