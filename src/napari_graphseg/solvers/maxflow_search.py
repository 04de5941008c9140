"""The growth, augmentation and adoption stages of the Boykov-Kolmogorov algorithm."""

import numpy as np

from napari_graphseg.core.jit import jit_kernel
from napari_graphseg.solvers.adjacency import ArcList, KernelInt, get_arc_range, get_arc_target

# The search tree that contains a node.
FREE = 0
SOURCE = 1
SINK = 2
EXCLUDED = 3  # not part of the problem; the node's arcs carry no flow

NODE_DTYPE = np.dtype(
    [
        ("parent", np.uint32),
        ("arc", np.uint32),  # between the node and its parent, in the direction of the flow
        ("reverse_arc", np.uint32),
        ("terminal_residual", np.int32),  # the residual capacity between a root and its terminal
        ("timestamp", np.int64),  # when `depth` was last known to be correct
        ("depth", np.uint32),
        ("next_active", np.uint32),  # the last node of the active queue links to itself
    ],
    align=True,
)

# Sentinel node indices. `_ROOT` and `_ORPHAN` occur as parents, and must be the two largest.
_ROOT = np.uint32(2**32 - 1)
_ORPHAN = np.uint32(2**32 - 2)
_NO_NODE = np.uint32(2**32 - 3)

# Indices into the state that persists between calls of `_run_search`.
_ACTIVE_HEAD = 0
_ACTIVE_TAIL = 1
_TIMESTAMP = 2
_FLOW = 3
# Indices into the kernel's `queues`, after `_ACTIVE_HEAD` and `_ACTIVE_TAIL`.
_ORPHAN_HEAD = 2
_ORPHAN_COUNT = 3

_NOT_STARTED = -1  # the initial head and tail of the active queue
_STEPS_PER_CALL = 20_000_000  # the work between two cancellation checks
_STEPS_PER_GROWTH = 4  # the cost of scanning a node, relative to following one parent link


class PartitionSearch:
    """A resumable search for augmenting paths among the ascending uint32 `node_indices`.

    Searches whose index ranges are disjoint can advance in parallel.
    """

    def __init__(self, node_indices: np.ndarray, timestamp: int) -> None:
        self._node_indices = node_indices
        self._state = np.array([_NOT_STARTED, _NOT_STARTED, timestamp, 0])

    @property
    def is_finished(self) -> bool:
        """Whether no augmenting path remains."""
        return bool(self._state[_ACTIVE_HEAD] == _NO_NODE)

    @property
    def flow(self) -> int:
        """The flow that this search has added."""
        return int(self._state[_FLOW])

    @property
    def timestamp(self) -> int:
        """The initial timestamp plus the number of augmentations."""
        return int(self._state[_TIMESTAMP])

    def advance(
        self,
        arcs: ArcList,
        residuals: np.ndarray,
        nodes: np.ndarray,
        tree_of_node: np.ndarray,
        orphan_buffer: np.ndarray,
    ) -> None:
        """Run a bounded amount of work on the arrays of a `MaxFlowSolver`."""
        indices = self._node_indices
        orphans = orphan_buffer[int(indices[0]) : int(indices[-1]) + 1]
        network = (*arcs.layout, arcs.reverse_arcs, residuals)
        _run_search(*network, nodes, tree_of_node, orphans, indices, self._state)


