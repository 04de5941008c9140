"""A writable array of any shape that stores only the chunks that differ from its fill value."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import Any
from uuid import uuid4
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from napari_graphseg.core.axes import get_nonsingleton_axes
from napari_graphseg.core.bounding_box import BoundingBox

_CHUNK_SIDE = 256
# A block is the unit of a Dask task or of a pass over the array. It consists of whole chunks.
_PLANE_BLOCK_SHAPE = (1024, 1024)
_VOLUME_BLOCK_SHAPE = (64, 256, 256)

_ChunkIndex = tuple[int, ...]
_ARRAY_BY_DASK_NAME: WeakValueDictionary[str, "SparseArray"] = WeakValueDictionary()


class SparseArray:
    """An in-memory array of compressed chunks. An access costs only the stored chunks in it.

    An in-memory Zarr array visits every chunk of a selection, which is too slow for a brush.
    Indexing returns NumPy arrays. It accepts integers and slices, or one integer array per axis.

    Examples
    --------
    >>> array = SparseArray((100_000, 100_000), np.uint8)
    >>> array[70_000, 5:7] = 3
    >>> array[70_000, 4:8].tolist(), len(array.get_encoded_chunks())
    ([0, 3, 3, 0], 1)
    """

    def __init__(
        self,
        shape: Sequence[int],
        dtype: DTypeLike,
        fill_value: float = 0,
        chunks: Sequence[int] | None = None,
    ) -> None:
        self.shape = tuple(map(int, shape))
        self.ndim = len(self.shape)
        self.size = prod(self.shape)
        self.dtype = np.dtype(dtype)
        self.fill_value: Any = np.array(fill_value, self.dtype)[()]
        self.chunks = tuple(chunks or _fit_trailing_axes(self.shape, (_CHUNK_SIDE,) * 2))
        self._encoded: dict[_ChunkIndex, bytes] = {}

    def __getitem__(self, key: Any) -> Any:
        if _is_point_key(key):
            values = np.full(np.broadcast(*key).shape, self.fill_value)
            for index, positions, offsets in self._group_points(key):
                values.reshape(-1)[positions] = self._read_chunk(index)[offsets]
            return values
        ranges, result_key = self._parse_key(key)
        values = np.zeros([len(axis_range) for axis_range in ranges], self.dtype)
        if self.fill_value:
            values[...] = self.fill_value
        if values.size:
            for index in self.get_encoded_chunks(_get_bounds(ranges)):
                chunk_key, values_key = self._locate_chunk(index, ranges)
                values[values_key] = self._read_chunk(index)[chunk_key]
        return values[result_key]

    def __setitem__(self, key: Any, values: ArrayLike) -> None:
        if _is_point_key(key):
            flat_values = np.broadcast_to(values, np.broadcast(*key).shape).reshape(-1)
            for index, positions, offsets in self._group_points(key):
                self._update_chunk(index, offsets, flat_values[positions])
            return
        ranges, result_key = self._parse_key(key)
        shape = [len(axis_range) for axis_range in ranges]
        selection_shape = np.broadcast_to(0, shape)[result_key].shape
        values = np.broadcast_to(values, selection_shape).reshape(shape)
        values = values[tuple(slice(None) if item == 0 else item for item in result_key)]
        if values.size:
            for index in product(*self._get_index_ranges(_get_bounds(ranges))):
                chunk_key, values_key = self._locate_chunk(index, ranges)
                self._update_chunk(index, chunk_key, values[values_key])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype)

    @property
    def block_shape(self) -> tuple[int, ...]:
        """The shape of a Dask chunk, and the maximum shape of a box of `list_stored_boxes`."""
        lengths = [length for length in self.shape if length > 1]
        is_volume = len(lengths) > 2 and lengths[-3] >= _VOLUME_BLOCK_SHAPE[0] // 4
        return _fit_trailing_axes(
            self.shape, _VOLUME_BLOCK_SHAPE if is_volume else _PLANE_BLOCK_SHAPE
        )

    def copy(self) -> "SparseArray":
        """Return an independent array. The encoded chunks are immutable, so they are shared."""
        return self.reshape(self.shape)

    def reshape(self, shape: Sequence[int]) -> "SparseArray":
        """Return a copy of `shape`, which differs from `self.shape` only in axes of length 1."""
        old_axes = get_nonsingleton_axes(self.shape)
        new_axes = get_nonsingleton_axes(shape)
        if [self.shape[axis] for axis in old_axes] != [shape[axis] for axis in new_axes]:
            raise ValueError(f"Cannot reshape a SparseArray of shape {self.shape} to {shape}.")
        old_axis_by_new = dict(zip(new_axes, old_axes, strict=True))
        sources = [old_axis_by_new.get(axis) for axis in range(len(shape))]

        def move_axes(values: tuple[int, ...], default: int) -> tuple[int, ...]:
            return tuple(default if axis is None else values[axis] for axis in sources)

        chunks = tuple(map(min, self.chunks, self.shape))
        array = SparseArray(shape, self.dtype, self.fill_value, move_axes(chunks, 1))
        for index, encoded in self._encoded.copy().items():
            array._encoded[move_axes(index, 0)] = encoded
        return array

    def astype(self, dtype: DTypeLike) -> "SparseArray":
        """Return a copy of `dtype`."""
        array = SparseArray(self.shape, dtype, self.fill_value, self.chunks)
        for index in self.get_encoded_chunks():
            array._update_chunk(index, ..., self._read_chunk(index))
        return array

    def to_dask(self) -> Any:
        """Return a Dask array of the current values, which `find_sparse_array` recognizes."""
        import dask.array as da

        name = f"sparse-{uuid4().hex}"
        snapshot = _ARRAY_BY_DASK_NAME[name] = self.copy()
        meta = np.empty((0,) * self.ndim, self.dtype)
        return da.from_array(snapshot, self.block_shape, name=name, fancy=False, meta=meta)

    def get_encoded_chunks(self, box: BoundingBox | None = None) -> dict[_ChunkIndex, bytes]:
        """Return the stored chunks that intersect `box`, by grid index, in C order."""
        ranges = self._get_index_ranges(box or BoundingBox.from_shape(self.shape))
        if prod(map(len, ranges)) <= len(self._encoded):
            entries = ((index, self._encoded.get(index)) for index in product(*ranges))
            return {index: encoded for index, encoded in entries if encoded is not None}
        stored = self._encoded.copy()  # another thread may be writing
        indices = (index for index in stored if all(map(range.__contains__, ranges, index)))
        return {index: stored[index] for index in sorted(indices)}

    def list_stored_boxes(self, box: BoundingBox | None = None) -> list[BoundingBox]:
        """Return disjoint boxes in `box`, outside which every value is `fill_value`."""
        box = (box or BoundingBox.from_shape(self.shape)) & BoundingBox.from_shape(self.shape)
        chunks_per_block = np.maximum(np.floor_divide(self.block_shape, self.chunks), 1).tolist()
        groups: dict[_ChunkIndex, list[_ChunkIndex]] = {}
        for index in self.get_encoded_chunks(box):
            block_index = tuple(map(int.__floordiv__, index, chunks_per_block))
            groups.setdefault(block_index, []).append(index)
        boxes = []
        for _, indices in sorted(groups.items()):
            start = np.min(indices, axis=0) * self.chunks
            stop = (np.max(indices, axis=0) + 1) * self.chunks
            boxes.append(box & BoundingBox(tuple(start.tolist()), tuple(stop.tolist())))
        return boxes

    def _get_index_ranges(self, box: BoundingBox) -> list[range]:
        if not box.size:
            return [range(0)] * self.ndim
        limits = zip(box.start, box.stop, self.chunks, strict=True)
        return [range(start // side, -(-stop // side)) for start, stop, side in limits]

    def _parse_key(self, key: Any) -> tuple[list[range], tuple[int | slice, ...]]:
        """Return the ascending indices along each axis, and the key that drops or flips axes."""
        items = list(key) if isinstance(key, tuple) else [key]
        position = items.index(...) if ... in items else len(items)
        items[position : position + 1] = []
        if len(items) > self.ndim:
            raise IndexError(f"The key {key} has too many indices for shape {self.shape}.")
        items[position:position] = [slice(None)] * (self.ndim - len(items))
        ranges = []
        result_key: list[int | slice] = []
        for length, item in zip(self.shape, items, strict=True):
            selection = range(length)[item]
            if isinstance(selection, range):
                direction = slice(None, None, 1 if selection.step > 0 else -1)
                ranges.append(selection[direction])
                result_key.append(direction)
            else:
                ranges.append(range(selection, selection + 1))
                result_key.append(0)
        return ranges, tuple(result_key)

    def _locate_chunk(
        self, index: _ChunkIndex, ranges: list[range]
    ) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
        """Return the slices of a chunk, and of the selection `ranges`, that they have in common."""
        chunk_key = []
        selection_key = []
        for position, side, indices in zip(index, self.chunks, ranges, strict=True):
            start = position * side
            first = len(range(indices.start, start, indices.step))
            last = min(len(range(indices.start, start + side, indices.step)), len(indices))
            common = indices[first:last]
            chunk_key.append(slice(common.start - start, common.stop - start, common.step))
            selection_key.append(slice(first, last))
        return tuple(chunk_key), tuple(selection_key)

    def _group_points(
        self, key: tuple[np.ndarray, ...]
    ) -> Iterator[tuple[_ChunkIndex, np.ndarray, tuple[np.ndarray, ...]]]:
        """Yield each chunk's index, the flat positions of its points, and their offsets in it."""
        points = np.reshape(np.broadcast_arrays(*key), (self.ndim, -1))
        if not points.size:
            return
        np.ravel_multi_index(tuple(points), self.shape)  # raises if a point is out of bounds
        indices, offsets = np.divmod(points, np.reshape(self.chunks, (-1, 1)))
        chunk_ids = np.ravel_multi_index(tuple(indices), self.shape)
        order = np.argsort(chunk_ids, kind="stable")
        for positions in np.split(order, np.flatnonzero(np.diff(chunk_ids[order])) + 1):
            yield tuple(indices[:, positions[0]].tolist()), positions, tuple(offsets[:, positions])

    def _read_chunk(self, index: _ChunkIndex) -> np.ndarray:
        from numcodecs import lz4  # slow to import, and most images need no sparse array

        shape = tuple(map(min, self.chunks, self.shape))
        if (encoded := self._encoded.get(index)) is None:
            return np.broadcast_to(self.fill_value, shape)
        return np.frombuffer(lz4.decompress(encoded), self.dtype).reshape(shape)

    def _update_chunk(self, index: _ChunkIndex, key: Any, values: np.ndarray) -> None:
        from numcodecs import lz4

        if index not in self._encoded and (values == self.fill_value).all():
            return
        chunk = self._read_chunk(index).copy()
        chunk[key] = values
        if (chunk == self.fill_value).all():
            self._encoded.pop(index, None)
        else:
            self._encoded[index] = lz4.compress(chunk)


def find_sparse_array(array: object) -> SparseArray | None:
    """Return `array` if it is sparse, or the array that `SparseArray.to_dask` made it from."""
    if isinstance(array, SparseArray):
        return array
    return _ARRAY_BY_DASK_NAME.get(getattr(array, "name", "")) if hasattr(array, "dask") else None


def _get_bounds(ranges: list[range]) -> BoundingBox:
    return BoundingBox.from_slices([slice(indices[0], indices[-1] + 1) for indices in ranges])


def _is_point_key(key: object) -> bool:
    return isinstance(key, tuple) and any(np.ndim(item) for item in key)


def _fit_trailing_axes(shape: tuple[int, ...], sides: tuple[int, ...]) -> tuple[int, ...]:
    """Return a tile shape with `sides` on the last non-singleton axes, and 1 on the others."""
    tile_shape = [1] * len(shape)
    for axis, side in zip(get_nonsingleton_axes(shape)[::-1], sides[::-1], strict=False):
        tile_shape[axis] = min(side, shape[axis])
    return tuple(tile_shape)
