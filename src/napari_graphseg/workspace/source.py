"""The image that a project annotates."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Self, TypeVar

import numpy as np

from napari_graphseg.core.axes import AxisRole, get_label_shape, validate_roles
from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import (
    MAX_DENSE_PIXELS,
    ChunkedArray,
    DuckArray,
    compute_checksum,
    crop_array,
)
from napari_graphseg.geometry import METERS_PER_UNIT, VoxelGeometry
from napari_graphseg.io import ImageFile
from napari_graphseg.io.units import UNIT_SYMBOLS, normalize_unit

NO_UNIT = "px"
_COLOR_NAMES = ("red", "green", "blue")
_COLOR_SAMPLE_LETTER = "S"  # in `ImageFile.axes`
_ROLE_BY_AXIS_LETTER = {"T": AxisRole.TIME, "C": AxisRole.CHANNEL}
_FINGERPRINT_PIXELS = 1 << 14  # the approximate size of the sample that detects in-place edits

ValueT = TypeVar("ValueT")


@dataclass(frozen=True, eq=False, kw_only=True)
class Source:
    """One or more arrays, possibly lazy, that together are the channels of an image.

    Seeds, masks and labels are defined on its *label grid*, whose `shape` is that of the arrays
    with length 1 on each channel axis.

    Attributes
    ----------
    arrays : tuple of array_like
        Arrays of one shape. An RGB array has an additional last axis, which has no role.
    names : tuple of str
        The name of each array.
    roles : str
        For each axis, S for space, C for channel or T for time.
    spacing : tuple of float
        The step along each axis. The spatial steps are in `unit`.
    unit : str
        A unit symbol. ``"px"`` means that no physical unit is known.
    time_unit : str
        The symbol of the unit of the time step, or empty if it is unknown.
    segmented_count : int, optional
        The number of leading `arrays` that are segmented; by default all. The remaining arrays
        are only measured.
    geometry : VoxelGeometry, optional
        The world position of the spatial axes, for measurements. It is not saved.
    file_channel_names : tuple of str
        The distinct names that the file gives the channels of a single array. They are not saved.

    Examples
    --------
    >>> image = np.zeros((5, 2, 64, 64))
    >>> source = Source(arrays=(image,), names=("cells",), roles="TCSS", spacing=(1, 1, 1, 1))
    >>> source.shape
    (5, 1, 64, 64)
    >>> source.channel_names
    ['cells channel 0', 'cells channel 1']
    """

    arrays: tuple[DuckArray, ...]
    names: tuple[str, ...]
    roles: str
    spacing: tuple[float, ...]
    unit: str = NO_UNIT
    time_unit: str = ""
    segmented_count: int | None = None
    geometry: VoxelGeometry | None = None
    file_channel_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        validate_roles(self.roles, self.arrays[0].shape[: len(self.roles)])

    @classmethod
    def from_file(cls, image: ImageFile, name: str) -> Self:
        """Convert the result of `read_image`, and its axis letters to roles."""
        data = image.data
        letters = image.axes
        if _COLOR_SAMPLE_LETTER in letters:
            data = np.moveaxis(data, letters.index(_COLOR_SAMPLE_LETTER), -1)
            letters = letters.replace(_COLOR_SAMPLE_LETTER, "")
            if data.shape[-1] < len(_COLOR_NAMES):  # gray and alpha
                data = data[..., 0]
        image = image.in_one_unit()
        unit = image.units.get("X") or NO_UNIT
        time_unit = image.units.get("T") or ""
        channel_names = image.channel_names
        has_distinct_names = len(set(channel_names) - {""}) == image.sizes.get("C", 1)
        return cls(
            arrays=(data,),
            names=(name,),
            roles="".join(_ROLE_BY_AXIS_LETTER.get(letter, AxisRole.SPACE) for letter in letters),
            spacing=tuple(image.spacing.get(letter, 1.0) for letter in letters),
            unit=UNIT_SYMBOLS.get(unit, unit),
            time_unit=UNIT_SYMBOLS.get(time_unit, time_unit),
            geometry=image.geometry,
            file_channel_names=channel_names if has_distinct_names else (),
        )

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the label grid."""
        return get_label_shape(self.arrays[0].shape, self.roles)

    @property
    def segmented_arrays(self) -> tuple[DuckArray, ...]:
        """The arrays that determine the segmentation."""
        return self.arrays[: self.segmented_count]

    @property
    def rgb(self) -> bool:
        """Whether the channels are the red, green and blue of one array."""
        return self._has_color_axis(self.arrays[0]) and len(self.channel_names) == len(_COLOR_NAMES)

    @property
    def channel_names(self) -> list[str]:
        """The name of each channel that `read_box` returns."""
        channel_names = []
        for array, name in zip(self.segmented_arrays, self.names, strict=False):
            count = prod(array.shape[axis] for axis in self.get_axes(AxisRole.CHANNEL))
            names = [name] if count == 1 else [f"{name} channel {index}" for index in range(count)]
            names = list(self.file_channel_names) or names
            if self._has_color_axis(array):
                names = [f"{prefix} {color}" for prefix in names for color in _COLOR_NAMES]
            channel_names += names
        return channel_names

    @property
    def physical_spacing(self) -> tuple[float, ...] | None:
        """The step along each spatial axis in micrometers, or as it is if its unit is unknown."""
        steps = self.select_spatial(self.spacing)
        meters_per_unit = METERS_PER_UNIT.get(normalize_unit(self.unit) or "")
        if meters_per_unit is None:
            return None if set(steps) == {1} else steps
        return tuple(step * meters_per_unit / METERS_PER_UNIT["micrometer"] for step in steps)

    def get_axes(self, role: AxisRole) -> list[int]:
        """Return the indices of the axes with `role`."""
        return [axis for axis, axis_role in enumerate(self.roles) if axis_role == role]

    def get_nonsingleton_axes(self, role: AxisRole) -> list[int]:
        """Return the indices of the axes with `role` that are longer than 1 on the label grid."""
        return [axis for axis in self.get_axes(role) if self.shape[axis] > 1]

    def select_spatial(self, values: Sequence[ValueT]) -> tuple[ValueT, ...]:
        """Return the items of `values`, which has one per axis, that belong to spatial axes."""
        return tuple(values[axis] for axis in self.get_axes(AxisRole.SPACE))

    def read_box(self, box: BoundingBox, *, lazy: bool = False) -> DuckArray:
        """Return only the pixels of `box`, which spans one frame, as (*spatial shape, channels).

        A lazy array is not read if `lazy` is true, or if `box` exceeds `MAX_DENSE_PIXELS`.
        """
        lazy = lazy or box.size > MAX_DENSE_PIXELS
        crops = [self._crop_channels_last(array, box, lazy) for array in self.segmented_arrays]
        return crops[0] if len(crops) == 1 else np.concatenate(crops, axis=-1)

    def compute_fingerprint(self) -> Hashable:
        """Return a value that changes with the image. In-memory arrays are sampled."""
        arrays = tuple(
            (id(array), _compute_sample_checksum(array)) for array in self.segmented_arrays
        )
        return self.roles, self.spacing, arrays

    def _has_color_axis(self, array: ChunkedArray) -> bool:
        return array.ndim > len(self.roles)

    def _crop_channels_last(self, array: ChunkedArray, box: BoundingBox, lazy: bool) -> DuckArray:
        channel_axes = self.get_axes(AxisRole.CHANNEL)
        array_box = box
        for axis in channel_axes:
            array_box = array_box.with_axis_range(axis, 0, array.shape[axis])
        crop = crop_array(array, array_box, lazy=lazy)
        if self._has_color_axis(array):
            crop = crop[..., : len(_COLOR_NAMES)]  # without alpha
        other_axes = [axis for axis in range(len(self.roles)) if axis not in channel_axes]
        crop = crop.transpose([*other_axes, *channel_axes, *range(len(self.roles), array.ndim)])
        return crop.reshape(*self.select_spatial(box.shape), -1)


def _compute_sample_checksum(array: ChunkedArray) -> int | None:
    if not isinstance(array, np.ndarray) or isinstance(array, np.memmap):
        return None
    step = max(int((array.size / _FINGERPRINT_PIXELS) ** (1 / array.ndim)), 1)
    return compute_checksum(array[(slice(None, None, step),) * array.ndim])
