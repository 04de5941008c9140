"""Multigrid aggregation: choose the nodes that form one node of the next coarser level.

Two sets of nodes may merge if the weight w between them is large relative to their summed degrees
a and b: the quality ``w (1/a + 1/b)`` must exceed a threshold. The smoother then removes the error
inside each aggregate, however much the weights vary. Aggregate 0 contains the isolated nodes.

References
----------
A. Napov and Y. Notay, "An algebraic multigrid method with guaranteed convergence rate",
SIAM Journal on Scientific Computing 34(2), 2012.
"""

import numpy as np

from napari_graphseg.core.jit import jit_kernel
from napari_graphseg.core.parallel import parallel_map, parallel_map_ranges
from napari_graphseg.solvers.graph_types import CSRGraph, GridGraph

_BLOCK_SIDE = 4  # a grid is aggregated inside blocks of this many nodes along each axis
_MAX_CELL_COUNT = _BLOCK_SIDE**3  # a cell is a node's position inside its block
_MAX_BLOCK_EDGE_COUNT = 16 * _MAX_CELL_COUNT  # a node has at most 13 forward offsets
_MIN_BLOCK_QUALITY = 1 / 16  # merge threshold inside a grid block
_MIN_PAIR_QUALITY = 1 / 8  # merge threshold for pairwise aggregation
_ATTACHMENT_FRACTION = 0.15  # a node joins a neighbor whose edge is this fraction of its degree
_REFERENCE_OFFSET_COUNT = 3  # the thresholds apply unscaled up to this many offsets
_SLAB_AREA = 16_000  # nodes for each parallel task, divided by `_BLOCK_SIDE`
_OUTSIDE = np.uint32(2**32 - 1)  # the node index of a cell beyond the grid


