"""Edge cases and invariances that every seeded method must satisfy."""

from functools import partial

import numpy as np
import pytest
from synthetic_images import make_ball

import napari_graphseg as gs
from napari_graphseg.methods import METHODS
from napari_graphseg.options import describe

BALL = make_ball()
IMAGE = BALL.image
SEEDS = BALL.seeds
TRUTH = BALL.truth
UINT8_IMAGE = (IMAGE * 255).round().astype(np.uint8)
DIFFUSION_METHODS = {"adaptive", "random-walker", "laplacian-coordinates"}


@pytest.fixture(params=METHODS)
def method(request):
    return request.param


@pytest.fixture
def compute_labels(method):
    return lambda image, seeds=SEEDS, **options: gs.segment(image, seeds, method, **options).labels


def compute_error_rate(first, second):
    return (first != second).mean()


def test_object_is_segmented_and_inputs_are_unmodified(method):
    image = IMAGE.copy()
    seeds = SEEDS.copy()
    result = gs.segment(image, seeds, method)
    assert compute_error_rate(result.labels, TRUTH) < 0.015
    assert result.labels.dtype == seeds.dtype
    assert (result.confidence.dtype, result.confidence.shape) == (np.float32, seeds.shape)
    assert 0 <= result.confidence.min() <= result.confidence.max() <= 1
    assert np.array_equal(image, IMAGE) and np.array_equal(seeds, SEEDS)


def test_labels_are_invariant_to_dtype_gain_and_offset(compute_labels):
    expected = compute_labels(UINT8_IMAGE)
    for image in (
        UINT8_IMAGE.astype(np.uint16) * 16,
        UINT8_IMAGE.astype(np.int16) * 100 - 20_000,
        UINT8_IMAGE.astype(np.float32) / 255,
        (UINT8_IMAGE.astype(np.uint16) * 16).astype(">u2"),
        UINT8_IMAGE * 1e-50,
        UINT8_IMAGE * 1e45,
        UINT8_IMAGE * 3.7 + 1e9,
        UINT8_IMAGE.astype(np.float16),
    ):
        assert compute_error_rate(compute_labels(image), expected) < 0.001, image.dtype


def test_labels_are_invariant_to_spacing_unit_and_axis_order(compute_labels):
    ball = make_ball((14, 40, 44))
    image = ball.image
    seeds = ball.seeds
    expected = compute_labels(image, seeds, spacing=(0.9, 0.3, 0.3))
    assert compute_error_rate(expected, ball.truth) < 0.02
    assert np.array_equal(compute_labels(image, seeds, spacing=(0.9e-6, 0.3e-6, 0.3e-6)), expected)
    assert (
        compute_error_rate(compute_labels(image.T, seeds.T, spacing=(0.3, 0.3, 0.9)).T, expected)
        < 0.005
    )


@pytest.mark.parametrize("outlier", ["saturated", "saturated patch", np.nan, np.inf])
def test_outlier_pixels_do_not_affect_other_pixels(compute_labels, outlier):
    image = IMAGE.copy()
    if outlier == "saturated":
        image[[5, 20, 33, 60], [50, 30, 14, 63]] = 300
    else:
        image[54:57, 5:9] = 300 if outlier == "saturated patch" else outlier
    assert (
        compute_error_rate(
            compute_labels(image)[image == IMAGE], compute_labels(IMAGE)[image == IMAGE]
        )
        < 0.003
    )


@pytest.mark.parametrize("dtype", [np.uint16, np.int64, np.float32])
def test_label_ids_and_dtype_are_preserved(compute_labels, dtype):
    seeds = np.array([0, 60_000, 3], dtype)[SEEDS]
    seeds[60, 5:20] = 7
    labels = compute_labels(IMAGE, seeds)
    assert labels.dtype == dtype and set(np.unique(labels)) == {3, 7, 60_000}
    assert np.array_equal(labels[seeds > 0], seeds[seeds > 0])


def test_fully_seeded_image_returns_the_seeds(compute_labels):
    assert np.array_equal(compute_labels(IMAGE, TRUTH.T[::-1]), TRUTH.T[::-1])


