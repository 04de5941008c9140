"""``graphseg auto``: segmentation without seeds."""

import argparse
from functools import partial
from typing import Any

import numpy as np

from napari_graphseg.automatic import AUTOMATIC_METHODS, DEFAULT_AUTOMATIC_METHOD, auto_segment
from napari_graphseg.cli.batch import BatchItem, plan_batch, run_batch
from napari_graphseg.cli.common_arguments import add_images_argument, add_reading_flags
from napari_graphseg.cli.console import ExitStatus
from napari_graphseg.cli.input_image import InputImage
from napari_graphseg.cli.option_arguments import (
    add_method_flags,
    get_option_files,
    parse_option_values,
    validate_option_flags,
)
from napari_graphseg.cli.outputs import (
    add_label_output_arguments,
    get_label_outputs,
    validate_outputs,
    write_outputs,
)
from napari_graphseg.cli.paths import expand_paths
from napari_graphseg.core.progress import ProgressCallback


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of ``graphseg auto``."""
    add_images_argument(parser)
    add_label_output_arguments(parser)
    parser.add_argument(
        "-n",
        "--n-labels",
        type=int,
        metavar="N",
        help="the number of labels (default: estimated by the method)",
    )
    add_reading_flags(parser)
    add_method_flags(parser, AUTOMATIC_METHODS, DEFAULT_AUTOMATIC_METHOD)


def run_command(arguments: argparse.Namespace) -> ExitStatus:
    """Segment each image automatically."""
    method = AUTOMATIC_METHODS[arguments.method]
    validate_option_flags(arguments, method.name, method.options)
    options = parse_option_values(arguments, method.options)
    plan = plan_batch(
        expand_paths(arguments.images, stack=arguments.stack),
        get_option_files(arguments, method.options),
        get_label_outputs(arguments),
        overwrite=arguments.overwrite,
    )
    return run_batch(plan, partial(_segment_item, arguments, options), arguments)


def _segment_item(
    arguments: argparse.Namespace,
    options: dict[str, Any],
    item: BatchItem,
    progress: ProgressCallback,
) -> str:
    image = InputImage.from_path(item.path, arguments)
    arrays = image.read_array_options(AUTOMATIC_METHODS[arguments.method].options, item.inputs)
    validate_outputs(item, image.file)
    shape = image.file.label_shape
    options = options | {name: np.broadcast_to(array, shape) for name, array in arrays.items()}
    # All frames are passed in one call, so that a region keeps its label over time.
    result = auto_segment(
        image.pixels,
        arguments.method,
        n_labels=arguments.n_labels,
        spacing=image.get_spacing() or [1.0] * len(image.file.spatial_axes),
        time_axis=0 if image.is_time_series else None,
        progress=progress,
        **image.channel_keywords,
        **options,
    )
    confidence = result.confidence if "confidence" in item.outputs else None
    write_outputs(item, image.file, result.labels, confidence=confidence)
    return item.format_summary(image, result.note)
