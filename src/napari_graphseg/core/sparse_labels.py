"""A label array that stores only its nonzero pixels."""

from collections.abc import Iterable, Sequence
from itertools import product
from math import prod

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import (
    ChunkedArray,
    DuckArray,
    WritableArray,
    allocate_zeros,
    iter_blocks,
)
from napari_graphseg.core.memory import require_memory

_RESAMPLING_BYTES_PER_PIXEL = 40  # the peak memory for each nonzero target pixel
_RESAMPLING_BATCH_PIXELS = 1 << 20  # the number of target pixels that are tested at once
_ROUNDING_TOLERANCE = 1e-6


class SparseLabels:
    """A read-only label array whose memory is proportional to its number of nonzero pixels.

    Slicing returns a NumPy array, and ``len`` returns the number of nonzero pixels. The
    constructor does not validate its arguments; `SparseSeeds` does.

    Attributes
    ----------
    shape : tuple of int
    indices : (N,) ndarray of int64
        The flat indices of the nonzero pixels, ascending and distinct.
    labels : (N,) ndarray
        The nonzero label at each index.

    Examples
    --------
    >>> sparse = SparseLabels.from_array(np.array([[0, 7, 0], [0, 0, 2]]))
    >>> sparse.points.tolist(), sparse.labels.tolist()
    ([[0, 1], [1, 2]], [7, 2])
    >>> sparse[:, 1:].tolist()
    [[7, 0], [0, 2]]
    """

    def __init__(self, shape: Sequence[int], indices: np.ndarray, labels: np.ndarray) -> None:
        self.shape = tuple(shape)
        self.indices = indices
        self.labels = labels

    @staticmethod
    def create_empty(shape: Sequence[int], dtype: DTypeLike) -> "SparseLabels":
        """Return an array of zeros."""
        return SparseLabels(shape, np.zeros(0, np.int64), np.zeros(0, dtype))

    @staticmethod
    def from_array(array: ChunkedArray, box: BoundingBox | None = None) -> "SparseLabels":
        """Collect the nonzero pixels of a dense, lazy or sparse `array`, optionally in `box`."""
        if isinstance(array, SparseLabels):
            return array if box is None else array.select(box.contains(array.points))
        parts = [SparseLabels.create_empty(array.shape, array.dtype)]
        for block, values in iter_blocks(array, box):
            parts.append(SparseLabels.from_box(array.shape, block, values))
        return SparseLabels.concatenate(parts)

    @staticmethod
    def from_box(shape: Sequence[int], box: BoundingBox, values: np.ndarray) -> "SparseLabels":
        """Collect the nonzero `values`, which fill `box` of an array of `shape`."""
        values = values.reshape(box.shape)
        # Most rows are empty. Selecting the others first is several times faster than np.nonzero.
        union = np.logical_or if values.dtype.kind == "f" else np.bitwise_or
        nonzero_rows = np.nonzero(union.reduce(values, axis=-1)[..., None])[:-1]
        row_values = values[nonzero_rows].reshape(-1)
        offsets = np.flatnonzero(row_values != 0)
        rows, columns = np.divmod(offsets, box.shape[-1])
        row_coordinates = [
            coordinates + start for coordinates, start in zip(nonzero_rows, box.start, strict=False)
        ]
        row_starts = np.atleast_1d(np.ravel_multi_index([*row_coordinates, box.start[-1]], shape))
        return SparseLabels(shape, row_starts[rows] + columns, row_values[offsets])

    @staticmethod
    def from_points(shape: Sequence[int], points: np.ndarray, labels: np.ndarray) -> "SparseLabels":
        """Assign `labels` to the (N, ndim) `points`, ignoring label 0 and points outside `shape`.

        A repeated point takes its first label.
        """
        is_valid = BoundingBox.from_shape(shape).contains(points) & (labels != 0)
        indices = np.asarray(np.ravel_multi_index(tuple(points[is_valid].T), shape))
        return SparseLabels.concatenate([SparseLabels(shape, indices, labels[is_valid])])

    @staticmethod
    def concatenate(parts: Iterable["SparseLabels"]) -> "SparseLabels":
        """Merge `parts` of the same shape. A pixel in several takes the label of the first."""
        parts = list(parts)
        indices = np.concatenate([part.indices for part in parts])
        labels = np.concatenate([part.labels for part in parts])
        if (np.diff(indices) <= 0).any():
            indices, first_occurrences = np.unique(indices, return_index=True)
            labels = labels[first_occurrences]
        return SparseLabels(parts[0].shape, indices, labels)

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, key: slice | tuple[slice, ...]) -> np.ndarray:
        slices = (key if isinstance(key, tuple) else (key,)) + (slice(None),) * self.ndim
        ranges = [range(length)[item] for length, item in zip(self.shape, slices, strict=False)]
        crop = np.zeros([len(axis_range) for axis_range in ranges], self.dtype)
        if not crop.size:
            return crop
        # The indices are sorted, so a range of the first axis is a contiguous run of them.
        first, last = sorted((ranges[0][0], ranges[0][-1]))
        stride = prod(self.shape[1:])
        candidates = self.select(
            slice(*np.searchsorted(self.indices, (first * stride, (last + 1) * stride)))
        )
        starts = [axis_range.start for axis_range in ranges]
        steps = [axis_range.step for axis_range in ranges]
        points, remainders = np.divmod(candidates.points - starts, steps)
        is_selected = ((points >= 0) & (points < crop.shape) & (remainders == 0)).all(axis=1)
        crop[tuple(points[is_selected].T)] = candidates.labels[is_selected]
        return crop

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype:
        """The dtype of the labels."""
        return self.labels.dtype

    @property
    def index_tuple(self) -> tuple[np.ndarray, ...]:
        """The key that selects the nonzero pixels from a dense array."""
        return np.unravel_index(self.indices, self.shape)

    @property
    def points(self) -> np.ndarray:
        """The (N, ndim) indices of the nonzero pixels, in C order."""
        return np.stack(self.index_tuple, axis=1)

    def equals(self, other: "SparseLabels") -> bool:
        """Return whether `other` has the same labels at the same indices."""
        has_same_indices = np.array_equal(self.indices, other.indices)
        return has_same_indices and np.array_equal(self.labels, other.labels)

    def select(self, mask: np.ndarray | slice) -> "SparseLabels":
        """Return the subset of the N nonzero pixels that a boolean `mask` or a slice selects."""
        return SparseLabels(self.shape, self.indices[mask], self.labels[mask])

    def get_labels_at(self, indices: np.ndarray) -> np.ndarray:
        """Return the label, which may be 0, at each of the flat `indices`."""
        if not len(self):
            return np.zeros(indices.shape, self.dtype)
        positions = np.searchsorted(self.indices, indices).clip(max=len(self) - 1)
        return np.where(self.indices[positions] == indices, self.labels[positions], 0)

    def contains(self, indices: np.ndarray) -> np.ndarray:
        """Return a boolean mask of the flat `indices` whose label is nonzero."""
        return np.asarray(self.get_labels_at(indices) != 0)

    def sample_array(self, array: ChunkedArray) -> np.ndarray:
        """Return the values of `array`, which has this shape, at the nonzero pixels."""
        if not len(self):
            return np.zeros(0, array.dtype)
        return np.asarray(array[self.index_tuple])

    def write_to(self, array: WritableArray, values: ArrayLike | None = None) -> None:
        """Write `values`, by default the labels, to `array` at the nonzero pixels."""
        if len(self):
            values = self.labels if values is None else values
            array[self.index_tuple] = np.broadcast_to(values, self.labels.shape).astype(array.dtype)

    def to_dense(
        self, box: BoundingBox | None = None, shape: Sequence[int] | None = None
    ) -> DuckArray:
        """Return `box`, by default all, of the array, as `allocate_zeros` allocates it.

        `shape` is the shape of the result, which may omit the box's axes of length 1.
        """
        box = box or BoundingBox.from_shape(self.shape)
        points = self.points
        is_inside = box.contains(points)
        indices = np.ravel_multi_index(tuple((points[is_inside] - box.start).T), box.shape)
        dense = allocate_zeros(shape or box.shape, self.dtype)
        SparseLabels(dense.shape, np.asarray(indices), self.labels[is_inside]).write_to(dense)
        return dense

    def transform_points(self, matrix: np.ndarray) -> np.ndarray:
        """Return the pixel of another grid that the homogeneous `matrix` maps each point to."""
        return transform_to_indices(self.points, matrix)

    def resample_affine(self, matrix: np.ndarray, shape: Sequence[int]) -> "SparseLabels":
        """Resample to a grid of `shape`. The homogeneous `matrix` maps indices to that grid.

        Each target pixel takes the label at its center. Each source pixel also labels the nearest
        target pixel, so a thin stroke that passes between the centers of a coarser grid survives.
        """
        source_points = self.points
        target_points = self.transform_points(matrix)
        half_widths = np.abs(matrix[:-1, :-1]).sum(axis=1) / 2
        radii = np.ceil(half_widths - _ROUNDING_TOLERANCE).astype(int)
        require_memory(int(len(self) * abs(np.linalg.det(matrix))), _RESAMPLING_BYTES_PER_PIXEL)
        offsets = np.array(list(product(*(range(-radius, radius + 1) for radius in radii))))
        inverse = np.linalg.inv(matrix)
        batch_size = max(_RESAMPLING_BATCH_PIXELS // len(offsets), 1)
        parts = []
        for start in range(0, len(self), batch_size):
            batch = slice(start, start + batch_size)
            candidates = target_points[batch, None] + offsets
            is_covered = transform_to_indices(candidates, inverse) == source_points[batch, None]
            point_indices, offset_indices = np.nonzero(is_covered.all(axis=-1))
            covered_points = candidates[point_indices, offset_indices]
            labels = self.labels[batch][point_indices]
            parts.append(SparseLabels.from_points(shape, covered_points, labels))
        parts.append(SparseLabels.from_points(shape, target_points, self.labels))
        return SparseLabels.concatenate(parts)


def get_label_ids(labels: ChunkedArray, box: BoundingBox | None = None) -> set[int]:
    """Return the nonzero ids in `box`, by default all, of a dense, lazy or sparse array.

    Examples
    --------
    >>> sorted(get_label_ids(np.array([[0, 7, 7], [2, 0, 7]])))
    [2, 7]
    """
    if isinstance(labels, SparseLabels):
        return set(np.unique(SparseLabels.from_array(labels, box).labels).tolist())
    ids: set[int] = set()
    for _, block in iter_blocks(labels, box):
        # Labels form long runs, so sorting only the first value of each run is much faster.
        values = block.reshape(-1)
        is_run_start = values[1:] != values[:-1]
        ids.update(values[:1].tolist(), np.unique(values[1:][is_run_start]).tolist())
    return ids - {0}


def transform_to_indices(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Apply a homogeneous `matrix` to (..., ndim) `points`, and round to pixel indices."""
    return np.floor(points @ matrix[:-1, :-1].T + matrix[:-1, -1] + 0.5).astype(np.int64)
