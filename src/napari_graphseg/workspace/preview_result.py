"""Computes everything that the viewer displays of one solve, so that its own thread need not."""

import time
from dataclasses import dataclass, replace

import numpy as np

from napari_graphseg.core.chunked_arrays import (
    MAX_DENSE_PIXELS,
    DuckArray,
    allocate_zeros,
    write_box,
)
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.core.result import Result
from napari_graphseg.core.sparse_array import SparseArray, find_sparse_array
from napari_graphseg.core.sparse_labels import get_label_ids
from napari_graphseg.workspace.session_cache import SessionCache
from napari_graphseg.workspace.work import SegmentationRequest


@dataclass(frozen=True)
class PreviewResult:
    """The result of a request, with its lazy maps evaluated.

    Attributes
    ----------
    labels : array_like
    is_whole : bool
        Whether `labels` is a chunked array of the whole label grid, instead of the request's box.
    maps : dict
        The requested maps, by name.
    label_count : int
        The number of objects or classes in `labels`, without the background.
    solution : Result
        The method's result, with its note, its diagnostics and any found objects.
    elapsed_seconds : float
    """

    labels: DuckArray
    is_whole: bool
    maps: dict[str, DuckArray]
    label_count: int
    solution: Result
    elapsed_seconds: float


def compute_preview_result(
    solver: SessionCache,
    request: SegmentationRequest,
    confidence: bool,
    maps: bool,
    progress: ProgressCallback,
) -> PreviewResult:
    """Solve `request`. `confidence` and `maps` select the confidence and the method's own maps."""
    start_time = time.perf_counter()
    result = solver.solve(request, progress)
    labels = result.labels
    is_small = isinstance(labels, np.ndarray) and labels.size <= MAX_DENSE_PIXELS
    is_whole = not is_small and find_sparse_array(labels) is None
    if is_whole:
        labels = allocate_zeros(request.work.source.shape, labels.dtype)
        write_box(labels, request.box, result.labels)
    maps_by_name = {}
    if confidence:
        maps_by_name["confidence"] = get_display_confidence(request, result)
    if maps:
        maps_by_name |= {name: compute_map() for name, compute_map in result.maps.items()}
    label_count = len(get_label_ids(labels) - {request.work.preview_background})
    elapsed_seconds = time.perf_counter() - start_time
    return PreviewResult(labels, is_whole, maps_by_name, label_count, result, elapsed_seconds)


def compute_windowed_preview(
    solver: SessionCache,
    request: SegmentationRequest,
    confidence: bool,
    maps: bool,
    progress: ProgressCallback,
) -> PreviewResult | None:
    """Like `compute_preview_result`, but return None instead of solving the whole box."""
    start_time = time.perf_counter()
    if not solver.try_windows(request, progress):
        return None
    result = compute_preview_result(solver, request, confidence, maps, progress)
    return replace(result, elapsed_seconds=time.perf_counter() - start_time)


def get_display_confidence(request: SegmentationRequest, result: Result) -> DuckArray:
    """Return the confidence of `result`, with 1 at committed, masked and non-ROI pixels."""
    if isinstance(result.confidence, SparseArray):  # it is 1 except near the objects
        return result.confidence
    mask = request.work.compute_solver_mask(request.box)
    return result.confidence if mask is None else np.maximum(result.confidence, ~mask)
