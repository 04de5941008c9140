"""What is measured once on a whole image, and the smoothed channels that follow from it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from napari_graphseg.graph.filters import apply_gaussian_filter
from napari_graphseg.graph.grid_graph import get_edge_slices, get_neighbor_offsets
from napari_graphseg.network.channels import estimate_channel_weights, fit_channel_projection
from napari_graphseg.network.objects import MIN_CELL_SIZE

_LAB_WEIGHTS = np.array([1, 1.5, 1.5], np.float32)  # a step in hue says more than one in lightness
_SIGMA_PER_NOISE_RATIO = 1.4
_CELL_SIZE_PER_NOISE_RATIO = 1.4
_MIN_SIGMA = 0.7
MAX_AUTOMATIC_SIGMA = 2.5
_MAX_RADIUS_FACTOR = 1.5
_MAD_OF_SECOND_DIFFERENCE = 0.6745 * 6**0.5  # for white noise of standard deviation 1


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """How an image's channels are prepared, in every block alike.

    Attributes
    ----------
    channel_weights : (C,) ndarray of float32
        For the graph. A channel of pure noise gets 0.
    projection : (3, C) ndarray of float32
        For the network.
    sigma : float
        The standard deviation of the smoothing, in pixels.
    min_cell_size : float
        In pixels: the network does not magnify a noisy image.
    """

    channel_weights: np.ndarray
    projection: np.ndarray
    sigma: float
    min_cell_size: float

    @classmethod
    def from_lines(cls, lines: np.ndarray, is_lab: bool, sigma: float | None) -> Self:
        """Measure (C, L, N) `lines` from `sample_lines`. `sigma` is None to follow the noise."""
        weights = _LAB_WEIGHTS if is_lab else estimate_channel_weights(lines)
        noise_ratio = _estimate_noise_ratio(lines[0 if is_lab else weights.argmax()])
        if sigma is None:
            sigma = round(max(_SIGMA_PER_NOISE_RATIO * noise_ratio, _MIN_SIGMA), 1)
        min_cell_size = max(round(_CELL_SIZE_PER_NOISE_RATIO * noise_ratio, 1), MIN_CELL_SIZE)
        return cls(weights, fit_channel_projection(lines, is_lab), sigma, min_cell_size)

    @property
    def radius_factor(self) -> float:
        """How much wider than usual a border pixel's neighborhood must be, for the noise."""
        return float(np.clip(np.sqrt(self.sigma / _MIN_SIGMA), 1, _MAX_RADIUS_FACTOR))

    def describe_result(self, boundary_type: str | None) -> str:
        """Write `Result.note` for objects with a `boundary_type`, or for classes with None."""
        subject = (
            f"Objects between {boundary_type.replace('-', ' ')}" if boundary_type else "Classes"
        )
        return f"{subject}, smoothed by {self.sigma:g} px"

    def weight_channels(self, values: np.ndarray) -> np.ndarray:
        """Scale (C, ...) `values` by `channel_weights`."""
        if len(values) == 1:
            return values
        return np.asarray(values * self.channel_weights.reshape(-1, *[1] * (values.ndim - 1)))

    def smooth_channels(self, values: np.ndarray, spacing: tuple[float, ...]) -> np.ndarray:
        """Weight and smooth (C, ...) `values`."""
        return apply_gaussian_filter(self.weight_channels(values), self.sigma, spacing)

    def denoise_channels(self, values: np.ndarray, spacing: tuple[float, ...]) -> np.ndarray:
        """Like `smooth_channels`, less the smoothing that a gradient needs even without noise."""
        sigma = max(self.sigma**2 - _MIN_SIGMA**2, 0) ** 0.5
        return apply_gaussian_filter(self.weight_channels(values), sigma, spacing)


def compute_gradient_magnitude(values: np.ndarray, spacing: tuple[float, ...]) -> np.ndarray:
    """Compute the norm of the central differences of (C, ...) `values`."""
    squares = np.zeros(values.shape[1:], np.float32)
    for offset in get_neighbor_offsets(squares.shape):
        axis = offset.index(1)
        if squares.shape[axis] > 2:
            source, target = get_edge_slices(tuple(2 * step for step in offset))
            total = np.square(values[0][target] - values[0][source])
            for channel in values[1:]:
                total += np.square(channel[target] - channel[source])
            derivative = np.moveaxis(total, axis, 0) / np.float32(4 * spacing[axis] ** 2)
            lines = np.moveaxis(squares, axis, 0)
            lines[1:-1] += derivative
            lines[0] += derivative[0]
            lines[-1] += derivative[-1]
    return np.sqrt(squares, out=squares)


def _estimate_noise_ratio(lines: np.ndarray) -> float:
    """Estimate the deviation of the pixel noise over that of the structure, in (L, N) `lines`."""
    if len(lines) < 3:
        return 0.0
    noise = np.median(np.abs(np.diff(lines, 2, axis=0))) / _MAD_OF_SECOND_DIFFERENCE
    structure = np.sqrt(max(lines.var() - noise**2, 1e-6))
    return float(min(noise / structure, MAX_AUTOMATIC_SIGMA / _SIGMA_PER_NOISE_RATIO))
