"""Stores the names of a layer's labels in its metadata."""

from napari.layers import Layer

from napari_graphseg.workspace.label_names import LabelNames

NAMES_KEY = "graphseg_label_names"
_CLASS_NAMES_KEY = "graphseg_class_names"


def get_label_names(layer: Layer | None) -> LabelNames:
    """Return the names of the labels of `layer`. The mapping is replaced, never modified."""
    return {} if layer is None else layer.metadata.get(NAMES_KEY, {})


def set_label_names(layer: Layer, names: LabelNames) -> None:
    """Replace the names of `layer` without an undo step, and emit its ``metadata`` event."""
    _store_names(layer, NAMES_KEY, names)


def get_class_names(layer: Layer) -> LabelNames:
    """Return the names, by seed label, of the classes of the found objects in `layer`."""
    names: LabelNames = layer.metadata.get(_CLASS_NAMES_KEY, {})
    return names


def set_class_names(layer: Layer, names: LabelNames) -> None:
    """Replace the class names of `layer`, which are a copy of the names of the seeds."""
    _store_names(layer, _CLASS_NAMES_KEY, names)


def _store_names(layer: Layer, key: str, names: LabelNames) -> None:
    if names != layer.metadata.get(key, {}):
        layer.metadata[key] = dict(names)
        layer.events.metadata()
