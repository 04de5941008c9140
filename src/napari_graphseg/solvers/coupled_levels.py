"""The coarse levels of the multigrid solver for Laplacian Coordinates.

Each level has the equations ``L x - m y = f`` and ``L y + p x = g``. The mass m of a node is the
number of fine nodes that it contains, and its penalty p is the summed stiffness of their seeds.
The pairs (x, y) and (f, g) are the rows of (M, 2) arrays.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from napari_graphseg.core.jit import jit_kernel
from napari_graphseg.solvers.hierarchy import MultigridHierarchy
from napari_graphseg.solvers.label_grouping import CoarseProblem

_SWEEP_COUNT = 6  # Gauss-Seidel sweeps after each correction from the next level
# The finest level with `estimate_lu_cost ** _LU_COST_EXPONENT` below this multiple of the fine
# node count is factorized. The factorization then takes at most about a tenth of the run time.
_MAX_LU_COST_PER_NODE = 300
_LU_COST_EXPONENT = 1.5

# The columns of the coefficient array. The last two are inverse determinants of 2 x 2 blocks.
_DEGREE, _MASS, _PENALTY, _X_SCALE, _Y_SCALE = range(5)


class CoupledFactorization:
    """The LU factorization of one level, with y eliminated.

    Parameters
    ----------
    weights : (M, M) sparse array
        The symmetric edge weights.
    masses, penalties : (M,) ndarray of float64
        The coefficients m and p.
    """

    def __init__(
        self, weights: sparse.csr_array, masses: np.ndarray, penalties: np.ndarray
    ) -> None:
        self._laplacian = sparse.diags_array(weights.sum(axis=1)) - weights
        self._masses = masses
        _, components = sparse.csgraph.connected_components(weights, directed=False)
        # Components without seeds would make the matrix singular.
        is_unseeded = np.bincount(components, penalties)[components] == 0
        squared = self._laplacian @ sparse.diags_array(1 / masses) @ self._laplacian
        matrix = sparse.csc_array(squared + sparse.diags_array(penalties + is_unseeded))
        self._factorization = splu(
            matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )

    def solve_scores(self, g: np.ndarray) -> np.ndarray:
        """Return x for ``f = 0`` and each column of `g`."""
        return self._factorization.solve(g)

    def solve(self, source: np.ndarray) -> np.ndarray:
        """Return the (M, 2) solution for the (M, 2) right-hand side `source`."""
        scaled_f = source[:, 0] / self._masses
        x = self._factorization.solve(source[:, 1] + self._laplacian @ scaled_f)
        return np.stack([x, self._laplacian @ x / self._masses - scaled_f], axis=1)


class CoupledLevels:
    """A W-cycle over the coarse levels of `hierarchy`, which ends at a factorized level.

    Parameters
    ----------
    hierarchy : MultigridHierarchy
        The graph and its coarse levels.
    seed_indices : (S,) ndarray of int
        The seeded fine nodes.
    stiffness : float
        The penalty of each seed.
    """

    def __init__(
        self, hierarchy: MultigridHierarchy, seed_indices: np.ndarray, stiffness: float
    ) -> None:
        self._hierarchy = hierarchy
        self._seed_indices = seed_indices
        self._stiffness = stiffness
        self._direct_level = _select_direct_level(hierarchy)
        start, stop = hierarchy.level_bounds[self._direct_level : self._direct_level + 2]
        # Aggregates that lost all members to singletons are isolated, so any mass is valid.
        masses = np.maximum(self._count_members(hierarchy.aggregate_of_node), 1)
        penalties = stiffness * self._count_members(hierarchy.aggregate_of_node[seed_indices])
        self._coefficients = _compute_coefficients(hierarchy, masses, penalties)
        self._factorization = CoupledFactorization(
            hierarchy.build_level_matrix(self._direct_level),
            masses[start:stop],
            penalties[start:stop],
        )

    def add_correction(self, residual: np.ndarray, state: np.ndarray, out: np.ndarray) -> None:
        """Write `state` plus the coarse correction for `residual` to `out`.

        All three are (2, N) arrays on the fine graph, and `out` may be `residual`.
        """
        aggregates = self._hierarchy.aggregate_of_node
        source, correction = np.zeros((2, len(self._coefficients), 2), state.dtype)
        _restrict_fine_residual(residual, aggregates, source)
        self._solve_level(0, source, correction)
        _add_fine_correction(state, correction, aggregates, out)

    def build_coarse_problem(self, seed_labels: np.ndarray) -> CoarseProblem:
        """Return the equations of the labels 1..K on the factorized level."""
        hierarchy = self._hierarchy
        ancestors = np.arange(hierarchy.level_bounds[1], dtype=np.int32)
        for _ in range(self._direct_level):
            ancestors[:] = hierarchy.parents[ancestors]
        ancestors -= hierarchy.level_bounds[self._direct_level]
        coarse_node_of_node = ancestors[hierarchy.aggregate_of_node]
        weights = hierarchy.build_level_matrix(self._direct_level)
        penalties = np.full(len(seed_labels), self._stiffness)
        seed_entries = (coarse_node_of_node[self._seed_indices], seed_labels - 1)
        shape = (weights.shape[0], int(seed_labels.max()))
        sources = sparse.csc_array((penalties, seed_entries), shape=shape)
        solve = self._factorization.solve_scores
        return CoarseProblem(weights, coarse_node_of_node, sources, solve)

    def _count_members(self, aggregates: np.ndarray) -> np.ndarray:
        """Return how many of `aggregates`, given on level 0, each coarse node contains."""
        bounds = self._hierarchy.level_bounds
        node_count = bounds[self._direct_level + 1]
        counts = np.bincount(aggregates, minlength=node_count).astype(float)
        for level in range(self._direct_level):
            nodes = slice(bounds[level], bounds[level + 1])
            counts += np.bincount(self._hierarchy.parents[nodes], counts[nodes], node_count)
        return counts

    def _solve_level(self, level: int, source: np.ndarray, solution: np.ndarray) -> None:
        """Approximate the rows of `solution` that belong to `level`. Coarser rows are scratch."""
        hierarchy = self._hierarchy
        start, stop = hierarchy.level_bounds[level : level + 2]
        if level == self._direct_level:
            solution[start:stop] = self._factorization.solve(source[start:stop])
        else:
            graph = hierarchy.coarse_graph
            rows = (graph.indptr, graph.indices, graph.weights, hierarchy.node_of_row, start, stop)
            equations = (*rows, hierarchy.parents, self._coefficients, source, solution)
            solution[start:stop] = 0
            for _ in range(hierarchy.recursion_counts[level]):
                source[stop : hierarchy.level_bounds[level + 2]] = 0
                _restrict_coarse_residual(*equations)
                self._solve_level(level + 1, source, solution)
                _correct_and_smooth(*equations, _SWEEP_COUNT)
        solution[start] = 0  # the first node collects unrelated isolated nodes


def _select_direct_level(hierarchy: MultigridHierarchy) -> int:
    max_cost = (_MAX_LU_COST_PER_NODE * hierarchy.graph.size) ** (1 / _LU_COST_EXPONENT)
    levels = range(len(hierarchy.level_bounds) - 1)
    # The last level has no edges, so its cost is 0.
    return next(level for level in levels if hierarchy.estimate_lu_cost(level) <= max_cost)


def _compute_coefficients(
    hierarchy: MultigridHierarchy, masses: np.ndarray, penalties: np.ndarray
) -> np.ndarray:
    """Return the (M, 5) float32 coefficients of the first M coarse nodes.

    At a node with a large penalty, a change of y also changes x at the neighbors, in proportion to
    their masses. Gauss-Seidel diverges unless the step of y includes this in the node's mass.
    """
    node_count = len(masses)
    graph = hierarchy.coarse_graph
    degrees = hierarchy.coarse_degrees[:node_count].astype(float)
    x_scales = _invert_positive(degrees**2 + masses * penalties)
    responses = np.zeros(graph.size)
    responses[:node_count] = masses * degrees * x_scales
    neighbor_masses = np.empty(graph.size)
    neighbor_masses[hierarchy.node_of_row] = graph.to_matrix() @ responses
    y_scales = _invert_positive(degrees**2 + (masses + neighbor_masses[:node_count]) * penalties)
    return np.stack([degrees, masses, penalties, x_scales, y_scales], axis=1, dtype=np.float32)


def _invert_positive(values: np.ndarray) -> np.ndarray:
    """Return ``1 / values``, with 0 where that would overflow float32."""
    is_invertible = values > np.finfo(np.float32).tiny
    inverses: np.ndarray = np.divide(1, values, out=np.zeros_like(values), where=is_invertible)
    return inverses


@jit_kernel
def _restrict_fine_residual(residual: np.ndarray, aggregates: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(aggregates)):
        sums[aggregates[i], 0] += residual[0, i]
        sums[aggregates[i], 1] += residual[1, i]


@jit_kernel
def _add_fine_correction(
    state: np.ndarray, correction: np.ndarray, aggregates: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(aggregates)):
        out[0, i] = state[0, i] + correction[aggregates[i], 0]
        out[1, i] = state[1, i] + correction[aggregates[i], 1]


@jit_kernel
def _compute_row_residual(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    coefficients: np.ndarray,
    source: np.ndarray,
    solution: np.ndarray,
    row: int,
    i: int,
) -> tuple[float, float]:
    """Return the residuals of the two equations of node `i`, whose edges are in `row`."""
    x = solution[i, 0]
    y = solution[i, 1]
    f = source[i, 0] + coefficients[i, _MASS] * y
    g = source[i, 1] - coefficients[i, _PENALTY] * x
    for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + np.uint64(1)])):
        f += weights[k] * (solution[indices[k], 0] - x)
        g += weights[k] * (solution[indices[k], 1] - y)
    return f, g


@jit_kernel
def _restrict_coarse_residual(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    node_of_row: np.ndarray,
    start: int,
    stop: int,
    parents: np.ndarray,
    coefficients: np.ndarray,
    source: np.ndarray,
    solution: np.ndarray,
) -> None:
    for row in range(np.uint64(start), np.uint64(stop)):
        i = node_of_row[row]
        f, g = _compute_row_residual(
            indptr, indices, weights, coefficients, source, solution, row, i
        )
        source[parents[i], 0] += f
        source[parents[i], 1] += g


@jit_kernel
def _correct_and_smooth(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    node_of_row: np.ndarray,
    start: int,
    stop: int,
    parents: np.ndarray,
    coefficients: np.ndarray,
    source: np.ndarray,
    solution: np.ndarray,
    sweep_count: int,
) -> None:
    """Add the next level's solution, then run Gauss-Seidel on each node's pair of unknowns."""
    rows = range(np.uint64(start), np.uint64(stop))
    for node in rows:
        solution[node, 0] += solution[parents[node], 0]
        solution[node, 1] += solution[parents[node], 1]
    for _ in range(sweep_count):
        for row in rows:
            i = node_of_row[row]
            f, g = _compute_row_residual(
                indptr, indices, weights, coefficients, source, solution, row, i
            )
            degree = coefficients[i, _DEGREE]
            x_step = degree * f + coefficients[i, _MASS] * g
            y_step = degree * g - coefficients[i, _PENALTY] * f
            solution[i, 0] += x_step * coefficients[i, _X_SCALE]
            solution[i, 1] += y_step * coefficients[i, _Y_SCALE]
