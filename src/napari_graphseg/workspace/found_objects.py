"""Retains the ids and classes of found objects across strokes, commits, frames and slices."""

from dataclasses import replace

import numpy as np

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import DuckArray, copy_labels, crop_array
from napari_graphseg.core.result import KnownObjects, Result
from napari_graphseg.core.sparse_labels import SparseLabels, get_label_ids
from napari_graphseg.workspace.work import SegmentationRequest, Work


def get_known_objects(request: SegmentationRequest) -> KnownObjects:
    """Return the committed and the previously found objects in the box of `request`."""
    work = request.work
    return KnownObjects(
        committed=_crop_objects(work.committed, request),
        committed_classes=dict(work.object_classes),
        previous=_crop_objects(work.found_objects, request),
    )


def get_object_classes(result: Result) -> dict[int, int]:
    """Return the class of each found object by id. It is empty for the other tasks."""
    return {} if result.objects is None else result.objects.class_by_id


def renumber_conflicting_ids(request: SegmentationRequest, result: Result) -> Result:
    """Give an unused id to each object of `result` whose id is committed or is in another box.

    Otherwise, unrelated objects on two slices would be measured and committed as one.
    """
    work = request.work
    is_only_box = request.box == BoundingBox.from_shape(work.source.shape)
    if result.objects is None or (is_only_box and work.committed is None):
        return result
    used_ids = set(work.object_classes)
    if work.found_objects is not None:
        used_ids -= get_label_ids(work.found_objects, request.box)
    if work.committed is not None:
        used_ids |= get_label_ids(work.committed)
    ids = result.objects.ids
    is_conflicting = np.isin(ids, list(used_ids))
    if not is_conflicting.any():
        return result
    first_id = max(*used_ids, int(ids.max())) + 1
    lookup = np.arange(ids.max() + 1, dtype=result.labels.dtype)
    lookup[ids[is_conflicting]] = first_id + np.arange(is_conflicting.sum())
    labels: DuckArray = result.labels
    is_lazy = hasattr(labels, "map_blocks")
    return replace(
        result,
        labels=labels.map_blocks(lookup.take) if is_lazy else lookup.take(labels),
        objects=replace(result.objects, ids=lookup[ids]),
    )


def convert_point_edits(
    work: Work, old_points: SparseLabels, new_points: SparseLabels
) -> SparseLabels:
    """Return the strokes that have the effect of editing the seed points of the found objects.

    A new or relabeled point is a stroke of its class. An object that is left without a point gets
    a background stroke, which also replaces the strokes that were painted on it.
    """
    added = new_points.select(old_points.get_labels_at(new_points.indices) != new_points.labels)
    if work.found_objects is None:
        return added
    old_ids = old_points.sample_array(work.found_objects)
    is_removed = (old_ids != 0) & ~np.isin(old_ids, new_points.sample_array(work.found_objects))
    strokes = SparseLabels.from_array(work.seeds)
    stroke_ids = strokes.sample_array(work.found_objects)
    erased = strokes.select(np.isin(stroke_ids, old_ids[is_removed]))
    indices = np.union1d(old_points.indices[is_removed], erased.indices)
    removed = SparseLabels(added.shape, indices, np.full(len(indices), work.background))
    return SparseLabels.concatenate([added, removed])


def _crop_objects(labels: DuckArray, request: SegmentationRequest) -> DuckArray:
    """Return a copy of the box of `labels` on the spatial axes, or None if it has no object."""
    if labels is None or not get_label_ids(labels, request.box):
        return None
    return copy_labels(crop_array(labels, request.box)).reshape(request.shape)
