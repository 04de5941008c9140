"""Opens files in napari with their axes, units and world coordinates."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import napari
import numpy as np
from napari.layers import Image
from napari.utils.notifications import show_warning

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.geometry import Calibration, find_alignment
from napari_graphseg.io import ImageFile, list_series, read_image
from napari_graphseg.io.reading import read_as_stored
from napari_graphseg.io.registry import (
    PILLOW,
    find_format,
    get_stem,
    is_dicom_directory,
    list_slice_files,
)
from napari_graphseg.plugin.contributions.series_dialog import ask_series
from napari_graphseg.plugin.layers.file_metadata import get_file_metadata
from napari_graphseg.plugin.layers.layer_data import LayerData, create_layers
from napari_graphseg.plugin.layers.navigation import guard_slider_ranges
from napari_graphseg.plugin.layers.writer_priority import prioritize_labels_writer

_MAX_UNPROMPTED_SERIES_COUNT = 16
_NO_LAYERS: list[Any] = [(None,)]  # npe2's value for a successful read that adds no layer


def get_reader(path: str | Sequence[str]) -> Callable[[Any], list[LayerData]] | None:
    """Return the reader for a directory of images, or a file whose format stores a voxel size."""
    if not isinstance(path, str):
        return None
    location = Path(path)
    if find_format(location) not in (None, PILLOW):
        return read_layers
    has_images = location.is_dir() and (list_slice_files(location) or is_dicom_directory(location))
    return read_layers if has_images else None


def read_layers(path: str) -> list[LayerData]:
    """Return a layer for each channel of each image in a file or a directory."""
    prioritize_labels_writer()
    if (viewer := napari.current_viewer()) is not None:
        guard_slider_ranges(viewer)
    name = get_stem(Path(path))
    try:
        return _read_series(Path(path), name, None)
    except InvalidInputError as error:
        if error.parameter != "series":
            raise
    choices = list_series(path)
    indices: Sequence[int] = range(len(choices))
    if viewer is not None and len(choices) > _MAX_UNPROMPTED_SERIES_COUNT:
        indices = ask_series(name, choices)
    layers: list[LayerData] = []
    errors = []
    for index in indices:
        try:
            layers += _read_series(Path(path), f"{name} {choices[index].name}", index)
        except InvalidInputError as error:
            errors.append(error)
    if errors and not layers:
        raise errors[0]
    for skipped_error in errors:
        show_warning(f"An image was skipped. {skipped_error}")
    return layers or _NO_LAYERS


def _read_series(path: Path, name: str, series: int | None) -> list[LayerData]:
    try:
        image = read_image(path, series=series)
    except InvalidInputError as error:
        if error.parameter != "axes":
            raise
        # The user assigns the axis roles in the widget.
        stored = read_as_stored(path, series)
        if path.is_dir() and stored.axes_ambiguity:
            show_warning(f"In {path}, {stored.axes_ambiguity}.")
        data = stored.data.squeeze()
        is_rgb = path.is_dir() and stored.axes.endswith("S") and data.shape[-1] in (3, 4)
        return [(data, {"name": name, "rgb": is_rgb}, "image")]
    return create_layers(_permute_like_open_image(image), name)


def _permute_like_open_image(image: ImageFile) -> ImageFile:
    """Reorder the spatial axes of `image` to those of an open scan on the same voxel grid.

    napari cannot display a transform that permutes axes, so the array itself is transposed.
    """
    viewer = napari.current_viewer()
    geometry = image.geometry
    if viewer is None or geometry.ndim < 3 or geometry.calibration is not Calibration.DIRECTION:
        return image
    for layer in viewer.layers:
        metadata = get_file_metadata(layer) if isinstance(layer, Image) else None
        if metadata is None:
            continue
        try:
            source_axes = list(find_alignment(geometry, metadata.template.geometry).source_axes)
        except InvalidInputError:
            continue
        if source_axes == [0, 1, 2]:
            return image
        space = np.array([image.axes.index(axis) for axis in image.spatial_axes])
        order = np.arange(len(image.axes))
        order[space] = space[source_axes]
        permuted = replace(
            geometry,
            shape=tuple(geometry.shape[axis] for axis in source_axes),
            matrix=geometry.matrix[:, [*source_axes, 3]],
        )
        data = image.data.transpose(order.tolist())
        return replace(image, data=data, coarser_levels=()).with_geometry(permuted)
    return image
