"""Solves a project again, on every frame, and prepares its labels for export."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import (
    DuckArray,
    allocate_zeros,
    copy_blocks,
    iter_blocks,
    write_box,
)
from napari_graphseg.core.frames import iter_frames
from napari_graphseg.core.progress import ProgressCallback, ignore_progress
from napari_graphseg.core.sparse_labels import get_label_ids
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.workspace.commit import plan_commit
from napari_graphseg.workspace.found_objects import get_object_classes
from napari_graphseg.workspace.label_names import LabelNames, remap_names
from napari_graphseg.workspace.session_cache import SessionCache
from napari_graphseg.workspace.task import Task
from napari_graphseg.workspace.work import Work


@dataclass(frozen=True, eq=False)
class ReplayResult:
    """The labels of a project, on the grid of its source.

    Attributes
    ----------
    preview : array_like
        The solver's labels on every frame or slice that is solvable, and 0 elsewhere.
    labels : array_like
        `preview` if nothing is committed. Otherwise the committed objects and those of
        `preview`, as one more commit would leave them.
    background : int
        The id in `labels` that is no object and no class, or 0.
    names : mapping
        The names of the ids in `labels`.
    object_classes : mapping of int to int
        The class, as a seed label, of each object in `labels` that has one.
    is_unlike_examples : bool
        Whether the model reported that a solved box differs from its examples.
    """

    preview: DuckArray
    labels: DuckArray
    background: int = 0
    names: LabelNames = field(default_factory=dict)
    object_classes: Mapping[int, int] = field(default_factory=dict)
    is_unlike_examples: bool = False

    def export_labels(self) -> DuckArray:
        """Return `labels` with objects on a background of 0. Classes keep every id."""
        return clear_label(self.labels, self.background)


def get_export_background(work: Work) -> int:
    """Return the preview's id that exports replace with 0, or 0 if its labels are classes."""
    return 0 if work.task is Task.CLASSES else work.preview_background


def clear_label(labels: DuckArray, label_id: int) -> DuckArray:
    """Return `labels` with `label_id` replaced by 0. The argument is not modified."""
    if not label_id:
        return labels
    cleared = allocate_zeros(labels.shape, labels.dtype)
    for box, values in iter_blocks(labels):
        cleared[box.slices] = values * (values != label_id)
    return cleared


def replay(
    work: Work,
    progress: ProgressCallback = ignore_progress,
    *,
    cached_preview: DuckArray = None,
    cached_boxes: Collection[BoundingBox] = (),
) -> ReplayResult:
    """Solve every box of `work` that has seeds, a prior or a model.

    The labels of `cached_boxes` are copied from `cached_preview` instead of being solved.

    Raises
    ------
    InvalidInputError
        If no box is solvable and no object is committed.

    Examples
    --------
    >>> from napari_graphseg.workspace.source import Source
    >>> image = np.array([[0.0, 0.0, 1.0, 1.0]] * 2)
    >>> source = Source(arrays=(image,), names=("step",), roles="SS", spacing=(1, 1))
    >>> seeds = np.array([[1, 0, 0, 2]] * 2, np.uint8)
    >>> replay(Work(source=source, seeds=seeds, method="forest-prim")).labels.tolist()
    [[1, 1, 2, 2], [1, 1, 2, 2]]
    """
    classes = dict(work.object_classes)  # grows with each box, so that later ones avoid its ids
    work = replace(work, object_classes=classes)
    boxes = work.list_boxes()
    solver = SessionCache()
    solved_boxes = []
    is_unlike_examples = False
    preview = allocate_zeros(work.source.shape, work.label_dtype)
    for box, box_progress in iter_frames(boxes, progress):
        request = work.create_request(box)
        if not request.is_solvable:
            continue
        if box in cached_boxes:
            copy_blocks(cached_preview, preview, box)
        else:
            result = solver.solve(request, box_progress)
            write_box(preview, box, result.labels)
            classes.update(get_object_classes(result))
            is_unlike_examples |= bool(result.diagnostics.get("unlike_examples"))
        solved_boxes.append(box)
    if work.committed is None or not get_label_ids(work.committed):
        if not solved_boxes:
            raise InvalidInputError(
                "There are no labels: no object is committed, and no frame has seeds of two labels."
            )
        background = get_export_background(work)
        return ReplayResult(
            preview, preview, background, work.preview_names, classes, is_unlike_examples
        )
    labels = allocate_zeros(work.source.shape, np.promote_types(work.committed.dtype, np.uint16))
    copy_blocks(work.committed, labels)
    names = dict(work.committed_names)
    if solved_boxes and get_label_ids(preview) - {work.preview_background}:
        commit = plan_commit(work, labels, preview, solved_boxes)
        commit.apply(labels)
        names |= remap_names(work.preview_names, commit.ids)
    return ReplayResult(preview, labels, 0, names, classes, is_unlike_examples)
