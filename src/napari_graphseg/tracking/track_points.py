"""The position of every track on every frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from napari_graphseg.tracking.detections import Detections


@dataclass(frozen=True, eq=False)
class TrackPoints:
    """One row for each of N detections, ordered by track and then by frame.

    Attributes
    ----------
    tracks, frames : (N,) ndarray of int
    positions, sizes, extent : ndarray
        As in `Detections`.
    frame_count : int
    """

    tracks: np.ndarray
    frames: np.ndarray
    positions: np.ndarray
    sizes: np.ndarray
    extent: np.ndarray
    frame_count: int

    @classmethod
    def from_detections(
        cls, frames: Sequence[Detections], track_ids: Sequence[np.ndarray] | None = None
    ) -> Self:
        """Collect all `frames`. By default, the id of a detection is that of its track."""
        tracks = np.concatenate(track_ids or [frame.ids for frame in frames])
        order = np.argsort(tracks, kind="stable")
        return cls(
            tracks=tracks[order],
            frames=np.repeat(np.arange(len(frames)), list(map(len, frames)))[order],
            positions=np.concatenate([frame.positions for frame in frames])[order],
            sizes=np.concatenate([frame.sizes for frame in frames])[order],
            extent=frames[0].extent,
            frame_count=len(frames),
        )

    def __len__(self) -> int:
        return len(self.tracks)

    @cached_property
    def is_first(self) -> np.ndarray:
        """Whether each row is the first of its track."""
        return np.asarray(np.diff(self.tracks, prepend=-1) != 0)

    @cached_property
    def is_last(self) -> np.ndarray:
        """Whether each row is the last of its track."""
        return np.asarray(np.diff(self.tracks, append=-1) != 0)

    @cached_property
    def spans(self) -> dict[int, tuple[int, int]]:
        """The first and the last frame of each track."""
        first_frames = self.frames[self.is_first].tolist()
        last_frames = self.frames[self.is_last].tolist()
        spans = zip(first_frames, last_frames, strict=True)
        return dict(zip(self.tracks[self.is_first].tolist(), spans, strict=True))

    def select_parents(self, parents: Mapping[int, int]) -> dict[int, int]:
        """Return the `parents` that end before their child starts."""
        spans = self.spans
        return {
            child: parent
            for child, parent in parents.items()
            if child in spans and parent in spans and spans[parent][1] < spans[child][0]
        }
