"""The metrics against worked examples and their definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import variation_of_information

from napari_graphseg.metrics import Overlap, compute_boundary_displacement, match_boundaries, score


def make_stripes(*columns):
    return np.searchsorted(columns, np.arange(300), side="right") + np.ones((400, 1), int)


def test_score_matches_worked_example():
    scores = score([1, 1, 2, 2], [1, 1, 1, 2])
    expected = [7 / 12, 11 / 15, 1 / 2, 1 / 4, 1.188722, 7 / 12, 0, 1, 1 / 2, 1 / 2, 1 / 2]
    assert list(scores.values()) == pytest.approx(expected)


@given(st.integers(0, 10**6))
def test_region_metrics_match_definitions(seed):
    rng = np.random.default_rng(seed)
    truth, labels = rng.choice([0, 3, 60_000], (2, 6, 7))
    where = rng.random((6, 7)) < 0.8
    overlap = Overlap(truth, labels.astype(float), where)
    true_ids = truth[where]
    predicted_ids = labels[where]
    is_same_in_truth = true_ids[:, None] == true_ids
    is_same_in_labels = predicted_ids[:, None] == predicted_ids
    intersections = (is_same_in_truth & is_same_in_labels).sum(axis=1)
    areas = [is_same_in_truth.sum(axis=1), is_same_in_labels.sum(axis=1)]
    ious = {
        (true_id, predicted_id): ((true_ids == true_id) & (predicted_ids == predicted_id)).sum()
        / ((true_ids == true_id) | (predicted_ids == predicted_id)).sum()
        for true_id in true_ids
        for predicted_id in predicted_ids
    }
    assert overlap.rand_index() == pytest.approx(
        (is_same_in_truth == is_same_in_labels)[np.triu_indices(len(true_ids), 1)].mean()
    )
    assert overlap.gce() == pytest.approx(min((1 - intersections / size).mean() for size in areas))
    assert overlap.variation_of_information() == pytest.approx(
        variation_of_information(true_ids, predicted_ids).sum()
    )
    assert overlap.covering() == pytest.approx(
        np.mean(
            [
                max(ious[true_id, predicted_id] for predicted_id in predicted_ids)
                for true_id in true_ids
            ]
        )
    )
    assert overlap.ious() == pytest.approx(
        {true_id: ious.get((true_id, true_id), 0) for true_id in true_ids if true_id}
    )


def test_boundaries_match_one_to_one_within_tolerance():
    truth = make_stripes(100)  # diagonal = 500, so tolerance = 3.75
    assert match_boundaries([truth], make_stripes(103)).f == 1
    assert match_boundaries([truth], make_stripes(104)).f == 0
    double_boundary = match_boundaries([truth], make_stripes(98, 102))
    assert (double_boundary.precision, double_boundary.recall) == (0.5, 1)
    multiple_truths = match_boundaries([truth, make_stripes(200, 250)], make_stripes(100, 200))
    assert (multiple_truths.precision, multiple_truths.recall) == (1, pytest.approx(2 / 3))
    assert (double_boundary + multiple_truths).precision == 0.75
    assert match_boundaries([truth], make_stripes()).f == 0
    assert match_boundaries([make_stripes()], make_stripes()).f == 1


def test_boundary_displacement_uses_spacing_mask_and_border():
    assert compute_boundary_displacement(make_stripes(100), make_stripes(107), spacing=(1, 2)) == 14
    assert (
        compute_boundary_displacement(
            np.stack([make_stripes(100)] * 2), np.stack([make_stripes(107)] * 2)
        )
        == 7
    )
    gap = make_stripes(98, 102)
    assert compute_boundary_displacement(gap, make_stripes(100), gap != 2) == 0
    assert compute_boundary_displacement(np.ones((3, 3)), [[1, 1, 2]] * 3) == pytest.approx(
        (1 / 3 + 6 / 8) / 2
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": [1, 2, 3]}, r"\(3,\).*\(2,\)"),
        ({"labels": [0.5, 1]}, "expected integers"),
        ({"truth": [np.nan, 1]}, "expected integers"),
        ({"where": [0, 0]}, "no pixel"),
        ({"spacing": [0]}, "positive"),
    ],
)
def test_invalid_input_raises_specific_error(change, message):
    with pytest.raises(ValueError, match=message):
        score(**{"truth": [1, 2], "labels": [1, 2], **change})


@pytest.mark.parametrize("iou_threshold", [0.5, 0.7])
def test_object_matches_equal_an_exhaustive_search(iou_threshold):
    rng = np.random.default_rng(0)
    truth = np.repeat(rng.permutation(30), 8)
    labels = np.where(rng.random(truth.size) < 0.3, rng.integers(0, 35, truth.size), truth * 3)
    true_masks, masks = ([a == k for k in np.setdiff1d(a, 0)] for a in (truth, labels))
    ious = [
        (first & second).sum() / (first | second).sum() for first in true_masks for second in masks
    ]
    count = np.count_nonzero(np.array(ious) > iou_threshold)
    scores = score(truth, labels, iou_threshold=iou_threshold)
    assert 0 < count < len(true_masks)
    assert scores["precision"] == count / len(masks)
    assert scores["recall"] == count / len(true_masks)
    assert scores["f1"] == pytest.approx(2 * count / (len(masks) + len(true_masks)))
