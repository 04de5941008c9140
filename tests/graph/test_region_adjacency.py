"""Region adjacency graphs, compared with direct measurement of the pixels."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from napari_graphseg.graph.region_adjacency import (
    RegionAdjacencyGraph,
    compute_boundary_means,
    find_unique_pairs,
)
from napari_graphseg.solvers.contraction import contract_graph
from napari_graphseg.solvers.graph_types import GridGraph


def test_merged_attributes_equal_the_means_over_the_members():
    rng = np.random.default_rng(0)
    edges = np.array(np.triu_indices(9, 1))
    node_sizes = rng.uniform(1, 5, 9)
    edge_sizes = rng.uniform(1, 5, 36)
    colors = rng.random((9, 3))
    contrasts = rng.normal(size=36)
    graph = RegionAdjacencyGraph(
        node_sizes,
        {"color": colors * node_sizes[:, None]},
        edges,
        edge_sizes,
        {"contrast": contrasts * edge_sizes},
        image_shape=(3, 3),
    )
    groups = np.arange(9) % 3
    merged = graph.merge_regions(groups)
    assert merged.edges.T.tolist() == [[0, 1], [0, 2], [1, 2]]
    for group, color in enumerate(merged.mean_node_attribute("color")):
        assert_allclose(color, np.average(colors, 0, node_sizes * (groups == group)))
    for pair, contrast in zip(merged.edges.T, merged.mean_edge_attribute("contrast"), strict=True):
        is_member = (np.sort(groups[edges.T]) == pair).all(axis=1)
        assert_allclose(contrast, np.average(contrasts, 0, edge_sizes * is_member))


def test_unique_pairs_ignore_order():
    pairs, pair_indices = find_unique_pairs(np.array([70_000, 1, 2]), np.array([2, 0, 70_000]))
    assert_array_equal(pairs.T, [[0, 1], [2, 70_000]])
    assert_array_equal(pair_indices, [1, 0, 1])


def test_boundary_means_include_edges_whose_attribute_is_zero():
    edge_sizes = np.float32([[1, 1, 0, 3, 3, 0]])
    attribute = np.float32([[0, 0, 0, 0, 4, 0]])
    columns = np.uint32([0, 1, 2, 0, 1, 2])
    boundaries = contract_graph(GridGraph((2, 3), ((0, 1),), edge_sizes), columns, 3)
    shifted_graph = GridGraph((2, 3), ((0, 1),), edge_sizes * (attribute + 1))
    means = compute_boundary_means(shifted_graph, columns, boundaries, shift=1)
    assert boundaries.indices.tolist() == [1, 2, 0, 1]
    assert means.tolist() == [0, 3, 0, 3]
