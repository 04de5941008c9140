"""``graphseg run``: replay saved projects without the viewer."""

import argparse
from dataclasses import replace
from functools import partial

from napari_graphseg.cli.batch import BatchItem, plan_batch, run_batch
from napari_graphseg.cli.console import ExitStatus
from napari_graphseg.cli.outputs import (
    add_label_output_arguments,
    get_label_outputs,
    validate_outputs,
    write_outputs,
)
from napari_graphseg.cli.paths import expand_paths
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.io.array_layout import as_array
from napari_graphseg.io.selection import describe_shape


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of ``graphseg run``."""
    parser.add_argument(
        "projects", nargs="+", metavar="PROJECT", help=".graphseg files, or directories of them"
    )
    add_label_output_arguments(parser, has_confidence=False)


def run_command(arguments: argparse.Namespace) -> ExitStatus:
    """Replay each project, and write its labels."""
    from napari_graphseg.workspace.saving import SUFFIX

    paths = expand_paths(arguments.projects, SUFFIX)
    plan = plan_batch(paths, {}, get_label_outputs(arguments), overwrite=arguments.overwrite)
    return run_batch(plan, _replay_project, arguments)


def _replay_project(item: BatchItem, progress: ProgressCallback) -> str:
    from napari_graphseg.measurement.project import measure_project
    from napari_graphseg.workspace.label_geometry import (
        attach_pixels,
        describe_labels,
        reorder_to_file_axes,
    )
    from napari_graphseg.workspace.replay import replay
    from napari_graphseg.workspace.saving import load_work

    project = load_work(item.path)
    source = project.work.source
    template = replace(describe_labels(project), files=project.files)
    image = attach_pixels(template, source)
    validate_outputs(item, image)
    result = replay(project.work, progress)
    labels = as_array(result.export_labels())
    file_labels = reorder_to_file_axes(labels, source).reshape(image.label_shape)
    measured_source = replace(source, geometry=image.geometry)
    measure_table = partial(measure_project, result, project.work, measured_source)
    write_outputs(item, image, file_labels, measure_table=measure_table)
    return item.format_summary(
        describe_shape({axis: image.sizes[axis] for axis in image.label_axes})
    )
