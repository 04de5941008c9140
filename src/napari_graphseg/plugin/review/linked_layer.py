"""A second layer on the array of another, because a napari layer displays only one plane."""

from collections.abc import Callable
from functools import partial

from napari.layers import Labels, Layer
from napari.utils.events import Event, EventEmitter

from napari_graphseg.plugin.layers.layer_grid import (
    RasterLayer,
    get_transform_kwargs,
    set_transforms,
)
from napari_graphseg.plugin.layers.multiscale_labels import MultiscaleLabels

_DISPLAY_ATTRIBUTES = (
    *("visible", "opacity", "blending", "colormap"),
    *("contrast_limits", "gamma", "contour", "show_selected_label"),
)
_BRUSH_ATTRIBUTES = (
    *("mode", "selected_label", "brush_size"),
    *("preserve_labels", "contiguous", "n_edit_dimensions"),
)
"""The attributes of a Labels layer that keys can change in any view."""
_TRANSFORM_EVENT_NAMES = ("scale", "translate", "rotate", "shear", "affine", "units")


class LinkedLayer:
    """Maintains `layer`, which shares the array and follows the attributes of `source`.

    A stroke on `layer` is reported as a ``paint`` event of `source`, with the further attribute
    ``plane_axes``, so the preview and the undo history treat it like any other.
    """

    def __init__(self, source: RasterLayer, plane_axes: tuple[int, int]) -> None:
        self.source = source
        self._plane_axes = plane_axes
        self._connections: list[tuple[EventEmitter, Callable[[Event], None]]] = []
        self._is_copying = False
        data, state, layer_type = source.as_layer_data_tuple()
        state = {**state, "metadata": {}}
        if isinstance(source, MultiscaleLabels):
            self.layer: Layer = MultiscaleLabels(data, **state)
        else:
            self.layer = Layer.create(data, state, layer_type)
        self._connect(source.events.data, self._copy_data)
        self._connect(source.events.set_data, self._refresh_layer)
        for name in _TRANSFORM_EVENT_NAMES:
            self._connect(getattr(source.events, name), self._copy_transforms)
        for name in _DISPLAY_ATTRIBUTES:
            if hasattr(source.events, name):
                self._link_attribute(name, source, self.layer)
        if isinstance(source, Labels):
            for name in _BRUSH_ATTRIBUTES:
                self._link_attribute(name, source, self.layer)
                self._link_attribute(name, self.layer, source)
            self._connect(source.events.paint, self._refresh_layer)
            self._connect(self.layer.events.paint, self._forward_stroke)
            # The history replaces these methods of `source` when it starts to track it.
            self.layer.undo = lambda: source.undo()
            self.layer.redo = lambda: source.redo()

    def disconnect(self) -> None:
        """Stop following `source`."""
        for emitter, callback in self._connections:
            emitter.disconnect(callback)
        self._connections = []

    def _connect(self, emitter: EventEmitter, callback: Callable[[Event], None]) -> None:
        emitter.connect(callback)
        self._connections.append((emitter, callback))

    def _link_attribute(self, name: str, origin: Layer, target: Layer) -> None:
        if name != "colormap":  # The constructor has set it, and setting it is slow.
            self._copy_attribute(name, origin, target)
        callback = partial(self._copy_attribute, name, origin, target)
        self._connect(getattr(origin.events, name), lambda _: callback())

    def _copy_attribute(self, name: str, origin: Layer, target: Layer) -> None:
        if self._is_copying:
            return
        self._is_copying = True
        try:
            setattr(target, name, getattr(origin, name))
        finally:
            self._is_copying = False

    def _copy_data(self, _: Event) -> None:
        self.layer.data = self.source.data

    def _copy_transforms(self, _: Event) -> None:
        set_transforms(self.layer, get_transform_kwargs(self.source))

    def _refresh_layer(self, _: Event) -> None:
        self.layer.refresh(thumbnail=False, extent=False)

    def _forward_stroke(self, event: Event) -> None:
        self.source.events.paint(value=event.value, plane_axes=self._plane_axes)
        self.source.refresh(extent=False)
