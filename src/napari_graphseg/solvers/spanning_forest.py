"""Maximum spanning forests with one tree for each seed (watershed cuts).

References
----------
J. Cousty, G. Bertrand, L. Najman and M. Couprie, "Watershed cuts: minimum spanning forests and
the drop of water principle", IEEE TPAMI 31(8), 2009.
"""

import numpy as np

from napari_graphseg.core.jit import jit_kernel
from napari_graphseg.solvers import tiled_kruskal
from napari_graphseg.solvers.adjacency import ArcList, get_arc_range, get_arc_target
from napari_graphseg.solvers.edge_ranks import NO_EDGE, compute_arc_ranks
from napari_graphseg.solvers.graph_types import Graph
from napari_graphseg.solvers.tied_nodes import find_tied_nodes

# The state of a node in Prim's algorithm.
_NODE_DTYPE = np.dtype(
    [
        ("label", np.int32),
        ("bottleneck", np.uint16),  # the lowest rank at which the node has been reached
        ("second_rank", np.uint16),  # of its second heaviest edge, or `_FINALIZED`
    ],
    align=True,
)
_FINALIZED = 0  # the `second_rank` of a node that is in the forest


class SpanningForest:
    """A graph with ranked edges, from which forests are grown for any seeds.

    The methods take the seeded nodes and their labels in 1..K. They return (N,) int32 labels, with
    0 at the nodes that no seed reaches.

    Parameters
    ----------
    graph : GridGraph or CSRGraph
        Heavier edges join the forest first.
    level_count : int, optional
        The number of ranks to which the weights are quantized.

    Attributes
    ----------
    arcs : ArcList
        The arcs of the graph.
    ranks : ndarray of uint16
        The rank of each arc. The heaviest have rank 1.

    Examples
    --------
    >>> from napari_graphseg.solvers.graph_types import GridGraph
    >>> forest = SpanningForest(GridGraph((1, 4), ((0, 1),), np.float32([[3, 2, 1, 0]])))
    >>> forest.run_prim(np.array([0, 3]), np.array([1, 2])).tolist()
    [1, 1, 1, 2]
    """

    def __init__(self, graph: Graph, level_count: int = NO_EDGE - 1) -> None:
        self.arcs = ArcList(graph)
        self.ranks = compute_arc_ranks(self.arcs, level_count)

    def run_kruskal(self, seed_indices: np.ndarray, seed_labels: np.ndarray) -> np.ndarray:
        """Label the nodes by Kruskal's algorithm. Ties are resolved in node order in each tile."""
        labels = self.scatter_seed_labels(seed_indices, seed_labels)
        tiled_kruskal.propagate_labels(self.arcs, self.ranks, labels)
        return labels

    def run_prim(self, seed_indices: np.ndarray, seed_labels: np.ndarray) -> np.ndarray:
        """Label the nodes by Prim's algorithm. Ties are resolved first in, first out.

        Prim's order of visits cannot be divided into tiles. So a large grid is labeled by Kruskal's
        algorithm first, and Prim's then labels only the nodes on which the two can differ.
        """
        if not tiled_kruskal.requires_tiles(self.arcs.graph):
            return self._grow_forest(seed_indices, seed_labels, 0)["label"].copy()
        labels, bottlenecks, tied_nodes = self.label_untied_nodes(seed_indices, seed_labels)
        if len(tied_nodes):
            is_border = np.zeros(len(labels), bool)
            _mark_labeled_neighbors(*self.arcs.layout, tied_nodes, labels, is_border)
            border = np.flatnonzero(is_border)
            nodes = self._grow_forest(border, labels[border], bottlenecks[border], tied_nodes)
            labels[tied_nodes] = nodes["label"][tied_nodes]
        return labels

    def label_untied_nodes(
        self, seed_indices: np.ndarray, seed_labels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Label the nodes on which all maximum spanning forests agree.

        Returns
        -------
        labels : (N,) ndarray of int32
            0 at the tied nodes, and at those that no seed reaches.
        bottlenecks : (N,) ndarray of uint16
            The result of `compute_bottleneck_ranks`.
        tied_nodes : ndarray of uint32
            The result of `find_tied_nodes`.
        """
        labels = self.scatter_seed_labels(seed_indices, seed_labels)
        bottlenecks = tiled_kruskal.propagate_labels(self.arcs, self.ranks, labels)
        tied_nodes = find_tied_nodes(self.arcs, self.ranks, labels, bottlenecks)
        labels[tied_nodes] = 0
        return labels, bottlenecks, tied_nodes

    def compute_bottleneck_ranks(self, seed_indices: np.ndarray) -> np.ndarray:
        """Return the rank of the lightest edge on each node's best path to a seed; 0 at seeds."""
        labels = self.scatter_seed_labels(seed_indices, np.ones_like(seed_indices))
        return tiled_kruskal.propagate_labels(self.arcs, self.ranks, labels)

    def compute_margin(self, seed_indices: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return ``1 - a / b`` for each node of the (N,) `labels` of a forest.

        Here a is the node's bottleneck rank to its own label, and b the lowest to any other.
        """
        bottlenecks = self.compute_bottleneck_ranks(seed_indices)
        crossing_ranks = np.full(self.arcs.node_count, NO_EDGE, np.uint16)
        _compute_crossing_ranks(*self.arcs.layout, self.ranks, labels, bottlenecks, crossing_ranks)
        boundary_nodes = np.flatnonzero(crossing_ranks < NO_EDGE)
        nodes = self._grow_forest(boundary_nodes, 1, crossing_ranks[boundary_nodes])
        other_label_ranks = nodes["bottleneck"]
        difference = other_label_ranks - bottlenecks.astype(np.float32)
        return difference / np.maximum(other_label_ranks, 1)

    def scatter_seed_labels(self, seed_indices: np.ndarray, seed_labels: np.ndarray) -> np.ndarray:
        """Return (N,) int32 labels, with 0 at the unseeded nodes."""
        labels = np.zeros(self.arcs.node_count, np.int32)
        labels[seed_indices] = seed_labels
        return labels

    def _grow_forest(
        self,
        seed_indices: np.ndarray,
        seed_labels: np.ndarray | int,
        seed_ranks: np.ndarray | int,
        open_nodes: np.ndarray | None = None,
    ) -> np.ndarray:
        """Run Prim's algorithm from seeds queued at `seed_ranks`, and return the node states.

        With `open_nodes`, the forest grows only into those nodes.
        """
        layout = self.arcs.layout
        nodes = np.zeros(self.arcs.node_count, _NODE_DTYPE)  # all are `_FINALIZED`
        nodes["second_rank"][seed_indices] = NO_EDGE
        if open_nodes is None:
            open_nodes = np.arange(len(nodes), dtype=np.uint32)
        arc_counts = np.zeros(NO_EDGE + 1, np.int64)
        _open_nodes(layout.arcs_per_node, layout.indptr, self.ranks, open_nodes, nodes, arc_counts)
        nodes["label"][seed_indices] = seed_labels
        nodes["bottleneck"][seed_indices] = seed_ranks
        seed_counts = np.bincount(nodes["bottleneck"][seed_indices], minlength=len(arc_counts))
        bucket_sizes = arc_counts + seed_counts
        bucket_starts = (np.cumsum(bucket_sizes) - bucket_sizes).astype(np.uint64)
        _run_prim(
            *layout,
            self.ranks,
            nodes,
            seed_indices.astype(np.uint32),
            np.empty(bucket_starts[-1], np.uint32),
            bucket_starts,
            bucket_starts.copy(),
            np.empty(len(nodes), np.uint32),
        )
        return nodes


@jit_kernel
def _open_nodes(
    arcs_per_node: int,
    indptr: np.ndarray,
    ranks: np.ndarray,
    open_nodes: np.ndarray,
    nodes: np.ndarray,
    arc_counts: np.ndarray,
) -> None:
    """Mark `open_nodes` as unreached, and count their arcs of each rank."""
    for i in open_nodes:
        min_rank = second_rank = np.uint16(NO_EDGE)
        base, first, last = get_arc_range(arcs_per_node, indptr, i)
        for k in range(first, last):
            rank = ranks[base + k]
            second_rank = min(second_rank, max(min_rank, rank))
            min_rank = min(min_rank, rank)
            arc_counts[rank] += 1
        nodes[i].bottleneck = NO_EDGE
        nodes[i].second_rank = second_rank


@jit_kernel
def _run_prim(
    arcs_per_node: int,
    indptr: np.ndarray,
    targets: np.ndarray,
    ranks: np.ndarray,
    nodes: np.ndarray,
    seed_indices: np.ndarray,
    buckets: np.ndarray,
    bucket_starts: np.ndarray,
    bucket_ends: np.ndarray,
    frontier: np.ndarray,
) -> None:
    """Prim's algorithm. Rank r has the queue ``buckets[bucket_starts[r]:bucket_ends[r]]``.

    Most nodes bypass the buckets and go to `frontier`: an edge is certainly in the forest if it is
    heavier than the current level, or than every other edge of its target.
    """
    one = np.uint64(1)
    for seed in seed_indices:
        rank = nodes[seed].bottleneck
        buckets[bucket_ends[rank]] = seed
        bucket_ends[rank] += one
    for level in range(NO_EDGE):
        bucket_position = bucket_starts[level]
        while bucket_position < bucket_ends[level]:
            i = buckets[bucket_position]
            bucket_position += one
            frontier[0] = i
            frontier_position = np.uint64(0)
            frontier_size = np.uint64(nodes[i].second_rank != _FINALIZED)
            nodes[i].second_rank = _FINALIZED
            while frontier_position < frontier_size:
                i = frontier[frontier_position]
                base, first, last = get_arc_range(arcs_per_node, indptr, i)
                for k in range(first, last):
                    j = get_arc_target(arcs_per_node, i, targets[k])
                    rank = ranks[base + k]
                    if j >= len(nodes):
                        continue
                    neighbor = nodes[j]
                    if (neighbor.second_rank == _FINALIZED) | (rank >= neighbor.bottleneck):
                        continue
                    neighbor.label = nodes[i].label
                    neighbor.bottleneck = max(rank, level)
                    if rank < max(level, neighbor.second_rank):
                        frontier[frontier_size] = j
                        frontier_size += one
                        neighbor.second_rank = _FINALIZED
                    else:
                        buckets[bucket_ends[rank]] = j
                        bucket_ends[rank] += one
                frontier_position += one


@jit_kernel
def _mark_labeled_neighbors(
    arcs_per_node: int,
    indptr: np.ndarray,
    targets: np.ndarray,
    nodes: np.ndarray,
    labels: np.ndarray,
    out: np.ndarray,
) -> None:
    for i in nodes:
        _, first, last = get_arc_range(arcs_per_node, indptr, i)
        for k in range(first, last):
            j = get_arc_target(arcs_per_node, i, targets[k])
            if j < len(labels):
                out[j] = labels[j] != 0


@jit_kernel
def _compute_crossing_ranks(
    arcs_per_node: int,
    indptr: np.ndarray,
    targets: np.ndarray,
    ranks: np.ndarray,
    labels: np.ndarray,
    bottlenecks: np.ndarray,
    out: np.ndarray,
) -> None:
    """At each boundary node, write the best bottleneck rank through a neighbor of another label."""
    for i in range(np.uint32(len(labels))):
        base, first, last = get_arc_range(arcs_per_node, indptr, np.uint32(i))
        for k in range(first, last):
            j = get_arc_target(arcs_per_node, np.uint32(i), targets[k])
            if j < len(labels) and labels[j] != labels[i]:
                out[i] = min(out[i], max(ranks[base + k], bottlenecks[j]))
