"""Iteration over the frames of a time series."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from napari_graphseg.core.progress import ProgressCallback, scale_progress

FrameT = TypeVar("FrameT")


def iter_frames(
    frames: Sequence[FrameT], progress: ProgressCallback
) -> Iterator[tuple[FrameT, ProgressCallback]]:
    """Yield each frame with a callback that reports to an equal subrange of `progress`.

    Parameters
    ----------
    frames : sequence
        One item per frame, such as its index or its bounding box.
    progress : callable
        Receives the completed fraction of the whole series.

    Examples
    --------
    >>> for frame, frame_progress in iter_frames(range(2), print):
    ...     frame_progress(0.5)
    0.25
    0.75
    """
    frame_count = len(frames)
    for index, frame in enumerate(frames):
        yield frame, scale_progress(progress, index / frame_count, (index + 1) / frame_count)
