"""The base class of the inpainting and colorization widgets."""

import time
from collections.abc import Callable, Sequence

from magicgui.widgets import Widget
from napari import Viewer
from napari.layers import Image
from napari.utils.events import Event

from napari_graphseg.plugin.controls.dock_widget import DockWidget
from napari_graphseg.plugin.controls.layer_selectors import InputLayerSelector, LayerComboBox
from napari_graphseg.plugin.controls.layout import CollapsibleSection
from napari_graphseg.plugin.jobs.job_controller import IMAGE_CHANGED_MESSAGE, JobController
from napari_graphseg.plugin.jobs.runner import Job, ResultT
from napari_graphseg.plugin.layers.roles import get_layer_id
from napari_graphseg.plugin.layers.watcher import LayerWatcher
from napari_graphseg.plugin.restoration.layer_io import LabelsSnapshot, RestorationOutputLayers


class RestorationWidgetBase(DockWidget):
    """Runs one job at a time on the selected image, and stops it if the image changes.

    A subclass creates `strokes`, implements `_update_preview` and calls `_arrange_controls`.
    """

    strokes: LayerComboBox

    def __init__(self, viewer: Viewer) -> None:
        super().__init__(viewer)
        self._outputs = RestorationOutputLayers(viewer)
        self._connected_image: Image | None = None
        self._previewed_inputs: tuple[LabelsSnapshot, object] | None = None
        self.selector = InputLayerSelector(viewer)
        self.jobs = JobController(self.native, self.status)
        self.watcher = LayerWatcher(self.native)
        self.selector.image.changed.connect(self._watch_layers)
        self.watcher.changed.connect(self._update_preview)

    @property
    def is_busy(self) -> bool:
        """Whether a job is running or an update is scheduled."""
        return self.jobs.is_busy or self.watcher.is_pending

    def _update_preview(self) -> None:
        """Update the preview if the strokes or the options have changed."""
        raise NotImplementedError

    def _arrange_controls(self, widgets: Sequence[Widget], advanced: Widget) -> None:
        advanced_section = CollapsibleSection("Advanced", [advanced])
        self.extend([*widgets, self.jobs.panel, self.status, advanced_section])
        self.native.layout().addStretch()
        self._watch_layers()

    def _record_inputs(self, strokes: LabelsSnapshot, settings: object) -> bool:
        """Record the inputs of a preview, and return whether they differ from the previous ones."""
        previous_inputs = self._previewed_inputs
        self._previewed_inputs = (strokes, settings)
        if previous_inputs is None:
            return True
        previous_strokes, previous_settings = previous_inputs
        return previous_settings != settings or not previous_strokes.equals(strokes)

    def _start_timed_job(
        self, job: Job[ResultT], on_finished: Callable[[ResultT, float], None], message: str
    ) -> None:
        """Start `job`. `on_finished` receives its result and the elapsed seconds."""
        start_time = time.perf_counter()
        self.jobs.start_job(
            job, lambda result: on_finished(result, time.perf_counter() - start_time), message
        )

    def _stop_with_error(self, error: BaseException) -> None:
        self.jobs.stop_job()
        self.status.report_error(error)

    def _discard_image_state(self, _: Event | None = None) -> None:
        """Discard the state that was computed from the image."""
        self._previewed_inputs = None
        if self.jobs.is_busy:
            self.jobs.stop_job()
            self.status.set_message(IMAGE_CHANGED_MESSAGE)

    def _watch_layers(self) -> None:
        image = self.selector.image.layer if self._is_open else None
        previous = self._connected_image
        if image is None or previous is None or get_layer_id(image) != get_layer_id(previous):
            self._connect_image(image)
        if image is None:
            self.watcher.set_layers()
        else:
            self.watcher.set_layers(image, self.strokes.layer)
            self.watcher.schedule_update()

    def _connect_image(self, image: Image | None) -> None:
        schedule_update = self.watcher.schedule_debounced_update
        if self._connected_image is not None:
            self._connected_image.events.data.disconnect(self._discard_image_state)
            self._connected_image.events.contrast_limits.disconnect(schedule_update)
        if image is not None:
            image.events.data.connect(self._discard_image_state)
            image.events.contrast_limits.connect(schedule_update)
        self._connected_image = image
        self._discard_image_state()

    def _on_opened(self) -> None:
        self._watch_layers()

    def _on_closed(self) -> None:
        self._watch_layers()
