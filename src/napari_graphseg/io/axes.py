"""Resolve the name of each axis of a file, from its metadata, its shape or the `axes` argument."""

from dataclasses import replace
from math import isfinite
from typing import Any

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io.image_file import SPATIAL_AXES, UNNAMED, ImageFile
from napari_graphseg.io.units import normalize_unit

_AXIS_LEGEND = "T time, C channel, Z Y X space, S color"
_EXAMPLE_AXES_BY_NDIM = {3: "YXS", 4: "ZCYX", 5: "TZCYX"}
_COLOR_SAMPLE_COUNTS = (3, 4)
_MAX_CHANNEL_LIKE_LENGTH = 5
"""A last axis up to this length may be channels."""
_MIN_CHANNEL_LIKE_RATIO = 4
"""A last axis may also be channels if it is this many times shorter than the two before it."""


def resolve_axes(image: ImageFile, axes: str | None) -> ImageFile:
    """Name every axis, drop those of length 1 except Y and X, and order space as Z, Y, X.

    `axes` overrides the names that `image` has. Lengths are converted to the unit of X.
    """
    shape = image.data.shape
    if axes is None:
        names = _infer_axis_names(image.axes, shape)
    else:
        names = _assign_axis_names(axes, image.axes, shape)
    retained_indices = list_significant_axes(names, shape)
    order = _sort_spatial_axes(retained_indices, names)

    def transpose_level(array: Any) -> Any:
        key = tuple(slice(None) if index in retained_indices else 0 for index in range(len(shape)))
        return array[key].transpose([retained_indices.index(index) for index in order])

    # Maps the new name of each axis that keeps its step to the stored name.
    calibrated_axes = {
        names[index]: image.axes[index]
        for index in order
        if _has_valid_step(image, image.axes[index], names[index])
    }
    # The affine and the header describe the stored spatial axes, so renaming invalidates them.
    is_space_renamed = any(
        names[index] in SPATIAL_AXES and image.axes[index] not in (names[index], UNNAMED)
        for index in retained_indices
    )
    if is_space_renamed:
        image = replace(image, affine=None, alternate_affine=None, header=None)
    has_named_channels = "C" in names and shape[names.index("C")] == len(image.channel_names) > 1
    resolved = replace(
        image,
        data=transpose_level(image.data),
        coarser_levels=tuple(map(transpose_level, image.coarser_levels)),
        axes="".join(names[index] for index in order),
        spacing={new: float(image.spacing[old]) for new, old in calibrated_axes.items()},
        units={new: normalize_unit(image.units.get(old)) for new, old in calibrated_axes.items()},
        origin={
            new: float(image.origin[old])
            for new, old in calibrated_axes.items()
            if old in image.origin
        },
        channel_names=image.channel_names if has_named_channels else (),
        has_z_axis="Z" in image.axes and not is_space_renamed,
        axes_ambiguity="",
    )
    return resolved.in_one_unit()


def list_significant_axes(axes: str, shape: tuple[int, ...]) -> list[int]:
    """List the indices of the axes that are longer than 1, or are Y or X."""
    return [index for index, length in enumerate(shape) if length > 1 or axes[index] in "YX"]


def rename_samples_to_channels(axes: str) -> str:
    """Rename S to C, for a format that has no axis for color samples."""
    if "S" in axes and "C" in axes:
        raise InvalidInputError("This format cannot hold both channels and color. Use .ome.tif.")
    return axes.replace("S", "C")


def create_axes_error(
    cause: str, axes: str, shape: tuple[int, ...], example: str = ""
) -> InvalidInputError:
    """Create the error for a file whose axes need the `axes` argument."""
    lengths = tuple(shape[index] for index in list_significant_axes(axes, shape))
    if len(example) != len(lengths):
        example = _EXAMPLE_AXES_BY_NDIM.get(len(lengths), "TZCYXS")
    return InvalidInputError(
        f"its shape is {lengths}, and {cause}. Name the axes, for example axes={example!r}: "
        f"{_AXIS_LEGEND}.",
        parameter="axes",
    )


def _sort_spatial_axes(indices: list[int], names: str) -> list[int]:
    """Permute the spatial axes among `indices` to Z, Y, X. The others keep their positions."""
    spatial_indices = (index for index in indices if names[index] in SPATIAL_AXES)
    sorted_indices = iter(sorted(spatial_indices, key=names.__getitem__)[::-1])
    return [next(sorted_indices) if names[index] in SPATIAL_AXES else index for index in indices]


def _has_valid_step(image: ImageFile, stored_name: str, name: str) -> bool:
    """Return whether an axis has a step that survives its renaming. Time and space do not mix."""
    if stored_name not in image.spacing:
        return False
    is_same_kind = stored_name == name or {stored_name, name} <= set(SPATIAL_AXES)
    step = image.spacing[stored_name]
    return is_same_kind and isfinite(step) and step > 0


def _infer_axis_names(axes: str, shape: tuple[int, ...]) -> str:
    """Assign the missing spatial names to the last unnamed axes."""
    unnamed = [index for index, name in enumerate(axes) if name == UNNAMED and shape[index] > 1]
    if "X" not in axes and len(unnamed) > 2 and shape[unnamed[-1]] in _COLOR_SAMPLE_COUNTS:
        raise create_axes_error("its last axis could be color or space", axes, shape)
    if len(shape) - 3 in unnamed and "S" not in axes and _may_end_with_channels(shape):
        raise create_axes_error("its last axis could be channels or space", axes, shape, "YXC")
    names = list(axes)
    stored_names = {axes[index] for index in list_significant_axes(axes, shape)}
    for name in "XYZ":
        if name not in stored_names and unnamed:
            names[unnamed.pop()] = name
    long_names = "".join(name for name, length in zip(names, shape, strict=True) if length > 1)
    if unnamed or not _is_valid_axis_string(long_names):
        raise create_axes_error("its metadata does not identify the axes", axes, shape)
    if not {"Y", "X"} <= set(names):
        raise InvalidInputError(
            f"its shape is {shape}, and an image has at least two spatial axes."
        )
    return "".join(names)


def _may_end_with_channels(shape: tuple[int, ...]) -> bool:
    min_side = min(shape[-3:-1])
    length = shape[-1]
    is_short = length <= _MAX_CHANNEL_LIKE_LENGTH or _MIN_CHANNEL_LIKE_RATIO * length <= min_side
    return is_short and 1 < length < min_side


def _assign_axis_names(axes: str, stored_axes: str, shape: tuple[int, ...]) -> str:
    """Assign the letters of `axes`, which may omit axes of length 1, to the stored axes."""
    letters = axes.upper()
    if not _is_valid_axis_string(letters) or not {"Y", "X"} <= set(letters):
        raise InvalidInputError(
            f"axes={axes!r} is invalid: expected Y, X and no repeated letter ({_AXIS_LEGEND}).",
            parameter="axes",
        )
    if len(letters) == len(shape):
        return letters
    indices = list_significant_axes(stored_axes, shape)
    if len(letters) != len(indices):
        raise InvalidInputError(
            f"axes={axes!r} names {len(letters)} axes, and its shape is "
            f"{tuple(shape[index] for index in indices)}. Give one letter for each axis.",
            parameter="axes",
        )
    letters_by_index = dict(zip(indices, letters, strict=True))
    return "".join(letters_by_index.get(index, UNNAMED) for index in range(len(shape)))


def _is_valid_axis_string(letters: str) -> bool:
    return set(letters) <= set("TCZYXS") and len(set(letters)) == len(letters)
