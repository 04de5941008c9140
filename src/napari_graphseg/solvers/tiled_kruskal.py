"""Kruskal's algorithm in tiles that fit in the CPU cache.

Visiting edges by weight is random memory access. So the grid is divided into tiles that share one
layer of nodes, and each tile first grows a forest in which every shared node is a seed of its own.
Adding seeds only removes edges from a maximum spanning forest, so these trees belong to the final
one. A global pass then merges them.
"""

from itertools import pairwise, product
from math import prod

import numpy as np

from napari_graphseg.core.parallel import parallel_map
from napari_graphseg.solvers import kruskal
from napari_graphseg.solvers.adjacency import ArcList
from napari_graphseg.solvers.edge_ranks import NO_EDGE
from napari_graphseg.solvers.graph_types import Graph, GridGraph

_Tile = tuple[slice, ...]

_MAX_UNTILED_SIZE = 1 << 20  # nodes
# Nodes, by dimension. A 3D tile is larger, because its faces leave more edges to the global pass.
_MAX_TILE_SIZES = {2: 1 << 18, 3: 1 << 20}


def requires_tiles(graph: Graph) -> bool:
    """Return whether `graph` is a grid that exceeds the CPU cache."""
    return isinstance(graph, GridGraph) and graph.size > _MAX_UNTILED_SIZE


def propagate_labels(arcs: ArcList, ranks: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Run `kruskal.propagate_labels`, in tiles if the graph `requires_tiles`.

    A grid's offsets must not exceed 1 along any axis.
    """
    grid = arcs.graph
    if not (isinstance(grid, GridGraph) and requires_tiles(grid)):
        return kruskal.propagate_labels(arcs, ranks, labels)
    axis_bounds = _split_axes(grid.shape)
    # The trees of the seeds are numbered by label, and those of the shared nodes follow.
    label_count = int(labels.max())
    tree_of_node = labels.reshape(grid.shape).copy()
    tree_count = _number_shared_nodes(tree_of_node, axis_bounds, label_count + 1)
    bottlenecks = np.empty(grid.shape, np.uint16)

    def grow_tile_forest(tile: _Tile) -> None:
        tile_trees = tree_of_node[tile].copy()
        tile_arcs, tile_ranks = _extract_tile(grid, ranks, tile)
        tile_bottlenecks = kruskal.propagate_labels(tile_arcs, tile_ranks, tile_trees.reshape(-1))
        tree_of_node[tile] = tile_trees
        bottlenecks[tile] = tile_bottlenecks.reshape(tile_trees.shape)

    axis_slices = [
        [slice(start, stop + 1) for start, stop in pairwise(bounds)] for bounds in axis_bounds
    ]
    parallel_map(grow_tile_forest, product(*axis_slices))
    tree_labels = np.arange(tree_count, dtype=np.int32)
    tree_labels[label_count + 1 :] = 0
    flat_trees = tree_of_node.reshape(-1).view(np.uint32)
    flat_bottlenecks = bottlenecks.reshape(-1)
    kruskal.merge_trees(arcs, ranks, flat_trees, tree_labels, labels, flat_bottlenecks)
    return flat_bottlenecks


def _split_axes(shape: tuple[int, ...]) -> list[list[int]]:
    """Return the tile boundaries along each axis, from 0 to its length. Tiles are nearly cubic."""
    counts = np.ones(len(shape), int)
    while prod(shape) > _MAX_TILE_SIZES[len(shape)] * counts.prod():
        counts[np.argmax(shape / counts)] += 1
    return [
        [length * index // count for index in range(count + 1)]
        for length, count in zip(shape, counts.tolist(), strict=True)
    ]


def _number_shared_nodes(trees: np.ndarray, axis_bounds: list[list[int]], tree_count: int) -> int:
    """Give a new tree to each 0 in `trees` that two tiles share. Return the new count."""
    for axis, bounds in enumerate(axis_bounds):
        for bound in bounds[1:-1]:
            layer = np.moveaxis(trees, axis, 0)[bound : bound + 1]
            is_unnumbered = layer == 0
            new_count = tree_count + int(is_unnumbered.sum())
            layer[is_unnumbered] = np.arange(tree_count, new_count)
            tree_count = new_count
    return tree_count


def _extract_tile(grid: GridGraph, ranks: np.ndarray, tile: _Tile) -> tuple[ArcList, np.ndarray]:
    """Return the arcs of `tile` and their ranks, with `NO_EDGE` for those that leave it."""
    tile_ranks = ranks.reshape(*grid.shape, -1)[tile].copy()
    for offset_index, offset in enumerate(grid.offsets):
        for axis in np.flatnonzero(offset):
            layers = np.moveaxis(tile_ranks, axis, 0)[:: offset[axis]]
            layers[-1, ..., 2 * offset_index] = NO_EDGE
            layers[0, ..., 2 * offset_index + 1] = NO_EDGE
    unused_weights = np.empty(0, np.float32)
    tile_grid = GridGraph(tile_ranks.shape[:-1], grid.offsets, unused_weights)
    return ArcList(tile_grid), tile_ranks.reshape(-1)