@jit_kernel
def initialize_trees(
    node_indices: np.ndarray,
    terminal_capacities: np.ndarray,
    nodes: np.ndarray,
    tree_of_node: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Make each node with a nonzero terminal capacity a root of that terminal's tree."""
    for position in range(np.uint64(start), np.uint64(stop)):
        i = node_indices[position]
        capacity = terminal_capacities[position]
        tree = SOURCE if capacity > 0 else SINK
        tree_of_node[i] = FREE if capacity == 0 else tree
        node = nodes[i]
        node.parent = _ROOT
        node.terminal_residual = abs(capacity)
        node.timestamp = 0
        node.depth = 1
        node.next_active = _NO_NODE


@jit_kernel
def _run_search(
    arcs_per_node: int,
    indptr: np.ndarray,
    targets: np.ndarray,
    reverse_arcs: np.ndarray,
    residuals: np.ndarray,
    nodes: np.ndarray,
    tree_of_node: np.ndarray,
    orphans: np.ndarray,
    node_indices: np.ndarray,
    state: np.ndarray,
) -> None:
    """Repeat the three stages until no node is active or `_STEPS_PER_CALL` is reached.

    The helpers are closures because numba inlines those. A call to another kernel would update
    the reference count of each array argument.
    """
    first_node = node_indices[0]
    index_range = np.uint32(len(orphans))
    queues = np.empty(4, np.uint32)  # an array, so that the closures can modify it
    queues[_ACTIVE_HEAD] = state[_ACTIVE_HEAD]
    queues[_ACTIVE_TAIL] = state[_ACTIVE_TAIL]
    queues[_ORPHAN_HEAD] = 0
    queues[_ORPHAN_COUNT] = 0
    timestamp = state[_TIMESTAMP]
    flow = state[_FLOW]
    step_count = 0

    def is_outside(j: KernelInt) -> np.bool_:
        return np.uint32(j - first_node) >= index_range

    def get_arc_pair(
        base: KernelInt, k: KernelInt, j: KernelInt, is_outgoing: bool
    ) -> tuple[np.uint32, np.uint32]:
        """Return the arc to j (or from j, if not `is_outgoing`), and its reverse."""
        outgoing = np.uint32(base + k)
        if arcs_per_node:
            incoming = np.uint32(j * arcs_per_node + np.int64(k ^ np.uint64(1)))
        else:
            incoming = reverse_arcs[k]
        return (outgoing, incoming) if is_outgoing else (incoming, outgoing)

    def enqueue_active(j: KernelInt) -> None:
        if nodes[j].next_active == _NO_NODE:
            if queues[_ACTIVE_HEAD] == _NO_NODE:
                queues[_ACTIVE_HEAD] = j
            else:
                nodes[queues[_ACTIVE_TAIL]].next_active = j
            nodes[j].next_active = j
            queues[_ACTIVE_TAIL] = j

    def enqueue_orphan(j: KernelInt) -> None:
        nodes[j].parent = _ORPHAN
        position = np.uint32(queues[_ORPHAN_HEAD] + queues[_ORPHAN_COUNT])
        orphans[position if position < index_range else np.uint32(position - index_range)] = j
        queues[_ORPHAN_COUNT] += 1

    if state[_ACTIVE_HEAD] == _NOT_STARTED:
        queues[_ACTIVE_HEAD] = _NO_NODE
        for i in node_indices:
            tree = tree_of_node[i]
            is_frontier = np.bool_(False)
            _, first, last = get_arc_range(arcs_per_node, indptr, i)
            for k in range(first, last):
                j = get_arc_target(arcs_per_node, i, targets[k])
                # Where the trees touch, activating the source side is sufficient.
                is_frontier |= not is_outside(j) and (
                    tree_of_node[j] == FREE or (tree == SOURCE and tree_of_node[j] == SINK)
                )
            if is_frontier and tree != FREE:
                enqueue_active(i)

    while queues[_ACTIVE_HEAD] != _NO_NODE and step_count < _STEPS_PER_CALL:
        # Growth. The first active node remains first for as long as it touches the other tree.
        i = queues[_ACTIVE_HEAD]
        tree = tree_of_node[i]
        contact = _NO_NODE
        bridge = _NO_NODE
        reverse_bridge = _NO_NODE
        base, first, last = get_arc_range(arcs_per_node, indptr, i)
        step_count += _STEPS_PER_GROWTH
        for k in range(first, last if tree != FREE else first):
            j = get_arc_target(arcs_per_node, i, targets[k])
            if is_outside(j) or tree_of_node[j] == EXCLUDED:
                continue
            bridge, reverse_bridge = get_arc_pair(base, k, j, tree == SOURCE)
            if residuals[bridge] == 0:
                continue
            node = nodes[i]
            neighbor = nodes[j]
            if tree_of_node[j] == FREE:
                tree_of_node[j] = tree
                enqueue_active(j)
            elif tree_of_node[j] != tree:
                contact = j
                break
            elif neighbor.timestamp > node.timestamp or neighbor.depth <= node.depth:
                continue
            neighbor.parent = i
            neighbor.arc = bridge
            neighbor.reverse_arc = reverse_bridge
            neighbor.timestamp = node.timestamp
            neighbor.depth = node.depth + 1
        if contact == _NO_NODE:
            queues[_ACTIVE_HEAD] = _NO_NODE if nodes[i].next_active == i else nodes[i].next_active
            nodes[i].next_active = _NO_NODE
            continue

        # Augmentation. A node whose parent arc becomes saturated is an orphan.
        bottleneck = residuals[bridge]
        for j in (i, contact):
            while nodes[j].parent != _ROOT:
                bottleneck = min(bottleneck, residuals[nodes[j].arc])
                j = nodes[j].parent
                step_count += 1
            bottleneck = min(bottleneck, nodes[j].terminal_residual)
        residuals[bridge] -= bottleneck
        residuals[reverse_bridge] += bottleneck
        flow += bottleneck
        timestamp += 1
        for j in (i, contact):
            while nodes[j].parent != _ROOT:
                node = nodes[j]
                parent = node.parent
                residuals[node.reverse_arc] += bottleneck
                residuals[node.arc] -= bottleneck
                if residuals[node.arc] == 0:
                    enqueue_orphan(j)
                j = parent
            nodes[j].terminal_residual -= bottleneck
            if nodes[j].terminal_residual == 0:
                enqueue_orphan(j)

        # Adoption. Each orphan takes the valid parent of minimum depth, or becomes free.
        while queues[_ORPHAN_COUNT]:
            i = orphans[queues[_ORPHAN_HEAD]]
            next_head = queues[_ORPHAN_HEAD] + 1
            queues[_ORPHAN_HEAD] = next_head if next_head < index_range else 0
            queues[_ORPHAN_COUNT] -= 1
            tree = tree_of_node[i]
            node = nodes[i]
            min_depth = np.int64(_NO_NODE)
            new_parent = _ORPHAN
            base, first, last = get_arc_range(arcs_per_node, indptr, i)
            for k in range(first, last):
                j = get_arc_target(arcs_per_node, i, targets[k])
                if is_outside(j) or tree_of_node[j] != tree:
                    continue
                arc, reverse_arc = get_arc_pair(base, k, j, tree == SINK)
                if residuals[arc] == 0:
                    continue
                ancestor = j
                depth = 0
                while nodes[ancestor].timestamp != timestamp and nodes[ancestor].parent < _ORPHAN:
                    ancestor = nodes[ancestor].parent
                    depth += 1
                step_count += depth
                if nodes[ancestor].parent == _ORPHAN:
                    continue
                depth += nodes[ancestor].depth
                nodes[ancestor].timestamp = timestamp
                if depth < min_depth:
                    min_depth = depth
                    new_parent = j
                    node.arc = arc
                    node.reverse_arc = reverse_arc
                while j != ancestor:  # cache the depths along the path
                    nodes[j].timestamp = timestamp
                    nodes[j].depth = depth
                    j = nodes[j].parent
                    depth -= 1
            if new_parent != _ORPHAN:
                node.parent = new_parent
                node.timestamp = timestamp
                node.depth = min_depth + 1
                continue
            tree_of_node[i] = FREE
            for k in range(first, last):
                j = get_arc_target(arcs_per_node, i, targets[k])
                if is_outside(j) or tree_of_node[j] != tree:
                    continue
                if residuals[get_arc_pair(base, k, j, tree == SINK)[0]]:
                    enqueue_active(j)
                if nodes[j].parent == i:
                    enqueue_orphan(j)

    state[_ACTIVE_HEAD] = queues[_ACTIVE_HEAD]
    state[_ACTIVE_TAIL] = queues[_ACTIVE_TAIL]
    state[_TIMESTAMP] = timestamp
    state[_FLOW] = flow
