"""A table of measurements, and its CSV file."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from napari_graphseg.errors import InvalidInputError, OverwriteError
from napari_graphseg.io.atomic import StrPath, validate_no_overlap, write_atomically

TABLE_SUFFIX = ".csv"
_FORMULA_STARTS = ("=", "+", "-", "@")
_BINARY_PROBE_BYTES = 8192


@dataclass(frozen=True, eq=False)
class MeasurementTable:
    """One row for each object on each frame.

    Attributes
    ----------
    rows : pandas.DataFrame
        Its column names are identifiers, such as ``"area"``.
    headers : mapping of str to str
        The title of each column in a file or on screen, such as ``"area (µm²)"``. The default is
        the column's name, with spaces for underscores.
    unit : str
        The symbol of the length unit. It is empty if the unit is unknown or varies.
    positions : (N, ndim) ndarray of int, optional
        The pixel of the label grid that is nearest to each row's centroid.
    """

    rows: pd.DataFrame
    headers: Mapping[str, str] = field(default_factory=dict)
    unit: str = ""
    positions: np.ndarray | None = None

    def list_headers(self) -> list[str]:
        """Return the title of each column."""
        return [self.headers.get(name, name.replace("_", " ")) for name in self.rows.columns]

    def with_column(self, name: str, values: ArrayLike) -> Self:
        """Append or replace the column `name`, with one value or one for each row."""
        return replace(self, rows=self.rows.assign(**{name: values}))

    def select_rows(self, indices: np.ndarray) -> Self:
        """Return the rows at `indices`, in that order."""
        positions = None if self.positions is None else self.positions[indices]
        rows = self.rows.iloc[indices].reset_index(drop=True)
        return replace(self, rows=rows, positions=positions)

    def save(
        self, path: StrPath, *, inputs: Iterable[StrPath] = (), overwrite: bool = False
    ) -> None:
        """Write a CSV file atomically, with no text that a spreadsheet evaluates as a formula.

        A number that is not finite is an empty cell. `validate_table_path` describes `inputs` and
        `overwrite`.
        """
        path = Path(path).expanduser()
        validate_table_path(path, inputs=inputs, overwrite=overwrite)
        rows = self.rows.replace([np.inf, -np.inf], np.nan)
        for name in rows.select_dtypes(exclude=["number", "bool"]):
            rows[name] = rows[name].map(_escape_formula)
        with write_atomically(path) as temporary_path:
            rows.to_csv(
                temporary_path,
                header=[_escape_formula(header) for header in self.list_headers()],
                index=False,
                float_format="%.10g",
                lineterminator="\r\n",
                encoding="utf-8-sig",  # Excel needs the byte order mark to read "µm".
            )


def concatenate_tables(tables: Sequence[MeasurementTable]) -> MeasurementTable:
    """Join the `tables` of several images. A cell is empty if its table lacks the column.

    A column whose titles differ is titled by its name. If the length units differ, a ``unit``
    column has that of each row.
    """
    units = {table.unit for table in tables}
    if len(units) > 1:
        tables = [table.with_column("unit", table.unit) for table in tables]
    rows = pd.concat([table.rows for table in tables], ignore_index=True)
    headers = {}
    for name in rows.columns:
        titles = {table.headers[name] for table in tables if name in table.headers}
        if len(titles) == 1:
            headers[name] = titles.pop()
    return MeasurementTable(rows, headers, units.pop() if len(units) == 1 else "")


def validate_table_path(
    path: StrPath, *, inputs: Iterable[StrPath] = (), overwrite: bool = False
) -> None:
    """Raise unless a table may be written to `path`.

    Raises
    ------
    InvalidInputError
        If `path` is one of `inputs`, is a directory, or does not end with ``.csv``.
    OverwriteError
        If `path` is a binary file and `overwrite` is false.
    """
    path = Path(path).expanduser()
    validate_no_overlap(path, inputs)
    if path.suffix.lower() != TABLE_SUFFIX:
        raise InvalidInputError(f"Cannot write {path}: a table's name must end with .csv.")
    if path.is_dir():
        raise InvalidInputError(f"Cannot write {path}: it is a directory.")
    if path.is_file() and not overwrite:
        with open(path, "rb") as file:
            if b"\0" in file.read(_BINARY_PROBE_BYTES):
                raise OverwriteError(f"Cannot write {path}: it exists and is not a CSV file.")


def _escape_formula(value: object) -> object:
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value
