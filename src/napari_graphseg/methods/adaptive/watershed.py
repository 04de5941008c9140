"""The steepest-descent watershed, which gives the smallest superpixels."""

from math import prod

import numpy as np

from napari_graphseg.core.parallel import parallel_map, split_slabs


def label_basins(
    height: np.ndarray, cell_shape: tuple[int, ...], mask: np.ndarray | None
) -> np.ndarray:
    """Number the basins of `height` from 0, as flat uint32.

    A basin larger than a cell is split along a grid of such cells. None crosses the mask's edge,
    and cells that are one slice thick keep each basin within its slice.
    """
    parents = find_lowest_neighbors(height, cell_shape, mask)
    return number_basins(parents, resolve_minima(parents), cell_shape)


def find_lowest_neighbors(
    height: np.ndarray, cell_shape: tuple[int, ...], mask: np.ndarray | None
) -> np.ndarray:
    """Give each pixel the flat index of its lowest neighbor, or its own. Ties go to the lower."""
    is_open = np.greater(cell_shape, 1) | (max(cell_shape) == 1)
    steps = np.eye(height.ndim, dtype=int)[is_open]
    offsets = np.vstack([-steps, np.zeros(height.ndim, int), steps[::-1]])
    strides = offsets @ [prod(height.shape[axis + 1 :]) for axis in range(height.ndim)]
    padded_height = np.pad(height, 1, constant_values=np.inf)
    padded_mask = None if mask is None else np.pad(mask, 1)
    parents = np.arange(height.size, dtype=np.uint32).reshape(height.shape)

    def descend_slab(slab: slice) -> None:
        lowest = np.full_like(height[slab], np.inf)
        choices = np.zeros(lowest.shape, np.uint8)
        for choice, offset in enumerate(offsets, 1):
            window = tuple(map(slice, offset + 1, offset + 1 + height.shape))
            values = padded_height[window][slab]
            if mask is not None and padded_mask is not None:
                values = np.where(padded_mask[window][slab] == mask[slab], values, np.inf)
            np.maximum(choices, (values < lowest) * np.uint8(choice), out=choices)
            np.minimum(lowest, values, out=lowest)
        parents[slab] += np.append(0, strides).astype(np.uint32).take(choices)  # modulo 2³²

    parallel_map(descend_slab, split_slabs(height.shape))
    return parents


def resolve_minima(parents: np.ndarray) -> np.ndarray:
    """Point `parents` at the minima, in place. Returns, flat, each basin's size at its minimum."""
    parents = parents.reshape(-1)

    def skip_parents(slab: slice) -> bool:
        grandparents = parents.take(parents[slab])
        is_changed = not np.array_equal(grandparents, parents[slab])
        parents[slab] = grandparents
        return is_changed

    slabs = split_slabs(parents.shape)
    while slabs:
        slabs = list(filter(skip_parents, slabs))
    sizes = np.zeros(parents.size, np.uint32)
    np.add.at(sizes, parents, np.uint32(1))
    return sizes


def number_basins(minima: np.ndarray, sizes: np.ndarray, cell_shape: tuple[int, ...]) -> np.ndarray:
    """Number the basins in place, cell by cell, and split those larger than a cell."""
    numbers = np.zeros_like(sizes)  # at each minimum, its basin's number plus 1
    count = 0
    for slab in split_slabs(minima.shape, cell_shape[0]):
        pixels = minima[slab].reshape(-1)
        size = len(pixels)
        cells = _number_cells(minima[slab].shape, cell_shape)
        is_run_start = (pixels[1:] != pixels[:-1]) | (cells[1:] != cells[:-1])
        starts = np.flatnonzero(np.append(True, is_run_start))
        run_minima = pixels[starts].astype(np.int64)
        run_cells = cells[starts].astype(np.int64)
        is_split = sizes[run_minima] > prod(cell_shape)
        keys = run_minima * (size + 1) + (run_cells + 1) * is_split
        keys, piece_of_run = np.unique(keys, return_inverse=True)
        piece_minima, piece_cells = np.divmod(keys, size + 1)
        first_pixels = np.full(len(keys), size * size)
        np.minimum.at(first_pixels, piece_of_run, run_cells * size + starts)
        piece_numbers = numbers[piece_minima] * (piece_cells == 0)
        new_pieces = np.flatnonzero(piece_numbers == 0)
        new_pieces = new_pieces[np.argsort(first_pixels[new_pieces])]
        piece_numbers[new_pieces] = count + 1 + np.arange(len(new_pieces))
        count += len(new_pieces)
        numbers[piece_minima] = piece_numbers
        pixels[:] = (piece_numbers - 1)[piece_of_run].repeat(np.diff(starts, append=size))
    return minima.reshape(-1)


def _number_cells(shape: tuple[int, ...], cell_shape: tuple[int, ...]) -> np.ndarray:
    """Give each pixel the index of its cell in C order, flat."""
    cells = np.zeros((), np.uint32)
    for length, side in zip(shape, cell_shape, strict=True):
        cells = cells[..., None] * -(-length // side) + np.arange(length, dtype=np.uint32) // side
    return cells.reshape(-1)
