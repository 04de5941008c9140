"""Laplacian Coordinates: minimize ``|L x|² + stiffness sum((x - b)²)``, summed over the seeds.

References
----------
W. Casaca, L. G. Nonato and G. Taubin, "Laplacian Coordinates for seeded image segmentation",
CVPR, 2014.
"""

from collections.abc import Iterator, Mapping
from functools import cache

import numpy as np

from napari_graphseg.core.progress import ProgressCallback, ignore_progress
from napari_graphseg.solvers.argmax import iter_label_scores
from napari_graphseg.solvers.coupled_levels import CoupledFactorization
from napari_graphseg.solvers.coupled_multigrid import CoupledSystem
from napari_graphseg.solvers.dual_system import DualSystem
from napari_graphseg.solvers.graph_types import Graph
from napari_graphseg.solvers.hierarchy import MultigridHierarchy

TOLERANCE = 7e-4
"""The default bound on the last correction, relative to the standard deviation of the scores."""


def iter_coordinates(
    system: CoupledSystem,
    seed_labels: np.ndarray,
    *,
    states: Mapping[int, np.ndarray] | None = None,
    tolerance: float = TOLERANCE,
    progress: ProgressCallback = ignore_progress,
) -> Iterator[np.ndarray]:
    """Yield the Laplacian Coordinates of the labels 1..K.

    The coupled multigrid iteration can stall where many weights differ by orders of magnitude
    between neighbors. Such a label is solved by the much slower `DualSystem`.

    Parameters
    ----------
    system : CoupledSystem
        The graph, the seeded nodes and their stiffness.
    seed_labels : (S,) ndarray of int
        The labels of the seeded nodes, in 1..K.
    states : mapping of int to (2, N) ndarray of float32, optional
        The initial guesses of some labels, as in `CoupledSystem.solve`. They are updated in place,
        so that a later call with similar seeds converges sooner.
    tolerance : float, optional
        See `CoupledSystem.solve`.
    progress : callable, optional
        Receives the completed fraction.

    Yields
    ------
    (N,) ndarray of float32
        The scores of one label. They sum to 1 over the labels, but may lie outside 0..1.

    Raises
    ------
    ConvergenceError
        If `tolerance` is not reached.
    """
    node_count = system.graph.size

    @cache
    def build_dual_system() -> DualSystem:
        return DualSystem(MultigridHierarchy(system.graph), system.seed_indices, system.stiffness)

    def compute_score(label: int, label_progress: ProgressCallback) -> np.ndarray:
        seed_values = (seed_labels == label).astype(np.float32)
        state = (states or {}).get(label)
        if state is None:
            state = np.zeros((2, node_count), np.float32)
        if system.solve(seed_values, state, tolerance, label_progress):
            return np.array(state[0])
        state[:] = 0
        return build_dual_system().solve(seed_values, tolerance, label_progress)

    return iter_label_scores(compute_score, int(seed_labels.max()), node_count, progress)


def iter_coordinates_direct(
    graph: Graph, seed_indices: np.ndarray, seed_labels: np.ndarray, stiffness: float
) -> Iterator[np.ndarray]:
    """Yield the scores of `iter_coordinates` from one LU factorization, for a small graph."""
    penalties = np.zeros(graph.size)
    penalties[seed_indices] = stiffness
    factorization = CoupledFactorization(graph.to_matrix(), np.ones(graph.size), penalties)
    for label in range(1, seed_labels.max() + 1):
        source = np.zeros(graph.size)
        source[seed_indices] = stiffness * (seed_labels == label)
        yield factorization.solve_scores(source).astype(np.float32)
