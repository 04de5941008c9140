"""Color histograms around keypoints, and four distances between histograms.

A histogram array has shape (..., C, B): C histograms per keypoint, each of B bins that sum to 1.
The distances average over C.
"""

from collections.abc import Callable

import numpy as np
from scipy.cluster.vq import vq

from napari_graphseg.automatic.sift.working_image import WorkingImage
from napari_graphseg.graph.filters import apply_gaussian_filter

DistanceFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]

_PATCH_RADIUS = 7  # in units of the finest spacing
_BIN_COUNT = 16
_CODEBOOK_SIZE = 48
_CODEBOOK_SAMPLE_COUNT = 4000
_KMEANS_ITERATIONS = 10
_SMOOTHING_SIGMA = 0.7  # applied to the image before quantization
_CHROMA_WEIGHT = 2.5  # of a* and b*, relative to lightness
_SOFT_ASSIGNMENT_SIGMA = 0.04  # each count is distributed over codewords about this far apart


def compute_bhattacharyya_distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return sqrt(1 - Bhattacharyya coefficient), also called the Hellinger distance."""
    coefficient = np.sqrt(first * second).sum(axis=-1).mean(axis=-1)
    return np.sqrt(np.maximum(1 - coefficient, 0))


def compute_kolmogorov_distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the maximum difference between the cumulative histograms."""
    return np.abs(np.cumsum(first - second, axis=-1)).max(axis=-1).mean(axis=-1)


def compute_intersection_distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return 1 minus the histogram intersection."""
    return np.maximum(1 - np.minimum(first, second).sum(axis=-1).mean(axis=-1), 0)


def compute_correlation_distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return (1 - Pearson correlation) / 2."""
    differences = _standardize_histograms(first) - _standardize_histograms(second)
    return np.square(differences).sum(axis=-1).mean(axis=-1) / 4


HISTOGRAM_DISTANCES: dict[str, DistanceFunction] = {
    "bhattacharyya": compute_bhattacharyya_distance,
    "kolmogorov": compute_kolmogorov_distance,
    "intersection": compute_intersection_distance,
    "correlation": compute_correlation_distance,
}


def compute_patch_histograms(image: WorkingImage, points: np.ndarray) -> np.ndarray:
    """Return the (N, C, B) per-channel histograms of the patches around (N, D) points."""
    spatial_axes = tuple(range(1, image.values.ndim))
    low = image.values.min(spatial_axes, keepdims=True)
    high = image.values.max(spatial_axes, keepdims=True)
    scaled = (image.values - low) * _BIN_COUNT / (high - low + 1e-6)
    bins = scaled.astype(np.intp).clip(0, _BIN_COUNT - 1)
    bins += _BIN_COUNT * np.arange(len(bins)).reshape(low.shape)  # one bin range per channel
    radii = (_PATCH_RADIUS / np.array(image.spacing)).astype(int)
    counts = np.empty((len(points), len(bins) * _BIN_COUNT), np.float32)
    for point_counts, point in zip(counts, points, strict=True):
        patch = map(slice, np.maximum(point - radii, 0), point + radii + 1)
        point_counts[:] = np.bincount(bins[:, *patch].ravel(), minlength=len(point_counts))
    histograms = counts.reshape(len(points), -1, _BIN_COUNT)
    return histograms / histograms.sum(axis=-1, keepdims=True)


def count_region_codewords(image: WorkingImage, region_map: np.ndarray) -> np.ndarray:
    """Return the (R, B) pixel counts of each region over a color codebook of the image.

    Unlike per-channel histograms, these represent the joint distribution of the channels. The
    codewords are sorted by their first channel.
    """
    smoothed = apply_gaussian_filter(image.values, _SMOOTHING_SIGMA, image.spacing)
    colors = smoothed.reshape(len(smoothed), -1).T.copy()
    if image.rgb:
        colors[:, 1:] *= _CHROMA_WEIGHT
    else:
        colors /= np.sqrt(colors.shape[1])
    codebook = _fit_codebook(colors)
    codewords = vq(colors, codebook, check_finite=False)[0]
    region_count = region_map.max() + 1
    counts = np.bincount(
        region_map.ravel() * len(codebook) + codewords, minlength=region_count * len(codebook)
    )
    squared_distances = np.square(codebook[:, None] - codebook).sum(axis=-1)
    kernel = np.exp(-squared_distances / (2 * _SOFT_ASSIGNMENT_SIGMA**2))
    return counts.reshape(region_count, -1) @ (kernel / kernel.sum(axis=1, keepdims=True))


def _standardize_histograms(histograms: np.ndarray) -> np.ndarray:
    centered = histograms - histograms.mean(axis=-1, keepdims=True)
    return centered / np.maximum(np.linalg.norm(centered, axis=-1, keepdims=True), 1e-12)


def _fit_codebook(colors: np.ndarray) -> np.ndarray:
    """Run k-means with farthest-point initialization, which preserves rare colors."""
    sample = colors[np.random.default_rng(0).integers(len(colors), size=_CODEBOOK_SAMPLE_COUNT)]
    centers = [sample[0]]
    min_distances = np.full(len(sample), np.inf, np.float32)
    for _ in range(_CODEBOOK_SIZE - 1):
        np.minimum(min_distances, np.square(sample - centers[-1]).sum(axis=1), out=min_distances)
        centers.append(sample[min_distances.argmax()])
    codebook = np.array(centers)
    for _ in range(_KMEANS_ITERATIONS):
        # Renumbering removes the codewords that have no sample.
        _, codewords = np.unique(vq(sample, codebook, check_finite=False)[0], return_inverse=True)
        sums = np.stack([np.bincount(codewords, channel) for channel in sample.T], axis=1)
        codebook = (sums / np.bincount(codewords)[:, None]).astype(np.float32)
    return codebook[np.argsort(codebook[:, 0], kind="stable")]
