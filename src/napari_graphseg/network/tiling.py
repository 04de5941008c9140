"""The encoder's features of an image of any size, in overlapping tiles.

The network is 2D. A tile of a volume is cut into planes along each axis, and the three results are
averaged; every second plane is interpolated. Thick slices are not resampled, and are cut along
their own axis only.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise, product
from typing import TypeVar

import numpy as np
from scipy.special import expit

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.parallel import parallel_map
from napari_graphseg.core.progress import ProgressCallback, ignore_progress
from napari_graphseg.network.runtime import (
    CLASS_NETWORK,
    Features,
    Standardization,
    decode_edges,
    encode_image,
)
from napari_graphseg.network.sources import ImageSource
from napari_graphseg.network.windows import Window

# In cells, for each number of dimensions.
_MAX_TILE_SIDE = {2: 768, 3: 192}
_HALO = {2: 32, 3: 16}
_PLANE_STEP = 2
_THICK_SLICE_SPACING = 3  # cells
_OVERVIEW_CELL_COUNT = 512**2  # on which the standardization is measured

_Result = TypeVar("_Result")
PlaneIndex = tuple[int | slice, ...]
"""Selects a plane from an array of a window's shape."""
PlaneFunction = Callable[[Features, PlaneIndex], np.ndarray]
"""Computes (C, M, N) values from the features of a plane."""


@dataclass(frozen=True)
class Tile:
    """A `window` for the network, whose output is used only for the pixels of `core`."""

    core: BoundingBox
    window: Window

    def list_planes(self, axis: int, mask: np.ndarray | None = None) -> list[PlaneIndex]:
        """List the planes along `axis`, or only those in which `mask` flags a cell."""
        indices: list[PlaneIndex] = [()]
        if self.core.ndim == 3:
            indices = [(*[slice(None)] * axis, each) for each in range(self.window.shape[axis])]
        return [index for index in indices if mask is None or mask[index].any()]

    def list_core_planes(self, axis: int, step: int) -> list[PlaneIndex]:
        """List the planes along `axis` that `core` is resampled from, from a multiple of `step`."""
        indices = self.list_planes(axis)
        if self.core.ndim == 2:
            return indices
        core = self.core.relative_to(self.window.box)
        cell_size = self.window.step[axis]
        margin = np.ceil(1 / cell_size) + step
        start = int(max(core.start[axis] / cell_size - margin, 0)) // step * step
        return indices[start : int(core.stop[axis] / cell_size + margin) + 1]


