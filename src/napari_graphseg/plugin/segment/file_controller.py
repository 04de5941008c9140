"""The controls that save and open projects, export results and restore autosaves."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar
from weakref import WeakSet

from napari.layers import Labels

from napari_graphseg.core.chunked_arrays import DuckArray
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.errors import USER_ERRORS, InvalidInputError, OverwriteError
from napari_graphseg.io import validate_no_overlap
from napari_graphseg.plugin.controls.layout import create_button, create_container, create_row
from napari_graphseg.plugin.controls.status import StatusLine
from napari_graphseg.plugin.jobs.runner import Job, JobRunner, ResultT
from napari_graphseg.plugin.layers.file_metadata import describe_layer
from napari_graphseg.plugin.layers.layer_grid import get_layer_data
from napari_graphseg.plugin.layers.roles import get_layer_id
from napari_graphseg.plugin.segment import file_dialogs
from napari_graphseg.plugin.segment.autosave_controller import AutosaveController
from napari_graphseg.plugin.segment.autosave_list import AutosaveList
from napari_graphseg.plugin.segment.controller import (
    Controller,
    Section,
    SectionWidgets,
)
from napari_graphseg.plugin.segment.export import ExportSnapshot
from napari_graphseg.plugin.segment.input_panel import InputPanel, InputSnapshot
from napari_graphseg.plugin.segment.label_selector import LabelSelector
from napari_graphseg.plugin.segment.layer_loader import list_open_arrays, restore_project
from napari_graphseg.plugin.segment.preview_controller import PreviewController
from napari_graphseg.plugin.segment.project_state import list_input_files
from napari_graphseg.workspace.checksums import get_file_signature
from napari_graphseg.workspace.replay import clear_label, get_export_background
from napari_graphseg.workspace.saving import (
    SUFFIX,
    LoadedWork,
    SaveResult,
    load_work,
)


class FileController(Controller):
    """The buttons that read and write files, and the list of autosaves to restore.

    Each action opens a dialog if it is given no `path`. With a `path` it never does, and reports
    a file that needs `overwrite` as an error.
    """

    instances: ClassVar["WeakSet[FileController]"] = WeakSet()
    """All controllers, for the npe2 writer, which receives no reference to a widget."""

    def __init__(
        self,
        inputs: InputPanel,
        status: StatusLine,
        preview: PreviewController,
        label_selector: LabelSelector,
    ) -> None:
        super().__init__(inputs, status)
        self._preview = preview
        self._label_selector = label_selector
        self.autosave = AutosaveController(inputs)
        self._runners: list[JobRunner] = []
        self._project_paths: dict[str, Path] = {}  # by the id of the image layer
        self.save_button = create_button(
            "Save project…", self.save_project, "Strokes, objects and settings."
        )
        self.open_button = create_button("Open project…", self.open_project)
        self.labels_button = create_button(
            "Save labels…",
            self.export_labels,
            "All frames, with the image's voxel size and origin.",
        )
        self.table_button = create_button(
            "Export measurements…",
            self.export_measurements,
            "A CSV row for each object on each frame.",
        )
        self.autosave_list = AutosaveList(partial(self.open_project, is_autosave=True))
        self.missing_image_warning = StatusLine()
        self.notices = create_container(
            [self.autosave_list.panel, self.autosave.warning, self.missing_image_warning]
        )
        self.autosave.warning.visible = False
        self.missing_image_warning.visible = False
        self.instances.add(self)

    @property
    def is_busy(self) -> bool:
        """Whether a file that the user asked for is being read or written."""
        return any(runner.is_busy for runner in self._runners)

    def get_section_widgets(self) -> SectionWidgets:
        return {Section.FILES: [create_row(self.save_button, self.open_button)]}

    def suspend(self) -> None:
        self.autosave.flush_writes()

    def save_project(self, path: str | Path | None = None, *, overwrite: bool = False) -> None:
        """Save the project."""
        with self._status.catch_errors():
            snapshot = self._inputs.get_snapshot()
            image_id = get_layer_id(snapshot.image)
            output_path = _expand_path(path) or file_dialogs.ask_save_path(
                "Save project", self.propose_path(snapshot), file_dialogs.PROJECT_FORMATS
            )
            if output_path is None:
                return
            validate_no_overlap(
                output_path, list_input_files(self._viewer, snapshot.input_layer_ids)
            )
            # The dialog has confirmed the replacement of a file, but not that of a newer version.
            overwrite |= not path and not self.autosave.saver.has_seen_file(output_path)
            future = self.autosave.save_project(snapshot, output_path, overwrite=overwrite)

            def report_saved(result: SaveResult) -> None:
                self._project_paths[image_id] = output_path
                if result.omitted_images:
                    self._status.set_message(
                        _describe_omitted_images(output_path, result), is_error=True
                    )
                else:
                    self._status.set_message(f"Saved {output_path}.")

            retry = None if path else partial(self.save_project, output_path, overwrite=True)
            self.start_job(lambda _: future.result(), report_saved, "Saving…", retry)

    def open_project(self, path: str | Path | None = None, *, is_autosave: bool = False) -> None:
        """Add the layers of a project to the viewer."""
        source_path = _expand_path(path) or file_dialogs.ask_project_path()
        if source_path is None:
            return
        open_arrays = list_open_arrays(self._viewer)
        signature = get_file_signature(source_path)

        def load_project(_: ProgressCallback) -> LoadedWork:
            return load_work(source_path, open_arrays, allow_missing_images=True)

        show_project = partial(self._show_project, source_path, signature, is_autosave=is_autosave)
        self.start_job(load_project, show_project, "Opening…")

    def read_project(self, path: Path) -> Callable[[], None]:
        """Read a project and its image now, and return the function that adds their layers."""
        signature = get_file_signature(path)
        return partial(self._show_project, path, signature, load_work(path), is_autosave=False)

    def export_labels(self, path: str | Path | None = None, *, overwrite: bool = False) -> None:
        """Write the committed and uncommitted labels of all frames, with the image's geometry."""
        with self._status.catch_errors():
            snapshot = self._inputs.get_snapshot()
            template = describe_layer(
                snapshot.image, snapshot.work.source.roles, snapshot.grid.shape
            )
            name_suffix = f"-labels{file_dialogs.propose_label_suffix(snapshot.image)}"
            output_path = _expand_path(path) or file_dialogs.ask_save_path(
                "Save labels", self.propose_path(snapshot, name_suffix), file_dialogs.LABEL_FORMATS
            )
            if output_path is not None:
                job = partial(
                    self.take_snapshot(snapshot).write_labels, output_path, template, overwrite
                )
                retry = None if path else partial(self.export_labels, output_path, overwrite=True)
                self.start_job(job, self._status.set_message, "Saving labels…", retry)

    def export_measurements(
        self, path: str | Path | None = None, *, overwrite: bool = False
    ) -> None:
        """Write the measurements of the labels that `export_labels` writes."""
        with self._status.catch_errors():
            snapshot = self._inputs.get_snapshot()
            source = snapshot.work.source
            with suppress(InvalidInputError):  # a table can have axes that no label file has
                template = describe_layer(snapshot.image, source.roles, source.shape)
                source = replace(source, geometry=template.geometry)
            proposed_path = self.propose_path(snapshot, "-measurements.csv")
            output_path = _expand_path(path) or file_dialogs.ask_save_path(
                "Export measurements", proposed_path, file_dialogs.TABLE_FORMATS
            )
            if output_path is not None:
                job = partial(
                    self.take_snapshot(snapshot).write_table, output_path, source, overwrite
                )
                retry = (
                    None if path else partial(self.export_measurements, output_path, overwrite=True)
                )
                self.start_job(job, self._status.set_message, "Measuring…", retry)

    def complete_preview(self, data: DuckArray) -> DuckArray:
        """If `data` is this widget's preview, return it for export on all frames; else None."""
        labels_layers = (layer for layer in self._viewer.layers if isinstance(layer, Labels))
        if not any(get_layer_data(layer) is data for layer in labels_layers):
            return None
        try:
            snapshot = self._inputs.get_snapshot()
        except USER_ERRORS:
            return None
        layer = self._preview.layers.find_preview(snapshot)
        if layer is None or get_layer_data(layer) is not data:
            return None
        preview = self.take_snapshot(snapshot).solve_all_frames().preview
        return clear_label(preview, get_export_background(snapshot.work))

    def _show_project(
        self, path: Path, signature: Hashable, project: LoadedWork, *, is_autosave: bool
    ) -> None:
        image = restore_project(self._inputs, project)
        self.missing_image_warning.visible = image is None
        if image is None:
            cause = next(iter(project.missing_images.values()))
            # The preview's messages replace the status as soon as layers are added.
            self.missing_image_warning.set_message(
                f"Opened only the strokes and objects of {path.name}. {cause}", is_error=True
            )
            self._status.set_message(self.missing_image_warning.value, is_error=True)
            return
        self._label_selector.select_first_label()
        self.autosave.record_opened(path, is_autosave=is_autosave)
        if is_autosave:
            self.autosave_list.remove_entry(path)
            self._status.set_message("Restored the unsaved project.")
        else:
            self._project_paths[get_layer_id(image)] = path
            self.autosave.saver.record_file_signature(path, signature)
            self._status.set_message(f"Opened {path}.")

    def take_snapshot(self, snapshot: InputSnapshot) -> ExportSnapshot:
        """Copy what a background export of `snapshot` needs."""
        input_files = list_input_files(self._viewer, snapshot.input_layer_ids)
        input_files += self._project_paths.values()
        return ExportSnapshot.from_viewer(snapshot, self._preview.layers, input_files)

    def propose_path(self, snapshot: InputSnapshot, name_suffix: str = "") -> Path:
        """Return the image's project path, with `name_suffix` instead of its suffix if given."""
        path = self._project_paths.get(get_layer_id(snapshot.image))
        path = path or file_dialogs.propose_project_path(snapshot.image)
        return path.with_name(path.stem + (name_suffix or SUFFIX))

    def start_job(
        self,
        job: Job[ResultT],
        on_finished: Callable[[ResultT], None],
        message: str,
        retry_with_overwrite: Callable[[], None] | None = None,
    ) -> None:
        """Run `job` on its own thread, so that no later job cancels it."""
        for idle_runner in [runner for runner in self._runners if not runner.is_busy]:
            self._runners.remove(idle_runner)
            idle_runner.deleteLater()

        def handle_result(result: ResultT) -> None:
            with self._status.catch_errors():
                on_finished(result)

        def handle_error(error: BaseException) -> None:
            self._status.report_error(error)
            if retry_with_overwrite is None or not isinstance(error, OverwriteError):
                return
            if file_dialogs.confirm_overwrite(str(error)):
                retry_with_overwrite()

        runner = JobRunner(self)
        self._runners.append(runner)
        self._status.set_message(message)
        runner.start_job(job, handle_result, handle_error)


def _expand_path(path: str | Path | None) -> Path | None:
    return Path(path).expanduser() if path else None


def _describe_omitted_images(path: Path, result: SaveResult) -> str:
    names = ", ".join(f"“{name}”" for name in result.omitted_images)
    return (
        f"{path} has the strokes and objects, but not the image {names}: it is in no file, and "
        "is unreadable or too large to embed. Open the image before you open the project."
    )
