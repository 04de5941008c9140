"""Measure the regions of a (Z, Y, X) label image."""

import numpy as np
from numba import njit

MAX_DISTANCE = 200.0
# The 13 neighbors that precede a voxel in raster order. The first 4 lie in its plane.
_OFFSETS = np.array(
    [(0, 0, -1), (0, -1, -1), (0, -1, 0), (0, -1, 1)]
    + [(-1, y, x) for y in (-1, 0, 1) for x in (-1, 0, 1)]
)


def compute_boundary_distance(labels: np.ndarray) -> np.ndarray:
    """Compute the chamfer distance to the nearest other label; 0.5 for a boundary pixel."""
    is_boundary = np.zeros(labels.shape, bool)
    for axis in range(3):
        view = np.moveaxis(labels, axis, 0)
        differs = view[1:] != view[:-1]
        np.moveaxis(is_boundary, axis, 0)[1:] |= differs
        np.moveaxis(is_boundary, axis, 0)[:-1] |= differs
    is_volume = len(labels) > 1
    padded = np.full(np.add(labels.shape, (2 * is_volume, 2, 2)), MAX_DISTANCE, np.float32)
    interior = padded[slice(1, -1) if is_volume else slice(None), 1:-1, 1:-1]
    interior[is_boundary] = 0.5
    offsets = _OFFSETS if is_volume else _OFFSETS[:4]
    steps = offsets @ np.array(padded.strides) // padded.itemsize
    lengths = np.linalg.norm(offsets, axis=1).astype(np.float32)
    height = labels.shape[1] + 2
    width = labels.shape[2] + 2
    flat = padded.ravel()
    for _ in range(2):
        _propagate_distance(flat, steps, lengths, height, width)
        flat[:] = flat[::-1]
    return interior.copy()


@njit(cache=True, fastmath=True)
def _propagate_distance(
    distance: np.ndarray, steps: np.ndarray, lengths: np.ndarray, height: int, width: int
) -> None:
    """Run one raster-order pass over a flat, padded `distance`. `steps[0]` is -1."""
    first_row = (1 - steps.min()) // width
    for row in range(first_row, len(distance) // width - first_row):
        if row % height == 0 or row % height == height - 1:
            continue
        start = row * width + 1
        current = distance[start : start + width - 2]
        for neighbor in range(1, len(steps)):
            source = distance[start + steps[neighbor] :]
            length = lengths[neighbor]
            for x in range(width - 2):
                current[x] = min(current[x], source[x] + length)
        for x in range(1, width - 2):
            current[x] = min(current[x], current[x - 1] + lengths[0])


@njit(cache=True)
def measure_regions(
    labels: np.ndarray, distance: np.ndarray, label_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each label's pixel count, maximum of `distance` and (label_count, 3) centroid."""
    sizes = np.zeros(label_count, np.float32)
    radii = np.zeros(label_count, np.float32)
    centroids = np.zeros((label_count, 3), np.float32)
    for z in range(labels.shape[0]):
        for y in range(labels.shape[1]):
            for x in range(labels.shape[2]):
                label = labels[z, y, x]
                sizes[label] += 1
                radii[label] = max(radii[label], distance[z, y, x])
                centroids[label, 0] += z
                centroids[label, 1] += y
                centroids[label, 2] += x
    for label in range(label_count):
        for axis in range(3):
            centroids[label, axis] /= max(sizes[label], 1)
    return sizes, radii, centroids
