"""Select one series and one pyramid level among those that a file holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io.image_file import ImageFile

SeriesKey: TypeAlias = int | str | None
"""The index or the name of an image in a file. None selects the only one."""
_MAX_LISTED_SERIES_COUNT = 30


@dataclass(frozen=True)
class SeriesInfo:
    """The `name` that selects an image of a file, and a `description` that helps to choose it."""

    name: str
    description: str = ""

    def __str__(self) -> str:
        return f"{self.name} ({self.description})" if self.description else self.name


class SeriesSelectionError(InvalidInputError):
    """The `series` argument does not identify one of `choices`."""

    def __init__(self, message: str = "", choices: Sequence[SeriesInfo] = ()) -> None:
        super().__init__(message, parameter="series")
        self.choices = list(choices)


def select_series(choices: Sequence[SeriesInfo], series: SeriesKey) -> int:
    """Return the index that `series` selects. The error for any other value lists `choices`."""
    if not choices:
        raise InvalidInputError("it holds no image.")
    matches = [
        index
        for index, choice in enumerate(choices)
        if series is None or series in (index, choice.name)
    ]
    if len(matches) == 1:
        return matches[0]
    noun = "image" if len(choices) == 1 else "images"
    message = f"it holds {len(choices)} {noun}. Choose one with series=0 to {len(choices) - 1}"
    if any(choice != _create_unnamed_series(index) for index, choice in enumerate(choices)):
        lines = [f"{index}: {choice}" for index, choice in enumerate(choices)]
        if len(lines) > _MAX_LISTED_SERIES_COUNT:
            lines[_MAX_LISTED_SERIES_COUNT - 1 : -1] = ["..."]
        message += f", or by its name. {'; '.join(lines)}"
    raise SeriesSelectionError(f"{message}.", choices)


def select_series_index(series_count: int, series: SeriesKey) -> int:
    """Return the index that `series` selects among images that have no names."""
    return select_series(list(map(_create_unnamed_series, range(series_count))), series)


def _create_unnamed_series(index: int) -> SeriesInfo:
    return SeriesInfo(f"series {index}")


def describe_shape(sizes: Mapping[str, int]) -> str:
    """Describe the lengths of named axes, such as ``"ZYX 5x48x64"``."""
    return f"{''.join(sizes)} {'x'.join(map(str, sizes.values()))}"


def validate_level(level_count: int, level: int) -> None:
    """Raise InvalidInputError unless `level` is the index of one of `level_count` levels."""
    if not 0 <= level < level_count:
        noun = "level" if level_count == 1 else "levels"
        raise InvalidInputError(
            f"it has {level_count} pyramid {noun}, so level={level} does not exist. "
            f"Choose from 0 to {level_count - 1}.",
            parameter="level",
        )


def validate_single_image(series: SeriesKey, level: int) -> None:
    """Validate `series` and `level` for a file that holds one image at one resolution."""
    select_series_index(1, series)
    validate_level(1, level)


def select_coarser_level(image: ImageFile, level: int, lazy: bool | None) -> ImageFile:
    """Return pyramid level `level` >= 1 of `image`, with a geometry that covers the same extent."""
    validate_level(1 + len(image.coarser_levels), level)
    data = image.coarser_levels[level - 1]
    spacing = dict(image.spacing)
    origin = dict(image.origin)
    for axis, factor in zip(image.axes, np.divide(image.data.shape, data.shape), strict=True):
        if axis in spacing and factor != 1:
            origin[axis] = origin.get(axis, 0.0) + spacing[axis] * (factor - 1) / 2
            spacing[axis] *= factor
    return replace(
        image,
        data=np.asarray(data) if lazy is False else data,
        coarser_levels=image.coarser_levels[level:],
        spacing=spacing,
        origin=origin,
    )
