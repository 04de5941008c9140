"""The button that opens the "Object table" widget from another widget."""

from functools import partial

from magicgui.widgets import Container, Widget
from napari import Viewer
from qtpy.QtCore import Qt

from napari_graphseg.plugin.controls.layout import create_button, create_row
from napari_graphseg.plugin.layers.roles import unwrap_proxy

_TABLE_HEIGHT = 280  # screen pixels


def create_count_row(viewer: Viewer, count: Widget) -> Container:
    """Put a button that calls `show_object_table` beside the label `count`."""
    tooltip = "Sort, filter and export the measurements of these objects."
    row = create_row(count, create_button("Table", partial(show_object_table, viewer), tooltip))
    row.native.layout().setStretch(0, 1)
    return row


def show_object_table(viewer: Viewer) -> Container:
    """Open the table below the canvas, or raise it if it is open, and return its widget."""
    window = unwrap_proxy(viewer).window
    dock_count = len(window.dock_widgets)
    dock, widget = window.add_plugin_dock_widget("napari-graphseg", "Object table")
    if len(window.dock_widgets) > dock_count:
        main_window = dock.parent()
        areas = Qt.DockWidgetArea
        # Below the side docks, the table would make the window taller than a laptop's screen.
        main_window.setCorner(Qt.Corner.BottomLeftCorner, areas.LeftDockWidgetArea)
        main_window.setCorner(Qt.Corner.BottomRightCorner, areas.RightDockWidgetArea)
        main_window.addDockWidget(areas.BottomDockWidgetArea, dock)
        main_window.resizeDocks([dock], [_TABLE_HEIGHT], Qt.Orientation.Vertical)
    dock.show()
    dock.raise_()
    return widget
