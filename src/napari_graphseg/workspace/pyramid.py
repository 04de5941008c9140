"""Downsampled views of label arrays that are too large to render."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from napari_graphseg.core.chunked_arrays import MAX_PLANE_PIXELS, ChunkedArray

_MAX_VOLUME_PIXELS = 1 << 29
_MAX_COARSEST_SIDE = 1024
_MAX_COARSEST_PIXELS = 1 << 26  # in the last three axes, which a 3D view reads in full
_MIN_COARSEST_SIDE = 64


def needs_pyramid(shape: tuple[int, ...]) -> bool:
    """Return whether a Labels layer of `shape` is too large to display without a pyramid."""
    return prod(shape[-2:]) > MAX_PLANE_PIXELS or prod(shape[-3:]) > _MAX_VOLUME_PIXELS


def build_pyramid(labels: ChunkedArray) -> list[ChunkedArray]:
    """Return `labels`, followed by views that each halve the last two axes of the previous one.

    The other axes retain their length, so that a stroke on one slice is visible at every level.
    """
    levels = [labels]
    while _needs_coarser_level(levels[-1].shape):
        levels.append(StridedArrayView(labels, step=2 ** len(levels)))
    return levels


class StridedArrayView:
    """A lazy ``array[..., ::step, ::step]``, which accepts integers and ascending slices."""

    def __init__(self, array: ChunkedArray, step: int) -> None:
        self._array = array
        steps = [1] * (array.ndim - 2) + [step] * 2
        self._indices = list(map(range, [0] * array.ndim, array.shape, steps))
        self.dtype = array.dtype
        self.ndim = array.ndim
        self.shape = tuple(map(len, self._indices))
        self.size = prod(self.shape)

    def __getitem__(self, key: Any) -> np.ndarray:
        items = key if isinstance(key, tuple) else (key,)
        items += (slice(None),) * (self.ndim - len(items))
        array_key = []
        for indices, item in zip(self._indices, items, strict=True):
            selection = indices[item]
            if isinstance(selection, range):
                selection = slice(selection.start, selection.stop, selection.step)
            array_key.append(selection)
        return np.asarray(self._array[tuple(array_key)])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


def _needs_coarser_level(shape: tuple[int, ...]) -> bool:
    side = max(shape[-2:])
    is_large_volume = prod(shape[-3:]) > _MAX_COARSEST_PIXELS
    return side > (_MIN_COARSEST_SIDE if is_large_volume else _MAX_COARSEST_SIDE)
