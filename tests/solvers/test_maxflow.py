"""Minimum cuts, compared with exhaustive search and PyMaxflow."""

from itertools import product

import maxflow as pymaxflow
import numpy as np
import pytest
from graphs import GRID_STRATEGIES, RANDOM_SEEDS, get_representations, list_edges, make_integer_grid
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from napari_graphseg.solvers import maxflow
from napari_graphseg.solvers.maxflow import compute_min_cut


def compute_cut_cost(graph, terminal_weights, is_source_side):
    sources, targets, weights = list_edges(graph)
    terminal_costs = np.maximum(np.where(is_source_side, -terminal_weights, terminal_weights), 0)
    is_cut = is_source_side[..., sources] != is_source_side[..., targets]
    return is_cut @ weights + terminal_costs.astype(float).sum(axis=-1)


def compute_pymaxflow_flow(graph, terminal_weights):
    sources, targets, weights = list_edges(graph)
    network = pymaxflow.GraphFloat()
    nodes = network.add_nodes(graph.size)
    network.add_edges(sources, targets, weights, weights)
    finite_weights = terminal_weights.clip(-1e9, 1e9)
    network.add_grid_tedges(nodes, np.maximum(finite_weights, 0), np.maximum(-finite_weights, 0))
    return network.maxflow()


def make_terminal_weights(rng, node_count, density):
    weights = rng.integers(-12, 13, node_count) * (rng.random(node_count) < density)
    weights = weights.astype(np.float32)
    weights[rng.permutation(node_count)[:2]] = [np.inf, -np.inf]
    return weights


@given(seed=RANDOM_SEEDS, diagonal=st.booleans())
def test_cut_has_minimum_cost_and_the_smallest_source_side(seed, diagonal):
    rng = np.random.default_rng(seed)
    grid = make_integer_grid(rng, (3, 4), diagonal, 3, masked_fraction=0.1)
    terminal_weights = make_terminal_weights(rng, 12, density=0.6)
    partitions = np.array(list(product([False, True], repeat=12)))
    costs = compute_cut_cost(grid, terminal_weights, partitions)
    for graph in get_representations(grid):
        cut = compute_min_cut(graph, terminal_weights)
        assert cut.flow == costs.min()
        assert_array_equal(cut.is_source_side, partitions[costs == costs.min()].all(axis=0))


@given(**GRID_STRATEGIES, density=st.sampled_from([0, 0.1, 1]))
def test_flow_matches_pymaxflow_and_the_cut_cost(shape, diagonal, seed, density):
    rng = np.random.default_rng(seed)
    grid = make_integer_grid(rng, shape, diagonal, 9)
    terminal_weights = make_terminal_weights(rng, grid.size, density)
    for graph in get_representations(grid):
        cut = compute_min_cut(graph, terminal_weights)
        assert cut.flow == compute_pymaxflow_flow(graph, terminal_weights)
        assert cut.flow == compute_cut_cost(graph, terminal_weights, cut.is_source_side)


@pytest.mark.parametrize("scale", [1e-20, 0.37, 1e20])
@pytest.mark.parametrize("density", [0.02, 1])
def test_cut_is_invariant_to_partitioning_and_scale(monkeypatch, scale, density):
    rng = np.random.default_rng(0)
    grid = make_integer_grid(rng, (60, 70), True, 5)
    terminal_weights = make_terminal_weights(rng, grid.size, density)
    expected_side = compute_min_cut(grid, terminal_weights).is_source_side
    expected_flow = compute_pymaxflow_flow(grid, terminal_weights)
    monkeypatch.setattr(maxflow, "_MIN_PARTITION_SIZE", 100)
    monkeypatch.setattr(maxflow, "get_thread_count", lambda: 7)
    assert_array_equal(compute_min_cut(grid, terminal_weights).is_source_side, expected_side)
    grid.weights[:] *= scale
    scaled_cut = compute_min_cut(grid, terminal_weights * np.float32(scale))
    assert scaled_cut.flow == pytest.approx(expected_flow * scale, rel=1e-6, abs=0)
