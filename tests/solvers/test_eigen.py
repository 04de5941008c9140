"""The eigensolver, compared with closed forms, dense solves and shift-invert solves."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, sparse
from scipy.sparse.linalg import eigsh
from synthetic_images import make_ball

from napari_graphseg.errors import ConvergenceError, InvalidInputError
from napari_graphseg.graph.edge_costs import compute_edge_costs
from napari_graphseg.graph.grid_graph import (
    build_conductance_graph,
    build_grid_graph,
    get_neighbor_offsets,
)
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.solvers.eigen import eigenpairs
from napari_graphseg.solvers.graph_types import CSRGraph


def make_path_graph(node_count):
    return build_grid_graph(np.ones((1, 1, node_count), np.float32), ((0, 1),), None)


@pytest.mark.parametrize("node_count", [2, 3, 10, 5000])
def test_fiedler_vector_of_a_path_is_a_cosine(node_count):
    (value,), (vector,) = eigenpairs(make_path_graph(node_count), 1, 1e-4)
    assert value == pytest.approx(1 - np.cos(np.pi / (node_count - 1)), rel=1e-4)
    assert vector / vector[0] == pytest.approx(np.cos(np.linspace(0, np.pi, node_count)), abs=1e-3)


@given(size=st.integers(3, 60), count=st.integers(1, 8), seed=st.integers(0, 999))
def test_random_graphs_match_a_dense_solve(size, count, seed):
    rng = np.random.default_rng(seed)
    count = min(count, size - 1)
    is_edge = (rng.random((size, size)) < rng.random() ** 2) | np.eye(size, k=1, dtype=bool)
    W = np.triu(is_edge * 10 ** rng.uniform(-4, 0, (size, size)), 1)
    W += W.T
    D = np.diag(W.sum(axis=1))
    values, vectors = eigenpairs(CSRGraph.from_matrix(W), count)
    assert values == pytest.approx(linalg.eigvalsh(D - W, D)[1 : count + 1], rel=1e-3)
    assert vectors @ D @ vectors.T == pytest.approx(np.eye(count), abs=1e-3)
    assert vectors @ D.diagonal() == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize(("shape", "beta"), [((90, 70), 1), ((90, 70), 50), ((12, 16, 20), 5)])
def test_image_graphs_match_shift_invert(shape, beta):
    image = NormalizedImage(make_ball(shape).image)
    offsets = get_neighbor_offsets(shape)
    graph = build_conductance_graph(image, offsets, compute_edge_costs(image, offsets, None), beta)
    W = graph.to_matrix()
    D = sparse.diags_array(W.sum(axis=1))
    expected_values, expected_vectors = eigsh(
        (D - W).tocsc(), 5, D.tocsc(), sigma=-1e-9, v0=np.arange(graph.size) + 1.0
    )
    order = np.argsort(expected_values)
    values, vectors = eigenpairs(graph, 4)
    assert values == pytest.approx(expected_values[order[1:]], rel=1e-3)
    assert abs(vectors[0] @ D @ expected_vectors[:, order[1]]) > 0.9999


def test_components_add_zero_eigenvalues_but_isolated_nodes_do_not():
    W = linalg.block_diag(*(1 - np.eye(size) for size in (30, 1, 7, 12)))
    values, _ = eigenpairs(CSRGraph.from_matrix(W), 3)
    assert values == pytest.approx([0, 0, 30 / 29], abs=1e-5)


def test_excessive_count_is_rejected():
    with pytest.raises(InvalidInputError, match="count=4 .* 4 non-isolated nodes"):
        eigenpairs(make_path_graph(4), 4)


def test_unreachable_tolerance_raises():
    with pytest.raises(ConvergenceError):
        eigenpairs(make_path_graph(300), 1, tolerance=1e-14)
