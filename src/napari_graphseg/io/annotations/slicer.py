"""3D Slicer's ``.seg.nrrd`` segmentations, which store overlapping segments in several layers."""

from dataclasses import replace

import numpy as np

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io.formats.slicer_segments import read_segments
from napari_graphseg.io.image_file import ImageFile


def is_layered_segmentation(stored: ImageFile) -> bool:
    """Return whether a file is a Slicer segmentation with a layer axis."""
    return "C" in stored.axes and bool(read_segments(stored.header))


def merge_layers(stored: ImageFile, *, clear_overlaps: bool) -> ImageFile:
    """Merge the layers into one label image, with the ids of `read_segments`.

    Where segments overlap, the voxel is 0 if `clear_overlaps`, and else takes the last segment.
    """
    segments = read_segments(stored.header)
    layer_indices = [segment.layer_index for segment in segments]
    layers = np.moveaxis(stored.data, stored.axes.index("C"), 0)
    if not all(0 <= index < len(layers) for index in layer_indices):
        raise InvalidInputError(
            f"its segments are in the layers {layer_indices}, and it has {len(layers)} layers."
        )
    dtype = np.min_scalar_type(max(segment.label_id for segment in segments))
    labels = np.zeros_like(layers[0], dtype)
    for segment in segments:
        is_inside = layers[segment.layer_index] == segment.value
        labels = np.where(is_inside, dtype.type(segment.label_id), labels)
    if clear_overlaps:
        labels = labels * ((layers != 0).sum(axis=0, dtype=np.uint16) == 1)
    return replace(stored, data=labels, axes=stored.axes.replace("C", ""), is_labels=True)
