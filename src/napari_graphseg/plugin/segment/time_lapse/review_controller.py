"""Displays the tracks and their doubtful events, and cuts and relinks tracks."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from magicgui.widgets import Label, Select, SpinBox
from napari.layers import Labels, Points

from napari_graphseg.core.sparse_labels import SparseLabels
from napari_graphseg.errors import USER_ERRORS, InvalidInputError
from napari_graphseg.plugin.controls.layout import create_button, create_container, create_row
from napari_graphseg.plugin.controls.status import StatusLine, format_count
from napari_graphseg.plugin.history.operations import (
    LabelsEdit,
    MetadataEdit,
    PointsEdit,
    PointsState,
)
from napari_graphseg.plugin.jobs.runner import JobRunner
from napari_graphseg.plugin.layers.conversion import LABEL_FEATURE, get_point_labels, map_to_grid
from napari_graphseg.plugin.layers.layer_grid import get_layer_data
from napari_graphseg.plugin.layers.navigation import center_camera, set_sliders
from napari_graphseg.plugin.layers.preview_metadata import (
    OBJECT_CLASSES_KEY,
    get_layer_object_classes,
)
from napari_graphseg.plugin.layers.roles import get_layer_id, unwrap_proxy, widen_dtype
from napari_graphseg.plugin.segment.controller import Controller, Section, SectionWidgets
from napari_graphseg.plugin.segment.history_controller import HistoryController
from napari_graphseg.plugin.segment.input_panel import InputPanel, InputSnapshot
from napari_graphseg.plugin.segment.time_lapse.propagation_controller import PropagationController
from napari_graphseg.plugin.segment.time_lapse.propagation_run import plan_lineage_edit
from napari_graphseg.plugin.segment.time_lapse.tracks_layer import show_tracks
from napari_graphseg.tracking.editing import TrackEdit, plan_cut, plan_link
from napari_graphseg.tracking.events import TrackEvent
from napari_graphseg.workspace.history import Operation
from napari_graphseg.workspace.propagation import get_time_axis, iter_unused_ids
from napari_graphseg.workspace.task import Task
from napari_graphseg.workspace.tracks import TrackSummary, map_to_pixels, summarize_tracks

_MAX_TRACK_ID = 2**31 - 1
_MAX_LISTED_EVENTS = 2000
_LIST_HEIGHT = 90


class TrackReviewController(Controller):
    """The Tracks layer, the list of events, and the Cut and Link buttons."""

    def __init__(
        self,
        inputs: InputPanel,
        status: StatusLine,
        history: HistoryController,
        propagation: PropagationController,
    ) -> None:
        super().__init__(inputs, status)
        self._history = history
        self._propagation = propagation
        self._runner = JobRunner(self)
        self._displayed_state: tuple[object, ...] = ()
        self.events: list[TrackEvent] = []
        self.summary_label = Label()
        self.event_list = Select(choices=(), tooltip="Select an event to go to it.")
        self.event_list.native.setSelectionMode(
            self.event_list.native.SelectionMode.SingleSelection
        )
        self.event_list.max_height = _LIST_HEIGHT
        self.event_list.native.currentRowChanged.connect(self.go_to_event)
        self.track = SpinBox(min=1, max=_MAX_TRACK_ID, tooltip="The track to cut or link.")
        self.predecessor = SpinBox(min=1, max=_MAX_TRACK_ID, tooltip="The track that it follows.")
        self.cut_button = create_button(
            "Cut track", self.cut_track, "From the displayed frame on, it is a new track."
        )
        self.link_button = create_button(
            "Link it after",
            self.link_track,
            "From the displayed frame on, it continues that track, or is its daughter.",
        )
        self._panel = create_container(
            [
                self.summary_label,
                self.event_list,
                create_row(self.cut_button, self.track),
                create_row(self.link_button, self.predecessor),
            ]
        )
        inputs.changed.connect(self._update_tracks)

    @property
    def is_busy(self) -> bool:
        return self._runner.is_busy

    def get_section_widgets(self) -> SectionWidgets:
        return {Section.TIME_LAPSE: [self._panel]}

    def suspend(self) -> None:
        self._runner.cancel_job()
        self._displayed_state = ()

    def go_to_event(self, index: int) -> None:
        """Move the view to element `index` of `events`, and select its track for editing."""
        if not 0 <= index < len(self.events):
            return
        event = self.events[index]
        with self._status.catch_errors():
            snapshot = self._inputs.get_snapshot()
            frames = np.array([event.frame])
            (pixel,) = map_to_pixels(snapshot.work.source, frames, np.array([event.position]))
            axes = [axis for axis, length in enumerate(snapshot.grid.shape) if length > 1]
            set_sliders(self._viewer, snapshot.grid, pixel.round(), axes)
            center_camera(self._viewer, snapshot.grid, pixel)
            self.track.value = event.track

    def cut_track(self) -> None:
        """Make the selected track, from the displayed frame on, a track of its own."""
        self._edit_tracks("cut", plan_cut)

    def link_track(self) -> None:
        """Make the selected track, from the displayed frame on, follow the selected predecessor."""
        self._edit_tracks("link", partial(plan_link, predecessor=self.predecessor.value))

    def _edit_tracks(self, noun: str, plan_edit: Callable[..., TrackEdit]) -> None:
        with self._status.catch_errors():
            run = self._propagation.runner.run
            if run is not None and run.has_seeded:
                raise InvalidInputError("Wait until the propagation ends, or cancel it.")
            snapshot = self._inputs.get_snapshot()
            work = snapshot.work
            summary = summarize_tracks(work)
            track = self.track.value
            frame = snapshot.box.start[get_time_axis(work.source)]
            edit = plan_edit(
                summary.points.spans,
                summary.parents,
                track,
                frame,
                unused_ids=iter_unused_ids(work),
            )
            description = f"{noun} of track {track}"
            self._history.get_history().execute(description, _plan_operations(snapshot, edit))
            self._propagation.refresh_preview()
            self.track.value = edit.new_ids.get(track, track)
            self._status.set_message(f"From frame {frame} on, it is track {self.track.value}.")

    def _update_tracks(self) -> None:
        with suppress(*USER_ERRORS):  # The preview controller reports invalid inputs.
            snapshot = self._inputs.get_snapshot()
            lineage = snapshot.work.lineage
            state: tuple[object, ...] = (get_layer_id(snapshot.image), lineage)
            if lineage.has_tracks:
                state += (self._history.get_history().last_step, snapshot.input_layer_ids)
            if state == self._displayed_state or self._propagation.is_busy:
                return
            self._displayed_state = state
            self._runner.cancel_job()
            if lineage.has_tracks:
                job = partial(summarize_tracks, snapshot.work)
                on_finished = partial(self._show_summary, snapshot)
                self._runner.start_job(job, on_finished, self._status.report_error)
            else:
                self._show_summary(snapshot, None)

    def _show_summary(self, snapshot: InputSnapshot, summary: TrackSummary | None) -> None:
        self._panel.visible = summary is not None
        self.events = [] if summary is None else summary.events
        listed_events = self.events[:_MAX_LISTED_EVENTS]
        self.event_list.native.blockSignals(True)
        self.event_list.choices = [(str(event), index) for index, event in enumerate(listed_events)]
        self.event_list.native.blockSignals(False)
        if summary is not None:
            tracks_text = format_count(len(summary.points.spans), "track")
            self.summary_label.value = f"{tracks_text}, {format_count(len(self.events), 'event')}"
        if snapshot.image in self._viewer.layers:
            with self._status.catch_errors():
                show_tracks(self._viewer, snapshot, summary)


def _plan_operations(snapshot: InputSnapshot, edit: TrackEdit) -> list[Operation]:
    """Return the operations that apply `edit` to every layer whose labels are track ids."""
    work = snapshot.work
    lineage = replace(work.lineage, parents=edit.parents)
    operations = [plan_lineage_edit(snapshot, lineage)]
    layers = [snapshot.committed]
    if work.task is Task.PAINTED_OBJECTS:
        layers += [snapshot.seeds, snapshot.propagated, snapshot.corrections]
    for layer in map(unwrap_proxy, layers):
        if layer is not None and edit.new_ids:
            operations.append(_plan_relabeling(snapshot, layer, edit))
    if classes := get_layer_object_classes(snapshot.committed):
        inherited = {new: classes[old] for old, new in edit.new_ids.items() if old in classes}
        layer = unwrap_proxy(snapshot.committed)
        operations.append(
            MetadataEdit.from_assignment(layer, OBJECT_CLASSES_KEY, {**inherited, **classes})
        )
    return operations


def _plan_relabeling(snapshot: InputSnapshot, layer: Labels | Points, edit: TrackEdit) -> Operation:
    time_axis = get_time_axis(snapshot.work.source)

    def relabel(pixels: np.ndarray, labels: np.ndarray) -> np.ndarray:
        new_labels = labels.astype(np.int64)
        for old_id, new_id in edit.new_ids.items():
            new_labels[(labels == old_id) & (pixels[:, time_axis] >= edit.frame)] = new_id
        return new_labels

    if isinstance(layer, Points):
        state = PointsState.from_layer(layer)
        labels = relabel(map_to_grid(layer, snapshot.grid), get_point_labels(layer))
        features = state.features.assign(**{LABEL_FEATURE: labels})
        return PointsEdit(layer, state, replace(state, features=features))
    widen_dtype(layer, max(edit.new_ids.values()))
    objects = SparseLabels.from_array(get_layer_data(layer))
    objects = objects.select(np.isin(objects.labels, list(edit.new_ids)))
    labels = relabel(map_to_grid(layer, snapshot.grid, objects.points), objects.labels)
    return LabelsEdit.from_assignment(layer, objects.indices, labels)
