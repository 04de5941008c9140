"""Graph contraction: merge groups of nodes, and sum the weights between the groups."""

import numpy as np

from napari_graphseg.core.jit import jit_kernel
from napari_graphseg.core.parallel import parallel_map_ranges
from napari_graphseg.solvers.graph_types import CSRGraph, Graph, GridGraph

_NODES_PER_TASK = 70_000
_MAX_TASK_COUNT = 8  # each task allocates one int64 for every group


def contract_graph(graph: Graph, group_of_node: np.ndarray, group_count: int) -> CSRGraph:
    """Return the graph with one node for each group.

    Edges inside a group and edges of weight 0 are dropped. The order of the remaining entries
    depends only on which weights are positive.

    Parameters
    ----------
    graph : GridGraph or CSRGraph
        The graph to contract.
    group_of_node : (N,) ndarray of uint32
        The group of each node, less than `group_count`.
    group_count : int
        The number of nodes in the result.

    Examples
    --------
    >>> triangle = CSRGraph.from_matrix(1 - np.eye(3))
    >>> contract_graph(triangle, np.uint32([0, 0, 1]), 2).weights.tolist()
    [2.0, 2.0]
    """
    member_indptr = np.zeros(group_count + 2, np.int64)
    members = np.empty(len(group_of_node), np.uint32)
    _sort_by_group(group_of_node, member_indptr, members)
    indptr = np.zeros(group_count + 1, np.int64)

    def contract_range(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(graph, GridGraph):
            capacity = 2 * len(graph.offsets) * int(member_indptr[stop] - member_indptr[start])
        else:
            capacity = len(graph.weights)
        # The capacity is an upper bound. Only the pages that are written use memory.
        indices = np.empty(capacity, np.uint32)
        weights = np.empty(capacity, np.float32)
        entry_ends = np.zeros(group_count, np.int64)
        groups = (group_of_node, member_indptr, members, start, stop)
        outputs = (indptr[1:], indices, weights, entry_ends)
        if isinstance(graph, GridGraph):
            count = _contract_grid(graph.weights, graph.strides, *groups, *outputs)
        else:
            count = _contract_csr(graph.indptr, graph.indices, graph.weights, *groups, *outputs)
        return indices[:count], weights[:count]

    groups_per_task = max(
        group_count * _NODES_PER_TASK // max(len(group_of_node), 1),
        group_count // _MAX_TASK_COUNT,
        1,
    )
    results = parallel_map_ranges(contract_range, group_count, groups_per_task)
    indices, weights = (np.concatenate(arrays) for arrays in zip(*results, strict=True))
    return CSRGraph(np.cumsum(indptr, out=indptr), indices, weights)


@jit_kernel
def _sort_by_group(
    group_of_node: np.ndarray, member_indptr: np.ndarray, members: np.ndarray
) -> None:
    """Counting sort: group g gets the nodes ``members[member_indptr[g]:member_indptr[g + 1]]``."""
    for group in group_of_node:
        member_indptr[group + 2] += 1
    for group in range(2, len(member_indptr)):
        member_indptr[group] += member_indptr[group - 1]
    for i in range(len(group_of_node)):
        cursor = np.uint64(group_of_node[i] + 1)
        members[np.uint64(member_indptr[cursor])] = i
        member_indptr[cursor] += 1


@jit_kernel
def _contract_grid(
    weights: np.ndarray,
    strides: np.ndarray,
    group_of_node: np.ndarray,
    member_indptr: np.ndarray,
    members: np.ndarray,
    start: int,
    stop: int,
    row_lengths: np.ndarray,
    out_indices: np.ndarray,
    out_weights: np.ndarray,
    entry_ends: np.ndarray,
) -> int:
    """Write the rows of the groups ``start:stop``, and return the number of entries.

    ``entry_ends[g] - 1`` is the latest entry whose neighbor is group g.
    """
    entry_count = 0
    for group in range(start, stop):
        row_start = entry_count
        for position in range(member_indptr[group], member_indptr[group + 1]):
            i = np.int64(members[position])
            for direction in range(2 * len(strides)):
                sign = 1 - 2 * (direction & 1)
                j = i + strides[direction >> 1] * sign
                if not 0 <= j < len(group_of_node):
                    continue
                neighbor = group_of_node[j]
                if neighbor == group:
                    continue
                weight = weights[direction >> 1, min(i, j)]
                if entry_ends[neighbor] > row_start:
                    out_weights[entry_ends[neighbor] - 1] += weight
                elif weight > 0:
                    out_indices[entry_count] = neighbor
                    out_weights[entry_count] = weight
                    entry_count += 1
                    entry_ends[neighbor] = entry_count
        row_lengths[group] = entry_count - row_start
    return entry_count


@jit_kernel
def _contract_csr(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    group_of_node: np.ndarray,
    member_indptr: np.ndarray,
    members: np.ndarray,
    start: int,
    stop: int,
    row_lengths: np.ndarray,
    out_indices: np.ndarray,
    out_weights: np.ndarray,
    entry_ends: np.ndarray,
) -> int:
    """The equivalent of `_contract_grid` for a `CSRGraph`."""
    entry_count = 0
    for group in range(start, stop):
        row_start = entry_count
        for position in range(member_indptr[group], member_indptr[group + 1]):
            i = members[position]
            for k in range(indptr[i], indptr[i + 1]):
                neighbor = group_of_node[indices[k]]
                if neighbor == group:
                    continue
                if entry_ends[neighbor] > row_start:
                    out_weights[entry_ends[neighbor] - 1] += weights[k]
                elif weights[k] > 0:
                    out_indices[entry_count] = neighbor
                    out_weights[entry_count] = weights[k]
                    entry_count += 1
                    entry_ends[neighbor] = entry_count
        row_lengths[group] = entry_count - row_start
    return entry_count
