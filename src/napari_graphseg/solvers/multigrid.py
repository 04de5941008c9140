"""Aggregation multigrid for ``(L + diag(shift)) x = source``, with Dirichlet (fixed) nodes.

The hierarchy is built without the fixed nodes and the shift. To keep one constrained node from
constraining its whole aggregate, each node has an interpolation weight, which falls from 1 to 0 as
its shift exceeds its degree. The weight scales the correction that the node receives from its
aggregate, and the shift and the residual that it contributes.
"""

from functools import partial
from itertools import pairwise

import numpy as np

from napari_graphseg.core.jit import jit_kernel
from napari_graphseg.core.parallel import parallel_map_ranges
from napari_graphseg.core.progress import ProgressCallback, ignore_progress
from napari_graphseg.solvers.anderson import solve_fixed_point
from napari_graphseg.solvers.hierarchy import MultigridHierarchy
from napari_graphseg.solvers.laplacian import EMPTY_VECTOR, apply_jacobi_step

TOLERANCE = 1e-3
"""The default bound on the last correction, relative to the solution's standard deviation."""

NO_FIXED_NODES = np.empty(0, np.int64)

_HALF_WEIGHT_SHIFT = 3.0  # the ratio of shift to degree that halves the interpolation weight
# Piecewise constant interpolation has more energy than the smooth function that it approximates,
# so coarse corrections are too small. These factors scale them up.
_FINE_OVERCORRECTION = 1.4
_COARSE_OVERCORRECTION = 1.5
_SMOOTHING_STEP_COUNT = 6  # must be even, so that the last step writes to the output array
_MIN_SMOOTHED_EIGENVALUE = 0.15  # the coarse levels correct the modes below this


def compute_chebyshev_steps(count: int, min_eigenvalue: float) -> np.ndarray:
    """Return the Jacobi step sizes that optimally damp the eigenvalues in `min_eigenvalue`..2."""
    angles = np.pi * (np.arange(count) + 0.5) / count
    return 1 / (1 + min_eigenvalue / 2 + (1 - min_eigenvalue / 2) * np.cos(angles))


SMOOTHING_STEPS = compute_chebyshev_steps(_SMOOTHING_STEP_COUNT, _MIN_SMOOTHED_EIGENVALUE)
"""The step sizes of the Jacobi iterations on the fine level."""


