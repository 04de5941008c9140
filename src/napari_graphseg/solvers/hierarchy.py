"""The multigrid hierarchy of a graph. It does not depend on the seeds, so solves share it."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from napari_graphseg.core.jit import jit_kernel
from napari_graphseg.solvers.aggregation import aggregate_grid_blocks, aggregate_pairs
from napari_graphseg.solvers.contraction import contract_graph
from napari_graphseg.solvers.graph_types import CSRGraph, Graph, GridGraph
from napari_graphseg.solvers.laplacian import compute_degrees

Coarsener = Callable[[Graph, np.ndarray], tuple[np.ndarray, CSRGraph]]
"""``coarsen(graph, degrees)`` returns each node's aggregate, and the graph of the aggregates."""

_SORT_WINDOW_SIZE = 1024  # rows are sorted by length within windows, which preserves locality
_MAX_SORT_KEY = 40  # longer rows are sorted as if they had this length
_MIN_COARSENING_RATIO = 2.5  # the reduction in nodes that pays for visiting a level twice


class MultigridHierarchy:
    """A graph and its coarse levels, down to one node for each connected component.

    The coarse levels share one node numbering, finest first, so that a single kernel runs a whole
    cycle. The first node of each level represents the isolated nodes of the next finer level.

    Parameters
    ----------
    graph : GridGraph or CSRGraph
        The fine graph.
    coarsen : callable, optional
        Builds each level from the previous one. The default is `coarsen_graph`.

    Attributes
    ----------
    graph : GridGraph or CSRGraph
        The fine graph.
    degrees : (N,) ndarray of float32
        The weighted degrees of the fine graph.
    aggregate_of_node : (N,) ndarray of uint32
        The node on coarse level 0 of each fine node.
    coarse_graph : CSRGraph
        The disjoint union of the coarse levels, with permuted rows.
    node_of_row : ndarray of uint32
        The coarse node that each row of `coarse_graph` describes.
    coarse_degrees : ndarray of float32
        The weighted degree of each coarse node.
    level_bounds : ndarray of int64
        Level ``l`` has the coarse nodes ``level_bounds[l]:level_bounds[l + 1]``.
    parents : ndarray of uint32
        The node on the next level of each coarse node. The last level has no entries.
    recursion_counts : ndarray of int64
        The number of times that a visit to each level descends to the next.
    schedule : ndarray of int64
        The levels in the order in which one cycle visits them.
    """

    def __init__(self, graph: Graph, coarsen: Coarsener | None = None) -> None:
        coarsen = coarsen or coarsen_graph
        self.graph = graph
        self.degrees = compute_degrees(graph)
        self.aggregate_of_node, level = coarsen(graph, self.degrees)
        levels = [level]
        level_degrees = [compute_degrees(level)]
        level_parents = []
        while len(level.weights):
            parents, level = coarsen(level, level_degrees[-1])
            levels.append(level)
            level_parents.append(parents)
            level_degrees.append(compute_degrees(level))
        sizes = [level.size for level in levels]
        self.level_bounds = np.cumsum([0, *sizes], dtype=np.int64)
        first_nodes = self.level_bounds.astype(np.uint32)
        for parents, first_node in zip(level_parents, first_nodes[1:], strict=False):
            parents += first_node
        self.parents = np.concatenate([*level_parents, np.empty(0, np.uint32)])
        self.coarse_graph, self.node_of_row = _concatenate_levels(levels, first_nodes)
        self.coarse_degrees = np.concatenate(level_degrees)
        self.recursion_counts = _choose_recursion_counts(sizes)
        self.schedule = _build_schedule(self.recursion_counts)

    def estimate_lu_cost(self, level: int) -> float:
        """Estimate the cost of factorizing a level, as nodes × (mean neighbor count)²."""
        start, stop = self.level_bounds[level : level + 2]
        entry_count = self.coarse_graph.indptr[stop] - self.coarse_graph.indptr[start]
        return float(entry_count) ** 2 / (stop - start)

    def build_level_matrix(self, level: int) -> sparse.csr_array:
        """Return the float64 weight matrix of one coarse level, with rows in node order."""
        start, stop = self.level_bounds[level : level + 2]
        indptr = self.coarse_graph.indptr[start : stop + 1]
        entries = slice(indptr[0], indptr[-1])
        indices = self.coarse_graph.indices[entries] - np.uint32(start)
        graph = CSRGraph(indptr - indptr[0], indices, self.coarse_graph.weights[entries])
        return graph.to_matrix()[np.argsort(self.node_of_row[start:stop])]