def aggregate_grid_blocks(graph: GridGraph, degrees: np.ndarray) -> tuple[np.ndarray, int]:
    """Aggregate a grid by splitting fixed blocks along their weak edges.

    Parameters
    ----------
    graph : GridGraph
        A 2D or 3D grid.
    degrees : (N,) ndarray of float32
        The weighted degrees.

    Returns
    -------
    aggregate_of_node : (N,) ndarray of uint32
    aggregate_count : int
        Includes aggregate 0.
    """
    shape = graph.shape
    offsets = np.reshape(graph.offsets, (-1, len(shape)))
    if len(shape) == 2:  # rows remain the first axis, along which the work is divided
        shape = (shape[0], 1, shape[1])
        offsets = np.insert(offsets, 1, 0, axis=1)
    cells, edges = _build_block_template(shape, offsets)
    aggregate_of_node = np.empty(shape, np.uint32)
    plane_size = shape[1] * shape[2]
    # With more neighbors, each edge is a smaller fraction of the degree.
    threshold_scale = np.float32(
        _REFERENCE_OFFSET_COUNT / max(len(offsets), _REFERENCE_OFFSET_COUNT)
    )

    def aggregate_slab(start: int, stop: int) -> tuple[np.ndarray, int]:
        slab = aggregate_of_node[start * _BLOCK_SIDE : stop * _BLOCK_SIDE]
        count = _aggregate_slab(
            graph.weights,
            degrees,
            threshold_scale,
            start * _BLOCK_SIDE * plane_size,
            cells,
            edges,
            slab,
            np.zeros(_MAX_CELL_COUNT, np.uint8),
            np.zeros((3, _MAX_CELL_COUNT), np.uint32),
            np.zeros((3, _MAX_BLOCK_EDGE_COUNT), np.float32),
        )
        return slab, count

    layer_count = -(-shape[0] // _BLOCK_SIDE)
    slabs = parallel_map_ranges(aggregate_slab, layer_count, -(-_SLAB_AREA // plane_size))
    preceding_counts = np.cumsum([0] + [count for _, count in slabs]).tolist()

    def renumber_slab(index: int) -> None:
        slab = slabs[index][0]
        slab += np.minimum(slab, 1) * np.uint32(preceding_counts[index])  # 0 remains 0

    parallel_map(renumber_slab, range(1, len(slabs)))
    return aggregate_of_node.reshape(-1), preceding_counts[-1] + 1


def aggregate_pairs(graph: CSRGraph, degrees: np.ndarray) -> tuple[np.ndarray, int]:
    """Pair each node with its best unassigned neighbor, or attach it to an existing aggregate.

    The parameters and the results are those of `aggregate_grid_blocks`.
    """
    aggregate_of_node = np.zeros(graph.size, np.uint32)
    inverse_degrees = 1 / np.maximum(degrees, 1e-30, dtype=np.float32)
    count = _match_pairs(
        graph.indptr, graph.indices, graph.weights, inverse_degrees, aggregate_of_node
    )
    return aggregate_of_node, count


def _build_block_template(
    grid_shape: tuple[int, ...], offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a block's (z, y, x) cells, and its (source cell, target cell, offset index) edges."""
    block_shape = tuple(min(length, _BLOCK_SIDE) for length in grid_shape)
    cells = np.indices(block_shape, np.int64).reshape(3, -1).T.copy()
    neighbors = cells[:, None] + offsets
    is_inside = ((neighbors >= 0) & (neighbors < block_shape)).all(axis=2)
    sources, offset_indices = np.nonzero(is_inside)
    target_cells = neighbors[sources, offset_indices].T.astype(int)
    targets = np.ravel_multi_index(tuple(target_cells), block_shape)
    return cells, np.stack([sources, targets, offset_indices], axis=1).astype(np.uint8)


@jit_kernel
def _aggregate_slab(
    weights: np.ndarray,
    degrees: np.ndarray,
    threshold_scale: np.float32,
    first_node: int,
    cells: np.ndarray,
    edges: np.ndarray,
    out: np.ndarray,
    set_of_cell: np.ndarray,
    int_buffers: np.ndarray,
    float_buffers: np.ndarray,
) -> int:
    """Write the aggregates of a slab to `out`, numbered from 1, and return their count.

    A merge rewrites the whole of `set_of_cell`. That is one vector operation, which is faster
    than the unpredictable branches of a union-find. Multiplications by a condition likewise
    replace branches.
    """
    node_of_cell = int_buffers[0]
    strongest_neighbor = int_buffers[1]
    aggregate_of_set = int_buffers[2]
    edge_weights = float_buffers[0]
    set_degrees = float_buffers[1]
    strongest_weight = float_buffers[2]
    depth, height, width = out.shape
    row_count = -(-height // _BLOCK_SIDE)
    column_count = -(-width // _BLOCK_SIDE)
    zero = np.float32(0)
    count = 0
    for block in range(-(-depth // _BLOCK_SIDE) * row_count * column_count):
        block_z = block // column_count // row_count
        block_y = block // column_count % row_count
        block_x = block % column_count
        for cell in range(len(cells)):
            z = _BLOCK_SIDE * block_z + cells[cell, 0]
            y = _BLOCK_SIDE * block_y + cells[cell, 1]
            x = _BLOCK_SIDE * block_x + cells[cell, 2]
            node_of_cell[cell] = _OUTSIDE
            strongest_weight[cell] = zero
            if z < depth and y < height and x < width:
                node_of_cell[cell] = first_node + (z * height + y) * width + x
                degree = degrees[node_of_cell[cell]]
                strongest_weight[cell] = degree * np.float32(_ATTACHMENT_FRACTION) * threshold_scale
            set_of_cell[cell] = cell
            strongest_neighbor[cell] = cell
            aggregate_of_set[cell] = 0
            set_degrees[cell] = zero

        # Merge each cell with its strongest neighbor.
        for edge in range(len(edges)):
            i = edges[edge, 0]
            j = edges[edge, 1]
            source = node_of_cell[i]
            weight = weights[edges[edge, 2], source] if source != _OUTSIDE else zero
            edge_weights[edge] = weight
            replaces_i = np.uint32(weight > strongest_weight[i])
            replaces_j = np.uint32(weight > strongest_weight[j])
            strongest_neighbor[i] += replaces_i * (j - strongest_neighbor[i])
            strongest_neighbor[j] += replaces_j * (i - strongest_neighbor[j])
            strongest_weight[i] = max(strongest_weight[i], weight)
            strongest_weight[j] = max(strongest_weight[j], weight)
        for cell in range(len(cells)):
            a = set_of_cell[cell]
            b = set_of_cell[strongest_neighbor[cell]]
            for other in range(_MAX_CELL_COUNT):
                set_of_cell[other] = b if set_of_cell[other] == a else set_of_cell[other]

        # Merge the sets whose quality exceeds the threshold.
        for cell in range(len(cells)):
            if node_of_cell[cell] != _OUTSIDE:
                set_degrees[set_of_cell[cell]] += degrees[node_of_cell[cell]]
        min_quality = np.float32(_MIN_BLOCK_QUALITY) * threshold_scale
        for edge in range(len(edges)):
            a = set_of_cell[edges[edge, 0]]
            b = set_of_cell[edges[edge, 1]]
            threshold = min_quality * set_degrees[a] * set_degrees[b]
            if (a != b) & (edge_weights[edge] * (set_degrees[a] + set_degrees[b]) > threshold):
                set_degrees[b] += set_degrees[a]
                for other in range(_MAX_CELL_COUNT):
                    set_of_cell[other] = b if set_of_cell[other] == a else set_of_cell[other]

        # Number the sets that have edges.
        for cell in range(len(cells)):
            if node_of_cell[cell] != _OUTSIDE:
                a = set_of_cell[cell]
                increment = int((aggregate_of_set[a] == 0) & (set_degrees[a] > 0))
                count += increment
                aggregate_of_set[a] += increment * count
                out.flat[np.uint64(node_of_cell[cell] - first_node)] = aggregate_of_set[a]
    return count


@jit_kernel
def _match_pairs(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    inverse_degrees: np.ndarray,
    aggregate_of_node: np.ndarray,
) -> int:
    count = 1
    for i in range(len(aggregate_of_node)):
        if aggregate_of_node[i] != 0 or indptr[i] == indptr[i + 1]:
            continue
        # At least one edge exceeds this fraction of the degree, so every level shrinks.
        mean_fraction = 0.99 / (indptr[i + 1] - indptr[i])
        unassigned_neighbor = i
        best_quality = min(_MIN_PAIR_QUALITY, mean_fraction)
        assigned_neighbor = i
        best_fraction = min(2 * _ATTACHMENT_FRACTION, 3 * mean_fraction)
        for k in range(indptr[i], indptr[i + 1]):
            j = indices[k]
            if aggregate_of_node[j] == 0:
                quality = weights[k] * (inverse_degrees[i] + inverse_degrees[j])
                if quality > best_quality:
                    unassigned_neighbor = j
                    best_quality = quality
            elif weights[k] * inverse_degrees[i] > best_fraction:
                assigned_neighbor = j
                best_fraction = weights[k] * inverse_degrees[i]
        if unassigned_neighbor == i and assigned_neighbor != i:
            aggregate_of_node[i] = aggregate_of_node[assigned_neighbor]
        else:
            aggregate_of_node[i] = count
            aggregate_of_node[unassigned_neighbor] = count
            count += 1
    return count
