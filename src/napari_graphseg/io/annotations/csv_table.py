"""Columns of numbers from a CSV file, in whichever dialect a spreadsheet saved it."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from napari_graphseg.errors import FileFormatError, InvalidInputError

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:( )\d{3}(?:[.,]\d+)?|(,)\d{3}\.\d+|(\.)\d{3},\d+)")
_MAX_TITLE_LINES = 50


@dataclass(frozen=True)
class CsvTable:
    """The trimmed cells under a header, with the line number of each row."""

    header: list[str]
    rows: list[list[str]]
    line_numbers: list[int]
    delimiter: str
    header_line: str
    """The header as it is in the file."""

    def select_rows(self, is_selected: Callable[[list[str]], bool]) -> Self:
        """Return the table of the rows that `is_selected` accepts."""
        indices = [index for index, row in enumerate(self.rows) if is_selected(row)]
        rows = [self.rows[index] for index in indices]
        line_numbers = [self.line_numbers[index] for index in indices]
        return replace(self, rows=rows, line_numbers=line_numbers)

    def validate_row_lengths(self) -> None:
        """Raise InvalidInputError if a row has more cells than the header."""
        for line_number, row in zip(self.line_numbers, self.rows, strict=True):
            if any(row[len(self.header) :]):
                raise InvalidInputError(
                    f"line {line_number} has more cells than the header. "
                    "If its numbers have decimal commas, separate the cells with semicolons."
                )

    def get_cells(self, column: int) -> list[str]:
        """Return the cells of a column, none of which may be empty."""
        cells = [row[column] for row in self.rows]
        if "" in cells:
            raise InvalidInputError(
                f"line {self.line_numbers[cells.index('')]} has no {self.header[column]}. "
                "Fill it in, or delete the line."
            )
        return cells

    def parse_numbers(self, column: int, limit: float = np.inf) -> np.ndarray:
        """Parse a column. A mark is no thousands separator if the value would exceed `limit`."""
        values = []
        decimal_marks = self._find_decimal_marks()
        for line_number, cell in zip(self.line_numbers, self.get_cells(column), strict=True):
            location = f"line {line_number} has {cell!r} for {self.header[column]}"
            if not is_number(cell):
                raise InvalidInputError(
                    f"{location}. Give a plain number, with no unit or separator."
                )
            digits = re.sub("[.,]", "", cell)
            may_be_grouped = _MAYBE_THOUSANDS.fullmatch(cell) and cell[-4] not in decimal_marks
            if may_be_grouped and int(digits) <= limit:
                raise InvalidInputError(
                    f"{location}, which could be {digits} or {cell.replace(',', '.')}. "
                    "Save numbers with no thousands separator and a decimal point, between commas."
                )
            values.append(float(cell.replace(",", ".")))
        return np.array(values)

    def _find_decimal_marks(self) -> set[str]:
        """Return the marks that other cells, or else the delimiter, show to be decimal."""
        numbers = (cell for row in self.rows for cell in row if is_number(cell))
        unambiguous = (cell for cell in numbers if not _MAYBE_THOUSANDS.fullmatch(cell))
        marks = {mark for cell in unambiguous for mark in ".," if mark in cell}
        return marks or {"," if self.delimiter == ";" else "."}


def is_number(cell: str) -> bool:
    """Return whether a cell is a number, with a decimal point or comma."""
    return _NUMBER.fullmatch(cell) is not None


def read_table(path: Path, is_header: Callable[[Sequence[str]], bool]) -> CsvTable | None:
    """Read the table under the first row that `is_header` accepts. None if there is no such row."""
    try:
        lines = io.StringIO(path.read_text("utf-8-sig")).readlines()
        for index, line in enumerate(lines[:_MAX_TITLE_LINES]):
            for delimiter in ",;\t| ":
                reader = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
                header = _normalize_cells(next(reader))
                if is_header(header):
                    return _parse_rows(lines, index, header, delimiter)
    except UnicodeDecodeError as error:
        raise FileFormatError(
            f"Cannot read {path}: its encoding is not UTF-8 (invalid byte at offset "
            f'{error.start}). Save it as UTF-8; in Excel, choose "CSV UTF-8".'
        ) from error
    except csv.Error as error:
        raise FileFormatError(f"Cannot read {path}: it is not valid CSV ({error}).") from error
    return None


def _parse_rows(lines: list[str], header_index: int, header: list[str], delimiter: str) -> CsvTable:
    table = CsvTable(header, [], [], delimiter, lines[header_index])
    reader = csv.reader(lines[header_index + 1 :], delimiter=delimiter, skipinitialspace=True)
    for row in map(_normalize_cells, reader):
        if any(row) and row != header:
            table.rows.append(row + [""] * (len(header) - len(row)))
            table.line_numbers.append(header_index + 1 + reader.line_num)
    return table


def _normalize_cells(row: list[str]) -> list[str]:
    """Trim the cells, and remove unambiguous thousands separators."""
    cells = [unicodedata.normalize("NFKC", cell.replace("\0", "")).strip() for cell in row]
    return [
        cell.replace("".join(match.groups("")), "") if (match := _GROUPED.fullmatch(cell)) else cell
        for cell in cells
    ]
