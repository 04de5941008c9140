"""Group a label's strokes by the object that they are likely to mark."""

import numpy as np
from scipy import ndimage as ndi

from napari_graphseg.network.objects import MIN_STROKE_SIZE

_GROUP_RADIUS = 1.5  # in lengths of the group's longest stroke
_MAX_GROUP_COUNT = 64  # for one label; more strokes share coarser windows
_MAX_GRID_SIDE = {2: 512, 3: 64}


def group_strokes(points: np.ndarray, spacing: tuple[float, ...]) -> list[np.ndarray]:
    """Split one label's (N, D) seed pixels into groups of strokes that lie close together."""
    positions = points * np.array(spacing)
    stroke_index = _label_strokes(positions)
    order = np.argsort(stroke_index, kind="stable")
    starts = np.flatnonzero(np.diff(stroke_index[order], prepend=-1))
    lower = np.minimum.reduceat(positions[order], starts)
    upper = np.maximum.reduceat(positions[order], starts)
    min_size = float(MIN_STROKE_SIZE)
    while (group_index := _assign_groups(lower, upper, min_size)) is None:
        min_size *= 2
    point_groups = group_index[stroke_index]
    return [points[point_groups == group] for group in range(group_index.max() + 1)]


def _label_strokes(positions: np.ndarray) -> np.ndarray:
    """Number the connected strokes from 0, on a grid that is coarse if they are far apart."""
    offsets = positions - positions.min(axis=0)
    cell_size = max(offsets.max() / _MAX_GRID_SIDE[positions.shape[1]], 1)
    cells = (offsets / cell_size).astype(np.intp)
    grid = np.zeros(cells.max(axis=0) + 1, bool)
    grid[tuple(cells.T)] = True
    components, _ = ndi.label(grid, np.ones((3,) * grid.ndim))
    return np.asarray(components[tuple(cells.T)] - 1)


def _assign_groups(lower: np.ndarray, upper: np.ndarray, min_size: float) -> np.ndarray | None:
    """Let the longest ungrouped stroke take those near it. None if that makes too many groups."""
    sizes = np.maximum((upper - lower).max(axis=1), min_size)
    group_index = np.full(len(sizes), -1)
    for group in range(_MAX_GROUP_COUNT):
        longest = np.argmax(sizes * (group_index < 0))
        gaps = np.maximum(lower - upper[longest], lower[longest] - upper).max(axis=1)
        group_index[(group_index < 0) & (gaps <= _GROUP_RADIUS * sizes[longest])] = group
        if group_index.min() >= 0:
            return group_index
    return None
