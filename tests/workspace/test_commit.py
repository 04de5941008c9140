import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from scipy.ndimage import binary_dilation

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.sparse_array import SparseArray
from napari_graphseg.core.sparse_labels import SparseLabels, get_label_ids
from napari_graphseg.workspace.commit import plan_commit
from napari_graphseg.workspace.source import Source
from napari_graphseg.workspace.work import Work

LABEL_ARRAYS = arrays(np.uint8, (6, 6), elements=st.integers(0, 5))


@given(LABEL_ARRAYS)
def test_label_ids_are_distinct_nonzero_values(labels):
    chunked = SparseArray(labels.shape, labels.dtype, chunks=(4, 4))
    chunked[...] = labels
    expected = set(labels.ravel().tolist()) - {0}
    for array in (labels, chunked, SparseLabels.from_array(labels)):
        assert get_label_ids(array) == expected


@given(LABEL_ARRAYS, LABEL_ARRAYS)
def test_commit_reuses_id_only_if_unused_or_adjacent(preview, original):
    preview[0, 0] = max(preview[0, 0], 2)  # at least one pixel is committed
    original[0, 0] = 0
    is_new = (preview > 1) & (original == 0)
    source = Source(arrays=(preview,), names=("image",), roles="SS", spacing=(1, 1))
    work = Work(source=source, seeds=preview)
    committed = original.copy()
    plan_commit(work, committed, preview, [BoundingBox.from_shape(source.shape)]).apply(committed)
    assert_array_equal(committed[~is_new], original[~is_new])
    assert len(set(committed[is_new])) == len(set(preview[is_new]))
    for label in set(preview[is_new]):
        mask = is_new & (preview == label)
        (committed_id,) = set(committed[mask])
        if label not in original or label in original[binary_dilation(mask)]:
            assert committed_id == label
        else:
            assert committed_id not in {0, 1, *original.ravel()}
