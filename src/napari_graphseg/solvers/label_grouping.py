"""Group distant labels, so that each group needs only one random-walker solve.

A label's probability usually decays within a few neighboring objects. A group of distant labels
can therefore be solved as one label, and a direct solve on a coarse level identifies the member
that applies at each node. The same solve selects the groups: where probabilities decay slowly,
each label remains alone. The run time is then nearly independent of the number of labels.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from napari_graphseg.solvers.multigrid import LaplacianSystem

_MIN_NODES_PER_LABEL = 12  # selects the coarsest usable level
_MAX_LU_COST = 4e6  # in the unit of `MultigridHierarchy.estimate_lu_cost`
_MIN_PROBABILITY = 1e-5  # smaller coarse probabilities are dropped
# A label is a candidate at the nodes where its probability is this fraction of the maximum.
_CANDIDATE_FRACTION = 0.1
# The mean relative probability that a group's other members may add where a label is a candidate.
_MAX_INTERFERENCE = 1e-3
_MAX_GROUPS_PER_LABEL = 0.7  # with more groups, grouping saves too little time
_BATCH_SIZE = 32  # right-hand sides for each LU solve


@dataclass(frozen=True, eq=False)
class LabelGroups:
    """A partition of the labels 1..K into the groups 1..G.

    Attributes
    ----------
    group_of_label : (K + 1,) ndarray of int32
        The group of each label.
    representatives : (G + 1, M) ndarray of int32
        The label that represents each group at each of the M coarse nodes.
    coarse_node_of_node : (N,) ndarray of int32
        The coarse node of each fine node.
    """

    group_of_label: np.ndarray
    representatives: np.ndarray
    coarse_node_of_node: np.ndarray

    def resolve_labels(self, group_of_node: np.ndarray) -> np.ndarray:
        """Convert the (N,) most probable groups to labels."""
        return self.representatives[group_of_node, self.coarse_node_of_node]


@dataclass(frozen=True, eq=False)
class CoarseProblem:
    """A factorized approximation, on M coarse nodes, of the equations for the labels' scores.

    Attributes
    ----------
    weights : (M, M) sparse array
        The coarse edge weights.
    coarse_node_of_node : (N,) ndarray of int32
        The coarse node of each fine node.
    sources : (M, K) sparse array
        The right-hand side of each label.
    solve : callable
        Returns the scores for dense columns of `sources`.
    """

    weights: sparse.csr_array
    coarse_node_of_node: np.ndarray
    sources: sparse.csc_array
    solve: Callable[[np.ndarray], np.ndarray]


def group_labels(
    system: LaplacianSystem, seed_indices: np.ndarray, seed_labels: np.ndarray
) -> LabelGroups | None:
    """Partition the labels into groups whose random-walker probabilities do not interfere.

    Parameters
    ----------
    system : LaplacianSystem
        Its fixed nodes are the seeds.
    seed_indices, seed_labels : (S,) ndarray of int
        The seeded nodes, and their labels in 1..K.

    Returns
    -------
    LabelGroups or None
        None if grouping would not save time.
    """
    hierarchy = system.hierarchy
    label_count = int(seed_labels.max())
    level_sizes = np.diff(hierarchy.level_bounds)
    level = int((level_sizes >= _MIN_NODES_PER_LABEL * label_count).sum()) - 1
    if level < 0 or hierarchy.estimate_lu_cost(level) > _MAX_LU_COST:
        return None
    coarse_node_of_node, penalties = system.restrict_fixed_nodes(seed_indices, level)
    weights = hierarchy.build_level_matrix(level)
    shape = (int(level_sizes[level]), label_count)
    seed_entries = (coarse_node_of_node[seed_indices], seed_labels - 1)
    sources = sparse.csc_array((penalties, seed_entries), shape=shape)
    # The perturbation keeps components without seeds nonsingular.
    diagonal = (weights.sum(axis=1) + sources.sum(axis=1)) * (1 + 1e-13) + 1e-30
    matrix = sparse.csc_array(sparse.diags_array(diagonal) - weights)
    factorization = splu(matrix, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    problem = CoarseProblem(weights, coarse_node_of_node, sources, factorization.solve)
    return group_coarse_labels(problem, seed_indices, seed_labels, _MAX_INTERFERENCE)


def group_coarse_labels(
    problem: CoarseProblem,
    seed_indices: np.ndarray,
    seed_labels: np.ndarray,
    max_interference: float,
) -> LabelGroups | None:
    """Partition the labels as `group_labels` does, from the scores of any coarse `problem`.

    `max_interference` is the mean relative score that a group's other members may add where a
    label is a candidate.
    """
    shape = problem.sources.shape
    probabilities = _solve_coarse_probabilities(problem)
    seed_entries = (problem.coarse_node_of_node[seed_indices], seed_labels - 1)
    seed_counts = sparse.csc_array((np.ones(len(seed_indices)), seed_entries), shape=shape)
    candidates = _find_candidates(problem.weights, probabilities, seed_counts)
    interference = (probabilities.T @ candidates).toarray() / np.maximum(candidates.sum(axis=0), 1)
    interference[(candidates.T @ candidates).nonzero()] = np.inf
    group_of_label = _assign_groups(interference, max_interference)
    if group_of_label.max() > _MAX_GROUPS_PER_LABEL * shape[1]:
        return None
    scores = sparse.coo_array(probabilities + candidates)
    representatives = _choose_representatives(scores, group_of_label)
    return LabelGroups(group_of_label, representatives, problem.coarse_node_of_node)


def _solve_coarse_probabilities(problem: CoarseProblem) -> sparse.csc_array:
    """Return the (M, K) magnitudes of the scores, divided by each row's maximum."""
    node_count, label_count = problem.sources.shape
    batches = []
    for start in range(0, label_count, _BATCH_SIZE):
        solution = np.abs(problem.solve(problem.sources[:, start : start + _BATCH_SIZE].toarray()))
        solution = np.where(solution > _MIN_PROBABILITY, solution, 0)
        batches.append(sparse.csc_array(solution.astype(np.float32)))
    probabilities = sparse.hstack(batches, format="csc")
    row_maxima = np.full(node_count, _MIN_PROBABILITY, np.float32)
    np.maximum.at(row_maxima, probabilities.indices, probabilities.data)
    probabilities.data /= row_maxima[probabilities.indices]
    return probabilities


