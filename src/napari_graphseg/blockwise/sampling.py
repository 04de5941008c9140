"""Gather from blocks the same strided sample that an in-memory job takes from the whole image."""

from collections.abc import Sequence
from types import EllipsisType

import numpy as np

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.graph.normalization import subsample_array


def get_sample_indices(shape: Sequence[int], sample_size: int | None = None) -> list[np.ndarray]:
    """Return, for each axis, the indices that `subsample_array` selects from `shape`."""
    ndim = len(shape)
    size_arguments = (sample_size,) if sample_size else ()
    sample_indices = []
    for axis, axis_indices in enumerate(np.indices(shape, sparse=True)):
        sample = subsample_array(np.broadcast_to(axis_indices, shape), ndim, *size_arguments)
        sample_indices.append(np.moveaxis(sample, axis, -1)[(0,) * (ndim - 1)])
    return sample_indices


def locate_sample(
    sample_indices: Sequence[np.ndarray], core: BoundingBox, box: BoundingBox
) -> tuple[tuple[slice, ...], tuple[EllipsisType | np.ndarray, ...]]:
    """Locate the sample's pixels that lie in `core`.

    Returns
    -------
    sample_slices : tuple of slice
        Selects them from the sample.
    box_index : tuple
        Selects them from the last axes of an array that covers `box`, which contains `core`.
    """
    sample_slices = []
    box_indices = []
    for axis, indices in enumerate(sample_indices):
        start, stop = np.searchsorted(indices, [core.start[axis], core.stop[axis]]).tolist()
        sample_slices.append(slice(start, stop))
        box_indices.append(indices[start:stop] - box.start[axis])
    return tuple(sample_slices), (..., *np.ix_(*box_indices))
