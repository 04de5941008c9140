"""The controls that exchange outlines, meshes and segmentations with other programs."""

from dataclasses import dataclass
from functools import partial
from math import prod
from pathlib import Path

import numpy as np
from napari.layers import Labels, Surface
from napari.utils.colormaps import Colormap, label_colormap

from napari_graphseg.core.axes import AxisRole
from napari_graphseg.core.chunked_arrays import MAX_DENSE_PIXELS, DuckArray
from napari_graphseg.core.frames import iter_frames
from napari_graphseg.core.progress import ProgressCallback, scale_progress
from napari_graphseg.core.sparse_labels import SparseLabels
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.export.api import EXPORT_FORMATS, export_objects, validate_export_path
from napari_graphseg.io import ImageFile, read_seeds
from napari_graphseg.io.annotations.seeds import SeedFile, read_labeling
from napari_graphseg.io.array_layout import reorder_axes
from napari_graphseg.measurement.project import resolve_class_names
from napari_graphseg.methods import DEFAULT_METHOD
from napari_graphseg.plugin.controls.layout import create_button, create_row
from napari_graphseg.plugin.controls.status import StatusLine, format_count
from napari_graphseg.plugin.layers import roles
from napari_graphseg.plugin.layers.file_metadata import (
    arrange_labels,
    describe_layer,
    get_spatial_axes,
)
from napari_graphseg.plugin.layers.label_names import set_label_names
from napari_graphseg.plugin.layers.layer_grid import get_transform_kwargs
from napari_graphseg.plugin.layers.multiscale_labels import create_paintable_labels
from napari_graphseg.plugin.layers.roles import SURFACES
from napari_graphseg.plugin.segment import file_dialogs
from napari_graphseg.plugin.segment.controller import Controller, Section, SectionWidgets
from napari_graphseg.plugin.segment.export import ExportSnapshot
from napari_graphseg.plugin.segment.file_controller import FileController
from napari_graphseg.plugin.segment.input_panel import InputPanel, InputSnapshot
from napari_graphseg.workspace.commit import get_label_ids
from napari_graphseg.workspace.label_geometry import get_file_axis_order
from napari_graphseg.workspace.source import Source
from napari_graphseg.workspace.task import Task

_SOLVE_FRACTION = 0.5
_MESH_NAME_SUFFIX = "-objects.stl"
_OUTLINE_NAME_SUFFIX = "-objects.zip"


@dataclass(frozen=True, eq=False)
class _ExportInputs:
    """What a background job needs from the viewer."""

    project: ExportSnapshot
    template: ImageFile
    colormap: Colormap

    def arrange_labels(self, labels: DuckArray) -> DuckArray:
        """Reorder `labels` from the axes of the image layer to those of `template`."""
        return arrange_labels(labels, self.project.snapshot.image, self.project.work.source.roles)


