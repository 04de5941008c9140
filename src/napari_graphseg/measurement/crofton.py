"""Perimeters and surface areas by the Cauchy-Crofton formula, for any voxel size.

The boundary of an object is proportional to the number of times that lines leave it, averaged over
all directions. The lines here join neighboring pixels: 4 directions in 2D and 13 in 3D. On
anisotropic voxels the diagonals crowd around the coarsest axis, so longer ones fill the gaps.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import pi, prod, sqrt
from typing import Self

import numpy as np

from napari_graphseg.core.jit import jit_kernel
from napari_graphseg.measurement.label_blocks import VOLUME_NDIM, LabelBlock

_DIRECTION_SAMPLE_COUNT = 1 << 14
_MAX_STEP_PIXELS = 16
_GOLDEN_ANGLE = pi * (3 - sqrt(5))
_BOUNDARY_PER_MEAN_PROJECTION = {2: pi, 3: 4.0}


@dataclass(frozen=True, eq=False)
class CroftonStencil:
    """The (K, 3) `steps` to a neighbor, and the boundary size that an exit along each adds."""

    steps: np.ndarray
    weights: np.ndarray

    @classmethod
    def from_spacing(cls, spacing: Sequence[float]) -> Self:
        """Weight each step by the fraction of all directions that are nearest to it."""
        ndim = len(spacing)
        steps = _list_steps(spacing)
        vectors = steps * np.array(spacing)
        lengths = np.linalg.norm(vectors, axis=1)
        cosines = np.abs(_sample_directions(ndim) @ vectors.T) / lengths
        fractions = np.bincount(cosines.argmax(axis=1), minlength=len(steps)) / len(cosines)
        cross_sections = prod(spacing) / lengths
        weights = _BOUNDARY_PER_MEAN_PROJECTION[ndim] * fractions * cross_sections
        return cls(np.pad(steps, [(0, 0), (VOLUME_NDIM - ndim, 0)]), weights)

    @property
    def margins(self) -> np.ndarray:
        """The longest step along (z, y, x)."""
        return np.asarray(np.abs(self.steps).max(axis=0))


def sum_boundaries(
    block: LabelBlock, runs: np.ndarray, offsets: np.ndarray, stencil: CroftonStencil
) -> np.ndarray:
    """Return the boundary size in `block` of each object. `offsets` delimits its `runs`."""
    strides = np.array(block.padded.strides) // block.padded.itemsize
    starts = (runs[:, :VOLUME_NDIM] + block.margins) @ strides
    lengths = runs[:, 3] - runs[:, 2] + 1
    exits = _count_exits(block.padded.ravel(), starts, lengths, offsets, stencil.steps @ strides)
    return np.asarray(exits @ stencil.weights)


def _list_steps(spacing: Sequence[float]) -> np.ndarray:
    """Return the steps to adjacent pixels, and those stretched to be physically diagonal."""
    ndim = len(spacing)
    steps = np.array([step for step in product((-1, 0, 1), repeat=ndim) if step > (0,) * ndim])
    longest_components = (np.abs(steps) * spacing).max(axis=1, keepdims=True)
    factors = (longest_components / spacing).round().clip(1, _MAX_STEP_PIXELS).astype(int)
    return np.unique(np.concatenate([steps, steps * factors]), axis=0)


def _sample_directions(ndim: int) -> np.ndarray:
    """Return unit vectors that cover a half circle or a hemisphere uniformly."""
    indices = np.arange(_DIRECTION_SAMPLE_COUNT)
    fractions = (indices + 0.5) / _DIRECTION_SAMPLE_COUNT
    if ndim == 2:
        return np.stack([np.sin(pi * fractions), np.cos(pi * fractions)], axis=1)
    radii = np.sqrt(1 - fractions**2)
    angles = _GOLDEN_ANGLE * indices
    return np.stack([fractions, radii * np.sin(angles), radii * np.cos(angles)], axis=1)


@jit_kernel
def _count_exits(
    labels: np.ndarray,
    starts: np.ndarray,
    lengths: np.ndarray,
    offsets: np.ndarray,
    flat_steps: np.ndarray,
) -> np.ndarray:
    """Count, for each object and step, the pixels whose neighbor has another label."""
    exits = np.zeros((len(offsets) - 1, len(flat_steps)))
    for index in range(len(offsets) - 1):
        label = labels[starts[offsets[index]]]
        for run in range(offsets[index], offsets[index + 1]):
            for step in range(len(flat_steps)):
                start = starts[run] + flat_steps[step]
                count = 0
                for neighbor in labels[start : start + lengths[run]]:
                    count += neighbor != label
                exits[index, step] += count
    return exits
