"""The reversible operations on napari layers that make up the steps of the undo history."""

import sys
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Labels, Layer, Points
from numpy.typing import ArrayLike

from napari_graphseg.core.chunked_arrays import WritableArray
from napari_graphseg.core.sparse_labels import get_label_ids
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.plugin.layers.layer_grid import get_layer_data
from napari_graphseg.plugin.layers.preview_metadata import mark_edited
from napari_graphseg.workspace.label_changes import LabelChanges


def parse_paint_item(item: list[Any], shape: tuple[int, ...]) -> LabelChanges:
    """Convert the value of a napari ``paint`` event on an array of `shape`.

    Each atom of `item` is either a masked bounding box, from the brush, the bucket or a polygon,
    or the ``(coordinates, old_values, new_values)`` of `Labels.data_setitem`.
    """
    edits = []
    for atom in item:
        if hasattr(atom, "slice_key"):
            mask = np.ones(atom.old_values.shape, bool) if atom.mask is None else atom.mask
            starts = [axis_slice.start or 0 for axis_slice in atom.slice_key]
            coordinates = tuple(map(np.add, np.nonzero(mask), starts))
            atom = coordinates, atom.old_values, atom.new_value
        indices = np.ravel_multi_index(atom[0], shape, mode="wrap").ravel()
        old_values = np.ravel(atom[1])
        new_values = np.broadcast_to(np.ravel(atom[2]), indices.shape).astype(old_values.dtype)
        edits.append(LabelChanges(shape, indices, old_values, new_values))
    return LabelChanges.concatenate(edits)


@dataclass(frozen=True, eq=False)
class LabelsEdit:
    """A change to the pixels of a Labels layer."""

    layer: Labels
    changes: LabelChanges

    @classmethod
    def from_assignment(cls, layer: Labels, indices: np.ndarray, values: ArrayLike) -> "LabelsEdit":
        """Return the edit that writes `values` at the flat `indices` of `layer`."""
        return cls(layer, LabelChanges.from_assignment(get_layer_data(layer), indices, values))

    @property
    def nbytes(self) -> int:
        """The memory of the changes."""
        return self.changes.nbytes

    def validate(self) -> None:
        """Raise `InvalidInputError` if the layer's array no longer fits the changes."""
        if not self.changes.is_compatible_with(get_layer_data(self.layer)):
            raise InvalidInputError(
                f"The data of “{self.layer.name}” was replaced by an array of another shape or "
                "dtype, so its earlier edits cannot be undone or redone."
            )

    def apply(self) -> None:
        """Write the new values."""
        self.changes.apply(get_layer_data(self.layer))
        self.layer.refresh(extent=False)

    def revert(self) -> None:
        """Write the old values."""
        self.changes.revert(get_layer_data(self.layer))
        self.layer.refresh(extent=False)


class PreviewEdit:
    """A manual edit as displayed in a preview, which may be replaced or deleted at any time."""

    def __init__(self, preview: Labels, changes: LabelChanges) -> None:
        self._preview = weakref.ref(preview)
        self._changes = changes
        self.nbytes = changes.nbytes

    def validate(self) -> None:
        """Accept any state: the corrections layer stores the edit, and the preview is derived."""

    def apply(self) -> None:
        """Display the new values."""
        self._update_preview(self._changes.apply)

    def revert(self) -> None:
        """Display the old values."""
        self._update_preview(self._changes.revert)

    def _update_preview(self, write: Callable[[WritableArray], None]) -> None:
        preview = self._preview()
        if preview is not None and self._changes.is_compatible_with(get_layer_data(preview)):
            write(get_layer_data(preview))
            mark_edited(preview, self._changes.points)
            preview.refresh(extent=False)


