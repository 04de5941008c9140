"""Exemplar search: fills a hole patch by patch from its boundary, recording each pixel's source.

The kernels work on flat arrays, padded so that no patch needs a bounds check. The fill order is
the confidence-times-data priority of Criminisi, Pérez and Toyama, "Region filling and object
removal by exemplar-based image inpainting", IEEE Transactions on Image Processing 13(9), 2004.
"""

from typing import NamedTuple

import numpy as np

from napari_graphseg.core.jit import jit_kernel, jit_reduction_kernel
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.restoration.options import InpaintOptions
from napari_graphseg.restoration.patch_descriptors import (
    compute_pixel_features,
    compute_structure_strength,
)
from napari_graphseg.restoration.patch_matching import find_best_patch, index_intact_patches

_FILLED_WEIGHT = 0.5  # of a filled pixel in the patch distance, relative to 1 for a known pixel
_MIN_DATA_TERM = 0.05  # added to the data term, without which flat areas are never filled
_MIN_PRIORITY = 1e-30  # distinguishes boundary pixels from pixels that are not in the queue
_PATCHES_PER_BATCH = 256  # between progress reports


class _FillState(NamedTuple):
    """The flat arrays that change while a hole is filled."""

    weights: np.ndarray
    confidence: np.ndarray
    structure: np.ndarray
    is_unfilled: np.ndarray
    sources: np.ndarray
    queue: np.ndarray


def find_source_pixels(
    values: np.ndarray,
    is_known: np.ndarray,
    hole_coordinates: np.ndarray,
    options: InpaintOptions,
    progress: ProgressCallback,
) -> tuple[np.ndarray, np.ndarray]:
    """Choose the known pixel to copy into each hole pixel.

    Parameters
    ----------
    values : (C, M, N) ndarray of float32
    is_known : (M, N) ndarray of bool
        The pixels that may be copied.
    hole_coordinates : (2, S) ndarray of int
        The pixels to fill, which need not be all of the unknown ones.
    options : InpaintOptions
    progress : callable

    Returns
    -------
    rows, columns : (S,) ndarray of int
        The source of each pixel in `hole_coordinates`.
    """
    radius = options.patch_radius
    padding = radius + 1  # keeps every patch and its neighbors inside the arrays
    width = is_known.shape[1] + 2 * padding
    features = compute_pixel_features(values, is_known)
    structure = compute_structure_strength(features[len(values) : -1])
    features = _interleave_features(features, padding)
    # The outermost ring of a patch is compared but not copied, which reduces visible seams.
    intact_centers, intact_ranks, copy_radius = index_intact_patches(
        is_known, max(radius - 1, 1), padding
    )
    hole_pixels, state = _create_fill_state(is_known, hole_coordinates, structure, padding)
    unranked_pixels = hole_pixels
    remaining_count = len(hole_pixels)
    while remaining_count:
        remaining_count -= _fill_patches(
            features,
            *state,
            intact_centers,
            intact_ranks,
            options.search_radius,
            unranked_pixels,
            width,
            radius,
            copy_radius,
        )
        progress(1 - remaining_count / len(hole_pixels))
        unranked_pixels = hole_pixels[:0]
    rows, columns = np.divmod(state.sources[hole_pixels], width)
    return rows - padding, columns - padding


@jit_kernel
def _create_fill_state(
    is_known: np.ndarray, hole_coordinates: np.ndarray, structure: np.ndarray, padding: int
) -> tuple[np.ndarray, _FillState]:
    """Return the flat indices of the hole, and the initial state, on the padded grid."""
    height, width = is_known.shape
    padded_width = width + 2 * padding
    size = (height + 2 * padding) * padded_width
    weights = np.zeros(size, np.float32)
    padded_structure = np.zeros(size, np.float32)
    for y in range(height):
        start = np.uint64((y + padding) * padded_width + padding)
        for x in range(np.uint64(width)):
            weights[start + x] = is_known[y, x]
            padded_structure[start + x] = structure[y, x]
    hole_pixels = np.empty(hole_coordinates.shape[1], np.int64)
    is_unfilled = np.zeros(size, np.bool_)
    for index in range(len(hole_pixels)):
        row = hole_coordinates[0, index] + padding
        hole_pixels[index] = row * padded_width + hole_coordinates[1, index] + padding
        is_unfilled[hole_pixels[index]] = True
    sources = np.full(size, -1, np.int32)
    queue = np.zeros(2 * size, np.float32)
    state = _FillState(weights, weights.copy(), padded_structure, is_unfilled, sources, queue)
    return hole_pixels, state


