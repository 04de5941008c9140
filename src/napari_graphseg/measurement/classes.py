"""The object count and the area or volume fraction of each class."""

from dataclasses import replace

import numpy as np

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import DuckArray
from napari_graphseg.core.frames import iter_frames
from napari_graphseg.core.progress import ProgressCallback, ignore_progress
from napari_graphseg.measurement.frame_layout import FrameLayout
from napari_graphseg.measurement.label_blocks import iter_label_blocks, select_volume_axes
from napari_graphseg.measurement.objects import reshape_to_grid
from napari_graphseg.measurement.table import MeasurementTable
from napari_graphseg.workspace.source import Source

_SIZE_COLUMNS = ["pixel_count", "length", "area", "volume"]
_FRACTION_COLUMNS = ["length_fraction", "area_fraction", "volume_fraction"]


def summarize_classes(
    table: MeasurementTable, object_counts: np.ndarray | None = None
) -> MeasurementTable:
    """Sum the rows of `table` for each image, frame and class.

    Parameters
    ----------
    table : MeasurementTable
        Without a ``class`` column, each label is a class.
    object_counts : (N,) ndarray of int, optional
        The number of objects in each row, as `count_components` returns it. The default is 1.
    """
    rows = table.rows.assign(object_count=1 if object_counts is None else object_counts)
    frame_keys = ["image", *(name for name in rows if name.startswith("frame"))]
    class_keys = ["class"] if "class" in rows else [key for key in ("label", "name") if key in rows]
    summed = [name for name in ["object_count", *_SIZE_COLUMNS, *_FRACTION_COLUMNS] if name in rows]
    sums = rows.groupby(frame_keys + class_keys, as_index=False, dropna=False)[summed].sum()
    labeled_counts = sums.groupby(frame_keys, dropna=False)["pixel_count"].transform("sum")
    sums["labeled_fraction"] = sums["pixel_count"] / labeled_counts
    return replace(table, rows=sums, positions=None)


def count_components(
    labels: DuckArray,
    source: Source,
    progress: ProgressCallback = ignore_progress,
    background: int = 0,
) -> np.ndarray:
    """Count the connected regions of each row of `measure_labels`. Diagonal neighbors connect."""
    layout = FrameLayout.from_source(source)
    labels = reshape_to_grid(labels, source)
    counts = [
        _count_frame_components(labels, layout, frame, background, frame_progress)
        for frame, frame_progress in iter_frames(layout.list_frames(), progress)
    ]
    return np.concatenate(counts)


def _count_frame_components(
    labels: DuckArray,
    layout: FrameLayout,
    frame: BoundingBox,
    background: int,
    progress: ProgressCallback,
) -> np.ndarray:
    """Label each block with its margin, and join the components that share a pixel."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from skimage.measure import label as label_components

    frame_shape = select_volume_axes(frame.shape, layout.spatial_axes, 1)
    component_ids = []
    shared_pixels = []
    shared_components = []
    total = 0
    blocks = iter_label_blocks(labels, frame, layout.spatial_axes, background, progress, margins=1)
    for block in blocks:
        components, count = label_components(block.padded, return_num=True)
        ids = np.zeros(count + 1, np.int64)
        ids[components] = block.padded
        component_ids.append(ids[1:])
        # The margin and the outermost pixels of the block also belong to neighboring blocks.
        interior = BoundingBox.from_shape(components.shape).expand(-2 * block.margins)
        components[interior.slices] = 0
        points = np.argwhere(components)
        indices = points + block.corner - block.margins
        shared_pixels.append(np.ravel_multi_index(tuple(indices.T), tuple(frame_shape)))
        shared_components.append(components[tuple(points.T)] + total - 1)
        total += count
    if not total:
        return np.zeros(0, np.int64)
    pixels = np.concatenate(shared_pixels)
    order = np.argsort(pixels)
    nodes = np.concatenate(shared_components)[order]
    links = np.flatnonzero(np.diff(pixels[order]) == 0)
    graph = coo_array((np.ones(len(links)), (nodes[links], nodes[links + 1])), (total, total))
    _, first_nodes = np.unique(connected_components(graph, directed=False)[1], return_index=True)
    return np.unique(np.concatenate(component_ids)[first_nodes], return_counts=True)[1]
