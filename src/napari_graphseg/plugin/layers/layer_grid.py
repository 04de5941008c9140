"""The pixel-to-world transforms of layers, and the conversions between their pixel grids.

A `LayerGrid` is a snapshot taken on the GUI thread. It is safe to use from any thread afterwards.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from napari.layers import Image, Labels, Layer
from napari.utils.transforms import CompositeAffine
from numpy.typing import ArrayLike
from pint import Unit

from napari_graphseg.core.axes import get_nonsingleton_axes
from napari_graphseg.core.chunked_arrays import DuckArray
from napari_graphseg.core.sparse_labels import SparseLabels

RasterLayer: TypeAlias = Image | Labels
_FloatTuple: TypeAlias = tuple[float, ...]

_MAX_PIXEL_DRIFT = 0.01  # the largest offset, in pixels, between two grids that match

SETTINGS = "graphseg_settings"
"""The key in an image's metadata under which its settings outlive the widget."""
FILE_METADATA = "graphseg_file"
"""The key of a layer's `FileMetadata` in its metadata."""


@dataclass(frozen=True, eq=False)
class LayerGrid:
    """A layer's spatial shape, its homogeneous pixel-to-world matrix and its pint units."""

    shape: tuple[int, ...]
    to_world: np.ndarray
    units: tuple[Unit, ...]

    @classmethod
    def from_layer(cls, layer: Layer) -> "LayerGrid":
        """Return the full-resolution grid of `layer`. That of a vector layer has one pixel."""
        shape = (1,) * layer.ndim
        if isinstance(layer, Image | Labels):
            shape = tuple(map(int, get_layer_data(layer).shape[: layer.ndim]))
        return cls(
            shape=shape,
            to_world=layer.affine.affine_matrix @ get_physical_matrix(layer),
            units=tuple(layer.units),
        )

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def spacing(self) -> tuple[float, ...]:
        """The length of one step along each axis, in the unit of the last axis."""
        steps = self.get_world_matrix(self.units[-1:] * self.ndim)[:-1, :-1]
        return tuple(np.linalg.norm(steps, axis=0).tolist())

    def with_shape(self, shape: Sequence[int]) -> "LayerGrid":
        """Return the grid of `shape` that has the same extent."""
        to_world = self.to_world @ _compute_resize_matrix(self.shape, shape)
        return LayerGrid(tuple(shape), to_world, self.units)

    def select_axes(self, axes: Sequence[int]) -> "LayerGrid":
        """Return the grid of `axes` only."""
        rows = [*axes, self.ndim]
        return LayerGrid(
            shape=tuple(self.shape[axis] for axis in axes),
            to_world=self.to_world[np.ix_(rows, rows)],
            units=tuple(self.units[axis] for axis in axes),
        )

    def select_last_axes(self, ndim: int) -> "LayerGrid":
        """Return the grid of the last `ndim` axes, along which napari aligns a smaller layer."""
        return self.select_axes(range(self.ndim)[-ndim:])

    def squeeze(self) -> "LayerGrid":
        """Return the grid without its axes of length 1."""
        return self.select_axes(get_nonsingleton_axes(self.shape))

    def matches(self, other: "LayerGrid") -> bool:
        """Return whether `other` has the same shape and the same pixel positions."""
        if self.shape != other.shape:
            return False
        drift = np.abs(self.get_matrix_to(other) - np.eye(self.ndim + 1)) @ (*self.shape, 1)
        return bool(drift.max() < _MAX_PIXEL_DRIFT)

    def covers(self, other: "LayerGrid") -> bool:
        """Return whether `other` has the same extent, at any resolution."""
        return self.ndim == other.ndim and self.with_shape(other.shape).matches(other)

    def get_matrix_to(self, other: "LayerGrid") -> np.ndarray:
        """Return the homogeneous matrix from the indices of this grid to those of `other`."""
        return np.linalg.solve(other.to_world, self.get_world_matrix(other.units))

    def get_world_matrix(self, units: tuple[Unit, ...]) -> np.ndarray:
        """Return the pixel-to-world matrix, converted to `units`."""
        factors = [
            _get_conversion_factor(source_unit, target_unit)
            for source_unit, target_unit in zip(self.units, units, strict=True)
        ]
        return np.diag([*factors, 1.0]) @ self.to_world


def get_layer_data(layer: RasterLayer) -> DuckArray:
    """Return the full-resolution array of `layer`, which may be lazy."""
    return layer.data[0] if layer.multiscale else layer.data


def get_pyramid_levels(layer: RasterLayer) -> list[DuckArray]:
    """Return the arrays of `layer`, finest first."""
    return list(layer.data) if layer.multiscale else [layer.data]


