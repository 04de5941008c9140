"""A validated image with its geometry, in the layout that all methods use."""

from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage as ndi

from napari_graphseg.core.chunked_arrays import ChunkedArray
from napari_graphseg.core.spacing import Spacing, validate_spacing
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.graph.color import count_signal_channels, is_color_image
from napari_graphseg.graph.normalization import (
    IntensityRanges,
    estimate_intensity_ranges,
    normalize_channels,
)

_MIN_NDIM = 2
_MAX_NDIM = 3
_RGB_CHANNEL_COUNTS = (3, 4)  # without and with alpha
_SPACING_DECIMALS = 6  # rounding makes the relative spacing independent of its unit, bit for bit


class NormalizedImage:
    """An image with its spacing and mask.

    The constructor validates the geometry without reading the pixels, so `image` may be lazy.

    Parameters
    ----------
    image : array_like
        Real values, with at most three spatial axes longer than 1.
    spacing : sequence or mapping of float, optional
        The pixel size along each spatial axis.
    channel_axis : int, optional
        The axis of the channels.
    mask : array_like, optional
        Nonzero where to segment.
    rgb : bool, optional
        Whether the channels are red, green and blue. By default this is inferred from the pixels.
    intensity_ranges : IntensityRanges, optional
        The normalization of each channel. By default it is estimated from the pixels.

    Attributes
    ----------
    input_shape : tuple of int
        The spatial shape of `image`.
    shape : tuple of int
        `input_shape` without the axes of length 1, padded to at least 2D.
    ndim, size : int
        The number of axes and of pixels in `shape`.
    channel_count : int
        The number of channels of `image`, including alpha.
    spacing : tuple of float
        The pixel size along each axis of `shape`, relative to the smallest.
    mask : ndarray of bool or None
        True where to segment. None selects all pixels.
    declared_rgb : bool or None
        The `rgb` argument.

    Raises
    ------
    InvalidInputError
        If an argument is invalid, or inconsistent with the shape of `image`.

    Examples
    --------
    >>> image = NormalizedImage(np.arange(6).reshape(1, 2, 3), spacing=(9, 1, 0.5))
    >>> image.shape, image.spacing, image.values.shape
    ((2, 3), (2.0, 1.0), (1, 2, 3))
    """

    def __init__(
        self,
        image: ArrayLike,
        spacing: Spacing | None = None,
        channel_axis: int | None = None,
        mask: ArrayLike | None = None,
        rgb: bool | None = None,
        intensity_ranges: IntensityRanges | None = None,
    ) -> None:
        self._array: Any = image if hasattr(image, "dtype") else np.asarray(image)
        self._channel_axis = channel_axis
        self._intensity_ranges = intensity_ranges
        self.input_shape, self.channel_count = _split_shape(np.shape(self._array), channel_axis)
        if self._array.dtype.kind not in "biuf":
            raise InvalidInputError(f"image has dtype {self._array.dtype}: expected real numbers.")
        self.declared_rgb = rgb
        if rgb and self.channel_count not in _RGB_CHANNEL_COUNTS:
            raise InvalidInputError(
                f"rgb=True requires 3 or 4 channels, but image has {self.channel_count}. "
                "Set channel_axis, or omit rgb."
            )
        axes = [axis for axis, length in enumerate(self.input_shape) if length > 1]
        padding = max(_MIN_NDIM - len(axes), 0)
        self.shape = (1,) * padding + tuple(self.input_shape[axis] for axis in axes)
        self.ndim = len(self.shape)
        self.size = prod(self.shape)
        self.spacing = (1.0,) * padding + _normalize_spacing(spacing, self.input_shape, axes)
        self.mask: np.ndarray | None = None
        if mask is not None:
            is_inside = self.validate_shape(mask, "mask") != 0
            if not is_inside.all():
                self.mask = np.ascontiguousarray(is_inside)

    def check_shape(self, shape: Sequence[int], name: str) -> None:
        """Raise `InvalidInputError` unless `shape`, of the argument `name`, is `input_shape`."""
        shape = tuple(shape)
        if shape == self.input_shape:
            return
        if shape == self.input_shape[:-1] and self._channel_axis is None:
            remedy = "If the last axis of the image contains channels, set channel_axis=-1."
        else:
            remedy = "They must be equal."
        raise InvalidInputError(
            f"The shape of the {name} is {shape}, but the spatial shape of the image is "
            f"{self.input_shape}. {remedy}"
        )

    def validate_array(self, values: Any, name: str) -> ChunkedArray:
        """Check the shape and dtype of the argument `name`, without reading it."""
        array: ChunkedArray = values if hasattr(values, "dtype") else np.asarray(values)
        self.check_shape(array.shape, name)
        if array.dtype.kind not in "biuf":
            raise InvalidInputError(
                f"The dtype of the {name} is {array.dtype}: expected real numbers."
            )
        return array

    def validate_shape(self, array: ArrayLike, name: str) -> np.ndarray:
        """Apply `check_shape` to `array`, and return it as an ndarray reshaped to `shape`."""
        self.check_shape(np.shape(array), name)
        return np.asarray(array).reshape(self.shape)

    @property
    def raw(self) -> np.ndarray:
        """The (C, ...) pixels in their original dtype, without alpha."""
        array = np.asarray(self._array)
        if self._channel_axis is not None:
            array = np.moveaxis(array, self._channel_axis, 0)
        channels = array.reshape(self.channel_count, *self.shape)
        if self._intensity_ranges:
            return channels[: len(self._intensity_ranges)]
        return channels[: count_signal_channels(channels, self.mask, self.declared_rgb)]

    @cached_property
    def rgb(self) -> bool:
        """Whether the channels are red, green and blue. Inferring this reads the pixels."""
        if self.declared_rgb is not None:
            return self.declared_rgb
        return self.channel_count in _RGB_CHANNEL_COUNTS and is_color_image(self.raw, self.mask)

    @cached_property
    def values(self) -> np.ndarray:
        """The (C, ...) finite float32 channels: normalized to about 0..1, or Lab / 100 if `rgb`."""
        raw = self.raw
        ranges = self._intensity_ranges or estimate_intensity_ranges(raw, self.mask, self.rgb)
        return normalize_channels(raw, ranges, self.rgb)

    def find_unreachable_pixels(self, seed_indices: np.ndarray) -> np.ndarray | None:
        """Flag the pixels that `mask` disconnects from all of the flat `seed_indices`.

        Returns
        -------
        (N,) ndarray of bool or None
            None if there is no mask.
        """
        if self.mask is None:
            return None
        components, component_count = self._mask_components
        is_unseeded = np.ones(component_count + 1, bool)
        is_unseeded[components.flat[seed_indices]] = False
        return is_unseeded[components.ravel()]

    @cached_property
    def _mask_components(self) -> tuple[np.ndarray, int]:
        assert self.mask is not None
        return ndi.label(self.mask)


