"""Selects the downsampling factors of the pyramid levels that are written."""

from collections.abc import Sequence

import numpy as np

_MAX_COARSEST_SIDE = 1024
_MAX_COARSEST_PIXELS = 1 << 26  # A 3D view reads the coarsest level in full.
_MAX_RETAINED_LENGTH = 64  # A thin stack retains all of its slices at every level.
_MAX_STEP_RATIO = 2**0.5  # Halving a coarser axis would make the voxels less isotropic.


def compute_level_factors(
    shape: Sequence[int], spacing: Sequence[float], is_spatial: Sequence[bool]
) -> list[np.ndarray]:
    """Return the factor of each axis for each level, which halves the finest spatial axes.

    Examples
    --------
    >>> factors = compute_level_factors((512, 2048, 2048), (2, 1, 1), [True] * 3)
    >>> [level.tolist() for level in factors]
    [[1, 1, 1], [1, 2, 2], [2, 4, 4]]
    """
    levels = [np.ones(len(shape), int)]
    while True:
        lengths = np.where(is_spatial, np.ceil(shape / levels[-1]), 1)
        if lengths.max() <= _MAX_COARSEST_SIDE and lengths.prod() <= _MAX_COARSEST_PIXELS:
            return levels
        steps = np.where(lengths > _MAX_RETAINED_LENGTH, np.abs(spacing) * levels[-1], np.inf)
        is_halved = steps <= _MAX_STEP_RATIO * steps.min()
        levels.append(np.where(is_halved, 2, 1) * levels[-1])
