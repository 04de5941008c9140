"""Zeiss CZI, through pylibCZIrw. Each scene is a series, with its tiles composed."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil, log2, prod
from pathlib import Path
from typing import Any, Self
from xml.etree import ElementTree

import numpy as np
from pylibCZIrw import czi

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io.image_file import ImageFile
from napari_graphseg.io.lazy_arrays import Slices
from napari_graphseg.io.plane_stacks import PlaneIndices, open_plane_stack
from napari_graphseg.io.selection import SeriesInfo, SeriesKey, select_coarser_level, select_series
from napari_graphseg.io.validation import (
    create_corruption_error,
    translate_decoder_errors,
    validate_file_size,
)

_STACK_AXES = "TCZ"
_SCENE_DIMENSION = "S"
_TILE_SIDE = 2048
_MAX_AREA_PER_TILE_AREA = 10**5  # Two fields at opposite corners of a slide are within this.
_MAX_SINGLE_LEVEL_SIDE = 8192  # A larger scene has coarser levels, down to one tile.
_MICROMETERS_PER_METER = 1e6
_DIMENSIONS_PATH = "Metadata/Information/Image/Dimensions"
_DTYPE_AND_SAMPLE_COUNT: dict[str, tuple[np.dtype, int]] = {
    "Gray8": (np.dtype("u1"), 1),
    "Gray16": (np.dtype("u2"), 1),
    "Gray32Float": (np.dtype("f4"), 1),
    "Bgr24": (np.dtype("u1"), 3),
    "Bgr48": (np.dtype("u2"), 3),
    "Bgr96Float": (np.dtype("f4"), 3),
}


@dataclass(frozen=True)
class _Tile:
    """A subblock at full resolution. `bounds` is (top, left, bottom, right), in pixels."""

    coordinates: dict[str, int]
    bounds: tuple[int, int, int, int]
    pixel_type: str
    min_stored_bytes: int

    @classmethod
    def from_subblock(cls, info: Any) -> Self:
        if info.pixelType.name not in _DTYPE_AND_SAMPLE_COUNT:
            raise InvalidInputError(f"its pixel type, {info.pixelType.name}, is not supported.")
        box = info.logicalRect
        dtype, sample_count = _DTYPE_AND_SAMPLE_COUNT[info.pixelType.name]
        raw_bytes = prod((box.h, box.w, sample_count, dtype.itemsize))
        return cls(
            info.coordinate.to_dict(),
            (box.y, box.x, box.y + box.h, box.x + box.w),
            info.pixelType.name,
            0 if info.compressionModeRaw else raw_bytes,
        )


@dataclass(frozen=True)
class _Scene:
    """The planes that share `fixed_coordinates`, such as the scene and the view.

    They are read with one pixel for each `downsampling` stored pixels along Y and X.
    """

    path: Path
    fixed_coordinates: dict[str, int]
    stack_coordinates: dict[str, list[int]]
    corner: tuple[int, int]
    plane_shape: tuple[int, ...]
    dtype: np.dtype
    downsampling: int = 1

    @classmethod
    def from_tiles(cls, path: Path, fixed_coordinates: dict[str, int], tiles: list[_Tile]) -> Self:
        pixel_types = {_DTYPE_AND_SAMPLE_COUNT[tile.pixel_type] for tile in tiles}
        dtypes, sample_counts = zip(*pixel_types, strict=True)
        bounds = np.array([tile.bounds for tile in tiles])
        top, left = bounds[:, :2].min(axis=0).tolist()
        bottom, right = bounds[:, 2:].max(axis=0).tolist()
        tile_area = (bounds[:, 2:] - bounds[:, :2]).prod(axis=1, dtype=float).sum()
        if (bottom - top) * (right - left) > _MAX_AREA_PER_TILE_AREA * tile_area:
            raise create_corruption_error(
                f"its tiles are scattered over {bottom - top:,} x {right - left:,} pixels"
            )
        stack_coordinates = {
            axis: sorted({tile.coordinates.get(axis, 0) for tile in tiles}) for axis in _STACK_AXES
        }
        plane_shape = (bottom - top, right - left, max(sample_counts))
        dtype = np.result_type(*dtypes)
        return cls(path, fixed_coordinates, stack_coordinates, (top, left), plane_shape, dtype)

    def __call__(self, indices: PlaneIndices, region: Slices) -> Iterator[np.ndarray]:
        rows, columns, samples = region
        top, left = self.corner
        factor = self.downsampling
        roi = (
            left + factor * columns.start,
            top + factor * rows.start,
            factor * (columns.stop - columns.start),
            factor * (rows.stop - rows.start),
        )
        scene = self.fixed_coordinates.get(_SCENE_DIMENSION)
        with czi.open_czi(str(self.path)) as file:
            for index in indices:
                plane = self.fixed_coordinates | {
                    axis: self.stack_coordinates[axis][position]
                    for axis, position in zip(_STACK_AXES, index, strict=True)
                }
                pixels = file.read(roi, plane, scene, 1 / factor)[..., ::-1]  # Color is BGR.
                yield pixels if pixels.shape[-1] == 1 else pixels[..., samples]


def read_file(path: Path, series: SeriesKey, lazy: bool | None, level: int) -> ImageFile:
    """Read one scene. The library reads coarser levels from the file's pyramid, if it has one."""
    if level:
        return select_coarser_level(read_file(path, series, lazy=True, level=0), level, lazy)
    with translate_decoder_errors(), czi.open_czi(str(path)) as file:
        metadata = ElementTree.fromstring(file.raw_metadata)
        scenes = _list_scenes(path, _list_tiles(path, file))
        infos = [SeriesInfo(_get_scene_name(scene, scenes, metadata)) for scene in scenes]
        scene = scenes[select_series(infos, series)]
        image = _apply_metadata(ImageFile(None, f"{_STACK_AXES}YXS"), scene, metadata)
    data = _open_level(scene, 1, lazy)
    side = max(scene.plane_shape)
    level_count = ceil(log2(side / _TILE_SIDE)) if side > _MAX_SINGLE_LEVEL_SIDE else 0
    factors = [2**index for index in range(1, level_count + 1)]
    levels = tuple(
        _open_level(scene, factor, lazy=True)
        for factor in factors
        if factor <= min(scene.plane_shape[:2])
    )
    return replace(image, data=data, axes=image.axes[: data.ndim], coarser_levels=levels)


