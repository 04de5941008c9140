"""Multigrid for Laplacian Coordinates, as the pair ``L x - y = 0`` and ``L y + p (x - b) = 0``.

The penalty p is the stiffness at the seeds and 0 elsewhere. Both equations have second order, so
piecewise constant interpolation suffices for them, whereas it fails for L².
"""

from functools import partial

import numpy as np

from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.solvers.anderson import run_iterations
from napari_graphseg.solvers.coupled_levels import CoupledLevels
from napari_graphseg.solvers.graph_types import Graph
from napari_graphseg.solvers.homogenization import build_homogenized_hierarchy
from napari_graphseg.solvers.laplacian import EMPTY_VECTOR, apply_jacobi_step
from napari_graphseg.solvers.multigrid import SMOOTHING_STEPS

HARD_STIFFNESS = 1e15
"""The stiffness that represents hard seeds. Its products with masses fit in float32."""

_HISTORY_LENGTH = 8  # a few slow modes remain at each stroke, which a short history cannot remove
_STALL_LIMIT = 16  # iterations allowed for halving the error


class CoupledSystem:
    """The equations for one set of seeded nodes. They accept any values at the seeds.

    Parameters
    ----------
    graph : GridGraph or CSRGraph
        Defines L.
    seed_indices : (S,) ndarray of int
        The seeded nodes.
    stiffness : float, optional
        The weight of the seed term.

    Attributes
    ----------
    graph, seed_indices, stiffness
        The parameters.
    levels : CoupledLevels
        The coarse levels, which depend on the seeds.
    """

    def __init__(
        self, graph: Graph, seed_indices: np.ndarray, stiffness: float = HARD_STIFFNESS
    ) -> None:
        hierarchy = build_homogenized_hierarchy(graph, seed_indices)
        self.graph = graph
        self.seed_indices = seed_indices
        self.stiffness = stiffness
        self.levels = CoupledLevels(hierarchy, seed_indices, stiffness)
        degrees = hierarchy.degrees
        self._inverse_diagonal = np.divide(1, degrees, np.zeros_like(degrees), where=degrees > 0)
        self._inverse_diagonal[seed_indices] = 0
        self._seed_degrees = degrees[seed_indices].astype(float)
        self._seed_masses = self._measure_seed_masses()

    def solve(
        self,
        seed_values: np.ndarray,
        state: np.ndarray,
        tolerance: float,
        progress: ProgressCallback,
    ) -> bool:
        """Solve the system in place, and return whether the iteration reached `tolerance`.

        Parameters
        ----------
        seed_values : (S,) ndarray
            The values b, in 0..1.
        state : (2, N) ndarray of float32
            The initial x and y: zeros, or the solution for other seeds.
        tolerance : float
            The bound on the last correction of x, relative to its standard deviation.
        progress : callable
            Receives the completed fraction.
        """
        error = run_iterations(
            partial(self._run_cycle, seed_values),
            state.reshape(-1),
            tolerance,
            _HISTORY_LENGTH,
            _STALL_LIMIT,
            progress,
            measured_count=self.graph.size,
        )
        return error <= tolerance

    def _run_cycle(
        self, seed_values: np.ndarray, state: np.ndarray, out: np.ndarray, scratch: np.ndarray
    ) -> None:
        """Apply one cycle to the flattened `state`, and write the result to `out`."""
        state = state.reshape(2, -1)
        out = out.reshape(2, -1)
        self._compute_x_residual(state, out[0])
        self._compute_y_residual(state, seed_values, out[1])
        self.levels.add_correction(out, state, out)
        self._smooth_unseeded_nodes(out, scratch)
        self._relax_seeds(out, seed_values, scratch)

    def _compute_x_residual(self, state: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Write ``y - L x`` to `out`, and return it."""
        return apply_jacobi_step(self.graph, state[0], out, source=state[1])

    def _compute_y_residual(
        self, state: np.ndarray, seed_values: np.ndarray, out: np.ndarray
    ) -> np.ndarray:
        """Write ``p (b - x) - L y`` to `out`, and return it."""
        apply_jacobi_step(self.graph, state[1], out)
        out[self.seed_indices] += self.stiffness * (seed_values - state[0, self.seed_indices])
        return out

    def _smooth_unseeded_nodes(self, state: np.ndarray, scratch: np.ndarray) -> None:
        """Smooth y and then x in place, with the values at the seeds fixed."""
        x, y = state
        smooth = partial(apply_jacobi_step, self.graph, x_weight=1, scale=self._inverse_diagonal)
        for values, source in ((y, EMPTY_VECTOR), (x, y)):
            for first_step, second_step in SMOOTHING_STEPS.reshape(-1, 2):
                smooth(values, scratch, step=first_step, source=source)
                smooth(scratch, values, step=second_step, source=source)

    def _relax_seeds(self, state: np.ndarray, seed_values: np.ndarray, scratch: np.ndarray) -> None:
        """Apply one Jacobi step to the pair of unknowns of each seed."""
        seeds = self.seed_indices
        x_residual = self._compute_x_residual(state, scratch)[seeds].astype(float)
        y_residual = self._compute_y_residual(state, seed_values, scratch)[seeds].astype(float)
        degrees = self._seed_degrees
        determinants = degrees**2 + self._seed_masses * self.stiffness
        state[0, seeds] += (degrees * x_residual + self._seed_masses * y_residual) / determinants
        state[1, seeds] += (degrees * y_residual - self.stiffness * x_residual) / determinants

    def _measure_seed_masses(self) -> np.ndarray:
        """Return each seed's residual after smoothing from ``y = 1`` at the seeds.

        These row sums bound the response of the residuals to y, so they make a stable step size.
        """
        state = np.zeros((2, self.graph.size), np.float32)
        state[1, self.seed_indices] = 1
        scratch = np.empty_like(state[0])
        self._smooth_unseeded_nodes(state, scratch)
        row_sums = self._compute_x_residual(state, scratch)[self.seed_indices]
        return np.maximum(row_sums, 1, dtype=float)
