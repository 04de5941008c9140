"""LOBPCG for the smallest eigenpairs of ``A x = λ B x``, where A maps constants to zero.

Vectors are float32, and sums over them are float64. A and B are applied in each iteration, not
updated by recurrence: its rounding error would exceed the eigenvalues of a normalized cut.

References
----------
A. V. Knyazev, "Toward the optimal preconditioned eigensolver: locally optimal block
preconditioned conjugate gradient method", SIAM Journal on Scientific Computing 23(2), 2001.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from napari_graphseg.core.jit import jit_kernel, jit_reduction_kernel
from napari_graphseg.core.parallel import parallel_map, parallel_map_ranges
from napari_graphseg.core.progress import ProgressCallback, ignore_progress
from napari_graphseg.errors import ConvergenceError, InvalidInputError

Operator = Callable[[np.ndarray], np.ndarray]
"""A linear map from an (N,) float32 vector to a new one."""

TOLERANCE = 1e-3
"""The default bound on the estimated error of each eigenvector."""

_MAX_ITERATION_COUNT = 500
_VECTORS_PER_GUARD = 5  # the block has one guard vector, and one more for this many eigenvectors
_MIN_GRAM_EIGENVALUE = 1e-5  # directions of the basis below this are rounding noise
_SHIFT_FACTOR = 0.1  # the preconditioner's shift, relative to the block's largest eigenvalue
_MIN_SHIFT = 1e-10
# The preconditioner is rebuilt when the shift changes by a factor outside this range.
_MIN_SHIFT_RATIO = 0.3
_MAX_SHIFT_RATIO = 3
_CHUNK_SIZE = 1024  # nodes that stay in the CPU cache across the loops of a kernel
_ELEMENTS_PER_TASK = 1 << 19


@dataclass(frozen=True)
class GeneralizedEigenproblem:
    """The operators of ``A x = λ B x``.

    Attributes
    ----------
    size : int
        The length N of the vectors.
    rank : int
        The rank of B, which is the number of non-isolated nodes.
    apply_stiffness, apply_mass : callable
        Multiply a vector by A and by B.
    build_preconditioner : callable
        Takes a shift s, and returns an approximate inverse of ``A + s B``.
    """

    size: int
    rank: int
    apply_stiffness: Operator
    apply_mass: Operator
    build_preconditioner: Callable[[float], Operator]


def solve_lobpcg(
    problem: GeneralizedEigenproblem,
    count: int,
    tolerance: float = TOLERANCE,
    progress: ProgressCallback = ignore_progress,
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the smallest eigenpairs, excluding the constant eigenvector.

    Parameters
    ----------
    problem : GeneralizedEigenproblem
        The operators.
    count : int
        The number of eigenpairs.
    tolerance : float, optional
        The bound on each preconditioned residual, which estimates the error of a vector.
    progress : callable, optional
        Receives the completed fraction.

    Returns
    -------
    eigenvalues : (count,) ndarray of float64
        Ascending.
    eigenvectors : (count, N) ndarray of float32
        B-orthonormal, and B-orthogonal to constants.

    Raises
    ------
    InvalidInputError
        If `count` is not in ``1..problem.rank - 1``.
    ConvergenceError
        If `tolerance` is not reached.
    """
    if not 0 < count < problem.rank:
        raise InvalidInputError(
            f"count={count} is invalid for a graph with {problem.rank} non-isolated nodes: "
            f"expected 1 <= count < {problem.rank}."
        )
    # Guard vectors keep a nearby next eigenvalue from slowing the last requested one.
    block_size = min(count + 1 + count // _VECTORS_PER_GUARD, problem.rank - 1)
    subspace = _SearchSubspace(problem, block_size)
    active = np.arange(block_size)
    initial_log_error = None
    for _ in range(_MAX_ITERATION_COUNT):
        errors = subspace.run_iteration(active)
        unconverged = active[errors > tolerance]
        if (unconverged < count).any():
            active = unconverged
        elif len(active) == block_size:
            return subspace.eigenvalues[:count].clip(0), subspace.basis[:count].copy()
        else:  # Rayleigh-Ritz has also rotated the inactive vectors, so check them again
            active = np.arange(block_size)
        log_error = np.log(max(errors.max() / tolerance, 1.001))
        if initial_log_error is None:
            initial_log_error = log_error
        progress(max(1 - log_error / initial_log_error, 0.0))
    raise ConvergenceError(
        f"The eigenvectors did not converge in {_MAX_ITERATION_COUNT} iterations. "
        "Request fewer regions, or reduce the range of the edge weights."
    )


class _SearchSubspace:
    """The state of LOBPCG.

    `basis` has three blocks of rows: the current vectors, their previous updates, and their
    preconditioned residuals.
    """

    def __init__(self, problem: GeneralizedEigenproblem, block_size: int) -> None:
        self._problem = problem
        self._block_size = block_size
        self.basis = np.zeros((3 * block_size, problem.size), np.float32)
        self.eigenvalues = np.zeros(block_size)
        self._mean_weights = problem.apply_mass(np.ones(problem.size, np.float32))
        self._mean_weights /= self._mean_weights.sum(dtype=float)
        self._shift = 0.0
        self._preconditioner = problem.build_preconditioner(_MIN_SHIFT)
        self._previously_active: np.ndarray = np.arange(0)
        rng = np.random.default_rng(0)
        for vector in self.basis[:block_size]:
            vector[:] = self._subtract_mean(rng.random(problem.size, np.float32))
        self._apply_rayleigh_ritz(np.arange(block_size))

    def run_iteration(self, active: np.ndarray) -> np.ndarray:
        """Improve the vectors with the indices `active`, and return their previous errors."""
        shift = max(_SHIFT_FACTOR * self.eigenvalues[-1], _MIN_SHIFT)
        if not _MIN_SHIFT_RATIO * self._shift < shift < _MAX_SHIFT_RATIO * self._shift:
            self._shift = shift
            self._preconditioner = self._problem.build_preconditioner(shift)
        parallel_map(self._store_residual, active)
        vector_rows = np.arange(self._block_size)
        update_rows = self._block_size + np.intersect1d(active, self._previously_active)
        residual_rows = 2 * self._block_size + active
        norms = self._apply_rayleigh_ritz(np.concatenate([vector_rows, update_rows, residual_rows]))
        self._previously_active = active
        return norms[-len(active) :]

    def _store_residual(self, index: int) -> None:
        residual = self._problem.apply_mass(self.basis[index])
        residual *= np.float32(-self.eigenvalues[index])
        residual += self._problem.apply_stiffness(self.basis[index])
        row = 2 * self._block_size + index
        self.basis[row] = self._subtract_mean(self._preconditioner(residual))

    def _subtract_mean(self, vector: np.ndarray) -> np.ndarray:
        """Make `vector` B-orthogonal to constants, in place."""
        vector -= np.float32((vector * self._mean_weights).sum())
        return vector

    def _compute_gram_matrices(self, rows: np.ndarray) -> np.ndarray:
        """Return the projections of A and B onto ``basis[rows]``, stacked."""
        grams = np.zeros((2, len(rows), len(rows)))

        def fill_column(column: int) -> None:
            vector = self.basis[rows[column]]
            stiffness_product = self._problem.apply_stiffness(vector)
            mass_product = self._problem.apply_mass(vector)
            sums = np.zeros((2, column + 1))
            _add_dot_products(self.basis, rows, stiffness_product, mass_product, sums)
            grams[:, column, : column + 1] = grams[:, : column + 1, column] = sums

        parallel_map(fill_column, range(len(rows)))
        return grams

    def _apply_rayleigh_ritz(self, rows: np.ndarray) -> np.ndarray:
        """Replace the vectors by the Ritz vectors of ``basis[rows]``. Return the rows' B-norms."""
        block_size = self._block_size
        grams = self._compute_gram_matrices(rows)
        norms: np.ndarray = np.sqrt(grams[1].diagonal().clip(1e-60))
        stiffness, mass = grams / np.outer(norms, norms)
        mass_eigenvalues, mass_eigenvectors = np.linalg.eigh(mass)
        threshold = min(_MIN_GRAM_EIGENVALUE, mass_eigenvalues[-block_size] / 2)
        is_independent = mass_eigenvalues > threshold
        whitening = mass_eigenvectors[:, is_independent] / np.sqrt(mass_eigenvalues[is_independent])
        ritz_values, rotation = np.linalg.eigh(whitening.T @ stiffness @ whitening)
        self.eigenvalues = ritz_values[:block_size]
        coefficients = np.ascontiguousarray(
            (whitening @ rotation[:, :block_size]).T / norms, np.float32
        )

        def combine_range(start: int, stop: int) -> None:
            buffer = np.empty((2 * block_size, _CHUNK_SIZE), np.float32)
            _combine_rows(self.basis, rows, coefficients, buffer, start, stop)

        parallel_map_ranges(combine_range, self._problem.size, _ELEMENTS_PER_TASK // block_size)
        return norms


@jit_reduction_kernel
def _add_dot_products(
    basis: np.ndarray, rows: np.ndarray, a: np.ndarray, b: np.ndarray, sums: np.ndarray
) -> None:
    """Add the dot products of ``basis[rows[j]]`` with `a` and `b` to ``sums[:, j]``."""
    for chunk_start in range(0, len(a), _CHUNK_SIZE):
        chunk_stop = min(chunk_start + _CHUNK_SIZE, len(a))
        for j in range(sums.shape[1]):
            vector = basis[rows[j]]
            dot_a = dot_b = np.float32(0)
            for i in range(np.uint64(chunk_start), np.uint64(chunk_stop)):
                dot_a += vector[i] * a[i]
                dot_b += vector[i] * b[i]
            sums[0, j] += dot_a
            sums[1, j] += dot_b


@jit_kernel
def _combine_rows(
    basis: np.ndarray,
    rows: np.ndarray,
    coefficients: np.ndarray,
    buffer: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Overwrite the first block of `basis` with ``coefficients @ basis[rows]``.

    The second block receives the updates: the same sums without the terms of the first block.
    """
    block_size = len(coefficients)
    for chunk_start in range(start, stop, _CHUNK_SIZE):
        first = np.uint64(chunk_start)
        length = np.uint64(min(_CHUNK_SIZE, stop - chunk_start))
        for k in range(block_size):
            total = buffer[k]
            update = buffer[block_size + k]
            for i in range(length):
                total[i] = 0
            for j in range(len(rows) - 1, -1, -1):
                if j == block_size - 1:
                    for i in range(length):
                        update[i] = total[i]
                coefficient = coefficients[k, j]
                vector = basis[rows[j]]
                for i in range(length):
                    total[i] += coefficient * vector[first + i]
        for k in range(2 * block_size):
            for i in range(length):
                basis[k, first + i] = buffer[k, i]
