"""Appearance models of the labels, fitted on weighted regions."""

import numpy as np

_TREE_DEPTH = 8  # the codebook has 2**8 entries
_DISCRIMINANT_RIDGE = 0.03


class Codebook:
    """A kernel density estimator on (F, R) `features`, quantized by a k-d tree."""

    def __init__(self, features: np.ndarray, sizes: np.ndarray, bandwidth: float) -> None:
        codes = np.zeros(len(sizes), np.intp)
        weights = np.sqrt(sizes, dtype=float)
        weighted = features * weights
        weighted_squares = features * weighted
        regions = np.arange(len(sizes))
        for depth in range(_TREE_DEPTH + 1):
            count = 1 << depth
            masses = np.bincount(codes, weights, count) + 1e-9
            centers = np.array([np.bincount(codes, row, count) for row in weighted]) / masses
            if depth < _TREE_DEPTH:
                squares = np.array([np.bincount(codes, row, count) for row in weighted_squares])
                axes = np.argmax(squares - masses * np.square(centers), axis=0)
                thresholds = centers[axes, np.arange(count)] + 1e-5
                values = features.take((axes * len(sizes)).take(codes) + regions)
                codes = 2 * codes + (values > thresholds.take(codes))
        self._codes = codes
        distances = sum(np.square(row[:, None] - row) for row in centers.astype(np.float32))
        # Heavy tails, so that a color far from every stroke still favors the nearer label.
        roots = np.asarray(1 / (1 + distances / np.float32(6 * bandwidth**2)))
        self._kernel: np.ndarray = roots * np.square(roots)
        self._image_density = self._estimate_density((masses / masses.sum())[None])

    def predict_probabilities(self, weights: np.ndarray, pseudocount: float = 0.05) -> np.ndarray:
        """Compute (G, R) probabilities from the examples in (G, R) `weights`, with equal priors.

        `pseudocount` is added to each density, relative to the whole image's.
        """
        counts = self._count_codes(weights)
        counts /= counts.sum(axis=1, keepdims=True) + 1e-12
        ratios = self._estimate_density(counts) / self._image_density + np.float32(pseudocount)
        return np.asarray((ratios / ratios.sum(axis=0)).take(self._codes, axis=1))

    def _count_codes(self, weights: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(self._codes, row, len(self._kernel)) for row in weights])

    def _estimate_density(self, counts: np.ndarray) -> np.ndarray:
        return np.asarray(np.einsum("gm,mn->gn", counts.astype(np.float32), self._kernel))


def compute_discriminant_scores(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Score (F, R) `features` for each row of (G, R) `weights`, by linear discriminant analysis."""
    weights = weights / (weights.sum(axis=1, keepdims=True) + np.float32(1e-12))
    means = np.einsum("gr,fr->gf", weights, features)
    scatter = np.einsum("fr,hr->fh", features * weights.mean(axis=0), features).astype(float)
    scatter -= np.einsum("gf,gh->fh", means, means) / len(means)
    scatter += _DISCRIMINANT_RIDGE * np.eye(len(features))
    slopes = np.linalg.solve(scatter, means.T).T.astype(np.float32)
    offsets = 0.5 * (slopes * means).sum(axis=1, keepdims=True)
    return np.asarray(np.einsum("gf,fr->gr", slopes, features) - offsets)