class LaplacianSystem:
    """The linear system for one set of fixed nodes. It accepts any boundary values and source.

    Parameters
    ----------
    hierarchy : MultigridHierarchy
        The graph and its coarse levels.
    fixed_nodes : ndarray of int
        The nodes that keep their initial values.
    shift : (N,) ndarray of float32, optional
        A non-negative addition to the diagonal.

    Examples
    --------
    >>> from napari_graphseg.solvers.graph_types import GridGraph
    >>> path = GridGraph((1, 3), ((0, 1),), np.float32([[1, 3, 0]]))
    >>> system = LaplacianSystem(MultigridHierarchy(path), np.array([0, 2]))
    >>> system.solve(np.float32([0, 0, 1])).round(2).tolist()
    [0.0, 0.75, 1.0]
    """

    def __init__(
        self,
        hierarchy: MultigridHierarchy,
        fixed_nodes: np.ndarray,
        shift: np.ndarray = EMPTY_VECTOR,
    ) -> None:
        self.hierarchy = hierarchy
        self._shift = shift
        node_count = hierarchy.graph.size
        self._inverse_diagonal = np.empty(node_count, np.float32)
        self._interpolation = np.empty(node_count, np.float32)
        _compute_diagonals(hierarchy.degrees, shift, self._inverse_diagonal, self._interpolation)
        self._inverse_diagonal[fixed_nodes] = 0
        self._interpolation[fixed_nodes] = 0

        # For the other nodes, the weight of an edge to a fixed node acts as a shift.
        indicator = np.zeros(node_count, np.float32)
        indicator[fixed_nodes] = 1
        total_shift = apply_jacobi_step(
            hierarchy.graph, indicator, np.empty_like(indicator), source=shift
        )
        self._coarse_diagonals = np.zeros((3, hierarchy.coarse_graph.size), np.float32)
        shifts, inverse_diagonal, interpolation = self._coarse_diagonals
        self._coarse_interpolation = interpolation
        _restrict_values(total_shift, self._interpolation, hierarchy.aggregate_of_node, shifts)
        for start, stop in pairwise(hierarchy.level_bounds):
            level = slice(start, stop)
            degrees = hierarchy.coarse_degrees[level]
            _compute_diagonals(
                degrees, shifts[level], inverse_diagonal[level], interpolation[level]
            )
            _restrict_values(shifts[level], interpolation[level], hierarchy.parents[level], shifts)

    def solve(
        self,
        x: np.ndarray,
        source: np.ndarray = EMPTY_VECTOR,
        tolerance: float = TOLERANCE,
        progress: ProgressCallback = ignore_progress,
    ) -> np.ndarray:
        """Solve the system in place, and return `x`.

        Parameters
        ----------
        x : (N,) ndarray of float32
            The initial guess, with the values of the fixed nodes. Their magnitude should be at
            most about 1.
        source : (N,) ndarray of float32, optional
            The right-hand side. The default is 0.
        tolerance : float, optional
            The bound on the last correction, relative to the standard deviation of `x`.
        progress : callable, optional
            Receives the completed fraction.

        Raises
        ------
        ConvergenceError
            If `tolerance` is not reached.
        """
        return solve_fixed_point(partial(self.run_cycle, source), x, tolerance, progress)

    def restrict_fixed_nodes(
        self, fixed_nodes: np.ndarray, level: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Express the fixed nodes as penalties on a coarse level.

        Returns
        -------
        coarse_node_of_node : (N,) ndarray of int32
            The index within `level` of each fine node's aggregate.
        penalties : ndarray of float64
            The weight with which each of `fixed_nodes` constrains its aggregate.
        """
        hierarchy = self.hierarchy
        ancestors = np.arange(hierarchy.level_bounds[1])
        weights = np.ones(hierarchy.level_bounds[1])
        for _ in range(level):
            weights = weights * self._coarse_interpolation[ancestors]
            ancestors = hierarchy.parents[ancestors]
        ancestors = (ancestors - hierarchy.level_bounds[level]).astype(np.int32)
        aggregates = hierarchy.aggregate_of_node
        penalties = hierarchy.degrees[fixed_nodes] * weights[aggregates[fixed_nodes]]
        return ancestors[aggregates], penalties

    def run_cycle(
        self, source: np.ndarray, x: np.ndarray, out: np.ndarray, scratch: np.ndarray
    ) -> None:
        """Apply one multigrid cycle to `x` and write the result to `out`, overwriting `scratch`."""
        hierarchy = self.hierarchy
        graph = hierarchy.graph
        aggregates = hierarchy.aggregate_of_node
        coarse_graph = hierarchy.coarse_graph
        coarse_residual, correction = np.zeros((2, coarse_graph.size), x.dtype)
        residual = apply_jacobi_step(graph, x, scratch, source=source, shift=self._shift)
        _restrict_values(residual, self._interpolation, aggregates, coarse_residual)
        _run_coarse_cycle(
            coarse_graph.indptr,
            coarse_graph.indices,
            coarse_graph.weights,
            hierarchy.node_of_row,
            hierarchy.parents,
            hierarchy.level_bounds,
            hierarchy.recursion_counts,
            hierarchy.schedule,
            self._coarse_diagonals,
            coarse_residual,
            correction,
        )
        correction[: hierarchy.level_bounds[1]] *= _FINE_OVERCORRECTION
        add_correction = partial(
            _add_correction, x, correction, self._interpolation, aggregates, out
        )
        parallel_map_ranges(add_correction, len(x))
        for step in SMOOTHING_STEPS:
            apply_jacobi_step(
                graph,
                out,
                scratch,
                x_weight=1,
                step=step,
                scale=self._inverse_diagonal,
                source=source,
                shift=self._shift,
            )
            out, scratch = scratch, out


@jit_kernel
def _compute_diagonals(
    degrees: np.ndarray, shift: np.ndarray, inverse_diagonal: np.ndarray, interpolation: np.ndarray
) -> None:
    """Write the inverse diagonal and the interpolation weights. Both are 0 for an empty row."""
    zero = np.float32(0)
    one = np.float32(1)
    epsilon = np.float32(1e-30)
    for i in range(len(degrees)):
        node_shift = shift[i] if len(shift) else zero
        diagonal = degrees[i] + node_shift
        inverse_diagonal[i] = one / diagonal if diagonal > epsilon else zero
        scaled_shift = node_shift / np.float32(_HALF_WEIGHT_SHIFT)
        interpolation[i] = degrees[i] / (degrees[i] + scaled_shift + epsilon)


@jit_kernel
def _restrict_values(
    values: np.ndarray, interpolation: np.ndarray, aggregates: np.ndarray, sums: np.ndarray
) -> None:
    for i in range(len(aggregates)):
        sums[aggregates[i]] += values[i] * interpolation[i]


@jit_kernel
def _add_correction(
    x: np.ndarray,
    correction: np.ndarray,
    interpolation: np.ndarray,
    aggregates: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        out[i] = x[i] + correction[aggregates[i]] * interpolation[i]


@jit_kernel
def _run_coarse_cycle(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    node_of_row: np.ndarray,
    parents: np.ndarray,
    level_bounds: np.ndarray,
    recursion_counts: np.ndarray,
    schedule: np.ndarray,
    diagonals: np.ndarray,
    source: np.ndarray,
    x: np.ndarray,
) -> None:
    """At each visit: add the coarser correction, run Gauss-Seidel, and restrict the residual."""
    shift = diagonals[0]
    inverse_diagonal = diagonals[1]
    interpolation = diagonals[2]

    def compute_residual(row: int, i: int) -> float:
        total = source[i] - shift[i] * x[i]
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + np.uint64(1)])):
            total += weights[k] * (x[indices[k]] - x[i])
        return total

    for visit in range(len(schedule)):
        level = schedule[visit]
        start = np.uint64(level_bounds[level])
        stop = np.uint64(level_bounds[level + 1])
        if visit > 0 and schedule[visit - 1] > level:
            # Overcorrection is stable only where a second correction can undo an overshoot.
            factor = np.float32(_COARSE_OVERCORRECTION if recursion_counts[level] > 1 else 1)
            for i in range(start, stop):
                x[i] += factor * x[parents[i]] * interpolation[i]
        for row in range(start, stop):
            i = node_of_row[row]
            x[i] += compute_residual(row, i) * inverse_diagonal[i]
        if visit + 1 < len(schedule) and schedule[visit + 1] > level:
            for i in range(stop, np.uint64(level_bounds[level + 2])):
                source[i] = x[i] = 0
            for row in range(start, stop):
                i = node_of_row[row]
                source[parents[i]] += compute_residual(row, i) * interpolation[i]
