"""A label image or probabilities as a prior."""

import numpy as np
import pytest
from scipy import ndimage as ndi

import napari_graphseg as gs

Y, X = np.indices((96, 160))
CENTERS = {2: (48, 30), 3: (48, 64), 4: (28, 125), 5: (72, 125)}


def make_disk(label, radius=18, shift=0):
    y, x = CENTERS[label]
    return np.hypot(Y - y - shift, X - x) < radius


def draw_labels(background=1, **disk_options):
    labels = np.full(Y.shape, background, np.uint16)
    for label in CENTERS:
        labels[make_disk(label, **disk_options)] = label
    return labels


TRUTH = draw_labels()
IMAGE = np.array([0, 0.1, 0.9, 0.6, 0.8, 0.7])[TRUTH]
IMAGE = IMAGE + np.random.default_rng(0).normal(0, 0.03, Y.shape)
NO_SEEDS = np.zeros(Y.shape, np.uint16)


def draw_seeds(*labels):
    seeds = NO_SEEDS.copy()
    for label in labels:
        if label == 1:
            seeds[3, 5:150] = 1
        else:
            seeds[make_disk(label, 2)] = label
    return seeds


ALL_SEEDS = draw_seeds(1, *CENTERS)


def compute_error_rate(result, truth=TRUTH):
    return (result.labels != truth).mean()


@pytest.mark.parametrize("background", [0, 1])
def test_snap_borders_moves_labels_to_the_edges(background):
    assert (draw_labels(shift=3) != TRUTH).mean() > 0.05
    assert (
        compute_error_rate(
            gs.segment(IMAGE, ALL_SEEDS, prior=draw_labels(background, shift=3), snap_borders=True)
        )
        < 0.005
    )


def test_prior_decides_a_constant_image():
    prior = np.where(X < 30, 1, 2)
    seeds = NO_SEEDS.copy()
    seeds[:, 0], seeds[:, -1] = 1, 2
    assert compute_error_rate(gs.segment(np.zeros(Y.shape), seeds, prior=prior), prior) < 0.02


def test_seeds_relabel_a_prior_with_other_ids():
    prior = np.array([0, 0, 4, 1, 2, 3])[draw_labels(shift=2)]
    assert compute_error_rate(gs.segment(IMAGE, ALL_SEEDS, prior=prior, snap_borders=True)) < 0.005


@pytest.mark.parametrize("inside, outside", [(1, 2), (2, 1)])
@pytest.mark.parametrize("kind", [bool, np.uint8, "probability"])
def test_seeds_relabel_both_sides_of_a_mask(inside, outside, kind):
    mask = draw_labels(shift=2) > 1
    prior = ndi.gaussian_filter(mask * 1.0, 2).clip(0, 1) if kind == "probability" else mask
    prior = prior if kind == "probability" else mask.astype(kind)
    seeds = np.array([0, outside, inside])[draw_seeds(1, 2)]
    truth = np.where(TRUTH > 1, inside, outside)
    assert (
        compute_error_rate(gs.segment(IMAGE, seeds, prior=prior, snap_borders=True), truth) < 0.01
    )


@pytest.mark.parametrize("axis", [0, -1])
def test_probability_axis_may_be_first_or_last(axis):
    maps = [ndi.gaussian_filter((draw_labels(shift=3) == k) * 1.0, 2) for k in range(1, 6)]
    result = gs.segment(IMAGE, ALL_SEEDS * 10, prior=np.stack(maps, axis), snap_borders=True)
    assert compute_error_rate(result, TRUTH * 10) < 0.005


@pytest.mark.parametrize("seed_labels", [(3,), (2, 3)])
def test_stroke_splits_only_the_merged_object(seed_labels):
    prior = draw_labels(0)
    prior[(prior == 4) & (Y < 14)] = 0
    expected = prior.copy()
    prior[prior == 3] = 2
    labels = gs.segment(IMAGE, draw_seeds(*seed_labels), prior=prior).labels
    assert (labels == prior)[prior != 2].all()
    assert (labels == expected)[prior == 2].mean() > 0.98


