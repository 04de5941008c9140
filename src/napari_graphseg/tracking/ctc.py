"""Writes tracks in the result layout of the Cell Tracking Challenge (CTC)."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import tifffile

from napari_graphseg.core.chunked_arrays import DuckArray
from napari_graphseg.core.progress import ProgressCallback, ignore_progress
from napari_graphseg.errors import InvalidInputError, OverwriteError
from napari_graphseg.io.atomic import StrPath, write_atomically
from napari_graphseg.tracking.frames import iter_label_frames
from napari_graphseg.tracking.track_points import TrackPoints

_TRACK_FILE_NAME = "res_track.txt"
_MASK_NAME_PATTERN = re.compile(r"mask\d{3,}\.tif")
_MIN_DIGIT_COUNT = 3
_MAX_TRACK_ID = 2**16 - 1


def validate_ctc_directory(directory: StrPath, *, overwrite: bool = False) -> None:
    """Raise unless `directory` is missing, holds only an earlier export, or may be overwritten."""
    directory = Path(directory).expanduser()
    if directory.is_file():
        raise InvalidInputError(f"Cannot write {directory}: it is a file. Name a directory.")
    if directory.is_dir() and not overwrite:
        paths = list(directory.iterdir())
        is_export = (directory / _TRACK_FILE_NAME).exists() and all(map(_is_exported_file, paths))
        if paths and not is_export:
            raise OverwriteError(
                f"Cannot write {directory}: the directory holds other files than exported tracks."
            )


def write_ctc(
    directory: StrPath,
    labels: DuckArray,
    points: TrackPoints,
    parents: Mapping[int, int],
    *,
    inputs: Iterable[StrPath] = (),
    overwrite: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> None:
    """Write one 16-bit mask for each frame of `labels`, and the list of tracks.

    The layout allows no gap within a track, so the part after a gap gets a new id, with the part
    before it as its parent. `overwrite` replaces earlier masks, and leaves all other files.
    """
    directory = Path(directory).expanduser()
    validate_ctc_directory(directory, overwrite=overwrite)
    segment_ids, rows = _split_at_gaps(points, points.select_parents(parents))
    if segment_ids.max(initial=0) > _MAX_TRACK_ID:
        raise InvalidInputError(
            f"Cannot write {directory}: the track id {segment_ids.max()} exceeds the layout's "
            f"maximum, {_MAX_TRACK_ID}. Write the labels as .ome.zarr, and the table."
        )
    digit_count = max(_MIN_DIGIT_COUNT, len(str(points.frame_count - 1)))
    order = np.argsort(points.frames, kind="stable")
    frame_starts = np.searchsorted(points.frames[order], np.arange(1, points.frame_count))
    names = {_TRACK_FILE_NAME}
    frames = zip(iter_label_frames(labels), np.split(order, frame_starts), strict=True)
    for frame, (frame_labels, indices) in enumerate(frames):
        progress(frame / points.frame_count)
        table = np.zeros(_MAX_TRACK_ID + 1, np.uint16)
        table[points.tracks[indices]] = segment_ids[indices]
        name = f"mask{frame:0{digit_count}}.tif"
        names.add(name)
        with write_atomically(directory / name, inputs=inputs) as path:
            mask = table[np.asarray(frame_labels)]
            tifffile.imwrite(path, mask, photometric="minisblack", compression="lzw")
    with write_atomically(directory / _TRACK_FILE_NAME, inputs=inputs) as path:
        np.savetxt(path, rows, fmt="%d")
    for path in directory.iterdir():
        if _is_exported_file(path) and path.name not in names:  # from a longer series
            path.unlink()


def _is_exported_file(path: Path) -> bool:
    return path.name == _TRACK_FILE_NAME or bool(_MASK_NAME_PATTERN.fullmatch(path.name))


def _split_at_gaps(
    points: TrackPoints, parents: Mapping[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gapless segment of each point, and the rows (id, first, last, parent)."""
    follows_gap = (np.diff(points.frames, prepend=0) > 1) & ~points.is_first
    is_start = points.is_first | follows_gap
    starts = np.flatnonzero(is_start)
    ends = np.flatnonzero(np.roll(is_start, -1))
    new_ids = points.tracks.max(initial=0) + np.cumsum(follows_gap)
    ids = np.where(follows_gap, new_ids, points.tracks)[starts]
    tracks = points.tracks[starts].tolist()
    last_segments = dict(zip(tracks, ids.tolist(), strict=True))
    mothers = [last_segments[parents[track]] if track in parents else 0 for track in tracks]
    parent_ids = np.where(follows_gap[starts], np.roll(ids, 1), mothers)
    rows = np.column_stack([ids, points.frames[starts], points.frames[ends], parent_ids])
    return ids[np.cumsum(is_start) - 1], rows[np.argsort(ids)]
