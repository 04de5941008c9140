"""References from a project to its image: creating, validating and resolving them."""

import os
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from napari_graphseg.core.axes import AxisRole
from napari_graphseg.core.chunked_arrays import ChunkedArray, DuckArray
from napari_graphseg.errors import USER_ERRORS, InvalidInputError
from napari_graphseg.io import ImageFile, list_series, read_image
from napari_graphseg.workspace.checksums import (
    ChecksumKind,
    choose_checksum_kind,
    compute_image_checksum,
    get_file_signature,
    get_tree_signature,
    may_hold_edits,
)


class MissingImageError(InvalidInputError):
    """The image of a project is neither embedded in it nor in the file that it refers to."""


@dataclass(frozen=True, kw_only=True)
class ImageReference:
    """The identity of one image array and, if known, its file.

    Attributes
    ----------
    checksum : int or None
        None if the pixels were unreadable when the reference was created.
    in_file : bool
        Whether `read_image(path, axes=axes, series=series)` yields the array, at pyramid level
        `level`, either whole or as channel `channel`.
    files : tuple of Path
        The header and data files of `path`. Not stored.
    validated_state : hashable
        The state of the array and of `files` when `in_file` was determined. Not stored.
    """

    name: str
    shape: tuple[int, ...]
    checksum: int | None = None
    checksum_kind: ChecksumKind = ChecksumKind.FULL
    path: str | None = None
    relative_path: str | None = None
    in_file: bool = False
    axes: str | None = None
    series: int | None = None
    level: int = 0
    channel: int | None = None
    files: tuple[Path, ...] = field(default=(), compare=False)
    validated_state: Hashable = field(default=None, compare=False)

    def matches_array(self, array: ChunkedArray) -> bool:
        """Return whether `array` is readable and has this shape and checksum."""
        if tuple(array.shape) == self.shape:
            with suppress(*USER_ERRORS):
                return compute_image_checksum(array, self.checksum_kind) == self.checksum
        return False

    def with_relative_path(self, project_directory: Path) -> "ImageReference":
        """Set `relative_path`, which lets the project and the image be moved together."""
        if self.path is not None:
            with suppress(ValueError):  # on another Windows drive
                relative_path = Path(os.path.relpath(self.path, project_directory))
                return replace(self, relative_path=relative_path.as_posix())
        return replace(self, relative_path=None)


def create_reference(
    array: ChunkedArray, name: str, path: str | Path | None, roles: str
) -> ImageReference:
    """Describe `array`, and determine whether the file at `path` holds its pixels."""
    reference = ImageReference(
        name=name,
        shape=tuple(map(int, array.shape)),
        path=os.path.abspath(path) if path else None,
    )
    return update_reference(reference, array, roles)


def update_reference(
    reference: ImageReference,
    array: ChunkedArray,
    roles: str,
    *,
    assume_lazy_unchanged: bool = False,
) -> ImageReference:
    """Return a reference that is valid for the current `array` and the current file.

    The file is read only if it or `array` has changed since `reference` was validated. If a lazy
    `array` has become unreadable, the result keeps the previous checksum and has no
    `validated_state`. With `assume_lazy_unchanged`, a lazy array that is not a Dask array is not
    read again to detect in-place edits.
    """
    kind = choose_checksum_kind(array)
    # A Dask array is renamed by every edit, so an unchanged name saves reading it.
    is_trusted = hasattr(array, "dask") or (assume_lazy_unchanged and type(array) is not np.ndarray)
    has_same_state = reference.validated_state == _get_state(reference, array)
    if is_trusted and has_same_state:
        return reference
    try:
        checksum = compute_image_checksum(array, kind)
    except USER_ERRORS:
        return replace(reference, validated_state=None)
    if has_same_state and checksum == reference.checksum:
        return reference
    if kind is ChecksumKind.SAMPLED and may_hold_edits(array):
        # A sample cannot prove that a file holds these pixels, so the reference names no file.
        reference = replace(reference, path=None)
    reference = replace(
        reference,
        shape=tuple(map(int, array.shape)),
        checksum=checksum,
        checksum_kind=kind,
        in_file=False,
        files=(Path(reference.path),) if reference.path else (),
    )
    if reference.path and (match := _search_file(reference, Path(reference.path), roles)):
        reference = match[1]
    return replace(reference, validated_state=_get_state(reference, array))


def resolve_reference(
    reference: ImageReference, project_directory: Path, roles: str
) -> tuple[DuckArray, ImageReference]:
    """Open the array of `reference`. Return it with a reference to where it was found.

    Raises
    ------
    MissingImageError
        If no candidate file holds the pixels.
    """
    paths = list_candidate_paths(reference, project_directory)
    for path in paths:
        if match := _search_file(reference, path, roles):
            return match
    if not reference.in_file:
        cause = "is in no file that GraphSeg can read. Open it in napari, then open the project"
    elif paths:
        cause = f"has changed since the project was saved. Restore {paths[0]}"
    else:
        cause = f"is no longer at {reference.path}. Put it back, or in the project's directory"
    raise MissingImageError(f"The image “{reference.name}” {cause}.")


