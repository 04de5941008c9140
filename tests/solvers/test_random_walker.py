"""The multigrid random walker, compared with closed forms and a direct solve."""

import numpy as np
import pytest
from graphs import make_log_uniform_grid
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import solve_random_walker_direct
from scipy import sparse
from skimage import data

from napari_graphseg.graph.edge_costs import compute_squared_differences
from napari_graphseg.graph.grid_graph import build_grid_graph, get_neighbor_offsets
from napari_graphseg.solvers.graph_types import CSRGraph
from napari_graphseg.solvers.hierarchy import MultigridHierarchy
from napari_graphseg.solvers.label_grouping import group_labels
from napari_graphseg.solvers.multigrid import LaplacianSystem
from napari_graphseg.solvers.random_walker import iter_probabilities, solve_random_walker


def compute_probabilities(graph, seed_indices, seed_labels, **options):
    hierarchy = MultigridHierarchy(graph)
    return np.array(list(iter_probabilities(hierarchy, seed_indices, seed_labels, **options)))


def make_three_seeds_per_label(rng, node_count, label_count):
    indices = np.sort(rng.choice(node_count, min(3 * label_count, node_count), replace=False))
    return indices, np.arange(len(indices)) % label_count + 1


def test_path_graph_matches_the_closed_form():
    path = CSRGraph.from_matrix(sparse.diags_array([[1.0, 2, 4]] * 2, offsets=[1, -1]))
    probabilities = compute_probabilities(path, np.array([0, 3]), np.array([2, 1]), tolerance=1e-6)
    assert probabilities[0] == pytest.approx([0, 4 / 7, 6 / 7, 1], abs=1e-5)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    shape=st.lists(st.integers(1, 17), min_size=2, max_size=3).filter(lambda s: np.prod(s) > 3),
    decade_count=st.sampled_from([0, 1, 4, 10]),
    diagonal=st.booleans(),
    use_csr=st.booleans(),
    label_count=st.sampled_from([2, 3, 10]),
    seed=st.integers(0, 999),
)
def test_random_grids_match_a_direct_solve(
    shape, decade_count, diagonal, use_csr, label_count, seed
):
    rng = np.random.default_rng(seed)
    grid = make_log_uniform_grid(rng, tuple(shape), decade_count, diagonal)
    graph = CSRGraph.from_matrix(grid.to_matrix()) if use_csr else grid
    seeds = make_three_seeds_per_label(rng, graph.size, label_count)
    probabilities = compute_probabilities(graph, *seeds, tolerance=1e-5)
    assert np.abs(probabilities - solve_random_walker_direct(grid.to_matrix(), *seeds)).max() < 2e-3


@pytest.mark.parametrize("beta", [130, 5_000, 100_000])
@pytest.mark.parametrize("load_image", [data.coins, data.gravel])
def test_real_images_match_a_direct_solve(load_image, beta):
    image = load_image()[:200, :200].astype(np.float32) / 255
    offsets = get_neighbor_offsets(image.shape)
    squared_differences = compute_squared_differences(image[None], offsets)
    weights = np.exp(-beta / (10 * image.std()) * squared_differences) + 1e-10
    graph = build_grid_graph(weights.astype(np.float32), offsets, None)
    seed_image = np.zeros(image.shape, int)
    seed_image[[20, 100, 180], 20:180] = [[1], [2], [3]]
    seeds = (np.flatnonzero(seed_image), seed_image[seed_image > 0])
    probabilities = compute_probabilities(graph, *seeds)
    expected = solve_random_walker_direct(graph.to_matrix(), *seeds)
    assert np.abs(probabilities - expected).mean() < 2e-3
    assert (probabilities.argmax(0) != expected.argmax(0)).mean() < 0.002


@pytest.mark.parametrize("strength", [1e-4, 1e-1, 100])
def test_priors_match_a_direct_solve(strength):
    rng = np.random.default_rng(1)
    graph = make_log_uniform_grid(rng, (40, 50), 3)
    seeds = make_three_seeds_per_label(rng, graph.size, 3)
    prior_weights = (strength * rng.random(graph.size) ** 8).astype(np.float32)
    priors = rng.dirichlet([1, 1, 1], graph.size).T.astype(np.float32)
    probabilities = compute_probabilities(
        graph,
        *seeds,
        prior_weights=prior_weights,
        get_prior=lambda label: priors[label - 1],
        tolerance=1e-4,
    )
    expected = solve_random_walker_direct(graph.to_matrix(), *seeds, prior_weights, priors)
    assert np.abs(probabilities - expected).max() < 3e-3


@pytest.mark.parametrize("decade_count", [0, 3, 8])
def test_grouped_labels_match_a_direct_solve(decade_count):
    rng = np.random.default_rng(decade_count)
    graph = make_log_uniform_grid(rng, (150, 160), decade_count)
    seed_image = np.zeros(graph.shape, int)
    for label, tile in enumerate(np.ndindex(8, 8), 1):
        y, x = np.multiply(tile, (18, 20)) + rng.integers(0, 8, 2)
        seed_image[y : y + 2, x : x + 10] = label
    seeds = (np.flatnonzero(seed_image), seed_image[seed_image > 0])
    hierarchy = MultigridHierarchy(graph)
    if decade_count:  # with uniform weights, probabilities decay too slowly for grouping
        groups = group_labels(LaplacianSystem(hierarchy, seeds[0]), *seeds)
        assert groups.group_of_label.max() < 40
    expected = solve_random_walker_direct(graph.to_matrix(), *seeds).argmax(0) + 1
    assert (solve_random_walker(hierarchy, *seeds).labels != expected).mean() < 0.002


def test_complete_graph_gives_equal_probabilities():
    graph = CSRGraph.from_matrix(1 - np.eye(50))
    probabilities = compute_probabilities(graph, np.array([0, 1]), np.array([1, 2]))
    assert probabilities[0, 2:] == pytest.approx(0.5, abs=1e-3)


def test_star_graph_matches_a_direct_solve():
    upper = sparse.lil_array((3000, 3000))
    upper[0, 1:] = np.random.default_rng(0).random(2999)
    weights = sparse.csr_array(upper + upper.T)
    seeds = (np.array([5, 6]), np.array([1, 2]))
    probabilities = compute_probabilities(CSRGraph.from_matrix(weights), *seeds, tolerance=1e-5)
    assert np.abs(probabilities - solve_random_walker_direct(weights, *seeds)).max() < 1e-3
