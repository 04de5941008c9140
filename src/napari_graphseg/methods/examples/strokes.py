"""Connected strokes, and the plane of a volume in which each was painted."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import sparse

from napari_graphseg.methods.adaptive.painted_objects import SeedPoints
from napari_graphseg.network.sources import ImageSource, PlaneSource


@dataclass(frozen=True, eq=False)
class Stroke:
    """The (N, D) `points` that were painted with the user's `label_id`."""

    label_id: int
    points: np.ndarray


def split_strokes(seeds: SeedPoints) -> list[Stroke]:
    """Split seeds in C order into the connected components of each label. Diagonals connect."""
    point_count, ndim = seeds.points.shape
    if not point_count:
        return []
    # The padding keeps the neighbor of a point from wrapping around to the next row.
    padded_shape = seeds.points.max(axis=0) + 2
    strides = np.append(np.cumprod(padded_shape[:0:-1])[::-1], 1)
    indices = seeds.points @ strides
    offsets = np.array(list(product((-1, 0, 1), repeat=ndim))) @ strides
    pairs = []
    for offset in offsets[offsets > 0]:
        neighbors = np.searchsorted(indices, indices + offset).clip(max=point_count - 1)
        is_connected = indices[neighbors] == indices + offset
        is_connected &= seeds.labels[neighbors] == seeds.labels
        pairs.append([np.flatnonzero(is_connected), neighbors[is_connected]])
    rows, columns = np.concatenate(pairs, axis=1)
    entries = np.ones(len(rows), bool), (rows, columns)
    adjacency = sparse.coo_array(entries, shape=(point_count, point_count))
    _, components = sparse.csgraph.connected_components(adjacency, directed=False)
    return [
        Stroke(int(seeds.ids[seeds.labels[members[0]]]), seeds.points[members])
        for members in group_indices(components)
    ]


def group_indices(keys: np.ndarray) -> list[np.ndarray]:
    """List the indices of each distinct value of `keys`, in the order of the values."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


def select_painted_plane(source: ImageSource, points: np.ndarray) -> tuple[ImageSource, np.ndarray]:
    """Return the 2D image that contains most of `points`, and their coordinates in it."""
    if len(source.shape) == 2:
        return source, points
    axis = min(range(3), key=lambda axis: (len(np.unique(points[:, axis])), -source.spacing[axis]))
    plane = PlaneSource(source, axis, int(np.bincount(points[:, axis]).argmax()))
    return plane, plane.select_points(points)


def sample_indices(length: int, count: int) -> np.ndarray:
    """Return `count` evenly spaced indices below `length`, with repetition if necessary."""
    return np.asarray((2 * np.arange(count) + 1) * length // max(2 * count, 1))
