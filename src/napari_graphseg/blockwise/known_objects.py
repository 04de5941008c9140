"""Read what a job needs of its staged `KnownObjects`, without holding a whole label image."""

from functools import partial

import numpy as np

from napari_graphseg.blockwise.context import BlockContext
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.core.sparse_labels import SparseLabels
from napari_graphseg.methods.examples.example_objects import MAX_MEASURED_COUNT
from napari_graphseg.methods.examples.strokes import sample_indices


def read_committed_ids(context: BlockContext, progress: ProgressCallback) -> np.ndarray:
    """Return the ids of the committed objects, ascending."""
    if context.committed is None:
        return np.zeros(0, np.int32)
    return np.unique(np.concatenate(context.map_batched(_read_block_ids, progress)))


def read_committed_examples(
    context: BlockContext, ids: np.ndarray, progress: ProgressCallback
) -> SparseLabels | None:
    """Return the objects, of those with `ids`, that an in-memory job takes as examples."""
    if not len(ids):
        return None
    example_ids = ids[sample_indices(len(ids), min(len(ids), MAX_MEASURED_COUNT))]
    parts = context.map_batched(partial(_read_block_objects, example_ids), progress)
    return SparseLabels.concatenate(parts)


def read_previous_ids(
    context: BlockContext, indices: np.ndarray, progress: ProgressCallback
) -> tuple[np.ndarray, int]:
    """Return the previous result's id at each of the flat `indices`, and its largest id."""
    ids = np.zeros(len(indices), np.int64)
    if context.previous is None:
        return ids, 0
    points = np.transpose(np.unravel_index(indices, context.grid.shape))
    samples = context.map_batched(partial(_sample_previous_block, points), progress)
    for positions, block_ids, _ in samples:
        ids[positions] = block_ids
    return ids, max(max_id for _, _, max_id in samples)


def _read_block_ids(context: BlockContext, block_index: int) -> np.ndarray:
    assert context.committed is not None
    labels = context.committed[context.grid.get_box(block_index)]
    return np.unique(labels[labels != 0])


def _read_block_objects(ids: np.ndarray, context: BlockContext, block_index: int) -> SparseLabels:
    assert context.committed is not None
    box = context.grid.get_box(block_index)
    labels = context.committed[box]
    return SparseLabels.from_box(context.grid.shape, box, labels * np.isin(labels, ids))


def _sample_previous_block(
    points: np.ndarray, context: BlockContext, block_index: int
) -> tuple[np.ndarray, np.ndarray, int]:
    assert context.previous is not None
    box = context.grid.get_box(block_index)
    labels = context.previous[box][0]
    positions = np.flatnonzero(box.contains(points))
    return positions, labels[*(points[positions] - box.start).T], int(labels.max())
