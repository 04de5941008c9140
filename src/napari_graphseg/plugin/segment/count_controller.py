"""Displays the number of objects or classes on the displayed frame."""

from collections.abc import Hashable

from qtpy.QtCore import QTimer

from napari_graphseg.core.chunked_arrays import compute_fingerprint
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.core.sparse_labels import get_label_ids
from napari_graphseg.errors import USER_ERRORS
from napari_graphseg.plugin.controls.status import CountLabel, StatusLine
from napari_graphseg.plugin.jobs.runner import JobRunner
from napari_graphseg.plugin.layers.layer_grid import get_layer_data
from napari_graphseg.plugin.layers.preview_metadata import BACKGROUND_KEY, get_box_checksums
from napari_graphseg.plugin.segment.controller import Controller
from napari_graphseg.plugin.segment.input_panel import InputPanel
from napari_graphseg.plugin.segment.messages import format_label_count
from napari_graphseg.plugin.segment.preview_controller import PreviewController

_DELAY_MILLISECONDS = 30
"""The count waits, so that it does not delay the repaint of a result."""


class CountController(Controller):
    """Counts the ids of the preview and of the committed layer, on a worker thread."""

    def __init__(self, inputs: InputPanel, status: StatusLine, preview: PreviewController) -> None:
        super().__init__(inputs, status)
        self._preview = preview
        self._runner = JobRunner(self)
        self._counted_state: Hashable = None
        self.label = CountLabel()
        self.label.tooltip = "On the displayed frame, committed or not."
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.setInterval(_DELAY_MILLISECONDS)
        self._timer.timeout.connect(self._start_count)
        inputs.changed.connect(self._timer.start)
        preview.updated.connect(self._timer.start)

    @property
    def is_busy(self) -> bool:
        return self._timer.isActive() or self._runner.is_busy

    def suspend(self) -> None:
        self._timer.stop()
        self._runner.cancel_job()
        self._counted_state = None

    def _start_count(self) -> None:
        try:
            snapshot = self._inputs.get_snapshot()
        except USER_ERRORS:  # The preview controller reports invalid inputs.
            self.suspend()
            self.label.set_message("")
            return
        task = snapshot.work.task
        box = snapshot.box
        committed = snapshot.work.committed
        preview = self._preview.layers.find_preview(snapshot)
        labels = None if preview is None else get_layer_data(preview)
        background = 0 if preview is None else preview.metadata.get(BACKGROUND_KEY, 0)
        committed_checksum = None if committed is None else compute_fingerprint(committed, box)
        preview_checksums = tuple(get_box_checksums(preview).items())
        state = (task, box, background, preview_checksums, committed_checksum)
        if state == self._counted_state:
            return
        self._counted_state = state

        def describe_count(_: ProgressCallback) -> str:
            preview_ids = set() if labels is None else get_label_ids(labels, box) - {background}
            committed_ids = set() if committed is None else get_label_ids(committed, box)
            text = format_label_count(len(preview_ids | committed_ids), task)
            return f"{text}, {len(committed_ids)} committed" if committed_ids else text

        self._runner.start_job(describe_count, self.label.set_message)
