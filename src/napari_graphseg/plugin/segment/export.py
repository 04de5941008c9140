"""Exports the labels and measurements of the project in the viewer, on every frame."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import DuckArray, copy_labels
from napari_graphseg.core.progress import ProgressCallback, ignore_progress, scale_progress
from napari_graphseg.core.sparse_labels import get_label_ids
from napari_graphseg.io import ImageFile, validate_no_overlap, write_labels
from napari_graphseg.io.writing import validate_output_path
from napari_graphseg.measurement.project import measure_project
from napari_graphseg.measurement.table import validate_table_path
from napari_graphseg.plugin.controls.status import format_count
from napari_graphseg.plugin.layers.file_metadata import arrange_labels
from napari_graphseg.plugin.layers.layer_grid import get_layer_data
from napari_graphseg.plugin.segment.input_panel import InputSnapshot
from napari_graphseg.plugin.segment.preview_layers import PreviewLayers
from napari_graphseg.workspace.autosave import copy_annotations
from napari_graphseg.workspace.replay import ReplayResult, replay
from napari_graphseg.workspace.source import Source
from napari_graphseg.workspace.work import Work

_SOLVE_FRACTION = 0.8
"""The fraction of an export's progress that is spent solving."""


@dataclass(frozen=True, eq=False)
class ExportSnapshot:
    """A copy of the project and its preview. It is taken on the GUI thread and used on any."""

    snapshot: InputSnapshot
    work: Work
    preview: DuckArray
    current_boxes: frozenset[BoundingBox]
    """The boxes in which `preview` is up to date."""
    input_files: list[Path]

    @classmethod
    def from_viewer(
        cls, snapshot: InputSnapshot, preview: PreviewLayers, input_files: list[Path]
    ) -> Self:
        """Copy the annotations of `snapshot` and the labels of `preview`."""
        layer = preview.find_preview(snapshot)
        requests = preview.get_displayed_requests(snapshot).items()
        boxes = frozenset(
            box for box, request in requests if request.equals(snapshot.work.create_request(box))
        )
        labels = copy_labels(get_layer_data(layer)) if boxes and layer is not None else None
        return cls(snapshot, copy_annotations(snapshot.work), labels, boxes, input_files)

    def solve_all_frames(self, progress: ProgressCallback = ignore_progress) -> ReplayResult:
        """Solve the frames and slices whose preview is missing or out of date."""
        return replay(
            self.work, progress, cached_preview=self.preview, cached_boxes=self.current_boxes
        )

    def write_labels(
        self, path: Path, template: ImageFile, overwrite: bool, progress: ProgressCallback
    ) -> str:
        """Write the labels with the geometry of `template`, and return a status message."""
        validate_no_overlap(path, self.input_files)
        validate_output_path(path, template.label_axes, overwrite=overwrite)
        result = self.solve_all_frames(scale_progress(progress, 0, _SOLVE_FRACTION))
        labels = result.export_labels()
        file_labels = arrange_labels(labels, self.snapshot.image, self.work.source.roles)
        write_labels(path, file_labels, template, names=result.names, overwrite=overwrite)
        labels_text = format_count(len(get_label_ids(labels)), "label")
        return f"Saved {labels_text} to {path}.{_describe_background(result)}"

    def write_table(
        self, path: Path, source: Source, overwrite: bool, progress: ProgressCallback
    ) -> str:
        """Write the measurements of the channels of `source`, and return a status message."""
        validate_table_path(path, inputs=self.input_files, overwrite=overwrite)
        result = self.solve_all_frames(scale_progress(progress, 0, _SOLVE_FRACTION))
        measure_progress = scale_progress(progress, _SOLVE_FRACTION, 1)
        table = measure_project(result, self.work, source, measure_progress)
        table.save(path, overwrite=overwrite)
        rows_text = format_count(len(table.rows), "row")
        return f"Saved {rows_text} to {path}.{_describe_background(result)}"


def _describe_background(result: ReplayResult) -> str:
    if not result.background:
        return ""
    return (
        f" Label {result.background} is the background and is left out. If it is a class, set "
        "Background to None under Objects."
    )
