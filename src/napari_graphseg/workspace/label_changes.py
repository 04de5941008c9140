"""The sparse difference between two states of a label array."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import ChunkedArray, DuckArray, WritableArray
from napari_graphseg.core.sparse_labels import SparseLabels


@dataclass(frozen=True, eq=False)
class LabelChanges:
    """The pixels that an edit changes in an array of `shape`.

    Attributes
    ----------
    indices : (N,) ndarray of int64
        Distinct flat indices.
    old_values, new_values : (N,) ndarray of int
        The labels before and after the edit. Either may be 0.
    """

    shape: tuple[int, ...]
    indices: np.ndarray
    old_values: np.ndarray
    new_values: np.ndarray

    @classmethod
    def from_assignment(
        cls, array: ChunkedArray, indices: np.ndarray, values: ArrayLike
    ) -> "LabelChanges":
        """Describe ``array.flat[indices] = values`` without modifying `array`."""
        shape = tuple(array.shape)
        old_values = _read_values(array, indices)
        new_values = np.broadcast_to(values, indices.shape).astype(array.dtype)
        is_changed = old_values != new_values
        return cls(shape, indices[is_changed], old_values[is_changed], new_values[is_changed])

    @classmethod
    def from_box(cls, array: ChunkedArray, box: BoundingBox, values: np.ndarray) -> "LabelChanges":
        """Describe ``array[box.slices] = values`` without modifying `array`."""
        values = values.reshape(box.shape)
        changed = SparseLabels.from_box(array.shape, box, np.asarray(array[box.slices]) != values)
        offsets = changed.points - box.start
        return cls.from_assignment(array, changed.indices, values[tuple(offsets.T)])

    @classmethod
    def concatenate(cls, edits: list["LabelChanges"]) -> "LabelChanges":
        """Return the net effect of consecutive `edits` of one array."""
        indices = np.concatenate([edit.indices for edit in edits])
        old_values = np.concatenate([edit.old_values for edit in edits])
        new_values = np.concatenate([edit.new_values for edit in edits])
        distinct, first = np.unique(indices, return_index=True)
        last = len(indices) - 1 - np.unique(indices[::-1], return_index=True)[1]
        return cls(edits[0].shape, distinct, old_values[first], new_values[last])

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def nbytes(self) -> int:
        """The memory of the three arrays."""
        return self.indices.nbytes + self.old_values.nbytes + self.new_values.nbytes

    @property
    def points(self) -> np.ndarray:
        """The changed pixels, as (N, ndim) indices."""
        return np.stack(np.unravel_index(self.indices, self.shape), axis=1)

    def is_compatible_with(self, array: ChunkedArray) -> bool:
        """Return whether `array` has this shape and a dtype that holds all the values."""
        max_value = max(self.old_values.max(initial=0), self.new_values.max(initial=0))
        return tuple(array.shape) == self.shape and max_value <= np.iinfo(array.dtype).max

    def apply(self, array: WritableArray) -> None:
        """Write `new_values` to the pixels of `array` that still have their `old_values`."""
        self._replace_values(array, self.old_values, self.new_values)

    def revert(self, array: WritableArray) -> None:
        """Write `old_values` to the pixels of `array` that still have their `new_values`."""
        self._replace_values(array, self.new_values, self.old_values)

    def _replace_values(
        self, array: WritableArray, expected: np.ndarray, values: np.ndarray
    ) -> None:
        # Scripts write to a layer's array without an event. Their pixels are preserved.
        is_expected = _read_values(array, self.indices) == expected
        if is_expected.any():
            target, key = _get_indexer(array, self.indices[is_expected])
            target[key] = values[is_expected].astype(array.dtype)


def _read_values(array: ChunkedArray, indices: np.ndarray) -> np.ndarray:
    if not len(indices):
        return np.zeros(0, array.dtype)
    source, key = _get_indexer(array, indices)
    return np.asarray(source[key])


def _get_indexer(
    array: ChunkedArray, indices: np.ndarray
) -> tuple[DuckArray, np.ndarray | tuple[np.ndarray, ...]]:
    """Return a view of `array` and the key that selects the flat `indices` in that view."""
    if isinstance(array, np.ndarray) and array.flags.c_contiguous:
        return array.reshape(-1), indices
    return array, np.unravel_index(indices, array.shape)
