"""The "Inpaint" widget."""

from collections.abc import Mapping
from enum import Enum, auto
from functools import partial
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox
from napari import Viewer
from napari.layers import Image, Labels

from napari_graphseg import restoration
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.errors import USER_ERRORS, InvalidInputError
from napari_graphseg.plugin.controls.layer_selectors import LayerComboBox
from napari_graphseg.plugin.controls.layout import create_button, create_container, create_row
from napari_graphseg.plugin.controls.options_form import OptionsForm
from napari_graphseg.plugin.jobs.runner import Job
from napari_graphseg.plugin.layers.layer_grid import LayerGrid, get_layer_data
from napari_graphseg.plugin.layers.roles import find_layer
from napari_graphseg.plugin.restoration.base_widget import RestorationWidgetBase
from napari_graphseg.plugin.restoration.layer_io import (
    LabelsSnapshot,
    add_inpainted_layer,
    add_strokes_layer,
    find_named_channel_axis,
    get_channel_kwargs,
    start_painting,
)
from napari_graphseg.restoration.options import BACKGROUND_LABEL, InpaintOptions, SelectionOptions

_HINT = (
    "Put a stroke on the object and another around it, or paint the hole, or select any Labels "
    "layer as the hole. Then press Inpaint."
)
_OBJECT_LABEL = BACKGROUND_LABEL + 1
_STROKES_COLORMAP = {None: "red", 0: "transparent", BACKGROUND_LABEL: "lime"}


class _InpaintStage(Enum):
    """The purpose of the most recent job."""

    SELECTING = auto()
    SELECTING_THEN_INPAINTING = auto()
    INPAINTING = auto()


