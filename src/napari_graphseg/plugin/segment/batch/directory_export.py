"""Segments and measures every image of a directory. It runs on a worker thread."""

from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from napari_graphseg.core.frames import iter_frames
from napari_graphseg.core.progress import ProgressCallback, scale_progress
from napari_graphseg.core.sparse_labels import SparseLabels
from napari_graphseg.errors import USER_ERRORS, InvalidInputError
from napari_graphseg.io import ImageFile, write_image, write_labels
from napari_graphseg.measurement.project import measure_project
from napari_graphseg.measurement.table import MeasurementTable, concatenate_tables
from napari_graphseg.plugin.controls.status import format_count
from napari_graphseg.plugin.segment.file_dialogs import get_label_suffix
from napari_graphseg.workspace.image_directory import ImageDirectory, ImageSettings
from napari_graphseg.workspace.label_geometry import (
    attach_pixels,
    describe_labels,
    reorder_to_file_axes,
)
from napari_graphseg.workspace.replay import replay
from napari_graphseg.workspace.saving import load_work
from napari_graphseg.workspace.source import Source
from napari_graphseg.workspace.task import OPTION_BY_TASK, Task
from napari_graphseg.workspace.work import DEFAULT_BACKGROUND_ID, Work

if TYPE_CHECKING:
    from napari_graphseg.models import Model

_OUTPUT_DIRECTORY_NAME = "graphseg-results"
_TABLE_NAME = "measurements.csv"
_SOLVE_FRACTION = 0.8
_MAX_REPORTED_ERROR_COUNT = 3


@dataclass
class DirectoryReport:
    """The outcome of `DirectoryExport.write_results`. `errors` has the cause by file name."""

    output_directory: Path
    tables: list[MeasurementTable] = field(default_factory=list)
    unlike_count: int = 0
    errors: dict[str, str] = field(default_factory=dict)

    def describe(self) -> str:
        """Return a status message."""
        rows_text = format_count(sum(len(table.rows) for table in self.tables), "row")
        images_text = format_count(len(self.tables), "image")
        sentences = [f"Saved {images_text} and a table of {rows_text} to {self.output_directory}."]
        if self.unlike_count:
            sentences.append(f"The table flags {self.unlike_count} as unlike the examples.")
        if self.errors:
            sentences.append(f"{format_count(len(self.errors), 'file')} failed.")
        errors = list(self.errors.items())[:_MAX_REPORTED_ERROR_COUNT]
        return " ".join([*sentences, *(f"{name}: {cause}" for name, cause in errors)])


@dataclass(frozen=True, eq=False)
class DirectoryExport:
    """Replays the project of each image that has one, and applies `model` to the others."""

    directory: ImageDirectory
    model: "Model"
    settings: ImageSettings

    def write_results(self, progress: ProgressCallback) -> DirectoryReport:
        """Write labels, overlays and one table to a new subdirectory. A bad file is skipped."""
        report = DirectoryReport(_create_output_directory(self.directory.path))
        for path, image_progress in iter_frames(self.directory.image_paths, progress):
            try:
                self._write_image_results(path, report, image_progress)
            except USER_ERRORS as error:
                report.errors[path.name] = str(error) or "There is not enough memory."
        if report.tables:
            concatenate_tables(report.tables).save(report.output_directory / _TABLE_NAME)
        return report

    def _write_image_results(
        self, path: Path, report: DirectoryReport, progress: ProgressCallback
    ) -> None:
        from napari_graphseg.visualization import draw_montage  # defers importing scikit-image

        progress(0.0)
        work, image = self._load_work(path)
        result = replay(work, scale_progress(progress, 0, _SOLVE_FRACTION))
        labels = reorder_to_file_axes(result.export_labels(), work.source).reshape(
            image.label_shape
        )
        name = self.directory.get_name(path)
        write_labels(
            report.output_directory / f"{name}-labels{get_label_suffix(path)}", labels, image
        )
        overlay = ImageFile(draw_montage(image, labels), "YXS")
        write_image(report.output_directory / f"{name}-overlay.png", overlay)
        # The channels of the file, in its order, give every image the same columns.
        source = Source.from_file(image, "image")
        result = replace(result, labels=labels.reshape(source.shape))
        table = measure_project(result, work, source, scale_progress(progress, _SOLVE_FRACTION, 1))
        table = table.with_column("image", path.name)
        report.tables.append(table.with_column("unlike_examples", result.is_unlike_examples))
        report.unlike_count += result.is_unlike_examples

    def _load_work(self, path: Path) -> tuple[Work, ImageFile]:
        """Return the work to replay, and the image on its grid with the geometry to write."""
        image = self.settings.read_image(path)
        if image.is_labels:
            raise InvalidInputError("It holds labels, not an image.")
        project_path = self.directory.get_project_path(path)
        if not project_path.exists():
            return self._create_work(self.settings.create_source(image, path)), image
        project = load_work(project_path)
        work = replace(
            project.work, seed_names={**self.model.class_names, **project.work.seed_names}
        )
        template = describe_labels(project)
        if (template.label_axes, template.label_shape) == (image.label_axes, image.label_shape):
            return work, replace(template, data=image.data, axes=image.axes)
        return work, attach_pixels(template, work.source)  # another pyramid level or other axes

    def _create_work(self, source: Source) -> Work:
        task = Task.ALL_OBJECTS if self.model.instances else Task.CLASSES
        return Work(
            source=source,
            seeds=SparseLabels.create_empty(source.shape, np.uint16),
            options={OPTION_BY_TASK[task]: True},
            background=DEFAULT_BACKGROUND_ID if self.model.instances else 0,
            model=self.model,
            seed_names=self.model.class_names,
        )


def _create_output_directory(parent: Path) -> Path:
    """Create a directory that did not exist, so that no earlier result is overwritten."""
    names = (f"{_OUTPUT_DIRECTORY_NAME}-{number}" for number in count(1))
    path = next(parent / name for name in names if not (parent / name).exists())
    path.mkdir()
    return path
