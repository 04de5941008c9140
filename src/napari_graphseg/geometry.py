"""The voxel-to-world geometry of an image, and the exact alignment of one grid with another.

Indices and world coordinates are both in array order, (z, y, x). In an anatomical frame, world x,
y and z increase towards the patient's left, posterior and superior (LPS), as in ITK and DICOM.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from napari_graphseg.errors import InvalidInputError

METERS_PER_UNIT = {
    "picometer": 1e-12,
    "angstrom": 1e-10,
    "nanometer": 1e-9,
    "micrometer": 1e-6,
    "millimeter": 1e-3,
    "centimeter": 1e-2,
    "inch": 0.0254,
    "meter": 1.0,
    "kilometer": 1e3,
}
MAX_VOXEL_DRIFT = 0.05
"""The largest distance, in voxels, between the voxel centers of two grids that coincide."""

_RAS_TO_WORLD = np.array([[0, 0, 1, 0], [0, -1, 0, 0], [-1, 0, 0, 0], [0, 0, 0, 1]], float)
_REVERSE_INDICES = np.abs(_RAS_TO_WORLD)


class Calibration(IntEnum):
    """How much of a geometry its source states. Each level includes the lower ones."""

    NONE = 0
    SPACING = 1
    ORIGIN = 2
    DIRECTION = 3


@dataclass(frozen=True, eq=False)
class VoxelGeometry:
    """A voxel grid and its position in the world.

    Attributes
    ----------
    shape : tuple of int
        The spatial shape, (Y, X) or (Z, Y, X).
    matrix : (4, 4) ndarray
        Maps an index (z, y, x, 1) to the world coordinates (z, y, x, 1) of that voxel's center.
        A 2D grid is the plane at index z = 0.
    unit : str or None
        The length unit of the world coordinates, such as ``"millimeter"``. None if unknown.
    calibration : Calibration
        The parts of `matrix` that the source states. The others are defaults.
    is_anatomical : bool
        Whether the world frame is the patient's LPS frame.
    alternate_matrix : (4, 4) ndarray or None
        A second matrix that the source states. NIfTI has two, and programs differ in which one
        they copy, so either identifies the grid.
    """

    shape: tuple[int, ...]
    matrix: np.ndarray = field(default_factory=lambda: np.eye(4))
    unit: str | None = None
    calibration: Calibration = Calibration.NONE
    is_anatomical: bool = False
    alternate_matrix: np.ndarray | None = None

    @classmethod
    def from_spacing(
        cls,
        shape: Sequence[int],
        spacing: Sequence[float],
        origin: Sequence[float] | None = None,
        unit: str | None = None,
    ) -> Self:
        """Build an axis-aligned geometry. `spacing` and `origin` end with the Y and X values."""
        missing_steps = [spacing[-1]] * (3 - len(spacing))
        matrix = np.diag([*missing_steps, *spacing, 1.0])
        if origin is None:
            return cls(tuple(shape), matrix, unit, Calibration.SPACING)
        matrix[3 - len(origin) : 3, 3] = origin
        return cls(tuple(shape), matrix, unit, Calibration.ORIGIN)

    @classmethod
    def from_ras_affine(
        cls, shape: Sequence[int], affine: np.ndarray, unit: str | None = None
    ) -> Self:
        """Build a geometry from a NIfTI affine, which maps indices (x, y, z) to RAS."""
        matrix = _RAS_TO_WORLD @ affine @ _REVERSE_INDICES
        return cls(tuple(shape), matrix, unit, Calibration.DIRECTION, is_anatomical=True)

    def to_ras_affine(self) -> np.ndarray:
        """Return the NIfTI affine, which maps indices (x, y, z) to RAS."""
        return np.asarray(_RAS_TO_WORLD.T @ self.matrix @ _REVERSE_INDICES + 0.0)

    def to_unit(self, unit: str | None) -> Self:
        """Convert to `unit`. The geometry is unchanged if either unit is not a known length."""
        if self.unit not in METERS_PER_UNIT or unit not in METERS_PER_UNIT:
            return self
        factor = METERS_PER_UNIT[self.unit] / METERS_PER_UNIT[unit]
        scale = np.diag([factor] * 3 + [1.0])
        alternate = None if self.alternate_matrix is None else scale @ self.alternate_matrix
        return replace(self, matrix=scale @ self.matrix, alternate_matrix=alternate, unit=unit)

    @property
    def ndim(self) -> int:
        """The number of spatial axes."""
        return len(self.shape)

    @property
    def volume_shape(self) -> tuple[int, ...]:
        """The shape (Z, Y, X), where Z is 1 for a 2D grid."""
        return (1,) * (3 - self.ndim) + self.shape

    @property
    def spacing(self) -> tuple[float, ...]:
        """The voxel size along each axis of `shape`."""
        return tuple(np.linalg.norm(self.matrix[:3, 3 - self.ndim : 3], axis=0).tolist())

    @property
    def origin(self) -> tuple[float, ...]:
        """The last `ndim` world coordinates of the first voxel's center."""
        return tuple(self.matrix[3 - self.ndim : 3, 3].tolist())

    @property
    def is_axis_aligned(self) -> bool:
        """Whether `spacing` and `origin` describe the grid: it is not flipped or rotated."""
        steps = self.matrix[:3, 3 - self.ndim : 3] / self.spacing
        return bool(np.allclose(steps, np.eye(3)[:, 3 - self.ndim :], atol=1e-6))

    def index_to_world(self, indices: ArrayLike) -> np.ndarray:
        """Map (N, ndim) indices to (N, 3) world coordinates."""
        steps = self.matrix[:3, 3 - self.ndim : 3]
        return np.asarray(np.asarray(indices, float) @ steps.T + self.matrix[:3, 3])

    def world_to_index(self, points: ArrayLike) -> np.ndarray:
        """Map (N, 3) world coordinates, or (N, 2) for a 2D grid, to (N, ndim) float indices."""
        points = np.asarray(points, float)
        axes = slice(3 - points.shape[-1], 3)
        offsets = points - self.matrix[axes, 3]
        return np.linalg.solve(self.matrix[axes, axes], offsets.T).T[..., -self.ndim :]


