"""Similarity graphs of keypoints (Eqs. 1 to 3), as symmetric sparse weight matrices.

An edge has the weight ``exp(-(d1 / h1)² - (d2 / h2)²)``, where d2 is a histogram distance. The
graphs differ in their edges, in d1 and in the bandwidths h1 and h2.
"""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from napari_graphseg.automatic.sift.histograms import DistanceFunction
from napari_graphseg.graph.region_adjacency import RegionAdjacencyGraph, find_unique_pairs

_NEIGHBOR_COUNT = 15
# Both epsilons are in standard deviations of the attribute.
_POSITION_EPSILON = 1.0
_DESCRIPTOR_EPSILON = 4.0
_EDGE_STRENGTH_BANDWIDTH = 1.0
_HISTOGRAM_BANDWIDTH = 0.5
_MAX_BOUNDARY_COST = 9.0  # without a limit, isolated outlier regions dominate the diffusion map
_MIN_WEIGHT = 1e-12  # relative to the maximum; below it, degree ** -0.5 amplifies rounding errors
_EDGES_PER_BATCH = 20_000


def build_epsilon_graph(
    positions: np.ndarray,
    descriptors: np.ndarray,
    histograms: np.ndarray,
    histogram_distance: DistanceFunction,
) -> sparse.csr_array:
    """Connect keypoints that are within epsilon in every coordinate and descriptor entry.

    d1 is the descriptor distance. Each bandwidth is the standard deviation of the signed
    differences over the edges, which is their root mean square because their mean is 0. The much
    smaller standard deviation of the distances would fragment the graph. Each keypoint is also
    connected to its nearest neighbor, so that no node is isolated.
    """
    scaled_positions = _scale_to_unit_variance(positions) / _POSITION_EPSILON
    scaled_descriptors = _scale_to_unit_variance(descriptors) / _DESCRIPTOR_EPSILON
    attributes = np.hstack([scaled_positions, scaled_descriptors])
    candidates = KDTree(scaled_positions).query_pairs(1, np.inf, output_type="ndarray").T
    is_close = _compute_edge_distances(_compute_chebyshev_distance, attributes, candidates) <= 1
    nearest_pairs = np.transpose(KDTree(positions).query(positions, 2)[1])
    edges, _ = find_unique_pairs(*np.hstack([candidates[:, is_close], nearest_pairs]))
    costs = np.zeros(edges.shape[1])
    for distances in (
        _compute_edge_distances(_compute_euclidean_distance, descriptors, edges),
        _compute_edge_distances(histogram_distance, histograms, edges),
    ):
        costs += _compute_gaussian_costs(distances, np.sqrt(np.mean(distances * distances)))
    return _build_matrix_from_costs(edges, costs)


def build_nearest_neighbor_graph(
    descriptors: np.ndarray, histograms: np.ndarray, histogram_distance: DistanceFunction
) -> sparse.csr_array:
    """Connect each keypoint to the 15 most similar ones.

    d1 is the descriptor distance. Each bandwidth is the median over all pairs.
    """
    node_count = len(descriptors)
    costs = np.zeros((node_count, node_count))
    for distances in (
        cdist(descriptors, descriptors),
        np.stack([histogram_distance(histogram, histograms) for histogram in histograms]),
    ):
        costs += _compute_gaussian_costs(distances, np.median(distances))
    np.fill_diagonal(costs, np.inf)
    neighbor_count = min(_NEIGHBOR_COUNT, node_count - 1)
    neighbors = np.argpartition(costs, neighbor_count - 1, axis=1)[:, :neighbor_count]
    edges, _ = find_unique_pairs(np.arange(node_count).repeat(neighbor_count), neighbors.ravel())
    return _build_matrix_from_costs(edges, costs[tuple(edges)])


def build_adjacency_graph(
    regions: RegionAdjacencyGraph, histogram_distance: DistanceFunction
) -> sparse.csr_array:
    """Connect keypoints whose regions are adjacent, in proportion to their boundary's size.

    d1 is the mean edge strength along the boundary.
    """
    edge_strengths = regions.mean_edge_attribute("edge_strength")
    histograms = regions.mean_node_attribute("histogram")[:, None]
    histogram_distances = _compute_edge_distances(histogram_distance, histograms, regions.edges)
    costs = _compute_gaussian_costs(edge_strengths, _EDGE_STRENGTH_BANDWIDTH)
    costs += _compute_gaussian_costs(histogram_distances, _HISTOGRAM_BANDWIDTH)
    costs = np.minimum(costs, _MAX_BOUNDARY_COST)
    return _build_matrix_from_costs(regions.edges, costs - np.log(regions.edge_sizes))


def build_embedding_graph(coordinates: np.ndarray) -> sparse.csr_array:
    """Connect each point of an embedding to its 15 nearest neighbors.

    The weights are Gaussian. The bandwidth is the median distance to the farthest neighbor.
    """
    query_count = min(_NEIGHBOR_COUNT + 1, len(coordinates))  # includes the point itself
    neighbor_distances, neighbors = KDTree(coordinates).query(coordinates, query_count)
    sources = np.arange(len(coordinates)).repeat(query_count)
    targets = np.ravel(neighbors)
    edges, _ = find_unique_pairs(sources[sources != targets], targets[sources != targets])
    distances = _compute_euclidean_distance(coordinates[edges[0]], coordinates[edges[1]])
    bandwidth = np.median(np.take(neighbor_distances, -1, axis=1))
    return _build_symmetric_matrix(edges, np.exp(-_compute_gaussian_costs(distances, bandwidth)))


def _scale_to_unit_variance(attributes: np.ndarray) -> np.ndarray:
    return (attributes / np.maximum(attributes.std(axis=0), 1e-6)).astype(np.float32)


def _compute_chebyshev_distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.abs(first - second).max(axis=1)


def _compute_euclidean_distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.linalg.norm(first - second, axis=1)


def _compute_edge_distances(
    distance: DistanceFunction, node_values: np.ndarray, edges: np.ndarray
) -> np.ndarray:
    """Apply `distance` to the ends of (2, E) edges, in batches to limit the memory use."""
    distances = []
    for start in range(0, edges.shape[1] + 1, _EDGES_PER_BATCH):
        sources, targets = edges[:, start : start + _EDGES_PER_BATCH]
        distances.append(distance(node_values[sources], node_values[targets]))
    return np.concatenate(distances)


def _compute_gaussian_costs(distances: np.ndarray, bandwidth: float) -> np.ndarray:
    return np.square(distances / max(bandwidth, 1e-6), dtype=float)


def _build_matrix_from_costs(edges: np.ndarray, costs: np.ndarray) -> sparse.csr_array:
    """Use ``exp(-cost)`` as the weights, scaled to a maximum of 1."""
    return _build_symmetric_matrix(edges, np.maximum(np.exp(costs.min() - costs), _MIN_WEIGHT))


def _build_symmetric_matrix(edges: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
    node_count = edges.max() + 1
    upper_triangle = sparse.csr_array((weights, tuple(edges)), shape=(node_count, node_count))
    return upper_triangle + upper_triangle.T
