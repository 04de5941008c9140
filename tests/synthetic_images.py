"""The synthetic images that all tests share."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi
from skimage.segmentation import find_boundaries


@dataclass(frozen=True)
class SyntheticImage:
    """An image with its seeds and ground truth. Label 1 is the background in both."""

    image: np.ndarray
    seeds: np.ndarray
    truth: np.ndarray


class ProceduralImage:
    """A lazy, noisy image of any `shape` that is bright where ``is_inside(*coordinates)``."""

    dtype = np.dtype(np.float32)

    def __init__(self, shape, is_inside):
        self.shape = shape
        self.ndim = len(shape)
        self.read_pixel_count = 0
        self._is_inside = is_inside
        self._noise = np.random.default_rng(0).normal(0, 0.04, (61,) * self.ndim)

    def __getitem__(self, key):
        axes = [np.arange(length)[item] for length, item in zip(self.shape, key, strict=True)]
        coordinates = np.meshgrid(*axes, indexing="ij", sparse=True)
        noise = self._noise[tuple(axis % len(self._noise) for axis in coordinates)]
        self.read_pixel_count += noise.size
        values = (0.6 * self._is_inside(*coordinates) + noise).astype(self.dtype)
        return values.reshape([len(axis) for axis in axes if np.ndim(axis)])


def is_in_disk_lattice(*coordinates):
    """Flag the disks or balls of radius 15 whose centers are at 50 modulo 100."""
    return sum((axis % 100 - 50) ** 2 for axis in coordinates) < 15**2


def make_ball(shape=(64, 64), noise=0.04, seed=0):
    """Make a bright disk or ball (label 2) on a dark background, with a stroke on each."""
    center = np.array(shape) // 2
    squared_radius = sum(
        ((indices - middle) / (0.28 * length)) ** 2
        for indices, middle, length in zip(np.indices(shape), center, shape, strict=True)
    )
    truth = np.where(squared_radius <= 1, 2, 1).astype(np.uint8)
    image = 0.2 + 0.5 * (truth == 2) + np.random.default_rng(seed).normal(0, noise, shape)
    seeds = np.zeros(shape, np.uint8)
    seeds[(*center[:-1], slice(center[-1] - 3, center[-1] + 4))] = 2
    seeds[(*center[:-2], 2, slice(2, -2))] = 1
    return SyntheticImage(image.clip(0, 1), seeds, truth)


def make_three_disks():
    """Make three noise-free disks (labels 2 to 4) in a (48, 96) image, with a stroke on each."""
    rows, columns = np.ogrid[:48, :96]
    truth = np.ones((48, 96), np.uint16)
    seeds = np.zeros((48, 96), np.uint16)
    seeds[2:4, 2:94] = 1
    for label, center_column in enumerate((16, 48, 80), start=2):
        truth[(rows - 24) ** 2 + (columns - center_column) ** 2 < 100] = label
        seeds[22:26, center_column - 2 : center_column + 2] = label
    return SyntheticImage((truth > 1) * np.float32(200), seeds, truth)


def make_disk_grid(disk_count=12, seed=0):
    """Make up to twelve equal disks in a noisy (96, 128) image. Return it and their centers."""
    centers = 16 + 32 * np.argwhere(np.ones((3, 4)))[:disk_count]
    rows, columns = np.ogrid[:96, :128]
    image = np.random.default_rng(seed).normal(0.1, 0.02, (96, 128)).astype(np.float32)
    for row, column in centers:
        image[(rows - row) ** 2 + (columns - column) ** 2 < 9**2] += 0.7
    return image, centers


def compute_iou(first, second):
    """Return the intersection over union of two boolean masks."""
    return np.count_nonzero(first & second) / np.count_nonzero(first | second)


def add_noise(image, deviation, seed=0):
    """Return `image` plus white Gaussian noise."""
    return image + np.random.default_rng(seed).normal(0, deviation, image.shape)


def draw_balls(shape, centers, radius):
    """Return labels with a disk or ball (2, 3, ...) at each of `centers`, on a background of 1."""
    truth = np.ones(shape, np.uint8)
    for label, center in enumerate(centers, start=2):
        offsets = np.moveaxis(np.indices(shape), 0, -1) - center
        truth[np.square(offsets).sum(axis=-1) <= radius**2] = label
    return truth


def make_honeycomb(side=200, cells_per_side=6):
    """Make cells of one brightness between dark membranes (truth 0), with a dab in each cell."""
    step = side // cells_per_side
    centers = np.indices((cells_per_side,) * 2).reshape(2, -1) * step + step // 2
    centers += np.random.default_rng(1).integers(-step // 5, step // 5 + 1, centers.shape)
    seeds = np.zeros((side, side), np.uint16)
    seeds[tuple(centers)] = 1 + np.arange(cells_per_side**2)
    truth = seeds[tuple(ndi.distance_transform_edt(seeds == 0, return_indices=True)[1])]
    is_membrane = find_boundaries(truth)
    image = add_noise(ndi.gaussian_filter(1.0 - is_membrane, 0.8), 0.1)
    return SyntheticImage(image, ndi.maximum_filter(seeds, 3), truth * ~is_membrane)


def draw_disks(frames, shape=(64, 112)):
    """Draw a label series. Each of `frames` maps ids to (row, column, radius)."""
    rows, columns = np.indices(shape)
    labels = np.zeros((len(frames), *shape), np.uint16)
    for frame, disks in zip(labels, frames, strict=True):
        for label, (row, column, radius) in disks.items():
            frame[np.hypot(rows - row, columns - column) < radius] = label
    return labels


def make_division_film():
    """Make 6 frames. Disk 2 moves, 3 vanishes on frame 3, and 4 divides into 5 and 6 there."""
    frames = []
    for frame in range(6):
        disks = {2: (18, 16 + 2 * frame, 7)}
        if frame < 3:
            disks |= {3: (46, 40, 7), 4: (32, 84, 8)}
        else:
            disks |= {5: (32 - 2 * frame, 84, 6), 6: (32 + 2 * frame, 84, 6)}
        frames.append(disks)
    truth = draw_disks(frames)
    image = np.random.default_rng(0).poisson(20 + 150 * (truth > 0)).astype(np.uint16)
    seeds = np.zeros_like(truth)
    seeds[0, 2:4, 2:110] = 1
    for label, (row, column, _) in frames[0].items():
        seeds[0, row - 1 : row + 2, column - 3 : column + 4] = label
    return SyntheticImage(image, seeds, truth)
