"""Anderson acceleration."""

import numpy as np
import pytest

from napari_graphseg.core.progress import ignore_progress
from napari_graphseg.errors import ConvergenceError
from napari_graphseg.solvers.anderson import solve_fixed_point


def test_nonsymmetric_linear_map_converges_to_its_fixed_point():
    rng = np.random.default_rng(0)
    matrix = 0.9 * rng.dirichlet(np.ones(20), 20)
    constant = rng.normal(0, 0.1, 20)

    def apply_map(x, out, scratch):
        out[:] = matrix @ x + constant

    solution = solve_fixed_point(apply_map, np.zeros(20, np.float32), 1e-6, ignore_progress)
    assert solution == pytest.approx(np.linalg.solve(np.eye(20) - matrix, constant), abs=1e-5)


def test_map_without_a_fixed_point_raises():
    rng = np.random.default_rng(0)

    def write_noise(x, out, scratch):
        out[:] = rng.random(len(x))

    with pytest.raises(ConvergenceError, match="tolerance=0.001"):
        solve_fixed_point(write_noise, np.zeros(500, np.float32), 1e-3, ignore_progress)
