"""The library's measurement functions, which take arrays or the results of `read_image`."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from napari_graphseg.core.axes import AxisRole
from napari_graphseg.core.chunked_arrays import DuckArray
from napari_graphseg.core.progress import ProgressCallback, ignore_progress, scale_progress
from napari_graphseg.core.spacing import Spacing, validate_spacing
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.inputs import ImageInput, ImageLike, LabelsLike, get_label_array, resolve_image
from napari_graphseg.io import ImageFile
from napari_graphseg.io.array_layout import as_array
from napari_graphseg.measurement.classes import count_components, summarize_classes
from napari_graphseg.measurement.objects import measure_labels
from napari_graphseg.measurement.table import MeasurementTable
from napari_graphseg.workspace.source import Source


def measure_objects(
    labels: LabelsLike,
    image: ImageLike | None = None,
    *,
    spacing: Spacing | None = None,
    channel_axis: int | None = None,
    time_axis: int | None = None,
    names: Mapping[int, str] | None = None,
    classes: Mapping[int, str | int] | None = None,
    parents: Mapping[int, int] | None = None,
    background: int = 0,
    shapes: bool = True,
    progress: ProgressCallback | None = None,
) -> pd.DataFrame:
    """Measure the size, position, shape and intensities of each object.

    Parameters
    ----------
    labels : ([T,] [Z,] Y, X) array_like of int, or ImageFile
        Each id other than 0 is one object. Lazy arrays are read block by block.
    image : array_like or ImageFile, optional
        The channels to measure, on the grid of `labels`.
    spacing : sequence of float, optional
        The pixel size along each spatial axis. The default is that of the files, or 1.
    channel_axis : int, optional
        The axis of `image` that `labels` lacks. It is needed only if the shapes are ambiguous.
    time_axis : int, optional
        The axis of `labels` whose frames are measured separately.
    names, classes : mapping, optional
        The text of the columns ``name`` and ``class``, by label id.
    parents : mapping, optional
        `Tracks.parents`. It adds the columns ``track``, ``parent``, ``time`` and ``speed``.
    background : int
        An id that is no object, such as that of a painted background. It gets no row.
    shapes : bool
        False omits the perimeter or surface area and the other shape columns, which is faster.
    progress : callable, optional
        Called with the completed fraction.

    Returns
    -------
    pandas.DataFrame
        One row for each object on each frame. ``attrs["unit"]`` is the length unit, if known.

    Raises
    ------
    InvalidInputError
        If `labels` has negative or fractional values, or does not fit `image` or `spacing`.

    Examples
    --------
    >>> labels = np.zeros((8, 8), int)
    >>> labels[2:4, 1:5] = 7
    >>> table = measure_objects(labels, labels * 2, spacing=(0.5, 0.5))
    >>> table[["label", "area", "centroid_x", "mean_intensity", "touches_border"]]
       label  area  centroid_x  mean_intensity  touches_border
    0      7   2.0        1.25            14.0           False
    """
    data, source = _resolve_inputs(labels, image, spacing, channel_axis, time_axis)
    table = measure_labels(
        data,
        source,
        progress or ignore_progress,
        background,
        names=names,
        classes=classes,
        parents=parents,
        shapes=shapes,
        intensities=image is not None,
    )
    return _get_data_frame(table)


def measure_classes(
    labels: LabelsLike,
    *,
    spacing: Spacing | None = None,
    time_axis: int | None = None,
    names: Mapping[int, str] | None = None,
    classes: Mapping[int, str | int] | None = None,
    progress: ProgressCallback | None = None,
) -> pd.DataFrame:
    """Count the objects of each class, and measure the fraction of the image that they cover.

    Parameters
    ----------
    labels : ([T,] [Z,] Y, X) array_like of int, or ImageFile
        Each id other than 0 is a class, whose objects are its connected regions.
    spacing, time_axis, names, progress
        See `measure_objects`.
    classes : mapping, optional
        The class of each id. If it is given, each id is one object.

    Returns
    -------
    pandas.DataFrame
        One row for each class on each frame.

    Examples
    --------
    >>> measure_classes(np.array([[1, 2, 1, 0]] * 2))[["label", "object_count", "area_fraction"]]
       label  object_count  area_fraction
    0      1             2           0.50
    1      2             1           0.25
    """
    data, source = _resolve_inputs(labels, None, spacing, None, time_axis)
    progress = progress or ignore_progress
    table = measure_labels(
        data,
        source,
        scale_progress(progress, 0, 0.5),
        names=names,
        classes=classes,
        shapes=False,
        intensities=False,
    )
    counts = None if classes else count_components(data, source, scale_progress(progress, 0.5, 1))
    return _get_data_frame(summarize_classes(table, counts))


def _get_data_frame(table: MeasurementTable) -> pd.DataFrame:
    rows = table.rows.drop(columns="image")
    rows.attrs["unit"] = table.unit
    return rows


def _resolve_inputs(
    labels: LabelsLike,
    image: ImageLike | None,
    spacing: Spacing | None,
    channel_axis: int | None,
    time_axis: int | None,
) -> tuple[DuckArray, Source]:
    """Return the label array, and the image with its channels on an additional last axis."""
    files = [item for item in (image, labels) if isinstance(item, ImageFile)]
    if isinstance(image, ImageFile):
        resolved = resolve_image(image, spacing, channel_axis)
        data = _as_array(resolved.resolve_labels(labels, "labels"))
    else:
        data = _as_array(get_label_array(labels, "labels"))
        resolved = ImageInput(data if image is None else _as_array(image), None, channel_axis)
    if any("T" in file.axes for file in files):
        time_axis = 0
    roles = _get_roles(data.shape, time_axis)
    spatial_axes = [axis for axis, role in enumerate(roles) if role == AxisRole.SPACE]

    file = next((file for file in files if set(file.spacing) & set(file.spatial_axes)), None)
    if file is not None and (spacing is None or spacing is file.spacing):
        spacing = resolve_image(file).spacing
    else:
        file = None
    steps = np.ones(data.ndim + 1)
    steps[spatial_axes] = validate_spacing(spacing, [data.shape[axis] for axis in spatial_axes])
    pixels = data[..., None] if image is None else _move_channels_last(resolved, data.shape)
    source = Source(
        arrays=(pixels,), names=("image",), roles=roles + AxisRole.CHANNEL, spacing=tuple(steps)
    )
    if file is not None:
        source = replace(source, unit=Source.from_file(file, "").unit, geometry=file.geometry)
    return data, source


def _as_array(array: DuckArray) -> DuckArray:
    return as_array(array) if hasattr(array, "dtype") else np.asarray(array)


def _get_roles(shape: tuple[int, ...], time_axis: int | None) -> str:
    roles = [AxisRole.SPACE] * len(shape)
    if time_axis is not None:
        if not -len(shape) <= time_axis < len(shape):
            raise InvalidInputError(
                f"time_axis={time_axis} is out of range for labels of shape {shape}.",
                parameter="time_axis",
            )
        roles[time_axis] = AxisRole.TIME
    if roles.count(AxisRole.SPACE) not in (2, 3) or 0 in shape:
        raise InvalidInputError(
            f"labels has the shape {shape}: expected 2 or 3 spatial axes that are not empty. "
            "For a time series, pass time_axis.",
            parameter="labels",
        )
    return "".join(roles)


def _move_channels_last(image: ImageInput, label_shape: tuple[int, ...]) -> DuckArray:
    data = image.data
    shape = tuple(data.shape)
    if data.dtype.kind not in "buif":
        raise InvalidInputError(
            f"image has the dtype {data.dtype}: expected real numbers.", parameter="image"
        )
    if shape == label_shape and image.channel_axis is None:
        return data[..., None]
    axes = [axis for axis in range(data.ndim) if shape[:axis] + shape[axis + 1 :] == label_shape]
    if image.channel_axis is not None:
        axes = [axis for axis in axes if image.channel_axis in (axis, axis - data.ndim)]
    if len(axes) != 1:
        raise InvalidInputError(
            f"image has the shape {shape} and labels {label_shape}, with "
            f"channel_axis={image.channel_axis}: expected equal shapes, except for that axis.",
            parameter="channel_axis",
        )
    return np.moveaxis(data, axes[0], -1)
