"""The layout of a point table: which program wrote it, and what each column means."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.geometry import METERS_PER_UNIT
from napari_graphseg.io.annotations.csv_table import CsvTable, is_number, read_table
from napari_graphseg.io.image_file import ImageFile
from napari_graphseg.io.units import normalize_unit

PIXEL_UNIT = "px"
_AXIS_NAMES = {
    "X": ("x", "col", "column", "xm"),
    "Y": ("y", "row", "ym"),
    "Z": ("z", "plane", "slice"),
    "T": ("t", "frame", "time"),
}
_LABEL_NAMES = (
    *("counter", "label", "labels", "labelid", "class", "classid", "classname"),
    *("classification", "category", "type", "name", "id"),
)
_BRACKETED_UNIT = re.compile(r"(.*?)\s*[(\[](.*)[)\]]", re.DOTALL)
_TRAILING_WORD = re.compile(r"(.+?)[\s_./-]+(\w+)\.?", re.DOTALL)
_COMMENT_PREFIX = "#"
_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0", "#VALUE", "#REF", "#NUM", "#NAME")


class Producer(Enum):
    """The program whose coordinate conventions a table follows."""

    SPREADSHEET = auto()
    NAPARI = auto()
    FIJI = auto()
    CELL_COUNTER = auto()
    QUPATH = auto()


@dataclass(frozen=True)
class TableColumn:
    """A column's index and heading, with the heading's normalized name and its unit, if any."""

    index: int
    heading: str
    name: str
    unit: str | None


@dataclass(frozen=True)
class PointTable:
    """A table with one point in each row."""

    table: CsvTable
    producer: Producer
    coordinate_columns: dict[str, TableColumn]
    """By axis letter. It may have axes that the image lacks."""
    label_column: TableColumn


def read_point_table(path: Path, like: ImageFile) -> PointTable:
    """Read a table and assign its columns to the axes of `like`."""
    table = read_table(path, _is_header)
    if table is None:
        raise InvalidInputError(
            "it has no header that names the coordinates. Save it as CSV in UTF-8, "
            "with the columns x, y, label (and z for a stack), or axis-0, axis-1 and so on."
        )
    columns = _parse_header(table.header)
    producer = _identify_producer(table, columns)
    coordinate_columns = _find_coordinate_columns(columns, like)
    label_column = _find_label_column(table, columns)
    table = _remove_comments(table, coordinate_columns["X"], label_column)
    if not table.rows:
        raise InvalidInputError("it lists no points.")
    table.validate_row_lengths()
    if (unit := _read_unit_column(table, columns)) is not None:
        for axis, column in coordinate_columns.items():
            if column.unit is None and axis in "ZYX" and column.name != "slice":
                coordinate_columns[axis] = replace(column, unit=unit)
    return PointTable(table, producer, coordinate_columns, label_column)


def _parse_header(header: Sequence[str]) -> list[TableColumn]:
    return [_parse_heading(index, heading) for index, heading in enumerate(header)]


def _parse_heading(index: int, heading: str) -> TableColumn:
    """Split a heading such as "Position X (µm)" or "x_micron" into a name and a unit."""
    name = heading
    unit = None
    if match := _BRACKETED_UNIT.fullmatch(heading):
        name = match[1]
        unit = normalize_unit(match[2]) or PIXEL_UNIT
    elif match := _TRAILING_WORD.fullmatch(heading):
        suffix_unit = normalize_unit(match[2]) or PIXEL_UNIT
        if suffix_unit == PIXEL_UNIT or suffix_unit in METERS_PER_UNIT:
            name = match[1]
            unit = suffix_unit
    name = re.sub(r"[\W_]", "", name.casefold())
    if name in ("xm", "ym") and heading.casefold() != name:
        # "X ?m" is "X µm" after a lossy conversion, and not Fiji's center of mass.
        return TableColumn(index, heading, name[0], heading[1:].strip())
    if not re.fullmatch(r"centroid\d", name):
        name = re.sub("position|pos|coordinate|coord|centroid", "", name)
    return TableColumn(index, heading, name, unit)


def _is_header(cells: Sequence[str]) -> bool:
    names = {column.name for column in _parse_header(cells)}
    if {"axis0", "axis1"} <= names or {"centroid0", "centroid1"} <= names:
        return True
    return all(names & set(_AXIS_NAMES[axis]) for axis in "XY")


def _identify_producer(table: CsvTable, columns: list[TableColumn]) -> Producer:
    names = {column.name for column in columns}
    headings = set(table.header)
    if "axis0" in names:
        return Producer.NAPARI
    if {"Type", "X", "Y", "Value"} <= headings or {"Type", "X", "Y", "Z-pos"} <= headings:
        return Producer.CELL_COUNTER
    has_qupath_centroid = any(heading.startswith("Centroid X ") for heading in headings)
    if has_qupath_centroid and names & {"classification", "roi", "parent"}:
        return Producer.QUPATH
    if table.header[:5] == ["x", "y", "class", "name", "color"]:
        return Producer.QUPATH
    # The heading of Fiji's row numbers is one space. That of pandas and R is empty.
    has_fiji_index = table.header_line.startswith(" " + table.delimiter)
    has_fiji_columns = "Slice" in headings or {"Area", "Mean"} <= headings or "XM" in headings
    has_fiji_axes = {"X", "Y"} <= headings or {"XM", "YM"} <= headings
    if "counter" in names or (has_fiji_axes and (has_fiji_index or has_fiji_columns)):
        return Producer.FIJI
    return Producer.SPREADSHEET


def _find_column(columns: list[TableColumn], names: Sequence[str]) -> TableColumn | None:
    """Find the column with the first of `names`. Of two with one name, pixels take precedence."""
    for name in names:
        matches = [column for column in columns if column.name == name]
        in_pixels = [column for column in matches if column.unit in (None, PIXEL_UNIT)]
        matches = in_pixels or matches
        if len(matches) > 1:
            raise InvalidInputError(f"it has two columns named {name}. Delete one.")
        if matches:
            return matches[0]
    return None


def _find_coordinate_columns(columns: list[TableColumn], like: ImageFile) -> dict[str, TableColumn]:
    by_axis = {
        axis: column
        for axis, names in _AXIS_NAMES.items()
        if (column := _find_column(columns, names)) is not None
    }
    for prefix in ("axis", "centroid"):
        numbered = [column for column in columns if re.fullmatch(rf"{prefix}\d", column.name)]
        if len(numbered) > 1:
            time_column = {"T": by_axis["T"]} if "T" in by_axis and "T" in like.axes else {}
            return time_column | _assign_numbered_columns(numbered, prefix, like)
    has_slices = "Z" in by_axis and by_axis["Z"].name == "slice"
    if has_slices and "T" in like.axes and "Z" not in like.axes and "T" not in by_axis:
        by_axis["T"] = by_axis.pop("Z")  # Fiji calls the planes of any plain stack slices.
    if "Z" in like.axes and "Z" not in by_axis:
        raise InvalidInputError(
            "the image is a stack, and the points have no column z or Slice. Add it."
        )
    return by_axis


def _assign_numbered_columns(
    columns: list[TableColumn], prefix: str, like: ImageFile
) -> dict[str, TableColumn]:
    columns = sorted(columns, key=lambda column: column.name)
    if [column.name for column in columns] != [f"{prefix}{i}" for i in range(len(columns))]:
        raise InvalidInputError(f"its {prefix} columns are not numbered 0 to {len(columns) - 1}.")
    for axes in (like.label_axes, like.spatial_axes, like.axes.replace("S", ""), "ZYX", "TCZYX"):
        if len(axes) == len(columns) and set(like.spatial_axes) <= set(axes):
            return dict(zip(axes, columns, strict=True))
    raise InvalidInputError(
        f"its points have {len(columns)} coordinates, and the image has the axes {like.axes}."
    )


def _find_label_column(table: CsvTable, columns: list[TableColumn]) -> TableColumn:
    populated = [column for column in columns if any(row[column.index] for row in table.rows)]
    # In Fiji's results, "Label" is the image's name.
    has_image_name = "Type" in table.header and "Slice" in table.header
    names = ("type", *_LABEL_NAMES) if has_image_name else _LABEL_NAMES
    column = _find_column(populated, names) or _find_column(columns, names)
    if column is None:
        raise InvalidInputError(
            "it does not say which label each point has. Add a column named label; "
            "in Fiji, give each label its own counter of the multi-point tool."
        )
    return column


def _read_unit_column(table: CsvTable, columns: list[TableColumn]) -> str | None:
    """Return the length unit in a column named "unit", as Imaris writes it."""
    column = _find_column(columns, ("unit", "units"))
    if column is None:
        return None
    units = {normalize_unit(row[column.index]) for row in table.rows}
    if not units & set(METERS_PER_UNIT):
        return None
    if len(units) > 1:
        raise InvalidInputError(f"its column {column.heading} has several units. Use one.")
    return units.pop()


def _remove_comments(table: CsvTable, x_column: TableColumn, label_column: TableColumn) -> CsvTable:
    """Remove the rows that start with "#", unless that is part of a point's label or name."""
    rows = [row for row in table.rows if is_number(row[x_column.index])]
    has_prefixed_names = all(row[0].startswith(_COMMENT_PREFIX) for row in rows)
    prefix_is_data = label_column.index == 0 or has_prefixed_names

    def is_point(row: list[str]) -> bool:
        if not row[0].startswith(_COMMENT_PREFIX):
            return True
        if row[0].startswith(_SPREADSHEET_ERRORS):
            return True  # The error is reported with its line number later.
        return prefix_is_data and is_number(row[x_column.index])

    return table.select_rows(is_point)
