"""Reads from the viewer what the table measures, and measures it on a worker thread."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from napari import Viewer
from napari.layers import Image, Labels

from napari_graphseg.core.axes import AxisRole, get_label_shape
from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import DuckArray, compute_fingerprint
from napari_graphseg.core.frames import iter_frames
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.measurement.objects import measure_labels
from napari_graphseg.measurement.project import resolve_class_names
from napari_graphseg.measurement.table import MeasurementTable, concatenate_tables
from napari_graphseg.plugin.layers import roles
from napari_graphseg.plugin.layers.file_metadata import (
    describe_layer,
    get_axis_roles,
    is_z_step_missing,
)
from napari_graphseg.plugin.layers.label_names import get_class_names, get_label_names
from napari_graphseg.plugin.layers.layer_grid import LayerGrid, get_layer_data, get_pyramid_levels
from napari_graphseg.plugin.layers.lineage import get_lineage
from napari_graphseg.plugin.layers.preview_metadata import (
    BACKGROUND_KEY,
    get_layer_object_classes,
    is_preview,
)
from napari_graphseg.plugin.layers.world_transforms import get_unit_symbol
from napari_graphseg.workspace.source import NO_UNIT, Source

LAYER_COLUMN = "layer"


@dataclass(frozen=True, eq=False)
class _LayerLabels:
    layer_id: str
    layer_name: str
    data: DuckArray
    background: int
    names: Mapping[int, str]
    classes: Mapping[int, str]
    parents: Mapping[int, int] | None


@dataclass(frozen=True, eq=False)
class LayerMeasurement:
    """The `table` of some layers on `grid`. `layer_ids` has the layer of each row."""

    table: MeasurementTable
    layer_ids: np.ndarray
    grid: LayerGrid
    time_axes: list[int]
    fingerprint: object

    def get_frame_mask(self, pixel: list[int]) -> np.ndarray:
        """Return whether each row is on the frame of `pixel`."""
        assert self.table.positions is not None
        frames = self.table.positions[:, self.time_axes]
        return np.asarray((frames == np.array(pixel)[self.time_axes]).all(axis=1))

    def find_row(self, layer_id: str, label: int, pixel: list[int]) -> int | None:
        """Return the row of an object on the frame of `pixel`, or None if there is none."""
        is_match = (self.table.rows["label"].to_numpy() == label) & (self.layer_ids == layer_id)
        rows = np.flatnonzero(is_match & self.get_frame_mask(pixel))
        return int(rows[0]) if len(rows) else None


@dataclass(frozen=True, eq=False)
class MeasurementRequest:
    """The arrays and metadata of the layers to measure. It refers to no layer."""

    layers: list[_LayerLabels]
    source: Source
    grid: LayerGrid
    has_image: bool
    paint_count: int
    """The number of strokes so far. The fingerprint of a large lazy array does not detect them."""

    @classmethod
    def from_layers(cls, viewer: Viewer, layers: list[Labels], paint_count: int) -> Self:
        """Describe `layers`, which share a grid, and every image on that grid."""
        grid = LayerGrid.from_layer(layers[0])
        images = find_images(viewer, grid)
        labels = [
            _LayerLabels(
                layer_id=roles.get_layer_id(layer),
                layer_name=layer.name,
                data=get_layer_data(layer),
                background=layer.metadata.get(BACKGROUND_KEY, 0),
                names=get_label_names(layer),
                classes=resolve_class_names(
                    get_layer_object_classes(layer), get_class_names(layer)
                ),
                parents=_find_parents(viewer, layer, [image for image, _ in images]),
            )
            for layer in layers
        ]
        return cls(labels, _create_source(layers[0], images), grid, bool(images), paint_count)

    def measure_layers(
        self, previous: LayerMeasurement | None, progress: ProgressCallback
    ) -> LayerMeasurement:
        """Measure the layers, or return `previous` if nothing has changed."""
        fingerprint = self._compute_fingerprint()
        if previous is not None and previous.fingerprint == fingerprint:
            return previous
        tables = [
            measure_labels(
                layer.data,
                self.source,
                layer_progress,
                layer.background,
                names=layer.names,
                classes=layer.classes,
                parents=layer.parents,
                intensities=self.has_image,
            )
            for layer, layer_progress in iter_frames(self.layers, progress)
        ]
        row_counts = [len(table.rows) for table in tables]
        positions = np.concatenate([np.asarray(table.positions) for table in tables])
        table = replace(concatenate_tables(tables), positions=positions)
        if len(tables) > 1:
            layer_names = [layer.layer_name for layer in self.layers]
            table = table.with_column(LAYER_COLUMN, np.repeat(layer_names, row_counts))
        layer_ids = np.repeat([layer.layer_id for layer in self.layers], row_counts)
        time_axes = self.source.get_axes(AxisRole.TIME)
        return LayerMeasurement(table, layer_ids, self.grid, time_axes, fingerprint)

    def _compute_fingerprint(self) -> object:
        box = BoundingBox.from_shape(self.grid.shape)
        layers = [
            vars(layer) | {"data": compute_fingerprint(layer.data, box)} for layer in self.layers
        ]
        source = self.source
        image = (source.compute_fingerprint(), source.names, source.unit)
        return layers, image, self.grid.to_world.tolist(), self.paint_count


def find_object_layers(viewer: Viewer, layer: Labels) -> list[Labels]:
    """Return `layer` alone or, if it is a preview or a committed layer, both of these."""
    grid = LayerGrid.from_layer(layer)
    for image, _ in find_images(viewer, grid):
        committed = roles.find_child_layers(viewer, roles.COMMITTED, image)
        previews = filter(is_preview, roles.find_child_layers(viewer, roles.OUTPUT, image))
        layers = [
            other for other in (*committed, *previews) if LayerGrid.from_layer(other).matches(grid)
        ]
        if layer in layers:
            return layers
    return [layer]


def find_images(viewer: Viewer, grid: LayerGrid) -> list[tuple[Image, DuckArray]]:
    """Return each input image that has a pyramid level on the label `grid`, with that level."""
    images = []
    for layer in viewer.layers:
        if isinstance(layer, Image) and roles.get_layer_role(layer) is None:
            for level in get_pyramid_levels(layer):
                shape = get_label_shape(level.shape, get_axis_roles(layer))
                if LayerGrid.from_layer(layer).with_shape(shape).matches(grid):
                    images.append((layer, level))
                    break
    return images


def _find_parents(viewer: Viewer, layer: Labels, images: list[Image]) -> Mapping[int, int] | None:
    """Return the parents of the tracks in `layer`, or None if its ids are not tracks."""
    for image in images:
        children = roles.find_child_layers(viewer, roles.get_layer_role(layer) or "", image)
        is_child = roles.get_layer_id(layer) in map(roles.get_layer_id, children)
        if is_child and get_lineage(image).has_tracks:
            return get_lineage(image).parents
    return None


def _create_source(labels: Labels, images: list[tuple[Image, DuckArray]]) -> Source:
    grid = LayerGrid.from_layer(labels)
    channels = images or [(labels, get_layer_data(labels))]
    reference = channels[0][0]
    axis_roles = get_axis_roles(reference)
    if not images:  # Each channel of a label image has separate objects, as each frame has.
        axis_roles = axis_roles.replace(AxisRole.CHANNEL, AxisRole.TIME)
    is_z_spatial = "z" in (
        name
        for name, role in zip(reference.axis_labels, axis_roles, strict=True)
        if role == AxisRole.SPACE
    )
    if is_z_spatial and is_z_step_missing(reference):
        raise InvalidInputError(
            f"The file of “{reference.name}” states a pixel size but no usable Z step. "
            "Enter the Voxel size in Segment from seeds."
        )
    unit = grid.units[max(axis_roles.rfind(AxisRole.SPACE), 0)]
    steps = grid.get_world_matrix((unit,) * grid.ndim)[:-1, :-1]
    source = Source(
        arrays=tuple(array for _, array in channels),
        names=tuple(layer.name for layer, _ in channels),
        roles=axis_roles,
        spacing=tuple(np.linalg.norm(steps, axis=0).tolist()),
        unit=get_unit_symbol(unit) or NO_UNIT,
    )
    with suppress(InvalidInputError):  # a table can have axes that no label file has
        source = replace(
            source, geometry=describe_layer(reference, axis_roles, grid.shape).geometry
        )
    return source