@jit_kernel
def _interleave_features(features: np.ndarray, padding: int) -> np.ndarray:
    """Flatten (F, M, N) `features` with F innermost, repeating their border `padding` times."""
    feature_count, height, width = features.shape
    interleaved = np.empty((height + 2 * padding, width + 2 * padding, feature_count), np.float32)
    for y in range(height + 2 * padding):
        row = np.uint64(min(max(y - padding, 0), height - 1))
        for feature in range(feature_count):
            for x in range(padding):
                interleaved[y, x, feature] = features[feature, row, 0]
                interleaved[y, padding + width + x, feature] = features[feature, row, width - 1]
            for column in range(np.uint64(width)):
                interleaved[y, np.uint64(padding) + column, feature] = features[
                    feature, row, column
                ]
    return interleaved.ravel()


@jit_kernel
def _fill_patches(
    features: np.ndarray,
    weights: np.ndarray,
    confidence: np.ndarray,
    structure: np.ndarray,
    is_unfilled: np.ndarray,
    sources: np.ndarray,
    queue: np.ndarray,
    intact_centers: np.ndarray,
    intact_ranks: np.ndarray,
    search_radius: int,
    unranked_pixels: np.ndarray,
    width: int,
    radius: int,
    copy_radius: int,
) -> int:
    """Enqueue `unranked_pixels`, copy one batch of patches, and return the filled pixel count.

    `features` is interleaved: the channels of a pixel are adjacent.
    """
    channel_count = len(features) // len(is_unfilled)
    filled_count = 0
    for pixel in unranked_pixels:
        priority = _compute_priority(confidence, structure, is_unfilled, pixel, width, radius)
        _set_priority(queue, pixel, priority)
    for _ in range(_PATCHES_PER_BATCH):
        if queue[1] == 0:
            break
        center = _find_highest_priority(queue)
        best_center = find_best_patch(
            features,
            weights,
            sources,
            intact_centers,
            intact_ranks,
            search_radius,
            center,
            width,
            radius,
        )
        patch_confidence = _compute_patch_mean(confidence, center, width, radius)
        for row in range(center - copy_radius * width, center + copy_radius * width + 1, width):
            for pixel in range(row - copy_radius, row + copy_radius + 1):
                if not is_unfilled[pixel]:
                    continue
                source = pixel + best_center - center
                is_unfilled[pixel] = False
                sources[pixel] = source
                weights[pixel] = _FILLED_WEIGHT
                confidence[pixel] = patch_confidence
                structure[pixel] = structure[source]
                for i in range(channel_count):
                    features[pixel * channel_count + i] = features[source * channel_count + i]
                _set_priority(queue, pixel, 0.0)
                filled_count += 1
        update_radius = copy_radius + 1
        for row in range(center - update_radius * width, center + update_radius * width + 1, width):
            for pixel in range(row - update_radius, row + update_radius + 1):
                if is_unfilled[pixel]:
                    priority = _compute_priority(
                        confidence, structure, is_unfilled, pixel, width, radius
                    )
                    _set_priority(queue, pixel, priority)
    return filled_count


@jit_kernel
def _set_priority(queue: np.ndarray, pixel: int, priority: float) -> None:
    """Set a leaf of a tournament tree, in which each node is the maximum of its two children."""
    node = len(queue) // 2 + pixel
    queue[node] = priority
    while node > 1:
        node //= 2
        maximum = max(queue[2 * node], queue[2 * node + 1])
        if queue[node] == maximum:
            break
        queue[node] = maximum


@jit_kernel
def _find_highest_priority(queue: np.ndarray) -> int:
    """Return the pixel whose priority is at the root of the tournament tree."""
    leaf_count = len(queue) // 2
    node = 1
    while node < leaf_count:
        left_child = 2 * node
        node = left_child + 1 if queue[left_child] < queue[node] else left_child
    return node - leaf_count


@jit_kernel
def _compute_priority(
    confidence: np.ndarray,
    structure: np.ndarray,
    is_unfilled: np.ndarray,
    pixel: int,
    width: int,
    radius: int,
) -> float:
    """Return the fill priority of `pixel`: positive on the hole boundary, and 0 inside it."""
    is_boundary = False
    data_term = 0.0
    for neighbor in (pixel - 1, pixel + 1, pixel - width, pixel + width):
        if not is_unfilled[neighbor]:
            is_boundary = True
            data_term = max(data_term, structure[neighbor])
    if not is_boundary:
        return 0.0
    patch_confidence = _compute_patch_mean(confidence, pixel, width, radius)
    return patch_confidence * (_MIN_DATA_TERM + data_term) + _MIN_PRIORITY


@jit_reduction_kernel
def _compute_patch_mean(values: np.ndarray, center: int, width: int, radius: int) -> float:
    total = np.float32(0)
    for row in range(center - radius * width, center + radius * width + 1, width):
        for pixel in range(np.uint64(row - radius), np.uint64(row + radius + 1)):
            total += values[pixel]
    return float(total) / (2 * radius + 1) ** 2
