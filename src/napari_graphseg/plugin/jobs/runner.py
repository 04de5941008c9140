"""Runs jobs on a worker thread, with progress and cancellation."""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import TypeVar

from qtpy.QtCore import QCoreApplication, QObject, QTimer, Signal

import napari_graphseg as gs
from napari_graphseg.core.progress import ProgressCallback

ResultT = TypeVar("ResultT")
Job = Callable[[ProgressCallback], ResultT]
"""A function that runs on a worker thread. It must not access a layer or a Qt object."""
ErrorCallback = Callable[[BaseException], None]

_POLL_INTERVAL_MILLISECONDS = 4


class _JobCancelledError(Exception):
    """Raised by the progress callback of a cancelled job, to unwind its stack."""


class _CancellationToken:
    """The only state that a worker thread shares with the GUI thread."""

    def __init__(self) -> None:
        self.fraction = 0.0
        self.is_cancelled = False

    def report_progress(self, fraction: float) -> None:
        if self.is_cancelled:
            raise _JobCancelledError
        self.fraction = fraction


class JobRunner(QObject):
    """Runs one job at a time. Starting a job cancels the previous one.

    Jobs run in order on one thread, so they can share state that is not thread-safe; napari's
    `thread_worker` gives no such guarantee. The GUI thread polls the job, so the worker never
    accesses a Qt object, which may have been deleted by the time the job ends.
    """

    progressed = Signal(float)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._executor = create_job_executor()
        self._token = _CancellationToken()
        self._future: Future | None = None
        self._on_finished: Callable[..., None] | None = None
        self._on_failed: ErrorCallback | None = None
        self._poll_timer = QTimer(self)
        self._poll_timer.setInterval(_POLL_INTERVAL_MILLISECONDS)
        self._poll_timer.timeout.connect(self._poll_job)
        call_before_quit(self.cancel_job)

    @property
    def is_busy(self) -> bool:
        """Whether a job has started and has not been reported or cancelled."""
        return self._future is not None

    def start_job(
        self,
        job: Job[ResultT],
        on_finished: Callable[[ResultT], None] | None = None,
        on_failed: ErrorCallback | None = None,
        executor: Executor | None = None,
    ) -> None:
        """Run ``job(progress)`` on the worker thread.

        Parameters
        ----------
        job : callable
            After a cancellation, its ``progress`` argument raises an exception.
        on_finished, on_failed : callable, optional
            Called on the GUI thread with the result or the exception. Neither is called for a
            cancelled job.
        executor : Executor, optional
            Another thread, for a job that must not wait until a cancelled one has stopped.
        """
        self.cancel_job()
        self._token = _CancellationToken()
        self._on_finished = on_finished
        self._on_failed = on_failed
        self._future = (executor or self._executor).submit(job, self._token.report_progress)
        self._poll_timer.start()

    def cancel_job(self) -> None:
        """Cancel the current job, if there is one, without waiting for it to stop."""
        self._poll_timer.stop()
        self._token.is_cancelled = True
        if self._future is not None:
            self._future.cancel()
        self._future = None
        self._on_finished = None
        self._on_failed = None

    def _poll_job(self) -> None:
        future = self._future
        if future is None or not future.done():
            self.progressed.emit(self._token.fraction)
            return
        on_finished = self._on_finished
        on_failed = self._on_failed
        self.cancel_job()
        error = future.exception()
        if error is None and on_finished is not None:
            on_finished(future.result())
        elif error is not None and on_failed is not None:
            on_failed(error)


def create_job_executor() -> Executor:
    """Create an executor with one worker thread."""
    return ThreadPoolExecutor(1, thread_name_prefix="graphseg-job")


def call_before_quit(callback: Callable[[], None]) -> None:
    """Call `callback` when the Qt application is about to quit."""
    application = QCoreApplication.instance()
    assert application is not None
    application.aboutToQuit.connect(callback)


@functools.cache
def warm_up_in_background() -> threading.Thread:
    """Compile the kernels on a new thread, once per process. Return that thread."""
    # The lambda defers the attribute access, and so the import of numba, to the new thread.
    thread = threading.Thread(target=lambda: gs.warm_up(), name="graphseg-warm-up")
    thread.start()
    return thread
