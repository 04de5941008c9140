"""Arrays that are read from a file on demand."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from napari_graphseg.io.validation import (
    translate_decoder_errors,
    translate_read_errors,
    validate_available_memory,
    validate_file_size,
)

Slices: TypeAlias = tuple[slice, ...]

MAX_EAGER_BYTES = 32 * 2**20
"""By default an array up to this size is read into memory. It also bounds a lazy array's chunks."""
_TILED_CHUNK_BYTES = 2 * 2**20  # a viewer or a window reads whole chunks, so they are small
_MAX_TILED_CHUNK_COUNT = 2**14  # Dask's overhead grows with the count


def should_read_lazily(byte_count: int, lazy: bool | None = None) -> bool:
    """Return `lazy`, or if that is None, whether `byte_count` exceeds `MAX_EAGER_BYTES`."""
    return byte_count > MAX_EAGER_BYTES if lazy is None else lazy


@dataclass(frozen=True)
class FileBackedArray:
    """An array in a file. It holds no open handle, so it can be sent to other processes.

    Attributes
    ----------
    path : Path
        The file, which error messages name.
    shape : tuple of int
    dtype : numpy.dtype
        It is converted to the native byte order.
    read_slices : callable
        Decodes the part of the array that a tuple of slices selects.
    storage_chunk_shape : tuple of int or None
        The shape of the smallest unit that can be decoded. None means one row.
    """

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype
    read_slices: Callable[[Slices], np.ndarray]
    storage_chunk_shape: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtype", self.dtype.newbyteorder("="))

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    def __getitem__(self, slices: Slices) -> np.ndarray:
        with translate_read_errors(self.path), translate_decoder_errors():
            return np.asarray(self.read_slices(slices), self.dtype)

    def to_array(self, lazy: bool | None, axes: str) -> Any:
        """Return a Dask array if `should_read_lazily`, and a NumPy array otherwise.

        If `axes` has a T, a chunk spans several frames only if it has all of each.
        """
        byte_count = prod(self.shape) * self.dtype.itemsize
        if not should_read_lazily(byte_count, lazy):
            validate_available_memory(byte_count)
            return self[(slice(None),) * self.ndim]
        import dask.array as da
        from dask.base import tokenize

        file_status = self.path.stat()
        return da.from_array(
            self,
            self._compute_chunk_shape(axes.find("T")),
            name=f"read-{tokenize(self, file_status.st_mtime_ns, file_status.st_size)}",
            meta=np.empty((0,) * self.ndim, self.dtype),
            fancy=False,
        )

    def _compute_chunk_shape(self, time_axis: int) -> tuple[int, ...]:
        """Double the shortest axis of a storage chunk, so that task overhead is amortized."""
        row_shape = (1,) * (self.ndim - 1) + self.shape[-1:]
        chunk_shape = list(map(min, self.storage_chunk_shape or row_shape, self.shape))
        validate_available_memory(prod(chunk_shape) * self.dtype.itemsize)
        max_bytes = MAX_EAGER_BYTES
        if chunk_shape[-1] < self.shape[-1]:
            bytes_per_chunk = prod(self.shape) * self.dtype.itemsize // _MAX_TILED_CHUNK_COUNT
            max_bytes = min(max(bytes_per_chunk, _TILED_CHUNK_BYTES), max_bytes)
        while 2 * prod(chunk_shape) * self.dtype.itemsize <= max_bytes:
            split_axes = [axis for axis in range(self.ndim) if chunk_shape[axis] < self.shape[axis]]
            if not split_axes:
                break
            axis = min(split_axes, key=lambda axis: (axis == time_axis, chunk_shape[axis]))
            chunk_shape[axis] = min(2 * chunk_shape[axis], self.shape[axis])
        return tuple(chunk_shape)


def open_raw_array(
    path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype
) -> FileBackedArray:
    """Describe an uncompressed array in C order that starts `offset` bytes into a file."""
    validate_file_size(path, offset + prod(shape) * dtype.itemsize)
    return FileBackedArray(path, shape, dtype, _MemmapReader(path, offset, shape, dtype))


@dataclass(frozen=True)
class _MemmapReader:
    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def __call__(self, slices: Slices) -> np.ndarray:
        # Each call maps the file again, so that pages already read leave the resident set.
        return np.array(np.memmap(self.path, self.dtype, "r", self.offset, self.shape)[slices])
