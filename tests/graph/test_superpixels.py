"""Superpixels, with every classical method."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage as ndi
from synthetic_images import make_ball

import napari_graphseg as gs
from napari_graphseg.graph.edge_costs import compute_edge_costs
from napari_graphseg.graph.grid_graph import get_neighbor_offsets
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.superpixels import Superpixels
from napari_graphseg.methods.classical.options import CLASSICAL_METHODS

BALL = make_ball()


@pytest.fixture(params=[method.name for method in CLASSICAL_METHODS])
def method(request):
    return request.param


def test_superpixels_are_connected_and_respect_the_mask_and_boundaries():
    mask = np.ones(BALL.truth.shape, bool)
    mask[1] = False
    mask[:, 22] = False
    image = NormalizedImage(BALL.image, mask=mask)
    offsets = get_neighbor_offsets(image.shape)
    superpixels = Superpixels(image, offsets, compute_edge_costs(image, offsets, None), 8)
    regions = superpixels.region_of_pixel.reshape(image.shape)
    assert_array_equal(regions > 0, mask)
    # The mask disconnects row 0 from all markers, so its pixels are separate regions.
    region_masks = [regions == region for region in np.unique(regions[2:][mask[2:]])]
    assert 60 <= len(region_masks) <= 64
    assert all(ndi.label(region_mask)[1] == 1 for region_mask in region_masks)
    majority_count = sum(np.bincount(BALL.truth[region_mask]).max() for region_mask in region_masks)
    assert majority_count > 0.995 * mask[2:].sum()


@pytest.mark.parametrize(("shape", "spacing"), [((64, 64), None), ((14, 40, 44), (3, 1, 1))])
def test_superpixel_segmentation_matches_the_ground_truth(method, shape, spacing):
    ball = make_ball(shape)
    result = gs.segment(ball.image, ball.seeds, method, spacing=spacing, superpixels=5)
    assert (result.labels != ball.truth).mean() < 0.02
    assert result.confidence.shape == shape
    assert all(compute_map().shape == shape for compute_map in result.maps.values())


def test_superpixel_with_conflicting_seeds_is_split(method):
    labels = gs.segment(BALL.image, BALL.seeds, method, superpixels=1000).labels
    assert (labels != BALL.truth).mean() < 0.015


def test_splitting_a_superpixel_does_not_affect_later_calls(method):
    session = gs.Session(BALL.image, method, superpixels=8)
    original_labels = session.segment(BALL.seeds).labels
    conflicting_seeds = BALL.seeds.copy()
    conflicting_seeds[3, 10:12] = 3
    expected = gs.segment(BALL.image, conflicting_seeds, method, superpixels=8).labels
    assert_array_equal(session.segment(conflicting_seeds).labels, expected)
    assert_array_equal(session.segment(BALL.seeds).labels, original_labels)
