"""Steps through the images of a directory, and segments all of them at once."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from napari.layers import Image

from napari_graphseg.errors import USER_ERRORS, InvalidInputError
from napari_graphseg.plugin.controls.layout import create_button, create_row
from napari_graphseg.plugin.controls.status import StatusLine
from napari_graphseg.plugin.jobs.job_controller import JobController
from napari_graphseg.plugin.layers.label_names import set_label_names
from napari_graphseg.plugin.segment import file_dialogs
from napari_graphseg.plugin.segment.batch import image_layers
from napari_graphseg.plugin.segment.batch.directory_export import DirectoryExport, DirectoryReport
from napari_graphseg.plugin.segment.batch.model_controller import FITTING_MESSAGE, copy_examples
from napari_graphseg.plugin.segment.controller import (
    Controller,
    KeyBindings,
    Section,
    SectionWidgets,
)
from napari_graphseg.plugin.segment.file_controller import FileController
from napari_graphseg.plugin.segment.input_panel import InputPanel, InputSnapshot
from napari_graphseg.plugin.segment.label_selector import LabelSelector
from napari_graphseg.plugin.segment.project_state import get_layer_path
from napari_graphseg.workspace.autosave import compute_annotation_checksums, has_annotations
from napari_graphseg.workspace.examples import fit_model
from napari_graphseg.workspace.image_directory import ImageDirectory, ImageSettings
from napari_graphseg.workspace.task import Task

if TYPE_CHECKING:
    from napari_graphseg.models import Model


class DirectoryController(Controller):
    """The Previous image, Next image and Segment a directory buttons.

    An image is left only after its project is saved beside it. Its strokes are then added to the
    model that new images get. A project retains the model that it was saved with, so that a
    reviewed result does not change.
    """

    def __init__(
        self,
        inputs: InputPanel,
        status: StatusLine,
        files: FileController,
        label_selector: LabelSelector,
    ) -> None:
        super().__init__(inputs, status)
        self._files = files
        self._label_selector = label_selector
        self.jobs = JobController(self, status)
        self._model: Model | None = None
        self._learned_states: dict[Path, object] = {}
        self._opened_path: Path | None = None
        self._opened_model: Model | None = None
        self._unreadable_paths: set[Path] = set()
        self._is_replacing_layers = False
        self.previous_button = create_button(
            "Previous image", self.open_previous_image, "Save this project and go back (Page Up)."
        )
        self.next_button = create_button(
            "Next image",
            self.open_next_image,
            "Save this project, and apply its examples to the next image (Page Down).",
        )
        self.position = StatusLine()
        self.position.visible = False
        self.directory_button = create_button(
            "Segment a directory…",
            self.segment_directory,
            "Labels and an overlay for each image, and one table. Saved corrections are included.",
        )
        inputs.image.changed.connect(self._on_image_changed)

    @property
    def is_busy(self) -> bool:
        return self.jobs.is_busy

    def get_section_widgets(self) -> SectionWidgets:
        buttons = create_row(self.previous_button, self.next_button)
        return {
            Section.OTHER_IMAGES: [self.directory_button, buttons, self.position, self.jobs.panel]
        }

    def get_key_bindings(self) -> KeyBindings:
        return {"PageDown": self.open_next_image, "PageUp": self.open_previous_image}

    def suspend(self) -> None:
        self.jobs.stop_job()

    def open_next_image(self) -> None:
        """Save the project, and replace its layers with those of the directory's next image."""
        self._open_neighbor(step=1)

    def open_previous_image(self) -> None:
        """Do the same as `open_next_image`, for the previous image."""
        self._open_neighbor(step=-1)

    def segment_directory(self, path: str | Path | None = None) -> None:
        """Segment and measure each image in the directory `path`, by default from a dialog."""
        with self._status.catch_errors():
            image = self._inputs.image.layer
            if image is not None or self._inputs.model is None:
                copy_examples(self._inputs.get_snapshot().work)  # raises before the dialog opens
            path = path or file_dialogs.ask_directory("Segment a directory", image)
            if path is None:
                return
            directory = ImageDirectory(Path(path).expanduser())
            if not directory.image_paths:
                raise InvalidInputError(f"The directory {directory.path} contains no image file.")
            if image is None:
                self._model = self._inputs.model
                self._start_export(directory, ImageSettings())
            else:
                self._learn_examples(partial(self._save_and_export, directory))

    def _open_neighbor(self, step: int) -> None:
        with self._status.catch_errors():
            if self.is_busy or self._files.is_busy:
                return
            path = self._get_image_path()
            if path is None:
                raise InvalidInputError("This image is in no directory. Open one from a file.")
            directory = ImageDirectory(path.parent)
            neighbor = directory.find_neighbor(path, step)
            while neighbor in self._unreadable_paths:
                neighbor = directory.find_neighbor(neighbor, step)
            if neighbor is None:
                position = "last" if step > 0 else "first"
                raise InvalidInputError(f"This is the {position} image of {directory.path}.")
            self._learn_examples(partial(self._replace_image, directory, neighbor))

    def _learn_examples(self, on_learned: Callable[[InputSnapshot], None]) -> None:
        """Add any new annotations of the selected image to the model, then call `on_learned`."""
        snapshot = self._inputs.get_snapshot()
        work = snapshot.work
        path = self._get_image_path() or Path()
        has_other_task = self._model is not None and self._model.instances != (
            work.task is Task.ALL_OBJECTS
        )
        if path != self._opened_path or work.model is not self._opened_model or has_other_task:
            # The user has selected another image, model or task since the last step.
            self._model = work.model
            self._learned_states = {}
        if work.task is Task.PAINTED_OBJECTS:
            self._model = None
        state = (compute_annotation_checksums(work), work.object_filters, work.seed_names)
        is_learned = state == self._learned_states.get(path)
        has_examples = self._model is not None or has_annotations(work)
        if work.task is Task.PAINTED_OBJECTS or is_learned or not has_examples:
            on_learned(snapshot)
            return
        # The only example of a model is replaced, so that erased strokes are forgotten.
        is_only_example = work.model is None and self._learned_states.keys() == {path}
        examples = replace(copy_examples(work), model=None if is_only_example else self._model)

        def store_model(model: "Model") -> None:
            self._model = model
            self._learned_states[path] = state
            self._record_opened(path)
            if (self._get_image_path() or Path()) == path:
                on_learned(self._inputs.get_snapshot())

        self.jobs.start_job(lambda _: fit_model(examples), store_model, FITTING_MESSAGE)

    def _save_project(self, directory: ImageDirectory, snapshot: InputSnapshot) -> None:
        """Save the project beside its image, and wait, so that no later stroke is missed."""
        path = self._get_image_path()
        if path is None or not path.parent.samefile(directory.path):
            return
        project_path = directory.get_project_path(path)
        saver = self._files.autosave.saver
        work = snapshot.work
        if has_annotations(work) or work.model is not None or saver.has_seen_file(project_path):
            self._files.autosave.save_project(snapshot, project_path, overwrite=False).result()

    def _replace_image(
        self, directory: ImageDirectory, path: Path, snapshot: InputSnapshot
    ) -> None:
        project_path = directory.get_project_path(path)
        try:
            if project_path.exists():
                add_layers = self._files.read_project(project_path)
            else:
                settings = image_layers.get_image_settings(snapshot)
                layers = image_layers.create_image_layers(path, settings)
                add_layers = partial(self._add_image, layers)
        except USER_ERRORS as error:
            self._unreadable_paths.add(path)
            raise InvalidInputError(f"{error} Press again to skip {path.name}.") from error
        self._save_project(directory, snapshot)
        self._is_replacing_layers = True
        try:
            for layer in image_layers.list_project_layers(self._inputs, snapshot):
                self._viewer.layers.remove(layer)
            add_layers()
        finally:
            self._is_replacing_layers = False
        self._viewer.reset_view()
        self._record_opened(path)
        number = directory.image_paths.index(path) + 1
        self.position.set_message(f"Image {number} of {len(directory.image_paths)}: {path.name}")
        self.position.visible = True

    def _add_image(self, layers: list[Image]) -> None:
        task = self._inputs.task.value
        for layer in layers:
            self._viewer.add_layer(layer)
        self._inputs.image.select_layer(layers[0])
        self._inputs.task.value = task
        self._inputs.set_model(self._model)
        self._label_selector.add_seeds_layer()
        if self._model is not None:
            set_label_names(self._inputs.seeds.layer, self._model.class_names)

    def _save_and_export(self, directory: ImageDirectory, snapshot: InputSnapshot) -> None:
        self._save_project(directory, snapshot)
        self._start_export(directory, image_layers.get_image_settings(snapshot))

    def _start_export(self, directory: ImageDirectory, settings: ImageSettings) -> None:
        model = self._model
        if model is None:
            raise InvalidInputError("There are no examples yet. Paint some, or load a model.")

        def show_report(report: DirectoryReport) -> None:
            self._status.set_message(report.describe(), is_error=bool(report.errors))

        message = f"Segmenting {len(directory.image_paths)} images…"
        export = DirectoryExport(directory, model, settings)
        self.jobs.start_job(export.write_results, show_report, message)

    def _get_image_path(self) -> Path | None:
        path = get_layer_path(self._inputs.selector.require_image())
        return Path(path).absolute() if path else None

    def _record_opened(self, path: Path) -> None:
        self._opened_path = path
        self._opened_model = self._inputs.model

    def _on_image_changed(self) -> None:
        if not self._is_replacing_layers:
            self.position.visible = False
            self._unreadable_paths = set()
