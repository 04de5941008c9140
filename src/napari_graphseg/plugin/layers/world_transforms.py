"""Converts between a file's `VoxelGeometry` and the transforms of a napari layer.

napari cannot slice or paint through an oblique or axis-permuting transform. A layer therefore
stores its voxel-to-world matrix in `scale`, `rotate` and `translate`, and its `affine` maps world
coordinates to *display* coordinates, whose axes are parallel to the voxel grid. Grids that differ
only by flips and crops have the same display coordinates.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from napari.layers import Layer
from pint import Unit

from napari_graphseg.geometry import Calibration, VoxelGeometry
from napari_graphseg.io import ImageFile
from napari_graphseg.io.units import UNIT_SYMBOLS
from napari_graphseg.plugin.layers.layer_grid import LayerGrid, get_physical_matrix

NO_UNIT = "pixel"
"""The name that napari gives to a missing unit."""
_DIRECTION_TOLERANCE = 1e-6


def create_transforms(image: ImageFile, axes: str) -> dict[str, Any]:
    """Return the layer keywords that position an array with `axes`, such as "TZYX", as `image`."""
    geometry = image.geometry
    spatial_axes = [axes.index(axis) for axis in image.spatial_axes]
    scale = np.array([image.spacing.get(axis, 1.0) for axis in axes])
    translate = np.array([image.origin.get(axis, 0.0) for axis in axes])
    rotate = np.eye(len(axes))
    affine = np.eye(len(axes) + 1)

    directions = _normalize_columns(geometry.matrix[:3, :3])
    world_to_display = np.linalg.inv(_choose_display_axes(directions, geometry.is_anatomical))
    scale[spatial_axes] = geometry.spacing
    if geometry.ndim == 3:
        translate[spatial_axes] = geometry.origin
        rotate[np.ix_(spatial_axes, spatial_axes)] = directions
        affine[np.ix_(spatial_axes, spatial_axes)] = world_to_display
    else:
        # A 2D layer cannot store the pose of its plane. `FileMetadata` retains that.
        translate[spatial_axes] = (world_to_display @ geometry.matrix[:3, 3])[1:]
        rotate[spatial_axes, spatial_axes] = np.sign((world_to_display @ directions).diagonal()[1:])

    units = [
        geometry.unit if axis in image.spatial_axes else image.units.get(axis) for axis in axes
    ]
    # napari raises an error for a unit that pint does not define.
    unit_names = [
        unit if unit in UNIT_SYMBOLS and axis in image.spacing else NO_UNIT
        for axis, unit in zip(axes, units, strict=True)
    ]
    return {
        "units": tuple(unit_names),
        "scale": scale,
        "translate": translate,
        "rotate": rotate,
        "affine": affine,
        "axis_labels": tuple(axes.lower()),
    }


def get_unit_name(unit: Unit) -> str | None:
    """Return the name of a layer's pint unit, or None if it is not a physical unit."""
    return None if unit.dimensionless or str(unit) == NO_UNIT else str(unit)


def get_unit_symbol(unit: Unit) -> str | None:
    """Return the symbol of a layer's pint unit, or None if it is not a physical unit."""
    name = get_unit_name(unit)
    return None if name is None else UNIT_SYMBOLS.get(name, f"{unit:~P}")


def get_display_to_world(layer: Layer) -> np.ndarray:
    """Return the homogeneous matrix that maps a layer's display coordinates to world coordinates.

    It is the identity unless `layer.affine` makes a rotated grid axis-aligned.
    """
    matrix = np.eye(layer.ndim + 1)
    directions = _normalize_columns(get_physical_matrix(layer)[:-1, :-1])
    displayed_directions = _normalize_columns(LayerGrid.from_layer(layer).to_world[:-1, :-1])
    if _is_diagonal(displayed_directions) and not _is_diagonal(directions):
        matrix[:-1, :-1] = directions * np.sign(displayed_directions.diagonal())
    return matrix


def get_layer_geometry(
    layer: Layer, spatial_axes: Sequence[int], shape: Sequence[int] | None = None
) -> VoxelGeometry:
    """Return the geometry of the two or three layer axes `spatial_axes`.

    With `shape`, it is that of a grid of this shape that covers the layer, as a pyramid level does.
    """
    grid = LayerGrid.from_layer(layer)
    if shape is not None:
        grid = grid.with_shape(shape)
    unit = grid.units[spatial_axes[-1]]
    to_world = get_display_to_world(layer) @ grid.get_world_matrix((unit,) * layer.ndim)
    layer_rows = [*spatial_axes, layer.ndim]
    rows = list(range(3 - len(spatial_axes), 4))
    matrix = np.eye(4)
    matrix[0, 0] = np.linalg.norm(to_world[:-1, spatial_axes[-1]])
    matrix[np.ix_(rows, rows)] = to_world[np.ix_(layer_rows, layer_rows)]

    if not np.allclose(_normalize_columns(matrix[:3, :3]), np.eye(3), atol=_DIRECTION_TOLERANCE):
        calibration = Calibration.DIRECTION
    elif matrix[:3, 3].any():
        calibration = Calibration.ORIGIN
    elif get_unit_name(unit) or (matrix.diagonal() != 1).any():
        calibration = Calibration.SPACING
    else:
        calibration = Calibration.NONE
    return VoxelGeometry(
        shape=tuple(grid.shape[axis] for axis in spatial_axes),
        matrix=matrix,
        unit=get_unit_name(unit),
        calibration=calibration,
        is_anatomical=calibration is Calibration.DIRECTION,
    )


def _choose_display_axes(directions: np.ndarray, is_anatomical: bool) -> np.ndarray:
    """Return the world direction of each display axis, as columns, independent of flips."""
    world_axes = np.abs(directions).argmax(axis=0)
    signs = np.sign(directions[world_axes, range(3)])
    if is_anatomical:
        # Row indices increase downward, so superior is reversed in sagittal and coronal planes.
        signs[1:][world_axes[1:] == 0] *= -1
    return np.asarray(directions * signs)


def _normalize_columns(matrix: np.ndarray) -> np.ndarray:
    return np.asarray(matrix / np.linalg.norm(matrix, axis=0))


def _is_diagonal(directions: np.ndarray) -> bool:
    return np.allclose(np.abs(directions), np.eye(len(directions)), atol=_DIRECTION_TOLERANCE)
