"""``graphseg predict``: apply a model to many images, and measure them in one table."""

import argparse
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from napari_graphseg.cli.batch import BatchItem, BatchPlan, plan_batch, run_batch
from napari_graphseg.cli.cluster import add_memory_flags, connect_to_cluster
from napari_graphseg.cli.common_arguments import (
    add_batch_flags,
    add_images_argument,
    add_reading_flags,
)
from napari_graphseg.cli.console import ExitStatus, UsageError
from napari_graphseg.cli.paths import expand_paths
from napari_graphseg.core.progress import ProgressCallback, ignore_progress

if TYPE_CHECKING:
    from distributed import Client, Future

    from napari_graphseg.cli.prediction import FilePredictor, PredictionRecord


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of ``graphseg predict``."""
    parser.add_argument("model", metavar="MODEL", help="a file from graphseg fit or the viewer")
    add_images_argument(parser)
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="DIRECTORY",
        help="the directory of the labels and overlays. Images that it has results for, from the "
        "same model and flags, are skipped",
    )
    parser.add_argument(
        "--table", metavar="CSV", help="also measure the objects of all images, in one table"
    )
    parser.add_argument("--no-overlay", action="store_true", help="do not draw the overlays")
    add_batch_flags(parser)
    add_reading_flags(parser)
    add_memory_flags(parser, "the images, or the blocks of a large one,")


def run_command(arguments: argparse.Namespace) -> ExitStatus:
    """Predict each image that has no current result, and write the table of all that have one."""
    from napari_graphseg.cli.prediction import FilePredictor
    from napari_graphseg.measurement.table import concatenate_tables, validate_table_path
    from napari_graphseg.models import load_model

    if not arguments.output:
        raise UsageError("The path of the output directory is empty.")
    model = load_model(os.path.expanduser(arguments.model))
    table_path = None if arguments.table is None else Path(arguments.table).expanduser()
    if table_path is not None:
        validate_table_path(table_path, inputs=[arguments.model], overwrite=arguments.overwrite)
    directory = os.path.join(arguments.output, "")
    outputs = {"labels": directory, "overlay": None if arguments.no_overlay else directory}
    paths = expand_paths(arguments.images, stack=arguments.stack)
    plan = plan_batch(paths, {}, outputs, overwrite=arguments.overwrite, shared_output=table_path)
    predictor = FilePredictor.from_model(model, arguments)
    records: list[PredictionRecord] = []
    with connect_to_cluster(arguments.scheduler) as client:
        futures = _submit_items(client, predictor, plan) if client else {}

        def process_item(item: BatchItem, progress: ProgressCallback) -> str:
            record = futures.pop(item.path).result() if item.path in futures else None
            record = record or predictor.predict_file(item, progress)
            records.append(record)
            return item.format_summary(*record.notes)

        status = run_batch(plan, process_item, arguments)
    if table_path is not None and records:
        table = concatenate_tables([record.table for record in records])
        table.save(table_path, overwrite=arguments.overwrite)
    return status


def _submit_items(
    client: "Client", predictor: "FilePredictor", plan: BatchPlan
) -> dict[Path, "Future[PredictionRecord | None]"]:
    """Start a task for each image. That of an image that needs blocks returns None."""
    shared_predictor = client.submit(replace, predictor, pure=False)  # is transferred only once
    futures = {}
    for path, item in plan.items():
        if isinstance(item, BatchItem):
            outputs = {role: output.absolute() for role, output in item.outputs.items()}
            absolute_item = replace(item, path=path.absolute(), outputs=outputs)
            futures[path] = client.submit(_run_task, shared_predictor, absolute_item, pure=False)
    return futures


def _run_task(predictor: "FilePredictor", item: BatchItem) -> "PredictionRecord | None":
    # A task that waited for the tasks of its blocks could occupy the thread that they need.
    return None if predictor.needs_blocks(item) else predictor.predict_file(item, ignore_progress)
