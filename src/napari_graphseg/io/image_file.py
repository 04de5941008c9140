"""An image array with the named axes and the geometry that its file states."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import isfinite
from pathlib import Path
from typing import Any, Self

import numpy as np

from napari_graphseg.core.label_colors import Color
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.geometry import METERS_PER_UNIT, Calibration, VoxelGeometry
from napari_graphseg.io.units import normalize_unit

SPATIAL_AXES = "ZYX"
UNNAMED = "?"
"""The letter of an axis that a file does not name."""


@dataclass(frozen=True, eq=False)
class ImageFile:
    """An image with its axes and geometry.

    Attributes
    ----------
    data : ndarray or dask array
        The pixel values.
    axes : str
        One letter per axis: T time, C channel, Z, Y and X space, S color or alpha samples.
    spacing : dict of str to float
        The step along each axis for which the file states one.
    units : dict of str to str or None
        The unit of each step in `spacing`, such as ``"micrometer"``, or None if it has none.
    origin : dict of str to float
        The coordinate of the first pixel, in `units`, along each axis for which the file has one.
    affine : (4, 4) ndarray or None
        Maps indices (X, Y, Z) to the right-anterior-superior (RAS) frame of medical images.
    header : object
        The header of a NIfTI or NRRD file. Labels written in that format inherit its geometry.
    palette : (N, 3) or (N, 4) ndarray of uint8, or None
        The colors that `data` indexes, with alpha if the file has transparency.
    coarser_levels : tuple of dask array
        The pyramid levels after that of `data`.
    files : tuple of Path
        The files that store the header and the pixels.
    is_labels : bool
        Whether the file's metadata marks it as labels.
    remark : str
        A short ASCII description, which is written to the header if the format has a field for it.
    channel_names : tuple of str
        One name for each index of the C axis, or empty if the file names no channel.
    label_names, label_colors : mapping of int to str, mapping of int to (r, g, b)
        The names and the colors, in 0..1, that a 3D Slicer segmentation gives its ids.
    is_anatomical : bool
        Whether `affine` is relative to a patient. It is False for a NRRD without a `space`.
    alternate_affine : (4, 4) ndarray or None
        A NIfTI file's other transform, if it has both a qform and an sform.
    has_z_axis : bool
        Whether the file has a Z axis, even one of length 1 that `axes` omits.
    axes_ambiguity : str
        Why `axes`, as stored, may be wrong. If not empty, `read_image` requires `axes=`.

    Examples
    --------
    >>> image = ImageFile(np.zeros((5, 2, 8, 9)), "ZCYX").with_spacing((2, 0.5, 0.5), "um")
    >>> image.label_axes, image.label_shape
    ('ZYX', (5, 8, 9))
    >>> image.spacing["Z"], image.units["Z"]
    (2.0, 'micrometer')
    """

    data: Any
    axes: str
    spacing: dict[str, float] = field(default_factory=dict)
    units: dict[str, str | None] = field(default_factory=dict)
    origin: dict[str, float] = field(default_factory=dict)
    affine: np.ndarray | None = field(default=None, repr=False)
    header: Any = field(default=None, repr=False)
    palette: np.ndarray | None = field(default=None, repr=False)
    coarser_levels: tuple[Any, ...] = field(default=(), repr=False)
    files: tuple[Path, ...] = ()
    is_labels: bool = False
    remark: str = ""
    channel_names: tuple[str, ...] = ()
    is_anatomical: bool = field(default=True, repr=False)
    alternate_affine: np.ndarray | None = field(default=None, repr=False)
    has_z_axis: bool = field(default=False, repr=False)
    axes_ambiguity: str = field(default="", repr=False)
    label_names: Mapping[int, str] = field(default_factory=dict, repr=False)
    label_colors: Mapping[int, Color] = field(default_factory=dict, repr=False)

    @property
    def sizes(self) -> dict[str, int]:
        """The length of each axis."""
        return dict(zip(self.axes, self.data.shape, strict=True))

    @property
    def spatial_axes(self) -> str:
        """The spatial axes: YX or ZYX."""
        return "".join(axis for axis in self.axes if axis in SPATIAL_AXES)

    @property
    def label_axes(self) -> str:
        """The axes that labels of this image have: time, if any, then space."""
        return f"T{self.spatial_axes}" if "T" in self.axes else self.spatial_axes

    @property
    def label_shape(self) -> tuple[int, ...]:
        """The shape that labels of this image have."""
        return tuple(self.sizes[axis] for axis in self.label_axes)

    @property
    def geometry(self) -> VoxelGeometry:
        """The voxel-to-world geometry of the spatial axes, in the unit of X.

        A step that the file omits is set to that of X here. `spacing` has only stated steps.
        """
        image = self.in_one_unit()
        shape = tuple(self.sizes[axis] for axis in self.spatial_axes)
        unit = self.units.get("X")
        if self.affine is not None:
            geometry = VoxelGeometry.from_ras_affine(shape, self.affine, unit)
            geometry = replace(geometry, is_anatomical=self.is_anatomical)
            if self.alternate_affine is None:
                return geometry
            alternate = VoxelGeometry.from_ras_affine(shape, self.alternate_affine)
            return replace(geometry, alternate_matrix=alternate.matrix)
        steps = [image.spacing[axis] for axis in SPATIAL_AXES if axis in image.spacing]
        has_origin = any(axis in image.origin for axis in self.spatial_axes)
        if not steps and not has_origin:
            return VoxelGeometry(shape)
        default_step = steps[-1] if steps else 1.0
        spacing = [image.spacing.get(axis, default_step) for axis in SPATIAL_AXES]
        origin = [image.origin.get(axis, 0.0) for axis in SPATIAL_AXES] if has_origin else None
        return VoxelGeometry.from_spacing(shape, spacing, origin, unit)

    def with_geometry(self, geometry: VoxelGeometry) -> Self:
        """Replace the spatial steps, units, origin and affine. The time step is unchanged."""
        spacing = {axis: step for axis, step in self.spacing.items() if axis not in SPATIAL_AXES}
        units = {axis: unit for axis, unit in self.units.items() if axis not in SPATIAL_AXES}
        origin = {axis: start for axis, start in self.origin.items() if axis not in SPATIAL_AXES}
        if geometry.calibration >= Calibration.SPACING:
            spacing |= dict(zip(self.spatial_axes, geometry.spacing, strict=True))
            units |= dict.fromkeys(self.spatial_axes, geometry.unit)
        if geometry.calibration >= Calibration.ORIGIN and geometry.is_axis_aligned:
            origin |= dict(zip(self.spatial_axes, geometry.origin, strict=True))
        has_affine = geometry.calibration is Calibration.DIRECTION or not geometry.is_axis_aligned
        return replace(
            self,
            spacing=spacing,
            units=units,
            origin=origin,
            affine=geometry.to_ras_affine() if has_affine else None,
            alternate_affine=None,
            header=None,
            is_anatomical=geometry.is_anatomical,
        )

    def in_one_unit(self, unit: str | None = None) -> Self:
        """Convert every length that has a known unit to one unit.

        Parameters
        ----------
        unit : str, optional
            The full name of the unit, such as ``"micrometer"``. The default is the unit of X.

        Returns
        -------
        ImageFile
            A copy that shares `data`.
        """
        unit = unit or self.units.get("X")
        factors = {
            axis: METERS_PER_UNIT[axis_unit] / METERS_PER_UNIT[unit]
            for axis, axis_unit in self.units.items()
            if axis_unit in METERS_PER_UNIT and unit in METERS_PER_UNIT
        }
        x_factor = factors.get("X", 1.0)
        scale_matrix = np.diag([x_factor] * 3 + [1.0])
        return replace(
            self,
            affine=None if self.affine is None else scale_matrix @ self.affine,
            alternate_affine=self.alternate_affine if x_factor == 1 else None,
            header=self.header if x_factor == 1 else None,
            spacing={axis: step * factors.get(axis, 1) for axis, step in self.spacing.items()},
            origin={axis: start * factors.get(axis, 1) for axis, start in self.origin.items()},
            units=self.units | dict.fromkeys(factors, unit),
        )

    def with_spacing(self, steps: Sequence[float], unit: str | None = None) -> Self:
        """Replace the spatial steps. The directions of `affine` are unchanged.

        Parameters
        ----------
        steps : sequence of float
            One step for each of `spatial_axes`.
        unit : str, optional
            The unit of `steps`, such as ``"um"``. The default is the unit of X.

        Returns
        -------
        ImageFile
            A copy that shares `data`.

        Raises
        ------
        InvalidInputError
            If `steps` has the wrong length, or a step is not positive and finite.
        """
        axes = self.spatial_axes
        if len(steps) != len(axes) or not all(isfinite(step) and step > 0 for step in steps):
            raise InvalidInputError(
                f"spacing={tuple(map(float, steps))} is invalid: expected {len(axes)} positive "
                f"numbers, for {', '.join(axes)}.",
                parameter="spacing",
            )
        spacing = dict(zip(axes, map(float, steps), strict=True))
        unit = normalize_unit(unit)
        image = self.in_one_unit(unit)
        affine = None if image.affine is None else image.affine.copy()
        if affine is not None:
            for axis, step in spacing.items():
                column = affine[:3, "XYZ".index(axis)]
                column *= step / np.linalg.norm(column)
        return replace(
            image,
            spacing=image.spacing | spacing,
            units=image.units | dict.fromkeys(spacing, unit or image.units.get("X")),
            affine=affine,
            alternate_affine=None,
            header=None,
        )
