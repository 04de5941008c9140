"""Aggregation of strongly connected cells, which reduces the size of the eigenproblems.

The contracted graph keeps each aggregate's internal weight as a loop, so a normalized cut between
aggregates has the same cost as on the cells.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from napari_graphseg.core.jit import jit_kernel
from napari_graphseg.solvers.graph_types import GridGraph
from napari_graphseg.solvers.laplacian import compute_degrees

_MERGED_FRACTION = 0.75  # of the aggregates in one round; the most isolated ones wait
_TARGET_TOLERANCE = 1.2  # further rounds would merge only a few aggregates each


def aggregate_cells(graph: GridGraph, target_count: int, min_coupling: float) -> np.ndarray:
    """Merge adjacent cells in rounds, in which each aggregate joins its strongest neighbor.

    Parameters
    ----------
    graph : GridGraph
    target_count : int
        Merging stops at about this number of aggregates.
    min_coupling : float
        An aggregate joins no neighbor that has at most this fraction of its total degree. That
        fraction is a lower bound on the normalized cut that isolates the aggregate.

    Returns
    -------
    aggregate_of_cell : (N,) ndarray of int
    """
    is_adjacent = np.abs(graph.offsets).max(axis=1) == 1
    offsets = tuple(graph.offsets[index] for index in np.flatnonzero(is_adjacent))
    weights = GridGraph(graph.shape, offsets, graph.weights[is_adjacent]).to_matrix()
    volumes = compute_degrees(graph).astype(float)
    aggregate_of_cell: np.ndarray = np.arange(graph.size)
    while (count := len(volumes)) > _TARGET_TOLERANCE * target_count:
        neighbors, max_weights = _find_strongest_neighbors(
            weights.indptr, weights.indices, weights.data
        )
        couplings = max_weights / volumes
        merge_count = min(int(np.ceil(_MERGED_FRACTION * count)), count - target_count)
        nodes = np.argsort(-couplings, kind="stable")[:merge_count]
        nodes = nodes[couplings[nodes] > min_coupling]
        if not nodes.size:
            break
        links = sparse.csr_array((np.ones(len(nodes)), (nodes, neighbors[nodes])), weights.shape)
        _, parents = connected_components(links, directed=False)
        weights = contract_graph(weights, parents)
        volumes = np.bincount(parents, volumes)
        aggregate_of_cell = parents[aggregate_of_cell]
    return aggregate_of_cell


def contract_graph(weights: sparse.csr_array, parents: np.ndarray) -> sparse.csr_array:
    """Sum the symmetric `weights` over the nodes with the same value in `parents`."""
    node_count = len(parents)
    assignment = sparse.csr_array((np.ones(node_count), parents, np.arange(node_count + 1)))
    return sparse.csr_array(assignment.T.tocsr() @ weights @ assignment)


def extract_subgraph(weights: sparse.csr_array, mask: np.ndarray) -> sparse.csr_array:
    """Return ``weights[mask][:, mask]``, without the call overhead of SciPy's indexing."""
    new_indices = np.cumsum(mask, dtype=np.int32) - 1
    is_retained = mask[weights.indices] & np.repeat(mask, np.diff(weights.indptr))
    entries = np.flatnonzero(is_retained)
    row_starts = np.append(weights.indptr[:-1][mask], weights.nnz)
    indptr = np.searchsorted(entries, row_starts).astype(np.int32)
    arrays = (weights.data[entries], new_indices[weights.indices[entries]], indptr)
    return sparse.csr_array(arrays, shape=(len(indptr) - 1,) * 2)


@jit_kernel
def _find_strongest_neighbors(
    indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the column and the value of each CSR row's largest off-diagonal entry."""
    neighbors = np.zeros(len(indptr) - 1, np.int64)
    max_weights = np.zeros(len(neighbors))
    for node in range(len(neighbors)):
        for edge in range(indptr[node], indptr[node + 1]):
            if indices[edge] != node and weights[edge] > max_weights[node]:
                neighbors[node] = indices[edge]
                max_weights[node] = weights[edge]
    return neighbors, max_weights