def test_stroke_corrects_a_border():
    prior = draw_labels(0)
    is_missing = (prior == 4) & (X > 132)
    prior[is_missing] = 0
    seeds = NO_SEEDS.copy()
    seeds[19:38, 137] = 4
    labels = gs.segment(IMAGE, seeds, prior=prior).labels
    assert (labels[is_missing] == 4).mean() > 0.95
    assert (labels != prior)[~is_missing].sum() < 20


def test_stroke_adds_a_missing_object():
    prior = draw_labels(0)
    prior[prior == 5] = 0
    seeds = NO_SEEDS.copy()
    seeds[72, 115:136] = 5
    assert compute_error_rate(gs.segment(IMAGE, seeds, prior=prior), draw_labels(0)) < 0.005


@pytest.mark.parametrize("options", [{"snap_borders": True}, {"snap": 6}])
def test_snap_options_move_borders(options):
    assert (
        compute_error_rate(
            gs.segment(IMAGE, NO_SEEDS, prior=draw_labels(0, shift=3), **options), draw_labels(0)
        )
        < 0.005
    )


@pytest.mark.parametrize("background", [0, 1])
@pytest.mark.parametrize("seed_labels", [(), (2,), (2, 3), (2, 3, 4, 5)])
def test_prior_is_unchanged_without_a_contradicting_stroke(background, seed_labels):
    prior = draw_labels(background, shift=3)
    assert compute_error_rate(gs.segment(IMAGE, draw_seeds(*seed_labels), prior=prior), prior) == 0


def test_gaps_between_packed_objects_are_not_filled():
    prior = np.where(X < 47, 2, 3) * (abs(X - 47) > 1)
    assert compute_error_rate(gs.segment(IMAGE, draw_seeds(2, 3), prior=prior), prior) == 0


def test_certain_probabilities_are_unchanged():
    expected = draw_labels(shift=3)
    expected[90] = 2  # a line that smoothing would remove
    maps = np.stack([expected == label for label in range(1, 6)]).astype(np.float32)
    assert compute_error_rate(gs.segment(IMAGE, ALL_SEEDS, prior=maps), expected) == 0


def test_uncertain_object_is_not_removed():
    prior = np.where(make_disk(2), 0.9, 0.05) + 0.55 * make_disk(4)
    assert compute_error_rate(gs.segment(IMAGE, NO_SEEDS, prior=prior), 1 + (prior > 0.5)) == 0


def test_object_survives_when_strokes_give_its_id_to_another():
    prior = np.array([0, 0, 4, 9, 7, 2])[TRUTH]
    labels = gs.segment(IMAGE, draw_seeds(1, 2, 3, 4), prior=prior).labels
    np.testing.assert_array_equal(labels, TRUTH)


def test_ids_too_large_for_the_seeds_dtype_survive():
    prior = draw_labels(0).astype(np.int64) * 30_000
    assert (
        compute_error_rate(gs.segment(IMAGE, NO_SEEDS.astype(np.uint8), prior=prior, snap=0), prior)
        == 0
    )


def test_volume_with_spacing_and_mask():
    def stack_plane(plane):
        return np.stack([plane] * 6)

    seeds = stack_plane(NO_SEEDS)
    seeds[2] = ALL_SEEDS
    mask = stack_plane(Y < 93)
    prior = stack_plane(draw_labels(shift=3))
    original = prior.copy()
    result = gs.segment(
        stack_plane(IMAGE), seeds, prior=prior, mask=mask, spacing=(3, 1, 1), snap_borders=True
    )
    assert compute_error_rate(result, stack_plane(TRUTH) * mask) < 0.005
    assert 0 <= result.confidence.min() <= result.confidence.max() <= 1
    assert np.array_equal(prior, original)


