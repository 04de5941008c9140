"""HDF5, through h5py. Each numeric dataset with at least two axes is a series."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io.image_file import UNNAMED, ImageFile
from napari_graphseg.io.lazy_arrays import Slices
from napari_graphseg.io.plane_stacks import PlaneIndices, open_plane_stack
from napari_graphseg.io.selection import SeriesInfo, SeriesKey, select_series, validate_level
from napari_graphseg.io.validation import translate_decoder_errors

_AXIS_LETTERS = frozenset("TCZYX")


def read_file(path: Path, series: SeriesKey, lazy: bool | None, level: int) -> ImageFile:
    """Read one dataset, with ilastik's axis tags or Fiji's voxel size."""
    validate_level(1, level)
    with translate_decoder_errors(), h5py.File(path, "r") as file:
        dataset = _select_dataset(file, series)
        _validate_filters(dataset)
        reader = _DatasetReader(path, dataset.name)
        row_shape = (1,) * (dataset.ndim - 1) + dataset.shape[-1:]
        tile_shape = dataset.chunks or row_shape
        array = open_plane_stack(path, (), dataset.shape, dataset.dtype, reader, tile_shape)
        image = _apply_element_size(_describe_axes(dataset), dataset)
    return replace(image, data=array.to_array(lazy, image.axes))


@dataclass(frozen=True)
class _DatasetReader:
    path: Path
    name: str

    def __call__(self, _indices: PlaneIndices, region: Slices) -> Iterator[np.ndarray]:
        with h5py.File(self.path, "r") as file:
            yield file[self.name][region]


def _select_dataset(file: Any, series: SeriesKey) -> Any:
    if isinstance(series, str):
        series = series.strip("/")
        if _is_image(file.get(series or "/")):  # This also finds a dataset behind a link.
            return file[series]
    infos = []

    def append_image(name: str, node: Any) -> None:
        if _is_image(node):
            infos.append(SeriesInfo(name, f"{node.shape} {node.dtype}"))

    file.visititems(append_image)
    return file[infos[select_series(infos, series)].name]


def _is_image(node: Any) -> bool:
    return isinstance(node, h5py.Dataset) and node.ndim >= 2 and node.dtype.kind in "biuf"


def _validate_filters(dataset: Any) -> None:
    properties = dataset.id.get_create_plist()
    for index in range(properties.get_nfilters()):
        filter_id = properties.get_filter(index)[0]
        if not h5py.h5z.filter_avail(filter_id):
            raise InvalidInputError(
                f"its compression filter, number {filter_id}, is not installed. Set "
                "HDF5_PLUGIN_PATH to the filter's directory, or save the file with gzip."
            )


def _describe_axes(dataset: Any) -> ImageFile:
    """Read the axes and steps from ilastik's `axistags`, or the axes from dimension labels."""
    if "axistags" in dataset.attrs:
        tags = json.loads(dataset.attrs["axistags"])["axes"]
    else:
        tags = [{"key": dimension.label} for dimension in dataset.dims]
    if len(tags) != dataset.ndim:  # A script copied the attribute to an array of another shape.
        return ImageFile(None, UNNAMED * dataset.ndim)
    keys = [tag["key"].upper() for tag in tags]
    axes = "".join(key if key in _AXIS_LETTERS else UNNAMED for key in keys)
    spacing = {
        axis: float(tag["resolution"])
        for axis, tag in zip(axes, tags, strict=True)
        if axis in "TZYX" and tag.get("resolution")
    }
    stated_units = json.loads(dataset.attrs.get("axis_units", "{}"))
    units = {axis: stated_units.get(axis.lower()) for axis in spacing}
    return ImageFile(None, axes, spacing, units)


def _apply_element_size(image: ImageFile, dataset: Any) -> ImageFile:
    """Apply `element_size_um`, the steps ([Z,] Y, X) that Fiji and PlantSeg write."""
    steps = np.ravel(dataset.attrs.get("element_size_um", ())).tolist()
    if len(steps) not in (2, 3):
        return image
    spacing = dict(zip("ZYX"[-len(steps) :], map(float, steps), strict=True))
    axes = image.axes
    if set(axes) == {UNNAMED}:
        spatial_axes = "".join(spacing)[-len(axes) :]
        axes = spatial_axes.rjust(len(axes), UNNAMED)
    units = image.units | dict.fromkeys(spacing, "micrometer")
    return replace(image, axes=axes, spacing=image.spacing | spacing, units=units)
