"""``graphseg segment``: seeded segmentation."""

import argparse
from functools import partial
from typing import Any

import numpy as np

from napari_graphseg.cli.batch import BatchItem, plan_batch, run_batch
from napari_graphseg.cli.class_ids import collect_class_ids
from napari_graphseg.cli.cluster import add_memory_flags, connect_to_cluster
from napari_graphseg.cli.common_arguments import (
    add_images_argument,
    add_paired_argument,
    add_reading_flags,
    list_paired_images,
)
from napari_graphseg.cli.console import ExitStatus
from napari_graphseg.cli.frame_segmentation import FrameSegmenter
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
from napari_graphseg.cli.scratch_directory import open_scratch_directory
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.core.sparse_seeds import SparseSeeds
from napari_graphseg.methods import DEFAULT_METHOD, METHODS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of ``graphseg segment``."""
    add_images_argument(parser)
    add_paired_argument(
        parser, "seeds", "a label image, an image of colored strokes or a CSV of points"
    )
    add_label_output_arguments(parser)
    parser.add_argument("--mask", metavar="PATH", help="segment only where this image is not 0")
    add_reading_flags(parser, reads_seeds=True)
    add_method_flags(parser, METHODS, DEFAULT_METHOD)
    add_memory_flags(parser)


def run_command(arguments: argparse.Namespace) -> ExitStatus:
    """Segment each image from its seeds."""
    method = METHODS[arguments.method]
    validate_option_flags(arguments, method.name, method.options)
    options = parse_option_values(arguments, method.options)
    inputs = {"seeds": arguments.seeds, "mask": arguments.mask}
    inputs |= get_option_files(arguments, method.options)
    paths = list_paired_images(arguments, "seeds")
    plan = plan_batch(paths, inputs, get_label_outputs(arguments), overwrite=arguments.overwrite)
    items = [item for item in plan.values() if isinstance(item, BatchItem)]
    class_ids = collect_class_ids(arguments, items)
    with connect_to_cluster(arguments.scheduler):
        return run_batch(plan, partial(_segment_item, arguments, options, class_ids), arguments)


def _segment_item(
    arguments: argparse.Namespace,
    options: dict[str, Any],
    class_ids: dict[str, int],
    item: BatchItem,
    progress: ProgressCallback,
) -> str:
    method = METHODS[arguments.method]
    image = InputImage.from_path(item.path, arguments)
    seeds = image.read_seeds(item.inputs["seeds"], class_ids)
    segmenter = FrameSegmenter(
        image,
        seeds.data,
        mask=image.read_mask(item.inputs.get("mask")),
        method=method,
        options=options,
        array_options=image.read_array_options(method.options, item.inputs),
        memory=arguments.memory,
    )
    validate_outputs(item, image.file, _get_max_label_id(seeds.data))
    with open_scratch_directory(item) as scratch:
        with_confidence = "confidence" in item.outputs
        result = segmenter.segment_frames(scratch, progress, with_confidence=with_confidence)
        write_outputs(
            item,
            image.file,
            result.labels,
            seeds=seeds.data,
            confidence=result.confidence,
            # Object ids are not the seeds' ids, so the names do not apply to them.
            class_names=None if options.get("instances") else seeds.class_names,
        )
    return item.format_summary(image, seeds.note, *result.notes)


def _get_max_label_id(seeds: Any) -> int:
    """Return the maximum id of seeds in memory, and 0 for lazy seeds, which are not read."""
    values = seeds.labels if isinstance(seeds, SparseSeeds) else seeds
    if not isinstance(values, np.ndarray):
        return 0
    max_value = values.max().real
    return int(max_value) if np.isfinite(max_value) else 0