def _split_shape(shape: Sequence[int], channel_axis: int | None) -> tuple[tuple[int, ...], int]:
    """Validate the shape of an image, and return its spatial shape and its channel count."""
    if channel_axis is not None and not -len(shape) <= channel_axis < len(shape):
        raise InvalidInputError(
            f"channel_axis={channel_axis} is not an axis of an image of shape {tuple(shape)}."
        )
    spatial_shape = list(shape)
    channel_count = 1 if channel_axis is None else spatial_shape.pop(channel_axis)
    if not spatial_shape or 0 in shape:
        raise InvalidInputError(f"The image is empty: its shape is {tuple(shape)}.")
    if sum(length > 1 for length in spatial_shape) > _MAX_NDIM:
        raise InvalidInputError(
            f"The image has {len(spatial_shape)} spatial axes, {tuple(spatial_shape)}: the maximum "
            f"is {_MAX_NDIM}. Set channel_axis, and segment time points separately."
        )
    return tuple(spatial_shape), channel_count


def _normalize_spacing(
    spacing: Spacing | None, shape: Sequence[int], axes: list[int]
) -> tuple[float, ...]:
    """Return the spacing of `axes`, divided by its minimum."""
    steps = validate_spacing(spacing, shape)[axes]
    return tuple(round(float(step / steps.min()), _SPACING_DECIMALS) for step in steps)
