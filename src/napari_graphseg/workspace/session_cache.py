"""Solves segmentation requests, and reuses one `Session` while only the seeds change."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import DuckArray, allocate_zeros, crop_array, write_box
from napari_graphseg.core.progress import ProgressCallback, ignore_progress
from napari_graphseg.core.result import Result
from napari_graphseg.core.sparse_array import SparseArray
from napari_graphseg.core.sparse_labels import SparseLabels
from napari_graphseg.workspace.found_objects import get_known_objects, renumber_conflicting_ids
from napari_graphseg.workspace.strategy import is_large, uses_windows
from napari_graphseg.workspace.task import Task
from napari_graphseg.workspace.work import ERASED, SegmentationRequest

if TYPE_CHECKING:
    from napari_graphseg.session import Session


@dataclass(frozen=True, eq=False)
class SessionInputs:
    """The pixel data of one box, on its spatial axes.

    Attributes
    ----------
    image : array_like
        With a last axis for the channels.
    mask : array_like or None
    arrays : mapping
        The array options.
    spacing : tuple of float
    rgb : bool
    """

    image: DuckArray
    mask: DuckArray
    arrays: Mapping[str, DuckArray]
    spacing: tuple[float, ...]
    rgb: bool

    @classmethod
    def from_request(cls, request: SegmentationRequest, *, lazy: bool = False) -> Self:
        """Read the box of `request`. With `lazy`, a lazy image is only cropped."""
        work = request.work
        return cls(
            image=work.source.read_box(request.box, lazy=lazy),
            mask=work.compute_solver_mask(request.box),
            arrays=work.crop_array_options(request.box),
            spacing=request.spacing,
            rgb=work.source.rgb,
        )

    def create_session(self, method: str, options: Mapping[str, Any]) -> "Session":
        """Return a session of `method` on these inputs. `options` excludes the array options."""
        from napari_graphseg.session import Session  # defers importing numba

        image, channel_axis = squeeze_channel_axis(self.image)
        return Session(
            image,
            method,
            spacing=self.spacing,
            channel_axis=channel_axis,
            mask=self.mask,
            **{**options, **self.arrays, "rgb": self.rgb},
        )


class SessionCache:
    """Solves requests, and caches the last session and the last result. It is not thread-safe."""

    def __init__(self) -> None:
        self._session: Session | None = None
        self._session_key: Hashable = None
        self._last_solve: tuple[SegmentationRequest, Result] | None = None

    def solve(
        self, request: SegmentationRequest, progress: ProgressCallback = ignore_progress
    ) -> Result:
        """Segment the box of `request` and apply its corrections, giving ``request.shape``."""
        if len(request.corrections) and not request.needs_solver:
            return _apply_corrections(request, _create_constant_result(request, 0))
        if self._last_solve is None or not request.has_same_solver_inputs(self._last_solve[0]):
            self._last_solve = None  # frees the result before the next one is allocated
            result = self._solve_windows(request, progress)
            result = result or _segment_request(self.get_session(request), request, progress)
            self._last_solve = request, result
        return _apply_corrections(request, self._last_solve[1])

    def try_windows(self, request: SegmentationRequest, progress: ProgressCallback) -> bool:
        """Solve `request` if windows suffice, and return whether they do. `solve` reuses it."""
        result = self._solve_windows(request, progress)
        if result is not None:
            self._last_solve = request, result
        return result is not None

    def get_session(self, request: SegmentationRequest) -> "Session":
        """Return the session for `request`. Creating a new one reads the request's box."""
        if self._session is None or request.session_key != self._session_key:
            # Free the old session before the new one is allocated.
            self._session = None
            self._last_solve = None
            work = request.work
            self._session = _create_session(request)
            # The user may have edited the mask while it was being read.
            self._session_key = work.get_session_key(request.box)
        return self._session

    def _solve_windows(
        self, request: SegmentationRequest, progress: ProgressCallback
    ) -> Result | None:
        """Return sparse labels whose background is 0, or None if the whole box must be solved."""
        if not uses_windows(request):
            return None
        session = self.get_session(request)
        background = 0 if request.has_unpainted_background else request.work.background
        points = request.get_seed_points()
        seeds = SparseLabels.from_points(request.shape, points, request.seeds.labels)
        labels = session.segment_windows(seeds, background, progress)
        if labels is None:
            return None
        return labels.create_result(labels.create_labels(0), labels.create_confidence)


