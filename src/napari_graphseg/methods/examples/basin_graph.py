"""The watershed basins of the predicted height, as a graph whose edges are their saddles."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from napari_graphseg.methods.adaptive.watershed import find_lowest_neighbors, resolve_minima
from napari_graphseg.methods.base import BACKGROUND_ID
from napari_graphseg.methods.examples.instance_maps import InstanceMaps
from napari_graphseg.methods.examples.strokes import Stroke

NO_BASIN = -1
"""The basin index of a background pixel. It selects the last entry of a lookup table."""


@dataclass(frozen=True, eq=False)
class BasinGraph:
    """N basins, E edges between them, and M contacts of a stroke with a basin.

    Attributes
    ----------
    pixel_counts, peak_heights : (N,) ndarray
    peak_indices : (N,) ndarray of int64
        The flat index of each peak in the whole image.
    class_sums : (N, K) ndarray
        The sum of each class's probability.
    is_on_border : (N,) ndarray of bool
        Whether the basin touches the border of the whole image.
    edges : (E, 2) ndarray of int64
    saddle_heights : (E,) ndarray
        The highest point on the boundary of each edge.
    contact_strokes, contact_basins, contact_counts : (M,) ndarray
        The index of a stroke, a basin under it, and their number of shared pixels. A background
        stroke is in no basin, so its neighbors count.
    contact_heights, contact_min_heights : (M,) ndarray
        The maximum and minimum height among those pixels.
    """

    pixel_counts: np.ndarray
    peak_heights: np.ndarray
    peak_indices: np.ndarray
    class_sums: np.ndarray
    is_on_border: np.ndarray
    edges: np.ndarray
    saddle_heights: np.ndarray
    contact_strokes: np.ndarray
    contact_basins: np.ndarray
    contact_counts: np.ndarray
    contact_heights: np.ndarray
    contact_min_heights: np.ndarray

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Combine the graphs of several blocks, and renumber their basins consecutively."""
        offsets = np.cumsum([0, *map(len, parts[:-1])])
        parts = [
            replace(part, edges=part.edges + offset, contact_basins=part.contact_basins + offset)
            for part, offset in zip(parts, offsets, strict=True)
        ]
        columns = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        return cls(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.pixel_counts)


def build_basin_graph(
    maps: InstanceMaps, image_shape: tuple[int, ...], strokes: Sequence[Stroke]
) -> tuple[BasinGraph, np.ndarray]:
    """Return the graph of the box of `maps`, and the basin index of each of its pixels."""
    box = maps.box
    is_foreground = maps.is_foreground
    peak_of_pixel = find_lowest_neighbors(-maps.height, (1,) * box.ndim, is_foreground)
    pixel_counts = resolve_minima(peak_of_pixel)
    peaks = np.flatnonzero((pixel_counts > 0) & is_foreground.ravel())
    basin_of_peak = np.full(box.size, NO_BASIN, np.int32)
    basin_of_peak[peaks] = np.arange(len(peaks))
    basins = basin_of_peak[peak_of_pixel]

    foreground_basins = basins[is_foreground]
    class_sums = [
        np.bincount(foreground_basins, probability[is_foreground], len(peaks))
        for probability in maps.probabilities
    ]
    peak_points = np.transpose(np.unravel_index(peaks, box.shape)) + box.start
    is_on_border = np.zeros(len(peaks) + 1, bool)
    for axis, length in enumerate(image_shape):
        if length > 1 and box.start[axis] == 0:
            is_on_border[basins.take(0, axis)] = True
        if length > 1 and box.stop[axis] == length:
            is_on_border[basins.take(-1, axis)] = True
    graph = BasinGraph(
        pixel_counts[peaks].astype(np.int64),
        maps.height.ravel()[peaks],
        np.ravel_multi_index(tuple(peak_points.T), image_shape),
        np.transpose(class_sums),
        is_on_border[:-1],
        *find_saddles(basins, maps.height, range(box.ndim)),
        *_find_contacts(maps, basins, strokes),
    )
    return graph, basins


def find_saddles(
    basins: np.ndarray, height: np.ndarray, axes: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (E, 2) pairs of basins that are adjacent along `axes`, and their saddles."""
    pairs = []
    heights = []
    for axis in axes:
        before, after = ((slice(None),) * axis + (key,) for key in (slice(-1), slice(1, None)))
        is_boundary = basins[before] != basins[after]
        is_boundary &= np.minimum(basins[before], basins[after]) != NO_BASIN
        pairs.append(np.sort([basins[side][is_boundary] for side in (before, after)], axis=0))
        heights.append(np.minimum(height[before][is_boundary], height[after][is_boundary]))
    edges, _, saddle_heights = _reduce_pairs(np.hstack(pairs), np.concatenate(heights))
    return edges.T, saddle_heights


def _find_contacts(
    maps: InstanceMaps, basins: np.ndarray, strokes: Sequence[Stroke]
) -> tuple[np.ndarray, ...]:
    box = maps.box
    steps = np.eye(box.ndim, dtype=int)
    neighbor_offsets = np.vstack([steps, -steps])
    stroke_indices = [np.empty(0, int)]
    point_arrays = [np.empty((0, box.ndim), int)]
    for index, stroke in enumerate(strokes):
        points = stroke.points[box.expand(1).contains(stroke.points)]
        if stroke.label_id == BACKGROUND_ID:
            points = (points[:, None] + neighbor_offsets).reshape(-1, box.ndim)
        points = points[box.contains(points)] - box.start
        points = points[basins[tuple(points.T)] != NO_BASIN]
        point_arrays.append(points)
        stroke_indices.append(np.full(len(points), index))
    pixels = tuple(np.concatenate(point_arrays).T)
    pairs = np.array([np.concatenate(stroke_indices), basins[pixels]])
    (contact_strokes, contact_basins), counts, heights = _reduce_pairs(pairs, maps.height[pixels])
    min_heights = -_reduce_pairs(pairs, -maps.height[pixels])[2]
    return contact_strokes, contact_basins, counts, heights, min_heights


def _reduce_pairs(
    pairs: np.ndarray, heights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the distinct columns of the (2, N) `pairs`, their counts, and their maximum height."""
    base = int(pairs.max(initial=0)) + 1
    keys = pairs[0].astype(np.int64) * base + pairs[1]
    keys, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    max_heights = np.full(len(keys), -np.inf, np.float32)
    np.maximum.at(max_heights, inverse, heights)
    return np.array(np.divmod(keys, base)), counts, max_heights
