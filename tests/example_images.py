"""Synthetic fields of similar objects, with strokes on a few of them."""

import numpy as np
from scipy import ndimage as ndi
from synthetic_images import SyntheticImage, add_noise, draw_balls

RADIUS = 11
GRID_STEP = 40


def draw_field(shape, centers, seed=0, radius=RADIUS):
    """Draw bright balls, with strokes on two and on the background. The truth's ids start at 1."""
    truth = draw_balls(shape, centers, radius) - 1
    image = add_noise(ndi.gaussian_filter((truth > 0) * 1.0, 1), 0.05, seed).astype(np.float32)
    seeds = np.zeros(shape, np.uint8)
    for center in centers[:2]:
        paint_dab(seeds, center, 2)
    seeds[*centers[0][:-2], 2:4, 8:-8] = 1
    return SyntheticImage(image, seeds, truth)


def make_field(seed=0, grid_shape=(3, 4)):
    """Make disks at jittered positions of a grid. Return the image and the disks' centers."""
    centers = GRID_STEP * np.argwhere(np.ones(grid_shape)) + GRID_STEP // 2 + 4
    centers += np.random.default_rng(seed).integers(-4, 5, centers.shape)
    shape = tuple(GRID_STEP * count + 8 for count in grid_shape)
    return draw_field(shape, centers, seed), centers


def paint_dab(seeds, center, label):
    """Paint a short stroke in one plane."""
    *plane, row, column = center
    seeds[*plane, row - 1 : row + 2, column - 3 : column + 4] = label


def assert_same_objects(truth, labels, min_iou=0.6):
    """Assert a one-to-one correspondence, without using the library's metrics."""
    labels = np.asarray(labels)
    true_ids = np.setdiff1d(truth, 0)
    assert len(np.setdiff1d(labels, 0)) == len(true_ids)
    for true_id in true_ids:
        expected = truth == true_id
        actual = labels == np.bincount(labels[expected]).argmax()
        assert (expected & actual).sum() / (expected | actual).sum() > min_iou
