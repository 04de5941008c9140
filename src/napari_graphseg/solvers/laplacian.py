"""The matrix-free graph Laplacian ``L = D - W``.

Products are summed as ``w (x[j] - x[i])``. In float32, ``W x - D x`` suffers catastrophic
cancellation wherever a region is attached by weak edges.
"""

from functools import partial

import numpy as np

from napari_graphseg.core.jit import jit_kernel
from napari_graphseg.core.parallel import parallel_map_ranges
from napari_graphseg.solvers.graph_types import Graph, GridGraph

EMPTY_VECTOR = np.empty(0, np.float32)
"""An omitted vector argument. With None, numba would compile each combination separately."""

_CHUNK_SIZE = 2048  # nodes whose sums stay in the L1 cache while each offset is added


def compute_degrees(graph: Graph) -> np.ndarray:
    """Return the (N,) float32 sum of the edge weights at each node."""
    if isinstance(graph, GridGraph):
        degrees = graph.weights.sum(axis=0)
        for weights, stride in zip(graph.weights, graph.strides, strict=True):
            degrees[stride:] += weights[:-stride]
        return degrees
    degrees = np.zeros(graph.size, np.float32)
    connected_nodes = np.flatnonzero(np.diff(graph.indptr))
    degrees[connected_nodes] = np.add.reduceat(graph.weights, graph.indptr[connected_nodes])
    return degrees


def apply_jacobi_step(
    graph: Graph,
    x: np.ndarray,
    out: np.ndarray,
    *,
    x_weight: float = 0.0,
    step: float = 1.0,
    scale: np.ndarray = EMPTY_VECTOR,
    source: np.ndarray = EMPTY_VECTOR,
    shift: np.ndarray = EMPTY_VECTOR,
) -> np.ndarray:
    """Compute ``out = x_weight x + step scale (source - shift x - L x)`` in one pass.

    The defaults give ``-L x``. With ``x_weight=1`` and the inverse diagonal as `scale`, this is
    one weighted Jacobi iteration.

    Parameters
    ----------
    graph : GridGraph or CSRGraph
        Defines L.
    x, out : (N,) ndarray of float32 or float64
        The input, and the output that is returned. They must not overlap.
    x_weight, step : float, optional
        Scalar coefficients.
    scale : (N,) ndarray of float32, optional
        The default is 1.
    source, shift : (N,) ndarray of float32, optional
        The right-hand side, and an addition to the diagonal. The defaults are 0.

    Examples
    --------
    >>> path = GridGraph((1, 3), ((0, 1),), np.float32([[1, 2, 0]]))
    >>> apply_jacobi_step(path, np.float32([0, 1, 0]), np.empty(3, np.float32)).tolist()
    [1.0, -3.0, 2.0]
    """
    terms = (x, out, x.dtype.type(x_weight), x.dtype.type(step), scale, source, shift)
    if isinstance(graph, GridGraph):
        apply_step = partial(_apply_grid_step, graph.weights, graph.strides, *terms)
        parallel_map_ranges(apply_step, graph.size)
    else:
        _apply_csr_step(graph.indptr, graph.indices, graph.weights, *terms)
    return out


@jit_kernel
def _apply_diagonal_terms(
    x: np.ndarray,
    out: np.ndarray,
    x_weight: float,
    step: float,
    scale: np.ndarray,
    source: np.ndarray,
    shift: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Convert `out` from ``-L x`` to the result of `apply_jacobi_step`."""
    nodes = range(np.uint64(start), np.uint64(stop))
    if len(source):
        for i in nodes:
            out[i] += source[i]
    if len(shift):
        for i in nodes:
            out[i] -= shift[i] * x[i]
    if len(scale):
        for i in nodes:
            out[i] = x_weight * x[i] + step * scale[i] * out[i]
    elif x_weight != 0 or step != 1:
        for i in nodes:
            out[i] = x_weight * x[i] + step * out[i]


@jit_kernel
def _apply_grid_step(
    weights: np.ndarray,
    strides: np.ndarray,
    x: np.ndarray,
    out: np.ndarray,
    x_weight: float,
    step: float,
    scale: np.ndarray,
    source: np.ndarray,
    shift: np.ndarray,
    start: int,
    stop: int,
) -> None:
    node_count = len(x)
    for chunk_start in range(start, stop, _CHUNK_SIZE):
        chunk_stop = min(chunk_start + _CHUNK_SIZE, stop)
        for i in range(np.uint64(chunk_start), np.uint64(chunk_stop)):
            out[i] = 0
        for offset_index in range(len(strides)):
            w = weights[offset_index]
            stride = strides[offset_index]
            s = np.uint64(stride)
            if stride <= chunk_start and chunk_stop + stride <= node_count:
                for i in range(np.uint64(chunk_start), np.uint64(chunk_stop)):
                    out[i] += w[i] * (x[i + s] - x[i]) + w[i - s] * (x[i - s] - x[i])
                continue
            # Near either end of the array, only one of the two neighbors may exist.
            for i in range(np.uint64(chunk_start), np.uint64(min(chunk_stop, node_count - stride))):
                out[i] += w[i] * (x[i + s] - x[i])
            for i in range(np.uint64(max(chunk_start, stride)), np.uint64(chunk_stop)):
                out[i] += w[i - s] * (x[i - s] - x[i])
        _apply_diagonal_terms(x, out, x_weight, step, scale, source, shift, chunk_start, chunk_stop)


@jit_kernel
def _apply_csr_step(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    x: np.ndarray,
    out: np.ndarray,
    x_weight: float,
    step: float,
    scale: np.ndarray,
    source: np.ndarray,
    shift: np.ndarray,
) -> None:
    for i in range(len(x)):
        total = x[i] - x[i]  # zero in the dtype of `x`
        for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            total += weights[k] * (x[indices[k]] - x[i])
        out[i] = total
    start = len(x) * 0  # numba would compile a separate specialization for a literal 0
    _apply_diagonal_terms(x, out, x_weight, step, scale, source, shift, start, len(x))
