"""Region adjacency graphs: the regions of an image, and the boundaries between them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from napari_graphseg.solvers.contraction import contract_graph
from napari_graphseg.solvers.graph_types import CSRGraph, Graph

# A pair of regions is packed into one int64, so that `np.unique` sorts a flat array.
_REGION_BITS = 32
_REGION_MASK = (1 << _REGION_BITS) - 1


@dataclass(frozen=True, eq=False)
class RegionAdjacencyGraph:
    """A graph with one node for each region, and one edge for each pair of adjacent regions.

    Attributes are stored as size-weighted sums, so merging regions only adds rows.

    Attributes
    ----------
    node_sizes : (R,) ndarray
        The size of each region, in any unit.
    node_sums : dict of str to (R, ...) ndarray
        Each node attribute, multiplied by `node_sizes`.
    edges : (2, E) ndarray of int
        The adjacent regions, with the lower index first.
    edge_sizes : (E,) ndarray
        The length (2D) or area (3D) of each boundary, in any unit.
    edge_sums : dict of str to (E,) ndarray
        Each edge attribute, multiplied by `edge_sizes`.
    image_shape : tuple of int
        The shape of the image that the regions partition.

    Examples
    --------
    >>> graph = RegionAdjacencyGraph(
    ...     node_sizes=np.array([1.0, 3.0, 4.0]),
    ...     node_sums={"intensity": np.array([1.0, 7.0, 20.0])},
    ...     edges=np.array([[0, 0, 1], [1, 2, 2]]),
    ...     edge_sizes=np.array([1.0, 1.0, 3.0]),
    ...     edge_sums={"contrast": np.array([1.0, 4.0, 8.0])},
    ...     image_shape=(2, 4),
    ... )
    >>> merged = graph.merge_regions(np.array([0, 0, 1]))
    >>> merged.mean_node_attribute("intensity").tolist()
    [2.0, 5.0]
    >>> merged.mean_edge_attribute("contrast").tolist()
    [3.0]
    """

    node_sizes: np.ndarray
    node_sums: dict[str, np.ndarray]
    edges: np.ndarray
    edge_sizes: np.ndarray
    edge_sums: dict[str, np.ndarray]
    image_shape: tuple[int, ...]

    @property
    def node_count(self) -> int:
        """The number of regions, R."""
        return len(self.node_sizes)

    def mean_node_attribute(self, name: str) -> np.ndarray:
        """Return the (R, ...) mean of the attribute `name` over each region."""
        sums = self.node_sums[name]
        return sums / np.expand_dims(self.node_sizes, tuple(range(1, sums.ndim)))

    def mean_edge_attribute(self, name: str) -> np.ndarray:
        """Return the (E,) mean of the attribute `name` over each boundary."""
        return self.edge_sums[name] / self.edge_sizes

    def merge_regions(self, group_of_node: np.ndarray) -> Self:
        """Return the graph in which each group of regions is one region.

        Parameters
        ----------
        group_of_node : (R,) ndarray of int
            The new index of each region. The indices are consecutive and start at 0.
        """
        nodes = np.arange(len(group_of_node))
        membership = sparse.csr_array((np.ones(len(nodes)), (group_of_node, nodes)))
        sources, targets = group_of_node[self.edges]
        is_boundary = sources != targets
        edges, edge_indices = find_unique_pairs(sources[is_boundary], targets[is_boundary])

        def sum_edge_values(values: np.ndarray) -> np.ndarray:
            return np.bincount(edge_indices, values[is_boundary])

        return type(self)(
            node_sizes=membership @ self.node_sizes,
            node_sums={name: membership @ sums for name, sums in self.node_sums.items()},
            edges=edges,
            edge_sizes=sum_edge_values(self.edge_sizes),
            edge_sums={name: sum_edge_values(sums) for name, sums in self.edge_sums.items()},
            image_shape=self.image_shape,
        )


def find_unique_pairs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Deduplicate the unordered pairs ``(first[i], second[i])`` of region indices.

    Returns
    -------
    pairs : (2, E) ndarray of int64
        The distinct pairs in ascending order, with the lower index first.
    pair_indices : ndarray of int
        The column of `pairs` for each input pair.
    """
    keys = np.minimum(first, second).astype(np.int64) << _REGION_BITS | np.maximum(first, second)
    unique_keys, pair_indices = np.unique(keys, return_inverse=True)
    return np.stack([unique_keys >> _REGION_BITS, unique_keys & _REGION_MASK]), pair_indices


def compute_boundary_means(
    shifted_graph: Graph, region_of_node: np.ndarray, boundaries: CSRGraph, shift: float
) -> np.ndarray:
    """Average an edge attribute over each region boundary, in the solvers' float32 CSR layout.

    `contract_graph` drops edges of weight 0, so the attribute must be shifted to positive values.

    Parameters
    ----------
    shifted_graph : GridGraph or CSRGraph
        The fine graph, with the weights ``edge_size * (attribute + shift)``.
    region_of_node : (N,) ndarray of uint32
        The region of each fine node.
    boundaries : CSRGraph
        The contraction of the fine graph with the weights ``edge_size``.
    shift : float
        The constant that makes the attribute positive.

    Returns
    -------
    ndarray of float32
        One mean for each entry of ``boundaries.weights``.
    """
    sums = contract_graph(shifted_graph, region_of_node, boundaries.size).weights
    return sums / boundaries.weights - shift
