"""The downsampled, canonically oriented image on which keypoints are detected and clustered."""

from dataclasses import dataclass
from math import prod
from typing import Self

import cv2
import numpy as np

from napari_graphseg.graph.filters import apply_gaussian_filter
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.normalization import subsample_array

_MAX_PIXELS = {2: 200_000, 3: 600_000}  # by the number of dimensions
_PIXEL_SIZE_GROWTH = 1.05  # the step of the search for the downsampling factor
_QUANTIZATION_LEVELS = 1024
_ROUNDING_OFFSET = np.float32(0.4871)  # not 0.5, so that common values are not at a rounding tie
_NOISE_POOLING_SIGMA = 3.0
_NOISE_PERCENTILE = 10  # noise is measured in the smoothest areas, to exclude texture
_NOISE_THRESHOLD = 0.04  # a noisier image is smoothed, with sigma = noise / threshold
_MAX_DENOISING_SIGMA = 2.0


@dataclass(frozen=True, eq=False)
class WorkingImage:
    """An image of bounded size, in an axis order that does not depend on the input's.

    Attributes
    ----------
    values : (C, ...) ndarray of float32
        Scaled as `NormalizedImage.values`. The most finely sampled axes are last.
    spacing : tuple of float
        The pixel size along each axis, with the finest as 1.
    rgb : bool
        Whether `values` is Lab.
    input_axes : tuple of int
        The axis of the input image for each spatial axis.
    input_lengths : tuple of int
        The length of the input image along each of `input_axes`.
    """

    values: np.ndarray
    spacing: tuple[float, ...]
    rgb: bool
    input_axes: tuple[int, ...]
    input_lengths: tuple[int, ...]

    @classmethod
    def from_image(cls, image: NormalizedImage) -> Self:
        """Downsample `image`, beginning with its finest axes."""
        extents = np.multiply(image.shape, image.spacing)
        shape = np.array(image.shape)
        pixel_size = 1.0
        while prod(shape.tolist()) > _MAX_PIXELS[image.ndim]:
            pixel_size *= _PIXEL_SIZE_GROWTH
            shape = np.minimum(image.shape, np.ceil(extents / pixel_size)).astype(int)
        spacing = extents / shape
        spacing = (spacing / spacing.min()).round(6)
        values = np.stack([_resize_channel(channel, shape.tolist()) for channel in image.values])
        values = _quantize_values(values)
        if not image.rgb:
            values = _denoise_channels(values, spacing.tolist())

        def compute_sort_key(axis: int) -> tuple[float, int, float]:
            total_variation = np.abs(np.diff(values, axis=axis + 1)).sum(dtype=float)
            return -image.spacing[axis], shape[axis], total_variation

        axes = sorted(range(image.ndim), key=compute_sort_key)
        return cls(
            values=np.ascontiguousarray(values.transpose(0, *(axis + 1 for axis in axes))),
            spacing=tuple(spacing[axes].tolist()),
            rgb=image.rgb,
            input_axes=tuple(axes),
            input_lengths=tuple(image.shape[axis] for axis in axes),
        )

    @property
    def shape(self) -> tuple[int, ...]:
        """The spatial shape."""
        return self.values.shape[1:]

    @property
    def intensity(self) -> np.ndarray:
        """The (C, ...) intensity channels: the lightness of a color image, or else all channels."""
        return self.values[:1] if self.rgb else self.values

    def map_points_to_input(self, points: np.ndarray) -> np.ndarray:
        """Return the input pixel at the center of each of the (N, D) working pixels."""
        scaled = ((points + 0.5) * np.divide(self.input_lengths, self.shape)).astype(np.intp)
        return scaled[:, np.argsort(self.input_axes)]

    def resample_to_input(self, array: np.ndarray) -> np.ndarray:
        """Resample an array of this image's shape to the input's shape, by nearest neighbor."""
        for axis, input_length in enumerate(self.input_lengths):
            if self.shape[axis] != input_length:
                positions = (np.arange(input_length) + 0.5) * self.shape[axis] / input_length
                array = array.take(positions.astype(int), axis)
        return np.ascontiguousarray(array.transpose(np.argsort(self.input_axes)))


def _quantize_values(values: np.ndarray) -> np.ndarray:
    """Drop the low bits, so that the gain and dtype of the input cannot change how ties break."""
    levels = np.floor(values * _QUANTIZATION_LEVELS + _ROUNDING_OFFSET)
    return levels / np.float32(_QUANTIZATION_LEVELS)


def _denoise_channels(values: np.ndarray, spacing: list[float]) -> np.ndarray:
    """Smooth (C, ...) channels in proportion to their noise level, if it exceeds the threshold."""
    residual = np.abs(values - apply_gaussian_filter(values, 1.0, spacing)).mean(axis=0)
    local_noise = apply_gaussian_filter(residual, _NOISE_POOLING_SIGMA, spacing)
    noise = np.percentile(subsample_array(local_noise, residual.ndim), _NOISE_PERCENTILE)
    if noise < _NOISE_THRESHOLD:
        return values
    sigma = min(float(noise) / _NOISE_THRESHOLD, _MAX_DENOISING_SIGMA)
    smoothed = NormalizedImage(apply_gaussian_filter(values, sigma, spacing), channel_axis=0)
    return _quantize_values(smoothed.values.reshape(values.shape))


def _resize_channel(channel: np.ndarray, shape: list[int]) -> np.ndarray:
    """Downsample a 2D or 3D array to `shape` by area averaging."""
    if list(channel.shape) == shape:
        return channel
    if channel.ndim == 2:
        return cv2.resize(channel, shape[::-1], interpolation=cv2.INTER_AREA)
    planes = np.stack([_resize_channel(plane, shape[1:]).ravel() for plane in channel])
    return _resize_channel(planes, [shape[0], planes.shape[1]]).reshape(shape)
