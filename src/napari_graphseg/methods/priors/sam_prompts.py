"""Prompt Segment Anything with a label's seeds, and score its masks against all seeds."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from hashlib import sha256
from threading import Lock
from typing import Generic, TypeVar

import cv2
import numpy as np

from napari_graphseg.methods.priors.sam_model import MASK_SIZE, SamNetwork

_Value = TypeVar("_Value")

# Few points give the cleanest masks. More are tried if those masks miss the seeds.
_PROMPT_POINT_COUNTS = (2, 8)
_SUFFICIENT_SCORE = 0.8  # no further prompt is tried after a mask with this score
_MIN_SCORE = 0.3  # a mask with no higher score has confidence 0
_FALSE_POSITIVE_PENALTY = 2.0  # for covering another label's seeds, relative to missing a seed
_LOGIT_SCALE = 8  # logits are cached as int8, in steps of 1 / _LOGIT_SCALE
_MIN_LOGIT = -4  # pixels with lower logits, a probability of 2%, are outside a mask's bounding box
_KMEANS_SAMPLE_SIZE = 500
_KMEANS_ITERATIONS = 5


class _LruCache(Generic[_Value]):
    """A thread-safe LRU cache. Unlike `lru_cache`, it holds no reference to the inputs."""

    def __init__(self, max_size: int) -> None:
        self._max_size = max_size
        self._lock = Lock()
        self._values: dict[Hashable, _Value] = {}

    def get_or_compute(self, key: Hashable, compute_value: Callable[[], _Value]) -> _Value:
        with self._lock:
            value = self._values.pop(key) if key in self._values else compute_value()
            self._values[key] = value
            if len(self._values) > self._max_size:
                del self._values[next(iter(self._values))]
            return value


# Each cache holds about 200 MB when it is full.
_EMBEDDING_CACHE = _LruCache[object](12)
_MASK_CACHE = _LruCache[tuple[np.ndarray, np.ndarray]](1000)


@dataclass(frozen=True, eq=False)
class MaskPrediction:
    """One label's mask, as (MASK_SIZE, MASK_SIZE) `logits`, and a `confidence` in [0, 1]."""

    logits: np.ndarray
    confidence: float

    def compute_probabilities(self, shape: tuple[int, ...]) -> tuple[tuple[slice, ...], np.ndarray]:
        """Resize the mask to `shape`. Return its bounding slices and the probabilities in them."""
        logits = cv2.resize(self.logits, shape[::-1])
        left, top, width, height = cv2.boundingRect((logits > _MIN_LOGIT).view(np.uint8))
        slices = (slice(top, top + height), slice(left, left + width))
        return slices, 0.5 + 0.5 * np.tanh(logits[slices] / 2)


class SamImagePredictor:
    """Predicts masks in one RGB image. Predictors of equal images share embeddings and masks.

    Parameters
    ----------
    model : SamNetwork
    render_image : callable
        Returns the (height, width, 3) float32 image, so that it need not stay in memory.
    """

    def __init__(self, model: SamNetwork, render_image: Callable[[], np.ndarray]) -> None:
        rgb = render_image()
        self._model = model
        self._render_image = render_image
        self._shape = rgb.shape[:2]
        self._cache_key = (model.name, self._shape, sha256(rgb.data).digest())

    def get_embedding(self) -> object:
        """Return the image's embedding, computing it unless it is cached."""
        return _EMBEDDING_CACHE.get_or_compute(
            self._cache_key, lambda: self._model.embed_image(self._render_image())
        )

    def predict_mask(
        self, points: np.ndarray, point_labels: np.ndarray, target_label: int
    ) -> MaskPrediction:
        """Return the mask that best separates the (S, 2) `points` of `target_label` from others."""
        rows, columns = ((points + 0.5) / self._shape * MASK_SIZE).astype(int).T
        seed_counts = np.maximum(np.bincount(point_labels), 1)
        best_score = -1.0
        best_logits = np.empty(0)
        for point_count in _PROMPT_POINT_COUNTS:
            prompt = select_prompt_points(points[point_labels == target_label], point_count)
            for logits, predicted_iou in zip(*self._decode_masks(prompt), strict=True):
                coverage = np.bincount(point_labels, logits[rows, columns] > 0) / seed_counts
                other_coverage = coverage.sum() - coverage[target_label]
                specificity = max(1 - _FALSE_POSITIVE_PENALTY * other_coverage, 0)
                score = predicted_iou * coverage[target_label] * specificity
                if score > best_score:
                    best_score = score
                    best_logits = logits
            if best_score >= _SUFFICIENT_SCORE:
                break
        confidence = float(best_score**2) if best_score > _MIN_SCORE else 0.0
        return MaskPrediction(best_logits / np.float32(_LOGIT_SCALE), confidence)

    def _decode_masks(self, prompt: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the quantized logits and the predicted IoUs for the pixel indices `prompt`."""
        relative_points = (prompt + 0.5) / self._shape

        def run_decoder() -> tuple[np.ndarray, np.ndarray]:
            logits, predicted_ious = self._model.predict_masks(
                self.get_embedding(), relative_points
            )
            return np.rint(logits * _LOGIT_SCALE).clip(-127, 127).astype(np.int8), predicted_ious

        return _MASK_CACHE.get_or_compute((self._cache_key, relative_points.tobytes()), run_decoder)


def select_prompt_points(points: np.ndarray, max_count: int) -> np.ndarray:
    """Return up to `max_count` of the (P, 2) `points`: those nearest to their k-means centers.

    Examples
    --------
    >>> stroke = np.array([[0, column] for column in range(6)])
    >>> select_prompt_points(stroke, 2).tolist()
    [[0, 1], [0, 4]]
    """
    sample = points[:: max(len(points) // _KMEANS_SAMPLE_SIZE, 1)]

    def compute_squared_distances(centers: np.ndarray) -> np.ndarray:
        return np.asarray(np.square(sample[:, None] - centers).sum(axis=2))

    # Farthest-point initialization. The first point replaces the mean.
    centers = sample.mean(axis=0, keepdims=True)
    for center_count in range(min(max_count, len(sample))):
        farthest_point = sample[compute_squared_distances(centers).min(axis=1).argmax()]
        centers = np.vstack([centers[:center_count], farthest_point])
    for _ in range(_KMEANS_ITERATIONS):
        clusters = compute_squared_distances(centers).argmin(axis=1)
        centers = np.array(
            [sample[clusters == index].mean(axis=0) for index in np.unique(clusters)]
        )
    prompt: np.ndarray = sample[np.unique(compute_squared_distances(centers).argmin(axis=0))]
    return prompt
