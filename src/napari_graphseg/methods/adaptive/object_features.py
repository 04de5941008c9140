"""What the image, the strokes and the network say about one label's window of the graph."""

from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from napari_graphseg.methods.adaptive.appearance import compute_discriminant_scores
from napari_graphseg.methods.adaptive.image_features import ImageFeatures
from napari_graphseg.methods.adaptive.object_problem import ObjectProblem
from napari_graphseg.methods.adaptive.seed_outliers import remove_outlier_seeds

REFERENCE_RADIUS = {2: 60, 3: 25}
"""In pixels: the side of a square or cube as large as an object of `log_size` 0."""
_PROBABILITY_FLOOR = np.float32(0.02)
_LOG_RANGE = 4  # about that of a log probability with this floor
_STROKE_EXAMPLE_WEIGHT = 0.3  # against the network's confident regions
_FOREGROUND_PSEUDOCOUNT = 1e-9
_DISTINCT_DISTANCE = 4  # in standard deviations of the background
_UNDERCOVERAGE_RANGE = 0.15, 0.65
_MAX_LOG_SIZE = 1.5
_CONFIDENCE_EXPONENT = 4
_MIN_DISTANCE = 1  # pixels
_MAX_DISTANCE = 1e6  # stands for a side that has no stroke
_NARROW_DISTANCE = 40  # pixels
_REFERENCE_DISTANCE = 50  # pixels
POLARITY_GAIN = 3  # per standard deviation
_TYPICAL_PROBABILITY = 0.8
_MAX_SOURCE_SIMILARITY = 0.75
_EPSILON = np.float32(1e-6)
_OWN = np.array([[1], [0]], np.float32)


