"""Group frames into series, and order each series by position."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io.formats.dicom.frames import (
    Frame,
    has_pixels,
    identify_file_in_errors,
    list_frames,
    may_be_image,
    read_header,
    validate_pixel_bytes,
)
from napari_graphseg.io.selection import SeriesInfo, SeriesKey, select_series
from napari_graphseg.io.validation import create_corruption_error

_MAX_ORIENTATION_DIFFERENCE = 1e-3
_MAX_COINCIDENT_DISTANCE = 1e-3  # in millimeters
_MAX_POSITION_ERROR = 0.1  # as a fraction of the step. Headers round positions.
_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


@dataclass(frozen=True)
class Series:
    """Frames with one series UID, size and orientation. `header` is that of the first file."""

    header: Dataset
    frames: list[Frame] = field(default_factory=list)

    def describe(self) -> SeriesInfo:
        """Name the series without free text, because the name is saved in projects."""
        header = self.header
        name = f"{header.get('Modality') or 'DICOM'} series {header.get('SeriesNumber') or 0}"
        size = f"{len(self.frames)} x {header.Rows} x {header.Columns}"
        return SeriesInfo(name, f"{header.get('SeriesDescription') or ''} {size}".strip())


def find_series(paths: Iterable[Path], key: SeriesKey) -> Series:
    """Read the headers of `paths`, and return the series that `key` selects."""
    headers = {}
    for path in paths:
        with identify_file_in_errors(path):
            headers[path] = read_header(path)
    candidates = _group_frames({path: header for path, (header, _) in headers.items()})
    series = None
    if candidates:
        series = candidates[select_series([each.describe() for each in candidates], key)]
    for path, (header, offset) in headers.items():
        with identify_file_in_errors(path):
            # A truncated header may have only the start of the UID.
            uid = _get_series_uid(header)
            if series is not None and not _get_series_uid(series.header).startswith(uid):
                continue
            if has_pixels(header):
                validate_pixel_bytes(path, header, offset)
            elif may_be_image(header):
                raise create_corruption_error("an image has no pixels")
    if series is None:
        raise InvalidInputError("it holds DICOM data, but no image.")
    return series


def arrange_frames(frames: list[Frame]) -> list[list[Frame]]:
    """Return the frames by repetition, then by position along the normal of their plane."""
    frames = sorted(frames, key=lambda frame: frame.order)
    if len({frame.position for frame in frames}) == 1:
        return [frames]
    positions = np.array([frame.position for frame in frames])
    distances = positions @ _get_normal(frames[0])
    starts = np.unique(distances)
    starts = starts[np.diff(starts, prepend=-np.inf) > _MAX_COINCIDENT_DISTANCE]
    slices: list[list[Frame]] = [[] for _ in starts]
    for frame, number in zip(frames, np.searchsorted(starts, distances, "right"), strict=True):
        slices[number - 1].append(frame)
    counts = Counter(map(len, slices))
    if len(counts) > 1:
        raise InvalidInputError(
            f"its slice positions have between {min(counts)} and {max(counts)} images each. "
            "Some files are missing, or belong to another acquisition."
        )
    return [list(volume) for volume in zip(*slices, strict=True)]


def compute_affine(volume: list[Frame]) -> np.ndarray | None:
    """Return the matrix from indices (X, Y, Z) to RAS, or None if the frames state no pose."""
    first = volume[0]
    if not (first.position and first.pixel_spacing):
        return None
    affine = np.eye(4)
    affine[:3, 0] = _normalize(first.orientation[:3]) * first.pixel_spacing[1]
    affine[:3, 1] = _normalize(first.orientation[3:]) * first.pixel_spacing[0]
    affine[:3, 2] = _get_normal(first) * (first.slice_spacing or 1.0)
    affine[:3, 3] = first.position
    if first.position != volume[-1].position:
        affine[:3, 2] = _compute_slice_step(volume)
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine) < 4:
        return None
    return np.asarray(_LPS_TO_RAS @ affine + 0.0)


def _compute_slice_step(volume: list[Frame]) -> np.ndarray:
    """Return the vector between slices. With a tilted gantry, it is not normal to them."""
    positions = np.array([frame.position for frame in volume])
    even_positions, step = np.linspace(positions[0], positions[-1], len(volume), retstep=True)
    tolerance = _MAX_POSITION_ERROR * np.linalg.norm(step)
    if np.linalg.norm(positions - even_positions, axis=1).max() > tolerance:
        gaps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
        widest = int(gaps.argmax())
        raise InvalidInputError(
            f"its slices are unevenly spaced, from {gaps.min():.4g} mm to {gaps.max():.4g} mm "
            f"between {volume[widest].path.name} and {volume[widest + 1].path.name}. Restore the "
            "missing slices, or copy an evenly spaced range to its own directory."
        )
    # Rounded positions would otherwise give an oblique scan a small shear.
    normal = _get_normal(volume[0])
    normal_step = normal * (step @ normal)
    drift = np.linalg.norm(step - normal_step) * (len(volume) - 1)
    is_tilted = drift > _MAX_POSITION_ERROR * min(volume[0].pixel_spacing)
    return np.asarray(step if is_tilted else normal_step)


def _group_frames(headers: dict[Path, Dataset]) -> list[Series]:
    """Return the series in the order of their numbers. Copies of a file are ignored."""
    groups: dict[tuple[object, ...], list[Series]] = defaultdict(list)
    seen = set()
    for path, header in headers.items():
        with identify_file_in_errors(path):
            if not has_pixels(header):
                continue
            key = (_get_series_uid(header), header.Rows, header.Columns)
            for frame in list_frames(path, header):
                instance = header.get("SOPInstanceUID") or path
                identity = (key, instance, frame.index, frame.position, frame.order)
                if identity not in seen:
                    seen.add(identity)
                    _add_frame(groups[key], frame, header)
    candidates = [series for key in sorted(groups, key=str) for series in groups[key]]
    return sorted(candidates, key=lambda series: int(series.header.get("SeriesNumber") or 0))


def _add_frame(candidates: list[Series], frame: Frame, header: Dataset) -> None:
    """Append `frame` to the candidate with its orientation and pixel size, or to a new one."""
    pose = (*frame.orientation, *frame.pixel_spacing)
    for series in candidates:
        other = (*series.frames[0].orientation, *series.frames[0].pixel_spacing)
        if len(pose) == len(other) and all(
            abs(first - second) <= _MAX_ORIENTATION_DIFFERENCE
            for first, second in zip(pose, other, strict=True)
        ):
            series.frames.append(frame)
            return
    candidates.append(Series(header, [frame]))


def _get_series_uid(header: Dataset) -> str:
    return str(header.get("SeriesInstanceUID") or "")


def _get_normal(frame: Frame) -> np.ndarray:
    return _normalize(np.cross(frame.orientation[:3], frame.orientation[3:]))


def _normalize(vector: Iterable[float]) -> np.ndarray:
    array = np.array(vector)
    return np.asarray(array / (np.linalg.norm(array) or 1.0))
