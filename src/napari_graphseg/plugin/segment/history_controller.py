"""Connects a widget to the undo history of the layers that it has selected."""

from napari.layers import Labels
from napari.utils.events import Event
from qtpy.QtCore import Signal

from napari_graphseg.plugin.controls.layout import create_button, create_row
from napari_graphseg.plugin.controls.status import StatusLine
from napari_graphseg.plugin.history.layer_history import LayerHistory, find_history
from napari_graphseg.plugin.history.operations import LayerDeletion
from napari_graphseg.plugin.layers.preview_metadata import is_preview
from napari_graphseg.plugin.layers.roles import (
    COMMITTED,
    CORRECTIONS,
    OUTPUT,
    PROPAGATED,
    SEEDS,
    find_child_layers,
    find_layer,
    get_layer_id,
)
from napari_graphseg.plugin.segment.controller import (
    Controller,
    KeyBindings,
    Section,
    SectionWidgets,
)
from napari_graphseg.plugin.segment.input_panel import InputPanel
from napari_graphseg.plugin.segment.preview_controller import PreviewController


class HistoryController(Controller):
    """The Undo and Redo buttons.

    Attributes
    ----------
    recorded, replayed : Signal
        Relay the events of whichever `LayerHistory` is current.
    """

    recorded = Signal(object)
    replayed = Signal(object)

    def __init__(self, inputs: InputPanel, status: StatusLine, preview: PreviewController) -> None:
        super().__init__(inputs, status)
        self._preview = preview
        self._history: LayerHistory | None = None
        self.undo_button = create_button(
            "Undo", self.undo, "Undo a stroke, commit or edit (Ctrl-Z)."
        )
        self.redo_button = create_button("Redo", self.redo, "Redo it (Ctrl-Shift-Z).")
        inputs.changed.connect(self._update_buttons)

    def get_section_widgets(self) -> SectionWidgets:
        return {Section.OBJECTS: [create_row(self.undo_button, self.redo_button)]}

    def get_key_bindings(self) -> KeyBindings:
        return {"Shift-K": self.undo}

    def get_history(self) -> LayerHistory:
        """Return the history of the selected layers, after tracking any that are new."""
        inputs = self._inputs
        image = inputs.image.layer
        seeds = inputs.seeds.layer
        committed = inputs.committed.layer
        # New seeds together with new committed objects, as from a file, start a new history.
        history = find_history([seeds, image if committed is None else committed])
        if history is None:
            history = LayerHistory(self._viewer)
        if history is not self._history:
            if self._history is not None:
                self._history.recorded.disconnect(self._on_recorded)
                self._history.replayed.disconnect(self._on_replayed)
            history.recorded.connect(self._on_recorded)
            history.replayed.connect(self._on_replayed)
            self._history = history
        if image is not None:
            history.associate_image(image)
        for role in (PROPAGATED, CORRECTIONS):
            for layer in find_child_layers(self._viewer, role, image, seeds):
                history.track_layer(layer, role)
        for layer in find_child_layers(self._viewer, OUTPUT, image):
            if isinstance(layer, Labels) and is_preview(layer):
                history.track_layer(layer, OUTPUT)
        for layer, role in [(committed, COMMITTED), (seeds, SEEDS)]:
            if layer is not None:
                history.track_layer(layer, role)
        return history

    def undo(self) -> None:
        """Undo the newest step."""
        with self._status.catch_errors():
            step = self.get_history().undo()
            self._status.set_message(
                f"Undid the {step.description}." if step else "Nothing to undo."
            )

    def redo(self) -> None:
        """Redo the step that was undone last."""
        with self._status.catch_errors():
            step = self.get_history().redo()
            self._status.set_message(
                f"Redid the {step.description}." if step else "Nothing to redo."
            )

    def _update_buttons(self) -> None:
        history = self.get_history()
        history.record_points_edits()
        self.undo_button.enabled = history.can_undo
        self.redo_button.enabled = history.can_redo

    def _on_recorded(self, event: Event) -> None:
        self.recorded.emit(event)
        self._inputs.watcher.schedule_update()

    def _on_replayed(self, event: Event) -> None:
        # A commit or propagation that is waiting for its solve would use the previous strokes.
        self._preview.cancel_waiting_action()
        for operation in event.step.operations:
            if isinstance(operation, LayerDeletion):
                self._select_restored_layer(operation)
        self.replayed.emit(event)

    def _select_restored_layer(self, deletion: LayerDeletion) -> None:
        inputs = self._inputs
        layer = find_layer(self._viewer, get_layer_id(deletion.layer)) or deletion.replacement
        if layer is None:
            return
        if deletion.role == SEEDS:
            inputs.seeds.select_layer(layer)
        elif deletion.role == COMMITTED:
            inputs.selector.deselect_layer(get_layer_id(layer))
            inputs.committed.select_layer(layer)
