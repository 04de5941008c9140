"""Puts seed, mask and prior layers on the voxel grid of an image that came from a file."""

from dataclasses import replace

import numpy as np
from napari.layers import Image, Labels, Layer

from napari_graphseg.core.axes import AxisRole
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.geometry import Calibration, GridAlignment, VoxelGeometry, find_alignment
from napari_graphseg.io.annotations.alignment import has_placeholder_affine
from napari_graphseg.plugin.layers.file_metadata import (
    FileMetadata,
    describe_layer,
    get_axis_roles,
    get_file_metadata,
    get_spatial_axes,
)
from napari_graphseg.plugin.layers.layer_grid import (
    FILE_METADATA,
    LayerGrid,
    get_transform_kwargs,
    set_transforms,
    shift_transform,
)
from napari_graphseg.plugin.layers.roles import get_layer_role
from napari_graphseg.plugin.layers.world_transforms import get_display_to_world

_DIRECTION_TOLERANCE = 1e-4


def can_align(layer: Layer, image: Image) -> bool:
    """Return whether `align_layer` would move `layer` onto the grid of `image`."""
    return _plan_alignment(layer, image) is not None


def align_layer(layer: Layer | None, image: Image | None) -> None:
    """Flip, transpose and zero-pad a layer to the grid of `image`, if their voxels coincide.

    No voxel is dropped or changes its world coordinates. A layer of the same shape that states no
    position receives that of `image`. Any other layer is left unchanged.
    """
    if layer is None or image is None or (plan := _plan_alignment(layer, image)) is None:
        return
    alignment, start_index = plan
    if not alignment.is_identity:
        data = alignment.apply(layer.data)
        layer.data = np.ascontiguousarray(data) if isinstance(data, np.ndarray) else data

    # napari broadcasts layers along their last axes.
    shared = slice(-min(layer.ndim, image.ndim), None)
    shared_with_offset = slice(shared.start - 1, None)
    image_transforms = shift_transform(get_transform_kwargs(image), start_index)
    transforms = get_transform_kwargs(layer)
    transforms["units"] = (*transforms["units"][: shared.start], *image.units[shared])
    for name in ("scale", "translate"):
        transforms[name][shared] = image_transforms[name][shared]
    for name, block in (("rotate", shared), ("affine", shared_with_offset)):
        transforms[name][block, block] = image_transforms[name][block, block]
    set_transforms(layer, transforms)
    # The header of the layer's own file no longer describes its array.
    layer.metadata[FILE_METADATA] = FileMetadata(image.metadata[FILE_METADATA].template)


def validate_orientation(layer: Layer, image: Image) -> None:
    """Raise `InvalidInputError` if the files of both state orientations that are not parallel."""
    if _has_other_display_axes(layer, image):
        raise InvalidInputError(
            f"“{layer.name}” is not on the voxel grid of “{image.name}”: its axes are rotated, or "
            "permuted with another voxel size or offset. Resample it to the image."
        )


def _has_other_display_axes(layer: Layer, image: Image) -> bool:
    for candidate in (layer, image):
        metadata = get_file_metadata(candidate)
        if metadata is None or get_layer_role(candidate) is not None or candidate.ndim < 3:
            return False
        if metadata.template.geometry.calibration < Calibration.ORIGIN:
            return False
    layer_axes = get_display_to_world(layer)[-4:, -4:]
    image_axes = get_display_to_world(image)[-4:, -4:]
    return not np.allclose(layer_axes, image_axes, atol=_DIRECTION_TOLERANCE)


def _plan_alignment(layer: Layer, image: Image) -> tuple[GridAlignment, list[int]] | None:
    """Return the alignment, and the index in `image` of the first voxel of its result."""
    if not isinstance(layer, Image | Labels) or layer is image or get_layer_role(layer) is not None:
        return None
    if get_file_metadata(image) is None or np.any(layer.shear) or np.any(image.shear):
        return None
    ndim = min(layer.ndim, image.ndim)
    layer_grid = LayerGrid.from_layer(layer).select_last_axes(ndim)
    is_displayed_on_grid = layer_grid.covers(LayerGrid.from_layer(image).select_last_axes(ndim))
    if is_displayed_on_grid and not _has_other_display_axes(layer, image):
        return None
    image_roles = get_axis_roles(image)
    layer_roles = (AxisRole.CHANNEL * layer.ndim + image_roles)[-layer.ndim :]
    try:
        source = describe_layer(layer, layer_roles).geometry
        target = describe_layer(image, image_roles).geometry
        if source.shape == target.shape and has_placeholder_affine(source, target):
            source = target
        alignment = find_alignment(source, target)
        start, extended_target = _extend_target(target, source, alignment)
        alignment = find_alignment(source, extended_target)
    except InvalidInputError:
        return None
    spatial_axes = get_spatial_axes(LayerGrid.from_layer(image).shape, image_roles)
    has_trailing_space = spatial_axes == list(range(image.ndim))[-len(spatial_axes) :]
    is_plain_array = not layer.multiscale and layer.data.ndim == layer.ndim
    if not alignment.is_identity and not (has_trailing_space and is_plain_array):
        return None
    return alignment, [0] * (image.ndim - len(start)) + start


def _extend_target(
    target: VoxelGeometry, source: VoxelGeometry, alignment: GridAlignment
) -> tuple[list[int], VoxelGeometry]:
    """Return the start index and the geometry of the smallest grid that contains both grids."""
    lengths = np.array(source.volume_shape)[list(alignment.source_axes)]
    start = np.minimum(alignment.offsets, 0)
    stop = np.maximum(alignment.offsets + lengths, target.volume_shape)
    matrix = target.matrix.copy()
    matrix[:, 3] = target.matrix @ (*start, 1)
    shape = tuple((stop - start)[-target.ndim :].tolist())
    return start[-target.ndim :].tolist(), replace(target, shape=shape, matrix=matrix)