@pytest.mark.parametrize("seed", range(8))
def test_random_seeds_keep_their_ids(seed):
    rng = np.random.default_rng(seed)
    seeds = NO_SEEDS.copy()
    seeds.flat[rng.choice(seeds.size, 2 * seed)] = rng.integers(1, 9, 2 * seed)
    labels = gs.segment(IMAGE, seeds, prior=draw_labels(seed % 2, shift=2)).labels
    assert (labels == seeds)[seeds > 0].all()
    assert set(np.unique(labels)) <= {*np.unique(seeds), 1, *CENTERS}


@pytest.mark.parametrize(
    "prior, message",
    [
        ("sum", "Unknown prior"),
        (np.zeros((5, 5)), r"shape of the prior is \(5, 5\)"),
        (np.full(Y.shape, np.nan), "finite"),
        (np.full(Y.shape, 2.5), "fractions"),
        (np.full((3, *Y.shape), 0.3), "probabilities for 3 labels"),
    ],
)
def test_invalid_prior_is_refused(prior, message):
    with pytest.raises(ValueError, match=message):
        gs.segment(IMAGE, ALL_SEEDS, prior=prior)


@pytest.mark.parametrize("seed", range(4))
def test_session_result_is_independent_of_earlier_seeds(seed):
    rng = np.random.default_rng(seed)
    prior = 7 * (TRUTH > 1)
    session = gs.Session(IMAGE, prior=prior)
    for _ in range(8):
        seeds = NO_SEEDS.copy()
        for y, x in [*CENTERS.values(), *rng.integers(96, size=(4, 2))]:
            seeds[np.hypot(Y - y, X - x) < rng.integers(1, 6)] = rng.integers(1, 4)
        fresh = gs.segment(IMAGE, seeds, prior=prior)
        np.testing.assert_array_equal(session.segment(seeds).labels, fresh.labels)


def test_stroke_on_the_background_does_not_enlarge_other_objects():
    prior = np.zeros((96, 96), np.uint8)
    prior[10:20, 10:20] = 2
    prior[10:20, 60:70] = 3
    image = np.random.default_rng(0).normal(size=prior.shape)
    seeds = np.zeros_like(prior)
    seeds[70:73, 40:50] = 4
    labels = gs.segment(image, seeds, prior=prior).labels
    assert np.array_equal(np.isin(labels, (2, 3)), prior > 0)
    assert (labels == 4).sum() >= (seeds == 4).sum()


@pytest.mark.parametrize("object_labels", [(), (2,), (2, 3), (2, 3, 4, 5)])
def test_background_stroke_labels_the_whole_background(object_labels):
    labels = gs.segment(IMAGE, draw_seeds(1, *object_labels), prior=draw_labels(0)).labels
    np.testing.assert_array_equal(labels, TRUTH)


@pytest.mark.parametrize("object_labels", [(), (2,)])
def test_background_stroke_displaces_the_object_with_id_1(object_labels):
    prior = np.array([0, 0, 2, 3, 4, 1])[TRUTH]
    labels = gs.segment(IMAGE, draw_seeds(1, *object_labels), prior=prior).labels
    np.testing.assert_array_equal(labels, TRUTH)


def test_stroke_with_id_1_corrects_the_border_of_object_1():
    expected = np.array([0, 0, 2, 3, 1, 4])[TRUTH]
    prior = np.where((expected == 1) & (X > 132), 0, expected)
    seeds = NO_SEEDS.copy()
    seeds[19:38, 137] = 1
    assert compute_error_rate(gs.segment(IMAGE, seeds, prior=prior), expected) < 0.002


def test_stroke_adds_a_missing_object_when_all_others_have_strokes():
    prior = draw_labels(0) * (TRUTH != 5)
    seeds = draw_seeds(2, 3, 4)
    seeds[72, 115:136] = 5
    assert compute_error_rate(gs.segment(IMAGE, seeds, prior=prior), draw_labels(0)) < 0.005
