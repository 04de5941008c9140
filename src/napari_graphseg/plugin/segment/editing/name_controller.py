"""The field that names the selected label."""

from contextlib import suppress

from magicgui.widgets import LineEdit
from napari.layers import Labels, Layer
from napari.utils.events import Event

from napari_graphseg.errors import USER_ERRORS
from napari_graphseg.plugin.controls.status import StatusLine
from napari_graphseg.plugin.history.operations import MetadataEdit
from napari_graphseg.plugin.layers.label_names import (
    NAMES_KEY,
    get_label_names,
    set_class_names,
    set_label_names,
)
from napari_graphseg.plugin.layers.roles import unwrap_proxy
from napari_graphseg.plugin.segment.controller import Controller
from napari_graphseg.plugin.segment.history_controller import HistoryController
from napari_graphseg.plugin.segment.input_panel import InputPanel
from napari_graphseg.plugin.segment.label_selector import get_selected_label
from napari_graphseg.plugin.segment.preview_controller import PreviewController
from napari_graphseg.workspace.label_names import rename_label

_SELECTION_EVENT_NAMES = ("selected_label", "feature_defaults")


class NameController(Controller):
    """Names the selected label of the committed layer if that is active, or else of the seeds."""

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
        self._layer: Layer | None = None
        self._label = 0
        self.name_field = LineEdit(
            label="Name", tooltip="The name of the selected label, for tables and exports."
        )
        self.name_field.native.editingFinished.connect(self._store_typed_name)
        # Afterward, keys are shortcuts again.
        self.name_field.native.returnPressed.connect(self.name_field.native.clearFocus)
        inputs.changed.connect(self._on_inputs_changed)
        self._viewer.layers.selection.events.active.connect(self._update_field)

    def start_naming(self, layer: Layer, label: int) -> None:
        """Select `label` of `layer`, and give the field the keyboard focus."""
        self._viewer.layers.selection.active = layer
        if isinstance(layer, Labels):
            layer.selected_label = label
        self._update_field()
        self.name_field.native.setFocus()
        self.name_field.native.selectAll()

    def set_name(self, layer: Layer, label: int, name: str) -> None:
        """Name `label` of `layer`, as one undo step. A blank `name` removes the name."""
        names = rename_label(get_label_names(layer), label, name)
        if names != get_label_names(layer):
            edit = MetadataEdit.from_assignment(unwrap_proxy(layer), NAMES_KEY, names)
            self._history.get_history().execute(f"naming of label {label}", [edit])

    def _store_typed_name(self) -> None:
        field = self.name_field.native
        if field.isModified() and self._layer is not None:
            field.setModified(False)
            with self._status.catch_errors():
                self.set_name(self._layer, self._label, field.text())

    def _on_inputs_changed(self) -> None:
        self._update_field()
        with suppress(*USER_ERRORS):  # The preview controller reports invalid inputs.
            snapshot = self._inputs.get_snapshot()
            preview = self._preview.layers.find_preview(snapshot)
            if preview is not None:
                set_label_names(preview, snapshot.work.preview_names)
            for layer in (preview, snapshot.committed):
                if layer is not None and snapshot.seeds is not None:
                    set_class_names(layer, snapshot.work.seed_names)

    def _update_field(self, _: Event | None = None) -> None:
        """Display the name of the selected label, unless the user is typing that name."""
        layer = self._get_target_layer()
        label = 0 if layer is None else get_selected_label(layer)
        field = self.name_field.native
        if layer is not self._layer or label != self._label:
            self._store_typed_name()
            self._connect_layer(layer)
            self._label = label
        field.setEnabled(label != 0)
        field.setPlaceholderText(f"Name of label {label}" if label else "")
        name = get_label_names(layer).get(label, "")
        if not field.isModified() and field.text() != name:
            field.setText(name)

    def _get_target_layer(self) -> Layer | None:
        committed = unwrap_proxy(self._inputs.committed.layer)
        active_layer = unwrap_proxy(self._viewer.layers.selection.active)
        if committed is not None and committed is active_layer:
            return committed
        return unwrap_proxy(self._inputs.seeds.layer)

    def _connect_layer(self, layer: Layer | None) -> None:
        if layer is self._layer:
            return
        for name in _SELECTION_EVENT_NAMES:
            if self._layer is not None and hasattr(self._layer.events, name):
                getattr(self._layer.events, name).disconnect(self._update_field)
            if layer is not None and hasattr(layer.events, name):
                getattr(layer.events, name).connect(self._update_field)
        self._layer = layer
