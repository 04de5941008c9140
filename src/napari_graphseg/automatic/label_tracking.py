"""Matching of independently segmented frames by intersection over union (IoU)."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.optimize import linear_sum_assignment

from napari_graphseg.automatic.results import KeypointResult
from napari_graphseg.core.result import Result

_MIN_IOU = 0.1  # a region with less overlap gets a new id


def match_labels(
    previous_labels: np.ndarray, labels: np.ndarray, next_id: int, n_labels: int | None
) -> np.ndarray:
    """Assign the ids of the previous frame to `labels`, one to one, maximizing the total IoU.

    Parameters
    ----------
    previous_labels : ndarray of int
        The previous frame, with its final ids.
    labels : ndarray of int
        The current frame, with labels 1..K.
    next_id : int
        The first id for regions without a match.
    n_labels : int or None
        If set, every region is matched, so that all ids stay within 1..n_labels.

    Returns
    -------
    id_of_label : (K + 1,) ndarray of int32
        A lookup table that maps 0 to 0.
    """
    if n_labels is None:
        previous_ids = np.flatnonzero(np.bincount(previous_labels.ravel()))
    else:
        previous_ids = np.arange(1, n_labels + 1)
    label_count = int(labels.max())
    pixel_rows = np.searchsorted(previous_ids, previous_labels.ravel())
    intersections = np.bincount(
        pixel_rows * label_count + labels.ravel() - 1, minlength=len(previous_ids) * label_count
    ).reshape(-1, label_count)
    unions = intersections.sum(axis=0) + intersections.sum(axis=1, keepdims=True) - intersections
    ious = intersections / np.maximum(unions, 1)
    rows, columns = linear_sum_assignment(ious, maximize=True)
    min_iou = _MIN_IOU if n_labels is None else 0
    is_match = ious[rows, columns] >= min_iou
    ids = np.zeros(label_count, np.int32)
    ids[columns[is_match]] = previous_ids[rows[is_match]]
    ids[ids == 0] = next_id + np.arange(label_count - is_match.sum())
    return np.insert(ids, 0, 0)


def stack_frame_results(
    results: Sequence[Result | None], time_axis: int, n_labels: int | None
) -> KeypointResult:
    """Stack per-frame results along `time_axis` with consistent ids. A None frame is labeled 0."""
    frames = {index: result for index, result in enumerate(results) if result is not None}
    first_frame = next(iter(frames.values()))
    labels = np.zeros((len(results), *first_frame.labels.shape), np.int32)
    seedings = []
    previous_labels = None
    next_id = 1
    for frame_index, frame in frames.items():
        if previous_labels is None:
            id_of_label = np.arange(frame.labels.max() + 1, dtype=np.int32)
        else:
            id_of_label = match_labels(previous_labels, frame.labels, next_id, n_labels)
        labels[frame_index] = id_of_label[frame.labels]
        previous_labels = labels[frame_index]
        next_id = max(next_id, int(id_of_label.max()) + 1)
        if isinstance(frame, KeypointResult):
            for clusters in frame.seedings:
                points = np.insert(clusters.points, time_axis, frame_index, axis=1)
                point_ids = id_of_label[clusters.labels]
                seedings.append(replace(clusters, points=points, labels=point_ids))

    def stack_maps(map_functions: dict[int, Callable[[], np.ndarray]]) -> np.ndarray:
        stack = np.zeros(labels.shape, np.float32)
        for frame_index, compute_map in map_functions.items():
            stack[frame_index] = compute_map()
        return np.moveaxis(stack, 0, time_axis)

    note = f"{next_id - 1} labels over {len(results)} time points."
    if len(frames) < len(results):
        note += f" {len(results) - len(frames)} with too few keypoints are labeled 0."
    confidence_functions = {index: frame.find_confidence for index, frame in frames.items()}
    maps = {
        name: partial(stack_maps, {index: frame.maps[name] for index, frame in frames.items()})
        for name in first_frame.maps
    }
    return KeypointResult(
        labels=np.ascontiguousarray(np.moveaxis(labels, 0, time_axis)),
        find_confidence=partial(stack_maps, confidence_functions),
        note=note,
        maps=maps,
        seedings=tuple(seedings),
    )
