"""Shows a table's values, filters and selection in the colormap of a Labels layer."""

import numpy as np
from napari.layers import Labels
from napari.utils.colormaps import AVAILABLE_COLORMAPS, CyclicLabelColormap, DirectLabelColormap

from napari_graphseg.plugin.layers.layer_grid import get_layer_data

SELECTION_COLOR = (1.0, 1.0, 1.0, 1.0)
_MISSING_COLOR = (0.5, 0.5, 0.5, 1.0)
_VALUE_COLORMAP = "viridis"
_MAX_PERIOD = 2**16 - 3  # napari indexes the colors with 16 bits
_PERIOD_ATTEMPT_COUNT = 32
_COLOR_PERCENTILES = (1, 99)


def compute_color_limits(values: np.ndarray) -> tuple[float, float]:
    """Return the values at the ends of the color scale. A few outliers do not compress it."""
    finite = values[np.isfinite(values)]
    if not len(finite):
        return 0.0, 1.0
    low, high = np.percentile(finite, _COLOR_PERCENTILES)
    return (low, high) if low < high else (finite.min(), finite.max())


def map_to_colors(values: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    """Return the (N, 4) RGBA color of each value. NaN is gray."""
    fractions = (values - limits[0]) / (limits[1] - limits[0] or 1)
    colors = AVAILABLE_COLORMAPS[_VALUE_COLORMAP].map(np.nan_to_num(fractions).clip(0, 1))
    return np.where(np.isfinite(values)[:, None], colors, _MISSING_COLOR)


class ColormapOverride:
    """Replaces the colors of some labels of `layer`, until `restore_colors` is called."""

    def __init__(self, layer: Labels) -> None:
        self.layer = layer
        self._original = layer.colormap
        self._override: CyclicLabelColormap | DirectLabelColormap | None = None

    def get_original_colors(self, ids: np.ndarray) -> np.ndarray:
        """Return the (N, 4) colors that `ids` have without the override."""
        if self.layer.colormap is not self._override:  # The user or a preview has replaced it.
            self._original = self.layer.colormap
        return np.array(self._original.map(ids))

    def set_colors(self, ids: np.ndarray, colors: np.ndarray) -> None:
        """Give the labels `ids` the (N, 4) RGBA `colors`."""
        max_id = np.iinfo(get_layer_data(self.layer).dtype).max
        period = _find_period(ids, min(max_id, _MAX_PERIOD))
        all_colors = self.get_original_colors(np.arange((period or 0) + 1, dtype=np.uint16))
        if period is None:
            color_by_id = {None: (0, 0, 0, 0), **dict(zip(ids.tolist(), colors, strict=True))}
            self.layer.colormap = DirectLabelColormap(color_dict=color_by_id)
        else:
            # A cyclic colormap with a color for every id is far faster than a direct one.
            all_colors[(ids - 1) % period + 1] = colors
            self.layer.colormap = CyclicLabelColormap(colors=all_colors)
        self._override = self.layer.colormap

    def restore_colors(self) -> None:
        """Restore the original colormap, unless another one has replaced the override."""
        if self.layer.colormap is self._override:
            self.layer.colormap = self._original
        self._override = None


def _find_period(ids: np.ndarray, max_period: int) -> int | None:
    """Return a number of cyclic colors that gives each of the distinct `ids` its own, if any."""
    for period in range(max_period, max_period - _PERIOD_ATTEMPT_COUNT, -1):
        if np.bincount(ids % period).max(initial=0) <= 1:
            return period
    return None