@dataclass(frozen=True, eq=False)
class MetadataEdit:
    """The replacement of the value of `key` in a layer's metadata. None is a missing value."""

    layer: Layer
    key: str
    old_value: object
    new_value: object

    @classmethod
    def from_assignment(cls, layer: Layer, key: str, value: object) -> "MetadataEdit":
        """Return the edit that stores `value`, which must not be modified afterward."""
        return cls(layer, key, layer.metadata.get(key), value)

    @property
    def nbytes(self) -> int:
        """The memory of the new value, without that of its items."""
        return sys.getsizeof(self.new_value)

    def validate(self) -> None:
        """Accept any state: the edit replaces the whole value."""

    def apply(self) -> None:
        """Store the new value."""
        self._store_value(self.new_value)

    def revert(self) -> None:
        """Store the old value."""
        self._store_value(self.old_value)

    def _store_value(self, value: object) -> None:
        if value is None:
            self.layer.metadata.pop(self.key, None)
        else:
            self.layer.metadata[self.key] = value
        self.layer.events.metadata()


@dataclass(frozen=True, eq=False)
class PointsState:
    """A copy of the coordinates and the feature table of a Points layer."""

    coordinates: np.ndarray
    features: Any

    @classmethod
    def from_layer(cls, layer: Points) -> "PointsState":
        """Copy the current state of `layer`."""
        return cls(np.array(layer.data), layer.features.copy())

    def select(self, mask: np.ndarray) -> "PointsState":
        """Return the points where `mask` is True."""
        return PointsState(self.coordinates[mask], self.features[mask].reset_index(drop=True))

    def equals(self, other: "PointsState") -> bool:
        """Return whether both have the same points with the same features."""
        if not np.array_equal(self.coordinates, other.coordinates):
            return False
        return not len(self.coordinates) or bool(self.features.equals(other.features))

    def write(self, layer: Points) -> None:
        """Set the points of `layer`, and preserve the label of the next point."""
        defaults = layer.feature_defaults.iloc[0].to_dict() if layer.features.shape[1] else {}
        layer.selected_data = set()
        layer.data = self.coordinates.copy()
        if len(self.coordinates):
            layer.features = self.features.copy()
        if defaults.keys() == set(layer.features):
            layer.feature_defaults = defaults


@dataclass(frozen=True, eq=False)
class PointsEdit:
    """A change to a Points layer."""

    layer: Points
    old_state: PointsState
    new_state: PointsState

    @property
    def nbytes(self) -> int:
        """The memory of the coordinates."""
        return self.old_state.coordinates.nbytes + self.new_state.coordinates.nbytes

    def validate(self) -> None:
        """Accept any state: the edit replaces all points."""

    def apply(self) -> None:
        """Write the new state."""
        self.new_state.write(self.layer)

    def revert(self) -> None:
        """Write the old state."""
        self.old_state.write(self.layer)


@dataclass(eq=False)
class LayerDeletion:
    """The removal of `layer` from `index` in the viewer's layer list.

    Attributes
    ----------
    replacement : Layer, optional
        A layer that was added afterwards for the same `role`. If it is empty, undoing the
        deletion puts `layer` in its place, under its name. Redoing the deletion reverses that.
    """

    viewer: Viewer
    layer: Layer
    role: str
    index: int
    replacement: Layer | None = None

    @property
    def nbytes(self) -> int:
        """The memory of the layer's array, or 0 if that is chunked."""
        return self.layer.data.nbytes if isinstance(self.layer.data, np.ndarray) else 0

    def validate(self) -> None:
        """Accept any state: a layer can always be added or removed."""

    def apply(self) -> None:
        """Remove the layer, and add its replacement."""
        self._swap_layers(self.layer, self.replacement)

    def revert(self) -> None:
        """Add the layer, and remove an empty replacement."""
        is_unused = self.replacement is not None and _is_empty(self.replacement)
        self._swap_layers(self.replacement if is_unused else None, self.layer)

    def _swap_layers(self, removed: Layer | None, added: Layer | None) -> None:
        layers = self.viewer.layers
        if removed is not None and removed in layers:
            layers.remove(removed)
            if added is not None:
                added.name = removed.name
        if added is not None and added not in layers:
            layers.insert(min(self.index, len(layers)), added)


def _is_empty(layer: Layer) -> bool:
    if isinstance(layer, Points):
        return not len(layer.data)
    return not get_label_ids(get_layer_data(layer))
