"""A directory of numbered files as one image. Each pattern of file names is a series."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import prod
from pathlib import Path

import numpy as np

from napari_graphseg.errors import FileFormatError, InvalidInputError
from napari_graphseg.io.image_file import UNNAMED, ImageFile
from napari_graphseg.io.lazy_arrays import Slices
from napari_graphseg.io.paths import get_sort_key
from napari_graphseg.io.plane_stacks import PlaneIndices, open_plane_stack
from napari_graphseg.io.selection import SeriesInfo, SeriesKey, describe_shape, select_series

_NUMBER = re.compile(r"\d+")
_WORD_AND_NUMBER = re.compile(r"([a-z]*)[-_ .]?(\d+)")
_AXES_BY_WORD = {
    **dict.fromkeys(("t", "tp", "time", "frame"), "T"),
    **dict.fromkeys(("c", "ch", "channel"), "C"),
    **dict.fromkeys(("z", "slice", "plane"), "Z"),
}
_MAX_STRAY_FRACTION = 0.25
"""A pattern with at most this many files for each file of the commonest pattern is ignored."""
_MAX_MISSING_FRACTION = 0.2
"""A numbering that skips more than this many numbers for each file is irregular by design."""


def read_slices(
    paths: Sequence[Path],
    read_slice: Callable[..., ImageFile],
    series: SeriesKey,
    lazy: bool | None,
) -> ImageFile:
    """Stack the files of one series among `paths`, which are in one directory.

    `read_slice` has the signature of `read_image`.
    """
    groups = _group_by_pattern(sorted(paths, key=get_sort_key))
    infos = [SeriesInfo(pattern, f"{len(group)} files") for pattern, group in groups.items()]
    paths = groups[infos[select_series(infos, series)].name]
    first = read_slice(paths[0])
    if set(paths) <= set(first.files):  # Each file of a multi-file OME-TIFF opens all of them.
        return read_slice(paths[0], lazy=lazy)
    numbers = _find_varying_numbers(paths)
    stack_axes, stack_shape = _get_stack_axes(numbers, len(paths), first.axes)
    statuses = [path.stat() for path in paths]
    reader = _SliceReader(
        paths=np.array(paths).reshape(stack_shape),
        read_slice=read_slice,
        description=_describe_slice(first),
        palette=first.palette,
        last_change=max(status.st_mtime_ns for status in statuses),
    )
    array = open_plane_stack(
        paths[0].parent, stack_shape, first.data.shape, first.data.dtype, reader
    )
    data = array.to_array(lazy, stack_axes)
    if not isinstance(data, np.ndarray):
        # A truncated or foreign file is most likely the smallest or the largest.
        sizes = np.array([status.st_size for status in statuses])
        for index in {sizes.argmin(), sizes.argmax()}:
            reader.read_matching_slice(paths[index])
    return replace(
        first,
        data=data,
        axes=stack_axes + first.axes,
        affine=first.affine if "Z" in first.axes else None,
        alternate_affine=None,
        header=None,
        coarser_levels=(),
        files=(),
        axes_ambiguity=_describe_missing_number(numbers),
    )


@dataclass(frozen=True, kw_only=True)
class _SliceReader:
    """Reads `paths`, an array of the stack's shape. `last_change` invalidates Dask's caches."""

    paths: np.ndarray
    read_slice: Callable[..., ImageFile]
    description: str
    palette: np.ndarray | None
    last_change: int

    def read_matching_slice(self, path: Path) -> ImageFile:
        """Read `path`, and validate that it can be stacked with the first file."""
        image = self.read_slice(path)
        first_name = self.paths.flat[0].name
        if _describe_slice(image) != self.description:
            cause = f"is {_describe_slice(image)}, and {first_name} is {self.description}"
        elif not _have_same_colors(image.palette, self.palette):
            cause = f"has another palette than {first_name}"
        else:
            return image
        raise FileFormatError(
            f"Cannot read {path.parent}: {path.name} {cause}. Move the file that is not a slice."
        )

    def __call__(self, indices: PlaneIndices, region: Slices) -> Iterator[np.ndarray]:
        for index in indices:
            yield np.asarray(self.read_matching_slice(self.paths[index]).data[region])


def _describe_slice(image: ImageFile) -> str:
    return f"{describe_shape(image.sizes)} {image.data.dtype}"


def _have_same_colors(first: np.ndarray | None, second: np.ndarray | None) -> bool:
    if first is None or second is None:
        return first is second
    return np.array_equal(first[: len(second)], second[: len(first)])


def _group_by_pattern(paths: Sequence[Path]) -> dict[str, list[Path]]:
    """Group files whose names differ only in numbers, or by suffix if most are not numbered."""
    groups = _group_paths(paths, lambda path: _NUMBER.sub("#", path.name.casefold()))
    by_suffix = _group_paths(paths, lambda path: f"*{path.suffix.casefold()}")
    commonest = max(by_suffix.values(), key=len)
    numbered = {path for group in groups.values() if len(group) > 1 for path in group}
    if 2 * len(numbered.intersection(commonest)) < len(commonest):
        groups = by_suffix
    largest_count = max(map(len, groups.values()))
    min_count = min(max(2, int(_MAX_STRAY_FRACTION * largest_count) + 1), largest_count)
    return {pattern: group for pattern, group in groups.items() if len(group) >= min_count}


def _group_paths(paths: Sequence[Path], get_key: Callable[[Path], str]) -> dict[str, list[Path]]:
    groups = defaultdict(list)
    for path in paths:
        groups[get_key(path)].append(path)
    return groups


def _find_varying_numbers(paths: Sequence[Path]) -> list[tuple[str, list[int]]]:
    """Return the axis letter and the sorted values of each number that varies among the names."""
    matches = [_WORD_AND_NUMBER.findall(path.name.casefold()) for path in paths]
    if len({tuple(word for word, _ in match) for match in matches}) > 1:
        return []
    fields = [
        (_AXES_BY_WORD.get(field[0][0], UNNAMED), sorted({int(number) for _, number in field}))
        for field in zip(*matches, strict=True)
    ]
    return [(axis, values) for axis, values in fields if len(values) > 1]


def _get_stack_axes(
    numbers: list[tuple[str, list[int]]], file_count: int, slice_axes: str
) -> tuple[str, tuple[int, ...]]:
    """Return the axes and the shape that the files form, such as TZ for ``t1_z2.tif``."""
    axes = "".join(UNNAMED if axis in slice_axes else axis for axis, _ in numbers)
    shape = tuple(len(values) for _, values in numbers)
    if not numbers or prod(shape) != file_count:
        if len(numbers) > 1 and UNNAMED not in axes:
            raise InvalidInputError(
                f"its file names number {describe_shape(dict(zip(axes, shape, strict=True)))} "
                f"planes, and it has {file_count} files. Restore the missing ones."
            )
        axes = UNNAMED  # The numbers are a date or a time, for example.
        shape = (file_count,)
    if axes == UNNAMED and "Z" in slice_axes:
        axes = "T"
    return axes, shape


def _describe_missing_number(numbers: list[tuple[str, list[int]]]) -> str:
    """Describe a gap in an otherwise regular numbering, or return an empty string."""
    if len(numbers) != 1:
        return ""
    values = numbers[0][1]
    steps = [second - first for first, second in pairwise(values)]
    step = min(steps)
    missing_count = (values[-1] - values[0]) / step + 1 - len(values)
    if not 1 <= missing_count <= _MAX_MISSING_FRACTION * len(values):
        return ""
    missing = values[steps.index(max(steps))] + step
    return f"the file numbered {missing} is missing, so the planes may be unevenly spaced"
