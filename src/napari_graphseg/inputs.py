"""Convert the results of `read_image` and `read_seeds` to the arguments that arrays take."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from napari_graphseg.core.spacing import Spacing
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io.annotations.alignment import align_annotation
from napari_graphseg.io.annotations.seeds import SeedFile
from napari_graphseg.io.array_layout import as_array, reorder_axes
from napari_graphseg.io.image_file import ImageFile
from napari_graphseg.options import Options, describe

ImageLike: TypeAlias = ArrayLike | ImageFile
LabelsLike: TypeAlias = ArrayLike | ImageFile | SeedFile

_SAMPLE_COUNTS_WITHOUT_ALPHA = {2: 1, 4: 3}
_MAX_RAMP_STEP = 16  # the mean change in R + G + B between consecutive entries of a color ramp


@dataclass(frozen=True, eq=False)
class ImageInput:
    """An image array with the keyword arguments that describe it, and its `file` if it has one."""

    data: Any
    spacing: Spacing | None = None
    channel_axis: int | None = None
    time_axis: int | None = None
    rgb: bool | None = None
    file: ImageFile | None = None

    def resolve_labels(self, labels: object, name: str, has_class_axis: bool = False) -> Any:
        """Return the array of the argument `name`, aligned to this image if both are files."""
        data = get_label_array(labels, name, has_class_axis)
        if self.file is None or not isinstance(labels, ImageFile):
            return data
        axes = labels.label_axes
        has_maps = data.ndim > len(axes)
        try:
            aligned = [
                align_annotation(replace(labels, data=channel, axes=axes), self.file).data
                for channel in (data if has_maps else [data])
            ]
        except InvalidInputError as error:
            raise InvalidInputError(f"{name} is not on the image's grid: {error}") from error
        return np.stack(aligned) if has_maps else aligned[0]

    def resolve_options(
        self, options: Mapping[str, object], options_type: type[Options] = Options
    ) -> dict[str, Any]:
        """Convert the options that are files to arrays, and default `rgb` to the file's.

        `options_type` declares which of them may have one channel for each label.
        """
        class_axis_names = {spec.name for spec in describe(options_type) if spec.has_class_axis}
        resolved = {
            name: self.resolve_labels(value, name, name in class_axis_names)
            for name, value in options.items()
        }
        if resolved.get("rgb") is None:
            resolved["rgb"] = self.rgb
        return resolved


def resolve_image(
    image: ImageLike,
    spacing: Spacing | None = None,
    channel_axis: int | None = None,
    time_axis: int | None = None,
) -> ImageInput:
    """Describe an array by the other arguments, and an `ImageFile` by its metadata.

    A file's data is arranged as ([T,] [Z,] Y, X[, C]) without its alpha. `spacing` overrides the
    file's. `channel_axis` and `time_axis` must agree with the file's axes.
    """
    if not isinstance(image, ImageFile):
        data = image if hasattr(image, "dtype") else np.asarray(image)
        return ImageInput(data, spacing, channel_axis, time_axis)
    _validate_axis(image, "channel_axis", channel_axis, "CS")
    _validate_axis(image, "time_axis", time_axis, "T")
    if spacing is None or spacing is image.spacing:
        spacing = _get_file_spacing(image)
    pixels = apply_palette(image)
    data = reorder_axes(as_array(pixels.data), pixels.axes, f"{pixels.label_axes}CS")
    data = data[..., : _SAMPLE_COUNTS_WITHOUT_ALPHA.get(data.shape[-1])]
    is_rgb = data.shape[-2:] == (1, 3)
    has_channels = data.shape[-2:] != (1, 1)
    return ImageInput(
        data.reshape(*data.shape[:-2], -1) if has_channels else data[..., 0, 0],
        spacing,
        channel_axis=-1 if has_channels else None,
        time_axis=0 if "T" in image.axes else None,
        rgb=is_rgb,
        file=image,
    )


def resolve_frame(
    image: ImageLike, spacing: Spacing | None = None, channel_axis: int | None = None
) -> ImageInput:
    """Call `resolve_image` for a function that takes one time point."""
    resolved = resolve_image(image, spacing, channel_axis)
    if resolved.time_axis is None:
        return resolved
    if len(resolved.data) == 1:
        return replace(resolved, data=resolved.data[0], time_axis=None)
    raise InvalidInputError(
        f"image is a time series of {len(resolved.data)} frames, and this function takes one. "
        "Pass each frame of image.data, with spacing=image.spacing and its channel_axis."
    )


def get_label_array(labels: object, name: str, has_class_axis: bool = False) -> Any:
    """Return the array of a file with one value per pixel. Other values are returned unchanged.

    With `has_class_axis`, the file may have one channel for each label, which becomes axis 0.
    """
    if isinstance(labels, SeedFile):
        return labels.data
    if not isinstance(labels, ImageFile):
        return labels
    data = reorder_axes(as_array(labels.data), labels.axes, f"CS{labels.label_axes}")
    if data.shape[:2] == (1, 1):
        return data[0, 0]
    if has_class_axis and data.shape[1] == 1:
        return data[:, 0]
    raise InvalidInputError(
        f"{name} has the axes {labels.axes}, but must have one value per pixel. "
        "Read a file of colored strokes with read_seeds."
    )


def _validate_axis(image: ImageFile, name: str, axis: int | None, letters: str) -> None:
    ndim = len(image.axes)
    if axis is not None and not (-ndim <= axis < ndim and image.axes[axis] in letters):
        raise InvalidInputError(
            f"{name}={axis} contradicts the image's axes, {image.axes}. "
            f"Omit {name}, or pass axes to read_image.",
            parameter=name,
        )


def _get_file_spacing(image: ImageFile) -> Spacing:
    """Return the spatial steps in one unit."""
    converted = image.in_one_unit()
    steps = {
        axis: converted.spacing[axis] for axis in image.spatial_axes if axis in converted.spacing
    }
    if len({converted.units.get(axis) for axis in steps if image.sizes[axis] > 1}) > 1:
        raise InvalidInputError(
            f"The image's units {image.units} cannot be converted to one unit. Pass spacing.",
            parameter="spacing",
        )
    return steps


def apply_palette(image: ImageFile) -> ImageFile:
    """Replace palette indices by their colors. The indices of a smooth ramp are intensities."""
    if image.palette is None or "S" in image.axes or not isinstance(image.data, np.ndarray):
        return image
    colors = image.palette[: int(image.data.max()) + 1, :3]
    steps = np.abs(np.diff(colors.astype(int), axis=0)).sum(axis=1)
    if not steps.size or steps.mean() < _MAX_RAMP_STEP:
        return replace(image, palette=None)
    data = colors.take(image.data, axis=0, mode="clip")
    return replace(image, data=data, axes=f"{image.axes}S", palette=None)