def open_coarser_levels(reference: ImageReference) -> list[DuckArray]:
    """Open the pyramid levels of a resolved `reference` that are coarser than its own."""
    if not (reference.in_file and reference.path):
        return []
    image = read_image(reference.path, axes=reference.axes, series=reference.series)
    own_level, *coarser_levels = (image.data, *image.coarser_levels)[reference.level :]
    part_index = next(
        index
        for index, (channel, part) in enumerate(_list_parts(image, own_level))
        if channel == reference.channel
        and _squeeze_shape(part.shape) == _squeeze_shape(reference.shape)
    )
    levels = []
    for data in coarser_levels:
        _, part = _list_parts(image, data)[part_index]
        lengths = _squeeze_shape(part.shape)
        if len(lengths) == len(_squeeze_shape(reference.shape)):
            levels.append(part.reshape([lengths.pop(0) if n > 1 else 1 for n in reference.shape]))
    return levels


def list_candidate_paths(reference: ImageReference, project_directory: Path) -> list[Path]:
    """List the existing files that may hold the image, in order of preference."""
    paths = []
    if reference.relative_path:
        paths.append(project_directory / reference.relative_path)
    if reference.path:
        file_name = reference.path.replace("\\", "/").rpartition("/")[2]  # from any platform
        paths += [Path(reference.path), project_directory / file_name]
    return list(dict.fromkeys(Path(os.path.abspath(path)) for path in paths if path.exists()))


def _get_state(reference: ImageReference, array: DuckArray) -> Hashable:
    if isinstance(array, np.ndarray):
        return id(array), array.shape, get_tree_signature(reference.files)
    # A lazy array follows its chunk files, of which there may be millions.
    array_key = array.name if hasattr(array, "dask") else id(array)
    return array_key, array.shape, tuple(map(get_file_signature, reference.files))


def _search_file(
    reference: ImageReference, path: Path, roles: str
) -> tuple[DuckArray, ImageReference] | None:
    """Find the array with the reference's checksum among a file's series, levels and channels."""
    axes_candidates = (reference.axes, None, _get_axis_letters(reference.shape, roles))
    for axes in dict.fromkeys(axes_candidates):
        for series, image in _iter_series(path, axes, reference.series):
            for level, channel, array in _iter_arrays(image, reference.shape):
                if reference.matches_array(array):
                    return array, replace(
                        reference,
                        path=str(path),
                        in_file=True,
                        axes=axes,
                        series=series,
                        level=level,
                        channel=channel,
                        files=image.files,
                    )
    return None


def _iter_series(
    path: Path, axes: str | None, first_series: int | None
) -> Iterator[tuple[int | None, ImageFile]]:
    """Yield the images in a file that can be read with `axes`, starting with `first_series`."""
    try:
        yield first_series, read_image(path, axes=axes, series=first_series)
        if first_series is None:
            return
    except USER_ERRORS as error:
        if first_series is None and getattr(error, "parameter", None) != "series":
            return
    with suppress(*USER_ERRORS):
        for series in range(len(list_series(path))):
            with suppress(*USER_ERRORS):
                yield series, read_image(path, axes=axes, series=series)


def _iter_arrays(
    image: ImageFile, shape: tuple[int, ...]
) -> Iterator[tuple[int, int | None, DuckArray]]:
    """Yield (level, channel, array) for each part of `image` that can be viewed in `shape`."""
    for level, data in enumerate((image.data, *image.coarser_levels)):
        for channel, part in _list_parts(image, data):
            if _squeeze_shape(part.shape) == _squeeze_shape(shape):
                yield level, channel, part.reshape(shape)


def _list_parts(image: ImageFile, data: DuckArray) -> list[tuple[int | None, DuckArray]]:
    """List the views of one level of `image` that a layer may hold, each with its channel."""
    parts: list[tuple[int | None, DuckArray]] = [(None, data)]
    if "S" in image.axes[:-1]:  # napari needs color samples last
        parts.append((None, np.moveaxis(data, image.axes.index("S"), -1)))
    for letter in "CS":
        if letter in image.axes:
            leading = (slice(None),) * image.axes.index(letter)
            parts += [(index, data[(*leading, index)]) for index in range(image.sizes[letter])]
    return parts


def _get_axis_letters(shape: Sequence[int], roles: str) -> str:
    """Return the `axes` argument of `read_image` for a file that does not name its axes."""
    nonsingleton_roles = [role for role, length in zip(roles, shape, strict=False) if length > 1]
    spatial_letters = list("ZYX"[-nonsingleton_roles.count(AxisRole.SPACE) :])
    other_letters: dict[str, str] = {AxisRole.CHANNEL: "C", AxisRole.TIME: "T"}
    letters = [other_letters.get(role) or spatial_letters.pop(0) for role in nonsingleton_roles]
    return "".join(letters) + "S" * (len(shape) - len(roles))


def _squeeze_shape(shape: Sequence[int]) -> list[int]:
    return [length for length in shape if length > 1]
