"""OME-Zarr images, their `labels` groups, and plain Zarr arrays, through zarr."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.sparse_array import find_sparse_array
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io.array_layout import TILE_SIDE, reorder_axes
from napari_graphseg.io.atomic import write_atomically
from napari_graphseg.io.axes import rename_samples_to_channels
from napari_graphseg.io.formats.ngff import (
    Pyramid,
    PyramidLevel,
    build_attributes,
    get_axis_letter,
    get_channel_names,
    get_ome_attributes,
    parse_pyramid,
)
from napari_graphseg.io.formats.private_metadata import (
    apply_private_metadata,
    encode_private_metadata,
)
from napari_graphseg.io.image_file import SPATIAL_AXES, UNNAMED, ImageFile
from napari_graphseg.io.lazy_arrays import FileBackedArray, Slices
from napari_graphseg.io.paths import ZARR_METADATA_NAMES, is_zarr
from napari_graphseg.io.pyramid_levels import compute_level_factors
from napari_graphseg.io.selection import SeriesKey, select_series_index, validate_level
from napari_graphseg.io.validation import (
    create_corruption_error,
    translate_decoder_errors,
    translate_read_errors,
    validate_declared_shape,
)

_MAX_DATASET_DEPTH = 3  # The number of parent directories that are searched for an image group.
_VOLUME_CHUNK_SIDES = {"Z": 64, "Y": 128, "X": 128}
_CHUNKS_PER_WRITE = {"Z": 2, "Y": 4, "X": 4}
_CHUNK_KEY = re.compile(r"(c[./])?\d+([./]\d+)*")
_FILE_MANAGER_NAMES = (".DS_Store", "Thumbs.db")


def read_file(path: Path, series: SeriesKey, lazy: bool | None, level: int) -> ImageFile:
    """Read an image from pyramid `level` down. `path` may also be one level's array."""
    if not is_zarr(path):
        raise InvalidInputError("it is not a complete Zarr store: it has no zarr.json or .zgroup.")
    node = _open_node(path)
    if isinstance(node, zarr.Array):
        select_series_index(1, series)
        if (parent := _find_parent_pyramid(path)) is not None:
            group_path, array_level = parent
            return _read_pyramid(group_path, array_level + level, lazy)
        validate_level(1, level)
        names: Any = getattr(node.metadata, "dimension_names", None)
        names = names or node.attrs.get("_ARRAY_DIMENSIONS") or [UNNAMED] * node.ndim
        return ImageFile(_read_array(path, lazy), "".join(map(get_axis_letter, names)))
    ome = get_ome_attributes(node.attrs)
    if "multiscales" in ome:
        select_series_index(1, series)
        return _read_pyramid(path, level, lazy)
    members = sorted(
        (member for member in path.iterdir() if is_zarr(member) and member.name != "OME"),
        key=lambda member: (len(member.name), member.name),
    )
    if not members or "plate" in ome:
        raise InvalidInputError("it is not a single image. Give the path of an image inside it.")
    return read_file(members[select_series_index(len(members), series)], None, lazy, level)


def _open_node(path: Path) -> Any:
    with translate_decoder_errors():
        return zarr.open(path, mode="r")


def _find_parent_pyramid(array_path: Path) -> tuple[Path, int] | None:
    """Return the image group that lists an array as a pyramid level, and the level's index."""
    for parent in array_path.parents[:_MAX_DATASET_DEPTH]:
        attributes = _open_node(parent).attrs if is_zarr(parent) else {}
        if "multiscales" in get_ome_attributes(attributes):
            paths = [parent / level.path for level in parse_pyramid(attributes).levels]
            return (parent, paths.index(array_path)) if array_path in paths else None
    return None


def _read_pyramid(path: Path, level: int, lazy: bool | None) -> ImageFile:
    attributes = _open_node(path).attrs
    pyramid = parse_pyramid(attributes)
    validate_level(len(pyramid.levels), level)
    finest, *coarser = pyramid.levels[level:]
    data = _read_array(path / finest.path, lazy, pyramid.axes)
    if data.ndim != len(pyramid.axes):
        raise create_corruption_error(
            f"it lists {len(pyramid.axes)} axes for an array of shape {data.shape}"
        )
    units = dict(zip(pyramid.axes, pyramid.units, strict=True))
    scale = dict(zip(pyramid.axes, finest.scale, strict=True))
    origin = dict(zip(pyramid.axes, finest.translation, strict=True))
    # The format requires a scale, so writers that know none give 1 and no unit.
    stated_axes = {axis for axis in scale if units[axis] or scale[axis] != 1 or origin[axis]}
    if stated_axes & set(SPATIAL_AXES) and not any(units.get(axis) for axis in SPATIAL_AXES):
        stated_axes |= set(SPATIAL_AXES)
    image = ImageFile(
        data,
        pyramid.axes,
        spacing={axis: scale[axis] for axis in scale if axis in stated_axes and axis in "TZYX"},
        units=units,
        origin=origin if finest.translation.any() else {},
        is_labels="image-label" in get_ome_attributes(attributes),
        channel_names=get_channel_names(attributes),
        coarser_levels=tuple(
            _read_array(path / entry.path, True, pyramid.axes)
            for entry in coarser
            if is_zarr(path / entry.path)
        ),
        files=(path,),
    )
    return apply_private_metadata(image, attributes) if level == 0 else image


