"""Time the default method's first result beside that of SAM 2.1 tiny alone.

Both models are loaded and have run once. Each time covers a new image with all of its painted
objects. The cases are the first of each 2D dataset. It needs the `sam` extra.
"""

import argparse
from functools import partial
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from benchmarks.datasets import Case, list_suites, load_astronaut, read_science_cases
from benchmarks.peers import rescale_intensity
from benchmarks.scoring import print_table_header, print_table_row, segment_case
from benchmarks.timing import time_alternately
from napari_graphseg.methods.priors.sam_model import SamNetwork, load_model

_MODEL_NAME = "facebook/sam2.1-hiera-tiny"
_POINTS_PER_OBJECT = 3


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("science", type=Path, metavar="SCIENCE")
    parser.add_argument("--repeats", type=int, default=2, help="the minimum time is reported")


def run_benchmark(arguments: argparse.Namespace) -> None:
    segmenters = (segment_case, partial(segment_with_sam, load_model(_MODEL_NAME)))
    for segment in segmenters:
        segment(load_astronaut())
    print_table_header("dataset", "ours, s", "SAM, s", "speedup")
    for dataset in list_suites(arguments.science):
        for case in islice(read_science_cases(arguments.science, dataset, "objects"), 1):
            if case.seeds.ndim != 2:
                continue
            calls = [partial(segment, case) for segment in segmenters]
            seconds, sam_seconds = time_alternately(calls, arguments.repeats)
            print_table_row(dataset, (seconds, sam_seconds, sam_seconds / seconds))


def segment_with_sam(model: SamNetwork, case: Case) -> np.ndarray:
    """Embed the image once, and prompt each object with points of its stroke."""
    height, width = case.seeds.shape
    channels = rescale_intensity(case.image).reshape(height, width, -1)
    rgb = np.ascontiguousarray(channels[..., np.arange(3) % channels.shape[-1]], np.float32)
    embedding = model.embed_image(rgb)
    labels = np.full((height, width), case.background)
    for label in np.setdiff1d(case.seeds, [0, case.background]):
        stroke = np.argwhere(case.seeds == label)
        points = stroke[np.linspace(0, len(stroke) - 1, _POINTS_PER_OBJECT).astype(int)]
        logits, predicted_ious = model.predict_masks(embedding, (points + 0.5) / (height, width))
        labels[cv2.resize(logits[predicted_ious.argmax()], (width, height)) > 0] = label
    return labels
