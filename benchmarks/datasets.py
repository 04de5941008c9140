"""Readers for the benchmark datasets, and generators of test images.

No dataset is included. The commands take directories in these layouts:

``CASES/SUITE/NAME.npz``
    ``image``, ``seeds`` (0 is unlabeled), ``truth`` (0 is not scored), ``background`` (a label
    that the mean score excludes, or 0), ``spacing`` and ``rgb``. The suite ``photos`` also has
    ``lasso``, a second set of seeds.
``SCIENCE/DATASET/NAME.npz``
    ``image``, ``spacing``, ``has_channels`` (on the last axis), and ``TASK_seeds`` and
    ``TASK_truth`` for each task that applies to the image.
``BERKELEY/NAME.jpg``
    A BSDS500 image, with its human segmentations in ``NAME.mat``.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.io import loadmat
from skimage import data, draw, io

_BERKELEY_MIN_REGION_FRACTION = 0.005  # smaller regions are not scored
_CELL_GRID_SIZE = 128  # large images are upsampled from a grid with about this side length
_CELL_NOISE_SIGMA = 0.05

# The line segments of each label, as (row, column, row, column): background, head and suit.
_ASTRONAUT_STROKES = {
    1: [
        (20, 20, 200, 40),
        (20, 20, 8, 120),
        (30, 330, 200, 330),
        (20, 400, 250, 470),
        (60, 120, 170, 120),
    ],
    2: [(40, 200, 100, 165), (35, 220, 70, 280), (40, 200, 165, 225), (110, 190, 110, 260)],
    3: [(260, 90, 420, 50), (300, 150, 490, 170), (270, 310, 330, 330), (300, 150, 340, 280)],
}


@dataclass(frozen=True)
class Case:
    """An image with its seeds and ground truth."""

    name: str
    image: np.ndarray
    seeds: np.ndarray
    truth: np.ndarray
    background: int
    """The label that mean scores exclude, or 0."""
    spacing: tuple[float, ...]
    channel_axis: int | None

    @property
    def geometry(self) -> dict[str, Any]:
        """The keyword arguments ``spacing`` and ``channel_axis`` of the library's functions."""
        return {"spacing": self.spacing, "channel_axis": self.channel_axis}


def list_suites(directory: Path) -> list[str]:
    """Return the names of the subdirectories that contain ``.npz`` files."""
    return sorted({path.parent.name for path in _find_files(directory, "*/*.npz")})


def read_cases(directory: Path, suite: str) -> Iterator[Case]:
    """Yield the cases of `suite`. The suite ``lasso`` is ``photos`` with its lasso seeds."""
    seeds_key = "lasso" if suite == "lasso" else "seeds"
    subdirectory = "photos" if suite == "lasso" else suite
    for path in sorted((directory / subdirectory).glob("*.npz")):
        with np.load(path) as archive:
            yield Case(
                name=path.stem,
                image=archive["image"],
                seeds=archive[seeds_key],
                truth=archive["truth"],
                background=int(archive["background"]),
                spacing=tuple(archive["spacing"].tolist()),
                channel_axis=-1 if archive["rgb"] else None,
            )


def read_science_cases(directory: Path, dataset: str, task: str) -> Iterator[Case]:
    """Yield the cases of `dataset` that have seeds for `task`. Seed label 1 is the background.

    `Case.truth` is the stored array, whose encoding depends on `task`.
    """
    for path in sorted((directory / dataset).glob("*.npz")):
        with np.load(path) as archive:
            if f"{task}_seeds" not in archive:
                continue
            yield Case(
                name=path.stem,
                image=archive["image"],
                seeds=archive[f"{task}_seeds"],
                truth=archive[f"{task}_truth"],
                background=1,
                spacing=tuple(archive["spacing"].tolist()),
                channel_axis=-1 if archive["has_channels"] else None,
            )


def read_berkeley_images(
    directory: Path, selection: slice = slice(None)
) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    """Yield each image with all of its human segmentations. `selection` indexes the file list."""
    for path in _find_files(directory, "*.jpg")[selection]:
        yield io.imread(path), _read_segmentations(path)


