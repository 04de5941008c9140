"""Spanning forests, compared with Higra and with naive implementations."""

from dataclasses import replace
from unittest.mock import patch

import higra
import numpy as np
import pytest
from graphs import (
    GRID_STRATEGIES,
    compute_bottlenecks,
    get_representations,
    list_edges,
    make_integer_grid,
    make_random_seeds,
)
from hypothesis import given
from numpy.testing import assert_array_equal
from scipy.stats import rankdata

from napari_graphseg.solvers import tiled_kruskal
from napari_graphseg.solvers.edge_ranks import NO_EDGE
from napari_graphseg.solvers.spanning_forest import SpanningForest


@pytest.fixture(autouse=True, scope="module", params=["untiled", "tiled"])
def configure_tiles(request):
    max_size = 12 if request.param == "tiled" else 1000
    tile_sizes = {2: max_size, 3: max_size}
    with patch.multiple(tiled_kruskal, _MAX_UNTILED_SIZE=max_size, _MAX_TILE_SIZES=tile_sizes):
        yield


def run_naive_kruskal(graph, seed_indices, seed_labels):
    """Return the labels and the total weight of a maximum spanning forest."""
    labels = np.zeros(graph.size, int)
    labels[seed_indices] = seed_labels
    trees = np.arange(graph.size)
    sources, targets, weights = list_edges(graph)
    total_weight = 0
    for edge in np.lexsort((targets, sources, -weights)):
        a = sources[edge]
        b = targets[edge]
        if trees[a] != trees[b] and not (labels[a] and labels[b]):
            trees[trees == trees[a]] = trees[b]
            labels[trees == trees[b]] = labels[a] or labels[b]
            total_weight += weights[edge]
    return labels, total_weight


def remove_cut_edges(grid, labels):
    is_uncut = [labels == np.roll(labels, -stride) for stride in grid.strides]
    return replace(grid, weights=grid.weights * is_uncut)


@given(**GRID_STRATEGIES)
def test_distinct_weights_match_higra(shape, diagonal, seed):
    rng = np.random.default_rng(seed)
    grid = make_integer_grid(rng, shape, diagonal)
    seeds = make_random_seeds(rng, grid.size, 3)
    sources, targets, weights = list_edges(grid)
    higra_graph = higra.UndirectedGraph(grid.size)
    higra_graph.add_edges(sources, targets)
    for forest in map(SpanningForest, get_representations(grid)):
        markers = forest.scatter_seed_labels(*seeds)
        expected = higra.labelisation_seeded_watershed(higra_graph, -weights, markers)
        assert_array_equal(forest.run_kruskal(*seeds), expected)
        assert_array_equal(forest.run_prim(*seeds), expected)


@given(**GRID_STRATEGIES)
def test_forest_is_maximal_with_ties_and_masked_nodes(shape, diagonal, seed):
    rng = np.random.default_rng(seed)
    grid = make_integer_grid(rng, shape, diagonal, 3, masked_fraction=0.2)
    seed_indices, seed_labels = make_random_seeds(rng, grid.size, 3)
    expected_labels, expected_weight = run_naive_kruskal(grid, seed_indices, seed_labels)
    for forest in map(SpanningForest, get_representations(grid)):
        for run_algorithm in (forest.run_kruskal, forest.run_prim):
            labels = run_algorithm(seed_indices, seed_labels)
            assert_array_equal(labels > 0, expected_labels > 0)
            assert_array_equal(labels[seed_indices], seed_labels)
            _, weight = run_naive_kruskal(remove_cut_edges(grid, labels), seed_indices, seed_labels)
            assert weight == expected_weight


@given(**GRID_STRATEGIES)
def test_bottleneck_ranks_and_margins_match_the_widest_paths(shape, diagonal, seed):
    rng = np.random.default_rng(seed)
    grid = make_integer_grid(rng, shape, diagonal, 20, masked_fraction=0.1)
    seed_indices, seed_labels = make_random_seeds(rng, grid.size, 3)
    forest = SpanningForest(grid)
    expected = compute_bottlenecks(grid, seed_indices)
    ranks = forest.compute_bottleneck_ranks(seed_indices)
    assert_array_equal(ranks == NO_EDGE, expected == 0)
    assert_array_equal(rankdata(ranks), rankdata(-expected))
    label_ranks = [
        forest.compute_bottleneck_ranks(seed_indices[seed_labels == label]) for label in (1, 2, 3)
    ]
    best, second_best, _ = np.sort(label_ranks, axis=0).astype(float)
    margin = forest.compute_margin(seed_indices, forest.run_prim(seed_indices, seed_labels))
    assert np.allclose(margin, 1 - best / second_best, atol=1e-6)


def test_prim_splits_a_plateau_at_its_midpoint():
    path = make_integer_grid(np.random.default_rng(0), (1, 30), max_weight=1)
    labels = SpanningForest(path).run_prim(np.array([0, 29]), np.array([1, 2]))
    assert labels.tolist() == [1] * 15 + [2] * 15
