"""``graphseg inpaint``: fill holes, or remove objects that strokes select."""

import argparse
from dataclasses import replace
from functools import partial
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
from napari_graphseg.cli.option_arguments import (
    add_option_flags,
    parse_option_values,
    validate_option_flags,
)
from napari_graphseg.core.memory import require_memory
from napari_graphseg.core.progress import ProgressCallback, scale_progress
from napari_graphseg.io import ImageFile, write_image
from napari_graphseg.io.array_layout import reorder_axes
from napari_graphseg.io.writing import validate_output_path
from napari_graphseg.restoration.options import BACKGROUND_LABEL, InpaintOptions, SelectionOptions

_REMARK = "Inpainted by napari-graphseg: some pixels are not measurements."
_SELECTION_PROGRESS_FRACTION = 0.3  # The part of the progress bar for selecting the hole.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of ``graphseg inpaint``."""
    add_images_argument(parser)
    add_paired_argument(parser, "hole", "an image that is nonzero at the pixels to fill")
    add_output_argument(parser, "inpainted images")
    parser.add_argument(
        "--strokes",
        action="store_true",
        help=f"HOLE holds seeds: label {BACKGROUND_LABEL} on the background, and other labels on "
        "the objects to remove",
    )
    add_reading_flags(parser, reads_seeds=True)
    add_option_flags(parser, {"filling": InpaintOptions, "--strokes": SelectionOptions})


def run_command(arguments: argparse.Namespace) -> ExitStatus:
    """Inpaint the hole of each image."""
    if not arguments.strokes:
        validate_option_flags(arguments, "Without --strokes, inpaint", InpaintOptions)
    inpaint_options = parse_option_values(arguments, InpaintOptions)
    selection_options = parse_option_values(arguments, SelectionOptions)
    plan = plan_batch(
        list_paired_images(arguments, "hole"),
        inputs={"hole": arguments.hole},
        outputs={"inpainted": arguments.output},
        overwrite=arguments.overwrite,
    )
    process_item = partial(_inpaint_item, arguments, inpaint_options, selection_options)
    return run_batch(plan, process_item, arguments)


def _inpaint_item(
    arguments: argparse.Namespace,
    inpaint_options: dict[str, Any],
    selection_options: dict[str, Any],
    item: BatchItem,
    progress: ProgressCallback,
) -> str:
    image = InputImage.from_path(item.path, arguments)
    validate_output_path(item.outputs["inpainted"], image.file.axes, overwrite=item.overwrite)
    require_memory(image.file.data.size, 2 * image.file.data.dtype.itemsize)
    if arguments.strokes:
        seeds = image.read_seeds(item.inputs["hole"])
        hole = _select_hole(image, seeds.data, selection_options)
        seed_note = seeds.note
        progress = scale_progress(progress, _SELECTION_PROGRESS_FRACTION, 1)
    else:
        hole = np.asarray(image.read_mask(item.inputs["hole"]))
        seed_note = ""
    inpainted = _fill_hole(image, hole, inpaint_options, progress)
    write_image(item.outputs["inpainted"], inpainted, overwrite=item.overwrite)
    return item.format_summary(image, seed_note, f"{np.count_nonzero(hole):,} pixels filled")


def _select_hole(image: InputImage, seeds: Any, options: dict[str, Any]) -> np.ndarray:
    frame_holes = [
        restoration.select_hole(
            image.get_frame_pixels(index),
            image.select_frame(seeds, index),
            spacing=image.get_spacing(),
            **image.channel_keywords,
            **options,
        )
        for index in image.frame_indices
    ]
    return np.reshape(frame_holes, image.file.label_shape)


def _fill_hole(
    image: InputImage, hole: np.ndarray, options: dict[str, Any], progress: ProgressCallback
) -> ImageFile:
    """Inpaint all channels and samples, including the alpha that `InputImage.pixels` omits."""
    file = image.file
    axes = file.label_axes + "".join(axis for axis in "CS" if axis in file.axes)
    data = np.asarray(reorder_axes(file.data, file.axes, axes))
    filled = restoration.inpaint(
        data.reshape(*file.label_shape, -1),
        hole,
        channel_axis=-1,
        rgb=image.channel_keywords["rgb"],
        progress=progress,
        **options,
    )
    return replace(file, data=filled.reshape(data.shape), axes=axes, remark=_REMARK)
