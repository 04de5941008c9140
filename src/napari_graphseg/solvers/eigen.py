"""The smallest eigenpairs of ``(D - W) x = λ D x``, with a multigrid preconditioner."""

from functools import partial

import numpy as np

from napari_graphseg.core.progress import ProgressCallback, ignore_progress
from napari_graphseg.solvers.graph_types import Graph
from napari_graphseg.solvers.hierarchy import MultigridHierarchy
from napari_graphseg.solvers.laplacian import apply_jacobi_step
from napari_graphseg.solvers.lobpcg import (
    TOLERANCE,
    GeneralizedEigenproblem,
    Operator,
    solve_lobpcg,
)
from napari_graphseg.solvers.multigrid import NO_FIXED_NODES, LaplacianSystem


def eigenpairs(
    graph: Graph,
    count: int,
    tolerance: float = TOLERANCE,
    progress: ProgressCallback = ignore_progress,
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the smallest eigenpairs of a graph, excluding the constant eigenvector.

    Parameters
    ----------
    graph : GridGraph or CSRGraph
        Supplies the weights W and the degrees D.
    count : int
        The number of eigenpairs.
    tolerance : float, optional
        The maximum estimated error of each eigenvector.
    progress : callable, optional
        Receives the completed fraction.

    Returns
    -------
    eigenvalues : (count,) ndarray of float64
        Ascending. Each connected component after the first adds an eigenvalue of 0.
    eigenvectors : (count, N) ndarray of float32
        Normalized to ``x D x = 1``. The first is the Fiedler vector. The entries of isolated
        nodes are undefined.

    Raises
    ------
    InvalidInputError
        If `count` is not less than the number of non-isolated nodes.
    ConvergenceError
        If `tolerance` is not reached.

    Examples
    --------
    >>> from napari_graphseg.solvers.graph_types import CSRGraph
    >>> path = CSRGraph.from_matrix(np.eye(4, k=1) + np.eye(4, k=-1))
    >>> eigenpairs(path, 1)[0].round(3).tolist()
    [0.5]
    """
    hierarchy = MultigridHierarchy(graph)
    degrees = hierarchy.degrees
    problem = GeneralizedEigenproblem(
        graph.size,
        int(np.count_nonzero(degrees)),
        partial(apply_laplacian, graph),
        lambda x: degrees * x,
        lambda shift: build_preconditioner(hierarchy, np.float32(shift) * degrees),
    )
    return solve_lobpcg(problem, count, tolerance, progress)


def apply_laplacian(graph: Graph, x: np.ndarray) -> np.ndarray:
    """Return ``(D - W) x``."""
    return apply_jacobi_step(graph, x, np.empty_like(x), step=-1)


def build_preconditioner(hierarchy: MultigridHierarchy, shift: np.ndarray) -> Operator:
    """Return an operator that approximates ``(L + diag(shift))⁻¹`` by one multigrid cycle."""
    system = LaplacianSystem(hierarchy, NO_FIXED_NODES, shift)
    initial_guess = np.zeros_like(shift)

    def apply_preconditioner(source: np.ndarray) -> np.ndarray:
        out = np.empty_like(source)
        system.run_cycle(source, initial_guess, out, np.empty_like(source))
        return out

    return apply_preconditioner
