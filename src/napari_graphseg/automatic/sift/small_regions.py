"""Merging of small connected regions into their neighbors (the paper's 2% rule)."""

import heapq
from collections import Counter

import numpy as np
from skimage import measure

from napari_graphseg.automatic.sift.keypoint_regions import find_boundary_faces


def merge_small_regions(
    labels: np.ndarray, min_fraction: float, spacing: tuple[float, ...]
) -> np.ndarray:
    """Relabel each connected region that covers less than `min_fraction` of the image.

    A region takes the label across its longest boundary. The smallest region is merged first,
    and a region that grows beyond the threshold is retained.
    """
    region_map = measure.label(labels, connectivity=1) - 1
    areas = np.bincount(region_map.ravel()).tolist()
    min_area = min_fraction * labels.size
    region_labels = np.empty(len(areas), labels.dtype)
    region_labels[region_map.ravel()] = labels.ravel()
    boundary_lengths = _measure_boundary_lengths(region_map, len(areas), spacing)

    merges = []
    heap = sorted((area, region) for region, area in enumerate(areas) if area < min_area)
    while heap:
        area, region = heapq.heappop(heap)
        if area != areas[region]:  # the entry is stale
            continue
        target = boundary_lengths[region].most_common(1)[0][0]
        # Relabeling the region also connects its other neighbors that have the target's label.
        connected_neighbors = [
            neighbor
            for neighbor in boundary_lengths[region]
            if neighbor != target and region_labels[neighbor] == region_labels[target]
        ]
        for source in [region, *connected_neighbors]:
            _transfer_boundaries(boundary_lengths, source, target)
            areas[target] += areas[source]
            areas[source] = 0
            merges.append((source, target))
        if areas[target] < min_area:
            heapq.heappush(heap, (areas[target], target))
    for source, target in reversed(merges):
        region_labels[source] = region_labels[target]
    return region_labels[region_map]


def _measure_boundary_lengths(
    region_map: np.ndarray, region_count: int, spacing: tuple[float, ...]
) -> list[Counter[int]]:
    """Return, for each region, the length of its boundary with each neighbor."""
    faces = find_boundary_faces(region_map, spacing)
    lengths = faces.sum_by_edge(1 / faces.distances)
    boundary_lengths: list[Counter[int]] = [Counter() for _ in range(region_count)]
    for (source, target), length in zip(faces.edges.T.tolist(), lengths, strict=True):
        boundary_lengths[source][target] = length
        boundary_lengths[target][source] = length
    return boundary_lengths


def _transfer_boundaries(boundary_lengths: list[Counter[int]], source: int, target: int) -> None:
    """Reassign the boundaries of region `source` to region `target`."""
    for neighbor, length in boundary_lengths[source].items():
        del boundary_lengths[neighbor][source]
        if neighbor != target:
            boundary_lengths[target][neighbor] += length
            boundary_lengths[neighbor][target] = boundary_lengths[target][neighbor]
