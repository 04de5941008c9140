"""The edge cost models, with every classical method."""

import numpy as np
import pytest
from scipy import ndimage as ndi
from synthetic_images import make_ball

import napari_graphseg as gs
from napari_graphseg.graph.edge_costs import compute_inner_product_costs
from napari_graphseg.methods.classical.options import CLASSICAL_METHODS

BALL = make_ball()
IS_BOUNDARY = ndi.morphological_gradient(BALL.truth, 3) > 0
NOISE = np.random.default_rng(0).normal(0, 0.05, BALL.truth.shape)


def test_inner_product_costs_of_a_step_are_central_differences():
    row = np.float32([[[0, 0, 1, 1]]])
    assert compute_inner_product_costs(row, ((0, 1),), (1, 1)).ravel().tolist() == [0, 0.5, 0.5, 0]


def test_inner_product_costs_of_a_ramp_are_its_slopes():
    ramp = np.tensordot([[-6, 4], [0, 1]], np.indices((5, 5)), 1).astype(np.float32)
    offsets = ((0, 1), (1, 0), (1, 1), (1, -1))
    costs = compute_inner_product_costs(ramp, offsets, (2, 1))[:, 2, 2]
    assert np.allclose(costs, [4, 3, 2 / 5**0.5, 10 / 5**0.5])


@pytest.mark.parametrize("method", [method.name for method in CLASSICAL_METHODS])
@pytest.mark.parametrize(
    ("image", "options"),
    [
        (NOISE - IS_BOUNDARY, {"edges": "dark-membrane"}),
        (NOISE + IS_BOUNDARY, {"edges": "bright-membrane"}),
        (BALL.image, {"edges": "inner-product"}),
        (NOISE, {"boundaries": IS_BOUNDARY}),
        (NOISE, {"boundaries": np.where(BALL.seeds == 2, np.nan, IS_BOUNDARY * 900.0 - 70)}),
    ],
)
def test_edge_model_detects_its_boundary_type(method, image, options):
    labels = gs.segment(image, BALL.seeds, method, **options).labels
    assert (labels != BALL.truth)[~IS_BOUNDARY].mean() < 0.002


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"boundaries": IS_BOUNDARY[1:]}, r"boundary map.*\(63, 64\)"),
        ({"boundaries": IS_BOUNDARY * np.nan}, "boundary map.*no finite"),
        ({"boundaries": IS_BOUNDARY * 1j}, "boundary map.*real"),
        ({"edges": "membrane"}, "dark-membrane"),
    ],
)
def test_invalid_edge_options_are_rejected(options, pattern):
    with pytest.raises(gs.InvalidInputError, match=pattern):
        gs.segment(BALL.image, BALL.seeds, "forest-prim", **options)
