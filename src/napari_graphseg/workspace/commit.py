"""Plans which pixels and ids a commit adds to the committed labels."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count, product

import numpy as np

from napari_graphseg.core.axes import AxisRole
from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import ChunkedArray, WritableArray, iter_blocks
from napari_graphseg.core.sparse_labels import SparseLabels, get_label_ids
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.workspace.work import Work


@dataclass(frozen=True, eq=False)
class CommitPlan:
    """One commit: the pixels that it adds, and the committed id for each preview label."""

    objects: SparseLabels
    ids: dict[int, int]

    def apply(self, committed: WritableArray) -> None:
        """Write the objects into `committed`."""
        self.objects.write_to(committed)


def plan_commit(
    work: Work, committed: ChunkedArray, preview: ChunkedArray, boxes: list[BoundingBox]
) -> CommitPlan:
    """Plan the commit of the objects in `boxes` of `preview` to the committed labels.

    No committed pixel changes. One label is one object, across all `boxes`. An object retains its
    label as its id, and so extends a committed object with that id that it touches, or continues
    one from another frame. It gets an unused id if a separate object on its frame has that id,
    or if the id exceeds the dtype of `committed`. Without a background, the labels are classes,
    which may have separate parts.
    """
    objects_by_box = {
        box: _extract_objects(preview, committed, box, work.preview_background) for box in boxes
    }
    objects = SparseLabels.concatenate(objects_by_box.values())
    labels = np.unique(objects.labels).tolist()
    if not labels:
        raise InvalidInputError(
            f"There is no object to commit. Paint one with any label but {work.background}, "
            "which is the background."
        )
    committed_ids = get_label_ids(committed)
    conflicting_ids = set()
    if work.background and not committed_ids.isdisjoint(labels):
        conflicting_ids = _find_conflicting_ids(work, committed, objects_by_box)
    max_id = int(np.iinfo(committed.dtype).max)
    used_ids = committed_ids | set(labels) | {work.background}
    ids = {}
    for label in labels:
        needs_new_id = label in conflicting_ids or label > max_id
        ids[label] = find_unused_id(used_ids, max_id) if needs_new_id else label
        used_ids.add(ids[label])
    new_labels = _relabel_values(objects.labels, ids)
    return CommitPlan(SparseLabels(objects.shape, objects.indices, new_labels), ids)


def _find_conflicting_ids(
    work: Work, committed: ChunkedArray, objects_by_box: Mapping[BoundingBox, SparseLabels]
) -> set[int]:
    """Return the labels that are also the id of a separate committed object on the same frame."""
    objects_by_frame = defaultdict(list)
    for box, objects in objects_by_box.items():
        frame = get_frame_box(committed.shape, work.source.get_axes(AxisRole.TIME), box.start)
        objects_by_frame[frame].append(objects)
    conflicting_ids = set()
    for frame, parts in objects_by_frame.items():
        objects = SparseLabels.concatenate(parts)
        objects = objects.select(np.isin(objects.labels, list(get_label_ids(committed, frame))))
        adjacent_ids = _find_adjacent_ids(objects, committed, work.source.get_axes(AxisRole.SPACE))
        conflicting_ids |= get_label_ids(objects) - adjacent_ids
    return conflicting_ids


def _find_adjacent_ids(objects: SparseLabels, committed: ChunkedArray, axes: list[int]) -> set[int]:
    """Return the ids in `objects` that share a face along `axes` with the same committed id."""
    adjacent_ids: set[int] = set()
    if not len(objects):
        return adjacent_ids
    for axis, offset in product(axes, (-1, 1)):
        neighbors = list(objects.index_tuple)
        neighbors[axis] = (neighbors[axis] + offset).clip(0, committed.shape[axis] - 1)
        is_adjacent = np.asarray(committed[tuple(neighbors)]) == objects.labels
        adjacent_ids.update(np.unique(objects.labels[is_adjacent]).tolist())
    return adjacent_ids


def get_frame_box(
    shape: Sequence[int], time_axes: Sequence[int], pixel: Sequence[int] | np.ndarray
) -> BoundingBox:
    """Return the part of an array of `shape` that is on the same frame as `pixel`.

    Examples
    --------
    >>> get_frame_box((5, 8, 8), [0], (3, 1, 1))
    BoundingBox(start=(3, 0, 0), stop=(4, 8, 8))
    """
    frame = BoundingBox.from_shape(shape)
    for axis in time_axes:
        frame = frame.with_axis_range(axis, int(pixel[axis]), int(pixel[axis]) + 1)
    return frame


def find_unused_id(used_ids: set[int], max_id: int) -> int:
    """Return ``max(used_ids) + 1`` or, if that exceeds `max_id`, the lowest unused id.

    Raises
    ------
    InvalidInputError
        If all ids from 1 to `max_id` are used.

    Examples
    --------
    >>> find_unused_id({1, 5}, 255), find_unused_id({1, 255}, 255)
    (6, 2)
    """
    label = max(used_ids, default=0) + 1
    if label > max_id:
        label = next(candidate for candidate in count(1) if candidate not in used_ids)
    if label > max_id:
        raise InvalidInputError(
            f"All {max_id} ids that the layer can hold are in use. Start a new layer."
        )
    return label


def _extract_objects(
    preview: ChunkedArray, committed: ChunkedArray, box: BoundingBox, background: int
) -> SparseLabels:
    """Return the pixels in `box` of `preview` that are neither `background` nor committed."""
    parts = [SparseLabels.create_empty(preview.shape, preview.dtype)]
    for block, labels in iter_blocks(preview, box):
        is_new_object = (labels != background) & (np.asarray(committed[block.slices]) == 0)
        parts.append(SparseLabels.from_box(preview.shape, block, labels * is_new_object))
    return SparseLabels.concatenate(parts)


def _relabel_values(values: np.ndarray, ids: Mapping[int, int]) -> np.ndarray:
    """Map `values` through `ids`, whose keys are ascending."""
    return np.array(list(ids.values()))[np.searchsorted(list(ids), values)]
