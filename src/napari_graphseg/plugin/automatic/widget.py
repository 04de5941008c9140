"""The "Segment automatically" widget."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from magicgui.widgets import CheckBox, ComboBox, SpinBox
from napari import Viewer
from napari.layers import Image, Labels, Points
from napari.utils.events import Event

from napari_graphseg.automatic import AUTOMATIC_METHODS, DEFAULT_AUTOMATIC_METHOD
from napari_graphseg.automatic.results import KeypointClusters
from napari_graphseg.core.axes import AxisRole
from napari_graphseg.core.chunked_arrays import compute_checksum
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.options import describe, option
from napari_graphseg.plugin.automatic.job import AutoJob, AutoSegmentationResult
from napari_graphseg.plugin.automatic.keypoint_layers import (
    rasterize_points,
    relabel_selected_points,
)
from napari_graphseg.plugin.automatic.output_layers import (
    BOUNDARIES_ROLE,
    AutoOutputLayers,
    add_boundaries_layer,
)
from napari_graphseg.plugin.automatic.plots import EmbeddingPlots
from napari_graphseg.plugin.controls.axis_controls import AxisControls
from napari_graphseg.plugin.controls.dock_widget import DockWidget
from napari_graphseg.plugin.controls.layer_selectors import InputLayerSelector
from napari_graphseg.plugin.controls.layout import (
    CollapsibleSection,
    VerticalScrollArea,
    create_accordion,
    create_button,
    create_container,
    create_row,
)
from napari_graphseg.plugin.controls.options_form import OptionsForm
from napari_graphseg.plugin.controls.status import CountLabel, format_count
from napari_graphseg.plugin.controls.table_button import create_count_row
from napari_graphseg.plugin.history.layer_history import LayerHistory, find_history
from napari_graphseg.plugin.jobs.job_controller import IMAGE_CHANGED_MESSAGE, JobController
from napari_graphseg.plugin.jobs.runner import warm_up_in_background
from napari_graphseg.plugin.layers.layer_grid import LayerGrid, get_layer_data, resample_seeds
from napari_graphseg.plugin.layers.roles import SEEDS, find_child_layers
from napari_graphseg.plugin.layers.watcher import LayerWatcher

_HINT = "Press Segment. No strokes are needed."
_KEYPOINT_METHOD = "sift"
_STROKES_OPTION = "strokes"
_MAX_LABEL = 65535


@dataclass
class _RegionCountOptions:
    n_labels: int | None = option(None, "If this is empty, the method chooses the number.")


class AutoWidget(DockWidget):
    """Segments an Image layer without seeds. SIFT also gives keypoints, as editable seeds."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self._outputs = AutoOutputLayers(napari_viewer)
        self._connected_image: Image | None = None
        self._frame_clusters: list[KeypointClusters] = []
        self._time_axes: list[int] = []
        self._strokes_checksum: int | None = None
        self.jobs = JobController(self.native, self.status)
        self.watcher = LayerWatcher(self.native)
        self._keypoints_watcher = LayerWatcher(self.native)
        self._create_input_controls()
        self._create_editing_controls()
        self._arrange_controls()

        self.method.changed.connect(self._update_controls)
        self.selector.image.changed.connect(self._on_image_changed)
        self.watcher.changed.connect(self._on_strokes_changed)
        self._keypoints_watcher.changed.connect(self._record_keypoint_edits)
        layer_events = napari_viewer.layers.events
        for emitter in (layer_events.inserted, layer_events.removed):
            emitter.connect(self._on_layers_changed, position="last")
        napari_viewer.dims.events.point.connect(self._update_plots)
        self._on_image_changed()
        warm_up_in_background()

    @property
    def is_busy(self) -> bool:
        """Whether a segmentation is running or is about to start."""
        return self.jobs.is_busy or self.watcher.is_pending

    def start_segmentation(self) -> None:
        """Stop any running segmentation and start a new one."""
        self.jobs.stop_job()
        with self.status.catch_errors():
            source, grid = self.axes.get_source(self.selector.require_image())
            method = self.method.value
            options = self.forms[method].get_values()
            strokes = self._find_strokes()
            if strokes is not None:
                data = np.array(get_layer_data(strokes))
                self._strokes_checksum = compute_checksum(data)
                options[_STROKES_OPTION] = resample_seeds(data, LayerGrid.from_layer(strokes), grid)
            self.watcher.set_layers(strokes)
            n_labels = self._region_count_form.get_values()["n_labels"]
            job = AutoJob(source, method, n_labels, options, self.add_maps.value)
            self.jobs.start_job(job, partial(self._show_result, job), "Segmenting…")

    def draw_boundary(self) -> None:
        """Activate the brush on the layer of missed boundaries, which is added if necessary."""
        with self.status.catch_errors():
            image = self.selector.require_image()
            source, grid = self.axes.get_source(image)
            if sum(length > 1 for length in source.select_spatial(source.shape)) > 2:
                raise InvalidInputError("Strokes correct 2D images only, and this one is 3D.")
            strokes = self._find_strokes()
            if strokes is None:
                strokes = add_boundaries_layer(self._viewer, image, grid.shape)
            self._viewer.layers.selection.active = strokes
            strokes.visible = True
            strokes.mode = "paint"
            self._strokes_checksum = _compute_strokes_checksum(strokes)
            self.watcher.set_layers(strokes)
            self.status.set_message("Draw along the boundary that was missed.")

    def relabel_keypoints(self) -> None:
        """Assign the chosen label to the selected keypoints, and to those that are added next."""
        with self.status.catch_errors():
            points = self._require_keypoints()
            label = self.point_label.value
            relabel_selected_points(points, label)
            self.status.set_message(
                f"{len(points.selected_data)} selected and all new points have label {label}."
            )

    def edit_keypoints(self) -> None:
        """Open the "Segment from seeds" widget with the keypoints as its seeds."""
        with self.status.catch_errors():
            points = self._require_keypoints()
            points.visible = True
            points.mode = "select"
            self._open_segment_widget(points)

    def add_strokes(self) -> None:
        """Open the "Segment from seeds" widget with a paintable copy of the keypoints."""
        with self.status.catch_errors():
            image = self.selector.require_image()
            _, grid = self.axes.get_source(image)
            seeds = rasterize_points(self._viewer, self._require_keypoints(), image, grid)
            self._open_segment_widget(seeds)

    def _create_input_controls(self) -> None:
        viewer = self._viewer
        self.selector = InputLayerSelector(viewer)
        choices = [(method.title, name) for name, method in AUTOMATIC_METHODS.items()]
        self.method = ComboBox(label="Method", choices=choices, value=DEFAULT_AUTOMATIC_METHOD)
        self._region_count_form = OptionsForm(viewer, _RegionCountOptions)
        self.region_count = self._region_count_form.controls["n_labels"]
        self.forms = {
            name: OptionsForm(viewer, method.options) for name, method in AUTOMATIC_METHODS.items()
        }
        self.add_maps = CheckBox(
            text="Add maps", tooltip="Confidence and, for the spectral cut, cartoon and texture."
        )
        self.axes = AxisControls(viewer, lambda: None, can_measure=False)
        self.segment_button = create_button("Segment", self.start_segmentation)
        self.count_label = CountLabel()

    def _create_editing_controls(self) -> None:
        self.boundary_button = create_button(
            "Draw a missed boundary", self.draw_boundary, "The cut follows each stroke."
        )
        self.point_label = SpinBox(value=1, min=1, max=_MAX_LABEL, tooltip="A label for points.")
        self.relabel_button = create_button(
            "Relabel selected as",
            self.relabel_keypoints,
            "Assign this label to selected and to new points.",
        )
        self.edit_points_button = create_button(
            "Edit points live", self.edit_keypoints, "Run any seeded method from the keypoints."
        )
        self.add_strokes_button = create_button(
            "Add strokes", self.add_strokes, "Copy the keypoints to a seeds layer, and paint on it."
        )
        self._keypoint_panel = create_container(
            [
                create_row(self.edit_points_button, self.add_strokes_button),
                create_row(self.relabel_button, self.point_label),
            ]
        )
        self.plots = EmbeddingPlots()

    def _arrange_controls(self) -> None:
        forms = self.forms.values()
        self.extend(
            [
                create_container([self.selector.image, self.method], labels=True),
                self.axes.summary,
                self._region_count_form.basic,
                self.segment_button,
                self.jobs.panel,
                create_count_row(self._viewer, self.count_label),
                self.status,
                self.boundary_button,
                self._keypoint_panel,
            ]
        )
        diagnostics = create_container([self.add_maps])
        diagnostics.native.layout().addWidget(self.plots)
        sections = [
            CollapsibleSection(
                "Options", [form.basic for form in forms] + [form.advanced for form in forms]
            ),
            CollapsibleSection("Axes and channels", [self.axes]),
            CollapsibleSection("Maps and plots", [diagnostics]),
        ]
        self.native.layout().addWidget(VerticalScrollArea(create_accordion(sections)), stretch=1)

    def _open_segment_widget(self, seeds: Labels | Points) -> None:
        image = self.selector.require_image()
        self._outputs.hide_labels(image)
        _, widget = self._viewer.window.add_plugin_dock_widget(
            "napari-graphseg", "Segment from seeds", tabify=True
        )
        widget.set_inputs(image=image, seeds=seeds)
        self._viewer.layers.selection.active = seeds

    def _require_keypoints(self) -> Points:
        points = self._outputs.find_keypoints(self.selector.require_image())
        if points is None:
            raise InvalidInputError("There are no keypoints yet. Segment with SIFT seeds first.")
        return points

    def _accepts_strokes(self) -> bool:
        options_class = AUTOMATIC_METHODS[self.method.value].options
        return any(spec.name == _STROKES_OPTION for spec in describe(options_class))

    def _find_strokes(self) -> Labels | None:
        if not self._accepts_strokes():
            return None
        layers = find_child_layers(self._viewer, BOUNDARIES_ROLE, self._connected_image)
        return next(iter(layers), None)

    def _show_result(self, job: AutoJob, result: AutoSegmentationResult) -> None:
        image = self.selector.require_image()
        self._frame_clusters = result.frame_clusters
        self._time_axes = list(job.source.get_axes(AxisRole.TIME))
        self._outputs.show_labels(result.labels, image, job.method, self._find_strokes())
        self._outputs.show_maps(result.maps, image)
        if result.frame_clusters:
            self._outputs.show_keypoints(result.frame_clusters, image, result.labels.shape)
            self._track_keypoints(self._require_keypoints())
        self._update_plots()
        self._update_controls()
        regions = format_count(result.region_count, "region")
        self.count_label.set_message(regions)
        message = f"Segmented {regions} in {result.elapsed_seconds:.2f} s. {result.note}"
        self.status.set_message(message.strip())

    def _track_keypoints(self, points: Points) -> None:
        """Make each edit of `points` a step that Ctrl-Z undoes."""
        history = find_history([points])
        if history is None:
            history = LayerHistory(self._viewer)
            history.track_layer(points, SEEDS)
        history.record_points_edits()
        self._keypoints_watcher.set_layers(points)

    def _record_keypoint_edits(self) -> None:
        image = self._connected_image
        history = None if image is None else find_history([self._outputs.find_keypoints(image)])
        if history is not None:
            history.record_points_edits()

    def _update_controls(self) -> None:
        method = self.method.value
        image = self._connected_image
        self.method.tooltip = AUTOMATIC_METHODS[method].summary
        for name, form in self.forms.items():
            form.set_visible(name == method)
        self.boundary_button.visible = self._accepts_strokes()
        has_keypoints = image is not None and self._outputs.find_keypoints(image) is not None
        self._keypoint_panel.visible = has_keypoints and method == _KEYPOINT_METHOD
        self.axes.show_image(image)

    def _update_plots(self, _: Event | None = None) -> None:
        """Plot the keypoints of the displayed frame."""
        candidates = self._frame_clusters
        if len(candidates) > 1:
            position = self.selector.require_image().world_to_data(self._viewer.dims.point)
            frame_index = np.asarray(position)[self._time_axes].round()
            candidates = [
                clusters
                for clusters in candidates
                if (clusters.points[0, self._time_axes] == frame_index).all()
            ]
        self.plots.show_clusters(next(iter(candidates), None))

    def _discard_results(self, _: Event | None = None) -> None:
        """Discard the state that was computed from the image. The output layers remain."""
        self.status.set_message(IMAGE_CHANGED_MESSAGE if self.jobs.is_busy else _HINT)
        self.jobs.stop_job()
        self.watcher.set_layers()
        self._frame_clusters = []
        self.count_label.set_message("")
        self._update_plots()
        self._update_controls()

    def _on_strokes_changed(self) -> None:
        strokes = self._find_strokes()
        if strokes is not None and _compute_strokes_checksum(strokes) != self._strokes_checksum:
            self.start_segmentation()

    def _on_image_changed(self) -> None:
        if self._connected_image is not None:
            self._connected_image.events.data.disconnect(self._discard_results)
        self._connected_image = self.selector.image.layer
        if self._connected_image is not None:
            self._connected_image.events.data.connect(self._discard_results)
        self._discard_results()

    def _on_layers_changed(self, _: Event) -> None:
        self._update_controls()

    def _on_closed(self) -> None:
        self.jobs.stop_job()
        self.watcher.set_layers()
        self._keypoints_watcher.set_layers()


def _compute_strokes_checksum(strokes: Labels) -> int:
    return compute_checksum(np.asarray(get_layer_data(strokes)))
