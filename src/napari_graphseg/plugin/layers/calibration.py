"""Gives an Image layer the voxel size and orientation that its file, or the user, states."""

from pathlib import Path
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Image, Labels, Layer, Points, Shapes

from napari_graphseg.errors import USER_ERRORS
from napari_graphseg.io import ImageFile, read_image
from napari_graphseg.io.annotations.exif import find_exif_alignment, rotate_indices
from napari_graphseg.plugin.layers.file_metadata import FileMetadata, get_file_metadata
from napari_graphseg.plugin.layers.layer_grid import (
    FILE_METADATA,
    LayerGrid,
    get_layer_data,
    get_transform_kwargs,
    set_transforms,
)
from napari_graphseg.plugin.layers.roles import get_layer_id, get_layer_role
from napari_graphseg.plugin.layers.world_transforms import create_transforms
from napari_graphseg.workspace.pyramid import build_pyramid


def calibrate_from_file(viewer: Viewer, image: Image) -> None:
    """Apply the geometry and EXIF orientation that napari's built-in reader ignores.

    The layers that annotate `image` move with it. A transform that the user set is retained.
    """
    path = image.source.path
    if not path or get_file_metadata(image) is not None or get_layer_role(image) is not None:
        return
    if not _has_identity_transform(image):
        return
    try:
        file = read_image(Path(path), lazy=True)
    except USER_ERRORS:  # another plugin's format, or axes that only the user can name
        return
    _apply_exif_orientation(viewer, image, file)
    axes = _match_axes(image, file)
    if axes is None:
        return
    image.metadata[FILE_METADATA] = FileMetadata.from_image(file)
    if file.spacing or file.origin:
        move_image(viewer, [image], create_transforms(file, axes))
    else:
        image.axis_labels = tuple(axes.lower())


def move_image(viewer: Viewer, channels: list[Image], transforms: dict[str, Any]) -> None:
    """Set `transforms` on the channels of one image, and move its annotations with it."""
    image = channels[0]
    annotations = _find_annotations(viewer, channels)
    for channel in channels:
        set_transforms(channel, transforms)
    for layer in annotations:
        shape = LayerGrid.from_layer(layer).shape if isinstance(layer, Labels) else None
        set_transforms(layer, get_transform_kwargs(image, shape))
    viewer.reset_view()


def _find_annotations(viewer: Viewer, channels: list[Image]) -> list[Layer]:
    """Return the layers on the grid of `channels`, unless another image shares that grid."""
    grid = LayerGrid.from_layer(channels[0])
    channel_ids = {get_layer_id(channel) for channel in channels}
    annotations = []
    for layer in viewer.layers:
        if get_layer_id(layer) in channel_ids or layer.ndim != channels[0].ndim:
            continue
        layer_grid = LayerGrid.from_layer(layer)
        if isinstance(layer, Image) and get_layer_role(layer) is None and layer_grid.covers(grid):
            return []
        if isinstance(layer, Points | Shapes):
            is_annotation = np.allclose(layer_grid.to_world, grid.to_world)
        else:
            is_annotation = isinstance(layer, Labels) and layer_grid.covers(grid)
        if is_annotation:
            annotations.append(layer)
    return annotations


def _match_axes(image: Image, file: ImageFile) -> str | None:
    """Return the letters of the layer's axes, or None if its shape is not that of `file`."""
    shape = LayerGrid.from_layer(image).shape
    candidates = (file.axes.replace("S", ""), file.label_axes)
    return next((axes for axes in candidates if shape == tuple(map(file.sizes.get, axes))), None)


def _has_identity_transform(layer: Layer) -> bool:
    return np.array_equal(LayerGrid.from_layer(layer).to_world, np.eye(layer.ndim + 1))


def _apply_exif_orientation(viewer: Viewer, image: Image, file: ImageFile) -> None:
    alignment = find_exif_alignment(file)
    if (
        alignment is None
        or image.multiscale
        or LayerGrid.from_layer(image).shape != alignment.source_shape
    ):
        return
    stored = np.asarray(image.data)
    if image.rgb:
        upright = np.moveaxis(alignment.apply(np.moveaxis(stored, -1, 0)), 0, -1)
    else:
        upright = alignment.apply(stored)
    if not np.array_equal(upright, file.data):  # already upright, or edited
        return
    for layer in _find_annotations(viewer, [image]):
        if isinstance(layer, Points):
            layer.data = rotate_indices(layer.data, alignment)
        elif isinstance(layer, Shapes):
            layer.data = [rotate_indices(vertices, alignment) for vertices in layer.data]
        elif not layer.source.path or stored.shape != upright.shape:
            # A label file that fits the upright image is upright, as `write_labels` writes it.
            labels = np.ascontiguousarray(alignment.apply(np.asarray(get_layer_data(layer))))
            layer.data = build_pyramid(labels) if layer.multiscale else labels
    image.data = np.ascontiguousarray(upright)
    viewer.reset_view()
