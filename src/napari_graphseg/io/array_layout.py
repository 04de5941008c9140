"""Reorder the axes of an array, and iterate over one that may not fit in memory."""

from collections.abc import Iterator
from math import prod
from typing import Any, Protocol

import numpy as np

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import ChunkedArray
from napari_graphseg.core.sparse_array import SparseArray, find_sparse_array

MAX_SLAB_BYTES = 128 * 2**20
"""The most bytes of a lazy array that a writer holds in memory at once."""
TILE_SIDE = 512
"""The side, in pixels, of the TIFF tiles and 2D Zarr chunks that are written."""


class BinaryWriter(Protocol):
    """A stream that accepts bytes, such as a file or a gzip stream."""

    def write(self, data: Any, /) -> object: ...


def iter_slabs(array: ChunkedArray, unsplit_ndim: int = 1) -> Iterator[np.ndarray]:
    """Yield consecutive slabs of `array` in C order. Its last `unsplit_ndim` axes are not split."""
    slab_shape = list(array.shape)
    max_element_count = MAX_SLAB_BYTES // array.dtype.itemsize
    for axis in range(len(slab_shape) - unsplit_ndim):
        max_length = max_element_count // prod(array.shape[axis + 1 :])
        # A power of two aligns slab boundaries with typical chunk boundaries.
        slab_shape[axis] = 1 << max(max_length.bit_length() - 1, 0)
    for box in BoundingBox.from_shape(array.shape).iter_tiles(slab_shape):
        yield np.asarray(array[box.slices])


def write_raw_array(stream: BinaryWriter, array: ChunkedArray) -> None:
    """Write the values of `array` little-endian, in C order."""
    for slab in iter_slabs(array):
        stream.write(np.ascontiguousarray(slab, slab.dtype.newbyteorder("<")).data.cast("B"))


def as_array(array: Any) -> Any:
    """Return a chunked array as a Dask array, without reading it, and any other as an ndarray."""
    if isinstance(array, np.ndarray) or not hasattr(array, "chunks"):
        return np.asarray(array)
    if isinstance(array, SparseArray):
        return array.to_dask()
    import dask.array as da

    return array if isinstance(array, da.Array) else da.from_array(array, name=False)


def reorder_axes(array: Any, axes: str, target_axes: str) -> Any:
    """Transpose `array` from `axes` to `target_axes`. An axis that it lacks gets length 1.

    Examples
    --------
    >>> reorder_axes(np.zeros((2, 3)), "XY", "ZYX").shape
    (1, 3, 2)
    """
    order = [axes.index(axis) for axis in target_axes if axis in axes]
    if order != list(range(len(axes))):  # Dask reads whole chunks through a transposition
        array = array.transpose(order)
    elif (sparse := find_sparse_array(array)) is not None:
        lengths = dict(zip(axes, sparse.shape, strict=True))
        return sparse.reshape([lengths.get(axis, 1) for axis in target_axes]).to_dask()
    return array[tuple(slice(None) if axis in axes else None for axis in target_axes)]
