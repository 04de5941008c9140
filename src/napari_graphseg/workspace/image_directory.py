"""The images of a directory, each with a project beside it, and the settings that they share."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from napari_graphseg.core.axes import AxisRole
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io import ImageFile, read_image
from napari_graphseg.io.paths import get_sort_key
from napari_graphseg.io.registry import find_format, get_stem
from napari_graphseg.workspace.saving import SUFFIX
from napari_graphseg.workspace.source import Source

_OUTPUT_STEM_SUFFIXES = ("-labels", "-seeds", "-overlay", "-confidence")


class ImageDirectory:
    """Lists the images in `path`, with numbers in numeric order and without the plugin's outputs.

    Attributes
    ----------
    image_paths : list of Path
    """

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.image_paths = sorted(filter(_is_input_image, self.path.iterdir()), key=get_sort_key)
        self._stem_counts = Counter(get_stem(path).casefold() for path in self.image_paths)

    def get_name(self, image_path: Path) -> str:
        """Return the stem of `image_path`, or its whole name if another image has that stem."""
        stem = get_stem(image_path)
        return stem if self._stem_counts[stem.casefold()] <= 1 else image_path.name

    def get_project_path(self, image_path: Path) -> Path:
        """Return the path of the project that stores the annotations of `image_path`."""
        return self.path / (self.get_name(image_path) + SUFFIX)

    def find_neighbor(self, image_path: Path, step: int) -> Path | None:
        """Return the image after `image_path`, or before it if `step` is negative, or None."""
        key = get_sort_key(image_path)
        if step > 0:
            return next((path for path in self.image_paths if get_sort_key(path) > key), None)
        return next((path for path in self.image_paths[::-1] if get_sort_key(path) < key), None)


@dataclass(frozen=True, kw_only=True)
class ImageSettings:
    """What the user chose for one image, and what therefore applies to the others.

    Attributes
    ----------
    segmented_channels : tuple of int, optional
        The channels of the file that are segmented, in order. By default, all.
    axes : str, optional
        The letters of the axes, if the user assigned their roles.
    voxel_size : (tuple of float, str or None), optional
        The spatial steps and their unit, if the user entered them.
    """

    segmented_channels: tuple[int, ...] | None = None
    axes: str | None = None
    voxel_size: tuple[tuple[float, ...], str | None] | None = None

    def read_image(self, path: Path) -> ImageFile:
        """Read the image at `path` with these axes and this voxel size."""
        try:
            image = read_image(path)
        except InvalidInputError as error:
            if error.parameter != "axes" or self.axes is None:
                raise
            image = read_image(path, axes=self.axes)
        if self.axes and "C" not in self.axes and len(self.axes) == len(image.label_axes):
            letters = dict(zip(image.label_axes, self.axes, strict=True))
            axes = "".join(letters.get(letter, letter) for letter in image.axes)
            image = image if axes == image.axes else read_image(path, axes=axes)
        return image if self.voxel_size is None else image.with_spacing(*self.voxel_size)

    def order_channels(self, channel_count: int, path: Path) -> list[int]:
        """Return the indices of all channels of the file at `path`, the segmented ones first."""
        segmented = self.segmented_channels or ()
        if max(segmented, default=0) >= channel_count:
            raise InvalidInputError(
                f"{path.name} has {channel_count} channel(s), but channel {max(segmented)} is "
                "segmented, counting from 0."
            )
        return [*segmented, *(index for index in range(channel_count) if index not in segmented)]

    def create_source(self, image: ImageFile, path: Path) -> Source:
        """Return `image` with one array for each channel."""
        source = split_channels(Source.from_file(image, path.name))
        order = self.order_channels(len(source.arrays), path)
        return replace(
            source,
            arrays=tuple(source.arrays[index] for index in order),
            names=tuple(source.names[index] for index in order),
            segmented_count=len(self.segmented_channels or order),
        )


def split_channels(source: Source) -> Source:
    """Give each channel of a source with one array its own array, named by its index."""
    channel_axes = source.get_axes(AxisRole.CHANNEL)
    if len(source.arrays) > 1 or len(channel_axes) != 1:
        return source
    (array,) = source.arrays
    (axis,) = channel_axes
    indices = range(array.shape[axis])
    keys = [(*[slice(None)] * axis, slice(index, index + 1)) for index in indices]
    names = tuple(f"{source.names[0]} channel {index}" for index in indices)
    arrays = tuple(array[key] for key in keys)
    return replace(source, arrays=arrays, names=names, file_channel_names=())


def _is_input_image(path: Path) -> bool:
    is_output = get_stem(path).endswith(_OUTPUT_STEM_SUFFIXES)
    return find_format(path) is not None and not is_output and not path.name.startswith(".")
