"""The colors of a window, from which seeds are added that lead the method along a long object.

The method predicts an object near its strokes, so by itself it may end a tube early.
"""

from functools import cached_property

import numpy as np
from scipy import ndimage as ndi

from napari_graphseg.graph.filters import apply_gaussian_filter
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.windowed.masks import (
    compute_border_fraction,
    compute_depths,
    select_components,
)

BACKGROUND = 1
"""The background's label in a window. The labels of objects are higher."""

_COLOR_SIGMA = 1.5  # pixels
_MAX_NOISE_RESIDUE = 0.08  # of the variance. Smoothing leaves 0.04 of white noise in 2D.
_LATTICE_POINT_COUNT = 400
# In units of the distance between the median colors of an object and of its window:
_MAX_OBJECT_SPREAD = 0.4  # the median deviation of the object's pixels
_MAX_BACKGROUND_DEVIATION = 0.35  # the deviation of a lattice point from the window's median
_MAX_TUBE_FRACTION = 0.1  # of a window's pixels
_MIN_TUBE_ELONGATION = 6  # its extent over its greatest thickness
_TUBE_CORE_DEPTH = 0.5  # of its radius at the stroke. The neck between two objects is narrower.
# Of a window's length. With longer seeds, the method may take the object for the background.
_MAX_CORE_REACH = 0.3


class WindowAppearance:
    """Compares pixels of `image` by their smoothed colors. Points are (N, D) indices."""

    def __init__(self, image: NormalizedImage, spacing: tuple[float, ...]) -> None:
        self._image = image
        self._spacing = np.array(spacing)

    def find_guide_points(
        self, seeds: np.ndarray, points: np.ndarray, may_be_long: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find further seeds for the object at `points`, if it is distinct and not compact.

        Returns
        -------
        background : (N, D) ndarray
            A lattice of unpainted points. It is empty unless pixels of the object's color form a
            tube or reach the window's border, or `may_be_long` is True.
        core : (M, D) ndarray
            The core of that tube. It is empty for any other shape.
        """
        object_color = self._get_median_color(points)
        direction = object_color - self._window_color
        contrast = np.linalg.norm(direction)
        spread = np.median(self._measure_distances(points, object_color))
        if spread >= _MAX_OBJECT_SPREAD * contrast:
            return points[:0], points[:0]
        threshold = direction @ (object_color + self._window_color) / 2
        is_similar = np.einsum("c,c...->...", direction, self._colors) > threshold
        component = select_components(is_similar & (seeds != BACKGROUND), points)
        label = seeds[*points[0]]
        is_contested = np.any(component & (seeds != 0) & (seeds != label))
        core = points[:0] if is_contested else self._find_tube_core(component, points)
        if not (may_be_long or len(core) or compute_border_fraction(component)):
            return points[:0], points[:0]
        deviations = self._measure_distances(self._lattice, self._window_color)
        lattice = self._lattice[deviations < _MAX_BACKGROUND_DEVIATION * contrast]
        return lattice[seeds[*lattice.T] == 0], core

    def measure_contrast(self, points: np.ndarray) -> float:
        """Return the fraction of the window that is nearer to its median color than `points` are.

        It is about a half for a stroke on the background, and near 1 for a distinct object.
        """
        deviation = np.median(self._measure_distances(points, self._window_color))
        deviations = self._measure_distances(self._lattice, self._window_color)
        return float(np.mean(deviations < deviation))

    def is_uniform(self, crop: tuple[slice, ...]) -> bool:
        """Return whether `crop` has only pixel noise, so that smoothing removes its variance."""
        values = self._image.values.reshape(self._colors.shape)
        axes = tuple(range(1, values.ndim))
        smoothed_variance = self._colors[:, *crop].var(axis=axes).sum()
        return bool(smoothed_variance <= _MAX_NOISE_RESIDUE * values[:, *crop].var(axis=axes).sum())

    @cached_property
    def _colors(self) -> np.ndarray:
        colors = apply_gaussian_filter(self._image.values, _COLOR_SIGMA, self._image.spacing)
        return colors.reshape(-1, *self._image.input_shape)

    @cached_property
    def _lattice(self) -> np.ndarray:
        count = round(_LATTICE_POINT_COUNT ** (1 / self._image.ndim))
        fractions = (np.arange(count) + 0.5) / count
        axes = [np.unique((fractions * length).astype(int)) for length in self._image.input_shape]
        return np.reshape(np.meshgrid(*axes, indexing="ij"), (len(axes), -1)).T

    @cached_property
    def _window_color(self) -> np.ndarray:
        return self._get_median_color(self._lattice)

    def _find_tube_core(self, component: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return the core of `component` near `points` if it is a tube, and otherwise no point."""
        if not 0 < component.mean() < _MAX_TUBE_FRACTION:
            return points[:0]
        (crop,) = ndi.find_objects(component.view(np.uint8))
        depths = np.zeros(component.shape, np.float32)
        depths[crop] = compute_depths(component[crop], self._spacing, component.shape)
        is_core = select_components(depths > _TUBE_CORE_DEPTH * depths[*points.T].max(), points)
        core = np.argwhere(is_core)
        extent = np.linalg.norm(np.ptp(core, axis=0) * self._spacing)
        is_tube = extent > _MIN_TUBE_ELONGATION * 2 * depths[is_core].max()
        distances = np.linalg.norm((core - points.mean(axis=0)) * self._spacing, axis=1)
        max_distance = _MAX_CORE_REACH * np.multiply(component.shape, self._spacing).max()
        return np.asarray(core[is_tube & (distances < max_distance)])

    def _get_median_color(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(np.median(self._colors[:, *points.T], axis=1))

    def _measure_distances(self, points: np.ndarray, color: np.ndarray) -> np.ndarray:
        return np.asarray(np.linalg.norm(self._colors[:, *points.T].T - color, axis=1))
