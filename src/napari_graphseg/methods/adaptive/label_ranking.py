"""The two most probable labels of each region."""

import numpy as np


class LabelRanking:
    """Each region's best label so far or 0, and the `first` and `second` highest probability."""

    def __init__(self, region_count: int) -> None:
        self.labels = np.zeros(region_count, np.int32)
        self.first, self.second = np.zeros((2, region_count), np.float32)

    def add_label(self, label: int, regions: np.ndarray, probability: np.ndarray) -> None:
        """Rank the `probability` of `label` at `regions`."""
        best = self.first[regions]
        self.labels[regions[probability > best]] = label
        self.second[regions] = np.maximum(self.second[regions], np.minimum(best, probability))
        self.first[regions] = np.maximum(best, probability)

    def get_rival_probability(self, label: int, regions: np.ndarray) -> np.ndarray:
        """Return the highest probability at `regions` among the labels other than `label`."""
        return np.where(self.labels[regions] == label, self.second[regions], self.first[regions])
