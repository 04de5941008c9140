"""The Delete, Merge, Split, Reopen and Rename tools."""

from enum import StrEnum
from functools import partial

import numpy as np
from napari.layers import Labels
from napari.utils.events import Event

from napari_graphseg.core.sparse_labels import SparseLabels
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.plugin.controls.layout import create_button, create_row
from napari_graphseg.plugin.controls.status import StatusLine, format_count
from napari_graphseg.plugin.layers.layer_grid import get_layer_data
from napari_graphseg.plugin.layers.navigation import get_current_pixel
from napari_graphseg.plugin.layers.roles import get_layer_id, unwrap_proxy
from napari_graphseg.plugin.segment.commit_controller import CommitController
from napari_graphseg.plugin.segment.controller import (
    Controller,
    KeyBindings,
    Section,
    SectionWidgets,
)
from napari_graphseg.plugin.segment.editing.name_controller import NameController
from napari_graphseg.plugin.segment.editing.object_editor import ObjectEditor
from napari_graphseg.plugin.segment.editing.stroke_layer import create_stroke_layer
from napari_graphseg.plugin.segment.history_controller import HistoryController
from napari_graphseg.plugin.segment.input_panel import InputPanel
from napari_graphseg.plugin.segment.label_selector import LabelSelector
from napari_graphseg.plugin.segment.preview_controller import PreviewController
from napari_graphseg.workspace.replay import get_export_background
from napari_graphseg.workspace.task import Task


class Tool(StrEnum):
    """The edit tools, by the text of their buttons."""

    DELETE = "Delete"
    MERGE = "Merge"
    SPLIT = "Split"
    REOPEN = "Reopen"
    RENAME = "Rename"


_KEYS = {Tool.DELETE: "D", Tool.MERGE: "J", Tool.SPLIT: "S", Tool.REOPEN: "R", Tool.RENAME: "F2"}
_INSTRUCTIONS = {
    Tool.DELETE: "Click an object to delete it, or draw over several.",
    Tool.MERGE: "Draw over the objects to merge, or click one and then another.",
    Tool.SPLIT: "Draw a line through an object, from outside to outside.",
    Tool.REOPEN: "Click a committed object to correct it with strokes.",
    Tool.RENAME: "Click an object to name it.",
}


