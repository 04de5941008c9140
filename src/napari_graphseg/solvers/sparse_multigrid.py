"""A multigrid solver in SciPy's sparse matrices, for a graph that is solved only once or twice.

On irregular graphs it is as fast as `LaplacianSystem`, and it needs no compilation. It has no
fixed nodes, and it does not exploit the structure of a grid.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from napari_graphseg.errors import ConvergenceError

_MAX_FACTORIZATION_COST = 60_000  # nodes × (mean entries in a row)²
_JACOBI_STEP = 0.9
_OVERCORRECTION = 1.2  # piecewise constant interpolation underestimates the coarse correction
_MAX_COARSE_SHIFT = 0.5  # of the diagonal; the smoother alone solves a node with more
_MIN_RELATIVE_SHIFT = 1e-12  # of the degree, so that the matrix is not singular in float64
_MAX_ITERATION_COUNT = 500


class ShiftedLaplacian:
    """The matrix ``L + diag(shift)``, for symmetric edge `weights` and a positive `shift`.

    Examples
    --------
    >>> path = sparse.csr_array([[0.0, 1.0], [1.0, 0.0]])
    >>> ShiftedLaplacian(path, np.ones(2)).solve(np.zeros(2), np.array([3, 0]), 1e-6).round(3)
    array([2., 1.])
    """

    def __init__(self, weights: sparse.csr_array, shift: np.ndarray) -> None:
        weights = weights.astype(float)
        diagonal = weights @ np.full(len(shift), 1 + _MIN_RELATIVE_SHIFT) + shift
        self._matrix = _build_row_entries(diagonal, np.arange(len(shift)), len(shift)) - weights
        self._precondition = _build_preconditioner(self._matrix)

    def solve(self, guess: np.ndarray, source: np.ndarray, tolerance: float) -> np.ndarray:
        """Run conjugate gradients until no node's multigrid correction exceeds `tolerance`.

        The norm of the residual would hide the error of a region that has only weak edges.

        Raises
        ------
        ConvergenceError
            If `tolerance` is not reached.
        """
        x = guess.astype(float)
        residual = source - self._matrix @ x
        direction = np.zeros_like(x)
        previous_energy = np.inf
        for _ in range(_MAX_ITERATION_COUNT):
            correction = self._precondition(residual)
            if np.abs(correction).max() <= tolerance:
                return np.asarray(x + correction)
            # Unlike BLAS, einsum gives one result for any thread count.
            energy = np.einsum("i,i", residual, correction)
            direction = correction + energy / previous_energy * direction
            product = self._matrix @ direction
            step = energy / np.einsum("i,i", direction, product)
            x += step * direction
            residual -= step * product
            previous_energy = energy
        raise ConvergenceError(
            f"The solver did not reach tolerance={tolerance:.1g} "
            f"in {_MAX_ITERATION_COUNT} iterations."
        )


def _build_preconditioner(matrix: sparse.csr_array) -> Callable[[np.ndarray], np.ndarray]:
    """Return a symmetric V-cycle, whose coarsest level is factorized."""
    if matrix.nnz**2 <= _MAX_FACTORIZATION_COST * matrix.shape[0]:
        options = {"SymmetricMode": True}
        return splu(matrix.T, "MMD_AT_PLUS_A", 0, relax=1, panel_size=1, options=options).solve
    diagonal = matrix.diagonal()
    interpolation = _build_interpolation(matrix, diagonal)
    restriction = interpolation.T.tocsr()
    restricted_matrix = restriction @ matrix
    solve_coarse = _build_preconditioner(restricted_matrix @ interpolation)
    interpolated_matrix = restricted_matrix.T
    steps = _JACOBI_STEP / diagonal

    def run_cycle(source: np.ndarray) -> np.ndarray:
        x = steps * source
        residual = source - matrix @ x
        correction = _OVERCORRECTION * solve_coarse(restriction @ residual)
        residual -= interpolated_matrix @ correction
        return np.asarray(x + interpolation @ correction + steps * residual)

    return run_cycle


def _build_interpolation(matrix: sparse.csr_array, diagonal: np.ndarray) -> sparse.csr_array:
    """Put each node in the aggregate of its strongest neighbor, unless its shift dominates."""
    nodes = np.arange(len(diagonal))
    row_starts = matrix.indptr[:-1]
    is_coarse = np.add.reduceat(matrix.data, row_starts) < _MAX_COARSE_SHIFT * diagonal
    is_coarse[0] = True  # so that the coarse level is not empty
    row_minima = np.minimum.reduceat(matrix.data, row_starts)
    entries = np.flatnonzero(matrix.data == row_minima.repeat(np.diff(matrix.indptr)))
    neighbors = matrix.indices[entries[np.searchsorted(entries, row_starts)]]
    partners = np.where(is_coarse & is_coarse[neighbors], neighbors, nodes)
    links = _build_row_entries(np.ones(len(nodes)), partners, len(nodes))
    count, components = connected_components(links, directed=False)
    is_aggregate = np.bincount(components, is_coarse, count) > 0
    aggregates = (is_aggregate.cumsum() - 1)[components]
    return _build_row_entries(is_coarse.astype(float), aggregates, int(is_aggregate.sum()))


def _build_row_entries(
    values: np.ndarray, columns: np.ndarray, column_count: int
) -> sparse.csr_array:
    """Build the matrix that has one entry in each row."""
    arrays = values, columns.astype(np.int32), np.arange(len(values) + 1, dtype=np.int32)
    return sparse.csr_array(arrays, (len(values), column_count))
