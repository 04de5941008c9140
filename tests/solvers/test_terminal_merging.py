"""Merging of terminal capacities, which must preserve the minimum cut."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from napari_graphseg.solvers.graph_types import CSRGraph, GridGraph
from napari_graphseg.solvers.maxflow import INFINITE_CAPACITY, MaxFlowSolver
from napari_graphseg.solvers.maxflow_search import SOURCE
from napari_graphseg.solvers.terminal_merging import merge_terminal_capacities

SHAPE = (12, 13)


@pytest.mark.parametrize("is_grid", [True, False])
@pytest.mark.parametrize("random_seed", range(5))
def test_merging_preserves_the_minimum_cut(random_seed, is_grid):
    rng = np.random.default_rng(random_seed)
    weights = rng.random((2, *SHAPE), np.float32) ** 8
    weights[0, :, -1] = weights[1, -1] = 0
    grid = GridGraph(SHAPE, ((0, 1), (1, 0)), weights.reshape(2, -1))
    solver = MaxFlowSolver(grid if is_grid else CSRGraph.from_matrix(grid.to_matrix()))
    nodes = np.arange(grid.size, dtype=np.uint32)
    terminal_capacities = rng.integers(-1000, 1000, grid.size, np.int32)
    terminal_capacities[::4] *= 50_000
    terminal_capacities[[20, 130]] = [INFINITE_CAPACITY, -INFINITE_CAPACITY]
    solver.compute_flow(nodes, solver.capacities.copy(), terminal_capacities, lambda: None)
    expected = solver.tree_of_node == SOURCE

    residuals = solver.capacities.copy()
    merge_terminal_capacities(solver.arcs, nodes, residuals, terminal_capacities)
    assert np.count_nonzero(terminal_capacities) < grid.size / 2
    assert residuals.min() >= 0
    solver.compute_flow(nodes, residuals, terminal_capacities, lambda: None)
    assert_array_equal(solver.tree_of_node == SOURCE, expected)
