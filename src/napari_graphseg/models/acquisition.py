"""The channels and pixel size of a model's images, and their comparison with another image's."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from napari_graphseg.core.spacing import Spacing, validate_spacing
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.inputs import ImageInput

_FILE_UNIT = "micrometer"
_MAX_ZOOM = 16  # a larger ratio of pixel sizes is almost always a difference of units
_RGB_CHANNEL_COUNTS = (3, 4)  # without and with alpha


@dataclass(frozen=True)
class Acquisition:
    """How an image was acquired.

    Attributes
    ----------
    ndim, channel_count : int
    rgb : bool
        Whether the channels are colors.
    channel_names : tuple of str
        Empty if they are unknown.
    pixel_size : float or None
        The finest spacing, if it is known. That of a file with a unit is in micrometers.
    """

    ndim: int
    channel_count: int
    rgb: bool
    channel_names: tuple[str, ...]
    pixel_size: float | None

    @classmethod
    def from_input(cls, source: ImageInput, spacing: Spacing | None, rgb: bool) -> Self:
        """Describe `source`, for which the user passed `spacing`, without reading its pixels."""
        image = NormalizedImage(source.data, source.spacing, source.channel_axis)
        names = source.file.channel_names if source.file else ()
        if source.file and (spacing is None or spacing is source.file.spacing):
            file = source.file.in_one_unit(_FILE_UNIT)
            spacing = {
                axis: file.spacing[axis] for axis in file.spatial_axes if axis in file.spacing
            }
        pixel_size = None
        if spacing is not None and not (isinstance(spacing, Mapping) and not spacing):
            steps = validate_spacing(spacing, image.input_shape)
            pixel_size = float(
                steps.min(where=np.greater(image.input_shape, 1), initial=steps.max())
            )
        names = names if len(names) == image.channel_count else ()
        return cls(image.ndim, image.channel_count, rgb, names, pixel_size)

    def validate_match(self, other: Self) -> None:
        """Raise `InvalidInputError` unless examples from this image apply to `other`."""
        if other.ndim != self.ndim:
            raise InvalidInputError(
                f"The model was fitted on {self.ndim}D images, but this image is {other.ndim}D. "
                "If one of its axes holds channels, set channel_axis.",
                parameter="channel_axis",
            )
        counts = _RGB_CHANNEL_COUNTS if self.rgb else (self.channel_count,)
        if other.channel_count not in counts:
            raise InvalidInputError(
                f"The model was fitted on {self.describe_channels()}, "
                f"but this image has {other.describe_channels()}.",
                parameter="channels",
            )
        if self.channel_names and other.channel_names not in ((), self.channel_names):
            raise InvalidInputError(
                f"The model was fitted on {self.describe_channels()}, but this image has "
                f"{other.describe_channels()}. Select the corresponding channels in that order.",
                parameter="channels",
            )

    def compute_zoom(self, other: Self) -> float:
        """Return the size of this image's pixel in those of `other`, or 1 if either is unknown."""
        if self.pixel_size is None or other.pixel_size is None:
            return 1.0
        zoom = self.pixel_size / other.pixel_size
        if not 1 / _MAX_ZOOM <= zoom <= _MAX_ZOOM:
            raise InvalidInputError(
                f"The model was fitted at a pixel size of {self.pixel_size:g}, but this image has "
                f"{other.pixel_size:g}: the maximum ratio is {_MAX_ZOOM}. Check the units.",
                parameter="spacing",
            )
        return zoom

    def describe_channels(self) -> str:
        """Describe the channels for a message, such as ``"2 channels (DAPI, GFP)"``."""
        text = f"{self.channel_count} {'channel' if self.channel_count == 1 else 'channels'}"
        return f"{text} ({', '.join(self.channel_names)})" if self.channel_names else text
