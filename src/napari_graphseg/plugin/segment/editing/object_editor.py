"""Deletes, merges, splits and reopens committed objects, each as one step of the undo history."""

from collections.abc import Collection, Sequence

import numpy as np
from napari import Viewer
from napari.layers import Labels

from napari_graphseg.core.axes import AxisRole
from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.sparse_labels import SparseLabels, get_label_ids
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.plugin.controls.status import format_count
from napari_graphseg.plugin.history.layer_history import LayerHistory
from napari_graphseg.plugin.history.operations import LabelsEdit, MetadataEdit
from napari_graphseg.plugin.history.reopening import mark_reopened
from napari_graphseg.plugin.layers import roles
from napari_graphseg.plugin.layers.label_names import NAMES_KEY, get_label_names
from napari_graphseg.plugin.layers.layer_grid import LayerGrid, get_layer_data
from napari_graphseg.plugin.layers.preview_metadata import (
    OBJECT_CLASSES_KEY,
    get_layer_object_classes,
)
from napari_graphseg.plugin.segment.input_panel import InputSnapshot
from napari_graphseg.workspace.commit import find_unused_id, get_frame_box
from napari_graphseg.workspace.history import Operation
from napari_graphseg.workspace.label_names import remap_names
from napari_graphseg.workspace.object_editing import extract_objects, find_core, split_object
from napari_graphseg.workspace.roi import get_roi_bounds
from napari_graphseg.workspace.task import Task
from napari_graphseg.workspace.work import DEFAULT_BACKGROUND_ID, ERASED

_MAX_OBJECT_ID = 2**31 - 1


