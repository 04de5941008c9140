"""Solve the part of an object that lies in one window, and cache it by all that determines it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from hashlib import sha256

import numpy as np
from scipy import ndimage as ndi

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.lru_cache import LruCache
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.core.sparse_array import SparseArray
from napari_graphseg.core.sparse_labels import SparseLabels
from napari_graphseg.windowed.grid import WindowGrid
from napari_graphseg.windowed.tips import ObjectOutline, Tip, select_tip_seeds
from napari_graphseg.windowed.window import ImageWindow, WindowObject

UNCERTAINTY_SCALE = 255
"""The stored uncertainty of a confidence of 0."""

_CACHED_WINDOW_PIXELS = 1 << 20  # about 0.15 GB of prepared windows
_CACHED_PART_BYTES = 1 << 28
_CACHED_CONTRAST_COUNT = 1 << 16
_MARGIN = 4  # pixels: the surroundings of an object, whose uncertainty is retained
# In thicknesses: how far a branch extends from a stroke, or from an earlier part, to be followed.
_MIN_STROKE_REACH = 2
_MIN_TIP_REACH = 1
_MAX_THICKNESS_FRACTION = 1 / 4  # of a window's length: a thicker object needs a larger window


@dataclass(frozen=True, eq=False)
class ObjectPart:
    """The `pixels` of an object in `window`, their `bounds` and `tips`, and their `uncertainty`.

    `is_thick_and_truncated` is whether the window truncates an object that is thick for its size.
    `has_boundary` is False if it and its surroundings are uniform, as inside a larger object.
    """

    window: BoundingBox
    bounds: BoundingBox
    pixels: SparseLabels
    uncertainty: SparseLabels
    tips: list[Tip]
    is_thick_and_truncated: bool = False
    has_boundary: bool = True

    @property
    def nbytes(self) -> int:
        """The memory of the arrays."""
        arrays = (self.pixels, self.uncertainty)
        return sum(array.indices.nbytes + array.labels.nbytes for array in arrays)


class PartSolver:
    """Solves parts on `grid`, with bounded caches. Seeds have the labels of `ImageWindow`."""

    def __init__(self, grid: WindowGrid, read_window: Callable[[BoundingBox], ImageWindow]) -> None:
        self._grid = grid
        self._read_window = read_window
        self._windows: LruCache[ImageWindow] = LruCache(
            _CACHED_WINDOW_PIXELS, lambda window: window.box.size
        )
        self._parts: LruCache[ObjectPart] = LruCache(_CACHED_PART_BYTES, lambda part: part.nbytes)
        self._contrasts: LruCache[float] = LruCache(_CACHED_CONTRAST_COUNT, lambda _: 1)

    def measure_contrast(self, box: BoundingBox, points: np.ndarray) -> float:
        """Return `WindowAppearance.measure_contrast` for the window `box`."""
        key = box, _compute_digest(points)
        return self._contrasts.get_or_create(
            key, lambda: self._get_window(box).appearance.measure_contrast(points)
        )

    def solve_stroke(
        self, seeds: SparseLabels, stroke: SparseLabels, level: int, progress: ProgressCallback
    ) -> ObjectPart:
        """Solve the window of `level` around `stroke`, which is a subset of `seeds`."""
        progress(0.0)
        box = self._grid.get_window(stroke.points, level)
        window_seeds = SparseLabels.from_array(seeds, box)
        key = box, _compute_digest(window_seeds.indices, window_seeds.labels, stroke.indices)
        solve = partial(self._solve_stroke, box, window_seeds, stroke, level, progress)
        return self._parts.get_or_create(key, solve)

    def solve_tip(
        self, seeds: SparseLabels, tip: Tip, labels: SparseArray, progress: ProgressCallback
    ) -> ObjectPart:
        """Solve the window around `tip`, starting from its object's pixels in `labels`."""
        progress(0.0)
        box = self._grid.center_window(np.array(tip.point), tip.level)
        seeds = SparseLabels.from_array(seeds, box)
        is_known = labels[box.slices] == tip.label
        key = tip, _compute_digest(seeds.indices, seeds.labels, np.packbits(is_known))
        solve = partial(self._solve_tip, box, seeds, tip, is_known, progress)
        return self._parts.get_or_create(key, solve)

    def _get_window(self, box: BoundingBox) -> ImageWindow:
        return self._windows.get_or_create(box, partial(self._read_window, box))

    def _solve_stroke(
        self,
        box: BoundingBox,
        seeds: SparseLabels,
        stroke: SparseLabels,
        level: int,
        progress: ProgressCallback,
    ) -> ObjectPart:
        window = self._get_window(box)
        points = stroke.points - box.start
        if window.mask is not None:
            points = points[window.mask[*points.T]]
        if not len(points):
            return self._create_empty_part(box, seeds)
        window_seeds = seeds[box.slices]
        is_painted = window_seeds == stroke.labels[0]
        found = window.segment_object(window_seeds, points, progress, may_be_long=level > 0)
        return self._create_part(box, found, stroke.labels[0], level, is_painted, _MIN_STROKE_REACH)

    def _solve_tip(
        self,
        box: BoundingBox,
        seeds: SparseLabels,
        tip: Tip,
        is_known: np.ndarray,
        progress: ProgressCallback,
    ) -> ObjectPart:
        points = select_tip_seeds(tip, is_known, box, self._grid)
        window_seeds = seeds[box.slices]
        points = points[np.isin(window_seeds[*points.T], (0, tip.label))]
        if not len(points):
            return self._create_empty_part(box, seeds)
        # With its own strokes, the method would predict the object at their scale and position.
        window_seeds[window_seeds == tip.label] = 0
        window_seeds[*points.T] = tip.label
        found = self._get_window(box).segment_object(
            window_seeds, points, progress, may_be_long=True
        )
        return self._create_part(box, found, tip.label, tip.level, is_known, _MIN_TIP_REACH)

    def _create_part(
        self,
        box: BoundingBox,
        found: WindowObject,
        label: int,
        level: int,
        is_known: np.ndarray,
        min_reach: float,
    ) -> ObjectPart:
        outline = ObjectOutline(found.mask, box, self._grid, level)
        surroundings = outline.box.expand(_MARGIN) & box
        crop = surroundings.relative_to(box).slices
        mask = found.mask[crop]
        confidence = np.asarray(found.result.confidence)[crop]
        uncertainty = np.rint(UNCERTAINTY_SCALE * (1 - confidence)).astype(np.uint8)
        uncertainty *= ndi.maximum_filter(mask, 2 * _MARGIN + 1)
        shape = self._grid.bounds.shape
        is_thick = outline.thickness > _MAX_THICKNESS_FRACTION * self._grid.lengths[level]
        is_uniform = self._get_window(box).appearance.is_uniform(crop)
        return ObjectPart(
            box,
            outline.box,
            SparseLabels.from_box(shape, surroundings, mask * np.int64(label)),
            SparseLabels.from_box(shape, surroundings, uncertainty),
            outline.find_tips(int(label), is_known, min_reach),
            is_thick_and_truncated=is_thick and outline.is_truncated,
            has_boundary=outline.is_truncated or not is_uniform,
        )

    def _create_empty_part(self, box: BoundingBox, seeds: SparseLabels) -> ObjectPart:
        empty = SparseLabels.create_empty(seeds.shape, seeds.dtype)
        return ObjectPart(box, box, empty, empty, [])


def _compute_digest(*arrays: np.ndarray) -> bytes:
    return sha256(b"".join(sha256(array.tobytes()).digest() for array in arrays)).digest()
