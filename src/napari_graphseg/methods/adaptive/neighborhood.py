"""How well a pixel fits each of two labels, by the labels and colors of its neighborhood."""

import numpy as np

from napari_graphseg.methods.adaptive.coefficients import RefinementCoefficients

_MAX_NEIGHBOR_COUNT = 90  # a larger neighborhood is subsampled
_BATCH_SIZE = 512  # pixels whose neighborhoods stay in the CPU cache
_SEPARATION_EXPONENT = 16
_SIMILARITY_RATIO = 4  # of the mean squared color distance to the one that halves the similarity
_EPSILON = np.float32(1e-6)


class Neighborhood:
    """Compares labels on the (C, ...) `values` of an image. `membrane` is that of its model."""

    def __init__(
        self,
        values: np.ndarray,
        spacing: tuple[float, ...],
        coefficients: RefinementCoefficients,
        membrane: float,
    ) -> None:
        self._shape = np.array(values.shape[1:])
        self._values = values.reshape(len(values), -1)
        self._coefficients = coefficients
        self._membrane = membrane
        radii = np.minimum(np.divide(2 * coefficients.radius, spacing).astype(int), self._shape - 1)
        offsets = np.indices(2 * radii + 1).reshape(len(radii), -1).T - radii
        squares = np.square(offsets * spacing / coefficients.radius).sum(axis=1)
        is_kept = squares <= 4
        if is_kept.sum() > _MAX_NEIGHBOR_COUNT:
            is_kept &= offsets.sum(axis=1) % 2 == 0
        offsets = offsets[is_kept]
        squares = squares[is_kept]
        weights = np.exp(-squares / 2)
        # A plain majority shrinks whatever is round. These factors smooth it and keep its size.
        plane_weights = weights * (offsets[:, -1 - (self._shape[-2] > 1)] == 0)
        correction = (plane_weights * squares).sum() / ((plane_weights * squares**2).sum() + 1e-9)
        self._share_factors = (1 - coefficients.curvature * correction * squares).astype(np.float32)
        self._weights = weights.astype(np.float32)[:, None]
        self._radii = radii
        self._offsets = offsets.T[..., None].astype(np.int32)
        self._strides = offsets @ (self._shape.prod() // self._shape.cumprod())[:, None]

    def compare_labels(
        self, labels: np.ndarray, pixels: np.ndarray, pairs: np.ndarray
    ) -> np.ndarray:
        """Score ``pairs[0]`` against ``pairs[1]``, which are the flat `labels` of the `pixels`."""
        coordinates = np.array(np.unravel_index(pixels, tuple(self._shape)), np.int32)
        sums = np.empty((4 + len(self._values), 2, len(pixels)), np.float32)
        for start in range(0, len(pixels), _BATCH_SIZE):
            batch = np.s_[..., start : start + _BATCH_SIZE]
            self._sum_neighbors(
                labels, pixels[batch], coordinates[batch], pairs[batch], sums[batch]
            )
        masses, shares, similarities = sums[:3]
        mean_squares, *means = sums[3:] / np.maximum(masses, _EPSILON)
        distances = np.square(means).sum(axis=0)
        separation = sum(np.square(mean[0] - mean[1]) for mean in means)
        variance = separation + np.maximum(mean_squares - distances, 0).sum(axis=0) + _EPSILON
        coefficients = self._coefficients
        mean_weight = coefficients.separation * (separation / variance) ** _SEPARATION_EXPONENT
        mean_weight += coefficients.mean_color
        margins = (shares[0] - shares[1]) / masses.sum(axis=0)
        similarity = (similarities[0] - similarities[1]) / similarities.sum(axis=0)
        margins += coefficients.similarity * similarity
        margins += mean_weight * (distances[1] - distances[0]) / variance
        brightness = (means[0][0] - means[0][1]) / np.sqrt(variance)
        margins -= coefficients.membrane * self._membrane * brightness
        # A rival may have no mass between thick slices, or where the neighborhood is subsampled.
        return np.where(masses[0] > 0, margins, -1)

    def _sum_neighbors(
        self,
        labels: np.ndarray,
        pixels: np.ndarray,
        coordinates: np.ndarray,
        pairs: np.ndarray,
        sums: np.ndarray,
    ) -> None:
        """Sum, by label, the mass, share, similarity, squared distance and color differences."""
        neighbors = self._strides + pixels
        neighbor_labels = labels.take(neighbors, mode="clip")
        is_clipped = coordinates.min(axis=1) < self._radii
        is_clipped |= coordinates.max(axis=1) >= self._shape - self._radii
        for axis in np.flatnonzero(is_clipped):
            positions = (self._offsets[axis] + coordinates[axis]).view(np.uint32)
            neighbor_labels *= positions < int(self._shape[axis])
        weights = (neighbor_labels == pairs[:, None]).astype(np.float32)
        weights *= self._weights
        squares = np.zeros(neighbors.shape, np.float32)
        for channel, channel_sums in zip(self._values, sums[4:], strict=True):
            differences = channel.take(neighbors, mode="clip")
            differences -= channel[pixels]
            channel_sums[:] = np.einsum("lkp,kp->lp", weights, differences)
            squares += np.square(differences, out=differences)
        sums[0] = weights.sum(axis=1)
        sums[1] = np.einsum("lkp,k->lp", weights, self._share_factors)
        sums[3] = np.einsum("lkp,kp->lp", weights, squares)
        scale = (sums[3].sum(axis=0) / sums[0].sum(axis=0) + _EPSILON) / _SIMILARITY_RATIO
        squares += scale
        sums[2] = np.einsum("lkp,kp->lp", weights, np.divide(scale, squares, out=squares))
