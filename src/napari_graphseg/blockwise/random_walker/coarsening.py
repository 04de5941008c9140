"""Coarsen the random walker's grid graph, block by block, to one graph that fits in memory.

Pixels are aggregated along their strong edges, as in algebraic multigrid, instead of downsampling
the image. So a thin tube, a thin membrane or a single seed is preserved in the coarse graph.
"""

import numpy as np
from scipy import sparse

from napari_graphseg.blockwise.context import BlockContext, Checkpoint
from napari_graphseg.blockwise.node_index import NODES_STEP, GlobalNodeIndex
from napari_graphseg.blockwise.random_walker.edge_weights import (
    EdgeWeightParameters,
    compute_filter_radius,
)
from napari_graphseg.blockwise.scratch_storage import ScratchArray, load_arrays
from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.graph.grid_graph import build_grid_graph
from napari_graphseg.graph.seeds import NodeSeeds
from napari_graphseg.solvers.aggregation import aggregate_grid_blocks, aggregate_pairs
from napari_graphseg.solvers.contraction import contract_graph
from napari_graphseg.solvers.graph_types import CSRGraph, GridGraph
from napari_graphseg.solvers.laplacian import compute_degrees

_MAX_COARSENING_RATIO = 0.97  # aggregation stops when a pass keeps more than this of the nodes
_MIN_SEED_CELL_LENGTH = 4  # pixels; the seeds of one label in one cell form one node
# An edge with at least 1 / this of the conductance of its nodes' faces is not a boundary.
_FULL_CONTACT_FACTOR = 8.0
_MIN_CONDUCTANCE = np.float32(1e-30)  # avoids division by zero


def coarsen_block(
    parameters: EdgeWeightParameters,
    local_nodes: ScratchArray,
    nodes_per_pixel: float,
    context: BlockContext,
    block_index: int,
) -> Checkpoint:
    """Aggregate a block's pixels into nodes, and write them to `local_nodes`.

    Seeds never share a node with unseeded pixels. Node 0 contains the pixels outside the mask.

    Returns
    -------
    mapping of str to ndarray
        ``size``, ``label`` (0 if unseeded) and ``geometry`` (see `_measure_nodes`) of each node;
        the CSR graph as ``indptr``, ``neighbors`` and ``weights``; and for each axis, the nodes on
        the two faces as ``face_nodes{axis}`` and the weights to the next block as
        ``face_weights{axis}``.
    """
    core = context.grid.get_box(block_index)
    box = context.grid.get_box(
        block_index, compute_filter_radius(context.spacing, parameters.sigma)
    )
    core_slices = core.relative_to(box).slices
    padded_graph = parameters.build_graph(context, box)
    offsets = padded_graph.offsets
    degrees = compute_degrees(padded_graph).reshape(box.shape)[core_slices].flatten()
    weights = padded_graph.weights.reshape(-1, *box.shape)[:, *core_slices].copy()
    del padded_graph
    axes = [offset.index(1) for offset in offsets]
    # Taken before `build_grid_graph` zeroes the edges that leave the block.
    checkpoint = {
        f"face_weights{axis}": weights[index].take(-1, axis) for index, axis in enumerate(axes)
    }
    pixel_graph = build_grid_graph(weights, offsets, None)

    seeds = context.read_seeds(core)
    mask = context.read_mask(core)
    is_free = np.ones(core.shape, bool) if mask is None else mask
    free_graph = pixel_graph
    if seeds.indices.size:
        is_free.flat[seeds.indices] = False
        free_graph = build_grid_graph(weights.copy(), offsets, is_free)
    max_node_count = nodes_per_pixel * np.prod(context.grid.block_shape)
    node_of_pixel, graph = _aggregate_pixels(free_graph, degrees, is_free.ravel(), max_node_count)
    node_labels = np.zeros(graph.size, np.int32)
    if seeds.indices.size:
        group_of_seed, group_labels = _group_seeds(seeds, nodes_per_pixel)
        node_of_pixel[seeds.indices] = graph.size + group_of_seed
        node_labels = np.concatenate([node_labels, group_labels])
        graph = contract_graph(pixel_graph, node_of_pixel, len(node_labels))

    local_nodes[core] = node_of_pixel
    for axis in axes:
        checkpoint[f"face_nodes{axis}"] = node_of_pixel.reshape(core.shape).take([0, -1], axis)
    sizes, geometry = _measure_nodes(node_of_pixel, len(node_labels), degrees, core)
    return checkpoint | {
        "size": sizes,
        "label": node_labels,
        "geometry": geometry,
        "indptr": graph.indptr,
        "neighbors": graph.indices,
        "weights": graph.weights,
    }


