"""A histogram on which a drag selects a range."""

from math import inf

import numpy as np
from qtpy.QtCore import QRectF, Qt, Signal
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent
from qtpy.QtWidgets import QSizePolicy, QWidget

from napari_graphseg.plugin.table.coloring import map_to_colors
from napari_graphseg.plugin.table.table_view import format_value

_BIN_COUNT = 40
# Lengths are in screen pixels.
_MARGIN = 6
_MIN_HEIGHT = 70
_MIN_BAR_HEIGHT = 2
_MIN_DRAG_DISTANCE = 3
_BACKGROUND_RGBA = (128, 128, 128, 36)
_EXCLUDED_RGBA = (128, 128, 128, 110)
_INCLUDED_RGBA = (80, 160, 230, 255)


class Histogram(QWidget):
    """The distribution of a column. The rows that the filters exclude are gray.

    Attributes
    ----------
    range_selected : Signal
        Emitted after a drag, with its minimum and maximum. A limit beyond the data is infinite,
        and a click gives two infinite limits.
    """

    range_selected = Signal(float, float)

    def __init__(self) -> None:
        super().__init__()
        self._drag_positions: list[float] = []
        self.setMinimumHeight(_MIN_HEIGHT)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setToolTip("Drag to filter by a range. Click to remove the range.")
        self.set_values(np.zeros(0), np.zeros(0, bool))

    def set_values(
        self, values: np.ndarray, mask: np.ndarray, color_limits: tuple[float, float] | None = None
    ) -> None:
        """Count the finite `values`. With `color_limits`, the bars are the legend of the colors."""
        is_finite = np.isfinite(values)
        self.edges = _compute_bin_edges(values[is_finite])
        self.counts = np.histogram(values[is_finite], self.edges)[0]
        self.included_counts = np.histogram(values[is_finite & mask], self.edges)[0]
        self._colors = [QColor(*_INCLUDED_RGBA)] * len(self.counts)
        if color_limits is not None:
            colors = map_to_colors((self.edges[:-1] + self.edges[1:]) / 2, color_limits)
            self._colors = [QColor.fromRgbF(*color) for color in colors.tolist()]
        self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(*_BACKGROUND_RGBA))
            if not self.counts.any():
                return
            for index, color in enumerate(self._colors):
                painter.fillRect(self._get_bar(index, self.counts), QColor(*_EXCLUDED_RGBA))
                painter.fillRect(self._get_bar(index, self.included_counts), color)
            if self._drag_positions:
                start, stop = sorted(self._drag_positions)
                selection = QRectF(start, 0, stop - start, self.height())
                painter.fillRect(selection, QColor(*_EXCLUDED_RGBA))
            painter.setPen(self.palette().color(self.foregroundRole()))
            text_area = QRectF(self.rect()).adjusted(_MARGIN, 0, -_MARGIN, 0)
            flags = Qt.AlignmentFlag
            for flag, edge in (
                (flags.AlignLeft, self.edges[0]),
                (flags.AlignRight, self.edges[-1]),
            ):
                painter.drawText(text_area, flag | flags.AlignBottom, format_value(edge))

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if event is not None and event.button() == Qt.MouseButton.LeftButton:
            self._drag_positions = [event.position().x()] * 2

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        if event is not None and self._drag_positions:
            self._drag_positions[1] = event.position().x()
            self.update()

    def mouseReleaseEvent(self, event: QMouseEvent | None) -> None:
        if event is None or not self._drag_positions:
            return
        start, stop = sorted((self._drag_positions[0], event.position().x()))
        self._drag_positions = []
        self.update()
        area = self._get_plot_area()
        limits = np.interp((start, stop), (area.left(), area.right()), self.edges[[0, -1]])
        is_click = stop - start < _MIN_DRAG_DISTANCE
        self.range_selected.emit(
            -inf if is_click or start <= area.left() else _round_limit(limits[0], self.edges),
            inf if is_click or stop >= area.right() else _round_limit(limits[1], self.edges),
        )

    def _get_plot_area(self) -> QRectF:
        text_height = self.fontMetrics().height()
        return QRectF(self.rect()).adjusted(_MARGIN, _MARGIN, -_MARGIN, -text_height)

    def _get_bar(self, index: int, counts: np.ndarray) -> QRectF:
        area = self._get_plot_area()
        width = area.width() / len(counts)
        height = area.height() * counts[index] / self.counts.max()
        height = max(height, _MIN_BAR_HEIGHT) if counts[index] else 0
        return QRectF(area.left() + index * width, area.bottom() - height, width - 1, height)


def _compute_bin_edges(values: np.ndarray) -> np.ndarray:
    """Return equal bins. For integers, each bin spans the same number of them."""
    if not len(values):
        return np.array([0.0, 1.0])
    minimum = values.min()
    extent = values.max() - minimum
    if not extent or (values == values.round()).all():
        width = np.ceil((extent + 1) / _BIN_COUNT)
        return np.asarray(minimum - 0.5 + width * np.arange(extent // width + 2))
    return np.linspace(minimum, values.max(), _BIN_COUNT + 1)


def _round_limit(limit: float, edges: np.ndarray) -> float:
    """Round to a tenth of a bin or less, so that the text field shows the exact limit."""
    width = (edges[-1] - edges[0]) / _BIN_COUNT
    return round(float(limit), 1 - int(np.floor(np.log10(width))))
