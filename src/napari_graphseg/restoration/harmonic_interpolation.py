"""Approximate solution of the Laplace equation in a hole, by cascadic multigrid."""

import numpy as np

from napari_graphseg.core.jit import jit_kernel

_FINEST_SWEEP_COUNT = 8  # each coarser level has twice as many, up to the maximum
_MAX_SWEEP_COUNT = 16
_RELAXATION_FACTOR = 1.5


@jit_kernel
def interpolate_unknown_pixels(channels: np.ndarray, is_known: np.ndarray) -> None:
    """Interpolate the unknown pixels of (C, M, N) float32 `channels` harmonically, in place."""
    top, bottom, left, right = _find_unknown_bounds(is_known)
    channel_count = len(channels)
    values = np.empty((bottom - top, right - left, channel_count), np.float32)
    is_fixed = is_known[top:bottom, left:right].copy()
    for y in range(top, bottom):
        for x in range(left, right):
            for channel in range(channel_count):
                values[y - top, x - left, channel] = channels[channel, y, x]
    levels = [(values, is_fixed)]
    while levels[-1][1].size > 1:
        levels.append(_average_known_pixels(levels[-1][0], levels[-1][1]))
    for level in range(len(levels) - 2, -1, -1):
        level_values, is_level_fixed = levels[level]
        _copy_coarse_solution(levels[level + 1][0], level_values, is_level_fixed)
        sweep_count = min(_FINEST_SWEEP_COUNT << level, _MAX_SWEEP_COUNT)
        _apply_overrelaxation(level_values, is_level_fixed, sweep_count)
    for y in range(top, bottom):
        for x in range(left, right):
            for channel in range(channel_count):
                channels[channel, y, x] = values[y - top, x - left, channel]


@jit_kernel
def _find_unknown_bounds(is_known: np.ndarray) -> tuple[int, int, int, int]:
    """Return the top, bottom, left and right of the unknown pixels and their neighbors."""
    height, width = is_known.shape
    top = height
    bottom = 0
    left = width
    right = 0
    for y in range(height):
        for x in range(width):
            if not is_known[y, x]:
                top = min(top, y - 1)
                bottom = y + 2
                left = min(left, x - 1)
                right = max(right, x + 2)
    return max(top, 0), min(bottom, height), max(left, 0), min(right, width)


@jit_kernel
def _copy_coarse_solution(coarse: np.ndarray, values: np.ndarray, is_known: np.ndarray) -> None:
    height, width, channel_count = values.shape
    for y in range(height):
        for x in range(width):
            if not is_known[y, x]:
                for channel in range(channel_count):
                    values[y, x, channel] = coarse[y // 2, x // 2, channel]


@jit_kernel
def _average_known_pixels(
    values: np.ndarray, is_known: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Halve the resolution. A coarse pixel is known if any of its four pixels is."""
    height, width, channel_count = values.shape
    means = np.zeros(((height + 1) // 2, (width + 1) // 2, channel_count), np.float32)
    counts = np.zeros(means.shape[:2], np.float32)
    is_coarse_known = np.zeros(counts.shape, np.bool_)
    for y in range(height):
        for x in range(width):
            if is_known[y, x]:
                is_coarse_known[y // 2, x // 2] = True
                counts[y // 2, x // 2] += 1
                for channel in range(channel_count):
                    deviation = values[y, x, channel] - means[y // 2, x // 2, channel]
                    means[y // 2, x // 2, channel] += deviation / counts[y // 2, x // 2]
    return means, is_coarse_known


@jit_kernel
def _apply_overrelaxation(values: np.ndarray, is_known: np.ndarray, sweep_count: int) -> None:
    """Run red-black SOR on the unknown pixels, with no flux across the array's border."""
    height, width, channel_count = values.shape
    step_size = np.float32(_RELAXATION_FACTOR / 4)
    for half_sweep in range(2 * sweep_count):
        for row in range(height):
            y = np.uint64(row)
            above = np.uint64(max(row - 1, 0))
            below = np.uint64(min(row + 1, height - 1))
            for column in range((half_sweep + row) % 2, width, 2):
                x = np.uint64(column)
                if is_known[y, x]:
                    continue
                left = np.uint64(max(column - 1, 0))
                right = np.uint64(min(column + 1, width - 1))
                for i in range(np.uint64(channel_count)):
                    total = values[above, x, i] + values[below, x, i]
                    total += values[y, left, i] + values[y, right, i]
                    values[y, x, i] += step_size * (total - np.float32(4) * values[y, x, i])
