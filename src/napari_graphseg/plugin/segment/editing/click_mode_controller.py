"""The mode in which each click or stroke starts a new object."""

from magicgui.widgets import CheckBox
from napari.layers import Labels, Layer
from napari.utils.events import Event, EventEmitter

from napari_graphseg.plugin.controls.status import StatusLine
from napari_graphseg.plugin.layers.roles import unwrap_proxy
from napari_graphseg.plugin.segment.controller import Controller
from napari_graphseg.plugin.segment.input_panel import InputPanel
from napari_graphseg.plugin.segment.label_selector import LabelSelector, get_selected_label
from napari_graphseg.workspace.task import Task


class ClickModeController(Controller):
    """Selects an unused label after each seed that marks an object."""

    def __init__(self, inputs: InputPanel, status: StatusLine, selector: LabelSelector) -> None:
        super().__init__(inputs, status)
        self._label_selector = selector
        self._emitter: EventEmitter | None = None
        self._has_new_object = False
        self.check_box = CheckBox(
            text="Each click is a new object",
            tooltip="Select an unused label after each click or stroke, except on the background.",
        )
        self.check_box.changed.connect(self._on_toggled)
        inputs.seeds.changed.connect(self._connect_seeds)
        inputs.changed.connect(self._start_next_object)
        inputs.task.changed.connect(self._update_check_box)

    def suspend(self) -> None:
        self.check_box.value = False

    def _update_check_box(self) -> None:
        """Offer the mode only while a label is an object. In the other tasks it is a class."""
        is_available = self._inputs.task.value is Task.PAINTED_OBJECTS
        self.check_box.visible = is_available
        self.check_box.value = self.check_box.value and is_available

    def _on_toggled(self, is_enabled: bool) -> None:
        if is_enabled:
            if self._inputs.seeds.layer is None:
                self._label_selector.add_seeds_layer()
            self._label_selector.select_next_label()
        self._connect_seeds()

    def _connect_seeds(self) -> None:
        if self._emitter is not None:
            self._emitter.disconnect(self._on_seeds_edited)
            self._emitter = None
        seeds = unwrap_proxy(self._inputs.seeds.layer)
        if seeds is not None and self.check_box.value:
            self._emitter = seeds.events.paint if isinstance(seeds, Labels) else seeds.events.data
            self._emitter.connect(self._on_seeds_edited)

    def _on_seeds_edited(self, event: Event) -> None:
        seeds = event.source
        is_object = get_selected_label(seeds) not in (0, self._inputs.background.value)
        # napari has yet to store the seed, so the label changes with the next update.
        self._has_new_object |= is_object and _is_new_seed(seeds, event)

    def _start_next_object(self) -> None:
        if self._has_new_object:
            self._has_new_object = False
            self._label_selector.select_next_label()


def _is_new_seed(seeds: Layer, event: Event) -> bool:
    if isinstance(seeds, Labels):
        return bool(seeds.mode == "paint")
    return bool(seeds.mode == "add" and event.action == "added")
