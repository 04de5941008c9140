"""The Orthogonal views check box, and the orientation markers of all views."""

from contextlib import suppress

import numpy as np
from magicgui.widgets import CheckBox
from napari.layers import Labels
from napari.utils.events import Event
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDockWidget, QMainWindow

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.plugin.controls.status import StatusLine
from napari_graphseg.plugin.history.operations import parse_paint_item
from napari_graphseg.plugin.layers.file_metadata import get_axis_roles, get_spatial_axes
from napari_graphseg.plugin.layers.layer_grid import LayerGrid
from napari_graphseg.plugin.layers.navigation import set_sliders
from napari_graphseg.plugin.layers.roles import unwrap_proxy
from napari_graphseg.plugin.review.orientation_markers import (
    AxisLetters,
    get_axis_letters,
    show_orientation_markers,
)
from napari_graphseg.plugin.review.orthogonal_views import CROSSHAIR_KEY, OrthogonalViews
from napari_graphseg.plugin.segment.controller import Controller, KeyBindings
from napari_graphseg.plugin.segment.input_panel import InputPanel

_DOCK_TITLE = "Orthogonal views"
_DOCK_HEIGHT_FRACTION = 0.37


class ReviewController(Controller):
    """Opens the orthogonal views of a volume in a dock, and marks an anatomical orientation.

    Attributes
    ----------
    panel : OrthogonalViews or None
        The views, while they are open.
    """

    def __init__(self, inputs: InputPanel, status: StatusLine) -> None:
        super().__init__(inputs, status)
        self._viewer = unwrap_proxy(inputs.viewer)
        self.panel: OrthogonalViews | None = None
        self._dock: QDockWidget | None = None
        self._spatial_axes: list[int] = []
        self._letters: AxisLetters = {}
        self._seeds: Labels | None = None
        self._last_stroke: tuple[LayerGrid, np.ndarray] | None = None
        self.check_box = CheckBox(
            text="Orthogonal views (O)",
            tooltip=f"Show the two other planes. {CROSSHAIR_KEY} moves the crosshair to the mouse.",
        )
        self.check_box.changed.connect(self._update_views)
        inputs.changed.connect(self._update_views)
        for emitter in (
            self._viewer.dims.events.ndisplay,
            self._viewer.scene.camera.events.orientation,
        ):
            emitter.connect(self._on_view_changed)

    def get_key_bindings(self) -> KeyBindings:
        return {"O": self.toggle_views}

    def suspend(self) -> None:
        with self.check_box.changed.blocked():
            self.check_box.value = False
        self._close_views()
        self._spatial_axes = []
        self._connect_seeds()
        show_orientation_markers(self._viewer, {})

    def toggle_views(self) -> None:
        """Open or close the orthogonal views."""
        self.check_box.value = not self.check_box.value

    def _on_view_changed(self, _: Event) -> None:
        self._inputs.watcher.schedule_update()

    def _update_views(self) -> None:
        spatial_axes = self._get_spatial_axes()
        if self.check_box.native.isHidden() == bool(spatial_axes):
            self.check_box.visible = bool(spatial_axes)
        letters = get_axis_letters(unwrap_proxy(self._inputs.image.layer))
        has_same_axes = spatial_axes == self._spatial_axes and letters == self._letters
        if not (self.check_box.value and has_same_axes):
            self._close_views()
        self._spatial_axes = spatial_axes
        self._letters = letters
        self._connect_seeds()
        if self.check_box.value and spatial_axes and self.panel is None:
            with self._status.catch_errors():
                self._open_views()
        views = [] if self.panel is None else self.panel.views
        for model in [self._viewer, *(view.model for view in views)]:
            show_orientation_markers(model, letters)

    def _get_spatial_axes(self) -> list[int]:
        """Return the axes of a volume as negative indices in display order, or none."""
        image = self._inputs.image.layer
        if image is None:
            return []
        shape = LayerGrid.from_layer(image).shape
        layer_axes = get_spatial_axes(shape, get_axis_roles(image))
        axes = [axis - image.ndim for axis in layer_axes if shape[axis] > 1]
        dims = self._viewer.dims
        display_order = [axis - dims.ndim for axis in dims.order]
        return [axis for axis in display_order if axis in axes] if len(axes) == 3 else []

    def _open_views(self) -> None:
        self.panel = OrthogonalViews(self._viewer, self._spatial_axes, self._letters)
        if hasattr(self._viewer, "window"):
            self._dock = self._viewer.window.add_dock_widget(
                self.panel, name=_DOCK_TITLE, area="bottom"
            )
            self._dock.destroyed.connect(self._on_dock_closed)
            _arrange_dock(self._dock)
        self._move_crosshair_to_stroke()

    def _on_dock_closed(self) -> None:
        self._dock = None
        with suppress(RuntimeError):  # Qt has deleted the check box too, if napari is closing.
            self.check_box.value = False

    def _close_views(self) -> None:
        if self.panel is None:
            return
        panel = self.panel
        self.panel = None
        panel.disconnect_views()
        if self._dock is not None:
            self._dock.destroyed.disconnect(self._on_dock_closed)
            self._viewer.window.remove_dock_widget(self._dock)
            self._dock = None
        panel.deleteLater()

    def _connect_seeds(self) -> None:
        seeds = unwrap_proxy(self._inputs.seeds.layer)
        if not (
            self._spatial_axes
            and isinstance(seeds, Labels)
            and seeds.ndim >= len(self._spatial_axes)
        ):
            seeds = None
        if seeds is not self._seeds:
            if self._seeds is not None:
                self._seeds.events.paint.disconnect(self._follow_stroke)
            if seeds is not None:
                seeds.events.paint.connect(self._follow_stroke)
            self._seeds = seeds
            self._last_stroke = None

    def _follow_stroke(self, event: Event) -> None:
        """Move the crosshair to an object's stroke in the main view, to display that object."""
        grid = LayerGrid.from_layer(event.source)
        changes = parse_paint_item(event.value, grid.shape)
        is_object = (changes.new_values != 0) & (
            changes.new_values != self._inputs.background.value
        )
        if is_object.any() and not hasattr(event, "plane_axes"):
            points = changes.points[is_object]
            box = BoundingBox.from_points(points)
            center = points[abs(2 * points - box.start - box.stop).sum(axis=1).argmin()]
            self._last_stroke = (grid, center)
            self._move_crosshair_to_stroke()

    def _move_crosshair_to_stroke(self) -> None:
        if self.panel is not None and self._last_stroke is not None:
            grid, center = self._last_stroke
            axes = [axis + grid.ndim for axis in self._spatial_axes[1:]]
            set_sliders(self._viewer, grid, center, axes)


def _arrange_dock(dock: QDockWidget) -> None:
    """Confine `dock` to the lower part of the canvas, so that it shortens no other dock."""
    window = dock.parentWidget()
    if isinstance(window, QMainWindow):
        window.setCorner(Qt.Corner.BottomLeftCorner, Qt.DockWidgetArea.LeftDockWidgetArea)
        window.setCorner(Qt.Corner.BottomRightCorner, Qt.DockWidgetArea.RightDockWidgetArea)
        height = round(_DOCK_HEIGHT_FRACTION * window.height())
        window.resizeDocks([dock], [height], Qt.Orientation.Vertical)
