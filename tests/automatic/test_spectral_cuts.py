"""The stages of the three cuts, against their formulas."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, sparse
from scipy import ndimage as ndi
from synthetic_images import make_ball

from napari_graphseg.automatic.spectral import recursive_bisection
from napari_graphseg.automatic.spectral.affinity import build_cartoon_graph
from napari_graphseg.automatic.spectral.aggregation import (
    aggregate_cells,
    contract_graph,
    extract_subgraph,
)
from napari_graphseg.automatic.spectral.boundary_constraints import weaken_stroke_edges
from napari_graphseg.automatic.spectral.discretization import discretize_eigenvectors
from napari_graphseg.automatic.spectral.downsampling import DownsamplingGrid
from napari_graphseg.automatic.spectral.multiscale import build_eigenproblem, build_layer_graphs
from napari_graphseg.automatic.spectral.ncut import build_ncut_graph
from napari_graphseg.automatic.spectral.options import MultiscaleOptions, NcutOptions
from napari_graphseg.automatic.spectral.recursive_bisection import bisect_graph, partition_graph
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.solvers.eigen import eigenpairs
from napari_graphseg.solvers.graph_types import CSRGraph
from napari_graphseg.solvers.lobpcg import solve_lobpcg


def make_noise(shape, seed=0, scale=1.0):
    return np.random.default_rng(seed).random((1, *shape), np.float32) * np.float32(scale)


def compute_normalized_cut(W, side):
    cut = W[side][:, ~side].sum()
    return cut / W[side].sum() + cut / W[~side].sum()


def test_cartoon_graph_has_inner_product_weights():
    graph = build_cartoon_graph(np.float32([[[0, 0, 1, 1]]]) / 255, (1, 1), eta=5)
    assert graph.weights[0] == pytest.approx([1, 1 / (1 + 5 / 4), 1 / (1 + 5 / 4), 0])


@pytest.mark.parametrize("seed", range(3))
def test_bisection_thresholds_exact_fiedler_vector(seed):
    weights = build_cartoon_graph(make_noise((7, 12), seed, 0.01), (1, 1), 5).to_matrix()
    W = weights.toarray()
    D = np.diag(W.sum(axis=1))
    fiedler = linalg.eigh(D - W, D)[1][:, 1]
    cost, side = bisect_graph(weights, optimize_threshold=False)
    assert np.array_equal(side == side[0], np.sign(fiedler) == np.sign(fiedler[0]))
    assert cost == pytest.approx(compute_normalized_cut(W, side))
    min_cost = min(compute_normalized_cut(W, fiedler > level) for level in np.sort(fiedler)[:-1])
    assert bisect_graph(weights)[0] == pytest.approx(min_cost, rel=0.01)


@given(st.integers(1, 12), st.integers(2, 12), st.integers(2, 9), st.booleans(), st.integers(0, 99))
def test_partition_returns_requested_count_of_connected_regions(
    rows, columns, count, optimize_threshold, seed
):
    count = min(count, rows * columns)
    graph = build_cartoon_graph(make_noise((rows, columns), seed), (1, 1), 5)
    regions = partition_graph(graph, count, optimize_threshold=optimize_threshold).reshape(
        rows, columns
    )
    assert np.unique(regions).tolist() == list(range(count))
    assert all(ndi.label(regions == k, np.ones((3, 3)))[1] == 1 for k in range(count))


def test_stroke_moves_cut_of_constant_image():
    graph = build_cartoon_graph(np.zeros((1, 12, 24), np.float32), (1, 1), 5)
    assert bisect_graph(graph.to_matrix())[1].sum() == 12 * 12
    stroke_mask = np.indices((12, 24))[1] == 6
    weaken_stroke_edges(graph, stroke_mask, np.where(stroke_mask, 0.5, 0))
    assert np.unique(graph.weights) == pytest.approx([0, 0.005, 1])
    side = bisect_graph(graph.to_matrix())[1].reshape(12, 24)
    assert (side[:, :6] == side[0, 0]).all()
    assert (side[:, 7:] != side[0, 0]).all()


def test_ncut_graph_weights_all_pairs_within_radius():
    values = make_noise((6, 9), scale=0.2)
    coordinates = np.indices((6, 9)).reshape(2, -1, 1)
    squared_distances = ((coordinates - coordinates.transpose(0, 2, 1)) ** 2).sum(axis=0)
    expected = np.exp(
        -(np.subtract.outer(values.ravel(), values.ravel()) ** 2) / 0.01 - squared_distances / 16
    )
    actual = (
        build_ncut_graph(values, (1, 1), NcutOptions(contrast=0.1, radius=5)).to_matrix().toarray()
    )
    assert actual == pytest.approx(
        expected * (squared_distances > 0) * (squared_distances <= 25), abs=1e-5
    )


def test_discretization_recovers_disconnected_cliques():
    sizes = [5, 40, 9, 3]
    W = linalg.block_diag(*(1 - np.eye(n) for n in sizes))
    clusters = discretize_eigenvectors(eigenpairs(CSRGraph.from_matrix(W), 3)[1], W.sum(axis=1))
    assert np.array_equal(clusters[:, None] == clusters, W + np.eye(len(W)) > 0)


def make_layer_graphs(shape, count):
    image = NormalizedImage(make_ball(shape).image)
    return build_layer_graphs(
        image.values,
        DownsamplingGrid.from_image(image, image.size),
        MultiscaleOptions(layers=count),
    )


def test_multiscale_eigenpairs_match_dense_constrained_problem():
    graphs = make_layer_graphs((14, 20), 3)
    W = sparse.block_diag([graph.to_matrix() for graph in graphs]).toarray()
    layer_starts = np.cumsum([0] + [graph.size for graph in graphs])
    constraints = -np.eye(len(W))
    for level in (1, 2):
        children = layer_starts[level - 1] + np.arange(graphs[level - 1].size).reshape(
            graphs[level - 1].shape
        )
        for k, (y, x) in enumerate(np.ndindex(graphs[level].shape)):
            block = children[3 * y : 3 * y + 3, 3 * x : 3 * x + 3]
            constraints[layer_starts[level] + k, block] = 1 / block.size
    inverse_root_degrees = W.sum(axis=1) ** -0.5
    null_space = linalg.null_space(constraints[layer_starts[1] :] * inverse_root_degrees)
    expected, eigenvectors = linalg.eigh(
        null_space.T
        @ (np.eye(len(W)) - inverse_root_degrees[:, None] * W * inverse_root_degrees)
        @ null_space
    )
    values, vectors = solve_lobpcg(build_eigenproblem(graphs), 3)
    assert values == pytest.approx(expected[1:4], rel=1e-3)
    finest = (inverse_root_degrees * (null_space @ eigenvectors[:, 1]))[: layer_starts[1]]
    assert abs(np.corrcoef(finest, vectors[0])[0, 1]) > 0.999


def test_single_layer_matches_normalized_cut():
    graphs = make_layer_graphs((14, 20), 1)
    assert solve_lobpcg(build_eigenproblem(graphs), 3)[0] == pytest.approx(
        eigenpairs(graphs[0], 3)[0], rel=1e-3
    )


def test_downsampling_grid_is_isotropic_and_averages_pixels():
    grid = DownsamplingGrid.from_image(
        NormalizedImage(np.zeros((10, 81, 83)), spacing=(8, 1, 1)), 1000
    )
    assert grid.shape == (10, 10, 10)
    cells = make_noise(grid.shape)
    assert grid.downsample_values(grid.upsample_values(cells[0])[None]) == pytest.approx(
        cells, abs=1e-6
    )


@pytest.mark.parametrize("shape", [(30, 40), (8, 12, 14)])
def test_contraction_preserves_normalized_cuts(shape):
    graph = build_cartoon_graph(make_noise(shape, scale=0.03), (1,) * len(shape), 0.1, True)
    aggregates = aggregate_cells(graph, 50, 0)
    assert 25 <= aggregates.max() < 60
    contracted = contract_graph(graph.to_matrix(), aggregates)
    side = np.random.default_rng(0).random(contracted.shape[0]) < 0.5
    expected = compute_normalized_cut(graph.to_matrix().toarray(), side[aggregates])
    assert compute_normalized_cut(contracted.toarray(), side) == pytest.approx(expected)
    subgraph = extract_subgraph(contracted, side)
    assert np.array_equal(subgraph.toarray(), contracted.toarray()[side][:, side])


def test_aggregation_retains_more_objects_than_its_target_count():
    rows, columns = np.indices((60, 60)) // 6
    tiles = (rows % 3 * 3 + columns % 3) / np.float32(8)
    graph = build_cartoon_graph(np.float32([tiles]), (1, 1), 0.1, long_range=True)
    aggregates = aggregate_cells(graph, 20, min_coupling=0.002).reshape(tiles.shape)
    assert len(np.unique(aggregates[3::6, 3::6])) == 100


def test_large_graph_with_loops_is_bisected_like_a_dense_one(monkeypatch):
    graph = build_cartoon_graph(make_noise((30, 50), scale=0.01), (1, 1), 5)
    weights = contract_graph(graph.to_matrix(), aggregate_cells(graph, 200, 0))
    expected_cost, _ = bisect_graph(weights)
    monkeypatch.setattr(recursive_bisection, "_MAX_DENSE_SIZE", 0)
    assert bisect_graph(weights)[0] == pytest.approx(expected_cost, rel=0.01)
