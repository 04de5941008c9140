"""Per-pixel features for patch matching: the image, its cartoon and its texture strength."""

from typing import Any

import numpy as np

from napari_graphseg.core.jit import jit_kernel, jit_reduction_kernel
from napari_graphseg.restoration.harmonic_interpolation import interpolate_unknown_pixels

_DIFFUSION_ITERATIONS = 8
_DIFFUSION_TIME_STEP = 0.25
_EDGE_THRESHOLD = 2.0  # the Perona-Malik contrast parameter, relative to the mean difference
_MIN_CONTRAST = 1e-3
_TEXTURE_WEIGHT = 3.0  # relative to 1 for an image channel
_FILTER_RADIUS = 3
_FILTER_OFFSETS = np.arange(-_FILTER_RADIUS, _FILTER_RADIUS + 1)
# The filters are not normalized, because only ratios of their outputs are used.
_TEXTURE_FILTER = (np.abs(_FILTER_OFFSETS) <= 2).astype(np.float32)
_STRUCTURE_FILTER = np.exp(-(_FILTER_OFFSETS**2) / 2).astype(np.float32)
_STRUCTURE_MARGIN = 2  # pixels that the third derivatives need


def compute_cartoon(values: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """Smooth the known pixels of (C, M, N) channels by anisotropic diffusion.

    References
    ----------
    .. [1] P. Perona and J. Malik, "Scale-space and edge detection using anisotropic diffusion",
       IEEE Transactions on Pattern Analysis and Machine Intelligence 12(7), 1990.
    """
    cartoon = values.reshape(len(values), -1).copy()
    _apply_anisotropic_diffusion(cartoon, is_known)
    return cartoon.reshape(values.shape)


def compute_pixel_features(values: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """Stack (C, M, N) channels, their cartoon and their texture strength as (2C + 1, M, N).

    Unknown pixels are interpolated harmonically, which keeps the fill consistent with its
    surroundings.
    """
    channel_count = len(values)
    features = np.empty((2 * channel_count + 1, *is_known.shape), np.float32)
    cartoon = features[channel_count:-1]
    cartoon[:] = compute_cartoon(values, is_known)
    features[-1] = _compute_texture_strength(values, cartoon, is_known)
    interpolate_unknown_pixels(features[channel_count:], is_known)
    features[:channel_count] = np.where(is_known, values, cartoon)
    return features


@jit_reduction_kernel
def compute_structure_strength(cartoon: np.ndarray) -> np.ndarray:
    """Return the data term of the fill priority, in [0, 2], for (C, M, N) channels u.

    The transport term ``|grad(laplacian u) . perp(grad u)|`` vanishes along a straight edge, so
    the gradient magnitude is added to it.
    """
    _, height, width = cartoon.shape
    terms = np.zeros((2, height, width), np.float32)
    for channel in range(len(cartoon)):
        smoothed = _apply_separable_filter(
            cartoon[channel], _STRUCTURE_FILTER, np.int64(_STRUCTURE_MARGIN)
        )
        _add_structure_terms(smoothed, terms)
    strength = np.zeros(height * width, np.float32)
    for index in range(2):
        term = terms[index].ravel()
        # Non-negative floats have the order of their bits, and an integer maximum vectorizes.
        bits = term.view(np.int32)
        max_bits = np.int32(0)
        for pixel in range(len(term)):
            max_bits = max(max_bits, bits[pixel])
        scale = np.float32(1 / (np.int32(max_bits).view(np.float32) + 1e-6))
        for pixel in range(len(term)):
            strength[pixel] += np.sqrt(scale * term[pixel])
    return strength.reshape(height, width)


@jit_kernel
def _compute_texture_strength(
    values: np.ndarray, cartoon: np.ndarray, is_known: np.ndarray
) -> np.ndarray:
    """Return the weighted local mean of ``|values - cartoon|`` over the known pixels."""
    channel_count, height, width = values.shape
    residual = np.zeros((height, width), np.float32)
    weights = np.empty((height, width), np.float32)
    for channel in range(channel_count):
        for y in range(height):
            for x in range(width):
                difference = values[channel, y, x] - cartoon[channel, y, x]
                residual[y, x] += difference * difference
    for y in range(height):
        for x in range(width):
            weights[y, x] = is_known[y, x]
            residual[y, x] = np.sqrt(residual[y, x])  # diffusion leaves it 0 at unknown pixels
    strength = _apply_separable_filter(residual, _TEXTURE_FILTER, np.int64(0))
    counts = _apply_separable_filter(weights, _TEXTURE_FILTER, np.int64(0))
    for y in range(height):
        for x in range(width):
            strength[y, x] *= np.float32(_TEXTURE_WEIGHT) / (counts[y, x] + np.float32(1e-9))
    return strength


@jit_kernel
def _apply_separable_filter(image: np.ndarray, taps: np.ndarray, margin: Any) -> np.ndarray:
    """Filter both axes of `image`, repeating its border. The result has `margin` more pixels.

    OpenCV's filters have a call overhead that dominates for small holes.
    """
    height, width = image.shape
    padding = margin + _FILTER_RADIUS
    filtered = np.empty((height + 2 * margin, width + 2 * margin), np.float32)
    row = np.empty(width + 2 * padding, np.float32)
    for y in range(height + 2 * margin):
        for column in range(np.uint64(width)):
            total = np.float32(0)
            for tap in range(2 * _FILTER_RADIUS + 1):
                source_row = np.uint64(min(max(y + tap - padding, 0), height - 1))
                total += taps[tap] * image[source_row, column]
            row[np.uint64(padding) + column] = total
        for x in range(padding):
            row[x] = row[padding]
            row[padding + width + x] = row[padding + width - 1]
        for x in range(width + 2 * margin):
            total = np.float32(0)
            for tap in range(2 * _FILTER_RADIUS + 1):
                total += taps[tap] * row[x + tap]
            filtered[y, x] = total
    return filtered


@jit_kernel
def _add_structure_terms(smoothed: np.ndarray, terms: np.ndarray) -> None:
    """Add a channel's transport term and squared gradient to (2, M, N) `terms`.

    `smoothed` has a margin of `_STRUCTURE_MARGIN` pixels.
    """
    _, height, width = terms.shape
    laplacian = np.empty((height + 2, width + 2), np.float32)
    for y in range(height + 2):
        for x in range(width + 2):
            total = smoothed[y, x + 1] + smoothed[y + 2, x + 1]
            total += smoothed[y + 1, x] + smoothed[y + 1, x + 2]
            laplacian[y, x] = total - np.float32(4) * smoothed[y + 1, x + 1]
    for y in range(height):
        for x in range(width):
            dx = smoothed[y + 2, x + 3] - smoothed[y + 2, x + 1]
            dy = smoothed[y + 3, x + 2] - smoothed[y + 1, x + 2]
            laplacian_dx = laplacian[y + 1, x + 2] - laplacian[y + 1, x]
            laplacian_dy = laplacian[y + 2, x + 1] - laplacian[y, x + 1]
            terms[0, y, x] += abs(laplacian_dx * dy - laplacian_dy * dx)
            terms[1, y, x] += dx * dx + dy * dy


@jit_kernel
def _compute_squared_differences(channels: np.ndarray, stride: np.uint64, out: np.ndarray) -> None:
    """Write the squared distance of each pixel of (C, N) `channels` to that `stride` after it."""
    edge_count = np.uint64(len(out))
    for i in range(edge_count):
        out[i] = 0
    for channel in range(len(channels)):
        for i in range(edge_count):
            difference = channels[channel, i + stride] - channels[channel, i]
            out[i] += difference * difference


@jit_reduction_kernel
def _apply_anisotropic_diffusion(channels: np.ndarray, is_known: np.ndarray) -> None:
    """Diffuse flat (C, M * N) channels in place, between the pixels that are `is_known`."""
    channel_count, pixel_count = channels.shape
    height, width = is_known.shape
    known_flags = is_known.ravel()
    edges = np.zeros((2, pixel_count), np.float32)
    for axis, neighbor_offset in enumerate((1, width)):
        for i in range(np.uint64(pixel_count - neighbor_offset)):
            edges[axis, i] = known_flags[i] & known_flags[i + np.uint64(neighbor_offset)]
    for y in range(height):
        edges[0, (y + 1) * width - 1] = 0
    buffer = np.empty(pixel_count, np.float32)
    _compute_squared_differences(channels, np.uint64(1), buffer[:-1])
    total = np.float32(0)
    edge_total = np.float32(0)
    for index in range(pixel_count - 1):
        total += edges[0, index] * np.sqrt(buffer[index])
        edge_total += edges[0, index]
    contrast = max(_EDGE_THRESHOLD * float(total) / max(float(edge_total), 1), _MIN_CONTRAST)
    squared_contrast = np.float32(contrast * contrast)
    scale = np.float32(_DIFFUSION_TIME_STEP) * squared_contrast
    # flux[width + i] flows from pixel i + stride to pixel i. It is 0 where there is no edge.
    flux = np.zeros(width + pixel_count, np.float32)
    origin = np.uint64(width)
    for step in range(2 * _DIFFUSION_ITERATIONS):
        axis = step % 2
        stride = np.uint64(width if axis else 1)
        conductance = buffer[: pixel_count - np.int64(stride)]
        edge_count = np.uint64(len(conductance))
        _compute_squared_differences(channels, stride, conductance)
        for i in range(edge_count):
            conductance[i] = scale * edges[axis, i] / (squared_contrast + conductance[i])
        for i in range(edge_count, np.uint64(pixel_count)):
            flux[origin + i] = 0
        for channel in range(channel_count):
            for i in range(edge_count):
                difference = channels[channel, i + stride] - channels[channel, i]
                flux[origin + i] = conductance[i] * difference
            for i in range(np.uint64(pixel_count)):
                channels[channel, i] += flux[origin + i] - flux[origin + i - stride]
