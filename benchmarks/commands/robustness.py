"""Score the default method on gray images with a border, uneven light and other alterations."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.datasets import Case, read_cases
from benchmarks.scoring import compute_mean_iou, print_table_header, print_table_row, segment_case

_BORDER_FRACTION = 0.1
_MIN_GAIN = 0.3


def add_border(case: Case, value: float) -> Case:
    """Pad the last two axes with `value`. The padding is not scored."""
    widths = [(0, 0)] * (case.image.ndim - 2)
    widths += [(round(_BORDER_FRACTION * length),) * 2 for length in case.image.shape[-2:]]
    image = np.pad(case.image, widths, constant_values=value)
    return replace(
        case, image=image, seeds=np.pad(case.seeds, widths), truth=np.pad(case.truth, widths)
    )


def add_scale_bar(case: Case) -> Case:
    """Draw a white bar near the lower right corner."""
    height, width = case.image.shape[-2:]
    image = case.image.copy()
    rows = slice(round(0.93 * height), round(0.95 * height) + 1)
    image[..., rows, round(0.7 * width) : round(0.95 * width)] = image.max()
    return replace(case, image=image)


def add_noise_channel(case: Case) -> Case:
    """Append a channel of white noise with the image's mean and standard deviation."""
    noise = np.random.default_rng(0).normal(case.image.mean(), case.image.std(), case.image.shape)
    return replace(case, image=np.stack([case.image, noise], axis=-1), channel_axis=-1)


ALTERATIONS: dict[str, Callable[[Case], Case]] = {
    "original": lambda case: case,
    "black border": lambda case: add_border(case, min(case.image.min(), 0)),
    "white border": lambda case: add_border(case, case.image.max()),
    "scale bar": add_scale_bar,
    "gain": lambda case: replace(
        case, image=case.image * np.linspace(_MIN_GAIN, 1, case.image.shape[-1])
    ),
    "inverted": lambda case: replace(case, image=case.image.max() - case.image),
    "gray as RGB": lambda case: replace(
        case, image=np.stack([case.image] * 3, -1), channel_axis=-1
    ),
    "noise channel": add_noise_channel,
}


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cases", type=Path, metavar="CASES")
    parser.add_argument("--suites", nargs="+", default=["nuclei-2d", "cells-em-2d", "mri-3d"])
    parser.add_argument("--count", type=int, help="the cases of each suite; default: all")


def run_benchmark(arguments: argparse.Namespace) -> None:
    print_table_header("suite", *ALTERATIONS)
    for suite in arguments.suites:
        cases = list(read_cases(arguments.cases, suite))[: arguments.count]
        means = [
            np.mean([compute_mean_iou(case, segment_case(case)) for case in map(alter, cases)])
            for alter in ALTERATIONS.values()
        ]
        print_table_row(suite, means)
