"""Normalize intensities, so that dtype, gain, offset and defective pixels do not affect results."""

import cv2
import numpy as np
from scipy import ndimage as ndi

from napari_graphseg.errors import InvalidInputError

IntensityRanges = tuple[tuple[float, float], ...]
"""For each channel, the values that are mapped to 0 and 1."""

_RANGE_PERCENTILES = (0.5, 99.5)  # mapped to 0 and 1
_PERCENTILE_MIN_SAMPLE_SIZE = 1000  # smaller samples use the minimum and maximum instead
_MIN_RANGE_RATIO = 0.2  # a color channel below this fraction of the shared range is dim
_SAMPLE_SIZE = 15_000
_CHUNK_SIZE = 60_000  # pixels converted at once, so that they stay in the CPU cache
# Normalized values farther than `_OUTLIER_DISTANCE` from `_RANGE_CENTER` are outliers.
_RANGE_CENTER = 0.5
_OUTLIER_DISTANCE = 1.5
_COMPRESSION_GAIN = 0.1  # the slope of the logarithm that compresses outliers
_LAB_SCALE = np.float32(0.01)  # maps lightness to 0..1


def subsample_array(array: np.ndarray, ndim: int, size: int = _SAMPLE_SIZE) -> np.ndarray:
    """Return a view of about `size` pixels, on a regular grid over the last `ndim` axes.

    Examples
    --------
    >>> subsample_array(np.arange(9), ndim=1, size=3).tolist()
    [1, 4, 7]
    """
    spatial_shape = array.shape[-ndim:]
    # An odd step samples both phases of a pattern of period 2.
    step = max(int((np.prod(spatial_shape) / size) ** (1 / ndim)), 1) | 1
    slices = tuple(slice(min(step, length) // 2, None, step) for length in spatial_shape)
    return array[(slice(None),) * (array.ndim - ndim) + slices]


def estimate_intensity_ranges(
    channels: np.ndarray, mask: np.ndarray | None, rgb: bool
) -> IntensityRanges:
    """Estimate the range of each channel from a sample of its pixels.

    Parameters
    ----------
    channels : (C, ...) ndarray
        The raw pixels.
    mask : ndarray of bool or None
        The pixels to consider.
    rgb : bool
        If True, the channels share one range, except for dim ones.

    Raises
    ------
    InvalidInputError
        If no pixel is finite.
    """
    if not rgb:
        return tuple(_estimate_range(channel[None], mask) for channel in channels)
    low, high = _estimate_range(channels, mask)
    # The Lab conversion clips colors, so the range includes the tails except for distant outliers.
    sample = subsample_array(channels, channels.ndim - 1).astype(float)
    sample = sample[np.abs(sample - (low + high) / 2) <= high - low]
    shared_range = (float(sample.min(initial=low)), float(sample.max(initial=high)))
    dim_ranges = find_dim_channels(channels, mask)
    return tuple(dim_ranges.get(index, shared_range) for index in range(len(channels)))


def find_dim_channels(
    channels: np.ndarray, mask: np.ndarray | None
) -> dict[int, tuple[float, float]]:
    """Return the range, by index, of the (C, ...) `channels` that span little of the shared one."""
    ndim = channels.ndim - 1
    sample = subsample_array(channels, ndim).reshape(len(channels), -1)
    is_valid = np.isfinite(sample).all(axis=0)
    if mask is not None:
        is_valid &= subsample_array(mask, ndim).ravel()
    if not is_valid.any():
        return {}
    # Sorting is several times faster than `np.percentile`.
    sorted_sample = np.sort(sample[:, is_valid].astype(float), axis=1)
    last_index = sorted_sample.shape[1] - 1
    percentile_indices = np.round(np.array(_RANGE_PERCENTILES) / 100 * last_index).astype(int)
    ranges = sorted_sample[:, percentile_indices]
    min_span = _MIN_RANGE_RATIO * np.ptp(ranges)
    return {
        index: (low, high)
        for index, (low, high) in enumerate(ranges.tolist())
        if 0 < high - low < min_span
    }


def normalize_channels(channels: np.ndarray, ranges: IntensityRanges, rgb: bool) -> np.ndarray:
    """Map each channel's range to 0..1, and repair non-finite pixels and isolated outliers.

    Parameters
    ----------
    channels : (C, ...) ndarray
        The raw pixels.
    ranges : IntensityRanges
        One range for each channel.
    rgb : bool
        If True, convert the three normalized channels to Lab / 100.

    Returns
    -------
    (C, ...) ndarray of float32
        Finite values.
    """
    values = np.empty(channels.shape, np.float32)
    # Both precisions subtract pixel values exactly, so the result does not depend on the dtype.
    is_short_integer = channels.dtype.kind != "f" and channels.dtype.itemsize <= 2
    working_dtype = np.float32 if is_short_integer else np.float64
    rows_per_chunk = max(_CHUNK_SIZE // channels[0, 0].size, 1)
    min_inlier = _RANGE_CENTER - _OUTLIER_DISTANCE
    max_inlier = _RANGE_CENTER + _OUTLIER_DISTANCE
    for out, channel, (low, high) in zip(values, channels, ranges, strict=True):
        with np.errstate(over="ignore", invalid="ignore"):
            for start in range(0, len(channel), rows_per_chunk):
                rows = slice(start, start + rows_per_chunk)
                shifted = np.subtract(channel[rows], low, dtype=working_dtype)
                np.divide(shifted, high - low, out=out[rows], casting="same_kind")
        if not (out.min() >= min_inlier and out.max() <= max_inlier):  # also true for NaN
            is_nonfinite = ~np.isfinite(out)
            _suppress_outliers(out)
            _fill_from_nearest(out, is_nonfinite)
    if rgb:
        _convert_to_lab(values)
    return values


def _convert_to_lab(values: np.ndarray) -> None:
    """Convert (3, ...) RGB `values` to Lab / 100 in place. OpenCV clips the input to 0..1."""
    rows = values.reshape(3, 1, -1)
    for start in range(0, rows.shape[-1], _CHUNK_SIZE):
        chunk_channels = list(rows[..., start : start + _CHUNK_SIZE])
        lab = cv2.cvtColor(cv2.merge(chunk_channels), cv2.COLOR_RGB2Lab)
        cv2.split(lab * _LAB_SCALE, chunk_channels)


def _estimate_range(channels: np.ndarray, mask: np.ndarray | None) -> tuple[float, float]:
    """Return the joint percentile range, or the extremes of a small or nearly constant image."""
    ndim = channels.ndim - 1
    sample = subsample_array(channels, ndim)
    if mask is not None:
        sample = sample[:, subsample_array(mask, ndim)]
    sample = sample.astype(float)
    sample = sample[np.isfinite(sample)]
    if sample.size > _PERCENTILE_MIN_SAMPLE_SIZE:
        low, high = np.percentile(sample, _RANGE_PERCENTILES, method="nearest")
        if low < high:
            return float(low), float(high)
    pixels = channels if mask is None else channels[:, mask]
    pixels = pixels[np.isfinite(pixels)]
    if pixels.size == 0:
        raise InvalidInputError("The image has no finite pixel to segment.")
    low = pixels.min()
    high = pixels.max()
    if low < high:
        return float(low), float(high)
    return float(low), float(low) + max(abs(float(low)), 1)


def _suppress_outliers(channel: np.ndarray) -> None:
    """Replace isolated outliers by their neighbors' median, and compress the others, in place."""
    outliers = np.nonzero(~_is_inlier(channel))
    neighbor_values = []
    for axis in np.flatnonzero(np.array(channel.shape) > 1):
        last_index = channel.shape[axis] - 1
        # The neighbors are mirrored at the image border.
        previous_indices = abs(outliers[axis] - 1)
        next_indices = last_index - abs(last_index - outliers[axis] - 1)
        for indices in (previous_indices, next_indices):
            neighbor_values.append(channel[(*outliers[:axis], indices, *outliers[axis + 1 :])])
    deviations = channel[outliers] - _RANGE_CENTER
    with np.errstate(invalid="ignore"):
        is_isolated = _is_inlier(np.array(neighbor_values)).all(axis=0)
        excess = _COMPRESSION_GAIN * np.log(np.abs(deviations) / _OUTLIER_DISTANCE)
        compressed = _RANGE_CENTER + np.sign(deviations) * (_OUTLIER_DISTANCE + excess)
        channel[outliers] = np.where(is_isolated, np.median(neighbor_values, axis=0), compressed)


def _is_inlier(values: np.ndarray) -> np.ndarray:
    return np.abs(values - _RANGE_CENTER) <= _OUTLIER_DISTANCE


def _fill_from_nearest(channel: np.ndarray, is_missing: np.ndarray) -> None:
    """Give each missing pixel the value of the nearest other pixel, in place."""
    if is_missing.all():
        channel[...] = 0
    elif is_missing.any():
        (bounds,) = ndi.find_objects(is_missing.view(np.uint8))
        box = tuple(slice(max(bound.start - 1, 0), bound.stop + 1) for bound in bounds)
        nearest_indices = ndi.distance_transform_edt(
            is_missing[box], return_distances=False, return_indices=True
        )
        channel[box] = channel[box][tuple(nearest_indices)]
