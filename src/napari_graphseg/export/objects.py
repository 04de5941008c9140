"""The labels to export, with the geometry, names and colors of their objects."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from napari_graphseg.core.chunked_arrays import DuckArray
from napari_graphseg.core.frames import iter_frames
from napari_graphseg.core.label_colors import Color, get_default_color
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.io import ImageFile
from napari_graphseg.io.array_layout import reorder_axes

_UNSAFE_CHARACTERS = re.compile(r"[^\w-]+")
_MAX_NAME_LENGTH = 40  # in characters, so that a UTF-8 file name stays under 255 bytes


@dataclass(frozen=True, eq=False)
class LabeledObjects:
    """A label image and what is known about each id.

    Attributes
    ----------
    image : ImageFile
        The labels, with the axes ([T,] [Z,] Y, X). Its `label_names` and `label_colors` apply.
    classes : mapping of int to str
        The class name of each id that has one.
    """

    image: ImageFile
    classes: Mapping[int, str] = field(default_factory=dict)

    @property
    def frames(self) -> DuckArray:
        """The labels, with the axes (T, Z, Y, X)."""
        return reorder_axes(self.image.data, self.image.axes, "TZYX")

    def iter_planes(self, progress: ProgressCallback) -> Iterator[tuple[int, int, np.ndarray]]:
        """Yield the frame index, the slice index and the labels of each plane."""
        frames = self.frames
        positions = list(np.ndindex(frames.shape[:2]))
        for (frame_index, slice_index), _ in iter_frames(positions, progress):
            yield frame_index, slice_index, np.asarray(frames[frame_index, slice_index])

    def get_color(self, label_id: int) -> Color:
        """Return the color of an id."""
        return self.image.label_colors.get(label_id) or get_default_color(label_id)

    def format_identifier(self, label_id: int) -> str:
        """Return the id and the name as one token that is safe in a file name or a text format."""
        name = self.image.label_names.get(label_id, "")[:_MAX_NAME_LENGTH]
        safe_name = _UNSAFE_CHARACTERS.sub("_", name).strip("_")
        return f"{label_id}-{safe_name}" if safe_name else str(label_id)
