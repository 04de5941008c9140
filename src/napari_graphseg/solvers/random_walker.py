"""The random walker on any graph, with optional label priors.

References
----------
L. Grady, "Random walks for image segmentation", IEEE TPAMI 28(11), 2006.

L. Grady, "Multilabel random walker image segmentation using prior models", CVPR, 2005.
"""

from collections.abc import Callable, Iterator

import numpy as np

from napari_graphseg.core.progress import ProgressCallback, ignore_progress
from napari_graphseg.solvers.argmax import ArgmaxAccumulator, accumulate_argmax, iter_label_scores
from napari_graphseg.solvers.hierarchy import MultigridHierarchy
from napari_graphseg.solvers.label_grouping import group_labels
from napari_graphseg.solvers.laplacian import EMPTY_VECTOR
from napari_graphseg.solvers.multigrid import TOLERANCE, LaplacianSystem

_MIN_GROUPED_LABEL_COUNT = 16  # with fewer labels, grouping costs more time than it saves


def iter_probabilities(
    hierarchy: MultigridHierarchy,
    seed_indices: np.ndarray,
    seed_labels: np.ndarray,
    *,
    prior_weights: np.ndarray = EMPTY_VECTOR,
    get_prior: Callable[[int], np.ndarray] | None = None,
    label_count: int | None = None,
    tolerance: float = TOLERANCE,
    progress: ProgressCallback = ignore_progress,
) -> Iterator[np.ndarray]:
    """Yield the probability that a random walk from each node reaches each label first.

    Parameters
    ----------
    hierarchy : MultigridHierarchy
        The graph and its coarse levels.
    seed_indices, seed_labels : (S,) ndarray of int
        The seeded nodes, and their labels in 1..K.
    prior_weights : (N,) ndarray of float32, optional
        The weight of an additional edge from each node to its prior.
    get_prior : callable, optional
        Returns the (N,) float32 prior of a label. The priors of all labels sum to 1.
    label_count : int, optional
        K. It is required only if the last labels have a prior but no seeds.
    tolerance : float, optional
        See `LaplacianSystem.solve`.
    progress : callable, optional
        Receives the completed fraction.

    Yields
    ------
    (N,) ndarray of float32
        The probabilities of the labels 1..K, in order.

    Raises
    ------
    ConvergenceError
        If `tolerance` is not reached.
    """

    def compute_source(label: int) -> np.ndarray:
        return EMPTY_VECTOR if get_prior is None else prior_weights * get_prior(label)

    system = LaplacianSystem(hierarchy, seed_indices, prior_weights)
    label_count = label_count or int(seed_labels.max())
    return _iter_solutions(
        system, seed_indices, seed_labels, label_count, compute_source, tolerance, progress
    )


def solve_random_walker(
    hierarchy: MultigridHierarchy,
    seed_indices: np.ndarray,
    seed_labels: np.ndarray,
    *,
    tolerance: float = TOLERANCE,
    progress: ProgressCallback = ignore_progress,
) -> ArgmaxAccumulator:
    """Find the most probable label of each node.

    The parameters are those of `iter_probabilities`. With many labels this function is much
    faster, because distant labels share a solve.

    Examples
    --------
    >>> from napari_graphseg.solvers.graph_types import GridGraph
    >>> path = MultigridHierarchy(GridGraph((1, 4), ((0, 1),), np.float32([[9, 9, 1, 0]])))
    >>> solve_random_walker(path, np.array([0, 3]), np.array([1, 2])).labels.tolist()
    [1, 1, 1, 2]
    """
    system = LaplacianSystem(hierarchy, seed_indices)
    groups = None
    if seed_labels.max() >= _MIN_GROUPED_LABEL_COUNT:
        groups = group_labels(system, seed_indices, seed_labels)
    seed_groups = seed_labels if groups is None else groups.group_of_label[seed_labels]
    group_count = int(seed_groups.max())
    probabilities = _iter_solutions(
        system, seed_indices, seed_groups, group_count, lambda _: EMPTY_VECTOR, tolerance, progress
    )
    argmax = accumulate_argmax(probabilities)
    if groups is not None:
        argmax.labels = groups.resolve_labels(argmax.labels)
        argmax.labels[seed_indices] = seed_labels
    return argmax


def _iter_solutions(
    system: LaplacianSystem,
    seed_indices: np.ndarray,
    seed_labels: np.ndarray,
    label_count: int,
    compute_source: Callable[[int], np.ndarray],
    tolerance: float,
    progress: ProgressCallback,
) -> Iterator[np.ndarray]:
    node_count = system.hierarchy.graph.size

    def solve_label(label: int, label_progress: ProgressCallback) -> np.ndarray:
        x = np.full(node_count, 1 / label_count, np.float32)
        x[seed_indices] = seed_labels == label
        return system.solve(x, compute_source(label), tolerance, label_progress)

    return iter_label_scores(solve_label, label_count, node_count, progress)