class TiledEncoder:
    """Encodes a box of an image at one scale.

    Parameters
    ----------
    source : ImageSource
    standardization : Standardization
        The whole image's, from `measure_standardization`, so that all tiles and blocks agree.
    cell_size : float
        The size of the network's cells, in the unit of ``source.spacing``.
    box : BoundingBox, optional
        The pixels to cover; by default all. Tiles read a halo around it.
    cache_bytes : int
        The memory in which to keep features for later calls.

    Attributes
    ----------
    axes : list of int
        The axes along which a volume is cut into planes, the coarsest first. In 2D, ``[0]``.
    """

    def __init__(
        self,
        source: ImageSource,
        standardization: Standardization,
        cell_size: float,
        box: BoundingBox | None = None,
        cache_bytes: int = 0,
    ) -> None:
        self.box = box or BoundingBox.from_shape(source.shape)
        cell_sizes = np.full(self.box.ndim, float(cell_size))
        self.axes = [0]
        if self.box.ndim == 3:
            self.axes = np.argsort(np.negative(source.spacing), kind="stable").tolist()
            if max(source.spacing) > _THICK_SLICE_SPACING * cell_size:
                self.axes = self.axes[:1]
                cell_sizes[self.axes] = max(source.spacing)
        self.tiles = list(_iter_tiles(source, self.box, cell_sizes))
        self._source = source
        self._standardization = standardization
        self._free_bytes = cache_bytes
        self._cache: dict[tuple[Window, str], Features] = {}
        self._lock = threading.Lock()

    def map_tile_planes(
        self,
        function: Callable[[Features, PlaneIndex], _Result],
        tile: Tile,
        indices: Sequence[PlaneIndex],
        read_values: Callable[[Window], np.ndarray] | None = None,
    ) -> list[_Result]:
        """Call `function` on the features of a tile's planes at `indices`, in parallel.

        Calls on one tile can share a cached `read_values`, so that it is read only once.
        """
        keys = [(tile.window, repr(index)) for index in indices]  # slices are not hashable
        values = np.empty(0)
        if not all(key in self._cache for key in keys):
            values = (read_values or self._read_values)(tile.window)

        def process_plane(number: int) -> _Result:
            features = self._cache.get(keys[number])
            if features is None:
                features = encode_image(values[:, *indices[number]], CLASS_NETWORK)
                self._store_features(keys[number], features)
            return function(features, indices[number])

        return parallel_map(process_plane, range(len(indices)))

    def _read_values(self, window: Window) -> np.ndarray:
        return self._standardization.apply_to(self._source.read_window(window))

    def _store_features(self, key: tuple[Window, str], features: Features) -> None:
        with self._lock:
            if features.nbytes <= self._free_bytes:
                self._free_bytes -= features.nbytes
                self._cache[key] = features

    def map_planes(
        self,
        create_function: Callable[[Tile], PlaneFunction],
        channel_count: int,
        progress: ProgressCallback = ignore_progress,
    ) -> np.ndarray:
        """Apply each tile's function to its planes, and assemble (C, *box.shape) pixel values."""
        pixels = np.empty((channel_count, *self.box.shape), np.float32)
        for number, tile in enumerate(self.tiles):
            function = create_function(tile)
            read_values = cache(self._read_values)
            cells = np.zeros((channel_count, *tile.window.shape), np.float32)
            for axis_number, axis in enumerate(self.axes):
                progress((number + axis_number / len(self.axes)) / len(self.tiles))
                # The planes across the other axes resolve what skipping these would blur.
                step = _PLANE_STEP if len(self.axes) > 1 else 1
                indices = tile.list_core_planes(axis, step)
                planes = self.map_tile_planes(function, tile, indices[::step], read_values)
                planes.append(planes[-1])
                for position, index in enumerate(indices):
                    before, after = planes[position // step], planes[-(-position // step)]
                    cells[:, *index] += before if before is after else (before + after) / 2
            cells /= len(self.axes)
            core = tile.core.relative_to(self.box)
            pixels[:, *core.slices] = tile.window.resample_to_pixels(cells, tile.core)
        return pixels

    def predict_edges(self) -> np.ndarray:
        """Predict the probability that a boundary lies at each pixel of `box`."""
        return np.asarray(self.map_planes(lambda _: _compute_edge_probability, 1)[0])


def measure_standardization(source: ImageSource) -> Standardization:
    """Measure the mean and scale of a whole image."""
    volume = np.prod(np.multiply(source.shape, source.spacing))
    cell_size = (volume / _OVERVIEW_CELL_COUNT) ** (1 / len(source.shape))
    box = BoundingBox.from_shape(source.shape)
    window = Window.from_box(box, source.spacing, np.maximum(cell_size, source.spacing))
    return Standardization.from_values(source.read_window(window))


def _compute_edge_probability(features: Features, index: PlaneIndex) -> np.ndarray:
    return np.asarray(expit(decode_edges(features)))


def _iter_tiles(source: ImageSource, box: BoundingBox, cell_sizes: np.ndarray) -> Iterator[Tile]:
    """Cut `box` into tiles whose windows start at multiples of the halo.

    Every tile of every box then has the same grid of cells, and in 2D the same phase of the
    network's strides, on which its output depends.
    """
    halo_cell_count = _HALO[box.ndim]
    pixels_per_cell = cell_sizes / source.spacing
    halos = np.rint(halo_cell_count * pixels_per_cell).astype(int).clip(min=1)
    max_sides = _MAX_TILE_SIDE[box.ndim] * pixels_per_cell
    counts = np.ceil(box.shape / np.maximum(max_sides - 2 * halos, 1)).astype(int)
    counts[source.shape <= max_sides] = 1
    axis_spans = []
    for start, stop, count, halo in zip(box.start, box.stop, counts, halos.tolist(), strict=True):
        cuts = np.rint(np.linspace(start, stop, count + 1)[1:-1] / halo).astype(int) * halo
        axis_spans.append([slice(*span) for span in pairwise([start, *cuts.tolist(), stop])])
    for spans in product(*axis_spans):
        core = BoundingBox.from_slices(spans)
        starts = (core.start // halos - 1) * halos
        stops = (-(-np.array(core.stop) // halos) + 1) * halos
        padded = BoundingBox(tuple(starts.tolist()), tuple(stops.tolist()))
        padded &= BoundingBox.from_shape(source.shape)
        yield Tile(core, Window.from_box(padded, 1, halos / halo_cell_count))
