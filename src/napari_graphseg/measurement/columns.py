"""Derives the columns of a table, and their titles, from the statistics of the objects."""

from collections.abc import Iterator, Sequence
from math import pi, prod
from typing import NamedTuple

import numpy as np

from napari_graphseg.measurement.convex_hull import count_hull_pixels
from napari_graphseg.measurement.frame_layout import FrameLayout
from napari_graphseg.measurement.statistics import ObjectStatistics

BORDER_COLUMN = "touches_border"
_UNIT_BALL_SIZES = {2: pi, 3: 4 * pi / 3}
_AXIS_NAMES = {2: ("major", "minor"), 3: ("major", "intermediate", "minor")}


class Column(NamedTuple):
    """A column's `name` in a data frame, its `header` in a file or on screen, and its `values`."""

    name: str
    header: str
    values: np.ndarray


def compute_columns(
    statistics: ObjectStatistics, layout: FrameLayout, channel_names: Sequence[str], *, shapes: bool
) -> list[Column]:
    """Return the columns of one frame. Programs rely on the order of those up to the means."""

    def create_column(name: str, values: np.ndarray, length_exponent: int = 0) -> Column:
        return Column(name, layout.format_header(name, length_exponent), values)

    ndim = layout.ndim
    counts = statistics.pixel_counts
    centroids = layout.map_to_centroids(compute_mean_indices(statistics, ndim))
    means, other_intensities = _compute_intensity_columns(statistics, channel_names)
    is_first = statistics.first_indices[:, -ndim:] == 0
    is_last = statistics.last_indices[:, -ndim:] == np.subtract(layout.shape, 1)
    shape_values = _iter_shape_values(statistics, layout) if shapes else ()
    return [
        create_column("label", statistics.ids.astype(np.int64)),
        Column("pixel_count", "pixels", counts),
        create_column(layout.size_name, counts * prod(layout.spacing), ndim),
        *(
            create_column(f"centroid_{axis}", values, 1)
            for axis, values in zip("zyx"[-ndim:], centroids.T, strict=True)
        ),
        *means,
        create_column(f"{layout.size_name}_fraction", counts / prod(layout.shape)),
        *(create_column(*item) for item in shape_values),
        create_column(BORDER_COLUMN, (is_first | is_last).any(axis=1)),
        *other_intensities,
    ]


def compute_mean_indices(statistics: ObjectStatistics, ndim: int) -> np.ndarray:
    """Return the (N, ndim) centroids, in pixel indices."""
    return np.asarray(statistics.coordinate_sums[:, -ndim:] / statistics.pixel_counts[:, None])


def _iter_shape_values(
    statistics: ObjectStatistics, layout: FrameLayout
) -> Iterator[tuple[str, np.ndarray, int]]:
    """Yield the name, the values and the exponent of the length unit of each shape column."""
    ndim = layout.ndim
    counts = statistics.pixel_counts
    boundaries = statistics.boundary_sizes
    sizes = counts * prod(layout.spacing)
    radii = (sizes / _UNIT_BALL_SIZES[ndim]) ** (1 / ndim)
    yield "perimeter" if ndim == 2 else "surface_area", boundaries, ndim - 1
    yield "equivalent_diameter", 2 * radii, 1

    centers = compute_mean_indices(statistics, ndim)
    covariances = statistics.product_sums[:, -ndim:, -ndim:] / counts[:, None, None]
    covariances -= centers[:, :, None] * centers[:, None, :]
    covariances *= np.outer(layout.spacing, layout.spacing)
    variances = np.linalg.eigvalsh(covariances)[:, ::-1].clip(min=0)
    # Along a semi-axis of length r, a solid ellipsoid has the variance r² / (ndim + 2).
    for name, values in zip(_AXIS_NAMES[ndim], variances.T, strict=True):
        yield f"{name}_axis_length", 2 * np.sqrt((ndim + 2) * values), 1

    # The boundary of an object of a few pixels is underestimated, so the ratio can exceed 1.
    ball_ratios = np.minimum(ndim * sizes / radii / boundaries, 1)
    yield ("circularity", ball_ratios**2, 0) if ndim == 2 else ("sphericity", ball_ratios, 0)
    starts = np.searchsorted(statistics.hull_ids, statistics.ids)
    offsets = np.append(starts, len(statistics.hull_ids))
    yield "solidity", counts / count_hull_pixels(statistics.hull_points, offsets), 0


def _compute_intensity_columns(
    statistics: ObjectStatistics, channel_names: Sequence[str]
) -> tuple[list[Column], list[Column]]:
    """Return the means, and the other statistics. They are NaN where no pixel is finite."""
    variances = statistics.squared_deviations / np.maximum(statistics.finite_counts, 1)
    arrays = {
        "mean": statistics.means,
        "min": statistics.minima,
        "max": statistics.maxima,
        "std": np.sqrt(variances),
        "sum": statistics.intensity_sums,
    }
    means: list[Column] = []
    others: list[Column] = []
    for index, channel_name in enumerate(channel_names):
        suffix = f"_{index}" if len(channel_names) > 1 else ""
        for name, array in arrays.items():
            values = np.where(statistics.finite_counts[:, index] > 0, array[:, index], np.nan)
            column = Column(f"{name}_intensity{suffix}", f"{name} {channel_name}", values)
            (means if name == "mean" else others).append(column)
    return means, others
