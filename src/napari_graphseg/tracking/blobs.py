"""Detects the blobs of a frame that contrast with the background as the tracked objects do."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage as ndi
from skimage.morphology import local_maxima, reconstruction
from skimage.segmentation import watershed

# The "radius" of an object is the maximum of its distance transform.
_SMOOTHING_PER_RADIUS = 0.15
_MIN_SMOOTHING = 0.8  # in pixels of the finest axis
_BACKGROUND_WIDTH_PER_RADIUS = 10  # wider structures are uneven illumination
_PEAK_RANGE_PER_RADIUS = 0.7
_EDGE_PER_PEAK = 0.45
_MIN_PEAK_PER_CONTRAST = 0.25  # relative to the faintest tracked object
_MIN_PEAK_PER_NOISE = 5
_NOISE_PER_MEDIAN_DEVIATION = 1.48
_MIN_SIZE_FRACTION = 0.1  # of the smallest tracked object
_MAX_NECK_RATIO = 0.8  # a blob is split at a neck that is this much thinner than both sides


@dataclass(frozen=True, eq=False)
class BlobDetector:
    """A channel mixture in which the objects are bright, and their scale.

    Attributes
    ----------
    weights : (C,) ndarray
    steps : ndarray
        The step along each axis, relative to the finest.
    radius, min_peak, min_size : float
    """

    weights: np.ndarray
    steps: np.ndarray
    radius: float
    min_peak: float
    min_size: float

    @classmethod
    def from_objects(
        cls, frame: np.ndarray, objects: np.ndarray, steps: np.ndarray, radius: float
    ) -> Self:
        """Fit to the `objects`, with labels 1..K, of a `frame` that has a last channel axis."""
        is_object = objects > 0
        is_nearby = ndi.maximum_filter(is_object, _get_window(radius, steps)) & ~is_object
        weights = np.zeros(frame.shape[-1])
        if is_nearby.any():
            differences = frame[is_object].mean(axis=0) - np.median(frame[is_nearby], axis=0)
            variances = frame[is_object | is_nearby].var(axis=0)
            np.divide(differences, variances, out=weights, where=variances > 0)
        sizes = np.bincount(objects[is_object])[1:]
        contrast = _compute_contrast(frame, weights, steps, radius)
        means = np.bincount(objects[is_object], contrast[is_object])[1:] / sizes
        min_peak = _MIN_PEAK_PER_CONTRAST * means[means > 0].min(initial=np.inf)
        return cls(weights, steps, radius, min_peak, _MIN_SIZE_FRACTION * sizes.min())

    def detect_blobs(self, frame: np.ndarray) -> np.ndarray:
        """Return a label image. Each blob ends where its contrast is about half of its peak."""
        contrast = _compute_contrast(frame, self.weights, self.steps, self.radius)
        noise = _NOISE_PER_MEDIAN_DEVIATION * np.median(np.abs(contrast))
        min_peak = max(self.min_peak, _MIN_PEAK_PER_NOISE * noise)
        window = _get_window(_PEAK_RANGE_PER_RADIUS * self.radius, self.steps)
        peaks = ndi.maximum_filter(contrast, window)
        components, _ = ndi.label(contrast > _EDGE_PER_PEAK * np.maximum(peaks, min_peak))
        boxes = ndi.find_objects(components)
        blobs = np.zeros(contrast.shape, np.int32)
        blob_count = 0
        for label in np.unique(components[(contrast == peaks) & (peaks > min_peak)]):
            box = boxes[label - 1]
            mask = ndi.binary_fill_holes(components[box] == label)
            if mask.sum() >= self.min_size:
                parts = _split_at_necks(mask, self.steps)
                blobs[box][mask] = parts[mask] + blob_count
                blob_count += int(parts.max())
        return blobs


def compute_depth(mask: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return the distance transform of `mask`, whose exterior counts as background."""
    padded_depth = ndi.distance_transform_edt(np.pad(mask, 1), steps)
    return np.asarray(padded_depth)[(slice(1, -1),) * mask.ndim]


def _get_window(half_width: float, steps: np.ndarray) -> tuple[int, ...]:
    return tuple((2 * np.ceil(half_width / steps).astype(int) + 1).tolist())


def _compute_contrast(
    frame: np.ndarray, weights: np.ndarray, steps: np.ndarray, radius: float
) -> np.ndarray:
    """Return the smoothed mixture of the channels, minus its local background."""
    sigma = max(_SMOOTHING_PER_RADIUS * radius, _MIN_SMOOTHING) / steps
    mixture = ndi.gaussian_filter(frame @ weights.astype(np.float32), sigma)
    window = _get_window(_BACKGROUND_WIDTH_PER_RADIUS * radius / 2, steps)
    contrast = mixture - ndi.uniform_filter(ndi.grey_opening(mixture, window), window)
    return np.asarray(contrast - np.median(contrast))


def _split_at_necks(mask: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Label the parts of `mask` from 1, by a watershed from the prominent peaks of its depth."""
    depth = ndi.gaussian_filter(np.pad(compute_depth(mask, steps), 1), _MIN_SMOOTHING / steps)
    peaks = local_maxima(reconstruction(_MAX_NECK_RATIO * depth, depth))
    padded_mask = np.pad(mask, 1)
    markers, marker_count = ndi.label(peaks & padded_mask, np.ones((3,) * mask.ndim))
    if marker_count < 2:
        return mask.astype(np.int32)
    return np.asarray(watershed(-depth, markers, mask=padded_mask))[(slice(1, -1),) * mask.ndim]
