"""Regression tests of the default method's accuracy, on images that scikit-image ships."""

import numpy as np
import pytest
from scipy import ndimage as ndi
from skimage import data, filters, segmentation
from synthetic_images import compute_iou

import napari_graphseg as gs
from napari_graphseg import samples

COIN_LABELS = 2, 9, 16, 23


@pytest.fixture(scope="module")
def coins():
    """The image, strokes on four coins and the background, and all coins by a marker watershed."""
    sample = samples.coins()
    markers = np.select([sample.image < 30, sample.image > 150], [1, 2])
    basins = segmentation.watershed(filters.sobel(sample.image), markers)
    truth = ndi.label(ndi.binary_fill_holes(basins == 2))[0]
    return sample.image, sample.seeds * np.isin(sample.seeds, (1, *COIN_LABELS)), truth


def compute_coin_ious(labels, seeds, truth):
    return [
        compute_iou(labels == label, truth == truth[seeds == label].max()) for label in COIN_LABELS
    ]


def add_black_border(image):
    return np.pad(image, 30)


@pytest.mark.parametrize(
    "alter",
    [
        np.asarray,
        add_black_border,
        np.invert,
        lambda image: image * np.linspace(0.3, 1, image.shape[1]),
        lambda image: np.dstack([np.random.default_rng(0).normal(size=image.shape), image]),
    ],
    ids=["original", "border", "inverted", "gain", "noise channel"],
)
def test_painted_coins_survive_alterations(coins, alter):
    image, seeds, truth = coins
    if alter is add_black_border:
        seeds, truth = map(add_black_border, (seeds, truth))
    image = alter(image)
    labels = gs.segment(image, seeds, channel_axis=-1 if image.ndim == 3 else None).labels
    assert np.mean(compute_coin_ious(labels, seeds, truth)) > 0.9
    assert all(ndi.label(labels == label)[1] == 1 for label in COIN_LABELS)


def test_dim_coins_are_unaffected_by_white_padding(coins):
    image, seeds, truth = coins
    labels = gs.segment(np.pad(image / 20, 30, constant_values=255), np.pad(seeds, 30)).labels
    assert np.mean(compute_coin_ious(labels[30:-30, 30:-30], seeds, truth)) > 0.9


def test_coins_need_no_background_stroke(coins):
    image, seeds, truth = coins
    labels = gs.segment(image, seeds * (seeds > 1), unpainted_background=True).labels
    assert np.mean(compute_coin_ious(labels, seeds, truth)) > 0.9


def test_four_coins_give_their_class(coins):
    image, seeds, truth = coins
    labels = gs.segment(image, seeds.clip(0, 2), lookalikes=True).labels
    assert compute_iou(labels == 2, truth > 0) > 0.9


def test_silhouette_between_two_textures():
    is_horse = ~data.horse()
    height, width = is_horse.shape
    image = np.where(is_horse, 0.6 * data.grass()[:height, :width], data.brick()[:height, :width])
    seeds = np.zeros(is_horse.shape, np.uint8)
    seeds[128:131, 80:280] = 2
    seeds[np.r_[3:6, 322:325], 20:380] = 1
    assert compute_iou(gs.segment(image, seeds).labels == 2, is_horse) > 0.72


def test_long_stroke_in_an_object_is_not_taken_for_the_background():
    is_horse = ~data.horse()
    seeds = np.zeros(is_horse.shape, np.uint8)
    seeds[128:131, 80:280] = 2
    seeds[5:20, 5:20] = 1
    assert compute_iou(gs.segment(~is_horse, seeds).labels == 2, is_horse) > 0.97
