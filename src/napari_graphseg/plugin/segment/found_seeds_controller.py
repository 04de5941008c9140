"""Displays the seed of each found object as a point, and converts point edits to strokes."""

from contextlib import suppress

import numpy as np
from magicgui.widgets import CheckBox
from napari.layers import Labels, Points
from qtpy.QtCore import QTimer

from napari_graphseg.core.axes import AxisRole
from napari_graphseg.core.sparse_labels import SparseLabels
from napari_graphseg.errors import USER_ERRORS, InvalidInputError
from napari_graphseg.plugin.automatic.keypoint_layers import create_keypoints_layer
from napari_graphseg.plugin.controls.status import StatusLine
from napari_graphseg.plugin.history.operations import LabelsEdit, PointsState
from napari_graphseg.plugin.layers import roles
from napari_graphseg.plugin.layers.conversion import LABEL_FEATURE, get_point_labels, map_to_grid
from napari_graphseg.plugin.layers.layer_grid import LayerGrid, get_layer_data, set_transforms
from napari_graphseg.plugin.segment.controller import Controller, Section, SectionWidgets
from napari_graphseg.plugin.segment.history_controller import HistoryController
from napari_graphseg.plugin.segment.input_panel import InputPanel, InputSnapshot
from napari_graphseg.plugin.segment.preview_controller import PreviewController
from napari_graphseg.workspace.found_objects import convert_point_edits
from napari_graphseg.workspace.task import Task

_DEFAULT_CLASS = 2


class FoundSeedsController(Controller):
    """The Show found seeds check box. The strokes store every edit, so the points are derived."""

    def __init__(
        self,
        inputs: InputPanel,
        status: StatusLine,
        preview: PreviewController,
        history: HistoryController,
    ) -> None:
        super().__init__(inputs, status)
        self._preview = preview
        self._history = history
        self._displayed_points: SparseLabels | None = None
        self.check_box = CheckBox(
            text="Show found seeds",
            tooltip="A point in each found object. Add, move or delete points to correct them.",
        )
        # napari emits several events for one edit.
        self._edit_timer = QTimer(self)
        self._edit_timer.setSingleShot(True)
        self._edit_timer.timeout.connect(self._apply_edits)
        for signal in (self.check_box.changed, inputs.task.changed, preview.updated):
            signal.connect(self._update_layer)
        self.check_box.visible = False

    @property
    def is_busy(self) -> bool:
        return self._edit_timer.isActive()

    def get_section_widgets(self) -> SectionWidgets:
        return {Section.GUIDANCE: [self.check_box]}

    def _find_layer(self) -> Points | None:
        layers = roles.find_child_layers(self._viewer, roles.FOUND_SEEDS, self._inputs.image.layer)
        return next(map(roles.unwrap_proxy, layers), None)

    def _update_layer(self) -> None:
        finds_objects = self._inputs.task.value is Task.ALL_OBJECTS
        self.check_box.visible = finds_objects
        layer = self._find_layer()
        if not (finds_objects and self.check_box.value):
            if layer is not None:
                self._preview.layers.remove_layer(layer)
            return
        with suppress(*USER_ERRORS):  # The preview controller reports invalid inputs.
            snapshot = self._inputs.get_snapshot()
            self._show_points(snapshot, layer or self._add_layer(snapshot))

    def _add_layer(self, snapshot: InputSnapshot) -> Points:
        shape = snapshot.grid.shape
        no_points = np.zeros((0, len(shape)))
        layer = create_keypoints_layer(no_points, np.zeros(0, int), snapshot.image, shape)
        layer.name = f"{snapshot.image.name} {roles.FOUND_SEEDS}"
        layer.metadata[roles.ROLE_KEY] = roles.FOUND_SEEDS
        layer.feature_defaults = {LABEL_FEATURE: _DEFAULT_CLASS}
        roles.set_parent_layers(layer, snapshot.image)
        roles.insert_layer(self._viewer, layer, snapshot.image, None)
        layer.bind_key("Control-Z", lambda _: self._history.undo())
        layer.bind_key("Control-Shift-Z", lambda _: self._history.redo())
        layer.events.data.connect(self._on_points_edited)
        layer.events.features.connect(self._on_points_edited)
        return layer

    def _show_points(self, snapshot: InputSnapshot, layer: Points) -> None:
        request = snapshot.work.create_request(snapshot.box)
        result = self._preview.get_displayed_result(request)
        objects = None if result is None else result.solution.objects
        classes = np.zeros(0, int) if objects is None else objects.classes.astype(int)
        points = np.tile(request.box.start, (len(classes), 1))
        if objects is not None:
            points[:, snapshot.work.source.get_axes(AxisRole.SPACE)] += objects.points.astype(int)
        set_transforms(layer, snapshot.transforms)
        features = layer.features.iloc[:0].reindex(range(len(points)))
        features[LABEL_FEATURE] = classes
        PointsState(points.astype(float), features).write(layer)
        self._displayed_points = SparseLabels.from_points(snapshot.grid.shape, points, classes)
        self._edit_timer.stop()

    def _on_points_edited(self, event: object) -> None:
        if getattr(event, "action", None) not in ("adding", "changing", "removing"):
            self._edit_timer.start()

    def _apply_edits(self) -> None:
        layer = self._find_layer()
        if layer is None or self._displayed_points is None:
            return
        with self._status.catch_errors():
            snapshot = self._inputs.get_snapshot()
            grid = snapshot.grid
            points = SparseLabels.from_points(
                grid.shape, map_to_grid(layer, grid), get_point_labels(layer)
            )
            if points.equals(self._displayed_points):
                return
            seeds = roles.unwrap_proxy(snapshot.seeds)
            if not isinstance(seeds, Labels) or not LayerGrid.from_layer(seeds).matches(grid):
                self._show_points(snapshot, layer)
                raise InvalidInputError(
                    "Point edits are stored as strokes, which need a seeds layer at the selected "
                    "level. Press New seeds layer."
                )
            strokes = convert_point_edits(snapshot.work, self._displayed_points, points)
            self._displayed_points = points
            labels = strokes.labels.astype(get_layer_data(seeds).dtype)
            edit = LabelsEdit.from_assignment(seeds, strokes.indices, labels)
            self._history.get_history().execute("edit of the found seeds", [edit])
