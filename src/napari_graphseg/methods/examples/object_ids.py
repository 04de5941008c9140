"""Give found objects ids that are stable between runs, in memory and block by block."""

import numpy as np


def assign_object_ids(
    previous_ids: np.ndarray, pixel_counts: np.ndarray, committed_ids: np.ndarray, max_id: int
) -> np.ndarray:
    """Give each object the id at its peak in a previous result, unless a larger object takes it.

    An object without such an id, or with one of `committed_ids`, gets a new id. New ids exceed
    `max_id` and all of `committed_ids`.

    Examples
    --------
    >>> assign_object_ids(np.array([4, 4, 2]), np.array([5, 9, 1]), np.array([2]), 4).tolist()
    [5, 4, 6]
    """
    ids = np.zeros(len(previous_ids), np.int32)
    order = np.argsort(-pixel_counts, kind="stable")
    distinct_ids, first_indices = np.unique(previous_ids[order], return_index=True)
    ids[order[first_indices]] = distinct_ids
    is_new = (ids == 0) | np.isin(ids, committed_ids)
    ids[is_new] = max(max_id, int(committed_ids.max(initial=0))) + 1 + np.arange(is_new.sum())
    return ids
