"""Detects the events that may have changed the data or the transforms of layers."""

from collections.abc import Callable

from napari.layers import Layer
from napari.utils.events import Event, EventEmitter
from qtpy.QtCore import QObject, QTimer, Signal

_DEBOUNCE_MILLISECONDS = 25
_POLL_MILLISECONDS = 500
_EDIT_EVENT_NAMES = (
    *("paint", "data", "features"),
    *("scale", "translate", "rotate", "shear", "affine", "units"),
)


class LayerWatcher(QObject):
    """Emits one signal for each burst of events on a set of layers.

    Attributes
    ----------
    changed : Signal
        Emitted after a stroke, a fill, an undo, a redo, new data or a new transform. napari
        reports undo and redo only as a redraw, which moving a slider also causes, so receivers
        must compare the data with what they last used.
    painted : Signal
        Emitted immediately for a stroke or a fill, and never for undo or redo.
    """

    changed = Signal()
    painted = Signal()

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._layers: list[Layer] = []
        # One timer serves both delays, so that an immediate update replaces a debounced one.
        self._update_timer = QTimer(self)
        self._update_timer.setSingleShot(True)
        self._update_timer.timeout.connect(self.changed)
        # A hidden layer is not redrawn, so it emits no event for an undo.
        self._poll_timer = QTimer(self)
        self._poll_timer.setInterval(_POLL_MILLISECONDS)
        self._poll_timer.timeout.connect(self._poll_hidden_layers)

    @property
    def is_pending(self) -> bool:
        """Whether an emission of `changed` is scheduled."""
        return self._update_timer.isActive()

    def set_layers(self, *layers: Layer | None) -> None:
        """Replace the watched layers. With no layer, stop watching."""
        for emitter, callback in self._list_connections():
            emitter.disconnect(callback)
        self._layers = [layer for layer in layers if layer is not None]
        for emitter, callback in self._list_connections():
            emitter.connect(callback)
        if self._layers:
            self._poll_timer.start()
        else:
            self._poll_timer.stop()
            self._update_timer.stop()

    def schedule_update(self, *_: object) -> None:
        """Emit `changed` as soon as the Qt event loop is idle."""
        self._update_timer.start(0)

    def schedule_debounced_update(self, *_: object) -> None:
        """Emit `changed` once the calls pause, without delaying a pending `schedule_update`."""
        is_immediate_pending = self.is_pending and self._update_timer.interval() == 0
        if not is_immediate_pending:
            self._update_timer.start(_DEBOUNCE_MILLISECONDS)

    def _list_connections(self) -> list[tuple[EventEmitter, Callable[[Event], None]]]:
        connections: list[tuple[EventEmitter, Callable[[Event], None]]] = []
        for layer in self._layers:
            for name in _EDIT_EVENT_NAMES:
                if hasattr(layer.events, name):
                    connections.append((getattr(layer.events, name), self._on_edit))
            connections.append((layer.events.set_data, self._on_redraw))
        return connections

    def _on_edit(self, event: Event) -> None:
        if event.type == "paint":
            self.painted.emit()
        self.schedule_update()

    def _on_redraw(self, _: Event) -> None:
        self.schedule_debounced_update()

    def _poll_hidden_layers(self) -> None:
        if any(not layer.visible and hasattr(layer, "undo") for layer in self._layers):
            self.changed.emit()
