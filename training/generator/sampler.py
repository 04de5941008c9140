"""Draw random scalars, rotations and smooth fields."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar

import numpy as np
from scipy.spatial.transform import Rotation

Key = TypeVar("Key")
Size = int | tuple[int, ...] | None

MIN_FIELD_SCALE = 1.2
SCALE_RATIO = 1.1  # between the correlation lengths whose bases are cached
BASIS_SIGMA = 0.8  # in node spacings
BASIS_MARGIN = 2  # nodes outside each end of an axis


class Sampler:
    """A seeded source of random values for one sample.

    Parameters
    ----------
    seed : int or tuple of int
    shape : tuple of int
        The sample's shape, (Y, X) or (Z, Y, X).
    """

    def __init__(self, seed: int | tuple[int, ...], shape: tuple[int, ...]) -> None:
        self.rng = np.random.default_rng(seed)
        self.ndim = len(shape)
        self.shape = (1, *shape)[-3:]
        self.side = shape[-1]
        self.axis_mask = np.array([self.ndim == 3, 1, 1], np.float32)

    def uniform(self, low: float, high: float, size: Size = None) -> Any:
        return self.rng.uniform(low, high, size)

    def log_uniform(self, low: float, high: float, size: Size = None) -> Any:
        return low * (high / low) ** self.rng.random(size)

    def normal(self, sigma: Any = 1.0, size: Size = None) -> Any:
        return sigma * self.rng.standard_normal(size)

    def bernoulli(self, probability: float, size: Size = None) -> Any:
        return self.rng.random(size) < probability

    def integer(self, low: int, high: int, size: Size = None) -> Any:
        """Draw from `low` to `high`, inclusive."""
        return self.rng.integers(low, high + 1, size)

    def sign(self, size: Size = None) -> Any:
        return 2.0 * self.bernoulli(0.5, size) - 1

    def choose_key(self, weights: Mapping[Key, float]) -> Key:
        """Draw a key with a probability proportional to its value."""
        return list(weights)[self.choose_index(np.array(list(weights.values())))]

    def choose_index(self, weights: np.ndarray) -> int:
        """Draw a flat index with a probability proportional to `weights`."""
        cumulative = np.cumsum(weights, dtype=np.float64)
        index = np.searchsorted(cumulative, self.rng.random() * cumulative[-1], side="right")
        return min(int(index), len(cumulative) - 1)

    def sample_directions(self, *size: int) -> np.ndarray:
        """Draw (*size, 3) unit vectors, in the image plane for a 2D sample."""
        vectors = self.normal(size=(*size, 3)) * self.axis_mask
        return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)

    def sample_rotations(self, sigma: np.ndarray) -> np.ndarray:
        """Draw an (N, 3, 3) rotation for each angular deviation in `sigma`, in radians."""
        vectors = self.normal(sigma[:, None], (len(sigma), 3))
        if self.ndim == 2:
            vectors[:, 1:] = 0
        return Rotation.from_rotvec(vectors).as_matrix()

    def sample_field(self, scale: float) -> np.ndarray:
        """Draw a Gaussian random field with unit variance and correlation length `scale`."""
        scale_index = round(math.log(max(scale, MIN_FIELD_SCALE), SCALE_RATIO))
        bases = [_build_basis(size, scale_index) for size in self.shape]
        nodes = self.rng.standard_normal([basis.shape[1] for basis in bases], np.float32)
        planes = bases[1] @ nodes @ bases[2].T
        if self.ndim == 2:
            return planes
        return np.tensordot(bases[0], planes, 1)

    def sample_fractal_field(self, scale: float, roughness: float) -> np.ndarray:
        """Draw a field of up to 3 octaves, each `roughness` times as strong as the previous."""
        weights = [float(roughness) ** octave for octave in range(3)]
        if scale / 9 < MIN_FIELD_SCALE:
            weights.pop()
        octaves = (weight * self.sample_field(scale / 3**i) for i, weight in enumerate(weights))
        return sum(octaves, np.zeros(self.shape, np.float32)) / float(np.linalg.norm(weights))


@cache
def _build_basis(size: int, scale_index: int) -> np.ndarray:
    """Build the (size, node_count) matrix that interpolates random nodes along one axis."""
    if size == 1:
        return np.ones((1, 1), np.float32)
    scale = SCALE_RATIO**scale_index
    nodes = np.arange(-BASIS_MARGIN, size / scale + BASIS_MARGIN)
    offsets = (np.arange(size)[:, None] / scale - nodes).astype(np.float32) / BASIS_SIGMA
    # The clip avoids denormal values, which slow the matrix product.
    basis = np.exp(-0.5 * np.minimum(offsets**2, 30))
    return basis / np.linalg.norm(basis, axis=1, keepdims=True)
