"""Other tools, which the benchmarks compare with. A peer returns None for an unsupported case."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import splu
from skimage import color, feature, segmentation
from sklearn.ensemble import RandomForestClassifier

import napari_graphseg as gs
from benchmarks.datasets import Case, fill_unlabeled_pixels
from benchmarks.timing import time_call
from napari_graphseg.graph.edge_costs import compute_edge_costs
from napari_graphseg.graph.grid_graph import (
    build_weighted_graph,
    compute_exponential_weights,
    get_neighbor_offsets,
)
from napari_graphseg.graph.histograms import HistogramAppearanceModel
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.seeds import NodeSeeds
from napari_graphseg.methods.classical.options import GraphCutOptions
from napari_graphseg.solvers.graph_types import GridGraph

Palette = dict[int, tuple[float, ...]]
"""The RGB color of each label."""

_GRABCUT_ITERATION_COUNT = 5
_FOREST_MAX_LABEL_COUNT = 12
_FOREST_MAX_SAMPLE_COUNT = 5000
_SEED_TERMINAL_WEIGHT = 1e6


class MaxFlowMeasurement(NamedTuple):
    """The times of PyMaxflow's two stages, and the value of its flow."""

    build_seconds: float
    solve_seconds: float
    flow: float


def rescale_intensity(image: np.ndarray) -> np.ndarray:
    """Map the range of a floating-point image to [0, 1]."""
    return (image - image.min()) / np.ptp(image)


def run_random_walker(case: Case, beta: float) -> np.ndarray:
    """Run scikit-image's random walker model, with this package's faster solver."""
    seeds = case.seeds.astype(np.int32)
    spacing = np.array(case.spacing) / min(case.spacing)
    ids = np.union1d(0, seeds)
    consecutive_seeds = np.searchsorted(ids, seeds)
    image = _convert_to_channels_last(case)
    return ids[gs.random_walker(image, consecutive_seeds, beta, spacing=spacing, channel_axis=-1)]


def run_gradient_watershed(case: Case, sigma: float) -> np.ndarray:
    """Run scikit-image's watershed on the gradient magnitude."""
    channels = np.moveaxis(_convert_to_channels_last(case), -1, 0)
    sigmas = _scale_sigma(case, sigma).clip(0.5)
    gradients = [ndimage.gaussian_gradient_magnitude(channel, sigmas) for channel in channels]
    return segmentation.watershed(np.square(gradients).sum(axis=0), case.seeds)


def run_ridge_watershed(case: Case, sigma: float) -> np.ndarray:
    """Run scikit-image's watershed on the inverted intensity, for dark boundaries."""
    channels = np.moveaxis(_convert_to_channels_last(case), -1, 0)
    intensity = ndimage.gaussian_filter(channels.mean(axis=0), _scale_sigma(case, sigma))
    return segmentation.watershed(-intensity, case.seeds)


def run_grabcut(case: Case) -> np.ndarray | None:
    """Run OpenCV's GrabCut, for two labels in 2D. It is initialized with the nearest seed."""
    if case.seeds.ndim != 2 or case.seeds.max() != 2:
        return None
    rgb = np.broadcast_to(255 * _convert_to_channels_last(case), (*case.seeds.shape, 3))
    rgb = np.ascontiguousarray(rgb.round(), np.uint8)
    is_foreground = fill_unlabeled_pixels(case.seeds) == 2
    seeded_state = np.where(is_foreground, cv2.GC_FGD, cv2.GC_BGD)
    unseeded_state = np.where(is_foreground, cv2.GC_PR_FGD, cv2.GC_PR_BGD)
    state = np.where(case.seeds > 0, seeded_state, unseeded_state).astype(np.uint8)
    cv2.setRNGSeed(0)
    cv2.grabCut(rgb, state, None, None, None, _GRABCUT_ITERATION_COUNT, cv2.GC_INIT_WITH_MASK)
    return 1 + state % 2  # The two foreground states are odd.


def run_random_forest(case: Case) -> np.ndarray | None:
    """Run a random forest on scikit-image's multiscale features, for up to 12 labels."""
    if np.count_nonzero(np.unique(case.seeds)) > _FOREST_MAX_LABEL_COUNT:
        return None
    features = compute_forest_features(case)
    labels = fit_random_forest(features, case.seeds).predict(features).reshape(case.seeds.shape)
    return np.where(case.seeds, case.seeds, labels)


def compute_forest_features(case: Case) -> np.ndarray:
    """Return scikit-image's multiscale features, with a row for each pixel."""
    return feature.multiscale_basic_features(
        _convert_to_channels_last(case), channel_axis=-1, sigma_min=1, sigma_max=8
    ).reshape(case.seeds.size, -1)


def fit_random_forest(features: np.ndarray, seeds: np.ndarray) -> RandomForestClassifier:
    """Fit a forest to the rows of `features` at a sample of the `seeds`."""
    seed_indices = np.random.default_rng(0).permutation(np.flatnonzero(seeds))
    sample_indices = seed_indices[:_FOREST_MAX_SAMPLE_COUNT]
    classifier = RandomForestClassifier(30, max_depth=12, random_state=0)
    return classifier.fit(features[sample_indices], seeds.flat[sample_indices])


