"""The temporary layer that receives the clicks and strokes of an edit tool."""

from collections.abc import Callable
from functools import partial
from math import ceil

import numpy as np
from napari import Viewer
from napari.layers import Labels
from napari.utils.colormaps import CyclicLabelColormap
from napari.utils.events import Event
from qtpy.QtCore import QTimer

from napari_graphseg.core.chunked_arrays import allocate_zeros
from napari_graphseg.core.sparse_labels import SparseLabels
from napari_graphseg.plugin.history.operations import LabelsEdit, parse_paint_item
from napari_graphseg.plugin.layers.layer_grid import LayerGrid, get_transform_kwargs
from napari_graphseg.plugin.layers.multiscale_labels import create_paintable_labels
from napari_graphseg.plugin.layers.roles import ROLE_KEY, TOOL
from napari_graphseg.plugin.segment.input_panel import InputSnapshot

_STROKE_WIDTH = 2  # in screen pixels
_STROKE_COLORS = ["transparent", "white"]
"""They are cyclic, because napari compiles for seconds at its first direct colormap."""

StrokeCallback = Callable[[SparseLabels, list[int]], None]
"""Receives a stroke on the grid of the snapshot, and the two axes of its plane."""


def create_stroke_layer(
    viewer: Viewer, snapshot: InputSnapshot, on_stroke: StrokeCallback
) -> Labels:
    """Create a Labels layer that passes each stroke to `on_stroke`, and then erases it.

    napari's brush draws the stroke, so a tool works in every view and under every transform.
    """
    shape = snapshot.grid.shape
    layer = create_paintable_labels(
        allocate_zeros(shape, np.uint8),
        opacity=1.0,
        colormap=CyclicLabelColormap(colors=_STROKE_COLORS),
        metadata={ROLE_KEY: TOOL},
        **get_transform_kwargs(snapshot.image, shape),
    )
    grid = LayerGrid.from_layer(layer)
    screen_pixels_per_pixel = viewer.scene.camera.zoom * min(grid.spacing[-2:])
    layer.brush_size = ceil(_STROKE_WIDTH / screen_pixels_per_pixel)

    def handle_paint(event: Event) -> None:
        changes = parse_paint_item(event.value, grid.shape)
        # napari may emit the event before it writes the pixels.
        QTimer.singleShot(0, partial(LabelsEdit.revert, LabelsEdit(event.source, changes)))
        stroke = SparseLabels(grid.shape, changes.indices, np.ones(len(changes), np.uint8))
        # An orthogonal view adds its axes to the event. They are counted from the last axis.
        displayed_axes = [axis - viewer.dims.ndim for axis in viewer.dims.displayed[-2:]]
        plane_axes = [axis % grid.ndim for axis in getattr(event, "plane_axes", displayed_axes)]
        if len(stroke):
            on_stroke(stroke, plane_axes)

    layer.events.paint.connect(handle_paint)
    return layer