def _open_level(scene: _Scene, downsampling: int, lazy: bool | None) -> Any:
    """Return the array (T, C, Z, Y, X[, S])."""
    height, width, sample_count = scene.plane_shape
    array = open_plane_stack(
        scene.path,
        [len(values) for values in scene.stack_coordinates.values()],
        (height // downsampling, width // downsampling, sample_count),
        scene.dtype,
        replace(scene, downsampling=downsampling),
        (_TILE_SIDE, _TILE_SIDE, sample_count),
    )
    data = array.to_array(lazy, _STACK_AXES)
    return data[..., 0] if sample_count == 1 else data


def _list_tiles(path: Path, file: Any) -> list[_Tile]:
    """List the tiles, and validate that the file is long enough to hold them."""
    tiles = []

    def append_tile(_index: int, info: Any) -> bool:
        tiles.append(_Tile.from_subblock(info))
        return True

    file.enumerate_subblocks_subset(append_tile, only_layer0=True)
    _validate_planes_have_tiles(file, tiles)
    validate_file_size(path, sum(tile.min_stored_bytes for tile in tiles))
    for tile in tiles[-1:]:  # Decoding the last tile detects truncation before a lazy read.
        top, left = tile.bounds[:2]
        file.read((left, top, 1, 1), tile.coordinates, tile.coordinates.get(_SCENE_DIMENSION))
    return tiles


def _validate_planes_have_tiles(file: Any, tiles: list[_Tile]) -> None:
    """The library takes a tile with a corrupt size for part of the pyramid, and omits it."""
    dimensions = _SCENE_DIMENSION + _STACK_AXES
    planes = set()

    def add_plane(_index: int, info: Any) -> bool:
        planes.add(tuple(map(info.coordinate.to_dict().get, dimensions)))
        return True

    file.enumerate_subblocks(add_plane)
    complete_planes = {tuple(map(tile.coordinates.get, dimensions)) for tile in tiles}
    complete_planes |= {(None, *plane[1:]) for plane in complete_planes}  # for a shared pyramid
    if planes - complete_planes:
        raise create_corruption_error("a plane has no tile at full resolution")


def _list_scenes(path: Path, tiles: list[_Tile]) -> list[_Scene]:
    groups = defaultdict(list)
    for tile in tiles:
        key = sorted(item for item in tile.coordinates.items() if item[0] not in _STACK_AXES)
        groups[tuple(key)].append(tile)
    return [_Scene.from_tiles(path, dict(key), groups[key]) for key in sorted(groups)]


def _find_scene_element(scene: _Scene, metadata: ElementTree.Element) -> ElementTree.Element:
    index = scene.fixed_coordinates.get(_SCENE_DIMENSION, 0)
    element = metadata.find(f"{_DIMENSIONS_PATH}/S/Scenes/Scene[@Index='{index}']")
    return ElementTree.Element("Scene") if element is None else element


def _get_scene_name(scene: _Scene, scenes: list[_Scene], metadata: ElementTree.Element) -> str:
    """Name the scene, and its index along each other dimension that varies, such as V1."""
    index = scene.fixed_coordinates.get(_SCENE_DIMENSION, 0)
    parts = [_find_scene_element(scene, metadata).get("Name") or f"scene {index}"]
    for dimension, value in scene.fixed_coordinates.items():
        is_varying = any(other.fixed_coordinates.get(dimension) != value for other in scenes)
        if dimension != _SCENE_DIMENSION and is_varying:
            parts.append(f"{dimension}{value}")
    return " ".join(parts)


def _apply_metadata(image: ImageFile, scene: _Scene, metadata: ElementTree.Element) -> ImageFile:
    spacing = {
        axis: float(metadata.findtext(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value") or 0)
        * _MICROMETERS_PER_METER
        for axis in "ZYX"
    }
    units: dict[str, str | None] = dict.fromkeys(spacing, "micrometer")
    spacing["T"] = float(
        metadata.findtext(f"{_DIMENSIONS_PATH}/T/Positions/Interval/Increment") or 0
    )
    units["T"] = "second"
    channels = metadata.findall(f"{_DIMENSIONS_PATH}/Channels/Channel")
    all_names = {index: channel.get("Name") for index, channel in enumerate(channels)}
    names = tuple(all_names.get(index) or "" for index in scene.stack_coordinates["C"])
    return replace(
        image,
        spacing=spacing,
        units=units,
        origin=_get_origin(scene, _find_scene_element(scene, metadata), spacing),
        channel_names=names if all(names) else (),
    )


def _get_origin(
    scene: _Scene, element: ElementTree.Element, spacing: dict[str, float]
) -> dict[str, float]:
    """Return the scene's stage position, or else its offset among the file's pixels."""
    if center := element.findtext("CenterPosition"):
        x, y = map(float, center.split(","))
        height, width = scene.plane_shape[:2]
        return {"Y": y - spacing["Y"] * (height - 1) / 2, "X": x - spacing["X"] * (width - 1) / 2}
    position = element.find("Positions/Position")
    if position is not None:
        return {axis: float(position.get(axis, 0)) for axis in "ZYX"}
    return {axis: start * spacing[axis] for axis, start in zip("YX", scene.corner, strict=True)}
