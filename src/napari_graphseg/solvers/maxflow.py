"""Maximum flows and minimum cuts, by the Boykov-Kolmogorov algorithm.

Capacities are rounded to integers, so the result is exact and independent of the thread count:
the source side is the smallest of any minimum cut.

References
----------
Y. Boykov and V. Kolmogorov, "An experimental comparison of min-cut/max-flow algorithms for energy
minimization in vision", IEEE TPAMI 26(9), 2004.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from napari_graphseg.core.jit import jit_kernel
from napari_graphseg.core.parallel import get_thread_count, parallel_map, parallel_map_ranges
from napari_graphseg.core.progress import ProgressCallback, ignore_progress
from napari_graphseg.solvers.adjacency import ArcList
from napari_graphseg.solvers.graph_types import Graph
from napari_graphseg.solvers.laplacian import compute_degrees
from napari_graphseg.solvers.maxflow_search import (
    EXCLUDED,
    NODE_DTYPE,
    SOURCE,
    PartitionSearch,
    initialize_trees,
)

_MAX_DEGREE = 2**29  # the total integer capacity of one node's arcs
_MAX_SCALE_EXPONENT = 120  # keeps the scale finite in float32
_MIN_PARTITION_SIZE = 30_000  # nodes for each thread

INFINITE_CAPACITY = 2 * _MAX_DEGREE
"""A terminal capacity that no flow can saturate."""


@dataclass(frozen=True, eq=False)
class MinCutResult:
    """A minimum cut.

    Attributes
    ----------
    is_source_side : (N,) ndarray of bool
        Whether each node is on the source side.
    flow : float
        The maximum flow, which equals the cost of the cut.
    """

    is_source_side: np.ndarray
    flow: float


def compute_min_cut(
    graph: Graph, terminal_weights: np.ndarray, progress: ProgressCallback = ignore_progress
) -> MinCutResult:
    """Compute the minimum cut between a source and a sink.

    Parameters
    ----------
    graph : GridGraph or CSRGraph
        Its weights are the capacities in both directions. They are rounded to about 2**-29 of the
        largest degree.
    terminal_weights : (N,) ndarray of float32
        Each node's capacity from the source minus its capacity to the sink. Infinite for a seed.
    progress : callable, optional
        Called with 0 at intervals. It can cancel the computation by raising an exception.

    Examples
    --------
    >>> from napari_graphseg.solvers.graph_types import GridGraph
    >>> path = GridGraph((1, 3), ((0, 1),), np.float32([[2, 1, 0]]))
    >>> cut = compute_min_cut(path, np.float32([np.inf, 0, -np.inf]))
    >>> cut.is_source_side.tolist(), float(cut.flow)
    ([True, True, False], 1.0)
    """
    solver = MaxFlowSolver(graph)
    flow = solver.compute_flow(
        np.arange(graph.size, dtype=np.uint32),
        solver.capacities,
        solver.quantize_weights(terminal_weights),
        lambda: progress(0),
    )
    return MinCutResult(solver.tree_of_node == SOURCE, flow / solver.scale)


class MaxFlowSolver:
    """The buffers for repeated maximum flows on one graph or its subgraphs.

    Attributes
    ----------
    arcs : ArcList
        The arcs of the graph.
    scale : float
        The power of two that converts weights to integer capacities.
    capacities : ndarray of int32
        The capacity of each arc.
    tree_of_node : (N,) ndarray of uint8
        `SOURCE` on the source side of the cut, after `compute_flow`.
    """

    def __init__(self, graph: Graph) -> None:
        self.arcs = ArcList(graph)
        max_degree = float(compute_degrees(graph).max(initial=0)) or 1.0
        self.scale = 2.0 ** min(np.floor(np.log2(_MAX_DEGREE / max_degree)), _MAX_SCALE_EXPONENT)
        self.capacities = self.arcs.expand_edge_values(self.quantize_weights(graph.weights))
        self.tree_of_node = np.full(graph.size, EXCLUDED, np.uint8)
        self._nodes = np.empty(graph.size, NODE_DTYPE)
        self._orphans = np.empty(graph.size, np.uint32)

    def quantize_weights(self, weights: np.ndarray) -> np.ndarray:
        """Convert float32 `weights` to int32 capacities, clipped to ±`INFINITE_CAPACITY`."""
        out = np.empty(weights.shape, np.int32)
        quantize = partial(
            _quantize_values, weights.reshape(-1), np.float32(self.scale), out.reshape(-1)
        )
        parallel_map_ranges(quantize, out.size)
        return out

    def compute_flow(
        self,
        node_indices: np.ndarray,
        residuals: np.ndarray,
        terminal_capacities: np.ndarray,
        check_canceled: Callable[[], object],
    ) -> int:
        """Return the maximum flow through a subgraph, and store its cut in `tree_of_node`.

        Parameters
        ----------
        node_indices : (M,) ndarray of uint32
            The nodes of the subgraph, ascending. All others must be `EXCLUDED` in `tree_of_node`.
        residuals : ndarray of int32
            The capacity of each arc, which is overwritten with its residual capacity.
        terminal_capacities : (M,) ndarray of int32
            Each node's capacity from the source minus its capacity to the sink.
        check_canceled : callable
            Called at intervals. It can cancel the computation by raising an exception.
        """
        initialize = partial(
            initialize_trees, node_indices, terminal_capacities, self._nodes, self.tree_of_node
        )
        parallel_map_ranges(initialize, len(node_indices))
        stages = [[node_indices]]
        partition_count = min(get_thread_count(), len(node_indices) // _MIN_PARTITION_SIZE)
        if partition_count > 1:
            # Most augmenting paths are short, so partitions are solved in parallel first. The
            # final stage reuses their search trees.
            stages.insert(0, np.array_split(node_indices, partition_count))

        def advance_search(search: PartitionSearch) -> None:
            search.advance(self.arcs, residuals, self._nodes, self.tree_of_node, self._orphans)

        flow = 0
        timestamp = 0
        for partitions in stages:
            searches = [PartitionSearch(nodes, timestamp) for nodes in partitions if len(nodes)]
            while unfinished := [search for search in searches if not search.is_finished]:
                check_canceled()
                parallel_map(advance_search, unfinished)
            flow += sum(search.flow for search in searches)
            timestamp = max((search.timestamp for search in searches), default=0)
        return flow


@jit_kernel
def _quantize_values(
    values: np.ndarray, scale: np.float32, out: np.ndarray, start: int, stop: int
) -> None:
    limit = np.float32(INFINITE_CAPACITY)
    for i in range(np.uint64(start), np.uint64(stop)):
        out[i] = np.int32(np.rint(min(max(values[i] * scale, -limit), limit)))
