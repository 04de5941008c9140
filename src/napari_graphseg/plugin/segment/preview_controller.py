"""Updates the preview whenever the seeds or the settings change."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from magicgui.widgets import CheckBox
from napari.utils.events import Event
from qtpy.QtCore import Signal

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import MAX_DENSE_PIXELS
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.errors import USER_ERRORS, InvalidInputError
from napari_graphseg.plugin.controls.layout import create_button
from napari_graphseg.plugin.controls.status import StatusLine
from napari_graphseg.plugin.jobs.job_controller import JobController
from napari_graphseg.plugin.jobs.runner import (
    Job,
    ResultT,
)
from napari_graphseg.plugin.layers.roles import find_layer, get_layer_id
from napari_graphseg.plugin.segment import messages
from napari_graphseg.plugin.segment.controller import Controller, Section, SectionWidgets
from napari_graphseg.plugin.segment.input_panel import InputPanel, InputSnapshot
from napari_graphseg.plugin.segment.preview_layers import PreviewLayers
from napari_graphseg.plugin.segment.preview_state import (
    PendingRequest,
    PreviewState,
    SolvedCallback,
)
from napari_graphseg.plugin.segment.solve_sequence import Draft, Solution, SolveSequence
from napari_graphseg.plugin.segment.task_selector import validate_task_options
from napari_graphseg.workspace.found_objects import get_object_classes
from napari_graphseg.workspace.preview_result import (
    PreviewResult,
)
from napari_graphseg.workspace.session_cache import SessionCache
from napari_graphseg.workspace.view_preview import ViewPreview
from napari_graphseg.workspace.work import SegmentationRequest

_MAX_PREPARED_PIXELS = 1 << 24
"""A larger box is not prepared in advance, because a preparation cannot be cancelled."""


class PreviewController(Controller):
    """Solves the displayed box whenever its request differs from the one last handled.

    Attributes
    ----------
    updated : Signal
        Emitted after a solve has rewritten the preview layer, or missing seeds have cleared it.
    """

    updated = Signal()

    def __init__(self, inputs: InputPanel, status: StatusLine) -> None:
        super().__init__(inputs, status)
        self.layers = PreviewLayers(self._viewer)
        self.jobs = JobController(self, status)
        self._sequence = SolveSequence(inputs, self.jobs, self, status.set_message)
        self._pending: PendingRequest | None = None
        self._handled_request: SegmentationRequest | None = None
        self._previewed_box: BoundingBox | None = None  # of a preview of only the view
        self._last_solution: Solution | None = None
        self.live = CheckBox(text="Live", value=True, tooltip="Segment after every stroke.")
        self.segment_button = create_button(
            "Segment", self.start_segmentation, "Segment now, without cached results."
        )
        self.show_confidence = CheckBox(
            text="Show confidence", tooltip="Uncertain pixels turn yellow."
        )
        self.show_maps = CheckBox(text="Show the method's maps", tooltip="Such as its boundaries.")

        inputs.changed.connect(self._update_preview)
        inputs.seeds.changed.connect(self._schedule_recheck)
        self.live.changed.connect(self._schedule_recheck)
        self.show_confidence.changed.connect(self._on_map_selection_changed)
        self.show_maps.changed.connect(self._on_map_selection_changed)
        self.jobs.cancelled.connect(self.stop_job)
        self._viewer.dims.events.ndisplay.connect(self._on_ndisplay_changed)
        self._viewer.scene.camera.events.connect(self._on_camera_changed)

    @property
    def state(self) -> PreviewState:
        """What the controller is waiting for."""
        return PreviewState.IDLE if self._pending is None else self._pending.state

    @property
    def is_busy(self) -> bool:
        return self._pending is not None or self._inputs.watcher.is_pending

    @property
    def session_cache(self) -> SessionCache:
        """The solver's cache, which only a job of `start_job` may use."""
        return self._sequence.session_cache

    def get_displayed_result(self, request: SegmentationRequest) -> PreviewResult | None:
        """Return the latest result, if it is that of `request`."""
        if self._last_solution is not None and request.equals(self._last_solution[0]):
            return self._last_solution[1]
        return None

    def get_section_widgets(self) -> SectionWidgets:
        return {Section.GUIDANCE: [self.show_confidence, self.show_maps]}

    def suspend(self) -> None:
        """Stop the current job and release all cached data."""
        self.stop_job()
        self._sequence.reset_solvers()
        self.layers = PreviewLayers(self._viewer)
        self._handled_request = None
        self._previewed_box = None
        self._last_solution = None

    def start_segmentation(self) -> None:
        """Stop the current job, and solve the displayed box without cached results."""
        self._sequence.reset_solvers()
        self.ensure_solved(force=True)

    def ensure_solved(
        self, on_solved: SolvedCallback | None = None, *, force: bool = False
    ) -> None:
        """Solve the displayed box if it is outdated or `force` is set, then call `on_solved`."""
        with self._status.catch_errors():
            snapshot, request = self._read_request()
            validate_task_options(request.work)
            if not request.is_solvable:
                raise InvalidInputError(self._describe_missing_seeds(snapshot, request))
            pending = self._pending
            if not force and pending is not None and _is_solving(pending, request):
                pending.on_solved = on_solved
                pending.is_live = False
                return
            self.stop_job()
            self._handled_request = request
            if force or not self.layers.is_up_to_date(snapshot, request):
                self._start_solve(PendingRequest(snapshot, request, on_solved=on_solved))
            elif on_solved is not None:
                on_solved(snapshot, request)

    def start_job(
        self,
        snapshot: InputSnapshot,
        request: SegmentationRequest,
        job: Job[ResultT],
        on_finished: Callable[[ResultT], None],
        message: str,
    ) -> None:
        """Run `job` on the thread that may use `session_cache`. A change of `request` stops it."""
        self._handled_request = request
        self._pending = PendingRequest(snapshot, request, PreviewState.RUNNING_JOB)
        finish_job = partial(self._finish_job, self._pending, on_finished)
        self.jobs.start_job(job, finish_job, message, on_failed=self.report_job_error)

    def cancel_waiting_action(self) -> None:
        """Cancel a commit or another action that waits for a job, and check the inputs again."""
        pending = self._pending
        if pending is not None and (pending.on_solved or pending.state is PreviewState.RUNNING_JOB):
            self.stop_job()
            self._handled_request = None
            self._status.set_message("Stopped, because an edit was undone or redone.")
        self._inputs.watcher.schedule_update()

    def suppress_seed_hint(self) -> None:
        """Handle an unsolvable request now, so that its hint does not replace the next status."""
        snapshot, request = self._read_request()
        if not request.is_solvable:
            self._handled_request = request
            self._clear_preview(snapshot, request)

    def is_current(self, pending: PendingRequest) -> bool:
        """Process any change that is not yet signaled, and return whether `pending` survives it."""
        if self._inputs.watcher.is_pending:
            self._update_preview()
        if self._pending is not None:
            image_id = get_layer_id(self._pending.snapshot.image)
            if find_layer(self._viewer, image_id) is None:
                self.stop_job()
                self._schedule_recheck()  # Another layer may have the same pixels.
        return self._pending is pending

    def show_draft(self, pending: PendingRequest, draft: Draft) -> None:
        """Display approximate labels."""
        if isinstance(draft, ViewPreview):
            self.layers.show_view(pending.snapshot, pending.request, draft)
        else:
            self.layers.show_labels(pending.snapshot, pending.request, draft, is_exact=False)
        self._status.set_message(messages.describe_draft(pending, draft))
        if pending.ends_with_draft:
            self.updated.emit()

    def finish_solve(self, pending: PendingRequest, result: PreviewResult) -> None:
        """Display `result` and run the action that waits for it, if `pending` is current."""
        self._finish_job(pending, partial(self._show_result, pending), result)

    def stop_job(self, message: str | None = None) -> None:
        """Stop the current job, if there is one, and display any `message`."""
        self.jobs.stop_job()
        self._pending = None
        if message is not None:
            self._status.set_message(message)

    def report_job_error(self, error: BaseException) -> None:
        """Display the error that ended the current job."""
        self._pending = None
        self._status.report_error(error)

    def _update_preview(self) -> None:
        try:
            snapshot, request = self._read_request()
            validate_task_options(request.work)
        except USER_ERRORS as error:
            self._on_invalid_inputs(error)
            return
        if request.equals(self._handled_request) and not self._has_view_changed(snapshot, request):
            return
        if self._pending is not None:
            # New strokes do not stop a job if Live is off or an action waits for it.
            survives_strokes = self._pending.on_solved is not None or not self.live.value
            if survives_strokes and request.session_key == self._pending.request.session_key:
                return
            self.stop_job("Stopped, because the image, the view or a setting changed.")
        self._handled_request = request
        displays_maps = self.show_confidence.value or self.show_maps.value
        if not self.live.value:
            if request.work.capabilities.has_expensive_setup:
                self._prepare_session(snapshot, request)
        elif not request.is_solvable:
            self._status.set_message(self._describe_missing_seeds(snapshot, request))
            self._clear_preview(snapshot, request)
        elif displays_maps or not self.layers.is_up_to_date(snapshot, request):
            self._start_solve(PendingRequest(snapshot, request, is_live=True))
        else:
            self._status.set_message("The preview is up to date.")

    def _has_view_changed(self, snapshot: InputSnapshot, request: SegmentationRequest) -> bool:
        """Return whether a preview of only the view is displayed, and other pixels are visible."""
        is_requested = self._pending is not None and not self._pending.is_live
        if self._previewed_box is None or is_requested or not self.live.value:
            return False
        return self._sequence.get_view_box(snapshot, request) != self._previewed_box

    def _start_solve(self, pending: PendingRequest) -> None:
        pending.map_flags = (self.show_confidence.value, self.show_maps.value)
        self._pending = pending
        self._previewed_box = None
        if pending.ends_with_draft:
            self._previewed_box = self._sequence.get_view_box(pending.snapshot, pending.request)
        self._sequence.start(pending, self._last_solution)

    def _finish_job(
        self, pending: PendingRequest, on_finished: Callable[[ResultT], None], result: ResultT
    ) -> None:
        if not self.is_current(pending):
            return
        self._pending = None
        with self._status.catch_errors():
            on_finished(result)
            if pending.on_solved is not None:
                pending.on_solved(pending.snapshot, pending.request)
        if pending.on_solved is not None or self._handled_request is not pending.request:
            self._inputs.watcher.schedule_update()

    def _show_result(self, pending: PendingRequest, result: PreviewResult) -> None:
        snapshot = pending.snapshot
        request = pending.request
        message = messages.describe_result(request, result)
        self._previewed_box = None
        if result.is_whole:
            self.layers.replace_labels(snapshot, request, result.labels)
            self._last_solution = None
        else:
            self.layers.show_labels(snapshot, request, result.labels)
            self._last_solution = (request, result)
        self.layers.record_object_classes(snapshot, get_object_classes(result.solution))
        self.layers.show_maps(snapshot, result.maps, request.box)
        if result.is_whole and self.live.value:
            self.live.value = False
            message += f" {messages.TOO_LARGE_MESSAGE}"
        self._status.set_message(message)
        self.updated.emit()

    def _clear_preview(self, snapshot: InputSnapshot, request: SegmentationRequest) -> None:
        self._previewed_box = None
        self.layers.clear_boxes(snapshot, [request.box])
        self.layers.clear_maps(snapshot)
        self.updated.emit()
        self._prepare_session(snapshot, request)

    def _prepare_session(self, snapshot: InputSnapshot, request: SegmentationRequest) -> None:
        """Run the computation that does not depend on the seeds, while the user paints."""
        session_cache = self.session_cache

        def prepare_session(_: ProgressCallback) -> None:
            session_cache.get_session(request).prepare()

        def report_ready(_: None) -> None:
            hint = "Press Segment."
            if not request.is_solvable:
                hint = self._describe_missing_seeds(snapshot, request)
            self._status.set_message(f"The model is ready. {hint}")

        pixel_count = request.box.size
        if request.work.capabilities.has_expensive_setup and 0 < pixel_count <= MAX_DENSE_PIXELS:
            message = "Preparing the model. You can continue to paint…"
            self.start_job(snapshot, request, prepare_session, report_ready, message)
        elif request.label_ids and pixel_count <= _MAX_PREPARED_PIXELS:
            self.jobs.start_silent_job(prepare_session)  # The next solve reports any error.

    def _read_request(self) -> tuple[InputSnapshot, SegmentationRequest]:
        snapshot = self._inputs.get_snapshot()
        return snapshot, snapshot.work.create_request(snapshot.box)

    def _describe_missing_seeds(self, snapshot: InputSnapshot, request: SegmentationRequest) -> str:
        is_3d_view = self._viewer.dims.ndisplay == 3
        return messages.describe_missing_seeds(snapshot, request, is_3d_view=is_3d_view)

    def _schedule_recheck(self) -> None:
        """Handle the current request again, unless a running job is already doing so."""
        self._handled_request = None if self._pending is None else self._pending.request
        self._inputs.watcher.schedule_update()

    def _on_invalid_inputs(self, error: Exception) -> None:
        was_running = self._pending is not None
        self.stop_job()
        self._handled_request = None
        if not self._inputs.image.value:
            self.suspend()
            message = "Stopped, because the image was removed." if was_running else str(error)
            self._status.set_message(message)
        elif was_running or self.live.value:
            self._status.report_error(error)

    def _on_ndisplay_changed(self, _: Event) -> None:
        if self._handled_request is not None and not self._handled_request.is_solvable:
            self._schedule_recheck()  # The hint differs between the 2D and 3D views.

    def _on_camera_changed(self, _: Event) -> None:
        if self._previewed_box is not None:
            self._inputs.watcher.schedule_debounced_update()

    def _on_map_selection_changed(self) -> None:
        with suppress(*USER_ERRORS):
            snapshot, request = self._read_request()
            if request.is_solvable and self._previewed_box is None:
                self.ensure_solved(force=True)
            else:
                self.layers.show_maps(snapshot, {}, request.box)


def _is_solving(pending: PendingRequest, request: SegmentationRequest) -> bool:
    return pending.state is not PreviewState.RUNNING_JOB and request.equals(pending.request)
