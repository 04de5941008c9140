"""The metadata that marks a Labels layer as a preview, and records its manual edits."""

from collections.abc import Hashable, Mapping

import numpy as np
from napari.layers import Labels, Layer

from napari_graphseg.core.bounding_box import BoundingBox

BOX_CHECKSUMS_KEY = "graphseg_written"
"""Maps each box to its checksum as it was written, or to None after a manual edit.

The key is removed when the layer becomes an input or a script modifies it. The layer is then no
longer a preview, and is never overwritten.
"""
HAS_MANUAL_EDITS_KEY = "graphseg_has_manual_edits"
BACKGROUND_KEY = "graphseg_background"
"""The id that the preview displays as transparent, and that exports replace with 0."""
OBJECT_CLASSES_KEY = "graphseg_object_classes"
"""Maps the id of each found object to its class, on a preview and on a committed layer."""


def is_preview(layer: Layer) -> bool:
    """Return whether the next solve may overwrite `layer`."""
    return BOX_CHECKSUMS_KEY in layer.metadata


def get_box_checksums(layer: Labels | None) -> dict[BoundingBox, Hashable]:
    """Return the mutable checksums of a preview, or an empty dict for any other `layer`."""
    return {} if layer is None else layer.metadata.get(BOX_CHECKSUMS_KEY, {})


def get_layer_object_classes(layer: Layer | None) -> Mapping[int, int]:
    """Return the class of each found object of `layer`, by id."""
    return {} if layer is None else layer.metadata.get(OBJECT_CLASSES_KEY, {})


def mark_edited(layer: Labels, points: np.ndarray) -> None:
    """Invalidate the boxes of a preview that contain the manually edited (N, ndim) `points`."""
    layer.metadata[HAS_MANUAL_EDITS_KEY] = True
    checksums = get_box_checksums(layer)
    for box in checksums:
        if box.contains(points).any():
            checksums[box] = None
