"""A crosshair at the position of the sliders. napari's own crosshair follows the mouse instead."""

import numpy as np
from napari.components import ViewerModel
from napari.utils.events import Event
from qtpy.QtCore import QEvent, QLineF, QObject, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent
from qtpy.QtWidgets import QWidget

from napari_graphseg.plugin.review.orientation_markers import get_camera_signs

_COLOR = QColor(255, 220, 0, 170)
_GAP_RADIUS = 8  # in screen pixels; the voxel at the center stays visible


class Crosshair(QWidget):
    """A transparent child of `canvas` that marks ``viewer.dims.point`` in a 2D view."""

    def __init__(self, viewer: ViewerModel, canvas: QWidget) -> None:
        super().__init__(canvas)
        self._viewer = viewer
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.resize(canvas.size())
        canvas.installEventFilter(self)
        viewer.dims.events.connect(self._schedule_repaint)
        viewer.scene.camera.events.connect(self._schedule_repaint)
        self.show()

    def remove(self) -> None:
        """Disconnect from the viewer, and delete the widget."""
        self._viewer.dims.events.disconnect(self._schedule_repaint)
        self._viewer.scene.camera.events.disconnect(self._schedule_repaint)
        self.hide()
        self.deleteLater()

    def get_position(self) -> np.ndarray:
        """Return the center of the crosshair as (y, x) in the pixels of the canvas."""
        dims = self._viewer.dims
        camera = self._viewer.scene.camera
        offset = np.take(dims.point, dims.displayed[-2:]) - camera.center[-2:]
        canvas_center = np.array([self.height(), self.width()]) / 2
        return np.asarray(canvas_center + offset * get_camera_signs(self._viewer) * camera.zoom)

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if isinstance(watched, QWidget) and event and event.type() == QEvent.Type.Resize:
            self.resize(watched.size())
        return False

    def paintEvent(self, _: QPaintEvent | None) -> None:
        if self._viewer.dims.ndisplay != 2 or self._viewer.canvas.grid.enabled:
            return
        y, x = self.get_position().tolist()
        painter = QPainter(self)
        painter.setPen(_COLOR)
        painter.drawLine(QLineF(0, y, x - _GAP_RADIUS, y))
        painter.drawLine(QLineF(x + _GAP_RADIUS, y, self.width(), y))
        painter.drawLine(QLineF(x, 0, x, y - _GAP_RADIUS))
        painter.drawLine(QLineF(x, y + _GAP_RADIUS, x, self.height()))
        painter.end()

    def _schedule_repaint(self, _: Event) -> None:
        self.update()
