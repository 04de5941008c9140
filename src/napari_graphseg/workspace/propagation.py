"""Propagates the objects of one frame to an adjacent frame, as seeds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from napari_graphseg.core.axes import AxisRole
from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.memory import require_memory
from napari_graphseg.core.sparse_labels import SparseLabels, get_label_ids
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.tracking.prediction import Prediction, predict_seeds
from napari_graphseg.workspace.lineage import FrameKey, Lineage
from napari_graphseg.workspace.source import Source
from napari_graphseg.workspace.task import Task
from napari_graphseg.workspace.work import ERASED, Work

_BYTES_PER_PIXEL = 80


def get_time_axis(source: Source) -> int:
    """Return the axis along which objects are tracked: the last non-singleton time axis."""
    time_axes = source.get_nonsingleton_axes(AxisRole.TIME)
    if not time_axes:
        raise InvalidInputError("The image has no time axis.", parameter="axes")
    return time_axes[-1]


def get_frame_key(work: Work, box: BoundingBox) -> FrameKey:
    """Return the key of `box` in `Lineage.frame_steps`."""
    return tuple(box.start[axis] for axis in work.stepped_axes)


def list_following_boxes(work: Work, box: BoundingBox, frame_step: int) -> list[BoundingBox]:
    """Return `box` on each later frame or, if `frame_step` is -1, on each earlier one."""
    axis = get_time_axis(work.source)
    stop = work.source.shape[axis] if frame_step > 0 else -1
    frames = range(box.start[axis] + frame_step, stop, frame_step)
    return [box.with_axis_range(axis, frame, frame + 1) for frame in frames]


def list_dependent_boxes(work: Work, box: BoundingBox, frame_step: int) -> list[BoundingBox]:
    """Return the boxes whose seeds were propagated from `box`, directly or not, in that order."""
    boxes = []
    for following_box in list_following_boxes(work, box, frame_step):
        if work.lineage.frame_steps.get(get_frame_key(work, following_box)) != frame_step:
            break
        boxes.append(following_box)
    return boxes


def plan_discard(work: Work, boxes: Sequence[BoundingBox]) -> tuple[SparseLabels, Lineage]:
    """Return the propagated seeds in `boxes`, and the lineage without the tracks they make up."""
    seeds = SparseLabels.create_empty(work.source.shape, np.uint16)
    remaining_ids = _get_label_ids(replace(work, propagated_seeds=None))
    if work.propagated_seeds is not None:
        all_seeds = SparseLabels.from_array(work.propagated_seeds)
        parts = [SparseLabels.from_array(work.propagated_seeds, box) for box in boxes]
        seeds = SparseLabels.concatenate([seeds, *parts])
        remaining_ids |= get_label_ids(all_seeds.select(~seeds.contains(all_seeds.indices)))
    keys = {get_frame_key(work, box) for box in boxes}
    lineage = work.lineage
    return seeds, replace(
        lineage,
        parents=dict(pair for pair in lineage.parents.items() if remaining_ids.issuperset(pair)),
        frame_steps={key: step for key, step in lineage.frame_steps.items() if key not in keys},
    )


def iter_unused_ids(work: Work) -> Iterator[int]:
    """Yield ids above all that `work` uses. Its arrays are read only for the first."""
    parents = work.lineage.parents
    yield from count(1 + max([work.background, *_get_label_ids(work), *parents, *parents.values()]))


def propagate_seeds(
    work: Work, preview: np.ndarray | None, box: BoundingBox, target: BoundingBox
) -> Prediction | None:
    """Return seeds for the box `target`, from the committed objects and the `preview` of `box`.

    An object gets no seed if it, its parent or its child is already committed in `target`. If
    `box` has no other object, the result is None.
    """
    require_memory(box.size, _BYTES_PER_PIXEL)
    source = work.source
    labels = np.zeros(box.shape, np.uint16) if preview is None else preview.reshape(box.shape)
    if work.committed is not None:
        committed = np.asarray(work.committed[box.slices])
        target_ids = get_label_ids(work.committed, target)
        related_pairs = [pair for pair in work.lineage.parents.items() if target_ids & set(pair)]
        excluded_ids = [0, *get_label_ids(labels), *target_ids, *np.ravel(related_pairs)]
        labels = np.where(np.isin(committed, excluded_ids), labels, committed)
    if np.isin(labels, (0, work.background)).all():
        return None
    axis = get_time_axis(source)
    return predict_seeds(
        labels.reshape(source.select_spatial(box.shape)),
        source.read_box(box),
        source.read_box(target),
        source.select_spatial(source.spacing),
        work.background if work.task is Task.PAINTED_OBJECTS else 0,
        iter_unused_ids(work),
        is_forward=target.start[axis] > box.start[axis],
    )


def _get_label_ids(work: Work) -> set[int]:
    arrays = (work.seeds, work.propagated_seeds, work.corrections, work.committed)
    return set().union(*(get_label_ids(array) for array in arrays if array is not None)) - {ERASED}
