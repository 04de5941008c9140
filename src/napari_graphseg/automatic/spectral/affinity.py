"""Neighborhoods and affinity functions of the spectral methods."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from napari_graphseg.automatic.spectral.downsampling import DownsamplingGrid
from napari_graphseg.automatic.spectral.vese_osher import INTENSITY_SCALE
from napari_graphseg.graph.edge_costs import (
    compute_inner_product_costs,
    compute_squared_differences,
)
from napari_graphseg.graph.grid_graph import (
    build_grid_graph,
    compute_offset_lengths,
    get_neighbor_offsets,
)
from napari_graphseg.solvers.graph_types import GridGraph, Offset

_LONG_RANGE_LENGTHS = (3, 8)  # in cells
_LONG_RANGE_CONTRAST = 0.04  # the bandwidth of the intensity similarity
_MIN_WEIGHT = np.float32(1e-4)  # keeps the graph connected
_RADIUS_TOLERANCE = 1.001  # includes offsets that exceed the radius by a rounding error


def build_cartoon_graph(
    cartoon: np.ndarray, spacing: Sequence[float], eta: float, long_range: bool = False
) -> GridGraph:
    """Connect 8 neighbors (6 in 3D), weighted by the inner-product metric.

    Parameters
    ----------
    cartoon : (C, ...) ndarray of float32
    spacing : sequence of float
    eta : float
        The weight of an edge is ``1 / (1 + eta * cost²)``.
    long_range : bool
        Add longer edges, and multiply all weights by the intensity similarity of their ends.
        This preserves blurred or interrupted boundaries, which gradients alone do not detect.
    """
    shape = cartoon.shape[1:]
    neighbor_offsets = get_neighbor_offsets(shape, diagonal=len(shape) == 2)
    offsets = neighbor_offsets
    if long_range:
        offsets += _get_long_range_offsets(shape, spacing, neighbor_offsets)
    costs = compute_inner_product_costs(cartoon * np.float32(INTENSITY_SCALE), offsets, spacing)
    weights = 1 / (1 + np.float32(eta) * costs**2)
    if long_range:
        weights = weights * compute_similarity(cartoon, offsets, _LONG_RANGE_CONTRAST) + _MIN_WEIGHT
    physical_lengths = compute_offset_lengths(neighbor_offsets, spacing)
    isotropic_lengths = compute_offset_lengths(neighbor_offsets, (1,) * len(shape))
    anisotropy = np.square(physical_lengths / isotropic_lengths, dtype=np.float32)
    weights[: len(neighbor_offsets)] /= anisotropy.reshape(-1, *[1] * len(shape))
    return build_grid_graph(weights, offsets, None)


def downsample_channels(
    values: np.ndarray, grid: DownsamplingGrid, rgb: bool, chroma_weight: float
) -> np.ndarray:
    """Average (C, ...) channels over each cell. If `rgb`, scale a* and b* by `chroma_weight`."""
    downsampled = grid.downsample_values(values)
    if rgb:
        downsampled[1:] *= np.float32(chroma_weight)
    return downsampled


def get_offsets_within_radius(
    shape: Sequence[int], spacing: Sequence[float], radius: float
) -> tuple[Offset, ...]:
    """Return the offsets no longer than `radius`, and the unit offset along each axis.

    Of two opposite offsets, only the positive one is returned. In 3D the radius is reduced, so
    that the number of neighbors is about the same as in 2D.
    """
    if len(shape) == 3:
        radius = (0.75 * radius**2) ** (1 / 3)  # 4/3 pi r³ equals the area of the disk
    limits = [
        min(max(int(radius / step), 1), length - 1)
        for length, step in zip(shape, spacing, strict=True)
    ]
    candidates = product(*(range(-limit, limit + 1) for limit in limits))
    offsets = [offset for offset in candidates if offset > (0,) * len(shape)]
    lengths = compute_offset_lengths(offsets, spacing)
    return tuple(
        offset
        for offset, length in zip(offsets, lengths, strict=True)
        if length <= radius * _RADIUS_TOLERANCE or sum(map(abs, offset)) == 1
    )


def compute_similarity(
    values: np.ndarray, offsets: tuple[Offset, ...], contrast: float
) -> np.ndarray:
    """Return ``exp(-(difference / contrast)²)`` for each offset and pixel, as (A, ...)."""
    return np.exp(compute_squared_differences(values, offsets) / np.float32(-(contrast**2)))


def _get_long_range_offsets(
    shape: Sequence[int], spacing: Sequence[float], neighbor_offsets: tuple[Offset, ...]
) -> tuple[Offset, ...]:
    """Scale each neighbor offset to each long-range length, if the result fits in `shape`."""
    offsets: list[Offset] = []
    for length, direction in product(_LONG_RANGE_LENGTHS, neighbor_offsets):
        scaled = length * np.divide(direction, spacing) / np.linalg.norm(direction)
        offset = np.rint(scaled).astype(int)
        if (np.sign(offset) == direction).all() and (np.abs(offset) < shape).all():
            offsets.append(tuple(offset.tolist()))
    return tuple(offset for offset in dict.fromkeys(offsets) if offset not in neighbor_offsets)
