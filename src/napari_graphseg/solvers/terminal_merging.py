"""Merge small terminal capacities before a maximum flow is computed.

Weak unary terms give every node a small terminal capacity, and each needs an augmentation of its
own. Moving a capacity to a neighbor, as a flow along their arc, changes the cost of every cut by
the same constant. So the minimum cuts remain, while opposite capacities cancel and the others
accumulate in fewer nodes.
"""

import numpy as np

from napari_graphseg.core.jit import jit_kernel
from napari_graphseg.solvers.adjacency import ArcList, get_arc_range, get_arc_target

# About 2**-15 of the largest degree of a `MaxFlowSolver`. If most terminal capacities are larger,
# augmenting paths are already short, and merging makes the search slower.
_MAX_WEAK_CAPACITY = 1 << 14


def merge_terminal_capacities(
    arcs: ArcList, node_indices: np.ndarray, residuals: np.ndarray, terminal_capacities: np.ndarray
) -> None:
    """Update `residuals` and `terminal_capacities` in one ascending and one descending sweep.

    The arrays are those of `MaxFlowSolver.compute_flow`. Each arc from `node_indices` to another
    node must have the residual 0. Nothing changes unless most terminal capacities are weak.
    """
    if 2 * np.count_nonzero(np.abs(terminal_capacities) <= _MAX_WEAK_CAPACITY) <= len(node_indices):
        return
    excess = np.zeros(arcs.node_count, np.int32)
    excess[node_indices] = terminal_capacities
    for is_ascending in (True, False):
        _move_excess(*arcs.layout, arcs.reverse_arcs, node_indices, is_ascending, residuals, excess)
    terminal_capacities[:] = excess[node_indices]


@jit_kernel
def _move_excess(
    arcs_per_node: int,
    indptr: np.ndarray,
    targets: np.ndarray,
    reverse_arcs: np.ndarray,
    node_indices: np.ndarray,
    is_ascending: bool,
    residuals: np.ndarray,
    excess: np.ndarray,
) -> None:
    """Move each node's signed `excess` to later nodes of the sweep, as far as the arcs permit."""
    for position in range(len(node_indices)):
        i = node_indices[position if is_ascending else -1 - position]
        base, first, last = get_arc_range(arcs_per_node, indptr, i)
        for k in range(first, last):
            j = get_arc_target(arcs_per_node, i, targets[k])
            arc = base + k
            if (j > i) != is_ascending or residuals[arc] == 0:
                continue
            if arcs_per_node:
                reverse_arc = np.uint32(j * arcs_per_node + np.int64(k ^ np.uint64(1)))
            else:
                reverse_arc = reverse_arcs[k]
            flow = max(min(excess[i], residuals[arc]), -residuals[reverse_arc])
            residuals[arc] -= flow
            residuals[reverse_arc] += flow
            excess[i] -= flow
            excess[j] += flow
            if excess[i] == 0:
                break
