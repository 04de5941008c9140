"""``graphseg colorize``: color grayscale images from strokes."""

import argparse
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from napari_graphseg import restoration
from napari_graphseg.cli.batch import BatchItem, plan_batch, run_batch
from napari_graphseg.cli.common_arguments import (
    add_images_argument,
    add_output_argument,
    add_paired_argument,
    add_reading_flags,
    list_paired_images,
)
from napari_graphseg.cli.console import ExitStatus
from napari_graphseg.cli.input_image import InputImage
from napari_graphseg.cli.option_arguments import add_option_flags, parse_option_values
from napari_graphseg.core.frames import iter_frames
from napari_graphseg.core.memory import require_memory
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.io import write_image
from napari_graphseg.io.writing import validate_output_path
from napari_graphseg.restoration.options import COLORIZE_METHODS, ColorizeOptions

_REMARK = "Colorized by napari-graphseg: the colors are not measurements."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of ``graphseg colorize``."""
    add_images_argument(parser)
    add_paired_argument(parser, "seeds", "an image of strokes in the target colors, or any seeds")
    add_output_argument(parser, "colorized images")
    parser.add_argument(
        "--color",
        action="append",
        default=[],
        type=_parse_label_color,
        metavar="ID=COLOR",
        help="a label's color, such as 1=orange or 2=#3366cc; may be repeated",
    )
    parser.add_argument(
        "-m",
        "--method",
        choices=list(COLORIZE_METHODS),
        default=next(iter(COLORIZE_METHODS)),
        help="the method that propagates the colors (default: %(default)s)",
    )
    add_reading_flags(parser, reads_seeds=True)
    add_option_flags(parser, {"colorize": ColorizeOptions})


def run_command(arguments: argparse.Namespace) -> ExitStatus:
    """Colorize each image from its strokes."""
    options = parse_option_values(arguments, ColorizeOptions)
    plan = plan_batch(
        list_paired_images(arguments, "seeds"),
        inputs={"seeds": arguments.seeds},
        outputs={"colorized": arguments.output},
        overwrite=arguments.overwrite,
    )
    return run_batch(plan, partial(_colorize_item, arguments, options), arguments)


def _colorize_item(
    arguments: argparse.Namespace,
    options: dict[str, Any],
    item: BatchItem,
    progress: ProgressCallback,
) -> str:
    image = InputImage.from_path(item.path, arguments)
    seeds = image.read_seeds(item.inputs["seeds"])
    axes = image.file.label_axes + "S"
    validate_output_path(item.outputs["colorized"], axes, overwrite=item.overwrite)
    dtype: np.dtype = np.dtype(np.uint8 if image.file.data.dtype.itemsize == 1 else np.uint16)
    require_memory(prod(image.file.label_shape), 3 * dtype.itemsize)
    data = np.empty((*image.file.label_shape, 3), dtype)
    for index, frame_progress in iter_frames(image.frame_indices, progress):
        rgb = restoration.colorize(
            image.get_frame_pixels(index),
            np.asarray(image.select_frame(seeds.data, index)),
            seeds.colors | dict(arguments.color),
            arguments.method,
            spacing=image.get_spacing(),
            progress=frame_progress,
            **image.channel_keywords,
            **options,
        )
        frame_data = data[index] if image.is_time_series else data
        frame_data[...] = np.round(rgb * np.iinfo(dtype).max)
    colorized = replace(image.file, data=data, axes=axes, remark=_REMARK)
    write_image(item.outputs["colorized"], colorized, overwrite=item.overwrite)
    return item.format_summary(image, seeds.note)


def _parse_label_color(text: str) -> tuple[int, tuple[float, ...]]:
    """Parse ``ID=COLOR`` to the id and the RGB color in 0..1."""
    from PIL import ImageColor

    label, _, color = text.partition("=")
    try:
        return int(label), tuple(level / 255 for level in ImageColor.getrgb(color.strip())[:3])
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is invalid: expected a form such as 1=orange or 1=#3366cc"
        ) from None
