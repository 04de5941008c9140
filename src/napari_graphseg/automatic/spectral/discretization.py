"""K-way partitions from the lowest eigenvectors of a graph Laplacian.

References
----------
.. [1] S. X. Yu and J. Shi, "Multiclass spectral clustering", ICCV, 2003.
"""

import numpy as np
from scipy.linalg import qr

MAX_REGIONS = 64
BASELINE_CELL_COUNTS = {2: 10_000, 3: 32_000}  # the default of both cuts, by dimension count
EIGENSOLVER_TOLERANCE = 1e-2
_MAX_AUTOMATIC_REGIONS = 16  # when n_labels is None
_MAX_ITERATIONS = 30
_EIGENGAP_RATIO = 100.0  # between consecutive eigenvalues, for a gap that ends the selection


def get_eigenvector_count(n_labels: int | None, node_count: int) -> int:
    """Return the number of eigenvectors to compute, excluding the constant one."""
    return min(n_labels or _MAX_AUTOMATIC_REGIONS, node_count) - 1


def select_eigenvector_count(eigenvalues: np.ndarray, max_eigenvalue: float) -> int:
    """Count the ascending `eigenvalues` below `max_eigenvalue`, up to their last large gap."""
    count = int(np.count_nonzero(eigenvalues < max_eigenvalue))
    is_gap = eigenvalues[1:] > _EIGENGAP_RATIO * eigenvalues[:-1]
    gap_indices = np.flatnonzero(is_gap[:count])
    return int(gap_indices[-1]) + 1 if len(gap_indices) else count


def discretize_eigenvectors(eigenvectors: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Rotate the eigenvectors toward indicator vectors, and assign each node to one of them.

    Parameters
    ----------
    eigenvectors : (K - 1, N) ndarray
        The lowest eigenvectors, excluding the constant one.
    degrees : (N,) ndarray

    Returns
    -------
    clusters : (N,) ndarray of int
        Values in 0..K-1. No cluster is empty.
    """
    constant_vector = np.full(len(degrees), degrees.sum(dtype=float) ** -0.5)
    points = np.vstack([constant_vector, eigenvectors]).T
    cluster_count = points.shape[1]
    # Pivoted QR selects high-degree, nearly orthogonal nodes, which define the initial rotation.
    pivots = qr(points.T * np.sqrt(degrees), mode="r", pivoting=True)[1][:cluster_count]
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    cluster_sums = points[pivots]
    clusters = np.zeros(len(points), int)
    for _ in range(_MAX_ITERATIONS):
        left_vectors, _, right_vectors = np.linalg.svd(cluster_sums)
        previous_clusters = clusters
        clusters = (points @ (left_vectors @ right_vectors).T).argmax(axis=1)
        if np.array_equal(previous_clusters, clusters):
            break
        cluster_sums = np.stack(
            [np.bincount(clusters, column, cluster_count) for column in points.T], axis=1
        )
    while (is_empty := np.bincount(clusters, minlength=cluster_count) == 0).any():
        clusters[pivots[is_empty]] = np.flatnonzero(is_empty)
    return clusters
