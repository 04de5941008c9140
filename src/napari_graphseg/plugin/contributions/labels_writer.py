"""The npe2 writer that saves a Labels layer with its geometry, under File > Save."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import napari
from napari.layers import Labels
from napari_builtins.io import napari_write_labels  # type: ignore[import-untyped]

from napari_graphseg.core.chunked_arrays import DuckArray
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io import validate_no_overlap, write_labels
from napari_graphseg.plugin.layers.file_metadata import arrange_labels, describe_layer
from napari_graphseg.plugin.layers.layer_grid import get_layer_data
from napari_graphseg.plugin.layers.preview_metadata import BACKGROUND_KEY
from napari_graphseg.plugin.segment.file_controller import FileController
from napari_graphseg.plugin.segment.project_state import list_input_files
from napari_graphseg.workspace.replay import clear_label

_LAYER_ATTRIBUTES = (
    *("name", "metadata", "multiscale", "axis_labels"),
    *("units", "scale", "translate", "rotate", "shear", "affine"),
)


def write_labels_layer(path: str, data: DuckArray, attributes: Mapping[str, Any]) -> list[str]:
    """Write one Labels layer. A preview is completed on every frame, with a background of 0."""
    layer = Labels(data, visible=False, **{name: attributes[name] for name in _LAYER_ATTRIBUTES})
    viewer = napari.current_viewer()
    input_files: list[Path] = [] if viewer is None else list_input_files(viewer)
    labels = _complete_preview(get_layer_data(layer))
    if labels is None:
        labels = clear_label(get_layer_data(layer), layer.metadata.get(BACKGROUND_KEY, 0))
    try:
        arranged_labels = arrange_labels(labels, layer)
        like = describe_layer(layer)
    except InvalidInputError:
        if not _is_plain_tiff(path):
            raise
        # This writer takes priority over napari's, so it must accept the same axes.
        validate_no_overlap(path, input_files)
        napari_write_labels(path, labels, dict(attributes))
    else:
        write_labels(path, arranged_labels, like, inputs=input_files)
    return [path]


def _is_plain_tiff(path: str) -> bool:
    name = Path(path).name.lower()
    return name.endswith((".tif", ".tiff")) and not name.endswith((".ome.tif", ".ome.tiff"))


def _complete_preview(data: DuckArray) -> DuckArray:
    """Return the preview of all frames if `data` is the preview of an open widget, else None."""
    for controller in FileController.instances:
        if (labels := controller.complete_preview(data)) is not None:
            return labels
    return None
