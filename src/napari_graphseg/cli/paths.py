"""Resolve path arguments: expand wildcards and directories, and pair other files with an image.

A *role* names what a file is for, such as ``"seeds"`` or ``"labels"``. Its argument is a file, a
directory, or a pattern that contains `NAME_PLACEHOLDER`.
"""

import errno
import glob
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from napari_graphseg.cli.console import UsageError
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io import validate_no_overlap
from napari_graphseg.io.paths import has_zarr_suffix, is_zarr, list_visible_entries
from napari_graphseg.io.registry import TIFF, find_format, get_output_suffix, get_stem

NAME_PLACEHOLDER = "{name}"
"""In a pattern, this is replaced by the image's file name without its suffix."""
_SUFFIXES_BY_ROLE = {"overlay": ".png", "table": ".csv", "confidence": TIFF.suffixes[0]}
"""The suffixes of outputs in a directory. Other roles use the format of the image."""


def expand_paths(
    arguments: Sequence[str], suffix: str | None = None, *, stack: bool = False
) -> list[Path]:
    """Expand directories, and wildcards that the shell did not, to a list without duplicates.

    A directory gives its files with `suffix`, or by default its images. With `stack`, it is one
    image.
    """
    paths: list[Path] = []
    for argument in map(os.path.expanduser, arguments):
        path = Path(argument)
        if is_plain_directory(path) and not stack:
            paths += _list_matching_files(path, suffix)
        elif os.path.exists(argument):
            paths.append(path)
        else:
            # A pattern with no match is retained, so that reading it reports the missing file.
            paths += map(Path, sorted(glob.glob(argument)) or [argument])
    return list(dict.fromkeys(paths))


def is_plain_directory(path: Path) -> bool:
    """Return whether `path` is a directory other than a Zarr store, which counts as one file."""
    return path.is_dir() and not _is_zarr_path(path)


def resolve_input_path(
    image_path: Path,
    role: str,
    argument: str,
    list_entries: Callable[[Path], list[Path]],
    *,
    stack: bool = False,
) -> Path:
    """Return the input of `role` for an image. `list_entries` is a cached `list_visible_entries`.

    In a directory, the file is named ``NAME`` or ``NAME-ROLE``, with any suffix. If it has no such
    file, it is itself the input with `stack`, or for an image that is a directory.
    """
    path = _substitute_name(argument, image_path)
    if not is_plain_directory(path):
        return path
    name = get_stem(image_path)
    # The output NAME-labels of an earlier command is paired with the ground truth NAME.
    base_name = name.removesuffix("-labels")
    stem_pattern = re.compile(
        rf"({re.escape(name)}|{re.escape(base_name)})([-_. ]{role})?", re.IGNORECASE
    )
    matches = [
        entry
        for entry in list_entries(path)
        if stem_pattern.fullmatch(get_stem(entry))
        and os.path.realpath(entry) != os.path.realpath(image_path)
    ]
    if len(matches) == 1:
        return matches[0]
    if not matches and (stack or is_plain_directory(image_path)):
        return path
    content = " and ".join(match.name for match in matches)
    content = content or f"no file named {name} or {name}-{role}"
    raise InvalidInputError(
        f"{path} contains {content}. Give the {role} as a pattern, such as "
        f"{path / NAME_PLACEHOLDER}.png."
    )


def resolve_output_path(image_path: Path, role: str, argument: str, *, is_batch: bool) -> Path:
    """Return the output of `role` for an image. In a directory, it is named ``NAME-ROLE``."""
    path = _substitute_name(argument, image_path)
    # A shell completes the name of a Zarr store with a slash, but the store is the output itself.
    if _is_zarr_path(path):
        return path
    has_trailing_slash = argument.endswith(("/", os.sep))
    is_directory = path.is_dir() or has_trailing_slash or (is_batch and not path.suffix)
    if not is_directory:
        return path
    suffix = _SUFFIXES_BY_ROLE.get(role) or get_output_suffix(image_path)
    return path / f"{get_stem(image_path)}-{role}{suffix}"


def validate_no_collisions(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    """Raise if an output of a batch is written twice, is an input or is a symbolic link loop."""
    inputs_by_real_path = {Path(os.path.realpath(path)): path for path in inputs}
    real_outputs = set()
    for output in outputs:
        real_path = Path(os.path.realpath(output))
        ancestors = (real_path, *real_path.parents)
        # realpath resolves every link that is not part of a loop.
        if any(path.is_symlink() for path in ancestors):
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), str(output))
        if real_path in real_outputs:
            raise UsageError(
                f"{output} would be written twice. Give a directory or a pattern with "
                f"{NAME_PLACEHOLDER}, and inputs whose names differ."
            )
        real_outputs.add(real_path)
        enclosing_inputs = [
            inputs_by_real_path[path] for path in ancestors if path in inputs_by_real_path
        ]
        validate_no_overlap(output, enclosing_inputs)


def _is_zarr_path(path: Path) -> bool:
    return is_zarr(path) or has_zarr_suffix(path)


def _substitute_name(argument: str, image_path: Path) -> Path:
    return Path(os.path.expanduser(argument.replace(NAME_PLACEHOLDER, get_stem(image_path))))


def _list_matching_files(directory: Path, suffix: str | None) -> list[Path]:
    if suffix is None:
        paths = [path for path in list_visible_entries(directory) if find_format(path) is not None]
    else:
        paths = [path for path in list_visible_entries(directory) if path.suffix == suffix]
    if not paths:
        raise InvalidInputError(
            f"The directory {directory} contains no {suffix or 'image'} file.",
            parameter=None if suffix else "stack",
        )
    return paths
