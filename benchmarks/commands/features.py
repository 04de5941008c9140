"""Time every feature through the library, the widget and the command line, beside its peer.

The measured rows replace those in an existing CSV file, so a run can be done in parts. With an
empty --inputs, only the plot and the scaling table are produced. It needs Linux, and a display or
xvfb-run.
"""

import argparse
import warnings
from pathlib import Path

from benchmarks.datasets import Case
from benchmarks.features import report
from benchmarks.features.definitions import FEATURES, Measurement
from benchmarks.features.inputs import INPUTS, read_input
from benchmarks.features.measurement import measure_commands, measure_library, measure_peers
from benchmarks.timing import run_in_subprocess


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("science", type=Path, metavar="SCIENCE")
    parser.add_argument("csv_path", type=Path, metavar="CSV")
    parser.add_argument("--plot", type=Path, metavar="FILE")
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=list(FEATURES))
    parser.add_argument("--inputs", nargs="*", choices=INPUTS, default=list(INPUTS))


def run_benchmark(arguments: argparse.Namespace) -> None:
    warnings.simplefilter("ignore")
    rows = report.read_rows(arguments.csv_path) if arguments.csv_path.exists() else {}
    for input_name in arguments.inputs:
        case = read_input(arguments.science, input_name)
        names = [name for name in arguments.features if FEATURES[name].supports_case(case)]
        library = measure_library(names, case)
        peers = measure_peers(names, case)
        commands = measure_commands(names, case)
        widgets = run_in_subprocess(measure_widgets, names, case)
        for name in names:
            key = (name, input_name)
            rows[key] = report.format_row(
                key, library[name], widgets[name], commands[name], peers[name]
            )
            print(*rows[key], sep="\t", flush=True)
        report.write_rows(rows, arguments.csv_path)
    report.print_scaling_table(rows)
    if arguments.plot:
        report.plot_speedups(rows, arguments.plot)


def measure_widgets(names: list[str], case: Case) -> dict[str, Measurement]:
    """Measure the widgets. The import is deferred to keep Qt out of the process that forks."""
    from benchmarks.features import widget_measurement

    return widget_measurement.measure_widgets(names, case)
