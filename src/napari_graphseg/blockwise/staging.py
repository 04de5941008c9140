"""Copy an input into chunks that suit the blocks, reading each of its chunks about once.

A stack that is stored plane by plane would otherwise be read entirely for every column of blocks.
The copy also provides a digest of the pixels, and a file format that every worker can open.
"""

from collections.abc import Sequence
from functools import partial
from math import prod
from pathlib import Path

import dask.array as da
import numpy as np
from dask.delayed import Delayed

from napari_graphseg.blockwise.block_grid import BlockGrid, divide_ceil, restore_singleton_axes
from napari_graphseg.blockwise.planning import ExecutionPlan
from napari_graphseg.blockwise.scheduling import create_task, run_tasks
from napari_graphseg.blockwise.scratch_storage import (
    ScratchArray,
    compute_digest,
    is_disk_full_error,
    open_scratch_array,
)
from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import ChunkedArray
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.graph.image import NormalizedImage

_TARGET_CHUNK_PIXELS = 48**3
_MAX_TILE_BYTES = 1 << 26  # a tile is the part of the input that one task copies
_TILE_COPY_COUNT = 4  # copies of a tile in memory while it is decoded, transposed and encoded


def stage_array(
    source: ChunkedArray,
    name: str,
    image: NormalizedImage,
    channel_axis: int | None,
    directory: Path,
    plan: ExecutionPlan,
    progress: ProgressCallback,
) -> tuple[ScratchArray, str]:
    """Copy `source`, the argument `name`, to a (C, *image.shape) array in `directory`.

    Returns
    -------
    staged : ScratchArray
    digest : str
        Identifies the pixel values and their layout.

    Raises
    ------
    InvalidInputError
        If `source` cannot be read.
    """
    channel_count = 1
    if channel_axis is not None:
        channel_axis %= len(source.shape)
        channel_count = source.shape[channel_axis]
    max_tile_bytes = min(plan.bytes_per_block // _TILE_COPY_COUNT, _MAX_TILE_BYTES)
    max_tile_pixels = max_tile_bytes // (channel_count * source.dtype.itemsize)
    source_chunk_shape = _get_spatial_chunk_shape(source, image, channel_axis)
    tiles, chunks = _plan_tiles(image.shape, source_chunk_shape, max_tile_pixels)
    layout_digest = compute_digest(source.shape, source.dtype, channel_axis, chunks)
    path = directory / f"{name}-{layout_digest}"
    staged = open_scratch_array(path, chunks, source.dtype, channel_count)
    is_dask_array = isinstance(source, da.Array)

    def create_copy_task(box: BoundingBox) -> Delayed:
        slices = list(restore_singleton_axes(box, image.input_shape).slices)
        if channel_axis is not None:
            slices.insert(channel_axis, slice(None))
        write_tile = partial(_write_tile, staged, box, channel_axis)
        if is_dask_array:
            return create_task(write_tile, source[tuple(slices)])
        return create_task(lambda: write_tile(np.asarray(source[tuple(slices)])))

    monitor = _CancellationMonitor(progress)
    tasks = map(create_copy_task, tiles)
    try:
        tile_digests = run_tasks(
            tasks, len(tiles), plan.max_concurrent_blocks, monitor, local_only=not is_dask_array
        )
    except Exception as error:
        if error is monitor.error or isinstance(error, MemoryError) or is_disk_full_error(error):
            raise
        raise InvalidInputError(
            f"Cannot read the {name}: {str(error) or type(error).__name__}. "
            "If it comes from a file, that may be truncated or corrupt."
        ) from error
    return staged, compute_digest(layout_digest, tiles, tile_digests)


class _CancellationMonitor:
    """Forwards progress, and records the exception with which the callback cancels the job."""

    def __init__(self, progress: ProgressCallback) -> None:
        self._progress = progress
        self.error: BaseException | None = None

    def __call__(self, fraction: float) -> None:
        try:
            self._progress(fraction)
        except BaseException as error:
            self.error = error
            raise


def _write_tile(
    staged: ScratchArray, box: BoundingBox, channel_axis: int | None, pixels: np.ndarray
) -> str:
    """Write one tile, and return its digest. A tile of zeros is not hashed."""
    if channel_axis is not None:
        pixels = np.moveaxis(pixels, channel_axis, 0)
    pixels = np.ascontiguousarray(pixels, staged.dtype)
    staged[box] = pixels
    return compute_digest(pixels) if pixels.any() else ""


def _get_spatial_chunk_shape(
    source: ChunkedArray, image: NormalizedImage, channel_axis: int | None
) -> list[int]:
    """Return the smallest unit that `source` reads, a chunk or a row, in the axes of `image`."""
    if isinstance(source, da.Array):
        lengths = [int(length) for length in source.chunksize]
    else:
        row_shape = (1,) * (len(source.shape) - 1) + (source.shape[-1],)
        lengths = list(getattr(source, "chunks", None) or row_shape)
    if channel_axis is not None:
        del lengths[channel_axis]
    lengths = [length for length, size in zip(lengths, image.input_shape, strict=True) if size > 1]
    return [1] * (image.ndim - len(lengths)) + lengths


def _plan_tiles(
    shape: tuple[int, ...], source_chunk_shape: Sequence[int], max_tile_pixels: int
) -> tuple[BlockGrid, BlockGrid]:
    """Return tiles that follow the source's chunks, and the scratch chunks that divide them."""
    lengths = np.array(shape)
    tile_shape = np.minimum(source_chunk_shape, lengths)
    while prod(tile_shape.tolist()) > max(max_tile_pixels, 1):
        tile_shape[tile_shape.argmax()] = divide_ceil(tile_shape.max(), 2)
    while 2 * prod(tile_shape.tolist()) <= max_tile_pixels and (tile_shape < lengths).any():
        axis = np.where(tile_shape < lengths, tile_shape, np.inf).argmin()
        tile_shape[axis] = min(2 * tile_shape[axis], lengths[axis])
    chunks_per_tile = divide_ceil(tile_shape, round(_TARGET_CHUNK_PIXELS ** (1 / len(shape))))
    chunk_shape = divide_ceil(tile_shape, chunks_per_tile)
    tiles = BlockGrid(shape, tuple((chunk_shape * chunks_per_tile).tolist()))
    return tiles, BlockGrid(shape, tuple(chunk_shape.tolist()))
