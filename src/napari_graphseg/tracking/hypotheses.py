"""Scores the possible links and divisions between the open tracks and the next frame.

A score is the log-likelihood ratio of a hypothesis against the alternative that its track has
ended and its objects are new. Residuals follow Student's t distribution, whose tails allow for an
occasional jump.
"""

from dataclasses import dataclass, fields
from math import lgamma, log, pi
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from napari_graphseg.tracking.detections import (
    Detections,
    compute_border_distances,
    compute_radii,
)

_DEGREES_OF_FREEDOM = 5
_NEIGHBOR_COUNT = 6
_MAX_DEVIATIONS = 7  # the longest link, in standard deviations
_MIN_RANGE_PER_RADIUS = 3  # a link of this length is considered even if nothing else moves
_DEVIATION_PER_SPEED = 0.3
_CLIPPED_DEVIATION_PER_RADIUS = 0.3  # the border shifts the centroid of a clipped object
_CLIPPED_SIZE_DEVIATION = 0.6

# Probabilities for one object on one frame.
_END_PROBABILITY = 0.02
_START_PROBABILITY = 0.01
_BORDER_PROBABILITY = 0.2  # that a track starts or ends within reach of the border
_DIVISION_PROBABILITY = 0.05
_REPEATED_DIVISION_FACTOR = 0.05  # for a daughter that is at most `_MIN_CYCLE_FRAMES` old
_MIN_CYCLE_FRAMES = 3
_GAP_FACTOR = 0.3  # for each frame without a detection

_CELL_WIDTH_PER_RADIUS = 7  # a new object is uniformly distributed in a cube of this width
_NEW_SIZE_DEVIATION = 0.5  # sizes are compared by their logarithms
_SHAPE_WEIGHT = 1.0
_MAX_SHAPE_PENALTY = 3.0

_DAUGHTER_SIZE_RATIO = 0.55
_DAUGHTER_SIZE_DEVIATION = 0.3
_SISTER_SIZE_DEVIATION = 0.25
_MAX_SISTER_SIZE_RATIO = 3  # a smaller object is a fragment or debris
_MAX_DAUGHTER_SIZE_RATIO = 1.25
_MIDPOINT_DEVIATION_PER_RADIUS = 0.3
_SEPARATION_DEVIATION_PER_RADIUS = 1.6


@dataclass(frozen=True)
class MotionModel:
    """The standard deviations of the change of an object between consecutive frames."""

    position_deviation: float
    size_deviation: float
    shape_deviation: float


@dataclass(frozen=True, eq=False)
class OpenTracks:
    """The N tracks that the next frame may continue.

    Attributes
    ----------
    nodes : (N,) ndarray of int
        The index of the last detection, among those of all frames.
    positions, sizes, shapes, is_clipped : ndarray
        As in `Detections`. The position of a missing object is extrapolated.
    velocities : (N, ndim) ndarray
        The displacement per frame, relative to the neighbors.
    gap_lengths : (N,) ndarray of int
        The number of frames since the last detection.
    ages : (N,) ndarray of float
        The number of frames since the last division, or infinity.
    """

    nodes: np.ndarray
    positions: np.ndarray
    sizes: np.ndarray
    shapes: np.ndarray
    is_clipped: np.ndarray
    velocities: np.ndarray
    gap_lengths: np.ndarray
    ages: np.ndarray

    def __len__(self) -> int:
        return len(self.nodes)

    @property
    def radii(self) -> np.ndarray:
        """The equivalent radius of each object."""
        return compute_radii(self.sizes, self.positions.shape[1])

    def append(self, other: Self, mask: np.ndarray) -> Self:
        """Return these tracks, followed by those of `other` where `mask` is True."""
        names = [field.name for field in fields(self)]
        arrays = [(getattr(self, name), getattr(other, name)[mask]) for name in names]
        return type(self)(*map(np.concatenate, arrays))


