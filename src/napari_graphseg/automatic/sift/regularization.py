"""Denoising of a function on a graph with the p-Laplacian (Eqs. 17 to 19)."""

import numpy as np
from scipy import sparse

_GRADIENT_FLOOR = 1e-3  # relative to the standard deviation; avoids a singularity for p < 2
_MAX_LOG_DIFFUSIVITY = 500  # prevents overflow for large p


def regularize_embedding(
    weights: sparse.csr_array,
    observed: np.ndarray,
    p: float,
    fidelity: float,
    tolerance: float = 1e-4,
    max_iterations: int = 200,
) -> np.ndarray:
    """Minimize ``sum |grad f|^p / p + fidelity |f - observed|² / 2``.

    This is the Gauss-Jacobi iteration of Eq. 18, with λ where the paper prints pλ. For p < 1 the
    energy is not convex, and the result is a local minimum.

    Parameters
    ----------
    weights : (N, N) csr_array
        Symmetric edge weights.
    observed : (N, M) ndarray
    p, fidelity : float
        The parameters of the energy.
    tolerance : float
        The largest update at convergence, relative to the standard deviation of `observed`.
    max_iterations : int

    Returns
    -------
    f : (N, M) ndarray
    """
    deviation = np.sqrt(observed.var(axis=0).sum())
    if deviation == 0:
        return observed.copy()
    node_count = len(observed)
    sources = np.arange(node_count).repeat(np.diff(weights.indptr))
    targets = weights.indices
    coupling = 2 * weights  # gamma in Eq. 18
    damping = 1 / max(p - 1, 1)  # for p > 2 an undamped step overshoots
    estimate = observed
    for _ in range(max_iterations):
        if p != 2:
            differences = estimate[sources] - estimate[targets]
            edge_energies = weights.data * np.einsum("ij,ij->i", differences, differences)
            squared_gradients = np.bincount(sources, edge_energies, node_count)
            log_gradients = np.log(squared_gradients + (_GRADIENT_FLOOR * deviation) ** 2)
            diffusivity = np.exp(np.minimum((p / 2 - 1) * log_gradients, _MAX_LOG_DIFFUSIVITY))
            coupling.data = weights.data * (diffusivity[sources] + diffusivity[targets])
        diagonal = fidelity + coupling.sum(axis=1)
        update = (fidelity * observed + coupling @ estimate) / diagonal[:, None] - estimate
        estimate = estimate + damping * update
        if np.abs(update).max() < tolerance * deviation:
            break
    return estimate
