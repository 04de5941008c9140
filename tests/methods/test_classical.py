"""The classical methods' options, compared with direct solutions of their energies."""

from functools import partial

import numpy as np
import pytest
from oracles import solve_coordinates_direct
from scipy import ndimage as ndi
from scipy import sparse
from scipy.sparse.csgraph import laplacian
from scipy.sparse.linalg import spsolve
from synthetic_images import make_ball

import napari_graphseg as gs
from napari_graphseg.graph.edge_costs import compute_edge_costs
from napari_graphseg.graph.grid_graph import (
    build_weighted_graph,
    compute_exponential_weights,
    get_neighbor_offsets,
)
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.methods import METHODS
from napari_graphseg.methods.classical import laplacian_coordinates
from napari_graphseg.methods.classical.options import CLASSICAL_METHODS

BALL = make_ball()
IMAGE = BALL.image
SEEDS = BALL.seeds
TRUTH = BALL.truth


def build_weight_matrix(power):
    """Return the 8-connected weights for beta=1, raised to `power`."""
    image = NormalizedImage(IMAGE)
    offsets = get_neighbor_offsets(IMAGE.shape, diagonal=True)
    weight_function = partial(compute_exponential_weights, beta=power, max_exponent=7 * power)
    return build_weighted_graph(
        image, offsets, compute_edge_costs(image, offsets, None), weight_function, 2
    ).to_matrix()


def compute_saliency(image, seeds, **options):
    return gs.segment(image, seeds, "laplacian-coordinates", **options).maps["saliency"]()


@pytest.mark.parametrize(
    ("seeds", "options", "expected"),
    [
        ([1, 0, 0, 0, 2], {}, [0, 1 / 5, 1 / 2, 4 / 5, 1]),
        ([1, 0, 0, 0, 2], {"soft": True}, [1 / 12, 1 / 4, 1 / 2, 3 / 4, 11 / 12]),
        ([0, 1, 0, 2, 0], {}, [-1 / 4, 0, 1 / 2, 1, 5 / 4]),
        ([0, 1, 0, 2, 0], {"first_order": True}, [0, 0, 1 / 2, 1, 1]),
        ([1, 0, 0, 0, 2], {"first_order": True, "soft": True}, [0.1, 0.3, 0.5, 0.7, 0.9]),
    ],
)
def test_saliency_on_a_path_graph(seeds, options, expected):
    assert np.allclose(compute_saliency(np.zeros(5), seeds, **options), expected, atol=2e-3)


@pytest.mark.parametrize("stiffness", [1e-3, 1.0, 1e9])
@pytest.mark.parametrize(("first_order", "direct"), [(False, 0), (False, 4000), (True, 0)])
def test_soft_saliency_minimizes_its_energy(first_order, direct, stiffness, monkeypatch):
    monkeypatch.setitem(laplacian_coordinates._MAX_DIRECT_NODES_PER_LABEL, 2, direct)
    weights = build_weight_matrix(1 + first_order)
    index = np.flatnonzero(SEEDS)
    seeds = SEEDS.ravel()
    if first_order:
        system = laplacian(weights / 2) + sparse.diags_array(stiffness * (seeds > 0))
        expected = spsolve(sparse.csc_array(system), stiffness * (seeds == 2))
    else:
        expected = solve_coordinates_direct(weights, index, seeds[index], stiffness)[1]
    actual = compute_saliency(
        IMAGE, SEEDS, beta=1, soft=True, stiffness=stiffness, first_order=first_order
    )
    assert np.abs(actual.ravel() - expected).max() < 0.02


@pytest.mark.parametrize("soft", [False, True])
def test_superpixel_saliency_is_independent_of_the_solver(monkeypatch, soft):
    mask = np.ones(SEEDS.shape, bool)
    mask[56] = False
    solve = partial(compute_saliency, IMAGE, SEEDS, beta=1, soft=soft, superpixels=4, mask=mask)
    direct = solve()
    monkeypatch.setitem(laplacian_coordinates._MAX_DIRECT_NODES_PER_LABEL, 2, 0)
    assert np.abs(solve() - direct)[:56].max() < 0.02


