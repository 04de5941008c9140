"""The controls that choose a column, show its histogram and filter the rows."""

from dataclasses import replace
from math import isfinite, isnan

import numpy as np
import pandas as pd
from magicgui.widgets import CheckBox, ComboBox, LineEdit
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_graphseg.measurement.row_filter import UNBOUNDED, RowFilter
from napari_graphseg.measurement.table import MeasurementTable
from napari_graphseg.plugin.controls.layout import create_button, create_row
from napari_graphseg.plugin.controls.status import StatusLine
from napari_graphseg.plugin.table.coloring import compute_color_limits
from napari_graphseg.plugin.table.histogram import Histogram

_DEFAULT_COLUMNS = ("volume", "area", "length")


class FilterPanel(QWidget):
    """Holds a `RowFilter`, and emits `changed` when it or the coloring changes."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.row_filter = RowFilter()
        self._table = MeasurementTable(pd.DataFrame())
        self._titles: dict[str, str] = {}
        self.column = ComboBox(choices=self._list_choices, tooltip="The column of the histogram.")
        self.use_colors = CheckBox(text="Color objects", tooltip="By the value of this column.")
        self.histogram = Histogram()
        self.minimum = LineEdit(tooltip="The inclusive minimum of this column.")
        self.maximum = LineEdit(tooltip="The inclusive maximum of this column.")
        self.minimum.native.setPlaceholderText("Minimum")
        self.maximum.native.setPlaceholderText("Maximum")
        self.exclude_border = CheckBox(
            text="Exclude border", tooltip="Exclude the objects that touch the image's border."
        )
        self.clear_button = create_button("Clear filters", self.clear_filters)
        self.summary = StatusLine()
        self._rows = [
            create_row(self.column, self.use_colors),
            create_row(self.minimum, self.maximum),
            create_row(self.exclude_border, self.clear_button),
        ]
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._rows[0].native)
        layout.addWidget(self.histogram, stretch=1)
        for widget in (*self._rows[1:], self.summary):
            layout.addWidget(widget.native)
        self.column.changed.connect(self._apply_controls, max_args=0)
        self.use_colors.changed.connect(self._apply_controls, max_args=0)
        self.exclude_border.changed.connect(self._apply_controls, max_args=0)
        self.histogram.range_selected.connect(self.set_range)
        for field in (self.minimum, self.maximum):
            field.native.editingFinished.connect(self._read_range)
        self._show_filter()

    def set_table(self, table: MeasurementTable) -> None:
        """Offer the numeric columns of `table`. A range is removed if its column's title is."""
        self._table = table
        headers = dict(zip(table.rows, table.list_headers(), strict=True))
        titles = {name: headers[name] for name in table.rows.select_dtypes(["number", "bool"])}
        if titles and titles != self._titles:
            ranges = {
                name: limits
                for name, limits in self.row_filter.ranges.items()
                if titles.get(name) == self._titles[name]
            }
            self.row_filter = replace(self.row_filter, ranges=ranges)
            self._titles = titles
            candidates = (self.column.value, *_DEFAULT_COLUMNS)
            with self.column.changed.blocked():
                self.column.reset_choices()
                self.column.value = next(name for name in candidates if name in titles)
            self._show_filter()

    def set_range(self, minimum: float, maximum: float) -> None:
        """Filter by the selected column. An infinite limit excludes nothing."""
        if self.column.value is not None:
            self.row_filter = self.row_filter.with_range(self.column.value, (minimum, maximum))
            self._apply_controls()

    def clear_filters(self) -> None:
        """Include all rows."""
        self.row_filter = RowFilter()
        with self.exclude_border.changed.blocked():
            self.exclude_border.value = False
        self._apply_controls()

    def get_values(self) -> np.ndarray:
        """Return the selected column."""
        if self.column.value not in self._table.rows:
            return np.zeros(0)
        return np.asarray(self._table.rows[self.column.value], float)

    def update_histogram(self) -> tuple[np.ndarray, tuple[float, float] | None]:
        """Apply the filters. Return the row mask, and the color limits if coloring is on."""
        values = self.get_values()
        mask = self.row_filter.compute_mask(self._table) if len(values) else np.zeros(0, bool)
        color_limits = compute_color_limits(values[mask]) if self.use_colors.value else None
        self.histogram.set_values(values, mask, color_limits)
        return mask, color_limits

    def _list_choices(self, _: object) -> list[tuple[str, str]]:
        return [(title, name) for name, title in self._titles.items()]

    def _apply_controls(self) -> None:
        self.row_filter = replace(self.row_filter, exclude_border=self.exclude_border.value)
        self._show_filter()
        self.changed.emit()

    def _read_range(self) -> None:
        texts = (self.minimum.value.strip(), self.maximum.value.strip())
        try:
            minimum, maximum = (
                float(text or default) for text, default in zip(texts, UNBOUNDED, strict=True)
            )
        except ValueError:
            minimum = maximum = np.nan
        if isnan(minimum) or isnan(maximum):
            self._show_filter()
            self.summary.set_message(
                f"The limits {texts} are invalid: expected numbers such as 12.5.", is_error=True
            )
            self.summary.visible = True
        elif (minimum, maximum) != self.row_filter.ranges.get(self.column.value, UNBOUNDED):
            self.set_range(minimum, maximum)

    def _show_filter(self) -> None:
        ranges = self.row_filter.ranges
        minimum, maximum = ranges.get(self.column.value, UNBOUNDED)
        self.minimum.value = _format_limit(minimum)
        self.maximum.value = _format_limit(maximum)
        conditions = []
        for name, (low, high) in ranges.items():
            terms = (_format_limit(low), self._titles[name], _format_limit(high))
            conditions.append(" ≤ ".join(term for term in terms if term))
        self.summary.set_message("; ".join(conditions))
        self.summary.visible = bool(conditions)
        self.clear_button.enabled = self.row_filter != RowFilter()


def _format_limit(limit: float) -> str:
    return f"{limit:.12g}" if isfinite(limit) else ""
