"""Solves and propagates a sequence of frames in the background, as one step of the history."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from qtpy.QtCore import QObject, QTimer

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import crop_array
from napari_graphseg.core.progress import ProgressCallback, scale_progress
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.plugin.controls.status import StatusLine
from napari_graphseg.plugin.history.operations import LabelsEdit, MetadataEdit
from napari_graphseg.plugin.jobs.job_controller import IMAGE_CHANGED_MESSAGE, JobController
from napari_graphseg.plugin.layers.layer_grid import get_layer_data
from napari_graphseg.plugin.layers.lineage import LINEAGE_KEY
from napari_graphseg.plugin.layers.navigation import set_sliders
from napari_graphseg.plugin.layers.roles import PROPAGATED, get_layer_id, unwrap_proxy, widen_dtype
from napari_graphseg.plugin.segment.history_controller import HistoryController
from napari_graphseg.plugin.segment.input_panel import InputPanel, InputSnapshot
from napari_graphseg.plugin.segment.preview_controller import PreviewController
from napari_graphseg.plugin.segment.preview_state import PreviewState
from napari_graphseg.tracking.prediction import Prediction
from napari_graphseg.workspace.history import Operation, Step
from napari_graphseg.workspace.label_changes import LabelChanges
from napari_graphseg.workspace.lineage import Lineage
from napari_graphseg.workspace.propagation import (
    get_frame_key,
    get_time_axis,
    plan_discard,
    propagate_seeds,
)
from napari_graphseg.workspace.session_cache import SessionCache
from napari_graphseg.workspace.work import SegmentationRequest, Work

_RETRY_MILLISECONDS = 20

Chain = list[BoundingBox]
"""Boxes on consecutive frames. Each is solved, and then propagated to the next."""


@dataclass(eq=False, kw_only=True)
class PropagationRun:
    """The remaining work of one user action.

    Attributes
    ----------
    chains : list of Chain
    image_id : str
    displayed_boxes : frozenset of BoundingBox
        The view moves to each of these when it is solved.
    step : Step, optional
        The step that further edits extend, as long as it is the newest.
    on_finished : callable
        Receives whether any frame was seeded.
    """

    chains: list[Chain]
    image_id: str
    displayed_boxes: frozenset[BoundingBox] = frozenset()
    step: Step | None = None
    on_finished: Callable[[bool], None] | None = None
    finished_count: int = 0
    has_seeded: bool = False


class PropagationRunner(QObject):
    """Executes one `PropagationRun` at a time, with a job for each frame."""

    def __init__(
        self,
        inputs: InputPanel,
        status: StatusLine,
        preview: PreviewController,
        history: HistoryController,
    ) -> None:
        super().__init__(inputs)
        self._inputs = inputs
        self._status = status
        self._preview = preview
        self._history = history
        self.run: PropagationRun | None = None
        self.jobs = JobController(self, status)
        self.jobs.cancelled.connect(self.stop_run)
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(partial(self._call_or_stop, self._start_frame))

    def start_run(self, run: PropagationRun, discarded_boxes: Sequence[BoundingBox] = ()) -> None:
        """Stop the current run, discard the seeds in `discarded_boxes`, and start `run`."""
        self.stop_run()
        if discarded_boxes:
            snapshot = self._inputs.get_snapshot()
            seeds, lineage = plan_discard(snapshot.work, discarded_boxes)
            operations: list[Operation] = [plan_lineage_edit(snapshot, lineage)]
            if snapshot.propagated is not None:
                layer = unwrap_proxy(snapshot.propagated)
                operations.append(LabelsEdit.from_assignment(layer, seeds.indices, 0))
            self._record_edits(run, operations)
            self._preview.layers.clear_boxes(snapshot, discarded_boxes)
        self.run = run
        self._timer.start(_RETRY_MILLISECONDS)

    def stop_run(self) -> None:
        """Stop the current run. The frames that it has seeded stay seeded."""
        self._timer.stop()
        self.jobs.stop_job()
        self.run = None

    def _call_or_stop(self, action: Callable[[PropagationRun, InputSnapshot], None]) -> None:
        run = self.run
        if run is None:
            return
        try:
            snapshot = self._inputs.get_snapshot()
            if get_layer_id(snapshot.image) != run.image_id:
                raise InvalidInputError(IMAGE_CHANGED_MESSAGE)
            action(run, snapshot)
        except Exception as error:
            self._report_failure(error)

    def _report_failure(self, error: BaseException) -> None:
        self.stop_run()
        self._status.report_error(error)

    def _start_frame(self, run: PropagationRun, snapshot: InputSnapshot) -> None:
        if self._preview.state is not PreviewState.IDLE:  # The displayed frame has priority.
            self._timer.start(_RETRY_MILLISECONDS)
            return
        if not run.chains:
            self.run = None
            self._preview.updated.emit()
            self._inputs.watcher.schedule_update()
            if run.on_finished is not None:
                run.on_finished(run.has_seeded)
            return
        box, *following_boxes = run.chains[0]
        if snapshot.work.get_box_at(box.start) != box:
            raise InvalidInputError("Stopped, because the region or the axes changed.")
        request = snapshot.work.create_request(box)
        known_labels = None
        if self._preview.layers.is_up_to_date(snapshot, request):
            layer = self._preview.layers.find_preview(snapshot)
            known_labels = np.array(crop_array(get_layer_data(layer), box))
        total_count = run.finished_count + sum(map(len, run.chains))
        fractions = run.finished_count / total_count, (run.finished_count + 1) / total_count

        def process_frame(
            progress: ProgressCallback,
        ) -> tuple[np.ndarray | None, Prediction | None]:
            labels = known_labels
            if labels is None and request.is_solvable:
                result = SessionCache().solve(request, scale_progress(progress, *fractions))
                labels = np.asarray(result.labels)
            progress(fractions[1])
            if not following_boxes:
                return labels, None
            return labels, propagate_seeds(request.work, labels, box, following_boxes[0])

        self.jobs.start_job(
            process_frame,
            lambda result: self._call_or_stop(partial(self._finish_frame, request, *result)),
            on_failed=self._report_failure,
        )

    def _finish_frame(
        self,
        request: SegmentationRequest,
        labels: np.ndarray | None,
        prediction: Prediction | None,
        run: PropagationRun,
        snapshot: InputSnapshot,
    ) -> None:
        self._timer.start(0)
        box = request.box
        if not request.equals(snapshot.work.create_request(box)):
            return  # The frame was edited during the job, and is processed again.
        chain = run.chains[0]
        del chain[0]
        run.finished_count += 1
        if prediction is not None:
            self._apply_prediction(run, snapshot, box, chain[0], prediction)
            snapshot = self._inputs.get_snapshot()
        elif chain and run.step is not None:
            # No object is left, but a correction must still propagate as far as this run.
            lineage = _record_frame_step(snapshot.work, box, chain[0])
            self._record_edits(run, [plan_lineage_edit(snapshot, lineage)])
        if not chain:
            del run.chains[0]
        if labels is None:
            self._preview.layers.clear_boxes(snapshot, [box])
        else:
            self._preview.layers.show_labels(snapshot, snapshot.work.create_request(box), labels)
        if box in run.displayed_boxes and run.has_seeded:
            time_axis = get_time_axis(snapshot.work.source)
            set_sliders(self._inputs.viewer, snapshot.grid, box.start, [time_axis])
            if labels is not None:
                self._preview.ensure_solved()  # It then leaves the status line alone.

    def _apply_prediction(
        self,
        run: PropagationRun,
        snapshot: InputSnapshot,
        box: BoundingBox,
        target: BoundingBox,
        prediction: Prediction,
    ) -> None:
        layer = snapshot.propagated
        if layer is None:
            layer = self._inputs.add_layer(snapshot, PROPAGATED)
            layer.visible = False
        widen_dtype(layer, int(prediction.seeds.max()))
        changes = LabelChanges.from_box(get_layer_data(layer), target, prediction.seeds)
        lineage = _record_frame_step(snapshot.work, box, target)
        lineage = replace(lineage, parents={**lineage.parents, **prediction.parents})
        edit = LabelsEdit(unwrap_proxy(layer), changes)
        self._record_edits(run, [edit, plan_lineage_edit(snapshot, lineage)])
        run.has_seeded = True

    def _record_edits(self, run: PropagationRun, operations: Sequence[Operation]) -> None:
        history = self._history.get_history()
        if run.step is not None and history.last_step is run.step:
            history.amend(operations)
        else:
            history.execute("propagation", operations)
        run.step = history.last_step


def _record_frame_step(work: Work, box: BoundingBox, target: BoundingBox) -> Lineage:
    """Return the lineage of `work`, with `target` marked as propagated from `box`."""
    axis = get_time_axis(work.source)
    frame_step = {get_frame_key(work, target): target.start[axis] - box.start[axis]}
    return replace(work.lineage, frame_steps={**work.lineage.frame_steps, **frame_step})


def plan_lineage_edit(snapshot: InputSnapshot, lineage: Lineage) -> Operation:
    """Return the operation that stores `lineage` with the image of `snapshot`."""
    return MetadataEdit.from_assignment(unwrap_proxy(snapshot.image), LINEAGE_KEY, lineage)
