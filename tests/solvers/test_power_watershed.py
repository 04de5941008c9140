"""The power watershed, compared with the random walker of which it is the limit."""

import numpy as np
import pytest
from graphs import (
    GRID_STRATEGIES,
    compute_bottlenecks,
    get_representations,
    make_integer_grid,
    make_random_seeds,
)
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from oracles import solve_random_walker_direct

from napari_graphseg.solvers.graph_types import GridGraph
from napari_graphseg.solvers.power_watershed import PlateauSystem
from napari_graphseg.solvers.spanning_forest import SpanningForest


def compute_probabilities(graph, seed_indices, seed_labels, reconstruct=False):
    system = PlateauSystem(SpanningForest(graph), seed_indices, seed_labels, reconstruct)
    return np.array(list(system.iter_probabilities()))[:, system.variable_index]


def test_heavier_edge_is_contracted_before_the_plateau_is_solved():
    path = GridGraph((1, 4), ((0, 1),), np.float32([[1, 2, 1, 0]]))
    probabilities = compute_probabilities(path, np.array([0, 3]), np.array([1, 2]))
    assert np.allclose(probabilities[1], [0, 0.5, 0.5, 1])


@given(**GRID_STRATEGIES, reconstruct=st.booleans())
def test_result_matches_the_random_walker_on_a_high_power(shape, diagonal, seed, reconstruct):
    rng = np.random.default_rng(seed)
    grid = make_integer_grid(rng, shape, diagonal, 3)
    seed_indices, seed_labels = make_random_seeds(rng, grid.size, 3)
    weights = grid.to_matrix().tocoo()
    if reconstruct:
        bottlenecks = compute_bottlenecks(grid, seed_indices)
        limits = np.maximum(bottlenecks[weights.row], bottlenecks[weights.col])
        weights.data = np.minimum(weights.data, limits)
    weights.data = 1e5**weights.data
    expected = solve_random_walker_direct(weights.tocsr(), seed_indices, seed_labels)
    for graph in get_representations(grid):
        probabilities = compute_probabilities(graph, seed_indices, seed_labels, reconstruct)
        assert np.abs(probabilities - expected).max() < 0.01


@given(**GRID_STRATEGIES)
def test_distinct_weights_give_the_spanning_forest(shape, diagonal, seed):
    rng = np.random.default_rng(seed)
    grid = make_integer_grid(rng, shape, diagonal)
    seeds = make_random_seeds(rng, grid.size, 3)
    expected = SpanningForest(grid).run_kruskal(*seeds) == np.array([[1], [2], [3]])
    assert_array_equal(compute_probabilities(grid, *seeds), expected)


@pytest.mark.parametrize("label_count", [3, 11])
def test_large_plateau_matches_the_random_walker(label_count):
    rng = np.random.default_rng(0)
    grid = make_integer_grid(rng, (70, 80), max_weight=1)
    seeds = make_random_seeds(rng, grid.size, label_count)
    expected = solve_random_walker_direct(grid.to_matrix(), *seeds)
    assert np.abs(compute_probabilities(grid, *seeds) - expected).max() < 0.01
