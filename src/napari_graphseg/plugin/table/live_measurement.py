"""Keeps the measurement of the selected Labels layer up to date."""

from functools import partial

from napari import Viewer
from napari.layers import Labels, Layer
from napari.utils.events import Event
from qtpy.QtCore import QObject, Signal

from napari_graphseg.plugin.controls.layer_selectors import LayerComboBox
from napari_graphseg.plugin.controls.status import StatusLine
from napari_graphseg.plugin.jobs.job_controller import JobController
from napari_graphseg.plugin.layers import roles
from napari_graphseg.plugin.layers.layer_grid import LayerGrid
from napari_graphseg.plugin.layers.watcher import LayerWatcher
from napari_graphseg.plugin.table.layer_measurement import (
    LayerMeasurement,
    MeasurementRequest,
    find_images,
    find_object_layers,
)

_RESULT_ROLES = (roles.OUTPUT, roles.COMMITTED)


class _LabelsComboBox(LayerComboBox):
    """Omits the scratch layer of the editing tools."""

    def list_layers(self) -> list[Layer]:
        layers = super().list_layers()
        return [layer for layer in layers if roles.get_layer_role(layer) != roles.TOOL]


class LiveMeasurement(QObject):
    """Measures `layers` after each change, and emits `updated` when `result` is replaced.

    A change during a job waits for it, so that moving a slider cannot restart it indefinitely.
    """

    updated = Signal()

    def __init__(self, viewer: Viewer, parent: QObject, status: StatusLine) -> None:
        super().__init__(parent)
        self.result: LayerMeasurement | None = None
        self.layers: list[Labels] = []
        self._viewer = viewer
        self._status = status
        self._paint_count = 0
        self._is_outdated = False
        self._is_automatic = True
        self._is_open = False
        self.selector = _LabelsComboBox(viewer, Labels, tooltip="The Labels layer to measure.")
        self.jobs = JobController(self, status)
        self._watcher = LayerWatcher(self)
        self._watcher.changed.connect(self._start_measurement)
        self._watcher.painted.connect(self._count_stroke)
        self.selector.changed.connect(self._on_layer_selected, max_args=0)
        self.jobs.cancelled.connect(self._deselect_layer)

    @property
    def is_busy(self) -> bool:
        """Whether `result` is about to be replaced or confirmed."""
        return self.jobs.is_busy or self._watcher.is_pending

    def set_open(self, is_open: bool) -> None:
        """Connect to the viewer's events, or disconnect from them."""
        self._is_open = is_open
        events = self._viewer.layers.events
        for emitter in (events.inserted, events.removed, events.renamed):
            if is_open:
                emitter.connect(self._on_layers_changed)
            else:
                emitter.disconnect(self._on_layers_changed)
        if is_open:
            self._watcher.schedule_update()
        else:
            self._set_layers([])

    def _deselect_layer(self) -> None:
        """Stop following the layer after Cancel, or its next redraw would restart the job."""
        self.selector.select_layer(None)

    def _count_stroke(self) -> None:
        self._paint_count += 1

    def _on_layers_changed(self, _: Event) -> None:
        self._watcher.schedule_update()

    def _on_layer_selected(self) -> None:
        was_removed = any(layer not in self._viewer.layers for layer in self.layers)
        self._is_automatic = was_removed and self.selector.layer is None
        if self._is_open:
            self._watcher.schedule_update()

    def _select_default_layer(self) -> None:
        """Select the topmost visible result of the plugin, or else a layer of the user."""
        candidates = [
            layer
            for layer in self.selector.list_layers()
            if roles.get_layer_role(layer) in (*_RESULT_ROLES, None)
        ]
        candidates.sort(key=lambda layer: (roles.get_layer_role(layer) is None, not layer.visible))
        with self.selector.changed.blocked():
            self.selector.select_layer(next(iter(candidates), None))

    def _set_layers(self, layers: list[Labels]) -> None:
        images = find_images(self._viewer, LayerGrid.from_layer(layers[0])) if layers else []
        if layers != self.layers:
            self.jobs.stop_job()
            for layer in self.layers:
                layer.events.metadata.disconnect(self._on_layers_changed)
            for layer in layers:
                layer.events.metadata.connect(self._on_layers_changed)
            self.layers = layers
            self._set_result(None)
        self._watcher.set_layers(*layers, *(image for image, _ in images))

    def _start_measurement(self) -> None:
        if self._is_automatic:
            self._select_default_layer()
        layer = self.selector.layer
        self._set_layers([] if layer is None else find_object_layers(self._viewer, layer))
        self._is_outdated = self.jobs.is_busy
        if self._is_outdated or not self.layers:
            return
        try:
            request = MeasurementRequest.from_layers(self._viewer, self.layers, self._paint_count)
        except Exception as error:
            self._report_failure(error)
            return
        job = partial(request.measure_layers, self.result)
        self.jobs.start_job(job, self._finish_job, on_failed=self._report_failure)

    def _finish_job(self, result: LayerMeasurement) -> None:
        self._set_result(result)
        if self._is_outdated:
            self._watcher.schedule_update()

    def _report_failure(self, error: BaseException) -> None:
        self._set_result(None)
        self._status.report_error(error)
        if self._is_outdated:
            self._is_outdated = False
            self._watcher.schedule_update()

    def _set_result(self, result: LayerMeasurement | None) -> None:
        if result is not self.result:
            self.result = result
            self._status.set_message("")
            self.updated.emit()
