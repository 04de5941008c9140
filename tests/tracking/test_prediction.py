from itertools import count

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage as ndi
from synthetic_images import draw_disks, make_division_film

from napari_graphseg.tracking.prediction import predict_seeds


def predict_pair(labels, frames, spacing=(1, 1), **options):
    first, second = (frame[..., None] for frame in frames)
    return predict_seeds(labels, first, second, spacing, 1, count(20), **options)


def render_frames(truth, contrast=1.0):
    return contrast * (truth > 0) + np.random.default_rng(0).normal(0, 0.15, truth.shape)


def get_seeded_cells(seeds, truth):
    """Map each object's id to the true ids under its seed."""
    return {
        int(label): set(truth[seeds == label].tolist()) for label in np.unique(seeds[seeds > 1])
    }


@pytest.mark.parametrize("displacement", [(0, 0, 0), (1, 7, -5), (-2, -9, 0)])
def test_predicted_seeds_are_inside_displaced_objects(displacement):
    z, y, x = np.ogrid[:16, :60, :90]
    truth = np.ones((16, 60, 90), np.uint16)
    for label, center_x in [(4, 25), (9, 60)]:
        truth[(3 * (z - 8)) ** 2 + (y - 30) ** 2 + (x - center_x) ** 2 < 81] = label
    next_truth = np.roll(truth, displacement, (0, 1, 2))
    rng = np.random.default_rng(0)
    frames = [(labels > 1) + rng.normal(0, 0.3, labels.shape) for labels in (truth, next_truth)]
    seeds = predict_pair(truth, frames, (3, 1, 1)).seeds
    assert set(np.unique(seeds)) == {0, 1, 4, 9}
    assert_array_equal(seeds[seeds > 0], next_truth[seeds > 0])


@pytest.mark.parametrize("contrast", [1, -1])
def test_division_and_disappearance(contrast):
    truth = make_division_film().truth[2:4]
    prediction = predict_pair(truth[0], render_frames(truth, contrast))
    assert get_seeded_cells(prediction.seeds, truth[1]) == {2: {2}, 20: {5}, 21: {6}}
    assert prediction.parents == {20: 4, 21: 4}


def test_daughters_become_their_mother_backward():
    truth = make_division_film().truth[[3, 2]]
    prediction = predict_pair(truth[0], render_frames(truth), is_forward=False)
    assert get_seeded_cells(prediction.seeds, truth[1]) == {2: {2}, 20: {4}}
    assert prediction.parents == {5: 20, 6: 20}


@pytest.mark.parametrize("tracked_ids", [[2], [2, 3]])
def test_vanished_object_does_not_take_its_neighbor(tracked_ids):
    truth = draw_disks([{2: (30, 40, 7), 3: (30, 57, 7)}, {3: (30, 54, 7)}])
    seeds = predict_pair(truth[0] * np.isin(truth[0], tracked_ids), render_frames(truth)).seeds
    assert get_seeded_cells(seeds, truth[1]) == {label: {3} for label in tracked_ids[1:]}


def test_objects_that_merge_into_one_blob_retain_their_ids():
    truth = draw_disks([{2: (30, 40, 8), 3: (30, 59, 8)}, {2: (30, 45, 8), 3: (30, 54, 8)}])
    seeds = predict_pair(truth[0], render_frames(truth)).seeds
    assert seeds[30, [43, 56]].tolist() == [2, 3]


@pytest.mark.parametrize("is_present", [True, False])
def test_textured_object_without_contrast_is_verified(is_present):
    truth = draw_disks([{2: (30, 40, 12)}, {2: (33, 47, 12)} if is_present else {}])
    texture = 10 * ndi.gaussian_filter(np.random.default_rng(1).normal(size=truth.shape[1:]), 1.2)
    textures = np.stack([texture, np.roll(texture, (3, 7), (0, 1))])
    seeds = predict_pair(truth[0], render_frames(truth, textures)).seeds
    assert get_seeded_cells(seeds, truth[1]) == ({2: {2}} if is_present else {})