class ObjectEditor:
    """Edits the committed objects of `snapshot` on the displayed frame. Create one for each edit.

    Raises
    ------
    InvalidInputError
        If `snapshot` has no committed layer.
    """

    def __init__(
        self,
        viewer: Viewer,
        snapshot: InputSnapshot,
        history: LayerHistory,
        pixel: Sequence[int],
    ) -> None:
        if snapshot.committed is None:
            raise InvalidInputError("There is no committed object to edit.")
        self._viewer = viewer
        self._snapshot = snapshot
        self._work = snapshot.work
        self._history = history
        self._committed = roles.unwrap_proxy(snapshot.committed)
        time_axes = self._work.source.get_axes(AxisRole.TIME)
        self._frame = get_frame_box(snapshot.grid.shape, time_axes, pixel)

    def delete_objects(self, ids: Collection[int]) -> None:
        """Delete the objects with `ids`, and prevent the solver from finding them again."""
        objects = self._extract_objects(ids)
        operations: list[Operation] = [
            LabelsEdit.from_assignment(self._committed, objects.indices, 0),
            self._plan_name_removal(ids),
        ]
        if self._work.task is Task.ALL_OBJECTS:
            operations.append(self._plan_core_seeds(objects, self._work.background))
        elif self._work.prior is not None:
            corrections = self._get_corrections_layer()
            operations.append(LabelsEdit.from_assignment(corrections, objects.indices, ERASED))
        self._history.execute(f"deletion of {format_count(len(ids), 'object')}", operations)

    def merge_objects(self, ids: Collection[int]) -> int:
        """Give all `ids` one id, and return it: the lowest that has a name, or else the lowest."""
        objects = self._extract_objects(ids)
        merged_id = min(set(ids) & set(self._work.committed_names) or ids)
        operations: list[Operation] = [
            LabelsEdit.from_assignment(self._committed, objects.indices, merged_id),
            self._plan_name_removal(set(ids) - {merged_id}),
        ]
        self._history.execute(f"merge of {len(ids)} objects", operations)
        return merged_id

    def split_objects(self, stroke: SparseLabels, plane_axes: Sequence[int]) -> dict[int, int]:
        """Split the objects that `stroke` cuts. The largest part of each retains its id.

        Return the original id for each new one.
        """
        crossed_ids = set(stroke.sample_array(self._work.committed).tolist()) - {0}
        objects = self._extract_objects(crossed_ids)
        used_ids = self._list_used_ids()
        can_widen = roles.get_layer_role(self._committed) == roles.COMMITTED
        max_id = _MAX_OBJECT_ID if can_widen else int(np.iinfo(objects.dtype).max)
        new_labels = objects.labels.astype(np.int64)
        original_ids = {}
        for object_id in sorted(crossed_ids):
            members = np.flatnonzero(objects.labels == object_id)
            points = objects.select(members).points
            parts = split_object(points, stroke.points, plane_axes, self._work.source.spacing)
            for part in range(1, parts.max() + 1):
                new_id = find_unused_id(used_ids, max_id)
                used_ids.add(new_id)
                original_ids[new_id] = object_id
                new_labels[members[parts == part]] = new_id
        if not original_ids:
            raise InvalidInputError(
                "The stroke does not divide an object. Start and end it outside the object."
            )
        roles.widen_dtype(self._committed, max(original_ids))
        classes = dict(get_layer_object_classes(self._committed))
        classes |= {new: classes[old] for new, old in original_ids.items() if old in classes}
        operations: list[Operation] = [
            LabelsEdit.from_assignment(self._committed, objects.indices, new_labels),
            MetadataEdit.from_assignment(self._committed, OBJECT_CLASSES_KEY, classes or None),
        ]
        objects_text = format_count(len(set(original_ids.values())), "object")
        self._history.execute(f"split of {objects_text}", operations)
        return original_ids

    def reopen_object(self, object_id: int) -> int:
        """Move an object back to the preview, and return the seed label that corrects it."""
        pixels = self._extract_objects([object_id])
        if not get_roi_bounds(self._work.region, pixels.shape).contains(pixels.points).all():
            raise InvalidInputError(
                f"Object {object_id} extends beyond the region. Enlarge or deselect the Region."
            )
        operations: list[Operation] = [
            LabelsEdit.from_assignment(self._committed, pixels.indices, 0),
            self._plan_name_removal([object_id]),
        ]
        if self._work.task is Task.ALL_OBJECTS:  # A seed of its class makes the solver find it.
            label = self._work.object_classes.get(object_id, DEFAULT_BACKGROUND_ID + 1)
            operations.append(self._plan_core_seeds(pixels, label))
        else:
            label = self._choose_seed_label(object_id)
            operations += self._plan_corrections(pixels, object_id, label)
        self._history.execute(f"reopening of object {object_id}", operations)
        return label

    def _plan_corrections(
        self, pixels: SparseLabels, object_id: int, label: int
    ) -> list[Operation]:
        """Return the operations that display an object and its name as `label` of the preview."""
        corrections = self._get_corrections_layer()
        seeds = self._get_seeds_layer()
        names = {
            **get_label_names(seeds),
            **remap_names(self._work.committed_names, {object_id: label}),
        }
        return [
            LabelsEdit.from_assignment(corrections, pixels.indices, label),
            mark_reopened(corrections, {label}),
            MetadataEdit.from_assignment(seeds, NAMES_KEY, names),
        ]

    def _extract_objects(self, ids: Collection[int]) -> SparseLabels:
        objects = extract_objects(self._work.committed, ids, self._frame)
        if missing_ids := set(ids) - get_label_ids(objects):
            raise InvalidInputError(f"This frame has no committed object {min(missing_ids)}.")
        return objects

    def _list_active_ids(self, *, is_frame_only: bool = False) -> set[int]:
        """Return the background's id and the ids of the objects that are not committed yet."""
        work = self._work
        ids = {work.background}
        for labels in (work.seeds, work.propagated_seeds, work.corrections):
            if labels is not None:
                ids |= get_label_ids(labels, self._frame if is_frame_only else None)
        return ids - {ERASED}

    def _list_used_ids(self) -> set[int]:
        return self._list_active_ids().union(
            get_label_ids(self._work.committed), self._work.object_classes
        )

    def _choose_seed_label(self, object_id: int) -> int:
        """Return `object_id`, unless the seeds use it on this frame or cannot represent it."""
        seeds = self._get_seeds_layer()
        max_id = _MAX_OBJECT_ID
        if isinstance(seeds, Labels):
            if roles.get_layer_role(seeds) == roles.SEEDS:
                roles.widen_dtype(seeds, object_id)
            max_id = min(max_id, int(np.iinfo(get_layer_data(seeds).dtype).max))
        if object_id <= max_id and object_id not in self._list_active_ids(is_frame_only=True):
            return object_id
        return find_unused_id({used for used in self._list_used_ids() if used <= max_id}, max_id)

    def _plan_name_removal(self, ids: Collection[int]) -> MetadataEdit:
        """Return the edit that removes the names of the `ids` that are on no other frame."""
        names = dict(self._work.committed_names)
        named_ids = set(ids) & set(names)
        if named_ids:
            whole_grid = BoundingBox.from_shape(self._snapshot.grid.shape)
            objects = extract_objects(self._work.committed, named_ids, whole_grid)
            other_frames = objects.select(~self._frame.contains(objects.points))
            for object_id in named_ids - get_label_ids(other_frames):
                del names[object_id]
        return MetadataEdit.from_assignment(self._committed, NAMES_KEY, names)

    def _plan_core_seeds(self, objects: SparseLabels, label: int) -> LabelsEdit:
        """Return the edit that seeds the core of each of `objects` with `label`."""
        seeds = self._get_seeds_layer()
        if not isinstance(seeds, Labels) or seeds.ndim != objects.ndim:
            raise InvalidInputError(
                f"This edit adds strokes to “{seeds.name}”, which is not a Labels layer with the "
                "axes of the image. Press New seeds layer."
            )
        cores = []
        for object_id in get_label_ids(objects):
            pixels = objects.select(objects.labels == object_id)
            cores.append(pixels.select(find_core(pixels.points, self._work.source.spacing)))
        seeds_grid = LayerGrid.from_layer(seeds)
        matrix = self._snapshot.grid.get_matrix_to(seeds_grid)
        resampled = SparseLabels.concatenate(cores).resample_affine(matrix, seeds_grid.shape)
        return LabelsEdit.from_assignment(seeds, resampled.indices, label)

    def _get_seeds_layer(self) -> Labels:
        if self._snapshot.seeds is None:
            raise InvalidInputError("There is no seeds layer. Press New seeds layer.")
        return roles.unwrap_proxy(self._snapshot.seeds)

    def _get_corrections_layer(self) -> Labels:
        """Return the corrections layer, which is added if there is none."""
        snapshot = self._snapshot
        if snapshot.corrections is not None:
            return roles.unwrap_proxy(snapshot.corrections)
        roles.set_parent_layers(self._committed, snapshot.image, snapshot.seeds)
        corrections = roles.add_corrections_layer(self._viewer, self._committed)
        corrections.name = f"{snapshot.image.name} {roles.CORRECTIONS}"
        self._history.track_layer(corrections, roles.CORRECTIONS)
        return corrections
