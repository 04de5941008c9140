"""``graphseg score``: compare labels with the ground truth."""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from pathlib import Path

import numpy as np

from napari_graphseg.cli.batch import BatchItem, plan_batch, run_batch
from napari_graphseg.cli.common_arguments import (
    add_batch_flags,
    add_images_argument,
    add_paired_argument,
    add_reading_flags,
    list_paired_images,
    parse_integer_list,
)
from napari_graphseg.cli.console import ExitStatus
from napari_graphseg.cli.input_image import InputImage
from napari_graphseg.core.frames import iter_frames
from napari_graphseg.core.memory import require_memory
from napari_graphseg.core.progress import ProgressCallback

_BYTES_PER_PIXEL = 40  # The peak memory of the metrics for one frame.
_NO_OVERLAP_HINT = "  IoU and Dice match labels by id, and no id overlaps. See --foreground."


@dataclass(frozen=True)
class _FrameScores:
    item: BatchItem
    frame_index: int
    scores: Mapping[str, float]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of ``graphseg score``."""
    add_images_argument(parser, "LABELS")
    add_paired_argument(parser, "truth", "the ground-truth labels")
    parser.add_argument("-o", "--output", type=Path, metavar="CSV", help="also save the scores")
    add_batch_flags(parser)
    parser.add_argument(
        "--ignore",
        type=parse_integer_list,
        metavar="ID[,ID...]",
        help="exclude the pixels where the ground truth has these values",
    )
    parser.add_argument(
        "--foreground",
        type=parse_integer_list,
        metavar="ID[,ID...]",
        help="compare the union of these labels with the nonzero pixels of the ground truth",
    )
    parser.add_argument(
        "--iou-threshold",
        type=float,
        default=0.5,
        metavar="IOU",
        help="for precision, recall and f1: objects match above this IoU (default: 0.5)",
    )
    add_reading_flags(parser)


def run_command(arguments: argparse.Namespace) -> ExitStatus:
    """Print the scores of each frame and their means, and optionally save them as CSV."""
    from napari_graphseg.measurement.table import validate_table_path

    if arguments.output:
        validate_table_path(arguments.output, overwrite=arguments.overwrite)
    plan = plan_batch(
        list_paired_images(arguments, "truth"),
        inputs={"truth": arguments.truth},
        outputs={},
        overwrite=arguments.overwrite,
        shared_output=arguments.output,
    )
    results: list[_FrameScores] = []
    status = run_batch(plan, partial(_score_item, arguments, results), arguments)
    if len(results) > 1 and not arguments.quiet:
        print(_format_scores(f"mean of {len(results)}", _compute_mean_scores(results)))
    if results and arguments.output:
        _write_scores(arguments.output, results, overwrite=arguments.overwrite)
    return status


def _score_item(
    arguments: argparse.Namespace,
    results: list[_FrameScores],
    item: BatchItem,
    progress: ProgressCallback,
) -> str:
    """Append the scores of each frame to `results`, and return them as text."""
    from napari_graphseg.metrics import score

    image = InputImage.from_path(item.path, arguments, is_labels=True)
    require_memory(prod(image.file.label_shape) // len(image.frame_indices), _BYTES_PER_PIXEL)
    if image.file.axes == image.file.label_axes:
        all_labels = image.file.data
    else:
        all_labels = image.read_labels(item.path)  # This decodes colors to ids.
    all_truth = image.read_labels(item.inputs["truth"])
    lines = []
    for index, frame_progress in iter_frames(image.frame_indices, progress):
        frame_progress(0.0)
        labels = np.asarray(image.select_frame(all_labels, index))
        truth = np.asarray(image.select_frame(all_truth, index))
        mask = ~np.isin(truth, arguments.ignore) if arguments.ignore else None
        if arguments.foreground:
            labels = np.isin(labels, arguments.foreground)
            truth = truth != 0
        spacing = image.get_spacing()
        scores = score(truth, labels, mask, spacing=spacing, iou_threshold=arguments.iou_threshold)
        results.append(_FrameScores(item, index, scores))
        title = f"{item.path} frame {index}" if image.is_time_series else str(item.path)
        lines.append(_format_scores(title, scores))
        if scores["iou"] == 0 and not arguments.foreground:
            lines.append(_NO_OVERLAP_HINT)
    return "\n".join(lines)


def _compute_mean_scores(results: Sequence[_FrameScores]) -> dict[str, float]:
    """Average each metric over the frames where it is finite. It is NaN if there are none."""
    means = {}
    for name in results[0].scores:
        values = np.ma.masked_invalid([result.scores[name] for result in results])
        means[name] = float(np.ma.filled(values.mean(), np.nan))
    return means


def _format_scores(title: str, scores: Mapping[str, float]) -> str:
    return f"{title}: " + "  ".join(f"{name} {value:.4f}" for name, value in scores.items())


def _write_scores(path: Path, results: Sequence[_FrameScores], *, overwrite: bool) -> None:
    import pandas as pd

    from napari_graphseg.measurement.table import MeasurementTable

    columns = ["labels", "truth", "frame", *results[0].scores]
    rows: list[list[str | int | float]] = [
        [
            str(result.item.path),
            str(result.item.inputs["truth"]),
            result.frame_index,
            *result.scores.values(),
        ]
        for result in results
    ]
    headers = dict(zip(columns, columns, strict=True))
    MeasurementTable(pd.DataFrame(rows, columns=columns), headers).save(path, overwrite=overwrite)
