"""Follows objects to an adjacent frame by linking all blobs near them.

The blobs that are not tracked take part in the assignment, so an object that disappears cannot
take the position of a neighbor.
"""

from collections import defaultdict

import numpy as np
from scipy import ndimage as ndi
from scipy.cluster.vq import vq
from scipy.spatial import KDTree

from napari_graphseg.tracking.blobs import compute_depth
from napari_graphseg.tracking.detections import Detections, detect_objects
from napari_graphseg.tracking.linker import NO_PREDECESSOR, Linker

_MIN_BLOB_FRACTION = 0.4  # of an object's pixels, that are in its main blob
_MAX_SECOND_BLOB_FRACTION = 0.2
_MIN_OBJECT_FRACTION = 0.2  # of the main blob's pixels, that are in the object
_MIN_NEIGHBOR_DEPTH_RATIO = 0.65  # the rest of a blob is a neighbor if it is this thick
_MIN_DEVIATION_PER_RADIUS = 0.5  # one pair of frames is too few to estimate the motion
_MIN_MERGED_SIZE_FRACTION = 0.75  # of the total size of the objects that one blob may contain
_CLUSTERING_ITERATIONS = 3


def assign_blobs(objects: np.ndarray, blobs: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Give the label of each of the K `objects` that is a blob to that blob. Others get K + 1..."""
    object_count = int(objects.max())
    sources = np.where(blobs > 0, blobs + object_count, 0)
    blob_sizes = np.bincount(blobs.ravel())
    blob_boxes = ndi.find_objects(blobs)
    labels_by_blob = defaultdict(list)
    for label, box in enumerate(ndi.find_objects(objects), 1):
        mask = objects[box] == label
        overlaps = np.bincount(blobs[box][mask], minlength=2)
        overlaps[0] = 0
        second_blob, blob = np.argsort(overlaps)[-2:]
        is_one_blob = (
            overlaps[blob] >= _MIN_BLOB_FRACTION * mask.sum()
            and overlaps[blob] >= _MIN_OBJECT_FRACTION * blob_sizes[blob]
            and overlaps[second_blob] <= _MAX_SECOND_BLOB_FRACTION * mask.sum()
        )
        if is_one_blob:
            sources[box][mask & (blobs[box] == blob)] = label
            labels_by_blob[blob].append(label)
    for blob, labels in labels_by_blob.items():
        crop = sources[blob_boxes[blob - 1]]
        is_rest = crop == blob + object_count
        object_depth = compute_depth(crop == labels[0], steps).max()
        if compute_depth(is_rest, steps).max() < _MIN_NEIGHBOR_DEPTH_RATIO * object_depth:
            crop[is_rest] = labels[0] if len(labels) == 1 else 0
    return sources


def link_blobs(
    sources: np.ndarray, blobs: np.ndarray, steps: np.ndarray, is_forward: bool
) -> list[tuple[int, int]]:
    """Return the pairs of a label of `sources` and one of `blobs` that are the same object.

    A division repeats the label on the earlier frame. A blob that several sources have merged
    into is split among them, in place.
    """
    detections = detect_objects(sources, steps)
    pairs = _link_frames(detections, detect_objects(blobs, steps), is_forward)
    if _split_merged_blobs(detections, blobs, steps, pairs):
        pairs = _link_frames(detections, detect_objects(blobs, steps), is_forward)
    return pairs


def _link_frames(
    sources: Detections, targets: Detections, is_forward: bool
) -> list[tuple[int, int]]:
    earlier, later = (sources, targets) if is_forward else (targets, sources)
    linker = Linker(0, _MIN_DEVIATION_PER_RADIUS)
    linker.link_frame(earlier)
    predecessors = linker.link_frame(later)
    is_linked = predecessors != NO_PREDECESSOR
    pairs = np.column_stack([earlier.ids[predecessors[is_linked]], later.ids[is_linked]])
    return [(source, blob) for source, blob in (pairs if is_forward else pairs[:, ::-1]).tolist()]


def _split_merged_blobs(
    sources: Detections, blobs: np.ndarray, steps: np.ndarray, pairs: list[tuple[int, int]]
) -> bool:
    """Split each blob that is large enough to also contain an adjacent source without a link."""
    lost_indices = np.flatnonzero(~np.isin(sources.ids, [source for source, _ in pairs]))
    points = np.argwhere(blobs)
    if not len(lost_indices) or not len(points):
        return False
    point_blobs = blobs[tuple(points.T)]
    distances, nearest = KDTree(points * steps).query(sources.positions[lost_indices])
    members = defaultdict(list)
    is_adjacent = distances < sources.radii[lost_indices]
    for index, point in zip(
        lost_indices[is_adjacent], np.asarray(nearest)[is_adjacent], strict=True
    ):
        members[point_blobs[point]].append(index)
    for source, blob in pairs:
        if blob in members:
            members[blob].append(np.searchsorted(sources.ids, source))
    has_split = False
    for blob, indices in members.items():
        blob_points = points[point_blobs == blob]
        min_size = _MIN_MERGED_SIZE_FRACTION * sources.sizes[indices].sum()
        if len(indices) > 1 and len(blob_points) * steps.prod() >= min_size:
            parts = _cluster_positions(blob_points * steps, sources.positions[indices])
            blobs[tuple(blob_points.T)] = blobs.max() + 1 + parts
            has_split = True
    return has_split


def _cluster_positions(positions: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return the k-means cluster of each position, starting from the arrangement of `centers`."""
    centers = centers - centers.mean(axis=0) + positions.mean(axis=0)
    for _ in range(_CLUSTERING_ITERATIONS):
        clusters, _ = vq(positions, centers)
        for cluster in np.unique(clusters):
            centers[cluster] = positions[clusters == cluster].mean(axis=0)
    return clusters
