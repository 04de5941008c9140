"""Result types of the methods that place their own seeds."""

from dataclasses import dataclass, field

import numpy as np

from napari_graphseg.core.result import Result
from napari_graphseg.errors import InvalidInputError


class NoKeypointsError(InvalidInputError):
    """An image has fewer keypoints than the requested number of labels."""


@dataclass(frozen=True, eq=False)
class KeypointClusters:
    """The clustered keypoints of one image or frame.

    Attributes
    ----------
    points : (N, D) ndarray of int
        Pixel coordinates.
    labels : (N,) ndarray of int32
        The cluster of each point, from 1.
    detected : (N,) ndarray of bool
        True for SIFT detections, and False for points added where SIFT detects none.
    embedding, regularised : (N, M) ndarray
        The diffusion map before and after regularization. The former has a total variance of 1.
    eigenvalues : ndarray
        The eigenvalues of the random walk to the power of the diffusion time, in descending
        order. The first M belong to `embedding`.
    """

    points: np.ndarray
    labels: np.ndarray
    detected: np.ndarray
    embedding: np.ndarray
    regularised: np.ndarray
    eigenvalues: np.ndarray


@dataclass(frozen=True, eq=False)
class KeypointResult(Result):
    """A `Result` with the seeds that produced it.

    Attributes
    ----------
    seedings : tuple of KeypointClusters
        One entry for each frame that has keypoints.
    """

    seedings: tuple[KeypointClusters, ...] = field(default=(), repr=False)
