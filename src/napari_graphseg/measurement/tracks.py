"""The columns that describe tracks."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from napari_graphseg.measurement.frame_layout import FrameLayout
from napari_graphseg.measurement.table import MeasurementTable


def add_track_columns(
    table: MeasurementTable, layout: FrameLayout, parents: Mapping[int, int]
) -> MeasurementTable:
    """Append ``track``, ``parent``, ``time`` and ``speed``, if `layout` has a time axis.

    The speed is that of the centroid since the track's previous row, and is NaN on its first.
    A track without a parent has the parent 0.
    """
    if not layout.time_axes:
        return table
    rows = table.rows
    *outer_columns, frame_column = layout.frame_columns
    time_step = layout.source.spacing[layout.time_axes[-1]]
    motion = rows.filter(regex="^centroid_").assign(time=rows[frame_column] * float(time_step))
    changes = motion.groupby([rows[name] for name in (*outer_columns, "label")]).diff()
    durations = changes.pop("time")
    # An edit of the labels can leave a parent that does not end before its child starts.
    frames = rows.groupby("label")[frame_column]
    parent_ids = rows["label"].map(pd.Series(parents, dtype=np.int64))
    is_valid = parent_ids.map(frames.max()) < rows["label"].map(frames.min())
    rows = rows.assign(
        track=rows["label"],
        parent=parent_ids.where(is_valid, 0).astype(np.int64),
        time=motion["time"],
        speed=np.linalg.norm(changes, axis=1) / durations,
    )
    headers = dict(table.headers)
    time_unit = layout.source.time_unit or ("frame" if time_step == 1 else "")
    if time_unit:
        headers["time"] = f"time ({time_unit})"
        if layout.unit:
            headers["speed"] = f"speed ({layout.unit}/{time_unit})"
    return replace(table, rows=rows, headers=headers)
