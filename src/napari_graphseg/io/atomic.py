"""Atomic writes of files and directories, and the protection of inputs from being overwritten."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io.paths import is_label_group_member

StrPath: TypeAlias = str | os.PathLike[str]


@contextmanager
def write_atomically(path: StrPath, *, inputs: Iterable[StrPath] = ()) -> Iterator[Path]:
    """Yield a temporary path, and move the file or directory created there to `path` on success.

    If the block raises, the temporary data is removed and `path` is unchanged. A directory
    replaces an existing directory with all its content, so the caller must validate that first.

    Parameters
    ----------
    path : str or path
        The destination. Missing parent directories are created.
    inputs : iterable of paths
        Files and directories that must not be modified.

    Yields
    ------
    Path
        A path with the same name as `path`, on the same file system.

    Raises
    ------
    InvalidInputError
        If `path` is one of `inputs`, contains one or is inside one.
    OSError
        If writing fails. The message names `path`.
    """
    validate_no_overlap(path, inputs)
    target = Path(os.path.realpath(path))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        staging_directory = Path(tempfile.mkdtemp(".partial", ".graphseg-", target.parent))
        try:
            temporary_path = staging_directory / Path(os.path.abspath(path)).name
            yield temporary_path
            _replace_target(temporary_path, target)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)
    except OSError as error:
        raise OSError(error.errno, f"Cannot write {path}: {error.strerror or error}") from error


def validate_no_overlap(path: StrPath, inputs: Iterable[StrPath]) -> None:
    """Raise InvalidInputError if writing `path` would modify one of `inputs`, even through a link.

    A label image in the `labels` group of an OME-Zarr input does not modify that input.
    """
    target = Path(os.path.realpath(path))
    for input_path in inputs:
        source = Path(os.path.realpath(input_path))
        adds_labels = is_label_group_member(target) and _is_within(target.parents[1], source)
        if _is_within(source, target) or (_is_within(target, source) and not adds_labels):
            raise InvalidInputError(
                f"Writing {path} would change the input {input_path}. Choose another name."
            )


def _is_within(inner: Path, outer: Path) -> bool:
    """Return whether `inner` is `outer` or one of its descendants."""
    # samefile also handles hard links and case-insensitive file systems.
    return outer.exists() and any(
        ancestor.exists() and ancestor.samefile(outer) for ancestor in (inner, *inner.parents)
    )


def _replace_target(temporary_path: Path, target: Path) -> None:
    if temporary_path.is_file():
        # Network and copy-on-write file systems may report a full disk only on fsync.
        with open(temporary_path, "r+b") as file:
            os.fsync(file.fileno())
    if not (temporary_path.is_dir() and target.exists()):
        os.replace(temporary_path, target)
        return
    backup_path = temporary_path.with_name(temporary_path.name + ".old")
    target.rename(backup_path)
    try:
        temporary_path.rename(target)
    except BaseException:
        backup_path.rename(target)
        raise
