"""``graphseg export``: convert labels to outlines, meshes or a 3D Slicer segmentation."""

import argparse
from functools import partial

from napari_graphseg.cli.batch import BatchItem, plan_batch, run_batch
from napari_graphseg.cli.common_arguments import add_batch_flags, add_reading_flags
from napari_graphseg.cli.console import ExitStatus
from napari_graphseg.cli.input_image import InputImage
from napari_graphseg.cli.paths import NAME_PLACEHOLDER, expand_paths
from napari_graphseg.core.progress import ProgressCallback, scale_progress
from napari_graphseg.export.api import EXPORT_FORMATS, export_objects, validate_export_path
from napari_graphseg.io import ImageFile
from napari_graphseg.io.annotations.slicer import is_layered_segmentation, merge_layers
from napari_graphseg.io.writing import describe_label_array

_READ_FRACTION = 0.5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of ``graphseg export``."""
    parser.add_argument(
        "labels",
        nargs="+",
        metavar="LABELS",
        help="label images, directories of them, or .graphseg projects",
    )
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="PATH",
        help=f"a file ({', '.join(EXPORT_FORMATS)}), or a pattern such as "
        f"out/{NAME_PLACEHOLDER}.geojson",
    )
    parser.add_argument(
        "--separate", action="store_true", help="write one mesh file for each object"
    )
    add_batch_flags(parser)
    add_reading_flags(parser)


def run_command(arguments: argparse.Namespace) -> ExitStatus:
    """Export each label image or project."""
    paths = expand_paths(arguments.labels, stack=arguments.stack)
    plan = plan_batch(paths, {}, {"objects": arguments.output}, overwrite=arguments.overwrite)
    return run_batch(plan, partial(_export_item, arguments), arguments)


def _export_item(arguments: argparse.Namespace, item: BatchItem, progress: ProgressCallback) -> str:
    from napari_graphseg.workspace.saving import SUFFIX

    output_path = item.outputs["objects"]
    validate_export_path(output_path, overwrite=item.overwrite)
    classes: dict[int, str] = {}
    if item.path.suffix.lower() == SUFFIX:
        labels, classes = _replay_project(item, scale_progress(progress, 0, _READ_FRACTION))
    else:
        labels = _read_label_file(item, arguments)
    paths = export_objects(
        output_path,
        labels,
        classes=classes,
        separate=arguments.separate,
        overwrite=item.overwrite,
        progress=scale_progress(progress, _READ_FRACTION, 1),
    )
    if len(paths) == 1:
        return f"{item.path} -> {paths[0]}"
    return f"{item.path} -> {len(paths)} files, {paths[0]} to {paths[-1]}"


def _read_label_file(item: BatchItem, arguments: argparse.Namespace) -> ImageFile:
    image = InputImage.from_path(item.path, arguments, is_labels=True)
    file = image.file
    if is_layered_segmentation(file):
        return merge_layers(file, clear_overlaps=False)
    if "S" in file.axes:
        return describe_label_array(image.read_labels(item.path), file)  # decodes colors to ids
    return file


def _replay_project(
    item: BatchItem, progress: ProgressCallback
) -> tuple[ImageFile, dict[int, str]]:
    """Return the labels of a project with their names, and the class name of each id."""
    from napari_graphseg.measurement.project import resolve_class_names
    from napari_graphseg.workspace.label_geometry import describe_labels, reorder_to_file_axes
    from napari_graphseg.workspace.replay import replay
    from napari_graphseg.workspace.saving import load_work

    project = load_work(item.path)
    template = describe_labels(project)
    result = replay(project.work, progress)
    labels = reorder_to_file_axes(result.export_labels(), project.work.source)
    image = describe_label_array(labels.reshape(template.label_shape), template, result.names)
    return image, resolve_class_names(result.object_classes, project.work.seed_names)
