"""A further view of the viewer's layers, in another plane through the same point."""

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels
from napari.utils.events import Event

from napari_graphseg.plugin.layers.navigation import guard_slider_ranges
from napari_graphseg.plugin.layers.roles import get_layer_id
from napari_graphseg.plugin.review.linked_layer import LinkedLayer


class PlaneView:
    """Maintains `model`, which displays the Image and Labels layers of `viewer` in another plane.

    Parameters
    ----------
    viewer : ViewerModel
    plane_axes : tuple of int
        The vertical and the horizontal axis, as negative indices.
    min_ndim : int
        Layers with fewer axes do not extend through the volume, and are omitted.
    """

    def __init__(self, viewer: ViewerModel, plane_axes: tuple[int, int], min_ndim: int) -> None:
        self.model = ViewerModel()
        self.plane_axes = plane_axes
        self._viewer = viewer
        self._min_ndim = min_ndim
        self._links: dict[str, LinkedLayer] = {}
        self._is_updating = False
        guard_slider_ranges(self.model)
        self.model.keymap.update(viewer.keymap)
        self._update_layers()
        self.model.reset_view()
        self._connections = [
            (viewer.layers.events.inserted, self._update_layers),
            (viewer.layers.events.removed, self._update_layers),
            (viewer.layers.events.reordered, self._update_layers),
            (viewer.layers.selection.events.active, self._copy_selection),
            (viewer.dims.events.point, self._copy_point),
            (self.model.dims.events.point, self._report_point),
        ]
        for emitter, callback in self._connections:
            emitter.connect(callback, position="last")

    def disconnect(self) -> None:
        """Stop following the viewer, and release its arrays."""
        for emitter, callback in self._connections:
            emitter.disconnect(callback)
        for link in self._links.values():
            link.disconnect()
        self._links = {}
        self.model.layers.clear()

    def _update_layers(self, _: Event | None = None) -> None:
        sources = {
            get_layer_id(layer): layer
            for layer in self._viewer.layers
            if isinstance(layer, Image | Labels) and layer.ndim >= self._min_ndim
        }
        layers = self.model.layers
        self._is_updating = True
        try:
            for layer_id in self._links.keys() - sources.keys():
                link = self._links.pop(layer_id)
                link.disconnect()
                layers.remove(link.layer)
            for index, (layer_id, source) in enumerate(sources.items()):
                if layer_id not in self._links:
                    self._links[layer_id] = LinkedLayer(source, self.plane_axes)
                    layers.insert(index, self._links[layer_id].layer)
                elif layers[index] is not self._links[layer_id].layer:
                    layers.move(layers.index(self._links[layer_id].layer), index)
            if layers:
                ndim = self.model.dims.ndim
                displayed = [axis % ndim for axis in self.plane_axes]
                self.model.dims.order = (*np.delete(range(ndim), displayed).tolist(), *displayed)
        finally:
            self._is_updating = False
        self._copy_point()
        self._copy_selection()

    def _copy_selection(self, _: Event | None = None) -> None:
        active_layer = self._viewer.layers.selection.active
        link = None if active_layer is None else self._links.get(get_layer_id(active_layer))
        self.model.layers.selection.active = None if link is None else link.layer

    def _copy_point(self, _: Event | None = None) -> None:
        self._transfer_point(self._viewer, self.model)

    def _report_point(self, _: Event) -> None:
        self._transfer_point(self.model, self._viewer)

    def _transfer_point(self, origin: ViewerModel, target: ViewerModel) -> None:
        if self._is_updating or not self._links:
            return
        self._is_updating = True
        try:
            move_sliders(target, origin.dims.point)
        finally:
            self._is_updating = False


def move_sliders(viewer: ViewerModel, point: tuple[float, ...]) -> None:
    """Move the sliders of `viewer` to the world position `point`, aligned at the last axis."""
    count = min(len(point), viewer.dims.ndim)
    viewer.dims.point = (*viewer.dims.point[:-count], *point[-count:])
