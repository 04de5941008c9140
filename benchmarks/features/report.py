"""The CSV file, the plot and the scaling table of the feature measurements."""

import csv
import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from benchmarks.features.definitions import FEATURES, Measurement
from benchmarks.features.inputs import INPUTS, SCALING_PAIRS
from benchmarks.scoring import print_table_header

RowKey = tuple[str, str]
"""The names of a feature and an input."""

_MARKERS = "osD^vP"


class Row(NamedTuple):
    """One line of the CSV file. The prefix ``>`` marks a lower bound."""

    feature: str
    input: str
    library_seconds: str
    widget_seconds: str
    command_seconds: str
    peer_seconds: str
    speedup: str
    memory_mb: str
    peer_memory_mb: str


def format_row(
    key: RowKey, library: Measurement, widget: Measurement, command: Measurement, peer: Measurement
) -> Row:
    peer_seconds = _format_seconds(peer)
    if peer.peer_name == "GrabCut":
        peer_seconds += " (GrabCut)"
    speedup = ""
    if not library.is_lower_bound:
        speedup = _format_number(peer.seconds / library.seconds, peer.is_lower_bound) + "x"
    return Row(
        *key,
        library_seconds=_format_seconds(library),
        widget_seconds=_format_seconds(widget),
        command_seconds=_format_seconds(command),
        peer_seconds=peer_seconds,
        speedup=speedup,
        memory_mb=_format_megabytes(library),
        peer_memory_mb=_format_megabytes(peer),
    )


def read_rows(path: Path) -> dict[RowKey, Row]:
    with path.open(encoding="utf-8", newline="") as file:
        rows = [Row(**fields) for fields in csv.DictReader(file)]
    return {(row.feature, row.input): row for row in rows}


def write_rows(rows: dict[RowKey, Row], path: Path) -> None:
    """Write `rows` in the order of `FEATURES` and `INPUTS`."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(Row._fields)
        writer.writerows(rows[key] for key in itertools.product(FEATURES, INPUTS) if key in rows)


def plot_speedups(rows: dict[RowKey, Row], path: Path) -> None:
    figure = Figure((9, 4.6), layout="constrained")
    axes = figure.subplots()
    features = [name for name in FEATURES if any(key[0] == name for key in rows)]
    for input_name, marker in zip(INPUTS, _MARKERS, strict=True):
        speedups = [_parse_speedup(rows.get((feature, input_name))) for feature in features]
        axes.scatter(speedups, features, marker=marker, label=input_name, alpha=0.8)
    axes.axvline(1, color="black", linewidth=1)
    axes.axvline(2, color="black", linewidth=1, linestyle=":")
    axes.set(xscale="log", xlabel="times as fast as the peer")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    axes.grid(axis="y", alpha=0.3)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    figure.savefig(path, dpi=90)


def print_scaling_table(rows: dict[RowKey, Row]) -> None:
    """Print the growth of the library's time and memory for ten times the pixels."""
    print_table_header("feature", "time, 2D", "memory, 2D", "time, 3D", "memory, 3D")
    for feature in FEATURES:
        cells = [feature]
        for input_names in SCALING_PAIRS:
            small, large = (rows.get((feature, input_name)) for input_name in input_names)
            if not (small and large and small.memory_mb and large.memory_mb):
                cells += ["", ""]  # not measured, or timed out
                continue
            time_ratio = float(large.library_seconds) / float(small.library_seconds)
            memory_ratio = float(large.memory_mb) / float(small.memory_mb)
            cells += [_format_number(time_ratio), _format_number(memory_ratio)]
        print("|", " | ".join(cells), "|")


def _format_number(value: float, is_lower_bound: bool = False) -> str:
    """Format `value` with two significant digits."""
    rounded = float(f"{value:.2g}")
    return f">{rounded:g}" if is_lower_bound else f"{rounded:g}"


def _format_seconds(measurement: Measurement) -> str:
    return _format_number(measurement.seconds, measurement.is_lower_bound)


def _format_megabytes(measurement: Measurement) -> str:
    return "" if measurement.peak_bytes is None else f"{measurement.peak_bytes / 1e6:.0f}"


def _parse_speedup(row: Row | None) -> float:
    if row is None or not row.speedup:
        return np.nan
    return float(row.speedup.removeprefix(">").removesuffix("x"))
