"""``graphseg measure``: measure the objects of label images."""

import argparse
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from napari_graphseg.cli.batch import BatchItem, plan_batch, run_batch
from napari_graphseg.cli.common_arguments import add_batch_flags, add_reading_flags
from napari_graphseg.cli.console import ExitStatus, UsageError
from napari_graphseg.cli.input_image import InputImage
from napari_graphseg.cli.paths import NAME_PLACEHOLDER, expand_paths, validate_no_collisions
from napari_graphseg.core.chunked_arrays import DuckArray
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.io import validate_no_overlap
from napari_graphseg.io.array_layout import as_array

if TYPE_CHECKING:
    from napari_graphseg.measurement.table import MeasurementTable


@dataclass(frozen=True)
class _BatchTables:
    objects: list["MeasurementTable"] = field(default_factory=list)
    classes: list["MeasurementTable"] = field(default_factory=list)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of ``graphseg measure``."""
    parser.add_argument(
        "labels", metavar="LABELS", help="a label image, a directory of them, or a quoted wildcard"
    )
    parser.add_argument(
        "image",
        nargs="?",
        metavar="IMAGE",
        help="the image whose intensities are measured. For several label images, a directory of "
        f"files with their names, or a pattern such as {NAME_PLACEHOLDER}.tif",
    )
    parser.add_argument(
        "-o", "--output", required=True, type=Path, metavar="CSV", help="one row for each object"
    )
    parser.add_argument(
        "--class-table",
        type=Path,
        metavar="CSV",
        help="also save the count of connected regions and the area fraction of each label",
    )
    add_batch_flags(parser)
    add_reading_flags(parser)


def run_command(arguments: argparse.Namespace) -> ExitStatus:
    """Measure each label image, and write one table for all of them."""
    from napari_graphseg.measurement.table import concatenate_tables, validate_table_path

    if arguments.channels is not None and arguments.image is None:
        raise UsageError("--channels requires IMAGE.")
    outputs = [path for path in (arguments.output, arguments.class_table) if path]
    validate_no_collisions(outputs, [])
    for path in outputs:
        validate_table_path(path, overwrite=arguments.overwrite)
    plan = plan_batch(
        expand_paths([arguments.labels], stack=arguments.stack),
        inputs={"image": arguments.image},
        outputs={},
        overwrite=arguments.overwrite,
        shared_output=arguments.output,
        stack=arguments.stack,
    )
    tables = _BatchTables()
    status = run_batch(plan, partial(_measure_item, arguments, outputs, tables), arguments)
    for path, parts in zip(outputs, (tables.objects, tables.classes), strict=False):
        if parts:
            concatenate_tables(parts).save(path, overwrite=arguments.overwrite)
    return status


def _measure_item(
    arguments: argparse.Namespace,
    outputs: list[Path],
    tables: _BatchTables,
    item: BatchItem,
    progress: ProgressCallback,
) -> str:
    """Append the tables of `item` to `tables`, and return a summary."""
    from napari_graphseg.measurement.classes import count_components, summarize_classes
    from napari_graphseg.measurement.objects import measure_labels
    from napari_graphseg.workspace.source import Source

    has_image = "image" in item.inputs
    image_path = item.inputs.get("image", item.path)
    image = InputImage.from_path(image_path, arguments, is_labels=not has_image)
    for path in outputs:
        validate_no_overlap(path, [item.path, *image.file.files])
    image.get_spacing()  # This refuses an incomplete voxel size.
    labels = _read_labels(item, image)
    source = Source.from_file(image.file, image_path.name)
    table = measure_labels(labels, source, progress, intensities=has_image)
    if arguments.class_table:
        tables.classes.append(summarize_classes(table, count_components(labels, source)))
    tables.objects.append(table)
    return f"{item.path} ({image}; {len(table.rows)} rows) -> {', '.join(map(str, outputs))}"


def _read_labels(item: BatchItem, image: InputImage) -> DuckArray:
    """Return the labels on the grid of `image`. Those without a time axis are on every frame."""
    file = image.file
    if "image" not in item.inputs and file.axes == file.label_axes:
        return file.data
    labels = image.read_labels(item.path)  # This also decodes colors to ids.
    if tuple(labels.shape) == file.label_shape:
        return labels
    return np.broadcast_to(as_array(labels), file.label_shape)
