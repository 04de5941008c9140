"""``graphseg track``: link the objects of a label series through time."""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

from napari_graphseg.cli.batch import BatchItem, plan_batch, run_batch
from napari_graphseg.cli.common_arguments import add_batch_flags, add_reading_flags
from napari_graphseg.cli.console import ExitStatus, UsageError
from napari_graphseg.cli.input_image import InputImage
from napari_graphseg.core.progress import ProgressCallback, scale_progress
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io import validate_no_overlap, write_labels
from napari_graphseg.io.registry import find_format
from napari_graphseg.io.writing import validate_output_path

_LINK_FRACTION = 0.5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of ``graphseg track``."""
    parser.add_argument("labels", metavar="LABELS", help="a label series, from any tool")
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="PATH",
        help="a file of labels by track id (.ome.tif, .ome.zarr), a table (.csv), or a directory "
        "for the Cell Tracking Challenge layout",
    )
    parser.add_argument(
        "--table", metavar="CSV", help="also write each object's track, parent, time and speed"
    )
    parser.add_argument(
        "--ctc", metavar="DIRECTORY", help="also write the Cell Tracking Challenge layout"
    )
    parser.add_argument(
        "--max-gap",
        type=int,
        metavar="N",
        help="the number of consecutive frames in which an object may be missing (default: 2)",
    )
    add_batch_flags(parser)
    add_reading_flags(parser)


def run_command(arguments: argparse.Namespace) -> ExitStatus:
    """Link the objects, and write each output."""
    from napari_graphseg.measurement.table import TABLE_SUFFIX

    output = Path(arguments.output).expanduser()
    role = "labels" if find_format(output) else "ctc"
    if output.suffix.lower() == TABLE_SUFFIX:
        role = "table"
    outputs = {"labels": None, "table": arguments.table, "ctc": arguments.ctc}
    if outputs[role] is not None or "" in (arguments.output, arguments.ctc):
        raise UsageError(f"--output {arguments.output!r} is empty, or repeats --{role}.")
    outputs[role] = arguments.output
    directory = outputs.pop("ctc")
    path = Path(arguments.labels).expanduser()
    plan = plan_batch([path], {}, outputs, overwrite=arguments.overwrite)
    item = plan[path]
    if directory is not None and isinstance(item, BatchItem):
        plan[path] = replace(item, outputs=item.outputs | {"ctc": Path(directory).expanduser()})
    return run_batch(plan, partial(_track_item, arguments), arguments)


def _track_item(arguments: argparse.Namespace, item: BatchItem, progress: ProgressCallback) -> str:
    from napari_graphseg.measurement.objects import measure_labels
    from napari_graphseg.measurement.table import validate_table_path
    from napari_graphseg.tracking.api import track_objects
    from napari_graphseg.tracking.ctc import validate_ctc_directory, write_ctc
    from napari_graphseg.tracking.linker import DEFAULT_MAX_GAP
    from napari_graphseg.workspace.source import Source

    image = _read_series(item.path, arguments)
    file = image.file
    validators = {
        "labels": partial(validate_output_path, axes=file.label_axes),
        "table": validate_table_path,
        "ctc": validate_ctc_directory,
    }
    for role, path in item.outputs.items():
        validate_no_overlap(path, file.files)
        validators[role](path, overwrite=item.overwrite)  # type: ignore[operator]
    tracks = track_objects(
        file.data,
        spacing=image.get_spacing(),
        max_gap=DEFAULT_MAX_GAP if arguments.max_gap is None else arguments.max_gap,
        progress=scale_progress(progress, 0, _LINK_FRACTION),
    )
    progress = scale_progress(progress, _LINK_FRACTION, 1)
    if "labels" in item.outputs:
        write_labels(item.outputs["labels"], tracks.labels, file, overwrite=item.overwrite)
    if "ctc" in item.outputs:
        directory = item.outputs["ctc"]
        write_ctc(directory, tracks.labels, tracks.points, tracks.parents, overwrite=item.overwrite)
    if "table" in item.outputs:
        source = Source.from_file(file, item.path.name)
        table = measure_labels(
            tracks.labels, source, progress, parents=tracks.parents, intensities=False
        )
        table.save(item.outputs["table"], overwrite=item.overwrite)
    division_count = len(set(tracks.parents.values()))
    return item.format_summary(
        image, f"tracks: {len(tracks.points.spans)}", f"divisions: {division_count}"
    )


def _read_series(path: Path, arguments: argparse.Namespace) -> InputImage:
    """Read labels with a time axis. The planes of a stack without a Z step are its frames."""
    unscaled = argparse.Namespace(**vars(arguments) | {"spacing": None, "unit": None})
    file = InputImage.from_path(path, unscaled, is_labels=True).file
    if arguments.axes is None and file.axes == "ZYX" and "Z" not in file.spacing:
        arguments = argparse.Namespace(**vars(arguments) | {"axes": "TYX"})
    image = InputImage.from_path(path, arguments, is_labels=True)
    if image.file.axes not in ("TYX", "TZYX"):
        raise InvalidInputError(
            f"{path} has the axes {image.file.axes}: expected TYX or TZYX.", parameter="axes"
        )
    return image
