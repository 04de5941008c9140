"""Overlays and montages."""

from dataclasses import replace

import numpy as np

from napari_graphseg.io import ImageFile
from napari_graphseg.visualization import draw_montage, draw_overlay


def test_overlay_is_opaque_at_outlines_and_seeds_and_transparent_at_zero():
    labels = np.pad(np.ones((7, 7), int), 2)
    seeds = np.zeros_like(labels)
    seeds[5, 5] = 1
    brightness = draw_overlay(np.zeros(labels.shape), labels, seeds).max(axis=-1)
    assert brightness[5].tolist() == [0, 0, 255, 89, 89, 255, 89, 89, 255, 0, 0]


def test_montage_tiles_evenly_spaced_planes():
    data = np.random.default_rng(0).random((27, 6, 8))
    labels = np.arange(27)[:, None, None] * np.ones((6, 8), int)
    stack = ImageFile(data, "ZYX")
    montage = draw_montage(stack, labels)
    assert montage.shape == (3 * 10, 3 * 12, 3)
    center_tile = draw_montage(replace(stack, data=data[13], axes="YX"), labels[13])
    np.testing.assert_array_equal(montage[12:18, 14:22], center_tile)
