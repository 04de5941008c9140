"""The watershed basins of a whole image, found in pieces and joined again.

A block follows each pixel downhill, to a minimum or into the next block. That pixel is the outlet
of the piece. Following outlets from piece to piece then gives the whole image's basins.
"""

import numpy as np

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.methods.adaptive.watershed import (
    find_lowest_neighbors,
    number_basins,
    resolve_minima,
)


def label_basin_pieces(
    height: np.ndarray,
    mask: np.ndarray | None,
    core: BoundingBox,
    padded: BoundingBox,
    cell_shape: tuple[int, ...],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut `core`, which starts at a cell's corner, into P pieces of basins.

    `height` and `mask` cover `padded`, which is one pixel wider. Returns each pixel's piece, flat,
    and the (D, P) image coordinates of each piece's outlet and of the corner of its first cell.
    """
    parents = find_lowest_neighbors(height, cell_shape, mask)
    inner = core.relative_to(padded).slices
    is_padding = np.ones(height.shape, bool)
    is_padding[inner] = False
    parents[is_padding] = np.flatnonzero(is_padding)
    sizes = resolve_minima(parents)
    minima = parents[inner]
    for axis in range(minima.ndim):  # these may continue in the next block, and exceed a cell
        sizes[minima.take([0, -1], axis)] = np.iinfo(sizes.dtype).max
    pieces = number_basins(minima.copy(), sizes, cell_shape)
    cell_maxima = pieces.reshape(minima.shape)
    for axis, side in enumerate(cell_shape):
        cell_starts = np.arange(0, cell_maxima.shape[axis], side)
        cell_maxima = np.maximum.reduceat(cell_maxima, cell_starts, axis)
    outlets = np.empty(int(cell_maxima.max()) + 1, np.uint32)
    outlets[pieces] = minima.ravel()
    running_maxima = np.maximum.accumulate(cell_maxima.ravel())
    first_cells = np.searchsorted(running_maxima, np.arange(len(outlets)))
    corners = np.array(np.unravel_index(first_cells, cell_maxima.shape)) * np.c_[list(cell_shape)]
    return (
        pieces,
        np.array(np.unravel_index(outlets, height.shape)) + get_origin(padded),
        corners + get_origin(core),
    )


def join_basin_pieces(
    parents: np.ndarray, corners: np.ndarray, sizes: np.ndarray, cell_size: int
) -> np.ndarray:
    """Number each piece's basin as `label_basins` would on the whole image.

    `parents` holds the piece in which each one's outlet lies, and `corners` the flat index of its
    first cell. Basins of more than `cell_size` pixels stay split along the cells.
    """
    while not np.array_equal(grandparents := parents[parents], parents):
        parents = grandparents
    is_large = np.bincount(parents, sizes)[parents] > cell_size
    order = np.argsort(corners, kind="stable")
    cells = np.unique(corners, return_inverse=True)[1] + 1
    keys = parents.astype(np.int64) * (cells.max() + 1) + cells * is_large
    _, first_pieces, basins = np.unique(keys[order], return_index=True, return_inverse=True)
    groups = np.empty(len(sizes), np.uint32)
    groups[order] = np.argsort(np.argsort(first_pieces))[basins]
    return groups


def get_origin(box: BoundingBox) -> np.ndarray:
    """Return the (D, 1) coordinates of a box's first pixel."""
    return np.array(box.start)[:, None]
