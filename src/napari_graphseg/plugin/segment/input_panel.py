"""The controls that define the `Work`, and the snapshot that is read from them."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from magicgui.widgets import CheckBox, ComboBox, SpinBox
from napari import Viewer
from napari.layers import Image, Labels, Layer, Points, Shapes
from napari.utils.events import Event
from qtpy.QtCore import QObject, Signal

from napari_graphseg.core.axes import AxisRole
from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import DuckArray
from napari_graphseg.core.sparse_labels import SparseLabels
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.methods import DEFAULT_METHOD, METHODS
from napari_graphseg.plugin.controls.axis_controls import AxisControls, store_settings
from napari_graphseg.plugin.controls.layer_selectors import InputLayerSelector, LayerComboBox
from napari_graphseg.plugin.controls.options_form import OptionsForm
from napari_graphseg.plugin.layers import conversion, roles
from napari_graphseg.plugin.layers.alignment import align_layer, validate_orientation
from napari_graphseg.plugin.layers.label_names import get_label_names
from napari_graphseg.plugin.layers.layer_grid import (
    SETTINGS,
    LayerGrid,
    get_layer_data,
    get_transform_kwargs,
)
from napari_graphseg.plugin.layers.lineage import get_lineage
from napari_graphseg.plugin.layers.multiscale_labels import allocate_labels
from napari_graphseg.plugin.layers.navigation import get_current_pixel
from napari_graphseg.plugin.layers.preview_metadata import (
    OBJECT_CLASSES_KEY,
    get_layer_object_classes,
    is_preview,
)
from napari_graphseg.plugin.layers.roles import COMMITTED, CORRECTIONS, PROPAGATED, get_layer_id
from napari_graphseg.plugin.layers.watcher import LayerWatcher
from napari_graphseg.plugin.segment.task_selector import TASK_OPTIONS, TaskSelector, has_task_option
from napari_graphseg.plugin.segment.transform_sync import TransformSynchronizer
from napari_graphseg.workspace.source import Source
from napari_graphseg.workspace.task import Task
from napari_graphseg.workspace.work import DEFAULT_BACKGROUND_ID, Work

if TYPE_CHECKING:
    from napari_graphseg.models import Model

FOUND_OBJECTS_SETTING = "found_objects"
"""In an image's settings, the found objects of a loaded project until a preview replaces them."""
_MAX_BACKGROUND_ID = 65535


@dataclass(frozen=True, eq=False, kw_only=True)
class InputSnapshot:
    """The `Work` at one moment, and the layers that it was read from."""

    work: Work
    grid: LayerGrid
    box: BoundingBox
    """The part of `grid` on the displayed frame and slice."""
    images: list[Image]
    seeds: Labels | Points | None
    committed: Labels | None
    propagated: Labels | None
    corrections: Labels | None
    input_layer_ids: frozenset[str]
    """The layers that are selected as seeds, mask, committed objects or an array option."""

    @property
    def image(self) -> Image:
        """The selected image. The other `images` are further channels."""
        return self.images[0]

    @property
    def transforms(self) -> dict[str, Any]:
        """The keyword arguments that position a layer on `grid`."""
        return get_transform_kwargs(self.image, self.grid.shape)


