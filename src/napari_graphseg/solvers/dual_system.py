"""A solver for Laplacian Coordinates that converges for any weights, by random-walker solves.

At the minimum, ``y = L x`` is harmonic outside the seeds, so its values at the seeds determine y by
one solve and x by another. They must then equal ``L x`` at the seeds. For hard seeds this is the
symmetric system ``(I + EᵀE) y = f``, where E is the harmonic extension. The entries of E are
probabilities, so its eigenvalues are bounded. Each label takes hundreds of multigrid cycles.
"""

from collections import deque

import numpy as np

from napari_graphseg.core.progress import ProgressCallback, ignore_progress
from napari_graphseg.errors import ConvergenceError
from napari_graphseg.solvers.hierarchy import MultigridHierarchy
from napari_graphseg.solvers.laplacian import EMPTY_VECTOR, apply_jacobi_step
from napari_graphseg.solvers.multigrid import LaplacianSystem

_INITIAL_TOLERANCE_FACTOR = 0.1  # the tolerance of the first inner solve, relative to the outer
_INNER_TOLERANCE_FACTOR = 0.2  # the same for later inner solves
_MAX_INNER_TOLERANCE = 0.02
_MAX_ERROR_FACTOR = 10  # the largest update may be this multiple of the tolerance
_CONVERGED_ITERATION_COUNT = 2  # consecutive updates that must meet the tolerance
_HISTORY_LENGTH = 20  # earlier search directions to which a new one is made conjugate
_MAX_ITERATION_COUNT = 1000


class DualSystem:
    """The equations for ``y = L x`` at the seeds."""

    def __init__(
        self, hierarchy: MultigridHierarchy, seed_indices: np.ndarray, stiffness: float
    ) -> None:
        self._graph = hierarchy.graph
        self._system = LaplacianSystem(hierarchy, seed_indices)
        self._seed_indices = seed_indices
        self._compliance = 1 / stiffness
        # A seed's row sum is the expected number of nodes whose random walks end at that seed.
        _, row_sums = self._apply_operator(
            np.ones(len(seed_indices)), _MAX_INNER_TOLERANCE, ignore_progress
        )
        seed_degrees = hierarchy.degrees[seed_indices]
        self._preconditioner = np.maximum(row_sums, 1) + self._compliance * np.square(seed_degrees)

    def solve(
        self, seed_values: np.ndarray, tolerance: float, progress: ProgressCallback
    ) -> np.ndarray:
        """Return x, by flexible conjugate gradients from the random-walker solution.

        `tolerance` bounds the standard deviation of the last updates. If it is not reached, this
        raises `ConvergenceError`.
        """
        # With soft seeds, the size of an update underestimates the error.
        tolerance /= (1 + self._compliance) ** 0.5
        completed_fraction = 0.0
        update_sizes = [1.0] * _CONVERGED_ITERATION_COUNT
        history: deque[np.ndarray] = deque(maxlen=_HISTORY_LENGTH)

        def report_progress(_: float) -> None:
            progress(completed_fraction)

        x = self._solve_dirichlet(
            seed_values, EMPTY_VECTOR, _INITIAL_TOLERANCE_FACTOR * tolerance, report_progress
        )
        residual = self._compute_seed_laplacian(x)
        while True:
            error = max(update_sizes[-_CONVERGED_ITERATION_COUNT:])
            if not (error > tolerance and residual.any()):
                return x
            if len(update_sizes) > _MAX_ITERATION_COUNT:
                raise ConvergenceError(
                    f"The solver stalled at error={error:.1g}, above tolerance={tolerance:.1g}. "
                    "Lower beta, or smooth the image."
                )
            completed_fraction = max(completed_fraction, float(np.log(error) / np.log(tolerance)))
            # Inexact inner solves invalidate the short recurrence, so conjugate explicitly.
            direction = residual / self._preconditioner
            for earlier_direction, earlier_product in history:
                direction -= _compute_dot(direction, earlier_product) * earlier_direction
            # A smaller update tolerates a larger relative error.
            inner_tolerance = min(
                _INNER_TOLERANCE_FACTOR * tolerance / min(error, 1), _MAX_INNER_TOLERANCE
            )
            update, product = self._apply_operator(direction, inner_tolerance, report_progress)
            curvature = _compute_dot(direction, product)
            if not curvature > 0:  # the inner solve was too inexact: restart with a tighter one
                history.clear()
                update_sizes.append(1.0)
                continue
            history.append((np.stack([direction, product]) / curvature**0.5).astype(np.float32))
            step = _compute_dot(direction, residual) / curvature
            update *= step
            x += update
            residual -= step * product
            update_sizes.append(float(max(update.std(), np.abs(update).max() / _MAX_ERROR_FACTOR)))

    def _apply_operator(
        self, seed_y: np.ndarray, tolerance: float, progress: ProgressCallback
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the x that these values of y produce, and ``y - L x`` at the seeds."""
        y = self._solve_dirichlet(seed_y, EMPTY_VECTOR, tolerance, progress)
        seed_x = -self._compliance * self._compute_seed_laplacian(y)
        x = self._solve_dirichlet(seed_x, y, tolerance, progress)
        return x, seed_y - self._compute_seed_laplacian(x)

    def _solve_dirichlet(
        self,
        seed_values: np.ndarray,
        source: np.ndarray,
        tolerance: float,
        progress: ProgressCallback,
    ) -> np.ndarray:
        """Solve ``L x = source`` outside the seeds, with `seed_values` as boundary values."""
        initial_guess = np.zeros(self._graph.size, np.float32)
        initial_guess[self._seed_indices] = seed_values
        x = np.zeros(self._graph.size, np.float32)
        self._system.run_cycle(source, initial_guess, x, np.empty_like(x))
        del initial_guess  # lowers the peak memory of the solve
        # `LaplacianSystem.solve` expects values of magnitude 1.
        scale = np.abs(x).max() or np.float32(1)
        x /= scale
        self._system.solve(x, source / scale, tolerance, progress)
        x *= scale
        return x

    def _compute_seed_laplacian(self, x: np.ndarray) -> np.ndarray:
        """Return ``L x`` at the seeds, in float64."""
        negated = apply_jacobi_step(self._graph, x, np.empty_like(x))
        return -negated[self._seed_indices].astype(float)


def _compute_dot(a: np.ndarray, b: np.ndarray) -> float:
    """Return the dot product without BLAS, whose rounding depends on the thread count."""
    return float(np.sum(a * b))
