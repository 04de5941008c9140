"""The frames, spatial axes and unit in which an image is measured."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from napari_graphseg.core.axes import AxisRole
from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.workspace.source import NO_UNIT, Source

_SIZE_NAMES = ("length", "area", "volume")
_EXPONENT_SYMBOLS = ("", "²", "³")


@dataclass(frozen=True, eq=False)
class FrameLayout:
    """The axes of `source` that are measured. A volume with one slice is measured as a plane."""

    source: Source
    spatial_axes: list[int]
    time_axes: list[int]

    @classmethod
    def from_source(cls, source: Source) -> Self:
        """Select the axes of `source`."""
        spatial_axes = source.get_axes(AxisRole.SPACE)
        for axis in list(spatial_axes):
            if source.shape[axis] == 1 and len(spatial_axes) > 2:
                spatial_axes.remove(axis)
        return cls(source, spatial_axes, source.get_nonsingleton_axes(AxisRole.TIME))

    @property
    def ndim(self) -> int:
        """The number of spatial axes."""
        return len(self.spatial_axes)

    @property
    def shape(self) -> list[int]:
        """The spatial shape."""
        return [self.source.shape[axis] for axis in self.spatial_axes]

    @property
    def spacing(self) -> list[float]:
        """The spatial steps."""
        return [float(self.source.spacing[axis]) for axis in self.spatial_axes]

    @property
    def unit(self) -> str:
        """The symbol of the length unit. It is empty for steps other than 1 in an unknown unit."""
        is_unknown = self.source.unit == NO_UNIT and any(step != 1 for step in self.spacing)
        return "" if is_unknown else self.source.unit

    @property
    def size_name(self) -> str:
        """The name of an object's size: length, area or volume."""
        return _SIZE_NAMES[self.ndim - 1]

    @property
    def frame_columns(self) -> dict[str, int]:
        """The time axis of each column of frame indices."""
        if len(self.time_axes) == 1:
            return {"frame": self.time_axes[0]}
        return {f"frame_{index}": axis for index, axis in enumerate(self.time_axes)}

    def list_frames(self) -> list[BoundingBox]:
        """Return the box of each frame on the label grid."""
        shape = self.source.shape
        frame_shape = [1 if axis in self.time_axes else length for axis, length in enumerate(shape)]
        return list(BoundingBox.from_shape(shape).iter_tiles(frame_shape))

    def format_header(self, name: str, length_exponent: int = 0) -> str:
        """Return the title of the column `name`, whose unit is a power of the length unit."""
        title = name.replace("_", " ")
        if not length_exponent or not self.unit:
            return title
        return f"{title} ({self.unit}{_EXPONENT_SYMBOLS[length_exponent - 1]})"

    def map_to_centroids(self, indices: np.ndarray) -> np.ndarray:
        """Map (N, ndim) `indices` to world coordinates or, without a geometry, scale them."""
        geometry = self.source.geometry
        if geometry is not None and geometry.ndim == self.ndim and self.unit != NO_UNIT:
            matrix = geometry.matrix[3 - self.ndim : 3, 3 - self.ndim :]
            # The step lengths differ for a plane that is not perpendicular to world z.
            if np.allclose(np.linalg.norm(matrix[:, :-1], axis=0), self.spacing, atol=0):
                return np.asarray(indices @ matrix[:, :-1].T + matrix[:, -1])
        return np.asarray(indices * self.spacing)
