"""Describes a layer as an `ImageFile`, for `write_labels`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

import numpy as np
from napari import Viewer
from napari.layers import Image

from napari_graphseg.core.axes import MAX_SPATIAL_AXIS_COUNT, AxisRole, get_label_shape, guess_roles
from napari_graphseg.core.chunked_arrays import DuckArray
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.geometry import Calibration
from napari_graphseg.io import ImageFile
from napari_graphseg.plugin.layers.layer_grid import FILE_METADATA, SETTINGS, LayerGrid, RasterLayer
from napari_graphseg.plugin.layers.roles import get_layer_role
from napari_graphseg.plugin.layers.world_transforms import (
    create_transforms,
    get_display_to_world,
    get_layer_geometry,
    get_unit_name,
)

_ROLE_BY_DIMENSIONALITY = {"[time]": AxisRole.TIME, "[length]": AxisRole.SPACE}
_MAX_SHORT_AXIS_LENGTH = 8
_MIN_PLANE_SIDE = 32


@dataclass(frozen=True, eq=False)
class FileMetadata:
    """The properties of a layer's file that napari's transforms do not store.

    Attributes
    ----------
    template : ImageFile
        The file's label axes, geometry and header, without pixels.
    channel_index : int or None
        The channel of the file that the layer displays, if known.
    image_id : str
        Equal for the layers that are channels of one opened image.
    """

    template: ImageFile
    channel_index: int | None = 0
    image_id: str = field(default_factory=lambda: uuid4().hex)

    @classmethod
    def from_image(cls, image: ImageFile) -> "FileMetadata":
        """Copy the metadata of `image`, with no reference to its pixels."""
        data = _create_placeholder(image.label_shape)
        return cls(
            replace(image, data=data, axes=image.label_axes, coarser_levels=(), palette=None)
        )


def get_file_metadata(layer: RasterLayer) -> FileMetadata | None:
    """Return the metadata of the file that `layer`, or the image that it annotates, came from."""
    metadata: FileMetadata | None = layer.metadata.get(FILE_METADATA)
    return metadata


def find_file_channels(viewer: Viewer, image: Image) -> list[Image]:
    """Return a layer for each other channel of the file that `image` came from, in file order."""
    metadata = get_file_metadata(image)
    if metadata is None or metadata.channel_index is None:
        return []
    channels: dict[Any, Image] = {}
    for layer in viewer.layers:
        other = get_file_metadata(layer) if isinstance(layer, Image) else None
        if (
            other is not None
            and other.image_id == metadata.image_id
            and get_layer_role(layer) is None
        ):
            channels.setdefault(other.channel_index, layer)
    return [channels[index] for index in sorted(channels) if index != metadata.channel_index]


def get_axis_roles(layer: RasterLayer) -> str:
    """Return the axis roles that the user chose for `layer`, or else infer them."""
    roles: str = layer.metadata.get(SETTINGS, {}).get("roles", "")
    if len(roles) == layer.ndim:
        return roles
    hints = [_ROLE_BY_DIMENSIONALITY.get(str(unit.dimensionality)) for unit in layer.units]
    shape = LayerGrid.from_layer(layer).shape
    if isinstance(layer, Image) and _has_trailing_channels(shape):
        hints[-1] = hints[-1] or AxisRole.CHANNEL
    return guess_roles(shape, layer.axis_labels, hints)


def find_ambiguous_axis(image: Image) -> int | None:
    """Return a short axis of a volume that is spatial only by default, and may hold channels."""
    if "roles" in image.metadata.get(SETTINGS, {}):
        return None
    shape = LayerGrid.from_layer(image).shape
    axes = [axis for axis in get_spatial_axes(shape, get_axis_roles(image)) if shape[axis] > 1]
    if len(axes) < MAX_SPATIAL_AXIS_COUNT:
        return None
    axis = min(axes, key=lambda axis: shape[axis])
    is_short = shape[axis] <= _MAX_SHORT_AXIS_LENGTH
    return axis if is_short and not get_unit_name(image.units[axis]) else None


def get_spatial_axes(shape: Sequence[int], roles: str) -> list[int]:
    """Return the indices of the spatial axes. Beyond three, those of length 1 are omitted."""
    spatial_axes = [axis for axis, role in enumerate(roles) if role == AxisRole.SPACE]
    singleton_axes = [axis for axis in spatial_axes if shape[axis] == 1]
    omitted_axes = singleton_axes[: max(len(spatial_axes) - 3, 0)]
    return [axis for axis in spatial_axes if axis not in omitted_axes]


def is_z_step_missing(layer: RasterLayer) -> bool:
    """Return whether the file states a pixel size but no Z step, and the user has set none."""
    metadata = get_file_metadata(layer)
    if metadata is None or "z" not in layer.axis_labels:
        return False
    spacing = metadata.template.spacing
    axis = layer.axis_labels.index("z")
    is_default = not get_unit_name(layer.units[axis]) and layer.scale[axis] == layer.scale[-1]
    is_entered = layer.metadata.get(SETTINGS, {}).get("has_voxel_size", False)
    return "X" in spacing and "Z" not in spacing and bool(is_default) and not is_entered


def describe_layer(
    layer: RasterLayer, roles: str | None = None, shape: Sequence[int] | None = None
) -> ImageFile:
    """Return the `like` argument of `write_labels` for labels that cover `layer`.

    Parameters
    ----------
    layer : Image or Labels
    roles : str, optional
        S, C or T for each axis of `layer`. By default, `get_axis_roles(layer)`.
    shape : sequence of int, optional
        The shape of the labels, with the axes of `layer`. By default, that of the finest level.
    """
    roles = roles or get_axis_roles(layer)
    grid = LayerGrid.from_layer(layer)
    grid = grid.with_shape(shape or get_label_shape(grid.shape, roles))
    time_axes, spatial_axes = _select_axes(grid.shape, roles)
    axes = "T" * len(time_axes) + "ZYX"[-len(spatial_axes) :]
    like = ImageFile(
        _create_placeholder([grid.shape[axis] for axis in time_axes + spatial_axes]), axes
    )
    for axis in time_axes:
        unit = get_unit_name(grid.units[axis])
        step = float(abs(grid.to_world[axis, axis]))
        start = float(grid.to_world[axis, -1])
        if step != 1 or unit:
            like.spacing["T"] = step
            like.units["T"] = unit
        if start:
            like.origin["T"] = start

    geometry = get_layer_geometry(layer, spatial_axes, grid.shape)
    metadata = get_file_metadata(layer)
    if metadata is None:
        return like.with_geometry(geometry)
    template = metadata.template
    if template.axes == axes and _has_file_transforms(
        layer, grid, time_axes + spatial_axes, template
    ):
        return replace(template, data=like.data)
    if template.geometry.calibration is Calibration.DIRECTION:
        is_anatomical = template.geometry.is_anatomical
        geometry = replace(geometry, calibration=Calibration.DIRECTION, is_anatomical=is_anatomical)
    return like.with_geometry(geometry)


def arrange_labels(labels: DuckArray, layer: RasterLayer, roles: str | None = None) -> DuckArray:
    """Reorder `labels`, which has the axes of `layer`, to the axes of `describe_layer`."""
    roles = roles or get_axis_roles(layer)
    if any(
        role == AxisRole.CHANNEL and length > 1
        for role, length in zip(roles, labels.shape, strict=True)
    ):
        raise InvalidInputError(
            f"“{layer.name}” has shape {tuple(labels.shape)}, with labels for several channels. "
            "A label file has only time and space axes."
        )
    time_axes, spatial_axes = _select_axes(labels.shape, roles)
    axes = time_axes + spatial_axes
    if axes == list(range(labels.ndim)):
        return labels
    if not isinstance(labels, np.ndarray):
        import dask.array as da

        labels = da.asarray(labels)
    index = tuple(slice(None) if axis in axes else 0 for axis in range(labels.ndim))
    return labels[index].transpose([sorted(axes).index(axis) for axis in axes])


def _has_trailing_channels(shape: Sequence[int]) -> bool:
    """Return whether `shape` is like (640, 640, 2), which napari does not take for RGB."""
    if len(shape) < 3:
        return False
    return 1 < shape[-1] <= _MAX_SHORT_AXIS_LENGTH and min(shape[-3:-1]) >= _MIN_PLANE_SIDE


def _select_axes(shape: Sequence[int], roles: str) -> tuple[list[int], list[int]]:
    """Return the indices of the time axes and of the spatial axes that a label file stores."""
    time_axes = [
        axis for axis, role in enumerate(roles) if role == AxisRole.TIME and shape[axis] > 1
    ]
    spatial_axes = get_spatial_axes(shape, roles)
    if len(time_axes) > 1 or len(spatial_axes) not in (2, 3):
        raise InvalidInputError(
            f"The image has {len(time_axes)} time axes and {len(spatial_axes)} spatial axes. "
            "A label file has at most 1 time axis, and 2 or 3 spatial axes.",
            parameter="axes",
        )
    return time_axes, spatial_axes


def _has_file_transforms(
    layer: RasterLayer, grid: LayerGrid, axes: list[int], template: ImageFile
) -> bool:
    """Return whether the layer axes `axes` of `grid` still have the geometry of `template`."""
    transforms = create_transforms(template, template.axes)
    expected = np.eye(len(axes) + 1)
    expected[:-1, :-1] = transforms["rotate"] * transforms["scale"]
    expected[:-1, -1] = transforms["translate"]
    rows = [*axes, layer.ndim]
    actual = (get_display_to_world(layer) @ grid.to_world)[np.ix_(rows, rows)]
    # Version 1 projects store only the voxel size of an oriented scan.
    is_oriented = template.geometry.calibration is Calibration.DIRECTION
    if is_oriented and np.allclose(actual, np.diag([*transforms["scale"], 1]), atol=0):
        expected = actual
    has_same_units = tuple(str(grid.units[axis]) for axis in axes) == transforms["units"]
    return has_same_units and np.allclose(
        np.linalg.solve(expected, actual), np.eye(len(rows)), atol=1e-6
    )


def _create_placeholder(shape: Sequence[int]) -> np.ndarray:
    return np.broadcast_to(np.uint8(0), tuple(shape))
