"""Links the detections of consecutive frames, and learns how the objects move while it does."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from napari_graphseg.tracking.assignment import assign_divisions, assign_links
from napari_graphseg.tracking.detections import Detections
from napari_graphseg.tracking.drift import MIN_OBJECT_COUNT, estimate_drift, estimate_flow
from napari_graphseg.tracking.hypotheses import (
    Hypotheses,
    HypothesisScorer,
    MotionModel,
    OpenTracks,
)

DEFAULT_MAX_GAP = 2
NO_PREDECESSOR = -1

_MIN_DEVIATION_PER_RADIUS = 0.15
_MAX_INITIAL_DEVIATION_PER_RADIUS = 2  # unless several objects show that they move further
_DRIFT_TOLERANCE_PER_RADIUS = 0.7
_INITIAL_SIZE_DEVIATION = 0.2
_INITIAL_SHAPE_DEVIATION = 0.1
_MIN_SIZE_DEVIATION = 0.06
_MIN_SHAPE_DEVIATION = 0.03
_DEVIATION_PER_MEDIAN = 1.4  # of the absolute value of one coordinate
_VELOCITY_SMOOTHING = 0.6  # the weight of the newest displacement
_MEMORY_LINK_COUNT = 50  # the weight of earlier frames in the model, as a number of links
_INITIAL_LINK_COUNT = 3


class Linker:
    """Links one frame at a time. Its memory does not grow with the number of frames.

    A *node* is the index of a detection among those of all frames, in order.

    Parameters
    ----------
    max_gap : int
        The number of consecutive frames in which an object may be missing.
    min_deviation_per_radius : float
        A lower limit for the expected displacement per frame, relative to the median radius.
    """

    def __init__(
        self,
        max_gap: int = DEFAULT_MAX_GAP,
        min_deviation_per_radius: float = _MIN_DEVIATION_PER_RADIUS,
    ) -> None:
        self._max_gap = max_gap
        self._min_deviation_per_radius = min_deviation_per_radius
        self._tracks: OpenTracks | None = None
        self._node_count = 0
        self._model: MotionModel | None = None
        self._link_count = _INITIAL_LINK_COUNT
        # The regression of displacement on velocity, which is 0 for Brownian motion.
        self._velocity_products = np.zeros(2)

    def link_frame(self, detections: Detections) -> np.ndarray:
        """Return the node that precedes each detection, or `NO_PREDECESSOR`.

        The two daughters of a division have the same predecessor.
        """
        tracks = self._tracks
        new_tracks = self._start_tracks(detections)
        predecessors = np.full(len(detections), NO_PREDECESSOR)
        if tracks is None or not len(tracks):
            self._tracks = new_tracks
            return predecessors
        own_motion = self._get_persistence() * tracks.velocities
        flow = np.zeros_like(own_motion)
        is_missing = tracks.gap_lengths < self._max_gap
        if len(detections):
            links, divisions, flow = self._assign_links(tracks, own_motion, detections)
            for hypotheses in (links, divisions):
                predecessors[hypotheses.targets] = tracks.nodes[hypotheses.sources, None]
                is_missing[hypotheses.sources] = False
            self._continue_tracks(tracks, new_tracks, links, flow)
            new_tracks.ages[divisions.targets] = 1
        missing_tracks = replace(
            tracks,
            positions=tracks.positions + own_motion + flow,
            gap_lengths=tracks.gap_lengths + 1,
            ages=tracks.ages + 1,
        )
        self._tracks = new_tracks.append(missing_tracks, is_missing)
        return predecessors

    def _start_tracks(self, detections: Detections) -> OpenTracks:
        count = len(detections)
        self._node_count += count
        return OpenTracks(
            nodes=np.arange(self._node_count - count, self._node_count),
            positions=detections.positions,
            sizes=detections.sizes,
            shapes=detections.shapes,
            is_clipped=detections.is_clipped,
            velocities=np.zeros_like(detections.positions),
            gap_lengths=np.zeros(count, int),
            ages=np.full(count, np.inf),
        )

    def _assign_links(
        self, tracks: OpenTracks, own_motion: np.ndarray, detections: Detections
    ) -> tuple[Hypotheses, Hypotheses, np.ndarray]:
        """Return the links, the divisions, and the shared displacement at each track.

        A first assignment refines the shared displacement and the model for the final one.
        """
        tree = KDTree(detections.positions)
        counts = len(tracks), len(detections)
        radius = float(np.median(tracks.radii))
        positions = tracks.positions + own_motion
        tolerance = _DRIFT_TOLERANCE_PER_RADIUS * radius
        if self._model is not None:
            tolerance = max(tolerance, self._model.position_deviation)
        flow = np.broadcast_to(estimate_drift(positions, tree, tolerance), positions.shape)
        model = self._model or self._create_model(positions + flow, tree, radius)

        scorer = HypothesisScorer(tracks, positions + flow, detections, tree, model)
        links = assign_links(scorer.score_links(), *counts)
        links = links.select(tracks.gap_lengths[links.sources] == 0)
        displacements = detections.positions[links.targets[:, 0]] - positions[links.sources]
        if len(links) >= MIN_OBJECT_COUNT:
            flow = estimate_flow(positions, links.sources, displacements)
        if len(links):
            residuals = displacements - flow[links.sources]
            model = self._update_model(model, tracks, detections, links, residuals)
            self._model = model

        scorer = HypothesisScorer(tracks, positions + flow, detections, tree, model)
        candidates = scorer.score_links()
        links = assign_links(candidates, *counts)
        return *assign_divisions(candidates, links, scorer.score_divisions(), counts), flow

    def _create_model(self, positions: np.ndarray, tree: KDTree, radius: float) -> MotionModel:
        deviation = float(np.median(tree.query(positions)[0]))
        if min(len(positions), tree.n) < MIN_OBJECT_COUNT:
            deviation = min(deviation, _MAX_INITIAL_DEVIATION_PER_RADIUS * radius)
        deviation = max(deviation, self._min_deviation_per_radius * radius)
        return MotionModel(deviation, _INITIAL_SIZE_DEVIATION, _INITIAL_SHAPE_DEVIATION)

    def _update_model(
        self,
        model: MotionModel,
        tracks: OpenTracks,
        detections: Detections,
        links: Hypotheses,
        residuals: np.ndarray,
    ) -> MotionModel:
        """Blend `model` with the median changes along `links`."""
        weight = len(links) / (len(links) + self._link_count)
        self._link_count = min(self._link_count + len(links), _MEMORY_LINK_COUNT)

        def blend_estimate(old: float, changes: np.ndarray, minimum: float) -> float:
            new = _DEVIATION_PER_MEDIAN * float(np.median(np.abs(changes)))
            return max(old + weight * (new - old), minimum)

        targets = links.targets[:, 0]
        size_changes = np.log(detections.sizes[targets] / tracks.sizes[links.sources])
        shape_changes = detections.shapes[targets] - tracks.shapes[links.sources]
        min_deviation = self._min_deviation_per_radius * float(np.median(tracks.radii))
        distances = np.linalg.norm(residuals, axis=1) / np.sqrt(residuals.shape[1] + 1)
        return MotionModel(
            blend_estimate(model.position_deviation, distances, min_deviation),
            blend_estimate(model.size_deviation, size_changes, _MIN_SIZE_DEVIATION),
            blend_estimate(
                model.shape_deviation, np.linalg.norm(shape_changes, axis=1), _MIN_SHAPE_DEVIATION
            ),
        )

    def _continue_tracks(
        self, tracks: OpenTracks, new_tracks: OpenTracks, links: Hypotheses, flow: np.ndarray
    ) -> None:
        """Copy the age and update the velocity of each linked track, in `new_tracks`."""
        sources = links.sources
        targets = links.targets[:, 0]
        velocities = tracks.velocities[sources]
        displacements = new_tracks.positions[targets] - tracks.positions[sources] - flow[sources]
        is_consecutive = tracks.gap_lengths[sources, None] == 0
        displacements = np.where(is_consecutive, displacements, velocities)
        self._velocity_products += (displacements * velocities).sum(), (velocities**2).sum()
        weights = np.where(velocities.any(axis=1, keepdims=True), _VELOCITY_SMOOTHING, 1)
        new_tracks.velocities[targets] = velocities + weights * (displacements - velocities)
        new_tracks.ages[targets] = tracks.ages[sources] + 1

    def _get_persistence(self) -> float:
        covariance, variance = self._velocity_products
        return float(np.clip(covariance / variance, 0, 1)) if variance else 0.5
