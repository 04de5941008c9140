"""Multi-label graph cuts by alpha-expansion.

The energy is the sum of each node's unary cost and of the weights of the edges whose endpoints
have different labels (the Potts model).

References
----------
Y. Boykov, O. Veksler and R. Zabih, "Fast approximate energy minimization via graph cuts",
IEEE TPAMI 23(11), 2001.
"""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from napari_graphseg.core.jit import jit_kernel
from napari_graphseg.core.parallel import parallel_map_ranges
from napari_graphseg.core.progress import ProgressCallback, ignore_progress
from napari_graphseg.solvers.adjacency import KernelInt, get_arc_range, get_arc_target
from napari_graphseg.solvers.argmax import accumulate_argmax
from napari_graphseg.solvers.graph_types import Graph
from napari_graphseg.solvers.laplacian import apply_jacobi_step, compute_degrees
from napari_graphseg.solvers.maxflow import INFINITE_CAPACITY, MaxFlowSolver
from napari_graphseg.solvers.maxflow_search import EXCLUDED, FREE, SOURCE
from napari_graphseg.solvers.spanning_forest import SpanningForest
from napari_graphseg.solvers.terminal_merging import merge_terminal_capacities

UnaryCost = Callable[[np.ndarray | int, np.ndarray], np.ndarray]
"""``cost(labels, nodes)`` returns the cost of each node, for one label or one label per node."""

# Up to this many labels, a move considers every node. With more, it considers only the nodes near
# the expanding label.
_MAX_GLOBAL_LABEL_COUNT = 8


