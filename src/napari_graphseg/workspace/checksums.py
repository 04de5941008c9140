"""Checksums that identify the pixels of an image, and signatures that detect changed files."""

import os
import zlib
from collections.abc import Hashable, Iterable
from enum import StrEnum
from math import prod
from pathlib import Path

import numpy as np

from napari_graphseg.core.chunked_arrays import ChunkedArray
from napari_graphseg.io.array_layout import iter_slabs

MAX_FULL_CHECKSUM_BYTES = 1 << 30
"""The size above which a lazy array is sampled instead of read in full."""

_PATCH_SIDE = 256
_DASK_VIEW_OPERATIONS = frozenset(
    {"array", "concatenate", "from", "getitem", "read", "rechunk", "reshape", "stack", "transpose"}
)


class ChecksumKind(StrEnum):
    """The pixels that a checksum covers. The values are stored in project files."""

    FULL = "full"
    SAMPLED = "sampled"


def choose_checksum_kind(array: ChunkedArray) -> ChecksumKind:
    """Return `SAMPLED` for a large array, unless it is in memory and may have been edited."""
    is_editable = isinstance(array, np.ndarray) and may_hold_edits(array)
    if count_bytes(array) <= MAX_FULL_CHECKSUM_BYTES or is_editable:
        return ChecksumKind.FULL
    return ChecksumKind.SAMPLED


def compute_image_checksum(array: ChunkedArray, kind: ChecksumKind) -> int:
    """Compute the CRC-32 of the little-endian values of `array`, in C order."""
    checksum = 0
    for part in iter_slabs(array) if kind is ChecksumKind.FULL else _read_patches(array):
        values = np.ascontiguousarray(part, part.dtype.newbyteorder("<"))
        checksum = zlib.crc32(values.reshape(-1).view(np.uint8).data, checksum)
    return checksum


def count_bytes(array: ChunkedArray) -> int:
    """Return the uncompressed size of `array`, which may be lazy."""
    return prod(map(int, array.shape)) * np.dtype(array.dtype).itemsize


def get_file_signature(path: str | Path | None) -> Hashable:
    """Return a value that changes when the file at `path` is written. None if it is missing."""
    if path is None or not os.path.exists(path):
        return None
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def get_tree_signature(paths: Iterable[Path]) -> Hashable:
    """Combine `get_file_signature` of `paths` and of every file below them."""
    files = [file for path in paths for file in (path, *sorted(path.rglob("*")))]
    return hash(tuple(map(get_file_signature, files)))


def may_hold_edits(array: object) -> bool:
    """Return whether `array` can differ from the file that it was read from."""
    if isinstance(array, np.memmap):
        return array.mode in ("c", None)  # copy-on-write, or a copy in memory
    if isinstance(array, np.ndarray):
        steps = zip(array.strides, array.shape, strict=True)
        is_broadcast = any(stride == 0 and length > 1 for stride, length in steps)
        return not is_broadcast
    if hasattr(array, "dask"):
        layers = array.dask.dependencies.items()
        operations = {name.split("-")[0] for name, inputs in layers if inputs}
        return not operations <= _DASK_VIEW_OPERATIONS
    return False


def _read_patches(array: ChunkedArray) -> Iterable[np.ndarray]:
    """Read patches that start at 1/4, 1/2 and 3/4 of every axis, in the two longest axes."""
    plane_axes = np.argsort(array.shape, kind="stable")[-2:]
    patch_shape = [_PATCH_SIDE if axis in plane_axes else 1 for axis in range(len(array.shape))]
    for quarter in (1, 2, 3):
        start = [length * quarter // 4 for length in array.shape]
        yield np.asarray(array[tuple(map(slice, start, np.add(start, patch_shape)))])