class ExchangeController(Controller):
    """Exports objects as outlines or meshes, shows their surfaces, and imports annotations.

    Each action opens a dialog if it is given no `path`.
    """

    def __init__(self, inputs: InputPanel, status: StatusLine, files: FileController) -> None:
        super().__init__(inputs, status)
        self._files = files
        self._hidden_layer_ids: set[str] = set()
        self.export_button = create_button(
            "Export objects…", self.export_objects, ", ".join(EXPORT_FORMATS.values())
        )
        self.surface_button = create_button(
            "Show surfaces", self.show_surfaces, "Add the objects of a volume as a Surface layer."
        )
        self.seeds_button = create_button(
            "Import seeds…",
            partial(self.import_annotation, as_prior=False),
            "ImageJ ROIs, GeoJSON, a Slicer segmentation, a table of points or a label image.",
        )
        self.prior_button = create_button(
            "Import objects…",
            partial(self.import_annotation, as_prior=True),
            "Another program's objects, as the initial segmentation.",
        )

    def get_section_widgets(self) -> SectionWidgets:
        rows = [
            create_row(self.export_button, self.surface_button),
            create_row(self.seeds_button, self.prior_button),
        ]
        return {Section.FILES: rows}

    def export_objects(self, path: str | Path | None = None, *, overwrite: bool = False) -> None:
        """Export the committed and uncommitted objects of all frames."""
        with self._status.catch_errors():
            inputs = self._collect_inputs()
            name_suffix = _MESH_NAME_SUFFIX if "Z" in inputs.template.axes else _OUTLINE_NAME_SUFFIX
            proposed_path = self._files.propose_path(inputs.project.snapshot, name_suffix)
            output_path = path or file_dialogs.ask_save_path(
                "Export objects", proposed_path, EXPORT_FORMATS
            )
            if output_path is None:
                return
            job = partial(_write_objects, inputs, Path(output_path).expanduser(), overwrite)
            retry = None if path else partial(self.export_objects, output_path, overwrite=True)
            self._files.start_job(job, self._status.set_message, "Exporting…", retry)

    def show_surfaces(self) -> None:
        """Add or replace the Surface layer of the objects, and switch to the 3D view."""
        with self._status.catch_errors():
            inputs = self._collect_inputs()
            if "Z" not in inputs.template.axes:
                raise InvalidInputError("Surfaces need a volume, and the image is 2D.")
            snapshot = inputs.project.snapshot

            def add_layer(mesh: tuple[np.ndarray, np.ndarray, np.ndarray]) -> None:
                vertices, faces, vertex_ids = mesh
                layer = Surface(
                    (vertices, faces),
                    name=f"{snapshot.image.name} surfaces",
                    vertex_colors=inputs.colormap.map(vertex_ids),
                    metadata={roles.ROLE_KEY: SURFACES},
                    **get_transform_kwargs(snapshot.image, snapshot.grid.shape),
                )
                self._show_surface_layer(layer, snapshot)
                count_text = format_count(len(np.unique(vertex_ids)), "surface")
                self._status.set_message(f"Added {count_text}.")

            self._files.start_job(partial(_build_mesh, inputs), add_layer, "Building surfaces…")

    def import_annotation(self, path: str | Path | None = None, *, as_prior: bool) -> None:
        """Add a file as a Labels layer, and select it as the seeds or the initial segmentation."""
        with self._status.catch_errors():
            image = self._inputs.selector.require_image()
            if as_prior:
                self._validate_prior_support()
            source_path = path or file_dialogs.ask_annotation_path()
            if source_path is None:
                return
            source, grid = self._inputs.axes.get_source(image)
            template = describe_layer(image, source.roles, grid.shape)
            read_annotation = read_labeling if as_prior else read_seeds

            def add_layer(annotation: SeedFile) -> None:
                keywords = {"name": Path(source_path).stem}
                layer = create_paintable_labels(
                    _arrange_on_grid(annotation.data, template, source),
                    **(keywords if as_prior else roles.get_seeds_layer_kwargs(image.name)),
                    **get_transform_kwargs(image, grid.shape),
                )
                set_label_names(layer, annotation.class_names or annotation.label_names)
                roles.insert_layer(self._viewer, layer, image, self._inputs.seeds.layer)
                (self._inputs.prior if as_prior else self._inputs.seeds).select_layer(layer)

            self._files.start_job(
                lambda _: read_annotation(source_path, template), add_layer, "Importing…"
            )

    def _show_surface_layer(self, layer: Surface, snapshot: InputSnapshot) -> None:
        viewer = self._viewer
        for previous_layer in roles.find_child_layers(viewer, SURFACES, snapshot.image):
            viewer.layers.remove(previous_layer)
        roles.set_parent_layers(layer, snapshot.image)
        # In 3D, the voxels of a Labels layer z-fight with the surfaces.
        outputs = roles.find_child_layers(viewer, roles.OUTPUT, snapshot.image)
        for labels in (*outputs, snapshot.committed):
            if isinstance(labels, Labels) and labels.visible:
                labels.visible = False
                self._hidden_layer_ids.add(roles.get_layer_id(labels))
        viewer.add_layer(layer)
        viewer.dims.ndisplay = 3
        viewer.dims.events.ndisplay.connect(self._show_hidden_layers)

    def _show_hidden_layers(self) -> None:
        self._viewer.dims.events.ndisplay.disconnect(self._show_hidden_layers)
        for layer in self._viewer.layers:
            if roles.get_layer_id(layer) in self._hidden_layer_ids:
                layer.visible = True
        self._hidden_layer_ids.clear()

    def _validate_prior_support(self) -> None:
        """Raise if the task, the model or the method would reject or ignore a prior."""
        inputs = self._inputs
        if inputs.task.value is Task.ALL_OBJECTS or inputs.model is not None:
            raise InvalidInputError(
                "Imported objects cannot be combined with All objects or a model. "
                "Press Painted objects first."
            )
        if inputs.method.value != DEFAULT_METHOD:
            raise InvalidInputError(
                f"The method {inputs.method.value} cannot start from imported objects. "
                f"Select {DEFAULT_METHOD} under Options."
            )

    def _collect_inputs(self) -> _ExportInputs:
        snapshot = self._inputs.get_snapshot()
        template = describe_layer(snapshot.image, snapshot.work.source.roles, snapshot.grid.shape)
        return _ExportInputs(self._files.take_snapshot(snapshot), template, _get_colormap(snapshot))


