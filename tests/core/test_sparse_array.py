"""`SparseArray`, with NumPy as the oracle."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays, basic_indices
from numpy.testing import assert_array_equal

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import list_block_boxes, write_box
from napari_graphseg.core.sparse_array import SparseArray

SHAPE = (3, 7, 8)
KEYS = basic_indices(SHAPE)


@given(st.integers(0, 1), st.lists(KEYS, max_size=3), KEYS)
def test_basic_indexing_matches_numpy(fill_value, write_keys, read_key):
    sparse = SparseArray(SHAPE, np.uint8, fill_value, chunks=(1, 3, 5))
    expected = np.full(SHAPE, fill_value, np.uint8)
    rng = np.random.default_rng(0)
    for key in write_keys:
        sparse[key] = expected[key] = rng.integers(0, 3, expected[key].shape)
    assert_array_equal(sparse[read_key], expected[read_key], strict=True)
    assert_array_equal(sparse.reshape((3, 1, 7, 8, 1)), expected.reshape(3, 1, 7, 8, 1))
    for box in sparse.list_stored_boxes():
        expected[box.slices] = fill_value
    assert (expected == fill_value).all()


@given(arrays(np.int64, st.tuples(st.just(3), st.integers(0, 9)), elements=st.integers(0, 2)))
def test_point_indexing_matches_numpy(points):
    key = tuple(points * [[1], [3], [3]])
    sparse = SparseArray(SHAPE, np.uint8, chunks=(1, 3, 5))
    expected = np.zeros(SHAPE, np.uint8)
    sparse[key] = expected[key] = np.arange(points.shape[1])
    assert_array_equal(sparse, expected)
    assert_array_equal(sparse[key], expected[key])


def test_chunk_is_released_when_it_is_cleared():
    sparse = SparseArray((10**6, 10**6), np.uint16)
    sparse[5000, 7000] = 1
    copy = sparse.copy()
    sparse[5000, 7000] = 0
    assert sparse.list_stored_boxes() == []
    assert copy[5000, 7000] == 1
    with pytest.raises(IndexError):
        sparse[10**6, 0]


def test_dask_view_is_sparse_until_it_is_modified():
    sparse = SparseArray((3000, 3000), np.uint8)
    sparse[300, 600] = 4
    lazy = sparse.to_dask()
    assert list_block_boxes(lazy) == [BoundingBox((256, 512), (512, 768))]
    assert sum(box.size for box in list_block_boxes(lazy + 1)) == sparse.size


def test_sparse_values_replace_the_whole_box():
    destination = np.ones((2, 600, 600), np.uint8)
    sparse = SparseArray((500, 600), np.uint8)
    sparse[300, 5] = 4
    write_box(destination, BoundingBox((1, 100, 0), (2, 600, 600)), sparse)
    assert destination[1, 400, 5] == 4
    assert destination.sum() == 700 * 600 + 4
