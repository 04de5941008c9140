"""A sortable view of a `MeasurementTable`, which formats only the cells on screen."""

from math import isfinite

import numpy as np
from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt, Signal
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableView

from napari_graphseg.measurement.table import MeasurementTable

_SIGNIFICANT_DIGITS = 4
_CELL_PADDING = 6
_ROWS_THAT_SIZE_COLUMNS = 20
_HIDDEN_COLUMN = "image"
_LEADING_COLUMNS = ("label", "name", "class")
_ROOT = QModelIndex()


def format_value(value: object) -> str:
    """Format a cell. A number retains all its integer digits.

    Examples
    --------
    >>> [format_value(value) for value in (0.123456, 123456.7, float("nan"), np.True_)]
    ['0.1235', '123457', '', 'yes']
    """
    if isinstance(value, np.bool_):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return str(value)
    if not isfinite(value):
        return ""
    is_large = abs(value) >= 10 ** (_SIGNIFICANT_DIGITS - 1)
    return f"{value:.0f}" if is_large else f"{value:.{_SIGNIFICANT_DIGITS}g}"


class _TableModel(QAbstractTableModel):
    """Displays the `rows` of `columns`, in that order."""

    def __init__(self, parent: QTableView) -> None:
        super().__init__(parent)
        self.headers: list[str] = []
        self.columns: list[np.ndarray] = []
        self.rows = np.zeros(0, int)

    def rowCount(self, parent: QModelIndex = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.rows)

    def columnCount(self, parent: QModelIndex = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.columns)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> object:
        column = self.columns[index.column()]
        if role == Qt.ItemDataRole.DisplayRole:
            return format_value(column[self.rows[index.row()]])
        if role == Qt.ItemDataRole.TextAlignmentRole and column.dtype != object:
            return Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        return None

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole
    ) -> object:
        is_title = orientation == Qt.Orientation.Horizontal and role == Qt.ItemDataRole.DisplayRole
        return self.headers[section] if is_title else None


class MeasurementView(QTableView):
    """A table view. Its methods and signal identify a row by its index in the whole table.

    Attributes
    ----------
    row_activated : Signal
        Emitted when the user selects a row with the mouse or the keyboard.
    """

    row_activated = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self._model = _TableModel(self)
        self._table: MeasurementTable | None = None
        self._mask = np.zeros(0, bool)
        self._names: list[str] = []
        self._selected_row: int | None = None
        self._is_updating = False
        self.setModel(self._model)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.setWordWrap(False)
        self._header = QHeaderView(Qt.Orientation.Horizontal, self)
        self.setHorizontalHeader(self._header)
        self._header.setSectionsClickable(True)
        self._header.setResizeContentsPrecision(_ROWS_THAT_SIZE_COLUMNS)
        self._header.setSortIndicatorShown(True)
        self._header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self._header.sortIndicatorChanged.connect(self._update_rows)
        row_header = self.verticalHeader()
        assert row_header is not None
        row_header.hide()
        row_header.setDefaultSectionSize(self.fontMetrics().height() + _CELL_PADDING)
        self.clicked.connect(self._activate_row)

    @property
    def displayed_rows(self) -> np.ndarray:
        """The rows that pass the filters, in the order of display."""
        return self._model.rows

    def set_table(self, table: MeasurementTable, mask: np.ndarray) -> None:
        """Display the rows of `table` where `mask` is true, in the current sort order."""
        self._mask = mask
        if table is self._table:
            self._update_rows()
            return
        self._table = table
        self._selected_row = None
        sort_name = self._get_sort_name()
        titles = dict(zip(table.rows, table.list_headers(), strict=True))
        names = [name for name in _LEADING_COLUMNS if name in titles]
        others = [name for name in titles if name not in (*names, _HIDDEN_COLUMN)]
        names += sorted(others, key=lambda name: "intensity" in name)  # Their titles are long.
        headers = [titles[name] for name in names]
        has_new_headers = headers != self._model.headers
        self._names = names
        self._model.beginResetModel()
        self._model.headers = headers
        self._model.columns = [table.rows[name].to_numpy() for name in names]
        self._model.rows = np.zeros(0, int)
        self._model.endResetModel()
        section = names.index(sort_name) if sort_name in names else -1
        self._header.setSortIndicator(section, self._header.sortIndicatorOrder())
        self._update_rows()
        if has_new_headers:
            self.resizeColumnsToContents()

    def select_row(self, row: int | None, *, scroll: bool = False) -> None:
        """Select `row` if it is displayed, or else nothing, without emitting `row_activated`."""
        self._selected_row = row
        indices = np.flatnonzero(self._model.rows == row)
        self._is_updating = True
        self.setAutoScroll(False)
        if len(indices):
            index = self._model.index(int(indices[0]), max(self.columnAt(0), 0))
            self.setCurrentIndex(index)
            if scroll:
                self.scrollTo(index, QAbstractItemView.ScrollHint.PositionAtCenter)
        else:
            self.setCurrentIndex(QModelIndex())
        self.setAutoScroll(True)
        self._is_updating = False

    def currentChanged(self, current: QModelIndex, previous: QModelIndex) -> None:
        super().currentChanged(current, previous)
        # Receiving the focus also moves the current index, but from an invalid one.
        if not self._is_updating and current.isValid() and previous.isValid():
            self._activate_row(current)

    def _activate_row(self, index: QModelIndex) -> None:
        self._selected_row = int(self._model.rows[index.row()])
        self.row_activated.emit(self._selected_row)

    def _get_sort_name(self) -> str | None:
        section = self._header.sortIndicatorSection()
        return self._names[section] if 0 <= section < len(self._names) else None

    def _update_rows(self) -> None:
        rows = np.flatnonzero(self._mask)
        name = self._get_sort_name()
        if self._table is not None and name is not None:
            is_ascending = self._header.sortIndicatorOrder() == Qt.SortOrder.AscendingOrder
            values = self._table.rows[name].iloc[rows]
            rows = values.sort_values(ascending=is_ascending, kind="stable").index.to_numpy()
        self._model.beginResetModel()
        self._model.rows = rows
        self._model.endResetModel()
        self.select_row(self._selected_row)
