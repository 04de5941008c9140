"""Seed validation, and the transfer of seeds to region graphs."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.seeds import NodeSeeds, validate_label_ids

IMAGE = NormalizedImage(np.zeros((2, 3)))
SEEDS = np.uint8([[9, 9, 0], [0, 0, 4]])


def test_map_to_nodes_lists_each_seeded_region_once():
    pixel_seeds = NodeSeeds.from_array(SEEDS, IMAGE)
    seeds = pixel_seeds.map_to_nodes(np.array([2, 2, 1, 1, 3, 0]))
    assert_array_equal(seeds.indices, [0, 2])
    assert_array_equal(seeds.ids[seeds.dense()], [4, 0, 9, 0])
    assert seeds.pixel_seeds is pixel_seeds


@pytest.mark.parametrize(("prior_id", "expected_dtype"), [(200, np.uint8), (300, np.uint16)])
def test_prior_ids_widen_the_dtype_only_if_required(prior_id, expected_dtype):
    seeds = NodeSeeds.from_array(SEEDS, IMAGE, lambda _: np.array([prior_id]))
    assert seeds.ids.tolist() == [0, 4, 9, prior_id]
    assert seeds.ids.dtype == expected_dtype


def test_validate_label_ids_prepends_zero():
    assert_array_equal(validate_label_ids(np.uint8([4, 9])), np.uint8([0, 4, 9]), strict=True)


@pytest.mark.parametrize(
    ("ids", "pattern"),
    [([-1, 2], "value -1"), ([1, 2.5], "value 2.5"), ([1j, 2j], "complex"), ([3], "one label")],
)
def test_invalid_label_ids_are_rejected(ids, pattern):
    with pytest.raises(InvalidInputError, match=pattern):
        validate_label_ids(np.array(ids))