@pytest.mark.parametrize("direct", [0, 4000])
def test_contracted_lasso_saliency_equals_the_full_solution(monkeypatch, direct):
    monkeypatch.setitem(laplacian_coordinates._MAX_DIRECT_NODES_PER_LABEL, 2, direct)
    seeds = np.where(ndi.morphological_gradient(TRUTH, 9), 0, TRUTH).ravel()
    index = np.flatnonzero(seeds)
    expected = solve_coordinates_direct(build_weight_matrix(1), index, seeds[index])[1]
    assert (
        np.abs(compute_saliency(IMAGE, seeds.reshape(64, 64), beta=1).ravel() - expected).max()
        < 0.02
    )


@pytest.mark.parametrize("method", [method.name for method in CLASSICAL_METHODS])
def test_boundary_lies_on_the_intensity_step(method):
    assert (gs.segment(IMAGE, SEEDS, method).labels != TRUTH).mean() < 0.001


def test_graph_cut_unary_terms_label_an_unseeded_object():
    image = np.hstack([IMAGE, IMAGE])
    seeds = np.hstack([SEEDS, SEEDS % 2])
    seeds[25:40, 25:40] = 2
    cut = partial(gs.segment, image, seeds, "graph-cut")
    assert (cut().labels != np.hstack([TRUTH, TRUTH])).mean() < 0.002
    assert (cut(regions=0).labels[:, 64:] == 1).all()


def test_one_level_power_watershed_equals_unweighted_random_walker():
    actual = gs.segment(IMAGE, SEEDS, "power-watershed", levels=1)
    expected = gs.segment(IMAGE, SEEDS, "random-walker", beta=0)
    assert np.abs(actual.confidence - expected.confidence).max() < 0.02


def test_graph_cut_unary_terms_keep_similar_objects_intact():
    texture = ndi.gaussian_filter(np.random.default_rng(0).normal(0, 0.8, (64, 192)), 3)
    truth = np.hstack([np.where(TRUTH == 2, k, 1) for k in (2, 3, 4)])
    image = np.tile(IMAGE, 3) + texture * (truth > 1)
    seeds = np.zeros_like(truth)
    seeds[2] = 1
    for label, column in enumerate((30, 94, 158), start=2):
        seeds[30:35, column : column + 5] = label
    assert (gs.segment(image, seeds, "graph-cut").labels != truth).mean() < 0.005


def test_grouped_labels_agree_with_separate_solves(monkeypatch):
    truth = np.arange(1, 41).reshape(4, 10).repeat(16, 0).repeat(16, 1)
    image = np.random.default_rng(0).normal(truth * 7 % 11 / 11, 0.02)
    seeds = np.zeros_like(truth)
    seeds[8::16, 8::16] = truth[8::16, 8::16]
    separate = gs.segment(image, seeds, "laplacian-coordinates")
    monkeypatch.setitem(laplacian_coordinates._MAX_DIRECT_NODES_PER_LABEL, 2, 0)
    grouped = gs.segment(image, seeds, "laplacian-coordinates")
    assert (grouped.labels != separate.labels).mean() < 0.005
    assert np.abs(grouped.maps["saliency"]() - separate.maps["saliency"]()).max() < 0.03


@pytest.mark.parametrize(("side", "concurrent_count"), [(1024, 8), (4096, 1)])
def test_memory_estimate_includes_concurrent_solves(monkeypatch, side, concurrent_count):
    method = METHODS["laplacian-coordinates"]
    image = NormalizedImage(np.broadcast_to(np.float32(0), (side, side)))
    estimates = []
    for thread_count in (1, 8):
        monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", thread_count)
        estimates.append(method.estimate_bytes_per_pixel(image))
    assert estimates[1] - estimates[0] == (concurrent_count - 1) * method.bytes_per_solve
