"""Console output: one-line error messages, exit statuses and progress bars."""

import argparse
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import NoReturn

from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.errors import USER_ERRORS, InvalidInputError, TooLargeError

OPTION_PREFIX = "option:"
"""The prefix of a method's options in the parsed arguments."""
_PARAMETER_ALIASES = {"rgb": "axes", "channel_axis": "axes", "time_axis": "axes"}
_POSITIONAL_ARGUMENTS = ("seeds", "hole", "truth")
_PROGRESS_BAR_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


class ExitStatus(IntEnum):
    """The documented exit statuses."""

    SUCCESS = 0
    FAILURE = 1
    USAGE_ERROR = 2
    PARTIAL_FAILURE = 3
    TOO_LARGE = 4
    INTERRUPTED = 130


class UsageError(InvalidInputError):
    """The command line is invalid, independent of the content of any file."""


class CommandParser(argparse.ArgumentParser):
    """A parser that raises `UsageError`, in place of printing its usage and exiting."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See {self.prog} --help.")


def get_exit_status(error: Exception) -> ExitStatus:
    """Return the exit status for `error`."""
    if isinstance(error, UsageError):
        return ExitStatus.USAGE_ERROR
    if isinstance(error, TooLargeError | MemoryError):
        return ExitStatus.TOO_LARGE
    return ExitStatus.FAILURE


def format_flag(parameter: str) -> str:
    """Return the flag for a keyword of the library, such as ``--points-in`` for `points_in`."""
    return "--" + parameter.replace("_", "-")


def report_error(error: Exception, arguments: argparse.Namespace, context: str = "") -> None:
    """Print a user error on one line, and any other error, which is a bug, with its traceback.

    The line starts with `context`, such as a file name, unless the message contains it.
    """
    if arguments.debug or not isinstance(error, USER_ERRORS):
        traceback.print_exception(error)
    message = _describe_error(error)
    flag = _find_flag(error, arguments)
    if flag is not None and flag not in message:
        message += f" See {flag}."
    if context not in message:
        message = f"{context}: {message}"
    print(f"graphseg: {' '.join(message.splitlines())}", file=sys.stderr)


@contextmanager
def show_progress_bar(title: str, *, quiet: bool) -> Iterator[ProgressCallback]:
    """Yield a callback that updates a progress bar, shown only if standard error is a terminal."""
    from tqdm import tqdm

    disable = True if quiet else None  # With None, tqdm tests for a terminal.
    with tqdm(
        desc=title, total=1.0, bar_format=_PROGRESS_BAR_FORMAT, leave=False, disable=disable
    ) as bar:
        yield lambda fraction: bar.update(min(fraction, 1.0) - bar.n)


def _describe_error(error: Exception) -> str:
    if not isinstance(error, USER_ERRORS):
        return f"Unexpected {type(error).__name__}: {error}. Please report this bug."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "Out of memory. Close other programs, or crop the image."
    return str(error)


def _find_flag(error: Exception, arguments: argparse.Namespace) -> str | None:
    """Return the flag that resolves `error`, if the current subcommand has one."""
    parameter = error.parameter if isinstance(error, InvalidInputError) else None
    if parameter is None or parameter in _POSITIONAL_ARGUMENTS:
        return None
    name = _PARAMETER_ALIASES.get(parameter, parameter)
    if hasattr(arguments, name) or hasattr(arguments, OPTION_PREFIX + name):
        return format_flag(name)
    return None
