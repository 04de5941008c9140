"""The normalized channels on which patches are compared.

A stack has a task for each hole in each slice, so this is a lighter counterpart of
`graph.normalization`, whose call overhead would exceed the time of a small task.
"""

from math import gcd

import numpy as np

from napari_graphseg.core.jit import jit_kernel, jit_reduction_kernel

MAX_GUIDE_COUNT = 3
"""More channels are reduced to this number of principal components."""

_SAMPLE_SIZE = 500  # pixels from which the ranges are estimated
_TAIL_COUNT = 2  # sampled pixels that lie outside a range, on each side
_MIN_RANGE_RATIO = 0.2  # a color channel below this fraction of the shared range is dim
_MAX_EXCESS = 1.0  # normalized values are clipped this far outside 0..1


def compute_guide_channels(pixels: np.ndarray, is_known: np.ndarray, rgb: bool) -> np.ndarray:
    """Convert (M, N, C) pixels to (G, M, N) float32 channels, in which unknown pixels are 0.

    Color channels share one range but remain RGB, which inpaints more accurately than Lab.
    """
    values = pixels.astype(np.float64, order="C").reshape(is_known.size, -1)
    # A step coprime to twice the width samples all columns, and both phases of a period of 2.
    sample_step = max(is_known.size // _SAMPLE_SIZE, 1)
    while gcd(sample_step, 2 * is_known.shape[1]) > 1:
        sample_step += 1
    channels = _normalize_known_pixels(values, is_known.ravel(), sample_step, rgb)
    if len(channels) > MAX_GUIDE_COUNT:
        _, eigenvectors = np.linalg.eigh(_compute_scatter_matrix(channels, is_known.ravel()))
        channels = eigenvectors.T[-MAX_GUIDE_COUNT:] @ channels
    return channels.reshape(-1, *is_known.shape)


@jit_kernel
def _estimate_range(
    values: np.ndarray, is_known: np.ndarray, sample_step: int
) -> tuple[float, float]:
    """Return the low end and the span of the known `values`, without their few extreme ones.

    The extreme ones are included if the others are constant. A constant channel has the span 0.
    """
    # Row 0 has the highest values in descending order, and row 1 the negated lowest.
    extremes = np.full((2, _TAIL_COUNT + 1), -np.inf)
    for step in (sample_step, 1):
        for pixel in range(0, len(values), step):
            if not is_known[pixel]:
                continue
            for side in range(2):
                value = -values[pixel] if side else values[pixel]
                if value > extremes[side, -1]:
                    for rank in range(_TAIL_COUNT + 1):
                        displaced = min(extremes[side, rank], value)
                        extremes[side, rank] = max(extremes[side, rank], value)
                        value = displaced
        span = extremes[0, -1] + extremes[1, -1]
        if span > 0:
            return -extremes[1, -1], span
    return -extremes[1, 0], extremes[0, 0] + extremes[1, 0]


@jit_kernel
def _normalize_known_pixels(
    values: np.ndarray, is_known: np.ndarray, sample_step: int, rgb: bool
) -> np.ndarray:
    """Map the range of each channel of (N, C) `values` to 0..1, as (C, N) float32."""
    pixel_count, channel_count = values.shape
    ranges = np.empty((channel_count, 2))
    max_span = 0.0
    for channel in range(channel_count):
        ranges[channel, 0], ranges[channel, 1] = _estimate_range(
            values[:, channel], is_known, sample_step
        )
        max_span = max(max_span, ranges[channel, 1])
    channels = np.empty((channel_count, pixel_count), np.float32)
    for channel in range(channel_count):
        low = ranges[channel, 0]
        span = ranges[channel, 1]
        if rgb and span >= _MIN_RANGE_RATIO * max_span:
            span = max_span
        scale = 1 / span if span > 0 else 0.0
        for pixel in range(pixel_count):
            value = min(max((values[pixel, channel] - low) * scale, -_MAX_EXCESS), 1 + _MAX_EXCESS)
            channels[channel, pixel] = value if is_known[pixel] else 0
    return channels


@jit_reduction_kernel
def _compute_scatter_matrix(channels: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """Return the lower triangle of the known pixels' scatter matrix. Unknown pixels are 0."""
    channel_count, pixel_count = channels.shape
    known_count = 0
    for pixel in range(pixel_count):
        known_count += is_known[pixel]
    sums = np.zeros(channel_count, np.float32)
    scatter = np.zeros((channel_count, channel_count), np.float32)
    for row in range(channel_count):
        for column in range(row, -1, -1):
            total = np.float32(0)
            product = np.float32(0)
            for pixel in range(pixel_count):
                total += channels[column, pixel]
                product += channels[column, pixel] * channels[row, pixel]
            sums[column] = total
            scatter[row, column] = product - sums[row] * total / known_count
    return scatter
