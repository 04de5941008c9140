"""A random walker with priors, for one label against its rivals. Nothing here touches a pixel."""

from collections.abc import Mapping

import numpy as np

from napari_graphseg.methods.adaptive.coefficients import GraphCoefficients
from napari_graphseg.methods.adaptive.object_features import ObjectFeatures
from napari_graphseg.solvers.sparse_multigrid import ShiftedLaplacian

MAX_EDGE_COST = 14  # no border conducts less than exp(-14) of its area
PROBABILITY_FLOOR = np.float32(0.01)
BASELINE_PERCENTILE = 5  # of the edge costs, which becomes 0
LOG_PRIOR_RANGE = -30, 8
_BASELINE_SAMPLE_SIZE = 20_000
_MIN_EDGE_COST = -2
_TOLERANCE = 5e-3


class RandomWalkerSolution:
    """Weighs the `features` by `coefficients`, and solves.

    Attributes
    ----------
    edge_costs : (E,) ndarray of float32
        Each border's cost, as a fraction of `MAX_EDGE_COST`.
    priors : (2, R) ndarray of float32
        Each region's link to the label and to its rivals, apart from the strokes.
    probability : (R,) ndarray of float32
        That a walk from each region ends at the label.
    log_odds : (R,) ndarray of float32
        Those of `probability`, plus the biases.
    """

    def __init__(self, features: ObjectFeatures, coefficients: GraphCoefficients) -> None:
        graph = features.graph
        costs = _sum_terms(features, coefficients.edges)
        if costs.size:
            sample = costs[:: len(costs) // _BASELINE_SAMPLE_SIZE | 1]
            costs -= np.percentile(sample, BASELINE_PERCENTILE)
        self.edge_costs = np.tanh(np.maximum(costs, _MIN_EDGE_COST) / MAX_EDGE_COST)
        self.conductances = graph.areas / graph.edge_lengths
        self.conductances *= np.exp(-MAX_EDGE_COST * self.edge_costs)
        log_priors = _sum_terms(features, coefficients.priors)
        # The scale makes the range of the priors follow the distance between the strokes.
        prior_scale = graph.sizes / np.square(features.stroke_separation)
        self.priors = np.exp(log_priors.clip(*LOG_PRIOR_RANGE)) * prior_scale
        links = self.priors + features.pixel_counts
        self.system = ShiftedLaplacian(graph.build_matrix(self.conductances), links.sum(axis=0))
        probability = self.system.solve(features.network[0], links[0], _TOLERANCE)
        self.probability = probability.clip(0, 1).astype(np.float32)
        scores = np.log(np.array([self.probability, 1 - self.probability]) + PROBABILITY_FLOOR)
        scores += _sum_terms(features, coefficients.biases)
        self.log_odds = scores[0] - scores[1]


def _sum_terms(features: ObjectFeatures, weights: Mapping[str, float]) -> np.ndarray:
    values = np.array(list(weights.values()), np.float32)
    return np.asarray(np.einsum("t,t...->...", values, features.evaluate_terms(tuple(weights))))
