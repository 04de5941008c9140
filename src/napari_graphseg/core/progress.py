"""Progress callbacks, which are also the cancellation points of a job."""

from collections.abc import Callable

ProgressCallback = Callable[[float], object]
"""Called with the completed fraction of a job, in [0, 1]. Raising from it cancels the job."""


def ignore_progress(_: float) -> None:
    """Discard a progress report."""


def scale_progress(progress: ProgressCallback, start: float, stop: float) -> ProgressCallback:
    """Return a callback for one stage, which maps [0, 1] to [`start`, `stop`] of `progress`.

    Examples
    --------
    >>> scale_progress(print, 0.5, 1.0)(0.5)
    0.75
    """
    return lambda fraction: progress(start + fraction * (stop - start))
