"""Selects the best set of hypotheses in which no track and no detection occurs twice."""

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from napari_graphseg.tracking.hypotheses import Hypotheses

_REDUCTION_COUNT = 3
_NEIGHBORHOOD_DEPTH = 1  # the links around a division that are reconsidered, in steps


def assign_links(links: Hypotheses, source_count: int, target_count: int) -> Hypotheses:
    """Return the one-to-one subset of `links` with the highest total score.

    The solver's time is quadratic in the number of objects, so it gets only the contested links.
    A link that outscores the best other links of its two ends together is always optimal.
    """
    is_selected = np.zeros(len(links), bool)
    remaining = np.arange(len(links))
    for _ in range(_REDUCTION_COUNT):
        sources = links.sources[remaining]
        targets = links.targets[remaining, 0]
        scores = links.scores[remaining]
        source_alternatives = _find_best_alternatives(sources, scores, source_count)
        target_alternatives = _find_best_alternatives(targets, scores, target_count)
        is_dominant = scores > source_alternatives + target_alternatives
        is_selected[remaining[is_dominant]] = True
        is_taken = np.isin(sources, sources[is_dominant]) | np.isin(targets, targets[is_dominant])
        remaining = remaining[~is_taken]
    if len(remaining):
        is_selected[remaining] = _solve_matching(links.select(remaining))
    return links.select(is_selected)


def assign_divisions(
    links: Hypotheses, assigned: Hypotheses, divisions: Hypotheses, counts: tuple[int, int]
) -> tuple[Hypotheses, Hypotheses]:
    """Return the links and the divisions with the highest total score.

    A division is not a one-to-one assignment, so this is an integer program. It is restricted to
    the neighborhood of the divisions that could improve on the `assigned` links, which stay
    fixed elsewhere. `counts` are the numbers of sources and of targets.
    """
    source_count, target_count = counts
    source_scores = np.zeros(source_count)
    source_scores[assigned.sources] = assigned.scores
    has_source = np.zeros(target_count, bool)
    has_source[assigned.targets] = True
    is_improvement = divisions.scores > source_scores[divisions.sources]
    divisions = divisions.select(is_improvement)
    if not len(divisions):
        return assigned, divisions

    is_free_source = np.zeros(source_count, bool)
    is_free_target = ~has_source
    is_free_source[divisions.sources] = True
    is_free_target[divisions.targets] = True
    for _ in range(_NEIGHBORHOOD_DEPTH + 1):
        is_free_source[links.sources[is_free_target[links.targets[:, 0]]]] = True
        is_free_target[assigned.targets[is_free_source[assigned.sources]]] = True
    is_free = is_free_source[links.sources] & is_free_target[links.targets[:, 0]]
    is_selected = _solve_set_packing([links.select(is_free), divisions], counts)

    fixed_targets = np.full(source_count, -1)
    fixed_targets[assigned.sources] = assigned.targets[:, 0]
    is_link = ~is_free_source[links.sources] & (fixed_targets[links.sources] == links.targets[:, 0])
    is_link[is_free] = is_selected[: -len(divisions)]
    return links.select(is_link), divisions.select(is_selected[-len(divisions) :])


def _find_best_alternatives(groups: np.ndarray, scores: np.ndarray, group_count: int) -> np.ndarray:
    """Return, for each of the positive `scores`, the highest other one in its group, or 0."""
    best_scores = np.zeros(group_count)
    np.maximum.at(best_scores, groups, scores)
    is_best = scores == best_scores[groups]
    is_best &= np.bincount(groups[is_best], minlength=group_count)[groups] == 1
    second_scores = np.zeros(group_count)
    np.maximum.at(second_scores, groups[~is_best], scores[~is_best])
    return np.where(is_best, second_scores[groups], best_scores[groups])


def _solve_matching(links: Hypotheses) -> np.ndarray:
    """Return a mask of the one-to-one subset of `links` with the highest total score."""
    sources, rows = np.unique(links.sources, return_inverse=True)
    targets, columns = np.unique(links.targets[:, 0], return_inverse=True)
    # Each source also has a private column, with a score of 0, that ends its track.
    all_rows = np.arange(len(sources))
    indices = np.append(rows, all_rows), np.append(columns, len(targets) + all_rows)
    costs = links.scores.max() + 1 - np.append(links.scores, np.zeros(len(sources)))
    _, matches = min_weight_full_bipartite_matching(sparse.csr_array((costs, indices)))
    return np.asarray(matches[rows] == columns)


def _solve_set_packing(groups: list[Hypotheses], counts: tuple[int, int]) -> np.ndarray:
    """Return a mask of the selected hypotheses, over all `groups` in order."""
    source_count, target_count = counts
    blocks = []
    for group in groups:
        rows = np.column_stack([group.sources, source_count + group.targets])
        columns = np.repeat(np.arange(len(group)), rows.shape[1])
        shape = source_count + target_count, len(group)
        blocks.append(sparse.csr_array((np.ones(rows.size), (rows.ravel(), columns)), shape))
    matrix = sparse.hstack(blocks, "csr")
    constraint = LinearConstraint(matrix[np.diff(matrix.indptr) > 0], ub=1)
    costs = -np.concatenate([group.scores for group in groups])
    # The linear relaxation is much faster, and usually has an integer solution.
    solution = np.asarray(milp(costs, constraints=constraint, bounds=Bounds(0, 1)).x)
    if not np.allclose(solution, np.round(solution)):
        integrality = np.ones(len(costs), int)
        result = milp(costs, constraints=constraint, bounds=Bounds(0, 1), integrality=integrality)
        solution = np.asarray(result.x)
    return np.asarray(solution > 0.5)
