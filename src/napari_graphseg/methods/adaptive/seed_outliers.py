"""Find where a stroke has slipped over a boundary. Those pixels keep their label, and no more."""

import numpy as np

from napari_graphseg.methods.adaptive.region_graph import RegionGraph

_MAX_PIXEL_COUNT = 20
_MAX_STROKE_FRACTION = 0.25
_DEVIATION_RATIO = 2.5  # over the stroke's mean deviation
_MIN_DEVIATION = 0.05  # of the image's standard deviation


def remove_outlier_seeds(graph: RegionGraph, pixel_counts: np.ndarray) -> np.ndarray:
    """Return (2, R) painted `pixel_counts` without those of outlier regions."""
    sides = np.asarray((1 + pixel_counts.argmax(axis=0)) * pixel_counts.any(axis=0), np.int32)
    outliers = _find_outlier_regions(graph, sides, pixel_counts.max(axis=0))
    pixel_counts = pixel_counts.copy()
    pixel_counts[:, outliers[pixel_counts[:, outliers].min(axis=0) == 0]] = 0
    return pixel_counts


def _find_outlier_regions(
    graph: RegionGraph, region_labels: np.ndarray, pixel_counts: np.ndarray
) -> np.ndarray:
    """List the regions in which a few pixels of a stroke differ in color from all the rest.

    A short tail that those cut off, as beyond a membrane, is listed too.
    `region_labels` has each region's painted label or 0, and `pixel_counts` its painted pixels.
    """
    painted = np.flatnonzero(region_labels)
    weights = pixel_counts[painted]
    strokes = graph.find_components(region_labels)[painted]

    def sum_by_stroke(values: np.ndarray | int) -> np.ndarray:
        return np.bincount(strokes, weights * values)[strokes]

    stroke_sizes = sum_by_stroke(1)
    offsets = [row - sum_by_stroke(row) / stroke_sizes for row in graph.colors[:, painted]]
    deviations = np.linalg.norm(offsets, axis=0)
    threshold = _DEVIATION_RATIO * sum_by_stroke(deviations) / stroke_sizes
    threshold += _MIN_DEVIATION * np.sqrt(graph.colors.var(axis=1).sum())
    is_outlier = deviations > threshold
    max_count = np.minimum(_MAX_PIXEL_COUNT, _MAX_STROKE_FRACTION * stroke_sizes)
    is_outlier &= sum_by_stroke(is_outlier) <= max_count
    remaining_labels = region_labels.copy()
    remaining_labels[painted[is_outlier]] = 0
    pieces = graph.find_components(remaining_labels)[painted]
    is_tail = np.bincount(pieces, weights)[pieces] <= max_count
    return np.asarray(painted[is_outlier | is_tail & (sum_by_stroke(is_tail) <= 2 * max_count)])
