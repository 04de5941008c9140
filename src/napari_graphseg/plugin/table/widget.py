"""The "Object table" widget, which links the rows of a table to the objects on the canvas."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from napari import Viewer
from napari.utils.events import Event
from qtpy.QtGui import QResizeEvent
from qtpy.QtWidgets import QBoxLayout, QWidget

from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.measurement.table import MeasurementTable
from napari_graphseg.plugin.controls.dock_widget import DockWidget
from napari_graphseg.plugin.controls.layout import create_button, create_row
from napari_graphseg.plugin.controls.status import StatusLine, format_count
from napari_graphseg.plugin.jobs.runner import JobRunner
from napari_graphseg.plugin.layers.navigation import center_camera, get_current_pixel, set_sliders
from napari_graphseg.plugin.layers.roles import get_layer_id, unwrap_proxy
from napari_graphseg.plugin.segment import file_dialogs
from napari_graphseg.plugin.segment.project_state import list_input_files
from napari_graphseg.plugin.table.coloring import SELECTION_COLOR, ColormapOverride, map_to_colors
from napari_graphseg.plugin.table.filter_panel import FilterPanel
from napari_graphseg.plugin.table.live_measurement import LiveMeasurement
from napari_graphseg.plugin.table.table_view import MeasurementView

_EMPTY_TABLE = MeasurementTable(pd.DataFrame())
_SELECTING_MODES = ("pan_zoom", "pick")
_MAX_LISTED_CLASSES = 4
_COUNT_STYLE_SHEET = "font-weight: bold"
# Lengths are in screen pixels.
_MAX_CLICK_DISTANCE = 3
_MIN_HORIZONTAL_WIDTH = 560
_PANEL_WIDTH = 320


class _AdaptiveSplit(QWidget):
    """Puts the panel beside the table in a wide dock, and below it in a narrow one."""

    def __init__(self, table: QWidget, panel: QWidget) -> None:
        super().__init__()
        self._panel = panel
        self._layout = QBoxLayout(QBoxLayout.Direction.TopToBottom, self)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.addWidget(table, stretch=1)
        self._layout.addWidget(panel)

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        is_wide = self.width() >= _MIN_HORIZONTAL_WIDTH
        directions = QBoxLayout.Direction
        self._layout.setDirection(directions.LeftToRight if is_wide else directions.TopToBottom)
        self._panel.setMaximumWidth(_PANEL_WIDTH if is_wide else _MIN_HORIZONTAL_WIDTH)


class TableWidget(DockWidget):
    """Lists, filters and exports the measurements of a Labels layer, and follows its edits."""

    def __init__(self, napari_viewer: Viewer) -> None:
        viewer = unwrap_proxy(napari_viewer)  # Layers and colormaps are compared by identity.
        super().__init__(viewer)
        self._overrides: dict[str, ColormapOverride] = {}
        self._mask = np.zeros(0, bool)
        self._color_limits: tuple[float, float] | None = None
        self._selection: tuple[str, int, list[int]] | None = None
        self._colored_frame: list[int] = []
        self._export_runner = JobRunner(self.native)
        self.measurement = LiveMeasurement(viewer, self.native, self.status)
        self.view = MeasurementView()
        self.filters = FilterPanel()
        self.count_label = StatusLine()
        self.count_label.native.setStyleSheet(_COUNT_STYLE_SHEET)
        self.export_button = create_button(
            "Export…", self.export_rows, "Save the rows that pass the filters, as CSV."
        )
        header = create_row(self.count_label, self.measurement.selector, self.export_button)
        header.native.layout().setStretch(0, 1)
        footer = create_row(self.status, self.measurement.jobs.panel)
        footer.native.layout().setStretch(0, 1)
        footer.min_height = self.export_button.native.sizeHint().height()  # Progress moves nothing.
        self.extend([header, footer])
        self.native.layout().insertWidget(1, _AdaptiveSplit(self.view, self.filters), stretch=1)
        self.measurement.updated.connect(self._show_measurement)
        self.filters.changed.connect(self._apply_filters)
        self.view.row_activated.connect(self._go_to_row)
        self._on_opened()
        self._show_measurement()

    @property
    def is_busy(self) -> bool:
        """Whether the table is being measured or exported."""
        return self.measurement.is_busy or self._export_runner.is_busy

    def export_rows(self, path: str | Path | None = None) -> None:
        """Save the displayed rows in their order. Without `path`, a dialog asks for one."""
        with self.status.catch_errors():
            result = self.measurement.result
            if result is None:
                raise InvalidInputError("There are no measurements yet. Select a Labels layer.")
            table = result.table.select_rows(self.view.displayed_rows)
            project_path = file_dialogs.propose_project_path(self.measurement.layers[0])
            proposed_path = project_path.with_name(f"{project_path.stem}-measurements.csv")
            output_path = path or file_dialogs.ask_save_path(
                "Export measurements", proposed_path, file_dialogs.TABLE_FORMATS
            )
            if output_path is not None:
                job = partial(_save_table, table, output_path, list_input_files(self._viewer))
                self._export_runner.start_job(
                    job, self.status.set_message, self.status.report_error
                )

    def select_object_at(self, position: tuple[float, ...], **ray: object) -> None:
        """Select the row of the object at a world `position`. `ray` describes a 3D view."""
        result = self.measurement.result
        if result is None:
            return
        pixel = get_current_pixel(self._viewer, result.grid)
        self._selection = None
        for layer in self.measurement.layers:
            value = layer.get_value(position, world=True, **ray)
            label = value[1] if isinstance(value, tuple) else value  # (level, label) if multiscale
            row = result.find_row(get_layer_id(layer), label or 0, pixel)
            if row is not None and self._mask[row]:
                self._selection = (get_layer_id(layer), int(label), pixel)
        self.view.select_row(self._find_selected_row(), scroll=True)
        self._update_colors()

    def _show_measurement(self) -> None:
        result = self.measurement.result
        self.filters.set_table(_EMPTY_TABLE if result is None else result.table)
        self.export_button.enabled = result is not None
        self._apply_filters()

    def _apply_filters(self) -> None:
        result = self.measurement.result
        table = _EMPTY_TABLE if result is None else result.table
        self._mask, self._color_limits = self.filters.update_histogram()
        self.view.set_table(table, self._mask)
        self.view.select_row(self._find_selected_row())
        self.count_label.set_message(
            "No labels" if result is None else _describe_count(table, self._mask)
        )
        self._update_colors()

    def _find_selected_row(self) -> int | None:
        result = self.measurement.result
        if result is None or self._selection is None:
            return None
        if self._selection[0] not in map(get_layer_id, self.measurement.layers):
            return None
        return result.find_row(*self._selection)

    def _go_to_row(self, row: int) -> None:
        result = self.measurement.result
        assert result is not None and result.table.positions is not None
        pixel = result.table.positions[row].tolist()
        self._selection = (result.layer_ids[row], result.table.rows["label"].iloc[row], pixel)
        offset = self._viewer.dims.ndim - result.grid.ndim
        axes = [axis - offset for axis in self._viewer.dims.not_displayed if axis >= offset]
        set_sliders(self._viewer, result.grid, pixel, axes)
        center_camera(self._viewer, result.grid, pixel)
        self._update_colors()

    def _update_colors(self) -> None:
        """Color the objects of the displayed frame, and hide those that the filters exclude."""
        result = self.measurement.result
        selected_row = self._find_selected_row()
        is_plain = self._color_limits is None and selected_row is None and self._mask.all()
        if result is None or is_plain:
            for override in self._overrides.values():
                override.restore_colors()
            self._overrides = {}
            return
        self._colored_frame = self._get_current_frame()
        is_on_frame = result.get_frame_mask(get_current_pixel(self._viewer, result.grid))
        for layer in self.measurement.layers:
            layer_id = get_layer_id(layer)
            override = self._overrides.setdefault(layer_id, ColormapOverride(layer))
            rows = np.flatnonzero(is_on_frame & (result.layer_ids == layer_id))
            ids = result.table.rows["label"].to_numpy()[rows]
            if self._color_limits is None:
                colors = override.get_original_colors(ids)
            else:
                colors = map_to_colors(self.filters.get_values()[rows], self._color_limits)
            colors[rows == selected_row] = SELECTION_COLOR
            colors[~self._mask[rows]] = 0
            override.set_colors(ids, colors)

    def _get_current_frame(self) -> list[int]:
        result = self.measurement.result
        if result is None:
            return []
        pixel = get_current_pixel(self._viewer, result.grid)
        return [pixel[axis] for axis in result.time_axes]

    def _on_sliders_moved(self, _: Event) -> None:
        is_current = all(layer in self._viewer.layers for layer in self.measurement.layers)
        if self._overrides and is_current and self._get_current_frame() != self._colored_frame:
            self._update_colors()

    def _on_mouse_drag(self, viewer: Viewer, event: Event) -> Iterator[None]:
        active_layer = viewer.layers.selection.active
        if event.button != 1 or (active_layer and active_layer.mode not in _SELECTING_MODES):
            return
        start = np.array(event.pos)
        yield
        while event.type == "mouse_move":
            yield
        if np.abs(event.pos - start).max() <= _MAX_CLICK_DISTANCE:
            self.select_object_at(
                event.position,
                view_direction=event.view_direction,
                dims_displayed=event.dims_displayed,
            )

    def _on_opened(self) -> None:
        self._viewer.mouse_drag_callbacks.append(self._on_mouse_drag)
        self._viewer.dims.events.point.connect(self._on_sliders_moved)
        self.measurement.set_open(True)

    def _on_closed(self) -> None:
        self._viewer.mouse_drag_callbacks.remove(self._on_mouse_drag)
        self._viewer.dims.events.point.disconnect(self._on_sliders_moved)
        self.measurement.set_open(False)


def _describe_count(table: MeasurementTable, mask: np.ndarray) -> str:
    text = format_count(len(mask), "object")
    if not mask.all():
        text = f"{mask.sum()} of {text}"
    if "frame" in table.rows:
        text += f" on {format_count(table.rows['frame'][mask].nunique(), 'frame')}"
    if "class" in table.rows:
        counts = table.rows["class"][mask].replace("", None).value_counts()
        if 1 < len(counts) <= _MAX_LISTED_CLASSES:
            text += f" ({', '.join(f'{name}: {count}' for name, count in counts.items())})"
    return text


def _save_table(
    table: MeasurementTable, path: str | Path, inputs: list[Path], _: ProgressCallback
) -> str:
    table.save(path, inputs=inputs)
    return f"Saved {format_count(len(table.rows), 'row')} to {path}."
