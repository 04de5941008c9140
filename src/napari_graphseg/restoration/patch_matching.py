"""The search for the intact patch that best matches a patch on the boundary of a hole."""

from typing import Any

import numpy as np

from napari_graphseg.core.jit import jit_kernel, jit_reduction_kernel

_MAX_CANDIDATES = 800  # a search region with more patches is subsampled
_REFINEMENT_RADIUS = 3  # of the exhaustive search around the best candidate
_MIN_INTACT_FRACTION = 0.15  # intact patches per known pixel
_VECTOR_LENGTH = 16  # patch rows are padded to a multiple of this, for SIMD
_PRUNING_MARGIN = 3.0  # lower values drop more candidates after their first rows


@jit_kernel
def index_intact_patches(
    is_known: np.ndarray, radius: int, padding: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """List the fully known patches, on the flat grid of `is_known` with `padding` on each side.

    Returns
    -------
    intact_centers : ndarray of int32
        Ascending.
    intact_ranks : ndarray of int32
        The number of `intact_centers` below each flat index.
    radius : int
        Between dense small holes few large patches are intact, so `radius` is reduced as needed.
    """
    height, width = is_known.shape
    padded_width = width + 2 * padding
    size = (height + 2 * padding) * padded_width
    while True:
        is_intact = np.zeros(size, np.uint8)
        column_runs = np.zeros(width, np.int32)  # known pixels that end in the current row
        known_count = 0
        for y in range(height):
            for x in range(width):
                column_runs[x] = (column_runs[x] + 1) * is_known[y, x]
                known_count += is_known[y, x]
            start = (y + padding - radius) * padded_width + padding - radius
            run = 0
            for x in range(width):
                run = run + 1 if column_runs[x] > 2 * radius else 0
                is_intact[np.uint64(start + x)] = run > 2 * radius
        centers = np.empty(size, np.int32)
        ranks = np.zeros(size + 1, np.int32)
        count = np.uint64(0)
        for pixel in range(size):
            centers[count] = pixel
            count += is_intact[pixel]
            ranks[pixel + 1] = count
        if count >= _MIN_INTACT_FRACTION * known_count:
            return centers[:count], ranks, radius
        radius -= 1


@jit_kernel
def _get_window_bounds(
    center: int, radius: int, width: int, size: int
) -> tuple[int, int, int, int]:
    """Return the flat indices of a window's first and stop rows, and its first and stop columns."""
    y, x = divmod(center, width)
    top = max(y - radius, 0) * width
    bottom = min((y + radius + 1) * width, size)
    return top, bottom, max(x - radius, 0), min(x + radius + 1, width)


@jit_kernel
def _count_intact_patches(intact_ranks: np.ndarray, center: int, radius: int, width: int) -> int:
    top, bottom, left, right = _get_window_bounds(center, radius, width, len(intact_ranks) - 1)
    count = 0
    for row in range(top, bottom, width):
        count += intact_ranks[row + right] - intact_ranks[row + left]
    return count


@jit_kernel
def _find_intact_distance(intact_ranks: np.ndarray, center: int, width: int) -> int:
    """Return the chessboard distance from `center` to the nearest intact patch, by bisection."""
    high: Any = np.int64(1)  # a literal would compile the callee twice
    while not _count_intact_patches(intact_ranks, center, high, width):
        high *= 2
    low = high // 2
    while high - low > 1:
        middle = (low + high) // 2
        if _count_intact_patches(intact_ranks, center, middle, width):
            high = middle
        else:
            low = middle
    return high


@jit_kernel
def _append_candidates(
    candidates: np.ndarray,
    candidate_count: int,
    intact_centers: np.ndarray,
    intact_ranks: np.ndarray,
    window_center: int,
    window_radius: int,
    width: int,
    phase: int,
) -> int:
    """Append the intact centers in a window to `candidates`, and return the new count.

    At most `_MAX_CANDIDATES` are appended, at a regular stride whose offset depends on `phase`.
    """
    size = len(intact_ranks) - 1
    top, bottom, left, right = _get_window_bounds(window_center, window_radius, width, size)
    intact_count = _count_intact_patches(intact_ranks, window_center, window_radius, width)
    stride = intact_count // _MAX_CANDIDATES + 1
    offset = phase % stride
    for row in range(top, bottom, width):
        rank = intact_ranks[row + left] + offset
        while rank < intact_ranks[row + right]:
            candidates[candidate_count] = intact_centers[rank]
            candidate_count += 1
            rank += stride
        offset = rank - intact_ranks[row + right]
    return candidate_count


@jit_reduction_kernel
def _plan_row_order(known_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Order the rows of a patch for comparison, and bound the partial cost after each.

    Returns
    -------
    row_order : (P,) ndarray of int
        The rows by descending weight.
    cost_limits : (P,) ndarray of float32
        A candidate is dropped once its partial cost exceeds this fraction of the best cost:
        `_PRUNING_MARGIN` times the fraction that a uniform error would give.
    """
    row_count, row_length = known_weights.shape
    row_weights = np.zeros(row_count, np.float32)
    total_weight = np.float32(1e-30)
    for y in range(row_count):
        for i in range(row_length):
            row_weights[y] += known_weights[y, i]
        total_weight += row_weights[y]
    row_order = np.empty(row_count, np.int64)
    cost_limits = np.empty(row_count, np.float32)
    known_fraction = 0.0
    for step in range(row_count):
        best_row = 0
        for y in range(row_count):
            if row_weights[y] > row_weights[best_row]:
                best_row = y
        known_fraction += row_weights[best_row] / total_weight
        row_weights[best_row] = -1
        row_order[step] = best_row
        limit = _PRUNING_MARGIN * known_fraction * (step + 1) / row_count
        cost_limits[step] = limit if 0 < limit < 1 else 1
    return row_order, cost_limits


@jit_reduction_kernel
def find_best_patch(
    features: np.ndarray,
    weights: np.ndarray,
    sources: np.ndarray,
    intact_centers: np.ndarray,
    intact_ranks: np.ndarray,
    search_radius: int,
    center: int,
    width: int,
    radius: int,
) -> int:
    """Return the center of the intact patch that best matches the patch around `center`.

    ``intact_ranks[i]`` is the number of `intact_centers` below i. The candidates are the
    continuations of the patches already copied nearby, then a sample of the window that extends
    `search_radius` beyond the nearest intact patch, then all patches close to the best of those.

    The cost is the squared error over the known and filled pixels, multiplied by the squared
    error over the full patch, which includes the interpolated pixels. The interpolation therefore
    ranks approximate matches but never overrides an exact one, so that edges and periodic
    patterns continue through the hole.
    """
    pixel_count = len(weights)
    channel_count = len(features) // pixel_count
    patch_size = 2 * radius + 1
    corner_offset = radius * width + radius
    row_length = -(-patch_size * channel_count // _VECTOR_LENGTH) * _VECTOR_LENGTH
    target = np.zeros((patch_size, row_length), np.float32)
    known_weights = np.zeros_like(target)
    patch_weights = np.zeros_like(target)  # 0 in the padding of each row
    capacity = patch_size * patch_size + _MAX_CANDIDATES + (2 * _REFINEMENT_RADIUS + 1) ** 2
    candidates = np.empty(capacity, np.int64)
    candidate_count = 0
    previous_continuation = 0
    for y in range(patch_size):
        for x in range(patch_size):
            pixel = center - corner_offset + y * width + x
            for channel in range(channel_count):
                target[y, x * channel_count + channel] = features[pixel * channel_count + channel]
                known_weights[y, x * channel_count + channel] = weights[pixel]
                patch_weights[y, x * channel_count + channel] = 1
            continuation = sources[pixel] + center - pixel
            is_new = sources[pixel] >= 0 and continuation != previous_continuation
            if is_new and 0 <= continuation < pixel_count:
                previous_continuation = continuation
                candidates[candidate_count] = continuation
                # The difference of the ranks is 1 if the patch is intact, and 0 otherwise.
                candidate_count += intact_ranks[continuation + 1] - intact_ranks[continuation]

    row_order, cost_limits = _plan_row_order(known_weights)
    search_radius += _find_intact_distance(intact_ranks, center, width)
    best_center = -1
    best_cost = np.float32(np.inf)
    for is_refinement in (False, True):
        candidate_count = _append_candidates(
            candidates,
            candidate_count,
            intact_centers,
            intact_ranks,
            best_center if is_refinement else center,
            _REFINEMENT_RADIUS if is_refinement else search_radius,
            width,
            center,
        )
        for candidate in candidates[:candidate_count]:
            cost = np.float32(0)
            known_error = np.float32(1e-9)
            patch_error = np.float32(0)
            for step in range(patch_size):
                y = row_order[step]
                start = np.uint64((candidate - corner_offset + y * width) * channel_count)
                for i in range(np.uint64(row_length)):
                    difference = features[start + i] - target[y, i]
                    known_error += known_weights[y, i] * (difference * difference)
                    patch_error += patch_weights[y, i] * (difference * difference)
                cost = known_error * patch_error
                if cost >= best_cost * cost_limits[step]:
                    cost = best_cost
                    break
            if cost < best_cost:
                best_center = candidate
                best_cost = cost
        candidate_count = 0
    return best_center
