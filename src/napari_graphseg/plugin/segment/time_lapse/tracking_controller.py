"""The actions on a whole time-lapse: tracking, linking, and exporting the tracks."""

from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QFileDialog

from napari_graphseg.core.progress import ProgressCallback, scale_progress
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.plugin.controls.layout import create_button, create_row
from napari_graphseg.plugin.controls.status import StatusLine, format_count
from napari_graphseg.plugin.history.operations import LabelsEdit, MetadataEdit
from napari_graphseg.plugin.jobs.job_controller import JobController
from napari_graphseg.plugin.layers.label_names import NAMES_KEY
from napari_graphseg.plugin.layers.preview_metadata import OBJECT_CLASSES_KEY
from napari_graphseg.plugin.layers.roles import COMMITTED, get_layer_id, unwrap_proxy, widen_dtype
from napari_graphseg.plugin.segment.controller import (
    Controller,
    KeyBindings,
    Section,
    SectionWidgets,
)
from napari_graphseg.plugin.segment.export import ExportSnapshot
from napari_graphseg.plugin.segment.history_controller import HistoryController
from napari_graphseg.plugin.segment.input_panel import InputPanel, InputSnapshot
from napari_graphseg.plugin.segment.preview_controller import PreviewController
from napari_graphseg.plugin.segment.project_state import list_input_files
from napari_graphseg.plugin.segment.time_lapse.propagation_controller import PropagationController
from napari_graphseg.plugin.segment.time_lapse.propagation_run import plan_lineage_edit
from napari_graphseg.tracking.ctc import validate_ctc_directory, write_ctc
from napari_graphseg.tracking.detections import detect_objects
from napari_graphseg.tracking.frames import iter_label_frames
from napari_graphseg.tracking.track_points import TrackPoints
from napari_graphseg.workspace.autosave import copy_annotations
from napari_graphseg.workspace.history import Operation, Step
from napari_graphseg.workspace.task import Task
from napari_graphseg.workspace.tracks import (
    LinkedObjects,
    arrange_frames,
    get_track_spacing,
    link_objects,
)

_SOLVE_FRACTION = 0.7


class TrackingController(Controller):
    """The Track, Link committed and Export tracks buttons."""

    def __init__(
        self,
        inputs: InputPanel,
        status: StatusLine,
        preview: PreviewController,
        history: HistoryController,
        propagation: PropagationController,
    ) -> None:
        super().__init__(inputs, status)
        self._preview = preview
        self._history = history
        self._propagation = propagation
        self.jobs = JobController(self, status)
        self.track_button = create_button(
            "Track (Shift-T)", self.track_objects, "Follow this frame's objects through all frames."
        )
        self.link_button = create_button(
            "Link committed",
            self.link_committed_objects,
            "Give the committed objects of all frames, from any tool, the ids of their tracks.",
        )
        self.export_button = create_button(
            "Export tracks…", self.export_tracks, "In the Cell Tracking Challenge's layout."
        )

    @property
    def is_busy(self) -> bool:
        return self.jobs.is_busy

    def get_section_widgets(self) -> SectionWidgets:
        panels = [self.jobs.panel, self._propagation.runner.jobs.panel]
        row = create_row(self.link_button, self.export_button)
        return {Section.TIME_LAPSE: [self.track_button, *panels, row]}

    def get_key_bindings(self) -> KeyBindings:
        return {"Shift-T": self.track_objects}

    def suspend(self) -> None:
        self.jobs.stop_job()

    def track_objects(self) -> None:
        """Propagate the painted objects or, for All objects, find and link those of all frames."""
        if self._inputs.task.value is Task.ALL_OBJECTS:
            self.link_committed_objects()
        else:
            self._propagation.propagate_everywhere()

    def link_committed_objects(self) -> None:
        """Replace the ids of the committed objects by those of their tracks."""
        with self._status.catch_errors():
            self._propagation.runner.stop_run()
            snapshot = self._inputs.get_snapshot()
            last_step = self._history.get_history().last_step
            job = partial(link_objects, copy_annotations(snapshot.work))
            self.jobs.start_job(job, partial(self._commit_tracks, snapshot, last_step), "Tracking…")

    def export_tracks(self, directory: str | Path | None = None) -> None:
        """Write the labels of all frames and the lineage. Without `directory`, ask for one."""
        with self._status.catch_errors():
            snapshot = self._inputs.get_snapshot()
            if not snapshot.work.lineage.has_tracks:
                raise InvalidInputError("There are no tracks. Press Track first.")
            directory = directory or QFileDialog.getExistingDirectory(None, "Export tracks")
            if not directory:
                return
            validate_ctc_directory(directory)
            input_files = list_input_files(self._viewer, snapshot.input_layer_ids)
            export = ExportSnapshot.from_viewer(snapshot, self._preview.layers, input_files)
            job = partial(_write_tracks, export, Path(directory))
            self.jobs.start_job(job, self._status.set_message, "Exporting tracks…")

    def _commit_tracks(
        self, linked_snapshot: InputSnapshot, last_step: Step | None, linked: LinkedObjects
    ) -> None:
        snapshot = self._inputs.get_snapshot()
        is_unchanged = (
            self._history.get_history().last_step is last_step
            and get_layer_id(snapshot.image) == get_layer_id(linked_snapshot.image)
            and snapshot.input_layer_ids == linked_snapshot.input_layer_ids
            and snapshot.grid.matches(linked_snapshot.grid)
        )
        if not is_unchanged:
            raise InvalidInputError("The project changed during tracking. Press Track again.")
        layer = snapshot.committed
        if layer is None:
            layer = self._inputs.add_layer(snapshot, COMMITTED)
        layer = unwrap_proxy(layer)
        objects = linked.objects
        track_count = int(objects.labels.max(initial=0))
        widen_dtype(layer, track_count)
        operations: list[Operation] = [
            LabelsEdit.from_assignment(layer, objects.indices, objects.labels),
            MetadataEdit.from_assignment(layer, OBJECT_CLASSES_KEY, linked.classes),
            MetadataEdit.from_assignment(layer, NAMES_KEY, linked.names),
            plan_lineage_edit(snapshot, linked.lineage),
        ]
        self._history.get_history().execute("tracking", operations)
        preview = self._preview.layers
        preview.clear_boxes(snapshot, list(preview.get_displayed_requests(snapshot)))
        self._preview.suppress_seed_hint()
        division_count = len(set(linked.lineage.parents.values()))
        self._status.set_message(
            f"Committed {format_count(track_count, 'track')} with "
            f"{format_count(division_count, 'division')}."
        )


def _write_tracks(export: ExportSnapshot, directory: Path, progress: ProgressCallback) -> str:
    source = export.work.source
    result = export.solve_all_frames(scale_progress(progress, 0, _SOLVE_FRACTION))
    labels = arrange_frames(result.export_labels(), source)
    spacing = get_track_spacing(source)
    frames = [detect_objects(frame, spacing) for frame in iter_label_frames(labels)]
    points = TrackPoints.from_detections(frames)
    write_ctc(
        directory,
        labels,
        points,
        export.work.lineage.parents,
        inputs=export.input_files,
        progress=scale_progress(progress, _SOLVE_FRACTION, 1),
    )
    return f"Saved {format_count(len(points.spans), 'track')} to {directory}."