class ObjectFeatures:
    """The features of a `problem`, each computed when first used.

    A feature is a scalar, or has a value for each border, (E,), or for the label and for its
    rivals at each region, (2, R) or a shape that broadcasts to that.

    Attributes
    ----------
    is_cut : (R,) ndarray of bool
        Whether a region has a neighbor outside the window.
    mask : (2, R) ndarray of float32
        The network's probabilities.
    density : float
        The probability that no label is the background, so that the objects fill the image.
    log_size : float
        The logarithm of the mask's `radius` over `REFERENCE_RADIUS`.
    one, own
        The constant term for both sides, and for the label alone.
    """

    def __init__(self, image: ImageFeatures, problem: ObjectProblem) -> None:
        self.problem = problem
        self.image = image.extract_subgraph(problem.regions)
        self.graph = self.image.graph
        has_lost_neighbors = self.image.neighbor_counts < image.neighbor_counts[problem.regions]
        self.is_cut = problem.is_in_window & has_lost_neighbors
        self.pixel_counts = remove_outlier_seeds(self.graph, problem.pixel_counts)
        volume = problem.probabilities[0] @ self.image.volumes + self.pixel_counts[0].sum()
        self.radius = float(max(volume, 1) ** (1 / self.graph.ndim))
        self.background = problem.background
        self.mask = problem.probabilities
        self.membrane = abs(problem.membrane)
        self.density = 1 - float(problem.background.max())
        self.confidence = problem.confidence**_CONFIDENCE_EXPONENT
        log_size = np.log(self.radius / REFERENCE_RADIUS[self.graph.ndim])
        self.log_size = float(log_size.clip(-_MAX_LOG_SIZE, _MAX_LOG_SIZE))
        self.one = np.float32(1)
        self.own = _OWN
        self._stacks: dict[tuple[str, ...], np.ndarray] = {}

    def evaluate_terms(self, terms: tuple[str, ...]) -> np.ndarray:
        """Stack the products of features that `terms` name, such as ``"mask * trust"``."""
        if terms not in self._stacks:
            products = [prod(map(self._get_feature, term.split(" * "))) for term in terms]
            self._stacks[terms] = np.array(np.broadcast_arrays(*products), np.float32)
        return self._stacks[terms]

    def _get_feature(self, name: str) -> Any:
        return getattr(self.image if hasattr(ImageFeatures, name) else self, name)

    # Scalars

    @cached_property
    def trust(self) -> float:
        """Near 1 for a small object with a confident mask, whose neighbors may look like it."""
        return float(max(-self.log_size / _MAX_LOG_SIZE, 0) * np.sqrt(self.confidence))

    @cached_property
    def distrust(self) -> float:
        """The complement of `trust`."""
        return 1 - self.trust

    @cached_property
    def distinctness(self) -> float:
        """Near 1 if the background's color is uniform, and far from that of the mask."""
        colors = self.graph.colors
        (weights,) = _normalize_rows(np.sqrt(self._background_weights)[None])
        squares = np.square(colors.T - colors @ weights).sum(axis=1)
        square = (self._zone_weights[0] @ np.sqrt(squares)) ** 2
        return float(square / (square + _DISTINCT_DISTANCE**2 * (weights @ squares) + _EPSILON))

    @cached_property
    def undercoverage(self) -> float:
        """Near 1 if the mask is only a part of a distinct object, such as a speckle in it."""
        similarity = self._zone_weights[1] @ self.foreground[0]
        return float(np.interp(self.distinctness * similarity, _UNDERCOVERAGE_RANGE, (0, 1)))

    @cached_property
    def polarity(self) -> float:
        """From -1 if the strokes are brighter than their surroundings, to 1 if they are darker."""
        if self.problem.is_boundary_fixed:
            return self.problem.membrane
        return -float(np.tanh(POLARITY_GAIN * self.image.wide_ridge @ self.stroke_examples[0]))

    # Features of the regions

    @cached_property
    def unclaimed(self) -> np.ndarray:
        """The network's probability that the region is in no object."""
        return np.asarray(np.prod(1 - self.mask, axis=0))

    @cached_property
    def network(self) -> np.ndarray:
        """The network's probability, where the background takes what is unclaimed."""
        probabilities = self.mask + self.unclaimed * self.background
        return np.asarray(probabilities / np.maximum(probabilities.sum(axis=0), 1))

    @cached_property
    def log_network(self) -> np.ndarray:
        """Its logarithm, with a floor."""
        return np.log(self.network + _PROBABILITY_FLOOR)

    @cached_property
    def coarse_mask(self) -> np.ndarray:
        """The network's probability of the label at the coarsest scale."""
        return _OWN * self.problem.coarse_probability

    @cached_property
    def stroke_examples(self) -> np.ndarray:
        """The weight of each region as an example, by the strokes."""
        return _normalize_rows(np.sqrt(self._source_weights))

    @cached_property
    def examples(self) -> np.ndarray:
        """The same, by the strokes and where the network is confident."""
        weights = np.maximum(self.network - self.network[::-1], 0) * self.graph.sizes
        return np.asarray(_normalize_rows(weights) + _STROKE_EXAMPLE_WEIGHT * self.stroke_examples)

    @cached_property
    def log_stroke_color(self) -> np.ndarray:
        """The log probability by color, from the strokes alone."""
        return np.log(self.image.color_codebook.predict_probabilities(self.stroke_examples))

    @cached_property
    def foreground(self) -> np.ndarray:
        """The probability that the color is nearer to the label's strokes than the background's."""
        return self._compare_with_strokes(self._background_weights)

    @cached_property
    def appearance(self) -> np.ndarray:
        """(2, 2, R): the probabilities by color, and by color and roughness."""
        image = self.image
        return np.array([
            image.color_codebook.predict_probabilities(self.examples),
            image.texture_codebook.predict_probabilities(self.examples),
        ])  # fmt: skip

    @cached_property
    def log_color(self) -> np.ndarray:
        """The logarithm of the first."""
        return np.asarray(np.log(self.appearance[0]))

    @cached_property
    def log_texture(self) -> np.ndarray:
        """The logarithm of the second."""
        return np.asarray(np.log(self.appearance[1]))

    @cached_property
    def log_context(self) -> np.ndarray:
        """The log probability by the region's surroundings, compressed."""
        scores = compute_discriminant_scores(self.image.context, self.examples)
        return np.asarray(-np.log1p(np.logaddexp(0, scores[::-1] - scores)))

    @cached_property
    def distances(self) -> np.ndarray:
        """The distance to the nearest stroke."""
        points = self.graph.centroids.T
        rows = [KDTree(points[row > 0]).query(points)[0] for row in self._source_weights]
        return np.asarray(np.clip(np.array(rows) + _MIN_DISTANCE, 0, _MAX_DISTANCE), np.float32)

    @cached_property
    def log_proximity(self) -> np.ndarray:
        """The log probability by `distances`."""
        return np.asarray(-np.log1p(np.square((self.distances + 1) / (self.distances[::-1] + 1))))

    @cached_property
    def relative_distance(self) -> np.ndarray:
        """The logarithm of the distance to the label's strokes over its radius."""
        return np.asarray(_OWN * np.log1p(np.square(self.distances[0] / self.radius)))

    @cached_property
    def log_geodesic(self) -> np.ndarray:
        """The log probability by the distance along paths that avoid edges and membranes."""
        graph = self.image.build_geodesic_graph(self.problem.membrane)
        # The window's side stands for the strokes beyond it, except where the object may continue.
        is_source = self._source_weights > 0
        is_source[1] |= self.is_cut & ~is_source[0] & (self.foreground[0] < _MAX_SOURCE_SIMILARITY)
        rows = [dijkstra(graph, indices=np.flatnonzero(row), min_only=True) for row in is_source]
        distances = np.clip(rows, 1e-15, 1e20).astype(np.float32)
        return np.asarray(-np.log1p(np.log1p(distances / distances[::-1])))

    @cached_property
    def stroke_separation(self) -> np.ndarray:
        """The distance between the strokes of the label and of a rival, by way of the region."""
        return np.asarray(self.distances.sum(axis=0))

    @cached_property
    def log_stroke_separation(self) -> np.ndarray:
        """Its logarithm."""
        return np.log(self.stroke_separation / _REFERENCE_DISTANCE)

    @cached_property
    def narrow_band(self) -> np.ndarray:
        """1 where the strokes leave only a narrow band open, and 0 where they are far apart."""
        return np.asarray(1 / (1 + np.square(self.stroke_separation / _NARROW_DISTANCE)))

    @cached_property
    def image_border(self) -> np.ndarray:
        """Negative on the sides of the image, for an object that has a background."""
        return np.asarray(self.image.is_on_border * (self.background - 1) * (1 - self.density))

    # Features of the borders

    @cached_property
    def appearance_step(self) -> np.ndarray:
        """The change in the mean of `appearance`."""
        return self.graph.compute_edge_distances(self.appearance.mean(axis=0))

    @cached_property
    def network_step(self) -> np.ndarray:
        """The change in `log_network`."""
        return self.graph.compute_edge_distances(self.log_network) / _LOG_RANGE

    @cached_property
    def coarse_step(self) -> np.ndarray:
        """The change in `coarse_mask`."""
        return self.graph.compute_edge_distances(self.coarse_mask)

    @cached_property
    def polar_ridge(self) -> np.ndarray:
        """The strength of a line whose brightness is opposite to the strokes'."""
        return self.image.compute_edge_maxima(self.polarity * self.image.ridge)

    @cached_property
    def membrane_ridge(self) -> np.ndarray:
        """The strength of a line with the sign of the membranes."""
        return self.image.compute_edge_maxima(self.problem.membrane * self.image.ridge)

    @cached_property
    def _background_weights(self) -> np.ndarray:
        """The background's strokes or, without any, the regions that are far from the masks."""
        if self.problem.is_background_stroke.any():
            return np.asarray(self.pixel_counts[1] * self.problem.is_background_stroke)
        masks = np.maximum(self.mask[0], self.problem.coarse_probability)
        is_object = (self.pixel_counts[0] > 0) | (masks > 0.5)
        points = self.graph.centroids.T
        distances = np.asarray(KDTree(points[is_object]).query(points)[0])
        weights = self.unclaimed * (distances > min(self.radius, 0.5 * distances.max()))
        # The object may continue that far, so a color that is typical of its strokes is left out.
        return np.asarray(weights * (self._compare_with_strokes(weights)[0] < _TYPICAL_PROBABILITY))

    def _compare_with_strokes(self, weights: np.ndarray) -> np.ndarray:
        """Classify the colors by the nearer of the label's strokes and the weighted regions."""
        examples = np.sqrt([self.pixel_counts[0], weights])
        return self.image.color_codebook.predict_probabilities(examples, _FOREGROUND_PSEUDOCOUNT)

    @cached_property
    def _source_weights(self) -> np.ndarray:
        """`pixel_counts`, with the substitutes for the strokes of an unpainted background."""
        own, rivals = self.pixel_counts
        return np.array([own, np.maximum(rivals, self._background_weights)])

    @cached_property
    def _zone_weights(self) -> np.ndarray:
        """(2, R): weights of sum 1 for the mask's interior and for its surroundings."""
        mask = np.maximum(self.mask[0], self.pixel_counts[0] > 0)
        near = self.image.smooth_regions(mask)
        far = self.image.smooth_regions(near, 2)
        return _normalize_rows(np.array([near**4, far * (1 - near) ** 4]))


def _normalize_rows(weights: np.ndarray) -> np.ndarray:
    return np.asarray(weights / (weights.sum(axis=1, keepdims=True) + _EPSILON))
