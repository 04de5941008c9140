"""`random_walker`, compared with scikit-image's direct solve."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from skimage import data, segmentation
from synthetic_images import make_ball

from napari_graphseg import InvalidInputError, random_walker

IMAGE = data.coins()[20:80, 20:90]
SEEDS = np.zeros(IMAGE.shape, np.int32)
SEEDS[5, 5:60] = 4
SEEDS[30, 20:30] = 9
SEEDS[55, 5:60] = 2
MASKED_SEEDS = SEEDS.copy()
MASKED_SEEDS[40:50, 40:50] = -1
MASKED_SEEDS[43:46, 43:46] = 0  # unreachable
MASKED_SEEDS[10:14, 10:14] = -5
BALL = make_ball((12, 18, 20), noise=0.1)

CASES = {
    "uint8": (IMAGE, SEEDS, {}),
    "int16": (IMAGE.astype(np.int16) * 100 - 9000, SEEDS, {}),
    "float seeds": (IMAGE / 255, SEEDS.astype(float), {"beta": 900}),
    "masked": (IMAGE, MASKED_SEEDS, {}),
    "spacing": (IMAGE, SEEDS, {"spacing": (2.0, 0.7)}),
    "color": (data.astronaut()[100:160, 200:270], SEEDS, {"channel_axis": -1}),
    "channels first": (data.astronaut()[:70, :60].T, SEEDS, {"channel_axis": 0}),
    "volume": (BALL.image, BALL.seeds, {"spacing": (3, 1, 1)}),
    "singleton axis": (IMAGE[..., None], SEEDS[..., None], {}),
}


def list_parameters(function):
    parameters = inspect.signature(function).parameters.values()
    return [(parameter.name, parameter.kind, parameter.default) for parameter in parameters]


def test_signature_matches_skimage():
    assert list_parameters(random_walker) == list_parameters(segmentation.random_walker)


@pytest.mark.parametrize("case", CASES)
def test_labels_match_skimage(case):
    image, seeds, options = CASES[case]
    expected = segmentation.random_walker(image, seeds, mode="bf", **options)
    seeds_argument = seeds.copy()
    labels = random_walker(image, seeds_argument, **options)
    assert (labels.dtype, labels.shape) == (expected.dtype, expected.shape)
    assert (labels != expected).mean() < 0.002
    assert_array_equal(seeds_argument, seeds)


@pytest.mark.parametrize("case", CASES)
def test_probabilities_match_skimage(case):
    image, seeds, options = CASES[case]
    expected = segmentation.random_walker(image, seeds, mode="bf", return_full_prob=True, **options)
    probabilities = random_walker(image, seeds, return_full_prob=True, **options)
    assert probabilities == pytest.approx(expected, abs=2e-3)


def test_single_label_is_assigned_to_every_pixel():
    assert (random_walker(IMAGE, (SEEDS > 0).astype(np.uint8)) == 1).all()


def test_extreme_beta_gives_valid_probabilities():
    ball = make_ball(noise=0.2)
    probabilities = random_walker(ball.image, ball.seeds, beta=1e9, return_full_prob=True)
    assert probabilities.min() >= 0
    assert probabilities.max() <= 1
    assert probabilities.sum(axis=0) == pytest.approx(1)


@pytest.mark.parametrize(
    ("overrides", "pattern"),
    [
        ({"mode": "fast"}, "mode='fast'"),
        ({"spacing": (1, 1, 1)}, "spacing"),
        ({"labels": np.zeros((60, 70))}, "No seeds"),
        ({"labels": np.ones((6, 7))}, "Incompatible"),
        ({"data": np.ones(70), "labels": np.ones(70)}, "2 or 3"),
        ({"channel_axis": -1}, "3 or 4"),
        ({"data": np.full((60, 70), np.nan)}, "NaN"),
    ],
)
def test_invalid_arguments_are_rejected(overrides, pattern):
    with pytest.raises(InvalidInputError, match=pattern):
        random_walker(**{"data": IMAGE, "labels": SEEDS, **overrides})


@pytest.mark.parametrize("labels", [[[1, 2], [2, 5]], [[1, -1], [-1, 0]]])
@pytest.mark.parametrize("return_full_prob", [False, True])
def test_no_reachable_unlabeled_pixel_warns_like_skimage(labels, return_full_prob):
    results = []
    for function in (random_walker, segmentation.random_walker):
        with pytest.warns(UserWarning, match="Returning provided labels|isolated"):
            results.append(function(np.eye(2), np.array(labels), return_full_prob=return_full_prob))
    assert_array_equal(*results)
