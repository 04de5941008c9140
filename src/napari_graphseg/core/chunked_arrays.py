"""Reading, writing and fingerprinting boxes of arrays that may be lazy or exceed the memory."""

import zlib
from collections.abc import Hashable, Iterator, Sequence
from math import prod
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from napari_graphseg.core.axes import get_nonsingleton_axes
from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.sparse_array import SparseArray, find_sparse_array

MAX_DENSE_PIXELS = 1 << 27
"""The pixel count above which a new array is chunked, and a crop of a lazy array stays lazy."""
MAX_PLANE_PIXELS = 1 << 26
"""The plane size above which a new array is chunked, and a layer is displayed as a pyramid."""
_BLOCK_PIXELS = 1 << 24  # the maximum size of one read or write
_CHUNK_PIXELS = 1 << 20  # the maximum size of one stored chunk

DuckArray: TypeAlias = Any
"""A NumPy, Dask, Zarr or sparse array. Their operators have no common static type.

Annotate a parameter that is only sliced as `ChunkedArray` or `WritableArray` instead.
"""


class ChunkedArray(Protocol):
    """An array that can be read by slicing, such as a NumPy, Dask or Zarr array."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def ndim(self) -> int: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, key: Any, /) -> Any: ...


class WritableArray(ChunkedArray, Protocol):
    """A `ChunkedArray` that supports item assignment."""

    def __setitem__(self, key: Any, values: Any, /) -> None: ...


def get_tile_shape(shape: Sequence[int], max_pixels: int = _CHUNK_PIXELS) -> tuple[int, ...]:
    """Return a tile shape of at most `max_pixels` that covers as much of one plane as possible.

    Examples
    --------
    >>> get_tile_shape((100, 512, 512))
    (4, 512, 512)
    >>> get_tile_shape((100, 9000, 9000))
    (1, 1024, 1024)
    """
    ndim = len(shape)
    tile_shape = [1] * ndim
    for axis in reversed(range(ndim)):
        if ndim > 1 and axis == ndim - 1:
            max_length = max(int(max_pixels**0.5), max_pixels // shape[-2])
        else:
            max_length = max_pixels // prod(tile_shape)
        tile_shape[axis] = max(min(shape[axis], max_length), 1)
    return tuple(tile_shape)


def allocate_zeros(shape: Sequence[int], dtype: DTypeLike) -> DuckArray:
    """Return zeros: a NumPy array, or a `SparseArray` if the array or its planes are large."""
    if prod(shape) <= MAX_DENSE_PIXELS and prod(shape[-2:]) <= MAX_PLANE_PIXELS:
        return np.zeros(shape, dtype)
    return SparseArray(shape, dtype)


def copy_labels(labels: DuckArray) -> DuckArray:
    """Copy an in-memory array. Return any other value, which is not painted on, unchanged."""
    return labels.copy() if isinstance(labels, np.ndarray | SparseArray) else labels


def copy_blocks(
    source: ChunkedArray, destination: WritableArray, box: BoundingBox | None = None
) -> None:
    """Copy `box`, by default all, of `source` to a zero-filled `destination` of the same shape."""
    for block, values in iter_blocks(source, box):
        destination[block.slices] = values


def write_box(array: WritableArray, box: BoundingBox, values: DuckArray) -> None:
    """Write `values` to `box` of `array`. They may be lazy, and may omit axes of length 1."""
    values = (find_sparse_array(values) or values).reshape(box.shape)
    if isinstance(values, np.ndarray):
        array[box.slices] = values
        return
    clear_box(array, box)
    for block, block_values in iter_blocks(values):
        array[block.translate(box.start).slices] = block_values


def clear_box(array: WritableArray, box: BoundingBox) -> None:
    """Set `box` of `array` to 0."""
    for block in list_block_boxes(array, box):
        array[block.slices] = 0


def crop_array(array: ChunkedArray, box: BoundingBox, *, lazy: bool | None = None) -> DuckArray:
    """Return `box` of `array`, with any trailing axes that `box` lacks.

    The crop of a lazy array stays lazy if `lazy` is true or, by default, if `box` exceeds
    `MAX_DENSE_PIXELS`. Otherwise it is a NumPy array.
    """
    if lazy is None:
        lazy = box.size > MAX_DENSE_PIXELS
    if isinstance(array, np.ndarray) or not lazy:
        return np.asarray(array[box.slices])
    return _create_view(array)[box.slices]


def resample_nearest(array: ChunkedArray, axes: Sequence[int], shape: tuple[int, ...]) -> DuckArray:
    """Resample `array` to `shape` by nearest-neighbor interpolation. A lazy array stays lazy.

    `axes` lists the axis of `array` for each non-singleton axis of `shape`. The other
    non-singleton axes of `array` become trailing axes of the result.
    """
    other_axes = [axis for axis in range(array.ndim) if axis not in axes]
    trailing_shape = [array.shape[axis] for axis in other_axes if array.shape[axis] > 1]
    target_axes = get_nonsingleton_axes(shape)
    if list(axes) == target_axes and tuple(array.shape) == (*shape, *trailing_shape):
        return array
    # A deterministic name gives repeated views the same `compute_fingerprint`.
    view = _create_view(array, f"regridded-{id(array)}").transpose([*axes, *other_axes])
    for axis, target_axis in enumerate(target_axes):
        indexer = _get_nearest_indexer(view.shape[axis], shape[target_axis])
        view = view[(slice(None),) * axis + (indexer,)]
    return view.reshape(*shape, *trailing_shape)


def iter_blocks(
    array: ChunkedArray, box: BoundingBox | None = None
) -> Iterator[tuple[BoundingBox, np.ndarray]]:
    """Yield the bounding box and the values of each block of `box`, by default of all `array`.

    Blocks that are known to be all 0, because a `SparseArray` does not store them, are skipped.
    """
    array = find_sparse_array(array) or array
    for block in list_block_boxes(array, box):
        yield block, np.asarray(array[block.slices])


def list_block_boxes(
    array: ChunkedArray, box: BoundingBox | None = None, background: int = 0
) -> list[BoundingBox]:
    """Return the bounding boxes that `iter_blocks` yields, without reading `array`.

    Blocks that are known to be all `background` are skipped too.
    """
    box = box or BoundingBox.from_shape(array.shape)
    sparse = find_sparse_array(array)
    if sparse is not None and sparse.fill_value in (0, background):
        return sparse.list_stored_boxes(box)
    return list(box.iter_tiles(get_tile_shape(array.shape, _BLOCK_PIXELS)))


def compute_fingerprint(
    array: ChunkedArray, box: BoundingBox, *, nonzero: bool = False
) -> Hashable:
    """Return a value that changes with `box` of `array` or, with `nonzero`, with its nonzero mask.

    A Dask array, or a box of another lazy array that exceeds one block, is not read: it is assumed
    to be constant.
    """
    if isinstance(array, SparseArray):
        return hash(tuple(array.get_encoded_chunks(box).items()))
    if not isinstance(array, np.ndarray) and (box.size > _BLOCK_PIXELS or hasattr(array, "dask")):
        return getattr(array, "name", None), str(getattr(array, "store", id(array)))
    values = np.asarray(array[box.slices])
    return compute_checksum(np.packbits(values != 0) if nonzero else values)


def compute_checksum(array: np.ndarray) -> int:
    """Return the CRC-32 of the values of `array`, in C order."""
    return zlib.crc32(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def _get_nearest_indexer(source_length: int, target_length: int) -> slice | np.ndarray:
    """Return the source indices nearest to the target's pixel centers, as a slice if possible."""
    step, remainder = divmod(source_length, target_length)
    if not remainder:
        return slice(step // 2, None, step)
    return (2 * np.arange(target_length) + 1) * source_length // (2 * target_length)


def _create_view(array: ChunkedArray, name: str | bool = False) -> DuckArray:
    """Return `array` as a NumPy or Dask array, which can be sliced and transposed unread."""
    if isinstance(array, np.ndarray) or hasattr(array, "dask"):
        return array
    if isinstance(array, SparseArray) and not name:
        return array.to_dask()
    import dask.array as da

    return da.from_array(array, getattr(array, "chunks", "auto"), name=name)
