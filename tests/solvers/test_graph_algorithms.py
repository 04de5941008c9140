"""Contraction and the sparse multigrid solver, compared with dense linear algebra."""

import numpy as np
import pytest
from graphs import get_representations, make_log_uniform_grid
from scipy import sparse

from napari_graphseg.solvers.contraction import contract_graph
from napari_graphseg.solvers.sparse_multigrid import ShiftedLaplacian


def test_contraction_equals_the_galerkin_product():
    rng = np.random.default_rng(2)
    grid = make_log_uniform_grid(rng, (7, 9, 8), 2, diagonal=True)
    group_of_node = rng.integers(0, 40, grid.size).astype(np.uint32)
    membership = np.eye(40)[group_of_node]
    expected = (membership.T @ (grid.to_matrix() @ membership)) * (1 - np.eye(40))
    for graph in get_representations(grid):
        contracted = contract_graph(graph, group_of_node, 40)
        assert contracted.to_matrix().toarray() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("shape", [(1, 2), (9, 8), (36, 40), (9, 10, 11)])
@pytest.mark.parametrize("min_log_shift", [-14, 4])
def test_shifted_laplacian_matches_a_dense_solve(shape, min_log_shift):
    rng = np.random.default_rng(3)
    weights = make_log_uniform_grid(rng, shape, 6, diagonal=True).to_matrix()
    links = np.exp(min_log_shift + 4 * rng.exponential(size=(2, weights.shape[0])).clip(0, 4))
    shift = links.sum(axis=0)
    expected = np.linalg.solve(np.diag(weights.sum(axis=1) + shift) - weights, links[0])
    actual = ShiftedLaplacian(weights, shift).solve(np.zeros(len(shift)), links[0], 1e-5)
    assert actual == pytest.approx(expected, abs=1e-3)


def test_shifted_laplacian_solves_beside_a_component_with_a_negligible_shift():
    weights = sparse.csr_array(np.kron(np.eye(2), 1 - np.eye(2)))
    system = ShiftedLaplacian(weights, np.array([1, 1, 1e-25, 1e-25]))
    actual = system.solve(np.full(4, 0.5), np.array([1, 0, 0, 0]), 1e-3)
    assert actual == pytest.approx([2 / 3, 1 / 3, 0, 0], abs=1e-3)
