"""The three spectral methods, end to end."""

import threading

import numpy as np
import pytest
from synthetic_images import make_ball

import napari_graphseg as gs
from napari_graphseg.core import memory, parallel
from napari_graphseg.metrics import Overlap

parametrize_methods = pytest.mark.parametrize("method", ["spectral", "ncut", "multiscale-ncut"])


def compute_covering(truth, labels):
    return Overlap(truth, labels).covering()


@parametrize_methods
@pytest.mark.parametrize(("shape", "spacing"), [((64, 64), None), ((12, 24, 24), (2, 1, 1))])
def test_ball_is_segmented_with_automatic_label_count(method, shape, spacing):
    ball = make_ball(shape)
    image = ball.image
    truth = ball.truth
    result = gs.auto_segment(image, method, spacing=spacing)
    assert result.labels.max() == 2
    assert (result.labels == truth).mean() > 0.98
    assert result.confidence.dtype == np.float32
    assert 0 <= result.confidence.min() < result.confidence.max() <= 1


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_refinement_recovers_exact_boundary_from_coarse_cut(preset):
    ball = make_ball((150, 170), noise=0)
    image = ball.image
    truth = ball.truth
    labels = gs.auto_segment(image, "spectral", n_labels=2, cells=1500, preset=preset).labels
    assert (labels != truth).sum() <= 4


def test_texture_is_removed_before_cut():
    ball = make_ball((128, 128), noise=0.02)
    image = ball.image
    truth = ball.truth
    stripes = 0.3 * np.cos((np.indices(image.shape)[1] + 0.5) * np.pi / 2)
    result = gs.auto_segment(0.5 * image + stripes, "spectral", n_labels=2)
    assert compute_covering(truth, result.labels) > 0.95
    assert np.corrcoef(result.maps["cartoon"]().ravel(), truth.ravel())[0, 1] > 0.9
    assert np.corrcoef(result.maps["texture"]().ravel(), stripes.ravel())[0, 1] > 0.9
    assert result.maps["wave atoms"]().shape == image.shape


def test_each_object_gets_one_label():
    y, x = np.indices((120, 160))
    is_foreground = np.hypot(y % 40 - 20, x % 40 - 20) < 10
    image = is_foreground + np.random.default_rng(0).normal(0, 0.05, is_foreground.shape)
    labels = gs.auto_segment(image, "spectral").labels
    assert labels.max() == 13
    assert compute_covering(1 + is_foreground * (1 + y // 40 * 4 + x // 40), labels) > 0.98


@parametrize_methods
@pytest.mark.parametrize("channels", [3, 7])
def test_regions_differing_in_one_channel_are_separated(method, channels):
    truth = make_ball((48, 48)).truth
    image = np.full((channels, 48, 48), 100, np.uint8)
    image[-1] = 100 * truth
    labels = gs.auto_segment(image, method, n_labels=2, channel_axis=0).labels
    assert compute_covering(truth, labels) > 0.95


@parametrize_methods
@pytest.mark.parametrize(("shape", "count"), [((2, 2), 4), ((30,), 3), ((1, 20, 30), 5)])
def test_constant_image_gives_n_labels_regions(method, shape, count):
    labels = gs.auto_segment(np.zeros(shape), method, n_labels=count).labels
    assert labels.shape == shape
    assert np.unique(labels).tolist() == list(range(1, count + 1))


@parametrize_methods
@pytest.mark.parametrize("shape", [(1, 1), (30, 40)])
def test_constant_image_gives_one_region_by_default(method, shape):
    result = gs.auto_segment(np.ones(shape), method)
    assert (result.labels == 1).all()
    assert (result.confidence == 1).all()
    assert "one region" in result.note


@parametrize_methods
def test_excessive_n_labels_is_rejected(method):
    with pytest.raises(ValueError, match="as 9 cells"):
        gs.auto_segment(np.eye(3), method, n_labels=10)
    with pytest.raises(ValueError, match="at most"):
        gs.auto_segment(np.eye(99), method, n_labels=5000)


@parametrize_methods
def test_labels_are_invariant_to_gain_offset_nan_and_axis_order(method):
    image = make_ball((48, 60)).image
    labels = gs.auto_segment(image, method, n_labels=2).labels
    transformed = (4000 * image - 900).astype(">f4")
    transformed[3:5, 3:5] = np.nan
    assert (labels == gs.auto_segment(transformed.T, method, n_labels=2).labels.T).mean() > 0.995


@parametrize_methods
def test_labels_are_independent_of_thread_count_and_progress_uses_calling_thread(
    method, monkeypatch
):
    image = make_ball((40, 50), noise=0.3).image
    thread_ids = set()

    def record_progress(fraction):
        assert 0 <= fraction <= 1
        thread_ids.add(threading.get_ident())

    labels = gs.auto_segment(image, method, n_labels=4, progress=record_progress).labels
    monkeypatch.setattr(parallel, "get_thread_count", lambda: 1)
    assert np.array_equal(gs.auto_segment(image, method, n_labels=4).labels, labels)
    assert thread_ids == {threading.get_ident()}


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("slope", [0, 1])
def test_thin_stroke_adds_missing_boundary(preset, slope):
    ball = make_ball((120, 160))
    image = ball.image
    truth = ball.truth
    y, x = np.indices(image.shape)
    signed_distance = x + slope * y - 25 - 20 * slope
    result = gs.auto_segment(
        image, "spectral", strokes=signed_distance == 0, preset=preset, cells=3000
    )
    assert result.labels.max() == 3
    assert (result.labels == np.where(signed_distance < 0, 3, truth))[
        abs(signed_distance) > 1
    ].mean() > 0.998


def test_invalid_strokes_are_rejected():
    image = make_ball((20, 20)).image
    volume = make_ball((12, 12, 12)).image
    with pytest.raises(ValueError, match=r"strokes.*\(20, 21\)"):
        gs.auto_segment(image, "spectral", strokes=np.ones((20, 21)))
    with pytest.raises(ValueError, match="finite"):
        gs.auto_segment(image, "spectral", strokes=image * np.nan)
    with pytest.raises(ValueError, match="2D images only"):
        gs.auto_segment(volume, "spectral", strokes=volume > 0.5)
    assert gs.auto_segment(volume, "spectral", n_labels=2, strokes=0 * volume).labels.max() == 2


def test_wave_atom_map_is_refused_without_enough_memory(monkeypatch):
    result = gs.auto_segment(make_ball((40, 50)).image, "spectral")
    monkeypatch.setattr(memory, "get_available_memory", lambda *_: 1000)
    monkeypatch.setattr(memory, "_NEGLIGIBLE_BYTES", 0)
    with pytest.raises(gs.TooLargeError):
        result.maps["wave atoms"]()
