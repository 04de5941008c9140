"""Build the adaptive method's region graph block by block."""

from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

import numpy as np

from napari_graphseg.blockwise.adaptive.watershed import (
    get_origin,
    join_basin_pieces,
    label_basin_pieces,
)
from napari_graphseg.blockwise.context import BlockContext
from napari_graphseg.blockwise.node_index import (
    EDGES_STEP,
    NODES_STEP,
    GlobalNodeIndex,
    open_node_array,
)
from napari_graphseg.blockwise.random_walker.edge_weights import compute_filter_radius
from napari_graphseg.blockwise.scratch_storage import ScratchArray, load_arrays
from napari_graphseg.core.progress import ProgressCallback, scale_progress
from napari_graphseg.methods.adaptive.oversegmentation import merge_regions
from napari_graphseg.methods.adaptive.preprocessing import Preprocessing, compute_gradient_magnitude
from napari_graphseg.methods.adaptive.region_graph import RegionGraph

_EDGE_ARRAYS = "neighbors", "weights", "edge_gradients"
_NODE_PROGRESS = 0.93  # the fraction of the time that precedes the linking


@dataclass(frozen=True)
class BlockwiseOversegmenter:
    """Cuts the blocks into about `max_node_count` nodes in all, which are pieces of basins.

    A block with more than its share of nodes merges them by itself.
    """

    preprocessing: Preprocessing
    cell_shape: tuple[int, ...]
    max_node_count: int

    def find_nodes(self, context: BlockContext, progress: ProgressCallback) -> GlobalNodeIndex:
        """Save each block's nodes, and then their borders."""
        node_array = open_node_array(context)
        cut_block = partial(self._cut_block, node_array)
        context.run_checkpointed(NODES_STEP, cut_block, scale_progress(progress, 0, _NODE_PROGRESS))
        nodes = GlobalNodeIndex.from_checkpoints(context, node_array, self.max_node_count)
        link_block = partial(_link_block, nodes)
        context.run_checkpointed(
            EDGES_STEP, link_block, scale_progress(progress, _NODE_PROGRESS, 1)
        )
        return nodes

    def merge_nodes(
        self, nodes: GlobalNodeIndex, target_count: float
    ) -> tuple[RegionGraph, np.ndarray]:
        """Merge the nodes into about `target_count` regions. Also returns each node's region."""
        gather_nodes = partial(nodes.gather_attribute, NODES_STEP)
        sizes = gather_nodes("size")
        gather_edges = partial(nodes.gather_attribute, EDGES_STEP)
        parents = gather_edges("parents")
        cell_size = prod(self.cell_shape)
        basins = join_basin_pieces(parents, gather_nodes("corners"), sizes, cell_size)
        graph = RegionGraph(
            sources=np.arange(len(sizes), dtype=np.uint32).repeat(gather_edges("lengths")),
            targets=gather_edges("neighbors"),
            areas=gather_edges("weights"),
            edge_gradients=gather_edges("edge_gradients"),
            sizes=sizes,
            colors=gather_nodes("colors"),
            gradients=gather_nodes("gradients"),
            centroids=gather_nodes("centroids"),
        )
        graph, groups = merge_regions(graph.contract_groups(basins), target_count)
        return graph, groups[basins]

    def _cut_block(
        self, node_array: ScratchArray, context: BlockContext, block: int
    ) -> dict[str, Any]:
        core = context.grid.get_box(block)
        padded = context.grid.get_box(block, 1)
        filter_radius = compute_filter_radius(context.spacing, self.preprocessing.sigma)
        box = context.grid.get_box(block, [radius + 1 for radius in filter_radius])
        values = self.preprocessing.smooth_channels(context.read_image(box).values, context.spacing)
        gradient = compute_gradient_magnitude(values, context.spacing)
        values = values[:, *core.relative_to(box).slices].copy()
        gradient = gradient[padded.relative_to(box).slices].copy()
        node_of_pixel, outlets, corners = label_basin_pieces(
            gradient, context.read_mask(padded), core, padded, self.cell_shape
        )
        gradient = gradient[core.relative_to(padded).slices].copy()
        mask = context.read_mask(core)
        graph = RegionGraph.from_pixels(node_of_pixel, values, gradient, context.spacing, mask)
        origin = get_origin(core)
        corners = np.ravel_multi_index(tuple(corners), context.grid.shape)
        outlet_index = np.ravel_multi_index(tuple(outlets - origin), gradient.shape, mode="clip")
        parents = node_of_pixel[outlet_index]
        max_count = self.max_node_count * gradient.size / prod(context.grid.shape)
        if graph.region_count > max_count:
            graph, node_of_pixel = _merge_block_nodes(graph, node_of_pixel, mask, max_count)
            parents = np.arange(graph.region_count, dtype=np.uint32)
            outlets = origin.repeat(graph.region_count, 1)
            corners = corners[:1].repeat(graph.region_count)
        node_array[core] = node_of_pixel
        graph.centroids[...] += origin * np.c_[list(context.spacing)]
        arrays = {
            "size": graph.sizes,
            "colors": graph.colors,
            "gradients": graph.gradients,
            "centroids": graph.centroids,
            "outlets": outlets,
            "parents": parents,
            "corners": corners,
            "lengths": np.bincount(graph.sources, minlength=graph.region_count).astype(np.int32),
            **dict(zip(_EDGE_ARRAYS, _get_edge_arrays(graph), strict=True)),
        }
        for axis in range(gradient.ndim):
            arrays[f"face_nodes{axis}"] = node_of_pixel.reshape(gradient.shape).take([0, -1], axis)
            arrays[f"face_gradient{axis}"] = gradient.take([0, -1], axis)
        return arrays


