"""Colorization by projecting pixel features to a plane (Casaca et al., 2012)."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod

import numpy as np
from scipy.spatial.distance import cdist

from napari_graphseg.core.parallel import parallel_map
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.graph.filters import apply_gaussian_filter
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.normalization import subsample_array
from napari_graphseg.graph.seeds import NodeSeeds

ControlPoint = tuple[int, int]
"""The key of a control point: a label id, and the index of the grid cell that it summarizes."""

_MIN_SAMPLE_COUNT = 6000  # of projected pixels; other pixels copy their nearest sample
_CELL_COUNT = 80  # in each grid cell, the seeds of one label form one control point
_POSITION_WEIGHT = 0.4  # the three weights are relative to 1 for lightness
_TEXTURE_WEIGHT = 1.5
_CHROMA_WEIGHT = 10.0
_LIGHTNESS_SIGMA = 2.0
_TEXTURE_SIGMA = 4.0
_PAIRS_PER_TASK = 1 << 17  # pairs of a sample and a control point


@dataclass(frozen=True, eq=False)
class ProjectionLayout:
    """The 2D positions of the control points and of the sampled pixels.

    Attributes
    ----------
    controls : list of ControlPoint
        The keys of the K control points. Adding strokes does not change existing keys.
    positions : (K, 2) ndarray
        The positions of the control points.
    pixels : (S,) ndarray of int
        The flat indices of the projected pixels.
    points : (S, 2) ndarray
        The positions of the projected pixels.
    """

    controls: list[ControlPoint]
    positions: np.ndarray
    pixels: np.ndarray
    points: np.ndarray


class LampProjector:
    """Projects a regular sample of pixels by their lightness, texture and position.

    Attributes
    ----------
    sample_pixels : (S,) ndarray of int
        The flat indices of the sample.
    """

    def __init__(self, image: NormalizedImage) -> None:
        self._shape = image.shape
        self._spacing = np.array(image.spacing)
        self._extent = self._spacing * image.shape
        (gray,) = image.values
        lightness = apply_gaussian_filter(gray, _LIGHTNESS_SIGMA, image.spacing)
        residual = np.abs(gray - apply_gaussian_filter(gray, 1.0, image.spacing))
        texture = np.sqrt(apply_gaussian_filter(residual, _TEXTURE_SIGMA, image.spacing))
        self._appearance_maps = [lightness.ravel(), _TEXTURE_WEIGHT * texture.ravel()]
        pixel_indices = np.arange(image.size).reshape(image.shape)
        self.sample_pixels = subsample_array(pixel_indices, image.ndim, _MIN_SAMPLE_COUNT).ravel()
        self._sample_features = self._compute_features(self.sample_pixels)
        self._feature_mean = self._sample_features.mean(axis=0)
        centered = self._sample_features - self._feature_mean
        self._principal_axes = np.linalg.eigh(centered.T @ centered)[1][:, -2:]

    def project(
        self,
        seeds: NodeSeeds,
        palette: np.ndarray,
        moved: Mapping[ControlPoint, tuple[float, float]],
    ) -> tuple[ProjectionLayout, np.ndarray, np.ndarray]:
        """Project the sample, and interpolate the chroma of the control points in the plane.

        Parameters
        ----------
        seeds : NodeSeeds
        palette : (K, 2) ndarray
            The chroma of each label.
        moved : mapping
            Positions that override the initial positions of control points.

        Returns
        -------
        layout : ProjectionLayout
        nearest_chroma, mean_chroma : (S, 2) ndarray
            For each sample, the chroma of the nearest control point, and the
            inverse-distance-weighted mean over all control points.
        """
        keys, labels, control_features = self._build_control_points(seeds)
        chroma = palette[labels - 1]
        # The chroma offset separates different colors, so that a sample projected between two
        # control points gets an intermediate color.
        principal_components = (control_features - self._feature_mean) @ self._principal_axes
        initial_positions = principal_components + _CHROMA_WEIGHT * chroma
        positions = np.array(
            [moved.get(key, initial) for key, initial in zip(keys, initial_positions, strict=True)]
        )
        if not np.isfinite(positions).all():
            raise InvalidInputError(
                "moved contains NaN or infinity: expected two finite numbers per control point."
            )

        def project_batch(features: np.ndarray) -> tuple[np.ndarray, ...]:
            points = project_lamp(features, control_features, positions)
            weights = _compute_shepard_weights(points, positions)
            return points, chroma[weights.argmax(axis=1)], weights @ chroma

        batch_count = len(self.sample_pixels) * len(keys) // _PAIRS_PER_TASK + 1
        batches = parallel_map(project_batch, np.array_split(self._sample_features, batch_count))
        points, nearest_chroma, mean_chroma = map(np.concatenate, zip(*batches, strict=True))
        layout = ProjectionLayout(keys, positions, self.sample_pixels, points)
        return layout, nearest_chroma, mean_chroma

    def _compute_coordinates(self, pixels: np.ndarray) -> np.ndarray:
        return np.column_stack(np.unravel_index(pixels, self._shape)) * self._spacing

    def _compute_features(self, pixels: np.ndarray) -> np.ndarray:
        appearance = [values[pixels] for values in self._appearance_maps]
        coordinates = self._compute_coordinates(pixels) * (_POSITION_WEIGHT / self._extent.max())
        return np.column_stack([*appearance, coordinates])

    def _build_control_points(
        self, seeds: NodeSeeds
    ) -> tuple[list[ControlPoint], np.ndarray, np.ndarray]:
        """Return the keys, the label indices and the mean features of the control points."""
        cell_size = self._extent.max() / _CELL_COUNT ** (1 / len(self._shape))
        grid_shape = tuple(int(length // cell_size) + 1 for length in self._extent)
        cell_count = prod(grid_shape)
        cell_coordinates = (self._compute_coordinates(seeds.indices) // cell_size).astype(int)
        cell_of_seed = np.ravel_multi_index(tuple(cell_coordinates.T), grid_shape)
        codes, control_of_seed = np.unique(
            seeds.labels * np.int64(cell_count) + cell_of_seed, return_inverse=True
        )
        labels, cells = np.divmod(codes, cell_count)
        keys = list(zip(map(int, seeds.ids[labels]), cells.tolist(), strict=True))
        seed_features = self._compute_features(seeds.indices)
        sums = np.column_stack([np.bincount(control_of_seed, column) for column in seed_features.T])
        return keys, labels, sums / np.bincount(control_of_seed)[:, None]


def project_lamp(features: np.ndarray, controls: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Project each point by the orthogonal map that best fits the control points near it.

    Parameters
    ----------
    features : (N, D) ndarray
    controls : (K, D) ndarray
        The features of the control points.
    positions : (K, 2) ndarray
        The positions of the control points in the plane.

    Returns
    -------
    points : (N, 2) ndarray

    References
    ----------
    .. [1] P. Joia et al., "Local Affine Multidimensional Projection", IEEE Transactions on
       Visualization and Computer Graphics 17(12), 2011.
    """
    weights = _compute_shepard_weights(features, controls)
    mean_controls = weights @ controls
    mean_positions = weights @ positions
    outer_products = (controls[:, :, None] * positions[:, None]).reshape(len(controls), -1)
    covariances = (weights @ outer_products).reshape(len(features), -1, 2)
    covariances -= mean_controls[:, :, None] * mean_positions[:, None]
    left_vectors, _, right_vectors = np.linalg.svd(covariances, full_matrices=False)
    offsets = (features - mean_controls)[:, None] @ left_vectors @ right_vectors
    points: np.ndarray = offsets[:, 0] + mean_positions
    return points


def _compute_shepard_weights(points: np.ndarray, controls: np.ndarray) -> np.ndarray:
    """Return (N, K) weights proportional to distance ** -4. Each row sums to 1."""
    weights: np.ndarray = 1 / (cdist(points, controls, "sqeuclidean") + 1e-12) ** 2
    weights /= weights.sum(axis=1, keepdims=True)
    return weights
