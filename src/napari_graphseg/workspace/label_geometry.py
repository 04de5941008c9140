"""The axes and geometry that the labels of a saved project are written with."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from napari_graphseg.core.axes import AxisRole
from napari_graphseg.core.chunked_arrays import DuckArray
from napari_graphseg.errors import USER_ERRORS
from napari_graphseg.io import ImageFile, read_image
from napari_graphseg.io.array_layout import as_array
from napari_graphseg.io.units import normalize_unit
from napari_graphseg.workspace.saving import LoadedWork
from napari_graphseg.workspace.source import Source

GEOMETRY_KEY = "geometry"
PLACEMENT_KEY = "placement"


def encode_geometry(like: ImageFile) -> dict[str, Any]:
    """Convert the geometry of `like` to the JSON value of ``view.geometry``."""
    return {
        "spacing": {axis: float(step) for axis, step in like.spacing.items()},
        "units": dict(like.units),
        "origin": {axis: float(start) for axis, start in like.origin.items()},
        "affine": None if like.affine is None else like.affine.tolist(),
        "is_anatomical": bool(like.is_anatomical),
    }


def describe_labels(project: LoadedWork) -> ImageFile:
    """Return the `like` argument of `write_labels` for `project`, with placeholder pixels.

    The geometry that the viewer stored has priority. Without one, it is that of the image's file
    at the pyramid level in use, or else that of the source and the layer's translation.
    """
    like = _describe_source(project.work.source, project.view.get(PLACEMENT_KEY, {}))
    from_file = _describe_file(project, like)
    if GEOMETRY_KEY in project.view:
        like = _decode_geometry(project.view[GEOMETRY_KEY], like)
        if from_file is not None and encode_geometry(from_file) == encode_geometry(like):
            like = from_file  # it also has the file's header
    elif from_file is not None:
        steps = like.geometry.spacing
        if like.spacing and not np.allclose(steps, from_file.geometry.spacing, atol=0):
            from_file = from_file.with_spacing(steps, like.units["X"])
        like = from_file
    return replace(like, files=project.files[1:])


def get_file_axis_order(source: Source) -> list[int]:
    """List the axes of `source` in the order of a file: time, space, channels."""
    roles = (AxisRole.TIME, AxisRole.SPACE, AxisRole.CHANNEL)
    return [axis for role in roles for axis in source.get_axes(role)]


def reorder_to_file_axes(array: DuckArray, source: Source) -> DuckArray:
    """Order a layer's axes as time, space, channels, color."""
    order = get_file_axis_order(source)
    return as_array(array).transpose([*order, *range(len(order), array.ndim)])


def attach_pixels(template: ImageFile, source: Source) -> ImageFile:
    """Give `template` the pixels of the first array of `source`, which the overlay shows."""
    array = source.arrays[0]
    channel_sizes = {
        "C": prod(array.shape[axis] for axis in source.get_axes(AxisRole.CHANNEL)),
        "S": prod(array.shape[len(source.roles) :]),
    }
    sizes = template.sizes | {name: length for name, length in channel_sizes.items() if length > 1}
    data = reorder_to_file_axes(array, source).reshape(tuple(sizes.values()))
    return replace(template, data=data, axes="".join(sizes))


def _decode_geometry(stored: Mapping[str, Any], like: ImageFile) -> ImageFile:
    return replace(
        like,
        spacing=dict(stored["spacing"]),
        units=dict(stored["units"]),
        origin=dict(stored["origin"]),
        affine=None if stored["affine"] is None else np.array(stored["affine"], float),
        is_anatomical=stored["is_anatomical"],
    )


def _describe_source(source: Source, placement: Mapping[str, Any]) -> ImageFile:
    spatial_axes = source.get_axes(AxisRole.SPACE)
    spatial_axes = [
        axis for axis in spatial_axes if source.shape[axis] > 1 or axis in spatial_axes[-2:]
    ]
    axis_indices = dict(zip("XYZ", reversed(spatial_axes), strict=False))
    sizes = {
        "T": prod(source.shape[axis] for axis in source.get_axes(AxisRole.TIME)),
        "Z": 1,
        "Y": 1,
        "X": 1,
    }
    sizes |= {name: source.shape[axis] for name, axis in axis_indices.items()}
    sizes = {name: length for name, length in sizes.items() if length > 1 or name in "YX"}
    unit = normalize_unit(source.unit)
    translation = placement.get("translate", [0] * len(source.roles))
    spacing = {name: source.spacing[axis] for name, axis in axis_indices.items()}
    origin = {name: translation[axis] for name, axis in axis_indices.items()}
    if not any(origin.values()):
        origin = {}
    if not (unit or origin) and set(spacing.values()) == {1}:
        spacing = {}
    data = np.broadcast_to(np.uint8(0), tuple(sizes.values()))
    return ImageFile(data, "".join(sizes), spacing, dict.fromkeys(spacing, unit), origin)


def _describe_file(project: LoadedWork, like: ImageFile) -> ImageFile | None:
    """Return `like` with the geometry of the image's file, if that file still holds the image."""
    reference = project.references[0]
    if not reference.in_file or reference.path is None or 0 in project.missing_images:
        return None
    with suppress(*USER_ERRORS):  # the pixels may have come from an open layer
        image = read_image(reference.path, axes=reference.axes, series=reference.series, lazy=True)
        image = image.in_one_unit(like.units.get("X"))
        if image.label_axes != like.axes:
            return None
        described = replace(image, data=like.data, axes=like.axes, coarser_levels=(), palette=None)
        if image.label_shape == like.label_shape:
            return described
        if reference.level:
            geometry = image.geometry
            factors = np.divide(geometry.volume_shape, like.geometry.volume_shape)
            level_to_finest = np.diag([*factors, 1.0])
            level_to_finest[:3, 3] = (factors - 1) / 2
            matrix = geometry.matrix @ level_to_finest
            return described.with_geometry(
                replace(geometry, shape=like.geometry.shape, matrix=matrix)
            )
    return None
