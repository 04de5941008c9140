"""Leica LIF, through liffile. Each image, and each tile of a tile scan, is a series."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import liffile
import numpy as np

from napari_graphseg.io.image_file import ImageFile
from napari_graphseg.io.lazy_arrays import Slices
from napari_graphseg.io.plane_stacks import PlaneIndices, open_plane_stack
from napari_graphseg.io.selection import (
    SeriesInfo,
    SeriesKey,
    describe_shape,
    select_series,
    validate_level,
)
from napari_graphseg.io.validation import (
    create_corruption_error,
    translate_decoder_errors,
    validate_file_size,
)

_TILE_DIMENSION = "M"
_WAVELENGTH_DIMENSIONS = ("λ", "Λ")
_MICROMETERS_PER_METER = 1e6
_DESCRIPTION_PATH = "./Data/Image/ImageDescription"


def read_file(path: Path, series: SeriesKey, lazy: bool | None, level: int) -> ImageFile:
    """Read one image or tile."""
    validate_level(1, level)
    with translate_decoder_errors(), liffile.LifFile(path) as file:
        choices = list(_iter_series(path, file))
        index = select_series([info for info, _ in choices], series)
        reader = choices[index][1]
        lif_image = file.images[reader.image_index]
        letters = _assign_axis_letters(lif_image.sizes)
        frame_sizes = lif_image.frames.frame_sizes
        stack_sizes = {name: lif_image.sizes[name] for name in letters if name not in frame_sizes}
        array = open_plane_stack(
            path,
            tuple(stack_sizes.values()),
            tuple(frame_sizes.values()),
            lif_image.dtype,
            replace(reader, stack_dimensions=tuple(stack_sizes)),
        )
        axes = "".join(letters[name] for name in (*stack_sizes, *frame_sizes))
        image = ImageFile(None, axes, channel_names=_read_channel_names(lif_image))
        image = _apply_geometry(image, lif_image, letters, reader.fixed_indices)
    return replace(image, data=array.to_array(lazy, image.axes))


@dataclass(frozen=True)
class _LifFrameReader:
    path: Path
    image_index: int
    fixed_indices: dict[str, int]
    stack_dimensions: tuple[str, ...] = ()

    def __call__(self, indices: PlaneIndices, region: Slices) -> Iterator[np.ndarray]:
        with liffile.LifFile(self.path) as file:
            image: Any = file.images[self.image_index]
            for index in indices:
                coordinates = dict(zip(self.stack_dimensions, index, strict=True))
                yield image.frame(**self.fixed_indices, **coordinates)[region]


def _iter_series(path: Path, file: Any) -> Iterator[tuple[SeriesInfo, _LifFrameReader]]:
    """Yield each index of the dimensions that have no axis letter, for each image."""
    for image_index, image in enumerate(file.images):
        if image.is_flim:  # liffile does not decode raw photon counts.
            continue
        _validate_complete(path, image)
        letters = _assign_axis_letters(image.sizes)
        shape = describe_shape({letter: image.sizes[name] for name, letter in letters.items()})
        other_sizes = {name: size for name, size in image.sizes.items() if name not in letters}
        for index in product(*map(range, other_sizes.values())):
            fixed_indices = dict(zip(other_sizes, index, strict=True))
            name = " ".join([image.path, *(f"{key}{at}" for key, at in fixed_indices.items())])
            yield SeriesInfo(name, shape), _LifFrameReader(path, image_index, fixed_indices)


def _validate_complete(path: Path, image: Any) -> None:
    try:
        block = image.memory_block
    except KeyError:
        raise create_corruption_error(f"the pixels of {image.path!r} are missing") from None
    validate_file_size(path, block.offset + max(block.size, image.nbytes))


def _assign_axis_letters(sizes: dict[str, int]) -> dict[str, str]:
    """Return the axis letter of each dimension that has one, in stored order."""
    letters = {name: name for name in "TCZYXS"}
    if "C" not in sizes:
        wavelengths = [name for name in _WAVELENGTH_DIMENSIONS if name in sizes]
        letters |= dict.fromkeys(wavelengths[:1], "C")
    if "Y" not in sizes:  # an XZ section, or a line scan through time
        letters["Z" if "Z" in sizes else "T"] = "Y"
    return {name: letters[name] for name in sizes if name in letters}


def _apply_geometry(
    image: ImageFile, lif_image: Any, letters: dict[str, str], fixed_indices: dict[str, int]
) -> ImageFile:
    spacing = {}
    origin = {}
    units: dict[str, str | None] = {}
    for name in set(letters) & set("TZYX") & set(lif_image.coords):
        axis = letters[name]
        if name == "T" and axis != "T":
            continue
        factor = 1 if name == "T" else _MICROMETERS_PER_METER
        first, second = (lif_image.coords[name][:2] * factor).tolist()
        spacing[axis] = abs(second - first)
        origin[axis] = first
        units[axis] = "second" if name == "T" else "micrometer"
    if _TILE_DIMENSION in fixed_indices and lif_image.tilescan is not None:
        tile = lif_image.tilescan.tiles[fixed_indices[_TILE_DIMENSION]]
        origin["Y"] = float(tile["pos_y"]) * _MICROMETERS_PER_METER
        origin["X"] = float(tile["pos_x"]) * _MICROMETERS_PER_METER
    return replace(image, spacing=spacing, units=units, origin=origin)


def _read_channel_names(lif_image: Any) -> tuple[str, ...]:
    """Return each channel's dye, or else its display color. Return () if one has neither."""
    channels = lif_image.xml_element.findall(f"{_DESCRIPTION_PATH}/Channels/ChannelDescription")
    names = tuple(
        channel.findtext("ChannelProperty[Key='DyeName']/Value", "").removeprefix("Leica/")
        or channel.get("LUTName", "")
        for channel in sorted(channels, key=lambda channel: int(channel.get("BytesInc")))
    )
    return names if all(names) else ()
