"""Projection of any number of channels onto the network's three."""

import numpy as np

from napari_graphseg.graph.normalization import subsample_array

INPUT_CHANNEL_COUNT = 3
_LINE_PIXEL_COUNT = 60_000
_MIN_LINE_COUNT = 8
# A linear approximation of the conversion from CIELAB / 100 to RGB, near gray.
_LAB_TO_RGB = np.array([[1, 0.65, 0.25], [1, -0.25, -0.03], [1, 0.02, -0.7]], np.float32)
_EPSILON = 1e-12


def estimate_channel_weights(lines: np.ndarray) -> np.ndarray:
    """Weight each channel by the fraction of its variance that is not pixel noise.

    Parameters
    ----------
    lines : (C, L, N) ndarray
        N lines of L consecutive pixels.

    Returns
    -------
    weights : (C,) ndarray of float32
        The autocorrelation at a lag of one pixel, relative to that of the best channel.
    """
    centered = lines - lines.mean(axis=(1, 2), keepdims=True, dtype=np.float64)
    covariance = (centered[:, 1:] * centered[:, :-1]).sum(axis=(1, 2))
    correlation = covariance / (np.square(centered).sum(axis=(1, 2)) + _EPSILON)
    correlation = np.maximum(correlation, _EPSILON)
    return np.asarray(correlation / correlation.max(), np.float32)


def fit_channel_projection(lines: np.ndarray, is_lab: bool = False) -> np.ndarray:
    """Fit the (3, C) matrix that maps an image's channels to the network's input.

    Up to three channels are kept apart, and each is blended with the least noisy one in
    proportion to its own noise. More are first reduced to three principal components.
    `lines` is as in `estimate_channel_weights`.
    """
    if is_lab:
        return _LAB_TO_RGB
    weights = estimate_channel_weights(lines)
    channel_count = len(weights)
    if channel_count > INPUT_CHANNEL_COUNT:
        return _fit_principal_components(lines.reshape(channel_count, -1), weights)
    matrix = np.diag(weights)
    matrix[:, weights.argmax()] += 1 - weights
    filler = matrix.mean(axis=0, keepdims=True).repeat(INPUT_CHANNEL_COUNT - channel_count, 0)
    return np.vstack([matrix, filler])


def _fit_principal_components(samples: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Map the first principal component to brightness, and the next two to hue."""
    vectors = np.linalg.eigh(np.cov(samples * weights[:, None]))[1]
    components = vectors[:, ::-1][:, :INPUT_CHANNEL_COUNT].T
    largest_entries = components[np.arange(INPUT_CHANNEL_COUNT), np.abs(components).argmax(axis=1)]
    components = components * np.sign(largest_entries)[:, None]
    opponent_axes = np.array([[1, 1, 1], [1, -1, 0], [1, 1, -2]])
    opponent_axes = opponent_axes / np.linalg.norm(opponent_axes, axis=1, keepdims=True)
    return np.asarray(opponent_axes.T @ components * weights, np.float32)


def sample_lines(values: np.ndarray, spacing: tuple[float, ...]) -> np.ndarray:
    """Take (C, L, N) whole lines along the finest axis of (C, ...) values, evenly spread."""
    axis = select_line_axis(values.shape[1:], spacing)
    lines = np.moveaxis(values, axis + 1, 1)
    lines = subsample_array(lines, values.ndim - 2, get_line_count(lines.shape[1]))
    return lines.reshape(*lines.shape[:2], -1)


def select_line_axis(shape: tuple[int, ...], spacing: tuple[float, ...]) -> int:
    """Select the longest of the axes that have the finest spacing."""
    return max(range(len(shape)), key=lambda axis: (-spacing[axis], shape[axis], axis))


def get_line_count(line_length: int) -> int:
    """Return how many lines of `line_length` pixels to sample."""
    return max(_LINE_PIXEL_COUNT // line_length, _MIN_LINE_COUNT)