@dataclass(frozen=True)
class GridAlignment:
    """The permutation, flips and offset that put a source grid's voxels on a target grid.

    Attributes
    ----------
    source_shape, target_shape : tuple of int
        The spatial shapes.
    source_axes : tuple of int
        For each target axis of (Z, Y, X), the source axis of (Z, Y, X) that is parallel to it.
    flips : tuple of bool
        For each target axis, whether that source axis has the opposite direction.
    offsets : tuple of int
        The target index of the first voxel of the permuted and flipped source.
    """

    source_shape: tuple[int, ...]
    target_shape: tuple[int, ...]
    source_axes: tuple[int, ...] = (0, 1, 2)
    flips: tuple[bool, ...] = (False, False, False)
    offsets: tuple[int, ...] = (0, 0, 0)

    @property
    def is_identity(self) -> bool:
        """Whether `apply` returns its argument unchanged."""
        return self == GridAlignment(self.target_shape, self.target_shape)

    @property
    def is_bijective(self) -> bool:
        """Whether the source covers the target exactly."""
        source_shape = (1, *self.source_shape)[-3:]
        permuted_shape = tuple(source_shape[axis] for axis in self.source_axes)
        return not any(self.offsets) and permuted_shape == (1, *self.target_shape)[-3:]

    def apply(self, array: Any) -> Any:
        """Put a NumPy or Dask array, whose last axes are the source's, on the target grid.

        Target voxels outside the source are 0. Source voxels outside the target are dropped.
        """
        if self.is_identity:
            return array
        leading_shape = array.shape[: array.ndim - len(self.source_shape)]
        leading_count = len(leading_shape)
        if len(self.source_shape) == 2:
            array = array[..., None, :, :]
        spatial_axes = (leading_count + axis for axis in self.source_axes)
        array = array.transpose([*range(leading_count), *spatial_axes])
        array = array[(..., *(slice(None, None, -1 if flip else 1) for flip in self.flips))]
        crop = []
        padding = [(0, 0)] * leading_count
        target_shape = (1, *self.target_shape)[-3:]
        for offset, length, limit in zip(self.offsets, array.shape[-3:], target_shape, strict=True):
            start = max(offset, 0)
            stop = min(offset + length, limit)
            crop.append(slice(start - offset, stop - offset))
            padding.append((start, limit - stop))
        array = np.pad(array[(..., *crop)], padding)
        return array[..., 0, :, :] if len(self.target_shape) == 2 else array


