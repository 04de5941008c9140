"""Each stage of `sift` against an independent oracle."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, optimize, sparse
from scipy import ndimage as ndi
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist
from scipy.stats import ks_2samp
from skimage import data, measure

import napari_graphseg as gs
from napari_graphseg.automatic.sift import diffusion_map, histograms, keypoints, similarity
from napari_graphseg.automatic.sift.clustering import cluster_embedding, cluster_regions
from napari_graphseg.automatic.sift.keypoint_regions import build_region_graph, compute_boundary_map
from napari_graphseg.automatic.sift.label_diffusion import (
    diffuse_iteratively,
    diffuse_to_steady_state,
)
from napari_graphseg.automatic.sift.regularization import regularize_embedding
from napari_graphseg.automatic.sift.small_regions import merge_small_regions
from napari_graphseg.automatic.sift.working_image import WorkingImage
from napari_graphseg.core.progress import ignore_progress
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.seeds import NodeSeeds

quick_settings = settings(max_examples=30, deadline=None, derandomize=True)
CENTERS = np.array([[20, 24], [44, 30], [30, 56]])


@pytest.fixture
def blobs():
    """Three Gaussian blobs in the left half of a constant image."""
    image = np.zeros((64, 160))
    image[tuple(CENTERS.T)] = 1
    return WorkingImage.from_image(NormalizedImage(ndi.gaussian_filter(image, 3)))


def make_random_graph(size, seed=0, density=0.3):
    rng = np.random.default_rng(seed)
    W = np.triu(rng.random((size, size)) * (rng.random((size, size)) < density), 1)
    W += np.eye(size, k=1)
    return sparse.csr_array(W + W.T)


def is_same_partition(first, second):
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))


def test_detect_keypoints_finds_each_blob_once(blobs):
    points = keypoints.detect_keypoints(blobs).points
    assert len(np.unique(points, axis=0)) == len(points)
    assert np.abs(points[:, None] - CENTERS).max(axis=2).min(axis=0).max() <= 1


def test_descriptors_match_opencv():
    working_image = WorkingImage.from_image(NormalizedImage(data.camera()[100:196, 200:320]))
    actual = keypoints.detect_keypoints(working_image)
    gray = (working_image.values[0].clip(0, 1) * 255).round().astype(np.uint8)
    expected = cv2.SIFT.create().detectAndCompute(gray, None)[1]
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    assert (
        np.median((keypoints.compute_descriptors(working_image, actual) @ expected.T).max(axis=1))
        > 0.97
    )


def test_equalize_keypoint_density_covers_smooth_regions(blobs):
    filled = keypoints.equalize_keypoint_density(
        blobs, keypoints.detect_keypoints(blobs), compute_boundary_map(blobs)
    )
    is_unseeded = np.ones(blobs.shape, bool)
    is_unseeded[tuple(filled.points.T)] = False
    assert ndi.distance_transform_edt(is_unseeded).max() < 1.5 * keypoints.compute_seed_interval(
        blobs
    )
    assert filled.is_detected.sum() >= 3
    assert not filled.is_detected[filled.points[:, 1] > 90].any()


def test_working_image_coordinates_round_trip():
    working_image = WorkingImage.from_image(
        NormalizedImage(np.random.default_rng(0).random((900, 500)))
    )
    assert np.prod(working_image.shape) <= 200_000
    pixel_indices = np.arange(np.prod(working_image.shape)).reshape(working_image.shape)
    points = working_image.map_points_to_input(np.argwhere(pixel_indices >= 0))
    np.testing.assert_array_equal(
        working_image.resample_to_input(pixel_indices)[tuple(points.T)], pixel_indices.ravel()
    )


def test_patch_histograms_count_patch_pixels():
    working_image = WorkingImage.from_image(NormalizedImage(np.tile(np.arange(40) >= 20, (30, 1))))
    actual = histograms.compute_patch_histograms(working_image, np.array([[0, 0], [15, 17]]))
    np.testing.assert_allclose(actual[:, 0, [0, -1]], [[1, 0], [10 / 15, 5 / 15]], atol=1e-6)


@quick_settings
@given(st.integers(0, 10_000))
def test_histogram_distances_match_references(seed):
    samples = np.random.default_rng(seed).binomial(15, [[0.3], [0.5]], (2, 50))
    a, b = (np.bincount(row, minlength=16).astype(np.float32) / 50 for row in samples)
    expected = {
        "bhattacharyya": cv2.compareHist(a, b, cv2.HISTCMP_BHATTACHARYYA),
        "kolmogorov": ks_2samp(*samples, method="asymp").statistic,
        "intersection": 1 - cv2.compareHist(a, b, cv2.HISTCMP_INTERSECT),
        "correlation": (1 - cv2.compareHist(a, b, cv2.HISTCMP_CORREL)) / 2,
    }
    for name, distance in histograms.HISTOGRAM_DISTANCES.items():
        assert distance(a[None], b[None]) == pytest.approx(expected[name], abs=1e-5)
        assert distance(a[None], a[None]) < 1e-3


def test_epsilon_graph_matches_equations_1_and_3():
    rng = np.random.default_rng(0)
    positions = rng.random((60, 2))
    descriptors = rng.random((60, 4))
    color_histograms = rng.dirichlet(np.ones(16), (60, 3))
    actual = similarity.build_epsilon_graph(
        positions, descriptors, color_histograms, histograms.compute_intersection_distance
    ).toarray()
    is_edge = (np.abs(positions[:, None] - positions) <= positions.std(axis=0)).all(
        axis=2
    ) ^ np.eye(60, dtype=bool)
    d1 = np.linalg.norm(descriptors[:, None] - descriptors, axis=2)[is_edge]
    d2 = np.abs(color_histograms[:, None] - color_histograms).sum(axis=(2, 3))[is_edge]
    weights = np.exp(-(d1**2) / np.var([d1, -d1]) - d2**2 / np.var([d2, -d2]))
    np.testing.assert_array_equal(actual > 0, is_edge)
    np.testing.assert_allclose(actual[is_edge], weights / weights.max(), rtol=1e-4, atol=2e-12)


def test_nearest_neighbor_graph_separates_colors():
    rng = np.random.default_rng(0)
    side = np.arange(60) % 2
    color_histograms = np.stack(
        [rng.dirichlet(np.roll([20, 20, 0.1, 0.1], 2 * s), 1) for s in side]
    )
    W = similarity.build_nearest_neighbor_graph(
        rng.random((60, 128)), color_histograms, histograms.compute_bhattacharyya_distance
    ).toarray()
    assert not W[side == 0][:, side == 1].any()
    assert (W > 0).sum(axis=1).min() >= 15


@pytest.mark.parametrize("solver", diffusion_map.EIGENSOLVERS)
def test_eigensolvers_match_transition_matrix(solver):
    W = make_random_graph(60)
    P = W.toarray() / W.sum(axis=1)[:, None]
    values, coordinates = diffusion_map.compute_diffusion_map(W, 4, solver)
    np.testing.assert_allclose(values, np.sort(linalg.eigvals(P).real)[-2:-6:-1], atol=1e-5)
    np.testing.assert_allclose(P @ coordinates, coordinates * values, atol=2e-3)


@pytest.mark.parametrize("size", [2, 5, 8])
def test_power_iteration_sorts_negative_eigenvalues_last(size):
    path = sparse.csr_array(np.eye(size, k=1) + np.eye(size, k=-1))
    values, _ = diffusion_map.compute_diffusion_map(path, size, "power")
    np.testing.assert_allclose(values, np.cos(np.pi * np.arange(1, size) / (size - 1)), atol=1e-6)


@pytest.mark.parametrize("time", [1, 3])
def test_full_diffusion_map_preserves_diffusion_distances(time):
    W = make_random_graph(12)
    degrees = W.sum(axis=1)
    transition_probabilities = np.linalg.matrix_power(W.toarray() / degrees[:, None], time)
    _, coordinates = diffusion_map.compute_diffusion_map(W, 11, "svd", time)
    np.testing.assert_allclose(
        pdist(coordinates), pdist(transition_probabilities * np.sqrt(degrees.sum() / degrees))
    )


@pytest.mark.parametrize(("rule", "dimension"), [("eigengap", 2), ("scree", 4), ("80%", 3)])
def test_select_dimension_applies_rule(rule, dimension):
    assert (
        diffusion_map.select_dimension(np.array([1, 0.9, 0.6, 0.35, 0.1, 0.1, 0]), rule)
        == dimension
    )
    assert diffusion_map.select_dimension(np.array([0.5]), rule) == 1


def compute_energy(flat, W, observed, p):
    f = flat.reshape(observed.shape)
    squares = (W * np.square(f[:, None] - f).sum(axis=2)).sum(axis=1)
    return (squares ** (p / 2)).sum() / p + 10 * np.square(f - observed).sum()


@pytest.mark.parametrize("p", [1, 1.5, 2, 3, 8])
def test_regularization_minimizes_equation_17(p):
    W = make_random_graph(8)
    observed = np.random.default_rng(1).standard_normal((8, 2))
    expected = optimize.minimize(compute_energy, observed.ravel(), (W.toarray(), observed, p)).x
    actual = regularize_embedding(W, observed, p, 20, tolerance=1e-9, max_iterations=5000)
    np.testing.assert_allclose(actual.ravel(), expected, atol=2e-3)


@pytest.mark.parametrize("p", [0.01, 0.5, 100])
def test_regularization_reduces_energy_at_extreme_p(p):
    W = make_random_graph(8)
    observed = np.random.default_rng(1).standard_normal((8, 2))
    energy_arguments = W.toarray(), observed, p
    assert compute_energy(
        regularize_embedding(W, observed, p, 20), *energy_arguments
    ) < compute_energy(observed, *energy_arguments)


@pytest.mark.parametrize("linkage", ["ward", "average", "complete"])
def test_cluster_embedding_matches_scipy_and_resolves_ties(linkage):
    points = np.random.default_rng(0).random((50, 3))
    expected = hierarchy.fcluster(hierarchy.linkage(points, linkage), 5, "maxclust")
    assert is_same_partition(cluster_embedding(points, 5, linkage), expected)
    assert len(set(cluster_embedding(np.zeros((9, 2)), 4, linkage))) == 4


def test_region_merging_sums_attributes_and_stops_at_strong_boundary():
    image = np.tile(np.arange(48) >= 24, (32, 1)) + np.random.default_rng(0).normal(
        0, 0.02, (32, 48)
    )
    working_image = WorkingImage.from_image(NormalizedImage(image))
    region_map = np.kron(np.arange(24).reshape(4, 6), np.ones((8, 8), int))
    region_graph = build_region_graph(working_image, region_map)
    side = (np.arange(24) % 6 >= 3).astype(int)
    merged = region_graph.merge_regions(side)
    expected = build_region_graph(working_image, side[region_map])
    np.testing.assert_allclose(
        merged.mean_node_attribute("histogram"), expected.mean_node_attribute("histogram")
    )
    np.testing.assert_allclose(
        merged.edge_sums["edge_strength"], expected.edge_sums["edge_strength"]
    )
    np.testing.assert_allclose(
        [*merged.node_sizes, *merged.edge_sizes], [0.5, 0.5, 32 / (32 * 48) ** 0.5]
    )
    clusters = cluster_regions(
        region_graph, lambda graph: graph.mean_edge_attribute("edge_strength"), 2, None
    )
    assert is_same_partition(clusters, side)


def test_iterative_diffusion_advances_one_pixel_per_sweep_and_converges():
    normalized_image = NormalizedImage(np.zeros((1, 21)))
    seed_image = np.zeros((1, 21), int)
    seed_image[0, [0, 20]] = 1, 2
    seeds = NodeSeeds.from_array(seed_image, normalized_image)
    partial_result = diffuse_iteratively(normalized_image, seeds, 3, ignore_progress)
    np.testing.assert_array_equal(
        np.flatnonzero(partial_result.confidence), [0, 1, 2, 3, 17, 18, 19, 20]
    )
    assert partial_result.labels[0, [9, 11]].tolist() == [1, 2]
    converged_result = diffuse_iteratively(normalized_image, seeds, 2000, ignore_progress)
    np.testing.assert_allclose(
        converged_result.confidence, np.abs(np.linspace(-1, 1, 21)), atol=1e-4
    )


@pytest.mark.parametrize("seed_fraction", [0.05, 0.7, 1])
def test_steady_state_diffusion_matches_random_walker(seed_fraction):
    rng = np.random.default_rng(0)
    image = ndi.gaussian_filter(rng.random((40, 50)), 2)
    seed_image = (np.arange(50) // 17 + 1) * (rng.random(image.shape) < seed_fraction)
    normalized_image = NormalizedImage(image)
    actual = diffuse_to_steady_state(
        normalized_image, NodeSeeds.from_array(seed_image, normalized_image), ignore_progress
    )
    assert np.mean(actual.labels == gs.segment(image, seed_image, "random-walker").labels) > 0.995


def test_merge_small_regions_uses_longest_boundary():
    labels = np.tile(np.repeat([1, 2], 10), (20, 1))
    expected = labels.copy()
    labels[5:7, 9:12] = 3
    expected[5:7, 9:12] = 2
    np.testing.assert_array_equal(merge_small_regions(labels, 0.02, (1, 1)), expected)


@quick_settings
@given(st.integers(0, 10_000), st.sampled_from([(20, 30), (6, 10, 10)]), st.floats(0.01, 0.5))
def test_merge_small_regions_changes_only_small_regions(seed, shape, min_fraction):
    noise = ndi.gaussian_filter(np.random.default_rng(seed).standard_normal(shape), 1)
    labels = np.digitize(noise, [-0.1, 0.1]) + 1
    merged = merge_small_regions(labels, min_fraction, (1,) * len(shape))
    before, after = (measure.label(image, connectivity=1) for image in (labels, merged))
    assert np.bincount(after.ravel())[1:].min() >= min_fraction * labels.size
    is_large = np.bincount(before.ravel())[before] >= min_fraction * labels.size
    np.testing.assert_array_equal(merged[is_large], labels[is_large])
