"""Connects a widget's background jobs to its status line, progress bar and Cancel button."""

from collections.abc import Callable
from concurrent.futures import Executor

from qtpy.QtCore import QObject, QTimer, Signal

from napari_graphseg.plugin.controls.layout import create_button, create_container, create_row
from napari_graphseg.plugin.controls.status import FractionProgressBar, StatusLine
from napari_graphseg.plugin.jobs.runner import ErrorCallback, Job, JobRunner, ResultT

IMAGE_CHANGED_MESSAGE = "Stopped, because the image was removed or replaced."
_PROGRESS_DELAY_MILLISECONDS = 300
"""A job that ends sooner never displays the progress bar, which would flicker."""


class JobController(QObject):
    """Runs one job at a time for a widget, and reports its progress and errors.

    Attributes
    ----------
    panel : Container
        The progress bar and the Cancel button. It is empty unless a slow job is running.
    cancelled : Signal
        Emitted by `cancel_job`, but not by `stop_job`.
    """

    cancelled = Signal()

    def __init__(self, parent: QObject, status: StatusLine) -> None:
        super().__init__(parent)
        self._status = status
        self._runner = JobRunner(self)
        self.progress_bar = FractionProgressBar()
        self.cancel_button = create_button("Cancel", self.cancel_job)
        self._progress_row = create_row(self.progress_bar, self.cancel_button)
        self.panel = create_container([self._progress_row])
        self._progress_row.visible = False
        self._runner.progressed.connect(self.progress_bar.set_fraction)

        self._show_timer = QTimer(self)
        self._show_timer.setInterval(_PROGRESS_DELAY_MILLISECONDS)
        self._show_timer.timeout.connect(self._progress_row.show)
        # Hiding is deferred, so that a sequence of short jobs can be cancelled like one long job.
        self._hide_timer = QTimer(self)
        self._hide_timer.setSingleShot(True)
        self._hide_timer.timeout.connect(self._hide_progress)

    @property
    def is_busy(self) -> bool:
        """Whether a job is running."""
        return self._runner.is_busy

    def start_job(
        self,
        job: Job[ResultT],
        on_finished: Callable[[ResultT], None],
        message: str | None = None,
        *,
        on_failed: ErrorCallback | None = None,
        executor: Executor | None = None,
    ) -> None:
        """Stop the current job and start `job`.

        Parameters
        ----------
        job : callable
            Called on a worker thread with a progress callback.
        on_finished : callable
            Called on the GUI thread with the result. Its exceptions go to the status line.
        message : str, optional
            The status while the job runs.
        on_failed : callable, optional
            Called with the job's exception. The default reports it in the status line.
        executor : Executor, optional
            See `JobRunner.start_job`.
        """

        def handle_result(result: ResultT) -> None:
            self._hide_timer.start()
            with self._status.catch_errors():
                on_finished(result)

        def handle_error(error: BaseException) -> None:
            self._hide_timer.start()
            (on_failed or self._status.report_error)(error)

        self._runner.start_job(job, handle_result, handle_error, executor)
        self._hide_timer.stop()
        if not self._show_timer.isActive():
            self._show_timer.start()
        if message is not None:
            self._status.set_message(message)

    def start_silent_job(self, job: Job[object]) -> None:
        """Stop the current job and start `job`, without reporting its progress or outcome."""
        self.stop_job()
        self._runner.start_job(job)

    def stop_job(self) -> None:
        """Stop the current job without a message. Its callbacks are not called."""
        self._runner.cancel_job()
        self._hide_timer.start()

    def cancel_job(self) -> None:
        """Stop the current job at the user's request."""
        self.stop_job()
        self.cancelled.emit()
        self._status.set_message("Cancelled.")

    def _hide_progress(self) -> None:
        self._show_timer.stop()
        self._progress_row.visible = False
        self.progress_bar.set_fraction(0)
