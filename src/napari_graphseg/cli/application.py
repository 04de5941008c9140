"""Parse the command line, dispatch to a subcommand, and convert errors to exit statuses.

Only the selected subcommand is imported, and it imports heavy libraries only when it runs, so
that ``--help`` is fast.
"""

import argparse
import logging
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Protocol, cast

from napari_graphseg.cli.console import (
    CommandParser,
    ExitStatus,
    UsageError,
    get_exit_status,
    report_error,
)

COMMAND_SUMMARIES = {
    "segment": "Segment images from seeds.",
    "fit": "Fit a model to strokes, or to a project that was saved in the viewer.",
    "predict": "Segment images with a model, and measure them in one table.",
    "auto": "Segment images without seeds.",
    "measure": "Measure the objects of label images.",
    "export": "Convert labels to ImageJ ROIs, GeoJSON, meshes or a Slicer segmentation.",
    "score": "Compare labels with the ground truth.",
    "track": "Link the objects of a label series through time.",
    "inpaint": "Fill holes in images with the surrounding texture.",
    "colorize": "Colorize grayscale images from strokes.",
    "run": "Replay a project that was saved in the viewer.",
    "demo": "Segment a sample and open it in napari. Without a display, write image files.",
}


class Command(Protocol):
    """The functions of a subcommand: the module of its name in `cli.commands`."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        """Declare the subcommand's arguments."""

    def run_command(self, arguments: argparse.Namespace) -> ExitStatus:
        """Run the subcommand with the parsed arguments."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run ``graphseg`` with the arguments `argv`, by default `sys.argv`. Return the exit status."""
    argv = list(sys.argv[1:] if argv is None else argv)
    # Errors of the parser itself also honor --debug.
    arguments = argparse.Namespace(debug="--debug" in argv)
    with _interrupt_on_sigterm(), _suppress_logging(is_enabled=not arguments.debug):
        try:
            if not argv or argv[0] not in COMMAND_SUMMARIES:
                return _run_without_command(argv)
            command = cast(Command, import_module(f"napari_graphseg.cli.commands.{argv[0]}"))
            parser = CommandParser(f"graphseg {argv[0]}", description=COMMAND_SUMMARIES[argv[0]])
            command.add_arguments(parser)
            parser.add_argument("--debug", action="store_true", help="show an error's traceback")
            arguments = parser.parse_intermixed_args(argv[1:])
            return command.run_command(arguments)
        except KeyboardInterrupt:
            print("graphseg: interrupted.", file=sys.stderr)
            return ExitStatus.INTERRUPTED
        except Exception as error:
            report_error(error, arguments)
            return get_exit_status(error)


def _run_without_command(argv: list[str]) -> ExitStatus:
    """Handle ``--help``, ``--version`` and a missing or unknown subcommand."""
    parser = CommandParser("graphseg", description="Graph-based segmentation.")
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", dest="command")
    for name, summary in COMMAND_SUMMARIES.items():
        subparsers.add_parser(name, help=summary, description=summary)
    if not parser.parse_args(argv).version:
        raise UsageError(
            f"COMMAND is missing: expected one of {', '.join(COMMAND_SUMMARIES)}. "
            "See graphseg --help."
        )
    from importlib.metadata import version

    print(version("napari-graphseg"))
    return ExitStatus.SUCCESS


@contextmanager
def _interrupt_on_sigterm() -> Iterator[None]:
    """Raise KeyboardInterrupt on SIGTERM, which job schedulers send, so that cleanup runs."""
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


@contextmanager
def _suppress_logging(*, is_enabled: bool) -> Iterator[None]:
    """Suppress the format libraries' log records, which duplicate the error that follows them."""
    logging.disable(logging.CRITICAL if is_enabled else logging.NOTSET)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
