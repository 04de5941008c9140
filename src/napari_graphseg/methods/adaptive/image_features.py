"""Features of the region graph that do not depend on the seeds."""

from functools import cached_property
from math import prod
from typing import Self

import numpy as np
from scipy import sparse

from napari_graphseg.methods.adaptive.appearance import Codebook
from napari_graphseg.methods.adaptive.region_graph import RegionGraph

_EPSILON = np.float32(1e-5)
_NEIGHBOR_WEIGHT = 0.7  # in one step of smoothing
_LOCAL_STEP_COUNT = 3
_WIDE_STEP_COUNT = 10
_CONTRAST_FLOOR = 0.3  # of the image's mean; fainter surroundings do not amplify a border
_ROUGHNESS_FLOOR = 0.2  # likewise
_LIGHTNESS_FLOOR = 0.15  # darker colors have no reliable hue
_LAB_SCALES = np.array([[0.7], [1.4], [1.4]], np.float32)
_MIN_PATH_COST = 0.1
_MEMBRANE_PATH_GAIN = 4
_MAX_Z_SCORE = 5
_MAX_RELATIVE_CONTRAST = 15  # the edge of a saturated border would outweigh every other term
_MAX_CONSTANT_GRADIENT = 1e-4
_MIN_CONSTANT_SHARE = 0.02
_CONSTANT_WEIGHT = np.float32(1e-3)
_COLOR_BANDWIDTH = 0.05
_JOINT_BANDWIDTH = 0.12


