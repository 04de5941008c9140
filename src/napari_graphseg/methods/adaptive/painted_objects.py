"""From strokes to the network's prediction of each label's objects."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.graph.seeds import NodeSeeds
from napari_graphseg.methods.adaptive.object_maps import ObjectMaps, pack_object_maps
from napari_graphseg.methods.adaptive.prediction_cache import PredictionCache
from napari_graphseg.methods.adaptive.stroke_groups import group_strokes
from napari_graphseg.methods.base import BACKGROUND_ID
from napari_graphseg.network.objects import MIN_STROKE_SIZE

_MIN_VARIANCE = 25.0  # of a label's strokes, in square pixels
_MAX_ELONGATION = 8  # the total variance that counts, over that in the second direction
_SPREAD_EXPONENT = 3  # of the variance
_CONVENTIONAL_BACKGROUND_FACTOR = 1.7  # on its variance, to settle close calls
_BACKGROUND_RANGE = 0.15, 0.65  # a probability outside it becomes 0 or 1
_RIVAL_RADIUS = 4  # in stroke lengths: the network does not see more distant objects' strokes


@dataclass(frozen=True, eq=False)
class SeedPoints:
    """S painted pixels: their (S, D) `points`, their (S,) `labels` 1..K, and the user's `ids`."""

    points: np.ndarray
    labels: np.ndarray
    ids: np.ndarray
    has_unpainted_background: bool

    @classmethod
    def from_seeds(cls, seeds: NodeSeeds) -> Self:
        """Convert seeds on a grid of pixels."""
        points = np.transpose(np.unravel_index(seeds.indices, seeds.shape))
        return cls(points, seeds.labels, seeds.ids, seeds.has_unpainted_background)

    @property
    def label_count(self) -> int:
        """The number of labels, K."""
        return len(self.ids) - 1

    def select_points(self, label: int) -> np.ndarray:
        """Return the coordinates of one label's pixels."""
        return np.asarray(self.points[self.labels == label])


@dataclass(frozen=True, eq=False)
class PaintedObjects:
    """The network's `maps` of L labels. An unpainted background is the last of them.

    Attributes
    ----------
    coarse_maps : ObjectMaps
        Those of the largest windows alone.
    boxes : list of list of BoundingBox
        For each label, the extent of the masks of each group of its strokes.
    background : (L + 1,) ndarray of float32
        For each label, the probability that it is the background: it takes what no object claims.
    confidence : (L + 1,) ndarray of float32
        For each label, the network's estimate of its own accuracy.
    """

    maps: ObjectMaps
    coarse_maps: ObjectMaps
    boxes: list[list[BoundingBox]]
    background: np.ndarray
    confidence: np.ndarray

    @property
    def background_label(self) -> int:
        """The label that is certainly the background, or 0."""
        return int((self.background == 1).argmax())

    @property
    def object_labels(self) -> list[int]:
        """The other labels."""
        return [label for label in range(1, len(self.background)) if self.background[label] < 1]


def predict_painted_objects(
    predictor: PredictionCache,
    seeds: SeedPoints,
    spacing: tuple[float, ...],
    progress: ProgressCallback,
) -> PaintedObjects:
    """Run the network on each group of strokes, except those of a clear background."""
    if seeds.has_unpainted_background:
        background = np.append(np.zeros(seeds.label_count + 1, np.float32), np.float32(1))
    else:
        background = estimate_background(seeds, spacing)
    objects_by_label = []
    boxes: list[list[BoundingBox]] = [[] for _ in background]
    confidence = np.zeros_like(background)
    is_background = background[seeds.labels] > 0
    for label in range(1, len(background)):
        objects = []
        if background[label] < 1:
            for positive in group_strokes(seeds.select_points(label), spacing):
                box = BoundingBox.from_points(positive)
                size = max(np.multiply(box.shape, spacing).max(), MIN_STROKE_SIZE)
                vicinity = BoundingBox.from_points(
                    positive, _RIVAL_RADIUS * size / np.array(spacing)
                )
                is_visible = is_background | vicinity.contains(seeds.points)
                negative = seeds.points.compress(is_visible & (seeds.labels != label), axis=0)
                objects.append(predictor.predict_object(positive, negative))
                boxes[label].append(objects[-1].find_extent(box))
                progress((label - 1) / seeds.label_count)
            confidence[label] = np.mean([prediction.confidence for prediction in objects])
        objects_by_label.append(objects)
    predictor.evict_unused()
    if not confidence.any() and background.max() < 1:
        background[:] = 0  # the network sees no object, so nothing is left for a background
    coarse_objects = [[each.select_coarsest() for each in objects] for objects in objects_by_label]
    maps = pack_object_maps(objects_by_label), pack_object_maps(coarse_objects)
    return PaintedObjects(*maps, boxes, background, confidence)


def estimate_background(seeds: SeedPoints, spacing: tuple[float, ...]) -> np.ndarray:
    """Estimate the probability that each label is the background, from the strokes alone.

    Only the label whose strokes are spread widest can be, and only by its lead over the others.
    Any label but the conventional one must be spread in two directions, since a single line is
    how a long object is painted.
    """
    counts = np.bincount(seeds.labels).clip(1)

    def average_by_label(values: np.ndarray) -> np.ndarray:
        return np.bincount(seeds.labels, values) / counts

    positions = seeds.points.T * np.c_[list(spacing)]
    offsets = [row - average_by_label(row)[seeds.labels] for row in positions]
    covariances = np.transpose([[average_by_label(a * b) for a in offsets] for b in offsets])
    eigenvalues = np.linalg.eigvalsh(covariances)
    variances = eigenvalues.sum(axis=1) + _MIN_VARIANCE
    own_variances = np.minimum(variances, _MAX_ELONGATION * eigenvalues[:, -2] + _MIN_VARIANCE)
    is_conventional = seeds.ids == BACKGROUND_ID
    variances[is_conventional] *= _CONVENTIONAL_BACKGROUND_FACTOR
    own_variances[is_conventional] = variances[is_conventional]
    variances[0] = own_variances[0] = 0
    scores, own_scores = (
        np.array([variances, own_variances]) / variances.max()
    ) ** _SPREAD_EXPONENT
    runner_up = np.sort(scores)[-2]
    leads = np.maximum(own_scores - runner_up, 0) / (scores.sum() - scores + own_scores)
    # Rounded, so that one more stroke seldom invalidates the other objects' solutions.
    probabilities = np.square(leads, dtype=np.float32).round(1)
    probabilities[probabilities < _BACKGROUND_RANGE[0]] = 0
    probabilities[probabilities > _BACKGROUND_RANGE[1]] = 1
    return np.asarray(probabilities)


def flag_backgrounds(background: np.ndarray) -> np.ndarray:
    """Flag label 0 and a probable background: these may have pieces without strokes."""
    return np.append(True, background[1:] > 0.5)