def _get_colormap(snapshot: InputSnapshot) -> Colormap:
    for layer in (snapshot.committed, snapshot.seeds):
        if isinstance(layer, Labels):
            return layer.colormap
    return label_colormap()


def _write_objects(
    inputs: _ExportInputs, path: Path, overwrite: bool, progress: ProgressCallback
) -> str:
    project = inputs.project
    validate_export_path(path, inputs=project.input_files, overwrite=overwrite)
    result = project.solve_all_frames(scale_progress(progress, 0, _SOLVE_FRACTION))
    labels = result.export_labels()
    label_ids = sorted(get_label_ids(labels))
    colors = inputs.colormap.map(np.array(label_ids, np.int64))[:, :3].tolist()
    paths = export_objects(
        path,
        inputs.arrange_labels(labels),
        inputs.template,
        names=result.names,
        classes=resolve_class_names(result.object_classes, project.work.seed_names),
        colors=dict(zip(label_ids, map(tuple, colors), strict=True)),
        inputs=project.input_files,
        overwrite=overwrite,
        progress=scale_progress(progress, _SOLVE_FRACTION, 1),
    )
    destination = paths[0] if len(paths) == 1 else f"{len(paths)} files in {path.parent}"
    return f"Exported {format_count(len(label_ids), 'object')} to {destination}."


def _build_mesh(
    inputs: _ExportInputs, progress: ProgressCallback
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the vertices, in the indices of the image layer, the faces and each vertex's id."""
    from napari_graphseg.export.surfaces import Surface, concatenate_surfaces, iter_surfaces

    source = inputs.project.work.source
    result = inputs.project.solve_all_frames(scale_progress(progress, 0, _SOLVE_FRACTION))
    labels = inputs.arrange_labels(result.export_labels())
    frames = reorder_axes(labels, inputs.template.label_axes, "TZYX")
    time_axes = [axis for axis in source.get_axes(AxisRole.TIME) if source.shape[axis] > 1]
    spatial_axes = get_spatial_axes(source.shape, source.roles)
    surfaces = []
    mesh_progress = scale_progress(progress, _SOLVE_FRACTION, 1)
    for frame_index, frame_progress in iter_frames(range(len(frames)), mesh_progress):
        for surface in iter_surfaces(frames[frame_index], frame_progress):
            vertices = np.zeros((len(surface.vertices), len(source.shape)), np.float32)
            vertices[:, time_axes] = frame_index
            vertices[:, spatial_axes] = surface.vertices
            surfaces.append(Surface(surface.label_id, vertices, surface.faces))
    if not surfaces:
        raise InvalidInputError("There is no object to show.")
    return concatenate_surfaces(surfaces)


def _arrange_on_grid(labels: DuckArray, template: ImageFile, source: Source) -> DuckArray:
    """Convert `labels` from the axes of `template` to those of `source`, with room for more ids."""
    order = get_file_axis_order(source)
    if labels.shape == template.label_shape and prod(labels.shape) > MAX_DENSE_PIXELS:
        sparse = SparseLabels.from_array(labels)
        file_points = np.unravel_index(sparse.indices, [source.shape[axis] for axis in order])
        points = np.transpose(file_points)[:, np.argsort(order)]
        dtype = np.result_type(np.min_scalar_type(int(sparse.labels.max(initial=0))), np.uint16)
        return SparseLabels.from_points(
            source.shape, points, sparse.labels.astype(dtype)
        ).to_dense()
    frames = np.broadcast_to(np.asarray(labels), template.label_shape)
    grid_labels = frames.reshape([source.shape[axis] for axis in order]).transpose(
        np.argsort(order)
    )
    dtype = np.result_type(np.min_scalar_type(int(grid_labels.max())), np.uint16)
    return np.array(grid_labels, dtype, order="C")
