"""Creates and finds the plugin's layers, which store their role and parents in their metadata."""

from typing import Any, TypeVar

import numpy as np
from napari import Viewer
from napari.layers import Labels, Layer

from napari_graphseg.core.chunked_arrays import ChunkedArray, allocate_zeros, copy_blocks
from napari_graphseg.plugin.layers.layer_grid import (
    LayerGrid,
    RasterLayer,
    get_layer_data,
    get_transform_kwargs,
    inherit_file_metadata,
)
from napari_graphseg.plugin.layers.multiscale_labels import allocate_labels, create_paintable_labels
from napari_graphseg.workspace.pyramid import build_pyramid

ROLE_KEY = "graphseg_role"
_PARENT_IDS_KEY = "graphseg_parent_ids"

# The values of `ROLE_KEY`.
SEEDS = "seeds"
OUTPUT = "output"
COMMITTED = "committed"
PROPAGATED = "propagated"
CORRECTIONS = "corrections"
OPTION = "option"
TOOL = "tool"
FOUND_SEEDS = "found seeds"
SURFACES = "surfaces"
MARKER = "marker"

_BRUSH_SIZE_DIVISOR = 80  # the longer side of a plane divided by the default brush size
_MIN_BRUSH_SIZE = 2
_MAX_BRUSH_SIZE = 12

WrappedT = TypeVar("WrappedT")


def get_layer_id(layer: Layer) -> str:
    """Return an id that is unaffected by renaming `layer`, and by napari's plugin proxies."""
    return str(layer.unique_id)


def unwrap_proxy(wrapped: WrappedT) -> WrappedT:
    """Return the layer or viewer inside napari's plugin proxy, or `wrapped` if it is no proxy."""
    return getattr(wrapped, "__wrapped__", wrapped)


def find_layer(viewer: Viewer, layer_id: str | None) -> Layer | None:
    """Return the layer with `layer_id`, or None if it is not in `viewer`."""
    return next((layer for layer in viewer.layers if get_layer_id(layer) == layer_id), None)


def get_layer_role(layer: Layer) -> str | None:
    """Return the role of `layer`, such as `SEEDS`, or None if the plugin did not create it."""
    return layer.metadata.get(ROLE_KEY)


def get_seeds_layer_kwargs(image_name: str) -> dict[str, Any]:
    """Return the keyword arguments of a seeds layer, except its transforms."""
    return {"name": f"{image_name} seeds", "opacity": 1.0, "metadata": {ROLE_KEY: SEEDS}}


def add_seeds_layer(
    viewer: Viewer, image: RasterLayer, shape: tuple[int, ...] | None = None, **layer_kwargs: Any
) -> Labels:
    """Add an empty seeds layer of `shape` with the extent of `image`, in paint mode."""
    shape = shape or LayerGrid.from_layer(image).shape
    seeds = create_paintable_labels(
        allocate_labels(shape, np.uint16, image),
        **get_seeds_layer_kwargs(image.name) | layer_kwargs,
        **get_transform_kwargs(image, shape),
    )
    viewer.add_layer(seeds)
    inherit_file_metadata(seeds, image)
    activate_brush(seeds)
    return seeds


def activate_brush(seeds: Labels) -> None:
    """Switch `seeds` to paint mode, with a brush size that is proportional to its planes."""
    brush_size = round(max(get_layer_data(seeds).shape[-2:]) / _BRUSH_SIZE_DIVISOR)
    seeds.brush_size = min(max(_MIN_BRUSH_SIZE, brush_size), _MAX_BRUSH_SIZE)
    seeds.mode = "paint"


def create_labels_layer(
    data: ChunkedArray, name: str, role: str, transforms: dict[str, Any], **layer_kwargs: Any
) -> Labels:
    """Create a layer with `role`. It is multiscale if it is too large to render."""
    layer_kwargs |= {"name": name, "metadata": {ROLE_KEY: role}}
    return create_paintable_labels(data, **layer_kwargs, **transforms)


def add_corrections_layer(viewer: Viewer, preview: Labels) -> Labels:
    """Add the hidden layer that stores the manual edits of `preview`, directly below it."""
    data = allocate_zeros(get_layer_data(preview).shape, np.uint32)
    name = f"{preview.name} corrections"
    transforms = get_transform_kwargs(preview)
    layer = create_labels_layer(data, name, CORRECTIONS, transforms, visible=False)
    layer.metadata[_PARENT_IDS_KEY] = list(preview.metadata[_PARENT_IDS_KEY])
    _insert_unselected(viewer, layer, viewer.layers.index(preview))
    return layer


def widen_dtype(layer: Labels, max_id: int) -> None:
    """Convert the array of `layer` to a wider dtype, if its dtype cannot represent `max_id`."""
    labels = get_layer_data(layer)
    if max_id <= np.iinfo(labels.dtype).max:
        return
    widened = allocate_zeros(labels.shape, np.min_scalar_type(max_id))
    copy_blocks(labels, widened)
    layer.data = build_pyramid(widened) if layer.multiscale else widened


def insert_layer(viewer: Viewer, layer: Layer, image: RasterLayer, seeds: Layer | None) -> None:
    """Insert `layer` above `image` and, if possible, below `seeds`. The selection is unchanged."""
    layer_ids = [get_layer_id(other) for other in viewer.layers]
    seeds_id = None if seeds is None else get_layer_id(seeds)
    index = layer_ids.index(seeds_id) if seeds_id in layer_ids else len(layer_ids)
    min_index = layer_ids.index(get_layer_id(image)) + 1
    inherit_file_metadata(layer, image)
    _insert_unselected(viewer, layer, max(index, min_index))


def set_parent_layers(layer: Layer, *parents: Layer | None) -> None:
    """Add `parents` to the metadata of `layer`, so that `find_child_layers` finds it."""
    parent_ids = _get_layer_ids(parents).union(layer.metadata.get(_PARENT_IDS_KEY, ()))
    layer.metadata[_PARENT_IDS_KEY] = sorted(parent_ids)


def find_child_layers(viewer: Viewer, role: str, *parents: Layer | None) -> list[Layer]:
    """Return the layers with `role` that belong to any of `parents`, topmost first."""
    parent_ids = _get_layer_ids(parents)
    children = [
        layer
        for layer in viewer.layers
        if get_layer_role(layer) == role
        and not parent_ids.isdisjoint(layer.metadata.get(_PARENT_IDS_KEY, ()))
    ]
    return children[::-1]


def _get_layer_ids(layers: tuple[Layer | None, ...]) -> set[str]:
    return {get_layer_id(layer) for layer in layers if layer is not None}


def _insert_unselected(viewer: Viewer, layer: Layer, index: int) -> None:
    active_layer = viewer.layers.selection.active
    viewer.layers.insert(index, layer)
    if active_layer is not None:
        viewer.layers.selection.active = active_layer
