"""Selects the rows of a table by ranges of values and by contact with the image border."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import inf
from typing import Self

import numpy as np

from napari_graphseg.measurement.columns import BORDER_COLUMN
from napari_graphseg.measurement.table import MeasurementTable

UNBOUNDED = (-inf, inf)


@dataclass(frozen=True)
class RowFilter:
    """The inclusive (minimum, maximum) of some columns, by name. A row must satisfy them all."""

    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    exclude_border: bool = False

    def with_range(self, name: str, limits: tuple[float, float]) -> Self:
        """Replace the range of the column `name`. `UNBOUNDED` removes it."""
        ranges = {**self.ranges, name: limits}
        return replace(
            self, ranges={key: item for key, item in ranges.items() if item != UNBOUNDED}
        )

    def compute_mask(self, table: MeasurementTable) -> np.ndarray:
        """Return whether each row passes. NaN is in no range."""
        mask = np.ones(len(table.rows), bool)
        for name, (minimum, maximum) in self.ranges.items():
            mask &= table.rows[name].between(minimum, maximum).to_numpy()
        if self.exclude_border and BORDER_COLUMN in table.rows:
            mask &= ~table.rows[BORDER_COLUMN].to_numpy()
        return mask
