"""The "Segment from seeds" widget, which creates the controllers and arranges their controls."""

from contextlib import suppress
from pathlib import Path

from magicgui.widgets import Widget
from napari import Viewer
from napari.layers import Image, Labels, Points

from napari_graphseg.core.axes import AxisRole
from napari_graphseg.methods import METHODS
from napari_graphseg.plugin.controls.dock_widget import DockWidget
from napari_graphseg.plugin.controls.layout import (
    CollapsibleSection,
    VerticalScrollArea,
    create_accordion,
    create_container,
    create_row,
)
from napari_graphseg.plugin.controls.table_button import create_count_row
from napari_graphseg.plugin.jobs.runner import warm_up_in_background
from napari_graphseg.plugin.layers.file_metadata import get_axis_roles
from napari_graphseg.plugin.segment.batch.directory_controller import DirectoryController
from napari_graphseg.plugin.segment.batch.model_controller import ModelController
from napari_graphseg.plugin.segment.commit_controller import CommitController
from napari_graphseg.plugin.segment.controller import Controller, Section
from napari_graphseg.plugin.segment.count_controller import CountController
from napari_graphseg.plugin.segment.editing.click_mode_controller import ClickModeController
from napari_graphseg.plugin.segment.editing.edit_controller import EditController
from napari_graphseg.plugin.segment.editing.name_controller import NameController
from napari_graphseg.plugin.segment.exchange_controller import ExchangeController
from napari_graphseg.plugin.segment.file_controller import FileController
from napari_graphseg.plugin.segment.found_seeds_controller import FoundSeedsController
from napari_graphseg.plugin.segment.history_controller import HistoryController
from napari_graphseg.plugin.segment.input_panel import InputPanel
from napari_graphseg.plugin.segment.label_selector import LabelSelector
from napari_graphseg.plugin.segment.preview_controller import PreviewController
from napari_graphseg.plugin.segment.review_controller import ReviewController
from napari_graphseg.plugin.segment.time_lapse.propagation_controller import PropagationController
from napari_graphseg.plugin.segment.time_lapse.review_controller import TrackReviewController
from napari_graphseg.plugin.segment.time_lapse.tracking_controller import TrackingController
from napari_graphseg.plugin.segment.uncertainty_controller import UncertaintyController

_STATUS_LINE_COUNT = 4
"""The status reserves this height, so that most messages do not move the controls below it."""
_STATUS_PADDING = 4


