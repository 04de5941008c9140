"""Agglomerative clustering of keypoints."""

from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np
from scipy.cluster import hierarchy

from napari_graphseg.graph.region_adjacency import RegionAdjacencyGraph

EdgeScorer = Callable[[RegionAdjacencyGraph], np.ndarray]
"""Returns, for each edge, the log odds that its two regions are different objects."""
Linkage = Literal["ward", "average", "complete"]

# Each round merges at most a fraction of the regions. Late merges matter more, so it decreases.
_EARLY_MERGE_FRACTION = 0.25
_LATE_MERGE_FRACTION = 0.08
_LATE_REGION_COUNT = 150
_TEXTURE_WEIGHT = 0.05  # relative to color, when non-adjacent regions are merged


def cluster_embedding(coordinates: np.ndarray, cluster_count: int, linkage: Linkage) -> np.ndarray:
    """Cluster (N, M) points hierarchically, and return the cluster index of each.

    Unlike `scipy.cluster.hierarchy.fcluster`, this gives `cluster_count` clusters despite ties.
    """
    merges = hierarchy.linkage(coordinates, linkage)
    point_count = len(coordinates)
    roots = np.arange(2 * point_count - 1)
    for merge_index in reversed(range(point_count - cluster_count)):
        children = merges[merge_index, :2].astype(int)
        roots[children] = roots[point_count + merge_index]
    return np.unique(roots[:point_count], return_inverse=True)[1]


def cluster_regions(
    regions: RegionAdjacencyGraph,
    score_edges: EdgeScorer,
    threshold: float,
    cluster_count: int | None,
) -> np.ndarray:
    """Merge adjacent regions until every edge scores above `threshold`.

    If more than `cluster_count` clusters remain, those of similar appearance are then merged,
    adjacent or not. Returns the cluster index of each region.
    """
    *_, (clusters, merged) = iter_merge_rounds(regions, score_edges, threshold, cluster_count or 2)
    if cluster_count is not None and merged.node_count > cluster_count:
        clusters = _cluster_by_appearance(merged, cluster_count)[clusters]
    return clusters


def iter_merge_rounds(
    regions: RegionAdjacencyGraph, score_edges: EdgeScorer, threshold: float, min_count: int
) -> Iterator[tuple[np.ndarray, RegionAdjacencyGraph]]:
    """Yield each region's cluster index and the clusters' graph, initially and after each round.

    A round takes the lowest-scoring edges, and contracts those that are the best edge of both of
    their regions. At least `min_count` clusters remain.
    """
    clusters = np.arange(regions.node_count)
    yield clusters, regions
    while regions.node_count > min_count:
        count = regions.node_count
        fraction = _EARLY_MERGE_FRACTION if count > _LATE_REGION_COUNT else _LATE_MERGE_FRACTION
        max_merge_count = min(int(count * fraction) + 1, count - min_count)
        scores = score_edges(regions)
        best_edges = np.argsort(scores, kind="stable")[:max_merge_count]
        pairs = regions.edges[:, best_edges[scores[best_edges] <= threshold]].T
        if len(pairs) == 0:
            return
        is_first_occurrence = np.zeros(pairs.size, bool)
        is_first_occurrence[np.unique(pairs, return_index=True)[1]] = True
        targets, sources = pairs[is_first_occurrence.reshape(-1, 2).all(axis=1)].T
        parents = np.arange(count)
        parents[sources] = targets
        group_of_node = np.unique(parents, return_inverse=True)[1]
        clusters = group_of_node[clusters]
        regions = regions.merge_regions(group_of_node)
        yield clusters, regions


def _cluster_by_appearance(regions: RegionAdjacencyGraph, cluster_count: int) -> np.ndarray:
    """Apply Ward's method to mean color and texture, with the square root of area as weight."""
    texture = _TEXTURE_WEIGHT * regions.mean_node_attribute("texture")
    features = np.hstack([regions.mean_node_attribute("color"), texture])
    weights = np.sqrt(regions.node_sizes)
    nodes = np.arange(regions.node_count)
    roots = nodes.copy()

    def compute_merge_costs(node: int) -> np.ndarray:
        squared_distances = np.square(features - features[node]).sum(axis=1)
        costs = squared_distances * weights * weights[node] / (weights + weights[node])
        is_other_root = (roots == nodes) & (roots != node)
        return np.where(is_other_root, costs, np.inf)

    costs = np.stack([compute_merge_costs(node) for node in range(regions.node_count)])
    for _ in range(regions.node_count - cluster_count):
        target, source = divmod(int(costs.argmin()), regions.node_count)
        pair = [target, source]
        features[target] = np.average(features[pair], axis=0, weights=weights[pair])
        weights[target] += weights[source]
        roots[roots == source] = target
        costs[source] = costs[:, source] = np.inf
        costs[target] = costs[:, target] = compute_merge_costs(target)
    return np.unique(roots, return_inverse=True)[1]
