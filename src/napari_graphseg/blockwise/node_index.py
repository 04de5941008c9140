"""The mapping from pixels to the nodes of the global graph. No node spans two blocks.

A backend runs two checkpointed steps. `NODES_STEP` saves each block's node attributes, including
``size``. `EDGES_STEP` saves its rows of the adjacency matrix, as ``lengths``, ``neighbors`` (global
node indices) and ``weights``.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from napari_graphseg.blockwise.block_grid import BlockGrid
from napari_graphseg.blockwise.context import BlockContext
from napari_graphseg.blockwise.scratch_storage import ScratchArray, load_arrays, open_scratch_array
from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.errors import TooLargeError
from napari_graphseg.solvers.graph_types import CSRGraph

NODES_STEP = "nodes"
EDGES_STEP = "edges"

_NODE_COUNT_TOLERANCE = 1.4  # the factor by which the graph may exceed the planned node count
_MAX_UNSPLIT_CHUNK_LENGTH = 48


def open_node_array(context: BlockContext) -> ScratchArray:
    """Open the array that stores each pixel's node, numbered from 0 within each block."""
    # Chunks are half a block long, so that reading a halo does not decode all adjacent blocks.
    chunk_shape = tuple(
        length // 2 if length % 2 == 0 and length > _MAX_UNSPLIT_CHUNK_LENGTH else length
        for length in context.grid.block_shape
    )
    chunks = BlockGrid(context.grid.shape, chunk_shape)
    return open_scratch_array(context.directory / "local-nodes", chunks, np.uint32)


@dataclass(frozen=True, eq=False)
class GlobalNodeIndex:
    """The global numbering of the nodes of all blocks.

    Attributes
    ----------
    context : BlockContext
    local_nodes : ScratchArray
        The result of `open_node_array`.
    block_offsets : (B + 1,) ndarray of int
        Block ``b`` has the global nodes ``block_offsets[b]:block_offsets[b + 1]``.
    """

    context: BlockContext
    local_nodes: ScratchArray
    block_offsets: np.ndarray

    @classmethod
    def from_checkpoints(
        cls, context: BlockContext, local_nodes: ScratchArray, max_node_count: int
    ) -> Self:
        """Number the nodes that the blocks have saved in `NODES_STEP`.

        Raises
        ------
        TooLargeError
            If there are far more than `max_node_count`.
        """
        node_counts = [
            len(load_arrays(context.get_checkpoint_path(NODES_STEP, block_index), "size")[0])
            for block_index in range(len(context.grid))
        ]
        node_count = sum(node_counts)
        if node_count > _NODE_COUNT_TOLERANCE * max_node_count:
            raise TooLargeError(
                f"The mask or the seeds divide the image into {node_count:,} nodes, but only "
                f"{max_node_count:,} fit in memory. Allow {node_count / max_node_count:.1f} times "
                "as much memory, or simplify them."
            )
        return cls(context, local_nodes, np.cumsum([0, *node_counts]))

    def get_block_nodes(self, block_index: int) -> np.ndarray:
        """Return the global indices of a block's nodes."""
        return np.arange(self.block_offsets[block_index], self.block_offsets[block_index + 1])

    def read_nodes(self, box: BoundingBox) -> tuple[np.ndarray, np.ndarray]:
        """Find the nodes that have pixels in `box`.

        Returns
        -------
        nodes : ndarray of int
            Their global indices, ascending.
        inverse : (box.size,) ndarray of uint32
            Each pixel's index into `nodes`.
        """
        inverse = self.local_nodes[box][0]
        node_lists = []
        node_count = 0
        for block_index, intersection in self.context.grid.iter_intersections(box):
            first_node, stop_node = self.block_offsets[block_index : block_index + 2].tolist()
            view = inverse[intersection.relative_to(box).slices]
            is_present = np.zeros(stop_node - first_node, bool)
            is_present[view] = True
            view[...] = (np.cumsum(is_present) + (node_count - 1)).astype(np.uint32)[view]
            node_lists.append(np.flatnonzero(is_present) + first_node)
            node_count += len(node_lists[-1])
        return np.concatenate(node_lists), inverse.reshape(-1)

    def gather_attribute(
        self, step_name: str, name: str, nodes: np.ndarray | None = None
    ) -> np.ndarray:
        """Concatenate the blocks' arrays `name` of `step_name` along their last axis.

        `nodes`, which are ascending global indices, selects entries of a node attribute.
        """

        def load_block(block_index: int) -> np.ndarray:
            return load_arrays(self.context.get_checkpoint_path(step_name, block_index), name)[0]

        if nodes is None:
            return np.concatenate(list(map(load_block, range(len(self.context.grid)))), axis=-1)
        bounds = np.searchsorted(nodes, self.block_offsets)
        parts = []
        for block_index in np.flatnonzero(np.diff(bounds)).tolist():
            block_nodes = nodes[bounds[block_index] : bounds[block_index + 1]]
            parts.append(
                load_block(block_index)[..., block_nodes - self.block_offsets[block_index]]
            )
        return np.concatenate(parts, axis=-1)

    def build_graph(self) -> CSRGraph:
        """Assemble the global graph from the rows that the blocks have saved in `EDGES_STEP`."""
        row_stops = np.cumsum(self.gather_attribute(EDGES_STEP, "lengths"), dtype=np.int64)
        return CSRGraph(
            np.concatenate([[0], row_stops]),
            self.gather_attribute(EDGES_STEP, "neighbors"),
            self.gather_attribute(EDGES_STEP, "weights"),
        )


def find_reachable_nodes(graph: CSRGraph, seed_nodes: np.ndarray) -> np.ndarray:
    """Return a mask of the nodes that are connected to any of `seed_nodes`."""
    csr_arrays = (graph.weights, graph.indices.view(np.int32), graph.indptr.astype(np.int32))
    adjacency = sparse.csr_array(csr_arrays, (graph.size, graph.size))
    # The matrix is symmetric, so its strong components are the same, and need no transposed copy.
    _, components = connected_components(adjacency, connection="strong")
    return np.isin(components, components[seed_nodes])