def squeeze_channel_axis(image: DuckArray) -> tuple[DuckArray, int | None]:
    """Return the `image` and `channel_axis` arguments for the result of `Source.read_box`."""
    return (image[..., 0], None) if image.shape[-1] == 1 else (image, -1)


def _create_session(request: SegmentationRequest) -> "Session":
    work = request.work
    inputs = SessionInputs.from_request(request, lazy=uses_windows(request))
    if work.model is None:
        return inputs.create_session(work.method, work.options)
    image, channel_axis = squeeze_channel_axis(inputs.image)
    return work.model.create_session(
        image,
        spacing=work.source.physical_spacing,
        channel_axis=channel_axis,
        mask=inputs.mask,
        **work.object_filters,
    )


def _segment_request(
    session: "Session", request: SegmentationRequest, progress: ProgressCallback
) -> Result:
    """Run `session`, unless the prior and the seeds together have fewer than two labels."""
    if request.work.task is Task.ALL_OBJECTS:
        known = get_known_objects(request)
        result = session.segment(request.get_dense_seeds(), known=known, progress=progress)
        return renumber_conflicting_ids(request, result)
    if request.work.model is not None:
        return session.segment(request.get_dense_seeds(), progress=progress)
    prior_ids = session.options.get_prior_ids(request.shape)
    label_ids = set(request.label_ids)
    if prior_ids is not None:
        label_ids.update(prior_ids.tolist())
    if len(label_ids) >= 2 or request.work.prior is None:
        return session.segment(
            request.get_dense_seeds(),
            unpainted_background=request.has_unpainted_background,
            progress=progress,
        )
    if prior_ids is None:
        return _create_constant_result(request, 0, "Paint each label that the prior has a map for")
    return _create_constant_result(request, label_ids.pop())


def _apply_corrections(request: SegmentationRequest, result: Result) -> Result:
    """Return `result` with the corrections of `request` written into a copy of its labels."""
    corrections = request.corrections
    if not len(corrections):
        return result
    full_box = BoundingBox.from_shape(request.shape)
    labels = allocate_zeros(request.shape, request.work.label_dtype)
    write_box(labels, full_box, result.labels)
    # `request.shape` omits only axes of length 1, so it has the same flat indices as the box.
    offsets = corrections.points - request.box.start
    indices = np.asarray(np.ravel_multi_index(tuple(offsets.T), request.box.shape))
    background = request.work.preview_background
    ids = np.where(corrections.labels == ERASED, background, corrections.labels)
    SparseLabels(request.shape, indices, corrections.labels).write_to(labels, ids)
    return replace(
        result, labels=crop_array(labels, full_box), find_confidence=lambda: result.confidence
    )


def _create_constant_result(request: SegmentationRequest, label: int, note: str = "") -> Result:
    """Return a result with `label` at every unmasked pixel, and a confidence of 1."""
    if is_large(request) and not label:
        zeros: DuckArray = SparseArray(request.shape, request.work.label_dtype)
        ones: DuckArray = SparseArray(request.shape, np.float32, fill_value=1)
        return Result(zeros, lambda: ones, note)
    labels = np.full(request.shape, label, request.work.label_dtype)
    mask = request.work.compute_solver_mask(request.box)
    if mask is not None:
        labels *= np.asarray(mask)
    return Result(labels, lambda: np.ones(request.shape, np.float32), note)