def _find_candidates(
    weights: sparse.csr_array, probabilities: sparse.csc_array, seed_counts: sparse.csc_array
) -> sparse.csr_array:
    """Return (M, K) indicators of the seeded or probable nodes of each label, dilated by one."""
    # Node 0 collects isolated nodes from the whole graph, so it has no location.
    has_location = np.arange(weights.shape[0]) > 0
    is_seeded = (seed_counts > 0).multiply(has_location[:, None])
    is_candidate = (probabilities > _CANDIDATE_FRACTION) + is_seeded
    return ((is_candidate + (weights > 0) @ is_candidate) > 0).astype(np.float32)


def _assign_groups(interference: np.ndarray, max_interference: float) -> np.ndarray:
    """Assign each label to the first group in which no member exceeds `max_interference`.

    ``interference[j, k]`` is the probability that label j + 1 adds at the candidates of k + 1.
    """
    label_count = len(interference)
    group_of_label = np.zeros(label_count + 1, np.int32)
    received = np.zeros(label_count)  # the interference from each label's group so far
    for k in range(label_count):
        earlier_groups = group_of_label[1 : k + 1]
        bin_count = earlier_groups.max(initial=0) + 2  # includes one empty group
        group_costs = np.bincount(earlier_groups, interference[:k, k], bin_count).astype(float)
        group_costs[0] = np.inf
        exceeds_limit = received[:k] + interference[k, :k] > max_interference
        group_costs[earlier_groups[exceeds_limit]] = np.inf
        group = np.argmax(group_costs <= max_interference)
        group_of_label[k + 1] = group
        received[:k] += np.where(earlier_groups == group, interference[k, :k], 0)
        received[k] = group_costs[group]
    return group_of_label


def _choose_representatives(scores: sparse.coo_array, group_of_label: np.ndarray) -> np.ndarray:
    """Return the member of each group with the highest of the (M, K) `scores`, at each node."""
    node_count, label_count = scores.shape
    representatives = np.zeros((group_of_label.max() + 1, node_count), np.int32)
    # Where no member has a score, any member serves.
    representatives[group_of_label[1:]] = np.arange(1, label_count + 1)[:, None]
    ascending_order = np.argsort(scores.data)  # the last assignment to an element takes effect
    labels = scores.col[ascending_order] + 1
    representatives[group_of_label[labels], scores.row[ascending_order]] = labels
    return representatives
