"""The pixel graph: neighborhoods, and the conversion of edge costs to weights."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from math import prod

import numpy as np

from napari_graphseg.core.parallel import parallel_map
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.solvers.graph_types import GridGraph, Offset

WeightFunction = Callable[[np.ndarray, np.ndarray], object]
"""``compute_weights(costs, out)`` writes the weights for the float32 `costs` to `out`."""

_MAX_EXPONENT = 14.0  # the minimum weight is exp(-14), about 1e-6


def get_neighbor_offsets(shape: Sequence[int], diagonal: bool = False) -> tuple[Offset, ...]:
    """Return one offset from each pair of opposite neighbors.

    Parameters
    ----------
    shape : sequence of int
        The grid. Axes of length 1 have no neighbors.
    diagonal : bool
        Use 8- or 26-connectivity instead of 4- or 6-connectivity.

    Examples
    --------
    >>> get_neighbor_offsets((5, 5), diagonal=True)
    ((0, 1), (1, -1), (1, 0), (1, 1))
    """
    offsets = product(*[(-1, 0, 1) if length > 1 else (0,) for length in shape])
    forward_offsets = (offset for offset in offsets if offset > (0,) * len(shape))
    return tuple(offset for offset in forward_offsets if diagonal or np.abs(offset).sum() == 1)


def get_edge_slices(offset: Offset) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """Return the slices that select the sources and the targets of all edges along `offset`."""
    sources = tuple(slice(max(-step, 0), -step if step > 0 else None) for step in offset)
    targets = tuple(slice(max(step, 0), step if step < 0 else None) for step in offset)
    return sources, targets


def compute_offset_lengths(offsets: Sequence[Offset], spacing: Sequence[float]) -> np.ndarray:
    """Return the (A,) Euclidean lengths of `offsets`, in the units of `spacing`."""
    displacements = np.reshape(offsets, (-1, len(spacing))) * np.asarray(spacing)
    return np.linalg.norm(displacements, axis=1)


def build_grid_graph(
    weights: np.ndarray, offsets: tuple[Offset, ...], mask: np.ndarray | None
) -> GridGraph:
    """Wrap (A, ...) float32 `weights`. Edges that leave the image or `mask` are zeroed in place."""
    for offset_weights, offset in zip(weights, offsets, strict=True):
        for axis, step in enumerate(offset):
            if step:
                border = slice(-step, None) if step > 0 else slice(-step)
                np.moveaxis(offset_weights, axis, 0)[border] = 0
        if mask is not None:
            sources, targets = get_edge_slices(offset)
            offset_weights[sources] *= mask[sources] & mask[targets]
    shape = weights.shape[1:]
    return GridGraph(shape, offsets, weights.reshape(len(offsets), prod(shape)))


def compute_exponential_weights(
    costs: np.ndarray, out: np.ndarray, beta: float, max_exponent: float = _MAX_EXPONENT
) -> None:
    """Write ``exp(-beta cost)`` to `out`, with the exponent saturating at `max_exponent`.

    The saturation is smooth, so the edge of highest cost still has the lowest weight.
    """
    np.multiply(costs, np.float32(beta / max_exponent), out=out)
    np.tanh(out, out=out)
    out *= np.float32(-max_exponent)
    np.exp(out, out=out)


def compute_reciprocal_weights(costs: np.ndarray, out: np.ndarray) -> None:
    """Write ``1 / (1 + cost)`` to `out`, for methods that use only the order of the weights."""
    np.reciprocal(np.add(costs, np.float32(1), out=out), out=out)


def build_weighted_graph(
    image: NormalizedImage,
    offsets: tuple[Offset, ...],
    costs: np.ndarray,
    compute_weights: WeightFunction,
    falloff: int,
) -> GridGraph:
    """Build the pixel graph with the weights ``compute_weights(cost) / length**falloff``.

    Parameters
    ----------
    image : NormalizedImage
        Supplies the spacing and the mask.
    offsets : tuple of Offset
        The neighborhood.
    costs : (A, ...) ndarray of float32
        The edge costs.
    compute_weights : callable
        Converts costs to weights.
    falloff : {0, 1, 2}
        With 1, a cut measures its physical area. With 2, weights are conductances: an edge's
        cross-section divided by its length.
    """
    weights = np.empty_like(costs)
    divisors = compute_offset_lengths(offsets, image.spacing).astype(np.float32) ** falloff

    def fill_offset(index: int) -> None:
        compute_weights(costs[index], weights[index])
        if divisors[index] != 1:
            weights[index] /= divisors[index]

    parallel_map(fill_offset, range(len(offsets)))
    return build_grid_graph(weights, offsets, image.mask)


def build_conductance_graph(
    image: NormalizedImage, offsets: tuple[Offset, ...], costs: np.ndarray, beta: float
) -> GridGraph:
    """Build the random walker's graph, with the weights ``exp(-beta cost) / length²``."""
    compute_weights = partial(compute_exponential_weights, beta=beta)
    return build_weighted_graph(image, offsets, costs, compute_weights, falloff=2)
