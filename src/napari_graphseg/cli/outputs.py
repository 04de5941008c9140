"""The outputs of the subcommands that segment: labels, and an overlay, a table or confidence."""

import argparse
import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from napari_graphseg.cli.batch import BatchItem
from napari_graphseg.cli.common_arguments import add_output_argument
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io import ImageFile, validate_no_overlap, write_image, write_labels
from napari_graphseg.io.registry import PILLOW
from napari_graphseg.io.writing import validate_output_path

if TYPE_CHECKING:
    from napari_graphseg.measurement.table import MeasurementTable

_OPTIONAL_OUTPUT_HELP = {
    "overlay": "also draw the labels on the image, as PNG",
    "table": "also measure each label's size, position, shape and intensities, as CSV",
    "confidence": "also write the confidence of each pixel's label, from 0 to 1",
}


def add_label_output_arguments(
    parser: argparse.ArgumentParser, *, has_confidence: bool = True
) -> None:
    """Add ``--output``, ``--overlay``, ``--table`` and ``--confidence``."""
    add_output_argument(parser, "labels")
    for role, help_text in _OPTIONAL_OUTPUT_HELP.items():
        if has_confidence or role != "confidence":
            parser.add_argument(f"--{role}", metavar="PATH", help=help_text)


def get_label_outputs(arguments: argparse.Namespace) -> dict[str, str | None]:
    """Return the path argument of each output role. It is None if the output is not requested."""
    optional_outputs = {role: getattr(arguments, role, None) for role in _OPTIONAL_OUTPUT_HELP}
    return {"labels": arguments.output, **optional_outputs}


def validate_outputs(item: BatchItem, image: ImageFile, max_label_id: int = 0) -> None:
    """Raise, before the computation, the error that writing an output would raise after it."""
    for role, path in item.outputs.items():
        validate_no_overlap(path, image.files)
        if role == "table":
            from napari_graphseg.measurement.table import validate_table_path

            validate_table_path(path, overwrite=item.overwrite)
            continue
        axes = "YXS" if role == "overlay" else image.label_axes
        max_value = max_label_id if role == "labels" else 0
        output_format = validate_output_path(path, axes, max_value, overwrite=item.overwrite)
        if role == "confidence" and output_format is PILLOW:
            raise InvalidInputError(
                f"Cannot write {path}: PNG cannot hold floating-point values. Use .ome.tif."
            )


def write_outputs(
    item: BatchItem,
    image: ImageFile,
    labels: Any,
    *,
    seeds: Any = None,
    confidence: Any = None,
    measure_table: Callable[[], "MeasurementTable"] | None = None,
    class_names: Mapping[int, str] | None = None,
) -> None:
    """Write the outputs of `item`. The labels are first, so that no other failure loses them.

    Parameters
    ----------
    item : BatchItem
    image : ImageFile
        It gives the outputs their geometry, and the overlay and the table their intensities.
    labels, seeds, confidence : array
        On the grid of `image`. The overlay shows `seeds`.
    measure_table : callable, optional
        Returns the table. The default measures `labels` on `image`.
    class_names : mapping of int to str, optional
        They are stored in the header of the labels, and in a column of the table.
    """
    label_template = image
    if class_names:
        legend = json.dumps(dict(sorted(class_names.items())))
        label_template = replace(image, remark=f"classes {legend}")
    write_labels(item.outputs["labels"], labels, label_template, overwrite=item.overwrite)
    if "confidence" in item.outputs:
        confidence_image = replace(image, data=confidence, axes=image.label_axes)
        write_image(item.outputs["confidence"], confidence_image, overwrite=item.overwrite)
    if "overlay" in item.outputs:
        from napari_graphseg.visualization import draw_montage

        overlay = ImageFile(draw_montage(image, labels, seeds), "YXS")
        write_image(item.outputs["overlay"], overlay, overwrite=item.overwrite)
    if "table" in item.outputs:
        from napari_graphseg.measurement.objects import measure_labels
        from napari_graphseg.workspace.source import Source

        if measure_table is None:
            source = Source.from_file(image, item.path.name)
            measure_table = partial(measure_labels, labels, source, classes=class_names)
        measure_table().save(item.outputs["table"], overwrite=item.overwrite)
