"""Sample images with seeds. None requires a download."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import ndimage
from skimage import data, draw

BACKGROUND = 1

# fmt: off
_COIN_CENTERS = [
    (54, 44), (56, 100), (51, 155), (51, 215), (52, 275), (44, 334),
    (124, 45), (125, 102), (127, 153), (124, 205), (119, 270), (124, 336),
    (197, 43), (195, 101), (197, 154), (193, 212), (193, 273), (186, 347),
    (260, 46), (266, 113), (261, 172), (263, 244), (263, 301), (268, 358),
]
# fmt: on


@dataclass(frozen=True)
class Sample:
    """An image with its seeds and metadata.

    Attributes
    ----------
    name : str
    image : ndarray
    seeds : ndarray of uint16
        With the spatial shape of `image`. Label 1 is the background, and 0 is unpainted.
    rgb : bool
        Whether the last axis of `image` is RGB.
    spacing : tuple of float or None
        The pixel size along each spatial axis, in `unit`.
    unit : str or None
    """

    name: str
    image: np.ndarray
    seeds: np.ndarray
    rgb: bool = False
    spacing: tuple[float, ...] | None = None
    unit: str | None = None


def coins() -> Sample:
    """Return a grayscale photograph of 24 coins, with one short stroke on each.

    Examples
    --------
    >>> sample = coins()
    >>> sample.image.shape, int(sample.seeds.max())
    ((303, 384), 25)
    """
    image = data.coins()
    seeds = np.zeros(image.shape, np.uint16)
    for row in (8, 84, 149, 225, 295):
        _draw_stroke(seeds, BACKGROUND, [(row, 10), (row, 374)])
    for label, (row, column) in enumerate(_COIN_CENTERS, start=BACKGROUND + 1):
        _draw_stroke(seeds, label, [(row + 8, column - 8), (row - 8, column + 8)])
    return Sample("coins", image, seeds)


def coffee() -> Sample:
    """Return an RGB photograph with four labels: table, crockery, coffee and spoon."""
    image = data.coffee()
    seeds = np.zeros(image.shape[:2], np.uint16)
    table = [(385, 170), (320, 70), (220, 50), (110, 105), (40, 165), (8, 240), (8, 380)]
    table += [(70, 460), (200, 505), (310, 485), (388, 410)]
    saucer = [(110, 158), (180, 105), (280, 110), (355, 210), (365, 310), (325, 410), (230, 455)]
    saucer += [(140, 432)]
    cup = [(160, 150), (130, 192), (70, 215), (45, 290), (75, 365), (140, 388), (205, 360)]
    cup += [(250, 290), (265, 220)]
    _draw_stroke(seeds, BACKGROUND, table, radius=3)
    _draw_stroke(seeds, BACKGROUND, [(15, 15), (90, 70)], radius=3)
    _draw_stroke(seeds, 2, saucer, radius=3)
    _draw_stroke(seeds, 2, cup, radius=3)
    _draw_stroke(seeds, 3, [(145, 222), (108, 285), (150, 350), (175, 290), (145, 250)], radius=3)
    _draw_stroke(seeds, 4, [(305, 345), (280, 385), (245, 372), (280, 340)], radius=3)
    _draw_stroke(seeds, 4, [(250, 372), (205, 386)], radius=1)
    _draw_stroke(seeds, 4, [(120, 411), (78, 411)], radius=2)
    return Sample("coffee", image, seeds, rgb=True)


def nuclei() -> Sample:
    """Return a synthetic fluorescence stack of nine nuclei, with 3:1 anisotropic voxels."""
    rng = np.random.default_rng(0)
    shape = (24, 160, 160)
    spacing = (0.75, 0.25, 0.25)
    middle_slice = 11  # the slice on which napari opens
    grid = np.ogrid[: shape[0], : shape[1], : shape[2]]
    intensity = np.zeros(shape, np.float32)
    seeds = np.zeros(shape, np.uint16)
    for label, grid_index in enumerate(np.ndindex(3, 3), start=BACKGROUND + 1):
        center = np.array([middle_slice, *(28 + 52 * np.array(grid_index))]) + rng.integers(
            -3, 4, 3
        )
        radii = rng.uniform(3.6, 5.0, 3) / spacing
        squared_distance = sum(
            ((indices - offset) / radius) ** 2
            for indices, offset, radius in zip(grid, center, radii, strict=True)
        )
        intensity[squared_distance < 1] = rng.uniform(250, 400)
        _, row, column = center
        _draw_stroke(seeds[middle_slice], label, [(row - 5, column - 5), (row + 5, column + 5)])
    for slice_index in (1, middle_slice, 22):
        for row in (2, 54, 106, 157):
            _draw_stroke(seeds[slice_index], BACKGROUND, [(row, 4), (row, 155)], radius=1)
    image = rng.poisson(40 + ndimage.gaussian_filter(intensity, (0.4, 0.8, 0.8))).astype(np.uint16)
    return Sample("nuclei", image, seeds, spacing=spacing, unit="micrometer")


def monolayer() -> Sample:
    """Return a synthetic fluorescence image of 90 nuclei, with a stroke on three of them.

    Some nuclei touch. The strokes are examples for ``instances=True``.
    """
    rng = np.random.default_rng(0)
    shape = (440, 560)
    nucleus_count = 90
    min_distance = 27  # between centers, in pixels; the semi-axes are 11 to 18
    margin = 18
    centers: list[np.ndarray] = []
    while len(centers) < nucleus_count:
        candidate = rng.integers(margin, np.subtract(shape, margin))
        if all(np.hypot(*(candidate - center)) >= min_distance for center in centers):
            centers.append(candidate)
    intensity = np.zeros(shape)
    for center in centers:
        minor_radius, major_radius = rng.uniform((11, 14), (14, 18))
        angle = rng.uniform(0, np.pi)
        pixels = draw.ellipse(center[0], center[1], minor_radius, major_radius, shape, angle)
        intensity[pixels] = np.maximum(intensity[pixels], rng.uniform(150, 400))
    chromatin = np.exp(ndimage.gaussian_filter(rng.standard_normal(shape), 2))
    image = rng.poisson(40 + ndimage.gaussian_filter(intensity * chromatin, 1)).astype(np.uint16)
    seeds = np.zeros(shape, np.uint16)
    for row, column in centers[:3]:
        _draw_stroke(seeds, BACKGROUND + 1, [(row - 4, column - 4), (row + 4, column + 4)])
    return Sample("monolayer", image, seeds, spacing=(0.5, 0.5), unit="micrometer")


def _draw_stroke(
    seeds: np.ndarray, label: int, path: Sequence[tuple[int, int]], radius: int = 2
) -> None:
    """Draw a polyline through the (row, column) points of `path`, with a disk of `radius`."""
    for start, end in pairwise(path):
        for point in zip(*draw.line(*start, *end), strict=True):
            seeds[draw.disk(point, radius + 0.5, shape=seeds.shape)] = label
