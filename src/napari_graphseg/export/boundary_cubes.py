"""List the cubes of 2 x 2 x 2 voxels that the surface of each label crosses, in one pass."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from napari_graphseg.core.chunked_arrays import ChunkedArray
from napari_graphseg.core.jit import jit_kernel
from napari_graphseg.core.memory import require_memory
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.export.cube_table import CORNER_COUNT
from napari_graphseg.io.array_layout import iter_slabs

_BYTES_PER_CUBE = 130  # its record, its vertices and its faces
_BYTES_PER_PLANE_PIXEL = 32
_MEMORY_CHECK_INTERVAL = 1 << 20  # cubes


class BoundaryCubes(NamedTuple):
    """The cubes of all labels, sorted by label and then by index.

    Attributes
    ----------
    label_ids : (K,) ndarray
        Ascending.
    starts : (K + 1,) ndarray of int
        The first cube of each label.
    indices : (N,) ndarray of int64
        The flat index of each cube's corner 0, in the volume padded by 1 on every side.
    cases : (N,) ndarray of uint8
        See `cube_table`.
    """

    label_ids: np.ndarray
    starts: np.ndarray
    indices: np.ndarray
    cases: np.ndarray


def find_boundary_cubes(labels: ChunkedArray, progress: ProgressCallback) -> BoundaryCubes:
    """Read a (Z, Y, X) volume once, and list the cubes of each nonzero id."""
    depth, height, width = labels.shape
    require_memory(height * width, _BYTES_PER_PLANE_PIXEL)
    lower, upper = np.zeros((2, height + 2, width + 2), np.uint64)
    records = []
    cube_count = 0
    checked_count = 0
    for plane_index, plane in enumerate(_iter_padded_planes(labels)):
        progress(plane_index / (depth + 1))
        lower, upper = upper, lower
        upper[1:-1, 1:-1] = plane
        ids, indices, cases = _find_cubes_between(lower.ravel(), upper.ravel(), width + 2)
        records.append((ids.astype(labels.dtype), indices + plane_index * upper.size, cases))
        cube_count += len(ids)
        if cube_count > checked_count + _MEMORY_CHECK_INTERVAL:
            require_memory(cube_count, _BYTES_PER_CUBE)
            checked_count = cube_count
    ids, indices, cases = map(np.concatenate, zip(*records, strict=True))
    order = np.argsort(ids, kind="stable")
    ids = ids[order]
    starts = np.flatnonzero(np.append(len(ids) > 0, ids[1:] != ids[:-1]))
    return BoundaryCubes(ids[starts], np.append(starts, len(ids)), indices[order], cases[order])


def _iter_padded_planes(labels: ChunkedArray) -> Iterator[np.ndarray | int]:
    """Yield each plane, and then the background that closes the last."""
    for slab in iter_slabs(labels, unsplit_ndim=2):
        yield from slab
    yield 0


@jit_kernel
def _find_cubes_between(
    lower: np.ndarray, upper: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the id, the flat index and the case of each cube between two flat, padded planes."""
    one = np.uint64(1)
    row = np.uint64(width)
    is_mixed = np.empty(len(lower) - width - 1, np.bool_)
    mixed_count = 0
    for i in range(np.uint64(len(is_mixed))):
        first = lower[i]
        bits = (first ^ lower[i + one]) | (first ^ lower[i + row]) | (first ^ lower[i + row + one])
        bits |= (first ^ upper[i]) | (first ^ upper[i + one])
        bits |= (first ^ upper[i + row]) | (first ^ upper[i + row + one])
        is_mixed[i] = bits != 0
        mixed_count += bits != 0
    ids = np.empty(CORNER_COUNT * mixed_count, np.uint64)
    indices = np.empty(len(ids), np.int64)
    cases = np.empty(len(ids), np.uint8)
    corners = np.empty(CORNER_COUNT, np.uint64)
    count = 0
    for index in range(len(is_mixed)):
        if not is_mixed[index]:
            continue
        pending = 0  # a bit for each corner whose label has no record yet
        for corner in range(CORNER_COUNT // 2):
            pixel = np.uint64(index + corner // 2 * width + corner % 2)
            corners[corner] = lower[pixel]
            corners[corner + 4] = upper[pixel]
            pending |= (1 if lower[pixel] != 0 else 0) << corner
            pending |= (1 if upper[pixel] != 0 else 0) << corner + 4
        while pending:
            label_id = np.uint64(0)
            for corner in range(CORNER_COUNT):
                label_id = max(label_id, corners[corner] * np.uint64(pending >> corner & 1))
            case = 0
            for corner in range(CORNER_COUNT):
                case |= (1 if corners[corner] == label_id else 0) << corner
            pending &= ~case
            ids[count] = label_id
            indices[count] = index
            cases[count] = case
            count += 1
    return ids[:count], indices[:count], cases[:count].copy()
