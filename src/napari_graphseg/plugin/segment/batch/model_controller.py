"""The controls that fit, save, load and apply a model."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import napari_graphseg as gs
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io import validate_no_overlap
from napari_graphseg.plugin.controls.layout import create_button, create_row
from napari_graphseg.plugin.controls.status import StatusLine
from napari_graphseg.plugin.jobs.job_controller import JobController
from napari_graphseg.plugin.segment import file_dialogs
from napari_graphseg.plugin.segment.controller import Controller, Section, SectionWidgets
from napari_graphseg.plugin.segment.input_panel import InputPanel
from napari_graphseg.plugin.segment.project_state import list_input_files
from napari_graphseg.workspace.autosave import copy_annotations
from napari_graphseg.workspace.examples import fit_model
from napari_graphseg.workspace.task import Task
from napari_graphseg.workspace.work import Work

if TYPE_CHECKING:
    from napari_graphseg.models import Model

FITTING_MESSAGE = "Learning from the examples…"


class ModelController(Controller):
    """The Save model, Load model and Use as model buttons. With a `path`, none opens a dialog."""

    def __init__(self, inputs: InputPanel, status: StatusLine) -> None:
        super().__init__(inputs, status)
        self.jobs = JobController(self, status)
        self.save_button = create_button(
            "Save model…", self.save_model, "The examples, for other images and graphseg predict."
        )
        self.load_button = create_button(
            "Load model…", self.load_model, "Segment the open image without strokes."
        )
        self.apply_button = create_button(
            "Use as model",
            self.apply_examples,
            "Apply these examples to every frame, and to any image that you select.",
        )
        self.remove_button = create_button(
            "Stop using model", partial(inputs.set_model, None), "Use only this image's strokes."
        )
        inputs.changed.connect(self._update_buttons)

    @property
    def is_busy(self) -> bool:
        return self.jobs.is_busy

    def get_section_widgets(self) -> SectionWidgets:
        rows = [
            create_row(self.save_button, self.load_button),
            create_row(self.apply_button, self.remove_button),
        ]
        return {Section.OTHER_IMAGES: [*rows, self.jobs.panel]}

    def save_model(self, path: str | Path | None = None, *, overwrite: bool = False) -> None:
        """Fit a model to the strokes, the committed objects and any model in use, and save it."""
        with self._status.catch_errors():
            snapshot = self._inputs.get_snapshot()
            work = copy_examples(snapshot.work)
            output_path = (
                Path(path).expanduser() if path else file_dialogs.ask_model_output(snapshot.image)
            )
            if output_path is None:
                return
            validate_no_overlap(
                output_path, list_input_files(self._viewer, snapshot.input_layer_ids)
            )

            def write_model(_: ProgressCallback) -> str:
                # The dialog has confirmed the replacement of a file.
                fit_model(work).save(output_path, overwrite=overwrite or not path)
                return f"Saved the model to {output_path}."

            self.jobs.start_job(write_model, self._status.set_message, FITTING_MESSAGE)

    def load_model(self, path: str | Path | None = None) -> None:
        """Load a model, and apply it to the selected image."""
        model_path = Path(path).expanduser() if path else file_dialogs.ask_model_path()
        if model_path is not None:
            self._start_model_job(lambda: gs.load_model(model_path), "Loading the model…")

    def apply_examples(self) -> None:
        """Fit a model as `save_model` does, and apply it."""
        with self._status.catch_errors():
            work = copy_examples(self._inputs.get_snapshot().work)
            self._start_model_job(partial(fit_model, work), FITTING_MESSAGE)

    def _start_model_job(self, create_model: Callable[[], "Model"], message: str) -> None:
        def apply_model(model: "Model") -> None:
            self._inputs.set_model(model)
            self._status.set_message("The model applies to the selected image.")

        self.jobs.start_job(lambda _: create_model(), apply_model, message)

    def _update_buttons(self) -> None:
        has_model = self._inputs.model is not None
        self.remove_button.enabled = has_model
        self.apply_button.text = "Add strokes to model" if has_model else "Use as model"


def copy_examples(work: Work) -> Work:
    """Copy the annotations of `work` for a job that fits a model. Raise if its task has none."""
    if work.task is Task.PAINTED_OBJECTS:
        raise InvalidInputError(
            "Painted objects do not carry over to other images. Choose All objects or Classes."
        )
    return copy_annotations(work)
