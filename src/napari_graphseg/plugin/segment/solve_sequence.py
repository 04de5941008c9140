"""The jobs that solve one request in turn: windows, a draft, and the whole box."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import MAX_DENSE_PIXELS
from napari_graphseg.plugin.jobs.job_controller import JobController
from napari_graphseg.plugin.jobs.runner import create_job_executor, warm_up_in_background
from napari_graphseg.plugin.segment import messages
from napari_graphseg.plugin.segment.drafts import DraftJob, DraftSolver
from napari_graphseg.plugin.segment.input_panel import InputPanel, InputSnapshot
from napari_graphseg.plugin.segment.preview_state import PendingRequest, PreviewState
from napari_graphseg.workspace import strategy
from napari_graphseg.workspace.preview_result import (
    PreviewResult,
    compute_preview_result,
    compute_windowed_preview,
)
from napari_graphseg.workspace.session_cache import SessionCache
from napari_graphseg.workspace.view_preview import ViewPreview
from napari_graphseg.workspace.work import SegmentationRequest

_FAST_SOLVE_SECONDS = 0.3
"""After a faster solve, the next one displays neither a draft nor a message."""

Draft = np.ndarray | ViewPreview
Solution = tuple[SegmentationRequest, PreviewResult]


class SolveListener(Protocol):
    """Displays the outcomes of a `SolveSequence`. Its methods run on the GUI thread."""

    def is_current(self, pending: PendingRequest) -> bool:
        """Return whether the result of `pending` is still needed."""

    def show_draft(self, pending: PendingRequest, draft: Draft) -> None:
        """Display approximate labels."""

    def finish_solve(self, pending: PendingRequest, result: PreviewResult) -> None:
        """Display the exact result, if `pending` is current."""

    def stop_job(self, message: str | None = None) -> None:
        """End the sequence without an exact result."""

    def report_job_error(self, error: BaseException) -> None:
        """End the sequence with an error."""


class SolveSequence:
    """Runs the cheapest jobs first. A stroke alone starts no job that takes minutes.

    Attributes
    ----------
    session_cache : SessionCache
        Only jobs of `jobs` may use it.
    """

    def __init__(
        self,
        inputs: InputPanel,
        jobs: JobController,
        listener: SolveListener,
        set_message: Callable[[str], None],
    ) -> None:
        self._inputs = inputs
        self._jobs = jobs
        self._listener = listener
        self._set_message = set_message
        # A draft must not wait until a cancelled solve of the whole box has stopped.
        self._draft_executor = create_job_executor()
        self.reset_solvers()

    def reset_solvers(self) -> None:
        """Release all cached sessions and results."""
        self.session_cache = SessionCache()
        self._drafts = DraftSolver(self._inputs.viewer)

    def get_view_box(self, snapshot: InputSnapshot, request: SegmentationRequest) -> BoundingBox:
        """Return the box that a preview of the current view has."""
        return self._drafts.get_view_box(snapshot, request)

    def start(self, pending: PendingRequest, previous: Solution | None) -> None:
        """Start solving `pending`. `previous` is the latest exact solution."""
        request = pending.request
        if previous is not None and previous[0].session_key != request.session_key:
            previous = None
        if warm_up_in_background().is_alive():
            self._set_message("Preparing the solver, then segmenting…")
        elif not _is_fast(previous):  # A new message repaints the window, which is slow.
            self._set_message("Segmenting…")
        if not strategy.uses_windows(request):
            self._start_draft(pending, previous)
            return
        previous_request = None if previous is None else previous[0]
        job = self._drafts.create_section_job(pending.snapshot, request, previous_request)
        self._run_draft(pending, job, partial(self._start_windows, pending, previous))

    def _start_windows(self, pending: PendingRequest, previous: Solution | None) -> None:
        def handle_result(result: PreviewResult | None) -> None:
            if result is not None:
                self._listener.finish_solve(pending, result)
            elif self._listener.is_current(pending):
                self._start_draft(pending, previous)

        pending.state = PreviewState.SOLVING
        job = partial(
            compute_windowed_preview, self.session_cache, pending.request, *pending.map_flags
        )
        self._jobs.start_job(job, handle_result, on_failed=self._listener.report_job_error)

    def _start_draft(self, pending: PendingRequest, previous: Solution | None) -> None:
        snapshot = pending.snapshot
        request = pending.request
        if pending.is_live and strategy.is_large(request) and not pending.ends_with_draft:
            # Committed objects belong to their level, and one large object must not change it.
            can_change_level = snapshot.committed is None and not strategy.uses_windows(request)
            if can_change_level and self._inputs.axes.select_small_level(snapshot.image):
                self._listener.stop_job(messages.COARSER_LEVEL_MESSAGE)
                return
            if request.box.size > MAX_DENSE_PIXELS:
                self._listener.stop_job(messages.TOO_LARGE_MESSAGE)
                return
        base = None
        if previous is not None and isinstance(previous[1].labels, np.ndarray):
            base = previous[0], previous[1].labels
        job = self._drafts.create_job(snapshot, request, base)
        if job is None and pending.ends_with_draft:
            self._listener.stop_job(messages.TOO_LARGE_MESSAGE)
            return
        if base is not None and _is_fast(previous) and not pending.ends_with_draft:
            job = None
        self._run_draft(pending, job, partial(self._start_whole_solve, pending))

    def _run_draft(
        self, pending: PendingRequest, job: DraftJob | None, start_next: Callable[[], None]
    ) -> None:
        """Run and display `job`, if there is one, and then call `start_next` unless it is last."""

        def handle_draft(draft: Draft) -> None:
            if not self._listener.is_current(pending):
                return
            if pending.ends_with_draft:
                self._listener.stop_job()
            else:
                start_next()
            self._listener.show_draft(pending, draft)

        def handle_error(error: BaseException) -> None:
            if pending.ends_with_draft:
                self._listener.report_job_error(error)
            else:  # Two labels may share one coarse pixel. The next job reports any other error.
                start_next()

        if job is None:
            start_next()
            return
        pending.state = PreviewState.SOLVING_DRAFT
        self._jobs.start_job(
            job, handle_draft, on_failed=handle_error, executor=self._draft_executor
        )

    def _start_whole_solve(self, pending: PendingRequest) -> None:
        pending.state = PreviewState.SOLVING
        self._jobs.start_job(
            partial(
                compute_preview_result, self.session_cache, pending.request, *pending.map_flags
            ),
            partial(self._listener.finish_solve, pending),
            on_failed=self._listener.report_job_error,
        )


def _is_fast(solution: Solution | None) -> bool:
    return solution is not None and solution[1].elapsed_seconds < _FAST_SOLVE_SECONDS
