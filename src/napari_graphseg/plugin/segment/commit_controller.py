"""Commits the objects of the preview as one step of the undo history."""

import numpy as np
from napari.layers import Labels, Points

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.sparse_labels import SparseLabels, get_label_ids
from napari_graphseg.plugin.controls.layout import create_button
from napari_graphseg.plugin.controls.status import StatusLine
from napari_graphseg.plugin.history.operations import (
    LabelsEdit,
    MetadataEdit,
    PointsEdit,
    PointsState,
)
from napari_graphseg.plugin.layers.conversion import get_point_labels, map_to_grid
from napari_graphseg.plugin.layers.label_names import NAMES_KEY
from napari_graphseg.plugin.layers.layer_grid import get_layer_data
from napari_graphseg.plugin.layers.preview_metadata import (
    OBJECT_CLASSES_KEY,
    get_layer_object_classes,
)
from napari_graphseg.plugin.layers.roles import (
    COMMITTED,
    get_layer_role,
    set_parent_layers,
    unwrap_proxy,
    widen_dtype,
)
from napari_graphseg.plugin.segment.controller import (
    Controller,
    KeyBindings,
)
from napari_graphseg.plugin.segment.history_controller import HistoryController
from napari_graphseg.plugin.segment.input_panel import InputPanel, InputSnapshot
from napari_graphseg.plugin.segment.label_selector import LabelSelector
from napari_graphseg.plugin.segment.messages import format_label_count
from napari_graphseg.plugin.segment.preview_controller import PreviewController
from napari_graphseg.workspace.commit import CommitPlan, plan_commit
from napari_graphseg.workspace.history import Operation
from napari_graphseg.workspace.label_names import remap_names
from napari_graphseg.workspace.task import Task
from napari_graphseg.workspace.work import SegmentationRequest

_MAX_REPORTED_ID_COUNT = 3


class CommitController(Controller):
    """The Commit button."""

    def __init__(
        self,
        inputs: InputPanel,
        status: StatusLine,
        preview: PreviewController,
        history: HistoryController,
        label_selector: LabelSelector,
    ) -> None:
        super().__init__(inputs, status)
        self._preview = preview
        self._history = history
        self._label_selector = label_selector
        self.commit_button = create_button(
            "Commit (K)",
            self.commit_objects,
            "Move the objects of the preview to the committed layer.",
        )

    def get_key_bindings(self) -> KeyBindings:
        return {"K": self.commit_objects}

    def commit_objects(self) -> None:
        """Commit the objects of the preview, once it is up to date."""
        self._history.get_history()  # Records any edit of a preview that is not yet tracked.
        self._preview.ensure_solved(self._commit_preview)

    def _commit_preview(self, solved_snapshot: InputSnapshot, request: SegmentationRequest) -> None:
        snapshot = self._inputs.get_snapshot()
        work = snapshot.work
        preview = self._preview.layers
        preview_layer = preview.find_preview(snapshot)
        if preview_layer is None or not snapshot.grid.matches(solved_snapshot.grid):
            return
        boxes = [
            box
            for box, displayed_request in preview.get_displayed_requests(snapshot).items()
            if box == request.box or displayed_request.equals(work.create_request(box))
        ]
        labels = get_layer_data(preview_layer)
        committed = self._get_committed_layer(snapshot, labels, boxes)
        commit = plan_commit(work, get_layer_data(committed), labels, boxes)

        operations: list[Operation] = [
            LabelsEdit.from_assignment(committed, commit.objects.indices, commit.objects.labels),
            *_plan_seed_removal(snapshot, commit, boxes),
            *_plan_name_transfer(snapshot, committed, commit),
        ]
        if work.task is Task.ALL_OBJECTS:
            operations.append(_plan_class_transfer(preview_layer, committed, commit))
        objects_text = format_label_count(len(commit.ids), work.task)
        self._history.get_history().execute(f"commit of {objects_text}", operations)

        preview.clear_boxes(snapshot, boxes)
        if snapshot.seeds is not None and work.task is Task.PAINTED_OBJECTS:
            self._label_selector.select_next_label()
        self._preview.suppress_seed_hint()
        total_count = len(get_label_ids(get_layer_data(committed)))
        self._status.set_message(
            f"Committed {objects_text}, {total_count} in all.{_describe_new_ids(commit)} "
            "Paint the next one."
        )

    def _get_committed_layer(
        self, snapshot: InputSnapshot, labels: np.ndarray, boxes: list[BoundingBox]
    ) -> Labels:
        """Return the committed layer. The plugin's own is widened for the ids in `boxes`."""
        committed = snapshot.committed
        if committed is None:
            committed = self._inputs.add_layer(snapshot, COMMITTED)
        set_parent_layers(committed, snapshot.image, snapshot.seeds)
        is_wide_enough = np.can_cast(labels.dtype, get_layer_data(committed).dtype)
        if get_layer_role(committed) == COMMITTED and not is_wide_enough:
            max_id = max(max(get_label_ids(labels, box), default=0) for box in boxes)
            widen_dtype(committed, max_id)
        return unwrap_proxy(committed)


