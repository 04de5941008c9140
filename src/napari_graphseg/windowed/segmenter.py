"""Label the painted objects of a large image, at a cost that depends only on those objects.

Each stroke is solved in a window around it. A thick object that the window truncates is solved
again in a larger one. Any other object is followed from its tips, one window at a time.
"""

from collections.abc import Callable
from functools import partial
from math import prod

import numpy as np

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import ChunkedArray, iter_blocks
from napari_graphseg.core.memory import MAX_BLOCKWISE_PIXELS
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.core.sparse_array import find_sparse_array
from napari_graphseg.core.sparse_labels import SparseLabels
from napari_graphseg.graph.seeds import validate_label_ids
from napari_graphseg.methods.adaptive.painted_objects import SeedPoints
from napari_graphseg.methods.examples.strokes import group_indices, split_strokes
from napari_graphseg.windowed.appearance import BACKGROUND
from napari_graphseg.windowed.grid import WindowGrid
from napari_graphseg.windowed.growth import LeveledStroke, ObjectGrowth
from napari_graphseg.windowed.parts import ObjectPart, PartSolver
from napari_graphseg.windowed.results import WindowedLabels
from napari_graphseg.windowed.window import ImageWindow

# Beyond these limits the objects are not local, and the whole image is solved instead.
_MAX_SEED_COUNT = 1 << 22
_MAX_STROKE_FRACTION = 1 / 8  # the length of a stroke that fits no window, over that of the image
_MAX_BACKGROUND_CONTRAST = 0.8  # see `WindowAppearance.measure_contrast`


class WindowedSegmenter:
    """Segments the image of `grid`, of which `read_window` reads one box at a time."""

    def __init__(self, grid: WindowGrid, read_window: Callable[[BoundingBox], ImageWindow]) -> None:
        self._grid = grid
        self._solver = PartSolver(grid, read_window)

    def segment(
        self, seed_array: ChunkedArray, background: int | None, progress: ProgressCallback
    ) -> WindowedLabels | None:
        """Return the objects, or None if they cover too much of the image to gain from windows.

        `background` is the id of the background, 0 if it is unpainted, or None to infer it.

        Raises
        ------
        InvalidInputError
            If a seed is invalid, or there is none inside the mask.
        """
        seeds = _read_seeds(seed_array)
        if seeds is None:
            return None
        ids = validate_label_ids(np.unique(seeds.labels), min_label_count=1)[1:]
        if len(ids) == 1 or (background is not None and background not in ids):
            background = 0
        elif background is None:
            background = self._infer_background(seeds, ids)
        # The label of an object does not depend on the other ids, so neither do the cache keys.
        labels = seeds.labels.astype(np.int64)
        labels = np.where(labels == background, BACKGROUND, labels + BACKGROUND)
        window_seeds = SparseLabels(seeds.shape, seeds.indices, labels)
        strokes = self._list_strokes(window_seeds.select(labels != BACKGROUND))
        if strokes is None:
            return None
        parts = ObjectGrowth(self._grid, self._solver, window_seeds, progress).run(strokes)
        if parts is None:
            return None
        pixels = SparseLabels.concatenate([part.pixels for part in parts])
        if not (len(pixels) or background):
            validate_label_ids(ids[:0], has_masked_seeds=True, min_label_count=1)
        painted_labels = window_seeds.get_labels_at(pixels.indices)
        object_ids = np.where(painted_labels, painted_labels, pixels.labels) - BACKGROUND
        objects = SparseLabels(seeds.shape, pixels.indices, object_ids.astype(seeds.dtype))
        return WindowedLabels(
            objects.select(object_ids != 0),
            int(background),
            len({part.window for part in parts}),
            partial(_merge_uncertainty, parts, seeds),
        )

    def _infer_background(self, seeds: SparseLabels, ids: np.ndarray) -> int:
        """Return the lowest id whose strokes resemble their surroundings, or else the nearest."""
        contrasts = []
        for label_id in ids.tolist():
            stroke = seeds.select(seeds.labels == label_id)
            box = self._grid.get_window(stroke.points[[len(stroke) // 2]], level=0)
            points = SparseLabels.from_array(stroke, box).points - box.start
            contrasts.append(self._solver.measure_contrast(box, points))
            if contrasts[-1] < _MAX_BACKGROUND_CONTRAST:
                break
        return int(ids[np.argmin(contrasts)])

    def _list_strokes(self, seeds: SparseLabels) -> list[LeveledStroke] | None:
        """Return each stroke with the level of its window, or None if one is not local."""
        grid = self._grid
        ids, labels = np.unique(seeds.labels, return_inverse=True)
        strokes = []
        for stroke in split_strokes(SeedPoints(seeds.points, labels, ids, False)):
            pieces = [stroke.points]
            level = grid.select_level(stroke.points)
            if level is None:
                extent = (np.ptp(stroke.points, axis=0) * grid.spacing).max()
                if extent > _MAX_STROKE_FRACTION * max(grid.spacing * grid.bounds.shape):
                    return None
                level = 0
                _, cells = np.unique(pieces[0] // grid.get_strides(0), axis=0, return_inverse=True)
                pieces = [stroke.points[indices] for indices in group_indices(cells)]
            for points in pieces:
                piece_labels = np.full(len(points), stroke.label_id)
                strokes.append((SparseLabels.from_points(seeds.shape, points, piece_labels), level))
        return strokes


def _read_seeds(array: ChunkedArray) -> SparseLabels | None:
    """Return the nonzero pixels of `array`, or None if there are too many to scan or hold."""
    if isinstance(array, SparseLabels):
        return array if len(array) <= _MAX_SEED_COUNT else None
    if prod(array.shape) > MAX_BLOCKWISE_PIXELS and find_sparse_array(array) is None:
        return None
    parts = [SparseLabels.create_empty(array.shape, array.dtype)]
    seed_count = 0
    for box, values in iter_blocks(array):
        seed_count += int(np.count_nonzero(values))
        if seed_count > _MAX_SEED_COUNT:
            return None
        parts.append(SparseLabels.from_box(array.shape, box, values))
    return SparseLabels.concatenate(parts)


def _merge_uncertainty(parts: list[ObjectPart], seeds: SparseLabels) -> SparseLabels:
    uncertainty = SparseLabels.concatenate([part.uncertainty for part in parts])
    return uncertainty.select(~seeds.contains(uncertainty.indices))