def read_berkeley_cases(directory: Path) -> Iterator[Case]:
    """Yield each image with its coarsest human segmentation, and without seeds."""
    for path in _find_files(directory, "*.jpg"):
        truth = min(_read_segmentations(path), key=np.max)
        is_scored = np.bincount(truth.ravel()) > _BERKELEY_MIN_REGION_FRACTION * truth.size
        truth = truth * is_scored[truth]
        yield Case(path.stem, io.imread(path), np.zeros_like(truth), truth, 0, (1.0, 1.0), -1)


def generate_cells(
    shape: tuple[int, ...], label_count: int, channel_count: int = 0, random_seed: int = 0
) -> Case:
    """Generate noisy Voronoi cells of distinct intensities, each with a short stroke.

    With ``channel_count=0``, the image has no channel axis.
    """
    rng = np.random.default_rng(random_seed)
    step = max(min(shape) // _CELL_GRID_SIZE, 1)
    grid_shape = [-(-length // step) for length in shape]
    center_labels = np.zeros(grid_shape, np.uint16)
    center_indices = rng.choice(center_labels.size, label_count, replace=False)
    center_labels.flat[center_indices] = np.arange(1, label_count + 1)
    upsampling_indices = np.ix_(*(np.arange(length) // step for length in shape))
    truth = fill_unlabeled_pixels(center_labels)[upsampling_indices]

    stroke_length = max(int(0.3 * min(grid_shape) / label_count**0.5), 3)
    stroke_shape = (1,) * (len(shape) - 2) + (2, stroke_length)
    strokes = ndimage.maximum_filter(center_labels, stroke_shape)[upsampling_indices]
    seeds = np.where(strokes == truth, truth, 0)

    intensity_tables = [
        rng.permutation(label_count + 1).astype(np.float32) / label_count
        for _ in range(channel_count or 1)
    ]
    image = np.stack([table[truth] for table in intensity_tables], axis=-1)
    image += _CELL_NOISE_SIGMA * rng.standard_normal(image.shape, np.float32)
    spacing = (1.0,) * len(shape)
    if channel_count:
        return Case("cells", image, seeds, truth, 0, spacing, -1)
    return Case("cells", image[..., 0], seeds, truth, 0, spacing, None)


def pad_by_reflection(case: Case, side: int) -> Case:
    """Mirror or crop the arrays of `case`, so that each spatial axis has the length `side`."""

    def pad_array(array: np.ndarray) -> np.ndarray:
        widths = [(0, max(side - length, 0)) for length in case.seeds.shape]
        channel_widths = [(0, 0)] * (array.ndim - case.seeds.ndim)
        cropped = array[(slice(side),) * case.seeds.ndim]
        return np.pad(cropped, widths + channel_widths, "symmetric")

    return replace(
        case, image=pad_array(case.image), seeds=pad_array(case.seeds), truth=pad_array(case.truth)
    )


def load_astronaut() -> Case:
    """Return NASA's portrait of Eileen Collins with three labels. Only the seeds have a truth."""
    image = data.astronaut()
    seeds = np.zeros(image.shape[:2], np.uint8)
    for label, segments in _ASTRONAUT_STROKES.items():
        for endpoints in segments:
            seeds[draw.line(*endpoints)] = label
    seeds = ndimage.maximum_filter(seeds, 5)
    return Case("astronaut", image, seeds, seeds, 1, (1.0, 1.0), -1)


def fill_unlabeled_pixels(labels: np.ndarray) -> np.ndarray:
    """Replace each 0 with the nearest nonzero label."""
    nearest_indices = ndimage.distance_transform_edt(
        labels == 0, return_distances=False, return_indices=True
    )
    return labels[tuple(nearest_indices)]


def _find_files(directory: Path, pattern: str) -> list[Path]:
    paths = sorted(directory.glob(pattern))
    if not paths:
        raise FileNotFoundError(f"No file in {directory} matches {pattern!r}.")
    return paths


def _read_segmentations(image_path: Path) -> list[np.ndarray]:
    annotations = loadmat(image_path.with_suffix(".mat"))["groundTruth"][0]
    return [annotation["Segmentation"][0, 0] for annotation in annotations]
