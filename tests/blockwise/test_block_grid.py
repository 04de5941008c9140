"""The partition into blocks, and the arrays and samples that are read through it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from napari_graphseg.blockwise.block_grid import BlockGrid, restore_singleton_axes
from napari_graphseg.blockwise.sampling import get_sample_indices, locate_sample
from napari_graphseg.blockwise.scratch_storage import open_scratch_array
from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.graph.normalization import subsample_array


@given(
    st.lists(st.integers(1, 70), min_size=2, max_size=3), st.integers(1, 10**5), st.integers(1, 6)
)
def test_blocks_partition_the_image_and_intersections_partition_a_box(shape, max_pixels, halo):
    grid = BlockGrid.from_pixel_limit(shape, max_pixels, [halo] * len(shape), [4] * len(shape))
    block_of_pixel = np.full(shape, -1)
    for block_index, box in enumerate(grid):
        assert (block_of_pixel[box.slices] == -1).all()
        block_of_pixel[box.slices] = block_index
    assert block_of_pixel.min() == 0
    box = grid.get_box(len(grid) // 2, halo)
    intersections = dict(grid.iter_intersections(box))
    assert all(
        (block_of_pixel[part.slices] == index).all() for index, part in intersections.items()
    )
    assert all(part & box == part for part in intersections.values())
    assert sum(part.size for part in intersections.values()) == box.size


@pytest.mark.parametrize(
    ("box", "input_shape", "expected"),
    [
        (BoundingBox((2, 3), (4, 9)), (5, 1, 9), BoundingBox((2, 0, 3), (4, 1, 9))),
        (BoundingBox((0, 3), (1, 7)), (9,), BoundingBox((3,), (7,))),
        (BoundingBox((0, 3), (1, 7)), (9, 1), BoundingBox((3, 0), (7, 1))),
    ],
)
def test_restore_singleton_axes_matches_the_input_shape(box, input_shape, expected):
    assert restore_singleton_axes(box, input_shape) == expected


def test_scratch_array_reads_any_box_and_stores_no_zero_chunk(tmp_path):
    values = np.random.default_rng(0).integers(1, 99, (2, 10, 13), np.uint16)
    values[:, :4, :5] = 0
    chunks = BlockGrid((10, 13), (4, 5))
    array = open_scratch_array(tmp_path / "array", chunks, values.dtype, channel_count=2)
    array[BoundingBox.from_shape(chunks.shape)] = values
    assert_array_equal(array[BoundingBox((1, 2), (9, 12))], values[:, 1:9, 2:12])
    assert len(list(array.path.iterdir())) == len(chunks) - 1


def test_sample_gathered_from_blocks_equals_the_in_memory_sample():
    image = np.random.default_rng(0).random((90, 70))
    expected = subsample_array(image, 2, 200)
    sample_indices = get_sample_indices(image.shape, 200)
    sample = np.zeros_like(expected)
    grid = BlockGrid(image.shape, (32, 20))
    for block_index, core in enumerate(grid):
        box = grid.get_box(block_index, halo=3)
        sample_slices, box_index = locate_sample(sample_indices, core, box)
        sample[sample_slices] = image[box.slices][box_index]
    assert_array_equal(sample, expected)
