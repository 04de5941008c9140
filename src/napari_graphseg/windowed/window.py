"""One window in memory, in which the background label has the meaning that it has in the image."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.lru_cache import LruCache
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.core.result import Result
from napari_graphseg.windowed.appearance import BACKGROUND, WindowAppearance
from napari_graphseg.windowed.masks import compute_border_fraction, select_components

_CACHED_RESULT_COUNT = 2
_MIN_CORE_COVERAGE = 0.9  # with less of its core, a tube is solved again with seeds on the core
_MAX_BORDER_FRACTION = 0.2  # an object with more of a window's border may have taken the background


class WindowSession(Protocol):
    """The in-memory `Session` of a window."""

    def segment(
        self, seeds: np.ndarray, *, unpainted_background: bool, progress: ProgressCallback
    ) -> Result: ...


@dataclass(frozen=True, eq=False)
class WindowObject:
    """The pixels of a window that are connected to one stroke, and the `result` that has them."""

    mask: np.ndarray
    result: Result


class ImageWindow:
    """The `box` of an image, with its `appearance`, its `mask` and its own `session`."""

    def __init__(
        self,
        box: BoundingBox,
        appearance: WindowAppearance,
        mask: np.ndarray | None,
        session: WindowSession,
    ) -> None:
        self.box = box
        self.mask = mask
        self.appearance = appearance
        self._session = session
        self._results: LruCache[Result] = LruCache(_CACHED_RESULT_COUNT, lambda _: 1)

    def segment_object(
        self,
        seeds: np.ndarray,
        stroke: np.ndarray,
        progress: ProgressCallback,
        *,
        may_be_long: bool,
    ) -> WindowObject:
        """Segment the object under the (N, D) `stroke`, whose pixels have one label in `seeds`.

        `may_be_long` is whether the object is known to extend far from `stroke`.
        """
        background, core = self.appearance.find_guide_points(seeds, stroke, may_be_long)
        seeds = seeds.copy()
        seeds[*background.T] = BACKGROUND
        found = self._solve_on_background(seeds, stroke, progress)
        if np.count_nonzero(found.mask[*core.T]) >= _MIN_CORE_COVERAGE * len(core):
            return found
        seeds[*core.T] = seeds[*stroke[0]]
        return self._solve_on_background(seeds, stroke, progress)

    def _solve_on_background(
        self, seeds: np.ndarray, stroke: np.ndarray, progress: ProgressCallback
    ) -> WindowObject:
        """Solve so that `BACKGROUND` is the background.

        The method infers the background from all the strokes, and a window has only some of them.
        If it gives the background to the object, the window is solved again with an unpainted
        background, in which the background's strokes only exclude what they are on.
        """
        if (seeds == BACKGROUND).any():
            found = self._solve_object(seeds, stroke, False, progress)
            if compute_border_fraction(found.mask) < _MAX_BORDER_FRACTION:
                return found
        return self._solve_object(seeds, stroke, True, progress)

    def _solve_object(
        self, seeds: np.ndarray, stroke: np.ndarray, is_unpainted: bool, progress: ProgressCallback
    ) -> WindowObject:
        indices = np.flatnonzero(seeds)
        result = self._results.get_or_create(
            (indices.tobytes(), seeds.ravel()[indices].tobytes(), is_unpainted),
            lambda: self._session.segment(
                seeds, unpainted_background=is_unpainted, progress=progress
            ),
        )
        mask = np.asarray(result.labels) == seeds[*stroke[0]]
        return WindowObject(select_components(mask, stroke), result)
