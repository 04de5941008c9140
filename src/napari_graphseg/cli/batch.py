"""Plan and run one subcommand over many files, continuing after the failure of any one."""

import argparse
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeAlias

from napari_graphseg.cli.console import (
    ExitStatus,
    UsageError,
    get_exit_status,
    report_error,
    show_progress_bar,
)
from napari_graphseg.cli.paths import (
    resolve_input_path,
    resolve_output_path,
    validate_no_collisions,
)
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.errors import USER_ERRORS
from napari_graphseg.io import validate_no_overlap
from napari_graphseg.io.paths import list_visible_entries


@dataclass(frozen=True)
class BatchItem:
    """The files of one unit of a batch.

    Attributes
    ----------
    path : Path
        The main input, such as the image.
    inputs, outputs : dict of str to Path
        The other inputs and the outputs, by role.
    overwrite : bool
        Whether an output may replace existing data of another kind.
    """

    path: Path
    inputs: dict[str, Path]
    outputs: dict[str, Path]
    overwrite: bool = False

    @property
    def input_paths(self) -> list[Path]:
        """All the inputs, including `path`."""
        return [self.path, *self.inputs.values()]

    def format_summary(self, *details: object) -> str:
        """Return the line that reports success. Empty `details` are omitted."""
        description = "; ".join(str(detail).rstrip(".") for detail in details if detail)
        return f"{self.path} ({description}) -> {', '.join(map(str, self.outputs.values()))}"


BatchPlan: TypeAlias = dict[Path, BatchItem | Exception]
"""The item of each main input, or the error that prevents it from being processed."""
ItemProcessor: TypeAlias = Callable[[BatchItem, ProgressCallback], str]
"""Processes one item, and returns the text to print."""


def plan_batch(
    paths: Sequence[Path],
    inputs: Mapping[str, str | None],
    outputs: Mapping[str, str | None],
    *,
    overwrite: bool,
    shared_output: Path | None = None,
    stack: bool = False,
) -> BatchPlan:
    """Resolve the files of each item, before any of them is read or written.

    Parameters
    ----------
    paths : sequence of Path
        The main inputs.
    inputs, outputs : mapping of str to str or None
        The argument of each role: a file, a directory or a pattern. None omits the role.
    overwrite : bool
        The value of ``--overwrite``.
    shared_output : Path, optional
        A file that the caller writes for the whole batch.
    stack : bool
        Whether a directory among `inputs` may be one image.

    Raises
    ------
    InvalidInputError
        If an argument is empty, or an output collides with another output or with an input.
    """
    for role, argument in {**inputs, **outputs}.items():
        if argument == "":
            raise UsageError(f"The path of the {role} is empty.")
    list_entries = cache(list_visible_entries)
    plan: BatchPlan = {}
    all_inputs = list(paths)
    all_outputs = [shared_output] if shared_output else []
    for path in paths:
        item_outputs = {
            role: resolve_output_path(path, role, argument, is_batch=len(paths) > 1)
            for role, argument in outputs.items()
            if argument
        }
        all_outputs += item_outputs.values()
        try:
            item_inputs = {
                role: resolve_input_path(path, role, argument, list_entries, stack=stack)
                for role, argument in inputs.items()
                if argument
            }
        except USER_ERRORS as error:
            plan[path] = error
        else:
            plan[path] = BatchItem(path, item_inputs, item_outputs, overwrite)
            all_inputs += item_inputs.values()
    validate_no_collisions(all_outputs, all_inputs)
    return plan


def run_batch(
    plan: BatchPlan, process_item: ItemProcessor, arguments: argparse.Namespace
) -> ExitStatus:
    """Process each item, report each failure as it occurs, and list the failures at the end."""
    is_batch = len(plan) > 1
    failures: dict[Path, ExitStatus] = {}
    for number, (path, item) in enumerate(plan.items(), 1):
        title = f"{number}/{len(plan)} {path.name}" if is_batch else path.name
        try:
            if isinstance(item, Exception):
                raise item
            _run_item(item, process_item, title, quiet=arguments.quiet)
        except Exception as error:
            failures[path] = get_exit_status(error)
            report_error(error, arguments, str(path) if is_batch else "")
    if failures and is_batch:
        names = ", ".join(map(str, failures))
        print(f"graphseg: {len(failures)} of {len(plan)} failed: {names}", file=sys.stderr)
    return _combine_exit_statuses(list(failures.values()), len(plan))


def _run_item(item: BatchItem, process_item: ItemProcessor, title: str, *, quiet: bool) -> None:
    for output in item.outputs.values():
        validate_no_overlap(output, item.input_paths)
    with show_progress_bar(title, quiet=quiet) as progress:
        message = process_item(item, progress)
    if message and not quiet:
        print(message, flush=True)


def _combine_exit_statuses(failure_statuses: list[ExitStatus], item_count: int) -> ExitStatus:
    if not failure_statuses:
        return ExitStatus.SUCCESS
    if len(failure_statuses) < item_count:
        return ExitStatus.PARTIAL_FAILURE
    return failure_statuses[0] if len(set(failure_statuses)) == 1 else ExitStatus.FAILURE