def _read_array(path: Path, lazy: bool | None, axes: str = "") -> Any:
    with translate_decoder_errors():
        array = zarr.open_array(path, mode="r")
    validate_declared_shape(array.shape)
    stored = FileBackedArray(path, array.shape, array.dtype, _ZarrReader(path), array.chunks)
    return stored.to_array(lazy is not False, axes)


@dataclass(frozen=True)
class _ZarrReader:
    path: Path

    def __call__(self, slices: Slices) -> np.ndarray:
        return np.asarray(zarr.open_array(self.path, mode="r")[slices])


def holds_only_labels(path: Path) -> bool:
    """Return whether the Zarr directory `path` is a label image with no other file in it."""
    try:
        attributes = _open_node(path).attrs
        if "image-label" not in get_ome_attributes(attributes):
            return False
        level_paths = [path / level.path for level in parse_pyramid(attributes).levels]
    except InvalidInputError:
        return False
    metadata_directories = {
        *level_paths,
        *(parent for level in level_paths for parent in level.parents),
    }
    for directory, _, names in os.walk(path):
        for file in (Path(directory, name) for name in names if name not in _FILE_MANAGER_NAMES):
            is_metadata = file.name in ZARR_METADATA_NAMES and file.parent in metadata_directories
            is_chunk = any(
                file.is_relative_to(level)
                and _CHUNK_KEY.fullmatch(file.relative_to(level).as_posix())
                for level in level_paths
            )
            if not (is_metadata or is_chunk):
                return False
    return True


def write_file(path: Path, image: ImageFile) -> None:
    """Write OME-Zarr 0.4, which most programs read, with a pyramid."""
    image = image.in_one_unit()
    image_axes = rename_samples_to_channels(image.axes)
    axes = "".join(axis for axis in "TCZYX" if axis in image_axes)
    data = reorder_axes(image.data, image_axes, axes)
    origin = image.origin | dict(zip(image.spatial_axes, image.geometry.origin, strict=True))
    translation = np.array([origin.get(axis, 0.0) for axis in axes])
    scale = np.array([image.spacing.get(axis, 1.0) for axis in axes])
    is_spatial = [axis in SPATIAL_AXES for axis in axes]
    level_factors = compute_level_factors(data.shape, scale.tolist(), is_spatial)
    shapes = [np.ceil(data.shape / factors) for factors in level_factors]
    levels = [
        PyramidLevel(str(index), scale * factors, translation)
        for index, factors in enumerate(level_factors)
    ]
    pyramid = Pyramid(axes, [image.units.get(axis) for axis in axes], levels)
    group = _write_pyramid(path, data, pyramid, shapes, is_labels=image.is_labels)
    group.attrs.update(encode_private_metadata(replace(image, is_labels=False)))
    if image.remark:
        group.attrs["description"] = image.remark


def write_to_label_group(path: Path, labels: ImageFile) -> None:
    """Write ``IMAGE/labels/NAME`` with the version, axes and pyramid levels of IMAGE."""
    image_path = path.parents[1]
    with translate_read_errors(image_path):
        attributes = _open_node(image_path).attrs
        if not labels.is_labels or "multiscales" not in get_ome_attributes(attributes):
            raise InvalidInputError(f"{path} can hold only the labels of an OME-Zarr image.")
        pyramid = parse_pyramid(attributes)
        levels = [level for level in pyramid.levels if is_zarr(image_path / level.path)]
        image_shapes = [_open_node(image_path / level.path).shape for level in levels]
    shapes = [
        tuple(
            1 if axis == "C" else length for axis, length in zip(pyramid.axes, shape, strict=True)
        )
        for shape in image_shapes
    ]
    label_shape = tuple(labels.sizes.get(axis, 1) for axis in pyramid.axes)
    if UNNAMED in pyramid.axes or set(labels.axes) - set(pyramid.axes) or label_shape not in shapes:
        raise InvalidInputError(
            f"Cannot write {path}: the labels have the axes {labels.axes} and the shape "
            f"{labels.data.shape}, which match no level of {image_path} ({pyramid.axes})."
        )
    first_level = shapes.index(label_shape)
    levels = [replace(level, path=str(index)) for index, level in enumerate(levels[first_level:])]
    data = reorder_axes(labels.data, labels.axes, pyramid.axes)
    with write_atomically(path) as temporary_path:
        label_pyramid = replace(pyramid, levels=levels)
        _write_pyramid(temporary_path, data, label_pyramid, shapes[first_level:], is_labels=True)
    _register_label_name(path, pyramid.version)


