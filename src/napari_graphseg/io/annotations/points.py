"""Seeds from a table of points, in pixel or world coordinates."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.geometry import METERS_PER_UNIT, VoxelGeometry
from napari_graphseg.io.annotations.class_ids import assign_class_ids, normalize_class_name
from napari_graphseg.io.annotations.csv_table import is_number
from napari_graphseg.io.annotations.exif import (
    create_orientation_error,
    find_exif_alignment,
    rotate_indices,
)
from napari_graphseg.io.annotations.point_layouts import (
    PIXEL_UNIT,
    PointTable,
    Producer,
    TableColumn,
    read_point_table,
)
from napari_graphseg.io.image_file import ImageFile

SUFFIXES = (".csv", ".tsv", ".txt")
COORDINATE_SYSTEMS = ("pixels", "units", "lps", "ras")
_INDEX_NAMES = ("slice", "frame")
_CORNER_PRODUCERS = (Producer.FIJI, Producer.CELL_COUNTER, Producer.QUPATH)
"""The programs whose coordinate 0 is the corner of the first pixel, and not its center."""
_FIJI_ROUNDING_ERROR = 0.00051  # Fiji prints three decimals.
_MAX_LABEL = 2**53


@dataclass(frozen=True)
class LabeledPoints:
    """Pixel indices along `axes` with their labels."""

    axes: str
    indices: np.ndarray
    labels: np.ndarray
    class_names: dict[int, str]
    """The class of each label, if the table does not give the labels themselves."""
    note: str
    """How the coordinates were interpreted, if not as pixels."""


def read_points(
    path: Path, like: ImageFile, points_in: str | None, drawn_on: str | None = None
) -> LabeledPoints:
    """Read points onto the grid of `like`. See `read_seeds` for the parameters."""
    points = read_point_table(path, like)
    columns = points.coordinate_columns
    for axis in set(columns) - set(like.label_axes) - {"C"}:
        if np.ptp(points.table.parse_numbers(columns[axis].index)) > 0:
            raise InvalidInputError(
                f"its points differ in {columns[axis].heading}, and the image's axes are "
                f"{like.axes}. Check that the files belong together, or set axes.",
                parameter="axes",
            )
    indices, note = _locate_in_orientation(points, like, points_in, drawn_on)
    labels, class_names = _parse_labels(points)
    _validate_unique_labels(indices, labels, points.table.line_numbers)
    axes = "".join(axis for axis in like.label_axes if axis in columns)
    return LabeledPoints(axes, indices, labels, class_names, note)


class _OutsideImageError(InvalidInputError):
    """A point is outside the image in one interpretation of its coordinates."""


def _locate_in_orientation(
    points: PointTable, like: ImageFile, points_in: str | None, drawn_on: str | None
) -> tuple[np.ndarray, str]:
    alignment = find_exif_alignment(like)
    if alignment is None or drawn_on == "upright":
        return _locate_points(points, like, points_in)
    stored_image = replace(like, data=np.broadcast_to(0, alignment.source_shape), axes="YX")
    try:
        indices, note = _locate_points(points, stored_image, points_in)
    except _OutsideImageError:
        if drawn_on == "stored":
            raise
        return _locate_points(points, like, points_in)
    if drawn_on is None and (indices < like.label_shape).all():
        raise create_orientation_error()
    return rotate_indices(indices, alignment), note


def _locate_points(
    points: PointTable, like: ImageFile, points_in: str | None
) -> tuple[np.ndarray, str]:
    """Return the indices in the one coordinate system that puts all the points in the image."""
    values = {
        axis: points.table.parse_numbers(points.coordinate_columns[axis].index, like.sizes[axis])
        for axis in like.label_axes
        if axis in points.coordinate_columns
    }
    candidates = {}
    errors = []
    for system in _list_coordinate_systems(points, like, points_in):
        try:
            candidates[system] = _convert_to_indices(points, values, like, system)
        except _OutsideImageError as error:
            errors.append(error)
    if not candidates:
        raise errors[0]
    # Fiji's pixel coordinates are multiples of 0.5.
    is_fiji_choice = points.producer is Producer.FIJI and "units" in candidates
    if is_fiji_choice and any((values[axis] % 0.5).any() for axis in "YX"):
        candidates.pop("pixels", None)
    system, indices = next(iter(candidates.items()))
    if any((other != indices).any() for other in candidates.values()):
        choices = " or ".join(map(repr, candidates))
        raise InvalidInputError(
            f"its points fit the image in {len(candidates)} coordinate systems. "
            f"Set points_in to {choices}.",
            parameter="points_in",
        )
    if system == "pixels":
        return indices, ""
    frame = "" if system == "units" else f" ({system.upper()})"
    return indices, f"points in {like.units.get('X') or 'units'}{frame}"


def _list_coordinate_systems(
    points: PointTable, like: ImageFile, points_in: str | None
) -> list[str]:
    """List the values of `points_in` that the table and the image allow."""
    is_anatomical = like.geometry.is_anatomical
    if points_in in ("lps", "ras"):
        if not is_anatomical:
            raise InvalidInputError(
                f"points_in={points_in!r} needs an image with an anatomical frame.",
                parameter="points_in",
            )
        return [points_in]
    has_frames = is_anatomical and points.producer is Producer.SPREADSHEET
    world_systems = ["lps", "ras"] if has_frames else ["units"]
    x_unit = points.coordinate_columns["X"].unit
    if points_in == "units" or x_unit not in (None, PIXEL_UNIT):
        return world_systems
    # These programs write world coordinates if they knew the calibration, and do not say so.
    may_be_calibrated = points.producer in (Producer.FIJI, Producer.NAPARI) and x_unit is None
    if points_in is None and may_be_calibrated and {"Y", "X"} <= set(like.spacing):
        return ["pixels", "units"]
    return ["pixels"]


def _convert_to_indices(
    points: PointTable, values: dict[str, np.ndarray], like: ImageFile, system: str
) -> np.ndarray:
    """Convert each axis's coordinates to indices. Raise if a point is outside the image."""
    columns = points.coordinate_columns
    positions = {}
    world = {}
    for axis, coordinates in values.items():
        column = columns[axis]
        if not _is_physical(column, axis, points.producer, system):
            positions[axis] = coordinates - _find_first_index(points, axis, coordinates, like)
        elif axis == "T":
            elapsed = _convert_unit(coordinates, column, axis, like) - like.origin.get("T", 0)
            positions[axis] = elapsed / like.spacing.get("T", 1)
        else:
            sign = -1 if system == "ras" and axis != "Z" else 1
            world[axis] = sign * _convert_unit(coordinates, column, axis, like)
    if world:
        positions |= _solve_positions(world, positions, _get_geometry(points.producer, like))

    indices = []
    for axis in values:
        offset = 0.5
        if points.producer in _CORNER_PRODUCERS and axis in "YX":
            step = like.spacing[axis] if axis in world else 1
            offset = min(_FIJI_ROUNDING_ERROR / step, 0.5)
        index = np.floor(positions[axis] + offset)
        outside = np.flatnonzero(~((index >= 0) & (index < like.sizes[axis])))
        if outside.size:
            raise _OutsideImageError(
                f"line {points.table.line_numbers[outside[0]]} has {columns[axis].heading} = "
                f"{values[axis][outside[0]]:g}, outside the {like.sizes[axis]} pixels along "
                f"{axis}. Check the order of the columns, and points_in.",
                parameter="points_in",
            )
        indices.append(index.astype(np.int64))
    return np.stack(indices, axis=1)