@pytest.mark.parametrize("rotation", range(4))
def test_constant_image_is_split_at_the_midpoint(method, rotation):
    seeds = np.zeros((30, 40), int)
    seeds[:, 0], seeds[:, -1] = 1, 2
    seeds = np.rot90(seeds, rotation)
    result = gs.segment(np.full(seeds.shape, 7), seeds, method)
    assert np.isfinite(result.confidence).all() and result.labels.min() == 1
    if method in DIFFUSION_METHODS:
        assert (
            compute_error_rate(np.rot90(result.labels, -rotation), 1 + (np.arange(40) >= 20))
            <= 1 / 40
        )


def test_one_seed_per_label_segments_a_noiseless_disk(compute_labels):
    seeds = np.zeros_like(SEEDS)
    seeds[32, 32], seeds[3, 3] = 2, 1
    assert np.array_equal(compute_labels(TRUTH * 100, seeds), TRUTH)


def test_mask_excludes_seeds_and_unseeded_components(method):
    mask = np.ones(SEEDS.shape, bool)
    seeds = SEEDS.copy()
    mask[54:, :10] = mask[54:, 54:] = False
    mask[58, 4] = mask[57:62, 57:62] = True
    seeds[58, 4], seeds[55, 1] = 9, 5
    result = gs.segment(IMAGE, seeds, method, mask=mask)
    expected = TRUTH * mask
    expected[58, 4], expected[54:, 54:] = 9, 0
    assert np.array_equal(result.labels[54:], expected[54:])
    assert compute_error_rate(result.labels, expected) < 0.015
    assert not result.confidence[expected == 0].any()


def test_labels_are_invariant_to_memory_layout(compute_labels):
    expected = compute_labels(IMAGE)
    read_only = IMAGE.copy()
    read_only.flags.writeable = False
    for view in (
        np.asfortranarray,
        lambda a: a.repeat(2, 1)[:, ::2],
        lambda a: a[None],
        np.atleast_3d,
    ):
        assert np.array_equal(compute_labels(view(read_only), view(SEEDS)), view(expected))


@pytest.mark.parametrize("shape", [(1, 40), (40, 1), (40,), (1, 1, 40)])
def test_single_row_is_segmented(compute_labels, shape):
    seeds = np.zeros(40, int)
    expected = 1 + (np.arange(40) >= 13)
    seeds[2], seeds[37] = 1, 2
    assert np.array_equal(
        compute_labels(expected.reshape(shape), seeds.reshape(shape)).ravel(), expected
    )


@pytest.mark.parametrize("channels", [1, 3, 4, 7])
def test_any_channel_count_is_supported(compute_labels, channels):
    image = np.stack([make_ball(seed=seed).image * 255 for seed in range(channels)]).astype(
        np.uint8
    )
    labels = compute_labels(image, channel_axis=0)
    assert compute_error_rate(labels, TRUTH) < 0.015
    assert np.array_equal(compute_labels(np.moveaxis(image, 0, -1), channel_axis=-1), labels)


def test_alpha_channel_is_ignored(compute_labels):
    color = np.stack([UINT8_IMAGE, UINT8_IMAGE // 2, 255 - UINT8_IMAGE], axis=-1)
    with_alpha = np.dstack([color, 255 * (np.indices(UINT8_IMAGE.shape)[0] > 30).astype(np.uint8)])
    as_rgb = partial(compute_labels, channel_axis=-1, rgb=True)
    assert np.array_equal(as_rgb(with_alpha), as_rgb(color))


@pytest.mark.parametrize(
    ("method", "beta"),
    [
        (name, spec.high)
        for name, entry in METHODS.items()
        for spec in describe(entry.options)
        if spec.name == "beta"
    ],
)
def test_maximum_beta_gives_finite_confidence(method, beta):
    result = gs.segment(IMAGE, SEEDS, method, beta=beta)
    assert set(np.unique(result.labels)) == {1, 2}
    assert np.isfinite(result.confidence).all()


def test_session_equals_fresh_runs_after_cancellation(method):
    session = gs.Session(IMAGE, method)
    extended_seeds = SEEDS.copy()
    extended_seeds[55, 10:30] = 3
    calls = []

    def cancel(fraction):
        calls.append(fraction)
        if len(calls) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        session.segment(extended_seeds, progress=cancel)
    results = [(session.segment(seeds), seeds) for seeds in (SEEDS, extended_seeds, SEEDS)]
    for result, seeds in results:
        fresh = gs.segment(IMAGE, seeds, method)
        assert compute_error_rate(result.labels, fresh.labels) <= 0.005
        assert np.abs(result.confidence - fresh.confidence).mean() < 0.01
