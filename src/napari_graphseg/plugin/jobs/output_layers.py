"""Displays job results as layers, without overwriting a layer that the user has modified."""

from collections.abc import Hashable
from dataclasses import dataclass

from napari import Viewer
from napari.layers import Image, Labels, Layer, Points
from napari.utils.events import Event

from napari_graphseg.core.chunked_arrays import compute_checksum
from napari_graphseg.plugin.layers.layer_grid import LayerGrid, get_layer_data
from napari_graphseg.plugin.layers.roles import find_layer, get_layer_id, insert_layer

_INHERITED_ATTRIBUTES = ("opacity", "blending", "contour")
"""The display settings that a layer takes from the one that it replaces."""


@dataclass(frozen=True)
class _OutputRecord:
    layer_id: str
    fingerprint: Hashable


class OutputLayerManager:
    """Tracks the latest output layer for each image and key.

    A new result reuses the layer of the previous one. If that layer was modified, it stays in
    the viewer and the result gets a new layer. Modifications are detected by checksum, because
    scripts and other plugins edit arrays without emitting an event.
    """

    def __init__(self, viewer: Viewer) -> None:
        self._viewer = viewer
        self._records: dict[tuple[str, Hashable], _OutputRecord] = {}
        self._painted_layer_ids: set[str] = set()

    def find_output(self, image: Image, key: Hashable) -> Layer | None:
        """Return the latest layer for `image` and `key`, if it is still in the viewer."""
        record = self._records.get((get_layer_id(image), key))
        return None if record is None else find_layer(self._viewer, record.layer_id)

    def update_output(self, image: Image, key: Hashable, data: object) -> Layer | None:
        """Assign `data` to the latest layer and return it, or return None if it is not reusable.

        The layer must be unmodified and on the grid of `image`. This is faster than
        `show_output`, for results that are updated after each stroke.
        """
        layer = self._find_unmodified_output(image, key)
        if layer is None or not LayerGrid.from_layer(layer).matches(LayerGrid.from_layer(image)):
            return None
        layer.data = data
        layer.visible = True
        return self._record_output(image, key, layer)

    def show_output(self, image: Image, key: Hashable, layer: Layer, below: Layer | None) -> Layer:
        """Replace the latest layer by `layer` if it is unmodified, or else call `add_output`.

        Return the displayed layer.
        """
        previous = self._find_unmodified_output(image, key)
        if previous is None:
            return self.add_output(image, key, layer, below)
        if isinstance(previous, Points) and _have_same_grid(previous, layer):
            # Updated in place, because another widget may use these points as its seeds.
            _copy_points(layer, previous)
            layer = previous
        else:
            self._replace_layer(previous, layer, image)
        return self._record_output(image, key, layer)

    def add_output(self, image: Image, key: Hashable, layer: Layer, below: Layer | None) -> Layer:
        """Insert `layer` above `image` and below `below`, as the latest layer for `key`."""
        insert_layer(self._viewer, layer, image, below)
        return self._record_output(image, key, layer)

    def remove_layer(self, layer: Layer) -> None:
        """Remove `layer` from the viewer. Another active layer stays active."""
        selection = self._viewer.layers.selection
        active_layer = selection.active
        self._viewer.layers.remove(layer)
        if active_layer is not None and get_layer_id(active_layer) != get_layer_id(layer):
            selection.active = active_layer

    def _replace_layer(self, previous: Layer, layer: Layer, image: Image) -> None:
        for attribute in _INHERITED_ATTRIBUTES:
            if hasattr(previous, attribute):
                setattr(layer, attribute, getattr(previous, attribute))
        insert_layer(self._viewer, layer, image, previous)
        self.remove_layer(previous)
        layer.name = previous.name  # Assigned last, or napari would add a suffix.

    def _find_unmodified_output(self, image: Image, key: Hashable) -> Layer | None:
        layer = self.find_output(image, key)
        if layer is None or get_layer_id(layer) in self._painted_layer_ids:
            return None
        record = self._records[get_layer_id(image), key]
        return layer if record.fingerprint == _compute_layer_fingerprint(layer) else None

    def _record_output(self, image: Image, key: Hashable, layer: Layer) -> Layer:
        record = _OutputRecord(get_layer_id(layer), _compute_layer_fingerprint(layer))
        self._records[get_layer_id(image), key] = record
        if isinstance(layer, Labels):
            layer.events.paint.connect(self._on_painted)
        return layer

    def _on_painted(self, event: Event) -> None:
        # The layer is not reused even if the edit is undone: a redo would corrupt a new result.
        self._painted_layer_ids.add(get_layer_id(event.source))


def _compute_layer_fingerprint(layer: Layer) -> Hashable:
    if isinstance(layer, Points):
        return compute_checksum(layer.data), layer.features.to_csv()
    return compute_checksum(get_layer_data(layer))


def _have_same_grid(first: Layer, second: Layer) -> bool:
    return LayerGrid.from_layer(first).matches(LayerGrid.from_layer(second))


def _copy_points(source: Points, target: Points) -> None:
    target.selected_data = set()
    target.data = source.data
    target.features = source.features
    target.visible = True
