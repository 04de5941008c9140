"""The approximate previews that are displayed before, or instead of, a solve of a whole box."""

from collections.abc import Callable
from functools import partial

import numpy as np
from napari import Viewer

from napari_graphseg.core.axes import AxisRole
from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import MAX_DENSE_PIXELS
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.core.sparse_labels import SparseLabels
from napari_graphseg.plugin.layers.navigation import get_plane_axes, get_visible_box
from napari_graphseg.plugin.segment.input_panel import InputSnapshot
from napari_graphseg.workspace.coarse_preview import CoarsePreviewSolver, SolvedRequest
from napari_graphseg.workspace.strategy import previews_view_only, uses_examples
from napari_graphseg.workspace.task import Task
from napari_graphseg.workspace.view_preview import ViewPreview, ViewPreviewSolver, select_view_box
from napari_graphseg.workspace.work import SegmentationRequest

COARSE_PREVIEW_THRESHOLD_PIXELS = 1 << 21
"""A larger box first gets a preview at a lower resolution."""
CLASS_PREVIEW_THRESHOLD_PIXELS = 1 << 19
"""The same for `Task.CLASSES`, whose every stroke takes a pass of the network over the box."""

DraftJob = Callable[[ProgressCallback], np.ndarray | ViewPreview]


class DraftSolver:
    """Selects and computes the draft of a request: downsampled, or of the visible pixels."""

    def __init__(self, viewer: Viewer) -> None:
        self._viewer = viewer
        self._coarse_solver = CoarsePreviewSolver()
        self._view_solver = ViewPreviewSolver()

    def get_view_box(self, snapshot: InputSnapshot, request: SegmentationRequest) -> BoundingBox:
        """Return the box that a preview of the current view has."""
        visible = get_visible_box(self._viewer, snapshot.grid)
        return select_view_box(request, visible, get_plane_axes(self._viewer, snapshot.grid))

    def create_section_job(
        self,
        snapshot: InputSnapshot,
        request: SegmentationRequest,
        previous: SegmentationRequest | None,
    ) -> DraftJob | None:
        """Return the job for the section of an object that is new since `previous`, in a stack."""
        plane_axes = get_plane_axes(self._viewer, snapshot.grid)
        if not _is_stack_view(request, plane_axes):
            return None
        old_labels = [request.work.background, *(previous.label_ids if previous else ())]
        stroke = SparseLabels.from_array(
            request.seeds, get_visible_box(self._viewer, snapshot.grid)
        )
        stroke = stroke.select(~np.isin(stroke.labels, old_labels))
        if not len(stroke):
            return None
        stroke = stroke.select(stroke.labels == stroke.labels.max())
        return partial(self._view_solver.solve_section, request, stroke, plane_axes)

    def create_job(
        self, snapshot: InputSnapshot, request: SegmentationRequest, base: SolvedRequest | None
    ) -> DraftJob | None:
        """Return the job that computes a draft, or None if `request` needs none.

        `base` is the previous exact result, as in `CoarsePreviewSolver.solve_coarse`.
        """
        work = request.work
        plane_axes = get_plane_axes(self._viewer, snapshot.grid)
        predicts_classes = work.task is Task.CLASSES and uses_examples(work)
        is_class_stack = predicts_classes and _is_stack_view(request, plane_axes)
        if is_class_stack or (previews_view_only(request) and _is_spatial(request, plane_axes)):
            box = self.get_view_box(snapshot, request)
            return partial(self._view_solver.solve_view, request, box, plane_axes)
        threshold = (
            CLASS_PREVIEW_THRESHOLD_PIXELS if predicts_classes else COARSE_PREVIEW_THRESHOLD_PIXELS
        )
        is_large = threshold < request.box.size <= MAX_DENSE_PIXELS
        needs_full_resolution = work.task is Task.ALL_OBJECTS or work.model is not None
        if is_large and not needs_full_resolution:
            return partial(self._coarse_solver.solve_coarse, request, base)
        return None


def _is_spatial(request: SegmentationRequest, axes: list[int]) -> bool:
    return set(axes) <= set(request.work.source.get_axes(AxisRole.SPACE))


def _is_stack_view(request: SegmentationRequest, plane_axes: list[int]) -> bool:
    """Return whether the box of `request` is a volume, of which `plane_axes` display a slice."""
    is_volume = sum(length > 1 for length in request.shape) > len(plane_axes)
    return is_volume and _is_spatial(request, plane_axes)
