"""Finds the events in a set of tracks that a user should review."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from scipy.spatial import KDTree

from napari_graphseg.tracking.detections import compute_border_distances, compute_radii
from napari_graphseg.tracking.drift import MIN_OBJECT_COUNT
from napari_graphseg.tracking.track_points import TrackPoints

_BORDER_WIDTH_PER_RADIUS = 2  # a track that starts or ends this near the border is not doubtful
_JUMP_PER_MEDIAN_STEP = 4
_JUMP_PER_RADIUS = 2
_MAX_SIZE_RATIO = 1.7


class EventKind(StrEnum):
    """What happens to a track."""

    DIVISION = "divides"
    START = "appears"
    END = "disappears"
    GAP = "reappears"
    JUMP = "jumps"
    SWAP = "may have swapped"
    SIZE_CHANGE = "changes size"


@dataclass(frozen=True, order=True)
class TrackEvent:
    """An event of `track`, at the physical `position` that it has on `frame`."""

    frame: int
    track: int
    kind: EventKind
    position: tuple[float, ...]

    def __str__(self) -> str:
        return f"Frame {self.frame}: track {self.track} {self.kind}"


def find_events(
    points: TrackPoints, parents: Mapping[int, int], *, has_sizes: bool = True
) -> list[TrackEvent]:
    """List the events in order of time. Without `has_sizes`, changes of size are omitted."""
    if not len(points):
        return []
    radii = compute_radii(points.sizes, len(points.extent))
    border_width = _BORDER_WIDTH_PER_RADIUS * np.median(radii)
    is_interior = compute_border_distances(points.positions, points.extent) > border_width
    is_child = np.isin(points.tracks, list(parents))
    is_parent = np.isin(points.tracks, list(parents.values()))
    is_late = points.frames > 0
    is_early = points.frames < points.frame_count - 1
    frame_steps = np.diff(points.frames, prepend=0) * ~points.is_first
    is_step = frame_steps == 1
    distances, is_swap = _measure_steps(points, is_step)
    median_distance = np.median(distances[is_step]) if is_step.any() else 0
    max_distances = np.maximum(_JUMP_PER_MEDIAN_STEP * median_distance, _JUMP_PER_RADIUS * radii)
    size_changes = np.abs(np.diff(np.log(points.sizes), prepend=0))
    is_resized = has_sizes & (size_changes > np.log(_MAX_SIZE_RATIO))
    masks = {
        EventKind.DIVISION: points.is_last & is_parent,
        EventKind.START: points.is_first & ~is_child & is_late & is_interior,
        EventKind.END: points.is_last & ~is_parent & is_early & is_interior,
        EventKind.GAP: frame_steps > 1,
        EventKind.JUMP: is_step & (distances > max_distances),
        EventKind.SWAP: is_swap,
        EventKind.SIZE_CHANGE: is_step & is_resized & is_interior,
    }
    return sorted(
        TrackEvent(
            int(points.frames[row]),
            int(points.tracks[row]),
            kind,
            tuple(points.positions[row].tolist()),
        )
        for kind, mask in masks.items()
        for row in np.flatnonzero(mask)
    )


def _measure_steps(points: TrackPoints, is_step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the length of each step without drift, and whether another track was nearer."""
    distances = np.zeros(len(points))
    is_swap = np.zeros(len(points), bool)
    rows = np.flatnonzero(is_step)
    rows = rows[np.argsort(points.frames[rows], kind="stable")]
    for frame_rows in np.split(rows, np.flatnonzero(np.diff(points.frames[rows])) + 1):
        previous = points.positions[frame_rows - 1]
        current = points.positions[frame_rows]
        if len(frame_rows) >= MIN_OBJECT_COUNT:
            current = current - np.median(current - previous, axis=0)
        distances[frame_rows] = np.linalg.norm(current - previous, axis=1)
        if len(frame_rows) > 1:
            is_swap[frame_rows] = KDTree(previous).query(current)[1] != np.arange(len(frame_rows))
    return distances, is_swap
