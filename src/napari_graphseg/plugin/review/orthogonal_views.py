"""The two planes that are perpendicular to the viewer's own, with a crosshair in all three."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from napari import Viewer
from napari.components import ViewerModel
from napari.qt import QtViewer
from napari.utils.events import Event
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QApplication, QSplitter

from napari_graphseg.plugin.opengl_workaround import guard_canvases, guard_layer_removal
from napari_graphseg.plugin.review.crosshair import Crosshair
from napari_graphseg.plugin.review.orientation_markers import AxisLetters, orient_plane
from napari_graphseg.plugin.review.plane_view import PlaneView, move_sliders

CROSSHAIR_KEY = "T"
_MIN_VIEW_SIZE = 240  # in screen pixels
_MAX_CLICK_DISTANCE = 3  # in screen pixels; a longer drag pans the view


class OrthogonalViews(QSplitter):
    """Two linked views of `viewer`, side by side.

    Parameters
    ----------
    viewer : napari.Viewer
    spatial_axes : sequence of int
        The three axes of the volume, as negative indices: the one that is perpendicular to the
        viewer's plane, then the vertical and the horizontal one.
    letters : dict
        The anatomical directions of the axes, if they are known.
    """

    def __init__(self, viewer: Viewer, spatial_axes: Sequence[int], letters: AxisLetters) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        self._viewer = viewer
        normal_axis, *plane_axes = spatial_axes
        self.views = []
        for axis in reversed(plane_axes):
            axes = (min(normal_axis, axis), max(normal_axis, axis))
            axes, camera_orientation = orient_plane(axes, letters)
            view = PlaneView(viewer, axes, min_ndim=-min(spatial_axes))
            view.model.scene.camera.orientation2d = camera_orientation
            self.views.append(view)
        self.qt_viewers = [QtViewer(view.model) for view in self.views]
        for qt_viewer in self.qt_viewers:
            qt_viewer.setAcceptDrops(False)  # A dropped file would open in this view only.
            qt_viewer.setMinimumSize(_MIN_VIEW_SIZE, _MIN_VIEW_SIZE)
            self.addWidget(qt_viewer)
        self.setChildrenCollapsible(False)
        guard_canvases()
        self.crosshairs = []
        for qt_viewer in [*_find_qt_viewers(viewer), *self.qt_viewers]:
            model = qt_viewer.viewer
            guard_layer_removal(model, qt_viewer.canvas.native)
            self.crosshairs.append(Crosshair(model, qt_viewer.canvas.native))
        for model in self._list_models():
            model.mouse_drag_callbacks.append(_move_crosshair_on_click)
            with suppress(ValueError):  # The user has bound this key to another action.
                model.bind_key(CROSSHAIR_KEY, _move_crosshair_to_cursor)
        self._fit_timer = QTimer(self)
        self._fit_timer.setSingleShot(True)
        self._fit_timer.timeout.connect(self._fit_views)
        self._fit_timer.start(0)  # The canvases get their size when the dock is laid out.

    def disconnect_views(self) -> None:
        """Remove the crosshairs and the bindings from the viewer, and close the views."""
        self._fit_timer.stop()
        self._viewer.mouse_drag_callbacks.remove(_move_crosshair_on_click)
        for key, action in list(self._viewer.keymap.items()):
            if action is _move_crosshair_to_cursor:
                del self._viewer.keymap[key]
        for crosshair in self.crosshairs:
            crosshair.remove()
        for view, qt_viewer in zip(self.views, self.qt_viewers, strict=True):
            view.disconnect()
            qt_viewer.close()

    def _list_models(self) -> list[ViewerModel]:
        return [self._viewer, *(view.model for view in self.views)]

    def _fit_views(self) -> None:
        for model in self._list_models():
            model.fit_to_view()


def _find_qt_viewers(viewer: Viewer) -> list[QtViewer]:
    """Return the widget that displays `viewer`, to which napari has no public access."""
    widgets = QApplication.allWidgets()
    return [item for item in widgets if isinstance(item, QtViewer) and item.viewer is viewer]


def _move_crosshair_to_cursor(viewer: ViewerModel) -> None:
    if viewer.dims.ndisplay != 2 or len(viewer.cursor.position) != viewer.dims.ndim:
        return
    point = list(viewer.dims.point)
    for axis in viewer.dims.displayed:
        start, _, step = viewer.dims.range[axis]
        point[axis] = start + step * round((viewer.cursor.position[axis] - start) / step)
    move_sliders(viewer, tuple(point))


def _move_crosshair_on_click(viewer: ViewerModel, event: Event) -> Iterator[None]:
    """Move the crosshair to a click, unless the active layer's tool uses that click."""
    active_layer = viewer.layers.selection.active
    if active_layer is not None and active_layer.mode != "pan_zoom":
        return
    press_position = np.array(event.pos)
    yield
    while event.type == "mouse_move":
        yield
    if np.linalg.norm(event.pos - press_position) <= _MAX_CLICK_DISTANCE:
        _move_crosshair_to_cursor(viewer)
