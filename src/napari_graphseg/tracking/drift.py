"""Estimates the motion that the objects of a frame share with each other."""

import numpy as np
from scipy.spatial import KDTree

MIN_OBJECT_COUNT = 4
"""With fewer objects, shared motion cannot be distinguished from their own."""
_MAX_SAMPLE_COUNT = 120
_VOTES_PER_OBJECT = 24
_CANDIDATE_COUNT = 8
_REFINEMENT_COUNT = 2
_MIN_SCORE_RATIO = 1.25  # by which a shift must outscore a smaller one, as in a regular lattice
_FLOW_NEIGHBOR_COUNT = 9


def estimate_drift(positions: np.ndarray, targets: KDTree, tolerance: float) -> np.ndarray:
    """Return the translation that moves the most `positions` to within `tolerance` of a target.

    Each position votes for its offsets to the nearest targets, so a stage movement of several
    times the distance between objects is found.
    """
    best_shift = np.zeros(positions.shape[1])
    if min(len(positions), targets.n) < MIN_OBJECT_COUNT:
        return best_shift
    sample = positions[:: -(-len(positions) // _MAX_SAMPLE_COUNT)]
    _, neighbors = targets.query(sample, min(_VOTES_PER_OBJECT, targets.n))
    votes = (targets.data[neighbors] - sample[:, None]).reshape(-1, len(best_shift))
    vote_counts = KDTree(votes).query_ball_point(votes, tolerance, return_length=True)
    candidates = [best_shift]
    for _ in range(_CANDIDATE_COUNT):
        if vote_counts.max() < MIN_OBJECT_COUNT:
            break
        candidates.append(votes[vote_counts.argmax()])
        vote_counts[np.linalg.norm(votes - candidates[-1], axis=1) < 2 * tolerance] = 0

    best_score = 0.0
    for shift in sorted(candidates, key=np.linalg.norm):
        for _ in range(_REFINEMENT_COUNT):
            _, nearest = targets.query(sample + shift)
            shift = np.median(targets.data[nearest] - sample, axis=0)
        distances, nearest = map(np.asarray, targets.query(sample + shift))
        _, first_indices = np.unique(nearest, return_index=True)
        score = np.exp(-0.5 * (distances[first_indices] / tolerance) ** 2).sum()
        if score > _MIN_SCORE_RATIO * best_score:
            best_shift = shift
            best_score = score
    return best_shift


def estimate_flow(
    positions: np.ndarray, linked_indices: np.ndarray, displacements: np.ndarray
) -> np.ndarray:
    """Return the shared displacement at each of `positions`, from those of the linked objects.

    It is the median of an object's neighbors if that predicts the `displacements` better than
    their overall median does, as in a tissue that rotates or expands.
    """
    drift = np.median(displacements, axis=0)
    flow = np.broadcast_to(drift, positions.shape)
    if len(linked_indices) <= 2 * _FLOW_NEIGHBOR_COUNT:
        return flow
    _, neighbors = KDTree(positions[linked_indices]).query(positions, _FLOW_NEIGHBOR_COUNT + 1)
    # The nearest neighbor of a linked object is itself.
    local_flow = np.median(displacements[np.asarray(neighbors)[:, 1:]], axis=1)
    local_error = np.linalg.norm(displacements - local_flow[linked_indices], axis=1)
    global_error = np.linalg.norm(displacements - drift, axis=1)
    return local_flow if np.median(local_error) < np.median(global_error) else flow
