"""An image file with the command line's overrides applied, and the files that annotate it."""

import argparse
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from napari_graphseg.core.sparse_seeds import SparseSeeds
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.inputs import ImageInput, apply_palette, resolve_image
from napari_graphseg.io import ImageFile, read_image, read_mask, read_seeds
from napari_graphseg.io.annotations.points import SUFFIXES as TABLE_SUFFIXES
from napari_graphseg.io.annotations.priors import read_prior
from napari_graphseg.io.annotations.seeds import SeedFile, read_labels, read_map
from napari_graphseg.io.lazy_arrays import should_read_lazily
from napari_graphseg.io.selection import describe_shape
from napari_graphseg.io.units import UNIT_SYMBOLS
from napari_graphseg.options import Options, describe

AnnotationT = TypeVar("AnnotationT")


@dataclass(frozen=True)
class InputImage:
    """The image that a subcommand processes.

    Attributes
    ----------
    file : ImageFile
        The image with ``--spacing`` and ``--channels`` applied.
    original_file : ImageFile
        The image without them.
    arguments : argparse.Namespace
        The values of the flags of `add_reading_flags`.
    """

    file: ImageFile
    original_file: ImageFile
    arguments: argparse.Namespace

    @classmethod
    def from_path(
        cls, path: Path, arguments: argparse.Namespace, *, is_labels: bool = False
    ) -> Self:
        """Read an image. If `is_labels`, palette indices are not converted to colors."""
        original_file = read_image(
            path, axes=arguments.axes, series=arguments.series, level=arguments.level
        )
        if not is_labels:
            original_file = apply_palette(original_file)
        file = original_file
        if arguments.spacing is not None:
            file = file.with_spacing(arguments.spacing, arguments.unit)
        elif arguments.unit is not None:
            raise InvalidInputError("--unit requires --spacing.")
        if arguments.channels is not None:
            file = _select_channels(file, arguments.channels)
        if not should_read_lazily(file.data.nbytes):
            file = replace(file, data=np.asarray(file.data))
        return cls(file, original_file, arguments)

    @property
    def is_time_series(self) -> bool:
        """Whether the image has a time axis."""
        return "T" in self.file.axes

    @property
    def frame_indices(self) -> range:
        """The indices of the frames. An image without a time axis has the single frame 0."""
        return range(self.file.sizes.get("T", 1))

    @property
    def pixels(self) -> Any:
        """The array ([T,] [Z,] Y, X[, C]), without alpha. It is lazy if the file's data is."""
        return self._resolved_image.data

    @property
    def channel_keywords(self) -> dict[str, Any]:
        """The `channel_axis` and `rgb` arguments that describe `pixels`."""
        return {"channel_axis": self._resolved_image.channel_axis, "rgb": self._resolved_image.rgb}

    @cached_property
    def _resolved_image(self) -> ImageInput:
        # The empty spacing defers validation to `get_spacing`, which not every subcommand calls.
        return resolve_image(self.file, spacing={})

    def get_spacing(self) -> list[float] | None:
        """Return the spatial steps in one unit, or None if the file states none.

        Raises
        ------
        InvalidInputError
            If the file states only some steps, or their units cannot be converted.
        """
        file = self.file.in_one_unit()
        axes = [axis for axis in file.spatial_axes if file.sizes[axis] > 1]
        uncalibrated_axes = [axis for axis in axes if axis not in file.spacing]
        if uncalibrated_axes == axes:
            return None
        if uncalibrated_axes:
            cause = f"none along {' or '.join(uncalibrated_axes)}"
        elif len({file.units[axis] for axis in axes}) > 1:
            cause = "in incompatible units"
        else:
            return [file.spacing.get(axis, 1.0) for axis in file.spatial_axes]
        remedy = f"Give --spacing {','.join(file.spatial_axes)}"
        if "Z" in axes:
            remedy += ", or --axes if the planes are not slices"
        raise InvalidInputError(f"The file states pixel sizes, but {cause}. {remedy}.")

    def get_frame_pixels(self, frame_index: int) -> Any:
        """Return one frame of `pixels`."""
        return self.pixels[frame_index] if self.is_time_series else self.pixels

    def get_frame_file(self, frame_index: int) -> ImageFile:
        """Return one frame of `file`, with the metadata that a model compares to its own."""
        self.get_spacing()  # validates it
        file = self.file
        if self.arguments.channels is not None:
            file = replace(file, channel_names=())
        if not self.is_time_series:
            return file
        data = file.data[(*[slice(None)] * file.axes.index("T"), frame_index)]
        return replace(file, data=data, axes=file.axes.replace("T", ""))

    def select_frame(self, annotation: Any, frame_index: int) -> Any:
        """Return one frame of an annotation or None. One without a time axis is every frame."""
        if annotation is None or not self.is_time_series:
            return annotation
        if annotation.ndim == len(self.file.spatial_axes):
            return annotation
        if isinstance(annotation, SparseSeeds):
            is_in_frame = annotation.points[:, 0] == frame_index
            points = annotation.points[is_in_frame, 1:]
            return SparseSeeds(points, annotation.labels[is_in_frame], annotation.shape[1:])
        return annotation[frame_index]

    @contextmanager
    def identify_frame_in_errors(self, frame_index: int) -> Iterator[None]:
        """Prefix the message of a user error with the frame index, in a time series."""
        try:
            yield
        except InvalidInputError as error:
            if self.is_time_series:
                error.args = (f"Frame {frame_index}: {error}",)
            raise

    def read_seeds(self, path: Path, class_ids: Mapping[str, int] | None = None) -> SeedFile:
        """Read seeds for this image. ``--class-ids`` takes precedence over `class_ids`."""
        class_ids = self.arguments.class_ids or class_ids
        reader = partial(read_seeds, points_in=self.arguments.points_in, class_ids=class_ids)
        return self._read_annotation(reader, path)

    def read_labels(self, path: Path) -> Any:
        """Read a dense labeling of this image."""
        return self._read_annotation(read_labels, path)

    def read_mask(self, path: Path | None) -> Any:
        """Read a mask for this image. Return None if `path` is None."""
        return None if path is None else self._read_annotation(read_mask, path)

    def read_array_options(
        self, option_class: type[Options], paths: Mapping[str, Path]
    ) -> dict[str, Any]:
        """Read each array option of `option_class` that is in `paths`. Large arrays are lazy."""
        arrays = {}
        for spec in describe(option_class):
            if spec.is_array and spec.name in paths:
                reader = read_prior if spec.has_class_axis else read_map
                arrays[spec.name] = self._read_annotation(reader, paths[spec.name])
        return arrays

    def _read_annotation(self, reader: Callable[..., AnnotationT], path: Path) -> AnnotationT:
        reader = partial(reader, path, axes=self.arguments.axes, drawn_on=self.arguments.drawn_on)
        # A raster drawn on the file has the file's geometry, and not that of --spacing. An
        # earlier output has that of --spacing, so both are tried.
        if self.arguments.spacing is not None and path.suffix.lower() not in TABLE_SUFFIXES:
            with suppress(InvalidInputError):
                return reader(self.original_file)
        return reader(self.file)

    def __str__(self) -> str:
        file = self.file.in_one_unit()
        description = describe_shape(file.sizes)
        steps = [f"{file.spacing[axis]:.4g}" for axis in file.spatial_axes if axis in file.spacing]
        if not steps:
            return description
        unit = file.units.get("X") or ""
        return f"{description}, spacing {'x'.join(steps)} {UNIT_SYMBOLS.get(unit, unit)}".rstrip()


def _select_channels(file: ImageFile, channel_indices: list[int]) -> ImageFile:
    """Select indices of the C axis, or else of S. The result has a C axis only for several."""
    axis_name = "C" if "C" in file.axes else "S"
    channel_count = file.sizes.get(axis_name, 1)
    if not all(0 <= index < channel_count for index in channel_indices):
        raise InvalidInputError(
            f"--channels is out of range: the image has channels 0 to {channel_count - 1}."
        )
    if axis_name not in file.axes:
        return file
    if axis_name == "C" and file.channel_names:
        names = tuple(file.channel_names[index] for index in channel_indices)
        file = replace(file, channel_names=names)
    leading_slices = (slice(None),) * file.axes.index(axis_name)
    if len(channel_indices) == 1:
        data = file.data[(*leading_slices, channel_indices[0])]
        return replace(file, data=data, axes=file.axes.replace(axis_name, ""))
    data = file.data[(*leading_slices, channel_indices)]
    return replace(file, data=data, axes=file.axes.replace(axis_name, "C"))
