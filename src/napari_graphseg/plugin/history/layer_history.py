"""One undo history for all the layers of a segmentation.

napari has a separate history for each Labels layer, which cannot express a commit: that changes
several layers at once. `LayerHistory` therefore records napari's paint events itself, and replaces
`undo` and `redo` on each tracked layer. The layers own the history, so it outlives any widget.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import numpy as np
from napari import Viewer
from napari.layers import Labels, Layer, Points
from napari.utils.events import Event, EventEmitter
from napari.utils.notifications import show_warning

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.plugin.history.operations import (
    LabelsEdit,
    LayerDeletion,
    PointsEdit,
    PointsState,
    PreviewEdit,
    parse_paint_item,
)
from napari_graphseg.plugin.history.reopening import plan_stroke_response
from napari_graphseg.plugin.layers.layer_grid import LayerGrid, get_layer_data
from napari_graphseg.plugin.layers.preview_metadata import is_preview, mark_edited
from napari_graphseg.plugin.layers.roles import (
    CORRECTIONS,
    OUTPUT,
    SEEDS,
    add_corrections_layer,
    get_layer_id,
    unwrap_proxy,
)
from napari_graphseg.workspace.history import History, Operation, Step
from napari_graphseg.workspace.label_changes import LabelChanges
from napari_graphseg.workspace.work import ERASED

ResultT = TypeVar("ResultT")

_HISTORY_BY_LAYER_ID: WeakValueDictionary[str, "LayerHistory"] = WeakValueDictionary()


def find_history(candidates: Iterable[Layer | None]) -> "LayerHistory | None":
    """Return the history of the first of `candidates` that has one."""
    layer_ids = (get_layer_id(layer) for layer in candidates if layer is not None)
    return next(filter(None, map(_HISTORY_BY_LAYER_ID.get, layer_ids)), None)


class LayerHistory:
    """Records the edits and deletions of the tracked layers, and executes further operations.

    Attributes
    ----------
    recorded : EventEmitter
        Emitted after a new step, with the `step`.
    replayed : EventEmitter
        Emitted after an undo or a redo, with the `step`.
    """

    def __init__(self, viewer: Viewer) -> None:
        self._viewer = unwrap_proxy(viewer)
        self._history = History()
        self._roles: dict[str, str] = {}
        self._points_states: dict[str, PointsState] = {}
        self._is_executing = False
        self.recorded = EventEmitter(self, "recorded")
        self.replayed = EventEmitter(self, "replayed")
        self._viewer.layers.events.removed.connect(self._on_layer_removed)

    @property
    def can_undo(self) -> bool:
        """Whether there is a step to undo."""
        return bool(self._history.undo_steps)

    @property
    def can_redo(self) -> bool:
        """Whether there is a step to redo."""
        return bool(self._history.redo_steps)

    @property
    def last_step(self) -> Step | None:
        """The step that `undo` would revert."""
        return self._history.undo_steps[-1] if self.can_undo else None

    def associate_image(self, image: Layer) -> None:
        """Make `find_history` return this history for `image`."""
        _HISTORY_BY_LAYER_ID[get_layer_id(image)] = self

    def track_layer(self, layer: Labels | Points, role: str) -> None:
        """Record the edits of `layer` from now on, and redirect its undo and redo."""
        layer = unwrap_proxy(layer)
        previous_history = find_history([layer])
        self._roles[get_layer_id(layer)] = role
        if previous_history is self:
            return
        _HISTORY_BY_LAYER_ID[get_layer_id(layer)] = self
        self._register_replacement(layer, role)
        layer.undo = self._undo_from_layer
        layer.redo = self._redo_from_layer
        if isinstance(layer, Points):
            self._points_states[get_layer_id(layer)] = PointsState.from_layer(layer)
            with suppress(ValueError):  # The key is already bound on this layer.
                layer.bind_key("Control-Z", lambda source: source.undo())
                layer.bind_key("Control-Shift-Z", lambda source: source.redo())
            return
        layer.events.paint.connect(self._on_paint)
        if previous_history is None:
            # napari has no public access to the strokes that were painted before this call.
            for item in list(getattr(layer, "_undo_history", ())):
                with suppress(ValueError):  # The item predates an array of another shape.
                    self._record_paint(layer, item)

    def execute(self, description: str, operations: Iterable[Operation]) -> None:
        """Apply `operations` as one undoable step. `description` is a noun phrase."""
        self.record_points_edits()
        step = Step(description, tuple(operations))
        self._run_unrecorded(step.apply)
        self._record_step(step)

    def amend(self, operations: Iterable[Operation]) -> None:
        """Apply `operations` as a part of `last_step`, so that one undo reverts both."""
        extension = Step("", tuple(operations))
        self._run_unrecorded(extension.apply)
        self._history.extend_last_step(extension.operations)

    def undo(self) -> Step | None:
        """Revert the newest step and return it, or return None if there is none."""
        return self._replay_step(self._history.undo)

    def redo(self) -> Step | None:
        """Apply the step that was undone last and return it, or return None if there is none."""
        return self._replay_step(self._history.redo)

    def record_points_edits(self) -> None:
        """Record the changes to tracked Points layers, which emit several events for each edit."""
        for layer in self._get_tracked_layers():
            self._record_points_edit(layer)

    def _record_step(self, step: Step) -> None:
        self._history.record(step)
        self.recorded(step=step)

    def _replay_step(self, replay: Callable[[], Step | None]) -> Step | None:
        self.record_points_edits()
        step = self._run_unrecorded(replay)
        if step is not None:
            self.replayed(step=step)
        return step

    def _undo_from_layer(self) -> None:
        _notify_on_error(self.undo)

    def _redo_from_layer(self) -> None:
        _notify_on_error(self.redo)

    def _run_unrecorded(self, function: Callable[[], ResultT]) -> ResultT:
        self._is_executing = True
        try:
            return function()
        finally:
            self._is_executing = False
            for layer in self._get_tracked_layers():
                if isinstance(layer, Points):
                    self._points_states[get_layer_id(layer)] = PointsState.from_layer(layer)

    def _get_tracked_layers(self) -> list[Layer]:
        return [layer for layer in self._viewer.layers if self._is_tracked(layer)]

    def _is_tracked(self, layer: Layer) -> bool:
        return get_layer_id(layer) in self._roles and find_history([layer]) is self

    def _register_replacement(self, layer: Layer, role: str) -> None:
        """Make `layer` the replacement of the last deleted layer of `role`, if that has none."""
        for step in reversed(self._history.undo_steps):
            for operation in step.operations:
                if isinstance(operation, LayerDeletion) and operation.role == role:
                    if operation.replacement is None:
                        operation.replacement = layer
                    return

    def _record_points_edit(self, layer: Layer) -> None:
        if not isinstance(layer, Points):
            return
        old_state = self._points_states[get_layer_id(layer)]
        new_state = PointsState.from_layer(layer)
        if not new_state.equals(old_state):
            self._points_states[get_layer_id(layer)] = new_state
            edit = PointsEdit(layer, old_state, new_state)
            self._record_step(Step(f"edit of “{layer.name}”", (edit,)))

    def _on_layer_removed(self, event: Event) -> None:
        layer = event.value
        if self._is_executing:
            return
        if not any(find_history([other]) is self for other in self._viewer.layers):
            self._history = History()  # No layer can undo any more: release the deleted layers.
        elif self._is_tracked(layer) and not is_preview(layer):
            self._record_points_edit(layer)
            role = self._roles[get_layer_id(layer)]
            deletion = LayerDeletion(self._viewer, layer, role, event.index)
            self._record_step(Step(f"deletion of “{layer.name}”", (deletion,)))

    def _on_paint(self, event: Event) -> None:
        if self._is_tracked(event.source):
            self.record_points_edits()
            self._record_paint(event.source, event.value)

    def _record_paint(self, layer: Labels, item: list[Any]) -> None:
        changes = parse_paint_item(item, tuple(get_layer_data(layer).shape))
        role = self._roles[get_layer_id(layer)]
        corrections = self._find_corrections(layer)
        operations: list[Operation]
        if role == OUTPUT and is_preview(layer):
            mark_edited(layer, changes.points)
            correction_edit = self._store_correction(layer, changes, corrections)
            operations = [PreviewEdit(layer, changes), correction_edit]
        else:
            operations = [LabelsEdit(layer, changes)]
        if role == SEEDS and corrections is not None:
            for edit in plan_stroke_response(layer, corrections, changes):
                edit.apply()
                operations.append(edit)
            # A stroke supersedes the earlier corrections under it.
            stroke_indices = changes.indices[changes.new_values != 0]
            operations.append(LabelsEdit.from_assignment(corrections, stroke_indices, 0))
            operations[-1].apply()
        self._record_step(Step(f"edit of “{layer.name}”", tuple(operations)))

    def _find_corrections(self, layer: Labels) -> Labels | None:
        """Return the corrections layer on the grid of `layer`, if there is one."""
        for candidate in reversed(self._get_tracked_layers()):
            if self._roles[get_layer_id(candidate)] != CORRECTIONS:
                continue
            if LayerGrid.from_layer(candidate).matches(LayerGrid.from_layer(layer)):
                return candidate
        return None

    def _store_correction(
        self, preview: Labels, changes: LabelChanges, corrections: Labels | None
    ) -> LabelsEdit:
        """Copy a manual edit of `preview` to `corrections`, which is created if it is None."""
        if corrections is None:
            corrections = add_corrections_layer(self._viewer, preview)
            self.track_layer(corrections, CORRECTIONS)
        values = np.where(changes.new_values == 0, np.uint32(ERASED), changes.new_values)
        edit = LabelsEdit.from_assignment(corrections, changes.indices, values)
        edit.apply()
        return edit


def _notify_on_error(action: Callable[[], object]) -> None:
    """Run `action`, and show a user error as a napari notification: no widget may be open."""
    try:
        action()
    except InvalidInputError as error:
        show_warning(str(error))