def get_transform_kwargs(layer: RasterLayer, shape: Sequence[int] | None = None) -> dict[str, Any]:
    """Return the keyword arguments that give a new layer of `shape` the extent of `layer`.

    `shape` defaults to that of `layer`.
    """
    layer_shape = get_layer_data(layer).shape[: layer.ndim]
    resize_matrix = _compute_resize_matrix(layer_shape, shape or layer_shape)
    return {
        "units": tuple(layer.units),  # first: napari applies them when another transform changes
        "scale": np.array(layer.scale) * resize_matrix.diagonal()[:-1],
        "translate": (get_physical_matrix(layer) @ resize_matrix)[:-1, -1],
        "rotate": np.array(layer.rotate),
        "shear": np.array(layer.shear),
        "affine": np.array(layer.affine.affine_matrix),
        "axis_labels": tuple(layer.axis_labels),
    }


def shift_transform(transforms: dict[str, Any], corner: Sequence[int]) -> dict[str, Any]:
    """Return the `transforms` of a crop that starts at the pixel `corner` of the layer."""
    matrix = _compose_transforms(
        transforms["scale"], transforms["translate"], transforms["rotate"], transforms["shear"]
    )
    return transforms | {"translate": (matrix @ (*corner, 1))[:-1]}


def set_transforms(layer: Layer, transforms: dict[str, Any]) -> None:
    """Set the `transforms` of `layer`, as `get_transform_kwargs` returns them."""
    changes = {}
    for name, value in transforms.items():
        current = layer.affine.affine_matrix if name == "affine" else getattr(layer, name)
        if not np.array_equal(current, value):
            changes[name] = value
    if "rotate" in changes and "affine" in changes:
        # Each is oblique without the other, so the canvas must not draw the intermediate state.
        with layer.events.blocker_all(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Non-orthogonal slicing")
            layer.rotate = changes.pop("rotate")
        changes = {"affine": changes["affine"]} | changes
    for name, value in changes.items():
        setattr(layer, name, value)


def resample_seeds(seeds: np.ndarray, source: LayerGrid, target: LayerGrid) -> np.ndarray:
    """Resample `seeds` from the grid `source` to `target`. See `SparseLabels.resample_affine`."""
    if source.matches(target):
        return seeds
    matrix = source.get_matrix_to(target)
    resampled = SparseLabels.from_array(seeds).resample_affine(matrix, target.shape)
    return np.asarray(resampled.to_dense())


def inherit_file_metadata(layer: Layer, image: Layer) -> None:
    """Copy the file metadata and axis roles of `image` to a layer that annotates it."""
    if FILE_METADATA in image.metadata:
        layer.metadata[FILE_METADATA] = image.metadata[FILE_METADATA]
    if roles := image.metadata.get(SETTINGS, {}).get("roles"):
        layer.metadata[SETTINGS] = layer.metadata.get(SETTINGS, {}) | {"roles": roles}


def get_physical_matrix(layer: Layer) -> np.ndarray:
    """Return the homogeneous matrix of all the transforms of `layer` except `layer.affine`."""
    return _compose_transforms(layer.scale, layer.translate, layer.rotate, layer.shear)


def _get_conversion_factor(source: Unit, target: Unit) -> float:
    # Like napari, leave the values unchanged between incompatible units.
    if source == target or not source.is_compatible_with(target):
        return 1.0
    return float((1 * source).to(target).magnitude)


def _compose_transforms(
    scale: ArrayLike, translate: ArrayLike, rotate: ArrayLike, shear: ArrayLike
) -> np.ndarray:
    keys = (tuple(np.ravel(values).tolist()) for values in (scale, translate, rotate, shear))
    return _compose_cached(*keys)


@lru_cache(64)  # CompositeAffine takes a millisecond, and each stroke needs it several times
def _compose_cached(
    scale: _FloatTuple, translate: _FloatTuple, rotate: _FloatTuple, shear: _FloatTuple
) -> np.ndarray:
    rotation = np.reshape(rotate, (len(scale), len(scale)))
    return CompositeAffine(scale, translate, rotate=rotation, shear=np.array(shear)).affine_matrix


def _compute_resize_matrix(shape: Sequence[int], resized_shape: Sequence[int]) -> np.ndarray:
    """Return the matrix from indices in `resized_shape` to those in `shape`, for equal extents."""
    factors = np.divide(shape, resized_shape)
    matrix = np.diag([*factors, 1.0])
    matrix[:-1, -1] = (factors - 1) / 2
    return matrix