def _merge_block_nodes(
    graph: RegionGraph, node_of_pixel: np.ndarray, mask: np.ndarray | None, target_count: float
) -> tuple[RegionGraph, np.ndarray]:
    """Merge a block's nodes into about `target_count`. All that is outside `mask` becomes one."""
    if mask is not None:
        keys = np.zeros(graph.region_count, np.uint32)
        keys[node_of_pixel] = (node_of_pixel + 1) * mask.ravel()
        groups = np.unique(keys, return_inverse=True)[1].astype(np.uint32)
        graph = graph.contract_groups(groups)
        node_of_pixel = groups[node_of_pixel]
    graph, groups = merge_regions(graph, target_count)
    return graph, groups[node_of_pixel]


def _link_block(nodes: GlobalNodeIndex, context: BlockContext, block: int) -> dict[str, Any]:
    """Add the borders with the later blocks, and number all nodes as in the whole graph."""
    offset = np.uint32(nodes.block_offsets[block])
    core = context.grid.get_box(block)
    lengths, outlets, parents, targets, *attributes = load_arrays(
        context.get_checkpoint_path(NODES_STEP, block),
        "lengths",
        "outlets",
        "parents",
        *_EDGE_ARRAYS,
    )
    count = len(lengths)
    parents = parents + offset
    edge_lists = [[np.repeat(np.arange(count), lengths), targets + offset, *attributes]]
    for axis, side, neighbor in context.grid.iter_neighbors(block):
        slab_nodes, gradient = _read_shared_face(nodes, context, axis, sorted((block, neighbor)))
        cut = core.stop[axis] if side else core.start[axis]
        slab = core.with_axis_range(axis, cut - 1, cut + 1)
        is_leaving = outlets[axis] == cut - 1 + side
        parents[is_leaving] = slab_nodes[*(outlets[:, is_leaving] - get_origin(slab))]
        node_ids, local_index = np.unique(slab_nodes.ravel(), return_inverse=True)
        mask = context.read_mask(slab)
        graph = RegionGraph.from_pixels(
            local_index.astype(np.uint32), gradient[None], gradient, context.spacing, mask
        )
        is_own = (node_ids >= offset) & (node_ids < offset + count)
        is_outgoing = is_own[graph.sources] & ~is_own[graph.targets]
        targets, *attributes = (array[is_outgoing] for array in _get_edge_arrays(graph))
        sources = node_ids[graph.sources[is_outgoing]] - offset
        edge_lists.append([sources, node_ids.astype(np.uint32)[targets], *attributes])
    sources, *columns = map(np.concatenate, zip(*edge_lists, strict=True))
    order = np.argsort(sources, kind="stable")
    return {
        "lengths": np.bincount(sources, minlength=count).astype(np.int32),
        "parents": parents,
        **{name: column[order] for name, column in zip(_EDGE_ARRAYS, columns, strict=True)},
    }


def _read_shared_face(
    nodes: GlobalNodeIndex, context: BlockContext, axis: int, blocks: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Read the global nodes and the gradient of the two slices at which two `blocks` meet."""
    node_slices = []
    gradient_slices = []
    for block, face in zip(blocks, (1, 0), strict=True):
        path = context.get_checkpoint_path(NODES_STEP, block)
        face_nodes, gradient = load_arrays(path, f"face_nodes{axis}", f"face_gradient{axis}")
        node_slices.append(face_nodes.take(face, axis) + nodes.block_offsets[block])
        gradient_slices.append(gradient.take(face, axis))
    return np.stack(node_slices, axis), np.stack(gradient_slices, axis)


def _get_edge_arrays(graph: RegionGraph) -> tuple[np.ndarray, ...]:
    return graph.targets.astype(np.uint32), graph.areas, graph.edge_gradients
