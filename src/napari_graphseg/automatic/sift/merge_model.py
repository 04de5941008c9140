"""Logistic model of whether two adjacent regions belong to different objects.

The log odds are linear in the logarithms of a few edge features. The weights are fitted by the
SIFT fitting benchmark; the other constants are set by hand.
"""

import math

import numpy as np

from napari_graphseg.automatic.sift.histograms import DistanceFunction
from napari_graphseg.graph.region_adjacency import RegionAdjacencyGraph

RGB_WEIGHTS = {
    "intercept": 6.74,
    "smaller_area": 0.5,
    "larger_area": 0.18,
    "boundary_length": -0.4,
    "embedding": 0.26,
    "histogram": 3.12,
    "texture": 0.47,
    "contrast": 0.65,
    "edge_strength": 0.36,
    "chroma_contrast": 0.64,
}
NON_RGB_WEIGHTS = {
    "intercept": 2.46,
    "smaller_area": 0.44,
    "larger_area": 0.16,
    "boundary_length": -0.44,
    "embedding": 0.46,
    "histogram": 1.01,
    "texture": 0.56,
    "contrast": 0.36,
    "edge_strength": 1.39,
    "chroma_contrast": 0.0,
}
# Added to the fitted weights. A false merge is harder to correct than a false split, especially
# for large regions.
_FALSE_MERGE_PENALTY = {"intercept": 0.8, "larger_area": 0.25}
# The noise level of each feature, added before the logarithm.
_NOISE_FLOORS = {
    "embedding": 0.1,
    "histogram": 0.1,
    "texture": 0.2,
    "contrast": 0.003,
    "edge_strength": 0.1,
    "chroma_contrast": 0.001,
}
_MIN_REGION_PIXELS = 10  # a smaller region is a fragment of an edge, whatever its features
_FRAGMENT_LOG_ODDS = -20  # added for such a region, so that it is always merged


def get_merge_weights(rgb: bool) -> dict[str, float]:
    """Return the fitted feature weights for an RGB image, or for any other image."""
    return RGB_WEIGHTS if rgb else NON_RGB_WEIGHTS


def compute_merge_features(
    regions: RegionAdjacencyGraph, histogram_distance: DistanceFunction
) -> dict[str, np.ndarray]:
    """Return the (E,) logarithm of each feature. `regions` needs the attribute ``embedding``."""
    sources, targets = regions.edges
    histograms = regions.mean_node_attribute("histogram")[:, None]
    areas = regions.node_sizes[regions.edges]
    smaller_areas = areas.min(axis=0)

    def compute_node_distances(name: str) -> np.ndarray:
        means = regions.mean_node_attribute(name)
        return np.linalg.norm(means[sources] - means[targets], axis=1)

    # In 3D, this converts a boundary's area to the length that it would have in 2D.
    length_scale = smaller_areas ** (1 / len(regions.image_shape) - 0.5)
    features = {
        "intercept": np.full(len(sources), math.e),
        "smaller_area": smaller_areas,
        "larger_area": areas.max(axis=0),
        "boundary_length": regions.edge_sizes * length_scale,
        "embedding": compute_node_distances("embedding"),
        "histogram": histogram_distance(histograms[sources], histograms[targets]),
        "texture": compute_node_distances("texture"),
        "contrast": regions.mean_edge_attribute("contrast"),
        "edge_strength": regions.mean_edge_attribute("edge_strength"),
        "chroma_contrast": regions.mean_edge_attribute("chroma_contrast"),
    }
    return {name: np.log(values + _NOISE_FLOORS.get(name, 0)) for name, values in features.items()}


def compute_boundary_log_odds(
    regions: RegionAdjacencyGraph, histogram_distance: DistanceFunction, weights: dict[str, float]
) -> np.ndarray:
    """Score each edge. A positive score indicates that its regions should remain separate."""
    features = compute_merge_features(regions, histogram_distance)
    terms = [*weights.items(), *_FALSE_MERGE_PENALTY.items()]
    log_odds = np.sum([weight * features[name] for name, weight in terms], axis=0)
    pixel_counts = regions.node_sizes[regions.edges].min(axis=0) * np.prod(regions.image_shape)
    return np.where(pixel_counts < _MIN_REGION_PIXELS, log_odds + _FRAGMENT_LOG_ODDS, log_odds)
