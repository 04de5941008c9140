"""Arrays that a library decodes one plane at a time."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import TypeAlias

import numpy as np

from napari_graphseg.io.lazy_arrays import FileBackedArray, Slices
from napari_graphseg.io.validation import validate_declared_shape

PlaneIndices: TypeAlias = Sequence[tuple[int, ...]]
PlaneReader: TypeAlias = Callable[[PlaneIndices, Slices], Iterable[np.ndarray]]
"""Yields one region, given as slices with a step of 1, of the plane at each index."""


def open_plane_stack(
    path: Path,
    stack_shape: Sequence[int],
    plane_shape: Sequence[int],
    dtype: np.dtype,
    read_planes: PlaneReader,
    tile_shape: Sequence[int] | None = None,
) -> FileBackedArray:
    """Describe an array of the shape ``(*stack_shape, *plane_shape)``.

    `read_planes` must be picklable. `tile_shape` is the smallest region that it reads
    efficiently, by default a whole plane.
    """
    shape = (*stack_shape, *plane_shape)
    validate_declared_shape(shape)
    chunk_shape = (1,) * len(stack_shape) + tuple(tile_shape or plane_shape)
    reader = _StackReader(shape, len(stack_shape), dtype.newbyteorder("="), read_planes)
    return FileBackedArray(path, shape, dtype, reader, chunk_shape)


@dataclass(frozen=True)
class _StackReader:
    shape: tuple[int, ...]
    stack_ndim: int
    dtype: np.dtype
    read_planes: PlaneReader

    def __call__(self, key: tuple[slice | int, ...]) -> np.ndarray:
        # Dask fuses later indexing into `key`, so it can have integers and steps.
        key += (slice(None),) * (len(self.shape) - len(key))
        ranges, remaining_key = zip(*map(_split_index, key, self.shape), strict=True)
        block_shape = tuple(map(len, ranges))
        if 0 in block_shape:
            return np.empty(block_shape, self.dtype)[remaining_key]
        indices = list(product(*ranges[: self.stack_ndim]))
        region = tuple(slice(span.start, span.stop) for span in ranges[self.stack_ndim :])
        if (
            not self.stack_ndim
        ):  # The whole block is one read, which is copied only if it is a view.
            (block,) = (
                np.require(part, self.dtype, ("OWNDATA", "WRITEABLE", "C"))
                for part in self.read_planes(indices, region)
            )
            return block[remaining_key]
        planes = np.empty((len(indices), *block_shape[self.stack_ndim :]), self.dtype)
        # A plane may be a view of a memory map that closes with the iterator, so it is copied now.
        for position, plane in enumerate(self.read_planes(indices, region)):
            planes[position] = plane
        return planes.reshape(block_shape)[remaining_key]


def _split_index(index: slice | int, length: int) -> tuple[range, slice | int]:
    """Split `index` into the contiguous range that contains it, and an index into that range."""
    selection = range(length)[index]
    if isinstance(selection, int):
        return range(selection, selection + 1), 0
    if not selection:
        return range(0), slice(None)
    first, last = sorted((selection[0], selection[-1]))
    return range(first, last + 1), slice(None, None, selection.step)
