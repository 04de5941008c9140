"""Reads and sets the viewer's sliders and camera, in the pixel indices of a grid."""

from collections.abc import Sequence
from math import ceil

import numpy as np
from napari import Viewer
from napari.components import Dims
from napari.utils.events import Event

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.sparse_labels import transform_to_indices
from napari_graphseg.plugin.layers.layer_grid import LayerGrid

_VISIBLE_CANVAS_FRACTION = 0.9  # a position in this central part of the canvas counts as visible
_STEP_COUNT_TOLERANCE = 1e-6


def guard_slider_ranges(viewer: Viewer) -> None:
    """Keep the last slice reachable with the sliders of `viewer`. Repeated calls do nothing.

    napari truncates (stop - start) / step to count the slices, so a rounding error in a layer's
    origin or step can remove the last one.
    """
    viewer.dims.events.range.connect(_on_range_changed, position="last")
    _extend_truncated_ranges(viewer.dims)


def _on_range_changed(event: Event) -> None:
    _extend_truncated_ranges(event.source)


def _extend_truncated_ranges(dims: Dims) -> None:
    ranges = []
    for start, stop, step in dims.range:
        step_count = (stop - start) / (step or 1)
        is_truncated = 0 < ceil(step_count) - step_count < _STEP_COUNT_TOLERANCE
        extension = _STEP_COUNT_TOLERANCE * step if is_truncated else 0.0
        ranges.append((start, stop + extension, step))
    if tuple(ranges) != tuple(dims.range):
        dims.range = tuple(ranges)


def get_current_pixel(viewer: Viewer, grid: LayerGrid) -> list[int]:
    """Return the pixel of `grid` that is nearest to the position of the sliders."""
    point = np.array(viewer.dims.point[-grid.ndim :])
    pixel = transform_to_indices(point, np.linalg.inv(_get_viewer_matrix(viewer, grid)))
    return list(pixel.clip(0, np.array(grid.shape) - 1).tolist())


def get_plane_axes(viewer: Viewer, grid: LayerGrid) -> list[int]:
    """Return the two axes of `grid` that a 2D view displays, ascending."""
    offset = viewer.dims.ndim - grid.ndim
    return sorted([axis - offset for axis in viewer.dims.order if axis >= offset][-2:])


def get_visible_box(viewer: Viewer, grid: LayerGrid) -> BoundingBox:
    """Return the pixels of the current slice that the canvas displays. They may exceed `grid`."""
    camera = viewer.scene.camera
    half_extents = np.array(viewer.canvas.size) / (2 * camera.zoom)
    corners = np.tile(np.array(viewer.dims.point, float), (4, 1))
    signs = np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)])
    corners[:, viewer.dims.displayed[-2:]] = camera.center[-2:] + signs * half_extents
    matrix = np.linalg.inv(_get_viewer_matrix(viewer, grid))
    visible = BoundingBox.from_points(transform_to_indices(corners[:, -grid.ndim :], matrix))
    box = BoundingBox.from_corner(get_current_pixel(viewer, grid), (1,) * grid.ndim)
    for axis in get_plane_axes(viewer, grid):
        box = box.with_axis_range(axis, visible.start[axis], visible.stop[axis])
    return box


def set_sliders(
    viewer: Viewer, grid: LayerGrid, pixel: Sequence[int] | np.ndarray, axes: list[int]
) -> None:
    """Move the sliders of `axes`, which are axes of `grid`, to `pixel`."""
    viewer_axes = [viewer.dims.ndim - grid.ndim + axis for axis in axes]
    position = _compute_world_position(viewer, grid, pixel)
    viewer.dims.set_point(viewer_axes, position[viewer_axes].tolist())


def move_axes_to_sliders(viewer: Viewer, axes: Sequence[int], ndim: int) -> None:
    """Give sliders to `axes` of a layer with `ndim` axes, if the 2D view displays one of them."""
    dims = viewer.dims
    viewer_axes = {dims.ndim - ndim + axis for axis in axes}
    if viewer_axes.intersection(dims.order[-2:]) and ndim - len(axes) >= 2:
        dims.order = tuple(sorted(dims.order, key=lambda axis: axis not in viewer_axes))


def center_camera(viewer: Viewer, grid: LayerGrid, pixel: Sequence[int] | np.ndarray) -> None:
    """Center the camera on `pixel` of `grid`, unless it is already visible in a 2D view."""
    camera = viewer.scene.camera
    position = _compute_world_position(viewer, grid, pixel)[list(viewer.dims.displayed)]
    canvas_offset = np.abs(position[-2:] - camera.center[-2:]) * camera.zoom
    max_offset = _VISIBLE_CANVAS_FRACTION * np.array(viewer.canvas.size) / 2
    if viewer.dims.ndisplay == 3 or (canvas_offset > max_offset).any():
        camera.center = tuple(position)


def _compute_world_position(
    viewer: Viewer, grid: LayerGrid, pixel: Sequence[int] | np.ndarray
) -> np.ndarray:
    """Return the position of `pixel`. The axes that `grid` lacks take that of their sliders."""
    position = np.array(viewer.dims.point, float)
    position[-grid.ndim :] = (_get_viewer_matrix(viewer, grid) @ (*pixel, 1))[:-1]
    return position


def _get_viewer_matrix(viewer: Viewer, grid: LayerGrid) -> np.ndarray:
    """Return the pixel-to-world matrix of `grid`, in the units of the viewer."""
    units = viewer.dims.units or grid.units
    return grid.get_world_matrix(units[-grid.ndim :])