class AlphaExpansion:
    """Minimize Potts energies on one graph, for any seeds and unary costs.

    Calls share their buffers, so an instance is not thread-safe.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._solver = MaxFlowSolver(graph)
        self._residuals = np.empty_like(self._solver.capacities)

    def compute_labels(
        self,
        seed_indices: np.ndarray,
        seed_labels: np.ndarray,
        cost: UnaryCost,
        progress: ProgressCallback = ignore_progress,
    ) -> np.ndarray:
        """Label every node, with the seeds as hard constraints.

        Parameters
        ----------
        seed_indices, seed_labels : (S,) ndarray of int
            The seeded nodes, and their labels in 1..K.
        cost : callable
            The unary costs.
        progress : callable, optional
            Receives the completed fraction.

        Returns
        -------
        (N,) ndarray of int32
            The global minimum for K = 2. Otherwise, a labeling that no expansion move improves.
        """
        label_count = int(seed_labels.max())
        if label_count <= 2:
            labels = np.ones(self.graph.size, np.int32)
        else:
            labels = self._forest.run_prim(seed_indices, seed_labels).clip(1)
        labels[seed_indices] = seed_labels
        is_unseeded = np.ones(self.graph.size, bool)
        is_unseeded[seed_indices] = False
        self._solver.tree_of_node[:] = EXCLUDED
        if label_count <= 2:
            candidates = self._find_candidates(2, labels, is_unseeded, label_count)
            self._expand_label(2, candidates, labels, cost, lambda: progress(0))
        else:
            self._expand_until_stable(labels, is_unseeded, label_count, cost, progress)
        return labels

    def compute_margin(self, labels: np.ndarray, cost: UnaryCost) -> np.ndarray:
        """Return ``1 - exp(-d)``, where d is the minimum energy increase of relabeling a node."""
        nodes = np.arange(len(labels))
        degrees = compute_degrees(self.graph)

        def compute_score(label: int) -> np.ndarray:
            indicator = (labels == label).astype(np.float32)
            inflow = apply_jacobi_step(self.graph, indicator, np.empty_like(indicator))
            weight_to_label = inflow + degrees * indicator
            return (weight_to_label - cost(label, nodes)).astype(np.float32)

        scores = map(compute_score, range(1, max(labels.max(), 2) + 1))
        return -np.expm1(-accumulate_argmax(scores).compute_margin())

    @cached_property
    def _forest(self) -> SpanningForest:
        return SpanningForest(self.graph)

    def _expand_until_stable(
        self,
        labels: np.ndarray,
        is_unseeded: np.ndarray,
        label_count: int,
        cost: UnaryCost,
        progress: ProgressCallback,
    ) -> None:
        """Expand each label in turn, in place, until no move changes `labels`."""
        is_pending = np.ones(label_count + 1, bool)
        cycle = 0
        while is_pending[1:].any():
            for alpha in range(1, label_count + 1):
                if not is_pending[alpha]:
                    continue
                candidates = self._find_candidates(alpha, labels, is_unseeded, label_count)
                # The number of cycles is unknown, so each one reports half of the remainder.
                fraction = 1 - 0.5**cycle * (1 - 0.5 * alpha / label_count)
                candidate_labels = labels[candidates]
                if self._expand_label(alpha, candidates, labels, cost, partial(progress, fraction)):
                    if label_count > _MAX_GLOBAL_LABEL_COUNT:
                        is_pending[candidate_labels] = True
                    else:
                        is_pending[:] = True
                is_pending[alpha] = False
            cycle += 1

    def _find_candidates(
        self, alpha: int, labels: np.ndarray, is_unseeded: np.ndarray, label_count: int
    ) -> np.ndarray:
        """Return the nodes that may switch to `alpha`, as ascending uint32."""
        is_candidate = is_unseeded & (labels != alpha)
        if label_count <= _MAX_GLOBAL_LABEL_COUNT:
            return np.flatnonzero(is_candidate).astype(np.uint32)
        alpha_nodes = np.flatnonzero(labels == alpha)
        alpha_count = len(alpha_nodes)
        max_candidate_count = max(alpha_count, 2 * len(labels) // label_count)
        queue = np.empty(alpha_count + max_candidate_count, np.uint32)
        queue[:alpha_count] = alpha_nodes
        queue_length = _search_breadth_first(
            *self._solver.arcs.layout, self._solver.capacities, is_candidate, queue, alpha_count
        )
        return np.sort(queue[alpha_count:queue_length])

    def _expand_label(
        self,
        alpha: int,
        candidates: np.ndarray,
        labels: np.ndarray,
        cost: UnaryCost,
        check_canceled: Callable[[], object],
    ) -> int:
        """Switch the optimal subset of `candidates` to `alpha`, and return its size."""
        solver = self._solver
        scale = np.float64(solver.scale)
        # Each cost is rounded separately, so the energy is an integer that every move decreases.
        current_costs = np.rint(cost(labels[candidates], candidates) * scale)
        unary_gains = current_costs - np.rint(cost(alpha, candidates) * scale)
        terminal_capacities = np.empty(len(candidates), np.int32)
        solver.tree_of_node[candidates] = FREE
        build_network = partial(
            _build_move_network,
            *solver.arcs.layout,
            solver.capacities,
            labels,
            solver.tree_of_node,
            alpha,
            candidates,
            unary_gains,
            self._residuals,
            terminal_capacities,
        )
        parallel_map_ranges(build_network, len(candidates))
        merge_terminal_capacities(solver.arcs, candidates, self._residuals, terminal_capacities)
        solver.compute_flow(candidates, self._residuals, terminal_capacities, check_canceled)
        switched_nodes = candidates[solver.tree_of_node[candidates] == SOURCE]
        solver.tree_of_node[candidates] = EXCLUDED
        labels[switched_nodes] = alpha
        return len(switched_nodes)


@jit_kernel
def _search_breadth_first(
    arcs_per_node: int,
    indptr: np.ndarray,
    targets: np.ndarray,
    capacities: np.ndarray,
    is_unvisited: np.ndarray,
    queue: np.ndarray,
    queue_length: int,
) -> int:
    """Append unvisited nodes to ``queue[:queue_length]`` until it is full. Return its length."""
    position = 0
    while position < queue_length:
        i = queue[position]
        base, first, last = get_arc_range(arcs_per_node, indptr, i)
        for k in range(first, last):
            j = get_arc_target(arcs_per_node, i, targets[k])
            if capacities[base + k] and is_unvisited[j] and queue_length < len(queue):
                queue[queue_length] = j
                is_unvisited[j] = False
                queue_length += 1
        position += 1
    return queue_length


@jit_kernel
def _build_move_network(
    arcs_per_node: int,
    indptr: np.ndarray,
    targets: np.ndarray,
    capacities: np.ndarray,
    labels: np.ndarray,
    tree_of_node: np.ndarray,
    alpha: int,
    candidates: np.ndarray,
    unary_gains: np.ndarray,
    residuals: np.ndarray,
    terminal_capacities: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Write the flow network of one move. The source side of its minimum cut switches to `alpha`.

    An edge between two different labels costs nothing only if both endpoints switch. Half of its
    weight therefore becomes an arc capacity, and half a source capacity at each endpoint.
    """
    for position in range(np.uint64(start), np.uint64(stop)):
        i = candidates[position]
        pairwise_gain: KernelInt = np.int64(0)
        base, first, last = get_arc_range(arcs_per_node, indptr, i)
        for k in range(first, last):
            half_capacity = capacities[base + k] >> 1
            j = get_arc_target(arcs_per_node, i, targets[k])
            residuals[base + k] = 0
            if half_capacity == 0:
                continue
            cut_before = np.int64(labels[j] != labels[i])
            if tree_of_node[j] == EXCLUDED:
                cut_after = np.int64(labels[j] != alpha)
                pairwise_gain += 2 * half_capacity * (cut_before - cut_after)
            else:
                residuals[base + k] = half_capacity * (2 - cut_before)
                pairwise_gain += half_capacity * cut_before
        gain = unary_gains[position] + pairwise_gain
        terminal_capacities[position] = min(max(gain, -INFINITE_CAPACITY), INFINITE_CAPACITY)
