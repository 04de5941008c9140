"""A small scatter plot with optionally draggable points."""

import numpy as np
from numpy.typing import ArrayLike
from qtpy.QtCore import QPointF, QRectF, QSize, Qt, Signal
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QSizePolicy, QWidget

# Lengths are in screen pixels.
_MARGIN = 10
_MIN_SIZE = 80
_PREFERRED_SIZE = 160
_HIT_RADIUS = 9
"""The largest distance from a point at which a mouse press starts to drag it."""
_DRAGGABLE_EXTRA_RADIUS = 3
_OUTLINE_WIDTH = 1.5
_BACKGROUND_RGBA = (128, 128, 128, 36)


class ScatterPlot(QWidget):
    """Colored points, with x to the right and y upward.

    Attributes
    ----------
    moved : Signal
        Emitted at the end of a drag, with the index of the point and its new x and y.
    """

    moved = Signal(int, float, float)

    def __init__(
        self, title: str = "", *, equal_axes: bool = True, parent: QWidget | None = None
    ) -> None:
        super().__init__(parent)
        self.title = title
        self._has_equal_axes = equal_axes
        self._dragged_index: int | None = None
        self._has_moved = False
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        self.setMinimumSize(_MIN_SIZE, _MIN_SIZE)
        self.clear_points()

    def set_points(
        self,
        points: ArrayLike,
        colors: ArrayLike = (0.6, 0.6, 0.6),
        *,
        draggable: ArrayLike = False,
        radius: float = 2.0,
        fit_view: bool = True,
    ) -> None:
        """Replace the points.

        Parameters
        ----------
        points : (N, 2) array_like
            Points that are not finite are not drawn.
        colors : ([N,] 3 or 4) array_like
            RGB or RGBA values from 0 to 1.
        draggable : bool or (N,) array_like of bool
            Draggable points are drawn larger, outlined and on top.
        radius : float
            The radius of a point, in screen pixels.
        fit_view : bool
            Whether to fit the view to the points. Pass False in response to a drag.
        """
        self.points = np.array(points, float).reshape(-1, 2)
        colors = np.clip(np.asarray(colors, float), 0, 1)
        self.colors = np.broadcast_to(colors, (len(self.points), colors.shape[-1]))
        self._is_draggable = np.broadcast_to(np.asarray(draggable, bool), len(self.points))
        self._radius = radius
        if fit_view:
            self._fit_view()
        if fit_view or (self._dragged_index or 0) >= len(self.points):
            self._dragged_index = None
        self.update()

    def clear_points(self) -> None:
        """Remove all points."""
        self.set_points(np.empty((0, 2)))

    def map_to_screen(self, points: ArrayLike) -> np.ndarray:
        """Convert data coordinates to the pixel coordinates of the widget."""
        screen_center, scale = self._get_view_transform()
        return (np.asarray(points) - self._data_center) * scale + screen_center

    def sizeHint(self) -> QSize:
        return QSize(_PREFERRED_SIZE, _PREFERRED_SIZE)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        foreground = self.palette().color(self.foregroundRole())
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.fillRect(self.rect(), QColor(*_BACKGROUND_RGBA))
            painter.setPen(foreground)
            title_rectangle = QRectF(self.rect()).adjusted(4, 2, -4, 0)
            painter.drawText(title_rectangle, Qt.AlignmentFlag.AlignLeft, self.title)
            painter.setPen(QPen(Qt.PenStyle.NoPen))
            self._draw_points(painter, ~self._is_draggable, self._radius)
            painter.setPen(QPen(foreground, _OUTLINE_WIDTH))
            self._draw_points(painter, self._is_draggable, self._radius + _DRAGGABLE_EXTRA_RADIUS)

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if event is None or event.button() != Qt.MouseButton.LeftButton:
            return
        distances = np.linalg.norm(self.map_to_screen(self.points) - _get_position(event), axis=1)
        hits = np.flatnonzero(self._is_draggable & (distances <= _HIT_RADIUS))
        self._dragged_index = int(hits[distances[hits].argmin()]) if hits.size else None
        self._has_moved = False

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        if event is None or self._dragged_index is None:
            return
        screen_center, scale = self._get_view_transform()
        position = _get_position(event).clip(0, (self.width(), self.height()))
        self.points[self._dragged_index] = (position - screen_center) / scale + self._data_center
        self._has_moved = True
        self.update()

    def mouseReleaseEvent(self, event: QMouseEvent | None) -> None:
        if event is None or event.button() != Qt.MouseButton.LeftButton:
            return
        index = self._dragged_index
        self._dragged_index = None
        if index is not None and self._has_moved:
            self.moved.emit(index, *self.points[index].tolist())

    def _draw_points(self, painter: QPainter, is_selected: np.ndarray, radius: float) -> None:
        positions = self.map_to_screen(self.points)
        is_drawn = is_selected & np.isfinite(positions).all(axis=1)
        for position, color in zip(positions[is_drawn], self.colors[is_drawn], strict=True):
            painter.setBrush(QColor.fromRgbF(*color))
            painter.drawEllipse(QPointF(*position), radius, radius)

    def _fit_view(self) -> None:
        finite_points = self.points[np.isfinite(self.points).all(axis=1)]
        if not len(finite_points):
            finite_points = np.zeros((1, 2))
        minimum = finite_points.min(axis=0)
        maximum = finite_points.max(axis=0)
        self._data_center = (minimum + maximum) / 2
        self._data_extent = maximum - minimum
        self._data_extent[self._data_extent == 0] = self._data_extent.max() or 1

    def _get_view_transform(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the screen position of the data's center, and pixels per unit of x and y."""
        title_height = self.fontMetrics().height() if self.title else 0
        plot_size = np.array([self.width(), self.height() - title_height], float)
        scale = np.maximum(plot_size - 2 * _MARGIN, 1) / self._data_extent
        if self._has_equal_axes:
            scale[:] = scale.min()
        return plot_size / 2 + (0, title_height), scale * (1, -1)


def _get_position(event: QMouseEvent) -> np.ndarray:
    return np.array([event.position().x(), event.position().y()])
