"""Reads from the viewer what a project file stores besides its `Work`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Image, Layer

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.plugin.layers.file_metadata import describe_layer, get_file_metadata
from napari_graphseg.plugin.layers.layer_grid import get_transform_kwargs
from napari_graphseg.plugin.layers.roles import get_layer_id
from napari_graphseg.plugin.segment.input_panel import InputSnapshot
from napari_graphseg.workspace.autosave import SaveRequest
from napari_graphseg.workspace.label_geometry import GEOMETRY_KEY, PLACEMENT_KEY, encode_geometry

PATH_METADATA = "graphseg_path"
"""The key of the image's file in the metadata of a layer that was restored from a project."""
STYLES_KEY = "styles"


def get_layer_path(layer: Layer) -> str | None:
    """Return the file that `layer` was read from."""
    path: str | None = layer.source.path or layer.metadata.get(PATH_METADATA)
    return path


def list_input_files(viewer: Viewer, input_ids: frozenset[str] = frozenset()) -> list[Path]:
    """List the files of all Image layers, and of the other layers whose id is in `input_ids`."""
    files = []
    for layer in viewer.layers:
        is_image = isinstance(layer, Image)
        if (is_image or get_layer_id(layer) in input_ids) and (path := get_layer_path(layer)):
            files.append(Path(path))
        if is_image and (metadata := get_file_metadata(layer)):
            files += metadata.template.files
    return files


def create_save_request(
    snapshot: InputSnapshot, key: str, view: Mapping[str, Any] | None = None
) -> SaveRequest:
    """Describe the project of `snapshot` for `BackgroundSaver`. `view` is read if it is None."""
    image_paths = [get_layer_path(image) for image in snapshot.images]
    return SaveRequest(key, snapshot.work, image_paths, view or _encode_view(snapshot))


def _encode_view(snapshot: InputSnapshot) -> dict[str, Any]:
    source = snapshot.work.source
    transforms = get_transform_kwargs(snapshot.image, source.arrays[0].shape[: snapshot.image.ndim])
    transforms["units"] = [str(unit) for unit in transforms["units"]]
    view: dict[str, Any] = {
        PLACEMENT_KEY: {name: np.asarray(value).tolist() for name, value in transforms.items()},
        STYLES_KEY: [
            {
                "colormap": image.colormap.name,
                "blending": str(image.blending),
                "contrast_limits": [float(limit) for limit in image.contrast_limits],
            }
            for image in snapshot.images
        ],
    }
    try:
        like = describe_layer(snapshot.image, source.roles, source.shape)
    except InvalidInputError:
        return view  # no label file has these axes, but the project can still be saved
    return view | {GEOMETRY_KEY: encode_geometry(like)}
