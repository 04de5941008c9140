"""Kruskal's algorithm for a seeded maximum spanning forest."""

from functools import partial

import numpy as np

from napari_graphseg.core.jit import jit_kernel
from napari_graphseg.core.parallel import parallel_map_ranges
from napari_graphseg.solvers.adjacency import ArcList, KernelInt, get_arc_range, get_arc_target
from napari_graphseg.solvers.connected_components import find_root
from napari_graphseg.solvers.edge_ranks import NO_EDGE

_NODE_BITS = 32  # a sort key is an int64 with a rank above a node index


def propagate_labels(arcs: ArcList, ranks: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Replace each 0 in the (N,) int32 `labels` by the label of the seed in the node's tree.

    Returns
    -------
    (N,) ndarray of uint16
        The bottleneck rank of each node: that of the lightest edge on its best path to a seed. It
        is 0 at the seeds, and `NO_EDGE` at the nodes that no seed reaches.
    """
    parents = np.empty(arcs.node_count, np.uint32)
    bottlenecks = np.empty(arcs.node_count, np.uint16)
    # One Borůvka step: the heaviest edge of each unseeded node is in the forest. Contracting these
    # edges leaves far fewer to sort.
    link = partial(_link_heaviest_neighbors, *arcs.layout, ranks, labels, parents, bottlenecks)
    parallel_map_ranges(link, arcs.node_count)
    _compress_paths(parents)
    merge_trees(arcs, ranks, parents, labels, labels, bottlenecks)
    return bottlenecks


def merge_trees(
    arcs: ArcList,
    ranks: np.ndarray,
    tree_of_node: np.ndarray,
    tree_labels: np.ndarray,
    labels: np.ndarray,
    bottlenecks: np.ndarray,
) -> None:
    """Complete a forest from trees that are known to be part of it.

    Parameters
    ----------
    arcs : ArcList
        The graph.
    ranks : ndarray of uint16
        The rank of each arc.
    tree_of_node : (N,) ndarray of uint32
        The tree of each node, less than T.
    tree_labels : (T,) ndarray of int32
        The label of each tree that contains a seed, and otherwise 0. It is overwritten.
    labels : (N,) ndarray of int32
        Receives the label of each node. It may be `tree_labels` if each tree is numbered by one
        of its nodes.
    bottlenecks : (N,) ndarray of uint16
        Each node's bottleneck rank to the root of its tree. It is raised to that to a seed.
    """
    capacity = arcs.arc_count // 2 + 1
    edges = np.empty((capacity, 2), np.uint32)
    edge_ranks = np.empty(capacity, np.uint16)
    edge_count = _collect_edges(*arcs.layout, ranks, tree_of_node, tree_labels, edges, edge_ranks)
    edges, rank_bounds = sort_edges(edges[:edge_count], edge_ranks[:edge_count])
    parents = np.arange(len(tree_labels), dtype=np.uint32)
    tree_bottlenecks = (tree_labels == 0) * np.uint16(NO_EDGE)
    _merge_sorted_edges(edges, rank_bounds, parents, tree_labels, tree_bottlenecks)
    _expand_trees(tree_of_node, parents, tree_labels, tree_bottlenecks, labels, bottlenecks)


def sort_edges(edges: np.ndarray, edge_ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort (E, 2) uint32 `edges` stably by their (E,) uint16 ranks.

    Returns
    -------
    edges : (E, 2) ndarray of uint32
    rank_bounds : ndarray of int64
        Rank ``r`` has the edges ``rank_bounds[r]:rank_bounds[r + 1]``.
    """
    # Both endpoints move as one uint64.
    packed_edges = edges.view(np.uint64).reshape(-1)
    sorted_edges = np.empty_like(packed_edges)
    rank_bounds = np.zeros(NO_EDGE + 2, np.int64)
    _sort_by_key(packed_edges, edge_ranks, sorted_edges, rank_bounds)
    return sorted_edges.view(np.uint32).reshape(-1, 2), rank_bounds


@jit_kernel
def _link_heaviest_neighbors(
    arcs_per_node: int,
    indptr: np.ndarray,
    targets: np.ndarray,
    ranks: np.ndarray,
    labels: np.ndarray,
    parents: np.ndarray,
    link_ranks: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Link each unseeded node along its heaviest edge. Ties go to the lowest neighbor index."""
    for i in range(np.uint32(start), np.uint32(stop)):
        min_key = np.int64(NO_EDGE) << _NODE_BITS
        base, first, last = get_arc_range(arcs_per_node, indptr, np.uint32(i))
        for k in range(first, last):
            j = get_arc_target(arcs_per_node, np.uint32(i), targets[k])
            min_key = min(min_key, np.int64(ranks[base + k]) << _NODE_BITS | np.int64(j))
        parents[i] = i if labels[i] or min_key >> _NODE_BITS == NO_EDGE else np.uint32(min_key)
        link_ranks[i] = 0 if labels[i] else min_key >> _NODE_BITS


@jit_kernel
def _compress_paths(parents: np.ndarray) -> None:
    """Link every node to its root. Of two nodes that link to each other, the lower is the root."""
    for i in range(np.uint64(len(parents))):
        parents[i] = i if parents[parents[i]] == i else parents[i]
    for i in range(np.uint64(len(parents))):
        parents[i] = find_root(parents, parents[parents[parents[i]]])


@jit_kernel
def _collect_edges(
    arcs_per_node: int,
    indptr: np.ndarray,
    targets: np.ndarray,
    ranks: np.ndarray,
    roots: np.ndarray,
    labels: np.ndarray,
    edges: np.ndarray,
    edge_ranks: np.ndarray,
) -> KernelInt:
    """Write the edges between different trees of which one is unlabeled, and return their count."""
    count = np.uint64(0)
    for i in range(np.uint32(len(roots))):
        base, first, last = get_arc_range(arcs_per_node, indptr, np.uint32(i))
        a = roots[i]
        for k in range(first, last):
            j = get_arc_target(arcs_per_node, np.uint32(i), targets[k])
            if i < j < len(roots):
                b = roots[j]
                rank = ranks[base + k]
                # Writing every edge and advancing conditionally avoids an unpredictable branch.
                edges[count, 0] = a
                edges[count, 1] = b
                edge_ranks[count] = rank
                is_selected = (a != b) & (rank != NO_EDGE) & ((labels[a] == 0) | (labels[b] == 0))
                count += np.uint64(is_selected)
    return np.int64(count)


@jit_kernel
def _sort_by_key(values: np.ndarray, keys: np.ndarray, out: np.ndarray, bounds: np.ndarray) -> None:
    """Stable counting sort: key r gets the values ``out[bounds[r]:bounds[r + 1]]``."""
    for key in keys:
        bounds[key + 2] += 1
    for key in range(2, len(bounds)):
        bounds[key] += bounds[key - 1]
    for i in range(len(keys)):
        cursor = np.uint64(keys[i] + 1)
        out[np.uint64(bounds[cursor])] = values[i]
        bounds[cursor] += 1


@jit_kernel
def _merge_sorted_edges(
    edges: np.ndarray,
    rank_bounds: np.ndarray,
    parents: np.ndarray,
    labels: np.ndarray,
    bottlenecks: np.ndarray,
) -> None:
    """Merge unlabeled trees. One that meets a labeled tree takes its label, but remains a root."""
    for rank in range(NO_EDGE):
        for edge in range(np.uint64(rank_bounds[rank]), np.uint64(rank_bounds[rank + 1])):
            a = find_root(parents, edges[edge, 0])
            b = find_root(parents, edges[edge, 1])
            if labels[a] == 0 and labels[b] == 0:
                parents[max(a, b)] = min(a, b)
            elif labels[a] == 0 or labels[b] == 0:
                unlabeled_root = b if labels[a] else a
                labels[unlabeled_root] = labels[a] | labels[b]
                bottlenecks[unlabeled_root] = rank


@jit_kernel
def _expand_trees(
    tree_of_node: np.ndarray,
    parents: np.ndarray,
    tree_labels: np.ndarray,
    tree_bottlenecks: np.ndarray,
    labels: np.ndarray,
    bottlenecks: np.ndarray,
) -> None:
    # A parent precedes its children, so one ascending pass reaches every root.
    for tree in range(np.uint64(len(parents))):
        parents[tree] = parents[parents[tree]]
    for i in range(np.uint64(len(labels))):
        root = parents[tree_of_node[i]]
        labels[i] = tree_labels[root]
        bottlenecks[i] = max(bottlenecks[i], tree_bottlenecks[root])