class InpaintWidget(RestorationWidgetBase):
    """Fills a hole into a new Image layer. The hole is selected by strokes or is a Labels layer."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self._stage = _InpaintStage.SELECTING
        self._selected_hole_id: str | None = None

        self.selector.image.tooltip = "The image to repair. It is not changed."
        self.hole = self.selector.seeds
        self.hole.label = "Hole"
        self.hole.tooltip = "Every labeled pixel of this layer is filled."
        self.strokes = LayerComboBox(
            napari_viewer,
            Labels,
            label="Strokes",
            tooltip=f"Label {BACKGROUND_LABEL} marks the surroundings, and others mark objects.",
        )
        self.object_button = create_button("Mark object", partial(self.mark_region, _OBJECT_LABEL))
        self.surroundings_button = create_button(
            "Mark surroundings", partial(self.mark_region, BACKGROUND_LABEL)
        )
        self.paint_button = create_button(
            "Paint a hole", self.paint_hole, "For dust and scratches."
        )
        self.selected_label_only = CheckBox(
            text="Fill only the selected label",
            tooltip="Fill only the label that is selected in the controls of the hole's layer.",
        )
        self.selection_form = OptionsForm(napari_viewer, SelectionOptions)
        self.form = OptionsForm(napari_viewer, InpaintOptions)
        self.run_button = create_button("Inpaint", self.start_inpainting)
        widgets = [
            create_container([self.selector.image, self.strokes], labels=True),
            create_row(self.object_button, self.surroundings_button),
            self.selection_form.basic,
            create_container([self.hole], labels=True),
            self.paint_button,
            self.selected_label_only,
            self.form.basic,
            self.run_button,
        ]
        self._arrange_controls(widgets, self.form.advanced)

        self.selector.image.changed.connect(lambda: self.strokes.select_layer(None))
        self.strokes.changed.connect(self._on_strokes_selected)
        self.selection_form.connect_changed(self.watcher.schedule_debounced_update)
        self.status.set_message(_HINT)

    def mark_region(self, label: int) -> None:
        """Activate the brush with `label`, on the strokes that select the hole."""
        with self.status.catch_errors():
            if self.strokes.layer is None:
                image = self.selector.require_image()
                hole_layer = self.hole.layer
                layer = add_strokes_layer(self._viewer, image, "marks", colormap=_STROKES_COLORMAP)
                self.hole.select_layer(hole_layer)
                self.strokes.select_layer(layer)
            start_painting(self._viewer, self.strokes.layer, label)

    def paint_hole(self) -> None:
        """Add a layer on which the hole is painted directly."""
        with self.status.catch_errors():
            image = self.selector.require_image()
            layer = add_strokes_layer(self._viewer, image, "painted hole", opacity=0.6)
            self.strokes.select_layer(None)
            self.hole.select_layer(layer)
            start_painting(self._viewer, layer, 1)
            self.status.set_message("Paint over the pixels to remove, then press Inpaint.")

    def start_inpainting(self) -> None:
        """Fill the hole, as soon as it is up to date with the strokes."""
        self._update_preview()
        if self.jobs.is_busy and not self._is_inpainting:
            self._stage = _InpaintStage.SELECTING_THEN_INPAINTING
            return
        try:
            self._start_inpainting_job()
        except USER_ERRORS as error:
            self._stop_with_error(error)

    @property
    def _is_inpainting(self) -> bool:
        return self.jobs.is_busy and self._stage is _InpaintStage.INPAINTING

    def _start_inpainting_job(self) -> None:
        image = self.selector.require_image()
        options = self.form.get_values()
        hole_layer = self.hole.layer
        if hole_layer is None:
            raise InvalidInputError(f"There is no hole yet. {_HINT}")
        snapshot = LabelsSnapshot.from_layer(hole_layer, image, can_broadcast=True)
        label = hole_layer.selected_label if self.selected_label_only.value else None

        def show_result(result: tuple[np.ndarray, np.ndarray], elapsed_seconds: float) -> None:
            inpainted, hole = result
            provenance = {"source": image.name, "hole": hole, "options": options}
            layer = add_inpainted_layer(self._viewer, inpainted, image, provenance)
            for overlay in (hole_layer, self.strokes.layer):
                if overlay is not None:
                    overlay.visible = False
            self.watcher.schedule_update()
            self.status.set_message(
                f"Added “{layer.name}” in {elapsed_seconds:.2f} s, and hid the hole to show it."
            )

        job = _create_inpainting_job(image, snapshot, label, options)
        self._start_timed_job(job, show_result, "Inpainting…")
        self._stage = _InpaintStage.INPAINTING

    def _update_preview(self) -> None:
        image = self.selector.image.layer
        strokes = self.strokes.layer
        if image is None or strokes is None or self._is_inpainting:
            return
        try:
            snapshot = LabelsSnapshot.from_layer(strokes, image)
            options = self.selection_form.get_values()
        except USER_ERRORS as error:
            self._stop_with_error(error)
            return
        if not self._record_inputs(snapshot, options):
            return
        if not self.jobs.is_busy:
            self._stage = _InpaintStage.SELECTING
        job = _create_selection_job(image, snapshot, options)
        self.jobs.start_job(job, partial(self._show_hole, image, strokes), "Selecting…")

    def _show_hole(self, image: Image, strokes: Labels, hole: np.ndarray | None) -> None:
        if hole is not None:
            self.hole.select_layer(self._outputs.show_hole(hole, image, strokes))
            self._selected_hole_id = self.hole.value
            message = "Add strokes until the hole covers the object, then press Inpaint."
        else:
            if find_layer(self._viewer, self._selected_hole_id) is not None:
                empty_hole = np.zeros(LayerGrid.from_layer(image).shape, bool)
                self.hole.select_layer(self._outputs.show_hole(empty_hole, image, strokes))
            message = "Mark both the object and its surroundings."
        self.status.set_message(message)
        if self._stage is _InpaintStage.SELECTING_THEN_INPAINTING:
            self.start_inpainting()

    def _on_strokes_selected(self) -> None:
        self._previewed_inputs = None
        self._selected_hole_id = None
        if not self._is_inpainting:
            self.jobs.stop_job()
        self._watch_layers()


def _create_selection_job(
    image: Image, strokes: LabelsSnapshot, options: Mapping[str, Any]
) -> Job[np.ndarray | None]:
    """Create a job that returns the hole, or None unless `strokes` mark both of its sides."""
    data = get_layer_data(image)
    channel_axis = find_named_channel_axis(image)
    spacing = LayerGrid.from_layer(image).spacing
    kwargs = {**options, **get_channel_kwargs(image)}
    kwargs["spacing"] = [step for axis, step in enumerate(spacing) if axis != channel_axis]
    if channel_axis is not None:
        kwargs["channel_axis"] = channel_axis

    def select_hole(progress: ProgressCallback) -> np.ndarray | None:
        seeds = strokes.resample_to_image()
        if not ((seeds == BACKGROUND_LABEL).any() and (seeds > BACKGROUND_LABEL).any()):
            return None
        if channel_axis is None:
            return restoration.select_hole(data, seeds, progress=progress, **kwargs)
        hole = restoration.select_hole(data, seeds.max(channel_axis), progress=progress, **kwargs)
        return np.broadcast_to(np.expand_dims(hole, channel_axis), seeds.shape)

    return select_hole


def _create_inpainting_job(
    image: Image, hole_labels: LabelsSnapshot, label: int | None, options: Mapping[str, Any]
) -> Job[tuple[np.ndarray, np.ndarray]]:
    """Create a job that fills `label`, or all labels if None. It returns the image and the hole."""
    data = get_layer_data(image)
    channel_axis = find_named_channel_axis(image)
    kwargs = {**options, **get_channel_kwargs(image)}
    if channel_axis is not None:
        kwargs["channel_axis"] = channel_axis

    def inpaint_hole(progress: ProgressCallback) -> tuple[np.ndarray, np.ndarray]:
        labels = hole_labels.resample_to_image()
        hole = labels != 0 if label is None else labels == label
        if not hole.any():
            raise InvalidInputError(f"The hole is empty, so the image is unchanged. {_HINT}")
        spatial_hole = hole
        if channel_axis is not None:
            spatial_hole = np.broadcast_to(hole, data.shape).any(channel_axis)
        return restoration.inpaint(data, spatial_hole, progress=progress, **kwargs), hole

    return inpaint_hole