class InputPanel(QObject):
    """Holds the input controls, and emits `changed` whenever the `Work` may have changed."""

    changed = Signal()

    def __init__(self, viewer: Viewer, parent: QObject) -> None:
        super().__init__(parent)
        self.viewer = viewer
        self.watcher = LayerWatcher(self)
        self._transform_synchronizer = TransformSynchronizer(viewer)
        self._watched_layer_ids: list[str] = []
        self._emitted_snapshot: InputSnapshot | None = None
        self._is_open = False
        self._model: Model | None = None

        self.selector = InputLayerSelector(viewer, (Labels, Points))
        self.image = self.selector.image
        self.seeds = self.selector.seeds
        self.axes = AxisControls(viewer, self.watcher.schedule_update, starts_at_finest_level=True)
        choices = [(method.title, name) for name, method in METHODS.items()]
        self.method = ComboBox(label="Method", choices=choices, value=DEFAULT_METHOD)
        self.task = TaskSelector(viewer, self)
        self.forms = {
            name: OptionsForm(viewer, method.options, TASK_OPTIONS)
            for name, method in METHODS.items()
        }
        (self.prior,) = self.forms[DEFAULT_METHOD].layer_controls
        self.slice_only = CheckBox(
            text="This slice only", tooltip="Segment the displayed slice, not the whole volume."
        )
        self.roi = LayerComboBox(
            viewer, Shapes, label="Region", tooltip="Read and segment only inside these shapes."
        )
        self.mask = LayerComboBox(
            viewer, Labels, label="Mask", tooltip="Segment only where this layer is not 0."
        )
        self.committed = LayerComboBox(
            viewer, Labels, label="Commit to", tooltip="With none, Commit adds a layer."
        )
        self.background = SpinBox(
            label="Background",
            value=DEFAULT_BACKGROUND_ID,
            min=0,
            max=_MAX_BACKGROUND_ID,
            tooltip="This label is never committed, and is exported as 0.",
        )
        self.background.native.setSpecialValueText("None (classes)")
        # The selections that each image stores in its metadata, by key.
        self._per_image_controls = {
            "roi": self.roi,
            "mask": self.mask,
            "committed": self.committed,
            "prior": self.prior,
        }
        self._load_image_settings()
        self._connect_controls()

    @property
    def model(self) -> "Model | None":
        """The model that is applied to the selected image."""
        return self._model

    def set_model(self, model: "Model | None") -> None:
        """Apply `model`, and select its task and method. Selecting others removes it."""
        if model is not None:
            self.method.value = DEFAULT_METHOD
            self.task.value = Task.ALL_OBJECTS if model.instances else Task.CLASSES
            self.task.filter_form.set_values(asdict(model.options))
        self._model = model
        self.watcher.schedule_update()

    def set_open(self, is_open: bool) -> None:
        """Connect to the viewer's events, or disconnect from them."""
        layer_events = self.viewer.layers.events
        dims_events = self.viewer.dims.events
        connections = [
            (layer_events.inserted, self._on_layers_changed),
            (layer_events.removed, self._on_layers_changed),
            (layer_events.renamed, self._on_view_changed),
            (dims_events.point, self._on_view_changed),
            (dims_events.order, self._on_view_changed),
        ]
        for emitter, callback in connections:
            if is_open:
                emitter.connect(callback)
            else:
                emitter.disconnect(callback)
        self._is_open = is_open
        self._watched_layer_ids = []
        self.watcher.set_layers()
        if is_open:
            self._transform_synchronizer.update_layers(self.image.layer, self.seeds.layer)
            self._watch_layers()
            self.watcher.schedule_update()

    def get_snapshot(self) -> InputSnapshot:
        """Read the controls and their layers.

        Raises
        ------
        InvalidInputError
            If no image is selected, a control is invalid, or a layer does not fit the image.
        """
        if self._emitted_snapshot is not None:
            return self._emitted_snapshot
        image = self.selector.require_image()
        source, grid = self.axes.get_source(image)
        seeds = self.seeds.layer
        mask = self.mask.layer
        roi = self.roi.layer
        committed = self._resolve_committed_layer(image, grid)
        propagated = self._find_child_layer(PROPAGATED, image, grid)
        corrections = self._find_child_layer(CORRECTIONS, image, grid)
        values = self.forms[self.method.value].get_values()
        values |= self.task.get_options(self.method.value)
        found_objects, found_classes = self._read_found_objects(image, grid)
        option_layers = {name: value for name, value in values.items() if isinstance(value, Layer)}
        selections = (seeds, mask, committed, *option_layers.values())
        input_layers = [layer for layer in selections if layer is not None]
        for layer in input_layers:
            validate_orientation(layer, image)
        prior_names = get_label_names(self.prior.layer) if option_layers else {}
        model_names = {} if self._model is None else self._model.class_names
        no_seeds = SparseLabels.create_empty(grid.shape, np.uint16)
        work = Work(
            source=source,
            seeds=no_seeds if seeds is None else conversion.read_seeds(seeds, grid),
            propagated_seeds=None if propagated is None else get_layer_data(propagated),
            corrections=None if corrections is None else get_layer_data(corrections),
            committed=None if committed is None else get_layer_data(committed),
            mask=None if mask is None else conversion.read_mask(mask, grid),
            region=() if roi is None else conversion.read_roi(roi, grid),
            method=self.method.value,
            options={name: value for name, value in values.items() if name not in option_layers},
            arrays={
                name: conversion.read_option(layer, image, grid)
                for name, layer in option_layers.items()
            },
            slice_axis=self._get_slice_axis(source),
            background=self.background.value,
            allows_unpainted_background=True,
            found_objects=found_objects,
            object_classes={**get_layer_object_classes(committed), **found_classes},
            model=self._model,
            seed_names={**prior_names, **model_names, **get_label_names(seeds)},
            committed_names=get_label_names(committed),
            lineage=get_lineage(image),
        )
        return InputSnapshot(
            work=work,
            grid=grid,
            box=work.get_box_at(get_current_pixel(self.viewer, grid)),
            images=self.axes.get_layers(image),
            seeds=seeds,
            committed=committed,
            propagated=propagated,
            corrections=corrections,
            input_layer_ids=frozenset(map(get_layer_id, input_layers)),
        )

    def add_layer(self, snapshot: InputSnapshot, role: str) -> Labels:
        """Add an empty layer with the role `COMMITTED` or `PROPAGATED`."""
        data = allocate_labels(snapshot.grid.shape, np.uint16, snapshot.image)
        name = f"{snapshot.image.name} {role}"
        layer = roles.create_labels_layer(data, name, role, snapshot.transforms, opacity=0.6)
        roles.set_parent_layers(layer, snapshot.image, snapshot.seeds)
        roles.insert_layer(self.viewer, layer, snapshot.image, snapshot.seeds)
        if role == COMMITTED:
            self.committed.select_layer(layer)
        return layer

    def _connect_controls(self) -> None:
        self.image.changed.connect(self._load_image_settings)
        self.task.changed.connect(self._on_task_changed)
        self.method.changed.connect(self._on_method_changed)
        for combo_box in (self.prior, self.mask):
            combo_box.changed.connect(partial(self._reserve_layer, combo_box))
        for key, combo_box in self._per_image_controls.items():
            combo_box.changed.connect(partial(self._store_image_setting, key))
        self.background.changed.connect(partial(self._store_image_setting, "background"))
        controls = (self.image, self.seeds, self.method, self.slice_only, self.background)
        for control in (*controls, *self._per_image_controls.values()):
            control.changed.connect(self.watcher.schedule_update)
        aligned_controls = [self.mask, self.committed]
        for form in self.forms.values():
            aligned_controls += form.layer_controls
        for combo_box in aligned_controls:
            combo_box.changed.connect(partial(self._align_selected_layer, combo_box), max_args=0)
        for form in (*self.forms.values(), self.task.filter_form):
            form.connect_changed(self.watcher.schedule_debounced_update)
        self.watcher.changed.connect(self._emit_changed)

    def _on_task_changed(self) -> None:
        task = self.task.value
        self._model = None
        if task is Task.ALL_OBJECTS and not has_task_option(self.method.value, task):
            self.method.value = DEFAULT_METHOD
        self.background.value = _get_default_background(task)
        self.background.enabled = task is Task.PAINTED_OBJECTS
        self._store_image_setting("background", self.background.value)
        self.watcher.schedule_update()

    def _on_method_changed(self, method: str) -> None:
        self._model = None
        if self.task.value is Task.ALL_OBJECTS and not has_task_option(method, Task.ALL_OBJECTS):
            self.task.value = Task.PAINTED_OBJECTS

    def _read_found_objects(
        self, image: Image, grid: LayerGrid
    ) -> tuple[DuckArray, Mapping[int, int]]:
        """Return the latest result of `Task.ALL_OBJECTS` or None, and its classes by id."""
        if self.task.value is not Task.ALL_OBJECTS:
            return None, {}
        for layer in roles.find_child_layers(self.viewer, roles.OUTPUT, image):
            has_found_objects = is_preview(layer) and OBJECT_CLASSES_KEY in layer.metadata
            if has_found_objects and LayerGrid.from_layer(layer).matches(grid):
                return get_layer_data(layer), get_layer_object_classes(layer)
        loaded = image.metadata.get(SETTINGS, {}).get(FOUND_OBJECTS_SETTING)
        return (loaded if loaded is not None and loaded.shape == grid.shape else None), {}

    def _get_slice_axis(self, source: Source) -> int | None:
        spatial_axes = [axis for axis in source.get_axes(AxisRole.SPACE) if source.shape[axis] > 1]
        if not self.slice_only.value or len(spatial_axes) < 3:
            return None
        offset = self.viewer.dims.ndim - len(source.shape)
        layer_axes = (axis - offset for axis in self.viewer.dims.order)
        return next(axis for axis in layer_axes if axis in spatial_axes)

    def _find_child_layer(self, role: str, image: Image, grid: LayerGrid) -> Labels | None:
        layers = roles.find_child_layers(self.viewer, role, image, self.seeds.layer)
        return next((layer for layer in layers if LayerGrid.from_layer(layer).matches(grid)), None)

    def _resolve_committed_layer(self, image: Image, grid: LayerGrid) -> Labels | None:
        """Validate the selected committed layer, or select the plugin's layer on `grid`."""
        layer = self.committed.layer
        if layer is not None:
            if get_layer_id(layer) in (self.seeds.value, self.mask.value):
                raise InvalidInputError(
                    f"“{layer.name}” holds the committed objects, so it cannot be the seeds or "
                    "the mask. Select another layer."
                )
            if LayerGrid.from_layer(layer).matches(grid):
                return layer
            if roles.get_layer_role(layer) != COMMITTED:
                raise InvalidInputError(
                    f"“{layer.name}” is not aligned with the image. Commit to another layer."
                )
        # Each pyramid level has a separate committed layer.
        layer = self._find_child_layer(COMMITTED, image, grid)
        self.committed.select_layer(layer)
        return layer

    def _load_image_settings(self) -> None:
        image = self.image.layer
        settings = {} if image is None else image.metadata.get(SETTINGS, {})
        if self._model is None:  # A model and its task apply to every image.
            self.task.value = settings.get("task", self.task.value)
            default_background = _get_default_background(self.task.value)
            self.background.value = settings.get("background", default_background)
        for key, combo_box in self._per_image_controls.items():
            combo_box.select_layer(roles.find_layer(self.viewer, settings.get(key)))

    def _store_image_setting(self, key: str, value: object) -> None:
        image = self.image.layer
        if image is not None:
            store_settings(image, task=self.task.value, **{key: value})

    def _align_selected_layer(self, combo_box: LayerComboBox) -> None:
        align_layer(combo_box.layer, self.image.layer)

    def _reserve_layer(self, combo_box: LayerComboBox, layer_id: str) -> None:
        """Deselect the layer of `combo_box` as image or seeds."""
        self.selector.deselect_layer(layer_id)
        combo_box.value = layer_id  # A change of image has loaded that image's selection.

    def _watch_layers(self) -> None:
        image = self.image.layer
        controls = [
            self.seeds,
            *self._per_image_controls.values(),
            *self.forms[self.method.value].layer_controls,
        ]
        layers = [control.layer for control in controls]
        if image is not None:
            layers += self.axes.get_layers(image)
            layers += roles.find_child_layers(self.viewer, PROPAGATED, image, self.seeds.layer)
        layer_ids = [get_layer_id(layer) for layer in layers if layer is not None]
        if layer_ids != self._watched_layer_ids:
            self._watched_layer_ids = layer_ids
            self.watcher.set_layers(*layers)

    def _emit_changed(self) -> None:
        """Emit `changed`. All listeners share one snapshot, which is read only once."""
        if not self._is_open:
            return
        self._transform_synchronizer.update_layers(self.image.layer, self.seeds.layer)
        self.axes.show_image(self.image.layer)
        self._watch_layers()
        with suppress(Exception):  # Each listener's call of `get_snapshot` raises it again.
            self._emitted_snapshot = self.get_snapshot()
        try:
            self.changed.emit()
        finally:
            self._emitted_snapshot = None

    def _on_layers_changed(self, _: Event) -> None:
        self.watcher.schedule_update()

    def _on_view_changed(self, _: Event) -> None:
        self.watcher.schedule_debounced_update()


def _get_default_background(task: Task) -> int:
    return 0 if task is Task.CLASSES else DEFAULT_BACKGROUND_ID
