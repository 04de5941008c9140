import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

from napari_graphseg.core.sparse_array import SparseArray
from napari_graphseg.workspace.pyramid import StridedArrayView, build_pyramid


@given(
    arrays(np.uint8, (2, 9, 11), elements=st.integers(0, 3)),
    st.integers(2, 4),
    st.slices(3).filter(lambda rows: (rows.step or 1) > 0),
)
def test_strided_view_matches_numpy_slicing(labels, step, rows):
    chunked = SparseArray(labels.shape, labels.dtype, chunks=(1, 4, 5))
    chunked[...] = labels
    assert_array_equal(StridedArrayView(chunked, step)[1, rows], labels[1, ::step, ::step][rows])


def test_pyramid_halves_only_last_two_axes():
    levels = build_pyramid(SparseArray((3, 9, 4001), np.uint8, chunks=(1, 9, 512)))
    assert [level.shape for level in levels] == [(3, 9, 4001), (3, 5, 2001), (3, 3, 1001)]
