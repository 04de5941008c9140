"""Measures each object on each frame of an image, block by block."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import DuckArray
from napari_graphseg.core.frames import iter_frames
from napari_graphseg.core.progress import ProgressCallback, ignore_progress
from napari_graphseg.core.sparse_array import find_sparse_array
from napari_graphseg.io.array_layout import as_array
from napari_graphseg.measurement.columns import compute_columns, compute_mean_indices
from napari_graphseg.measurement.crofton import CroftonStencil
from napari_graphseg.measurement.frame_layout import FrameLayout
from napari_graphseg.measurement.label_blocks import iter_label_blocks
from napari_graphseg.measurement.statistics import ObjectStatistics, merge_statistics
from napari_graphseg.measurement.table import MeasurementTable
from napari_graphseg.measurement.tracks import add_track_columns
from napari_graphseg.workspace.source import Source


def measure_labels(
    labels: DuckArray,
    source: Source,
    progress: ProgressCallback = ignore_progress,
    background: int = 0,
    *,
    names: Mapping[int, str] | None = None,
    classes: Mapping[int, str | int] | None = None,
    parents: Mapping[int, int] | None = None,
    shapes: bool = True,
    intensities: bool = True,
) -> MeasurementTable:
    """Measure every label except 0 and `background`. Only image blocks that contain one are read.

    Centroids are world coordinates if `source` has a geometry, and are otherwise relative to the
    center of the first pixel. Intensities exclude non-finite pixels.

    Parameters
    ----------
    labels : array_like of int
        On the label grid of `source`, optionally without its channel axes.
    source : Source
        All its arrays are measured, whether or not they are segmented.
    progress : callable
    background : int
    names, classes : mapping, optional
        The text of the columns ``name`` and ``class``, by label id.
    parents : mapping, optional
        If given, each id is a track, and the columns of `add_track_columns` are appended.
    shapes, intensities : bool
        Whether to compute the columns that describe shape, and those that read `source`.

    Examples
    --------
    >>> source = Source(arrays=(np.eye(2),), names=("a",), roles="SS", spacing=(1, 1))
    >>> table = measure_labels(np.array([[3, 3], [0, 0]]), source)
    >>> table.list_headers()[1:7]
    ['label', 'pixels', 'area (px²)', 'centroid y (px)', 'centroid x (px)', 'mean a']
    >>> table.rows[["area", "mean_intensity"]].to_numpy().tolist()
    [[2.0, 0.5]]
    """
    source = replace(source, segmented_count=None)
    layout = FrameLayout.from_source(source)
    labels = reshape_to_grid(labels, source)
    channel_names = source.channel_names if intensities else []
    stencil = CroftonStencil.from_spacing(layout.spacing) if shapes and layout.ndim > 1 else None
    frame_values = []
    frame_positions = []
    for frame, frame_progress in iter_frames(layout.list_frames(), progress):
        statistics = _measure_frame(
            labels, layout, frame, background, len(channel_names), stencil, frame_progress
        )
        columns = compute_columns(statistics, layout, channel_names, shapes=stencil is not None)
        positions = np.tile(frame.start, (len(statistics.ids), 1))
        positions[:, layout.spatial_axes] = compute_mean_indices(statistics, layout.ndim).round()
        frame_positions.append(positions)
        frame_values.append([column.values for column in columns])

    positions = np.concatenate(frame_positions)
    rows = pd.DataFrame(
        {
            "image": source.names[0],
            **{name: positions[:, axis] for name, axis in layout.frame_columns.items()},
            **{
                column.name: np.concatenate(values)
                for column, values in zip(columns, zip(*frame_values, strict=True), strict=True)
            },
        }
    )
    headers = {column.name: column.header for column in columns}
    table = MeasurementTable(rows, headers, layout.unit, positions)
    for name, texts in (("name", names), ("class", classes)):
        if texts:
            table = table.with_column(name, [str(texts.get(label, "")) for label in rows["label"]])
    return table if parents is None else add_track_columns(table, layout, parents)


def reshape_to_grid(labels: DuckArray, source: Source) -> DuckArray:
    """Give `labels` the axes of length 1 that the label grid of `source` has."""
    if (sparse := find_sparse_array(labels)) is not None:
        return sparse.reshape(source.shape)
    if tuple(labels.shape) == source.shape:
        return labels
    return as_array(labels).reshape(source.shape)


def _measure_frame(
    labels: DuckArray,
    layout: FrameLayout,
    frame: BoundingBox,
    background: int,
    channel_count: int,
    stencil: CroftonStencil | None,
    progress: ProgressCallback,
) -> ObjectStatistics:
    parts = []
    margins = 0 if stencil is None else stencil.margins[-layout.ndim :]
    axes = layout.spatial_axes
    for block in iter_label_blocks(labels, frame, axes, background, progress, margins):
        pixels = layout.source.read_box(block.box) if channel_count else ()
        channels = np.asarray(pixels).reshape(*block.labels.shape, channel_count)
        parts.append(ObjectStatistics.from_block(block, channels, stencil))
    return merge_statistics(parts or [ObjectStatistics.create_empty(channel_count)])
