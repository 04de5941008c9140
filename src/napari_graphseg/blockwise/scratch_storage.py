"""The temporary arrays on disk that tasks exchange, and from which an interrupted job resumes."""

import errno
import hashlib
import json
import mmap
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from numcodecs import Blosc
from numpy.typing import DTypeLike

from napari_graphseg.blockwise.block_grid import BlockGrid
from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.errors import InvalidInputError

_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_CODEC = Blosc("lz4", shuffle=Blosc.SHUFFLE)
_DIGEST_LENGTH = 24  # hexadecimal digits


@dataclass(frozen=True)
class ScratchArray:
    """A (C, *chunks.shape) array in one compressed file per chunk, indexed by `BoundingBox`.

    A chunk of zeros has no file. Zarr is not used because halos cause many small reads, for which
    its overhead exceeds the decoding time.
    """

    path: Path
    chunks: BlockGrid
    dtype: np.dtype
    channel_count: int = 1

    def __getitem__(self, box: BoundingBox) -> np.ndarray:
        """Read `box` as (C, *box.shape)."""
        self._validate_path()
        values = np.zeros((self.channel_count, *box.shape), self.dtype)
        for chunk_index, intersection in self.chunks.iter_intersections(box):
            try:
                encoded = (self.path / str(chunk_index)).read_bytes()
            except FileNotFoundError:
                continue
            chunk_box = self.chunks.get_box(chunk_index)
            chunk = np.frombuffer(_CODEC.decode(encoded), self.dtype).reshape(-1, *chunk_box.shape)
            chunk_slices = intersection.relative_to(chunk_box).slices
            values[:, *intersection.relative_to(box).slices] = chunk[:, *chunk_slices]
        return values

    def __setitem__(self, box: BoundingBox, values: np.ndarray) -> None:
        """Write `box`, which must consist of whole chunks."""
        self._validate_path()
        values = values.reshape(self.channel_count, *box.shape)
        for chunk_index, chunk_box in self.chunks.iter_intersections(box):
            chunk = np.ascontiguousarray(values[:, *chunk_box.relative_to(box).slices], self.dtype)
            chunk_path = self.path / str(chunk_index)
            if chunk.any():
                with open_atomic(chunk_path) as file:
                    file.write(_CODEC.encode(chunk))
            else:
                chunk_path.unlink(missing_ok=True)

    def _validate_path(self) -> None:
        if not self.path.exists():
            raise InvalidInputError(
                f"Cannot find {self.path}. On a cluster, use a store that all workers can access."
            )


def open_scratch_array(
    path: Path, chunks: BlockGrid, dtype: DTypeLike, channel_count: int = 1
) -> ScratchArray:
    """Create an array of zeros in the directory `path`, or open the one that is already there."""
    path.mkdir(exist_ok=True)
    return ScratchArray(path, chunks, np.dtype(dtype).newbyteorder("="), channel_count)


def save_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Write named arrays to `path` atomically: a line of JSON, followed by their bytes.

    NumPy's formats are not used because their headers are parsed by `ast`, which raises
    `SystemError` in concurrent threads before Python 3.11.8 and 3.12.2.
    """
    header = {}
    offset = 0
    for name, array in arrays.items():
        header[name] = array.dtype.str, array.shape, offset
        offset += array.nbytes
    with open_atomic(path) as file:
        file.write(json.dumps(header).encode() + b"\n")
        for array in arrays.values():
            file.write(np.ravel(array).data)


def load_arrays(path: Path, *names: str) -> list[np.ndarray]:
    """Read the arrays `names` from a file that `save_arrays` wrote."""
    arrays = map_arrays(path)
    return [arrays[name].copy() for name in names]


def map_arrays(path: Path) -> dict[str, np.ndarray]:
    """Memory-map all arrays of a file that `save_arrays` wrote, read-only."""
    with path.open("rb") as file:
        header = file.readline()
        buffer = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return {
        name: np.ndarray(shape, dtype, buffer, len(header) + offset)
        for name, (dtype, shape, offset) in json.loads(header).items()
    }


@contextmanager
def open_atomic(path: Path) -> Iterator[IO[bytes]]:
    """Open a temporary file that is renamed to `path` when the block exits without an error.

    Unlike the atomic writes of `napari_graphseg.io`, this uses neither ``fsync`` nor a temporary
    directory, because a job writes thousands of files.
    """
    path.parent.mkdir(exist_ok=True)
    temporary_path = path.with_suffix(f".{uuid.uuid4().hex}.partial")
    try:
        with temporary_path.open("wb") as file:
            yield file
        os.replace(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def compute_digest(*values: object) -> str:
    """Hash arrays by their bytes, and any other value by its `repr`."""
    hasher = hashlib.sha256()
    for value in values:
        if isinstance(value, np.ndarray):
            hasher.update(np.ascontiguousarray(value).data)
        else:
            hasher.update(repr(value).encode())
    return hasher.hexdigest()[:_DIGEST_LENGTH]


def is_disk_full_error(error: BaseException) -> bool:
    """Return whether `error` reports a full disk, an exceeded quota or a file size limit."""
    return isinstance(error, OSError) and error.errno in _DISK_FULL_ERRNOS
