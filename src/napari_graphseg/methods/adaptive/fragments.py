"""Remove the pixels of a label that are not connected to its seeds."""

from math import prod

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components


def remove_fragments(
    labels: np.ndarray, shape: tuple[int, ...], anchors: np.ndarray, is_exempt: np.ndarray
) -> None:
    """Give each fragment to the labels around it, in place. An enclosed one keeps its label.

    Parameters
    ----------
    labels : (N,) ndarray of int32
        The pixels of an image of `shape`. 0 is outside the mask.
    anchors : ndarray of int
        The flat indices of the pixels that a label must be connected to, by faces.
    is_exempt : (K + 1,) ndarray of bool
        The labels that may have fragments. Entry 0 must be true.
    """
    front = fragments = _find_fragments(labels, shape, anchors, is_exempt)
    labels[fragments] *= -1
    while len(front):
        neighbors = find_face_neighbors(front, shape)
        choices = labels[neighbors].max(axis=0)
        is_filled = choices > 0
        labels[front[is_filled]] = choices[is_filled]
        neighbors = neighbors[:, is_filled]
        front = np.unique(neighbors[labels[neighbors] < 0])
    labels[fragments] = np.abs(labels[fragments])


def find_face_neighbors(pixels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """List the (2D, N) flat indices across the faces of `pixels`, or their own at a side."""
    rows = []
    for axis, length in enumerate(shape):
        stride = prod(shape[axis + 1 :])
        coordinates = pixels // stride - pixels // (stride * length) * length
        rows += [pixels - stride * (coordinates > 0), pixels + stride * (coordinates < length - 1)]
    return np.array(rows)


def _find_fragments(
    labels: np.ndarray, shape: tuple[int, ...], anchors: np.ndarray, is_exempt: np.ndarray
) -> np.ndarray:
    """Find the connected components of the runs along the last axis, and list the fragments."""
    is_start = np.ones(len(labels) + 1, bool)
    np.not_equal(labels[1:], labels[:-1], out=is_start[1:-1])
    is_start[:: shape[-1]] = True
    bounds = np.flatnonzero(is_start)
    runs = np.flatnonzero(~is_exempt[labels[bounds[:-1]]])
    starts = bounds[runs]
    lengths = bounds[runs + 1] - starts

    def find_runs(pixels: np.ndarray) -> np.ndarray:
        return np.searchsorted(starts, pixels, "right") - 1

    # Of two runs that touch, one starts beside the other.
    neighbors = find_face_neighbors(starts, shape)[:-2]
    sides, sources = np.nonzero(labels[neighbors] == labels[starts])
    edges = sources, find_runs(neighbors[sides, sources])
    links = sparse.csr_array((np.ones(len(sources)), edges), (len(runs), len(runs)))
    components = connected_components(links, directed=False)[1]
    anchored = components[find_runs(anchors[~is_exempt[labels[anchors]]])]
    lengths *= ~np.isin(components, anchored)
    return np.asarray(
        np.arange(lengths.sum()) + (starts + lengths - lengths.cumsum()).repeat(lengths)
    )
