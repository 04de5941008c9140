"""Priors of integers are read as label ids or as probabilities, or are refused."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage as ndi
from skimage.measure import label

import napari_graphseg as gs
from napari_graphseg.methods.priors.interpretation import find_label_ids

RADIUS = np.hypot(*(np.indices((96, 96)) - 48))
TRUTH = RADIUS < 25
IMAGE = 60 + 120 * TRUTH + np.random.default_rng(0).normal(0, 12, TRUTH.shape)
SEEDS = np.zeros(TRUTH.shape, np.uint8)
SEEDS[1:3, 1:-1] = 1
SEEDS[47:49, 44:52] = 2
NO_SEEDS = np.zeros_like(SEEDS)


def create_probability_map(sigma, noise=0.0):
    probability = ndi.gaussian_filter(TRUTH * 1.0, sigma)
    return (probability + np.random.default_rng(1).normal(0, noise, TRUTH.shape)).clip(0, 1)


def create_voronoi_labels(cell_count, shape):
    markers = np.zeros(shape, int)
    indices = np.random.default_rng(0).choice(markers.size, cell_count, replace=False)
    markers.flat[np.sort(indices)] = np.arange(1, cell_count + 1)
    nearest = ndi.distance_transform_edt(markers == 0, return_distances=False, return_indices=True)
    return markers[tuple(nearest)]


@pytest.mark.parametrize("sigma, noise", [(0.6, 0), (1, 0), (4, 0), (10, 0), (2, 0.05)])
@pytest.mark.parametrize(
    "full_scale, dtype", [(255, np.uint8), (255, np.float32), (65535, np.uint16)]
)
def test_integer_probabilities_match_their_fractions(sigma, noise, full_scale, dtype):
    stored = (full_scale * create_probability_map(sigma, noise)).round()
    expected = gs.segment(IMAGE, SEEDS, prior=stored / full_scale).labels
    labels = gs.segment(IMAGE, SEEDS, prior=stored.astype(dtype)).labels
    assert_array_equal(labels, expected)
    assert np.mean((labels == 2) == TRUTH) > 0.99


def test_percentages_are_probabilities():
    percentages = (100 * create_probability_map(3)).round().astype(np.uint8)
    assert_array_equal(gs.segment(IMAGE, SEEDS, prior=percentages).labels, TRUTH + 1)


@pytest.mark.parametrize("excess", [1e-7, -1e-7])
def test_rounding_errors_are_tolerated(excess):
    prior = create_probability_map(4) + excess
    assert_array_equal(gs.segment(IMAGE, SEEDS, prior=prior).labels, TRUTH + 1)


@pytest.mark.parametrize(
    "labels",
    [
        create_voronoi_labels(255, (96, 96)),
        create_voronoi_labels(200, (12, 40, 40)),
        label(np.random.default_rng(0).random((96, 96)) < 0.025),
        label(ndi.gaussian_filter(np.random.default_rng(0).normal(size=(200, 200)), 2) > 0.1),
        85 * (create_voronoi_labels(300, (96, 96)) % 4),
        np.random.default_rng(0).integers(0, 20, (96, 96)),
        np.arange(144).reshape(12, 12).repeat(8, 0).repeat(8, 1),
    ],
    ids=["cells", "cells-3d", "spots", "blobs", "gray-classes", "noisy-classes", "tiles"],
)
def test_label_images_are_labels(labels):
    assert_array_equal(find_label_ids(labels, None), np.unique(labels))


def test_ambiguous_prior_is_refused_until_its_kind_is_given():
    prior = (20 * (12 - RADIUS // 4.2)).clip(0).astype(np.uint8)
    with pytest.raises(gs.InvalidInputError, match="prior_kind") as raised:
        gs.segment(IMAGE, NO_SEEDS, prior=prior)
    assert raised.value.parameter == "prior_kind"
    assert_array_equal(gs.segment(IMAGE, NO_SEEDS, prior=prior, prior_kind="labels").labels, prior)
    labels = gs.segment(IMAGE, SEEDS, prior=prior, prior_kind="probabilities").labels
    assert_array_equal(labels, TRUTH + 1)


@pytest.mark.parametrize("prior", [create_probability_map(2), np.stack([TRUTH, ~TRUTH])])
def test_probabilities_cannot_be_declared_labels(prior):
    with pytest.raises(gs.InvalidInputError, match='prior_kind="labels" needs'):
        gs.segment(IMAGE, SEEDS, prior=prior, prior_kind="labels")
