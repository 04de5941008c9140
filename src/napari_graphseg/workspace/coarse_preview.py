"""A fast, downsampled segmentation to display while a large box is being solved."""

from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.progress import ProgressCallback, ignore_progress
from napari_graphseg.core.sparse_labels import SparseLabels
from napari_graphseg.methods import get_method
from napari_graphseg.workspace.session_cache import SessionInputs
from napari_graphseg.workspace.work import SegmentationRequest

if TYPE_CHECKING:
    from napari_graphseg.session import Session

MAX_COARSE_PIXELS = 1 << 17
_MIN_COARSE_LENGTH = 8  # an axis of at most this length is not downsampled further

SolvedRequest = tuple[SegmentationRequest, np.ndarray]
"""A request with its labels."""


class CoarsePreviewSolver:
    """Solves requests on a downsampled grid, and caches its session. It is not thread-safe."""

    def __init__(self) -> None:
        self._session: Session | None = None
        self._session_key: Hashable = None
        self._last_solve: SolvedRequest | None = None

    def solve_coarse(
        self,
        request: SegmentationRequest,
        base: SolvedRequest | None,
        progress: ProgressCallback = ignore_progress,
    ) -> np.ndarray:
        """Return approximate labels of ``request.shape``.

        `base` is an earlier request with its exact labels. Those are retained wherever the new
        seeds do not change the coarse result, so that finished boundaries do not flicker.
        """
        factors = compute_downsampling_factors(request.shape, request.spacing)
        if self._session is None or request.session_key != self._session_key:
            # Free the old session before the new one is allocated.
            self._session = None
            self._last_solve = None
            self._session = _create_coarse_session(request, factors)
            self._session_key = request.session_key
        if base is None or base[0].session_key != request.session_key:
            coarse_labels = self._solve_downsampled(request, factors, progress)
            return _upsample_nearest(coarse_labels, factors, request.shape)
        base_request, base_labels = base
        old_coarse_labels = self._solve_downsampled(base_request, factors, progress)
        coarse_labels = self._solve_downsampled(request, factors, progress)
        return _apply_changes(base_labels, old_coarse_labels, coarse_labels, factors)

    def _solve_downsampled(
        self, request: SegmentationRequest, factors: np.ndarray, progress: ProgressCallback
    ) -> np.ndarray:
        assert self._session is not None
        if self._last_solve is None or not request.equals(self._last_solve[0]):
            shape = np.ceil(request.shape / factors).astype(int).tolist()
            points = request.get_seed_points() // factors
            seeds = SparseLabels.from_points(shape, points, request.seeds.labels).to_dense()
            result = self._session.segment(
                seeds, unpainted_background=request.has_unpainted_background, progress=progress
            )
            self._last_solve = request, result.labels
        return self._last_solve[1]


def compute_downsampling_factors(shape: tuple[int, ...], spacing: tuple[float, ...]) -> np.ndarray:
    """Return integer factors that reduce `shape` to `MAX_COARSE_PIXELS`, finest axes first.

    Examples
    --------
    >>> compute_downsampling_factors((32, 256, 256), (8.0, 1.0, 1.0)).tolist()
    [1, 4, 4]
    """
    factors = np.ones(len(shape), int)
    while np.prod(np.divide(shape, factors)) > MAX_COARSE_PIXELS:
        is_reducible = np.greater(shape, _MIN_COARSE_LENGTH * factors)
        coarse_spacing = np.where(is_reducible, factors * spacing, np.inf)
        factors[coarse_spacing.argmin()] += 1
    return factors


def _create_coarse_session(request: SegmentationRequest, factors: np.ndarray) -> "Session":
    inputs = SessionInputs.from_request(request)
    image = inputs.image
    for axis, factor in enumerate(factors):
        image = _downsample_mean(image, axis, factor)
    strided = (..., *(slice(None, None, factor) for factor in factors))
    coarse_inputs = replace(
        inputs,
        image=image,
        mask=None if inputs.mask is None else inputs.mask[strided],
        arrays={name: array[strided] for name, array in inputs.arrays.items()},
        spacing=tuple(factors * inputs.spacing),
    )
    work = request.work
    options = get_method(work.method).get_preview_options(work.options)
    return coarse_inputs.create_session(work.method, options)


def _apply_changes(
    labels: np.ndarray, old_coarse: np.ndarray, new_coarse: np.ndarray, factors: np.ndarray
) -> np.ndarray:
    """Return a copy of `labels` with `new_coarse` wherever that differs from `old_coarse`."""
    labels = labels.copy()
    is_changed = new_coarse != old_coarse
    if is_changed.any():
        box = BoundingBox.from_points(np.argwhere(is_changed))
        crop = labels[tuple(map(slice, box.start * factors, box.stop * factors))]
        new_labels = _upsample_nearest(new_coarse[box.slices], factors, crop.shape)
        mask = _upsample_nearest(is_changed[box.slices], factors, crop.shape)
        np.copyto(crop, new_labels, where=mask)
    return labels


def _downsample_mean(image: np.ndarray, axis: int, factor: int) -> np.ndarray:
    """Average groups of `factor` pixels along `axis`. The last group may be smaller."""
    image = np.moveaxis(image, axis, 0)
    sums = image[::factor].astype(np.float32)
    counts = np.ones((len(sums),) + (1,) * (sums.ndim - 1), np.float32)
    for offset in range(1, factor):
        values = image[offset::factor]
        sums[: len(values)] += values
        counts[: len(values)] += 1
    return np.moveaxis(sums / counts, 0, axis)


def _upsample_nearest(
    values: np.ndarray, factors: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    for axis in reversed(range(values.ndim)):
        values = values.take(np.arange(shape[axis]) // factors[axis], axis)
    return values
