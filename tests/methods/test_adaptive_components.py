"""The parts of the adaptive method, against independent references."""

import os
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from scipy import ndimage as ndi
from skimage.segmentation import watershed
from synthetic_images import add_noise

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.methods.adaptive.fragments import remove_fragments
from napari_graphseg.methods.adaptive.object_maps import pack_object_maps, sample_label_map
from napari_graphseg.methods.adaptive.oversegmentation import (
    get_target_region_count,
    oversegment_image,
)
from napari_graphseg.methods.adaptive.prediction_cache import PredictionCache
from napari_graphseg.methods.adaptive.stroke_groups import group_strokes
from napari_graphseg.methods.adaptive.watershed import label_basins
from napari_graphseg.network import objects
from napari_graphseg.network.objects import ObjectPrediction, WindowPrediction
from napari_graphseg.network.sources import ArraySource
from napari_graphseg.network.windows import Window


@pytest.mark.parametrize("shape", [(40, 50), (9, 14, 12)])
def test_basins_match_scikit_image(shape):
    height = ndi.gaussian_filter(add_noise(np.zeros(shape), 1), 1).astype(np.float32)
    actual = label_basins(height, shape, None)
    expected = watershed(height).ravel()
    assert len(set(zip(actual, expected, strict=True))) == actual.max() + 1 == expected.max()


def test_merged_regions_have_the_statistics_of_their_pixels():
    image = NormalizedImage(add_noise(np.zeros((300, 320)), 1))
    graph, region_of_pixel = oversegment_image(image, image.values)
    regions = region_of_pixel.reshape(image.shape)
    assert np.array_equal(graph.sizes, np.bincount(region_of_pixel))
    means = ndi.mean(image.values[0], regions, np.arange(graph.region_count))
    assert np.allclose(graph.colors[0], means, atol=1e-5)
    face_count = (regions[1:] != regions[:-1]).sum() + (regions[:, 1:] != regions[:, :-1]).sum()
    assert graph.areas.sum() == face_count


def test_constant_image_merges_to_the_target_count():
    image = NormalizedImage(np.zeros((150, 160)), spacing=(1, 4))
    graph, _ = oversegment_image(image, image.values)
    assert graph.region_count <= 1.1 * get_target_region_count(image.size)
    assert graph.sizes.max() < 10 * graph.sizes.mean()


def test_subgraph_matches_the_submatrix():
    image = NormalizedImage(add_noise(np.zeros((60, 70)), 1))
    graph, _ = oversegment_image(image, image.values)
    regions = np.flatnonzero(np.random.default_rng(0).random(graph.region_count) < 0.6)
    subgraph = graph.extract_subgraph(regions)
    for name in ("edge_gradients", "edge_lengths"):
        expected, actual = (each.build_matrix(getattr(each, name)) for each in (graph, subgraph))
        assert (expected[regions][:, regions] != actual).nnz == 0


@pytest.mark.parametrize("seed", range(6))
def test_no_fragment_remains(seed):
    rng = np.random.default_rng(seed)
    shape = [(30, 40), (8, 10, 12)][seed % 2]
    original = ndi.median_filter(rng.integers(1, 5, shape, np.int32), 3)
    anchors = rng.choice(original.size, 12, replace=False)
    labels = original.copy()
    remove_fragments(labels.reshape(-1), shape, anchors, np.arange(5) < 2)
    is_anchor = np.isin(np.arange(labels.size), anchors).reshape(shape)
    assert (labels[original == 1] == 1).all()
    for label in (2, 3, 4):
        for mask in (labels == label, original == label):
            is_connected = ndi.binary_propagation(is_anchor & mask, mask=mask)
            assert (labels[is_connected] == label).all()
        is_label = labels == label
        assert np.array_equal(ndi.binary_propagation(is_anchor & is_label, mask=is_label), is_label)


@pytest.mark.parametrize("shape", [(7, 9), (4, 5, 6)])
def test_sampled_maps_match_linear_interpolation(shape):
    levels = np.random.default_rng(0).integers(10, 256, shape, np.uint8)
    box = BoundingBox.from_corner((5,) * len(shape), [3 * length for length in shape])
    prediction = WindowPrediction(Window(box, shape), levels, 1.0, False)
    maps = pack_object_maps([[ObjectPrediction([prediction], np.ones(1))]])
    image_shape = tuple(stop + 2 for stop in box.stop)
    positions = np.indices(image_shape).reshape(len(shape), -1)
    actual = sample_label_map(maps, positions, 1)
    expected = np.zeros(image_shape)
    expected[box.slices] = ndi.zoom(levels / 255, 3, order=1, mode="nearest", grid_mode=True)
    assert np.allclose(actual.reshape(image_shape), expected, atol=1e-5)


def test_cached_prediction_follows_the_negative_strokes():
    values = add_noise(np.zeros((1, 40, 400)), 1).astype(np.float32)
    cache = PredictionCache(ArraySource(values, (1.0, 1.0), np.ones((3, 1), np.float32)), 1)
    positive = np.array([[20, 20]])
    first = cache.predict_object(positive, np.array([[0, 398]]))
    cache.evict_unused()
    with mock.patch.object(objects, "_predict_window", wraps=objects._predict_window) as spy:
        assert cache.predict_object(positive, np.array([[0, 398]])) is first
        cache.predict_object(positive, np.array([[0, 399]]))  # outside every window
        assert spy.call_count == 0
        cache.predict_object(positive, np.array([[20, 25]]))
        assert spy.call_count >= 3


def test_default_method_compiles_no_kernel(tmp_path):
    code = """
import numpy as np, napari_graphseg as gs
gs.warm_up()
image = np.random.default_rng(0).random((6, 12, 12))
gs.segment(image, np.uint8(image == image.max()))
gs.segment(image[0], np.uint8(image[0] > 0.9), lookalikes=True)
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
    assert not list(tmp_path.rglob("*.nbi"))


def test_strokes_are_grouped_by_distance():
    is_painted = np.zeros((400, 400), bool)
    is_painted[10, 10:40] = is_painted[30, 10:20] = is_painted[300, 300:310] = True
    groups = group_strokes(np.argwhere(is_painted), (1.0, 1.0))
    assert sorted(map(len, groups)) == [10, 40]
