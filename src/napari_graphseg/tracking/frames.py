"""Reads the frames of a label series in order."""

from collections.abc import Iterator
from math import prod

import numpy as np

from napari_graphseg.core.chunked_arrays import DuckArray

_MAX_BATCH_BYTES = 256 << 20


def iter_label_frames(series: DuckArray) -> Iterator[DuckArray]:
    """Yield each frame of a NumPy or Dask array. One that exceeds a batch stays lazy.

    The frames of one chunk are read together, so that it is not decoded again for each.
    """
    batch_length = _MAX_BATCH_BYTES // (prod(series.shape[1:]) * series.dtype.itemsize)
    if isinstance(series, np.ndarray) or not batch_length:
        yield from series
        return
    chunk_start = 0
    for chunk_stop in np.cumsum(series.chunks[0]).tolist():
        for start in range(chunk_start, chunk_stop, batch_length):
            yield from np.asarray(series[start : min(start + batch_length, chunk_stop)])
        chunk_start = chunk_stop