def _is_physical(column: TableColumn, axis: str, producer: Producer, system: str) -> bool:
    """Return whether a column holds lengths or times, and not indices."""
    if column.unit is not None:
        return column.unit != PIXEL_UNIT
    if system == "pixels" or column.name in _INDEX_NAMES:
        return False
    if producer in _CORNER_PRODUCERS:
        return axis in "YX"
    return axis != "T" or producer is Producer.NAPARI


def _find_first_index(points: PointTable, axis: str, values: np.ndarray, like: ImageFile) -> int:
    """Return the number, 0 or 1, that a column gives to the first slice or frame."""
    column = points.coordinate_columns[axis]
    if axis in "YX":
        return 0
    if points.producer is Producer.CELL_COUNTER:
        return 1
    if points.producer is Producer.FIJI:
        return 1 if column.name in _INDEX_NAMES else 0
    if column.name != "slice" or values.min() == 0:
        return 0
    if values.max() == like.sizes[axis]:
        return 1
    raise InvalidInputError(
        f"its column {column.heading} could count from 0 or from 1. Rename it to "
        f"{axis.lower()} if it counts from 0, or name the columns X, Y and Slice, as Fiji does."
    )


def _convert_unit(
    values: np.ndarray, column: TableColumn, axis: str, like: ImageFile
) -> np.ndarray:
    """Convert physical coordinates to the unit of the image's geometry, or of its time axis."""
    if axis not in like.spacing and not (column.name.startswith("axis") and "X" in like.spacing):
        raise InvalidInputError(
            f"its column {column.heading} is not in pixels, and the image has no spacing along "
            f"{axis}.",
            parameter="spacing",
        )
    image_unit = like.units.get("T" if axis == "T" else "X")
    if image_unit is None and axis != "T" and like.geometry.is_anatomical:
        image_unit = "millimeter"  # The convention of DICOM and ITK.
    if column.unit in (None, image_unit):
        return values
    if column.unit not in METERS_PER_UNIT or image_unit not in METERS_PER_UNIT:
        raise InvalidInputError(
            f"its column {column.heading} cannot be converted to the image's unit, "
            f"{image_unit or 'none'}. Give the points in pixels, or the spacing with its unit.",
            parameter="unit",
        )
    return values * METERS_PER_UNIT[column.unit] / METERS_PER_UNIT[image_unit]