def _plan_class_transfer(preview: Labels, committed: Labels, commit: CommitPlan) -> Operation:
    """Return the operation that gives each newly committed id the class of its found object."""
    classes = dict(get_layer_object_classes(committed))
    for object_id, label in get_layer_object_classes(preview).items():
        if object_id in commit.ids:
            classes[commit.ids[object_id]] = label
    return MetadataEdit.from_assignment(committed, OBJECT_CLASSES_KEY, classes)


def _plan_name_transfer(
    snapshot: InputSnapshot, committed: Labels, commit: CommitPlan
) -> list[Operation]:
    """Return the operations that move the names of the committed labels to their new ids."""
    work = snapshot.work
    new_names = remap_names(work.preview_names, commit.ids)
    if not new_names or snapshot.seeds is None:
        return []
    operations: list[Operation] = [
        MetadataEdit.from_assignment(committed, NAMES_KEY, {**work.committed_names, **new_names})
    ]
    if work.task is Task.PAINTED_OBJECTS:  # A class retains its name for further strokes.
        names = {label: name for label, name in work.seed_names.items() if label not in commit.ids}
        operations.append(
            MetadataEdit.from_assignment(unwrap_proxy(snapshot.seeds), NAMES_KEY, names)
        )
    return operations


def _plan_seed_removal(
    snapshot: InputSnapshot, commit: CommitPlan, boxes: list[BoundingBox]
) -> list[Operation]:
    """Return the operations that remove the seeds and corrections that `commit` consumes."""
    work = snapshot.work
    corrections = SparseLabels.create_empty(snapshot.grid.shape, np.uint32)
    if work.corrections is not None:
        corrections = SparseLabels.concatenate(
            [SparseLabels.from_array(work.corrections, box) for box in boxes]
        )

    def is_consumed(points: np.ndarray, ids: np.ndarray) -> np.ndarray:
        in_boxes = np.any([box.contains(points) for box in boxes], axis=0)
        indices = np.ravel_multi_index(tuple(points.T), snapshot.grid.shape, mode="clip")
        if work.task is Task.ALL_OBJECTS:  # The labels are classes, and the objects replace them.
            is_committed = ids != work.background
        else:
            is_committed = np.isin(ids, list(commit.ids)) & commit.objects.contains(indices)
        is_overwritten = (ids != work.background) & corrections.contains(indices)
        return np.asarray(in_boxes & (is_committed | is_overwritten))

    operations: list[Operation] = []
    for layer in map(unwrap_proxy, (snapshot.seeds, snapshot.propagated)):
        if isinstance(layer, Points):
            state = PointsState.from_layer(layer)
            consumed = is_consumed(map_to_grid(layer, snapshot.grid), get_point_labels(layer))
            operations.append(PointsEdit(layer, state, state.select(~consumed)))
        elif layer is not None:
            strokes = SparseLabels.from_array(get_layer_data(layer))
            consumed = is_consumed(
                map_to_grid(layer, snapshot.grid, strokes.points), strokes.labels
            )
            operations.append(LabelsEdit.from_assignment(layer, strokes.indices[consumed], 0))
    if snapshot.corrections is not None:
        # Without its correction, an erased object would reappear.
        if work.prior is not None or work.task is Task.ALL_OBJECTS:
            corrections = corrections.select(commit.objects.contains(corrections.indices))
        layer = unwrap_proxy(snapshot.corrections)
        operations.append(LabelsEdit.from_assignment(layer, corrections.indices, 0))
    return operations


def _describe_new_ids(commit: CommitPlan) -> str:
    """Return a sentence on the labels that were committed under another id, if there are any."""
    changes = [f"{old} → {new}" for old, new in commit.ids.items() if old != new]
    if len(changes) > _MAX_REPORTED_ID_COUNT:
        return f" {len(changes)} labels were in use or too large for the layer, and got new ids."
    return f" New ids for labels in use or too large: {', '.join(changes)}." if changes else ""
