"""Grow objects from their strokes, one window at a time."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.core.sparse_array import SparseArray
from napari_graphseg.core.sparse_labels import SparseLabels
from napari_graphseg.windowed.appearance import BACKGROUND
from napari_graphseg.windowed.grid import WindowGrid
from napari_graphseg.windowed.parts import ObjectPart, PartSolver
from napari_graphseg.windowed.tips import Tip

# Beyond these limits the objects are not local, and the whole image is solved instead.
_MAX_OBJECT_PIXELS = 1 << 24  # of one label
_MAX_SOLVED_FRACTION = 0.5  # the pixels of all windows, over those of the image
_MIN_IMAGE_RATIO = 512  # its pixels over those of the largest window, for an object thicker than it
_MAX_OVERLAP = 0.03  # of the smaller of two objects: with more, they are solved together
_TIP_MARGIN_FRACTION = 1 / 8  # of a window's length: a tip this far inside it has been followed

LeveledStroke = tuple[SparseLabels, int]
"""A stroke, and the level of its first window."""


class ObjectGrowth:
    """One run: the parts that have been found, and the tips that remain to be followed."""

    def __init__(
        self, grid: WindowGrid, solver: PartSolver, seeds: SparseLabels, progress: ProgressCallback
    ) -> None:
        self._grid = grid
        self._solver = solver
        self._seeds = seeds
        self._progress = progress
        self._fraction = 0.0
        self._has_background = bool((seeds.labels == BACKGROUND).any())
        self._labels = SparseArray(seeds.shape, np.min_scalar_type(seeds.labels.max()))
        self._tips: deque[Tip] = deque()
        self._windows: set[BoundingBox] = set()
        self._solved_pixel_count = 0
        self._max_solved_pixel_count = _MAX_SOLVED_FRACTION * grid.bounds.size

    def run(self, strokes: list[LeveledStroke]) -> list[ObjectPart] | None:
        """Return the parts of all objects, or None as soon as they exceed a limit."""
        first_windows = {self._grid.get_window(pixels.points, level) for pixels, level in strokes}
        if sum(window.size for window in first_windows) > self._max_solved_pixel_count:
            return None
        # Alone, an object does not depend on the others' strokes, so a new one leaves it cached.
        separate_parts = []
        for stroke in strokes:
            part = self._solve_stroke(stroke, set())
            separate_parts.append(part)
            is_image_small = self._grid.bounds.size < _MIN_IMAGE_RATIO * part.window.size
            if self._needs_larger_window(part) and is_image_small:
                return None
            if not self._record_window(part, len(strokes) - len(separate_parts)):
                return None
        parts = []
        pixel_counts: dict[int, int] = {}
        for part in self._iter_final_parts(strokes, separate_parts):
            parts.append(part)
            new_pixels = part.pixels.select(part.pixels.sample_array(self._labels) == 0)
            if len(new_pixels):
                new_pixels.write_to(self._labels)
                self._tips.extend(part.tips)
                label = int(new_pixels.labels[0])
                pixel_counts[label] = pixel_counts.get(label, 0) + len(new_pixels)
                if pixel_counts[label] > _MAX_OBJECT_PIXELS:
                    return None
            if not self._record_window(part, len(self._tips)):
                return None
        return parts

    def _solve_stroke(self, stroke: LeveledStroke, rival_labels: set[int]) -> ObjectPart:
        """Solve ever larger windows around `stroke`, until one suffices."""
        pixels, first_level = stroke
        labels = [BACKGROUND, pixels.labels[0], *rival_labels]
        seeds = self._seeds.select(np.isin(self._seeds.labels, labels))
        for level in range(first_level, len(self._grid.lengths)):
            part = self._solver.solve_stroke(seeds, pixels, level, self._report_progress)
            if not self._needs_larger_window(part):
                break
        return part

    def _needs_larger_window(self, part: ObjectPart) -> bool:
        """On a painted background, an object extends until it has a boundary."""
        return part.is_thick_and_truncated or (self._has_background and not part.has_boundary)

    def _record_window(self, part: ObjectPart, remaining_count: int) -> bool:
        """Update the progress, and return whether the windows still cover little of the image."""
        if part.window not in self._windows:
            self._windows.add(part.window)
            self._solved_pixel_count += part.window.size
        fraction = len(self._windows) / (len(self._windows) + remaining_count + 1)
        self._fraction = max(self._fraction, fraction)
        return self._solved_pixel_count <= self._max_solved_pixel_count

    def _iter_final_parts(
        self, strokes: list[LeveledStroke], separate_parts: list[ObjectPart]
    ) -> Iterator[ObjectPart]:
        rivals = _find_rival_labels(strokes, separate_parts)
        for stroke, part, rival_labels in zip(strokes, separate_parts, rivals, strict=True):
            yield self._solve_stroke(stroke, rival_labels) if rival_labels else part
        while self._tips:
            tip = self._tips.popleft()
            part = self._solver.solve_tip(self._seeds, tip, self._labels, self._report_progress)
            margin = _TIP_MARGIN_FRACTION * self._grid.lengths[tip.level]
            self._discard_tips(part.pixels, self._grid.get_interior(part.window, margin))
            yield part

    def _discard_tips(self, pixels: SparseLabels, interior: BoundingBox) -> None:
        """Discard the tips in `interior` that are among `pixels`: those were followed with them."""
        if not self._tips:
            return
        points = np.array([tip.point for tip in self._tips])
        labels = pixels.get_labels_at(
            np.asarray(np.ravel_multi_index(tuple(points.T), pixels.shape))
        )
        labels *= interior.contains(points)
        entries = zip(self._tips, labels.tolist(), strict=True)
        self._tips = deque(tip for tip, label in entries if tip.label != label)

    def _report_progress(self, _: float) -> None:
        self._progress(self._fraction)


def _find_rival_labels(strokes: list[LeveledStroke], parts: list[ObjectPart]) -> list[set[int]]:
    """Return, for each stroke, the other labels whose parts compete with its own for pixels."""
    labels = np.array([stroke.labels[0] for stroke, _ in strokes])
    starts = np.array([part.bounds.start for part in parts])
    stops = np.array([part.bounds.stop for part in parts])
    rivals: list[set[int]] = [set() for _ in parts]
    for index, part in enumerate(parts):
        is_near = ((starts < stops[index]) & (stops > starts[index])).all(axis=1)
        for other in np.flatnonzero(is_near & (labels != labels[index])):
            other_pixels = parts[other].pixels
            max_overlap = _MAX_OVERLAP * min(len(part.pixels), len(other_pixels))
            overlap = np.count_nonzero(part.pixels.contains(other_pixels.indices))
            if overlap > max_overlap or part.pixels.contains(strokes[other][0].indices).any():
                rivals[index].add(int(labels[other]))
    return rivals