def _get_geometry(producer: Producer, like: ImageFile) -> VoxelGeometry:
    """Return the image's geometry as the producer knows it."""
    geometry = like.geometry
    if producer not in _CORNER_PRODUCERS:
        return geometry
    # Fiji applies ImageJ's own origin, but no stage position or affine. QuPath applies none.
    has_stage_origin = any(".ome." in path.name.lower() or path.is_dir() for path in like.files)
    if producer is Producer.FIJI and like.affine is None and not has_stage_origin:
        return geometry
    return VoxelGeometry.from_spacing(geometry.shape, geometry.spacing)


def _solve_positions(
    world: dict[str, np.ndarray], positions: dict[str, np.ndarray], geometry: VoxelGeometry
) -> dict[str, np.ndarray]:
    """Find the fractional indices along the axes of `world`, given `positions` along the others."""
    rows = ["ZYX".index(axis) for axis in world]
    offsets = np.array(list(world.values())) - geometry.matrix[rows, 3:]
    for axis in set(positions) & set("ZYX"):
        offsets -= np.outer(geometry.matrix[rows, "ZYX".index(axis)], positions[axis])
    steps = geometry.matrix[np.ix_(rows, rows)]
    if np.linalg.matrix_rank(steps) < len(rows):
        raise InvalidInputError(
            f"its world coordinates along {', '.join(world)} do not identify a voxel of the "
            "rotated image. Give all the coordinates in one system."
        )
    return dict(zip(world, np.linalg.solve(steps, offsets), strict=True))


def _parse_labels(points: PointTable) -> tuple[np.ndarray, dict[int, str]]:
    table = points.table
    column = points.label_column
    cells = table.get_cells(column.index)
    if any(map(is_number, cells)):
        numbers = table.parse_numbers(column.index)
        invalid = np.flatnonzero((numbers < 0) | (numbers % 1 != 0) | (numbers >= _MAX_LABEL))
        if invalid.size:
            raise InvalidInputError(
                f"line {table.line_numbers[invalid[0]]} has the label {cells[invalid[0]]}. "
                "Labels are names or non-negative integers."
            )
        if column.name == "counter":
            numbers += 1
        if numbers.min() > 0:
            return numbers.astype(np.min_scalar_type(int(numbers.max()))), {}
        names = [str(int(number)) for number in numbers]
    else:
        names = [normalize_class_name(cell) for cell in cells]
    class_ids = assign_class_ids(names)
    dtype = np.min_scalar_type(max(class_ids.values()))
    labels = np.array([class_ids[name] for name in names], dtype)
    return labels, {label: name for name, label in class_ids.items()}


def _validate_unique_labels(indices: np.ndarray, labels: np.ndarray, lines: list[int]) -> None:
    _, first_rows, groups = np.unique(indices, axis=0, return_index=True, return_inverse=True)
    conflicts = np.flatnonzero(labels[first_rows[groups]] != labels)
    if conflicts.size:
        raise InvalidInputError(
            f"lines {lines[first_rows[groups[conflicts[0]]]]} and {lines[conflicts[0]]} give "
            "one pixel two labels. Delete or move one of them."
        )