class SegmentWidget(DockWidget):
    """Segments an Image layer from painted seeds, and updates the result after each stroke."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self._bound_keys: list[str] = []
        self.inputs = InputPanel(napari_viewer, self.native)
        self._controllers = self._create_controllers()
        self.sections = self._create_sections()
        self._arrange_controls()
        self.inputs.method.changed.connect(self._show_method_options)
        self.inputs.changed.connect(self._update_time_lapse_section)
        self._on_opened()
        self._show_method_options()
        warm_up_in_background()

    @property
    def is_busy(self) -> bool:
        """Whether any job is running or is about to start."""
        return any(controller.is_busy for controller in self._controllers)

    def set_inputs(self, image: Image, seeds: Labels | Points | None = None) -> None:
        """Select layers of the viewer.

        Parameters
        ----------
        image : napari.layers.Image
            The image to segment.
        seeds : napari.layers.Labels or napari.layers.Points, optional
            By default, the seeds that belong to `image` are selected, if there are any.
        """
        self.inputs.image.select_layer(image)
        if seeds is not None:
            self.inputs.seeds.select_layer(seeds)

    def open_file(self, path: str | Path) -> None:
        """Start loading the ``.graphseg`` project at `path`. Errors go to the status line."""
        self.files.open_project(path)

    def _create_controllers(self) -> list[Controller]:
        """Create the controllers. The returned order is that of their controls in a section."""
        inputs = self.inputs
        status = self.status
        self.preview = PreviewController(inputs, status)
        self.label_selector = LabelSelector(inputs, status)
        self.history = HistoryController(inputs, status, self.preview)
        self.commits = CommitController(
            inputs, status, self.preview, self.history, self.label_selector
        )
        self.names = NameController(inputs, status, self.preview, self.history)
        self.click_mode = ClickModeController(inputs, status, self.label_selector)
        self.edits = EditController(
            inputs,
            status,
            self.preview,
            self.history,
            self.commits,
            self.label_selector,
            self.names,
        )
        self.review = ReviewController(inputs, status)
        self.propagation = PropagationController(inputs, status, self.preview, self.history)
        self.tracking = TrackingController(
            inputs, status, self.preview, self.history, self.propagation
        )
        self.track_review = TrackReviewController(inputs, status, self.history, self.propagation)
        self.uncertainty = UncertaintyController(inputs, status, self.preview)
        self.files = FileController(inputs, status, self.preview, self.label_selector)
        self.exchange = ExchangeController(inputs, status, self.files)
        self.directory = DirectoryController(inputs, status, self.files, self.label_selector)
        self.models = ModelController(inputs, status)
        self.count_controller = CountController(inputs, status, self.preview)
        self.found_seeds = FoundSeedsController(inputs, status, self.preview, self.history)
        return [
            self.label_selector,
            self.history,
            self.commits,
            self.names,
            self.click_mode,
            self.edits,
            self.review,
            self.tracking,
            self.propagation,
            self.track_review,
            self.uncertainty,
            self.files,
            self.exchange,
            self.directory,
            self.models,
            self.count_controller,
            self.found_seeds,
            self.preview,
        ]

    def _create_sections(self) -> dict[Section, CollapsibleSection]:
        inputs = self.inputs
        widgets: dict[Section, list[Widget]] = {section: [] for section in Section}
        forms = (inputs.task.filter_form, *inputs.forms.values())
        widgets[Section.OPTIONS].append(create_container([inputs.method], labels=True))
        widgets[Section.OPTIONS] += [form.basic for form in forms]
        widgets[Section.OPTIONS] += [form.advanced for form in forms]
        widgets[Section.AXES].append(inputs.axes)
        widgets[Section.REGION].append(inputs.slice_only)
        widgets[Section.REGION].append(create_container([inputs.roi, inputs.mask], labels=True))
        widgets[Section.OBJECTS].append(
            create_container([inputs.committed, inputs.background], labels=True)
        )
        for controller in self._controllers:
            for section, section_widgets in controller.get_section_widgets().items():
                widgets[section] += section_widgets
        return {section: CollapsibleSection(section.value, widgets[section]) for section in Section}

    def _arrange_controls(self) -> None:
        inputs = self.inputs
        preview = self.preview
        self.extend(
            [
                self.files.notices,
                create_container([inputs.image, inputs.seeds], labels=True),
                inputs.axes.summary,
                inputs.task.row,
                self.label_selector.new_seeds_button,
                create_row(self.label_selector.background_button, self.label_selector.next_button),
                create_container([self.names.name_field], labels=True),
                self.click_mode.check_box,
                self.review.check_box,
                create_row(preview.live, preview.segment_button, self.commits.commit_button),
                create_count_row(self._viewer, self.count_controller.label),
                self.status,
                create_row(self.files.labels_button, self.files.table_button),
            ]
        )
        self.section_area = VerticalScrollArea(create_accordion(list(self.sections.values())))
        self.native.layout().addWidget(self.section_area, stretch=1)
        self.native.layout().addWidget(preview.jobs.panel.native)
        self.sections[Section.TIME_LAPSE].visible = False
        self.sections[Section.TIME_LAPSE].set_expanded(True)
        line_height = self.status.native.fontMetrics().lineSpacing()
        self.status.min_height = _STATUS_LINE_COUNT * line_height + _STATUS_PADDING

    def _show_method_options(self) -> None:
        method = self.inputs.method.value
        self.inputs.method.tooltip = METHODS[method].summary
        for name, form in self.inputs.forms.items():
            form.set_visible(name == method)

    def _update_time_lapse_section(self) -> None:
        image = self.inputs.image.layer
        has_time_axis = image is not None and AxisRole.TIME in get_axis_roles(image)
        self.sections[Section.TIME_LAPSE].visible = has_time_axis

    def _on_opened(self) -> None:
        self.inputs.set_open(True)
        for controller in self._controllers:
            for key, action in controller.get_key_bindings().items():
                with suppress(ValueError):  # The user has bound this key to another action.
                    self._viewer.bind_key(key, lambda _, action=action: action())
                    self._bound_keys.append(key)

    def _on_closed(self) -> None:
        self.inputs.set_open(False)
        for key in self._bound_keys:
            self._viewer.bind_key(key, None, overwrite=True)
        self._bound_keys = []
        for controller in self._controllers:
            controller.suspend()