SEEDED_PEERS: dict[str, Callable[[Case], np.ndarray | None]] = {
    "GrabCut": run_grabcut,
    "random forest": run_random_forest,
    **{
        f"walker, beta {beta}": partial(run_random_walker, beta=beta)
        for beta in (130, 1000, 5000, 20000)
    },
    **{
        f"gradient watershed, sigma {sigma}": partial(run_gradient_watershed, sigma=sigma)
        for sigma in (1, 2)
    },
    **{
        f"ridge watershed, sigma {sigma}": partial(run_ridge_watershed, sigma=sigma)
        for sigma in (1, 2)
    },
}
"""Each seeded peer with each of its settings. The accuracy benchmark selects the best."""


def run_felzenszwalb(image: np.ndarray) -> np.ndarray:
    """Run scikit-image's Felzenszwalb segmentation. The labels start at 1."""
    return segmentation.felzenszwalb(image, scale=200, sigma=0.8, min_size=2000) + 1


def compute_squared_gradient(case: Case) -> np.ndarray:
    """Return the squared gradient magnitude summed over the channels: a watershed's input."""
    channels = np.moveaxis(case.image, -1, 0) if case.channel_axis else [case.image]
    return sum(
        ndimage.gaussian_gradient_magnitude(channel.astype(np.float32), 1) ** 2
        for channel in channels
    )


def build_min_cut_problem(case: Case) -> tuple[GridGraph, np.ndarray]:
    """Return the default graph cut's graph and terminal weights, for odd against even labels."""
    image = NormalizedImage(case.image, None, case.channel_axis)
    options = GraphCutOptions()
    seeds = NodeSeeds.from_array(np.where(case.seeds, 1 + case.seeds % 2, 0), image)
    offsets = get_neighbor_offsets(image.shape, diagonal=image.ndim == 2)
    appearance = HistogramAppearanceModel(image)
    edge_costs = compute_edge_costs(image, offsets, None)
    unary_costs = appearance.compute_unary_costs(seeds) * np.float32(options.regions)
    terminal_weights = (unary_costs[1] - unary_costs[2])[appearance.bins]
    terminal_weights[seeds.indices] = np.where(
        seeds.labels == 2, _SEED_TERMINAL_WEIGHT, -_SEED_TERMINAL_WEIGHT
    )
    compute_weights = partial(compute_exponential_weights, beta=options.beta)
    return build_weighted_graph(image, offsets, edge_costs, compute_weights, 1), terminal_weights


def measure_pymaxflow(graph: GridGraph, terminal_weights: np.ndarray) -> MaxFlowMeasurement:
    """Solve a minimum cut problem with PyMaxflow."""
    import maxflow

    edges = sparse.triu(graph.to_matrix()).tocoo()

    def build_network() -> maxflow.GraphFloat:
        network = maxflow.GraphFloat(graph.size, edges.nnz)
        nodes = network.add_nodes(graph.size)
        network.add_grid_tedges(nodes, terminal_weights.clip(0), (-terminal_weights).clip(0))
        network.add_edges(edges.row, edges.col, edges.data, edges.data)
        return network

    build_seconds, network = time_call(build_network)
    solve_seconds, flow = time_call(network.maxflow)
    return MaxFlowMeasurement(build_seconds, solve_seconds, flow)


def render_seeds(seeds: np.ndarray, palette: Palette) -> np.ndarray:
    """Return an RGB image with each seed in its label's color, on black."""
    lookup_table = np.zeros((seeds.max() + 1, 3))
    lookup_table[list(palette)] = list(palette.values())
    return lookup_table[seeds]


def colorize_by_levin(gray: np.ndarray, seeds: np.ndarray, palette: Palette) -> np.ndarray:
    """Colorize as Levin, Lischinski and Weiss (2004), with SuperLU.

    The chroma of each unseeded pixel is a weighted mean over its 8 neighbors.
    """
    center = 4  # in a flattened 3 x 3 window
    pixel_indices = np.pad(np.arange(gray.size).reshape(gray.shape), 1, constant_values=-1)
    windows = np.lib.stride_tricks.sliding_window_view(pixel_indices, (3, 3)).reshape(-1, 9)
    values = np.where(windows >= 0, gray.ravel()[windows], np.nan)
    neighbors = np.delete(windows, center, axis=1)
    squared_differences = np.delete(values - values[:, center, None], center, axis=1) ** 2
    variances = np.maximum(
        0.6 * np.nanvar(values, axis=1), np.nanmin(squared_differences, axis=1) / np.log(100)
    )
    weights = np.nan_to_num(np.exp(-squared_differences / np.maximum(variances, 2e-6)[:, None]))
    weights *= (seeds.ravel() == 0)[:, None] / weights.sum(axis=1, keepdims=True)
    rows, columns = np.nonzero(weights)
    averaging = sparse.csc_array(
        (weights[rows, columns], (rows, neighbors[rows, columns])), (gray.size, gray.size)
    )
    factors = splu(sparse.eye_array(gray.size, format="csc") - averaging, "MMD_AT_PLUS_A", 0.0)
    chroma = factors.solve(color.rgb2yiq(render_seeds(seeds, palette)).reshape(-1, 3)[:, 1:])
    return color.yiq2rgb(np.dstack([gray, chroma.reshape(*gray.shape, 2)])).clip(0, 1)


def _convert_to_channels_last(case: Case) -> np.ndarray:
    image = rescale_intensity(case.image.astype(np.float32))
    return image[..., None] if case.channel_axis is None else image


def _scale_sigma(case: Case, sigma: float) -> np.ndarray:
    """Convert `sigma`, in units of the finest spacing, to pixels along each axis."""
    return sigma * min(case.spacing) / np.array(case.spacing)
