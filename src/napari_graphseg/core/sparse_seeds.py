"""The public, validating constructor of `SparseLabels`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from napari_graphseg.core.sparse_labels import SparseLabels
from napari_graphseg.errors import InvalidInputError


class SparseSeeds(SparseLabels):
    """A seed image that stores only its seeded pixels. Slicing it returns a NumPy array.

    Parameters
    ----------
    points : (N, ndim) array_like
        Integer pixel indices. A repeated point takes its last label.
    labels : (N,) array_like
        The label of each point; 0 is no seed. The segmentation has their dtype.
    shape : sequence of int
        The spatial shape of the image.

    Raises
    ------
    InvalidInputError
        If the shapes of `points` and `labels` disagree, or a point is not a pixel of the image.

    Examples
    --------
    >>> seeds = SparseSeeds([(0, 0), (1, 2)], [1, 2], (2, 3))
    >>> np.asarray(seeds).tolist()
    [[1, 0, 0], [0, 0, 2]]
    """

    def __init__(self, points: ArrayLike, labels: ArrayLike, shape: Sequence[int]) -> None:
        points = np.asarray(points)
        labels = np.asarray(labels)
        shape = tuple(shape)
        _validate_points(points, labels, shape)
        indices = np.asarray(np.ravel_multi_index(tuple(points.astype(np.int64).T), shape))
        indices, last_occurrences = np.unique(indices[::-1], return_index=True)
        labels = labels[::-1][last_occurrences]
        is_seed = labels != 0
        super().__init__(shape, indices[is_seed], labels[is_seed])


def _validate_points(points: np.ndarray, labels: np.ndarray, shape: tuple[int, ...]) -> None:
    if labels.ndim != 1 or points.shape != (len(labels), len(shape)):
        raise InvalidInputError(
            f"points has shape {points.shape} and labels has shape {labels.shape}: "
            f"expected (N, {len(shape)}) coordinates and (N,) labels."
        )
    is_pixel = ((points >= 0) & (points < shape) & (points == np.round(points))).all(axis=1)
    if not is_pixel.all():
        raise InvalidInputError(
            f"The point {points[~is_pixel][0].tolist()} is not a pixel of an image of shape "
            f"{shape}: expected integer coordinates inside the image."
        )
