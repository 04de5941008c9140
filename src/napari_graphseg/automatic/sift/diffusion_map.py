"""The diffusion map of a graph (Eqs. 8 to 16), and the choice of its dimension.

The transition matrix P = D⁻¹W is not symmetric, so the deflation of Eq. 15 gives incorrect
eigenvectors. The solvers therefore use the normalized affinity N = D^-1/2 W D^-1/2, which is
symmetric and has the eigenvalues of P. Each takes N, its trivial eigenvector (of eigenvalue 1) and
a count, and returns that many further eigenpairs in descending order.
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, eigsh, splu

Eigenpairs = tuple[np.ndarray, np.ndarray]
Eigensolver = Callable[[sparse.csr_array, np.ndarray, int], Eigenpairs]

_SHIFT = 1e-6  # makes I - N invertible
_EPSILON = 1e-9  # smaller affinities, norms and spectral gaps count as 0
_POWER_TOLERANCE = 1e-6
_POWER_MAX_ITERATIONS = 1000
_ARPACK_TOLERANCE = 1e-8
_RETAINED_EIGENVALUE_FRACTION = 0.8  # of the rule "80%"


def solve_by_power_iteration(
    affinity: sparse.csr_array, trivial_vector: np.ndarray, count: int
) -> Eigenpairs:
    """Run Algorithm 1, deflating each eigenvector before the next.

    The iteration matrix is I + N, because N would also give its most negative eigenvalues.
    The eigenvectors of eigenvalues that are too close for the iteration limit remain mixed.
    """
    initial_vectors = np.random.default_rng(0).standard_normal((count, len(trivial_vector)))
    vectors = np.vstack([trivial_vector, initial_vectors])
    for index in range(1, count + 1):
        basis = vectors[:index]
        vector = vectors[index]
        for _ in range(_POWER_MAX_ITERATIONS):
            previous = vector
            vector = previous + affinity @ previous
            vector -= (basis @ vector) @ basis
            norm = np.linalg.norm(vector)
            if not norm > _EPSILON:  # the eigenvalue is -1
                vector = previous - (basis @ previous) @ basis
                norm = np.linalg.norm(vector)
            vector /= norm
            if np.linalg.norm(vector - previous) < _POWER_TOLERANCE:
                break
        vectors[index] = vector
    return _sort_eigenvectors(affinity, vectors[1:].T)


def solve_by_lanczos(
    affinity: sparse.csr_array, trivial_vector: np.ndarray, count: int
) -> Eigenpairs:
    """Run ARPACK on the inverse of I - N, which separates the eigenvalues near 1."""
    node_count = len(trivial_vector)
    if node_count <= 4 * count + 20:  # too small for a Krylov subspace
        return solve_by_svd(affinity, trivial_vector, count)
    shifted = sparse.csc_array((1 + _SHIFT) * sparse.eye_array(node_count) - affinity)
    factorization = splu(shifted, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})

    def deflate_vector(vector: np.ndarray) -> np.ndarray:
        return vector - trivial_vector * (trivial_vector @ vector)

    def apply_inverse(vector: np.ndarray) -> np.ndarray:
        return deflate_vector(factorization.solve(deflate_vector(vector)))

    initial_vector = np.random.default_rng(0).standard_normal(node_count)
    inverse = LinearOperator(affinity.shape, apply_inverse, dtype=float)
    _, vectors = eigsh(inverse, count, which="LA", v0=initial_vector, tol=_ARPACK_TOLERANCE)
    return _sort_eigenvectors(affinity, vectors)


def solve_by_svd(affinity: sparse.csr_array, trivial_vector: np.ndarray, count: int) -> Eigenpairs:
    """Decompose the dense, deflated 2I + N, whose singular values are its eigenvalues."""
    shifted = affinity.toarray() + 2 * np.eye(len(trivial_vector))
    deflated = shifted - 3 * np.outer(trivial_vector, trivial_vector)
    return _sort_eigenvectors(affinity, linalg.svd(deflated)[0][:, :count])


EIGENSOLVERS: dict[str, Eigensolver] = {
    "power": solve_by_power_iteration,
    "arpack": solve_by_lanczos,
    "svd": solve_by_svd,
}


def normalize_affinity(weights: sparse.csr_array) -> tuple[sparse.csr_array, np.ndarray]:
    """Return N, and its unit eigenvector of eigenvalue 1."""
    root_degrees = np.sqrt(weights.sum(axis=1))
    affinity = sparse.csr_array(
        weights.multiply(1 / root_degrees).multiply(1 / root_degrees[:, None])
    )
    affinity.data[affinity.data < _EPSILON] = 0
    affinity.eliminate_zeros()
    return affinity, root_degrees / np.linalg.norm(root_degrees)


def compute_diffusion_map(
    weights: sparse.csr_array, count: int, solver: str = "arpack", diffusion_time: int = 1
) -> Eigenpairs:
    """Embed the nodes of a graph so that Euclidean distances are diffusion distances.

    Parameters
    ----------
    weights : (N, N) csr_array
        Symmetric edge weights.
    count : int
        The number of dimensions. At most N - 1 are returned.
    solver : str
        A key of `EIGENSOLVERS`.
    diffusion_time : int
        The number of random walk steps. 0 selects the number that reduces the last eigenvalue
        to about exp(-2).

    Returns
    -------
    eigenvalues : (count,) ndarray
        The nontrivial eigenvalues of P to the power `diffusion_time`, in descending order.
    coordinates : (N, count) ndarray

    References
    ----------
    .. [1] R. R. Coifman and S. Lafon, "Diffusion maps", Applied and Computational Harmonic
       Analysis 21(1), 2006.
    """
    affinity, trivial_vector = normalize_affinity(weights)
    count = min(count, len(trivial_vector) - 1)
    eigenvalues, vectors = EIGENSOLVERS[solver](affinity, trivial_vector, count)
    if diffusion_time == 0:
        diffusion_time = 2 * int(1 / max(1 - eigenvalues[-1], _EPSILON)) + 1
    eigenvalues **= diffusion_time
    return eigenvalues, vectors / trivial_vector[:, None] * eigenvalues


def select_dimension(eigenvalues: np.ndarray, rule: str) -> int:
    """Return the number of leading eigenvalues to retain.

    The rule ``eigengap`` stops at the largest gap, ``scree`` before the largest second
    difference, and ``80%`` at that fraction of the sum of the positive eigenvalues.
    """
    if rule == "80%":
        sums = np.cumsum(np.maximum(eigenvalues, 0))
        return int(np.searchsorted(sums, _RETAINED_EIGENVALUE_FRACTION * sums[-1])) + 1
    scores = -np.diff(eigenvalues) if rule == "eigengap" else np.diff(eigenvalues, 2)
    return int(scores.argmax()) + 1 if scores.size else len(eigenvalues)


def _sort_eigenvectors(affinity: sparse.csr_array, vectors: np.ndarray) -> Eigenpairs:
    """Sort unit vectors by Rayleigh quotient (Eq. 14), and make each largest entry positive."""
    eigenvalues = np.einsum("ij,ij->j", vectors, affinity @ vectors)
    largest_entries = vectors[np.abs(vectors).argmax(axis=0), np.arange(len(eigenvalues))]
    order = np.argsort(-eigenvalues, kind="stable")
    return eigenvalues[order], (vectors * np.sign(largest_entries))[:, order]
