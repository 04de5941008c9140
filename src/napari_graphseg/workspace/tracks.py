"""Links the objects of a project through time, and reads its tracks."""

from dataclasses import dataclass, replace

import numpy as np

from napari_graphseg.core.axes import AxisRole
from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import DuckArray
from napari_graphseg.core.frames import iter_frames
from napari_graphseg.core.progress import ProgressCallback, ignore_progress, scale_progress
from napari_graphseg.core.sparse_labels import SparseLabels
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io.array_layout import as_array
from napari_graphseg.tracking.api import track_objects
from napari_graphseg.tracking.detections import detect_objects
from napari_graphseg.tracking.events import EventKind, TrackEvent, find_events
from napari_graphseg.tracking.track_points import TrackPoints
from napari_graphseg.workspace.lineage import Lineage
from napari_graphseg.workspace.propagation import get_time_axis
from napari_graphseg.workspace.replay import replay
from napari_graphseg.workspace.source import Source
from napari_graphseg.workspace.task import Task
from napari_graphseg.workspace.work import Work

_FIT_FRACTION = 0.05
_SOLVE_FRACTION = 0.9


@dataclass(frozen=True, eq=False)
class LinkedObjects:
    """The objects of all frames under their track ids, with the class and name of each track."""

    objects: SparseLabels
    lineage: Lineage
    classes: dict[int, int]
    names: dict[int, str]


@dataclass(frozen=True, eq=False)
class TrackSummary:
    """The tracks of a project, for display and editing."""

    points: TrackPoints
    parents: dict[int, int]
    events: list[TrackEvent]


def arrange_frames(labels: DuckArray, source: Source) -> DuckArray:
    """Return `labels`, which are on the grid of `source`, as (T, [Z,] Y, X)."""
    time_axis = get_time_axis(source)
    spatial_axes = source.get_nonsingleton_axes(AxisRole.SPACE)
    if len(source.get_nonsingleton_axes(AxisRole.TIME)) > 1 or len(spatial_axes) < 2:
        raise InvalidInputError(
            f"The axes are {source.roles}: tracks need one time axis and 2 or 3 spatial axes.",
            parameter="axes",
        )
    shape = [source.shape[axis] for axis in (time_axis, *spatial_axes)]
    return np.moveaxis(as_array(labels), time_axis, 0).reshape(shape)


def get_track_spacing(source: Source) -> np.ndarray:
    """Return the step along each spatial axis of the result of `arrange_frames`."""
    return np.array(source.spacing)[source.get_nonsingleton_axes(AxisRole.SPACE)]


def map_to_pixels(source: Source, frames: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Convert the frames and physical positions of track points to fractional grid indices."""
    pixels = np.zeros((len(frames), len(source.shape)))
    pixels[:, get_time_axis(source)] = frames
    pixels[:, source.get_nonsingleton_axes(AxisRole.SPACE)] = positions / get_track_spacing(source)
    return pixels


def link_objects(work: Work, progress: ProgressCallback = ignore_progress) -> LinkedObjects:
    """Link the committed objects and, for `Task.ALL_OBJECTS`, those found on every frame."""
    source = work.source
    labels = work.committed
    classes = work.object_classes
    names = work.committed_names
    if work.task is Task.ALL_OBJECTS:
        if work.model is None and not work.lineage.is_linked:
            from napari_graphseg.workspace.examples import fit_model

            work = replace(work, model=fit_model(work))
        result = replay(work, scale_progress(progress, _FIT_FRACTION, _SOLVE_FRACTION))
        labels = result.labels
        classes = result.object_classes
        names = result.names
    if labels is None:
        raise InvalidInputError("There are no objects to link. Select a layer under Commit to.")
    tracks = track_objects(
        arrange_frames(labels, source),
        spacing=get_track_spacing(source).tolist(),
        progress=scale_progress(progress, _SOLVE_FRACTION, 1),
    )
    time_axis = get_time_axis(source)
    other_lengths = np.delete(source.shape, time_axis).tolist()
    grid_labels = np.moveaxis(tracks.labels.reshape(-1, *other_lengths), 0, time_axis)
    old_objects = SparseLabels.from_array(labels)
    objects = SparseLabels.from_array(grid_labels)
    # Each track takes the class and the name of its first object.
    track_ids, first_indices = np.unique(objects.labels, return_index=True)
    pairs = list(zip(track_ids.tolist(), old_objects.labels[first_indices].tolist(), strict=True))
    return LinkedObjects(
        objects,
        Lineage(tracks.parents, is_linked=True),
        {track: classes[old_id] for track, old_id in pairs if old_id in classes},
        {track: names[old_id] for track, old_id in pairs if old_id in names},
    )


def summarize_tracks(work: Work, progress: ProgressCallback = ignore_progress) -> TrackSummary:
    """Locate the committed objects and the seeded ones, without solving any frame."""
    source = work.source
    time_axis = get_time_axis(source)
    full_box = BoundingBox.from_shape(source.shape)
    spacing = source.select_spatial(source.spacing)
    frames = []
    for frame, frame_progress in iter_frames(range(source.shape[time_axis]), progress):
        frame_progress(0.0)
        box = full_box.with_axis_range(time_axis, frame, frame + 1)
        for axis in set(source.get_axes(AxisRole.TIME)) - {time_axis}:
            box = box.with_axis_range(axis, 0, 1)
        parts = [SparseLabels.create_empty(source.shape, np.uint32)]
        if work.committed is not None:
            parts.append(SparseLabels.from_array(work.committed, box))
        if work.task is Task.PAINTED_OBJECTS:
            seeds = work.create_request(box).seeds
            parts.append(seeds.select(seeds.labels != work.background))
        labels = SparseLabels.concatenate(parts).to_dense(box, source.select_spatial(box.shape))
        frames.append(detect_objects(labels, spacing))
    points = TrackPoints.from_detections(frames)
    parents = points.select_parents(work.lineage.parents)
    events = find_events(points, parents, has_sizes=not work.lineage.frame_steps)
    if not work.lineage.is_linked:
        # A track does not start or end at a frame that no propagation has reached.
        key_index = work.stepped_axes.index(time_axis)
        reached_frames = {key[key_index] for key in work.lineage.frame_steps}
        reached_frames.update(points.frames.tolist())
        offsets = {EventKind.START: -1, EventKind.END: 1}
        events = [
            event for event in events if event.frame + offsets.get(event.kind, 0) in reached_frames
        ]
    return TrackSummary(points, parents, events)