class ImageFeatures:
    """Features of a `graph` of regions, from an image of `shape` and `spacing`.

    Each is computed when first used. Those of borders have the shape (E,), and the others
    (R,) or (F, R).
    """

    def __init__(
        self, graph: RegionGraph, is_lab: bool, shape: tuple[int, ...], spacing: tuple[float, ...]
    ) -> None:
        self.graph = graph
        self.shape = shape
        self.spacing = spacing
        self.volumes = graph.sizes * np.float32(prod(spacing))
        self._is_lab = is_lab
        self.contact_areas = graph.build_matrix(graph.areas)
        self.neighbor_counts = np.diff(self.contact_areas.indptr)
        self._perimeters = self.contact_areas @ np.ones_like(graph.sizes) + _EPSILON
        self._area_weights = _NEIGHBOR_WEIGHT / self._perimeters
        self._own_weights = 1 - _NEIGHBOR_WEIGHT + _EPSILON * self._area_weights

    def extract_subgraph(self, regions: np.ndarray) -> Self:
        """Return the features of the ascending `regions`, by their own statistics."""
        graph = self.graph.extract_subgraph(regions)
        return type(self)(graph, self._is_lab, self.shape, self.spacing)

    def smooth_regions(self, values: np.ndarray, step_count: int = 1) -> np.ndarray:
        """Mix each region's value with its neighbors'."""
        for _ in range(step_count):
            values = self._own_weights * values + self._area_weights * (self.contact_areas @ values)
        return values

    def average_edges(self, values: np.ndarray) -> np.ndarray:
        """Average a value of the borders around each region."""
        graph = self.graph
        totals = np.multiply(values, graph.areas, dtype=float)
        sums = np.bincount(graph.sources, totals, graph.region_count)
        sums += np.bincount(graph.targets, totals, graph.region_count)
        return np.asarray(sums.astype(np.float32) / self._perimeters)

    def compute_edge_maxima(self, values: np.ndarray) -> np.ndarray:
        """Take the higher of a value of the regions on the two sides of each border."""
        return np.maximum(values.take(self.graph.sources), values.take(self.graph.targets))

    def build_geodesic_graph(self, membrane: float) -> sparse.csr_array:
        """Lengthen the steps between centroids that cross an edge, or a membrane of that sign."""
        costs = _MIN_PATH_COST + (1 - abs(membrane)) * np.square(self.contrast)
        if membrane:
            heights = self.compute_edge_maxima(membrane * (self.intensity + self.ridge))
            costs *= np.exp(_MEMBRANE_PATH_GAIN * heights)
        return self.graph.build_matrix(np.multiply(self.graph.edge_lengths, costs, dtype=float))

    @cached_property
    def pixel_centroids(self) -> np.ndarray:
        """The (D, R) centroids as pixel coordinates."""
        return np.asarray(self.graph.centroids / np.c_[list(self.spacing)])

    @cached_property
    def relative_gradient(self) -> np.ndarray:
        """The gradient on each border, over the image's mean."""
        return self._divide_by_mean(self.graph.edge_gradients)

    @cached_property
    def relative_color_step(self) -> np.ndarray:
        """The difference in mean color across each border, over the image's mean."""
        return self._divide_by_mean(self.graph.compute_edge_distances(self.graph.colors))

    @cached_property
    def local_gradient(self) -> np.ndarray:
        """The gradient on each border, against that of the borders nearby."""
        return self._compare_with_surroundings(self.relative_gradient)

    @cached_property
    def local_color_step(self) -> np.ndarray:
        """The difference in mean color, against that of the borders nearby."""
        return self._compare_with_surroundings(self.relative_color_step)

    @cached_property
    def contrast(self) -> np.ndarray:
        """The mean of `relative_gradient` and `relative_color_step`."""
        return np.asarray(0.5 * (self.relative_gradient + self.relative_color_step))

    @cached_property
    def log_contrast(self) -> np.ndarray:
        """Its logarithm."""
        return np.log1p(self.contrast)

    @cached_property
    def hue_step(self) -> np.ndarray:
        """The difference in color that a shadow would not explain."""
        if not self._is_lab:
            return np.log1p(self.relative_color_step)
        colors = self.graph.colors
        hues = colors[1:] / (abs(colors[0]) + _LIGHTNESS_FLOOR)
        return np.log1p(self._divide_by_mean(self.graph.compute_edge_distances(hues)))

    @cached_property
    def texture_step(self) -> np.ndarray:
        """The difference in roughness, at two scales."""
        wide = 3 * self.smooth_regions(self._roughness, _LOCAL_STEP_COUNT)
        return self.graph.compute_edge_distances(np.array([self._roughness, wide]))

    @cached_property
    def intensity(self) -> np.ndarray:
        """Each region's brightness, standardized."""
        colors = self.graph.colors
        return self._standardize(colors[0] if self._is_lab else colors.mean(axis=0))

    @cached_property
    def ridge(self) -> np.ndarray:
        """How much brighter each region is than its neighbors, standardized."""
        smoothed = self.smooth_regions(self.intensity, _LOCAL_STEP_COUNT)
        return self._standardize(self.intensity - smoothed)

    @cached_property
    def wide_ridge(self) -> np.ndarray:
        """Like `ridge`, against wider surroundings."""
        smoothed = self.smooth_regions(self.intensity, _WIDE_STEP_COUNT)
        return self._standardize(self.intensity - smoothed)

    @cached_property
    def color_codebook(self) -> Codebook:
        """The regions' colors."""
        return Codebook(self._colors, self.graph.sizes, _COLOR_BANDWIDTH)

    @cached_property
    def texture_codebook(self) -> Codebook:
        """Their colors, mixed with the neighbors', and their roughness."""
        colors = [0.5 * (row + self.smooth_regions(row, 2)) for row in self._colors]
        features = np.array([*colors, 0.5 * self._roughness])
        return Codebook(features, self.graph.sizes, _JOINT_BANDWIDTH)

    @cached_property
    def context(self) -> np.ndarray:
        """Color and roughness in each region, and at two wider scales."""
        rows = [*self._colors, 0.5 * self._roughness]
        local_rows = [self.smooth_regions(row, 2) for row in rows]
        wide_rows = [self.smooth_regions(row, _WIDE_STEP_COUNT) for row in local_rows]
        return np.array([*rows, *local_rows, *wide_rows])

    @cached_property
    def is_on_border(self) -> np.ndarray:
        """Whether each region touches a side of the image, judged by its centroid."""
        extent = (np.array(self.shape) - 1) * self.spacing
        centroids = self.graph.centroids
        depths = np.minimum(centroids, extent[:, None] - centroids)[extent > 0]
        return np.asarray(depths.min(axis=0) < 0.7 * self.graph.sizes ** (1 / self.graph.ndim))

    @cached_property
    def _weights(self) -> np.ndarray:
        """In all statistics: almost 0 in and beside a constant area, such as padding."""
        is_constant = self.graph.gradients < _MAX_CONSTANT_GRADIENT
        is_near = self.smooth_regions(is_constant.astype(np.float32), 2) > _MIN_CONSTANT_SHARE
        return np.where(is_near, _CONSTANT_WEIGHT, np.float32(1))

    @cached_property
    def _edge_weights(self) -> np.ndarray:
        graph = self.graph
        weights = self._weights.take(graph.sources) + self._weights.take(graph.targets)
        return np.asarray(graph.areas * weights)

    @cached_property
    def _colors(self) -> np.ndarray:
        colors = self.graph.colors
        colors = colors - np.average(colors, axis=1, weights=self._weights, keepdims=True)
        variance = np.average(np.square(colors).sum(axis=0), weights=self._weights)
        colors /= np.sqrt(variance) + _EPSILON
        return np.asarray(colors * _LAB_SCALES if self._is_lab else colors)

    @cached_property
    def _roughness(self) -> np.ndarray:
        gradients = self.graph.gradients
        relative = gradients / (gradients.mean() + _EPSILON)
        return self.smooth_regions(np.log(relative + _ROUGHNESS_FLOOR))

    def _standardize(self, values: np.ndarray) -> np.ndarray:
        weights = self.graph.sizes * self._weights
        values = values - np.average(values, weights=weights)
        deviation = np.sqrt(np.average(np.square(values), weights=weights))
        return np.asarray(values / (deviation + _EPSILON)).clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)

    def _divide_by_mean(self, values: np.ndarray) -> np.ndarray:
        weights = self._edge_weights
        mean = (values * weights).sum() / (weights.sum() + _EPSILON)
        return np.asarray(np.minimum(values / (mean + _EPSILON), _MAX_RELATIVE_CONTRAST))

    def _compare_with_surroundings(self, values: np.ndarray) -> np.ndarray:
        """Divide a value of the borders by its local mean, so that texture counts for little."""
        means = self.smooth_regions(self.average_edges(values), _LOCAL_STEP_COUNT)
        surroundings = 0.5 * (means.take(self.graph.sources) + means.take(self.graph.targets))
        return np.log1p(values / (surroundings + _CONTRAST_FLOOR))