def coarsen_graph(graph: Graph, degrees: np.ndarray) -> tuple[np.ndarray, CSRGraph]:
    """Return the aggregate of each node, and the graph of the aggregates."""
    if isinstance(graph, GridGraph):
        aggregate_of_node, aggregate_count = aggregate_grid_blocks(graph, degrees)
        return aggregate_of_node, contract_graph(graph, aggregate_of_node, aggregate_count)
    pair_of_node, pair_count = aggregate_pairs(graph, degrees)
    pair_graph = contract_graph(graph, pair_of_node, pair_count)
    # The smoother acts on the original nodes, so their degrees determine the quality of a merge.
    member_degrees = np.bincount(pair_of_node, degrees, pair_count)
    aggregate_of_pair, aggregate_count = aggregate_pairs(pair_graph, member_degrees)
    # A pair that is a whole connected component is isolated, but needs a node of its own.
    isolated_pairs = np.flatnonzero(aggregate_of_pair[1:] == 0) + 1
    aggregate_of_pair[isolated_pairs] = aggregate_count + np.arange(len(isolated_pairs))
    aggregate_count += len(isolated_pairs)
    coarse_graph = contract_graph(pair_graph, aggregate_of_pair, aggregate_count)
    return aggregate_of_pair[pair_of_node], coarse_graph


def _concatenate_levels(
    levels: list[CSRGraph], first_nodes: np.ndarray
) -> tuple[CSRGraph, np.ndarray]:
    """Return the disjoint union of `levels`, and the node of each of its rows.

    Rows are sorted by length, which makes the branches of the loops over them predictable.
    """
    node_count = int(first_nodes[-1])
    entry_count = sum(len(level.weights) for level in levels)
    union = CSRGraph(
        np.zeros(node_count + 1, np.int64),
        np.empty(entry_count, np.uint32),
        np.empty(entry_count, np.float32),
    )
    node_of_row = np.empty(node_count, np.uint32)
    cursors = np.empty(_MAX_SORT_KEY + 2, np.int64)
    outputs = (union.indptr, union.indices, union.weights, node_of_row)
    for level, first_node in zip(levels, first_nodes, strict=False):
        _append_rows(level.indptr, level.indices, level.weights, first_node, *outputs, cursors)
    return union, node_of_row


def _choose_recursion_counts(level_sizes: list[int]) -> np.ndarray:
    """Plan a W-cycle that descends twice only where the levels have shrunk sufficiently."""
    counts = []
    last_repeated_size = level_sizes[0]
    for size in level_sizes[1:]:
        if size * _MIN_COARSENING_RATIO <= last_repeated_size:
            counts.append(2)
            last_repeated_size = size
        else:
            counts.append(1)
    return np.array([*counts, 0], np.int64)


def _build_schedule(recursion_counts: np.ndarray) -> np.ndarray:
    """Unroll the recursion of one cycle into a sequence of levels."""
    schedule: list[int] = []
    for level in reversed(range(len(recursion_counts))):
        descent = [*schedule, level]
        schedule = [level, *descent * recursion_counts[level]]
    return np.array(schedule, np.int64)


@jit_kernel
def _append_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    first_node: int,
    out_indptr: np.ndarray,
    out_indices: np.ndarray,
    out_weights: np.ndarray,
    node_of_row: np.ndarray,
    cursors: np.ndarray,
) -> None:
    """Append the rows of one level, with a counting sort by length inside each window."""
    node_count = len(indptr) - 1
    entry_count = out_indptr[first_node]
    for window_start in range(0, node_count, _SORT_WINDOW_SIZE):
        window = range(window_start, min(window_start + _SORT_WINDOW_SIZE, node_count))
        for length in range(len(cursors)):
            cursors[length] = 0 if length else first_node + window_start
        for i in window:
            cursors[min(indptr[i + 1] - indptr[i], _MAX_SORT_KEY) + 1] += 1
        for length in range(1, len(cursors)):
            cursors[length] += cursors[length - 1]
        for i in window:
            length = min(indptr[i + 1] - indptr[i], _MAX_SORT_KEY)
            node_of_row[cursors[length]] = first_node + i
            cursors[length] += 1
        for row in window:
            i = node_of_row[first_node + row] - first_node
            for k in range(indptr[i], indptr[i + 1]):
                out_indices[entry_count] = first_node + indices[k]
                out_weights[entry_count] = weights[k]
                entry_count += 1
            out_indptr[first_node + row + 1] = entry_count
