"""Quick previews on a part of the displayed slice: of the view, or of a new stroke's object."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from napari_graphseg.core.axes import AxisRole
from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import compute_checksum
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.core.sparse_labels import SparseLabels
from napari_graphseg.workspace.examples import fit_model
from napari_graphseg.workspace.found_objects import get_object_classes
from napari_graphseg.workspace.session_cache import SessionCache
from napari_graphseg.workspace.task import OBJECT_FILTER_OPTIONS, Task
from napari_graphseg.workspace.work import SegmentationRequest, Work

if TYPE_CHECKING:
    from napari_graphseg.models import Model

_MAX_VIEW_SIDE = 1280
_VIEW_ALIGNMENT = 128  # so that a small pan reuses the result
_SECTION_SIDE = 256
_EXAMPLE_SIDE = 384
_MAX_EXAMPLE_COUNT = 12  # the boxes outside the view whose strokes and objects are examples
_SLAB_SHAPE = (32, 256, 256)  # for a model of volumes, which cannot label a single slice


@dataclass(frozen=True, eq=False)
class ViewPreview:
    """The approximate `labels` of `box`, and the class of each found object by id.

    With `is_overlay`, the earlier labels remain where `labels` is 0.
    """

    box: BoundingBox
    labels: np.ndarray
    object_classes: dict[int, int]
    is_overlay: bool = False


def select_view_box(
    request: SegmentationRequest, visible: BoundingBox, plane_axes: Sequence[int]
) -> BoundingBox:
    """Return the part of the request's box to preview: the center of `visible`, on its slice."""
    center = np.add(visible.start, visible.stop) // 2
    box = _get_box_around(request, center, plane_axes, _MAX_VIEW_SIDE, _VIEW_ALIGNMENT)
    for axis in plane_axes:
        start = visible.start[axis] // _VIEW_ALIGNMENT * _VIEW_ALIGNMENT
        stop = -(-visible.stop[axis] // _VIEW_ALIGNMENT) * _VIEW_ALIGNMENT
        box &= box.with_axis_range(axis, start, stop)
    return box


class ViewPreviewSolver:
    """Solves one box of a request, with examples from all of it. It is not thread-safe."""

    def __init__(self) -> None:
        self._sessions = SessionCache()
        self._model: Model | None = None
        self._model_key: Hashable = None

    def solve_view(
        self,
        request: SegmentationRequest,
        box: BoundingBox,
        plane_axes: Sequence[int],
        progress: ProgressCallback,
    ) -> ViewPreview:
        """Label `box`, which is from `select_view_box`."""
        # The limits of size and position apply to whole objects, and a view truncates some.
        options = request.work.options
        options = {name: options[name] for name in options.keys() - OBJECT_FILTER_OPTIONS}
        work = replace(request.work, options=options)
        model = self._fit_hidden_examples(work, request, box, plane_axes)
        progress(0.0)
        view_request = replace(work, model=model).create_request(box)
        if not view_request.is_solvable:
            return ViewPreview(box, np.zeros(box.shape, work.label_dtype), {})
        result = self._sessions.solve(view_request, progress)
        return ViewPreview(box, np.asarray(result.labels), get_object_classes(result))

    def solve_section(
        self,
        request: SegmentationRequest,
        stroke: SparseLabels,
        plane_axes: Sequence[int],
        progress: ProgressCallback,
    ) -> ViewPreview:
        """Label the section of the object under `stroke`, which is in one slice, and no other."""
        center = stroke.points[len(stroke) // 2]
        box = _get_box_around(request, center, plane_axes, _SECTION_SIDE)
        work = replace(request.work, seeds=stroke, propagated_seeds=None, corrections=None)
        work = replace(work, allows_unpainted_background=True)
        result = self._sessions.solve(work.create_request(box), progress)
        return ViewPreview(box, np.asarray(result.labels), {}, is_overlay=True)

    def _fit_hidden_examples(
        self, work: Work, request: SegmentationRequest, view: BoundingBox, plane_axes: Sequence[int]
    ) -> "Model | None":
        """Return the model of `work`, with the examples outside `view` if there are any."""
        examples = request.seeds
        if work.task is Task.ALL_OBJECTS and not set(request.label_ids) - {work.background}:
            examples = SparseLabels.concatenate([examples, _sample_committed_objects(request)])
        hidden = examples.select(~view.contains(examples.points))
        if not len(hidden):
            return work.model
        # Unless a model has every label, it takes the rest of its images for the missing ones.
        if np.isin(examples.labels, hidden.labels).all():
            examples = hidden
        checksums = map(compute_checksum, (examples.indices, examples.labels))
        key = request.session_key, tuple(plane_axes), *checksums
        if key != self._model_key:
            boxes = _list_example_boxes(request, examples, plane_axes)
            self._model = fit_model(work, boxes=boxes)
            self._model_key = key
        return self._model


def _sample_committed_objects(request: SegmentationRequest) -> SparseLabels:
    """Return one pixel of each committed object, with a label that is not the background's."""
    work = request.work
    if work.committed is None:
        return request.seeds.select(slice(0))
    pixels = SparseLabels.from_array(work.committed, request.box)
    _, starts, counts = np.unique(np.sort(pixels.labels), return_index=True, return_counts=True)
    middles = np.argsort(pixels.labels, kind="stable")[starts + counts // 2]
    indices = np.sort(pixels.indices[middles])
    return SparseLabels(pixels.shape, indices, np.full(len(indices), work.background + 1))


def _list_example_boxes(
    request: SegmentationRequest, examples: SparseLabels, plane_axes: Sequence[int]
) -> list[BoundingBox]:
    """Cover `examples` with boxes, taking the labels in turn so that a limit omits none."""
    boxes: list[BoundingBox] = []
    while len(examples) and len(boxes) < _MAX_EXAMPLE_COUNT:
        for label in np.unique(examples.labels):
            points = examples.points[examples.labels == label]
            if len(points):
                center = points[len(points) // 2]
                boxes.append(_get_box_around(request, center, plane_axes, _EXAMPLE_SIDE))
                examples = examples.select(~boxes[-1].contains(examples.points))
    return boxes


def _get_box_around(
    request: SegmentationRequest,
    center: np.ndarray,
    plane_axes: Sequence[int],
    side: int,
    alignment: int = 1,
) -> BoundingBox:
    """Return a square on the slice of `center` or, for a model of volumes, a slab around it."""
    bounds = request.box
    shape = np.ones(bounds.ndim, int)
    model = request.work.model
    if model is not None and model.acquisition.ndim == len(_SLAB_SHAPE):
        shape[request.work.source.get_axes(AxisRole.SPACE)] = _SLAB_SHAPE[0]
        side = _SLAB_SHAPE[-1]
    shape[list(plane_axes)] = side
    shape = np.minimum(shape, bounds.shape)
    start = center - shape // 2
    start[list(plane_axes)] = np.rint(start[list(plane_axes)] / alignment) * alignment
    start = start.clip(bounds.start, bounds.stop - shape)
    return BoundingBox.from_corner(start.tolist(), shape.tolist())
