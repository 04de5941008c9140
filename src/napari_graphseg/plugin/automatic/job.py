"""One automatic segmentation, with the conversion between layer axes and library axes."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from napari_graphseg.automatic import auto_segment
from napari_graphseg.automatic.results import KeypointClusters, KeypointResult
from napari_graphseg.core.axes import AxisRole
from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.memory import require_memory
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.workspace.source import Source


@dataclass(frozen=True, eq=False)
class AutoSegmentationResult:
    """The result of an `AutoJob`. Arrays and points are on the grid of the source."""

    labels: np.ndarray
    maps: dict[str, np.ndarray]
    frame_clusters: list[KeypointClusters]
    region_count: int
    note: str
    elapsed_seconds: float


@dataclass(frozen=True, eq=False)
class AutoJob:
    """A snapshot of the inputs. Array options are on the grid of `source`."""

    source: Source
    method: str
    n_labels: int | None
    options: Mapping[str, Any]
    includes_maps: bool

    def __call__(self, progress: ProgressCallback) -> AutoSegmentationResult:
        """Read the image, which may be lazy, and segment it."""
        start_time = time.perf_counter()
        source = self.source
        converter = _AxisConverter(source)
        options = {
            name: converter.pack_array(value) if np.ndim(value) else value
            for name, value in self.options.items()
        }
        result = auto_segment(
            _read_frames(source, progress).reshape(*converter.packed_shape, -1),
            self.method,
            n_labels=self.n_labels,
            spacing=source.select_spatial(source.spacing),
            channel_axis=-1,
            time_axis=0 if source.get_axes(AxisRole.TIME) else None,
            progress=progress,
            rgb=source.rgb,
            **options,
        )
        map_functions = {}
        if self.includes_maps:
            map_functions = {**result.maps, "confidence": result.find_confidence}
        frame_clusters = result.seedings if isinstance(result, KeypointResult) else []
        return AutoSegmentationResult(
            labels=converter.unpack_array(result.labels),
            maps={name: converter.unpack_array(get()) for name, get in map_functions.items()},
            frame_clusters=[
                replace(clusters, points=converter.unpack_points(clusters.points))
                for clusters in frame_clusters
            ],
            region_count=int(result.labels.max()),
            note=result.note,
            elapsed_seconds=time.perf_counter() - start_time,
        )


class _AxisConverter:
    """Converts between the grid of a source and the packed axes ``([frame,] *space)``."""

    def __init__(self, source: Source) -> None:
        time_axes = source.get_axes(AxisRole.TIME)
        self._order = [
            *time_axes,
            *source.get_axes(AxisRole.SPACE),
            *source.get_axes(AxisRole.CHANNEL),
        ]
        self._inverse_order = np.argsort(self._order)
        self._transposed_shape = [source.shape[axis] for axis in self._order]
        self.packed_shape = source.select_spatial(source.shape)
        if time_axes:
            frame_count = prod(source.shape[axis] for axis in time_axes)
            self.packed_shape = (frame_count, *self.packed_shape)

    def pack_array(self, array: np.ndarray) -> np.ndarray:
        return np.transpose(array, self._order).reshape(self.packed_shape)

    def unpack_array(self, array: np.ndarray) -> np.ndarray:
        transposed = array.reshape(self._transposed_shape)
        return np.array(transposed.transpose(self._inverse_order), order="C")

    def unpack_points(self, points: np.ndarray) -> np.ndarray:
        indices = np.ravel_multi_index(tuple(points.T), self.packed_shape)
        transposed_points = np.transpose(np.unravel_index(indices, self._transposed_shape))
        return transposed_points[:, self._inverse_order]


def _read_frames(source: Source, progress: ProgressCallback) -> np.ndarray:
    """Read all frames, with the axes ``(frame, *space, channel)``."""
    item_size = max(np.dtype(array.dtype).itemsize for array in source.arrays)
    require_memory(prod(source.shape), 2 * item_size * len(source.channel_names))
    time_axes = source.get_axes(AxisRole.TIME)
    frames = []
    for frame_index in np.ndindex(*(source.shape[axis] for axis in time_axes)):
        progress(0.0)  # Raises if the job was cancelled.
        box = BoundingBox.from_shape(source.shape)
        for axis, index in zip(time_axes, frame_index, strict=True):
            box = box.with_axis_range(axis, index, index + 1)
        frames.append(np.asarray(source.read_box(box)))
    return np.stack(frames)
