"""The Laplacian Coordinates solvers, compared with closed forms and a direct solve."""

import numpy as np
import pytest
from oracles import solve_coordinates_direct
from scipy import sparse
from skimage import data

import napari_graphseg as gs
from napari_graphseg.graph.edge_costs import compute_squared_differences
from napari_graphseg.graph.grid_graph import build_grid_graph, get_neighbor_offsets
from napari_graphseg.solvers import coupled_multigrid
from napari_graphseg.solvers.coupled_multigrid import HARD_STIFFNESS, CoupledSystem
from napari_graphseg.solvers.graph_types import CSRGraph
from napari_graphseg.solvers.laplacian_coordinates import iter_coordinates, iter_coordinates_direct


def compute_scores(graph, seed_indices, seed_labels, stiffness=None, **options):
    system = CoupledSystem(graph, seed_indices, stiffness or HARD_STIFFNESS)
    return np.array(list(iter_coordinates(system, seed_labels, **options)))


def build_coins_problem(shape, beta):
    image = np.resize(data.coins()[20:116, 20 : 20 + shape[-1]], shape).astype(np.float32) / 255
    offsets = get_neighbor_offsets(shape, diagonal=True)
    weights = np.exp(-beta * compute_squared_differences(image[None], offsets)) + 1e-4
    seed_image = np.zeros(shape, int)
    seed_image[1:3, ..., 2:-2] = 1
    seed_image[shape[0] // 2, ..., 3:9] = 2
    seed_image[-2, ..., 9:] = 3
    graph = build_grid_graph(weights, offsets, None)
    return graph, np.flatnonzero(seed_image), seed_image[seed_image > 0]


@pytest.fixture
def cycle_calls(monkeypatch):
    """Record one entry for each cycle of `CoupledSystem`."""
    calls = []
    run_cycle = CoupledSystem._run_cycle

    def record_cycle(*arguments):
        calls.append(None)
        run_cycle(*arguments)

    monkeypatch.setattr(CoupledSystem, "_run_cycle", record_cycle)
    return calls


@pytest.mark.parametrize(
    ("seed_indices", "stiffness", "expected"),
    [
        ([0, 4], None, [0, 1 / 5, 1 / 2, 4 / 5, 1]),
        ([0, 4], 1.0, [1 / 12, 1 / 4, 1 / 2, 3 / 4, 11 / 12]),
        ([1, 3], None, [-1 / 4, 0, 1 / 2, 1, 5 / 4]),
    ],
)
def test_path_graph_matches_the_closed_form(seed_indices, stiffness, expected):
    path = CSRGraph.from_matrix(sparse.diags_array([np.ones(4)] * 2, offsets=[1, -1]))
    seeds = (np.array(seed_indices), np.array([2, 1]))
    scores = compute_scores(path, *seeds, stiffness=stiffness, tolerance=1e-5)
    assert scores[0] == pytest.approx(expected, abs=1e-4)
    direct_scores = next(iter_coordinates_direct(path, *seeds, stiffness or HARD_STIFFNESS))
    assert direct_scores == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("stiffness", [None, 1.0])
@pytest.mark.parametrize(("beta", "max_error"), [(100, 3e-3), (5000, 1e-2), (1e9, 1e-2)])
@pytest.mark.parametrize("shape", [(96, 120), (8, 16, 18)])
def test_real_image_matches_a_direct_solve(shape, beta, max_error, stiffness):
    graph, *seeds = build_coins_problem(shape, beta)
    scores = compute_scores(graph, *seeds, stiffness=stiffness)
    expected = solve_coordinates_direct(graph.to_matrix(), *seeds, stiffness)
    assert np.abs(scores - expected).mean() < max_error
    assert (scores.argmax(0) != expected.argmax(0)).mean() < 0.005


def test_each_label_converges_in_a_few_cycles(cycle_calls):
    compute_scores(*build_coins_problem((96, 120), 100))
    assert len(cycle_calls) <= 2 * 15  # the third label is the complement


@pytest.mark.parametrize("stiffness", [None, 1.0])
def test_stalled_iteration_falls_back_to_the_dual_system(monkeypatch, cycle_calls, stiffness):
    monkeypatch.setattr(coupled_multigrid, "_STALL_LIMIT", 0)
    graph, *seeds = build_coins_problem((48, 60), 100)
    scores = compute_scores(graph, *seeds, stiffness)
    assert len(cycle_calls) == 2
    expected = solve_coordinates_direct(graph.to_matrix(), *seeds, stiffness)
    assert np.abs(scores - expected).mean() < 3e-3


def test_session_starts_a_correction_from_the_previous_solution(cycle_calls):
    image = data.coins()[:160, :200]
    seeds = np.zeros(image.shape, np.uint8)
    seeds[84:87, 10:190] = 4
    seeds[52:55, 36:52] = 9
    session = gs.Session(image, "laplacian-coordinates")
    first = session.segment(seeds)
    first_saliency = first.maps["saliency"]().copy()
    cycle_calls.clear()
    session.segment(seeds)
    assert len(cycle_calls) == 1

    seeds[122:125, 96:108] = 9
    corrected = session.segment(seeds)
    expected = gs.segment(image, seeds, "laplacian-coordinates")
    assert (corrected.labels != expected.labels).mean() < 0.001
    assert np.array_equal(first.maps["saliency"](), first_saliency)
