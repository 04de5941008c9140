"""The position, size and shape of each object of one frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from math import gamma, pi

import numpy as np

from napari_graphseg.core.axes import get_nonsingleton_axes
from napari_graphseg.core.chunked_arrays import ChunkedArray, iter_blocks
from napari_graphseg.errors import InvalidInputError

_PIXEL_VARIANCE = 1 / 12  # of a uniform distribution over one pixel


@dataclass(frozen=True, eq=False)
class Detections:
    """The N objects of one frame. Lengths are physical, and axes of length 1 are omitted.

    Attributes
    ----------
    ids : (N,) ndarray of int64
        Ascending.
    positions : (N, ndim) ndarray
        The centroids.
    sizes : (N,) ndarray
        The areas or volumes.
    shapes : (N, ndim * (ndim + 1) / 2) ndarray
        The upper triangle of the covariance matrix, divided by its trace.
    is_clipped : (N,) ndarray of bool
        Whether the object touches the border of the frame.
    extent : (ndim,) ndarray
        The position of the frame's last pixel.
    """

    ids: np.ndarray
    positions: np.ndarray
    sizes: np.ndarray
    shapes: np.ndarray
    is_clipped: np.ndarray
    extent: np.ndarray

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def radii(self) -> np.ndarray:
        """The radius of the disk or ball that has the size of each object."""
        return compute_radii(self.sizes, len(self.extent))


def compute_radii(sizes: np.ndarray, ndim: int) -> np.ndarray:
    """Return the radii of the `ndim`-dimensional balls that have these `sizes`."""
    unit_size = pi ** (ndim / 2) / gamma(ndim / 2 + 1)
    return np.asarray((sizes / unit_size) ** (1 / ndim))


def compute_border_distances(positions: np.ndarray, extent: np.ndarray) -> np.ndarray:
    """Return the distance of each position to the frame's border. It is negative outside."""
    return np.asarray(np.minimum(positions, extent - positions).min(axis=1))


def detect_objects(frame: ChunkedArray, spacing: Sequence[float] | np.ndarray) -> Detections:
    """Describe each nonzero label of `frame`, which is read one block at a time.

    Examples
    --------
    >>> detections = detect_objects(np.array([[0, 7, 7], [2, 0, 0]]), (2.0, 1.0))
    >>> detections.ids.tolist(), detections.positions.tolist()
    ([2, 7], [[2.0, 0.0], [0.0, 1.5]])
    """
    axes = list(get_nonsingleton_axes(frame.shape)) or [0]
    steps = np.asarray(spacing, float)[axes]
    last_indices = np.array(frame.shape)[axes] - 1
    pairs = list(combinations_with_replacement(range(len(axes)), 2))
    block_ids = [np.zeros(0, np.int64)]
    block_sums = [np.zeros((0, 2 + len(axes) + len(pairs)))]
    for box, block in iter_blocks(frame):
        indices = np.flatnonzero(block != 0)
        offsets = np.unravel_index(indices, block.shape)
        coordinates = [offsets[axis] + float(box.start[axis]) for axis in axes]
        is_on_border = np.zeros(len(indices), bool)
        for values, last_index in zip(coordinates, last_indices, strict=True):
            is_on_border |= (values == 0) | (values == last_index)
        products = [coordinates[first] * coordinates[second] for first, second in pairs]
        columns = [np.ones(len(indices)), is_on_border, *coordinates, *products]
        ids, sums = _sum_by_id(_validate_ids(block.reshape(-1)[indices]), columns)
        block_ids.append(ids)
        block_sums.append(sums)
    ids, sums = _sum_by_id(np.concatenate(block_ids), list(np.concatenate(block_sums).T))

    pixel_counts = sums[:, 0]
    means = sums[:, 2:] / pixel_counts[:, None]
    centroids = means[:, : len(axes)]
    rows, columns = np.array(pairs).T
    is_diagonal = np.equal(rows, columns)
    covariances = means[:, len(axes) :] - centroids[:, rows] * centroids[:, columns]
    covariances = (covariances + _PIXEL_VARIANCE * is_diagonal) * steps[rows] * steps[columns]
    return Detections(
        ids=ids,
        positions=centroids * steps,
        sizes=pixel_counts * steps.prod(),
        shapes=covariances / covariances[:, is_diagonal].sum(axis=1, keepdims=True),
        is_clipped=sums[:, 1] > 0,
        extent=last_indices * steps,
    )


def _validate_ids(values: np.ndarray) -> np.ndarray:
    is_fractional = values.dtype.kind == "f" and not (values == np.floor(values)).all()
    if is_fractional or values.min(initial=0) < 0 or np.isinf(values.max(initial=0)):
        raise InvalidInputError(
            "labels has negative or fractional values: expected integers >= 0.", parameter="labels"
        )
    return values.astype(np.int64)


def _sum_by_id(ids: np.ndarray, columns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct `ids`, and an (N, len(columns)) array of the sums for each."""
    # Labels form long runs, so only the first id of each run is sorted.
    run_starts = np.flatnonzero(np.diff(ids, prepend=0))
    distinct_ids, run_indices = np.unique(ids[run_starts], return_inverse=True)
    indices = np.repeat(run_indices, np.diff(run_starts, append=len(ids)))
    sums = [np.bincount(indices, column, len(distinct_ids)) for column in columns]
    return distinct_ids, np.column_stack(sums)
