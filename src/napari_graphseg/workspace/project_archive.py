"""The container of a project file: a Zarr 3 group in a ZIP archive, checked for corruption."""

import json
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import (
    ChunkedArray,
    DuckArray,
    allocate_zeros,
    get_tile_shape,
    iter_blocks,
)
from napari_graphseg.core.memory import require_memory
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.core.sparse_labels import SparseLabels
from napari_graphseg.errors import FileFormatError, InvalidInputError

_ATTRIBUTE_KEY = "graphseg"
_CHUNK_COUNTS_KEY = "chunk_counts"
_LOCAL_HEADER = struct.Struct("<26xHH")
"""A ZIP local file header, which ends with the lengths of the entry's name and extra field."""
_DECODING_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    KeyError,
    OSError,
    RuntimeError,  # zipfile's error for the encryption flag and for an unknown compression
    TypeError,
    ValueError,
)


def write_archive(
    path: Path,
    header: Mapping[str, Any],
    arrays: Mapping[str, ChunkedArray],
    images: Mapping[str, ChunkedArray],
    progress: ProgressCallback,
) -> None:
    """Write `header`, the chunks of `arrays` that are not all 0, and all chunks of `images`."""
    import zarr
    from zarr.storage import ZipStore

    arrays = {
        key: array.to_dense() if isinstance(array, SparseLabels) else array
        for key, array in arrays.items()
    }
    chunk_boxes = {key: _find_nonzero_chunks(array) for key, array in arrays.items()}
    for key, image in images.items():
        chunk_boxes[key] = list(
            BoundingBox.from_shape(image.shape).iter_tiles(get_tile_shape(image.shape))
        )
    chunk_counts = {key: len(boxes) for key, boxes in chunk_boxes.items()}
    attributes = {_ATTRIBUTE_KEY: {**header, _CHUNK_COUNTS_KEY: chunk_counts}}
    with ZipStore(path, mode="w") as store:
        group = zarr.create_group(store, zarr_format=3, attributes=attributes)
        for index, (key, array) in enumerate({**arrays, **images}.items()):
            stored = group.create_array(
                key,
                shape=array.shape,
                chunks=get_tile_shape(array.shape),
                dtype=np.dtype(array.dtype).newbyteorder("="),
                config={"write_empty_chunks": True},  # so that chunk_counts is exact
            )
            for box in chunk_boxes[key]:
                progress(index / len(chunk_boxes))
                stored[box.slices] = np.asarray(array[box.slices])
    progress(1.0)


def read_header(path: Path) -> dict[str, Any]:
    """Read the header of the project at `path`, without its arrays."""
    with _open_archive(path) as archive:
        return dict(json.loads(archive.read("zarr.json"))["attributes"][_ATTRIBUTE_KEY])


def read_arrays(
    path: Path, header: Mapping[str, Any], image_keys: list[str]
) -> dict[str, DuckArray]:
    """Validate the archive and copy its arrays into memory, so that the file can be replaced."""
    with _open_archive(path) as archive:
        _validate_entries(archive, path)
        chunk_indices = _list_chunk_indices(archive)
        chunk_counts = {key: len(indices) for key, indices in chunk_indices.items()}
        if chunk_counts != header.get(_CHUNK_COUNTS_KEY, chunk_counts):
            raise zipfile.BadZipFile("its arrays differ from those that its header lists")
        return _copy_arrays(path, chunk_indices, image_keys)


@contextmanager
def _open_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    """Open `path`, and translate decoding errors in the block to `FileFormatError`."""
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except InvalidInputError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InvalidInputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except _DECODING_ERRORS as error:
        raise FileFormatError(
            f"Cannot read {path}: it is damaged, or is not a GraphSeg project ({error})."
        ) from error


def _validate_entries(archive: zipfile.ZipFile, path: Path) -> None:
    """Raise `BadZipFile` unless the central directory lists every entry, and array is intact.

    The directory has no checksum, and Zarr reads a chunk that it does not list as zeros.
    """
    if (entry_name := archive.testzip()) is not None:
        raise zipfile.BadZipFile(f"the entry {entry_name!r} is corrupt")
    entries = sorted(archive.infolist(), key=lambda entry: entry.header_offset)
    starts = [entry.header_offset for entry in entries] + [archive.start_dir]
    stops = [0]
    with open(path, "rb") as file:
        for entry in entries:
            file.seek(entry.header_offset)
            field_lengths = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
            stops.append(file.tell() + sum(field_lengths) + entry.compress_size)
    if (np.subtract(starts, stops) >= _LOCAL_HEADER.size).any():
        raise zipfile.BadZipFile("its ZIP directory omits an entry")


def _list_chunk_indices(archive: zipfile.ZipFile) -> dict[str, list[list[int]]]:
    """Map array array's key to the grid indices of its stored chunks."""
    entries = [entry.filename.split("/") for entry in archive.infolist() if not entry.is_dir()]
    indices: dict[str, list[list[int]]] = {
        key: [] for key, *rest in entries if rest == ["zarr.json"]
    }
    for key, *rest in entries:
        if rest[:1] == ["c"]:
            indices[key].append([int(index) for index in rest[1:]])
    return indices


def _copy_arrays(
    path: Path, chunk_indices: Mapping[str, list[list[int]]], image_keys: list[str]
) -> dict[str, DuckArray]:
    import zarr
    from zarr.storage import ZipStore

    arrays = {}
    with ZipStore(path, mode="r") as store:
        group = zarr.open_group(store, mode="r", zarr_format=3)
        for key, indices in chunk_indices.items():
            stored: DuckArray = group[key]
            if key in image_keys:
                require_memory(stored.size, stored.dtype.itemsize)
                arrays[key] = stored[...]
            else:
                arrays[key] = _copy_chunks(stored, indices)
    return arrays


def _copy_chunks(stored: DuckArray, chunk_indices: list[list[int]]) -> DuckArray:
    copy = allocate_zeros(stored.shape, stored.dtype)
    for index in chunk_indices:
        start = np.multiply(index, stored.chunks).tolist()
        box = BoundingBox.from_shape(stored.shape) & BoundingBox.from_corner(start, stored.chunks)
        copy[box.slices] = stored[box.slices]
    return copy


def _find_nonzero_chunks(array: ChunkedArray) -> list[BoundingBox]:
    """List array chunk that is not all 0 exactly once: a ZIP entry cannot be rewritten."""
    chunk_shape = get_tile_shape(array.shape)
    starts = set()
    # Blocks need not be aligned with chunks, so a chunk can occur in several.
    for block, values in iter_blocks(array):
        for part in block.iter_tiles(chunk_shape):
            if values[part.relative_to(block).slices].any():
                starts.add(tuple(np.subtract(part.start, np.mod(part.start, chunk_shape)).tolist()))
    return [
        BoundingBox.from_shape(array.shape) & BoundingBox.from_corner(start, chunk_shape)
        for start in sorted(starts)
    ]
