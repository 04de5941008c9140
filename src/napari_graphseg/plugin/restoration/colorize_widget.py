"""The "Colorize" widget."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from magicgui.widgets import CheckBox, ComboBox
from napari import Viewer
from napari.layers import Image, Labels
from napari.utils.events import Event

from napari_graphseg import restoration
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.errors import USER_ERRORS, InvalidInputError
from napari_graphseg.plugin.controls.layout import create_button, create_container
from napari_graphseg.plugin.controls.options_form import OptionsForm
from napari_graphseg.plugin.controls.scatter_plot import ScatterPlot
from napari_graphseg.plugin.layers.layer_grid import LayerGrid, get_layer_data
from napari_graphseg.plugin.layers.roles import find_layer, get_layer_id
from napari_graphseg.plugin.restoration.base_widget import RestorationWidgetBase
from napari_graphseg.plugin.restoration.layer_io import (
    LabelsSnapshot,
    add_strokes_layer,
    get_channel_kwargs,
    start_painting,
)
from napari_graphseg.plugin.restoration.palette import (
    Color,
    PaletteList,
    get_palette,
    set_label_color,
)
from napari_graphseg.restoration.options import COLORIZE_METHODS, PROJECTION_METHOD, ColorizeOptions

if TYPE_CHECKING:
    from napari_graphseg.restoration.colorization import ColorizationResult, Colorizer
    from napari_graphseg.restoration.projection import ControlPoint, ProjectionLayout

_HINT = "Press Add color, then put a stroke on each region that has that color."
_MAX_PLOTTED_PIXELS = 2000
_MIN_PLOT_HEIGHT = 240
_OVERLAP_DISTANCE = 6
"""Control points that are closer than this, in screen pixels, are dragged together."""


class ColorizeWidget(RestorationWidgetBase):
    """Propagates the colors of painted strokes over a gray image, into a new RGB layer."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self._cached_colorizer: tuple[dict[str, Any], Callable[[], Colorizer]] | None = None
        self._projection: ProjectionLayout | None = None
        self._moved_points: dict[ControlPoint, tuple[float, float]] = {}
        self._should_fit_plot = True
        self._result_layer_id: str | None = None

        self.selector.image.tooltip = "The image to colorize. Only its lightness is used."
        self.strokes = self.selector.seeds
        self.strokes.label = "Strokes"
        self.strokes.tooltip = "One label for each color."
        choices = [(title, name) for name, title in COLORIZE_METHODS.items()]
        self.method = ComboBox(label="Method", choices=choices)
        self.add_button = create_button("Add color…", self.add_color)
        self.palette_list = PaletteList()
        palette_panel = create_container([self.add_button])
        palette_panel.native.layout().addWidget(self.palette_list)
        self.plot = ScatterPlot("Drag the outlined points to separate colors")
        self.plot.setMinimumHeight(_MIN_PLOT_HEIGHT)
        self.reset_button = create_button("Reset the points", self.reset_points)
        self._plot_panel = create_container([self.reset_button])
        self._plot_panel.native.layout().insertWidget(0, self.plot)
        self.form = OptionsForm(napari_viewer, ColorizeOptions)
        self.live = CheckBox(text="Live", value=True, tooltip="Colorize again after each change.")
        self.run_button = create_button("Colorize", self.start_colorization)
        widgets = [
            create_container([self.selector.image, self.strokes, self.method], labels=True),
            palette_panel,
            self._plot_panel,
            self.form.basic,
            self.live,
            self.run_button,
        ]
        self._arrange_controls(widgets, self.form.advanced)

        self.palette_list.label_clicked.connect(self._start_painting)
        self.palette_list.label_double_clicked.connect(self.change_color)
        self.plot.moved.connect(self._on_point_moved)
        self.strokes.changed.connect(self._on_strokes_selected)
        self.method.changed.connect(self._on_method_changed)
        self.live.changed.connect(self.watcher.schedule_update)
        self.form.connect_changed(self.watcher.schedule_debounced_update)
        self._on_method_changed()
        self.status.set_message(_HINT)

    def add_color(self) -> None:
        """Ask for a color, assign it to an unused label, and activate the brush."""
        with self.status.catch_errors():
            image = self.selector.require_image()
            strokes = self.strokes.layer
            label = 1 if strokes is None else _find_unused_label(strokes)
            color = self.palette_list.ask_color(label, None)
            if color is None:
                return
            if strokes is None:
                strokes = add_strokes_layer(self._viewer, image, "colors")
                self.strokes.select_layer(strokes)
            set_label_color(strokes, label, color)
            self._start_painting(label)
            self.watcher.schedule_update()

    def change_color(self, label: int) -> None:
        """Ask for a new color for `label`."""
        strokes = self.strokes.layer
        if strokes is None:
            return
        color = self.palette_list.ask_color(label, get_palette(strokes).get(label))
        if color is not None:
            set_label_color(strokes, label, color)
            self.watcher.schedule_update()

    def reset_points(self) -> None:
        """Return the control points to their initial positions."""
        self._moved_points = {}
        self.watcher.schedule_update()

    def start_colorization(self) -> None:
        """Colorize the image without reusing any previous computation."""
        self._previewed_inputs = None
        self._cached_colorizer = None
        self._update_result(is_requested=True)

    def _update_preview(self) -> None:
        self._update_result(is_requested=False)

    def _update_result(self, *, is_requested: bool) -> None:
        """Colorize if the inputs have changed. With `is_requested`, a missing input is an error."""
        strokes = self.strokes.layer
        if strokes is None:
            self.palette_list.show_labels([], {})
        if not is_requested and (strokes is None or self.selector.image.layer is None):
            return
        try:
            image = self.selector.require_image()
            if strokes is None:
                raise InvalidInputError(f"There are no strokes yet. {_HINT}")
            self._colorize_if_changed(image, strokes, is_requested)
        except USER_ERRORS as error:
            self._previewed_inputs = None
            self._stop_with_error(error)

    def _colorize_if_changed(self, image: Image, strokes: Labels, is_requested: bool) -> None:
        snapshot = LabelsSnapshot.from_layer(strokes, image)
        palette = get_palette(strokes)
        moved_points = dict(self._moved_points)
        kwargs = self._get_colorizer_kwargs(image)
        if not self._record_inputs(snapshot, (kwargs, palette, moved_points, self.live.value)):
            return
        painted_labels = np.unique(snapshot.data[snapshot.data > 0]).tolist()
        self.palette_list.show_labels(painted_labels, palette)
        if not is_requested and not self.live.value:
            return
        if not is_requested and not (painted_labels and palette):
            self.jobs.stop_job()
            self._hide_result()
            self.status.set_message(
                "Double-click a label to give it a color." if painted_labels else _HINT
            )
            return
        get_colorizer = self._get_colorizer_factory(image, kwargs)

        def colorize_image(progress: ProgressCallback) -> "ColorizationResult":
            labels = snapshot.resample_to_image()
            return get_colorizer().colorize(labels, palette, moved=moved_points, progress=progress)

        def show_result(result: "ColorizationResult", elapsed_seconds: float) -> None:
            layer = self._outputs.show_colorized(result.rgb, image, strokes)
            self._result_layer_id = get_layer_id(layer)
            self._plot_projection(result, palette)
            self.status.set_message(f"Colorized “{image.name}” in {elapsed_seconds:.2f} s.")

        self._start_timed_job(colorize_image, show_result, "Colorizing…")

    def _get_colorizer_factory(
        self, image: Image, kwargs: dict[str, Any]
    ) -> Callable[[], "Colorizer"]:
        """Return a cached factory. The job calls it, because creating a `Colorizer` loads numba."""
        if self._cached_colorizer is not None:
            cached_kwargs, factory = self._cached_colorizer
            if cached_kwargs == kwargs:
                return factory
        data = get_layer_data(image)
        factory = cache(lambda: restoration.Colorizer(data, **kwargs))
        self._cached_colorizer = (kwargs, factory)
        return factory

    def _get_colorizer_kwargs(self, image: Image) -> dict[str, Any]:
        """Return the arguments of `Colorizer`. Black and white default to the contrast limits."""
        options = self.form.get_values()
        for name, limit in zip(("black", "white"), image.contrast_limits, strict=True):
            if options[name] is None:
                options[name] = float(limit)
        return {
            "method": self.method.value,
            "spacing": LayerGrid.from_layer(image).spacing,
            **get_channel_kwargs(image),
            **options,
        }

    def _plot_projection(self, result: "ColorizationResult", palette: Mapping[int, Color]) -> None:
        fit_view = self._should_fit_plot
        self._should_fit_plot = True
        projection = result.layout
        self._projection = projection
        if projection is None:
            self.plot.clear_points()
            return
        pixel_count = len(projection.pixels)
        sample = np.linspace(0, pixel_count - 1, min(_MAX_PLOTTED_PIXELS, pixel_count), dtype=int)
        points = np.vstack([projection.positions, projection.points[sample]])
        control_colors = [palette[label] for label, _ in projection.controls]
        pixel_colors = result.rgb.reshape(-1, 3)[projection.pixels[sample]]
        self.plot.set_points(
            points,
            np.vstack([control_colors, pixel_colors]),
            draggable=np.arange(len(points)) < len(control_colors),
            radius=1.5,
            fit_view=fit_view,
        )

    def _hide_result(self) -> None:
        layer = find_layer(self._viewer, self._result_layer_id)
        if layer is not None:
            layer.visible = False
        self.plot.clear_points()

    def _start_painting(self, label: int) -> None:
        if self.strokes.layer is not None:
            start_painting(self._viewer, self.strokes.layer, label)

    def _on_point_moved(self, index: int, x: float, y: float) -> None:
        """Move a control point, together with those of the same label that it overlapped."""
        assert self._projection is not None
        controls = self._projection.controls
        initial_positions = zip(controls, self._projection.positions, strict=True)
        positions = np.array(
            [self._moved_points.get(control, position) for control, position in initial_positions]
        )
        screen_positions = self.plot.map_to_screen(positions)
        distances = np.linalg.norm(screen_positions - screen_positions[index], axis=1)
        new_positions = positions - positions[index] + (x, y)
        dragged_label, _ = controls[index]
        for control, position, distance in zip(controls, new_positions, distances, strict=True):
            label, _ = control
            if label == dragged_label and distance < _OVERLAP_DISTANCE:
                self._moved_points[control] = tuple(position.tolist())
        self._should_fit_plot = False
        self.watcher.schedule_update()

    def _on_method_changed(self) -> None:
        self._plot_panel.visible = self.method.value == PROJECTION_METHOD
        self.watcher.schedule_update()

    def _on_strokes_selected(self) -> None:
        self.jobs.stop_job()
        self._previewed_inputs = None
        self._result_layer_id = None
        self._moved_points = {}
        self.plot.clear_points()
        self.status.set_message(_HINT)
        self._watch_layers()

    def _discard_image_state(self, _: Event | None = None) -> None:
        super()._discard_image_state()
        self._cached_colorizer = None
        self._moved_points = {}


def _find_unused_label(strokes: Labels) -> int:
    label = max([*get_palette(strokes), int(get_layer_data(strokes).max())]) + 1
    if label > np.iinfo(strokes.dtype).max:
        raise InvalidInputError(
            f"“{strokes.name}” has dtype {strokes.dtype}, which cannot hold label {label}. "
            "Use a new layer."
        )
    return label
