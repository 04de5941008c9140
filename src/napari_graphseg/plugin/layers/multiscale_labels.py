"""A multiscale Labels layer that accepts the brush, the eraser and the polygon tool.

napari renders only the visible part of a multiscale layer, but cannot paint on one. This subclass
replaces the few private methods of `Labels` that access the array while painting.
"""

from math import prod
from typing import Any

import numpy as np
from napari.layers import Labels
from napari.utils.notifications import show_warning
from numpy.typing import DTypeLike

from napari_graphseg.core.chunked_arrays import ChunkedArray, DuckArray, allocate_zeros
from napari_graphseg.core.sparse_array import SparseArray
from napari_graphseg.plugin.layers.layer_grid import RasterLayer
from napari_graphseg.windowed.selection import MAX_WHOLE_IMAGE_PIXELS
from napari_graphseg.workspace.pyramid import build_pyramid, needs_pyramid


class MultiscaleLabels(Labels):
    """Paints on the finest level. The coarser levels must be views of it, from `build_pyramid`."""

    def fill(self, *_: Any, **__: Any) -> None:
        """Refuse to fill, because napari would read the whole plane."""
        show_warning(f"“{self.name}” is too large for the fill bucket. Use the brush or a polygon.")

    @property
    def _type_string(self) -> str:
        return "labels"  # selects the writers

    def _reset_editable(self) -> None:
        self.editable = True

    def _draw(self, new_label: int, last_cursor_coord: Any, coordinates: Any) -> None:
        if coordinates is None:
            return
        if self.mode == "fill":
            self.fill()
            return
        start = coordinates if last_cursor_coord is None else last_cursor_coord
        step = max(self.brush_size / 4, 1)
        count = int(np.abs(np.subtract(coordinates, start)).max() / step) + 2
        self._paint_coordinates(np.linspace(start, coordinates, count), new_label, refresh=True)

    def _paint_region_with_mask(
        self,
        slice_key: tuple[slice, ...],
        mask: np.ndarray,
        new_label: int,
        dims_to_paint: list[int],
        refresh: bool = True,
        region_data: np.ndarray | None = None,
    ) -> None:
        array: Any = self.data[0]
        region = array[slice_key]
        self._apply_mask_to_data(region, mask.reshape(region.shape), new_label, slice_key)
        array[slice_key] = region
        if refresh:
            self.refresh(thumbnail=False, extent=False, highlight=False)

    def _replay_masked_atom(self, atom: Any, undoing: bool) -> None:
        array: Any = self.data[0]
        region = array[atom.slice_key]
        mask = ... if atom.mask is None else atom.mask
        region[mask] = atom.old_values if undoing else atom.new_value
        array[atom.slice_key] = region


def allocate_labels(shape: tuple[int, ...], dtype: DTypeLike, image: RasterLayer) -> DuckArray:
    """Return zeros for a layer over `image`. Over a pyramid, they are sparse at a smaller size."""
    if image.multiscale and _has_large_planes(shape):
        return SparseArray(shape, dtype)
    return allocate_zeros(shape, dtype)


def create_paintable_labels(data: ChunkedArray, **layer_kwargs: Any) -> Labels:
    """Create a layer of the writable `data`. It is multiscale if it is too large to render."""
    is_large_sparse = isinstance(data, SparseArray) and _has_large_planes(data.shape)
    if is_large_sparse or needs_pyramid(data.shape):
        return MultiscaleLabels(build_pyramid(data), multiscale=True, **layer_kwargs)
    return Labels(data, multiscale=False, **layer_kwargs)


def _has_large_planes(shape: tuple[int, ...]) -> bool:
    return prod(shape[-2:]) > MAX_WHOLE_IMAGE_PIXELS
