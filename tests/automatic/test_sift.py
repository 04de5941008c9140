"""`auto_segment` and `auto_seeds`, end to end."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import ndimage as ndi
from skimage import data

import napari_graphseg as gs
from napari_graphseg.automatic import AUTOMATIC_METHODS, AutomaticMethod
from napari_graphseg.automatic.base import load_segmenter
from napari_graphseg.automatic.label_tracking import match_labels
from napari_graphseg.metrics import Overlap


def make_ball_labels(shape, centers, radius, spacing=None):
    """Return a label image with background 1 and one label per ball, from 2."""
    coordinates = np.moveaxis(np.indices(shape), 0, -1) * (spacing or 1)
    truth = np.ones(shape, int)
    for label, center in enumerate(centers, 2):
        truth[np.linalg.norm(coordinates - center, axis=-1) < radius] = label
    return truth


def add_noise(image, sigma=0.05):
    return image + np.random.default_rng(0).normal(0, sigma, image.shape)


def compute_covering(truth, labels):
    return Overlap(truth, labels).covering()


TRUTH = make_ball_labels((64, 96), [(20, 24), (40, 68)], 14)
IMAGE = add_noise(np.array([0, 0.1, 0.5, 0.9])[TRUTH])
PHOTO = data.coffee()[::6, ::6]


@pytest.mark.parametrize("sigma", [0, 0.02, 0.1])
def test_auto_segment_selects_label_count(sigma):
    result = gs.auto_segment(add_noise(np.array([0, 0.1, 0.5, 0.9])[TRUTH], sigma))
    assert np.unique(result.labels).tolist() == [1, 2, 3]
    assert compute_covering(TRUTH, result.labels) > 0.97
    assert result.confidence.dtype == np.float32
    assert 0 <= result.confidence.min() < result.confidence.max() <= 1


def test_n_labels_merges_disconnected_objects_of_equal_appearance():
    truth = (make_ball_labels((96, 96), [(20, 20), (30, 70), (70, 40)], 11) > 1) + 1
    assert np.mean(gs.auto_segment(add_noise(truth), n_labels=2).labels == truth) > 0.99


@pytest.mark.parametrize("count", [2, 7, 40])
def test_auto_segment_returns_n_labels(count):
    labels = gs.auto_segment(PHOTO, n_labels=count, channel_axis=-1).labels
    assert np.unique(labels).tolist() == list(range(1, count + 1))


def test_detail_increases_label_count():
    _, coarse_labels = gs.auto_seeds(PHOTO, channel_axis=-1, detail=-1)
    _, fine_labels = gs.auto_seeds(PHOTO, channel_axis=-1, detail=1)
    assert coarse_labels.max() < fine_labels.max()


def test_auto_segment_separates_textures_with_equal_mean():
    truth = np.tile(np.repeat([1, 2], 48), (64, 1))
    image = add_noise(np.zeros(truth.shape), 1) * np.array([0, 0.1, 1])[truth]
    assert compute_covering(truth, gs.auto_segment(image).labels) > 0.9


def test_auto_segment_handles_step_edge_without_keypoints():
    truth = np.tile(np.repeat([1, 2], [40, 24]), (48, 1))
    np.testing.assert_array_equal(gs.auto_segment(truth).labels, truth)
    with pytest.raises(ValueError, match="Found no keypoints.*fill"):
        gs.auto_segment(truth, preset="paper", n_labels=2)


def test_auto_seeds_are_valid_for_seeded_method():
    points, labels = gs.auto_seeds(IMAGE[None])
    seeds = np.zeros((1, *IMAGE.shape), np.uint8)
    seeds[tuple(points.T)] = labels
    assert np.count_nonzero(seeds) == len(points)
    assert compute_covering(TRUTH, gs.segment(IMAGE[None], seeds, "random-walker").labels[0]) > 0.95


@pytest.mark.parametrize(
    "convert",
    [
        lambda image: image.astype(np.uint16) * 16,
        lambda image: (image.astype(np.int16) * 9 - 1000).astype(">i2"),
        lambda image: np.asfortranarray(image * np.float32(0.013) + 2),
    ],
)
def test_auto_seeds_is_invariant_to_dtype_gain_and_offset(convert):
    image = data.camera()[::6, ::5]
    np.testing.assert_equal(gs.auto_seeds(convert(image)), gs.auto_seeds(image))


def test_auto_segment_tolerates_nan_and_outliers():
    image = IMAGE.copy()
    image[50:54, 5:9] = np.nan
    image[3, 80] = np.inf
    image[60, 40] = 1e9
    assert compute_covering(TRUTH, gs.auto_segment(image).labels) > 0.97


def test_auto_segment_uses_all_channels():
    image = add_noise(np.stack([TRUTH == 2, TRUTH == 3] * 3 + [TRUTH > 1]))
    assert compute_covering(TRUTH, gs.auto_segment(image, channel_axis=0).labels) > 0.97


def test_auto_segment_is_invariant_to_axis_order():
    truth = make_ball_labels((12, 40, 48), [(16, 14, 14), (18, 26, 35)], 10, (3, 1, 1))
    image = add_noise(truth / 2)
    labels = gs.auto_segment(image, spacing=(3, 1, 1)).labels
    assert compute_covering(truth, labels) > 0.97
    transposed = gs.auto_segment(image.transpose(2, 0, 1), spacing=(1e-6, 3e-6, 1e-6)).labels
    assert np.mean(transposed == labels.transpose(2, 0, 1)) > 0.999


@pytest.mark.parametrize("shape", [(1, 60), (60, 1), (60,), (2, 60), (2, 2, 60)])
def test_auto_segment_handles_thin_shapes(shape):
    truth = np.broadcast_to(np.repeat([1, 2], [36, 24]), (np.prod(shape) // 60, 60)).reshape(shape)
    np.testing.assert_array_equal(gs.auto_segment(truth).labels, truth)


@pytest.mark.parametrize("count", [None, 3])
def test_labels_are_consistent_across_frames(count):
    frames = [make_ball_labels((48, 80), [(24, 20 + t), (24, 58)], 12) for t in (0, 3, 6)]
    frames[1][frames[1] == 2] = ndi.binary_erosion(frames[1] == 2)[frames[1] == 2] + 1
    truth = np.stack([*frames[:2], np.zeros_like(frames[0]), frames[2]], axis=1)
    arguments = {"n_labels": count, "channel_axis": 0, "time_axis": 2}
    result = gs.auto_segment(truth[None], **arguments)
    assert compute_covering(truth + 1, result.labels + 1) > 0.98
    assert not result.labels[:, 2].any()
    assert result.confidence.shape == truth.shape
    points, labels = gs.auto_seeds(truth[None], **arguments)
    np.testing.assert_array_equal(result.labels[tuple(points.T)], labels)


def test_match_labels_assigns_new_id_to_unmatched_region():
    previous_labels = np.repeat([5, 9], 20)
    labels = np.repeat([2, 3, 1], [19, 1, 20])
    assert match_labels(previous_labels, labels, 10, None).tolist() == [0, 9, 5, 10]


def test_paper_preset_merges_regions_below_two_percent():
    result = gs.auto_segment(PHOTO, preset="paper", n_labels=4, channel_axis=-1)
    areas = np.bincount(result.labels.ravel())[1:]
    assert 1 <= len(areas) <= 4
    assert areas.min() >= 0.02 * result.labels.size
    assert result.seedings[0].detected.all()


@pytest.mark.parametrize(
    "options",
    [
        {"graph": "nearest", "linkage": "ward", "n_labels": 3},
        {"graph": "epsilon", "distance": "kolmogorov"},
        {"distance": "correlation", "p": 0.5, "dimension_rule": "scree"},
        {"distance": "intersection", "eigensolver": "svd", "dimensions": 3, "sweeps": 20},
        {"linkage": "average", "min_region": 0.02, "n_labels": 3},
    ],
)
def test_stage_options_are_combinable(options):
    assert compute_covering(TRUTH, gs.auto_segment(IMAGE, **options).labels) > 0.9


@pytest.mark.parametrize(
    ("image", "arguments", "message"),
    [
        (np.full((40, 40), 7), {}, "no keypoints"),
        (np.zeros((3, 40, 40)), {"time_axis": 0}, "no keypoints"),
        (IMAGE, {"n_labels": 5000}, "too few for 5000"),
        (IMAGE, {"n_labels": 1}, "n_labels=1 is invalid"),
        (IMAGE, {"n_labels": 2.5}, "expected an integer"),
        (IMAGE, {"preset": "paper"}, "needs the number of labels"),
        (IMAGE, {"sweep": 3}, "sweeps"),
        (IMAGE, {"p": 0}, "out of range"),
        (IMAGE, {"time_axis": 2}, "not an axis"),
        (PHOTO, {"time_axis": 2, "channel_axis": -1}, "must differ"),
        (PHOTO, {}, "channel_axis=-1"),
    ],
)
@pytest.mark.parametrize("function", [gs.auto_segment, gs.auto_seeds])
def test_invalid_input_raises_specific_error(function, image, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(image, **arguments)


def test_unknown_method_error_lists_methods():
    with pytest.raises(ValueError, match="sift, spectral"):
        gs.auto_segment(IMAGE, "sfit")


@pytest.mark.parametrize("method", AUTOMATIC_METHODS.values(), ids=AUTOMATIC_METHODS)
def test_registered_method_has_loadable_segmenter(method):
    assert isinstance(method, AutomaticMethod)
    assert callable(load_segmenter(method))


def test_progress_runs_from_zero_to_one():
    reports = []
    gs.auto_segment(IMAGE, progress=reports.append)
    assert len(reports) > 5
    assert (reports[0], reports[-1]) == (0, 1)


def test_registry_import_does_not_load_numba(pytestconfig):
    code = "import sys, napari_graphseg.automatic; sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=pytestconfig.rootpath / "src")