def find_alignment(source: VoxelGeometry, target: VoxelGeometry) -> GridAlignment:
    """Find the exact alignment of `source`, such as a seed file's grid, with `target`.

    World coordinates decide where both geometries state them. Otherwise the shapes must be
    equal, and voxels correspond by index.

    Raises
    ------
    InvalidInputError
        If the grids do not coincide. The message is a clause about the source, such as
        "its voxel size is ...", for the caller to prefix with the name of the file.
    """
    source = source.to_unit(target.unit)
    has_position = (
        source.calibration >= Calibration.ORIGIN and target.calibration > Calibration.NONE
    )
    if source.volume_shape != target.volume_shape:
        # A format without directions, such as plain TIFF, cannot record a flip or a rotation.
        if has_position and (source.calibration is Calibration.DIRECTION or target.is_axis_aligned):
            return _align_in_world(source, target)
        raise InvalidInputError(
            f"its shape is {source.shape} and the image's is {target.shape}, and the files "
            "do not state the position of one in the other."
        )
    if not has_position or _have_equal_matrix(source, target):
        return GridAlignment(source.shape, target.shape)
    if (
        np.array_equal(np.abs(source.matrix), np.eye(4))
        and source.calibration is target.calibration
    ):
        return _align_identity_affine(source, target)
    if source.calibration is target.calibration:
        return _align_in_world(source, target)
    # One geometry is incomplete, so only an exact match overrides correspondence by index.
    with suppress(InvalidInputError):
        alignment = _align_in_world(source, target)
        if alignment.is_bijective:
            return alignment
    return GridAlignment(source.shape, target.shape)


def _have_equal_matrix(source: VoxelGeometry, target: VoxelGeometry) -> bool:
    """Return whether a matrix of `source` equals one of `target`, over the extent of the grid."""
    for first, second in product(
        (source.matrix, source.alternate_matrix), (target.matrix, target.alternate_matrix)
    ):
        if first is not None and second is not None:
            deviation = np.abs(np.linalg.solve(second, first) - np.eye(4))
            if (deviation @ (*np.subtract(source.volume_shape, 1), 1)).max() <= MAX_VOXEL_DRIFT:
                return True
    return False


def _align_identity_affine(source: VoxelGeometry, target: VoxelGeometry) -> GridAlignment:
    """Align a source with the identity affine, which scripts write for lack of a real one."""
    try:
        alignment = _align_in_world(source, target)
    except InvalidInputError:
        return GridAlignment(source.shape, target.shape)
    if not alignment.is_bijective:
        raise InvalidInputError(
            "its identity affine may be a placeholder, or may shift it relative to the image. "
            "Save it with the image's affine."
        )
    return alignment


def _align_in_world(source: VoxelGeometry, target: VoxelGeometry) -> GridAlignment:
    to_target = np.linalg.solve(target.matrix, source.matrix)
    steps = to_target[:3, :3]
    lengths = np.array(source.volume_shape)
    permutation = _find_signed_permutation(steps, lengths)
    drift = np.abs(steps - permutation) @ (lengths - 1)
    if drift.max() > MAX_VOXEL_DRIFT:
        step_lengths = np.linalg.norm(steps, axis=0)
        if (np.abs(steps / step_lengths - permutation) @ (lengths - 1)).max() > MAX_VOXEL_DRIFT:
            raise InvalidInputError("its axes are rotated relative to the image's. Resample it.")
        raise InvalidInputError(
            f"its voxel size is {_format_spacing(source)} and the image's is "
            f"{_format_spacing(target)}. Resample it."
        )
    shift = to_target[:3, 3].copy()
    if source.ndim == target.ndim == 2 and not (source.is_anatomical and target.is_anatomical):
        shift[0] = 0
    if np.abs(shift - shift.round()).max() > MAX_VOXEL_DRIFT:
        raise InvalidInputError(
            f"its origin is at the index {tuple(shift[-target.ndim :].round(2).tolist())} of the "
            "image, which is not a voxel center. Resample it."
        )
    source_axes = np.abs(permutation).argmax(axis=1)
    flips = permutation.sum(axis=1) < 0
    lengths = lengths[source_axes]
    offsets = shift.round().astype(int) - np.where(flips, lengths - 1, 0)
    if ((offsets >= target.volume_shape) | (offsets + lengths <= 0)).any():
        raise InvalidInputError("its origin and orientation put it outside the image.")
    return GridAlignment(
        source.shape,
        target.shape,
        tuple(source_axes.tolist()),
        tuple(flips.tolist()),
        tuple(offsets.tolist()),
    )


def _find_signed_permutation(steps: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Assign each column of `steps` to its closest free row, longest source axes first."""
    permutation = np.zeros((3, 3))
    for column in np.argsort(-lengths):
        is_free = ~permutation.any(axis=1)
        row = np.where(is_free, np.abs(steps[:, column]), -1).argmax()
        permutation[row, column] = np.copysign(1, steps[row, column])
    return permutation


def _format_spacing(geometry: VoxelGeometry) -> str:
    steps = " x ".join(f"{step:.6g}" for step in geometry.spacing)
    return f"{steps} {geometry.unit}" if geometry.unit else steps