def _register_label_name(path: Path, version: str) -> None:
    group = zarr.open_group(path.parent, mode="a", zarr_format=2 if version == "0.4" else 3)
    ome = dict(get_ome_attributes(group.attrs))
    names = list(dict.fromkeys([*ome.get("labels", ()), path.name]))
    if version == "0.4":
        group.attrs["labels"] = names
    else:
        group.attrs["ome"] = ome | {"version": version, "labels": names}


def _write_pyramid(
    path: Path, data: Any, pyramid: Pyramid, shapes: list[Any], *, is_labels: bool
) -> Any:
    """Write each level as a nearest-neighbor subsample of the previous one."""
    is_zarr_2 = pyramid.version == "0.4"
    group = zarr.open_group(path, mode="w-", zarr_format=2 if is_zarr_2 else 3)
    is_volume = "Z" in pyramid.axes and data.shape[pyramid.axes.index("Z")] > 1
    sides = _VOLUME_CHUNK_SIDES if is_volume else {"Y": TILE_SIDE, "X": TILE_SIDE}
    chunk_shape = [sides.get(axis, 1) for axis in pyramid.axes]
    box_shape = [sides.get(axis, 1) * _CHUNKS_PER_WRITE.get(axis, 1) for axis in pyramid.axes]
    sparse = find_sparse_array(data)
    data = sparse or data
    stored_boxes = None if sparse is None else sparse.list_stored_boxes()
    for level, level_shape in zip(pyramid.levels, shapes, strict=True):
        shape = tuple(map(int, level_shape))
        array = group.create_array(
            level.path,
            shape=shape,
            dtype=data.dtype.newbyteorder("<"),
            chunks=tuple(map(min, chunk_shape, shape)),
            chunk_key_encoding={"name": "v2" if is_zarr_2 else "default", "separator": "/"},
            dimension_names=None if is_zarr_2 else list(pyramid.axes.lower()),
            fill_value=0 if sparse is None else sparse.fill_value,
        )
        boxes = BoundingBox.from_shape(shape).iter_tiles(box_shape)
        if stored_boxes is not None:
            stored_boxes = _list_covering_chunks(stored_boxes, data.shape, shape, chunk_shape)
        for box in boxes if stored_boxes is None else stored_boxes:
            array[box.slices] = _subsample_box(data, shape, box)
        data = array
    group.attrs.update(build_attributes(pyramid, path.name, is_labels=is_labels))
    return group


def _list_covering_chunks(
    boxes: list[BoundingBox],
    source_shape: tuple[int, ...],
    shape: tuple[int, ...],
    chunk_shape: list[int],
) -> list[BoundingBox]:
    """Return the chunks of a level of `shape` that sample `boxes` of one of `source_shape`."""
    bounds = BoundingBox.from_shape(shape)
    factors = np.divide(source_shape, shape)
    margins = factors != 1  # `_subsample_box` may round a factor
    chunks: set[BoundingBox] = set()
    for box in boxes:
        start = (box.start / factors - margins).astype(int) // chunk_shape * chunk_shape
        stop = np.ceil((box.stop / factors + margins) / chunk_shape).astype(int) * chunk_shape
        covering_box = bounds & BoundingBox(tuple(start.tolist()), tuple(stop.tolist()))
        chunks.update(covering_box.iter_tiles(chunk_shape))
    return list(chunks)


def _subsample_box(data: Any, shape: tuple[int, ...], box: BoundingBox) -> np.ndarray:
    """Return `box` of `data` resized to `shape`, by an integer stride where one gives `shape`."""
    if data.shape == shape:
        return np.asarray(data[box.slices])
    slices = []
    offsets = []
    for source_length, length, interval in zip(data.shape, shape, box.slices, strict=True):
        factor = source_length / length
        stride = 1
        if abs(source_length - round(factor) * length) < round(factor):
            factor = stride = round(factor)
        indices = (np.arange(interval.start, interval.stop) * factor).astype(int)
        slices.append(slice(indices[0], indices[-1] + 1, stride))
        offsets.append((indices - indices[0]) // stride)
    return np.asarray(data[tuple(slices)])[np.ix_(*offsets)]
