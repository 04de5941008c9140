"""`SparseLabels` and the chunked array helpers, compared with dense NumPy arrays."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_array_equal

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import compute_fingerprint, copy_labels
from napari_graphseg.core.sparse_array import SparseArray
from napari_graphseg.core.sparse_labels import SparseLabels
from napari_graphseg.core.sparse_seeds import SparseSeeds

LABEL_ARRAYS = arrays(np.uint8, array_shapes(max_dims=4), elements=st.integers(0, 3))


def convert_to_sparse_array(labels):
    chunked = SparseArray(labels.shape, labels.dtype, chunks=(2,) * labels.ndim)
    chunked[...] = labels
    return chunked


@pytest.mark.parametrize("convert", [np.copy, convert_to_sparse_array, SparseLabels.from_array])
@given(labels=LABEL_ARRAYS)
def test_from_array_collects_nonzero_pixels_of_box(convert, labels):
    box = BoundingBox(tuple(length // 2 for length in labels.shape), labels.shape)
    sparse = SparseLabels.from_array(convert(labels), box)
    assert_array_equal(sparse.points, np.argwhere(labels[box.slices]) + box.start)
    assert_array_equal(sparse.to_dense(box), labels[box.slices])


@given(LABEL_ARRAYS, st.data())
def test_slicing_and_lookup_match_dense_array(labels, data):
    key = tuple(data.draw(st.slices(length)) for length in labels.shape)
    sparse = SparseLabels.from_array(labels)
    assert_array_equal(sparse[key], labels[key], strict=True)
    assert_array_equal(sparse.get_labels_at(np.arange(labels.size)), labels.ravel(), strict=True)


def test_sparse_seeds_use_last_label_of_repeated_point():
    seeds = SparseSeeds([(1, 2), (0, 0), (0, 1), (1, 2), (0, 1)], [4, 1, 9, 5, 0], (2, 3))
    assert seeds.equals(SparseLabels.from_array(np.array([[1, 0, 0], [0, 0, 5]])))


@pytest.mark.parametrize("convert", [np.copy, convert_to_sparse_array])
def test_edit_changes_fingerprint_but_not_earlier_copy(convert):
    expected = np.eye(6, dtype=np.uint8)
    labels = convert(expected)
    copy = copy_labels(labels)
    box = BoundingBox((2, 2), (6, 6))
    fingerprint = compute_fingerprint(labels, box)
    labels[0, 1] = 9
    assert compute_fingerprint(labels, box) == fingerprint
    labels[2, 5] = 9
    assert compute_fingerprint(labels, box) != fingerprint
    assert_array_equal(copy, expected)