class EditController(Controller):
    """Applies the selected tool to each click or stroke, until another layer is selected."""

    def __init__(
        self,
        inputs: InputPanel,
        status: StatusLine,
        preview: PreviewController,
        history: HistoryController,
        commits: CommitController,
        label_selector: LabelSelector,
        names: NameController,
    ) -> None:
        super().__init__(inputs, status)
        self._preview = preview
        self._history = history
        self._commits = commits
        self._label_selector = label_selector
        self._names = names
        self.tool: Tool | None = None
        self.stroke_layer: Labels | None = None
        self._image_id = ""
        self._first_merged_id: int | None = None
        self.buttons = {
            tool: create_button(
                f"{tool} ({_KEYS[tool]})", partial(self.toggle_tool, tool), _INSTRUCTIONS[tool]
            )
            for tool in Tool
        }
        for button in self.buttons.values():
            button.native.setCheckable(True)
        inputs.changed.connect(self._end_unselected_tool)
        self._viewer.layers.selection.events.active.connect(self._on_active_layer_changed)

    def get_section_widgets(self) -> SectionWidgets:
        buttons = list(self.buttons.values())
        return {Section.OBJECTS: [create_row(*buttons[:3]), create_row(*buttons[3:])]}

    def get_key_bindings(self) -> KeyBindings:
        return {key: partial(self.toggle_tool, tool) for tool, key in _KEYS.items()}

    def suspend(self) -> None:
        self.select_tool(None)

    def toggle_tool(self, tool: Tool) -> None:
        """Select `tool` or, if it is selected, return to the seeds' brush."""
        self.select_tool(None if tool is self.tool else tool)

    def select_tool(self, tool: Tool | None) -> None:
        """Select `tool`, or no tool."""
        self.tool = None
        self._first_merged_id = None
        with self._status.catch_errors():
            if tool is None:
                self._remove_stroke_layer()
            else:
                self._activate_stroke_layer().name = f"{tool} tool"
                self.tool = tool
                self._status.set_message(f"{_INSTRUCTIONS[tool]} {_KEYS[tool]} ends the tool.")
        for other, button in self.buttons.items():
            button.native.setChecked(other is self.tool)

    def _activate_stroke_layer(self) -> Labels:
        if self.stroke_layer is None:
            if self._inputs.seeds.layer is None:
                self._label_selector.add_seeds_layer()
            snapshot = self._inputs.get_snapshot()
            layer = create_stroke_layer(self._viewer, snapshot, self._apply_tool)
            layer.undo = self._history.undo
            layer.redo = self._history.redo
            self._viewer.add_layer(layer)
            self.stroke_layer = layer
            self._image_id = get_layer_id(snapshot.image)
        self._viewer.layers.selection.active = self.stroke_layer
        self.stroke_layer.mode = "paint"
        return self.stroke_layer

    def _remove_stroke_layer(self) -> None:
        layer = self.stroke_layer
        self.stroke_layer = None
        layers = unwrap_proxy(self._viewer).layers
        if layer is not None and layer in layers:
            if layers.selection.active is layer:
                layers.selection.active = unwrap_proxy(self._inputs.seeds.layer)
            layers.remove(layer)

    def _on_active_layer_changed(self, _: Event) -> None:
        if self.tool is not None:
            self._inputs.watcher.schedule_update()

    def _end_unselected_tool(self) -> None:
        is_active = unwrap_proxy(self._viewer.layers.selection.active) is self.stroke_layer
        if self.tool is not None and not (is_active and self._inputs.image.value == self._image_id):
            self.select_tool(None)

    def _apply_tool(self, stroke: SparseLabels, plane_axes: list[int]) -> None:
        with self._status.catch_errors():
            if self._inputs.get_snapshot().grid.shape != stroke.shape:
                self.select_tool(None)
                raise InvalidInputError("The image's grid has changed. Select the tool again.")
            preview_ids = self._sample_preview(stroke)
            is_selection = self.tool in (Tool.REOPEN, Tool.RENAME)
            if is_selection and self._sample_committed(stroke):
                preview_ids = []
            has_seed_ids = self._inputs.task.value is not Task.ALL_OBJECTS
            if is_selection and preview_ids and has_seed_ids:
                self._select_seed_label(preview_ids[0])
                return
            prefix = self._commit_preview() if preview_ids else ""
            ids = self._sample_committed(stroke)
            if not ids:
                raise InvalidInputError(f"There is no object here. {self._get_instruction()}")
            message = self._edit_objects(ids, stroke, plane_axes)
            self._preview.suppress_seed_hint()
            self._status.set_message(prefix + message)

    def _edit_objects(self, ids: list[int], stroke: SparseLabels, plane_axes: list[int]) -> str:
        """Apply the tool to the committed `ids`, and return a status message."""
        snapshot = self._inputs.get_snapshot()
        pixel = get_current_pixel(self._viewer, snapshot.grid)
        editor = ObjectEditor(self._viewer, snapshot, self._history.get_history(), pixel)
        if self.tool is Tool.DELETE:
            editor.delete_objects(ids)
            return f"Deleted {format_count(len(ids), 'object')}."
        if self.tool is Tool.MERGE:
            return self._merge_objects(editor, ids)
        if self.tool is Tool.SPLIT:
            original_ids = editor.split_objects(stroke, plane_axes)
            changes = [f"{new_id} from {old_id}" for new_id, old_id in original_ids.items()]
            return f"Split off object {', '.join(changes)}."
        if self.tool is Tool.REOPEN:
            self._label_selector.select_label(editor.reopen_object(ids[0]))
            return f"Reopened object {ids[0]}. Paint to correct it, then press Commit."
        self._names.start_naming(snapshot.committed, ids[0])
        return f"Type the name of object {ids[0]}, and press Enter."

    def _merge_objects(self, editor: ObjectEditor, ids: list[int]) -> str:
        merged_ids = set(ids)
        if len(ids) == 1 and self._first_merged_id is not None:
            merged_ids.add(self._first_merged_id)
        self._first_merged_id = ids[0] if len(merged_ids) == 1 else None
        if len(merged_ids) == 1:
            return f"Now click the object to merge with object {ids[0]}."
        return f"Merged {len(merged_ids)} objects into object {editor.merge_objects(merged_ids)}."

    def _select_seed_label(self, label: int) -> None:
        """Reopen or rename an uncommitted object, for which selecting its label is sufficient."""
        if self.tool is Tool.RENAME:
            self._names.start_naming(self._inputs.seeds.layer, label)
        self._label_selector.select_label(label)
        self._status.set_message(f"Selected label {label}, which is not committed.")

    def _commit_preview(self) -> str:
        """Commit the preview, so that the next solve cannot overwrite an edit. Return a message."""
        snapshot = self._inputs.get_snapshot()
        if snapshot.work.task is Task.CLASSES:
            raise InvalidInputError("These labels are classes. Correct them with strokes.")
        request = snapshot.work.create_request(snapshot.box)
        if not self._preview.layers.is_up_to_date(snapshot, request):
            self._preview.ensure_solved()
            raise InvalidInputError("The preview was out of date. Repeat the edit on the new one.")
        self._commits.commit_objects()
        if self._status.is_error:
            raise InvalidInputError(self._status.value)
        self._activate_stroke_layer()
        return "Committed the preview. "

    def _sample_preview(self, stroke: SparseLabels) -> list[int]:
        snapshot = self._inputs.get_snapshot()
        preview = self._preview.layers.find_preview(snapshot)
        return _list_touched_ids(preview, stroke, get_export_background(snapshot.work))

    def _sample_committed(self, stroke: SparseLabels) -> list[int]:
        return _list_touched_ids(self._inputs.get_snapshot().committed, stroke)

    def _get_instruction(self) -> str:
        return "" if self.tool is None else _INSTRUCTIONS[self.tool]


def _list_touched_ids(layer: Labels | None, stroke: SparseLabels, background: int = 0) -> list[int]:
    """Return the ids of the objects of `layer` under `stroke`, by decreasing overlap."""
    if layer is None:
        return []
    ids, counts = np.unique(stroke.sample_array(get_layer_data(layer)), return_counts=True)
    return [label for label in ids[np.argsort(-counts)].tolist() if label not in (0, background)]
