"""Nikon ND2, through the nd2 package. Each stage position is a series."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import ceil, prod
from pathlib import Path
from typing import Any

import nd2
import numpy as np

from napari_graphseg.io.image_file import UNNAMED, ImageFile
from napari_graphseg.io.lazy_arrays import Slices, should_read_lazily
from napari_graphseg.io.plane_stacks import PlaneIndices, open_plane_stack
from napari_graphseg.io.selection import SeriesInfo, SeriesKey, select_series, validate_level
from napari_graphseg.io.validation import translate_decoder_errors, validate_file_size

_POSITION_AXIS = "P"
_FRAME_AXES = "CYXS"
_MILLISECONDS_PER_SECOND = 1000


def read_file(path: Path, series: SeriesKey, lazy: bool | None, level: int) -> ImageFile:
    """Read one stage position."""
    validate_level(1, level)
    # The library leaves a file open if it fails to parse it.
    with translate_decoder_errors(), path.open("rb") as stream, nd2.ND2File(stream) as file:
        loop_sizes = _get_loop_sizes(file)
        frame_sizes = {axis: size for axis, size in file.sizes.items() if axis in _FRAME_AXES}
        if not file.is_legacy:
            byte_count = prod(frame_sizes.values()) * file.dtype.itemsize
            byte_count *= file.attributes.sequenceCount
            is_deflated = file.attributes.compressionType == "lossless"
            validate_file_size(path, byte_count, is_deflated=is_deflated)
        position = select_series(_list_positions(file, loop_sizes), series)
        reader = _Nd2FrameReader(path, loop_sizes, position)
        stack_sizes = {axis: size for axis, size in loop_sizes.items() if axis != _POSITION_AXIS}
        stack_shape = tuple(stack_sizes.values())
        frame_shape = tuple(frame_sizes.values())
        is_lazy = should_read_lazily(prod(stack_shape + frame_shape) * file.dtype.itemsize, lazy)
        # Parsing the metadata again would double the time of a small file.
        read_frames = reader if is_lazy else partial(reader.read_frames, file)
        array = open_plane_stack(path, stack_shape, frame_shape, file.dtype, read_frames)
        axes = "".join(axis if axis in "TZ" else UNNAMED for axis in stack_sizes)
        first_frame = reader.get_frame_index((0,) * len(stack_sizes))
        image = ImageFile(array.to_array(is_lazy, axes), axes + "".join(frame_sizes))
        return _apply_metadata(image, file, first_frame)


@dataclass(frozen=True)
class _Nd2FrameReader:
    path: Path
    loop_sizes: dict[str, int]
    position: int

    def get_frame_index(self, stack_index: tuple[int, ...]) -> int:
        """Return the sequence number of a frame of this position."""
        coordinates = list(stack_index)
        if _POSITION_AXIS in self.loop_sizes:
            coordinates.insert(list(self.loop_sizes).index(_POSITION_AXIS), self.position)
        return int(np.ravel_multi_index((0, *coordinates), (1, *self.loop_sizes.values())))

    def __call__(self, indices: PlaneIndices, region: Slices) -> Iterator[np.ndarray]:
        with nd2.ND2File(self.path) as file:
            yield from self.read_frames(file, indices, region)

    def read_frames(self, file: Any, indices: PlaneIndices, region: Slices) -> Iterator[np.ndarray]:
        """Yield `region` of frames of the open `file`."""
        for index in indices:
            yield file.read_frame(self.get_frame_index(index))[region]


def _get_loop_sizes(file: Any) -> dict[str, int]:
    """Return the lengths of the acquisition loops, without iterations that never started."""
    sizes = {axis: size for axis, size in file.sizes.items() if axis not in _FRAME_AXES}
    if sizes and not file.is_legacy:
        outer_axis, *inner_axes = sizes
        inner_count = prod(sizes[axis] for axis in inner_axes)
        started_count = ceil(file.attributes.sequenceCount / inner_count)
        sizes[outer_axis] = min(sizes[outer_axis], started_count)
    return sizes


def _list_positions(file: Any, loop_sizes: dict[str, int]) -> list[SeriesInfo]:
    loops = [loop for loop in file.experiment if loop.type == "XYPosLoop"]
    points = loops[0].parameters.points[: loop_sizes.get(_POSITION_AXIS, 1)] if loops else []
    names = [point.name or f"position {index}" for index, point in enumerate(points)]
    return [SeriesInfo(name) for name in names or ["position 0"]]


def _apply_metadata(image: ImageFile, file: Any, first_frame: int) -> ImageFile:
    channels = file.metadata.channels or []
    spacing = dict(zip("XYZ", file.voxel_size(), strict=True))
    origin = {}
    if channels and not file.is_legacy:
        is_calibrated = dict(zip("XYZ", channels[0].volume.axesCalibrated, strict=True))
        spacing = {axis: step for axis, step in spacing.items() if is_calibrated[axis]}
        stage = file.frame_metadata(first_frame).channels[0].position.stagePositionUm
        origin = {"Z": stage.z, "Y": stage.y, "X": stage.x}
    units: dict[str, str | None] = dict.fromkeys(spacing, "micrometer")
    if period := _get_period(file):
        spacing["T"] = period / _MILLISECONDS_PER_SECOND
        units["T"] = "second"
    names = tuple(channel.channel.name for channel in channels)
    return replace(image, spacing=spacing, units=units, origin=origin, channel_names=names)


def _get_period(file: Any) -> float | None:
    """Return the time step in milliseconds, or None unless all phases have the same one."""
    for loop in file.experiment:
        if loop.type in ("TimeLoop", "NETimeLoop"):
            phases = loop.parameters.periods if loop.type == "NETimeLoop" else [loop.parameters]
            # The nominal period is 0 in an acquisition without delay.
            periods = {phase.periodMs or phase.periodDiff.avg for phase in phases}
            return periods.pop() if len(periods) == 1 else None
    return None
