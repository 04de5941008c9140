"""Images as the network reads them: one resampled window of three channels at a time."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.network.windows import Window


class ImageSource(Protocol):
    """A 2D or 3D image, in memory or on disk."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of pixels along each spatial axis."""

    @property
    def spacing(self) -> tuple[float, ...]:
        """The pixel size along each spatial axis. Cell sizes are in the same unit."""

    def read_window(self, window: Window) -> np.ndarray:
        """Resample the image to the cells of `window`, as (3, ...) float32."""


@dataclass(frozen=True, eq=False)
class ArraySource:
    """Finite float32 (C, ...) `values` in memory, with a (3, C) channel `projection`."""

    values: np.ndarray
    spacing: tuple[float, ...]
    projection: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of pixels along each spatial axis."""
        return self.values.shape[1:]

    def read_window(self, window: Window) -> np.ndarray:
        """Resample the image to the cells of `window`, as (3, ...) float32."""
        cells = window.resample_to_cells(self.values[:, *window.box.slices])
        return np.asarray(np.einsum("oc,c...->o...", self.projection, cells))


@dataclass(frozen=True)
class PlaneSource:
    """The plane at `index` along `axis` of a 3D `volume`, as a 2D image."""

    volume: ImageSource
    axis: int
    index: int

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of pixels along each axis of the plane."""
        return self.volume.shape[: self.axis] + self.volume.shape[self.axis + 1 :]

    @property
    def spacing(self) -> tuple[float, ...]:
        """The pixel size along each axis of the plane."""
        return self.volume.spacing[: self.axis] + self.volume.spacing[self.axis + 1 :]

    def read_window(self, window: Window) -> np.ndarray:
        """Resample the plane to the cells of `window`, as (3, M, N) float32."""

        def insert_axis(values: tuple[int, ...], value: int) -> tuple[int, ...]:
            return (*values[: self.axis], value, *values[self.axis :])

        start = insert_axis(window.box.start, self.index)
        stop = insert_axis(window.box.stop, self.index + 1)
        slab = Window(BoundingBox(start, stop), insert_axis(window.shape, 1))
        return self.volume.read_window(slab).squeeze(self.axis + 1)

    def select_points(self, points: np.ndarray) -> np.ndarray:
        """Convert those of the volume's (N, 3) pixels that lie in the plane to its coordinates."""
        return np.delete(points[points[:, self.axis] == self.index], self.axis, axis=1)

    def lift_points(self, points: np.ndarray) -> np.ndarray:
        """Convert (N, 2) pixels of the plane to the volume's coordinates."""
        return np.insert(points, self.axis, self.index, axis=1)
