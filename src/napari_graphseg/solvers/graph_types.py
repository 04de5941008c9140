"""The two representations of a weighted, undirected graph that the solvers accept."""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Self

import numpy as np
from scipy import sparse

Offset = tuple[int, ...]
"""The displacement from a grid node to a neighbor, along each axis."""


@dataclass(frozen=True, eq=False)
class CSRGraph:
    """A graph in compressed sparse row format. Each edge is stored at both of its endpoints.

    Attributes
    ----------
    indptr : (N + 1,) ndarray of int64
        The entries of node ``i`` are ``indptr[i]:indptr[i + 1]``.
    indices : (2E,) ndarray of uint32
        The neighbor of each entry.
    weights : (2E,) ndarray of float32
        The weight of each entry.

    Examples
    --------
    >>> graph = CSRGraph.from_matrix(np.array([[0, 2, 0], [2, 0, 3], [0, 3, 0]]))
    >>> graph.size, graph.indices.tolist()
    (3, [1, 0, 2, 1])
    """

    indptr: np.ndarray
    indices: np.ndarray
    weights: np.ndarray

    @classmethod
    def from_matrix(
        cls, matrix: sparse.csr_array | sparse.csc_array | sparse.coo_array | np.ndarray
    ) -> Self:
        """Convert a symmetric weight matrix with a zero diagonal."""
        csr = sparse.csr_array(matrix)
        return cls(
            csr.indptr.astype(np.int64), csr.indices.astype(np.uint32), csr.data.astype(np.float32)
        )

    @property
    def size(self) -> int:
        """The number of nodes."""
        return len(self.indptr) - 1

    def to_matrix(self) -> sparse.csr_array:
        """Return the symmetric weight matrix, in float64."""
        arrays = (self.weights.astype(float), self.indices.astype(np.int32), self.indptr.copy())
        return sparse.csr_array(arrays, shape=(self.size, self.size))


@dataclass(frozen=True, eq=False)
class GridGraph:
    """A grid whose nodes, numbered in C order, are connected along fixed offsets.

    Attributes
    ----------
    shape : tuple of int
        The shape of the grid.
    offsets : tuple of Offset
        A offsets, one from each pair of opposite directions.
    weights : (A, N) ndarray of float32
        ``weights[a, i]`` connects node ``i`` to ``i + strides[a]``. It is 0 where there is no edge.
    """

    shape: tuple[int, ...]
    offsets: tuple[Offset, ...]
    weights: np.ndarray

    @property
    def size(self) -> int:
        """The number of nodes."""
        return prod(self.shape)

    @cached_property
    def strides(self) -> np.ndarray:
        """Each offset as a positive difference of flat indices."""
        axis_strides = [prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]
        return np.array([np.dot(offset, axis_strides) for offset in self.offsets], np.int64)

    def to_matrix(self) -> sparse.csr_array:
        """Return the symmetric weight matrix, in float64."""
        offset_indices, sources = np.nonzero(self.weights)
        targets = sources + self.strides[offset_indices]
        weights = self.weights[offset_indices, sources].astype(float)
        upper = sparse.csr_array((weights, (sources, targets)), shape=(self.size, self.size))
        return upper + upper.T


Graph = GridGraph | CSRGraph
