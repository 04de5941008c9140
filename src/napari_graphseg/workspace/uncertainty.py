"""Finds the regions of a segmentation in which another stroke is most useful."""

from dataclasses import replace

import numpy as np
from scipy import ndimage as ndi

from napari_graphseg.core.axes import get_nonsingleton_axes
from napari_graphseg.core.chunked_arrays import MAX_DENSE_PIXELS, DuckArray
from napari_graphseg.core.progress import ProgressCallback, ignore_progress, scale_progress
from napari_graphseg.core.sparse_array import SparseArray
from napari_graphseg.errors import InvalidInputError, TooLargeError
from napari_graphseg.methods import METHODS
from napari_graphseg.workspace.session_cache import SessionInputs
from napari_graphseg.workspace.work import SegmentationRequest

_MAX_SAMPLED_PIXELS = 1 << 21  # a larger confidence map is subsampled
_SIGMA_PER_SIDE = 1 / 80  # the smoothing, relative to the geometric mean of the image's sides
_MIN_SIGMA = 1.5  # in pixels of the finest axis
_SUPPRESSION_RADIUS_PER_SIGMA = 4  # the minimum distance between two suggestions


def suggest_seed_positions(
    confidence: DuckArray,
    seeds: np.ndarray,
    spacing: tuple[float, ...],
    count: int = 8,
) -> list[tuple[int, ...]]:
    """Return the centers of the widest low-confidence regions, the most uncertain first.

    Every boundary has a thin band of low confidence, which a stroke would not remove. Smoothing
    ranks wide regions above those bands, and non-maximum suppression separates the results.

    Parameters
    ----------
    confidence : array_like of float
        Values in [0, 1].
    seeds : (N, ndim) ndarray of int
        The pixels that are already seeded.
    spacing : tuple of float
    count : int
        The maximum number of positions.

    Examples
    --------
    >>> confidence = np.ones((40, 40))
    >>> confidence[:, 30] = confidence[8:13, 8:13] = 0
    >>> suggest_seed_positions(confidence, np.zeros((0, 2), int), (1, 1), count=1)
    [(10, 10)]
    """
    if isinstance(confidence, SparseArray):
        return _suggest_sparse_positions(confidence, seeds, spacing, count)
    steps = np.array(spacing) / min(spacing)
    axes = get_nonsingleton_axes(confidence.shape)
    mean_side = np.prod((confidence.shape * steps)[axes]) ** (1 / max(len(axes), 1))
    stride = int(np.ceil((confidence.size / _MAX_SAMPLED_PIXELS) ** (1 / max(len(axes), 1))))
    uncertainty = 1 - np.asarray(confidence[(slice(None, None, stride),) * confidence.ndim])
    uncertainty[tuple((seeds // stride).T)] = 0
    sigma = max(_SIGMA_PER_SIDE * mean_side, _MIN_SIGMA) / steps / stride
    scores = ndi.gaussian_filter(uncertainty, sigma) * (uncertainty > 0)
    radius = np.ceil(_SUPPRESSION_RADIUS_PER_SIGMA * sigma).astype(int)
    positions: list[tuple[int, ...]] = []
    while len(positions) < count and scores.max() > 0:
        peak = np.array(np.unravel_index(scores.argmax(), scores.shape))
        positions.append(tuple((peak * stride).tolist()))
        scores[tuple(map(slice, np.maximum(peak - radius, 0), peak + radius + 1))] = 0
    return positions


def _suggest_sparse_positions(
    confidence: SparseArray, seeds: np.ndarray, spacing: tuple[float, ...], count: int
) -> list[tuple[int, ...]]:
    """Suggest the best position in each of the `count` most uncertain stored boxes."""
    boxes = confidence.list_stored_boxes()
    boxes.sort(key=lambda box: -np.sum(1 - confidence[box.slices]))
    positions = []
    for box in boxes[:count]:
        box_seeds = seeds[box.contains(seeds)] - box.start
        for position in suggest_seed_positions(confidence[box.slices], box_seeds, spacing, 1):
            positions.append(tuple(np.add(position, box.start).tolist()))
    return positions


def compute_disagreement(
    request: SegmentationRequest, labels: DuckArray, progress: ProgressCallback = ignore_progress
) -> tuple[np.ndarray, int]:
    """Compare `labels` with the results of all other methods, with their default options.

    Returns
    -------
    fraction : ndarray of float32
        For each pixel, the fraction of the methods whose label differs from `labels`.
    method_count : int
        The number of methods that ran. Those for which the box is too large are skipped.

    Raises
    ------
    InvalidInputError
        If the box is too large for every other method.
    """
    if request.box.size > MAX_DENSE_PIXELS:
        raise _create_size_error(request)
    if isinstance(labels, SparseArray) and not request.has_unpainted_background:
        labels = _restore_background(request, np.asarray(labels))
    labels = np.asarray(labels)
    methods = [method for method in METHODS if method != request.work.method]
    inputs = replace(SessionInputs.from_request(request), arrays={})
    seeds = request.get_dense_seeds()
    disagreement_counts = np.zeros(labels.shape, np.uint8)
    method_count = 0
    for index, method in enumerate(methods):
        method_progress = scale_progress(progress, index / len(methods), (index + 1) / len(methods))
        try:
            other_labels = (
                inputs.create_session(method, {}).segment(seeds, progress=method_progress).labels
            )
        except TooLargeError:
            continue
        disagreement_counts += np.asarray(other_labels) != labels
        method_count += 1
    if not method_count:
        raise _create_size_error(request)
    return disagreement_counts / np.float32(method_count), method_count


def _restore_background(request: SegmentationRequest, labels: np.ndarray) -> np.ndarray:
    """Give the background its id, which the other methods return and a solve in windows omits."""
    mask = request.work.compute_solver_mask(request.box)
    is_background = (labels == 0) & (True if mask is None else mask)
    return np.where(is_background, request.work.background, labels)


def _create_size_error(request: SegmentationRequest) -> InvalidInputError:
    return InvalidInputError(
        f"The shape {request.shape} is too large for every other method. "
        "Draw a region of interest first."
    )