@dataclass(frozen=True, eq=False)
class Hypotheses:
    """Each of `sources` continues as its row of `targets`: one object, or two daughters."""

    sources: np.ndarray
    targets: np.ndarray
    scores: np.ndarray

    def __len__(self) -> int:
        return len(self.sources)

    def select(self, key: np.ndarray) -> "Hypotheses":
        """Return the subset that a boolean mask or an index array selects."""
        return Hypotheses(self.sources[key], self.targets[key], self.scores[key])


class HypothesisScorer:
    """Scores the nearest `detections` of each of `tracks`, which are expected at `predictions`."""

    def __init__(
        self,
        tracks: OpenTracks,
        predictions: np.ndarray,
        detections: Detections,
        tree: KDTree,
        model: MotionModel,
    ) -> None:
        self._tracks = tracks
        self._detections = detections
        self._model = model
        self._ndim = predictions.shape[1]
        self._radii = tracks.radii
        speeds = np.linalg.norm(tracks.velocities, axis=1)
        variances = model.position_deviation**2 + (_DEVIATION_PER_SPEED * speeds) ** 2
        self._deviations = np.sqrt(variances * (1 + tracks.gap_lengths))
        neighbor_ranks = list(range(1, min(_NEIGHBOR_COUNT, len(detections)) + 1))
        distances, neighbors = tree.query(predictions, neighbor_ranks)
        self._distances: np.ndarray = np.asarray(distances)
        self._neighbors: np.ndarray = np.asarray(neighbors)
        self._offsets = detections.positions[self._neighbors] - predictions[:, None]
        ranges = np.maximum(_MAX_DEVIATIONS * self._deviations, _MIN_RANGE_PER_RADIUS * self._radii)
        self._is_in_range = self._distances < ranges[:, None]
        self._size_changes = np.log(detections.sizes[self._neighbors] / tracks.sizes[:, None])

        is_leaving = self._is_near_border(predictions, self._radii) | tracks.is_clipped
        end_probabilities = np.where(is_leaving, _BORDER_PROBABILITY, _END_PROBABILITY)
        # A track that is already missing has paid for its end.
        self._source_scores = np.where(
            tracks.gap_lengths > 0,
            tracks.gap_lengths * log(_GAP_FACTOR)
            - 2 * np.log(end_probabilities / _END_PROBABILITY),
            -np.log(end_probabilities),
        )
        self._target_scores = self._score_targets()[self._neighbors]

    def score_links(self) -> Hypotheses:
        """Return the links that are more likely than the end of their track."""
        tracks = self._tracks
        detections = self._detections
        is_clipped = tracks.is_clipped[:, None] | detections.is_clipped[self._neighbors]
        clipping_deviations = is_clipped * _CLIPPED_DEVIATION_PER_RADIUS * self._radii[:, None]
        deviations = np.hypot(self._deviations[:, None], clipping_deviations)
        size_deviations = np.where(is_clipped, _CLIPPED_SIZE_DEVIATION, self._model.size_deviation)
        shape_changes = detections.shapes[self._neighbors] - tracks.shapes[:, None]
        shape_residuals = (shape_changes**2).sum(axis=-1) / self._model.shape_deviation**2
        shape_penalties = np.minimum(_SHAPE_WEIGHT * np.log1p(shape_residuals), _MAX_SHAPE_PENALTY)
        scores = (
            self._source_scores[:, None]
            + self._target_scores
            + _compute_log_density(self._distances, deviations, self._ndim)
            + _compute_log_density(self._size_changes, size_deviations)
            - np.where(is_clipped, _SHAPE_WEIGHT, shape_penalties)
        )
        sources, ranks = np.nonzero(self._is_in_range & (scores > 0))
        return Hypotheses(sources, self._neighbors[sources, ranks, None], scores[sources, ranks])

    def score_divisions(self) -> Hypotheses:
        """Return the divisions that are more likely than the end of their track."""
        first_ranks, second_ranks = np.triu_indices(self._neighbors.shape[1], 1)
        is_in_range = self._is_in_range[:, first_ranks] & self._is_in_range[:, second_ranks]
        sources, pair_indices = np.nonzero(is_in_range)
        first = sources, first_ranks[pair_indices]
        second = sources, second_ranks[pair_indices]
        radii = self._radii[sources]
        deviations = self._deviations[sources]
        midpoints = np.linalg.norm(self._offsets[first] + self._offsets[second], axis=1) / 2
        separations = np.linalg.norm(self._offsets[first] - self._offsets[second], axis=1)
        midpoint_deviations = np.hypot(deviations, _MIDPOINT_DEVIATION_PER_RADIUS * radii)
        separation_deviations = np.hypot(deviations, _SEPARATION_DEVIATION_PER_RADIUS * radii)
        mean_changes = (self._size_changes[first] + self._size_changes[second]) / 2
        size_differences = self._size_changes[first] - self._size_changes[second]
        has_clipped_target = self._detections.is_clipped[self._neighbors]
        is_clipped = self._tracks.is_clipped[sources]
        is_clipped = is_clipped | has_clipped_target[first] | has_clipped_target[second]
        clipping_deviations = is_clipped * _CLIPPED_SIZE_DEVIATION
        daughter_deviations = np.hypot(_DAUGHTER_SIZE_DEVIATION, clipping_deviations / 2)
        sister_deviations = np.hypot(_SISTER_SIZE_DEVIATION, clipping_deviations)
        is_young = self._tracks.ages[sources] <= _MIN_CYCLE_FRAMES
        scores = (
            log(2 * _DIVISION_PROBABILITY)  # the daughters are in either order
            + is_young * log(_REPEATED_DIVISION_FACTOR)
            + self._source_scores[sources]
            + self._target_scores[first]
            + self._target_scores[second]
            + _compute_log_density(midpoints, midpoint_deviations, self._ndim)
            + _compute_log_density(separations, separation_deviations, self._ndim)
            + _compute_log_density(mean_changes - log(_DAUGHTER_SIZE_RATIO), daughter_deviations)
            + _compute_log_density(size_differences, sister_deviations)
        )
        targets = np.column_stack([self._neighbors[first], self._neighbors[second]])
        is_plausible = np.abs(size_differences) < log(_MAX_SISTER_SIZE_RATIO)
        is_plausible &= mean_changes < log(_MAX_DAUGHTER_SIZE_RATIO)
        is_candidate = (is_plausible | is_clipped) & (scores > 0)
        return Hypotheses(sources, targets, scores).select(is_candidate)

    def _score_targets(self) -> np.ndarray:
        """Return the negative log-likelihood that each detection is a new object."""
        detections = self._detections
        radii = detections.radii
        is_entering = self._is_near_border(detections.positions, radii) | detections.is_clipped
        probabilities = np.where(is_entering, _BORDER_PROBABILITY, _START_PROBABILITY)
        scale = max(float(np.median(radii)), self._model.position_deviation)
        log_volume = self._ndim * log(_CELL_WIDTH_PER_RADIUS * scale)
        size_density = _compute_log_density(np.zeros(1), _NEW_SIZE_DEVIATION)
        return np.asarray(log_volume - np.log(probabilities) - size_density)

    def _is_near_border(self, positions: np.ndarray, radii: np.ndarray) -> np.ndarray:
        distances = compute_border_distances(positions, self._detections.extent)
        return np.asarray(distances < radii + self._model.position_deviation)


def _compute_log_density(
    distances: np.ndarray, deviations: np.ndarray | float, ndim: int = 1
) -> np.ndarray:
    """Return the log-density of an isotropic `ndim`-dimensional t distribution at `distances`."""
    exponent = (_DEGREES_OF_FREEDOM + ndim) / 2
    constant = lgamma(exponent) - lgamma(_DEGREES_OF_FREEDOM / 2)
    constant -= ndim / 2 * log(_DEGREES_OF_FREEDOM * pi)
    squared_residuals = (distances / deviations) ** 2 / _DEGREES_OF_FREEDOM
    return np.asarray(constant - ndim * np.log(deviations) - exponent * np.log1p(squared_residuals))
