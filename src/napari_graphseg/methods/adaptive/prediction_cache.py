"""Reuse the network's prediction of each group of strokes from one solve to the next."""

import hashlib

import numpy as np

from napari_graphseg.network.objects import ObjectPrediction, ObjectPredictor
from napari_graphseg.network.sources import ImageSource


class PredictionCache:
    """Keeps an `ObjectPredictor` for each group, which skips the windows that have not changed."""

    def __init__(self, source: ImageSource, min_cell_size: float) -> None:
        self._arguments = source, min_cell_size
        self._entries: dict[bytes, tuple[ObjectPredictor, bytes, ObjectPrediction]] = {}
        self._used_keys: set[bytes] = set()

    def predict_object(self, positive: np.ndarray, negative: np.ndarray) -> ObjectPrediction:
        """Predict the object under the (N, D) `positive` pixels, which excludes `negative` ones."""
        key = hashlib.sha256(positive.tobytes()).digest()
        digest = hashlib.sha256(negative.tobytes()).digest()
        self._used_keys.add(key)
        entry = self._entries.get(key)
        if entry is None or entry[1] != digest:
            predictor = entry[0] if entry else ObjectPredictor(*self._arguments)
            self._entries[key] = predictor, digest, predictor.predict_object(positive, negative)
            predictor.evict_unused()
        return self._entries[key][2]

    def evict_unused(self) -> None:
        """Drop the groups that were not requested since the previous call."""
        self._entries = {key: self._entries[key] for key in self._used_keys & self._entries.keys()}
        self._used_keys = set()
