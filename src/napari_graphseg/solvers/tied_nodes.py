"""Find the nodes whose label in a maximum spanning forest can depend on how ties are resolved.

Node i *supports* its neighbor j if a best path to j can pass through i: neither the bottleneck
rank of i nor the rank of their edge exceeds the bottleneck rank of j. A node is *tied* if a node
of another label supports it, or a tied node does. All other nodes have one label in every forest.
"""

from functools import partial

import numpy as np

from napari_graphseg.core.jit import jit_kernel
from napari_graphseg.core.parallel import parallel_map_ranges
from napari_graphseg.solvers.adjacency import ArcList, KernelInt, get_arc_range, get_arc_target
from napari_graphseg.solvers.edge_ranks import NO_EDGE


def find_tied_nodes(
    arcs: ArcList, ranks: np.ndarray, labels: np.ndarray, bottlenecks: np.ndarray
) -> np.ndarray:
    """Return the ascending uint32 indices of the tied nodes.

    `labels` and `bottlenecks` are those of any maximum spanning forest.
    """
    is_tied = np.zeros(arcs.node_count, bool)
    mark_conflicts = partial(_mark_conflicts, *arcs.layout, ranks, bottlenecks, labels, is_tied)
    parallel_map_ranges(mark_conflicts, arcs.node_count)
    stack = np.empty(arcs.node_count, np.uint32)
    _mark_supported_nodes(*arcs.layout, ranks, bottlenecks, is_tied, stack)
    return np.flatnonzero(is_tied).astype(np.uint32)


@jit_kernel
def is_supporting(rank: KernelInt, source_bottleneck: int, target_bottleneck: int) -> bool:
    """Return whether the source of an arc of this `rank` supports its target."""
    return bool(max(rank, source_bottleneck) <= target_bottleneck < NO_EDGE)


@jit_kernel
def _mark_conflicts(
    arcs_per_node: int,
    indptr: np.ndarray,
    targets: np.ndarray,
    ranks: np.ndarray,
    bottlenecks: np.ndarray,
    labels: np.ndarray,
    is_tied: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Mark the nodes that a node of another label supports."""
    for i in range(np.uint32(start), np.uint32(stop)):
        base, first, last = get_arc_range(arcs_per_node, indptr, np.uint32(i))
        for k in range(first, last):
            j = get_arc_target(arcs_per_node, np.uint32(i), targets[k])
            if j < len(labels) and labels[j] != labels[i]:
                is_tied[i] |= is_supporting(ranks[base + k], bottlenecks[j], bottlenecks[i])


@jit_kernel
def _mark_supported_nodes(
    arcs_per_node: int,
    indptr: np.ndarray,
    targets: np.ndarray,
    ranks: np.ndarray,
    bottlenecks: np.ndarray,
    is_tied: np.ndarray,
    stack: np.ndarray,
) -> None:
    """Extend `is_tied` to the nodes that a tied node supports, by depth-first search."""
    stack_size = 0
    for node in range(len(is_tied)):
        if is_tied[node]:
            stack[stack_size] = node
            stack_size += 1
    while stack_size:
        stack_size -= 1
        i = stack[stack_size]
        base, first, last = get_arc_range(arcs_per_node, indptr, i)
        for k in range(first, last):
            j = get_arc_target(arcs_per_node, i, targets[k])
            if j >= len(is_tied) or is_tied[j]:
                continue
            if is_supporting(ranks[base + k], bottlenecks[i], bottlenecks[j]):
                is_tied[j] = True
                stack[stack_size] = j
                stack_size += 1
