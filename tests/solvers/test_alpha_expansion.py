"""Alpha-expansion, compared with exhaustive search."""

from itertools import product

import numpy as np
from graphs import (
    RANDOM_SEEDS,
    get_representations,
    list_edges,
    make_integer_grid,
    make_random_seeds,
)
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from napari_graphseg.solvers.alpha_expansion import AlphaExpansion
from napari_graphseg.solvers.spanning_forest import SpanningForest


class PottsProblem:
    """A random energy with integer costs, and random seeds."""

    def __init__(self, seed, shape, diagonal, label_count):
        rng = np.random.default_rng(seed)
        self.grid = make_integer_grid(rng, shape, diagonal, 4, masked_fraction=0.05)
        self.costs = rng.integers(0, 9, (label_count + 1, self.grid.size)).astype(np.float32)
        self.seed_indices, self.seed_labels = make_random_seeds(rng, self.grid.size, label_count)
        self.edges = list_edges(self.grid)

    def get_cost(self, labels, nodes):
        return self.costs[labels, nodes]

    def compute_energy(self, labels):
        sources, targets, weights = self.edges
        unary_energy = self.get_cost(labels, np.arange(self.grid.size)).sum(axis=-1)
        return unary_energy + (labels[..., sources] != labels[..., targets]) @ weights

    def solve(self, graph):
        solver = AlphaExpansion(graph)
        labels = solver.compute_labels(self.seed_indices, self.seed_labels, self.get_cost)
        assert_array_equal(labels[self.seed_indices], self.seed_labels)
        return labels


@given(seed=RANDOM_SEEDS, diagonal=st.booleans(), label_count=st.integers(2, 4))
def test_no_expansion_move_lowers_the_energy(seed, diagonal, label_count):
    problem = PottsProblem(seed, (3, 4), diagonal, label_count)
    moves = np.array(list(product([False, True], repeat=12)))
    moves = moves[~moves[:, problem.seed_indices].any(axis=1)]
    for graph in get_representations(problem.grid):
        labels = problem.solve(graph)
        energy = problem.compute_energy(labels)
        for alpha in range(1, label_count + 1):
            assert problem.compute_energy(np.where(moves, alpha, labels)).min() == energy
        if label_count == 2:
            all_labelings = np.where(moves, 3 - labels, labels)
            assert problem.compute_energy(all_labelings).min() == energy


@given(seed=RANDOM_SEEDS)
def test_local_moves_improve_the_initial_forest(seed):
    problem = PottsProblem(seed, (20, 21), diagonal=False, label_count=12)
    forest = SpanningForest(problem.grid)
    initial_labels = forest.run_prim(problem.seed_indices, problem.seed_labels).clip(1)
    labels = problem.solve(problem.grid)
    assert problem.compute_energy(labels) < problem.compute_energy(initial_labels)


def test_margin_reflects_the_cost_of_relabeling_one_node():
    problem = PottsProblem(0, (5, 6), diagonal=True, label_count=3)
    labels = problem.solve(problem.grid)
    relabeled_energies = [
        problem.compute_energy(np.where(np.eye(30), (labels + shift) % 3 + 1, labels))
        for shift in (0, 1)
    ]
    expected = 1 - np.exp(problem.compute_energy(labels) - np.min(relabeled_energies, axis=0))
    margin = AlphaExpansion(problem.grid).compute_margin(labels, problem.get_cost)
    assert np.allclose(np.delete(margin - expected, problem.seed_indices), 0, atol=1e-6)
