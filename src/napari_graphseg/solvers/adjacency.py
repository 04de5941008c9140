"""Directed arcs stored node by node, so that one search kernel traverses either type of graph.

A kernel receives `ArcList.layout` and iterates over the arcs of a node like this::

    base, first, last = get_arc_range(arcs_per_node, indptr, node)
    for k in range(first, last):
        neighbor = get_arc_target(arcs_per_node, node, targets[k])
        value = arc_values[base + k]
"""

from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from napari_graphseg.core.jit import jit_kernel
from napari_graphseg.core.parallel import parallel_map_ranges
from napari_graphseg.errors import TooLargeError
from napari_graphseg.solvers.graph_types import Graph, GridGraph

KernelInt = Any
"""An integer of any width in a kernel. NumPy's type stubs cannot express numba's promotions."""

_MAX_ARC_COUNT = 2**32 - 1  # arc indices are uint32
_CHUNK_SIZE = 1024  # nodes whose arcs stay in the CPU cache while each offset is written


class ArcLayout(NamedTuple):
    """The leading arguments of a search kernel.

    Attributes
    ----------
    arcs_per_node : int
        Twice the number of offsets of a `GridGraph`, or 0 for a `CSRGraph`.
    indptr : ndarray of int64
        The row pointers of a `CSRGraph`. A placeholder for a `GridGraph`.
    targets : ndarray of uint32
        The target of each arc of a `CSRGraph`. For a `GridGraph`, the index difference of each
        direction, modulo 2**32; directions ``k`` and ``k ^ 1`` are opposite.
    """

    arcs_per_node: int
    indptr: np.ndarray
    targets: np.ndarray


class ArcList:
    """Both directions of each edge of `graph`. Arcs that leave a grid have weight 0.

    Raises
    ------
    TooLargeError
        If the arcs cannot be indexed with uint32.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.node_count = graph.size
        if isinstance(graph, GridGraph):
            steps = np.stack([graph.strides, -graph.strides], axis=1).ravel().astype(np.uint32)
            self.layout = ArcLayout(len(steps), np.zeros(1, np.int64), steps)
            self.arc_count = len(steps) * graph.size
        else:
            self.layout = ArcLayout(0, graph.indptr, graph.indices)
            self.arc_count = len(graph.weights)
        if self.arc_count > _MAX_ARC_COUNT:
            raise TooLargeError(
                f"The graph has {self.arc_count // 2:,} edges: the maximum is "
                f"{_MAX_ARC_COUNT // 2:,}. Crop the image or use a coarser pyramid level."
            )

    def expand_edge_values(self, values: np.ndarray, fill_value: int = 0) -> np.ndarray:
        """Convert `values` from the layout of ``graph.weights`` to one value for each arc.

        Arcs whose target precedes the first node of a grid get `fill_value`.
        """
        if not isinstance(self.graph, GridGraph):
            return values
        out = np.empty(self.arc_count, values.dtype)
        expand = partial(_expand_grid_values, values, self.graph.strides, fill_value, out)
        parallel_map_ranges(expand, self.node_count)
        return out

    @cached_property
    def reverse_arcs(self) -> np.ndarray:
        """The index of each arc's reverse. Empty for a `GridGraph`, where it is computed."""
        arcs_per_node, indptr, targets = self.layout
        if arcs_per_node:
            return np.empty(0, np.uint32)
        sources = np.repeat(np.arange(self.node_count), np.diff(indptr))
        edge_keys = np.minimum(sources, targets) * self.node_count + np.maximum(sources, targets)
        order = np.argsort(edge_keys)
        reverse_arcs = np.empty(self.arc_count, np.uint32)
        reverse_arcs[order[::2]] = order[1::2]
        reverse_arcs[order[1::2]] = order[::2]
        return reverse_arcs


@jit_kernel
def get_arc_range(
    arcs_per_node: int, indptr: np.ndarray, node: KernelInt
) -> tuple[np.uint64, np.uint64, np.uint64]:
    """Return ``(base, first, last)``: `node` has the arcs ``base + k``, ``first <= k < last``."""
    if arcs_per_node:
        return np.uint64(node * arcs_per_node), np.uint64(0), np.uint64(arcs_per_node)
    return np.uint64(0), np.uint64(indptr[node]), np.uint64(indptr[node + 1])


@jit_kernel
def get_arc_target(arcs_per_node: int, node: KernelInt, target: KernelInt) -> np.uint32:
    """Resolve an entry of `ArcLayout.targets`. The result is >= N beyond either end of a grid."""
    return np.uint32(target + node if arcs_per_node else target)


@jit_kernel
def _expand_grid_values(
    values: np.ndarray, strides: np.ndarray, fill_value: int, out: np.ndarray, start: int, stop: int
) -> None:
    arcs_per_node = 2 * len(strides)
    for chunk_start in range(start, stop, _CHUNK_SIZE):
        for offset_index in range(len(strides)):
            row = values[offset_index]
            stride = strides[offset_index]
            for i in range(chunk_start, min(chunk_start + _CHUNK_SIZE, stop)):
                forward_arc = i * arcs_per_node + 2 * offset_index
                out[np.uint64(forward_arc)] = row[np.uint64(i)]
                backward_value = row[np.uint64(i - stride)] if i >= stride else fill_value
                out[np.uint64(forward_arc + 1)] = backward_value
