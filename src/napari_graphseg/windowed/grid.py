"""The sizes and positions of windows. They depend on no seed, so their results can be reused."""

import numpy as np

from napari_graphseg.core.bounding_box import BoundingBox

# For each number of dimensions: the side of an isotropic window at each level, in pixels, and the
# distance between adjacent windows as a fraction of it.
_WINDOW_SIDES = {2: (512, 1024, 2048), 3: (96, 128, 160)}
_STRIDE_FRACTION = {2: 1 / 2, 3: 1 / 3}
_MAX_STROKE_FRACTION = 1 / 3  # of a window's length
_LENGTH_SEARCH_FACTOR = 1.02


class WindowGrid:
    """Overlapping windows of several sizes, or *levels*, on an image of `shape`.

    Attributes
    ----------
    bounds : BoundingBox
        The whole image.
    spacing : (D,) ndarray
        The pixel size along each axis. Lengths are in its unit.
    lengths : list of float
        The side of the windows at each level, unless the image is shorter.
    """

    def __init__(self, shape: tuple[int, ...], spacing: tuple[float, ...]) -> None:
        self.bounds = BoundingBox.from_shape(shape)
        self.spacing = np.array(spacing)
        ndim = max(sum(length > 1 for length in shape), 2)
        self.lengths = [self._find_length(side**ndim) for side in _WINDOW_SIDES[ndim]]
        self._stride_fraction = _STRIDE_FRACTION[ndim]

    def select_level(self, points: np.ndarray) -> int | None:
        """Return the lowest level that has room around the (N, D) `points`, if there is one."""
        extent = (np.ptp(points, axis=0) * self.spacing).max()
        level = int(np.searchsorted(self.lengths, extent / _MAX_STROKE_FRACTION))
        return level if level < len(self.lengths) else None

    def get_strides(self, level: int) -> np.ndarray:
        """Return the distance between adjacent windows along each axis, in pixels."""
        strides = self._get_shape(self.lengths[level]) * self._stride_fraction
        return np.asarray(np.ceil(strides).astype(int))

    def get_window(self, points: np.ndarray, level: int) -> BoundingBox:
        """Return the window of `level` whose center is nearest to that of the (N, D) `points`."""
        strides = self.get_strides(level)
        center = (points.min(axis=0) + points.max(axis=0)) // 2
        return self.center_window((center // strides + 0.5) * strides, level)

    def center_window(self, center: np.ndarray, level: int) -> BoundingBox:
        """Return a window of `level` at `center`, or as near to it as fits in the image."""
        shape = self._get_shape(self.lengths[level])
        start = np.clip(center - shape / 2, 0, self.bounds.shape - shape).astype(int)
        return BoundingBox.from_corner(start.tolist(), shape.tolist())

    def get_interior(self, window: BoundingBox, margin: float) -> BoundingBox:
        """Return `window` without `margin` on each side that is not a side of the image."""
        widths = np.ceil(margin / self.spacing).astype(int)
        start = window.start + widths * np.greater(window.start, 0)
        stop = window.stop - widths * np.less(window.stop, self.bounds.stop)
        return BoundingBox(tuple(start.tolist()), tuple(stop.tolist()))

    def _get_shape(self, length: float) -> np.ndarray:
        return np.asarray(np.minimum(np.ceil(length / self.spacing), self.bounds.shape).astype(int))

    def _find_length(self, pixel_count: int) -> float:
        """Return the side of a window of `pixel_count`, which is longer in a thin image."""
        length = float(round(pixel_count ** (1 / max(np.sum(np.greater(self.bounds.shape, 1)), 1))))
        while self._get_shape(length).prod() < min(pixel_count, self.bounds.size):
            length *= _LENGTH_SEARCH_FACTOR
        return length
