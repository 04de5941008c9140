"""Random graphs and seeds for the solver tests."""

import numpy as np
from hypothesis import strategies as st
from scipy import sparse

from napari_graphseg.graph.grid_graph import build_grid_graph, get_neighbor_offsets
from napari_graphseg.solvers.graph_types import CSRGraph

GRID_SHAPES = st.sampled_from([(1, 9), (3, 4), (2, 2), (9, 2), (12, 13), (2, 2, 3), (5, 6, 4)])
RANDOM_SEEDS = st.integers(0, 10**6)
GRID_STRATEGIES = {"shape": GRID_SHAPES, "diagonal": st.booleans(), "seed": RANDOM_SEEDS}


def make_integer_grid(rng, shape, diagonal=False, max_weight=None, masked_fraction=0.0):
    """Make a grid with integer weights in 1..max_weight. By default all weights are distinct."""
    offsets = get_neighbor_offsets(shape, diagonal)
    weights_shape = (len(offsets), *shape)
    if max_weight:
        weights = rng.integers(1, max_weight + 1, weights_shape)
    else:
        weights = 1 + rng.permutation(np.prod(weights_shape)).reshape(weights_shape)
    mask = rng.random(shape) >= masked_fraction
    return build_grid_graph(weights.astype(np.float32), offsets, mask)


def make_log_uniform_grid(rng, shape, decade_count, diagonal=False):
    """Make a grid whose weights span `decade_count` orders of magnitude below 1."""
    offsets = get_neighbor_offsets(shape, diagonal)
    weights = 10 ** rng.uniform(-decade_count, 0, (len(offsets), *shape))
    return build_grid_graph(weights.astype(np.float32), offsets, None)


def make_random_seeds(rng, node_count, label_count):
    """Return the indices and the labels of up to `label_count + 1` seeds that use every label."""
    indices = np.sort(rng.permutation(node_count)[: label_count + 1])
    labels = rng.permutation(np.arange(len(indices)) % label_count + 1)
    return indices, labels.astype(np.int32)


def get_representations(grid):
    """Return `grid` as a GridGraph and as a CSRGraph."""
    return grid, CSRGraph.from_matrix(grid.to_matrix())


def list_edges(graph):
    """Return the sources, the targets and the weights of the edges."""
    upper = sparse.triu(graph.to_matrix()).tocoo()
    return upper.row, upper.col, upper.data


def compute_bottlenecks(graph, seed_indices):
    """Return the minimum weight on each node's widest path to a seed."""
    weights = graph.to_matrix().toarray()
    bottlenecks = np.zeros(graph.size)
    bottlenecks[seed_indices] = np.inf
    while True:
        candidates = np.minimum(weights, bottlenecks).max(axis=1)
        if (candidates <= bottlenecks).all():
            return bottlenecks
        bottlenecks = np.maximum(bottlenecks, candidates)
