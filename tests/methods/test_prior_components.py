"""Unit tests of the prior providers, the corrections and the fusion of SAM's masks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.graph.grid_graph import build_grid_graph, get_neighbor_offsets
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.seeds import NodeSeeds
from napari_graphseg.methods.priors import correction, sam_fusion
from napari_graphseg.methods.priors.label_matching import LabelPrior
from napari_graphseg.methods.priors.probabilities import ProbabilityPrior
from napari_graphseg.methods.priors.sam_prompts import MaskPrediction, select_prompt_points

SHAPE = (20, 60)
IMAGE = NormalizedImage(np.zeros(SHAPE))
COLUMNS = np.indices(SHAPE)[1]
THIRDS = 1 + COLUMNS // 20


def make_seeds(label_by_column, label_count=3):
    """Make one seed in the middle row of each column in `label_by_column`."""
    indices = 10 * SHAPE[1] + np.array(list(label_by_column))
    labels = np.array(list(label_by_column.values()), np.int32)
    return NodeSeeds(indices, labels, np.arange(label_count + 1), SHAPE)


def make_graph(weak_columns):
    """Make a graph of unit weights, with weak edges to the right of `weak_columns`."""
    offsets = get_neighbor_offsets(SHAPE)
    weights = np.ones((2, *SHAPE), np.float32)
    weights[list(offsets).index((0, 1)), :, weak_columns] = 1e-4
    return build_grid_graph(weights, offsets, None)


@pytest.mark.parametrize(
    ("seeds", "expected_labels"),
    [
        ({10: 1, 30: 2, 50: 3}, [1, 2, 3]),
        ({10: 3, 30: 1, 50: 2}, [3, 1, 2]),
        ({10: 2}, [1, 2, 3]),
    ],
)
def test_label_prior_takes_the_labels_of_the_seeds(seeds, expected_labels):
    prior = LabelPrior(THIRDS, np.array([1, 2, 3]), IMAGE, is_snapped=False)
    prediction = prior.predict(make_seeds(seeds))
    assert_array_equal(prediction.labels, np.take(expected_labels, THIRDS - 1))
    assert prediction.merge_key == ()


@pytest.mark.parametrize(("left", "right"), [(1, 2), (2, 1)])
def test_probability_prior_is_oriented_by_the_seeds_and_undecided_near_one_half(left, right):
    foreground = COLUMNS / 59
    prior = ProbabilityPrior(foreground, IMAGE, is_snapped=False)
    labels = prior.predict(make_seeds({2: left, 57: right}, label_count=2)).labels
    assert_array_equal(labels, np.select([foreground < 0.35, foreground > 0.65], [left, right]))


@pytest.mark.parametrize("spacing", [(1, 1), (1, 2)])
def test_border_distances_use_the_spacing(spacing):
    distances = correction.compute_border_distances(1 + (COLUMNS >= 30), spacing)
    assert_allclose(distances, 1 + spacing[1] * (np.abs(COLUMNS - 29.5) - 0.5))


def test_extract_cores_clears_a_band_and_keeps_every_label():
    labels = 1 + (COLUMNS >= 30)
    expected = np.where(np.abs(COLUMNS - 29.5) > 3, labels, 0)
    assert_array_equal(correction.extract_cores(labels, (1, 1), 3), expected)
    assert set(np.unique(correction.extract_cores(labels, (1, 1), 1000))) == {0, 1, 2}


def test_seed_correction_stops_at_a_weak_edge():
    depths = correction.compute_border_distances(THIRDS, (1, 1))
    labels = correction.apply_seed_corrections(
        THIRDS, depths, make_seeds({23: 1}), make_graph([25, 39]), IMAGE, lambda _: None
    )
    assert_array_equal(labels, np.where(COLUMNS <= 25, 1, THIRDS))


@pytest.mark.parametrize("weak_columns", [[], [22]])
def test_accurate_prior_is_snapped_only_to_a_much_cheaper_cut(weak_columns):
    snapped = np.where(COLUMNS <= 22, 1, THIRDS)
    labels = correction.select_snapped_regions(THIRDS, snapped, make_graph(weak_columns))
    assert_array_equal(labels, snapped if weak_columns else THIRDS)


@pytest.mark.parametrize(("confidence", "expected_border"), [(0.0, 40), (0.9, 30)])
def test_fuse_masks_follows_only_a_confident_mask(confidence, expected_border):
    plane = BoundingBox.from_shape(SHAPE)
    logits = np.where(COLUMNS >= 30, 10, -10).astype(np.float32)
    masks = {
        1: sam_fusion.WindowMask(plane, MaskPrediction(-logits, 0.0)),
        2: sam_fusion.WindowMask(plane, MaskPrediction(logits, confidence)),
    }
    labels = sam_fusion.fuse_masks(1 + (COLUMNS >= 40), masks, plane)
    assert_array_equal(labels, 1 + (expected_border <= COLUMNS))


def test_seeded_planes_are_ordered_by_seed_count_along_the_annotated_axis():
    points = np.array([[z, 7, z] for z in range(5)] + [[0, 2, 0], [1, 2, 1]])
    planes = sam_fusion.select_seeded_planes(points, (10, 10, 10))
    assert planes == [BoundingBox((0, y, 0), (10, y + 1, 10)) for y in (7, 2)]


def test_window_is_a_tile_only_for_a_small_object_in_a_large_plane():
    plane = BoundingBox.from_shape((2000, 2000))
    small_object = BoundingBox((600, 1900), (700, 1950))
    assert sam_fusion.select_window(plane, small_object) == BoundingBox((512, 976), (1536, 2000))
    assert sam_fusion.select_window(plane, BoundingBox((0, 0), (600, 9))) == plane


def test_prompt_points_are_the_centers_of_separate_strokes():
    points = np.array([[row, column] for row in (0, 100) for column in range(9)])
    assert select_prompt_points(points, 2).tolist() == [[0, 4], [100, 4]]
