"""`track_objects` and its result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from napari_graphseg.core.chunked_arrays import ChunkedArray, DuckArray
from napari_graphseg.core.progress import ProgressCallback, ignore_progress
from napari_graphseg.core.spacing import validate_spacing
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io.array_layout import as_array
from napari_graphseg.io.atomic import StrPath
from napari_graphseg.tracking.detections import Detections, detect_objects
from napari_graphseg.tracking.events import TrackEvent, find_events
from napari_graphseg.tracking.frames import iter_label_frames
from napari_graphseg.tracking.linker import DEFAULT_MAX_GAP, NO_PREDECESSOR, Linker
from napari_graphseg.tracking.track_points import TrackPoints

_MAX_LOOKUP_TABLE_SIZE = 1 << 22


@dataclass(frozen=True, eq=False)
class Tracks:
    """The result of `track_objects`.

    Attributes
    ----------
    labels : (T, [Z,] Y, X) array of int
        The input with each object under the id of its track, from 1. It is a Dask array if the
        input is lazy or memory-mapped.
    parents : dict of int to int
        The parent of each track that starts with a division. Other tracks are absent.
    points : TrackPoints
        The centroid and the size of each track on each frame.
    """

    labels: DuckArray
    parents: dict[int, int]
    points: TrackPoints

    @cached_property
    def events(self) -> list[TrackEvent]:
        """The divisions and the doubtful events, in order of time."""
        return find_events(self.points, self.parents)

    def write_ctc(self, directory: StrPath, *, overwrite: bool = False) -> None:
        """Write ``maskT.tif`` and ``res_track.txt``, the Cell Tracking Challenge's layout.

        An earlier export is replaced. A `directory` with other files requires `overwrite`.
        """
        from napari_graphseg.tracking.ctc import write_ctc

        write_ctc(directory, self.labels, self.points, self.parents, overwrite=overwrite)


def track_objects(
    labels: ArrayLike | ChunkedArray,
    *,
    spacing: Sequence[float] | Mapping[str, float] | None = None,
    max_gap: int = DEFAULT_MAX_GAP,
    progress: ProgressCallback | None = None,
) -> Tracks:
    """Link the objects of a label series through time.

    Objects may appear, disappear, divide and be missing for a few frames. The drift of the field
    and the typical changes of position, size and shape are estimated from `labels`.

    Parameters
    ----------
    labels : (T, [Z,] Y, X) array of int
        0 is the background. The ids of different frames need not be related. A Dask or Zarr
        array is read a few frames at a time.
    spacing : sequence of float or mapping, optional
        The step along each spatial axis.
    max_gap : int
        The number of consecutive frames in which an object may be missing.
    progress : callable, optional
        Receives the completed fraction.

    Returns
    -------
    Tracks
        A division ends the parent's track and starts two new ones.

    Raises
    ------
    InvalidInputError
        If `labels` is not a series of 2D or 3D label images, or an option is invalid.

    Examples
    --------
    >>> labels = np.zeros((2, 32, 32), np.uint8)
    >>> labels[0, 12:20, 12:20] = 5
    >>> labels[1, 13:19, 8:14] = 8
    >>> labels[1, 13:19, 18:24] = 9
    >>> track_objects(labels).parents
    {2: 1, 3: 1}
    """
    series = _validate_series(labels)
    steps = validate_spacing(spacing, series.shape[1:])
    if not isinstance(max_gap, Integral) or max_gap < 0:
        raise InvalidInputError(
            f"max_gap={max_gap!r} is invalid: expected an integer >= 0.", parameter="max_gap"
        )
    progress = progress or ignore_progress
    linker = Linker(max_gap)
    frames = []
    predecessors = []
    for index, frame in enumerate(iter_label_frames(series)):
        progress(index / len(series))
        frames.append(detect_objects(frame, steps))
        predecessors.append(linker.link_frame(frames[-1]))
    track_ids, parents = _number_tracks(_detach_fragments(predecessors, frames))
    relabeled = _relabel_series(series, frames, track_ids)
    progress(1.0)
    return Tracks(relabeled, parents, TrackPoints.from_detections(frames, track_ids))


def _validate_series(labels: ArrayLike | ChunkedArray) -> DuckArray:
    try:
        series = labels if isinstance(labels, np.memmap) else as_array(labels)
    except ValueError as error:
        message = "labels has frames of different shapes: expected (T, [Z,] Y, X)."
        raise InvalidInputError(message, parameter="labels") from error
    if series.ndim not in (3, 4) or not series.size or series.dtype.kind not in "buif":
        raise InvalidInputError(
            f"labels has the shape {series.shape} and the dtype {series.dtype}: expected "
            "integers of shape (T, [Z,] Y, X).",
            parameter="labels",
        )
    return series


def _detach_fragments(predecessors: list[np.ndarray], frames: list[Detections]) -> list[np.ndarray]:
    """Undo each division whose daughter lasts one frame: the segmentation has split an object."""
    nodes = np.concatenate(predecessors)
    successor_counts = _count_successors(nodes)
    is_clipped = np.concatenate([frame.is_clipped for frame in frames])
    is_fragment = (successor_counts[nodes] > 1) & (successor_counts[:-1] == 0) & ~is_clipped
    is_fragment[len(nodes) - len(frames[-1]) :] = False
    nodes[is_fragment] = NO_PREDECESSOR
    return np.split(nodes, np.cumsum(list(map(len, frames)))[:-1])


def _count_successors(predecessors: np.ndarray) -> np.ndarray:
    """Return the count for each node, followed by a 0 that `NO_PREDECESSOR` indexes."""
    linked_nodes = predecessors[predecessors != NO_PREDECESSOR]
    return np.bincount(linked_nodes, minlength=len(predecessors) + 1)


def _number_tracks(predecessors: list[np.ndarray]) -> tuple[list[np.ndarray], dict[int, int]]:
    """Return the track id of each detection of each frame, and the parent of each daughter."""
    all_predecessors = np.concatenate(predecessors)
    successor_counts = _count_successors(all_predecessors)
    is_start = successor_counts[all_predecessors] != 1
    ids = np.cumsum(is_start)
    frame_ids = np.split(ids, np.cumsum(list(map(len, predecessors)))[:-1])
    for view, nodes in zip(frame_ids, predecessors, strict=True):
        is_continued = successor_counts[nodes] == 1
        view[is_continued] = ids[nodes[is_continued]]
    is_daughter = successor_counts[all_predecessors] > 1
    parent_ids = ids[all_predecessors[is_daughter]]
    return frame_ids, dict(zip(ids[is_daughter].tolist(), parent_ids.tolist(), strict=True))


def _relabel_series(
    series: DuckArray, frames: list[Detections], track_ids: list[np.ndarray]
) -> DuckArray:
    max_id = max(int(ids.max(initial=0)) for ids in track_ids)
    dtype = np.promote_types(np.min_scalar_type(max_id), np.uint16)
    mappings = [
        (frame.ids, ids.astype(dtype)) for frame, ids in zip(frames, track_ids, strict=True)
    ]
    if type(series) is np.ndarray:
        return _relabel_block(mappings, [0], series)
    import dask.array as da

    if isinstance(series, np.memmap):
        series = da.from_array(series, (1, *["auto"] * (series.ndim - 1)), name=False)
    # A `partial` keeps Dask from searching the mappings for Dask collections.
    relabel = partial(_relabel_block, mappings, np.cumsum((0, *series.chunks[0])).tolist())
    return series.map_blocks(relabel, meta=np.empty((0,) * series.ndim, dtype))


def _relabel_block(
    mappings: list[tuple[np.ndarray, np.ndarray]],
    first_frames: list[int],
    block: np.ndarray,
    block_id: tuple[int, ...] = (0,),
) -> np.ndarray:
    """Replace the old ids by the new ones. `first_frames` has the first frame of each block."""
    result = np.empty(block.shape, mappings[0][1].dtype)
    for offset, frame in enumerate(block):
        old_ids, new_ids = mappings[first_frames[block_id[0]] + offset]
        if frame.dtype.kind in "iu" and old_ids.max(initial=0) < _MAX_LOOKUP_TABLE_SIZE:
            table = np.zeros(old_ids.max(initial=0) + 1, result.dtype)
            table[old_ids] = new_ids
            result[offset] = table[frame]
        else:
            indices = np.searchsorted(old_ids, frame.astype(np.int64), side="right")
            result[offset] = np.insert(new_ids, 0, 0)[indices]
    return result
