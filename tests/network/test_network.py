"""The network's runtime: resampling, channels, tiles, and prototypes that transfer."""

import numpy as np
import pytest
from scipy import ndimage as ndi
from synthetic_images import add_noise, compute_iou, draw_balls, make_honeycomb

import napari_graphseg as gs
from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.network import objects, tiling
from napari_graphseg.network.channels import fit_channel_projection, sample_lines
from napari_graphseg.network.classes import (
    fit_class_prototypes,
    predict_class_maps,
    sample_class_features,
)
from napari_graphseg.network.runtime import WEIGHTS_DIRECTORY, Features, Standardization
from napari_graphseg.network.sources import ArraySource
from napari_graphseg.network.windows import Window

MAX_WEIGHT_BYTES = 15_000_000


def create_source(image):
    return ArraySource(
        image[None].astype(np.float32), (1.0,) * image.ndim, np.ones((3, 1), np.float32)
    )


def create_encoder(image):
    source = create_source(image)
    return tiling.TiledEncoder(source, tiling.measure_standardization(source), cell_size=1)


def test_weights_are_small():
    sizes = [path.stat().st_size for path in WEIGHTS_DIRECTORY.rglob("*.onnx")]
    assert 0 < sum(sizes) < MAX_WEIGHT_BYTES


@pytest.mark.parametrize("cell_shape", [(7, 9), (50, 11), (30, 80)])
def test_resampled_blocks_sum_to_the_window(cell_shape):
    values = np.random.default_rng(0).random((2, 50, 60), np.float32)
    window = Window(BoundingBox((4, 10), (34, 55)), cell_shape)
    expected = window.resample_to_cells(values[:, *window.box.slices])
    blocks = window.box.iter_tiles((16, 13))
    actual = sum(window.resample_to_cells(values[:, *box.slices], box) for box in blocks)
    assert np.allclose(actual, expected, atol=1e-5)
    assert expected.mean() == pytest.approx(values[:, *window.box.slices].mean(), abs=0.01)


def test_upsampling_matches_scipy():
    cells = np.random.default_rng(0).random((6, 7), np.float32)
    window = Window(BoundingBox((3, 3), (27, 24)), cells.shape)
    expected = ndi.zoom(cells, (4, 3), order=1, mode="nearest", grid_mode=True)
    assert np.allclose(window.resample_to_pixels(cells[None])[0], expected, atol=1e-5)


@pytest.mark.parametrize("channel_count", [2, 3, 6])
def test_projection_ignores_a_channel_of_noise(channel_count):
    values = np.random.default_rng(0).normal(size=(channel_count, 120, 120))
    values[1:] = ndi.gaussian_filter(values[1:], (0, 4, 4))
    values /= values.std(axis=(1, 2), keepdims=True)
    projection = fit_channel_projection(sample_lines(values, (1.0, 1.0)))
    assert projection.shape == (3, channel_count)
    assert np.abs(projection[:, 0]).max() < 0.03 * np.abs(projection).max()


def test_prototypes_apply_to_another_image_in_tiles(monkeypatch):
    truth = draw_balls((96, 96), [(30, 30), (66, 60)], 12)
    points = [
        np.argwhere(np.ones((2, 80))) + np.array([88, 8]),
        np.argwhere(np.ones((2, 10))) + np.array([30, 25]),
    ]
    encoder = create_encoder(add_noise(1.0 * (truth > 1), 0.2))
    prototypes = fit_class_prototypes(sample_class_features(encoder, points))
    monkeypatch.setitem(tiling._MAX_TILE_SIDE, 2, 128)
    other_truth = draw_balls((150, 190), [(30, 50), (75, 95), (120, 60), (50, 150)], 13)
    other_encoder = create_encoder(add_noise(500.0 * (other_truth > 1), 100, seed=1))
    assert len(other_encoder.tiles) > 3
    logits = predict_class_maps(other_encoder, prototypes)[:, 0]
    assert compute_iou(logits[1] > logits[0], other_truth > 1) > 0.9


@pytest.mark.parametrize("cell_size", [0.7, 1, 2])
def test_skipped_and_halo_planes_leave_no_gap(cell_size, monkeypatch):
    monkeypatch.setattr(tiling, "encode_image", lambda values, _: Features("", {"": values}, ()))
    monkeypatch.setitem(tiling._MAX_TILE_SIDE, 3, 80)
    ramp = np.indices((30, 70, 170)).sum(axis=0) / 1000
    identity = Standardization((0, 0, 0), 1)
    encoder = tiling.TiledEncoder(create_source(ramp), identity, cell_size)
    assert len(encoder.tiles) > 1
    (actual,) = encoder.map_planes(lambda _: lambda features, _: features.tensors[""][:1], 1)
    np.testing.assert_allclose(actual, np.arcsinh(ramp), atol=0.004)


def test_distant_stroke_reuses_the_cached_windows(monkeypatch):
    truth = draw_balls((120, 900), [(60, 60)], 15)
    predictor = objects.ObjectPredictor(create_source(add_noise(1.0 * truth, 0.1)))
    positive = np.array([[60, column] for column in range(55, 66)])
    prediction = predictor.predict_object(positive, np.empty((0, 2), int))
    is_object = np.zeros(truth.shape, bool)
    is_object[tuple(prediction.find_pixels().T)] = True
    assert compute_iou(is_object, truth == 2) > 0.9
    monkeypatch.setattr(objects, "predict_plane_mask", None)
    assert (
        predictor.predict_object(positive, np.array([[60, 880]])).predictions
        == prediction.predictions
    )


def test_learned_edges_serve_the_classical_methods():
    cells = make_honeycomb(132, 4)
    labels = gs.segment(cells.image, cells.seeds, "power-watershed", edges="learned").labels
    assert (labels == cells.truth)[cells.truth > 0].mean() > 0.97
    with pytest.raises(gs.TooLargeError, match="learned.*block by block"):
        gs.segment(cells.image, cells.seeds, "random-walker", edges="learned", memory="1MB")
