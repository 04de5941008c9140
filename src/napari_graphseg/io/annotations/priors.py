"""Read a prior: a label image, or one probability map per label, from another program."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_graphseg.io.annotations.alignment import align_annotation
from napari_graphseg.io.annotations.seeds import OUTLINE_SUFFIXES, read_labels
from napari_graphseg.io.annotations.slicer import is_layered_segmentation
from napari_graphseg.io.atomic import StrPath
from napari_graphseg.io.image_file import ImageFile
from napari_graphseg.io.reading import read_as_stored
from napari_graphseg.io.validation import translate_read_errors


def read_prior(
    path: StrPath, like: ImageFile, *, axes: str | None = None, drawn_on: str | None = None
) -> Any:
    """Read labels or one map as ([T,] [Z,] Y, X), and K maps as ([T,] K, [Z,] Y, X).

    A file with no time axis applies to every frame of an image that has one.
    """
    path = Path(path).expanduser()
    if path.suffix.lower() in OUTLINE_SUFFIXES:
        return read_labels(path, like, drawn_on=drawn_on)
    with translate_read_errors(path):
        stored = read_as_stored(path)
        class_axis = _find_class_axis(stored, like)
        if class_axis is None:
            return read_labels(path, like, axes=axes, drawn_on=drawn_on)
        map_axes = stored.axes[:class_axis] + stored.axes[class_axis + 1 :]
        maps = []
        for data in np.moveaxis(stored.data, class_axis, 0):
            stored_map = replace(stored, data=data, axes=map_axes, coarser_levels=())
            aligned = align_annotation(stored_map, like, axes, drawn_on)
            maps.append(np.broadcast_to(aligned.data, like.label_shape))
    return np.stack(maps, axis=1 if "T" in like.axes else 0)


def _find_class_axis(stored: ImageFile, like: ImageFile) -> int | None:
    """Find the axis that the file has and the image lacks, preferring its channels."""
    if is_layered_segmentation(stored):
        return None
    if (
        "S" in stored.axes
        and stored.data.dtype.kind != "f"
        and not _has_probability_samples(stored)
    ):
        return None
    shape = stored.data.shape
    grids = [
        [length for length in grid if length > 1]
        for grid in (like.label_shape, like.geometry.shape)
    ]
    sorted_grids = [sorted(grid) for grid in grids]
    long_axes = [axis for axis, length in enumerate(shape) if length > 1]
    if sorted(shape[axis] for axis in long_axes) in sorted_grids:
        return None
    channel_axes = [axis for axis in long_axes if stored.axes[axis] in "CS"]
    map_shapes = {
        axis: [shape[other] for other in long_axes if other != axis]
        for axis in channel_axes + long_axes
    }
    candidates = [axis for axis, lengths in map_shapes.items() if sorted(lengths) in sorted_grids]
    if candidates:
        return min(candidates, key=lambda axis: map_shapes[axis] not in grids)
    # The shape of a cropped file identifies no axis, so only the names can.
    extra_axes = [axis for axis in long_axes if stored.axes[axis] == "T" and "T" not in like.axes]
    return next(iter(channel_axes + extra_axes), None)


def _has_probability_samples(stored: ImageFile) -> bool:
    """Return whether integer samples sum to the dtype's maximum, and some pixels are blends."""
    samples = np.moveaxis(stored.data, stored.axes.index("S"), 0)
    maximum = np.iinfo(samples.dtype).max
    sums_to_maximum = abs(samples.sum(axis=0, dtype=float) - maximum) <= len(samples)
    return bool(sums_to_maximum.all() and (samples.max(axis=0) < maximum).any())