def connect_block(
    node_index: GlobalNodeIndex, context: BlockContext, block_index: int
) -> Checkpoint:
    """Return a block's rows of the coarse graph, including the edges to adjacent blocks.

    The sum of the pixel weights is the correct conductance across a weak boundary. Without a
    boundary, the walk must also cross the nodes themselves, so it is divided by their distance.
    """
    path = context.get_checkpoint_path(NODES_STEP, block_index)
    indptr, neighbors, weights, geometry = load_arrays(
        path, "indptr", "neighbors", "weights", "geometry"
    )
    node_count = len(indptr) - 1
    outgoing_sources, outgoing_targets, outgoing_weights = _load_outgoing_edges(
        node_index, block_index
    )
    external_nodes, external_indices = np.unique(outgoing_targets, return_inverse=True)
    shape = (node_count, node_count + len(external_nodes))
    rows = sparse.csr_array((weights, neighbors, indptr), shape)
    if external_nodes.size:
        coordinates = (outgoing_sources, node_count + external_indices)
        rows = rows + sparse.csr_array((outgoing_weights, coordinates), shape)
        external_geometry = node_index.gather_attribute(NODES_STEP, "geometry", external_nodes)
        geometry = np.concatenate([geometry, external_geometry], axis=1)

    row_lengths = np.diff(rows.indptr)
    sources = np.repeat(np.arange(node_count), row_lengths)
    targets = rows.indices
    *centroids, face_conductances = geometry
    distances = np.sqrt(sum(np.square(values[sources] - values[targets]) for values in centroids))
    face_conductance = np.minimum(face_conductances[sources], face_conductances[targets])
    contact = _FULL_CONTACT_FACTOR * rows.data / (face_conductance + _MIN_CONDUCTANCE)
    global_nodes = np.concatenate([node_index.get_block_nodes(block_index), external_nodes])
    return {
        "lengths": row_lengths.astype(np.int32),
        "neighbors": global_nodes.astype(np.uint32)[targets],
        "weights": rows.data / (1 + np.maximum(distances - 1, 0) * np.minimum(contact, 1)),
    }


def _group_seeds(seeds: NodeSeeds, nodes_per_pixel: float) -> tuple[np.ndarray, np.ndarray]:
    """Group the seeds by label and grid cell. Return each seed's group and each group's label."""
    cell_length = max(round(nodes_per_pixel ** (-1 / len(seeds.shape))), _MIN_SEED_CELL_LENGTH)
    cells = [indices // cell_length for indices in np.unravel_index(seeds.indices, seeds.shape)]
    keys = np.ravel_multi_index((*cells, seeds.labels), (*seeds.shape, seeds.label_count + 1))
    _, first_seeds, group_of_seed = np.unique(keys, return_index=True, return_inverse=True)
    return group_of_seed, seeds.labels[first_seeds]


def _measure_nodes(
    node_of_pixel: np.ndarray, node_count: int, degrees: np.ndarray, box: BoundingBox
) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes' pixel counts, and their (ndim + 1, N) geometry.

    The geometry is the centroid, followed by the conductance of one face of a cube with the node's
    size and mean edge weight.
    """
    nodes = node_of_pixel.astype(np.intp)
    sizes = np.bincount(nodes, minlength=node_count)
    coordinates = (np.broadcast_to(indices, box.shape).ravel() for indices in np.ogrid[box.slices])
    sums = [np.bincount(nodes, values, node_count) for values in (*coordinates, degrees)]
    geometry = np.array(sums) / sizes.clip(1)
    geometry[-1] *= sizes ** (1 - 1 / box.ndim) / (2 * box.ndim)
    return sizes.astype(np.int32), geometry.astype(np.float32)


def _load_outgoing_edges(node_index: GlobalNodeIndex, block_index: int) -> list[np.ndarray]:
    """Return the local sources, global targets and weights of the edges that leave a block."""
    context = node_index.context

    def load_array(index: int, name: str) -> np.ndarray:
        return load_arrays(context.get_checkpoint_path(NODES_STEP, index), name)[0]

    edges = [(np.empty(0, np.uint32), np.empty(0, np.int64), np.empty(0, np.float32))]
    for axis, side, neighbor_index in context.grid.iter_neighbors(block_index):
        weights = load_array(min(block_index, neighbor_index), f"face_weights{axis}")
        is_edge = weights > 0
        sources = load_array(block_index, f"face_nodes{axis}").take(side, axis)
        targets = load_array(neighbor_index, f"face_nodes{axis}").take(1 - side, axis)
        global_targets = targets[is_edge] + node_index.block_offsets[neighbor_index]
        edges.append((sources[is_edge], global_targets, weights[is_edge]))
    return [np.concatenate(column) for column in zip(*edges, strict=True)]


def _aggregate_pixels(
    pixel_graph: GridGraph, degrees: np.ndarray, is_free: np.ndarray, max_node_count: float
) -> tuple[np.ndarray, CSRGraph]:
    """Merge the free pixels until `max_node_count` nodes remain, or merging stalls.

    `degrees` includes the edges to seeds and to other blocks. Without them, a thin part of an
    object would appear attached to the background, and merging the two would breach its boundary.

    Returns
    -------
    node_of_pixel : ndarray of uint32
        0 for the pixels that are not free.
    graph : CSRGraph
    """
    degrees = np.where(is_free, degrees, 0)
    group_of_pixel, node_count = aggregate_grid_blocks(pixel_graph, degrees)
    singletons = np.flatnonzero((group_of_pixel == 0) & is_free)
    group_of_pixel[singletons] = np.arange(node_count, node_count + len(singletons))
    node_count += len(singletons)
    graph = contract_graph(pixel_graph, group_of_pixel, node_count)
    node_of_group = np.arange(node_count, dtype=np.uint32)
    pixel_external_degrees = np.maximum(degrees - compute_degrees(pixel_graph), 0)
    external_degrees = np.bincount(group_of_pixel, pixel_external_degrees, node_count)
    while node_count > max_node_count:
        parents, parent_count = aggregate_pairs(graph, compute_degrees(graph) + external_degrees)
        singletons = np.flatnonzero(parents[1:] == 0) + 1
        parents[singletons] = np.arange(parent_count, parent_count + len(singletons))
        parent_count += len(singletons)
        if parent_count > _MAX_COARSENING_RATIO * node_count:
            break
        graph = contract_graph(graph, parents, parent_count)
        external_degrees = np.bincount(parents, external_degrees, parent_count)
        node_of_group = parents[node_of_group]
        node_count = parent_count
    return node_of_group[group_of_pixel], graph
