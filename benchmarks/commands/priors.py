"""Score the default method with a prior.

rough   The prior is the warped ground truth. Each pair is the prior's score and the result's.
sam     The scores without and with Segment Anything.
"""

import argparse
from itertools import islice
from pathlib import Path

import numpy as np
from scipy import ndimage

from benchmarks.datasets import Case, fill_unlabeled_pixels, read_cases
from benchmarks.scoring import compute_suite_score, segment_case

_SUITES = ["photos", "scenes", "nuclei-2d", "cells-em-2d", "nuclei-3d", "neurons-3d", "mri-3d"]
_DISPLACEMENT_SIGMA = 8  # the smoothness of the warp, in pixels


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("mode", choices=["rough", "sam"])
    parser.add_argument("cases", type=Path, metavar="CASES")
    parser.add_argument("--suites", nargs="+", default=_SUITES)
    parser.add_argument("--count", type=int, help="use the first COUNT cases of each suite")


def run_benchmark(arguments: argparse.Namespace) -> None:
    if arguments.mode == "rough":
        compute_labels = segment_with_rough_priors
        template = "none {:.3f}; 3 px {:.3f} → {:.3f}; 1 px {:.3f} → {:.3f}; exact {:.0f} → {:.3f}"
    else:
        compute_labels = segment_with_sam
        template = "without {:.3f}, with {:.3f}"
    for suite in arguments.suites:
        scores = [
            [compute_suite_score(suite, case, labels) for labels in compute_labels(case)]
            for case in islice(read_cases(arguments.cases, suite), arguments.count)
        ]
        print(f"{suite:12}", template.format(*np.mean(scores, axis=0)), flush=True)


def segment_with_rough_priors(case: Case) -> list[np.ndarray]:
    """Return the result without a prior, and then each prior followed by its result."""
    label_images = [segment_case(case)]
    for prior in (warp_truth(case, 3), warp_truth(case, 1), fill_unlabeled_pixels(case.truth)):
        label_images += [prior, segment_case(case, prior=prior, snap_borders=True)]
    return label_images


def segment_with_sam(case: Case) -> list[np.ndarray]:
    return [segment_case(case, sam=False), segment_case(case, sam=True)]


def warp_truth(case: Case, mean_displacement: float) -> np.ndarray:
    """Warp the truth by a smooth random field, by `mean_displacement` pixels along each axis."""
    rng = np.random.default_rng(0)
    shape = case.truth.shape
    coordinates = np.indices(shape, np.float32)
    relative_spacing = np.array(case.spacing) / min(case.spacing)
    for axis_coordinates, step in zip(coordinates, relative_spacing, strict=True):
        field = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), _DISPLACEMENT_SIGMA)
        axis_coordinates += mean_displacement / step * field / np.abs(field).mean()
    truth = fill_unlabeled_pixels(case.truth)
    return ndimage.map_coordinates(truth, coordinates, order=0, mode="nearest")
