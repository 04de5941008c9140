"""Makes reopened objects respond to strokes.

A reopened object is stored as corrections, so the preview displays exactly its committed shape. A
stroke of another label on it removes the corrections around that stroke and seeds the rest of the
object, so that the solver determines the boundary between the two.
"""

import numpy as np
from napari.layers import Labels

from napari_graphseg.core.axes import AxisRole
from napari_graphseg.core.sparse_labels import SparseLabels, get_label_ids
from napari_graphseg.errors import TooLargeError
from napari_graphseg.plugin.history.operations import LabelsEdit, MetadataEdit
from napari_graphseg.plugin.layers.file_metadata import get_axis_roles
from napari_graphseg.plugin.layers.layer_grid import LayerGrid, get_layer_data
from napari_graphseg.workspace.commit import get_frame_box
from napari_graphseg.workspace.label_changes import LabelChanges
from napari_graphseg.workspace.object_editing import extract_objects, find_contested_pixels
from napari_graphseg.workspace.task import Task
from napari_graphseg.workspace.work import ERASED, Work

_REOPENED_IDS_KEY = "graphseg_reopened_ids"


def mark_reopened(corrections: Labels, ids: set[int]) -> MetadataEdit:
    """Return the edit that marks `ids` in `corrections` as reopened objects."""
    marked_ids = _get_reopened_ids(corrections) | ids
    return MetadataEdit.from_assignment(corrections, _REOPENED_IDS_KEY, marked_ids)


def restore_reopened_ids(corrections: Labels, work: Work) -> None:
    """Mark the reopened objects of a loaded project: those that only its corrections define."""
    if work.prior is None and work.task is Task.PAINTED_OBJECTS:
        ids = get_label_ids(work.corrections) - get_label_ids(work.seeds)
        mark_reopened(corrections, ids - {ERASED, work.background}).apply()


def plan_stroke_response(
    seeds: Labels, corrections: Labels, changes: LabelChanges
) -> list[LabelsEdit]:
    """Return the edits of the reopened objects under the stroke `changes` of `seeds`."""
    reopened_ids = _get_reopened_ids(corrections)
    if not reopened_ids:
        return []
    corrected = get_layer_data(corrections)
    stroke = SparseLabels(changes.shape, changes.indices, changes.new_values)
    stroke = stroke.select(stroke.labels != 0)
    covered_ids = stroke.sample_array(corrected)
    roles = get_axis_roles(seeds)
    time_axes = [axis for axis, role in enumerate(roles) if role == AxisRole.TIME]
    spacing = LayerGrid.from_layer(seeds).spacing
    edits = []
    for label in reopened_ids.intersection(covered_ids[covered_ids != stroke.labels].tolist()):
        if label > np.iinfo(get_layer_data(seeds).dtype).max:
            continue
        stroke_points = stroke.select(covered_ids == label).points
        frame = get_frame_box(changes.shape, time_axes, stroke_points[0])
        pixels = extract_objects(corrected, [label], frame)
        try:
            is_contested, is_core = find_contested_pixels(pixels.points, stroke_points, spacing)
        except TooLargeError:  # The stroke still removes the pixels under it.
            continue
        is_core &= pixels.sample_array(get_layer_data(seeds)) == 0
        edits.append(LabelsEdit.from_assignment(corrections, pixels.indices[is_contested], 0))
        edits.append(LabelsEdit.from_assignment(seeds, pixels.indices[is_core], label))
    return edits


def _get_reopened_ids(corrections: Labels) -> frozenset[int]:
    return frozenset(corrections.metadata.get(_REOPENED_IDS_KEY, ()))
