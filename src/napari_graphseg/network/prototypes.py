"""Summaries of positive and negative strokes in the encoder's feature space."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from napari_graphseg.network.runtime import Features

# These are fixed by the training.
_DISCRIMINANT_SAMPLE_COUNT = 128
_KEY_COUNT = 48
_RIDGE = 0.1

Prototypes = dict[str, np.ndarray]
"""The decoder's inputs that describe the strokes, by name."""


@dataclass(frozen=True, eq=False)
class FeatureSamples:
    """The (N, C) vectors of three encoder tensors at N cells."""

    linear: np.ndarray
    kernel: np.ndarray
    context: np.ndarray

    @classmethod
    def from_mask(cls, features: Features, mask: np.ndarray, max_count: int = 1024) -> Self:
        """Sample at most `max_count` of the cells that `mask` flags, evenly."""
        index = np.flatnonzero(mask)
        cells = np.unravel_index(_sample_evenly(index, min(len(index), max_count)), mask.shape)
        names = "linear", "kernel", "level1"
        return cls(*(features.sample_tensor(name, cells) for name in names))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Pool samples from several windows, images or classes."""
        return cls(
            np.concatenate([part.linear for part in parts]),
            np.concatenate([part.kernel for part in parts]),
            np.concatenate([part.context for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.linear)


def fit_prototypes(
    positive: FeatureSamples, negative: FeatureSamples, has_negative_strokes: bool = True
) -> Prototypes:
    """Fit a linear discriminant and kernel keys, as inputs of the decoder.

    Without negative strokes, `negative` holds samples of the whole image.
    """
    sides = positive, negative
    samples = np.array([_sample_evenly(side.linear, _DISCRIMINANT_SAMPLE_COUNT) for side in sides])
    means = samples.mean(axis=1, dtype=np.float64)
    centered = np.concatenate(samples - means[:, None])
    covariance = np.einsum("nf,ng->fg", centered, centered) / len(centered)
    mean_difference = means[0] - means[1]
    slope = np.linalg.solve(covariance + _RIDGE * np.eye(len(covariance)), mean_difference)
    slope /= slope @ mean_difference + 1
    context = [side.context.mean(axis=0) for side in sides]
    prototypes = {
        "slope": slope,
        "offset": -slope @ means.mean(axis=0),
        "keys": [_sample_evenly(side.kernel, _KEY_COUNT) for side in sides],
        "context": np.concatenate([*context, [True, has_negative_strokes]]),
    }
    return {name: np.asarray(value, np.float32)[None] for name, value in prototypes.items()}


def _sample_evenly(rows: np.ndarray, count: int) -> np.ndarray:
    """Take `count` evenly spaced rows, with repetition if there are fewer."""
    return rows[(2 * np.arange(count) + 1) * len(rows) // max(2 * count, 1)]
