"""Converts an image file to the arrays and keywords of napari layers."""

from dataclasses import replace
from typing import Any

import numpy as np

from napari_graphseg.io import ImageFile
from napari_graphseg.io.array_layout import reorder_axes
from napari_graphseg.plugin.layers.file_metadata import FileMetadata
from napari_graphseg.plugin.layers.label_names import NAMES_KEY
from napari_graphseg.plugin.layers.layer_grid import FILE_METADATA
from napari_graphseg.plugin.layers.world_transforms import create_transforms

LayerData = tuple[Any, dict[str, Any], str]
_MAX_EDITABLE_BYTES = 2**29  # larger labels stay on disk, where they cannot be painted
_CHANNEL_COLORMAPS = ("magenta", "green", "cyan", "yellow", "red", "blue")


def create_layers(image: ImageFile, name: str) -> list[LayerData]:
    """Return a layer for each channel of `image`."""
    is_rgb = image.sizes.get("S") in (3, 4)
    is_labels = image.is_labels and image.data.dtype.kind in "iu"
    levels = [
        reorder_axes(level, image.axes, f"C{image.label_axes}S")[..., slice(None) if is_rgb else 0]
        for level in (image.data, *image.coarser_levels)
    ]
    channel_count = image.sizes.get("C", 1)
    names = {NAMES_KEY: dict(image.label_names)} if image.label_names and channel_count == 1 else {}
    channel_names = image.channel_names or [f"channel {index}" for index in range(channel_count)]
    metadata = FileMetadata.from_image(image)
    layers = []
    for index in range(channel_count):
        arrays = [level[index] for level in levels]
        if is_labels and arrays[0].nbytes <= _MAX_EDITABLE_BYTES:
            arrays = [np.array(arrays[0], order="C")]
        keywords = {
            "name": name if channel_count == 1 else f"{name} {channel_names[index]}",
            "multiscale": len(arrays) > 1,
            "metadata": {FILE_METADATA: replace(metadata, channel_index=index), **names},
            **create_transforms(image, image.label_axes),
        }
        if not is_labels:
            keywords["rgb"] = is_rgb
        if channel_count > 1 and not (is_labels or is_rgb):
            keywords["colormap"] = _CHANNEL_COLORMAPS[index % len(_CHANNEL_COLORMAPS)]
            keywords["blending"] = "additive"
        data = arrays if len(arrays) > 1 else arrays[0]
        layers.append((data, keywords, "labels" if is_labels else "image"))
    return layers
